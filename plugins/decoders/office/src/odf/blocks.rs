//! Headings, lists, tables and frames.

use super::Reader;
use crate::markdown::{
    Blocks, Counter, Line, ListLevel, MERGED_LEFT, MERGED_UP, Numerals, Style, on_one_line,
    placeholder,
};
use crate::xml::{self, Element};
use combined_mcp_decoder::Result;

/// No table in a text is wider, whatever its cells say of repeating themselves.
const MOST_COLUMNS: usize = 64;

/// Where in a list a paragraph is.
struct Place<'p> {
    levels: &'p [ListLevel],
    counter: &'p mut Counter,
    level: usize,
}

impl<'e> Reader<'e> {
    pub(super) fn nested(&mut self, parent: &'e Element<'e>) -> Result<String> {
        let mut blocks = Blocks::nested();
        self.blocks(parent, &mut blocks)?;
        Ok(blocks.finish())
    }

    pub(super) fn blocks(&mut self, parent: &'e Element<'e>, to: &mut Blocks) -> Result<()> {
        parent.children().try_for_each(|child| self.block(child, to))
    }

    pub(super) fn block(&mut self, element: &'e Element<'e>, to: &mut Blocks) -> Result<()> {
        match element.name() {
            "p" | "h" => self.paragraph(element, None, to, Blocks::paragraph),
            "list" => self.list(element, to),
            "table" => self.table(element, to),
            "frame" => self.frame(element, to),
            "change" => {
                let mut line = Line::default();
                self.deleted_text(element, &Style::default(), &mut line);
                to.paragraph(&line);
                Ok(())
            }
            "change-start" | "change-end" => {
                self.change_mark(element);
                Ok(())
            }
            "tracked-changes" | "forms" => Ok(()),
            _ => self.blocks(element, to),
        }
    }

    /// `label` is its number in a list, and `write` takes it unless it is a heading.
    fn paragraph(
        &mut self,
        element: &'e Element<'e>,
        label: Option<&str>,
        to: &mut Blocks,
        write: impl FnOnce(&mut Blocks, &Line),
    ) -> Result<()> {
        let (line, frames) = self.line(element)?;
        if element.name() == "h" {
            let level = element.number("outline-level").unwrap_or(1).max(1);
            let start =
                element.number("start-value").filter(|_| element.is_on("restart-numbering"));
            let label = match label {
                Some(label) => label.to_owned(),
                None if element.is_on("is-list-header") => String::new(),
                None => self.headings.next(&self.styles.outline, level - 1, start),
            };
            to.heading(level, &label, &line);
        } else if let Some(level) = self.styles.heading_level(element) {
            to.heading(level, label.unwrap_or_default(), &line);
        } else {
            write(to, &line);
        }
        frames.into_iter().try_for_each(|frame| self.block(frame, to))
    }

    fn list(&mut self, list: &'e Element<'e>, to: &mut Blocks) -> Result<()> {
        let style = list.get("style-name").unwrap_or_default();
        let earlier = match list.get("continue-list") {
            None if list.is_on("continue-numbering") => Some(style.clone()),
            id => id,
        };
        let mut counter =
            earlier.and_then(|key| self.lists.get(&*key)).cloned().unwrap_or_default();
        let levels = self.styles.list(&style);
        self.items(list, Place { levels, counter: &mut counter, level: 0 }, to)?;
        for key in [Some(style), list.get("id"), list.get("continue-list")].into_iter().flatten() {
            self.lists.insert(key.into_owned(), counter.clone());
        }
        Ok(())
    }

    fn items(&mut self, list: &'e Element<'e>, place: Place, to: &mut Blocks) -> Result<()> {
        let Place { levels, counter, level } = place;
        let has_marks = levels.get(level).is_none_or(|own| own.numerals != Numerals::None);
        for item in list.children() {
            let mut is_first = item.name() == "list-item";
            for child in item.children() {
                match child.name() {
                    "list" => {
                        let own = child.get("style-name").map(|name| self.styles.list(&name));
                        let levels = own.unwrap_or(levels);
                        self.items(child, Place { levels, counter, level: level + 1 }, to)?;
                    }
                    "p" | "h" if is_first && has_marks => {
                        let label = counter.next(levels, level, item.number("start-value"));
                        self.paragraph(child, Some(&label), to, |to, line| {
                            to.item(level, &label, line)
                        })?;
                    }
                    "p" | "h" => self.paragraph(child, Some(""), to, Blocks::continue_item)?,
                    "soft-page-break" | "number" => continue,
                    _ => self.block(child, to)?,
                }
                is_first = false;
            }
        }
        Ok(())
    }

