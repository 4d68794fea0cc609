//! `server import`, on settings as clients save them.

use crate::harness::*;

const TOKEN: &str = "ghp_0123456789abcdefTESTONLY";

/// What it printed, and the config that it made.
fn import(world: &World, file: &str, text: impl AsRef<[u8]>) -> (String, Value) {
    world.write(file, text);
    let printed = world.run(&["server", "import", "--no-start", file]);
    let config = fs::read_to_string(world.path(World::CONFIG)).unwrap_or_default();
    (printed, toml::from_str(&config).unwrap())
}

#[test]
fn claudes_servers_are_imported_and_the_skipped_ones_are_named() {
    let world = World::new();
    world.config("# Mine.\n[shell]\ntasks = 99 # on purpose\n");
    let settings = json!({
        "mcpServers": {
            "memory": {"command": "npx", "args": ["-y", "server-memory"], "env": {}},
            "My Files (work)": {"command": "cmd", "args": ["/c", "npx", "files", 8080], "disabled": true},
            "remote": {"type": "http", "url": "https://example.com/mcp?key=hunter2"},
            "boxed": {"command": "docker", "args": ["run", "-i", "image"]},
            "us": {"command": "/opt/bin/combined-mcp", "args": ["--stdio"]},
            "us again": {"command": "uvx", "args": ["combined-mcp@0.2.0", "--stdio"]},
            "broken": {"args": ["x"]},
        },
        "projects": {
            world.text(""): {"mcpServers": {"local": {"type": "stdio", "command": "uvx", "args": ["x"]}}},
            world.text("gone"): {"mcpServers": {"old": {"command": "x"}}},
        },
    });
    let (printed, config) = import(&world, "../home/.claude.json", settings.to_string());
    let servers = json!({
        "memory-server": {"command": ["npx", "-y", "server-memory"]},
        "My-Files-work": {"command": ["npx", "files", "8080"], "enabled": false},
    });
    assert_eq!(config["servers"], servers);
    assert_eq!(
        config["projects"][world.text("")]["servers"],
        json!({"local": {"command": ["uvx", "x"]}})
    );
    for line in [
        "Imported memory as memory-server.",
        "Skipped remote: it is a remote server",
        "Skipped boxed: it starts a container",
        "Skipped us: it is this server itself",
        "Skipped us again: it is this server itself",
        "Skipped broken: it has no command",
        "Skipped old: its project",
        "Imported 3 of 9",
    ] {
        has(&printed, line);
    }
    lacks(&printed, "hunter2");
    assert!(world.read(World::CONFIG).starts_with("# Mine.\n[shell]\ntasks = 99 # on purpose\n"));

    let (printed, again) = import(&world, "../home/.claude.json", settings.to_string());
    has(printed, "there is a server named memory-server already");
    assert_eq!(again, config);
}

#[test]
fn comments_and_variables_are_read_as_vs_code_and_cursor_do() {
    let mut world = World::new();
    world
        .env("LEVEL", "high")
        .write("tools/main.js", "")
        .write(".env", "# Local.\nexport FROM_FILE=\"a b\"\n");
    let servers = r#"{
        // Ours.
        "own": {
            "command": "node", /* for now */
            "args": ["${workspaceFolder}/tools/main.js", "--root=${workspaceFolder}", "${env:LEVEL}", "${UNSET:-low}",],
            "cwd": "${workspaceFolder}",
            "envFile": "${workspaceFolder}/.env",
            "env": {"ASKED": "${input:key}", "PASSED": "${env:OTHER}", "PORT": 1, "NONE": null, "URL": "http://x//y"},
        },
        "line": {"command": "npx -y 'some package'"},
        "needs": {"command": "x", "args": ["${input:folder}"]},
    }"#;
    let expected = json!({
        "own": {
            "command": ["node", world.text("tools/main.js"), "--root=$PROJECT", "high", "low"],
            "cwd": "$PROJECT",
            "env": {
                "FROM_FILE": "a b", "ASKED": {"from_env": "ASKED"}, "PASSED": {"from_env": "OTHER"},
                "PORT": "1", "URL": "http://x//y",
            },
        },
        "line": {"command": ["npx", "-y", "some package"]},
    });
    for (file, text) in [
        (".vscode/mcp.json", format!("{{\"inputs\": [], \"servers\": {servers}}}")),
        (
            ".vscode/settings.json",
            format!("\u{FEFF}{{\"mcp\": {{\"servers\": {servers}}},}}").replace('\n', "\r\n"),
        ),
        (".cursor/mcp.json", format!("// Cursor's.\n{{\"mcpServers\": {servers}}}")),
    ] {
        let (printed, config) = import(world.config(""), file, text);
        assert_eq!(config["servers"], expected, "{file}");
        has(printed, "Skipped needs: it needs ${input:folder}");
    }
}

