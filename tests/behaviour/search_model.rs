//! A tree is changed in every way, and a server that remembers it must answer as one that does not.

use super::search_cache::{overflow, warm};
use crate::harness::*;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;

const FOLDERS: &[&str] = &["a", "a/b", "a/b/c", "d", "d/e"];
const NAMES: &[&str] = &["x.rs", "y.log", "z"];
const OVERFLOW: &str = "overflow";

/// Each may fail. `$F` and `$G` are files, `$D` and `$E` folders, and `$W` is a word that is new.
const CHANGES: &[&str] = &[
    "mkdir -p $D; echo $W > $D/x.rs",
    "mkdir -p $D $E",
    "echo $W > $F",
    "echo $W >> $F",
    "test -f $F && cp -p $F ../out/times && printf $W 1<> $F && touch -r ../out/times $F",
    "echo $W > $F.new; mv $F.new $F",
    "echo $W > ../out/made; mv ../out/made $F",
    ": > $F",
    "rm $F",
    "mv $F $G",
    "chmod +x $F",
    "chmod -x $F",
    "ln -f $F $G",
    "ln -f $F $G && echo $W >> $G",
    "ln $F $D/brief && echo $W >> $D/brief; rm $D/brief",
    "mkdir $D/new && ln $F $D/new/link && echo $W >> $D/new/link; rm -r $D/new",
    "ln -f ../out/shared $F",
    "echo $W >> ../out/shared",
    "ln -sfn ../d $F",
    "mv -T $D $E",
    "mv $D ../out/swap && { mv -T $E $D; mv -T ../out/swap $E; }; rm -rf ../out/swap",
    "rm -rf ../out/away; mv $D ../out/away",
    "echo $W >> ../out/away/x.rs; mv -T ../out/away $D",
    "rm -r $D; mkdir $D; echo $W > $D/z",
    "rm -r $D; echo $W > $D",
    "rm $D; rm $F; mkdir $F; echo $W > $F/z",
    "echo '*.log' >> $D/.gitignore",
    "echo b/ > .gitignore",
    "echo '!y.log' > $D/.gitignore",
    "rm $D/.gitignore .gitignore",
    "echo z > .git/info/exclude",
    ": > .git/info/exclude",
    "mkdir -p ~/.config/git; echo '*.rs' > ~/.config/git/ignore",
    "rm ~/.config/git/ignore",
    "git add -A",
    "git add -f $F",
    "git add -N $D",
    "git rm -r --cached $D",
    "git mv $F $G",
    "git add -A; git commit -m $W",
    "git reset --soft HEAD~",
    "git update-index --chmod=+x $F",
    "git stash -u",
    "git stash pop",
    "git init $D",
    "rm -rf $D/.git",
    OVERFLOW,
];

#[derive(Debug)]
struct Change {
    script: &'static str,
    variables: String,
}

fn change() -> impl Strategy<Value = Change> {
    let file = || (select(FOLDERS), select(NAMES)).prop_map(|(one, name)| format!("{one}/{name}"));
    let parts = (select(CHANGES), file(), file(), select(FOLDERS), select(FOLDERS));
    parts.prop_map(|(script, f, g, d, e)| Change {
        script,
        variables: format!("F={f} G={g} D={d} E={e}"),
    })
}

/// Makes the files that are missing, or the changes would soon have nothing to work on.
fn replenish(world: &World) {
    for (folder, name) in FOLDERS.iter().flat_map(|one| NAMES.iter().map(move |name| (one, name))) {
        let file = world.path(&format!("{folder}/{name}"));
        if fs::create_dir_all(world.path(folder)).is_ok() && file.symlink_metadata().is_err() {
            fs::write(file, "starting_text\n").unwrap();
        }
    }
}

/// Its index is large enough for `gitStatus` to use the cache.
fn repository() -> World {
    let world = World::new();
    for number in 0..300 {
        world.write(&format!("still/{}/{number}", vec!["n".repeat(220); 4].join("/")), "");
    }
    replenish(&world);
    world
        .write("zz/marker", "")
        .write("../out/shared", "")
        .write("noise-1", "")
        .write("noise-2", "");
    world.write("../out/plain.toml", "[server.limits]\nsearch_cache = 0\n");
    // Files that are as new as the index are never taken to be unchanged.
    world.repository().sh("sleep 0.05; git update-index --force-write-index");
    world
}

