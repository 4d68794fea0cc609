//! When a hosted server's processes start and stop.

use crate::harness::*;

#[test]
fn nothing_starts_until_a_call_needs_it() {
    let world = World::new();
    let mut client = world.hosting("").pinned().client();
    assert!(client.has_tool("echo"));
    for (list, item) in [("prompts/list", "greet"), ("resources/list", "fixed://readme")] {
        has(client.request(list, json!({})).to_string(), item);
    }
    assert_eq!((world.server_starts(), world.running_servers()), (1, 0));
    let calls = [(); 8].map(|()| client.start("count", json!({})));
    calls.into_iter().for_each(|call| drop(client.finish(call).ok()));
    assert_eq!((world.server_starts(), world.running_servers()), (2, 1));
}

#[test]
fn one_that_is_written_into_the_config_is_there_at_the_next_call() {
    let world = World::new();
    let mut client = world.config("").client();
    world.hosting("");
    eventually("it was there", || client.call("count", json!({})).0["error"].is_null());
    world.hosting("enabled = false");
    assert!(!client.has_tool("count"));
    eventually("it stopped", || world.running_servers() == 0);
}

#[test]
fn only_a_change_to_its_own_grants_restarts_it() {
    let world = World::new();
    let mut client = world.hosting("").pinned().client();
    client.ok("count", json!({}));
    world.hosting("[plugins.fs]\nread = ['TOP/out']");
    assert_eq!(client.ok("count", json!({})), "2");
    world.hosting("read = ['TOP/box']");
    assert_eq!(client.ok("count", json!({})), "1");
    eventually("the old process stopped", || world.running_servers() == 1);
}

#[test]
fn each_caller_has_a_process_of_its_own_until_its_token_is_revoked() {
    let world = World::new();
    let [first, second] = ["first", "second"].map(|name| world.token(&[name]));
    let daemon = world.hosting("").pinned().daemon();
    let count = |token| daemon.call(token, "count", json!({})).ok();
    assert_eq!([&first, &first, &second].map(|token| count(token)), ["1", "2", "1"]);
    world.run(&["token", "revoke", "first"]);
    eventually("its process stopped", || count(&second) != "1" && world.running_servers() == 1);
}

#[test]
fn an_idle_one_stops_unless_a_live_session_may_have_state_in_it() {
    let world = World::new();
    let daemon = world.hosting("idle = '200ms'").pinned().daemon();
    let session = daemon.session(&[]);
    let headers = [("mcp-session-id", session.as_str())];
    let ask = |method, params| daemon.post(&headers, request(1, method, params)).message();
    has(
        ask("prompts/get", json!({"name": "greet", "arguments": {"who": "x"}})).to_string(),
        "Hello",
    );
    eventually("it stopped", || world.running_servers() == 0);

    ask("tools/call", json!({"name": "count"}));
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(Reply(ask("tools/call", json!({"name": "count"}))).ok(), "2");
    Response::to("DELETE", &format!("{}/mcp", daemon.url), &headers, "");
    eventually("it stopped", || world.running_servers() == 0);
    assert_eq!(daemon.call("", "count", json!({})).ok(), "1");
}

#[test]
fn none_outlives_us() {
    in_both_tiers(|world| {
        world.hosting_with(&["2025-11-25", "linger"], "").pinned();
        let mut client = world.client();
        client.ok("count", json!({}));
        client.close();
        assert_eq!(world.running_servers(), 0);

        let mut client = world.client();
        client.ok("count", json!({}));
        client.process.kill().unwrap();
        eventually("it was gone", || world.running_servers() == 0);
    });
}
