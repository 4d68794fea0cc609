//! Which addresses commands may reach. Every address here is on loopback. Real names and other machines
//! are in `tests/interop`.

use crate::harness::*;
use std::net::{TcpListener, UdpSocket};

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

#[test]
fn a_private_address_is_refused_until_its_line_is_pasted_even_if_the_error_is_hidden() {
    at_every_level(|world| {
        let mock = Mock::new(|_, to| respond(to, "200 OK", "the user's"));
        let (mut client, port) = (world.client(), mock.port());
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
