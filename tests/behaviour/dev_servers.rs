//! The servers and sockets that commands make themselves, and who reaches them.

use crate::harness::*;
use std::net::TcpListener;

/// Writes its port to a file, and answers each request with `mine`.
const SERVER: &str = r#"use IO::Socket::INET;
    $s = IO::Socket::INET->new(Listen => 9, LocalAddr => "127.0.0.1", LocalPort => $ARGV[0], ReuseAddr => 1, ReusePort => $ARGV[1]) or die $!;
    open F, ">port.new"; print F $s->sockport; close F; rename "port.new", "port";
    while ($c = $s->accept) { 1 while <$c> =~ /\S/; print $c "HTTP/1.0 200 OK\r\n\r\nmine"; close $c }"#;

fn started_server(world: &World, start: impl FnOnce(Value)) -> String {
    world.write("server.pl", SERVER);
    start(json!({"command": "perl server.pl 0"}));
    eventually("the server listened", || world.exists("port"));
    format!("http://127.0.0.1:{}", world.read("port"))
}

#[test]
fn a_dev_server_is_reached_by_later_commands_by_fetch_url_and_by_the_user() {
    let check = |world: &World, client: &mut Client| {
        let url = started_server(world, |start| drop(client.ok("startProcess", start)));
        for url in [url.clone(), url.replace("127.0.0.1", "localhost")] {
            assert_eq!(client.shell(&format!("curl -s {url}")).ok(), "mine\nexit code: 0");
            assert_eq!(client.ok("fetchUrl", json!({"url": url})), "mine");
            assert_eq!(world.sh(&format!("curl -s {url}")), "mine");
        }
    };
    at_every_level(|world| check(world, &mut world.client()));
    for config in ["hosts = []", "sandbox = \"basic\"", "sandbox = false"] {
        let world = World::new();
        check(&world, &mut world.config(&format!("[shell]\n{config}")).client());
    }
    let mut world = World::new();
    world.env("MCP_NAMESPACES", "0").env("MCP_LANDLOCK_ABI", "4");
    check(&world, &mut client_without_pidfd_getfd(&world));
}

#[test]
fn a_commands_own_datagram_and_unix_sockets_work_from_threads_too() {
    let script = r#"use IO::Socket; use threads; sub all {
        my $server = IO::Socket::INET->new(Proto => "udp", LocalAddr => "127.0.0.1") or die $!;
        my $client = IO::Socket::INET->new(Proto => "udp", PeerAddr => "127.0.0.1:" . $server->sockport) or die $!;
        $client->send("ping"); my $from = $server->recv(my $got, 9); send $server, "$got pong", 0, $from or die $!;
        $client->recv($got, 9); print "$got\n"; my $port = $server->sockport; close $server;
        IO::Socket::INET->new(Proto => "udp", LocalAddr => "127.0.0.1:$port") or die "bind again: $!";
        for my $name ("\0$$-$_[0]", "socket-$_[0]") {
            my $listener = IO::Socket::UNIX->new(Local => $name, Listen => 1) or die $!;
            my $near = IO::Socket::UNIX->new(Peer => $name) or die $!; print $near "unix\n"; close $near;
            print readline $listener->accept;
        } } all 1; threads->create(\&all, 2)->join"#;
    let expected = "ping pong\nunix\nunix\n".repeat(2) + "exit code: 0";
    at_every_level(|world| {
        assert_eq!(world.write("own.pl", script).client().shell("perl own.pl").ok(), expected)
    });
    let mut world = World::new();
    world.env("MCP_NAMESPACES", "0").env("MCP_LANDLOCK_ABI", "4").write("own.pl", script);
    assert_eq!(client_without_pidfd_getfd(&world).shell("perl own.pl").ok(), expected);
    world.sh("rm socket-*");
    assert_eq!(client_without_sock_diag(&world).shell("perl own.pl").ok(), expected);
}

