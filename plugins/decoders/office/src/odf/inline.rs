//! What a paragraph holds: spans, links, notes, comments, tracked changes and frames.

use super::Reader;
use super::blocks::{formula, picture};
use crate::markdown::{Change, Comment, Line, Style};
use crate::xml::{self, Element, Node};
use combined_mcp_decoder::Result;

const MOST_SPACES: usize = 1000;
const MOST_OPEN_COMMENTS: usize = 32;

impl<'e> Reader<'e> {
    /// A paragraph's text, and the frames that follow it as blocks of their own.
    pub fn line(&mut self, paragraph: &'e Element<'e>) -> Result<(Line, Vec<&'e Element<'e>>)> {
        let (mut line, mut frames) = (Line::default(), Vec::new());
        let style = self.styles.of_text(paragraph, &Style::default());
        self.inline(paragraph, &style, &mut line, &mut frames)?;
        Ok((line, frames))
    }

    pub(super) fn inline(
        &mut self,
        parent: &'e Element<'e>,
        style: &Style,
        line: &mut Line,
        frames: &mut Vec<&'e Element<'e>>,
    ) -> Result<()> {
        for node in &parent.nodes {
            let style = &Style { change: self.change, ..style.clone() };
            let child = match node {
                Node::Element(child) => child,
                Node::Text(text) => {
                    self.text(&collapsed(text, line.ends_with_space()), style, line);
                    continue;
                }
            };
            match child.name() {
                "s" => self.text(
                    &" ".repeat(child.number("c").unwrap_or(1).min(MOST_SPACES)),
                    style,
                    line,
                ),
                "tab" => self.text("\t", style, line),
                "line-break" => self.text("\n", style, line),
                "a" => {
                    let address = child.get("href").filter(|address| !address.starts_with('#'));
                    self.inline(
                        child,
                        &Style { link: address.map(Into::into), ..style.clone() },
                        line,
                        frames,
                    )?;
                }
                "note" => self.note(child, line)?,
                "annotation" => self.comment(child, line),
                "annotation-end" => self.quoting.retain(|(name, _)| !child.is("name", name)),
                "change" => self.deleted_text(child, style, line),
                "change-start" | "change-end" => self.change_mark(child),
                "ruby-text" => self.text(&format!("({})", child.text()), style, line),
                "frame" => match self.frame_in_line(child)? {
                    Some(markup) => line.push_markup(&markup, style),
                    None => frames.push(child),
                },
                // A shape with text in it.
                _ if child.get("anchor-type").is_some() || child.child("p").is_some() => {
                    frames.push(child)
                }
                "number" => {}
                _ => self.inline(child, &self.styles.of_text(child, style), line, frames)?,
            }
        }
        Ok(())
    }

    fn text(&mut self, text: &str, style: &Style, line: &mut Line) {
        self.quoting.retain(|(_, index)| Comment::quote(&mut self.comments[*index].quoted, text));
        line.push(text, style);
    }

    fn note(&mut self, note: &'e Element<'e>, line: &mut Line) -> Result<()> {
        let text = note.child("note-body").map(|body| self.nested(body)).transpose()?;
        let prefix = if note.is("note-class", "endnote") { "e" } else { "" };
        let label = format!("{prefix}{}", self.notes.len() + 1);
        line.push_markup(&format!("[^{label}]"), &Style::default());
        self.notes.push((label, text.unwrap_or_default()));
        Ok(())
    }

    fn comment(&mut self, annotation: &Element, line: &mut Line) {
        // One that has a name has an end too.
        if let Some(name) =
            annotation.get("name").filter(|_| self.quoting.len() < MOST_OPEN_COMMENTS)
        {
            self.quoting.push((name.into_owned(), self.comments.len()));
        }
        self.comments.push(comment(annotation));
        line.push_markup(&format!("[^c{}]", self.comments.len()), &Style::default());
    }

    fn frame_in_line(&self, frame: &Element) -> Result<Option<String>> {
        Ok(match frame.children().next() {
            Some(held) if held.name() == "image" => Some(picture(frame)),
            Some(held) if held.name() == "object" => formula(&xml::parse(&self.embedded(held)?)?),
            _ => None,
        })
    }

    /// Deleted text is kept apart from the body, with a mark where it stood.
    pub(super) fn deleted_text(&mut self, mark: &Element, style: &Style, line: &mut Line) {
        let region = mark.get("change-id").and_then(|id| self.changes.remove(&*id));
        let Some(deletion) = region.and_then(|region| region.child("deletion")) else { return };
        let parts = deletion.children().filter(|part| part.name() != "change-info");
        let text = parts.map(plain_text).collect::<Vec<_>>().join(" ");
        line.push(&text, &Style { change: Change::Deleted, ..style.clone() });
    }

    pub(super) fn change_mark(&mut self, mark: &Element) {
        let region = mark.get("change-id").and_then(|id| self.changes.get(&*id));
        self.change =
            match region.and_then(|region| region.children().next()).map(|kind| kind.name()) {
                _ if mark.name() == "change-end" => Change::None,
                Some("insertion") => Change::Inserted,
                Some("deletion") => Change::Deleted,
                _ => Change::None,
            };
    }
}

pub fn comment(annotation: &Element) -> Comment {
    let paragraphs: Vec<String> = annotation.find_all("p").into_iter().map(plain_text).collect();
    let author = annotation.child("creator").map(Element::text).unwrap_or_default().into_owned();
    Comment { author, quoted: String::new(), text: paragraphs.join("\n") }
}

fn plain_text(element: &Element) -> String {
    let text = |node: &Node| match node {
        Node::Text(text) => text.to_string(),
        Node::Element(gap) if matches!(gap.name(), "s" | "tab" | "line-break") => " ".to_owned(),
        Node::Element(paragraph) if paragraph.name() == "p" => plain_text(paragraph) + " ",
        Node::Element(other) => plain_text(other),
    };
    element.nodes.iter().map(text).collect()
}

/// White space in the XML counts as one space, and as none after another.
fn collapsed(text: &str, mut follows_space: bool) -> String {
    let mut kept = String::with_capacity(text.len());
    for character in text.chars() {
        let is_space = character.is_ascii_whitespace();
        if !(is_space && follows_space) {
            kept.push(if is_space { ' ' } else { character });
        }
        follows_space = is_space;
    }
    kept
}
