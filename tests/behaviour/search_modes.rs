//! `multiline` and `count`.

use crate::harness::*;
use proptest::prelude::*;
use std::cell::RefCell;

#[test]
fn a_match_may_span_lines_whatever_they_end_in() {
    let world = World::new();
    let text = "start\nfn a(\n    b,\n) {}\nend\n";
    let wide: Vec<u8> =
        format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let large = format!("{text}{}", "filler\n".repeat(50_000));
    let mut client = world.client();
    for stored in [text.as_bytes(), text.replace('\n', "\r\n").as_bytes(), &wide, large.as_bytes()]
    {
        world.write("f", stored);
        for (pattern, literal) in
            [(r"a\(\n.*\n\)", false), (r"(?s)a\(.*?\)", false), ("(\n    b,\n)", true)]
        {
            let search =
                json!({"pattern": pattern, "literal": literal, "multiline": true, "context": 1});
            assert_eq!(
                client.ok("searchFiles", search),
                "f-1-start\nf:2:fn a(\nf:3:    b,\nf:4:) {}\nf-5-end\n"
            );
        }
    }
    let limited =
        client.ok("searchFiles", json!({"pattern": "(?s).+", "multiline": true, "limit": 2}));
    has(limited, "f:1:start\nf:2:fn a(\n[There are more than 2.");
    has(client.err("searchFiles", json!({"pattern": r"a\nb"})), "unless multiline is set");
}

#[test]
fn a_file_too_large_to_search_across_lines_is_named() {
    let world = World::new();
    let mut client = world.write("big", "a line of a very long log\n".repeat(2_700_000)).client();
    let reply = client.ok("searchFiles", json!({"pattern": r"log\nb", "multiline": true}));
    has(reply, "not searched with multiline: big");
}

#[test]
fn counts_are_whole_whatever_the_limit() {
    let world = World::new();
    world
        .write("a", "x\n".repeat(500))
        .write("b", "x x\nx")
        .write("c", "y")
        .write("d", b"x\0\0\0\xFF");
    let mut client = world.client();
    let binary = "[Binary files that match; give one as path to see how: d]\n";
    assert_eq!(
        client.ok("searchFiles", json!({"pattern": "x", "count": true})),
        format!("a:500\nb:3 (on 2 lines)\n[503 matches in 2 files.]\n{binary}")
    );
    let first = client.ok("searchFiles", json!({"pattern": "x", "count": true, "limit": 1}));
    has(&first, "a:500\n[The first 1 files.");
    has(&first, "[503 matches in 2 files.]");
    assert_eq!(client.ok("searchFiles", json!({"pattern": "z", "count": true})), "No matches.\n");
}

#[test]
fn counts_agree_with_a_plain_regex() {
    let world = World::new();
    let client = RefCell::new(world.client());
    let patterns =
        proptest::sample::select(&["a", "ab+", "^b", "a$", r"a\nb", r"a\s+a", r"b\n"][..]);
    let outcome = seeded(150).run(&("[ab \n]{1,40}", patterns), |(text, pattern)| {
        world.write("f", &text);
        let search =
            json!({"pattern": pattern, "count": true, "multiline": pattern.contains('\\')});
        let reply = client.borrow_mut().ok("searchFiles", search);
        let found =
            reply.strip_prefix("f:").and_then(|rest| rest.split_whitespace().next()?.parse().ok());
        let expected =
            regex::Regex::new(&format!("(?m){pattern}")).unwrap().find_iter(&text).count();
        prop_assert_eq!(found.unwrap_or(0), expected, "{}", reply);
        Ok(())
    });
    outcome.unwrap();
}
