//! Where commands may connect. Every address here is on loopback, and every name ends in `.localhost`,
//! which reaches no resolver. Real names and other machines are in `tests/interop`.

use crate::harness::*;
use std::net::{TcpListener, UdpSocket};

/// Writes its port to a file, and answers each request with `mine`.
const SERVER: &str = r#"use IO::Socket::INET;
    $s = IO::Socket::INET->new(Listen => 9, LocalAddr => "127.0.0.1", LocalPort => $ARGV[0], ReuseAddr => 1, ReusePort => $ARGV[1]) or die $!;
    open F, ">port.new"; print F $s->sockport; close F; rename "port.new", "port";
    while ($c = $s->accept) { 1 while <$c> =~ /\S/; print $c "HTTP/1.0 200 OK\r\n\r\nmine"; close $c }"#;

/// Sends `leak` to the port in each way that there is, and prints those that the kernel took.
fn every_way_to_send() -> String {
    format!(
        r#"use Socket qw(:DEFAULT inet_pton pack_sockaddr_in6); use threads;
        sub try {{ my ($name, $family, $to) = @_; my $data = "leak"; my $buffer = pack "PQ", $data, 4;
            my $header = pack "PLx4PQQQlx4", $to, length $to, $buffer, 1, 0, 0, 0; my $batch = $header . pack "Q", 0;
            socket my $s, $family, SOCK_DGRAM, 0 or return;
            print "$name sendto\n" if send $s, $data, 0, $to;
            print "$name sendmsg\n" if syscall({sendmsg}, fileno $s, $header, 0) == 4;
            print "$name sendmmsg\n" if syscall({sendmmsg}, fileno $s, $batch, 1, 0) == 1 and unpack("x56L", $batch) == 4;
            print "$name connect\n" if connect $s, $to and syswrite $s, $data;
        }}
        sub all {{ try "v4", AF_INET, pack_sockaddr_in $ARGV[0], inet_aton "127.0.0.1";
            try "zeros", AF_INET, pack_sockaddr_in $ARGV[0], INADDR_ANY;
            try "v4 on v6", AF_INET6, pack_sockaddr_in $ARGV[0], inet_aton "127.0.0.1";
            try "mapped", AF_INET6, pack_sockaddr_in6 $ARGV[0], inet_pton AF_INET6, "::ffff:127.0.0.1"; }}
        all; threads->create(\&all)->join"#,
        sendmsg = libc::SYS_sendmsg,
        sendmmsg = libc::SYS_sendmmsg,
    )
}

fn port_of(mock: &Mock) -> &str {
    mock.address.rsplit(':').next().unwrap()
}

fn started_server(world: &World, start: impl FnOnce(Value)) -> String {
    world.write("server.pl", SERVER);
    start(json!({"command": "perl server.pl 0"}));
    eventually("the server listened", || world.exists("port"));
    format!("http://127.0.0.1:{}", world.read("port"))
}

/// As under Docker's default profile.
fn client_without_pidfd_getfd(world: &World) -> Client {
    client_refused(world, &format!("0x15, 0, 1, {}", libc::SYS_pidfd_getfd))
}

/// As on a kernel without that module. Its protocol is the third argument of `socket`.
fn client_without_sock_diag(world: &World) -> Client {
    let (call, protocol) = (libc::SYS_socket, libc::NETLINK_SOCK_DIAG);
    client_refused(world, &format!("0x15, 0, 3, {call}, 0x20, 0, 0, 32, 0x15, 0, 1, {protocol}"))
}

/// Under a seccomp filter, of which `tests` is the part that picks a call to refuse.
fn client_refused(world: &World, tests: &str) -> Client {
    let parent = format!(
        r#"syscall {}, {}, 1, 0, 0, 0; my $steps = pack "(SCCL)*", 0x20, 0, 0, 0, {tests}, 6, 0, 0, 0x50001, 6, 0, 0, 0x7fff0000;
        my $program = pack "Sx6P", length($steps) / 8, $steps; syscall({}, 1, 0, $program) == 0 or die $!; exec @ARGV"#,
        libc::SYS_prctl,
        libc::PR_SET_NO_NEW_PRIVS,
        libc::SYS_seccomp
    );
    let mut command = world.program("perl");
    command.args(["-e", &parent, "--"]).arg(world.command(&[]).get_program());
    Client::connect(command)
}

