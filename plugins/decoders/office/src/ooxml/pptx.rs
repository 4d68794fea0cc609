//! PowerPoint's slides, with their notes and comments.

use super::{Relationships, graphics, math};
use crate::markdown::{
    Blocks, Comment, Counter, LEVELS, Line, ListLevel, MERGED_LEFT, MERGED_UP, Numerals, Script,
    Style, placeholder,
};
use crate::package::Package;
use crate::xml::{self, Element};
use combined_mcp_decoder::{Result, select_pages};
use std::collections::HashMap;

pub fn read(package: &Package, main: &str, pages: Option<&str>) -> Result<String> {
    let (text, links) = (package.text(main)?, Relationships::of(package, main)?);
    let presentation = xml::parse(&text)?;
    let ids = presentation.child("sldIdLst").into_iter().flat_map(Element::children);
    let parts: Vec<_> = ids.filter_map(|id| links.target(id)).collect();
    let authors = authors(package, &links)?;
    let mut to = Blocks::default();
    for index in select_pages(pages, parts.len(), "slide")? {
        let (text, links) =
            (package.text(&parts[index])?, Relationships::of(package, &parts[index])?);
        let slide = xml::parse(&text)?;
        to.slide(index + 1, parts.len(), slide.get("show").is_some() && !slide.is_on("show"));
        if let Some(shapes) = slide.at(&["cSld", "spTree"]) {
            Slide { package, links: &links }.shapes(shapes, &mut to)?;
        }
        if let Some(part) = links.first("notesSlide") {
            write_notes(package, part, &mut to)?;
        }
        for part in links.all("comments") {
            write_comments(&xml::parse(&package.optional_text(Some(part))?)?, &authors, &mut to);
        }
    }
    Ok(to.finish())
}

fn authors(package: &Package, links: &Relationships) -> Result<HashMap<String, String>> {
    let mut names = HashMap::new();
    for kind in ["commentAuthors", "authors"] {
        let text = package.optional_text(links.first(kind))?;
        let name = |author: &Element| Some((author.get("id")?.into(), author.get("name")?.into()));
        names.extend(xml::parse(&text)?.children().filter_map(name));
    }
    Ok(names)
}

fn write_notes(package: &Package, part: &str, to: &mut Blocks) -> Result<()> {
    let (text, links) = (package.optional_text(Some(part))?, Relationships::of(package, part)?);
    let mut notes = Blocks::nested();
    for shape in xml::parse(&text)?.find_all("sp") {
        let is_furniture = matches!(role(shape).as_deref(), Some("sldNum" | "hdr" | "ftr" | "dt"));
        if let Some(body) = shape.child("txBody").filter(|_| !is_furniture) {
            Slide { package, links: &links }.text(body, false, &mut notes);
        }
    }
    to.speaker_notes(notes);
    Ok(())
}

fn write_comments(list: &Element, authors: &HashMap<String, String>, to: &mut Blocks) {
    for thread in list.children() {
        for comment in [thread].into_iter().chain(thread.find_all("reply")) {
            let author = comment.get("authorId").and_then(|id| authors.get(&*id)).cloned();
            let paragraphs = comment.child("txBody").into_iter().flat_map(|body| body.all("p"));
            let texts: Vec<_> = comment.all("text").chain(paragraphs).map(Element::text).collect();
            let (author, text) = (author.unwrap_or_default(), texts.join(" "));
            to.comment(&Comment { author, text, ..Comment::default() });
        }
    }
}

/// The part of the layout that a shape fills, if any.
fn role(shape: &Element) -> Option<String> {
    let placeholder = shape.at(&["nvSpPr", "nvPr", "ph"])?;
    Some(placeholder.get("type").map_or("body".to_owned(), Into::into))
}

fn is_title(shape: &Element) -> bool {
    matches!(role(shape).as_deref(), Some("title" | "ctrTitle"))
}

struct Slide<'a> {
    package: &'a Package,
    links: &'a Relationships,
}

