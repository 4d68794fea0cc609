//! `/metrics`: who may read it, and what it counts.

use crate::harness::*;

fn scrape(daemon: &Daemon, token: &str) -> Response {
    daemon.get("/metrics", &[("authorization", &format!("Bearer {token}"))])
}

#[track_caller]
fn value(metrics: &str, series: &str) -> f64 {
    let start = format!("combined_mcp_{series} ");
    let found = metrics.lines().find_map(|line| line.strip_prefix(&start));
    found.unwrap_or_else(|| panic!("no {series} in:\n{metrics:.3000}")).parse().unwrap()
}

#[test]
fn it_takes_its_own_scope_which_allows_no_tool() {
    let world = World::new();
    let daemon = world.daemon();
    assert_eq!(daemon.get("/metrics", &[]).status, 200);
    assert_eq!(daemon.get("/metrics", &[("x-forwarded-for", "192.0.2.1")]).status, 401);

    let scraper = world.token(&["prometheus", "--scope", "server:metrics"]);
    let (full, narrow) =
        (world.token(&["full"]), world.token(&["narrow", "--scope", "fs,metrics"]));
    let statuses = [&*scraper, &full, &narrow, "wrong"].map(|token| scrape(&daemon, token).status);
    assert_eq!(statuses, [200, 200, 403, 401]);
    has(scrape(&daemon, &narrow).text(), "server:metrics");
    assert_eq!(daemon.get(&format!("/metrics?token={scraper}"), &[]).status, 401);
    let tools = daemon.stateless(&scraper, "tools/list", json!({})).message();
    assert_eq!(tools["result"]["tools"], json!([]));

    let metrics = scrape(&daemon, &scraper);
    has(metrics.header("content-type"), "text/plain; version=0.0.4");
    assert_eq!(value(&metrics.text(), "http_refusals_total{status=\"401\"}"), 3.0);
}

#[test]
fn calls_errors_denials_and_times_are_counted_by_tool() {
    let world = World::new();
    let daemon = world.write("f", "text").write("../out/f", "").daemon();
    let read = |arguments| daemon.call("", "readFile", arguments);
    read(json!({"path": "f"})).ok();
    read(json!({"path": "missing"}));
    read(json!({"path": "../out/f"}));
    read(json!({"no_such_argument": 7}));
    daemon.call("", "executeShell", json!({"command": "sleep 0.3"})).ok();

    let metrics = daemon.get("/metrics", &[]).text();
    for (series, count) in [
        (r#"calls_total{tool="readFile"}"#, 4.0),
        (r#"errors_total{tool="readFile",kind="error"}"#, 1.0),
        (r#"errors_total{tool="readFile",kind="invalid"}"#, 1.0),
        (r#"errors_total{tool="readFile",kind="crash"}"#, 0.0),
        (r#"denials_total{tool="readFile"}"#, 1.0),
        (r#"call_duration_seconds_count{tool="readFile"}"#, 4.0),
        (r#"calls_total{tool="gitStatus"}"#, 0.0),
        ("active_calls", 0.0),
    ] {
        assert_eq!(value(&metrics, series), count, "{series}");
    }
    let seconds = value(&metrics, r#"call_duration_seconds_sum{tool="executeShell"}"#);
    assert!((0.3..300.0).contains(&seconds), "{seconds}");
}

#[test]
fn no_label_holds_a_callers_text() {
    let (issuer, world) = (Issuer::new(), World::new());
    let daemon = world.config(&issuer.config("")).daemon();
    let jwt = issuer.sign(json!({"sub": "mine", "scope": "fs:read server:metrics mine"}));
    for token in [&jwt, &world.token(&["mine"])] {
        daemon.call(token, "mine", json!({}));
        daemon.call(token, "readFile", json!({"path": "mine", "mine": 1}));
        daemon.call(token, "writeFile", json!({"path": "mine", "content": "mine"}));
        daemon.stateless(token, "prompts/get", json!({"name": "mine"}));
    }
    daemon.get("/.well-known/oauth-protected-resource/mine", &[]);
    daemon.get("/mcp?mine", &[("host", "mine")]);

    let metrics = scrape(&daemon, &jwt).text();
    lacks(&metrics, "mine");
    assert_eq!(value(&metrics, r#"calls_total{tool="(unknown)"}"#), 2.0);
    assert_eq!(value(&metrics, r#"calls_total{tool="writeFile"}"#), 2.0);
    assert_eq!(value(&metrics, r#"denials_total{tool="writeFile"}"#), 1.0);
    let refused = scrape(&daemon, &issuer.sign(json!({"scope": "openid"})));
    assert_eq!((refused.status, &*refused.challenge("scope")), (403, "server:metrics"));
}

#[test]
fn sessions_processes_and_the_history_are_shown_as_they_are_now() {
    let world = World::new();
    let daemon = world.hosting("").pinned().write("old", "x".repeat(100_000)).daemon();
    let becomes = |series: &str, holds: fn(f64) -> bool| {
        eventually(series, || holds(value(&daemon.get("/metrics", &[]).text(), series)));
    };
    let (background, server) = (r#"processes{kind="background"}"#, r#"processes{kind="server"}"#);
    for series in ["sessions", background, server, "history_size_bytes"] {
        becomes(series, |value| value == 0.0);
    }

    let (session, mut events) = (daemon.session(&[]), daemon.events(""));
    events.call("startProcess", json!({"command": "sleep 400"})).ok();
    events.call("count", json!({})).ok();
    events.call("deleteFile", json!({"path": "old"})).ok();
    becomes("sessions", |value| value == 2.0);
    becomes(background, |value| value == 1.0);
    becomes(server, |value| value == 1.0);
    becomes("history_size_bytes", |value| (100_000.0..200_000.0).contains(&value));

    events.call("stopProcess", json!({"id": "p1"})).ok();
    events.post(request(
        9,
        "tools/call",
        json!({"name": "executeShell", "arguments": {"command": "sleep 400"}}),
    ));
    Response::to("DELETE", &format!("{}/mcp", daemon.url), &[("mcp-session-id", &session)], "");
    becomes("sessions", |value| value == 1.0);
    becomes(background, |value| value == 0.0);
    becomes(r#"processes{kind="foreground"}"#, |value| value == 1.0);
    becomes("active_calls", |value| value == 1.0);
}
