//! Memory belongs to the project, with shared keys beside it.

use crate::harness::*;
use std::os::unix::ffi::OsStrExt;

fn store(client: &mut Client, key: &str, value: &str) -> String {
    client.ok("storeValue", json!({"key": key, "value": value}))
}

fn share(client: &mut Client, key: &str, value: &str) -> String {
    client.ok("storeValue", json!({"key": key, "value": value, "shared": true}))
}

fn get(client: &mut Client, key: &str) -> String {
    client.ok("getValue", json!({"key": key}))
}

fn list(client: &mut Client) -> String {
    client.ok("searchValues", json!({}))
}

fn export(world: &World, options: &[&str]) -> Value {
    serde_json::from_str(&world.run(&[&["memory", "export"], options].concat())).unwrap()
}

/// `box/` and `out/` have a key `own` each, `both` is shared and also `box/`'s, and `all` is shared.
fn two_projects() -> (World, Client, Client) {
    let world = World::new();
    let (mut here, mut there) = (world.client(), world.client_in("../out"));
    assert_eq!(store(&mut here, "own", "apple"), "Stored own");
    store(&mut there, "own", "pear");
    assert_eq!(share(&mut there, "all", "plum"), "Stored all as a shared key.");
    share(&mut there, "both", "hidden cherry");
    has(store(&mut here, "both", "live cherry"), "Other projects still see the shared value");
    (world, here, there)
}

#[test]
fn a_project_sees_its_own_keys_over_the_shared_ones() {
    let (_world, mut here, mut there) = two_projects();
    assert_eq!(
        ["own", "all", "both"].map(|key| get(&mut here, key)),
        ["apple", "plum", "live cherry"]
    );
    assert_eq!(["own", "both"].map(|key| get(&mut there, key)), ["pear", "hidden cherry"]);
    assert_eq!(list(&mut here), "all [shared]\nboth\nown\n");
    assert_eq!(list(&mut there), "all [shared]\nboth [shared]\nown\n");
    for (query, found) in [
        ("cherry", "both: live cherry\n"),
        ("herr", "both: live cherry\n"),
        ("plum", "all [shared]: plum\n"),
        ("lum", "all [shared]: plum\n"),
        ("hidden", "No matches."),
        ("pear", "No matches."),
    ] {
        assert_eq!(here.ok("searchValues", json!({"query": query})), found);
    }
}

#[test]
fn a_change_says_what_it_leaves_in_the_other_scope() {
    let (_world, mut here, mut there) = two_projects();
    has(share(&mut here, "both", "new"), "hides it here");
    has(here.ok("deleteValue", json!({"key": "both"})), "now sees the shared value");
    assert_eq!(get(&mut here, "both"), "new");
    store(&mut there, "both", "theirs");
    has(there.ok("deleteValue", json!({"key": "both", "shared": true})), "own value stays");
    has(there.err("deleteValue", json!({"key": "both", "shared": true})), "is not shared");
    assert_eq!(get(&mut there, "both"), "theirs");
    has(here.ok("deleteValue", json!({"key": "all"})), "for all projects");
    assert_eq!(here.ok("deleteValue", json!({"key": "own"})), "Deleted own");
    assert_eq!((list(&mut here), list(&mut there)), ("No keys.".into(), "both\nown\n".into()));
}

#[test]
fn with_no_project_every_key_is_shared() {
    let world = World::new();
    has(store(&mut world.client_in("../home"), "k", "v"), "since there is no project");
    assert_eq!(list(&mut world.client()), "k [shared]\n");
}

#[test]
fn a_linked_worktree_shares_the_memory_unless_it_has_its_own_name() {
    let world = World::new();
    world.repository().sh("git worktree add -q ../out/linked");
    store(&mut world.client(), "k", "v");
    assert_eq!(get(&mut world.client_in("../out/linked"), "k"), "v");
    world.config("[projects.\"TOP/out/linked\"]\nname = \"apart\"");
    assert_eq!(list(&mut world.client_in("../out/linked")), "No keys.");
    world.config("[projects.\"TOP/box\"]\nname = \"app\"");
    assert_eq!(get(&mut world.client_in("../out/linked"), "k"), "v");
}

#[test]
fn folders_whose_names_are_not_utf8_keep_their_keys_apart() {
    let world = World::new();
    let names: [&[u8]; 3] = [b"a\xFE", b"a\xFF", b"a%FF"];
    for name in names {
        let folder = world.path("../out").join(std::ffi::OsStr::from_bytes(name));
        fs::create_dir(&folder).unwrap();
        let mut command = world.command(&[]);
        command.current_dir(folder);
        let mut client = Client::connect(command);
        assert_eq!(list(&mut client), "No keys.");
        store(&mut client, "k", &name.escape_ascii().to_string());
    }
    has(world.run(&["memory", "projects"]), "out/a%FE\n");
    assert_eq!(export(&world, &["--project", &world.text("../out/a%FE")]), json!({"k": "a\\xfe"}));
}

#[test]
fn a_project_keeps_its_keys_when_it_gets_a_name_and_then_moves() {
    let world = World::new();
    store(&mut world.client_in("../out"), "k", "v");
    world.config("[projects.\"TOP/out\"]\nname = \"app\"");
    assert_eq!(get(&mut world.client_in("../out"), "k"), "v");
    world.sh("mv ../out ../moved");
    world.config("[projects.\"TOP/moved\"]\nname = \"app\"");
    assert_eq!(list(&mut world.client_in("../moved")), "k\n");
    assert_eq!(world.run(&["memory", "projects"]), "      1  name:app\n");
}

