//! The memory tools. Like the other `memory` tests, these run on PostgreSQL too.

use crate::harness::*;
use proptest::prelude::*;

fn store(client: &mut Client, key: &str, value: Value) {
    client.ok("storeValue", json!({"key": key, "value": value}));
}

#[test]
fn any_json_value_comes_back_in_a_later_server() {
    let world = World::new();
    let values = [
        json!({"b": [1, 0.1, null], "a": {}}),
        json!(null),
        json!(u64::MAX),
        json!(false),
        json!("42"),
        json!(""),
    ];
    let mut client = world.client();
    values
        .iter()
        .enumerate()
        .for_each(|(n, value)| store(&mut client, &format!("k{n}"), value.clone()));
    store(&mut client, "note", json!("plain\n\"text\""));
    let mut client = world.client();
    for (n, value) in values.iter().enumerate() {
        assert_eq!(client.ok("getValue", json!({"key": format!("k{n}")})), value.to_string());
    }
    assert_eq!(client.ok("getValue", json!({"key": "note"})), "plain\n\"text\"");
    assert_eq!(world.exists(World::STORE), !is_on_postgres());
}

#[test]
fn a_missing_key_names_near_ones() {
    let world = World::new();
    let mut client = world.client();
    ["build/command", "unrelated"].iter().for_each(|key| store(&mut client, key, json!(1)));
    assert!(
        client.err("getValue", json!({"key": "biuld/command"})).ends_with("Near it: build/command")
    );
    client.ok("deleteValue", json!({"key": "build/command"}));
    has(client.err("deleteValue", json!({"key": "build/command"})), "Nothing is stored");
}

#[test]
fn search_ranks_by_words_and_follows_changes() {
    let world = World::new();
    let mut client = world.client();
    for (key, value) in [
        ("how/test", json!("run tests with pytest -q")),
        ("how/lint", json!({"note": "first\nlint the tests"})),
        ("city", json!("東京タワー café")),
    ] {
        store(&mut client, key, value);
    }
    let mut search = |arguments| client.ok("searchValues", arguments);
    assert_eq!(search(json!({"query": "pytest tests"})), "how/test: run tests with pytest -q\n");
    assert!(search(json!({"query": "how do I run testing"})).starts_with("how/test:"));
    has(search(json!({"query": "lint", "prefix": "how/"})), "how/lint");
    ["CAFE", "タワー"].iter().for_each(|query| has(search(json!({"query": query})), "city"));
    assert_eq!(search(json!({"prefix": "how/"})), "how/lint\nhow/test\n");
    has(search(json!({"limit": 1})), "city\n[There are more");
    store(&mut client, "how/test", json!("nextest"));
    assert_eq!(client.ok("searchValues", json!({"query": "pytest"})), "No matches.");
}

#[test]
fn any_query_text_is_safe() {
    let world = World::new();
    let client = std::cell::RefCell::new(world.client());
    store(&mut client.borrow_mut(), "k", json!("a AND b"));
    let words = [
        "\"", "'", "*", "(", ")", "NEAR", " OR ", " NOT ", "key:", "^", "-", "\0", "%", "a", "é",
        "\u{345}", ";--",
    ];
    let queries = prop::collection::vec(prop::sample::select(words.to_vec()), 0..6)
        .prop_map(|parts| parts.concat());
    seeded(200)
        .run(&queries, |query| {
            client
                .borrow_mut()
                .ok("searchValues", json!({"query": query, "prefix": query.get(..1)}));
            client.borrow_mut().ok("searchValues", json!({"query": query}));
            Ok(())
        })
        .unwrap();
}

#[test]
fn two_servers_write_at_once_and_lose_nothing() {
    let world = World::new();
    let mut clients = [world.client(), world.client()];
    let ids: Vec<_> = (0..400)
        .map(|n| clients[n % 2].start("storeValue", json!({"key": format!("k{n}"), "value": n})))
        .collect();
    ids.into_iter().enumerate().for_each(|(n, id)| _ = clients[n % 2].finish(id).ok());
    assert_eq!(clients[0].ok("searchValues", json!({"limit": 1000})).lines().count(), 400);
}

#[test]
fn each_plugin_has_its_own_keys_and_only_with_a_grant() {
    let world = World::new();
    has(
        world.plugin("unruly").client().act("get", "k", "").err(),
        world.allow_line("unruly store true"),
    );
    let mut client = world.config("[plugins.unruly]\nstore = true").client();
    store(&mut client, "k", json!("the memory's"));
    assert_eq!(client.act("get", "k", "").ok(), "None");
    client.act("set", "own", "word").ok();
    assert_eq!(client.ok("searchValues", json!({"query": "word"})), "No matches.");
}

