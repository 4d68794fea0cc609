//! The text of one paragraph, with the styles that have a meaning.

use super::text::{link_target, spend};
use combined_mcp_markdown::{Escaper, is_plain};
use std::rc::Rc;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Script {
    #[default]
    Normal,
    Raised,
    Lowered,
}

impl Script {
    /// From a word, or from a height above the baseline such as `-25%`.
    pub fn at_height(height: &str) -> Self {
        let first = height.split([' ', '%']).next().unwrap_or_default();
        match first.parse::<f32>().unwrap_or_default() {
            number if number > 0.0 || first.starts_with("super") => Self::Raised,
            number if number < 0.0 || first.starts_with("sub") => Self::Lowered,
            _ => Self::Normal,
        }
    }
}

/// A tracked change that has been neither accepted nor rejected.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Change {
    #[default]
    None,
    Inserted,
    Deleted,
}

#[derive(Clone, Default, PartialEq)]
pub struct Style {
    pub change: Change,
    pub hidden: bool,
    pub link: Option<Rc<str>>,
    pub struck: bool,
    pub bold: bool,
    pub italic: bool,
    pub script: Script,
}

/// What a document's style sets. The rest comes from the text around.
#[derive(Clone, Copy, Default)]
pub struct StyleSettings {
    pub bold: Option<bool>,
    pub italic: Option<bool>,
    pub struck: Option<bool>,
    pub hidden: Option<bool>,
    pub script: Option<Script>,
}

impl StyleSettings {
    pub fn applied_to(&self, around: &Style) -> Style {
        Style {
            bold: self.bold.unwrap_or(around.bold),
            italic: self.italic.unwrap_or(around.italic),
            struck: self.struck.unwrap_or(around.struck),
            hidden: self.hidden.unwrap_or(around.hidden),
            script: self.script.unwrap_or(around.script),
            ..around.clone()
        }
    }
}

struct Span {
    text: String,
    style: Style,
    /// It is ours, not the document's, and needs no escapes.
    is_markup: bool,
}

#[derive(Default)]
pub struct Line {
    spans: Vec<Span>,
}

/// The parts of a style, from the one whose marks are outermost.
#[derive(Clone, Copy)]
enum Layer {
    Change,
    Hidden,
    Link,
    Struck,
    Bold,
    Italic,
    Script,
}

const ALL_LAYERS: [Layer; 7] = [
    Layer::Change,
    Layer::Hidden,
    Layer::Link,
    Layer::Struck,
    Layer::Bold,
    Layer::Italic,
    Layer::Script,
];
const WITHOUT_EMPHASIS: [Layer; 5] =
    [Layer::Change, Layer::Hidden, Layer::Link, Layer::Struck, Layer::Script];

impl Layer {
    /// What goes before and after text of this style, apart from a link's address.
    fn marks(self, style: &Style) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Change if style.change == Change::Inserted => Some(("<ins>", "</ins>")),
            Self::Change if style.change == Change::Deleted => Some(("<del>", "</del>")),
            Self::Hidden if style.hidden => Some(("[Hidden: ", "]")),
            Self::Link if style.link.is_some() => Some(("[", "]")),
            Self::Struck if style.struck => Some(("~~", "~~")),
            Self::Bold if style.bold => Some(("**", "**")),
            Self::Italic if style.italic => Some(("*", "*")),
            Self::Script if style.script == Script::Raised => Some(("^(", ")")),
            Self::Script if style.script == Script::Lowered => Some(("_(", ")")),
            _ => None,
        }
    }

    fn is_same(self, a: &Style, b: &Style) -> bool {
        match self {
            Self::Link => a.link == b.link,
            _ => self.marks(a) == self.marks(b),
        }
    }
}

impl Line {
    pub fn push(&mut self, text: &str, style: &Style) {
        self.add(text, style, false);
    }

    pub fn push_markup(&mut self, markup: &str, style: &Style) {
        let style = Style { script: Script::Normal, bold: false, italic: false, ..style.clone() };
        self.add(markup, &style, true);
    }

