//! A bad server costs only its own calls, and its error names it.

use crate::harness::*;

#[test]
fn one_that_dies_in_a_call_shows_its_last_words_and_starts_again() {
    let world = World::new();
    let mut client = world.hosting("").pinned().client();
    let waiting = client.start("wait", json!({}));
    let error = client.err("crash", json!({}));
    has(&error, "The server demo exited with code 3. The end of its stderr:\n| out of cheese");
    assert!(allow_lines(&error).is_empty(), "{error}");
    has(client.finish(waiting).err(), "exited with code 3");
    assert_eq!(client.ok("count", json!({})), "1");
    client.close();
    has(world.read(World::AUDIT), r#""outcome":"crash""#);
}

#[test]
fn one_that_keeps_failing_is_started_less_and_less_often() {
    let world = World::new();
    let mut client = world.hosting("").pinned().client();
    let broken = world.server_home("demo").join("broken");
    fs::write(&broken, "").unwrap();
    let mut error = String::new();
    eventually("it backed off", || {
        error = client.err("count", json!({}));
        error.contains("can start again in")
    });
    has(error, "no token is set");
    assert!(world.server_starts() < 10);
    fs::remove_file(broken).unwrap();
    eventually("it came back", || !client.call("count", json!({})).is_error());
}

#[test]
fn one_that_hangs_is_stopped_but_a_slow_call_alone_loses_no_state() {
    let world = World::new();
    let mut client = world.hosting("timeout = '2s'").pinned().client();
    client.ok("count", json!({}));
    has(client.err("wait", json!({})), "The server demo did not answer within");
    assert_eq!(client.ok("count", json!({})), "2");

    let hanging = client.start("hang", json!({}));
    client.ok("processStatus", json!({}));
    let error = client.finish(hanging).err();
    has(&error, "timeout in [servers.demo]");
    has(&error, "stuck in a loop");
    assert_eq!((client.ok("count", json!({})).as_str(), world.running_servers()), ("1", 1));
}

#[test]
fn one_that_never_starts_keeps_no_other_tool_away() {
    let world = World::new();
    let mut client = world.hosting_with(&["2025-11-25", "hang"], "timeout = '1s'").client();
    client.ok("processStatus", json!({}));
    assert!(client.has_tool("readFile"));
    client.wait_for_log("The server demo did not start within 10s");
    has(client.log(), "waiting for a login");
    eventually("it was stopped", || world.running_servers() == 0);
}

#[test]
fn logs_on_stdout_are_passed_over() {
    let world = World::new();
    let mut client = world.hosting("").pinned().client();
    assert_eq!(client.ok("noise", json!({})), "quiet");
}

#[test]
fn an_endless_line_is_not_kept() {
    let world = World::new();
    let mut client = world.hosting("").pinned().client();
    let error = client.err("endless_line", json!({}));
    has(&error, "The server demo sent a line of over");
    has(&error, "dumping all");
    assert!(peak_memory(&client.process) < 300 << 20);
    client.ok("count", json!({}));
}

#[test]
fn a_flood_of_any_kind_holds_up_nothing_else() {
    let world = World::new();
    let mut client = world.hosting("timeout = '2s'").pinned().client();
    for with in ["stdout", "stderr", "logs", "pings"] {
        client.ok("count", json!({}));
        let flooding = client.start("flood", json!({"with": with}));
        client.ok("processStatus", json!({}));
        has(client.finish(flooding).err(), "The server demo did not answer");
    }
    assert!(peak_memory(&client.process) < 200 << 20);
}

#[test]
fn a_bad_table_is_an_error_that_names_the_cause() {
    let world = World::new();
    for (table, cause) in [
        ("[servers.a]\ncommand = 'npx x'", "the program and its arguments"),
        ("[servers.a]\ncommand = []", "line 2"),
        ("[servers.a]\ncomand = ['x']", "Did you mean command?"),
        ("[servers.a]\nread = ['/x']", "it has no command"),
        ("[servers.a]\ncommand = ['no-such-program']", "no-such-program is not installed"),
        ("[servers.'a/b']\ncommand = ['x']", "letters, digits"),
        ("[servers.git]\ncommand = ['x']", "belongs to a built-in"),
        ("[servers.shell]\ncommand = ['x']", "belongs to a built-in"),
        ("[servers.a]\ncommand = ['x']\n[plugins.a]", "both a plugin and a server"),
    ] {
        has(world.config(table).fail(&["check"]), cause);
    }
}
