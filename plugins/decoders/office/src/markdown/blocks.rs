//! Headings, paragraphs, lists, tables and notes, one after another.

use super::line::Line;
use super::table;
use super::text::{on_one_line, placeholder, spend};
use std::collections::HashSet;

const INDENT: &str = "    ";
const MOST_QUOTED_BYTES: usize = 120;

#[derive(Default)]
pub struct Blocks {
    text: String,
    /// A cell or a note has room only for lines.
    is_nested: bool,
    /// The levels of the list items that the last one is in, and its own.
    list_levels: Vec<usize>,
    /// What is added to the level of each heading.
    heading_offset: usize,
}

#[derive(Default)]
pub struct Comment {
    pub author: String,
    /// The text that it is about.
    pub quoted: String,
    pub text: String,
}

impl Comment {
    /// False once there is enough.
    pub fn quote(quoted: &mut String, text: &str) -> bool {
        let room = MOST_QUOTED_BYTES.saturating_sub(quoted.len());
        quoted.push_str(&text[..text.floor_char_boundary(room)]);
        if text.len() > room {
            quoted.push('…');
        }
        text.len() <= room
    }

    pub fn worded(&self) -> String {
        let mut worded = "Comment".to_owned();
        if !self.author.trim().is_empty() {
            worded += &format!(" by {}", on_one_line(&self.author));
        }
        if !self.quoted.trim().is_empty() {
            worded += &format!(" on \"{}\"", on_one_line(&self.quoted));
        }
        format!("{worded}: {}", self.text.trim())
    }
}

impl Blocks {
    pub fn nested() -> Self {
        Self { is_nested: true, ..Self::default() }
    }

    /// Starts a slide. Its own headings rank below this one.
    pub fn slide(&mut self, number: usize, count: usize, is_hidden: bool) {
        let hidden = if is_hidden { " (hidden)" } else { "" };
        self.markup(&format!("## Slide {number} of {count}{hidden}"));
        self.heading_offset = 2;
    }

    /// `label` is its number, if it has one.
    pub fn heading(&mut self, level: usize, label: &str, line: &Line) {
        let text = on_one_line(&line.to_heading());
        if text.is_empty() {
            return;
        }
        let level = level.saturating_add(self.heading_offset).clamp(1, 6);
        let mark = if self.is_nested { "" } else { &"######"[..level] };
        let parts: Vec<&str> =
            [mark, label, &text].into_iter().filter(|part| !part.is_empty()).collect();
        self.markup(&parts.join(" "));
    }

    pub fn paragraph(&mut self, line: &Line) {
        self.markup(line.to_markdown().trim_start_matches('\n'));
    }

    /// `label` is empty for a bullet.
    pub fn item(&mut self, level: usize, label: &str, line: &Line) {
        let text = line.to_markdown();
        if text.is_empty() {
            return;
        }
        let digits = label.strip_suffix(['.', ')']).unwrap_or_default();
        let marker = match label {
            "" => "-".to_owned(),
            _ if digits.parse::<u32>().is_ok() => label.to_owned(),
            _ => format!("- {label}"),
        };
        self.start_block(!self.list_levels.is_empty());
        // A level that is skipped takes no indentation, which would make the item a block of code.
        self.list_levels.retain(|outer| *outer < level);
        self.text.extend([&INDENT.repeat(self.list_levels.len()), &marker, " "]);
        self.list_levels.push(level);
        self.push_indented(&text, self.list_levels.len());
    }

    /// A further paragraph of the last item.
    pub fn continue_item(&mut self, line: &Line) {
        let text = line.to_markdown();
        if self.list_levels.is_empty() {
            self.markup(&text);
        } else if !text.is_empty() {
            self.push_indented(&format!("\n{text}"), self.list_levels.len());
        }
    }

    pub fn table(&mut self, rows: &[Vec<String>]) {
        if rows.iter().flatten().all(String::is_empty) {
            return;
        }
        let written = if self.is_nested { table::as_lines(rows) } else { table::as_table(rows) };
        spend(written.len());
        self.markup(written.trim_end());
    }

    /// The text that `[^label]` refers to.
    pub fn note(&mut self, label: &str, text: &str) {
        self.markup(&format!("[^{label}]: "));
        self.push_indented(text.trim(), 1);
    }

    /// One that has no place in the text.
    pub fn comment(&mut self, comment: &Comment) {
        self.markup(&format!("[{}]", on_one_line(&comment.worded())));
    }

    pub fn speaker_notes(&mut self, notes: Self) {
        if !notes.text.is_empty() {
            self.markup(&format!("Speaker notes:\n{}", notes.text));
        }
    }

    /// Headers and footers, each said once however many kinds of page have it.
    pub fn margins(&mut self, margins: Vec<(&str, String)>) {
        let mut seen = HashSet::new();
        for (kind, text) in margins {
            let has_words = text.contains(char::is_alphabetic);
            let note = placeholder(kind, &text);
            if has_words && seen.insert(note.clone()) {
                self.markup(&note);
            }
        }
    }

    pub fn markup(&mut self, markup: &str) {
        if !markup.is_empty() {
            self.start_block(false);
            self.list_levels.clear();
            self.text += markup;
        }
    }

    fn start_block(&mut self, is_tight: bool) {
        if !self.text.is_empty() {
            self.text += if is_tight || self.is_nested { "\n" } else { "\n\n" };
        }
    }

    fn push_indented(&mut self, text: &str, depth: usize) {
        self.text += &text.replace('\n', &format!("\n{}", INDENT.repeat(depth)));
    }

    pub fn finish(mut self) -> String {
        if !self.is_nested && !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text
    }
}
