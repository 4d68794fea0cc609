//! Excel's workbooks since 2007. A sheet is read as a stream, since it can be very large.

use super::numbers::{Format, Formats, is_plain};
use super::{Position, Sheet, write_sheets};
use crate::markdown::{Comment, Line, Script, Style, placeholder};
use crate::ooxml::Relationships;
use crate::package::Package;
use crate::xml::{self, Element, Stream, Tag};
use combined_mcp_decoder::Result;
use std::borrow::Cow;
use std::collections::HashMap;

pub fn read(package: &Package, main: &str, wanted: Option<&str>) -> Result<String> {
    let (text, links) = (package.text(main)?, Relationships::of(package, main)?);
    let root = xml::parse(&text)?;
    let entries: Vec<&Element> =
        root.child("sheets").into_iter().flat_map(Element::children).collect();
    let names: Vec<_> = entries.iter().map(|entry| entry.get("name").unwrap_or_default()).collect();
    let mut formats = formats(&xml::parse(&package.optional_text(links.first("styles"))?)?);
    formats.counts_from_1904 = root.child("workbookPr").is_some_and(|all| all.is_on("date1904"));
    let shared = package.optional_text(links.first("sharedStrings"))?;
    let people = package.optional_text(links.first("person"))?;
    let person = |one: &Element| Some((one.get("id")?.into(), one.get("displayName")?.into()));
    let people = xml::parse(&people)?.children().filter_map(person).collect();
    let workbook = Workbook { package, formats, strings: shared_strings(&shared)?, people };
    write_sheets(&names.iter().map(|name| &**name).collect::<Vec<_>>(), wanted, |index, sheet| {
        sheet.is_hidden = entries[index].get("state").is_some_and(|state| state != "visible");
        links.target(entries[index]).map_or(Ok(()), |part| workbook.read_sheet(&part, sheet))
    })
}

fn formats(styles: &Element) -> Formats {
    let mut formats = Formats::default();
    for format in styles.all("numFmts").flat_map(Element::children) {
        if let (Some(id), Some(code)) = (format.number("numFmtId"), format.get("formatCode")) {
            formats.define(id, &code);
        }
    }
    let cell_styles = styles.all("cellXfs").flat_map(Element::children);
    formats.styles = cell_styles.map(|style| style.number("numFmtId").unwrap_or(0)).collect();
    formats
}

fn shared_strings(text: &str) -> Result<Vec<Cow<'_, str>>> {
    let (mut stream, mut strings) = (Stream::new(text), Vec::new());
    while let Some(tag) = stream.next_tag()? {
        if tag.name() == "si" {
            strings.push(rich_text(&mut stream)?);
        }
    }
    Ok(strings)
}

/// The text of the current element, which is plain or in runs.
fn rich_text<'a>(stream: &mut Stream<'a>) -> Result<Cow<'a, str>> {
    let (mut plain, mut runs) = (Cow::Borrowed(""), None::<Line>);
    while let Some(tag) = stream.next_child()? {
        match tag.name() {
            "t" => plain = stream.text()?,
            "r" => {
                let run = stream.element(tag)?;
                let height = run.child("rPr").and_then(|settings| settings.setting("vertAlign"));
                let style = Style {
                    script: Script::at_height(&height.unwrap_or_default()),
                    ..Style::default()
                };
                runs.get_or_insert_default()
                    .push(&run.child("t").map(Element::text).unwrap_or_default(), &style);
            }
            // A guide to pronunciation.
            _ => drop(stream.text()?),
        }
    }
    Ok(unescaped(runs.map_or(plain, |runs| runs.to_value().into())))
}

/// Excel writes a character that XML cannot hold as `_x000D_`.
fn unescaped(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.contains('_') {
        return text;
    }
    let (mut plain, mut rest) = (String::new(), &*text);
    while let Some((before, after)) = rest.split_once("_x") {
        let digits = after.get(..5).and_then(|digits| digits.strip_suffix('_'));
        let character =
            digits.and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
        plain += before;
        if let Some(character) = character {
            plain.push(character);
            rest = &after[5..];
        } else {
            plain += "_x";
            rest = after;
        }
    }
    (plain + rest).into()
}

struct Workbook<'a> {
    package: &'a Package,
    formats: Formats,
    strings: Vec<Cow<'a, str>>,
    people: HashMap<String, String>,
}