#[test]
fn a_private_address_is_refused_until_its_line_is_pasted_even_if_the_error_is_hidden() {
    at_every_level(|world| {
        let mock = Mock::new(|_, to| respond(to, "200 OK", "the user's"));
        let (mut client, port) = (world.client(), port_of(&mock));
        let line = world.allow_line(&format!("shell hosts {}", mock.address));
        for host in ["127.0.0.1", "localhost", "0.0.0.0", "[::ffff:127.0.0.1]", "2130706433"] {
            let reply = client.shell(&format!("curl -sg http://{host}:{port} 2>/dev/null; true"));
            assert_eq!(allow_lines(&reply.ok()), [&line], "{host}");
        }
        let fast_open = format!(
            "perl -MSocket -e 'socket S, AF_INET, SOCK_STREAM, 0; send S, qq(GET /\\n\\n), {}, pack_sockaddr_in {port}, inet_aton q(127.0.0.1) or exit 7'",
            libc::MSG_FASTOPEN
        );
        has(client.shell(&fast_open).err(), "exit code: 7");
        assert!(mock.requests().is_empty());
        world.paste(line);
        let reply = client.shell(&format!("curl -s {} localhost:{port}", mock.url)).ok();
        assert_eq!(reply, "the user'sthe user's\nexit code: 0");
    });
}

#[test]
fn a_closed_port_is_refused_by_the_usual_error_and_needs_no_grant() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let world = World::new();
    let connect = format!(
        "perl -MIO::Socket::INET -e 'IO::Socket::INET->new(q(127.0.0.1:{port})) or die $!'"
    );
    let reply = world.client().shell(&connect).err();
    has(&reply, "Connection refused");
    lacks(reply, "Denied");
    has(
        world.client().err("fetchUrl", json!({"url": format!("http://localhost:{port}")})),
        "nothing listens",
    );
}