#[test]
fn import_and_export_change_no_value() {
    let world = World::new();
    let values = [
        "12345678901234567890123",
        "1.10",
        "1e400",
        r#""\ud83e\udd80 \" é""#,
        r#"{"z":[],"a":null}"#,
    ];
    let members: Vec<_> =
        values.iter().enumerate().map(|(n, value)| format!("  \"é {}\": {value}", 9 - n)).collect();
    let clean = format!("{{\n{}\n}}\n", members.join(",\n"));
    world.write(
        "memory.json",
        format!("\u{FEFF}{}", clean.replace("[]", "[\n\t]").replace('\n', "\r\n")),
    );
    world.client().wait_for_log("combined-mcp memory import memory.json");
    for _ in 0..2 {
        has(world.run(&["memory", "import", "memory.json"]), "5 keys");
    }
    world.run(&["memory", "export", "new folder/out.json"]);
    assert_eq!(
        (world.run(&["memory", "export"]), world.read("new folder/out.json")),
        (clean.clone(), clean)
    );
    assert_eq!(world.run(&["call", "getValue", r#"{"key": "é 8"}"#]), "1.10\n");
}

#[test]
fn a_bad_import_changes_nothing() {
    let world = World::new();
    world.write("m.json", r#"{"a": 1}"#).run(&["memory", "import", "m.json"]);
    for (text, cause) in [
        (r#"{"b": 1, "#, "line 1"),
        ("[1]", "one JSON object"),
        (r#"{"b": 1, "b": 2}"#, "twice"),
        (r#"{"b": 1, "a": 2}"#, "--overwrite"),
    ] {
        let error = world.write("m.json", text).fail(&["memory", "import", "m.json"]);
        has(&error, "m.json");
        has(&error, cause);
        assert_eq!(world.run(&["memory", "export"]), "{\n  \"a\": 1\n}\n");
    }
    world.run(&["memory", "import", "m.json", "--overwrite"]);
    has(world.run(&["memory", "export"]), "\"a\": 2");
}

#[test]
fn an_export_does_not_replace_data_that_the_store_lacks() {
    let world = World::new();
    has(
        world.write("memory.json", r#"{"a": 1}"#).fail(&["memory", "export", "memory.json"]),
        "--overwrite",
    );
    world.run(&["memory", "import", "memory.json"]);
    world.run(&["memory", "export", "memory.json"]);
    has(world.read("memory.json"), "\"a\": 1");
}

#[test]
fn words_of_a_script_without_spaces_are_found_in_any_order() {
    let world = World::new();
    let mut client = world.client();
    let cases = [
        ("数据库备份每周一次", "备份数据库"),
        ("狗和猫", "猫狗"),
        ("用pytest跑测试", "测试pytest"),
        ("テストは毎晩サーバーで動く", "サーバーテスト"),
        ("สำรองฐานข้อมูลทุกสัปดาห์", "ข้อมูลสำรอง"),
        ("ខ្ញុំស្រឡាញ់ភាសាខ្មែរ", "ភាសាស្រឡាញ់"),
        ("데이터베이스백업은 매주", "백업 데이터베이스"),
    ];
    for (number, (text, _)) in cases.iter().enumerate() {
        store(&mut client, &format!("k{number}"), json!(text));
    }
    for (number, (text, query)) in cases.iter().enumerate() {
        let found = client.ok("searchValues", json!({"query": query}));
        assert_eq!(found, format!("k{number}: {text}\n"));
    }
    assert_eq!(client.ok("searchValues", json!({"query": "天气"})), "No matches.");
}

#[test]
fn words_at_the_end_of_a_long_value_are_found() {
    let world = World::new();
    let mut client = world.client();
    store(&mut client, "short", json!("needle"));
    store(&mut client, "long", json!(format!("{}\nNeedle thread", "\"hay\" ".repeat(50_000))));
    let found = client.ok("searchValues", json!({"query": "thread needle"}));
    assert_eq!(found, format!("long: {}…\n", "\"hay\" ".repeat(50)));
    assert_eq!(client.ok("searchValues", json!({"query": "needle"})).lines().count(), 2);
}

#[test]
fn storing_a_value_of_many_words_takes_at_most_ten_times_its_size() {
    let world = World::new();
    let mut client = world.client();
    store(&mut client, "k", json!(1));
    let before = peak_memory(&client.process);
    let words: String = (0..1_000_000).map(|number| format!("w{number} ")).collect();
    store(&mut client, "k", json!(words));
    let taken = peak_memory(&client.process) - before;
    assert!(taken < 10 * words.len() as u64, "it took {taken} bytes");
}