impl Workbook<'_> {
    fn read_sheet(&self, part: &str, sheet: &mut Sheet) -> Result<()> {
        let (text, links) = (self.package.text(part)?, Relationships::of(self.package, part)?);
        let mut stream = Stream::new(&text);
        // A row or a cell need not say where it is, and then follows the last.
        let (mut next, mut next_row) = (Position::default(), 0_u32);
        while let Some(tag) = stream.next_tag()?.filter(|_| !sheet.is_full()) {
            match tag.name() {
                "c" => self.read_cell(&tag, &mut stream, &mut next, sheet)?,
                "row" => {
                    let row = tag.number::<u32>("r").map_or(next_row, |row| row.saturating_sub(1));
                    (next, next_row) = (Position { row, column: 0 }, row.saturating_add(1));
                    if tag.is_on("hidden") {
                        sheet.hide_rows(row..=row);
                    }
                }
                "col" if tag.is_on("hidden") => {
                    let [first, last] = ["min", "max"]
                        .map(|end| tag.number::<u32>(end).unwrap_or(1).saturating_sub(1));
                    sheet.hide_columns(first..=last);
                }
                "mergeCell" => {
                    if let Some((first, last)) = range(&tag) {
                        sheet.merge(first, last);
                    }
                }
                "hyperlink" => {
                    if let (Some((at, _)), Some(address)) = (range(&tag), links.target(&tag)) {
                        sheet.link(at, &address);
                    }
                }
                _ => {}
            }
        }
        self.read_comments(&links, sheet)?;
        links.all("drawing").try_for_each(|part| self.read_drawing(part, sheet))
    }

    fn read_cell(
        &self,
        tag: &Tag,
        stream: &mut Stream,
        next: &mut Position,
        sheet: &mut Sheet,
    ) -> Result<()> {
        let (mut at, mut kind, mut style) = (*next, Cow::Borrowed("n"), 0);
        for (name, value) in tag.raw_attributes() {
            match name {
                "r" => at = Position::parse(&value).unwrap_or(at),
                "t" => kind = value,
                "s" => style = value.parse().unwrap_or(0),
                _ => {}
            }
        }
        *next = Position { column: at.column.saturating_add(1), ..at };
        let (mut stored, mut formula) = (Cow::Borrowed(""), None);
        while let Some(child) = stream.next_child()? {
            match child.name() {
                "v" => stored = stream.text()?,
                "is" => stored = rich_text(stream)?,
                "f" => formula = Some(stream.text()?),
                _ => drop(stream.text()?),
            }
        }
        match (&*kind, formula) {
            ("str", _) => sheet.set(at, &unescaped(stored)),
            (_, Some(formula)) if stored.is_empty() => {
                sheet.lacks_results = true;
                sheet.set(at, &format!("={formula}"));
            }
            _ if stored.is_empty() => {}
            ("s", _) => {
                let string =
                    stored.trim().parse::<usize>().ok().and_then(|index| self.strings.get(index));
                sheet.set(
                    at,
                    string.ok_or_else(|| {
                        format!("the file is damaged: the text of {at} is missing")
                    })?,
                );
            }
            ("b", _) => {
                sheet.set(at, if matches!(&*stored, "0" | "false") { "FALSE" } else { "TRUE" })
            }
            ("d", _) => sheet.set(at, stored.trim_end_matches('Z').trim_end_matches("T00:00:00")),
            ("n", _)
                if matches!(self.formats.of_style(style), Format::Plain) && is_plain(&stored) =>
            {
                sheet.set(at, &stored)
            }
            ("n", _) => match stored.trim().parse() {
                Ok(number) => sheet.set(at, &self.formats.show(number, style)),
                Err(_) => sheet.set(at, &stored),
            },
            _ => sheet.set(at, &stored),
        }
        Ok(())
    }

    fn read_comments(&self, links: &Relationships, sheet: &mut Sheet) -> Result<()> {
        for kind in ["comments", "threadedComment"] {
            let text = self.package.optional_text(links.first(kind))?;
            let root = xml::parse(&text)?;
            let authors: Vec<_> = root.find_all("author").into_iter().map(Element::text).collect();
            for comment in root.find_all("comment").into_iter().chain(root.all("threadedComment")) {
                let listed =
                    comment.number::<usize>("authorId").and_then(|index| authors.get(index));
                let person = comment.get("personId").and_then(|id| self.people.get(&*id));
                let author =
                    person.cloned().or(listed.map(|name| name.to_string())).unwrap_or_default();
                let text = comment.child("text").map(Element::text).unwrap_or_default();
                // A thread is stored a second time, under such a name, for older programs.
                if let Some((at, _)) = range(comment).filter(|_| !author.starts_with("tc={")) {
                    sheet.comment(
                        at,
                        &Comment { author, text: unescaped(text).into(), ..Comment::default() },
                    );
                }
            }
        }
        Ok(())
    }

    fn read_drawing(&self, part: &str, sheet: &mut Sheet) -> Result<()> {
        let text = self.package.optional_text(Some(part))?;
        for anchor in xml::parse(&text)?.children() {
            let said: Vec<_> = anchor.find_all("p").into_iter().map(Element::text).collect();
            if !said.concat().trim().is_empty() {
                sheet.remark(placeholder("Text box", &said.join(" ")));
            } else if anchor.find("chart").is_some() {
                sheet.remark(placeholder("Chart", ""));
            } else if anchor.find("pic").is_some() {
                sheet.remark(placeholder("Picture", ""));
            }
        }
        Ok(())
    }
}

/// The first and the last cell of `ref`.
fn range(tag: &Tag) -> Option<(Position, Position)> {
    let range = tag.get("ref")?;
    let (first, last) = range.split_once(':').unwrap_or((&range, &range));
    Some((Position::parse(first)?, Position::parse(last)?))
}
