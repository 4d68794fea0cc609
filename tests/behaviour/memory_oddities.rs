//! Keys, values and sizes on which databases differ. None of that shows.

use crate::harness::*;
use proptest::prelude::*;
use std::cell::RefCell;
use std::collections::BTreeMap;

fn import(world: &World, values: impl IntoIterator<Item = (String, String)>) {
    let values: serde_json::Map<_, _> =
        values.into_iter().map(|(key, value)| (key, json!(value))).collect();
    world.write("m.json", json!(values).to_string()).run(&["memory", "import", "m.json"]);
}

fn found_keys(client: &mut Client, arguments: Value) -> Vec<String> {
    let found = client.ok("searchValues", arguments);
    found.lines().filter_map(|line| Some(line.split_once(": ")?.0.to_owned())).collect()
}

#[test]
fn any_keys_are_kept_apart_and_listed_by_their_bytes() {
    let world = World::new();
    let state = RefCell::new((world.client(), BTreeMap::new()));
    let long = "🦀".repeat(499);
    let parts = ["\0", "\u{1}", "\u{2}", "%", "_", "\\", "'", " ", "a", "B", "é", "\u{10FFFF}"];
    let short = prop::collection::vec(prop::sample::select(parts.to_vec()), 1..4);
    let keys = (prop::sample::select(vec![String::new(), long]), short)
        .prop_map(|(start, parts)| start + &parts.concat());
    seeded(150)
        .run(&(keys, 0..3), |(key, round)| {
            let (client, model) = &mut *state.borrow_mut();
            let value = format!("v{round}\0{key}");
            if round == 0 && model.remove(&key).is_some() {
                client.ok("deleteValue", json!({"key": key}));
            } else {
                client.ok("storeValue", json!({"key": key, "value": value}));
                assert_eq!(client.ok("getValue", json!({"key": key})), value);
                model.insert(key.clone(), value);
            }
            let prefix = &key[..key.floor_char_boundary(key.len() - 1)];
            let expected: Vec<_> = model.keys().filter(|key| key.starts_with(prefix)).collect();
            let listed = client.ok("searchValues", json!({"prefix": prefix, "limit": 5}));
            let listed =
                listed.split('\n').filter(|line| !line.is_empty() && !line.ends_with(['.', ']']));
            assert_eq!(listed.collect::<Vec<_>>(), expected[..expected.len().min(5)]);
            Ok(())
        })
        .unwrap();
    let exported: Value = serde_json::from_str(&world.run(&["memory", "export"])).unwrap();
    assert_eq!(exported, json!(state.borrow().1));
}

#[test]
fn a_key_may_have_4096_bytes_and_a_word_any_number() {
    let world = World::new();
    let mut client = world.client();
    // These do not compress.
    let key: String = (0..64).map(|n| blake3::hash(&[n]).to_hex().to_string()).collect();
    client.ok(
        "storeValue",
        json!({"key": key, "value": format!("{} end", "語 ".repeat(9) + &"é".repeat(40_000))}),
    );
    for query in [&key, &key[..3000], "end", &"É".repeat(1500)] {
        assert_eq!(found_keys(&mut client, json!({"query": query})), [&*key]);
    }
    has(client.err("storeValue", json!({"key": key + "x", "value": 1})), "4096 bytes");
}

#[test]
fn a_long_string_comes_back_whole_wherever_its_escapes_fall() {
    let world = World::new();
    let parts = (0..40_000).map(|n| format!("{}é\\\"\u{1}\n🦀", "x".repeat(n % 17)));
    let text: String = parts.collect();
    let escaped = json!({"k": text}).to_string().replace('🦀', r"\ud83e\udd80");
    world.write("m.json", escaped).run(&["memory", "import", "m.json"]);
    assert!(world.client().ok("getValue", json!({"key": "k", "maxBytes": 5_000_000})) == text);
}

