//! Searches remember a tree, and still answer as a plain scan would.

use crate::harness::*;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

/// Waits until the server has taken in the whole tree. The marker is the newest file, and the last
/// in order.
pub fn warm(world: &World, client: &mut Client) {
    world.write("zz/marker", "marker\n");
    let search = || client.ok("searchFiles", json!({"pattern": "absent_everywhere"}));
    Opens::of(&world.path("zz/marker")).wait_until_spared(search);
}

fn search(client: &mut Client, pattern: &str) -> String {
    client.ok("searchFiles", json!({"pattern": pattern}))
}

/// The same call in a process of its own, which has no cache.
fn plainly(world: &World, tool: &str, arguments: &Value) -> String {
    world.run(&["call", tool, &arguments.to_string()])
}

#[test]
fn a_search_opens_only_the_files_that_could_match() {
    let world = World::new();
    world.write("a/one.rs", "fn parse_header() {}\n").write("b/two.rs", "fn render_footer() {}\n");
    let mut client = world.client();
    warm(&world, &mut client);
    let other = Opens::of(&world.path("b/two.rs"));
    for pattern in ["parse_header", r"fn\s+parse_\w+\(", "(?i)PARSE_HEADER|nothing_else"] {
        let mut found = String::new();
        assert!(!other.happen_in(|| found = search(&mut client, pattern)), "{pattern}");
        assert_eq!(found, "a/one.rs:1:fn parse_header() {}\n");
    }
    assert!(other.happen_in(|| search(&mut client, "fn")));
}

#[test]
fn ignored_folders_are_remembered_once_they_are_asked_for() {
    let world = World::new();
    world.write(".gitignore", "deps\n").write("deps/a", "wanted_name\n").write("deps/b", "other\n");
    let mut client = world.client();
    let mut search =
        || client.ok("searchFiles", json!({"pattern": "wanted_name", "noIgnore": true}));
    Opens::of(&world.path("deps/b")).wait_until_spared(&mut search);
    assert_eq!(search(), "deps/a:1:wanted_name\n");
    has(client.ok("searchFiles", json!({"pattern": "wanted_name"})), "No matches.");
}

#[test]
fn every_kind_of_file_and_pattern_gives_what_a_plain_scan_does() {
    let world = World::new();
    let filler = |lines: usize| "some ordinary text, line after line\n".repeat(lines);
    let utf16 = "\u{FEFF}needle_word\n".encode_utf16().flat_map(u16::to_le_bytes);
    world
        .write("bom.txt", format!("\u{FEFF}needle_word first\n{}", filler(9000)))
        .write("large.txt", format!("{}needle_word\n{}second_part", filler(5000), filler(5000)))
        .write("near.txt", format!("{}needle edle_wo _word\n{}", filler(5000), filler(5000)))
        .write("one-line.js", format!("{}needle_word", "x=1;".repeat(90_000)))
        .write("crlf.txt", "needle_word\r\nsecond_part\r\n")
        .write("cases.txt", "NEEDLE_WORD \u{17F}econd_part tas\u{212A}list\n")
        .write("latin1.txt", b"caf\xE9_cr\xE8me needle_word\n")
        .write("utf8.txt", "café_crème 数据库备份\n")
        .write("utf16.txt", utf16.collect::<Vec<_>>())
        .write("small.bin", b"\0\0\0\0\xFF\0needle_word\0\0")
        .write("large.bin", [0, 1, 0xFF, 0].repeat(100_000))
        .write("empty", "")
        .link("link", "large.txt");
    let mut client = world.client();
    warm(&world, &mut client);
    for arguments in [
        json!({"pattern": "needle_word", "context": 2}),
        json!({"pattern": "needle_word", "count": true}),
        json!({"pattern": "^needle_word"}),
        json!({"pattern": r"\Aneedle_word$"}),
        json!({"pattern": "second_part$", "ignoreCase": true}),
        json!({"pattern": "tasklist", "ignoreCase": true}),
        json!({"pattern": "café_crème"}),
        json!({"pattern": "CAFÉ_CRÈME", "ignoreCase": true}),
        json!({"pattern": "数据库"}),
        json!({"pattern": "x=1;needle", "literal": true}),
        json!({"pattern": "(?s)needle_word.*second_part", "multiline": true, "filesOnly": true}),
        json!({"pattern": r"needle_word\nsecond", "multiline": true}),
        json!({"pattern": "absent_everywhere|^$", "filesOnly": true}),
    ] {
        let expected = plainly(&world, "searchFiles", &arguments);
        assert_eq!(client.ok("searchFiles", arguments.clone()), expected, "{arguments}");
    }
}

#[test]
fn a_write_through_a_mapping_is_found_once_it_is_closed() {
    let world = World::new();
    world.write("mapped", "old_contents\n");
    let file = fs::File::options().read(true).write(true).open(world.path("mapped")).unwrap();
    let (rights, descriptor) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
    // SAFETY: it is a new mapping of a file that this test owns, and no write passes its end.
    let mapping =
        unsafe { libc::mmap(std::ptr::null_mut(), 13, rights, libc::MAP_SHARED, descriptor, 0) };
    // Another test's child would otherwise keep the file open, between its fork and its exec.
    // SAFETY: it only marks the mapping.
    assert_eq!(unsafe { libc::madvise(mapping, 13, libc::MADV_DONTFORK) }, 0);
    drop(file);
    let write = |text: &[u8; 3]| unsafe { mapping.cast::<[u8; 3]>().write(*text) };
    // Only the first write to a page changes the file's times.
    write(b"mid");
    let mut client = world.client();
    warm(&world, &mut client);
    write(b"new");
    // SAFETY: nothing uses the mapping after this.
    assert_eq!(unsafe { libc::munmap(mapping, 13) }, 0);
    has(search(&mut client, "new_contents"), "mapped:1");
}

