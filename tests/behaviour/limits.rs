//! Each limit from both sides.

use crate::harness::*;

fn limited(limits: &str) -> World {
    let world = World::new();
    world.config(&format!("[server.limits]\n{limits}"));
    world
}

#[test]
fn the_size_of_a_request() {
    let world = limited("request = 1000");
    let padded =
        |length: usize| format!("{:<length$}", initialize("2025-11-25", json!({})).to_string());
    let daemon = world.daemon();
    assert_eq!(
        [daemon.post(&[], padded(1000)).status, daemon.post(&[], padded(1001)).status],
        [200, 413]
    );
    let mut client = Client::spawn(world.command(&[]));
    client.send(padded(1001));
    has(client.response(0).to_string(), "server.limits.request");
    client.send(padded(1000));
    assert!(client.response(0)["result"].is_object());
}

#[test]
fn the_size_of_a_reply() {
    let world = World::new();
    let mut client = world.plugin("unruly").client();
    for (size, is_cut) in [(48_000, false), (48_001, true)] {
        world.write("f", "x".repeat(size));
        for reply in [
            client.call("readFile", json!({"path": "f"})),
            client.act("repeat", "x", size.to_string()),
        ] {
            assert!(reply.ok().len() <= 48_000 && reply.cursor().is_some() == is_cut);
        }
    }
    world.write("f", "x".repeat(10_000_000));
    assert_eq!(
        client.ok("readFile", json!({"path": "f", "maxBytes": 10_000_000})).len(),
        10_000_000
    );
    has(client.err("readFile", json!({"path": "f", "maxBytes": 10_000_001})), "maxBytes");
    has(client.err("executeShell", json!({"command": "true", "maxBytes": 10_000_001})), "maxBytes");
}

#[test]
fn the_size_of_a_fetched_body_and_the_number_of_redirects() {
    let mock = Mock::new(|path, to| match path[2..].parse::<usize>().unwrap() {
        hops @ 1.. if path.starts_with("/r") => {
            respond(to, &format!("301 Moved\nlocation: /r{}", hops - 1), "")
        }
        size => respond(to, "200 OK", "x".repeat(size)),
    });
    let world = World::new();
    let mut client = world.config("[plugins.web]\nhosts = [\"127.0.0.1\"]").client();
    let mut fetch = |path| client.call("fetchUrl", json!({"url": format!("{}/{path}", mock.url)}));
    has(fetch("s20000000").ok(), "of 20000000.");
    has(fetch("s20000001").err(), "server.limits.fetch_body");
    fetch("r10").ok();
    has(fetch("r11").err(), "server.limits.redirects");
}

#[test]
fn a_plugins_memory_and_time() {
    let world = World::new();
    let mut client = world.plugin("unruly").client();
    client.act("eat", "240", "").ok();
    has(client.act("eat", "257", "").err(), "memory limit of 268435456 bytes");
    let mut client =
        world.config("[plugins.unruly]\nmemory = \"16MiB\"\ntimeout = \"2s\"").client();
    has(client.act("eat", "17", "").err(), "set memory in [plugins.unruly]");
    client.act("sleep", "100", "").ok();
    has(client.act("sleep", "9000", "").err(), "set timeout in [plugins.unruly]");
}

#[test]
fn calls_wait_their_turn_until_the_queue_is_full() {
    let world = limited("calls = 2\nqueued_calls = 3");
    let mut client = world.client();
    let ids: Vec<_> = (0..6)
        .map(|_| {
            client.start(
                "executeShell",
                json!({"command": "echo >> started; until test -e go; do sleep 0.02; done"}),
            )
        })
        .collect();
    has(client.finish(ids[5]).err(), "server.limits.calls");
    eventually("two ran", || world.exists("started") && world.read("started") == "\n\n");
    world.write("go", "");
    ids[..5].iter().for_each(|id| _ = client.finish(*id).ok());
}

#[test]
fn the_number_of_processes() {
    let world = limited("processes = 2");
    let (mut client, sleep) = (world.client(), json!({"command": "sleep 400"}));
    (0..2).for_each(|_| _ = client.ok("startProcess", sleep.clone()));
    has(client.err("startProcess", sleep.clone()), "server.limits.processes");
    client.ok("stopProcess", json!({"id": "p1"}));
    client.ok("startProcess", sleep);
}

#[test]
fn the_number_of_sessions() {
    let world = limited("sessions = 2\nsession_idle = \"3s\"");
    let daemon = world.daemon();
    let (_events, _session) = (daemon.events(""), daemon.session(&[]));
    let open = || daemon.post(&[], initialize("2025-11-25", json!({})));
    has(open().text(), "server.limits.sessions");
    assert_eq!((daemon.get("/sse", &[]).status, daemon.status("")), (503, 200));
    eventually("the idle session made room", || open().status == 200);
}

#[test]
fn a_caller_that_holds_every_session_gives_some_up() {
    let world = limited("sessions = 4");
    let tokens = [world.token(&["a"]), world.token(&["b"])].map(|token| format!("Bearer {token}"));
    let daemon = world.daemon();
    let open = |caller: usize| {
        let authorization = [("authorization", &*tokens[caller])];
        daemon.post(&authorization, initialize("2025-11-25", json!({}))).status
    };
    assert_eq!(
        [0, 0, 0, 0, 0, 1, 1, 1, 0].map(open),
        [200, 200, 200, 200, 503, 200, 200, 503, 503]
    );
}

#[test]
fn the_number_of_connections() {
    let world = limited("connections = 1");
    let daemon = world.daemon();
    let held = daemon.get("/sse", &[]);
    has(
        std::io::read_to_string(std::net::TcpStream::connect(daemon.address()).unwrap()).unwrap(),
        "server.limits.connections",
    );
    assert_eq!(held.status, 200);
}

#[test]
fn the_rate_of_each_token() {
    let world = limited("requests_per_second = 3");
    let (first, second, daemon) = (world.token(&["a"]), world.token(&["b"]), world.daemon());
    (0..3).for_each(|_| assert_eq!(daemon.status(&first), 200));
    let refused = (0..200)
        .map(|_| daemon.stateless(&first, "prompts/list", json!({})))
        .find(|response| response.status == 429)
        .unwrap();
    assert_eq!((refused.header("retry-after"), daemon.status(&second)), ("1".into(), 200));
    has(refused.text(), "server.limits.requests_per_second");
    eventually("it was served again", || daemon.status(&first) == 200);
}

#[test]
fn the_quota_of_a_store() {
    let world = limited("store = 100");
    let mut client = world.client();
    client.ok("storeValue", json!({"key": "a", "value": "x".repeat(97)}));
    has(client.err("storeValue", json!({"key": "b", "value": 1})), "server.limits.store");
    client.ok("storeValue", json!({"key": "a", "value": "x".repeat(95)}));
    client.ok("storeValue", json!({"key": "b", "value": 1}));
}