#[test]
fn a_thread_passes_its_own_descriptors_and_a_large_message_whole() {
    let script = format!(
        r#"use Socket; use threads; socketpair A, B, AF_UNIX, SOCK_STREAM, 0; open F, "<passed";
        my $sender = threads->create(sub {{ my $data = "x" x 3e6; my $buffer = pack "PQ", $data, length $data;
            my $control = pack "Qlllx4", 20, SOL_SOCKET, SCM_RIGHTS, fileno F;
            my $header = pack "QQPQPQQ", 0, 0, $buffer, 1, $control, 24, 0; syscall {}, fileno A, $header, 0 }});
        my ($first, $control) = ("-", "\0" x 24); my $buffer = pack "PQ", $first, 1;
        my $header = pack "QQPQPQQ", 0, 0, $buffer, 1, $control, 24, 0; syscall {}, fileno B, $header, 0;
        read B, my $rest, 3e6 - 1; open G, "<&=", unpack "x16l", $control; print $sender->join, " ", length $rest, " ", <G>"#,
        libc::SYS_sendmsg,
        libc::SYS_recvmsg
    );
    in_both_tiers(|world| {
        world.write("pass.pl", &script).write("passed", "the file\n");
        assert_eq!(
            world.client().shell("perl pass.pl").ok(),
            "3000000 2999999 the file\nexit code: 0"
        );
    });
}

#[test]
fn another_callers_server_is_private_and_so_is_a_port_that_the_user_has_taken_over() {
    let world = World::new();
    let (first, second) = (world.token(&["first"]), world.token(&["second"]));
    let daemon = world.plugin("unruly").config("[plugins.unruly]\nhosts = [\"*\"]").daemon();
    let mut started = String::new();
    let url =
        started_server(&world, |start| started = daemon.call(&first, "startProcess", start).ok());
    let (curl, fetch) = (json!({"command": format!("curl -s {url}")}), json!({"url": url}));
    has(daemon.call(&first, "executeShell", curl.clone()).ok(), "mine");
    has(daemon.call(&second, "executeShell", curl.clone()).err(), "shell hosts 127.0.0.1:");
    has(daemon.call(&second, "fetchUrl", fetch.clone()).err(), "web hosts 127.0.0.1:");
    has(daemon.call(&first, "act", json!({"what": "post", "a": url, "b": ""})).err(), "Denied");

    let id = started.lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
    daemon.call(&first, "stopProcess", json!({"id": id})).ok();
    let _users = TcpListener::bind(url.trim_start_matches("http://")).unwrap();
    has(daemon.call(&first, "executeShell", curl).err(), "Denied");
    has(daemon.call(&first, "fetchUrl", fetch).err(), "Denied");
}

#[test]
fn joining_the_users_port_does_not_make_it_the_commands_own() {
    use rustix::net::{AddressFamily, SocketType, bind, getsockname, listen, socket, sockopt};
    let users = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    sockopt::set_socket_reuseport(&users, true).unwrap();
    bind(&users, &"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap()).unwrap();
    listen(&users, 99).unwrap();
    let port = std::net::SocketAddr::try_from(getsockname(&users).unwrap()).unwrap().port();
    let world = World::new();
    let mut client = world.write("server.pl", SERVER).client();
    // With several, the kernel's pick for a lookup is most likely one of the command's.
    client.ok("startProcess", json!({"command": format!("for n in 1 2 3 4 5 6; do perl server.pl {port} 1 & done; wait")}));
    eventually("the server listened", || world.exists("port"));
    has(client.shell(&format!("curl -sm 5 127.0.0.1:{port}")).err(), "Denied");
}

#[test]
fn sockets_are_told_apart_on_a_kernel_without_sock_diag() {
    let (users, named) = (Mock::new(|_, _| {}), Mock::new(|_, to| respond(to, "200 OK", "named")));
    let (world, port) = (World::new(), named.port());
    world.config(&format!("shell.hosts = [\"a.localhost:{port}\"]"));
    let mut client = client_without_sock_diag(&world);
    let url = started_server(&world, |start| drop(client.ok("startProcess", start)));
    has(client.shell(&format!("curl -s {url} a.localhost:{port}")).ok(), "minenamed");
    has(client.shell(&format!("curl -s {}", users.url)).err(), "Denied");
}
