//! Word's documents: the body, then headers and footers, notes and comments.

mod lists;
mod runs;
mod styles;

use super::Relationships;
use crate::markdown::{Blocks, Comment, MERGED_LEFT, MERGED_UP, Style, placeholder};
use crate::package::Package;
use crate::xml::{self, Element};
use combined_mcp_decoder::Result;
use lists::Lists;
use runs::{Field, Paragraph};
use std::collections::HashMap;
use styles::Styles;

/// Word's own limit.
const MOST_COLUMNS: usize = 63;

pub fn read(package: &Package, main: &str) -> Result<String> {
    let links = Relationships::of(package, main)?;
    let styles = Styles::new(&xml::parse(&package.optional_text(links.first("styles"))?)?);
    let lists = Lists::new(&xml::parse(&package.optional_text(links.first("numbering"))?)?);
    let mut reader = Reader {
        package,
        links: Relationships::default(),
        styles,
        lists,
        fields: Vec::new(),
        labels: HashMap::new(),
        quoted: HashMap::new(),
        quoting: Vec::new(),
    };
    let mut to = Blocks::default();
    reader.in_part(Some(main), |reader, document| match document.child("body") {
        Some(body) => reader.blocks(body, &mut to),
        None => Err("the file is damaged: the document has no body".to_owned()),
    })?;
    let mut margins = Vec::new();
    for (kind, shown) in [("header", "Header"), ("footer", "Footer")] {
        for part in links.all(kind) {
            reader.in_part(Some(part), |reader, root| {
                margins.push((shown, reader.nested(root)?));
                Ok(())
            })?;
        }
    }
    to.margins(margins);
    for kind in ["footnotes", "endnotes", "comments"] {
        reader.in_part(links.first(kind), |reader, notes| reader.notes(notes, &mut to))?;
    }
    Ok(to.finish())
}

struct Reader<'a> {
    package: &'a Package,
    /// Of the part that is being read.
    links: Relationships,
    styles: Styles,
    lists: Lists,
    /// Those that are open, which can last for many paragraphs.
    fields: Vec<Field>,
    /// For each kind of note, the number of each id, in the order of their marks.
    labels: HashMap<&'static str, HashMap<String, usize>>,
    /// The text that each comment is about, and the comments whose text is still going on.
    quoted: HashMap<String, String>,
    quoting: Vec<String>,
}

impl Reader<'_> {
    fn in_part(
        &mut self,
        part: Option<&str>,
        read: impl FnOnce(&mut Self, &Element) -> Result<()>,
    ) -> Result<()> {
        let Some(part) = part else { return Ok(()) };
        self.links = Relationships::of(self.package, part)?;
        self.fields.clear();
        self.quoting.clear();
        read(self, &xml::parse(&self.package.optional_text(Some(part))?)?)
    }

    /// `1` for the first footnote, `e1` for the first endnote and `c1` for the first comment.
    fn label(&mut self, kind: &str, id: &str) -> String {
        let prefix = match kind {
            "footnote" | "footnoteReference" => "",
            "endnote" | "endnoteReference" => "e",
            _ => "c",
        };
        let numbers = self.labels.entry(prefix).or_default();
        let next = numbers.len() + 1;
        format!("{prefix}{}", numbers.entry(id.to_owned()).or_insert(next))
    }

    fn notes(&mut self, notes: &Element, to: &mut Blocks) -> Result<()> {
        for note in notes.children() {
            // The others are the rules between the text and its notes.
            if note.get("type").is_some_and(|kind| kind != "normal") {
                continue;
            }
            let (id, mut text) = (note.get("id").unwrap_or_default(), self.nested(note)?);
            if text.is_empty() {
                continue;
            }
            if note.name() == "comment" {
                let author = note.get("author").unwrap_or_default().into_owned();
                let quoted = self.quoted.remove(&*id).unwrap_or_default();
                text = Comment { author, quoted, text }.worded();
            }
            to.note(&self.label(note.name(), &id), &text);
        }
        Ok(())
    }

    fn nested(&mut self, parent: &Element) -> Result<String> {
        let mut blocks = Blocks::nested();
        self.blocks(parent, &mut blocks)?;
        Ok(blocks.finish())
    }

    fn blocks(&mut self, parent: &Element, to: &mut Blocks) -> Result<()> {
        for child in parent.children() {
            match child.name() {
                "p" => self.paragraph(child, to)?,
                "tbl" => self.table(child, to)?,
                "altChunk" => to.markup(&placeholder("Embedded document", "not read")),
                "commentRangeStart" | "commentRangeEnd" => self.comment_range(child),
                "Fallback" => {}
                _ => self.blocks(child, to)?,
            }
        }
        Ok(())
    }

    fn paragraph(&mut self, element: &Element, to: &mut Blocks) -> Result<()> {
        let settings = self.styles.of_paragraph(element.child("pPr"));
        let mut paragraph = Paragraph::default();
        let style = settings.text.applied_to(&Style::default());
        self.inline(element, &style, &mut paragraph)?;
        // A paragraph whose end was deleted has given up its number.
        let is_deleted = element.at(&["pPr", "rPr", "del"]).is_some();
        let level = settings.list_level.unwrap_or(0);
        let label = settings.list.and_then(|list| self.lists.label(list, level, is_deleted));
        match (settings.heading_level(), label) {
            (Some(rank), label) => to.heading(rank, &label.unwrap_or_default(), &paragraph.line),
            (None, Some(label)) => to.item(level + settings.extra_depth, &label, &paragraph.line),
            (None, None) => to.paragraph(&paragraph.line),
        }
        for drawing in paragraph.drawings {
            for text_box in drawing.find_all("txbxContent") {
                self.blocks(text_box, to)?;
            }
            if drawing.find("txbxContent").is_none() {
                super::graphics::write(self.package, &self.links, drawing, to)?;
            }
        }
        Ok(())
    }

    fn table(&mut self, table: &Element, to: &mut Blocks) -> Result<()> {
        let mut rows = Vec::new();
        for row in table.find_all("tr") {
            let columns = |settings: Option<&Element>, name| {
                Some(settings?.setting(name)?.parse::<usize>().ok()?.min(MOST_COLUMNS))
            };
            let mut cells =
                vec![String::new(); columns(row.child("trPr"), "gridBefore").unwrap_or(0)];
            for cell in row.find_all("tc") {
                let goes_on = |name| {
                    cell.at(&["tcPr", name]).is_some_and(|merge| !merge.is("val", "restart"))
                };
                cells.push(match self.nested(cell)? {
                    text if text.is_empty() && goes_on("vMerge") => MERGED_UP.to_owned(),
                    text if text.is_empty() && goes_on("hMerge") => MERGED_LEFT.to_owned(),
                    text => text,
                });
                if cells.len() < MOST_COLUMNS {
                    let covered = 1..columns(cell.child("tcPr"), "gridSpan").unwrap_or(1);
                    cells.extend(covered.map(|_| MERGED_LEFT.to_owned()));
                }
            }
            rows.push(cells);
        }
        to.table(&rows);
        Ok(())
    }
}
