use crate::harness::*;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;

#[test]
fn all_five_revisions_are_served() {
    let world = World::new();
    world.write("f", "text");
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut client = Client::spawn(world.command(&[]));
        assert_eq!(client.handshake(version, json!({}))["protocolVersion"], version);
        assert_eq!(client.ok("readFile", json!({"path": "f"})), "text");
    }
    let mut client = Client::spawn(world.command(&[]));
    let discovered = client.request("server/discover", stateless(json!({}), json!({})));
    assert_eq!(discovered["result"]["supportedVersions"].as_array().unwrap().len(), 5);
    let read = stateless(json!({"name": "readFile", "arguments": {"path": "f"}}), json!({}));
    assert_eq!(Reply(client.request("tools/call", read)).ok(), "text");
}

/// The client checks every line that it reads.
#[test]
fn stdout_carries_only_json_rpc() {
    let mut world = World::new();
    world.plugin("unruly").write("tokens.json", "");
    world.env("MCP_LOG", "trace").env("MCP_ALLOWED_DIRS", ".:gone");
    let mut client = world.client();
    assert_eq!(client.shell("echo hi").ok(), "hi\nexit code: 0");
    assert_eq!(client.act("print", "", "").ok(), "done");
    client.wait_for_log("./tokens.json is ignored");
}

#[test]
fn every_reply_goes_out_after_stdin_closes() {
    let world = World::new();
    let mut client = Client::spawn(world.command(&[]));
    client.send(initialize("2025-11-25", json!({})));
    (0..4)
        .for_each(|n| _ = client.start("writeFile", json!({"path": n.to_string(), "content": ""})));
    // Longer than rmcp would wait by itself.
    client.start("executeShell", json!({"command": "sleep 5.5"}));
    assert!(client.close().success());
    assert_eq!(
        client
            .unread
            .iter()
            .filter(|message| message["result"].is_object() && message["result"]["isError"] != true)
            .count(),
        6
    );
}

#[test]
fn a_bad_or_huge_line_gets_an_error_and_the_server_goes_on() {
    let world = World::new();
    let mut client = world.client();
    for (line, code) in [("{oops", -32700), ("[]", -32600), (r#"{"jsonrpc": "1.0"}"#, -32600)] {
        client.send(line);
        assert_eq!(client.wait_for(|message| message["id"].is_null())["error"]["code"], code);
    }
    client.send("");
    client.ok("writeFile", json!({"path": "f", "content": "x".repeat(20_000_000)}));
    assert_eq!(world.bytes("f").len(), 20_000_000);
    let refused = client.call("writeFile", json!({"path": "f", "content": "x".repeat(33 << 20)}));
    has(refused.0["error"]["message"].to_string(), "server.limits.request");
    assert_eq!(client.request("no/such", json!({}))["error"]["code"], -32601);
    assert_eq!(
        client.call("readFlie", json!({})).0["error"],
        json!({"code": -32602, "message": "There is no tool named readFlie. Did you mean readFile?"})
    );
    assert_eq!(client.tools().len(), BUILT_IN_TOOLS);
}

#[test]
fn sockets_and_files_work_as_stdio() {
    let mut world = World::new();
    world.env("USE_STDIO", "true");
    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    let mut server = world
        .command(&[])
        .stdin(OwnedFd::from(theirs.try_clone().unwrap()))
        .stdout(OwnedFd::from(theirs))
        .spawn()
        .unwrap();
    writeln!(ours, "{}\r", initialize("2025-11-25", json!({}))).unwrap();
    has(BufReader::new(&ours).lines().next().unwrap().unwrap(), "combined-mcp");
    drop(ours);
    assert!(server.wait().unwrap().success());

    world.write(
        "in",
        format!(
            "\u{FEFF}{}\n{}",
            initialize("2025-11-25", json!({})),
            request(1, "ping", json!({}))
        ),
    );
    let mut command = world.command(&[]);
    assert!(
        command
            .stdin(fs::File::open(world.path("in")).unwrap())
            .stdout(fs::File::create(world.path("to")).unwrap())
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(world.read("to").lines().count(), 2);
}

#[test]
fn the_handshake_and_the_tool_list_compile_nothing() {
    let world = World::with_empty_cache();
    let mut client = world.write("f", "").client();
    let compiled =
        || world.path("../home/.cache/combined-mcp/compiled").read_dir().map_or(0, Iterator::count);
    assert_eq!((client.tools().len(), compiled()), (BUILT_IN_TOOLS, 0));
    client.ok("readFile", json!({"path": "f"}));
    assert_eq!(compiled(), 1, "a call compiles only its own plugin");
}

#[test]
fn a_damaged_or_shared_compile_cache_is_not_trusted() {
    let world = World::with_empty_cache();
    let folder = "../home/.cache/combined-mcp/compiled";
    world.run(&["call", "listDirectory"]);
    let file = world.path(folder).read_dir().unwrap().next().unwrap().unwrap().path();
    fs::write(&file, "junk").unwrap();
    let mut client = world.chmod(folder, 0o777).client();
    client.ok("listDirectory", json!({}));
    client.wait_for_log("not a private folder");
    assert_eq!(fs::read(&file).unwrap(), b"junk");
    world.chmod(folder, 0o700).run(&["call", "listDirectory"]);
    assert_ne!(fs::read(&file).unwrap(), b"junk");
}
