use crate::harness::*;
use std::os::unix::fs::MetadataExt;

fn furnished(world: &World) -> Tree {
    world.write("src/main.rs", "fn main() {}\n").write("run.sh", "true\n").chmod("run.sh", 0o755);
    world
        .write(".env", "KEY=1\n")
        .chmod(".env", 0o600)
        .write("data/big", "0123456789".repeat(20_000));
    world.link("latest", "src/main.rs").write("closed/inner", "kept").chmod("closed", 0o555);
    world.sh(
        "mkdir -p empty/deeper; mkfifo pipe; : > nothing; echo odd > \"$(printf 'a\\377\\nb')\"",
    );
    world.tree("")
}

#[test]
fn one_undo_brings_back_all_that_a_command_deleted() {
    at_every_level(|world| {
        let before = furnished(world);
        let modified = world.path("data/big").metadata().unwrap().modified().unwrap();
        let mut client = world.client();
        client.shell("chmod u+w closed; find . -mindepth 1 -delete").ok();
        assert!(world.tree("").is_empty());
        has(client.undo(), "Undid step 1, executeShell: chmod");
        world.assert_tree("", &before);
        assert_eq!(world.path("data/big").metadata().unwrap().modified().unwrap(), modified);
        has(client.ok("undo", json!({"step": 2})), "undo of 1");
        assert!(world.tree("").is_empty());
        client.undo();
        world.assert_tree("", &before);
        world.chmod("closed", 0o755);
    });
}

#[test]
fn a_state_folder_on_another_file_system_keeps_as_much() {
    let (mut world, state) = (World::new(), tempfile::tempdir_in("/dev/shm").unwrap());
    world.env("XDG_STATE_HOME", state.path().to_str().unwrap());
    let (before, mut client) = (furnished(&world), world.client());
    client.shell("chmod u+w closed; rm -rf *").ok();
    client.undo();
    world.assert_tree("", &before);
    world.chmod("closed", 0o755);
}

#[test]
fn a_move_to_another_file_system_is_taken_back() {
    let (world, other) = (World::new(), tempfile::tempdir_in("/dev/shm").unwrap());
    let before = world.write("d/a", "one").write("d/e/b", "two").tree("");
    let mut client =
        world.client_with(&["--allow", ".", "--allow", other.path().to_str().unwrap()]);
    client.ok("moveFile", json!({"from": "d", "to": other.path().join("d")}));
    client.undo();
    world.assert_tree("", &before);
    assert_eq!(other.path().read_dir().unwrap().count(), 0);
}

#[test]
fn what_a_third_partys_plugin_changes_is_a_step() {
    let world = World::new();
    world.plugin("unruly").config("[plugins.unruly]\nwrite = ['TOP/out']\nrun = ['sh']");
    let before = world.write("../out/a", "one").write("../out/d/b", "two").tree("../out");
    let (mut client, at) = (world.client(), |name| world.text(&format!("../out/{name}")));
    for (what, a, b) in [
        ("write", at("a"), "changed".to_owned()),
        ("rename", at("a"), at("d/b")),
        ("link", at("d/b"), at("hard")),
        ("symlink", "d".to_owned(), at("soft")),
        ("mkdir", at("x/y"), String::new()),
        ("remove-tree", at("d"), String::new()),
    ] {
        client.act(what, a, b).ok();
    }
    assert_eq!(client.steps(), [6, 5, 4, 3, 2, 1]);
    (0..6).for_each(|_| drop(client.undo()));
    world.assert_tree("../out", &before);
}

#[test]
fn each_call_to_a_hosted_server_is_a_step() {
    in_both_tiers(|world| {
        let mut client = world.write("a", "0").hosting("write = ['$PROJECT']").pinned().client();
        for text in ["1", "2"] {
            client.ok("write", json!({"path": "a", "text": text}));
            client.ok("read", json!({"path": "a"}));
        }
        for text in ["1", "0"] {
            has(client.undo(), ", write: a\n");
            assert_eq!(world.read("a"), text);
        }
    });
}

#[test]
fn a_path_that_has_changed_since_stops_the_whole_undo_unless_forced() {
    let world = World::new();
    let mut client = world.write("a", "one").write("b", "two").client();
    client.shell("echo 1 > a; rm b").ok();
    // Neither its size nor its time of modification gives this away.
    world.sh("touch -r a ../out/time; echo 2 > a; touch -r ../out/time a");
    has(
        client.err("undo", json!({})),
        "Changed since step 1, executeShell: echo 1 > a; rm b\n    a\n",
    );
    assert!(!world.exists("b"));
    has(client.ok("undo", json!({"force": true})), "This undo is step 2.");
    assert_eq!(world.read("a") + &world.read("b"), "onetwo");
    client.ok("undo", json!({"step": 2}));
    assert_eq!((world.read("a"), world.exists("b")), ("2\n".to_owned(), false));
}

