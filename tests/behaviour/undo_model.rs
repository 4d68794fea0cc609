//! Random calls, commands and outside edits, then undos in any order, against copies of the tree.
//! `UNDO_SEEDS=N` lengthens the run.

use crate::harness::*;
use rustix::process::{Pid, Signal, kill_process};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const NAMES: [&str; 12] =
    ["a", "b", "c", "d", "e", "d/a", "d/b", "d/e", "e/a", "e/d", "d/e/a", "e/d/b"];

struct Random(u64);

impl Random {
    fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % count
    }

    fn name(&mut self) -> &'static str {
        NAMES[self.below(NAMES.len())]
    }

    /// Never the same twice, and now and then too large to lie in a journal's log.
    fn text(&mut self) -> String {
        let times = if self.below(8) == 0 { 5000 } else { 1 };
        format!("text{:010}", self.below(1 << 30)).repeat(times)
    }

    fn command(&mut self) -> String {
        let (a, b, text) = (self.name(), self.name(), self.below(1 << 30));
        match self.below(14) {
            0 => format!("echo {text} > {a}"),
            1 => format!("echo {text} >> {a}"),
            2 => format!("rm -rf {a}"),
            3 => format!("mkdir -p {a}"),
            4 | 5 => format!("mv -T {a} {b}"),
            6 => format!("cp -rPT {a} {b}"),
            7 => format!("test -L {a} || chmod {} {a}", ["700", "750", "755"][self.below(3)]),
            8 => format!("ln -sfT nowhere/{text} {a}"),
            9 => format!("sed -i s/^/{text}/ {a}"),
            10 => format!("truncate -s 3 {a}"),
            11 => format!("mv -T {a} swap && mv -T {b} {a}; mv -T swap {b} || rm -rf swap"),
            12 => format!("mv {a} $TMPDIR/{text}"),
            _ => format!(
                "mkdir -p $TMPDIR/{text}/x; echo {text} > $TMPDIR/{text}/a; mv -T $TMPDIR/{text} {a}"
            ),
        }
    }

    fn call(&mut self) -> (&'static str, Value) {
        let (a, b, text) = (self.name(), self.name(), self.text());
        match self.below(14) {
            0 | 1 => ("writeFile", json!({"path": a, "content": text})),
            2 => ("writeFile", json!({"path": a, "content": text, "append": true})),
            3 => (
                "editFile",
                json!({"path": a, "oldString": "text", "newString": &text[..14], "replaceAll": true}),
            ),
            4 => ("moveFile", json!({"from": a, "to": b, "overwrite": true})),
            5 => ("copyFile", json!({"from": a, "to": b, "overwrite": true})),
            6 => ("deleteFile", json!({"path": a, "recursive": true})),
            7 => ("createDirectory", json!({"path": a})),
            _ => {
                let commands: Vec<_> = (0..=self.below(5)).map(|_| self.command()).collect();
                ("executeShell", json!({"command": commands.join("; ")}))
            }
        }
    }
}

struct Step {
    before: Tree,
    after: Tree,
    /// The undo that has taken it back.
    undone_by: Option<u64>,
}

impl Step {
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let all = self.before.keys().chain(self.after.keys());
        all.filter(|path| self.before.get(*path) != self.after.get(*path))
    }

    /// What an undo must leave, and whether that overwrites anything that has changed since.
    fn undone(&self, now: &Tree) -> (Tree, bool) {
        let is_folder = |node: Option<&Node>| matches!(node, Some(Node::Folder(_)));
        let (mut tree, mut has_conflict) = (now.clone(), false);
        for path in self.paths().filter(|path| now.get(*path) != self.before.get(*path)) {
            has_conflict |= now.get(path) != self.after.get(path);
            match self.before.get(path) {
                Some(node) => tree.insert(path.clone(), node.clone()),
                None => tree.remove(path),
            };
        }
        for path in tree.keys().cloned().collect::<Vec<_>>() {
            let is_restored = tree.get(&path) != now.get(&path);
            for folder in path.ancestors().skip(1).filter(|folder| *folder != Path::new("")) {
                match tree.get(folder) {
                    Some(Node::Folder(_)) => {}
                    // A folder stays for the sake of what others have put in it.
                    None if is_folder(now.get(folder)) => {
                        drop(tree.insert(folder.into(), now[folder].clone()))
                    }
                    other if is_restored => {
                        has_conflict |= other.is_some();
                        tree.insert(folder.into(), self.before[folder].clone());
                    }
                    _ => {
                        has_conflict = true;
                        tree.remove(&path);
                    }
                }
            }
        }
        // Nothing is left of a folder that has made way for a file.
        let folders = tree.clone();
        tree.retain(|path, _| {
            path.ancestors()
                .skip(1)
                .all(|above| above == Path::new("") || is_folder(folders.get(above)))
        });
        (tree, has_conflict)
    }
}

