use crate::harness::*;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

fn call(tool: &str, arguments: Value) -> Value {
    request(1, "tools/call", json!({"name": tool, "arguments": arguments}))
}

/// A reverse proxy that strips `/box`, and drops a connection that is silent for two seconds.
fn proxy(daemon: &Daemon) -> String {
    let (listener, upstream) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), daemon.address().to_owned());
    let url = format!("http://{}/box", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(&upstream).unwrap();
            let mut start = [0; 4096];
            let length = client.read(&mut start).unwrap();
            let head = String::from_utf8_lossy(&start[..length]);
            assert!(head.contains(" /box/"), "{head}");
            server.write_all(head.replacen(" /box/", " /", 1).as_bytes()).unwrap();
            server.set_read_timeout(Some(Duration::from_secs(2))).unwrap();
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut from, &mut to);
                    let _ = to.shutdown(Shutdown::Both);
                });
            }
        }
    });
    url
}

#[test]
fn it_listens_on_loopback_and_says_what_it_grants() {
    let world = World::new();
    let mut daemon = world.write("f", "text").daemon();
    assert!(daemon.url.starts_with("http://127.0.0.1:"));
    assert_eq!(daemon.get("/healthz", &[]).text(), "ok\n");
    assert_eq!(daemon.call("", "readFile", json!({"path": "f"})).ok(), "text");
    assert_eq!(daemon.events("").call("readFile", json!({"path": "f"})).ok(), "text");
    eventually("the grants were printed", || {
        daemon.log().contains(&format!("fs: write {}", world.text("")))
    });
    has(world.fail(&["--port", daemon.address().rsplit(':').next().unwrap()]), "--port");
    has(world.fail(&["--bind", "0.0.0.0"]), "needs a token");
}

#[test]
fn a_web_page_is_refused_on_every_route() {
    let world = World::new();
    let daemon = world.config("[server]\nallowed_origins = [\"https://app.test\"]").daemon();
    for path in
        ["/mcp", "/sse", "/messages", "/healthz", "/.well-known/oauth-protected-resource", "/other"]
    {
        for header in [
            ("host", "other.test"),
            ("origin", "http://other.test"),
            ("origin", "null"),
            ("origin", "http://localhost:1"),
        ] {
            assert_eq!(daemon.get(path, &[header]).status, 403, "{path} {header:?}");
        }
    }
    assert_eq!(daemon.get("/healthz", &[("origin", &daemon.url)]).status, 200);
    let preflight = Response::to(
        "OPTIONS",
        &format!("{}/mcp", daemon.url),
        &[("origin", "https://app.test")],
        "",
    );
    assert_eq!(preflight.header("access-control-allow-origin"), "https://app.test");
}

#[test]
fn without_tokens_a_proxy_a_command_and_a_plugin_are_strangers() {
    let world = World::new();
    let daemon = world.daemon();
    for header in [("forwarded", "for=x"), ("x-forwarded-for", "x"), ("x-forwarded-proto", "https")]
    {
        assert_eq!(daemon.post(&[header], initialize("2025-11-25", json!({}))).status, 401);
    }
    world.write("get.pl", PERL_GET).plugin("unruly").config(&format!(
        "shell.hosts = [\"{0}\"]\nplugins.unruly.hosts = [\"{0}\"]",
        daemon.address()
    ));
    let get = format!("perl get.pl {}", daemon.address());
    has(world.sh(&get), "200");
    has(daemon.call("", "executeShell", json!({"command": get})).ok(), "401");
    for level in ["4", "99"] {
        let mut command = world.command(&[]);
        command.env("MCP_LANDLOCK_ABI", level);
        let mut other = Client::connect(command);
        has(other.shell(&get).ok(), "401");
        has(
            other
                .act(
                    "post",
                    format!("{}/mcp", daemon.url),
                    initialize("2025-11-25", json!({})).to_string(),
                )
                .ok(),
            "401",
        );
    }
}

const PERL_GET: &str = r#"use IO::Socket::INET; $s = IO::Socket::INET->new($ARGV[0]) or die;
print $s "GET /sse HTTP/1.1\r\nHost: localhost\r\n\r\n"; print scalar <$s>;"#;