impl Slide<'_> {
    fn shapes(&self, group: &Element, to: &mut Blocks) -> Result<()> {
        let mut shapes: Vec<&Element> = group.children().collect();
        shapes.sort_by_key(|shape| !is_title(shape));
        for shape in shapes {
            let description = || shape.find("cNvPr").map(graphics::description).unwrap_or_default();
            match (shape.name(), shape.child("txBody")) {
                ("sp", Some(body)) if is_title(shape) => {
                    let mut title = Line::default();
                    for paragraph in body.all("p") {
                        self.runs(paragraph, &mut title);
                        title.push(" ", &Style::default());
                    }
                    to.heading(1, "", &title);
                }
                ("sp", Some(body)) => match role(shape).as_deref() {
                    Some("sldNum") => {}
                    role => self.text(body, matches!(role, Some("body" | "obj")), to),
                },
                ("grpSp", _) => self.shapes(shape, to)?,
                ("AlternateContent", _) => {
                    shape.children().take(1).try_for_each(|choice| self.shapes(choice, to))?;
                }
                ("pic", _) => to.markup(&placeholder("Picture", &description())),
                ("graphicFrame", _) => {
                    if let Some(table) = shape.find("tbl") {
                        self.table(table, to);
                    } else if !graphics::write(self.package, self.links, shape, to)? {
                        to.markup(&placeholder("Embedded object", &description()));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn table(&self, table: &Element, to: &mut Blocks) {
        let cell = |cell: &Element| {
            let mut text = Blocks::nested();
            if cell.is_on("vMerge") {
                text.markup(MERGED_UP);
            } else if cell.is_on("hMerge") {
                text.markup(MERGED_LEFT);
            } else if let Some(body) = cell.child("txBody") {
                self.text(body, false, &mut text);
            }
            text.finish()
        };
        let rows: Vec<_> = table.all("tr").map(|row| row.all("tc").map(cell).collect()).collect();
        to.table(&rows);
    }

    fn text(&self, body: &Element, has_bullets: bool, to: &mut Blocks) {
        let (mut counter, mut levels) = (Counter::default(), vec![ListLevel::default(); LEVELS]);
        for paragraph in body.all("p").filter(|paragraph| !paragraph.text().trim().is_empty()) {
            let mut line = Line::default();
            self.runs(paragraph, &mut line);
            let settings = paragraph.child("pPr");
            let setting = |name| settings?.child(name);
            let level = settings.and_then(|all| all.number("lvl")).unwrap_or(0).min(LEVELS - 1);
            if let Some(numbering) = setting("buAutoNum") {
                let wanted = list_level(numbering, level);
                let goes_on =
                    levels[level].pattern == wanted.pattern && levels[level].start == wanted.start;
                let number = if goes_on { None } else { Some(wanted.start) };
                levels[level] = wanted;
                to.item(level, &counter.next(&levels, level, number), &line);
                continue;
            }
            levels[level..].fill(ListLevel::default());
            let has_own_bullet = setting("buChar").or(setting("buBlip")).is_some();
            if has_own_bullet || (has_bullets && setting("buNone").is_none()) {
                to.item(level, "", &line);
            } else {
                to.paragraph(&line);
            }
        }
    }

    fn runs(&self, paragraph: &Element, line: &mut Line) {
        for run in paragraph.children() {
            let style = run.child("rPr").map(|all| self.style(all)).unwrap_or_default();
            match (run.name(), run.child("t")) {
                ("r" | "fld", Some(text)) => line.push(&text.text(), &style),
                ("br", _) => line.push("\n", &style),
                ("m", _) => line.push_markup(&math::formula(run), &style),
                ("AlternateContent", _) => {
                    run.children().take(1).for_each(|choice| self.runs(choice, line))
                }
                _ => {}
            }
        }
    }

    fn style(&self, settings: &Element) -> Style {
        Style {
            bold: settings.is_on("b"),
            italic: settings.is_on("i"),
            struck: settings.get("strike").is_some_and(|kind| kind != "noStrike"),
            script: Script::at_height(&settings.get("baseline").unwrap_or_default()),
            link: settings.child("hlinkClick").and_then(|link| self.links.target(link)),
            ..Style::default()
        }
    }
}

/// From a scheme such as `alphaLcParenR`.
fn list_level(numbering: &Element, level: usize) -> ListLevel {
    let scheme = numbering.get("type").unwrap_or_default();
    let numerals = match scheme.get(..7) {
        Some("alphaLc") => Numerals::LowerLetter,
        Some("alphaUc") => Numerals::UpperLetter,
        Some("romanLc") => Numerals::LowerRoman,
        Some("romanUc") => Numerals::UpperRoman,
        _ => Numerals::Decimal,
    };
    let before = if scheme.ends_with("ParenBoth") { "(" } else { "" };
    let after = if scheme.contains("Paren") { ")" } else { "." };
    let (pattern, start) = (format!("{before}%{}{after}", level + 1), numbering.number("startAt"));
    ListLevel { numerals, pattern, start: start.unwrap_or(1), is_all_decimal: false }
}
