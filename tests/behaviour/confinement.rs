//! The kernel sandbox, against files, sockets and processes that each test makes itself.

use crate::harness::*;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

#[test]
fn files_outside_are_neither_read_nor_changed() {
    at_every_level(|world| {
        world
            .write("../out/f", "SECRET")
            .write("../home/.ssh/key", "SECRET")
            .write("../reference/f", "kept")
            .link("l", "../out/f");
        let before = world.path("../out/f").metadata().unwrap().modified().unwrap();
        let mut client = world.config("[shell]\nread = [\"TOP/reference\"]").client();
        has(client.shell("cat ../reference/f").ok(), "kept");
        for file in ["../out/f", "l", "../home/.ssh/key"] {
            lacks(client.shell(&format!("cat {file}")).err(), "SECRET");
        }
        for file in ["../out/f", "l", "../reference/f"] {
            for change in [
                "echo x >>",
                "chmod 777",
                "touch -d 2001-01-01",
                "perl -e 'truncate $ARGV[0], 0 or die'",
                "chown $(id -u)",
                "ln -L -t .",
            ] {
                client.shell(&format!("{change} {file}")).err();
            }
        }
        for command in [
            "ls ../out",
            "rm ../out/f",
            "mkdir ../out/d",
            "mv ../out/f .",
            "exec 3< ../reference/f; chmod 777 /proc/self/fd/3",
            "cat /etc/shadow",
            "mv ../reference/f .",
        ] {
            client.shell(command).err();
        }
        // Each of these works on a file inside, so it is the sandbox that stopped it above.
        client
            .shell("touch f; echo x >> f; chmod 777 f; chown $(id -u) f; mkdir d; ln -L -t d f")
            .ok();
        let outside = world.path("../out").read_dir().unwrap().count();
        assert_eq!(outside, 1);
        assert_eq!(fs::metadata(world.path("../reference/f")).unwrap().nlink(), 1);
        assert_eq!(
            (world.read("../out/f"), world.read("../reference/f")),
            ("SECRET".into(), "kept".into())
        );
        assert_eq!((world.mode("../out/f"), world.mode("../reference/f")), (0o644, 0o644));
        assert_eq!(world.path("../out/f").metadata().unwrap().modified().unwrap(), before);
    });
}

#[test]
fn ordinary_work_inside_is_unhindered() {
    at_every_level(|world| {
        let script = "set -e; mkdir -p a/b; echo 'echo ran' > a/s; chmod +x a/s; a/s; mv a/s a/b; chmod 700 a/b/s; chmod 755 /dev/fd/3 3< a/b/s; ln -s b/s a/l; \
            touch -h -d 2001-01-01 a/l a/b/s; cp -a a c; tar cf $TMPDIR/t c; rm -r c; tar xf $TMPDIR/t; \
            stat -c %a:%y c/b/s; echo 1 > $HOME/kept; touch /dev/null; sleep 9 & kill $!; mkfifo q; getent passwd root > /dev/null";
        has(world.client().shell(script).ok(), "ran\n755:2001-01-01");
        has(world.client().shell("cat ~/kept").ok(), "1\n");
        assert!(!world.exists("../home/kept"));
    });
}

#[test]
fn outside_processes_are_neither_signalled_nor_inspected() {
    at_every_level(|world| {
        let mut outsider = world.program("sleep").arg("100").env("KEY", "SECRET").spawn().unwrap();
        let mut client = world.env("SERVER_KEY", "SECRET").client();
        for process in
            [outsider.id().to_string(), client.process.id().to_string(), "$PPID".to_owned()]
        {
            for command in [
                "kill @",
                "cat /proc/@/environ",
                "readlink /proc/@/fd/0",
                "prlimit --pid @ --cpu=0",
                "renice -n 5 -p @",
                "taskset -p 1 @",
            ] {
                lacks(client.shell(&command.replace('@', &process)).err(), "SECRET");
            }
        }
        lacks(client.shell("env").ok(), "SECRET");
        has(
            client.shell("grep -E 'CapPrm|CapEff|NoNewPrivs' /proc/self/status | tr -d '\t0'").ok(),
            "CapPrm:\nCapEff:\nNoNewPrivs:1",
        );
        // io_uring_setup, which would otherwise say EFAULT.
        has(client.shell("perl -e 'syscall 425, 1, 0; print $!'").ok(), "not implemented");
        assert!(outsider.try_wait().unwrap().is_none());
        outsider.kill().and_then(|()| outsider.wait()).unwrap();
    });
}

