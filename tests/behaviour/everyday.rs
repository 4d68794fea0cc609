//! What ordinary commands expect of a machine, and what they are told when they lack it.

use crate::harness::*;

#[test]
fn commands_run_in_bash_unless_another_shell_is_named() {
    let world = World::new();
    let mut client = world.write("activate", "A=sourced").client();
    let script = "source ./activate; set -o pipefail; mkdir -p d/{a,b}; false &>log && echo built; echo $A d/*";
    assert_eq!(client.shell(script).ok(), "sourced d/a d/b\nexit code: 0");
    assert_eq!(
        client.shell("true; grep -l 'no such te[x]t' /proc/$$/cmdline # no such text").err(),
        "exit code: 1"
    );
    world.config("[shell]\nprogram = \"/bin/sh\"");
    has(client.shell("echo $0").ok(), "/bin/sh");
}

#[test]
fn the_scratch_folder_has_the_same_names_for_every_tool_and_lasts() {
    in_both_tiers(|world| {
        let mut client = world.client();
        let name = world.top.file_name().unwrap().to_str().unwrap().to_owned() + ".txt";
        let in_tmp = format!("/tmp/{name}");
        has(client.ok("writeFile", json!({"path": "$TMPDIR/x.py", "content": "one"})), "/scratch/");
        has(client.shell("cat $TMPDIR/x.py; printf two > $TMPDIR/y").ok(), "one");
        assert_eq!(world.client().ok("readFile", json!({"path": "$TMPDIR/y"})), "two");
        world.write("../two/f", "").client_in("../two").shell("cat $TMPDIR/y").err();
        if world.has_namespaces() {
            has(client.err("readFile", json!({"path": in_tmp})), "/tmp is private");
            has(client.shell(&format!("cat {in_tmp}")).err(), "/tmp is private");
            client.shell(&format!("printf three > {in_tmp}; test -e /var/tmp/{name}")).ok();
            assert_eq!(client.ok("readFile", json!({"path": in_tmp})), "three");
            let write = json!({"path": format!("{in_tmp}.d/new"), "content": ""});
            has(client.ok("writeFile", write), "/scratch/");
        } else {
            let denial = client.shell(&format!("echo x > {in_tmp}")).err();
            assert!(denial.contains("$TMPDIR") && allow_lines(&denial).is_empty(), "{denial}");
        }
        assert!(!world.exists("$TMPDIR") && !std::path::Path::new(&in_tmp).exists());
    });
}

#[test]
fn no_folder_is_named_after_a_variable_by_accident() {
    let world = World::new();
    let mut client = world.client();
    for path in ["$HOME/x", "${PWD}/x"] {
        has(client.err("writeFile", json!({"path": path, "content": ""})), "are expanded");
    }
    for path in ["$slug/route.tsx", "./$HOME/x", "$HOME/y"] {
        client.ok("writeFile", json!({"path": path, "content": ""}));
        assert!(world.exists(path));
    }
}

#[test]
fn a_nameless_file_in_tmp_works_as_c_programs_expect() {
    in_both_tiers(|world| {
        // With O_DIRECTORY, the number is O_TMPFILE.
        let script = "sysopen F, q(/tmp), 020000000 | O_DIRECTORY | O_RDWR or die $!; print F 1";
        world.client().shell(&format!("perl -MFcntl=:DEFAULT,O_DIRECTORY -e '{script}'")).ok();
    });
}

#[test]
fn no_later_command_finds_what_one_left_in_shared_memory() {
    in_both_tiers(|world| {
        let mut client = world.client();
        let file = format!("/dev/shm/{}", world.top.file_name().unwrap().display());
        // More commands than there are helpers.
        for _ in 0..5 {
            client.shell(&format!("test ! -e {file} && echo x > {file}")).ok();
        }
    });
}