    fn table(&mut self, table: &'e Element<'e>, to: &mut Blocks) -> Result<()> {
        let mut rows = Vec::new();
        for row in table.find_all("table-row") {
            // How many more cells the last one covers in its own row.
            let (mut cells, mut spanned) = (Vec::new(), 0_usize);
            for cell in row.children().filter(|cell| cell.name().ends_with("table-cell")) {
                let text = self.nested(cell)?;
                let room = MOST_COLUMNS.saturating_sub(cells.len()).max(1);
                for _ in 0..cell.number("number-columns-repeated").unwrap_or(1).min(room) {
                    if cell.name() == "table-cell" {
                        spanned = cell.number("number-columns-spanned").unwrap_or(1);
                        cells.push(text.clone());
                    } else {
                        spanned = spanned.saturating_sub(1);
                        cells.push(if spanned > 0 { MERGED_LEFT } else { MERGED_UP }.to_owned());
                    }
                }
            }
            rows.push(cells);
        }
        to.table(&rows);
        Ok(())
    }

    /// A frame holds one thing, and then pictures of it for programs that cannot show that.
    fn frame(&mut self, frame: &'e Element<'e>, to: &mut Blocks) -> Result<()> {
        let Some(held) = frame.children().next() else { return Ok(()) };
        match (held.name(), frame.get("class").as_deref()) {
            (_, Some("page-number")) => {}
            ("text-box", Some("title")) => {
                let mut title = Line::default();
                for paragraph in held.find_all("p") {
                    self.inline(paragraph, &Style::default(), &mut title, &mut Vec::new())?;
                    title.push(" ", &Style::default());
                }
                to.heading(1, "", &title);
            }
            ("text-box" | "table", _) => self.block(held, to)?,
            ("object", _) => self.object(held, to)?,
            _ => to.markup(&picture(frame)),
        }
        Ok(())
    }

    /// The XML of an embedded document.
    pub(super) fn embedded(&self, object: &Element) -> Result<String> {
        let folder = object.get("href").unwrap_or_default();
        let folder = folder.trim_start_matches("./").trim_end_matches('/');
        if folder.is_empty() {
            return Ok(String::new());
        }
        self.package.optional_text(Some(&format!("{folder}/content.xml")))
    }

    fn object(&self, object: &Element, to: &mut Blocks) -> Result<()> {
        let text = self.embedded(object)?;
        let root = xml::parse(&text)?;
        if let Some(formula) = formula(&root) {
            to.markup(&formula);
        } else if let Some(chart) = root.at(&["body", "chart", "chart"]) {
            let titles: Vec<_> = chart.find_all("title").into_iter().map(Element::text).collect();
            to.markup(&placeholder("Chart", &titles.join("; ")));
            let value = |cell: &Element| {
                cell.child("p").map(Element::text).unwrap_or_default().into_owned()
            };
            let rows = chart.find_all("table-row").into_iter();
            to.table(&rows.map(|row| row.children().map(value).collect()).collect::<Vec<_>>());
        } else {
            to.markup(&placeholder("Embedded object", ""));
        }
        Ok(())
    }
}

pub fn picture(frame: &Element) -> String {
    let said = ["desc", "title"].into_iter().find_map(|name| frame.child(name)).map(Element::text);
    placeholder("Picture", &said.or(frame.get("name")).unwrap_or_default())
}

/// As its author typed it, which the file keeps beside the MathML.
pub fn formula(root: &Element) -> Option<String> {
    let typed = root.find("annotation").unwrap_or(root);
    (root.name() == "math").then(|| format!("${}$", on_one_line(&typed.text())))
}
