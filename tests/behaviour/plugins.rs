use crate::harness::*;

#[test]
fn a_dropped_in_plugin_reads_a_folder_only_once_that_is_granted() {
    let world = World::new();
    let path = json!({"path": world.plugin("word_count").write("f", "a b\nc\n").text("f")});
    let error = world.client().err("countWords", path.clone());
    assert_eq!(world.paste(error).client().ok("countWords", path), "2 lines, 3 words");
}

#[test]
fn a_plugin_that_misbehaves_gets_an_error_and_harms_no_other_call() {
    let world = World::new();
    world
        .plugin("unruly")
        .write("f", "kept")
        .config("[plugins.unruly]\nwrite = [\"TOP/box\"]\ntimeout = \"3s\"")
        .sh("mkfifo q");
    let mut client = world.client();
    let spinning: Vec<_> = (0..3).map(|_| client.start("act", json!({"what": "spin"}))).collect();
    assert_eq!(client.ok("readFile", json!({"path": "f"})), "kept");
    spinning.into_iter().for_each(|id| has(client.finish(id).err(), "time limit"));
    has(client.act("panic", "", "").err(), "on purpose");
    has(client.act("recurse", "", "").err(), "crashed");
    has(client.act("hoard", world.text("f"), "").err(), "crashed");
    for what in ["read", "write"] {
        has(client.act(what, world.text("q"), "").err(), "supported");
    }
    assert_eq!(client.act("read", world.text("f"), "").ok(), "kept");
}

#[test]
fn cancelling_stops_a_busy_guest() {
    let world = World::new();
    let mut client = world
        .plugin("unruly")
        .config("[plugins.unruly]\ntimeout = \"1h\"\n[server.limits]\ncalls = 1")
        .client();
    client.act("count", "", "").ok();
    let id = client.start("act", json!({"what": "spin"}));
    client.request("ping", json!({}));
    client.cancel(id);
    client.act("count", "", "").ok();
    let cpu_time = || {
        fs::read_to_string(format!("/proc/{}/stat", client.process.id()))
            .unwrap()
            .split(' ')
            .nth(13)
            .unwrap()
            .to_owned()
    };
    eventually("it went idle", || {
        let before = cpu_time();
        std::thread::sleep(Duration::from_millis(300));
        before == cpu_time()
    });
}

