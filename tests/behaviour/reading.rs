use crate::harness::*;
use proptest::prelude::*;
use std::os::unix::fs::FileExt;

#[test]
fn lines_are_chosen_by_offset_and_limit() {
    let world = World::new();
    let mut client = world.write("f", "a\nb\nc\nd").client();
    assert_eq!(client.ok("readFile", json!({"path": "f"})), "a\nb\nc\nd");
    assert_eq!(client.ok("readFile", json!({"path": "f", "offset": 2, "limit": 2})), "b\nc\n");
    assert_eq!(
        client.ok("readFile", json!({"path": "f", "offset": -2, "lineNumbers": true})),
        "3\tc\n4\td"
    );
    has(client.err("readFile", json!({"path": "f", "offset": 9})), "it has 4 lines");
    has(client.err("readFile", json!({"path": "."})), "listDirectory");
    has(client.err("readFile", json!({"path": "missing"})), "missing: No such file");
}

#[test]
fn a_huge_file_is_read_in_flat_memory() {
    let world = World::new();
    world.write("log", (1..=20_000).map(|n| format!("line {n}\n")).collect::<String>());
    // The middle is a hole, so the gigabyte takes no disk.
    fs::File::options()
        .write(true)
        .open(world.path("log"))
        .unwrap()
        .write_all_at(b"\nthe end\n", 1 << 30)
        .unwrap();
    let mut client = world.client();
    assert_eq!(
        client.ok("readFile", json!({"path": "log", "offset": 5, "limit": 3})),
        "line 5\nline 6\nline 7\n"
    );
    assert_eq!(client.ok("readFile", json!({"path": "log", "offset": -1})), "the end\n");
    assert_eq!(client.ok("readFile", json!({"path": "log", "offset": 20_002})), "the end\n");
    let first = client.call("readFile", json!({"path": "log"}));
    assert!(first.ok().len() <= 48_000 && first.cursor().is_some());
    assert!(peak_memory(&client.process) < 150 << 20);
}

#[test]
fn text_is_told_from_binary() {
    let world = World::new();
    let split = format!("{}é", "a".repeat(8191));
    world
        .write("wide", b"\xFF\xFEo\0k\0")
        .write("binary", b"\0\x01\x02\xFF")
        .write("split", &split)
        .write("latin", b"na\xEFve");
    let mut client = world.client();
    assert_eq!(client.ok("readFile", json!({"path": "wide"})), "ok");
    assert_eq!(client.ok("readFile", json!({"path": "split"})), split);
    has(client.ok("readFile", json!({"path": "binary"})), "application/octet-stream, 4 bytes");
    let lossy = client.ok("readFile", json!({"path": "latin"}));
    has(&lossy, "Not UTF-8");
    has(&lossy, "encoding");
    assert_eq!(client.ok("readFile", json!({"path": "latin", "encoding": "latin1"})), "naïve");
}

#[test]
fn an_image_is_known_by_its_bytes_and_must_be_whole() {
    let world = World::new();
    let mut client = world.write("pic.png", "hello").client();
    assert_eq!(client.ok("readFile", json!({"path": "pic.png"})), "hello");
    for (bytes, kind) in [
        (&include_bytes!("../fixtures/pixel.png")[..], "image/png"),
        (include_bytes!("../fixtures/pixel.jpg"), "image/jpeg"),
        (include_bytes!("../fixtures/pixel.gif"), "image/gif"),
        (include_bytes!("../fixtures/pixel.webp"), "image/webp"),
    ] {
        world.write("pic.png", bytes);
        assert_eq!(
            client.call("readFile", json!({"path": "pic.png"})).0["result"]["content"][0]["mimeType"],
            kind
        );
        for length in (12..bytes.len()).step_by(bytes.len() / 25).chain([bytes.len() - 1]) {
            world.write("pic.png", &bytes[..length]);
            has(client.err("readFile", json!({"path": "pic.png"})), "cut off");
        }
    }
}

