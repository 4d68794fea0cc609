//! Headings, lists, quotes and code blocks.

use super::Converter;
use crate::html::code;
use crate::html::list::{List, indent_under};
use crate::html::node::Node;
use crate::html::role::Kinds;
use crate::html::writer::{Gap, Mode};

impl<'a> Converter<'a> {
    pub(super) fn heading(&mut self, node: Node<'a>, level: u8) {
        // An unclosed heading can hold the rest of the page.
        if self.writer.mode != Mode::Blocks || node.holds(Kinds::TOO_MUCH_FOR_A_LINE) {
            return self.between(Gap::Paragraph, node);
        }
        self.writer.gap(Gap::Paragraph);
        self.writer.enter("#".repeat(level.into()) + " ", "");
        self.writer.mode = Mode::Line;
        // rustdoc writes each signature as a heading full of links.
        if node.has_class("code-header") {
            self.inline_code(node);
        } else {
            self.children(node);
        }
        self.writer.mode = Mode::Blocks;
        self.writer.leave();
        self.writer.gap(Gap::Paragraph);
    }

    pub(super) fn list(&mut self, node: Node<'a>) {
        let outer = self.list.replace(List::new(node));
        self.between(if outer.is_some() { Gap::Line } else { Gap::Paragraph }, node);
        self.list = outer;
    }

    pub(super) fn item(&mut self, node: Node<'a>) {
        if self.writer.is_code() {
            return self.between(Gap::Line, node);
        }
        let marker = self.list.as_mut().unwrap_or(&mut List::Bulleted).next_marker(node);
        let indent = indent_under(&marker);
        self.container(node, Gap::Line, marker, indent);
    }

    pub(super) fn quote(&mut self, node: Node<'a>) {
        if self.writer.mode != Mode::Blocks {
            return self.between(Gap::Paragraph, node);
        }
        self.container(node, Gap::Paragraph, "> ".to_owned(), "> ");
    }

    fn container(
        &mut self,
        node: Node<'a>,
        gap: Gap,
        first_line: String,
        later_lines: &'static str,
    ) {
        self.writer.gap(gap);
        self.writer.enter(first_line, later_lines);
        self.children(node);
        self.writer.leave();
        self.writer.gap(gap);
    }

    pub(super) fn rule(&mut self) {
        self.writer.gap(Gap::Paragraph);
        if self.writer.mode == Mode::Blocks {
            self.writer.whole_line("---");
            self.writer.gap(Gap::Paragraph);
        }
    }

    pub(super) fn preformatted(&mut self, node: Node<'a>) {
        match self.writer.mode {
            Mode::Blocks => {
                let language = code::language(&self.ancestry).unwrap_or_default();
                let inner = self.capture(Mode::Preformatted, |this| this.children(node));
                code::write_block(&mut self.writer, &inner.text, language);
            }
            Mode::Line => {
                self.writer.gap(Gap::Space);
                self.inline_code(node);
                self.writer.gap(Gap::Space);
            }
            Mode::Code | Mode::Preformatted => self.between(Gap::Line, node),
        }
    }
}
