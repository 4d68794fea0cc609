//! Documents that cannot be read, or that try to break the reply or the server.

use super::documents::{client_with, sample};
use crate::harness::*;
use proptest::prelude::*;
use std::cell::RefCell;

const SAMPLES: [&str; 8] = [
    "report.pdf",
    "report.docx",
    "report.odt",
    "accounts.xlsx",
    "accounts.xls",
    "accounts.ods",
    "talk.pptx",
    "talk.odp",
];

/// A ZIP archive whose parts are stored as they are.
fn archive(parts: &[(&str, &str)]) -> Vec<u8> {
    let (mut entries, mut directory) = (Vec::new(), Vec::new());
    let number = |value: usize| (value as u32).to_le_bytes();
    for (name, text) in parts {
        let (checksum, size) = (crc32fast::hash(text.as_bytes()).to_le_bytes(), number(text.len()));
        let header = [&[0; 10][..], &checksum, &size, &size, &number(name.len())].concat();
        let (offset, name) = (number(entries.len()), name.as_bytes());
        directory.extend([b"PK\x01\x02\0\0", &header[..], &[0; 10], &offset, name].concat());
        entries.extend([b"PK\x03\x04", &header[..], name, text.as_bytes()].concat());
    }
    let counts = (parts.len() as u16).to_le_bytes().repeat(2);
    let (size, start) = (number(directory.len()), number(entries.len()));
    [&entries[..], &directory, b"PK\x05\x06\0\0\0\0", &counts, &size, &start, &[0; 2]].concat()
}