#[test]
fn a_fifo_is_refused_or_skipped() {
    let world = World::new();
    world.write("a.txt", "tok").sh("mkfifo q.txt");
    let mut client = world.client();
    has(client.err("readFile", json!({"path": "q.txt"})), "not a regular file");
    has(client.err("writeFile", json!({"path": "q.txt", "content": ""})), "not a regular file");
    assert_eq!(
        client.ok("searchFiles", json!({"pattern": "tok"})),
        "a.txt:1:tok\n[Special files not searched: q.txt]\n"
    );
}

#[test]
fn several_files_come_in_one_reply_and_one_failure_spoils_no_other() {
    let world = World::new();
    let mut client = world.write("a", "x\n".repeat(400)).write("b", "last\n").client();
    let text =
        client.pages("readFile", json!({"paths": ["a", "gone", "b"], "maxBytes": 500})).concat();
    assert_eq!(text.matches("x\n").count(), 400);
    has(&text, "gone: No such file");
    assert!(text.ends_with("==> b <==\nlast\n"));
    client.err("readFile", json!({"paths": ["gone", "../out"]}));
}

#[test]
fn pages_of_any_range_fit_and_join_to_the_whole() {
    let world = World::new();
    let client = std::cell::RefCell::new(world.client());
    let text = prop_oneof!["[aé語🦀\r\n]{0,700}", "[aé🦀]{0,500}\n[b\n]{0,50}"];
    let cases = (text, 256..900_usize, -30..30_i64, prop::option::of(1..60_usize), any::<bool>());
    let checked = seeded(200).run(&cases, |(text, bytes, offset, limit, numbered)| {
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let skip = if offset < 0 { lines.len().saturating_sub(-offset as usize) } else { (offset.max(1) as usize - 1) % lines.len().max(1) };
        let offset = if offset < 0 { offset } else { skip as i64 + 1 };
        world.write("f", &text);
        let arguments = json!({"path": "f", "maxBytes": bytes, "offset": offset, "limit": limit, "lineNumbers": numbered});
        let pages = client.borrow_mut().pages("readFile", arguments);
        let mut read = String::new();
        for line in pages.iter().flat_map(|page| page.split_inclusive('\n')) {
            let number = format!("{}\t", skip + 1 + read.matches('\n').count());
            read += if numbered { line.strip_prefix(&number).unwrap() } else { line };
        }
        prop_assert_eq!(read, lines[skip..].iter().take(limit.unwrap_or(usize::MAX)).copied().collect::<String>());
        Ok(())
    });
    checked.unwrap();
}

#[test]
fn a_whole_file_is_exact_at_each_size_where_reading_changes_its_steps() {
    let world = World::new();
    let mut client = world.client();
    for size in [8 << 10, 32 << 10, 1 << 20].into_iter().flat_map(|size| size - 1..=size + 1) {
        let text = format!("{}{}", "x".repeat(size % 4), "é\"\n".repeat(size / 4));
        for mark in ["", "\u{FEFF}"] {
            world.write("f", format!("{mark}{text}"));
            let read = client.ok("readFile", json!({"path": "f", "maxBytes": size.max(256)}));
            assert!(read == text, "{size} bytes came back as {}", read.len());
        }
    }
}

#[test]
fn a_plugin_quotes_only_text_that_it_may_read_and_that_fits_its_reply() {
    let world = World::new();
    let text = "0123456789".repeat(60);
    world.plugin("unruly").write("in/text", &text).write("in/latin1", b"caf\xE9").write("out", "");
    let mut client = world.config("[plugins.unruly]\nread = [\"TOP/box/in\"]").client();
    let paths = ["in/latin1", "in/text", "in/text"].map(|path| world.text(path));
    let reply = client.call("quote", json!({"paths": paths, "maxBytes": 1000}));
    assert_eq!(reply.blocks(), ["not quoted", &text, "not quoted"]);
    has(client.err("quote", json!({"paths": [world.text("out")]})), "combined-mcp allow");
}