struct Model<'a> {
    world: &'a World,
    client: Client,
    random: Random,
    steps: BTreeMap<u64, Step>,
}

impl<'a> Model<'a> {
    fn new(world: &'a World, seed: u64) -> Self {
        println!("seed {seed}");
        world.write("a", "text a").write("d/a", "text d/a").write("d/e/a", "text".repeat(10_000));
        Self { world, client: world.client(), random: Random(seed), steps: BTreeMap::new() }
    }

    /// The number of the step that has come since the last look, if one has.
    fn note_step(&mut self, before: Tree) -> Option<u64> {
        let mut new = self.client.steps();
        new.retain(|number| !self.steps.contains_key(number));
        assert!(new.len() <= 1, "one call made the steps {new:?}");
        let step = Step { before, after: self.world.tree(""), undone_by: None };
        assert!(step.paths().count() == 0 || new.len() == 1, "a change is no step");
        self.steps.insert(*new.first()?, step);
        new.pop()
    }

    fn call(&mut self) {
        let ((tool, arguments), before) = (self.random.call(), self.world.tree(""));
        println!("{tool} {:.300}", arguments.to_string());
        self.client.call(tool, arguments);
        if let Some(number) = self.note_step(before) {
            println!("  is step {number}");
            assert_ne!(self.steps[&number].paths().count(), 0, "a step has changed nothing");
        }
    }

    fn edit_outside(&mut self) {
        let (name, text) = (self.random.name(), self.random.text());
        let path = self.world.path(name);
        let how = self.random.below(3);
        println!("the user changes {name}, in way {how}");
        let _ = match how {
            0 => fs::write(path, text),
            1 => fs::write(self.world.path("../out/saved"), text)
                .and_then(|()| fs::rename(self.world.path("../out/saved"), path)),
            _ => fs::remove_file(path),
        };
    }

    fn is_undone(&self, number: u64) -> bool {
        self.steps[&number].undone_by.is_some_and(|undo| !self.is_undone(undo))
    }

    fn undo(&mut self, number: u64, force: bool) -> Option<u64> {
        let now = self.world.tree("");
        let (expected, has_conflict) = self.steps[&number].undone(&now);
        let reply = self.client.call("undo", json!({"step": number, "force": force}));
        let text = reply.blocks().concat();
        println!("undo {number}, force {force}: {text}");
        // A file that was only moved or given a mode, and that the user has changed since, has its
        // old contents nowhere.
        let diff = self.client.ok("listChanges", json!({"step": number}));
        let may_differ =
            force && has_conflict && (diff.contains("moved") || diff.contains("(mode"));
        if self.is_undone(number) || has_conflict && !force || may_differ && reply.is_error() {
            reply.err();
            self.world.assert_tree("", &now);
            return None;
        }
        reply.ok();
        lacks(&text, "NOT undone");
        if !may_differ {
            self.world.assert_tree("", &expected);
        }
        let undo = self.note_step(now).expect("an undo is a step");
        self.steps.get_mut(&number).unwrap().undone_by = Some(undo);
        Some(undo)
    }

    fn undo_any(&mut self) {
        let numbers: Vec<_> = self.steps.keys().rev().take(6).copied().collect();
        if numbers.is_empty() {
            return;
        }
        let (number, force) =
            (numbers[self.random.below(numbers.len())], self.random.below(3) == 0);
        let before = self.world.tree("");
        if let Some(undo) = self.undo(number, force).filter(|_| force) {
            self.undo(undo, false).expect("force can be undone");
            self.world.assert_tree("", &before);
        }
    }