fn link_to(target: &str) -> String {
    format!(r#"<all><Relationship Id="1" Type="officeDocument" Target="{target}"/></all>"#)
}

fn docx(body: &str) -> Vec<u8> {
    let document = format!("<document><body>{body}</body></document>");
    archive(&[("_rels/.rels", &link_to("word/a.xml")), ("word/a.xml", &document)])
}

fn xlsx(rows: &str) -> Vec<u8> {
    archive(&[
        ("_rels/.rels", &link_to("xl/book.xml")),
        ("xl/book.xml", r#"<workbook><sheets><sheet name="S" r:id="1"/></sheets></workbook>"#),
        ("xl/_rels/book.xml.rels", &link_to("sheet.xml")),
        ("xl/sheet.xml", rows),
    ])
}

fn read(world: &World, client: &mut Client, name: &str, bytes: impl AsRef<[u8]>) -> Reply {
    world.write(name, bytes);
    client.call("readDocument", json!({"path": name, "maxBytes": 1_000_000}))
}

#[test]
fn an_encrypted_file_is_named_as_that() {
    let (world, names) = (World::new(), ["locked.pdf", "locked.docx", "locked.odt", "locked.xls"]);
    let mut client = client_with(&world, &names);
    for name in names {
        has(client.err("readDocument", json!({"path": name})), "encrypted and needs a password");
    }
}

#[test]
fn a_truncated_file_is_named_as_that() {
    let world = World::new();
    let mut client = world.client();
    for name in SAMPLES {
        let whole = sample(name);
        for tenths in [1, 5, 9] {
            has(
                read(&world, &mut client, name, &whole[..whole.len() * tenths / 10]).err(),
                "truncated",
            );
        }
    }
}

#[test]
fn a_mislabelled_file_is_named_for_what_it_is() {
    let world = World::new();
    let mut client = world.client();
    for (bytes, cause) in [
        (&b"<!DOCTYPE html><html>Sign in</html>"[..], "it is text/html, not a PDF"),
        (b"a,b\n1,2\n", "it is plain text"),
        (b"", "is empty"),
        (include_bytes!("../fixtures/pixel.png"), "it is image/png"),
        (&archive(&[("notes.txt", "")]), "ZIP archive with no document"),
    ] {
        has(read(&world, &mut client, "a.pdf", bytes).err(), cause);
    }
    let text = read(&world, &mut client, "a.xls", sample("accounts.xlsx")).ok();
    has(&text, "[The file is named .xls but is an XLSX workbook");
    has(&text, "12.5%");
    has(client.err("readDocument", json!({"path": "."})), "is a folder");
    has(
        client.err("readDocument", json!({"path": "A.pdf"})),
        "No such file or directory. Did you mean",
    );
}

#[test]
fn a_bomb_is_refused() {
    let world = World::new();
    let mut client = world.client();
    let mut refusal = |bytes: &[u8]| read(&world, &mut client, "bomb", bytes).err();
    has(refusal(&sample("bomb.docx")), "zip bomb");
    has(refusal(&docx(&"<tbl><tr><tc>".repeat(10_000))), "nested more than");
    let everywhere = r#"<table><table-row number-rows-repeated="1048576">
        <table-cell number-columns-repeated="16384"><p>x</p></table-cell></table-row></table>"#;
    let kind = "application/vnd.oasis.opendocument.spreadsheet";
    has(refusal(&archive(&[("mimetype", kind), ("content.xml", everywhere)])), "repeats values");
    let draws_itself_twice = "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
        2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
        3 0 obj <</Type/Page/MediaBox[0 0 9 9]/Contents 4 0 R/Resources<</XObject<</X 4 0 R>>>>>> endobj
        4 0 obj <</Subtype/Form/BBox[0 0 9 9]/Length 11>> stream\n/X Do /X Do\nendstream endobj
        trailer <</Root 1 0 R>>\nstartxref\n0\n%%EOF";
    has(refusal(draws_itself_twice.as_bytes()), "page 1 draws more than a page can hold");
    has(client.err("readDocument", json!({"path": "bomb", "image": true})), "draws more than");
}

#[test]
fn the_parser_keeps_to_the_memory_of_its_plugin() {
    let world = World::new();
    let mut client = world.config("[plugins.fs]\nmemory = \"16MiB\"").client();
    let large = docx(&"<p/>".repeat(1 << 20));
    has(read(&world, &mut client, "a.docx", large).err(), "memory limit of 16777216 bytes");
    has(read(&world, &mut client, "a.pdf", vec![0; 9 << 20]).err(), "set memory in [plugins.fs]");
    read(&world, &mut client, "a.docx", sample("report.docx")).ok();
}

#[test]
fn scattered_cells_come_as_a_list() {
    let row = |n| format!("<row>{}<c><v>{n}</v></c></row>", "<c/>".repeat(n));
    let sheet = format!("<sheetData>{}</sheetData>", (0..300).map(row).collect::<String>());
    let (world, bytes) = (World::new(), xlsx(&sheet));
    has(read(&world, &mut world.client(), "a.xlsx", bytes).ok(), "| A1 | 0 |\n| B2 | 1 |\n");
}

/// The bars that end a cell, whether or not a reader takes `\\` before one for a backslash.
fn count_bars(line: &str) -> [usize; 2] {
    [line, &line.replace(r"\\", "")].map(|line| line.replace(r"\|", "").matches('|').count())
}

#[test]
fn text_in_a_cell_cannot_break_its_table() {
    let world = World::new();
    let client = RefCell::new(world.client());
    let texts = proptest::collection::vec(r"[a|\\\n\r\u{2028}` #*-]{0,8}", 3);
    let outcome = seeded(40).run(&texts, |texts| {
        let cells = |open: &str, close: &str| {
            let escaped = |text: &String| text.replace('\r', "&#13;").replace('\n', "&#10;");
            texts.iter().map(|text| format!("{open}x{}{close}", escaped(text))).collect::<String>()
        };
        let sheet = format!("<row>{}</row>", cells(r#"<c t="inlineStr"><is><t>"#, "</t></is></c>"));
        let table =
            format!("<tbl><tr>{}</tr></tbl>", cells("<tc><p><r><t>", "</t><br/></r></p></tc>"));
        for (bytes, skipped, lines, bars) in [(xlsx(&sheet), 2, 3, 5), (docx(&table), 0, 2, 4)] {
            let text = read(&world, &mut client.borrow_mut(), "table", bytes).ok();
            for line in text.split(['\n', '\r', '\u{2028}']).skip(skipped).take(lines) {
                prop_assert_eq!(count_bars(line), [bars; 2], "{}", text);
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_damaged_byte_never_crashes_a_parser() {
    let world = World::new();
    let client = RefCell::new(world.client());
    let names = proptest::sample::select(&["accounts.xls", "layouts.pdf", "talk.pptx"][..]);
    let damage = proptest::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..8);
    let outcome = seeded(150).run(&(names, damage), |(name, damage)| {
        let mut bytes = sample(name);
        damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        let reply = read(&world, &mut client.borrow_mut(), name, bytes).blocks().concat();
        prop_assert!(
            !reply.contains("cannot be read") && !reply.contains("time limit"),
            "{}",
            reply
        );
        Ok(())
    });
    outcome.unwrap();
}
