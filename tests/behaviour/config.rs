use crate::harness::*;

#[test]
fn a_bad_config_stops_start_up_and_shows_the_line() {
    let world = World::new();
    for (toml, expected) in [
        ("[plugins.fs]\nwirte = []", "Did you mean write?"),
        ("\nallowed_dir = []", "Did you mean allowed_dirs?"),
        ("[shell]\nnetwork = \"no\"", "expected a boolean"),
        ("[plugins.x]\nmemory = \"lots\"", "256MiB"),
        ("[plugins.web]\nhosts = [\"https://x.test/\"]", "is not a host"),
        ("[plugins.fs]\ndeny = [\"[a\"]", "unclosed"),
        ("[projects.app]\nshell.wirte = []", "Did you mean write?"),
        ("[server]\nport = ", "line 2"),
    ] {
        let error = world.config(toml).fail(&["--stdio"]);
        [expected, "config.toml", "line 2", toml.lines().last().unwrap().trim()]
            .iter()
            .for_each(|part| has(&error, part));
    }
    has(world.fail(&["--config", "gone.toml"]), "does not exist");
}

#[test]
fn a_config_as_people_save_it_works_and_its_paths_are_relative_to_it() {
    let world = World::new();
    world.write("../my settings/café dir/f", "text").write(
        "../my settings/c.toml",
        "\u{FEFF}# é\r\nallowed_dirs = [\r\n\t'café dir',\r\n]\r\n",
    );
    assert_eq!(
        world.run(&["--config", "../my settings/c.toml", "call", "readFile", r#"{"path": "f"}"#]),
        "text\n"
    );
}

#[test]
fn flags_win_over_the_environment_which_wins_over_the_file() {
    let mut world = World::new();
    ["file", "variable", "flag", "own"]
        .iter()
        .for_each(|name| _ = world.write(&format!("../{name}/f"), name));
    let read = |world: &World, flags: &[&str]| {
        world.run(&[flags, &["call", "readFile", r#"{"path": "f"}"#]].concat())
    };
    assert_eq!(read(world.config("allowed_dirs = [\"TOP/file\"]"), &[]), "file\n");
    assert_eq!(read(world.env("MCP_ALLOWED_DIRS", "../variable"), &[]), "variable\n");
    assert_eq!(read(&world, &["--allow", "../flag"]), "flag\n");
}

#[test]
fn nothing_is_loaded_from_the_working_directory() {
    let world = World::new();
    world
        .write("config.toml", "allowed_dirs = [\"/\"]")
        .write("tokens.json", "{")
        .write("plugins/x.wasm", fs::read(fixture("unruly")).unwrap());
    let mut client = world.client();
    assert_eq!(client.tools().len(), BUILT_IN_TOOLS);
    has(client.err("listDirectory", json!({"path": "../out"})), "Denied");
}

#[test]
fn read_only_hides_and_refuses_every_tool_that_changes_something() {
    let world = World::new();
    let mut client = world.client_with(&["--read-only"]);
    let expected = "readFile readDocument listDirectory searchFiles findFiles gitStatus gitDiff gitLog gitShow fetchUrl getValue searchValues processStatus readProcessOutput listChanges";
    assert_eq!(client.tool_names().join(" "), expected);
    has(client.shell("touch f").err(), "--read-only");
    assert!(!world.exists("f"));
}

#[test]
fn a_family_can_be_turned_off_and_a_folder_made_read_only() {
    let world = World::new();
    world.write("docs/f", "").config("[shell]\nenabled = false\n[plugins.web]\nenabled = false\n[plugins.fs]\nread = [\"TOP/box/docs\"]");
    let mut client = world.client();
    assert_eq!(client.tools().len(), BUILT_IN_TOOLS - 7);
    has(client.err("writeFile", json!({"path": "docs/f", "content": ""})), "read-only folder");
    client.ok("writeFile", json!({"path": "f", "content": ""}));
}

#[test]
fn a_config_or_plugin_that_others_can_write_is_refused() {
    let world = World::new();
    let plugin = format!("{}/word_count.wasm", World::PLUGINS);
    has(world.config("").chmod(World::CONFIG, 0o646).fail(&["check"]), "chmod go-w");
    world.chmod(World::CONFIG, 0o644).plugin("word_count").run(&["check"]);
    has(world.chmod(&plugin, 0o666).fail(&["check"]), "other users can write");
    has(
        world.chmod(&plugin, 0o644).chmod(World::PLUGINS, 0o777).fail(&["check"]),
        "other users can write",
    );
    assert!(!world.client().has_tool("countWords"));
}
