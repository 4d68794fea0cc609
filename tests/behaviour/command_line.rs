use crate::harness::*;
use sha2::{Digest, Sha256};

fn digest(name: &str) -> String {
    hex::encode(Sha256::digest(fs::read(fixture(name)).unwrap()))
}

#[test]
fn tools_and_call_go_through_the_same_path_as_a_client() {
    let world = World::new();
    assert_eq!(world.run(&["tools"]).lines().count(), BUILT_IN_TOOLS);
    world.run(&["call", "writeFile", r#"{"path": "f", "content": "text\n"}"#]);
    assert_eq!(world.run(&["call", "readFile", r#"{"path": "f"}"#]), "text\n");
    has(world.fail(&["call", "readFile", r#"{"path": "../out/f"}"#]), "Denied");
    has(world.fail(&["call", "readFile", "{"]), "not a JSON object");
    has(world.fail(&["call", "nothing"]), "no tool named nothing");
    has(world.run(&["audit", "--denied"]), "local readFile denied");
}

#[test]
fn check_shows_the_grants_and_what_the_kernel_enforces() {
    let mut world = World::new();
    let report = world.env("MCP_LANDLOCK_ABI", "4").run(&["check"]);
    for part in [
        &format!("git: write {}", world.text("")),
        "git: run git",
        "web: hosts *",
        "Landlock ABI 4",
        "NOT enforced",
        "No problems.",
    ] {
        has(&report, part);
    }
    has(world.env("MCP_LANDLOCK_ABI", "0").fail(&["check"]), "no Landlock");
}

#[test]
fn it_has_a_version_help_and_completions() {
    let world = World::new();
    assert_eq!(
        world.run(&["--version"]),
        concat!("combined-mcp ", env!("CARGO_PKG_VERSION"), "\n")
    );
    has(world.run(&["--help"]), "Examples:");
    ["bash", "zsh", "fish"]
        .iter()
        .for_each(|shell| has(world.run(&["completions", shell]), "revoke"));
}

#[test]
fn a_plugin_is_added_pinned_inspected_listed_and_removed() {
    let world = World::new();
    let source = fixture("word_count").to_str().unwrap().to_owned();
    world.config("# my comment\nallowed_dirs = [\"TOP/box\"]\n");
    let before = world.read(World::CONFIG);
    has(world.fail(&["plugin", "add", &source, "--sha256", "00"]), "not the pinned");
    has(world.fail(&["plugin", "add", &source, "--name", "fs"]), "--replace");
    has(
        world.write("junk.wasm", "junk").fail(&["plugin", "add", "junk.wasm"]),
        "not a WebAssembly file",
    );
    assert_eq!(world.path(World::PLUGINS).read_dir().unwrap().count(), 0);
    world.run(&["plugin", "add", &source]);
    assert_eq!(
        world.read(World::CONFIG),
        format!("{before}\n[plugins.word_count]\nsha256 = \"{}\"\n", digest("word_count"))
    );
    has(world.fail(&["call", "countWords", r#"{"path": "junk.wasm"}"#]), "no folder is granted");
    let shown = world.run(&["plugin", "inspect", "word_count"]);
    ["countWords", "wasi:filesystem/types", &digest("word_count"), "word_count read '~/Documents'"]
        .iter()
        .for_each(|part| has(&shown, part));
    has(world.run(&["plugin", "list"]), &digest("word_count")[..12]);
    has(world.run(&["plugin", "inspect", "git"]), "combined-mcp:plugin/run");
    world.run(&["plugin", "remove", "word_count"]);
    assert_eq!(
        (world.read(World::CONFIG), world.run(&["tools"]).lines().count()),
        (before, BUILT_IN_TOOLS)
    );
}

#[test]
fn what_a_plugin_says_it_needs_cannot_reach_beyond_its_table() {
    lacks(World::new().run(&["plugin", "inspect", fixture("unruly").to_str().unwrap()]), "sandbox");
}

#[test]
fn a_plugin_is_added_over_https_and_never_over_http() {
    let (mut world, certificates, bytes) =
        (World::new(), Certificates::new(), fs::read(fixture("word_count")).unwrap());
    let plain = Mock::new(|_, to| respond(to, "200 OK", ""));
    let downgrade = format!("302 Found\nlocation: {}/p.wasm", plain.url);
    let mock = Mock::with_tls(&certificates, move |path, to| {
        respond(to, if path == "/down.wasm" { &downgrade } else { "200 OK" }, &bytes)
    });
    world.write("ca.pem", &certificates.authority);
    world.env("SSL_CERT_FILE", world.text("ca.pem"));
    world.fail(&["plugin", "add", &format!("{}/p.wasm", plain.url)]);
    world.fail(&["plugin", "add", &format!("{}/down.wasm", mock.url)]);
    world.run(&[
        "plugin",
        "add",
        &format!("{}/words.wasm?v=1", mock.url),
        "--sha256",
        &digest("word_count"),
    ]);
    assert!(plain.requests().is_empty() && world.exists(&format!("{}/words.wasm", World::PLUGINS)));
}

#[test]
fn a_new_project_has_every_file_of_the_sdk_and_the_wit() {
    let world = World::new();
    world.run(&["plugin", "new", "notes"]);
    for folder in ["wit", "plugins/sdk"] {
        world.sh(&format!(
            "diff -r '{}/../{folder}' notes/vendor/{folder}",
            env!("CARGO_MANIFEST_DIR")
        ));
    }
    has(world.fail(&["plugin", "new", "notes"]), "exists");
}