/// The daemon is root's, so that it can see the other account's process and has only its own check
/// to go by. An ordinary user has one account; for them the unit test of `peer` covers that check.
#[test]
fn without_tokens_only_the_daemons_own_account_is_served() {
    let (world, other) = (World::new(), World::unprivileged());
    let daemon = world.write("get.pl", PERL_GET).daemon();
    let get = format!("perl get.pl {}", daemon.address());
    has(world.sh(&get), "200");
    has(other.write("get.pl", PERL_GET).sh(&get), if is_root() { "401" } else { "200" });
}

/// No handler takes a PUT but that of `/mcp`, so a 401 can only come from the layer before them.
#[test]
fn every_route_is_closed_unless_it_is_declared_open() {
    let world = World::new();
    let token = world.config("[server]\npublic_url = \"https://proxy.test/box\"").token(&["n"]);
    let daemon = world.daemon();
    for prefix in ["", "/box"] {
        let put = |path: &str, headers: &[(&str, &str)]| {
            Response::to("PUT", &format!("{}{prefix}{path}", daemon.url), headers, "{}").status
        };
        for path in ["/mcp", "/mcp/", "/sse", "/messages"] {
            assert_eq!(put(path, &[]), 401, "{prefix}{path}");
            assert_eq!(put(path, &[("authorization", &format!("Bearer {token}"))]), 405);
        }
        assert_eq!(put(&format!("/mcp?token={token}"), &[]), 401);
        assert_eq!(daemon.get(&format!("{prefix}/healthz"), &[]).status, 200);
    }
}

#[test]
fn two_sessions_with_the_same_ids_get_their_own_replies() {
    let world = World::new();
    let daemon = world.daemon();
    let sessions = [daemon.session(&[]), daemon.session(&[])];
    let start = |n: usize| {
        daemon.post(
            &[("mcp-session-id", &sessions[n])],
            call("executeShell", json!({"command": format!("sleep 0.{}; echo {n}", 3 - n)})),
        )
    };
    for (n, mut response) in [start(0), start(1)].into_iter().enumerate() {
        assert_eq!(Reply(response.message()).ok(), format!("{n}\nexit code: 0"));
    }
    assert_eq!(
        Response::to(
            "DELETE",
            &format!("{}/mcp", daemon.url),
            &[("mcp-session-id", &sessions[0])],
            ""
        )
        .status,
        200
    );
    assert_eq!(start(0).status, 404);
}

#[test]
fn a_bad_or_oversized_body_is_refused() {
    let world = World::new();
    let daemon = world.daemon();
    let events = daemon.events("");
    let mut malformed = daemon.post(&[], "{oops");
    assert_eq!(
        (malformed.status, &malformed.message()["error"]["code"], events.post("{oops")),
        (400, &json!(-32700), 400)
    );
    let huge = " ".repeat((32 << 20) + 1);
    assert_eq!((daemon.post(&[], &huge).status, events.post(&huge)), (413, 413));
    daemon.call("", "writeFile", json!({"path": "f", "content": "x".repeat(20_000_000)})).ok();
}

#[test]
fn an_sse_stream_survives_an_idle_proxy_under_a_prefix_and_dies_with_its_token() {
    let world = World::new();
    let token = world.config("[server]\nkeep_alive = \"500ms\"").write("f", "text").token(&["n"]);
    let daemon = world.daemon();
    let base = proxy(&daemon);
    let mut events = Events::open(&format!("{base}/sse?token={token}"));
    assert!(
        events.endpoint.starts_with(&format!("{base}/messages?"))
            && !events.endpoint.contains(&token)
    );
    let mut comments = 0;
    while comments < 8 {
        comments += usize::from(events.stream.line().unwrap() == ":");
    }
    assert_eq!(events.call("readFile", json!({"path": "f"})).ok(), "text");
    world.run(&["token", "revoke", "n"]);
    assert_eq!(events.post(request(2, "ping", json!({}))), 401);
    events.stream.text();
}

#[test]
fn a_silent_stateless_call_gets_keep_alives_and_ends_with_its_connection() {
    let world = World::new();
    let daemon = world.config("[server]\nkeep_alive = \"200ms\"").daemon();
    let start = |command| {
        daemon.stateless(
            "",
            "tools/call",
            json!({"name": "executeShell", "arguments": {"command": command}}),
        )
    };
    let text = start("sleep 1; echo late").text();
    assert!(text.starts_with(":\n\n") && text.contains("late"), "{text}");
    let response = start("echo $$ > pid; sleep 100");
    eventually("it started", || world.exists("pid") && world.read("pid").ends_with('\n'));
    drop(response);
    eventually("it was stopped", || !world.is_alive(&world.read("pid")));
}