#[test]
fn shared_memory_and_terminals_work_but_never_the_users_own() {
    at_every_level(|world| {
        let users = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        world.chmod(users.path().to_str().unwrap(), 0o666);
        let terminal =
            rustix::pty::openpt(rustix::pty::OpenptFlags::RDWR | rustix::pty::OpenptFlags::NOCTTY)
                .unwrap();
        rustix::pty::unlockpt(&terminal).unwrap();
        let name = rustix::pty::ptsname(&terminal, Vec::new()).unwrap().into_string().unwrap();
        let mut client = world.chmod(&name, 0o666).client();
        let own = format!("{}-own", users.path().display());
        client
            .shell(&format!("echo x > {own} && ln {own} {own}2 && echo y >> {own}2 && rm {own}"))
            .ok();
        client
            .shell(&format!("echo x >> {0}; rm {0}; echo x > {name}", users.path().display()))
            .err();
        assert_eq!(fs::read(users.path()).unwrap(), b"");
        eventually("what it left was removed", || {
            !std::path::Path::new(&format!("{own}2")).exists()
        });
        has(
            client.shell("script -qec 'test -t 0 && echo on a terminal' /dev/null").ok(),
            "on a terminal",
        );
        has(
            client.ok(
                "startProcess",
                json!({"command": "echo to it > $(tty)", "pty": true, "waitFor": "to it"}),
            ),
            "to it",
        );
    });
}

#[test]
fn with_namespaces_the_homes_files_are_absent_but_a_denial_still_says_what_to_grant() {
    // Outside /tmp, where a home usually is.
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut world = World::new();
    let file = |name: &str| home.path().join(name).to_str().unwrap().to_owned();
    world.write(&file(".toolrc"), "settings").write(&file("notes/f"), "notes");
    world.env("HOME", file(""));
    let mut client = world.client();
    let expected = if world.has_namespaces() { "No such file" } else { "Permission denied" };
    for name in [".toolrc", "notes/f"] {
        let command = format!("cat {}", file(name));
        let denial = client.shell(&command).err();
        has(&denial, expected);
        world.paste(denial);
        client.shell(&command).ok();
    }
}

#[test]
fn a_hint_comes_from_a_real_refusal_however_the_command_ends() {
    in_both_tiers(|world| {
        let mut client = world.write("../out/f", "").client();
        for (command, grant) in [
            ("cat ../out/f 2>&1 | tail -3", "read TOP/out/f"),
            ("(echo x > $OUT/f) 2> /dev/null; true", "write TOP/out/f"),
            ("perl -e 'mkdir \"$ENV{OUT}/d\" or die \"Permission denied\n\"'", "write TOP/out"),
        ] {
            let reply = client.call(
                "executeShell",
                json!({"command": command, "env": {"OUT": world.text("../out")}}),
            );
            assert_eq!(
                allow_lines(&reply.blocks().concat()),
                [world.allow_line(&format!("shell {grant}"))],
                "{command}"
            );
        }
        for text in [
            "permission denied: /api/users",
            "cannot create /etc/passwd: Permission denied",
            "could not resolve host",
        ] {
            lacks(client.shell(&format!("echo '{text}'; exit 1")).err(), "Denied:");
        }
        assert_eq!(world.run(&["audit", "--denied"]).lines().count(), 3);
    });
}

#[test]
fn killing_another_calls_process_points_to_stop_process() {
    at_every_level(|world| {
        let mut client = world.client();
        client.ok(
            "startProcess",
            json!({"command": "echo $$ > pid; echo up; sleep 400", "waitFor": "up"}),
        );
        has(client.shell("kill $(cat pid)").err(), "stopProcess");
        lacks(client.shell("true & wait; kill $!").err(), "Denied");
    });
}