#[test]
fn every_call_has_a_fresh_instance_and_only_its_own_variables() {
    let mut world = World::new();
    world
        .plugin("unruly")
        .config("[plugins.unruly]\nenv = { KEY = { from_env = \"OUTER\" }, MODE = \"plain\" }");
    let mut client = world.env("OUTER", "value").client();
    (0..5).for_each(|_| assert_eq!(client.act("count", "", "").ok(), "1"));
    assert_eq!(client.act("env", "", "").ok(), r#"[("KEY", "value"), ("MODE", "plain")]"#);
}

#[test]
fn a_file_that_cannot_load_is_reported_by_its_cause_and_the_rest_works() {
    let world = World::new();
    let whole = fs::read(fixture("foreign")).unwrap();
    let mut unknown_import = whole.clone();
    memchr::memmem::find_iter(&whole, b"wasi:config/store")
        .for_each(|at| unknown_import[at..at + 4].copy_from_slice(b"acme"));
    for (name, bytes) in [
        ("junk", &b"junk"[..]),
        ("core", b"\0asm\x01\0\0\0"),
        ("empty", b"\0asm\x0d\0\x01\0"),
        ("half", &whole[..9000]),
        ("lacking", &unknown_import),
    ] {
        world.write(&format!("{}/{name}.wasm", World::PLUGINS), bytes);
    }
    let report = world.plugin("word_count").fail(&["check"]);
    for cause in [
        "not a WebAssembly file",
        "a core module",
        "exports no function",
        "does not compile",
        "lacks: component imports instance `acme:config/store",
    ] {
        has(&report, cause);
    }
    assert_eq!(world.client().tools().len(), BUILT_IN_TOOLS + 1);
}

#[test]
fn any_component_becomes_tools_under_the_same_grants() {
    let world = World::new();
    world
        .plugin("foreign")
        .write("../out/f", "text")
        .config("[plugins.foreign]\nenv = { MODE = \"plain\" }");
    let mut client = world.client();
    assert_eq!(
        client.tool_names()[BUILT_IN_TOOLS..]
            .iter()
            .map(String::as_str)
            .collect::<std::collections::BTreeSet<_>>(),
        ["add", "mirror", "read-text", "setting", "shapes_add"].into()
    );
    assert_eq!(client.ok("add", json!({"a": "255"})), "255");
    has(client.err("add", json!({"a": 256})), "a: ");
    assert_eq!(client.ok("shapes_add", json!({"a": 0.1, "b": 1})), "1.1");
    assert_eq!(
        [
            client.ok("setting", json!({"key": "MODE"})),
            client.ok("setting", json!({"key": "HOME"}))
        ],
        ["plain", "null"]
    );
    for shape in [
        json!({"line": [{"x": 1, "y": -2, "label": "é"}, {"x": 0, "y": 0, "label": null}]}),
        json!({"nothing": {}}),
    ] {
        assert_eq!(
            client.ok("mirror", json!({"shape": shape, "unit": "foot", "style": ["dashed"]})),
            json!([shape, "foot", ["dashed"]]).to_string()
        );
    }
    let path = json!({"path": world.text("../out/f")});
    has(client.err("read-text", path.clone()), world.allow_line("foreign read "));
    assert_eq!(
        world.config("[plugins.foreign]\nread = [\"TOP/out\"]").client().ok("read-text", path),
        "text"
    );
}

#[test]
fn a_clash_of_names_is_refused_until_there_is_a_prefix() {
    let world = World::new();
    has(
        world.plugin_as("word_count", "a").plugin_as("word_count", "b").fail(&["check"]),
        "set prefix in [plugins.b]",
    );
    let mut client =
        world.write("f", "x").config("[plugins.b]\nprefix = \"b_\"\nread = [\"TOP/box\"]").client();
    assert_eq!(client.ok("b_countWords", json!({"path": "f"})), "1 lines, 1 words");
    client.err("countWords", json!({"path": "f"}));
}

#[test]
fn a_file_named_fs_replaces_the_built_in() {
    let world = World::new();
    let mut client = world.plugin_as("word_count", "fs").write("f", "x").client();
    assert!(!client.has_tool("readFile"));
    client.ok("countWords", json!({"path": "f"}));
}

#[test]
fn a_cut_reply_of_a_tool_that_changes_things_pages_without_running_it_again() {
    let world = World::new();
    let mut client = world.plugin("unruly").client();
    let mut arguments = json!({"what": "repeat", "a": "é\n", "b": "40000"});
    assert_eq!(client.pages("act", arguments.clone()).concat(), "é\n".repeat(40_000));
    arguments["cursor"] = client.call("act", arguments.clone()).cursor().into();
    has(world.client().err("act", arguments), "was not run again");
}

/// The file was built once, against the first WIT version, and is never rebuilt.
#[test]
fn a_component_of_the_first_interface_version_still_works() {
    let world = World::new();
    world.write(
        &format!("{}/frozen.wasm", World::PLUGINS),
        include_bytes!("../fixtures/frozen/wit-1.0.0.wasm"),
    );
    let mut client = world
        .config("[plugins.frozen]\nwrite = [\"TOP/box\"]\nrun = [\"echo\"]\nstore = true")
        .client();
    assert_eq!(
        client.ok("everything", json!({})),
        "files: text 1 1; run: hi; store: value 1 1; reply: 48000"
    );
    has(client.request("prompts/get", json!({"name": "greet"})).to_string(), "hello");
    has(client.request("resources/read", json!({"uri": "frozen://note"})).to_string(), "a note");
    let completion = json!({"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "a", "value": "x"}});
    assert_eq!(
        client.request("completion/complete", completion)["result"]["completion"]["values"],
        json!(["xy"])
    );
}
