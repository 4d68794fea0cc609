use crate::harness::*;

#[test]
fn ignore_rules_apply_are_reported_and_can_be_lifted() {
    let world = World::new();
    let mut client = world
        .write(".gitignore", "\u{FEFF}out/\r\n")
        .write("out/a.js", "tok")
        .write("src/a.js", "tok")
        .client();
    let found = client.ok("searchFiles", json!({"pattern": "tok", "include": "*.js"}));
    assert_eq!(found, "src/a.js:1:tok\n[Ignore rules skipped 1 path; noIgnore includes them.]\n");
    assert_eq!(
        client.ok("searchFiles", json!({"pattern": "tok", "noIgnore": true})),
        "out/a.js:1:tok\nsrc/a.js:1:tok\n"
    );
    assert_eq!(
        client.ok("searchFiles", json!({"pattern": "tok", "path": "out"})),
        "out/a.js:1:tok\n"
    );
}

#[test]
fn the_files_found_are_those_that_git_sees() {
    let world = World::new();
    world
        .repository()
        .write(".gitignore", "*.log\n/top\n!keep.log\nsrc/gen/**\n")
        .write("src/.gitignore", "!b.log\nlocal\n");
    world.write(".git/info/exclude", "mine\n").write("../home/.config/git/ignore", "*.swp\n");
    for name in [
        "a.log",
        "keep.log",
        "top",
        "src/top",
        "src/b.log",
        "src/c.log",
        "src/local",
        "local",
        "src/gen/x",
        "src/mine",
        "src/a.swp",
    ] {
        world.write(name, "");
    }
    let mut client = world.client();
    for folder in [".", "src"] {
        let found = client.ok("findFiles", json!({"pattern": "*", "path": folder}));
        let found: String = found
            .lines()
            .filter(|line| !line.starts_with('['))
            .map(|line| format!("{line}\n"))
            .collect();
        assert_eq!(
            found,
            world.sh(&format!("git ls-files -co --exclude-standard {folder} | LC_ALL=C sort"))
        );
    }
}

#[test]
fn dotfiles_are_found_and_git_stays_out() {
    let world = World::new();
    let mut client = world.write(".ci/job.yml", "tok").write(".git/x.yml", "tok").client();
    assert_eq!(client.ok("findFiles", json!({"pattern": ".ci/*.yml"})), ".ci/job.yml\n");
    assert_eq!(
        client.ok("searchFiles", json!({"pattern": "tok", "noIgnore": true, "filesOnly": true})),
        ".ci/job.yml\n"
    );
}

#[test]
fn globs_are_anchored_at_the_path() {
    let world = World::new();
    for name in ["p/lib/a.js", "p/lib/x/b.js", "p/lib/c.ts", "p/other/lib/d.js", "p/lib/a.json"] {
        world.write(name, "");
    }
    let mut client = world.client();
    let mut find = |pattern: &str, exclude: &[&str]| {
        client.ok("findFiles", json!({"pattern": pattern, "path": "p", "exclude": exclude}))
    };
    assert_eq!(find("lib/**/*.js", &[]), "p/lib/a.js\np/lib/x/b.js\n");
    assert_eq!(find("./lib/*.{js,ts}", &[]), "p/lib/a.js\np/lib/c.ts\n");
    assert_eq!(find(&world.text("p/lib/*.ts"), &[]), "p/lib/c.ts\n");
    assert_eq!(find("*.js", &["x", "other/"]), "p/lib/a.js\n");
    assert_eq!(find("a.j", &[]), "No files match.\n");
    has(client.err("findFiles", json!({"pattern": "[a"})), "unclosed");
}

#[test]
fn a_walk_of_a_large_awkward_tree_ends_and_says_what_it_left_out() {
    let world = World::unprivileged();
    world.link("loop", ".").write("locked/f", "tok").write("seed", "tok");
    let mut client = world.client();
    world.chmod("locked", 0);
    for folder in 0..100 {
        let seed = world.write(&format!("d{folder}/0"), "tok").path(&format!("d{folder}/0"));
        (1..1000).for_each(|n| fs::hard_link(&seed, seed.with_file_name(n.to_string())).unwrap());
    }
    let found = client.ok("findFiles", json!({"pattern": "*", "limit": 3}));
    has(&found, "d0/0\nd0/1\nd0/10\n[The first 3 of 100002.");
    has(&found, "[Partial: skipped 1 unreadable path, such as locked/]");
    has(
        client.ok("searchFiles", json!({"pattern": "tok", "limit": 2})),
        "d0/0:1:tok\nd0/1:1:tok\n[There are more than 2.",
    );
    world.chmod("locked", 0o700);
}