#[test]
fn a_signal_reaches_a_command_that_waits_to_open_a_fifo() {
    // The handler's own reader lets the call succeed, if it starts again.
    let script = r#"use POSIX; mkfifo "f", 0600;
        my $handler = sub { sysopen R, "f", O_RDONLY | O_NONBLOCK };
        sigaction SIGALRM, POSIX::SigAction->new($handler, POSIX::SigSet->new, @ARGV ? SA_RESTART : 0);
        alarm 1; print POSIX::open("f", O_WRONLY) ? "opened" : "$!""#;
    in_both_tiers(|world| {
        let mut client = world.write("wait.pl", script).client();
        has(client.shell("perl wait.pl").ok(), "Interrupted system call");
        has(client.shell("perl wait.pl restart").ok(), "opened");
    });
}

#[test]
fn a_hook_that_needs_the_network_is_told_that_git_has_none() {
    let world = World::new();
    let hook =
        "#!/bin/sh\nperl -MSocket -e 'socket S, AF_INET, 1, 0 or die \"could not resolve host\n\"'";
    world.repository().write(".git/hooks/pre-commit", hook).chmod(".git/hooks/pre-commit", 0o755);
    has(world.write("f", "").client().err("gitCommit", json!({"message": "m"})), "have no network");
}

#[test]
fn a_long_command_goes_on_in_the_background_unless_it_has_a_timeout() {
    let world = World::new();
    let mut client = world.config("[shell]\nbackground_after = \"200ms\"").client();
    let command = "echo begun; until test -e go; do sleep 0.02; done; cat; echo ended";
    has(
        client.ok("executeShell", json!({"command": command, "stdin": "input ", "timeout": 0})),
        "id: p1",
    );
    let stopped = client
        .err("executeShell", json!({"command": "trap 'exit 0' TERM; sleep 400", "timeout": 0.4}));
    assert!(
        stopped.contains("Timed out after 0.4 s") && stopped.ends_with("exit code: 143"),
        "{stopped}"
    );
    world.write("go", "");
    has(
        client.ok("readProcessOutput", json!({"id": "p1", "waitFor": "ended"})),
        "begun\ninput ended",
    );
}

#[test]
fn unconfined_runs_one_command_that_the_user_has_read_and_only_over_stdio() {
    let world = World::new();
    let arguments =
        json!({"command": "cat ../out/f\n# hidden", "env": {"A": "1"}, "unconfined": true});
    world.write("../out/f", "outside");
    has(world.client().err("executeShell", arguments.clone()), "elicitation");
    has(world.daemon().call("", "executeShell", arguments.clone()).err(), "only over stdio");
    let mut client = Client::spawn(world.command(&[]));
    client.handshake("2025-11-25", json!({"elicitation": {}}));
    for (action, expected) in [("accept", "outside"), ("decline", "did not allow")] {
        let id = client.start("executeShell", arguments.clone());
        let asked = client.answer("elicitation/create", json!({"action": action, "content": {}}));
        ["cat ../out/f\\n# hidden", "A=1"]
            .iter()
            .for_each(|part| has(asked["message"].as_str().unwrap(), part));
        has(client.finish(id).blocks().concat(), expected);
    }
    client.shell("cat ../out/f").err();
    assert_eq!(world.run(&["audit"]).matches("UNCONFINED").count(), 1);
}

#[test]
fn a_long_unconfined_command_goes_on_in_the_background_but_takes_no_more_input() {
    let world = World::new();
    let mut client =
        Client::spawn(world.config("[shell]\nbackground_after = \"200ms\"").command(&[]));
    client.handshake("2025-11-25", json!({"elicitation": {}}));
    let id = client.start("executeShell", json!({"command": "sleep 400", "unconfined": true}));
    client.answer("elicitation/create", json!({"action": "accept", "content": {}}));
    has(client.finish(id).ok(), "id: p1");
    has(client.err("writeProcessInput", json!({"id": "p1", "input": "x"})), "closed");
}

