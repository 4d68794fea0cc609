//! One `editFile` call across files: all or nothing.

use crate::harness::*;

const RECORDS: &str = "../home/.local/state/combined-mcp/edits";
const FILES: usize = 150;

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "oldString": old, "newString": new})
}

fn records(world: &World) -> usize {
    world.path(RECORDS).read_dir().map_or(0, Iterator::count)
}

#[test]
fn each_edit_may_name_its_file() {
    let world = World::new();
    world.write("a", "one\n").write("d/b", "two\r\nthree\r\n").chmod("d/b", 0o755).link("l", "a");
    let edits = json!([
        {"oldString": "one", "newString": "1"},
        edit("d/b", "two\nthree", "2\n3"),
        edit("l", "1", "1!"),
        edit("./a", "!", "?"),
    ]);
    let mut client = world.client();
    let shown = client.ok("editFile", json!({"path": "a", "edits": edits, "dryRun": true}));
    has(shown, "Would edit 2 files.");
    assert_eq!(world.read("a"), "one\n");
    let reply = client.ok("editFile", json!({"path": "a", "edits": edits}));
    has(&reply, "Edited 2 files.\n\nEdited a (3 replacements)");
    has(&reply, "Edited d/b (1 replacement)\n@@ line 1 @@\n-two");
    assert_eq!([world.read("a"), world.read("d/b")], ["1?\n", "2\r\n3\r\n"]);
    assert_eq!((world.mode("d/b"), records(&world)), (0o755, 0));
    has(world.read(World::AUDIT), "a d/b l ./a");
    has(client.err("editFile", json!({"edits": edits})), "path is required");
    client.ok("undo", json!({}));
    assert_eq!([world.read("a"), world.read("d/b")], ["one\n", "two\r\nthree\r\n"]);
}

#[test]
fn one_edit_that_cannot_be_made_changes_no_file() {
    let world = World::new();
    for path in ["a", "b", "locked", "../out/c", ".git/hooks/pre-commit", "n.ipynb"] {
        world.write(path, "\"old\"");
    }
    world.chmod("locked", 0o444).sh("ln a twin");
    let mut client = world.client();
    // The kernel refuses an ordinary user first.
    let is_locked = if is_root() { "read-only" } else { "Permission denied" };
    for (second, cause) in [
        (edit("b", "absent", "new"), "edit 2: "),
        (edit("missing", "old", "new"), "No such file"),
        (edit("locked", "old", "new"), is_locked),
        (edit("../out/c", "old", "new"), "Denied"),
        (edit(".git/hooks/pre-commit", "old", "new"), "Denied"),
        (edit("n.ipynb", "old", "\""), "valid JSON"),
        (edit("twin", "old", "other"), "the same file"),
    ] {
        has(client.err("editFile", json!({"edits": [edit("a", "old", "new"), second]})), cause);
        assert_eq!(world.read("a"), "\"old\"", "{cause}");
    }
}

#[test]
fn a_write_that_fails_half_way_is_taken_back() {
    let world = World::new();
    let mut client = world.write("a", "old").write("b", "old").client();
    // The second file is written in place, after a recovery copy for which there is no folder.
    world.write("../home/.local/state/combined-mcp/recovery", "").sh("ln b other");
    let edits = json!([edit("a", "old", "new"), edit("b", "old", "new")]);
    has(client.err("editFile", json!({"edits": edits})), "given up as a whole");
    assert_eq!(
        ([world.read("a"), world.read("b")], records(&world)),
        (["old", "old"].map(String::from), 0)
    );
}

#[test]
fn it_takes_its_turn_at_each_of_its_files() {
    let world = World::new();
    let mut client = world.write("a", "0").write("b", "0").write("c", "0").client();
    let mut reads = Vec::new();
    for n in 0..30 {
        let [old, new] = [n, n + 1].map(|number| number.to_string());
        let edits = ["a", "b", "c"].map(|path| edit(path, &old, &new));
        client.start("editFile", json!({"path": "a", "edits": edits}));
        reads.push((client.start("readFile", json!({"path": "c"})), new));
    }
    for (id, expected) in reads {
        assert_eq!(client.finish(id).ok(), expected);
    }
}

fn count_new(world: &World) -> usize {
    (0..FILES).filter(|n| world.read(&format!("f{n}")).starts_with("new")).count()
}

fn crash_half_way(world: &World) {
    eventually("a kill came between two files", || {
        let mut client = world.client();
        (0..FILES).for_each(|n| _ = world.write(&format!("f{n}"), "old text"));
        let edits: Vec<_> = (0..FILES).map(|n| edit(&format!("f{n}"), "old", "new")).collect();
        client.start("editFile", json!({"edits": edits}));
        let started = std::time::Instant::now();
        while world.read("f2") == "old text" {
            assert!(started.elapsed() < PATIENCE, "the edit never began");
        }
        drop(client);
        count_new(world) < FILES
    });
}

#[test]
fn the_next_server_takes_back_what_a_crash_left() {
    let world = World::new();
    crash_half_way(&world);
    world.client_with(&["--read-only"]).tools();
    world.client_in("../out").tools();
    assert!(count_new(&world) > 0, "a server that may not write there has done so");

    // One file is as a write in place can leave it, and the user has been at another.
    world.write("f0", "nld text").write("f1", "mine");
    world.client().tools();
    assert_eq!([world.read("f0"), world.read("f1")], ["old text", "mine"]);
    assert_eq!((count_new(&world), records(&world)), (0, 0));
    has(world.run(&["check"]), "f1\" did not finish");
}

#[test]
fn a_running_server_takes_it_back_before_it_writes() {
    let world = World::new();
    let mut other = world.client();
    crash_half_way(&world);
    other.ok("editFile", edit("f0", "old", "own"));
    assert_eq!((world.read("f0"), count_new(&world)), ("own text".to_owned(), 0));
}