#[test]
fn a_search_that_runs_out_of_time_says_that_it_is_partial() {
    let world = World::new();
    world
        .config("[plugins.fs]\ntimeout = \"2s\"")
        .write("a", "x\n")
        .write("b", "é ".repeat(20_000).replace(' ', "word \n").repeat(8));
    (0..20_000).for_each(|n| fs::hard_link(world.path("b"), world.path(&format!("b{n}"))).unwrap());
    let found = world.client().ok("searchFiles", json!({"pattern": r"^x$|\b\w{9}\b"}));
    has(&found, "a:1:x\n");
    has(&found, "too large to finish in time");
}

#[test]
fn a_backtracking_pattern_is_no_trouble() {
    let world = World::new();
    let mut client = world.write("f", "x".repeat(60)).client();
    assert_eq!(client.ok("searchFiles", json!({"pattern": "(x+x+)+y"})), "No matches.\n");
    has(client.err("searchFiles", json!({"pattern": "f("})), "literal");
    assert_eq!(client.request("ping", json!({}))["result"], json!({}));
}

#[test]
fn a_very_long_line_is_cut_to_a_window_round_the_match() {
    let world = World::new();
    let half = "é".repeat(500_000);
    let found = world
        .write("f", format!("{half}tok{half}"))
        .client()
        .ok("searchFiles", json!({"pattern": "tok"}));
    assert!(
        found.len() < 400
            && found.starts_with("f:1:…é")
            && found.contains("étoké")
            && found.ends_with("é…\n"),
        "{found}"
    );
}

#[test]
fn options_shape_the_matches() {
    let world = World::new();
    world
        .write("f", "a\r\nTok(\r\nb\r\nc\r\nd\r\ntok\r\n")
        .write("binary", "tok\0")
        .write("wide", b"\xFF\xFEt\0o\0k\0");
    let mut client = world.client();
    assert_eq!(client.ok("searchFiles", json!({"pattern": "^tok$"})), "f:6:tok\nwide:1:tok\n");
    assert_eq!(
        client.ok("searchFiles", json!({"pattern": "tok(", "literal": true, "ignoreCase": true})),
        "f:2:Tok(\n"
    );
    let around = client.ok("searchFiles", json!({"pattern": "(?i)tok", "path": "f", "context": 1}));
    assert_eq!(around, "f-1-a\nf:2:Tok(\nf-3-b\n--\nf-5-d\nf:6:tok\n");
}

#[test]
fn a_long_result_pages_even_across_servers_until_it_changes() {
    let world = World::new();
    world.write("f", "tok\n".repeat(150));
    let mut arguments = json!({"pattern": "tok", "maxBytes": 500});
    let pages = world.client().pages("searchFiles", arguments.clone());
    assert_eq!(pages.concat(), (1..=150).map(|n| format!("f:{n}:tok\n")).collect::<String>());
    arguments["cursor"] = world.client().call("searchFiles", arguments.clone()).cursor().into();
    assert_eq!(world.client().call("searchFiles", arguments.clone()).blocks()[0], pages[1]);
    has(world.write("a", "tok").client().err("searchFiles", arguments), "has changed");
}

#[test]
fn a_log_with_a_zero_byte_is_not_cut_short_in_silence() {
    let world = World::new();
    let mut client =
        world.write("log", format!("tok\n{}\0\ntok\n", "text\n".repeat(80_000))).client();
    has(client.ok("searchFiles", json!({"pattern": "tok"})), "unreadable path, such as log");
    assert_eq!(
        client.ok("searchFiles", json!({"pattern": "tok", "path": "log"})),
        "log:1:tok\nlog:80003:tok\n"
    );
}
