use crate::harness::*;

fn records(world: &World, flags: &[&str]) -> Vec<Value> {
    world
        .run(&[&["audit", "--json"], flags].concat())
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn calls_and_refusals_are_recorded_without_contents_or_secrets() {
    let world = World::new();
    let (token, daemon) = (world.token(&["laptop"]), world.daemon());
    daemon.call(&token, "writeFile", json!({"path": "f", "content": "SECRET"})).ok();
    daemon
        .call(
            &token,
            "executeShell",
            json!({"command": "API_TOKEN=SECRET cat f", "env": {"A": "SECRET"}, "stdin": "SECRET"}),
        )
        .ok();
    daemon.call(&token, "storeValue", json!({"key": "k", "value": "SECRET"})).ok();
    daemon.call(&token, "readFile", json!({"path": "../out/f"})).err();
    daemon
        .call(
            &token,
            "fetchUrl",
            json!({"url": format!("http://me:SECRET@{}/SECRET?SECRET", daemon.address())}),
        )
        .err();
    assert_eq!(daemon.get("/sse?token=SECRET", &[]).status, 401);

    lacks(world.read(World::AUDIT), "SECRET");
    let all = records(&world, &[]);
    let fields =
        |name| all.iter().map(|record| record[name].as_str().unwrap_or("-")).collect::<Vec<_>>();
    assert_eq!(
        fields("tool"),
        ["writeFile", "executeShell", "storeValue", "readFile", "fetchUrl", "GET /sse"]
    );
    assert_eq!(fields("outcome"), ["ok", "ok", "ok", "denied", "denied", "denied"]);
    assert_eq!(
        fields("subject"),
        ["f", "API_TOKEN=[redacted] cat f", "k", "../out/f", &daemon.url, "-"]
    );
    assert!(
        fields("caller")[0].starts_with("laptop#")
            && fields("digest")[0].len() == 64
            && all[0]["ms"].is_number()
    );
    assert_eq!((records(&world, &["--denied"]).len(), world.mode(World::AUDIT)), (3, 0o600));
}

#[test]
fn a_cancelled_call_is_recorded_and_control_characters_are_escaped() {
    let world = World::new();
    let mut client = world.client();
    let id = client.start(
        "executeShell",
        json!({"command": "touch started; sleep 400 # \u{1b}[2J\u{9b}\u{202e}\nforged"}),
    );
    eventually("it started", || world.exists("started"));
    client.cancel(id);
    eventually("it was recorded", || world.run(&["audit"]).contains("cancelled"));
    for shown in [world.run(&["audit"]), world.run(&["audit", "--json"])] {
        assert!(!shown.trim_end().contains(['\u{1b}', '\u{9b}', '\u{202e}', '\n']), "{shown:?}");
    }
}

#[test]
fn two_servers_rotate_one_log_and_follow_misses_nothing() {
    let world = World::new();
    world.config("[server.limits]\naudit_log = 10000");
    let mut follower = world
        .command(&["audit", "--follow"])
        .stdout(fs::File::create(world.path("../out/seen")).unwrap())
        .spawn()
        .unwrap();
    let mut clients = [world.client(), world.client()];
    let ids: Vec<_> = (0..300).map(|n| clients[n % 2].start("processStatus", json!({}))).collect();
    ids.into_iter().enumerate().for_each(|(n, id)| _ = clients[n % 2].finish(id).ok());
    assert!(
        world.exists(&format!("{}.2", World::AUDIT)) && world.bytes(World::AUDIT).len() < 11_000
    );
    assert_eq!(records(&world, &[]).len(), 300);
    eventually("the follower saw them all", || world.read("../out/seen").lines().count() == 300);
    follower.kill().and_then(|()| follower.wait()).unwrap();
}
