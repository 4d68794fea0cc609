use crate::harness::*;

#[test]
fn tokens_are_created_listed_and_revoked_and_never_stored() {
    let world = World::new();
    let tokens = world.token(&[
        "my laptop",
        "--count",
        "3",
        "--ttl",
        "30d",
        "--scope",
        "fs:read",
        "--scope",
        "git",
    ]);
    let tokens: Vec<_> = tokens.lines().collect();
    assert_eq!((tokens.len(), world.mode(World::TOKENS)), (3, 0o600));
    let (stored, listed) = (world.read(World::TOKENS), world.run(&["token", "list"]));
    tokens.iter().for_each(|token| lacks(format!("{stored}{listed}"), &token[5..]));
    has(&stored, "\"version\": 1");
    assert_eq!(listed.matches("fs:read git").count(), 3);
    has(world.run(&["token", "revoke", tokens[0]]), "1 token.");
    has(world.run(&["token", "revoke", "my laptop"]), "2 tokens.");
    has(world.fail(&["token", "revoke", "my laptop"]), "no token");
    for bad in [["--ttl", "soon"], ["--ttl", "0s"], ["--count", "0"], ["--scope", "fs:write"]] {
        has(world.fail(&[&["token", "create", "--name", "n"], &bad[..]].concat()), &bad[0][2..]);
    }
}

#[test]
fn commands_that_run_at_once_lose_no_token() {
    let world = World::new();
    std::thread::scope(|scope| (0..16).for_each(|_| _ = scope.spawn(|| world.token(&["n"]))));
    assert_eq!(world.run(&["token", "list"]).lines().count(), 17);
}

#[test]
fn the_first_token_turns_auth_on_in_a_running_daemon() {
    let world = World::new();
    let mut daemon = world.daemon();
    let events = daemon.events("");
    let token = world.token(&["n"]);
    assert_eq!((daemon.status(""), daemon.status(&token)), (401, 200));
    events.stream.text();
    let altered =
        format!("{}{}", &token[..token.len() - 1], if token.ends_with('0') { 1 } else { 0 });
    has(
        daemon.stateless(&altered, "tools/list", json!({})).header("www-authenticate"),
        "Bearer realm=\"combined-mcp\", error=\"invalid_token\"",
    );
    assert_eq!(
        daemon.get(&format!("/mcp?token={token}"), &[]).status,
        401,
        "only /sse takes it there"
    );
    assert_eq!(
        (daemon.get("/sse?token=x", &[]).status, daemon.get("/healthz", &[]).status),
        (401, 200)
    );
    daemon
        .events(&format!("?token={token}"))
        .call("executeShell", json!({"command": format!("echo {token}")}))
        .ok();
    lacks(daemon.log() + &world.read(World::AUDIT), &token[5..25]);
}

#[test]
fn auth_stays_on_whatever_becomes_of_the_tokens() {
    let endings: [fn(&World); 5] = [
        |world| _ = world.run(&["token", "revoke", "n"]),
        |world| _ = world.write(World::TOKENS, "{"),
        |world| {
            _ = world.write(
                World::TOKENS,
                world.read(World::TOKENS).replace("\"version\": 1", "\"version\": 2"),
            )
        },
        |world| _ = world.chmod(World::TOKENS, 0o666),
        |world| fs::remove_file(world.path(World::TOKENS)).unwrap(),
    ];
    for end in endings {
        let world = World::new();
        let (token, running) = (world.token(&["n"]), world.daemon());
        assert_eq!(running.status(&token), 200);
        end(&world);
        for daemon in [running, world.daemon()] {
            assert_eq!((daemon.status(&token), daemon.status("")), (401, 401));
        }
    }
}

#[test]
fn a_damaged_file_is_not_overwritten_and_a_resaved_one_works() {
    let world = World::new();
    let (token, daemon) = (world.token(&["é"]), world.daemon());
    let good = world.read(World::TOKENS);
    has(world.write(World::TOKENS, "{").fail(&["token", "create", "--name", "n"]), "tokens.json");
    assert_eq!((world.read(World::TOKENS), daemon.status(&token)), ("{".into(), 401));
    world.write(World::TOKENS, format!("\u{FEFF}{}", good.replace('\n', "\r\n")));
    assert_eq!(daemon.status(&token), 200);
}

