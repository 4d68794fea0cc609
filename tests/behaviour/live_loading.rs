use crate::harness::*;

const CHANGED: &str = "notifications/tools/list_changed";

fn file(name: &str) -> String {
    format!("{}/{name}.wasm", World::PLUGINS)
}

#[test]
fn adding_granting_replacing_and_removing_apply_at_once() {
    let world = World::new();
    let mut client = world.write("f", "x").client();
    world.plugin_as("word_count", "p");
    client.incoming(CHANGED);
    client.err("countWords", json!({"path": "f"}));
    world.config("[plugins.p]\nread = [\"TOP/box\"]");
    client.incoming(CHANGED);
    client.ok("countWords", json!({"path": "f"}));
    world.plugin_as("unruly", "p");
    client.incoming(CHANGED);
    assert_eq!(
        (client.act("read", world.text("f"), "").ok(), client.has_tool("countWords")),
        ("x".into(), false)
    );
    world.config("");
    client.incoming(CHANGED);
    has(client.act("read", world.text("f"), "").err(), "Denied");
    fs::remove_file(world.path(&file("p"))).unwrap();
    client.incoming(CHANGED);
    assert_eq!(client.tools().len(), BUILT_IN_TOOLS);
}

#[test]
fn clients_of_both_eras_are_told_over_http() {
    let world = World::new();
    let daemon = world.daemon();
    let mut old = daemon.get("/mcp", &[("mcp-session-id", &daemon.session(&[]))]);
    let mut new = daemon.stateless(
        "",
        "subscriptions/listen",
        json!({"notifications": {"toolsListChanged": true}}),
    );
    assert_eq!(new.message()["method"], "notifications/subscriptions/acknowledged");
    world.plugin("word_count");
    assert_eq!([&old.message()["method"], &new.message()["method"]], [CHANGED; 2]);
}

#[test]
fn a_call_in_flight_finishes_after_its_plugin_is_removed() {
    let world = World::new();
    let mut client = world
        .plugin("unruly")
        .config("[plugins.unruly]\nwrite = [\"TOP/box\"]\nrun = [\"sh\"]")
        .client();
    let id = client.start("act", json!({"what": "run", "a": "sh", "b": "touch started; until test -e go; do sleep 0.02; done"}));
    eventually("it started", || world.exists("started"));
    fs::remove_file(world.path(&file("unruly"))).unwrap();
    eventually("it was gone", || !client.has_tool("act"));
    world.write("go", "");
    assert_eq!(client.finish(id).ok(), "0 ");
}

#[test]
fn a_broken_file_or_config_leaves_the_last_good_one_in_force() {
    let world = World::new();
    world
        .plugin("word_count")
        .write("f", "x")
        .config("[plugins.word_count]\nread = [\"TOP/box\"]")
        .run(&["check"]);
    let mut client = world.client();
    assert!(client.has_tool("countWords"));
    let breakages: [(&dyn Fn(), _); 3] = [
        (
            &|| _ = world.write(&file("word_count"), &world.bytes(&file("word_count"))[..5000]),
            "Its last good version goes on",
        ),
        (&|| _ = world.config("[plugins.word_count]\nraed = []"), "Did you mean read?"),
        (&|| fs::remove_file(world.path(World::CONFIG)).unwrap(), "has disappeared"),
    ];
    for (breakage, report) in breakages {
        breakage();
        client.wait_for_log(report);
        client.ok("countWords", json!({"path": "f"}));
    }
}

#[test]
fn a_pin_holds_against_other_bytes() {
    let world = World::new();
    world.run(&["plugin", "add", fixture("word_count").to_str().unwrap(), "--name", "p"]);
    let mut client = world.client();
    assert!(client.has_tool("countWords"));
    world.plugin_as("unruly", "p");
    client.wait_for_log("not the pinned");
    assert!(client.has_tool("countWords") && !client.has_tool("act"));
    assert_eq!(world.client().tools().len(), BUILT_IN_TOOLS);
}

#[test]
fn a_newcomer_cannot_take_the_name_of_a_tool_that_is_serving() {
    let world = World::new();
    let mut client = world
        .plugin_as("word_count", "z")
        .write("f", "x")
        .config("[plugins.z]\nread = [\"TOP/box\"]")
        .client();
    assert!(client.has_tool("countWords"));
    world.plugin_as("word_count", "a");
    client.wait_for_log("set prefix in [plugins.a]");
    client.ok("countWords", json!({"path": "f"}));
}

#[test]
fn a_plugin_can_change_its_own_tools() {
    let world = World::new();
    let mut client = world.plugin("unruly").config("[plugins.unruly]\nstore = true").client();
    client.act("add-tool", "made", "its answer").ok();
    eventually("it was listed", || client.has_tool("made"));
    client.incoming(CHANGED);
    assert_eq!(world.client().ok("made", json!({})), "its answer");
}

#[test]
fn processes_and_temp_files_outlast_a_reload() {
    let world = World::new();
    let mut client = world.client();
    client.ok(
        "startProcess",
        json!({"command": "echo kept > $TMPDIR/f; echo up; sleep 400", "waitFor": "up"}),
    );
    world.config("[shell]\nenv = { A = \"new\" }");
    client.incoming(CHANGED);
    assert_eq!(client.shell("echo $A; cat $TMPDIR/f").ok(), "new\nkept\nexit code: 0");
    has(client.ok("processStatus", json!({})), "running");
}

#[test]
fn a_broken_replacement_leaves_the_built_in_serving() {
    let world = World::new();
    let mut client = world.client();
    world.write(&file("fs"), "\0asm");
    client.wait_for_log("Its last good version goes on");
    client.ok("listDirectory", json!({}));
}

#[test]
fn a_bad_dynamic_tool_leaves_the_plugins_fixed_ones() {
    let world = World::new();
    let mut client = world.plugin("unruly").config("[plugins.unruly]\nstore = true").client();
    client.act("add-tool", "readFile", "").ok();
    client.wait_for_log("clashes");
    assert!(client.has_tool("act") && world.client().has_tool("act"));
}