#[test]
fn what_the_user_saves_while_a_command_runs_is_no_part_of_its_step() {
    in_both_tiers(|world| {
        for name in ["other", "rewritten", "replaced", "again", "held", "plain"] {
            world.write(name, "old\n");
        }
        let mut client = world.client();
        let script =
            "exec 3> held; for f in rewritten replaced again plain; do echo agent > $f; done
            sleep 0.2; touch ready; until [ -e go ]; do sleep 0.01; done; echo more >> again";
        let call = client.start("executeShell", json!({"command": script}));
        eventually("it is ready", || world.exists("ready"));
        world.sh("for f in other rewritten again held new; do echo user > $f; done; echo user > t; mv t replaced; touch go");
        client.finish(call).ok();
        has(client.err("undo", json!({})), "\n    held, replaced, rewritten\n");
        client.ok("undo", json!({"paths": ["again", "plain", "other", "new"]}));
        for name in ["other", "rewritten", "replaced", "again", "held", "new"] {
            assert_eq!(world.read(name), "user\n", "{name}");
        }
        assert_eq!(world.read("plain"), "old\n");
    });
}

#[test]
fn a_new_folder_stays_for_what_the_user_has_put_in_it() {
    let world = World::new();
    let mut client = world.client();
    client.ok("writeFile", json!({"path": "new/agent", "content": ""}));
    world.write("new/user", "mine");
    has(client.undo(), "stay, since they hold other files: new");
    assert!(world.exists("new/user") && !world.exists("new/agent"));
}

#[test]
fn hard_links_stay_one_file() {
    let world = World::new();
    let before = world.write("a", "one\n").tree("");
    let mut client = world.client();
    client.shell("ln a b; echo two >> b").ok();
    let linked = world.tree("");
    for script in ["echo three >> a; echo four >> b", "echo five > a", "rm a b"] {
        client.shell(script).ok();
        client.undo();
        world.assert_tree("", &linked);
        assert_eq!(world.path("a").metadata().unwrap().nlink(), 2, "{script}");
    }
    client.undo();
    world.assert_tree("", &before);
}

#[test]
fn a_reverted_file_looks_new_to_a_build() {
    let world = World::new();
    world.sh("echo one > a; touch -d 2001-01-01 a");
    let mut client = world.client();
    client.shell("echo two > a").ok();
    let built = world.path("a").metadata().unwrap().modified().unwrap();
    client.undo();
    assert!(world.path("a").metadata().unwrap().modified().unwrap() >= built);
}

#[test]
fn a_background_process_makes_a_step_between_each_two_calls() {
    in_both_tiers(|world| {
        let mut client = world.write("a", "old").write("log", "0\n").client();
        let script = "exec 3>> log; for n in 1 2 3; do until [ -e ../box/go$n ]; do sleep 0.01; done; echo $n >&3; [ $n = 2 ] && rm a; done; sleep 60";
        client.ok("startProcess", json!({"command": script}));
        for number in 1..=2 {
            world.write(&format!("go{number}"), "");
            eventually("it wrote", || {
                world.read("log").contains(&number.to_string())
                    && world.exists("a") == (number == 1)
            });
            assert_eq!(client.steps().len(), number);
        }
        has(client.ok("listChanges", json!({"step": 2})), " 1\n+2\n");
        has(client.undo(), "startProcess (in the background)");
        assert_eq!(world.read("log") + &world.read("a"), "0\n1\nold");
        // It still writes to the file that has the name.
        world.write("go3", "");
        eventually("it wrote on", || world.read("log") == "0\n1\n3\n");
    });
}

#[test]
fn a_large_file_that_stays_open_belongs_to_the_step_that_opened_it() {
    let world = World::new();
    let mut client = world.write("log", "x".repeat(5 << 20)).client();
    let script = "exec 3<> log; cat <&3 > /dev/null; for n in 1 2 3; do until [ -e go$n ]; do sleep 0.01; done; echo $n >&3; done";
    client.ok("startProcess", json!({"command": script}));
    for number in 1..=3 {
        world.write(&format!("go{number}"), "");
        eventually("it wrote", || world.read("log").ends_with(&format!("{number}\n")));
        assert_eq!(client.steps(), [1]);
    }
    eventually("it ended", || client.ok("processStatus", json!({})).contains("exit"));
    client.undo();
    assert_eq!(world.bytes("log").len(), 5 << 20);
}

#[test]
fn a_write_through_a_mapping_from_an_earlier_step_is_a_step() {
    let world = World::new();
    let mut client = world.write("db", "0").client();
    let script = r#"perl -e 'open F, "+<db"; $at = syscall(MMAP, 0, 1, 3, 1, fileno F, 0); close F; $| = 1;
        while (<STDIN>) { pipe R, W; syswrite W, $_; syscall(READ, fileno R, $at, 1); print "done\n" }'"#;
    let [map, read] = [libc::SYS_mmap, libc::SYS_read].map(|call| call.to_string());
    let command = script.replace("MMAP", &map).replace("READ", &read);
    let started = client.ok("startProcess", json!({"command": command}));
    let id = started.lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
    for digit in ["1", "2", "3"] {
        client.ok(
            "writeProcessInput",
            json!({"id": id, "input": format!("{digit}\n"), "waitFor": "done"}),
        );
        assert_eq!(world.read("db"), digit);
        client.steps();
    }
    client.undo();
    assert_eq!(world.read("db"), "2");
}

