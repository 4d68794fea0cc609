use crate::harness::*;

#[test]
fn only_a_leading_tilde_expands() {
    let world = World::new();
    world.write("../home/p/x", "").config("allowed_dirs = [\"~/p\", \"TOP/box\"]");
    let mut client = world.client();
    client.ok("writeFile", json!({"path": "~/p/n.txt", "content": "1"}));
    client.ok("writeFile", json!({"path": "a~b/n.txt", "content": "2"}));
    assert_eq!((world.read("../home/p/n.txt"), world.read("a~b/n.txt")), ("1".into(), "2".into()));
}

#[test]
fn spaces_work_and_only_a_file_url_is_decoded() {
    let mut world = World::new();
    world.write("../two words/f", "spaced").write("../two%20words/f", "literal");
    let url = format!("file://{}", world.text("../two%20words"));
    for setting in [world.text("../two words"), url.clone()] {
        let mut client = world.env("MCP_ALLOWED_DIRS", setting).client();
        assert_eq!(client.ok("readFile", json!({"path": format!("{url}/f")})), "spaced");
        assert_eq!(client.ok("readFile", json!({"path": "f"})), "spaced");
        has(client.err("readFile", json!({"path": world.text("../two%20words/f")})), "Denied");
    }
}

#[test]
fn a_missing_allowed_folder_only_warns() {
    let mut world = World::new();
    world.write("here/f", "1").write("g", "2");
    let mut client = world.env("MCP_ALLOWED_DIRS", "here:gone").client();
    assert_eq!(client.ok("readFile", json!({"path": "f"})), "1");
    client.wait_for_log("gone does not exist");
    let mut client = world.env("MCP_ALLOWED_DIRS", "gone").client();
    has(client.err("readFile", json!({"path": world.text("g")})), "Denied");
}

#[test]
fn a_clients_roots_grant_nothing() {
    let world = World::new();
    world.write("f", "1").write("../out/f", "2").plugin("conformance");
    let mut client = Client::spawn(world.command(&[]));
    client.handshake("2025-11-25", json!({"roots": {"listChanged": true}}));
    client.send(json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}));
    let id = client.start("test_input_required_result_list_roots", json!({}));
    client.answer(
        "roots/list",
        json!({"roots": [{"uri": format!("file://{}", world.text("../out"))}]}),
    );
    has(client.finish(id).ok(), "/out");
    assert_eq!(client.ok("readFile", json!({"path": "f"})), "1");
    has(client.err("readFile", json!({"path": "../out/f"})), "Denied");
}

#[test]
fn the_default_grant_is_the_repository_and_paths_start_at_the_working_directory() {
    let world = World::new();
    world.repository().write("sub/f", "inner");
    let mut command = world.command(&[]);
    command.current_dir(world.path("sub"));
    let mut client = Client::spawn(command);
    has(client.handshake("2025-11-25", json!({}))["instructions"].to_string(), "box/sub");
    assert_eq!(client.ok("readFile", json!({"path": "f"})), "inner");
    assert_eq!(client.ok("readFile", json!({"path": "../a.txt"})), "one\n");
}

#[test]
fn home_and_above_are_never_granted_by_default() {
    let world = World::new();
    world.write("../home/f", "private");
    for folder in [world.path("../home"), world.top.clone(), "/".into()] {
        let mut command = world.command(&[]);
        command.current_dir(folder);
        let mut client = Client::connect(command);
        has(client.err("readFile", json!({"path": "~/f"})), "--allow");
        has(client.err("listDirectory", json!({})), "allowed_dirs");
        has(client.shell("echo hi").err(), "no folder is granted");
    }
    assert_eq!(
        world.client_with(&["--allow", "/"]).ok("readFile", json!({"path": "~/f"})),
        "private"
    );
}

#[test]
fn links_that_stay_inside_the_grants_work() {
    let world = World::new();
    world
        .write("d/f", "1")
        .write("../other/g", "2")
        .link("relative", "d")
        .link("absolute", world.path("d"))
        .link("across", "../other/g");
    world.link("../alias", "box");
    let mut client = world.client_with(&["--allow", "../alias", "--allow", "../other"]);
    for (path, text) in [
        ("relative/f", "1"),
        ("absolute/f", "1"),
        ("across", "2"),
        (&world.text("../alias/d/f"), "1"),
    ] {
        assert_eq!(client.ok("readFile", json!({"path": path})), text);
    }
    client.ok("writeFile", json!({"path": "absolute/new", "content": "3"}));
    assert_eq!(world.read("d/new"), "3");
}

#[test]
fn a_grant_that_is_deleted_and_made_again_still_works() {
    let world = World::new();
    let mut client = world.write("p/f", "old").client_with(&["--allow", "p"]);
    has(client.shell("cat f").ok(), "old");
    world.sh("mv p q; mkdir p; echo new > p/f");
    assert_eq!(client.ok("readFile", json!({"path": "f"})), "new\n");
    has(client.shell("cat f").ok(), "new");
}
