use crate::harness::*;

#[test]
fn history_shows_and_restores_nothing_that_is_denied_now() {
    let world = World::new();
    let mut client = world.write(".env", "SECRET=1\n").write("a", "one\n").client();
    client.shell("rm .e* a").ok();
    client.shell("echo SECRET=2 | tee .e\"\"nv; rm -f x").ok();
    world.sh("rm .env");
    world.config("deny = ['**/.env']");
    assert_eq!(client.steps(), [1]);
    for arguments in [json!({}), json!({"step": 1}), json!({"path": ".env"})] {
        let listed = client.ok("listChanges", arguments);
        lacks(&listed, ".env");
        lacks(&listed, "SECRET");
    }
    has(client.err("listChanges", json!({"step": 2})), "no step 2");
    has(client.ok("undo", json!({"force": true})), "no grant lets you write them: 1");
    assert!(world.exists("a") && !world.exists(".env"));
    has(client.err("undo", json!({})), "no step to undo");
    has(world.run(&["history", "1"]), "-SECRET=1");
    world.run(&["undo", "1"]);
    assert_eq!(world.read(".env"), "SECRET=1\n");
}

#[test]
fn a_folder_that_has_become_read_only_is_shown_but_not_restored() {
    let world = World::new();
    let mut client = world.write("d/a", "one\n").client();
    client.shell("rm d/a").ok();
    world.config("[plugins.fs]\nread = ['TOP/box/d']\n[shell]\nread = ['TOP/box/d']");
    has(client.ok("listChanges", json!({"step": 1})), "-one");
    has(client.err("undo", json!({})), "no grant");
    assert!(!world.exists("d/a"));
}

#[test]
fn a_token_reaches_through_history_only_what_its_scopes_reach() {
    let world = World::new();
    world.repository();
    let token = |scope| world.token(&[scope, "--scope", scope]);
    let [shell, files, reader, web, watcher] =
        ["shell", "fs", "fs:read", "web", "shell:read"].map(token);
    let daemon = world.daemon();
    daemon
        .call(&shell, "executeShell", json!({"command": "rm a.txt; git branch secret-plan"}))
        .ok();
    let diff = daemon.call(&reader, "listChanges", json!({"step": 1})).ok();
    has(&diff, "-one");
    lacks(&diff, "git branch");
    has(daemon.call(&reader, "undo", json!({"step": 1})).err(), "scope");
    for blind in [web, watcher] {
        has(daemon.call(&blind, "listChanges", json!({})).err(), "scope");
    }
    has(daemon.call(&files, "undo", json!({})).err(), "no step to undo");
    has(daemon.call(&files, "undo", json!({"step": 1})).ok(), "no grant");
    assert!(world.exists("a.txt") && world.exists(".git/refs/heads/secret-plan"));
    daemon.call(&shell, "undo", json!({})).ok();
    assert!(!world.exists(".git/refs/heads/secret-plan"));
    assert!(!world.client_with(&["--read-only"]).has_tool("undo"));
}

#[test]
fn an_undo_plants_nothing() {
    let config = "printf '[core]\\nfsmonitor = true\\n' > d/config";
    let hook = "mkdir d/hooks; echo true > d/hooks/pre-commit";
    let layout = "mkdir d/objects d/refs; echo 'ref: refs/heads/main' > d/HEAD";
    // Each is harmless in its turn, and the undo of the second would bring the first and third together.
    for steps in [
        [config, "rm d/config", layout],
        [hook, "rm -r d/hooks", layout],
        [layout, "rmdir d/objects", config],
        [layout, "rmdir d/objects", hook],
    ] {
        let world = World::new();
        let mut client = world.write("d/a", "").client();
        steps.iter().for_each(|script| drop(client.shell(script).ok()));
        let before = world.tree("");
        has(client.err("undo", json!({"step": 2, "force": true})), "could start programs");
        has(world.fail(&["undo", "2", "--force"]), "could start programs");
        world.assert_tree("", &before);
    }
}

#[test]
fn a_guarded_file_comes_back_only_as_the_user_had_it() {
    let world = World::new();
    let hook = ".git/hooks/pre-commit";
    let mut client = world.repository().write(hook, "user\n").client();
    client.shell(&format!("mv {hook} moved")).ok();
    client.shell("echo agent > moved").ok();
    client.ok("undo", json!({"step": 1, "force": true}));
    assert_eq!(world.read(hook), "user\n");

    client.shell(&format!("rm {hook}")).ok();
    world.write(hook, "safer\n");
    has(client.err("undo", json!({"force": true})), "Only `combined-mcp undo --force`");
    assert_eq!(world.read(hook), "safer\n");
    world.run(&["undo", "--force"]);
    assert_eq!(world.read(hook), "user\n");
}

#[test]
fn no_tool_writes_where_an_undo_makes_its_files_ready() {
    let world = World::new();
    let staged = ".combined-mcp.undo-1/0";
    let mut client = world.write(staged, "ready").write("a", "").client();
    client.err("writeFile", json!({"path": staged, "content": ""}));
    for script in ["echo x >> .comb*/0", "mv a .comb*/0", "ln .comb*/0 b"] {
        has(client.shell(script).err(), "belongs to an undo");
    }
    assert_eq!(world.read(staged), "ready");
}

#[test]
fn a_link_in_a_folders_place_leads_no_undo_out_of_the_project() {
    let world = World::new();
    let mut client = world.write("d/a", "one").client();
    client.shell("rm d/a").ok();
    client.shell("rmdir d; ln -s ../out d").ok();
    has(client.err("undo", json!({"step": 1})), "\n    d\n");
    client.ok("undo", json!({"step": 1, "force": true}));
    assert!(world.tree("../out").is_empty() && world.read("d/a") == "one");
}

#[test]
fn no_tool_reaches_the_history_itself() {
    let world = World::new();
    let mut client =
        world.write("a", "SECRET").client_with(&["--allow", ".", "--allow", "../home"]);
    client.ok("deleteFile", json!({"path": "a"}));
    assert_eq!(client.steps(), [1]);
    let folder = world.text(World::HISTORY);
    client.err("listDirectory", json!({"path": folder}));
    client.err("deleteFile", json!({"path": folder, "recursive": true}));
    lacks(client.shell(&format!("cat {folder}/contents/*; rm -rf {folder}")).err(), "SECRET");
    client.undo();
    assert_eq!(world.read("a"), "SECRET");
}