#[test]
fn a_write_through_a_link_that_was_made_elsewhere_is_found_by_the_next_check() {
    let world = World::new();
    world.write("file", "old\n");
    let mut client = world.client();
    warm(&world, &mut client);
    world.sh("ln file ../out/link; echo first_word >> ../out/link");
    eventually("the write is found", || search(&mut client, "first_word").contains("file:2"));
    warm(&world, &mut client);
    world.sh("echo second_word >> ../out/link");
    has(search(&mut client, "second_word"), "file:3");
}

#[test]
fn a_write_through_a_name_that_is_gone_is_found() {
    let world = World::new();
    world.write("a/file", "old\n").write("b/other", "");
    let mut client = world.client();
    warm(&world, &mut client);
    // The new file must not be taken for the name that came and went.
    world.sh("ln a/file b/link; echo linked_word >> b/link; rm b/link; mv b/other b/link");
    has(search(&mut client, "linked_word"), "a/file:2");

    let mut options = fs::File::options();
    let nameless = options.write(true).custom_flags(libc::O_TMPFILE).open(world.path("b")).unwrap();
    let (source, here) = (format!("/proc/self/fd/{}", nameless.as_raw_fd()), rustix::fs::CWD);
    let follow = rustix::fs::AtFlags::SYMLINK_FOLLOW;
    rustix::fs::linkat(here, source, here, world.path("a/late"), follow).unwrap();
    warm(&world, &mut client);
    nameless.write_all_at(b"nameless_word\n", 0).unwrap();
    has(search(&mut client, "nameless_word"), "a/late:1");
}

/// Fills the queue of events of any server that watches the top folder.
pub fn overflow(world: &World) {
    let size = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let open = |name| fs::File::create(world.path(name)).unwrap();
    // The kernel merges equal events that follow each other.
    let mut files = [open("noise-1"), open("noise-2")];
    for number in 0..=size.trim().parse::<usize>().unwrap() {
        files[number % 2].write_all(b"\n").unwrap();
    }
}

#[test]
fn changes_are_found_after_the_queue_of_events_has_overflowed() {
    let world = World::new();
    world.write("a/file", "old_word\n").write("noise-1", "").write("noise-2", "");
    let mut client = world.client();
    warm(&world, &mut client);
    overflow(&world);
    world.write("a/file", "new_word\n").write("a/added", "new_word\n");
    assert_eq!(search(&mut client, "new_word"), "a/added:1:new_word\na/file:1:new_word\n");
}

#[test]
fn a_folder_that_loses_its_rights_is_no_longer_listed() {
    let world = World::unprivileged();
    world.write("a/b/file", "hidden_word\n");
    let mut client = world.client();
    warm(&world, &mut client);
    world.chmod("a", 0o600);
    let found = client.ok("findFiles", json!({"pattern": "file"}));
    world.chmod("a", 0o700);
    has(found, "No files match.\n[Partial: skipped 1 unreadable path");
}

#[test]
fn what_is_denied_later_is_left_out_of_a_remembered_tree() {
    let world = World::new();
    world.write("secret/key", "private_word\n");
    let mut client = world.client();
    warm(&world, &mut client);
    world.config("deny = [\"secret\"]");
    eventually("it is denied", || search(&mut client, "private_word").contains("1 denied path"));
    lacks(client.ok("findFiles", json!({"pattern": "*"})), "key");
}

#[test]
fn folders_share_the_limit_and_the_one_that_was_used_longest_ago_gives_way() {
    let world = World::new();
    world.config("[server.limits]\nsearch_cache = \"100KB\"");
    for (folder, number) in ["a", "b"].into_iter().flat_map(|one| (0..300).map(move |n| (one, n))) {
        world.write(&format!("{folder}/{number:03}"), format!("word_{number}\n"));
    }
    let mut client = world.client();
    let mut search = |path| client.ok("searchFiles", json!({"pattern": "word_007", "path": path}));
    let (first, second) = (Opens::of(&world.path("a/299")), Opens::of(&world.path("b/299")));
    first.wait_until_spared(|| search("a"));
    second.wait_until_spared(|| search("b"));
    assert!(first.happen_in(|| search("a")));
}

#[test]
fn a_denied_file_that_appears_in_a_remembered_tree_is_kept_from_the_next_command() {
    in_both_tiers(|world| {
        world.config("deny = [\"**/.env\"]").write("a/b/file", "");
        let mut client = world.client();
        Opens::of(&world.path("a/b")).wait_until_spared(|| client.shell("true").ok());
        world.write("a/b/.env", "private_word");
        lacks(client.shell("cat a/b/.env").blocks().concat(), "private_word");
    });
}
