//! The connections that the server carries for a command: by a name, or through the user's proxy.
//! Each name ends in `.localhost`, which reaches no resolver, or goes only to a mock proxy.

use crate::harness::*;
use std::net::TcpListener;

#[test]
fn a_name_in_the_list_is_reached_but_not_its_address_or_another_name_there() {
    let certificates = Certificates::new();
    let answer = |_: &str, to: &mut dyn std::io::Write| respond(to, "200 OK", "served");
    let (plain, secure) = (Mock::new(answer), Mock::with_tls(&certificates, answer));
    in_both_tiers(|world| {
        let mut client = world.config("[shell]\nhosts = [\"listed.localhost\"]").client();
        for (scheme, mock) in [("http", &plain), ("https", &secure)] {
            let (port, before) = (mock.port(), mock.heads().len());
            let mut curl = |rest: &str| client.shell(&format!("curl -fsk {scheme}://{rest}"));
            assert_eq!(curl(&format!("listed.localhost:{port}")).ok(), "served\nexit code: 0");
            has(
                curl(&format!("other.localhost:{port}")).err(),
                format!("shell hosts other.localhost:{port}"),
            );
            has(curl(&format!("127.0.0.1:{port}")).err(), "Denied");
            assert_eq!(mock.heads().len(), before + 1);
        }
        let second_request = format!(
            r"exec 3<>/dev/tcp/127.0.0.1/{}; printf 'GET /1 HTTP/1.1\r\nHost: listed.localhost\r\n\r\nGET /2 HTTP/1.1\r\nHost: other.localhost\r\nConnection: close\r\n\r\n' >&3; cat <&3",
            plain.port()
        );
        has(client.shell(&second_request).ok(), "servedHTTP/1.1 403");
        lacks(plain.requests().concat(), "GET /2");
    });
}

#[test]
fn a_server_that_speaks_first_is_reached_by_its_name() {
    use std::io::{BufRead, BufReader, Write};
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.write_all(b"220 ready\n").unwrap();
        let line = BufReader::new(&socket).lines().next().unwrap().unwrap();
        socket.write_all(format!("250 {line}\n").as_bytes()).unwrap();
    });
    let world = World::new();
    let mut client =
        world.config(&format!("[shell]\nhosts = [\"mail.localhost:{port}\"]")).client();
    let talk = format!("exec 3<>/dev/tcp/127.0.0.1/{port}; head -1 <&3; echo HELO >&3; cat <&3");
    assert_eq!(client.shell(&talk).ok(), "220 ready\n250 HELO\nexit code: 0");
}

#[test]
fn a_large_transfer_by_name_arrives_whole_in_both_directions() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let (socket, _) = listener.accept().unwrap();
        std::io::copy(&mut &socket, &mut &socket).unwrap();
    });
    let script = format!(
        r#"use IO::Socket::INET; $s = IO::Socket::INET->new("127.0.0.1:{port}") or die $!; $data = join "\n", 1..1e6;
        unless (fork) {{ print $s $data; shutdown $s, 1; exit }} local $/; print <$s> eq $data ? "whole" : "damaged"; wait"#
    );
    let world = World::new();
    world.write("echo.pl", script).config("[shell]\nhosts = [\"echo.localhost\"]");
    assert_eq!(world.client().shell("perl echo.pl").ok(), "whole\nexit code: 0");
}

#[test]
fn a_daemon_without_tokens_does_not_take_a_carried_connection_for_its_users() {
    let mut world = World::new();
    let daemon = world.daemon();
    let secret = format!("{{ from_env = \"TOKEN\", hosts = [\"{}\"] }}", daemon.address());
    world.env("TOKEN", "any").config(&format!("shell.secrets.TOKEN = {secret}"));
    let curl = format!("curl -s -X POST {}/mcp", daemon.address());
    lacks(world.sh(&curl), "only the user who started the server");
    has(world.client().shell(&curl).ok(), "only the user who started the server");
}

#[test]
fn a_client_that_is_slow_to_speak_does_not_block_a_server_with_one_thread() {
    use std::io::{BufRead, BufReader};
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
            respond(&mut socket, "200 OK", "served");
        }
    });
    let world = World::new();
    let mut client = world.config("shell.hosts = [\"slow.localhost\"]").client();
    let talk = format!(
        r"exec 3<>/dev/tcp/127.0.0.1/{port}; sleep 0.3; printf 'GET / HTTP/1.0\r\nHost: slow.localhost\r\n\r\n' >&3; cat <&3"
    );
    has(client.shell(&talk).ok(), "served");
}

#[test]
fn the_users_proxy_gets_its_login_and_the_hosts_still_bind() {
    let proxy = Mock::new(|target, to| match target {
        "http://listed.example/echo" => respond(to, "407 No", "bWU6cHJveHkgcEBzc3dvcmQ="),
        _ => respond(to, "200 OK", "proxied"),
    });
    let mut world = World::new();
    let url = format!("http://me:proxy%20p@ssword@{}", proxy.address);
    world.env("http_proxy", &url).env("https_proxy", &url);
    let mut client = world.config("[shell]\nhosts = [\"listed.example\"]").client();
    assert_eq!(client.shell("curl -s listed.example/a").ok(), "proxied\nexit code: 0");
    client.shell("curl -sm 9 https://listed.example").err();
    let requests = proxy.requests();
    assert!(
        requests[0].starts_with("GET http://listed.example/a")
            && requests[1].starts_with("CONNECT listed.example:443")
    );
    assert!(requests.iter().all(|request| request.contains("Basic bWU6cHJveHkgcEBzc3dvcmQ=")));
    for url in ["other.example", "https://other.example", "ftp.example:21"] {
        has(client.shell(&format!("curl -fs {url}")).err(), "is not among the hosts of [shell]");
    }
    assert_eq!(proxy.requests().len(), 2);
    let shown = client.shell("env; curl -s listed.example/echo").ok();
    assert!(!shown.contains("ssword") && !shown.contains("bWU6"), "{shown}");
}