#[test]
fn a_plugin_stores_and_finds_text_with_nul() {
    let world = World::new();
    let mut client = world.plugin("unruly").config("plugins.unruly.store = true").client();
    client.act("set", "a\0b", "one\0two\u{1}").ok();
    assert_eq!(client.act("get", "a\0b", "").ok(), r#"Some("one\0two\u{1}")"#);
    assert_eq!(client.act("get", "a", "").ok(), "None");
}

#[test]
fn words_are_found_whatever_their_case_accents_and_endings() {
    let world = World::new();
    let mut client = world.client();
    let cases = [
        ("Deployed the relational databases", "deploying relations"),
        ("ПРИВЕТ, Мир", "мир привет"),
        ("Ελληνικά ΚΕΙΜΕΝΑ", "κειμενα"),
        ("Việt Nam crème brûlée", "viet BRULEE"),
        ("यह किताब अच्छी है", "किताब"),
        ("बात कम तो", "बात"),
        ("مَرْحَبًا بالعالم", "مَرْحَبًا"),
        ("שלום עולם", "עול"),
        ("100% of a_b", "0% o"),
        ("it's C:\\temp", "'s C:"),
        ("🦀 ferris", "🦀"),
    ];
    import(
        &world,
        cases.iter().enumerate().map(|(n, (text, _))| (format!("k{n}"), text.to_string())),
    );
    for (n, (_, query)) in cases.iter().enumerate() {
        assert_eq!(found_keys(&mut client, json!({"query": query})), [format!("k{n}")], "{query}");
    }
    assert_eq!(client.ok("searchValues", json!({"query": "%_"})), "No matches.");
}

#[test]
fn a_long_value_of_many_different_ideographs_is_indexed() {
    let world = World::new();
    let letter = |n: u32| {
        let noise = blake3::hash(&n.to_le_bytes());
        let noise = u16::from_le_bytes([noise.as_bytes()[0], noise.as_bytes()[1]]);
        char::from_u32(0x4E00 + u32::from(noise) % 20_000).unwrap()
    };
    let mut client = world.client();
    client.ok(
        "storeValue",
        json!({"key": "k", "value": (0..88_000).map(letter).collect::<String>()}),
    );
    let query: String = (80_000..80_004).map(letter).collect();
    assert_eq!(found_keys(&mut client, json!({"query": query})), ["k"]);
}

#[test]
fn more_and_rarer_words_come_first_and_the_key_counts_most() {
    let world = World::new();
    let values = [
        ("a", "the cache is warm"),
        ("b", "the cache holds tokens for the gateway, until they expire or are revoked"),
        ("c", "the gateway"),
        ("cache", "the rest"),
        ("e", "the end"),
    ];
    import(&world, values.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let mut client = world.client();
    assert_eq!(found_keys(&mut client, json!({"query": "caching"})), ["cache", "a", "b"]);
    let found = found_keys(&mut client, json!({"query": "where are the gateway tokens"}));
    assert_eq!((&found[..2], found.len()), (&["b".to_owned(), "c".to_owned()][..], 5));
}

#[test]
fn in_a_large_store_common_words_hide_no_rare_one_and_a_partial_scan_is_said() {
    let world = World::new();
    let first = [("first".to_owned(), "a note on zebras".to_owned())];
    import(&world, first.into_iter().chain((0..21_000).map(|n| (format!("k{n}"), "note".into()))));
    let mut client = world.client();
    for query in ["zebra note", "any note about zebras"] {
        assert_eq!(found_keys(&mut client, json!({"query": query}))[0], "first");
    }
    assert_eq!(
        found_keys(&mut client, json!({"query": "note", "limit": 30_000, "maxBytes": 1_000_000}))
            .len(),
        21_001
    );
    assert_eq!(found_keys(&mut client, json!({"query": "note", "prefix": "k7000"})), ["k7000"]);
    for query in ["note", "NOT"] {
        assert_eq!(found_keys(&mut client, json!({"query": query, "limit": 1})), ["k19000"]);
    }
    has(client.ok("searchValues", json!({"query": "ebra"})), "only the first 20000 keys");
    assert_eq!(
        client.ok("searchValues", json!({"query": "ebra", "prefix": "k"})).lines().next(),
        Some("No matches.")
    );
    assert_eq!(
        client.ok("searchValues", json!({"query": "ebra", "prefix": "f"})),
        "first: a note on zebras\n"
    );
}

#[test]
fn servers_that_write_at_once_keep_within_the_quota_together() {
    let world = World::new();
    world.config("server.limits.store = \"1000B\"");
    let mut clients = [world.client(), world.client()];
    // Each entry has 100 bytes, and each key is sent to both servers.
    let entry = |n: usize| json!({"key": format!("k{:02}", n / 2), "value": "x".repeat(95)});
    let ids: Vec<_> = (0..80).map(|n| clients[n % 2].start("storeValue", entry(n))).collect();
    ids.into_iter().enumerate().for_each(|(n, id)| _ = clients[n % 2].finish(id));
    let keys = clients[0].ok("searchValues", json!({}));
    assert_eq!(keys.lines().count(), 10);
    keys.lines().for_each(|key| _ = clients[1].ok("deleteValue", json!({"key": key})));
    clients[0].ok("storeValue", json!({"key": "all", "value": "x".repeat(995)}));
    has(clients[1].err("storeValue", json!({"key": "k", "value": 1})), "1002 bytes");
}