#[test]
fn a_deleted_file_that_its_writer_goes_on_with_comes_back_as_it_was() {
    use std::io::Write;
    let world = World::new();
    let mut client = world.write("log", "one\n").client();
    let mut logger = fs::File::options().append(true).open(world.path("log")).unwrap();
    client.shell("rm log").ok();
    client.steps();
    logger.write_all(b"two\n").unwrap();
    client.undo();
    assert_eq!(world.read("log"), "one\n");
}

#[test]
fn two_servers_share_a_project_and_each_undoes_its_own_steps() {
    let world = World::new();
    let (mut first, mut second) = (world.client(), world.client());
    for round in 0..10 {
        let write = |name| json!({"path": format!("{name}{round}"), "content": "x"});
        let calls = (first.start("writeFile", write("a")), second.start("writeFile", write("b")));
        first.finish(calls.0).ok();
        second.finish(calls.1).ok();
    }
    assert_eq!(first.steps(), (1..=20).rev().collect::<Vec<_>>());
    (0..10).for_each(|_| drop(first.undo()));
    has(first.err("undo", json!({})), "This session has no step to undo");
    assert!(world.tree("").keys().all(|path| path.to_str().unwrap().starts_with('b')));
    assert_eq!(world.tree("").len(), 10);
}

#[test]
fn the_command_line_undoes_with_no_server() {
    let world = World::new();
    has(world.fail(&["undo"]), "no step to undo");
    let before = world.write("a", "one\n").tree("");
    let mut client = world.client();
    for script in ["echo two > a", "mv a b", "echo three >> b; mkdir d"] {
        client.shell(script).ok();
    }
    drop(client);
    let after = world.tree("");
    has(world.run(&["history"]), "2  20");
    has(world.run(&["history", "1"]), "-one\n+two\n");
    has(world.run(&["undo", "--dry-run"]), "Would undo step 3");
    has(world.fail(&["undo", "1"]), "Changed since");
    has(world.fail(&["undo", "9"]), "no step 9");
    world.assert_tree("", &after);
    has(world.run(&["undo"]), "Undid step 3");
    has(world.fail(&["undo", "3"]), "undone already, by step 4");
    has(world.run(&["undo", "--since", "1h"]), "Undid steps 1, 2, 3, 4");
    world.assert_tree("", &before);
    has(world.run(&["history", "--since", "1ns"]), "No steps.");
    world.run(&["undo", "5"]);
    assert_eq!(world.read("b"), "two\n");
}

#[test]
fn undoing_a_span_of_time_stops_at_what_the_user_saved_within_it() {
    let world = World::new();
    let mut client = world.write("a", "old").client();
    client.shell("echo one > a").ok();
    world.write("a", "user");
    client.shell("echo two > a").ok();
    has(world.fail(&["undo", "--since", "1h"]), "\n    a\n");
    world.run(&["undo"]);
    assert_eq!(world.read("a"), "user");
}

#[test]
fn the_next_start_or_the_command_line_finishes_an_undo_that_was_killed() {
    for finisher in ["tools", "undo"] {
        let world = World::new();
        (0..400).for_each(|index| _ = world.write(&format!("d/{index}"), index.to_string()));
        let before = world.tree("");
        let has_stage =
            || world.path("").read_dir().unwrap().any(|entry| entry.unwrap().file_name() != "d");
        eventually("a kill fell in the middle of an undo", || {
            let mut client = world.client();
            client.shell("rm -r d").ok();
            client.start("undo", json!({}));
            let started = std::time::Instant::now();
            while !world.exists("d/0") {
                assert!(started.elapsed() < PATIENCE, "the undo never began");
                std::thread::yield_now();
            }
            drop(client);
            has_stage()
        });
        world.run(&[finisher]);
        world.assert_tree("", &before);
    }
}

#[test]
fn damage_to_the_history_never_makes_an_undo_write_wrong_bytes() {
    for is_settled in [true, false] {
        for damage in ["truncate -s 50", "shred -n 0 -z -x", "sed -i s/old/OLD/"] {
            let world = World::new();
            let before = world
                .write("small", "old".repeat(30))
                .write("large", "old".repeat(30_000))
                .write("gone", "old".repeat(99))
                .tree("");
            let mut client = world.client();
            client.shell("echo new | tee small large; rm gone").ok();
            if is_settled {
                client.steps();
            }
            drop(client);
            let after = world.tree("");
            world.sh(&format!(
                "cd {}; find contents journals -type f -exec {damage} {{}} + || true",
                World::HISTORY
            ));
            for _ in 0..4 {
                world.command(&["undo", "1"]).output().unwrap();
                for (path, node) in world.tree("") {
                    assert!(
                        [&before, &after].iter().any(|tree| tree.get(&path) == Some(&node)),
                        "{damage}: {path:?}"
                    );
                }
            }
        }
    }
}