    /// Kills the server a moment after it has got a call, and with `all` its helpers too.
    fn kill_during(&mut self, tool: &str, arguments: Value, all: bool) {
        self.client.start(tool, arguments);
        std::thread::sleep(Duration::from_micros(1 << self.random.below(18)));
        let family = descendants(self.client.process.id());
        signal(&self.client.process, Signal::KILL);
        for id in family.iter().filter(|_| all) {
            let _ = kill_process(Pid::from_raw(*id as i32).unwrap(), Signal::KILL);
        }
        self.client.process.wait().unwrap();
        let is_at_work = |process: fs::DirEntry| {
            process.path().join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&self.world.top))
        };
        eventually("the command ended", || {
            !fs::read_dir("/proc").unwrap().flatten().any(is_at_work)
        });
        let has_ended = |id: &u32| {
            fs::read_to_string(format!("/proc/{id}/stat"))
                .map_or(true, |stat| stat.contains(") Z "))
        };
        eventually("the helpers ended", || family.iter().all(has_ended));
        self.client = self.world.client();
    }
}

fn descendants(id: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let children: Vec<u32> =
        lists.collect::<String>().split_whitespace().map(|id| id.parse().unwrap()).collect();
    children.iter().flat_map(|child| descendants(*child)).chain(children.iter().copied()).collect()
}

fn for_each_seed(test: impl Fn(Model)) {
    for seed in 0..std::env::var("UNDO_SEEDS").map_or(4, |count| count.parse().unwrap()) {
        let mut world = World::new();
        world.env("MCP_NAMESPACES", (seed % 2).to_string());
        test(Model::new(&world, seed));
    }
}

#[test]
fn undoing_every_step_in_turn_passes_through_every_earlier_tree() {
    for_each_seed(|mut model| {
        (0..30).for_each(|_| model.call());
        for (number, step) in model.steps.iter().rev() {
            has(model.client.undo(), format!("Undid step {number},"));
            model.world.assert_tree("", &step.before);
        }
        has(model.client.err("undo", json!({})), "no step to undo");
    });
}

#[test]
fn undos_in_any_order_restore_their_own_paths_or_change_nothing() {
    for_each_seed(|mut model| {
        for _ in 0..80 {
            match model.random.below(6) {
                0 => model.edit_outside(),
                1 | 2 => model.undo_any(),
                _ => model.call(),
            }
        }
    });
}

#[test]
fn a_kill_in_a_step_or_in_an_undo_loses_nothing() {
    for_each_seed(|mut model| {
        let world = model.world;
        (0..60).for_each(|index| {
            _ = world.write(&format!("many/{}/{index}", index % 4), model.random.text())
        });
        for round in 0..8 {
            let (before, all) = (world.tree(""), model.random.below(2) == 0);
            let script = [
                "rm -rf many a",
                "sed -i s/t/T/ many/*/*; mv many d/many",
                "for f in many/*/*; do echo > $f; done",
                "mv many/0 x; mv many/1 many/0; mv x many/1; chmod -R go= many",
            ][round % 4];
            let (tool, arguments) = match model.random.below(4) {
                0 => ("deleteFile", json!({"path": "many", "recursive": true})),
                _ => ("executeShell", json!({"command": script})),
            };
            println!("{tool} {arguments} is killed, with its helpers: {all}");
            if model.random.below(3) == 0 {
                model.client.ok(tool, arguments);
            } else {
                model.kill_during(tool, arguments, all);
            }
            let Some(number) = model.note_step(before.clone()) else { continue };
            let after = world.tree("");
            model.kill_during("undo", json!({"step": number}), all);
            if model.client.ok("listChanges", json!({})).contains(&format!("undo of {number}\n")) {
                model.note_step(after.clone());
            } else {
                world.assert_tree("", &after);
                model.undo(number, false).unwrap();
            }
            world.assert_tree("", &before);
            // What was finished after a crash can be taken back as well.
            let undo = *model.steps.keys().next_back().unwrap();
            let redo = model.undo(undo, false).unwrap();
            world.assert_tree("", &after);
            model.undo(redo, false).unwrap();
        }
    });
}