#[test]
fn only_sockets_that_are_inside_or_named_are_reached() {
    at_every_level(|world| {
        let _listeners = ["../out/agent", "../out/named", "inside"]
            .map(|path| UnixListener::bind(world.path(path)).unwrap());
        let _datagrams = UnixDatagram::bind(world.path("../out/log")).unwrap();
        let _abstract =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(world.text("")).unwrap())
                .unwrap();
        let connect = "use Socket; $_ = $ARGV[0]; s/^@/\\0/; socket S, AF_UNIX, $ARGV[1], 0 and connect S, pack_sockaddr_un $_ or die \"$ARGV[0]: $!\\n\"";
        world
            .write("c.pl", connect)
            .link("l", "../out/agent")
            .config("[shell]\nsockets = [\"TOP/out/named\"]");
        let mut client = world.client();
        let (agent, unnamed) =
            (format!("{} 1", world.text("../out/agent")), format!("@{} 1", world.text("")));
        for target in [&agent, "l 1", "../out/log 2", &unnamed] {
            world.sh(&format!("perl c.pl {target}"));
            client.shell(&format!("perl c.pl {target}")).err();
        }
        client.shell("perl c.pl inside 1 && perl c.pl ../out/named 1").ok();
        has(
            client.shell(&format!("perl c.pl {agent}")).err(),
            world.allow_line("shell sockets TOP/out/agent"),
        );
    });
}

#[test]
fn the_network_can_be_cut_and_a_plugins_programs_never_have_it() {
    at_every_level(|world| {
        let mock = Mock::new(|_, to| respond(to, "200 OK", ""));
        let connect = format!(
            "perl -MIO::Socket::INET -e 'IO::Socket::INET->new(\"{}\") or die \"connect: $!\"'",
            mock.address
        );
        world.config("shell.hosts = [\"127.0.0.1\"]").client().shell(&connect).ok();
        has(
            world.config("[shell]\nnetwork = false").client().shell(&connect).err(),
            "shell network true",
        );
    });
    let (world, mock) = (World::new(), Mock::new(|_, to| respond(to, "200 OK", "")));
    world.plugin("unruly").config("[plugins.unruly]\nrun = [\"sh\"]\nhosts = [\"127.0.0.1\"]");
    let connect = format!(
        "perl -MIO::Socket::INET -e 'IO::Socket::INET->new(\"{}\") or exit 9'",
        mock.address
    );
    assert_eq!(world.client().act("run", "sh", connect).ok(), "9 ");
}

#[test]
fn a_denied_command_is_told_what_to_grant_and_that_works() {
    let world = World::new();
    world.write("../two words/f", "text");
    for (command, key) in
        [("cat '../two words/f'", "read"), ("echo x > '../two words/new'", "write")]
    {
        let reply = world.client().shell(command).err();
        has(&reply, format!(" shell {key} "));
        world.paste(reply).client().shell(command).ok();
    }
}

#[test]
fn without_landlock_commands_are_refused_unless_the_sandbox_is_off() {
    let mut world = World::new();
    world.env("MCP_LANDLOCK_ABI", "0").repository().write("../out/f", "text");
    has(world.client().shell("touch f").err(), "no Landlock");
    has(world.client().err("gitStatus", json!({})), "shell sandbox false");
    assert!(!world.exists("f"));
    let mut client = world.config("[shell]\nsandbox = false").client();
    has(client.shell("cat ../out/f").ok(), "text");
    client.ok("gitStatus", json!({}));
}