#[test]
fn two_projects_that_get_one_name_lose_no_value() {
    let (world, ..) = two_projects();
    world.config("projects.\"TOP/box\".name = \"app\"\nprojects.\"TOP/out\".name = \"app\"");
    assert_eq!(get(&mut world.client(), "own"), "apple");
    let found = world.client_in("../out").ok("searchValues", json!({"query": "pear"}));
    assert_eq!(found, format!("own (from {}): pear\n", world.text("../out")));
    assert_eq!(get(&mut world.client(), "own"), "apple");
}

#[test]
fn a_moved_project_gets_its_keys_back_by_a_command() {
    let world = World::new();
    store(&mut world.client_in("../out"), "k", "v");
    world.sh("rmdir ../out");
    assert_eq!(world.run(&["memory", "projects"]), format!("      1  {}\n", world.text("../out")));
    has(world.fail(&["memory", "move", "--from", "../typo"]), "memory projects");
    has(world.run(&["memory", "move", "--from", "../out/"]), "Moved 1 key from");
    has(world.run(&["memory", "projects"]), "box  (this project)");
    has(world.fail(&["memory", "move", "--from", "."]), "already");
    assert_eq!(world.client().ok("searchValues", json!({"query": "v"})), "k: v\n");
}

#[test]
fn an_export_has_the_keys_that_were_asked_for() {
    let (world, ..) = two_projects();
    assert_eq!(export(&world, &[]), json!({"own": "apple", "all": "plum", "both": "live cherry"}));
    assert_eq!(export(&world, &["--shared"]), json!({"all": "plum", "both": "hidden cherry"}));
    assert_eq!(export(&world, &["--project", "../out"]), json!({"own": "pear"}));
    has(world.fail(&["memory", "export", "--project", "../typo"]), "memory projects");
}

#[test]
fn importing_a_projects_own_export_changes_nothing() {
    let (world, ..) = two_projects();
    let before = world.run(&["memory", "export", "--all"]);
    world.run(&["memory", "export", "m.json"]);
    has(world.run(&["memory", "import", "m.json"]), "1 of them are shared already");
    assert_eq!(world.run(&["memory", "export", "--all"]), before);

    has(
        world.write("m.json", r#"{"all": 2}"#).fail(&["memory", "import", "m.json"]),
        "--overwrite",
    );
    has(world.run(&["memory", "import", "m.json", "--overwrite"]), "hide a shared value");
    assert_eq!(export(&world, &["--shared"])["all"], "plum");
    world.run(&["memory", "import", "m.json", "--overwrite", "--shared"]);
    assert_eq!(export(&world, &["--shared"])["all"], 2);
}

#[test]
fn an_export_of_all_keys_imports_back_exactly() {
    let (world, mut here, _) = two_projects();
    here.ok("storeValue", json!({"key": "nothing", "value": null}));
    let mut replaced =
        world.plugin_as("unruly", "memory").config("plugins.memory.store = true").client();
    ["not JSON", "[1, 2]"].iter().for_each(|text| _ = replaced.act("project-set", text, text).ok());
    let grant = "plugins.notes.store = true";
    fs::remove_dir_all(world.path(World::PLUGINS)).unwrap();
    let mut notes = world.plugin_as("unruly", "notes").config(grant).client();
    ["set", "project-set"].iter().for_each(|how| _ = notes.act(how, "own", how).ok());
    world.run(&["memory", "export", "--all", "all.json"]);
    has(world.fail(&["memory", "export", "all.json"]), "--overwrite");

    let (other, file) = (World::new(), world.text("all.json"));
    has(other.fail(&["memory", "import", &file]), "--all");
    has(other.run(&["memory", "import", "--all", &file]), "10 keys");
    assert_eq!(other.run(&["memory", "export", "--all"]), world.read("all.json"));
    other.plugin_as("unruly", "notes").config(grant);
    let mut client = other.client_with(&["--allow", &world.text("")]);
    assert_eq!(client.act("get", "own", "").ok(), "Some(\"set\")");
    assert_eq!(client.act("project-get", "own", "").ok(), "Some(\"project-set\")");
    assert_eq!(
        ["[1, 2]", "not JSON", "own"].map(|key| get(&mut client, key)),
        ["[1, 2]", "not JSON", "apple"]
    );
}

#[test]
fn a_dropped_in_plugin_has_project_keys_of_its_own_and_its_store_stays_shared() {
    let (world, ..) = two_projects();
    let denial = world.plugin("unruly").client().act("project-get", "own", "").err();
    has(denial, world.allow_line("unruly store true"));
    world.config("[plugins.unruly]\nstore = true");
    let (mut here, mut there) = (world.client(), world.client_in("../out"));
    assert_eq!(here.act("project-get", "own", "").ok(), "None");
    here.act("set", "k", "shared").ok();
    here.act("project-set", "k", "own").ok();
    assert_eq!(here.act("get", "k", "").ok(), "Some(\"shared\")");
    assert_eq!(here.act("project-get", "k", "").ok(), "Some(\"own\")");
    assert_eq!(there.act("project-get", "k", "").ok(), "Some(\"shared\")");
}

#[test]
fn the_quota_is_for_all_projects_together() {
    let world = World::new();
    store(&mut world.config("server.limits.store = \"100B\"").client(), "a", &"x".repeat(97));
    let error = world.client_in("../out").err("storeValue", json!({"key": "b", "value": 1}));
    has(error, "server.limits.store");
}
