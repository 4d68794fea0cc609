//! What stands inside a line: links, images, code, scripts, formulas and form fields.

use super::Converter;
use crate::html::formula::Formula;
use crate::html::node::Node;
use crate::html::role::{Kinds, Role};
use crate::html::writer::{Gap, Mode, Span};
use crate::html::{code, links};

impl<'a> Converter<'a> {
    pub(super) fn link(&mut self, node: Node<'a>) {
        let Some(reference) = node.attribute("href").filter(|_| !self.writer.is_code()) else {
            return self.children(node);
        };
        if reference.starts_with('#') {
            if links::is_permalink(node) {
                return;
            }
            let parent = self.ancestry.iter().nth_back(1);
            if parent.is_some_and(|parent| matches!(parent.role(), Role::Heading(_))) {
                return self.children(node);
            }
        }
        let Some(address) = self.addresses.resolve(reference) else { return self.children(node) };
        let has_label = self.labelled("[", &address, |this| this.children(node));
        // A code block or a table cannot be a label.
        if !has_label && node.holds(Kinds::BLOCK) && node.holds(Kinds::TEXT) {
            self.writer.verbatim(&format!("<{address}>"));
            self.writer.gap(Gap::Paragraph);
        }
    }

    /// Returns whether there was a label.
    fn labelled(
        &mut self,
        open: &'static str,
        address: &str,
        label: impl FnOnce(&mut Self),
    ) -> bool {
        let close = ["](", address, ")"].concat().into();
        self.writer.open_span(Span { open, close, repeats: false });
        let was_in_link = std::mem::replace(&mut self.is_in_link, true);
        label(self);
        self.is_in_link = was_in_link;
        self.writer.close_span()
    }

    pub(super) fn image(&mut self, node: Node<'a>) {
        let description =
            node.first_attribute(&["alt", "aria-label", "title"]).unwrap_or_default().trim();
        let address = if self.writer.is_code() { None } else { self.addresses.of_image(node) };
        let open = if node.tag() == "area" { "[" } else { "![" };
        match address {
            None => self.writer.prose(description, self.is_in_link),
            Some(address) if description.is_empty() => {
                self.writer.verbatim(&format!("{open}]({address})"))
            }
            Some(address) => {
                self.labelled(open, &address, |this| this.writer.prose(description, true));
            }
        }
    }

    pub(super) fn embedded(&mut self, node: Node<'a>) {
        self.writer.gap(Gap::Space);
        if let Some(address) = self.addresses.of_embedded(node) {
            self.labelled("[", &address, |this| {
                this.writer.verbatim(node.tag());
                if let Some(title) = node.first_attribute(&["title", "aria-label", "name"]) {
                    this.writer.verbatim(":");
                    this.writer.gap(Gap::Space);
                    this.writer.prose(title, true);
                }
            });
        } else if node.attribute("srcdoc").is_some() {
            self.writer.verbatim("[An inline frame is left out; set raw to read it.]");
        }
        // The others hold only words for browsers that lack them.
        if node.tag() == "object" {
            self.between(Gap::Space, node);
        }
        self.writer.gap(Gap::Space);
    }

    /// An SVG image gives its name and the words drawn in it.
    pub(super) fn drawing(&mut self, node: Node<'a>) {
        if node.attribute_is("aria-hidden", "true") {
            return;
        }
        let title = node.elements().find(|child| child.tag() == "title").map(Node::text);
        if let Some(name) = node.first_attribute(&["aria-label"]).or(title.as_deref()) {
            self.set_apart(name);
        }
        self.drawn_words(node);
    }

    fn drawn_words(&mut self, parent: Node<'a>) {
        for child in parent.elements().filter(|child| child.holds(Kinds::TEXT)) {
            match child.tag() {
                "text"
                    if child
                        .children()
                        .any(|part| !part.is_blank() && part.as_text().is_some()) =>
                {
                    self.between(Gap::Space, child);
                }
                "tspan" | "textPath" | "foreignObject" => self.between(Gap::Space, child),
                "defs" | "symbol" => {}
                _ => self.drawn_words(child),
            }
        }
    }

    pub(super) fn input(&mut self, node: Node<'a>) {
        let is = |kind| node.attribute_is("type", kind);
        if is("checkbox") || is("radio") {
            // Themes open their menus with such boxes, and hide them in the style sheet.
            if node.classes().any(|class| class.contains("toggle") || class == "hidden") {
                return;
            }
            self.writer.gap(Gap::Space);
            self.writer.verbatim(if node.attribute("checked").is_some() { "[x]" } else { "[ ]" });
            self.writer.gap(Gap::Space);
        } else if !is("hidden") && !is("password") {
            self.set_apart(node.first_attribute(&["value", "alt"]).unwrap_or_default());
        }
    }

    fn set_apart(&mut self, text: &str) {
        self.writer.gap(Gap::Space);
        self.writer.prose(text, self.is_in_link);
        self.writer.gap(Gap::Space);
    }

    pub(super) fn inline_code(&mut self, node: Node<'a>) {
        let allows_blocks = self.writer.mode == Mode::Blocks;
        if self.writer.is_code() || allows_blocks && node.holds(Kinds::BLOCK) {
            return self.children(node);
        }
        // Two commands on one line would mean something else.
        if allows_blocks && node.elements().any(|child| child.role() == Role::Break) {
            return self.preformatted(node);
        }
        let inner = self.capture(Mode::Code, |this| this.children(node));
        self.writer.in_place_of(&inner, |writer| code::write_inline(writer, &inner.text));
    }

    pub(super) fn script(&mut self, node: Node<'a>, opening: &'static str) {
        // An unclosed <sup> can hold the rest of the page.
        if node.holds(Kinds::BLOCK) {
            return self.marked(Some(Role::Enclosed(opening, ")")), |this| this.children(node));
        }
        let mode = if self.writer.is_code() { Mode::Code } else { Mode::Line };
        let inner = self.capture(mode, |this| this.children(node));
        self.writer.in_place_of(&inner, |writer| {
            writer.script(opening.trim_end_matches('('), &inner.text)
        });
    }

    pub(super) fn formula(&mut self, formula: Formula) {
        match formula {
            Formula::Tex { source, is_display } if !source.is_empty() => {
                let (mark, gap) =
                    if is_display { ("$$", Gap::Paragraph) } else { ("$", Gap::None) };
                // Two formulas that touched would seem to open a display.
                if self.writer.text.ends_with('$') {
                    self.writer.gap(Gap::Space);
                }
                self.writer.gap(gap);
                for part in [mark, &source, mark] {
                    self.writer.verbatim(part);
                }
                self.writer.gap(gap);
            }
            Formula::Drawn { glyphs } if glyphs.is_empty() => {
                self.writer.verbatim("[a formula that the page only draws]")
            }
            Formula::Drawn { glyphs } => {
                self.writer.verbatim(&format!("[a formula without its layout: {glyphs}]"))
            }
            Formula::Tex { .. } | Formula::Duplicate => {}
        }
    }
}