/// `settle` runs before some of the rounds, so that the others meet a cache that is part way there.
fn compare(world: &World, client: &mut Client, rounds: usize, settle: impl Fn(&mut Client)) {
    let mut plain = world.client_with(&["--config", &world.text("../out/plain.toml")]);
    let rounds = std::env::var("SEARCH_ROUNDS").map_or(rounds, |given| given.parse().unwrap());
    let (mut runner, mut history) = (seeded(1), Vec::new());
    let round = (prop::collection::vec(change(), 1..5), prop::bool::weighted(0.7));
    for number in 0..rounds {
        let (changes, settles) = round.new_tree(&mut runner).unwrap().current();
        if number % 4 == 3 {
            replenish(world);
        }
        if settles {
            settle(client);
        }
        let word = format!("round{number}word");
        for Change { script, variables } in changes {
            if script == OVERFLOW {
                overflow(world);
            } else {
                world
                    .sh(&format!("set +e; W={word} {variables}; ({script}) >/dev/null 2>&1; true"));
            }
            history.push(format!("{number}: {variables}; {script}"));
        }
        let mut calls = [
            ("searchFiles", json!({"pattern": word})),
            ("searchFiles", json!({"pattern": word, "path": "d", "noIgnore": true})),
            ("searchFiles", json!({"pattern": r"round\d+word|starting", "count": true})),
            ("findFiles", json!({"pattern": "[xyz]*"})),
            ("listDirectory", json!({"path": "a", "depth": 3})),
            ("gitStatus", json!({})),
        ];
        // Each has its turn at being the first to meet the events.
        calls.rotate_left(number % 6);
        for (tool, arguments) in calls {
            let [found, expected] = [&mut *client, &mut plain]
                .map(|one| one.call(tool, arguments.clone()).blocks().concat());
            assert_eq!(found, expected, "{tool} {arguments} after:\n{}", history.join("\n"));
        }
    }
}

#[test]
fn answers_equal_a_plain_scan_and_plain_git_whatever_changes() {
    let world = repository();
    let mut client = world.client();
    Opens::of(&world.path("still")).wait_until_spared(|| client.ok("gitStatus", json!({})));
    compare(&world, &mut client, 70, |client| warm(&world, client));
}

#[test]
fn answers_stay_right_when_the_watches_run_out() {
    let world = repository();
    let mut client = if world.has_namespaces() {
        // The limit is that of a namespace of this test's own.
        let mut command = world.program("unshare");
        let script = "echo 5 > /proc/sys/user/max_inotify_watches && exec \"$0\" \"$@\"";
        command.args(["--map-root-user", "sh", "-c", script, env!("CARGO_BIN_EXE_combined-mcp")]);
        Client::connect(command)
    } else {
        world.config("[server.limits]\nsearch_cache = \"3KB\"").client()
    };
    compare(&world, &mut client, 15, |_| std::thread::sleep(Duration::from_millis(100)));
}

#[test]
fn status_equals_plain_git_in_every_state_of_a_repository() {
    let world = repository();
    world.config("deny = [\"secret\"]");
    world.write("../out/plain.toml", "deny = [\"secret\"]\n[server.limits]\nsearch_cache = 0\n");
    let mut plain = world.client_with(&["--config", &world.text("../out/plain.toml")]);
    let mut client = world.client();
    Opens::of(&world.path("still")).wait_until_spared(|| client.ok("gitStatus", json!({})));
    for (script, part) in [
        ("true", "the working tree is clean"),
        ("echo more >> a/b/z", "modified a/b/z"),
        ("git mv a/z d/moved", "renamed a/z -> d/moved"),
        ("git commit -qam second; git reset -q --soft HEAD~", "Staged:\n  modified a/b/z"),
        (
            "git commit -qm second; git update-index --chmod=+x d/z; git commit -qm mode",
            "modified d/z",
        ),
        ("mkdir -p new/deep/er; touch new/deep/er/file", "Untracked:\n  new/\n"),
        ("git add -N new", "added new/deep/er/file"),
        ("git reset -q; git rm -rq --cached d/e", "Untracked:\n  d/e/\n"),
        ("git reset -q; for n in $(seq 40); do touch a/b/c/$n d/e/$n; done", "  d/e/9\n"),
        ("git clean -fdq; touch \"a/$(printf 'caf\\351')\" 'd/[x]*'", "d/[x]*"),
        (
            "git clean -fdq; echo d > .gitignore; touch d/ignored; echo more >> d/e/z",
            "modified d/e/z",
        ),
        (
            "git init -q sub; git -C sub commit -q --allow-empty -m one; git add sub; git commit -qam sub; touch sub/file",
            "modified sub",
        ),
        (
            "git switch -qc other; echo 1 > a.txt; git commit -qam 1; git switch -q main; echo 2 > a.txt; git commit -qam 2; ! git merge other",
            "Conflicts:\n  a.txt",
        ),
        ("git merge --abort; echo key > a/secret", "Untracked:\n"),
        ("git update-index --skip-worktree a/x.rs; rm a/x.rs a/y.log", "deleted a/y.log"),
        ("git update-index --split-index; echo more >> a/b/c/z", "modified a/b/c/z"),
    ] {
        // Whatever is as new as the index would be given to git in any case.
        world.sh(&format!("({script}) 2>&1; sleep 0.03; git update-index --force-write-index"));
        for path in [".", "a/b"] {
            let status = client.call("gitStatus", json!({"path": path})).blocks().concat();
            assert_eq!(status, plain.call("gitStatus", json!({"path": path})).blocks().concat());
            has(status, part);
        }
    }
}