#[test]
fn on_sigterm_a_call_in_flight_is_answered_and_the_daemon_exits() {
    let world = World::new();
    let mut daemon = world.daemon();
    let (session, events) = (daemon.session(&[]), daemon.events(""));
    let mut response = daemon.post(
        &[("mcp-session-id", &session)],
        call("executeShell", json!({"command": "touch started; sleep 0.3; echo done"})),
    );
    eventually("it started", || world.exists("started"));
    signal(&daemon.process, rustix::process::Signal::TERM);
    has(Reply(response.message()).ok(), "done");
    assert!(daemon.process.wait().unwrap().success());
    assert_eq!(world.path("../tmp").read_dir().unwrap().count(), 0);
    drop(events);
}

#[test]
fn slow_and_idle_connections_are_closed() {
    let world = World::new();
    let daemon = world.config("[server.limits]\nconnection_timeout = \"300ms\"").daemon();
    let unfinished_body = "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{";
    for (sent, expected) in [
        ("", ""),
        ("GET /hea", ""),
        ("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", "200"),
        (unfinished_body, "408"),
    ] {
        let mut socket = TcpStream::connect(daemon.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).and(socket.write_all(sent.as_bytes())).unwrap();
        has(std::io::read_to_string(socket).unwrap(), expected);
    }
}

#[test]
fn it_serves_tls_itself() {
    let (mut world, certificates) = (World::new(), Certificates::new());
    world
        .write("../out/c.pem", &certificates.certificate)
        .write("../out/k.pem", &certificates.key)
        .write("../out/ca.pem", &certificates.authority);
    let daemon = world
        .config("[server.tls]\ncertificate = \"TOP/out/c.pem\"\nkey = \"TOP/out/k.pem\"")
        .daemon();
    world.config("[plugins.web]\nhosts = [\"127.0.0.1\"]");
    let mut client = world.env("SSL_CERT_FILE", world.text("../out/ca.pem")).client();
    assert!(daemon.url.starts_with("https://"));
    assert_eq!(client.ok("fetchUrl", json!({"url": format!("{}/healthz", daemon.url)})), "ok\n");
}

#[test]
fn closing_a_session_ends_its_calls() {
    let world = World::new();
    let daemon = world.daemon();
    let id = daemon.session(&[]);
    let session = [("mcp-session-id", id.as_str())];
    let _open = daemon.post(
        &session,
        call("executeShell", json!({"command": "echo $$ > p; mv p pid; sleep 400"})),
    );
    eventually("it started", || world.exists("pid"));
    Response::to("DELETE", &format!("{}/mcp", daemon.url), &session, "");
    eventually("it was stopped", || !world.is_alive(&world.read("pid")));
}

#[test]
fn a_client_that_stops_reading_does_not_stop_a_timeout() {
    let world = World::new();
    let daemon = world.write("f", "x".repeat(9_000_000)).daemon();
    let events = daemon.events("");
    let arguments = json!({"command": "echo $$ > p; mv p pid; sleep 400", "timeout": 5});
    events.post(request(
        9,
        "tools/call",
        json!({"name": "executeShell", "arguments": arguments, "_meta": {"progressToken": 1}}),
    ));
    let read = json!({"name": "readFile", "arguments": {"path": "f", "maxBytes": 9_000_000}});
    (1..=4).for_each(|id| _ = events.post(request(id, "tools/call", read.clone())));
    eventually("it was stopped", || world.exists("pid") && !world.is_alive(&world.read("pid")));
}

#[test]
fn a_session_can_resume_its_latest_replies_and_forgets_older_ones() {
    let world = World::new();
    let daemon = world.write("f", "contents").daemon();
    let id = daemon.session(&[]);
    let session = ("mcp-session-id", id.as_str());
    let first_event_of_a_call = || {
        let events = daemon.post(&[session], call("readFile", json!({"path": "f"}))).text();
        events.lines().find_map(|line| line.strip_prefix("id: ")).unwrap().to_owned()
    };
    let events: Vec<String> = (0..20).map(|_| first_event_of_a_call()).collect();
    let resume = |event: &str| daemon.get("/mcp", &[session, ("last-event-id", event)]).text();
    assert!(resume(&events[4]).contains("contents"));
    assert!(!resume(&events[3]).contains("contents"));
}
