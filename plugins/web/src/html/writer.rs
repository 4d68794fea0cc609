//! Writes Markdown from left to right. Gaps, list markers and opening marks wait for the next text,
//! so an empty element leaves nothing behind and white space ends up outside the marks.

use super::allowance::Allowance;
use combined_mcp_markdown::Escaper;
use std::borrow::Cow;
use std::mem::take;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Blocks,
    /// Every gap is a space, as in a heading or a cell.
    Line,
    /// One line, with no escapes.
    Code,
    /// White space is kept, and there are no escapes.
    Preformatted,
}

/// Of two gaps that meet, the wider one counts.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Gap {
    None,
    Space,
    /// A new line inside a paragraph.
    Break,
    /// A new block on the next line.
    Line,
    Paragraph,
}

pub struct Span {
    pub open: &'static str,
    pub close: Cow<'static, str>,
    /// No span can cross blocks. One that repeats opens again in the next.
    pub repeats: bool,
}

/// A list item, a quote or a heading.
struct Container {
    first_line: String,
    later_lines: &'static str,
}

pub struct Writer {
    pub text: String,
    pub mode: Mode,
    pub indents: Allowance,
    gap: Gap,
    starts_with_gap: bool,
    containers: Vec<Container>,
    /// How many of the containers have their first line, and what they put before later ones.
    started_containers: usize,
    indent: String,
    spans: Vec<Span>,
    opened_spans: usize,
    /// The mark that the text ends with, if a span of the same kind could go on from there.
    just_closed: &'static str,
    /// Where the superscript or subscript starts that the text ends with, if it has no brackets.
    bare_script: Option<usize>,
}

impl Writer {
    pub fn new(mode: Mode, indents: Allowance) -> Self {
        Self {
            text: String::new(),
            mode,
            indents,
            gap: Gap::None,
            starts_with_gap: false,
            containers: Vec::new(),
            started_containers: 0,
            indent: String::new(),
            spans: Vec::new(),
            opened_spans: 0,
            just_closed: "",
            bare_script: None,
        }
    }

    pub fn is_code(&self) -> bool {
        matches!(self.mode, Mode::Code | Mode::Preformatted)
    }

    pub fn gap(&mut self, mut gap: Gap) {
        if matches!(self.mode, Mode::Line | Mode::Code) && gap > Gap::Space {
            gap = Gap::Space;
        }
        if gap >= Gap::Line {
            self.suspend_spans();
        }
        let awaits_first_line = self.started_containers < self.containers.len();
        if gap > self.gap && !awaits_first_line {
            self.gap = gap;
        }
    }

    pub fn line_break(&mut self) {
        match self.mode {
            Mode::Preformatted => self.verbatim("\n"),
            _ if self.gap == Gap::Break => self.gap(Gap::Paragraph),
            _ => self.gap(Gap::Break),
        }
    }

    /// Writes a page's text, with its white space collapsed and escapes added as the mode needs.
    pub fn prose(&mut self, text: &str, is_in_link: bool) {
        if self.mode == Mode::Preformatted {
            return self.verbatim(text);
        }
        if !text.is_empty() && text.trim_start().is_empty() {
            return self.gap(Gap::Space);
        }
        let mut escaper = Escaper::new(is_in_link);
        let mut words = text.split(|character: char| character.is_ascii_whitespace()).peekable();
        while let Some(word) = words.next() {
            let precedes_space = words.peek().is_some();
            let is_times_sign = word == "*" && self.gap == Gap::Space && precedes_space;
            if self.is_code() || is_times_sign && !self.text.is_empty() && !self.has_mark_to_open()
            {
                self.verbatim(word);
            } else if !word.is_empty() {
                let starts_line = self.is_at_line_start() && !self.has_mark_to_open();
                self.prepare_for(word);
                escaper.push_word(&mut self.text, word, starts_line);
            }
            if precedes_space {
                self.gap(Gap::Space);
            }
        }
    }

    pub fn verbatim(&mut self, text: &str) {
        if !text.is_empty() {
            self.prepare_for(text);
            self.push(text);
        }
    }

    /// Writes a line of a code block or a table, which no span can enclose.
    pub fn whole_line(&mut self, line: &str) {
        self.gap(Gap::Line);
        self.write_gap();
        self.push(line);
        self.gap(Gap::Line);
    }

    /// Leaves some room, or the closing mark after a huge text would double the buffer.
    fn push(&mut self, text: &str) {
        self.text.reserve(text.len() + text.len() / 16);
        self.text.push_str(text);
    }

    /// Writes what `inner` stands for, with the white space that `inner` had round it.
    pub fn in_place_of(&mut self, inner: &Writer, write: impl FnOnce(&mut Self)) {
        if inner.starts_with_gap {
            self.gap(Gap::Space);
        }
        if !inner.text.is_empty() {
            write(self);
        }
        if inner.gap != Gap::None {
            self.gap(Gap::Space);
        }
    }