#[test]
fn an_answer_counts_only_for_the_command_that_was_shown() {
    let world = World::new();
    let mut client = Client::spawn(world.command(&[]));
    let mut call = |command: &str, more: Value| {
        let mut params =
            json!({"name": "executeShell", "arguments": {"command": command, "unconfined": true}});
        params.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        client.request("tools/call", stateless(params, json!({"elicitation": {}})))["result"]
            .clone()
    };
    let state = call("true", json!({}))["requestState"].clone();
    let answer =
        json!({"requestState": state, "inputResponses": {"run-unconfined": {"action": "accept"}}});
    assert!(
        call("touch ../out/f", answer.clone())["requestState"].is_string()
            && !world.exists("../out/f")
    );
    has(call("true", answer).to_string(), "exit code: 0");
}

#[test]
fn deny_binds_commands_also_for_a_file_that_is_made_later() {
    in_both_tiers(|world| {
        let mut client = world.config("deny = [\"**/.env\"]").client();
        has(client.shell("echo x > .env").err(), "matches deny");
        world.write("app/.env", "SECRET");
        let denial = client.shell("cat app/.env").err();
        has(&denial, if world.has_namespaces() { "matches deny" } else { "no namespaces" });
        lacks(&denial, "SECRET");
    });
}

#[test]
fn a_commit_that_takes_in_a_denied_file_names_the_rule() {
    in_both_tiers(|world| {
        let mut client = world.config("deny = [\"**/*.key\"]").client();
        client.shell("git init -q").ok();
        world.write("keys/deploy.key", "SECRET");
        let denial = client.err("gitCommit", json!({"message": "all"}));
        has(&denial, if world.has_namespaces() { "matches deny" } else { "no namespaces" });
    });
}

#[test]
fn the_command_that_breaks_a_limit_is_stopped_and_the_others_go_on() {
    in_both_tiers(|world| {
        let mut client = world.config("[shell]\nmemory = \"60MB\"\ntasks = 12").client();
        client.ok("startProcess", json!({"command": "sleep 400"}));
        has(
            client.shell("perl -e '$a = q(x) x $ARGV[0]; sleep 400' 80000000").err(),
            "memory in [shell]",
        );
        let unmapped = format!(
            "perl -e '$name = q(m); open F, q(>&=), syscall {}, $name, 0; print F q(x) x 1e6 for 1..80; sleep 400'",
            libc::SYS_memfd_create
        );
        has(client.shell(&unmapped).err(), "memory in [shell]");
        let stopped = client.shell("for n in {1..15}; do sleep 400 & done; wait").err();
        has(&stopped, "tasks in [shell]");
        lacks(&stopped, "startProcess");
        has(client.ok("processStatus", json!({"id": "p1"})), "running");
    });
}

#[test]
fn no_hint_offers_a_whole_system_folder_for_one_new_file() {
    let world = World::new();
    for path in ["/usr/no-such-file", "/dev/no-such-file"] {
        let denial = world.client().shell(&format!("touch {path}")).err();
        assert_eq!(allow_lines(&denial), [world.allow_line(&format!("shell write {path}"))]);
    }
}

#[test]
fn an_error_that_a_command_only_prints_gets_no_hint() {
    in_both_tiers(|world| {
        let mut client = world.write("../out/f", "").client();
        for error in ["Permission denied", "No such file or directory"] {
            let command = format!("echo 'cat: {}: {error}'; exit 1", world.text("../out/f"));
            lacks(client.shell(&command).err(), "Denied");
        }
        for command in ["cat ../out/f", "echo > ../out/new"] {
            has(client.shell(command).err(), "combined-mcp allow");
        }
    });
}

#[test]
fn a_run_of_new_files_leaves_a_program_and_its_children_all_their_cores() {
    let script = r#"sub run { open F, ">$_[0]-$_" or die $! for 1..200 }
        sub cores { open S, "</proc/self/status"; print grep /^Cpus_allowed:/, <S> }
        run "a"; system "nproc"; run "b"; unless (fork) { open F, ">child"; cores; exit } wait; cores"#;
    in_both_tiers(|world| {
        let outside = world.write("run.pl", script).sh("perl run.pl; rm a-* b-*");
        assert_eq!(world.client().shell("perl run.pl").ok(), outside + "exit code: 0");
    });
}
