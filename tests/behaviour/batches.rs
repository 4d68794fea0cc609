//! JSON-RPC batches, which only 2025-03-26 has.

use crate::harness::*;

const REVISION: &str = "2025-03-26";

fn call(id: u64, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

/// Twenty appends, a notification, and three members that are bad.
fn mixed_batch(path: &str) -> Value {
    let append = |n: u64| {
        call(n, "writeFile", json!({"path": path, "content": format!("{n} "), "append": true}))
    };
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"});
    let others = [notification, json!(1), append(1), initialize(REVISION, json!({}))];
    (1..=20).map(append).chain(others).collect()
}

fn check_mixed(replies: &[Value], written: String) {
    let successes = replies.iter().filter(|reply| reply["result"]["isError"] == false).count();
    let errors = replies.iter().filter(|reply| reply["error"]["code"] == -32600).count();
    assert_eq!((successes, errors, replies.len()), (20, 3, 23));
    assert_eq!(written, (1..=20).map(|n| format!("{n} ")).collect::<String>());
}

fn client_of(world: &World, revision: &str) -> Client {
    let mut client = Client::spawn(world.command(&[]));
    client.handshake(revision, json!({}));
    client
}

#[test]
fn a_batch_runs_in_its_order_and_is_answered_on_every_transport() {
    let world = World::new();
    let mut client = client_of(&world, REVISION);
    client.send(mixed_batch("stdio"));
    check_mixed(client.wait_for(Value::is_array).as_array().unwrap(), world.read("stdio"));

    let daemon = world.daemon();
    let mut events = Events::of_revision(&format!("{}/sse", daemon.url), REVISION);
    assert_eq!(events.post(mixed_batch("sse")), 202);
    check_mixed(events.stream.message().as_array().unwrap(), world.read("sse"));

    let id = daemon.session_of(REVISION, &[]);
    let session = [("mcp-session-id", id.as_str())];
    let text = daemon.post(&session, mixed_batch("http")).text();
    let data =
        text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok());
    check_mixed(&data.collect::<Vec<_>>(), world.read("http"));
    let notifications = json!([{"jsonrpc": "2.0", "method": "notifications/initialized"}]);
    assert_eq!(daemon.post(&session, notifications).status, 202);
}

#[test]
fn other_revisions_have_no_batches() {
    let world = World::new();
    let (daemon, batch) = (world.daemon(), json!([request(1, "ping", json!({}))]));
    for revision in ["2024-11-05", "2025-06-18", "2025-11-25"] {
        let mut client = client_of(&world, revision);
        client.send(&batch);
        has(client.wait_for(|_| true)["error"].to_string(), REVISION);
        let session = daemon.session_of(revision, &[]);
        let claimed = [("mcp-session-id", session.as_str()), ("mcp-protocol-version", REVISION)];
        assert_eq!(daemon.post(&claimed, &batch).status, 400);
        assert_eq!(Events::of_revision(&format!("{}/sse", daemon.url), revision).post(&batch), 400);
    }
    assert_eq!(daemon.post(&[], &batch).status, 400);
}

#[test]
fn a_batch_is_bounded_and_outlasts_a_cancelled_member() {
    let world = World::new();
    let mut client = client_of(world.write("f", "x".repeat(5_000_000)), REVISION);
    let pings = |count| (1..=count).map(|id| request(id, "ping", json!({}))).collect::<Value>();
    client.send(pings(256));
    assert_eq!(client.wait_for(Value::is_array).as_array().unwrap().len(), 256);
    client.send(pings(257));
    has(client.wait_for(|_| true).to_string(), "1 to 256 messages");

    let read = |id| call(id, "readFile", json!({"path": "f", "maxBytes": 5_000_000}));
    let sleep = call(4, "executeShell", json!({"command": "sleep 400", "timeout": 400}));
    client.send(json!([read(1), read(2), read(3), sleep]));
    assert_eq!(client.wait_for(Value::is_array).as_array().unwrap().len(), 2, "too much to hold");
    client.cancel(4);
    assert_eq!(client.wait_for(Value::is_array).as_array().unwrap().len(), 1);
}

#[test]
fn each_member_counts_against_the_rate() {
    let world = World::new();
    let token = world.config("[server.limits]\nrequests_per_second = 50").token(&["n"]);
    let (daemon, bearer) = (world.daemon(), format!("Bearer {token}"));
    let session = daemon.session_of(REVISION, &[("authorization", &bearer)]);
    let pings: Value = (1..=256).map(|id| request(id, "ping", json!({}))).collect();
    let headers = [("authorization", bearer.as_str()), ("mcp-session-id", &session)];
    assert_eq!(daemon.post(&headers, pings).status, 429);
}

#[test]
fn a_long_text_arrives_whole_alone_and_in_a_batch() {
    let (world, text) = (World::new(), "語\"\\\n\u{1}🦀".repeat(40_000));
    let read = |id| call(id, "readFile", json!({"path": "f", "maxBytes": 1_000_000}));
    let check = |reply: &Value| assert!(reply["result"]["content"][0]["text"] == text);
    let mut client = client_of(world.write("f", &text), REVISION);
    client.send(read(7));
    check(&client.response(7));
    client.send(json!([read(8)]));
    check(&client.wait_for(Value::is_array)[0]);

    let daemon = world.daemon();
    let mut events = Events::of_revision(&format!("{}/sse", daemon.url), REVISION);
    assert_eq!(events.post(read(7)), 202);
    check(&events.stream.message());
}