    /// Writes `^31` or `_(n+1)`.
    pub fn script(&mut self, mark: &str, content: &str) {
        self.verbatim(mark);
        let unsigned = content.strip_prefix(['-', '−', '+']).unwrap_or(content);
        let is_footnote = content.starts_with('[') && content.ends_with([']', ')']);
        if is_footnote
            || content.chars().nth(1).is_none()
            || unsigned.chars().all(char::is_alphanumeric)
        {
            self.bare_script = if is_footnote { None } else { Some(self.text.len()) };
            self.push(content);
        } else {
            self.text.extend(["(", content, ")"]);
        }
    }

    /// Adds brackets if `next` would read as more of the script. As in TeX, `H_2O` needs none.
    fn end_bare_script(&mut self, next: &str) {
        let Some(start) = self.bare_script.take().filter(|_| self.gap == Gap::None) else { return };
        let script = &self.text[start..];
        let is_one_digit = matches!(script.as_bytes(), [b'0'..=b'9']);
        let runs_on = match next.as_bytes() {
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => true,
            _ => !is_one_digit && next.starts_with(char::is_alphabetic),
        };
        if runs_on {
            self.text.insert(start, '(');
            self.text.push(')');
        }
    }

    pub fn is_in_span(&self, open: &str) -> bool {
        self.spans.iter().any(|span| span.open == open)
    }

    pub fn open_span(&mut self, span: Span) {
        self.spans.push(span);
    }

    /// Returns whether the span had any text, for one that does not repeat.
    pub fn close_span(&mut self) -> bool {
        let Some(span) = self.spans.pop() else { return false };
        if self.opened_spans <= self.spans.len() {
            return span.open.is_empty();
        }
        self.opened_spans -= 1;
        self.text.push_str(&span.close);
        self.just_closed = if span.close == span.open { span.open } else { "" };
        self.bare_script = None;
        true
    }

    fn suspend_spans(&mut self) {
        for span in self.spans[..take(&mut self.opened_spans)].iter_mut().rev() {
            self.text.push_str(&span.close);
            if !span.repeats {
                (span.open, span.close) = ("", "".into());
            }
        }
    }

    pub fn enter(&mut self, first_line: String, later_lines: &'static str) {
        self.containers.push(Container { first_line, later_lines });
    }

    pub fn leave(&mut self) {
        let Some(container) = self.containers.pop() else { return };
        if self.started_containers > self.containers.len() {
            self.started_containers -= 1;
            self.indent.truncate(self.indent.len() - container.later_lines.len());
        }
    }

    fn is_at_line_start(&self) -> bool {
        self.mode == Mode::Blocks && (self.text.is_empty() || self.gap >= Gap::Break)
    }

    fn has_mark_to_open(&self) -> bool {
        self.spans[self.opened_spans..].iter().any(|span| !span.open.is_empty())
    }

    fn prepare_for(&mut self, next: &str) {
        self.end_bare_script(next);
        let just_closed = take(&mut self.just_closed);
        // `**a****b**` would not be read as bold.
        if self.gap == Gap::None
            && !just_closed.is_empty()
            && self.spans.get(self.opened_spans).is_some_and(|span| span.open == just_closed)
        {
            self.text.truncate(self.text.len() - just_closed.len());
            self.opened_spans += 1;
        }
        self.write_gap();
        for span in &self.spans[self.opened_spans..] {
            self.text.push_str(span.open);
        }
        self.opened_spans = self.spans.len();
    }

    fn write_gap(&mut self) {
        match std::mem::replace(&mut self.gap, Gap::None) {
            Gap::None => {}
            _ if self.text.is_empty() => self.starts_with_gap = true,
            _ if self.mode == Mode::Preformatted && self.text.ends_with('\n') => {}
            Gap::Space => self.text.push(' '),
            _ if self.mode == Mode::Preformatted => self.text.push('\n'),
            Gap::Break => self.new_line("  \n"),
            Gap::Line => self.new_line("\n"),
            Gap::Paragraph => {
                self.text.push('\n');
                if self.indents.spend(self.indent.len()) {
                    self.text.push_str(self.indent.trim_end());
                }
                self.new_line("\n");
            }
        }
        for container in &self.containers[self.started_containers..] {
            self.text.push_str(&container.first_line);
            self.indent.push_str(container.later_lines);
        }
        self.started_containers = self.containers.len();
    }

    fn new_line(&mut self, ending: &str) {
        self.text.push_str(ending);
        if self.indents.spend(self.indent.len()) {
            self.text.push_str(&self.indent);
        }
    }
}
