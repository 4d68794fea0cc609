//! The files were made by tests/documents/make.py.

use super::fetch::fetch;
use crate::harness::*;

pub fn sample(name: &str) -> Vec<u8> {
    fs::read(format!("{}/../tests/fixtures/documents/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn client_with(world: &World, names: &[&str]) -> Client {
    names.iter().for_each(|name| _ = world.write(name, sample(name)));
    world.client()
}

#[track_caller]
fn read(name: &str) -> String {
    client_with(&World::new(), &[name]).ok("readDocument", json!({"path": name}))
}

#[test]
fn a_text_keeps_all_that_has_a_meaning() {
    for name in ["report.docx", "report.odt"] {
        let text = read(name);
        for part in [
            "# 1 Pond survey\n\nThe pond holds 10^3 litres of H_2O.[^1] ",
            "See [the map](https://example.com/map?a=1&b=2).",
            "<del>thirty</del><ins>sixty</ins> days, and **never** in ~~winter~~ frost.[Hidden: Ask first.]",
            "## 1.1 Method\n\n1. Lower the net\n    - (a) slowly\n    - (b) from the bank\n2. Wait\n",
            "Then\tat dusk:\n池の調査 für Größe\n\n3. Lift the net\n\n\\# is no heading\n\n- Boots\n",
            "| Site | Catch | ← |\n| --- | --- | --- |\n| North | frog \\| toad | 4 |\n| ↑ | newt<br>eft | 9 |\n",
            "[Picture: The north bank]\n\nThe end.\n\nMind the mud.\n\n[Header: Draft, not for sale]\n",
            "[^1]: Measured in spring.\n\n[^c1]: Comment by Editor on \"nine newts\": Count again.\n",
        ] {
            has(&text, part);
        }
        assert_eq!(text.matches("Mind the mud").count(), 1, "{name}");
    }
}

#[test]
fn slides_come_with_their_notes_and_can_be_chosen() {
    for name in ["talk.pptx", "talk.odp"] {
        let world = World::new();
        let mut client = client_with(&world, &[name]);
        let first = client.ok("readDocument", json!({"path": name, "pages": 1}));
        has(&first, "## Slide 1 of 2\n\n### The garden\n\n- Twelve m^2 of beds\n");
        has(&first, "\n    - See [the plan](https://example.com/plan)\n");
        has(&first, "Speaker notes:\nSpeak slowly.");
        has(&first, "[Comment by Editor: Add a photo.]");
        assert_eq!(
            client.ok("readDocument", json!({"path": name})).strip_prefix(&first).unwrap(),
            "\n## Slide 2 of 2 (hidden)\n\n| Crop | Rows |\n| --- | --- |\n| Leek | 3 |\n\nIn a group\n"
        );
    }
}

#[test]
fn a_workbook_reads_the_same_in_each_format() {
    let expected = r#"Sheets: "Seeds", "Old prices"

## Sheet: Seeds

[Merged: A1:B1]
[Hidden rows: 8]

|  | A | B | C | D | E |
| --- | --- | --- | --- | --- | --- |
| 1 | Seed order |  |  |  |  |
| 2 | Germinated | 12.5% | 7% |  |  |
| 3 | Sown | 2024-02-29 | 2024-03-01T13:45:00 |  |  |
| 4 | Sums | 0.3 | #DIV/0! | Germinated! | TRUE |
| 5 | Soaked | 36:30:00 | 00501 | -7 | -7 |
| 8 | a\|b\\\|c | two<br>種子 | [shop](https://example.com/seeds) |  |  |

- B8: Comment: Which bed?

## Sheet: Old prices (hidden)

|  | A | B |
| --- | --- | --- |
| 1 | Beans | 1234.5 |
"#;
    for name in ["accounts.xlsx", "accounts.xls", "accounts.ods"] {
        assert_eq!(read(name), expected, "{name}");
    }
}

#[test]
fn dates_from_1904_are_right_and_a_formula_without_a_result_is_shown() {
    let text = read("from-1904.xlsx");
    has(&text, "| 1 | 2024-02-29 | 09:05:00 | -$1234.5 | =C1*2 |");
    has(&text, "results the file does not store");
}

#[test]
fn a_sheet_is_chosen_by_name_or_number_and_a_far_cell_costs_nothing() {
    let world = World::new();
    let mut client = client_with(&world, &["far.xlsx", "far.ods", "far.xls"]);
    for (path, sheet, column, row) in [
        ("far.xlsx", "old PRICES", "XFD", 1_048_576),
        ("far.ods", "2", "XFD", 1_048_576),
        ("far.xls", "Old prices", "IV", 65_536),
    ] {
        let text = client.ok("readDocument", json!({"path": path, "sheet": sheet}));
        has(&text, format!("|  | A | B | {column} |\n"));
        has(&text, format!("| 1 | Beans | 1234.5 |  |\n| {row} |  |  | far |\n"));
        lacks(&text, "Seeds");
        let missing = client.err("readDocument", json!({"path": path, "sheet": "3"}));
        has(missing, r#"the sheets are "Seeds", "Old prices""#);
    }
}

#[test]
fn a_pdf_is_read_in_order_however_it_was_drawn() {
    let column = |side| {
        (1..=8).map(|n| format!("{side} column has its line {n} here\n")).collect::<String>()
    };
    let text = read("layouts.pdf");
    let (title, closing) = ("A title that runs over both of the columns", "A closing line");
    has(
        &text,
        format!("## Page 1 of 4\n\n{title}\n\n{}\n{}\n{closing}", column("Left"), column("Right")),
    );
    has(&text, "Item\tCount\tPrice\nLong spade\t2\t31\nBall of twine\t10\t4\n");
    has(&text, "has a hyphenated\nword");
    has(&text, "[Link: https://example.com/spade]\n[Comment: Too dear.]");
    has(&text, "## Page 3 of 4\n\n[This page has no text");
    has(&text, "set image: true and pages: \"3\"");
    has(&text, "## Page 4 of 4\n\nThe first line of a turned page\nand its second\n");
    assert_eq!(read("no-copying.pdf"), text, "it needs no password to be opened");

    let report = read("report.pdf");
    ["10³ litres", "池の調査 für Größe", "Lift the net"].iter().for_each(|part| has(&report, part));
}

#[test]
fn columns_tables_and_other_directions_of_writing_share_a_page() {
    let text = read("columns.pdf");
    let flowed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let story = "One the office staff find efficient ways. Two the pond is deep and very cold in the winter \
        months. Three newts live under the stones by the bank. Four frogs come in spring to lay their eggs. \
        Five herons wait for them in the reeds nearby. Six the end of it all comes soon enough for everyone.";
    has(&flowed, format!("{story} Between the sections there is a short line. {story} Name"));
    has(&text, "Long handled garden spade\t31.00\n");
    has(&text, "שלום עולם, מחיר 123 (שקל) abc def.\nالسلام عليكم ورحمة الله\n");
    has(text.replace('\n', ""), "春の池には蛙がたくさん住んでいます");
}

#[test]
fn pages_are_chosen_as_text_or_as_pictures() {
    let world = World::new();
    let mut client = client_with(&world, &["layouts.pdf", "report.docx"]);
    let mut call = |pages: &str, image: bool| {
        client.call("readDocument", json!({"path": "layouts.pdf", "pages": pages, "image": image}))
    };
    for (pages, numbers) in [("2", "2"), ("4, 1-2", "124"), ("3-", "34"), ("2-99", "234")] {
        let text = call(pages, false).ok();
        assert_eq!(
            text.split("## Page ").skip(1).map(|page| &page[..1]).collect::<String>(),
            numbers
        );
    }
    has(call("5", false).err(), "there is no page 5; the last is 4");
    ["0", "3-2", "two", "-1", ","]
        .iter()
        .for_each(|pages| has(call(pages, false).err(), "is not like"));
    let shown = call("3-4", true);
    assert_eq!(shown.blocks(), ["Page 3 of 4", "Page 4 of 4"]);
    let pictures = super::images::pictures(&shown);
    assert_eq!(pictures[0].size, (1131, 1600));
    assert!(pictures[0].is_red(500, 800));
    assert!(pictures[1].pixels.iter().any(|pixel| pixel[0] < 100), "the text is not drawn");
    has(client.err("readDocument", json!({"path": "report.docx", "pages": "1"})), "only for PDFs");
}

#[test]
fn a_long_document_is_parsed_once_and_pages_by_cursor() {
    let world = World::new();
    let mut client = client_with(&world, &["layouts.pdf"]);
    let mut arguments = json!({"path": "layouts.pdf", "maxBytes": 300});
    let whole = client.ok("readDocument", json!({"path": "layouts.pdf"}));
    let first = client.call("readDocument", arguments.clone());
    fs::remove_file(world.path("layouts.pdf")).unwrap();
    arguments["cursor"] = first.cursor().unwrap().into();
    assert_eq!(
        first.blocks()[0].to_owned() + &client.pages("readDocument", arguments).concat(),
        whole
    );
}

#[test]
fn read_file_points_to_read_document() {
    let world = World::new();
    let names =
        ["report.pdf", "report.docx", "report.odt", "accounts.xls", "accounts.ods", "talk.pptx"];
    let mut client = client_with(&world, &names);
    for name in names {
        has(client.ok("readFile", json!({"path": name})), "Use readDocument.");
    }
}

#[test]
fn a_fetched_pdf_is_read_in_the_same_way() {
    let fetched = |fragment| {
        fetch("200 OK\ncontent-type: application/octet-stream", sample("layouts.pdf"), fragment)
    };
    assert_eq!(
        fetched("#page=4").ok(),
        read("layouts.pdf")
            .split_inclusive("\n\n")
            .skip_while(|part| !part.starts_with("## Page 4"))
            .collect::<String>()
    );
    has(fetched("").ok(), "end the URL with #page=3&image");
    assert_eq!(super::images::pictures(&fetched("#page=3&image")).len(), 1);
    has(fetch("200 OK", sample("locked.pdf"), "").err(), "encrypted");
}

#[test]
fn the_grants_of_fs_bind_it() {
    let world = World::new();
    world.config("[plugins.fs]\ndeny = [\"**/secret.*\"]");
    for path in ["secret.docx", "../out/a.docx"] {
        world.write(path, sample("report.docx"));
    }
    let mut client = world.link("link.docx", "secret.docx").client();
    for path in ["secret.docx", "../out/a.docx", "link.docx"] {
        has(client.err("readDocument", json!({"path": path})), "Denied");
    }
    world.config("[plugins.fs]\nenabled = false");
    assert!(!world.client().has_tool("readDocument"));
}

#[test]
fn the_first_use_reports_progress_and_compiling_is_off_the_clock() {
    let world = World::with_empty_cache();
    let mut client = client_with(world.config("[plugins.fs]\ntimeout = \"3s\""), &["layouts.pdf"]);
    let arguments = json!({"path": "layouts.pdf", "pages": "4"});
    let call =
        json!({"name": "readDocument", "arguments": arguments, "_meta": {"progressToken": 7}});
    let id = client.start_request("tools/call", call);
    has(client.incoming("notifications/progress")["params"].to_string(), "Compiling");
    has(client.finish(id).ok(), "turned page");
}
