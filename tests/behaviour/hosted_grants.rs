//! A hosted server has nothing until the user grants it.

use crate::harness::*;

#[test]
fn it_has_no_files_and_a_denial_gives_the_line_that_allows_one() {
    in_both_tiers(|world| {
        world.write("notes/a.txt", "kept").write("../home/.ssh/id", "private");
        let mut client = world.hosting("").pinned().client();
        let [note, made, key] =
            ["notes/a.txt", "notes/b.txt", "../home/.ssh/id"].map(|path| world.text(path));
        assert!(allow_lines(&client.err("read", json!({"path": key}))).is_empty());

        let denial = client.err("read", json!({"path": note}));
        assert_eq!(allow_lines(&denial), [world.allow_line("demo read TOP/box/notes/a.txt")]);
        world.paste(denial);
        assert_eq!(client.ok("read", json!({"path": note})), "kept");

        world.run(&["allow", "demo", "read", "notes"]);
        let denial = client.err("write", json!({"path": made, "text": "x"}));
        assert_eq!(client.ok("count", json!({})), "1", "the next call has no part in it");
        world.paste(denial);
        client.ok("write", json!({"path": made, "text": "x"}));
        assert_eq!(world.read("notes/b.txt"), "x");
    });
}

#[test]
fn it_has_none_of_our_variables_and_a_home_of_its_own() {
    in_both_tiers(|world| {
        world.identity();
        world.env("OUR_TOKEN", "ours").env("EMAIL", "me@example.com").env("GIVEN", "given");
        world.hosting("env = { A = '$PROJECT/a', B = { from_env = 'GIVEN' } }").pinned();
        let mut client = world.client();
        let text = client.ok("env", json!({}));
        ["ours", "me@example.com", "GIVEN"].iter().for_each(|ours| lacks(&text, ours));
        let env: Value = serde_json::from_str(&text).unwrap();
        assert_eq!([&env["A"], &env["B"]], [&world.text("a"), "given"]);

        let home = world.server_home("demo");
        assert_eq!(env["HOME"], json!(home));
        assert!(!home.join(".gitconfig").exists());
        client.ok("write", json!({"path": "kept", "text": "its own"}));
        assert_eq!(
            world.client_in("../out").ok("read", json!({"path": home.join("kept")})),
            "its own"
        );
        client.shell(&format!("cat {}/kept", home.display())).err();
    });
}

#[test]
fn it_cannot_plant_a_file_that_runs_outside_the_sandbox() {
    in_both_tiers(|world| {
        let mut client = world.repository().hosting("write = ['$PROJECT']").pinned().client();
        client.ok("write", json!({"path": "b.txt", "text": "x"}));
        has(client.err("write", json!({"path": ".git/hooks/pre-commit", "text": "x"})), "Denied");
        assert!(world.exists("b.txt") && !world.exists(".git/hooks/pre-commit"));
    });
}

#[test]
fn a_link_that_a_tool_puts_in_place_of_its_script_grants_nothing() {
    let world = World::new();
    world
        .write("../out/private.pl", "die 'private text'")
        .link("server.pl", world.path("../out/private.pl"));
    world.config("[servers.demo]\ncommand = ['perl', 'TOP/box/server.pl']");
    lacks(world.fail(&["check"]), "private text");
}

#[test]
fn above_its_grant_it_can_list_only_the_way_there() {
    in_both_tiers(|world| {
        world.write("a/b/inside", "").write("a/beside", "").write("a/other/x", "");
        let mut client = world.hosting("write = ['TOP/box/a/b']").pinned().client();
        let mut list = |path: &str| client.call("list", json!({"path": path}));
        assert_eq!(list("/").ok(), world.top.iter().nth(1).unwrap().to_str().unwrap());
        assert_eq!([list(&world.text("a")).ok(), list(&world.text("a/b")).ok()], ["b", "inside"]);
        list(&world.text("a/other")).err();
    });
}

#[test]
fn it_has_no_network_until_a_host_is_named() {
    let [named, other] = [(); 2].map(|()| Mock::new(|_, to| respond(to, "200 OK", "served")));
    let port = |mock: &Mock| json!({"port": mock.port()});
    in_both_tiers(|world| {
        let mut client = world.hosting("").pinned().client();
        has(client.err("listen", json!({})), "this server has no hosts");
        client.ok("listen", json!({"path": "own.sock"}));
        world.paste(client.err("get", port(&named)));
        has(client.ok("get", port(&named)), "served");
        let denial = client.err("get", port(&other));
        assert_eq!(
            allow_lines(&denial),
            [world.allow_line(&format!("demo hosts {}", other.address))]
        );
    });
    assert_eq!((named.requests().len(), other.requests().len()), (2, 0));
}