#[test]
fn tokens_work_again_once_their_folder_is_private() {
    let world = World::new();
    let (token, folder) = (world.token(&["n"]), "../home/.config/combined-mcp");
    let daemon = world.chmod(folder, 0o777).daemon();
    assert_eq!(daemon.status(&token), 401);
    world.chmod(folder, 0o700);
    eventually("it was accepted", || daemon.status(&token) == 200);
}

#[test]
fn expiry_and_revocation_end_streams_and_processes() {
    let world = World::new();
    let daemon = world.daemon();
    for (flags, revokes) in [(&["n", "--ttl", "3s"][..], false), (&["n"], true)] {
        let token = world.token(flags);
        let bearer = format!("Bearer {token}");
        let session = daemon.session(&[("authorization", &bearer)]);
        let streams = [
            daemon.get("/mcp", &[("authorization", &bearer), ("mcp-session-id", &session)]),
            daemon.get("/sse", &[("authorization", &bearer)]),
        ];
        daemon
            .call(
                &token,
                "startProcess",
                json!({"command": "echo $$ > pid; echo up; sleep 400", "waitFor": "up"}),
            )
            .ok();
        if revokes {
            world.run(&["token", "revoke", &token]);
        }
        for stream in streams {
            assert_eq!(stream.status, 200);
            stream.text();
        }
        assert_eq!(daemon.status(&token), 401);
        eventually("its process was stopped", || !world.is_alive(&world.read("pid")));
    }
}

#[test]
fn the_variable_forces_auth_on_or_off() {
    let mut world = World::new();
    assert_eq!(world.env("MCP_REQUIRE_AUTH", "1").daemon().status(""), 401);
    world.token(&["n"]);
    let daemon = world.env("MCP_REQUIRE_AUTH", "0").daemon();
    assert_eq!(
        daemon.post(&[("x-forwarded-for", "x")], initialize("2025-11-25", json!({}))).status,
        200
    );
    has(world.env("MCP_REQUIRE_AUTH", "maybe").fail(&["check"]), "MCP_REQUIRE_AUTH=maybe");
}

#[test]
fn a_caller_sees_and_calls_only_its_scopes() {
    let world = World::new();
    let token =
        world.plugin("conformance").token(&["n", "--scope", "fs:read", "--scope", "memory"]);
    let daemon = world.daemon();
    let list = |method| daemon.stateless(&token, method, json!({})).message()["result"].clone();
    let tools = list("tools/list");
    let names: Vec<_> = tools["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .collect();
    assert_eq!(
        names.join(" "),
        "readFile readDocument listDirectory searchFiles findFiles storeValue getValue deleteValue searchValues listChanges"
    );
    assert_eq!(
        (&list("prompts/list")["prompts"], &list("resources/list")["resources"]),
        (&json!([]), &json!([]))
    );
    has(daemon.call(&token, "writeFile", json!({"path": "f", "content": ""})).err(), "scope fs.");
    has(daemon.call(&token, "executeShell", json!({"command": "touch f"})).err(), "scope shell");
    assert!(daemon.stateless(&token, "prompts/get", json!({"name": "test_simple_prompt"})).message()["error"].is_object());
    assert!(!world.exists("f"));
}

#[test]
fn sessions_and_processes_belong_to_their_caller() {
    let world = World::new();
    let (mine, theirs, daemon) = (world.token(&["same"]), world.token(&["same"]), world.daemon());
    let (my_bearer, their_bearer) = (format!("Bearer {mine}"), format!("Bearer {theirs}"));
    let (session, ping) =
        (daemon.session(&[("authorization", &my_bearer)]), request(1, "ping", json!({})));
    assert_eq!(
        daemon
            .post(&[("authorization", &their_bearer), ("mcp-session-id", &session)], &ping)
            .status,
        404
    );
    let events = daemon.events(&format!("?token={mine}"));
    assert_eq!(
        Response::to(
            "POST",
            &events.endpoint,
            &[("authorization", &their_bearer)],
            &ping.to_string()
        )
        .status,
        404
    );
    daemon.call(&mine, "startProcess", json!({"command": "sleep 400"})).ok();
    assert_eq!(daemon.call(&theirs, "processStatus", json!({})).ok(), "No processes.");
    has(daemon.call(&theirs, "stopProcess", json!({"id": "p1"})).err(), "no process");
    has(daemon.call(&mine, "processStatus", json!({})).ok(), "p1: running");
}
