//! What a paragraph holds: runs of text, links, tracked changes, fields and drawings.

use super::Reader;
use crate::markdown::{Change, Comment, Line, Style, placeholder};
use crate::ooxml::{graphics, math};
use crate::xml::Element;
use combined_mcp_decoder::Result;
use std::borrow::Cow;
use std::rc::Rc;

/// Of comments whose text overlaps, and of fields inside each other.
const MOST_OPEN: usize = 32;
/// What the codes from 0x41 to 0x5A, and from 0x61 to 0x7A, stand for in the Symbol font.
const GREEK: [&str; 2] = ["ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", "αβχδεφγηιϕκλμνοπθρστυϖωξψζ"];

#[derive(Default)]
pub struct Paragraph<'e> {
    pub line: Line,
    /// Their text boxes and charts follow the paragraph.
    pub drawings: Vec<&'e Element<'e>>,
}

#[derive(Default)]
pub struct Field {
    instruction: String,
    link: Option<Rc<str>>,
}

impl Reader<'_> {
    pub(super) fn inline<'e>(
        &mut self,
        parent: &'e Element<'e>,
        style: &Style,
        to: &mut Paragraph<'e>,
    ) -> Result<()> {
        for child in parent.children() {
            let changed = |change| Style { change, ..style.clone() };
            let linked =
                |link: Option<_>| Style { link: link.or(style.link.clone()), ..style.clone() };
            match child.name() {
                "r" => {
                    let mut style = self.styles.of_run(child.child("rPr"), style);
                    style.link =
                        self.fields.iter().find_map(|field| field.link.clone()).or(style.link);
                    self.run(child, &style, to)?;
                }
                "ins" | "moveTo" => self.inline(child, &changed(Change::Inserted), to)?,
                "del" | "moveFrom" => self.inline(child, &changed(Change::Deleted), to)?,
                "hyperlink" => {
                    let address =
                        self.links.target(child).map(|address| match child.get("anchor") {
                            Some(anchor) => format!("{address}#{anchor}").into(),
                            None => address,
                        });
                    self.inline(child, &linked(address), to)?;
                }
                "fldSimple" => {
                    self.inline(
                        child,
                        &linked(link_in(&child.get("instr").unwrap_or_default())),
                        to,
                    )?;
                }
                "oMath" | "oMathPara" => to.line.push_markup(&math::formula(child), style),
                "commentRangeStart" | "commentRangeEnd" => self.comment_range(child),
                "pPr" | "sdtPr" | "Fallback" => {}
                _ => self.inline(child, style, to)?,
            }
        }
        Ok(())
    }

    pub(super) fn comment_range(&mut self, mark: &Element) {
        let id = mark.get("id").unwrap_or_default();
        self.quoting.retain(|open| *open != id);
        if mark.name() == "commentRangeStart" && self.quoting.len() < MOST_OPEN {
            self.quoting.push(id.into_owned());
        }
    }

    fn text(&mut self, text: &str, style: &Style, line: &mut Line) {
        self.quoting.retain(|id| Comment::quote(self.quoted.entry(id.clone()).or_default(), text));
        line.push(text, style);
    }

    fn run<'e>(
        &mut self,
        run: &'e Element<'e>,
        style: &Style,
        to: &mut Paragraph<'e>,
    ) -> Result<()> {
        for child in run.children() {
            match child.name() {
                "t" | "delText" => self.text(&unbroken(child.text()), style, &mut to.line),
                "tab" | "ptab" => self.text("\t", style, &mut to.line),
                "br" | "cr" => self.text("\n", style, &mut to.line),
                "noBreakHyphen" => self.text("-", style, &mut to.line),
                "sym" => self.text(&symbol(child).to_string(), style, &mut to.line),
                kind @ ("footnoteReference" | "endnoteReference" | "commentReference") => {
                    let label = self.label(kind, &child.get("id").unwrap_or_default());
                    to.line.push_markup(
                        &format!("[^{label}]"),
                        &Style { change: style.change, ..Style::default() },
                    );
                }
                "fldChar" => self.field_mark(child, style, &mut to.line),
                "instrText" => {
                    if let Some(field) = self.fields.last_mut() {
                        field.instruction += &child.text();
                    }
                }
                "drawing" | "pict" | "object" => drawing(child, style, to),
                "ruby" => {
                    for (name, before, after) in [("rubyBase", "", ""), ("rt", "(", ")")] {
                        let text = child.child(name).map(Element::text).unwrap_or_default();
                        self.text(&format!("{before}{text}{after}"), style, &mut to.line);
                    }
                }
                "AlternateContent" => {
                    let choice =
                        child.child("Choice").filter(|choice| choice.child("drawing").is_some());
                    if let Some(chosen) = choice.or(child.child("Fallback")) {
                        self.run(chosen, style, to)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn field_mark(&mut self, mark: &Element, style: &Style, line: &mut Line) {
        match mark.get("fldCharType").as_deref() {
            Some("begin") if self.fields.len() < MOST_OPEN => self.fields.push(Field::default()),
            Some("separate") => {
                if let Some(field) = self.fields.last_mut() {
                    field.link = link_in(&std::mem::take(&mut field.instruction));
                }
            }
            Some("end") => drop(self.fields.pop()),
            _ => {}
        }
        if let Some(check_box) = mark.at(&["ffData", "checkBox"]) {
            let state = check_box.child("checked").or(check_box.child("default"));
            line.push(if state.is_some_and(super::styles::is_set) { "☒" } else { "☐" }, style);
        } else if let Some(list) = mark.at(&["ffData", "ddList"]) {
            let chosen = list.setting("result").and_then(|index| index.parse().ok()).unwrap_or(0);
            let entry = list.all("listEntry").nth(chosen).and_then(|entry| entry.get("val"));
            line.push(&entry.unwrap_or_default(), style);
        }
    }
}

fn drawing<'e>(drawing: &'e Element<'e>, style: &Style, to: &mut Paragraph<'e>) {
    let has = |names: &[&str]| names.iter().any(|name| drawing.find(name).is_some());
    if has(&["txbxContent", "chart", "relIds"]) {
        return to.drawings.push(drawing);
    }
    let properties = drawing.find("docPr").or(drawing.find("shape"));
    let description = properties.map(graphics::description).unwrap_or_default();
    if let Some(object) = drawing.find("OLEObject") {
        let kind = object.get("ProgID").unwrap_or_default();
        to.line.push_markup(&placeholder("Embedded object", &kind), style);
    } else if let Some(text) = drawing.find("textpath").and_then(|path| path.get("string")) {
        to.line.push(&text, style);
    } else if has(&["blip", "imagedata"]) {
        to.line.push_markup(&placeholder("Picture", &description), style);
    }
}

/// Word shows a line break in the XML as a space.
fn unbroken(text: Cow<'_, str>) -> Cow<'_, str> {
    match memchr::memchr2(b'\n', b'\r', text.as_bytes()) {
        Some(_) => text.replace(['\n', '\r'], " ").into(),
        None => text,
    }
}

/// The address in `HYPERLINK "address"`.
fn link_in(instruction: &str) -> Option<Rc<str>> {
    let rest = instruction.trim().strip_prefix("HYPERLINK")?.trim_start();
    let address = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => rest.split(' ').next().filter(|word| !word.starts_with('\\')),
    };
    address.map(Into::into)
}

/// A character of a symbol font, which has a code of the font's own.
fn symbol(symbol: &Element) -> char {
    let code = symbol.get("char").and_then(|code| u32::from_str_radix(&code, 16).ok()).unwrap_or(0);
    let low = code & 0xFF;
    let known = match (&*symbol.get("font").unwrap_or_default(), low) {
        ("Symbol", 0x41..=0x5A) => GREEK[0].chars().nth(low as usize - 0x41),
        ("Symbol", 0x61..=0x7A) => GREEK[1].chars().nth(low as usize - 0x61),
        ("Symbol", 0xA3..=0xBB) => "≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈".chars().nth(low as usize - 0xA3),
        ("Symbol", 0x2D) => Some('−'),
        ("Wingdings", 0xFB..=0xFE) => "✗✓☒☑".chars().nth(low as usize - 0xFB),
        ("Wingdings", 0x6F | 0xA8) => Some('☐'),
        ("Wingdings", 0xE0 | 0xE8) => Some('→'),
        _ => char::from_u32(code).filter(|character| !character.is_control()),
    };
    known.unwrap_or(char::REPLACEMENT_CHARACTER)
}
