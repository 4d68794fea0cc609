use crate::harness::*;

#[test]
fn the_steps_are_listed_newest_first_with_their_calls_files_and_diffs() {
    let world = World::new();
    let mut client =
        world.write("a", "one\ntwo\n").write("d/b", "x\n").write("image", "\0\x01").client();
    has(client.ok("listChanges", json!({})), "No steps.");
    client.ok("editFile", json!({"path": "a", "oldString": "two", "newString": "2"}));
    client.shell("mv d e; chmod +x a; rm image; mkdir empty; ln -s a link; echo new > c").ok();
    client.undo();
    let listed = client.ok("listChanges", json!({}));
    let lines: Vec<_> =
        listed.lines().map(|line| line.split_once("Z  ").map_or(line, |(_, rest)| rest)).collect();
    let expected = [
        "undo of 2",
        "    added image; deleted c, empty/, link; changed a; moved e/b -> d/b",
        "executeShell: mv d e; chmod +x a; rm image; mkdir empty; ln -s a link; echo new > c  [undone by 3]",
        "    added c, empty/, link; deleted image; changed a; moved d/b -> e/b",
        "editFile: a",
        "    changed a",
    ];
    assert_eq!(lines, expected);
    world.write("a", "the user's");
    has(
        client.ok("listChanges", json!({"step": 1})),
        "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n",
    );
    let diff = client.ok("listChanges", json!({"step": 2}));
    for part in
        ["changed a (mode 644 -> 755)", "+new", "[binary, 2 bytes]", "added link (link to a)"]
    {
        has(&diff, part);
    }
    lacks(client.ok("listChanges", json!({"step": 2, "path": "c"})), "binary");
    lacks(client.ok("listChanges", json!({"path": "d"})), "editFile");
    has(client.ok("listChanges", json!({"limit": 1})), "There are older steps");
}

#[test]
fn calls_that_only_read_or_use_the_scratch_folder_store_nothing() {
    in_both_tiers(|world| {
        let mut client = world.repository().client();
        client.ok("readFile", json!({"path": "a.txt"}));
        client.ok("writeFile", json!({"path": "$TMPDIR/note", "content": "x"}));
        client
            .shell("cat a.txt; git log; echo x > $TMPDIR/x; echo x > ~/x; echo x > /dev/null")
            .ok();
        has(client.ok("listChanges", json!({})), "No steps.");
        client.close();
        assert!(!world.exists(World::HISTORY));
    });
}

#[test]
fn a_command_that_leaves_all_as_it_was_is_no_step() {
    let world = World::new();
    let mut client = world.write("a", "one\n").client();
    client.shell("echo x > t; rm t; echo one > a; mv a b; mv b a; touch a; mkdir d; rmdir d").ok();
    assert_eq!(client.steps(), [0; 0]);
}

#[test]
fn ignored_caches_are_left_out_but_not_folders_that_only_look_like_them() {
    let world = World::new();
    world.repository().write(".gitignore", "node_modules\ntarget\ndata\n");
    let caches = [
        "web/node_modules/p/x",
        "target/CACHEDIR.TAG",
        "target/debug/x",
        "py/pyvenv.cfg",
        "py/lib/x",
    ];
    let kept =
        ["data/x", "vendored/node_modules/x", "plain/CACHEDIR.TAG", "plain/x", "web/index.js"];
    caches.iter().chain(&kept).for_each(|name| _ = world.write(name, name));
    world.write("py/.gitignore", "*").sh("git add -f vendored");
    let mut client = world.client();
    client.shell("echo y > target/y; mkdir -p node_modules/q; echo y > node_modules/q/y; rm -r node_modules").ok();
    client.shell("mkdir new; echo '*' > new/.gitignore; : > new/pyvenv.cfg; mkdir new/lib; : > new/lib/x").ok();
    assert_eq!(client.steps(), [0; 0]);
    client.shell("mv web site").ok();
    client.undo();
    assert!(world.exists(caches[0]) && !world.exists("site"));
    // What says that they are caches goes first.
    assert_eq!(
        client.shell("rm -rf .gitignore .git py/.gitignore target/CACHEDIR.TAG; rm -rf *").ok(),
        "exit code: 0"
    );
    client.undo();
    caches.iter().for_each(|name| assert!(!world.exists(name), "{name}"));
    kept.iter().for_each(|name| assert_eq!(world.read(name), *name));
}