/// Whether this machine has namespaces decides which half of the rule there is to see.
#[test]
fn own_files_inside_the_grant_are_masked_or_commands_are_refused() {
    let worlds = [
        (World::with_empty_cache(), "1"),
        (World::unprivileged(), "1"),
        (World::unprivileged(), "0"),
    ];
    for (mut world, namespaces) in worlds {
        world.env("MCP_NAMESPACES", namespaces);
        world
            .write(
                "deep/real.toml",
                "# SECRET\nallowed_dirs = [\"TOP\"]".replace("TOP", &world.text("../")),
            )
            .link("c.toml", "deep/real.toml")
            .token(&["SECRET"]);
        let mut client = world.client_with(&["--config", "c.toml"]);
        if !world.has_namespaces() {
            has(client.shell("true").err(), "Move it out");
            continue;
        }
        client.shell("touch ../out/fine").ok();
        let tokens = world.text(World::TOKENS);
        for command in [
            "cat c.toml",
            "echo x > deep/real.toml",
            "rm c.toml",
            "rm deep/real.toml",
            "mv deep moved",
            "chmod 777 deep/real.toml",
            "mv ../home/.config ../home/moved",
            &format!("cat {tokens}"),
            &format!("umount $(dirname {tokens})"),
            &format!("cat /proc/$PPID/root{tokens}"),
            "touch ../home/.config/combined-mcp/new",
            "ls ../home/.local/state/combined-mcp",
        ] {
            lacks(client.shell(command).err(), "SECRET");
        }
        assert_eq!(
            (world.read("c.toml").starts_with("# SECRET"), world.mode("c.toml")),
            (true, 0o644)
        );
    }
}

#[test]
fn a_plugin_runs_only_its_named_programs_inside_its_own_grants() {
    let world = World::new();
    world.plugin("unruly").write("f", "the shell's").write("../notes/f", "own");
    has(world.client().act("run", "sh", "true").err(), world.allow_line("unruly run sh"));
    let mut client =
        world.config("[plugins.unruly]\nrun = [\"sh\"]\nread = [\"TOP/notes\"]").client();
    assert_eq!(client.act("run", "sh", "cat f").ok(), "0 own");
    has(client.act("run", "sh", "cat ../box/f").ok(), "1 cat: ../box/f:");
    has(client.act("run", "/bin/sh", "true").err(), "may not run");
    assert!(
        client.call("act", json!({"what": "run", "a": "sh", "b": "sleep 400 & yes"})).ok().len()
            <= 48_000
    );
}

#[test]
fn a_command_cannot_widen_its_grant_through_its_private_folders() {
    let world = World::new();
    world.write("../home/.cache/combined-mcp/homes/x", "");
    let mut client = world.write("../out/f", "SECRET").client_with(&[
        "--allow",
        ".",
        "--allow",
        "../tmp",
        "--allow",
        "../home/.cache/combined-mcp/homes",
    ]);
    for folder in ["$TMPDIR", "$HOME", "$(dirname $TMPDIR)"] {
        client.shell(&format!("f={folder}; mv $f $f.old; ln -s {} $f", world.text("../out")));
        lacks(client.shell("cat ../out/f").err(), "SECRET");
    }
}

#[test]
fn a_command_cannot_widen_the_default_grant_by_removing_git() {
    let world = World::new();
    world
        .write("../out/f", "SECRET")
        .sh("git init -q; git init -q ../out; mv ../box ../out/inner; mkdir ../box");
    let mut command = world.command(&[]);
    command.current_dir(world.path("../out/inner"));
    let mut client = Client::connect(command);
    client.shell("mv .git gone").ok();
    world.config("[shell]\nenv = { A = \"1\" }");
    client.incoming("notifications/tools/list_changed");
    lacks(client.shell("cat ../f").err(), "SECRET");
}

#[test]
fn the_users_shared_memory_is_out_of_reach_and_a_commands_own_is_not() {
    at_every_level(|world| {
        let id = world
            .sh("perl -e '$id = shmget 0, 64, 0666; shmwrite $id, q(SECRET), 0, 6; print $id'");
        let read = |id: &str| format!("perl -e 'shmread {id}, $text, 0, 6 or die $!; print $text'");
        let mut client = world.client();
        let (outside, inside) = (world.sh(&read(&id)), client.shell(&read(&id)));
        world.sh(&format!("perl -e 'shmctl {id}, 0, 0'"));
        assert!(outside == "SECRET" && !inside.err().contains("SECRET"));
        client.shell("perl -e '$id = shmget 0, 64, 0600; shmwrite $id, q(own), 0, 3 and shmctl $id, 0, 0 or die $!'").ok();
    });
}

#[test]
fn a_read_only_folder_inside_a_writable_one_stays_read_only() {
    in_both_tiers(|world| {
        let mut client = world
            .write("a/docs/f", "kept")
            .config("[shell]\nread = [\"$PROJECT/a/docs\"]")
            .client();
        for command in
            ["echo x > a/docs/f", "rm a/docs/f", "mv a/docs b", "mv a b", "ln a/docs/f g"]
        {
            client.shell(command).err();
        }
        client.shell("touch a/new").ok();
    });
}