#[test]
fn a_token_whose_hosts_are_known_becomes_a_secret_that_no_tool_can_read() {
    let world = World::new();
    let settings = json!({"mcpServers": {
        "github": {"command": "x", "env": {"GITHUB_PERSONAL_ACCESS_TOKEN": TOKEN}},
        "own": {"command": "x", "env": {"GITLAB_TOKEN": "${GL}", "GITLAB_API_URL": "https://git.example.com/api/v4"}},
        "other": {"command": "x", "env": {"ACME_API_KEY": "hunter2"}},
    }});
    let (printed, config) = import(&world, "../out/mcp.json", settings.to_string());
    let secret = &config["servers"]["github"]["secrets"]["GITHUB_PERSONAL_ACCESS_TOKEN"];
    assert_eq!(
        [&secret["hosts"], &config["servers"]["github"]["hosts"]],
        [&json!(["api.github.com"]); 2]
    );
    let own = json!({"GITLAB_TOKEN": {"from_env": "GL", "hosts": ["git.example.com"]}});
    assert_eq!(config["servers"]["own"]["secrets"], own);
    has(&printed, "ACME_API_KEY stays a variable");
    lacks(format!("{printed}{config}{}", world.run(&["server", "list"])), TOKEN);
    lacks(printed, "hunter2");

    let file = secret["from_file"].as_str().unwrap();
    assert_eq!((world.read(file).as_str(), world.mode(file)), (TOKEN, 0o600));
    let mut client = world.client_with(&["--allow", &world.text("../home")]);
    has(client.err("readFile", json!({"path": file})), "own files");
    lacks(client.shell(&format!("cat {file}")).err(), TOKEN);
    world.run(&["server", "remove", "github"]);
    assert!(!world.exists(file));
}

#[test]
fn an_imported_server_is_pinned_at_once_and_a_failing_one_stops_no_other() {
    let world = World::new();
    let script = world.server_script().text(World::SERVER);
    let settings = json!({"mcpServers": {
        "failing": {"command": "perl", "args": [script, "2025-11-25", "exit"]},
        "demo": {"command": "perl", "args": [script]},
    }});
    let printed =
        world.write("mcp.json", settings.to_string()).run(&["server", "import", "mcp.json"]);
    has(&printed, "no token is set");
    has(&printed, "now pinned");
    assert!(world.client().has_tool("echo"));
    assert_eq!(world.server_starts(), 1);
}

#[test]
fn a_file_that_is_no_clients_is_refused_without_quoting_it() {
    let world = World::new();
    for (text, cause) in [
        (format!("{{\"mcpServers\": {{\n\"a\": {TOKEN}"), "line 2"),
        ("{\"name\": \"app\"}".to_owned(), "neither mcpServers nor servers"),
        (String::new(), "neither mcpServers nor servers"),
        ("{\"mcpServers\": []}".to_owned(), "not an object"),
    ] {
        let error = world.write("a.json", text).fail(&["server", "import", "a.json"]);
        has(&error, cause);
        lacks(&error, TOKEN);
    }
    assert!(!world.exists(World::CONFIG));
}