#[test]
fn a_step_shows_its_command_as_it_was_run() {
    let world = World::new();
    let mut client = world.write("app/names", "b\na\n").client();
    client.ok("executeShell", json!({"command": "sort -u names > sorted", "cwd": "app"}));
    has(client.ok("listChanges", json!({})), "executeShell: sort -u names > sorted (in app)\n");
}

#[test]
fn a_cache_that_is_made_under_another_name_and_moved_into_place_is_no_step() {
    let world = World::new();
    let mut client = world.repository().client();
    // pytest and Cargo make theirs in this way.
    client.shell("mkdir new; echo '*' > new/.gitignore; : > new/CACHEDIR.TAG; mv new .cache").ok();
    assert_eq!(client.steps(), [0; 0]);
    client.shell("mv .cache .old-cache").ok();
    client.undo();
    assert!(world.exists(".cache/CACHEDIR.TAG"));
}

#[test]
fn an_undo_names_the_caches_that_it_does_not_bring_back() {
    let world = World::new();
    world.repository().write(".git/info/exclude", ".venv\nnode_modules\n").write("notes", "");
    let mut client = world.write(".venv/pyvenv.cfg", "").write("node_modules/a", "").client();
    client.shell("git clean -fdxq; mkdir node_modules").ok();
    has(client.ok("undo", json!({})), "these stay deleted: .venv\n");
    assert!(world.exists("notes"));
}

#[test]
fn it_can_be_turned_off() {
    let world = World::new();
    let mut client = world.config("[history]\nenabled = false").write("a", "one").client();
    client.shell("rm a").ok();
    client.ok("writeFile", json!({"path": "b", "content": "x"}));
    assert!(
        !client.has_tool("undo")
            && !client.has_tool("listChanges")
            && !world.exists(World::HISTORY)
    );
    has(world.config("[history]\nsize = 'lots'").fail(&["check"]), "expected a size");
}

#[test]
fn commands_that_pass_no_gate_are_said_not_to_be_covered() {
    let world = World::new();
    let mut client = Client::spawn(world.command(&[]));
    client.handshake("2025-11-25", json!({"elicitation": {}}));
    let call = client.start("executeShell", json!({"command": "touch a", "unconfined": true}));
    client.answer("elicitation/create", json!({"action": "accept", "content": {}}));
    has(client.finish(call).ok(), "undo does not cover it");
    world.config("[shell]\nsandbox = 'basic'");
    has(client.ok("listChanges", json!({})), "What commands change is not recorded");
}

#[test]
fn a_history_in_another_format_is_left_alone() {
    let world = World::new();
    let before = world.write(&format!("{}/format", World::HISTORY), "2\n").tree(World::HISTORY);
    let mut client = world.write("a", "one").client();
    has(client.shell("rm a").ok(), "another version's format");
    has(client.err("undo", json!({})), "another version's format");
    world.assert_tree(World::HISTORY, &before);
}

#[test]
fn deleting_the_history_under_a_running_server_starts_it_anew() {
    let world = World::new();
    let mut client = world.write("a", "one").write("b", "two").client();
    client.ok("deleteFile", json!({"path": "a"}));
    eventually("it has gone", || fs::remove_dir_all(world.path(World::HISTORY)).is_ok());
    client.ok("deleteFile", json!({"path": "b"}));
    client.undo();
    assert_eq!(world.read("b"), "two");
}
