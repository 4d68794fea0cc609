//! The grams that any match of a pattern must hold.

use super::grams::{self, Gram};
use regex_syntax::hir::{Class, Hir, HirKind};

pub enum Needle {
    Gram(Gram),
    /// With no parts, any text may match.
    All(Vec<Needle>),
    Any(Vec<Needle>),
}

impl Needle {
    /// None if any text may match, or the pattern cannot be read.
    pub fn of(pattern: &str, ignores_case: bool) -> Option<Self> {
        let mut parser = regex_syntax::ParserBuilder::new();
        let tree = parser.case_insensitive(ignores_case).utf8(false).build().parse(pattern).ok()?;
        let needle = Self::of_sequence(&tree);
        (!needle.is_in(&|_| false)).then_some(needle)
    }

    pub(super) fn is_in(&self, holds: &impl Fn(Gram) -> bool) -> bool {
        let is_in = |part: &Self| match part {
            Self::Gram(gram) => holds(*gram),
            other => other.is_in(holds),
        };
        match self {
            Self::Gram(gram) => holds(*gram),
            Self::All(parts) => parts.iter().all(is_in),
            Self::Any(parts) => parts.iter().any(is_in),
        }
    }

    fn of_sequence(tree: &Hir) -> Self {
        let mut sequence = Sequence::default();
        sequence.add(tree);
        sequence.end_text();
        Self::All(sequence.needed)
    }
}

#[derive(Default)]
struct Sequence {
    /// The bytes that must come one after another, up to this point of the pattern.
    text: Vec<u8>,
    needed: Vec<Needle>,
}

impl Sequence {
    fn add(&mut self, tree: &Hir) {
        match tree.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => self.text.extend_from_slice(&literal.0),
            HirKind::Capture(group) => self.add(&group.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.add(part)),
            HirKind::Class(class) => match letter_of(class) {
                Some(letter) => self.text.push(letter),
                None => self.end_text(),
            },
            HirKind::Repetition(repeated) => {
                self.end_text();
                if repeated.min > 0 {
                    self.needed.push(Needle::of_sequence(&repeated.sub));
                }
            }
            HirKind::Alternation(choices) => {
                self.end_text();
                self.needed.push(Needle::Any(choices.iter().map(Needle::of_sequence).collect()));
            }
        }
    }

    fn end_text(&mut self) {
        let text = std::mem::take(&mut self.text);
        self.needed.extend(grams::of(&text).filter(|gram| *gram != grams::NONE).map(Needle::Gram));
    }
}

/// The ASCII letter that a class stands for, if it holds only that letter's cases.
fn letter_of(class: &Class) -> Option<u8> {
    let class = match class {
        Class::Unicode(class) => class.clone(),
        Class::Bytes(class) => class.to_unicode_class()?,
    };
    let mut members = class.iter().flat_map(|range| range.start()..=range.end());
    let letter = in_ascii(members.next()?)?;
    members.all(|other| in_ascii(other) == Some(letter)).then_some(letter)
}

fn in_ascii(character: char) -> Option<u8> {
    if character.is_ascii() {
        return Some(character.to_ascii_lowercase() as u8);
    }
    let odd = grams::ODD_CASES.iter().find(|(odd, _)| odd.starts_with(character));
    odd.map(|(_, letter)| *letter)
}