    fn add(&mut self, text: &str, style: &Style, is_markup: bool) {
        spend(text.len());
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if last.style == *style && last.is_markup == is_markup => last.text += text,
            _ => self.spans.push(Span { text: text.to_owned(), style: style.clone(), is_markup }),
        }
    }

    pub fn ends_with_space(&self) -> bool {
        self.spans.last().is_none_or(|span| span.text.ends_with([' ', '\n']))
    }

    pub fn to_markdown(&self) -> String {
        self.written(&ALL_LAYERS, true)
    }

    pub fn to_heading(&self) -> String {
        self.written(&WITHOUT_EMPHASIS, true)
    }

    /// For a spreadsheet, whose values are copied as they stand.
    pub fn to_value(&self) -> String {
        self.written(&WITHOUT_EMPHASIS, false)
    }

    fn written(&self, layers: &[Layer], escapes: bool) -> String {
        let mut writer = Writer { text: String::new(), escapes, bare_script: None };
        writer.spans(&self.spans, layers);
        writer.text.truncate(writer.text.trim_end().len());
        writer.text
    }
}

struct Writer {
    text: String,
    escapes: bool,
    /// Where the script starts that the text ends with, if it has no brackets.
    bare_script: Option<usize>,
}

impl Writer {
    fn spans(&mut self, spans: &[Span], layers: &[Layer]) {
        let Some((layer, inner)) = layers.split_first() else {
            return spans.iter().for_each(|span| self.span(span));
        };
        for group in spans.chunk_by(|a, b| layer.is_same(&a.style, &b.style)) {
            let style = &group[0].style;
            let Some(marks) = layer.marks(style) else {
                self.spans(group, inner);
                continue;
            };
            self.bare_script = None;
            let start = self.text.len();
            self.spans(group, inner);
            self.wrap(start, marks, *layer, style);
        }
    }

    /// Puts marks round all since `start`, but inside its spaces, where alone Markdown sees them.
    fn wrap(&mut self, start: usize, (open, close): (&str, &str), layer: Layer, style: &Style) {
        let whole = self.text.split_off(start);
        let core = whole.trim();
        let (before, rest) = whole.split_at(whole.len() - whole.trim_start().len());
        self.text += before;
        self.bare_script = None;
        match (layer, &style.link) {
            _ if core.is_empty() => {}
            (Layer::Link, Some(address)) if **address == *core => self.text += core,
            (Layer::Link, Some(address)) => {
                spend(address.len());
                self.text.extend([open, core, close, "(", &link_target(address), ")"]);
            }
            (Layer::Script, _) if is_one_term(core) => {
                let ends_in_space = rest != core;
                if !ends_in_space {
                    self.bare_script = Some(self.text.len() + 1);
                }
                self.text.extend([&open[..1], core]);
            }
            _ => self.text.extend([open, core, close]),
        }
        self.text += &rest[core.len()..];
    }

    fn is_at_line_start(&self) -> bool {
        self.text.is_empty() || self.text.ends_with('\n')
    }

    fn span(&mut self, span: &Span) {
        // What follows a script must not seem to be part of it. `H_2O` is clear enough.
        if let Some(start) = self.bare_script.take() {
            let script = &self.text[start..];
            let is_one_digit = script.len() == 1 && script.as_bytes()[0].is_ascii_digit();
            let runs_on = |next: char| next.is_numeric() || (next.is_alphabetic() && !is_one_digit);
            if span.text.starts_with(runs_on) {
                self.text.insert(start, '(');
                self.text.push(')');
            }
        }
        let starts_as_text = !self.is_at_line_start() || span.text.starts_with(char::is_alphabetic);
        if span.is_markup || !self.escapes || (starts_as_text && is_plain(&span.text)) {
            return self.text.push_str(&span.text);
        }
        let mut escaper = Escaper::new(span.style.link.is_some());
        for piece in span.text.split_inclusive([' ', '\n', '\t']) {
            let word = piece.trim_end_matches([' ', '\n', '\t']);
            let starts_line = self.is_at_line_start();
            escaper.push_word(&mut self.text, word, starts_line);
            self.text += &piece[word.len()..];
        }
    }
}

fn is_one_term(script: &str) -> bool {
    script.strip_prefix(['-', '−']).unwrap_or(script).chars().all(char::is_alphanumeric)
}
