//! `server add`, `list` and `remove`.

use crate::harness::*;

const CONFIG: &str =
    "# Mine.\r\ndeny = ['**/.env'] # keep\r\n\r\n[shell]\r\n# On purpose.\r\ntasks = 99\r\n";

#[test]
fn adding_and_removing_keep_the_rest_of_the_config() {
    let world = World::new();
    world.server_script().config(CONFIG).write("docs/a.txt", "");
    let docs = world.text("docs");
    let added = world.run(&[
        "server",
        "add",
        "demo",
        "--",
        "perl",
        "../out/server.pl",
        "2025-06-18",
        &docs,
    ]);
    has(&added, "now pinned: afterwards, count");
    assert!(world.read(World::CONFIG).starts_with(CONFIG));
    assert_eq!(allow_lines(&added), [world.allow_line("demo read TOP/box/docs")]);
    world.paste(added);
    has(world.run(&["server", "list"]), format!(" tools                 read {docs}"));
    assert_eq!(world.client_in("../out").ok("count", json!({})), "1");
    has(world.fail(&["server", "add", "demo", "--", "perl"]), "there is a server named demo");

    has(world.fail(&["server", "remove", "dmeo"]), "Did you mean demo?");
    world.run(&["server", "remove", "demo"]);
    assert_eq!(world.read(World::CONFIG), CONFIG);
    assert_eq!(
        world.path("../home/.local/state/combined-mcp/servers").read_dir().unwrap().count(),
        0
    );
}

#[test]
fn removing_keeps_the_comments_above_the_table() {
    let world = World::new();
    let [a, b] = ["a", "b"].map(|name| format!("[servers.{name}]\ncommand = ['x']\n"));
    world.config(&format!("# My config.\n\n{a}\n# The second.\n{b}"));
    world.run(&["server", "remove", "a"]);
    assert_eq!(world.read(World::CONFIG), format!("# My config.\n\n\n# The second.\n{b}"));
    world.run(&["server", "remove", "b"]);
    has(world.read(World::CONFIG), "# My config.");
}

#[test]
fn a_second_server_with_the_same_tools_gets_a_prefix() {
    let world = World::new();
    world.hosting("").pinned();
    has(
        world.run(&["server", "add", "another", "perl", "../out/server.pl"]),
        "the prefix another_",
    );
    let mut client = world.client();
    let counts = ["count", "count", "another_count"].map(|tool| client.ok(tool, json!({})));
    assert_eq!(counts, ["1", "2", "1"]);
}

#[test]
fn one_that_does_not_start_is_kept_with_the_way_forward() {
    let world = World::new();
    world.server_script().write("../out/app/package.json", "{}");
    world.write(
        "../out/app/bin/main.pl",
        format!("require '{}';", world.text("../out/app/server.pl")),
    );
    world.write("../out/app/server.pl", world.read(World::SERVER));
    let mut failure =
        world.fail(&["server", "add", "demo", "--", "perl", "../out/app/bin/main.pl"]);
    has(&failure, "Can't locate");
    has(world.run(&["server", "list"]), "failed to start");
    failure += "\n";
    world.paste(failure).run(&["server", "approve", "demo"]);
    assert_eq!(world.client().ok("count", json!({})), "1");
}

#[test]
fn what_cannot_be_added_changes_nothing() {
    let world = World::new();
    world.config(CONFIG).plugin("word_count");
    for (name, program, cause) in [
        ("memory", "perl", "belongs to a built-in"),
        ("word_count", "perl", "there is a plugin named"),
        ("a b", "perl", "letters, digits"),
        ("a", "no-such-program", "is not installed"),
        ("a", "./missing", "there is no program"),
        ("a", env!("CARGO_BIN_EXE_combined-mcp"), "cannot host itself"),
    ] {
        has(world.fail(&["server", "add", name, "--", program]), cause);
    }
    assert_eq!(world.read(World::CONFIG), CONFIG);
}

#[test]
fn no_command_can_approve_a_server() {
    let world = World::new();
    let binary = env!("CARGO_BIN_EXE_combined-mcp");
    let mut client = world.hosting(&format!("[shell]\nread = ['{binary}']")).pinned().client();
    has(
        client.shell(&format!("{binary} server approve demo")).err(),
        "no tool can change the servers",
    );
}