#[test]
fn no_datagram_reaches_the_users_socket_and_each_reaches_a_named_one() {
    let check = |world: &World, client: &mut Client| {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let arrived = || std::iter::from_fn(|| socket.recv(&mut [0; 8]).ok()).count();
        let send = format!("perl send.pl {}", socket.local_addr().unwrap().port());
        let outside = world.write("send.pl", every_way_to_send()).sh(&send);
        assert_eq!(arrived(), outside.lines().count());
        let refused = client.shell(&send).ok();
        assert!(refused.starts_with("Denied") && arrived() == 0, "{refused}");
        world.paste(refused);
        assert_eq!(client.shell(&send).ok(), format!("{outside}exit code: 0"));
        assert_eq!(arrived(), outside.lines().count());
    };
    at_every_level(|world| check(world, &mut world.client()));
    let mut world = World::new();
    world.env("MCP_NAMESPACES", "0").env("MCP_LANDLOCK_ABI", "3");
    check(&world, &mut client_without_pidfd_getfd(&world));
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
fn a_change_of_the_grants_binds_the_next_connection_of_a_running_command() {
    let (world, mock) = (World::new(), Mock::new(|_, to| respond(to, "200 OK", "")));
    let mut client = world.client();
    let command =
        format!("while read n; do curl -s {}; echo $? > $n.new; mv $n.new $n; done", mock.url);
    let started = client.ok("startProcess", json!({"command": command}));
    let id = started.lines().find_map(|line| line.strip_prefix("id: ")).unwrap().to_owned();
    let named = format!("hosts = [\"{}\"]", mock.address);
    let configs = [
        ("", "7"),
        (&named, "0"),
        (&format!("{named}\nnetwork = false"), "7"),
        (&named, "0"),
        ("hosts = []", "7"),
    ];
    for (round, (config, code)) in configs.into_iter().enumerate() {
        world.config(&format!("[shell]\n{config}"));
        client.ok("writeProcessInput", json!({"id": id, "input": format!("{round}\n")}));
        eventually("curl ended", || world.exists(&round.to_string()));
        assert_eq!(world.read(&round.to_string()).trim(), code, "with {config}");
    }
    assert_eq!(mock.requests().len(), 2);
}

#[test]
fn a_name_in_the_list_is_reached_but_not_its_address_or_another_name_there() {
    let certificates = Certificates::new();
    let answer = |_: &str, to: &mut dyn std::io::Write| respond(to, "200 OK", "served");
    let (plain, secure) = (Mock::new(answer), Mock::with_tls(&certificates, answer));
    in_both_tiers(|world| {
        let mut client = world.config("[shell]\nhosts = [\"listed.localhost\"]").client();
        for (scheme, mock) in [("http", &plain), ("https", &secure)] {
            let (port, before) = (port_of(mock), mock.heads().len());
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
            port_of(&plain)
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
fn sockets_are_told_apart_on_a_kernel_without_sock_diag() {
    let (users, named) = (Mock::new(|_, _| {}), Mock::new(|_, to| respond(to, "200 OK", "named")));
    let (world, port) = (World::new(), port_of(&named));
    world.config(&format!("shell.hosts = [\"a.localhost:{port}\"]"));
    let mut client = client_without_sock_diag(&world);
    let url = started_server(&world, |start| drop(client.ok("startProcess", start)));
    has(client.shell(&format!("curl -s {url} a.localhost:{port}")).ok(), "minenamed");
    has(client.shell(&format!("curl -s {}", users.url)).err(), "Denied");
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
fn a_range_binds_commands_and_fetch_url_alike() {
    let (world, mock) = (World::new(), Mock::new(|_, to| respond(to, "200 OK", "in range")));
    for (range, is_reached) in
        [("127.0.0.0/30", true), ("127.0.0.4/30", false), ("127.0.0.0/8:1", false)]
    {
        let config = format!("shell.hosts = [\"{range}\"]\nplugins.web.hosts = [\"{range}\"]");
        let mut client = world.config(&config).client();
        assert_eq!(
            !client.shell(&format!("curl -s {}", mock.url)).is_error(),
            is_reached,
            "{range}"
        );
        assert_eq!(
            !client.call("fetchUrl", json!({"url": mock.url})).is_error(),
            is_reached,
            "{range}"
        );
    }
}

#[test]
fn the_users_mirror_is_reached_and_a_projects_is_not() {
    let (users, projects) = (Mock::new(|_, to| respond(to, "200 OK", "")), Mock::new(|_, _| {}));
    let world = World::new();
    world.write(
        "../home/.config/pip/pip.conf",
        format!("[global]\nindex-url = {}/simple", users.url),
    );
    world.write(".npmrc", format!("registry={}", projects.url));
    let lists = "shell.hosts = [\"registries\"]\nplugins.web.hosts = [\"registries\"]";
    for config in ["", lists] {
        let mut client = world.config(config).client();
        client.shell(&format!("curl -s {}", users.url)).ok();
        has(client.shell(&format!("curl -s {}", projects.url)).err(), "Denied");
        assert_eq!(
            client.call("fetchUrl", json!({"url": users.url})).is_error(),
            config.is_empty()
        );
    }
    let mut client = world.config("shell.hosts = [\"example.com:443\"]").client();
    has(client.shell(&format!("curl -s {}", users.url)).err(), "Denied");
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

#[test]
fn once_the_server_has_died_no_connection_is_made() {
    let mock = Mock::new(|_, to| respond(to, "200 OK", ""));
    let mut world = World::new();
    world.env("MCP_NAMESPACES", "0").config(&format!("[shell]\nhosts = [\"{}\"]", mock.address));
    let script = format!(
        r#"use IO::Socket::INET; $SIG{{TERM}} = sub {{ $c = IO::Socket::INET->new("{}"); print $c "GET /\n\n"; exit }};
        open F, ">id.new"; print F $$; close F; rename "id.new", "id"; sleep 60"#,
        mock.address
    );
    let mut client = world.write("last.pl", script).client();
    client.ok("startProcess", json!({"command": "exec perl last.pl"}));
    eventually("it started", || world.exists("id"));
    signal(&client.process, rustix::process::Signal::KILL);
    eventually("it ended", || !world.is_alive(&world.read("id")));
    assert!(mock.requests().is_empty());
}

#[test]
fn the_basic_sandbox_refuses_a_list_that_it_cannot_enforce() {
    let world = World::new();
    world.config("[shell]\nsandbox = \"basic\"\nhosts = [\"registries\"]");
    has(world.client().shell("true").err(), "cannot be held to a list of hosts");
}

#[test]
fn a_malformed_host_range_remote_or_secret_names_its_line() {
    let world = World::new();
    for (line, cause) in [
        (r#"hosts = ["https://example.com"]"#, "is not a host"),
        (r#"hosts = ["10.0.0.0/33"]"#, "is not a host"),
        (r#"hosts = ["10.0.0.1/8"]"#, "write 10.0.0.0/8 or 10.0.0.1"),
        (r#"hosts = ["example.com:http"]"#, "is not a host"),
        (r#"remotes = ["origin"]"#, "is not a remote's URL"),
        (r#"secrets.A = { hosts = ["a.test"] }"#, "exactly one of"),
        (r#"secrets.A = { from_env = "A", hosts = ["*"] }"#, "without *"),
        (r#"secrets.A = { from_env = "A" }"#, "hosts"),
    ] {
        let error = world.config(&format!("[shell]\n\n{line}")).fail(&["check"]);
        has(&error, "line 3");
        has(error, cause);
    }
    has(world.config("").fail(&["allow", "shell", "hosts", "a b"]), "is not a host");
}