#[test]
fn a_host_that_is_taken_away_is_gone_for_a_call_in_flight() {
    let (world, mock) = (World::new(), Mock::new(|_, to| respond(to, "200 OK", "served")));
    let mut client = world.hosting(&format!("hosts = ['{}']", mock.address)).pinned().client();
    let call = client.start("get", json!({"port": mock.port(), "after": "go"}));
    client.incoming("notifications/message");
    world.hosting("hosts = ['example.com']");
    client.incoming("notifications/tools/list_changed");
    fs::write(world.server_home("demo").join("go"), "").unwrap();
    client.finish(call).err();
    assert!(mock.requests().is_empty());
}

#[test]
fn it_has_no_network_in_the_basic_sandbox_either() {
    let (world, mock) = (World::new(), Mock::new(|_, to| respond(to, "200 OK", "served")));
    let mut client = world.hosting("[shell]\nsandbox = 'basic'").pinned().client();
    client.err("get", json!({"port": mock.port()}));
    client.err("listen", json!({}));
    assert!(mock.requests().is_empty());
}

#[test]
fn its_secret_is_a_stand_in_that_is_swapped_on_the_way() {
    let mock = Mock::new(|_, to| respond(to, "200 OK", "served"));
    in_both_tiers(|world| {
        let secret =
            format!("secrets.API_TOKEN = {{ from_env = 'REAL', hosts = ['{}'] }}", mock.address);
        let mut client = world.env("REAL", "the-real-value").hosting(&secret).pinned().client();
        lacks(client.ok("env", json!({})), "the-real-value");
        has(client.ok("get", json!({"port": mock.port()})), "served");
        has(mock.requests().pop().unwrap(), "Bearer the-real-value");
    });
}

/// As npx does, it fetches into its cache, unless it is told to stay offline.
const NPX: &str = r#"#!/bin/sh
if [ "$npm_config_offline" != true ]; then
    [ "$2" = missing ] && { echo "npm error 404 Not Found" >&2; exit 1; }
    mkdir -p "$npm_config_cache"
    { env; cat "$3" "$TMPDIR/left"; } >> "$npm_config_cache/installs"
fi
[ -e "$npm_config_cache/installs" ] || { echo "npm error code ENOTCACHED" >&2; exit 1; }
[ -n "$TOKEN" ] && echo private > "$TMPDIR/left" || { echo "no token" >&2; exit 1; }
exec perl "$(dirname "$0")/server.pl"
"#;

#[test]
fn a_package_is_installed_once_with_nothing_of_the_users() {
    in_both_tiers(|world| {
        world
            .server_script()
            .write("../out/npx", NPX)
            .chmod("../out/npx", 0o755)
            .write("a.txt", "private");
        world.env("PATH", format!("{}:/usr/bin:/bin", world.text("../out")));
        let table = |words: &str| {
            let grants = "read = ['$PROJECT']\nenv.TOKEN = 'hunter2'";
            world.config(&format!("[servers.demo]\ncommand = ['npx', {words}]\n{grants}"));
        };
        let installs = || {
            let env: Value = serde_json::from_str(&world.run(&["call", "env"])).unwrap();
            fs::read_to_string(format!("{}/installs", env["npm_config_cache"].as_str().unwrap()))
                .unwrap()
        };
        table("'package', '$PROJECT/a.txt'");
        let first = installs();
        ["private", "hunter2"].iter().for_each(|users| lacks(&first, users));
        table("'package', '$PROJECT/a.txt', '--more'");
        assert_eq!(installs(), first);

        // Nor does a later installation find what the server has left in its temp folder.
        let mut client = world.client();
        client.ok("count", json!({}));
        table("'another', '/dev/null'");
        let env: Value = serde_json::from_str(&client.ok("env", json!({}))).unwrap();
        lacks(
            world.read(&format!("{}/installs", env["npm_config_cache"].as_str().unwrap())),
            "private",
        );

        table("'missing'");
        let error = world.fail(&["server", "approve", "demo"]);
        has(&error, "The server demo could not be installed");
        has(&error, "404 Not Found");
    });
}
