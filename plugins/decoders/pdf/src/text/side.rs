//! What lies on one side of a gutter, and whether it looks like running text.

use super::characters::is_unspaced;
use super::rows::{CELL_GAP, WORD_GAP, Word, right_edge, runs};
use std::ops::Range;

#[derive(Default)]
pub struct Side {
    pub lines: Vec<Range<f32>>,
    /// From top to bottom.
    baselines: Vec<f32>,
    /// Those in which every cell has several words.
    prose_lines: usize,
    /// Those that hold a letter.
    worded_lines: usize,
    /// When each line was drawn.
    turns: Vec<usize>,
}

impl Side {
    pub fn add(&mut self, words: &[Word], text: &str) {
        let Some(first) = words.first() else { return };
        self.lines.push(first.left..right_edge(words));
        self.baselines.push(first.baseline);
        self.turns.push(first.start);
        if runs(words, CELL_GAP).all(|cell| is_phrase(cell, text)) {
            self.prose_lines += 1;
        }
        if words.iter().any(|word| word.text(text).contains(char::is_alphabetic)) {
            self.worded_lines += 1;
        }
    }

    pub fn start(&self) -> f32 {
        self.lines.iter().map(|line| line.start).fold(f32::MAX, f32::min)
    }

    pub fn end(&self) -> f32 {
        self.lines.iter().map(|line| line.end).fold(f32::MIN, f32::max)
    }

    pub fn is_prose(&self) -> bool {
        self.prose_lines * 2 >= self.lines.len()
            || self.prose_lines >= 12 && self.prose_lines * 3 >= self.lines.len()
    }

    pub fn is_wrapped_text(&self, end: f32) -> bool {
        self.lines.len() >= 6 && self.is_prose() && self.fills(end)
    }

    pub fn has_words(&self) -> bool {
        self.worded_lines * 10 >= self.lines.len() * 7
    }

    /// Whether most lines come near `end`, as wrapped text does.
    pub fn fills(&self, end: f32) -> bool {
        let near = end - 0.25 * (end - self.start());
        self.lines.iter().filter(|line| line.end > near).count() * 2 >= self.lines.len()
    }

    /// The lines whose nearest on the other side is so far above or below.
    pub fn count_beside(&self, other: &Self, distance: Range<f32>) -> usize {
        let nearest = |own: &f32| {
            let next = other.baselines.partition_point(|baseline| baseline < own);
            let around = other.baselines.iter().skip(next.saturating_sub(1)).take(2);
            around.map(|baseline| (baseline - own).abs()).fold(f32::MAX, f32::min)
        };
        self.baselines.iter().map(nearest).filter(|nearest| distance.contains(nearest)).count()
    }

    /// A few lines, such as a footnote, may be out of turn.
    pub fn is_drawn_before(&self, other: &Self) -> bool {
        let sorted = |side: &Self| {
            let mut turns = side.turns.clone();
            turns.sort_unstable();
            turns
        };
        let (own, others) = (sorted(self), sorted(other));
        own[own.len() - 1 - own.len() / 10] < others[others.len() / 10]
    }
}

/// Three words or more. One may be a number, but a row of figures is no sentence.
fn is_phrase(cell: &[Word], text: &str) -> bool {
    let letters = cell.iter().flat_map(|word| word.text(text).chars());
    let unspaced = letters.filter(|one| is_unspaced(*one)).count() / 3;
    let has_letters =
        |parts: &&[Word]| parts.iter().any(|part| part.text(text).contains(char::is_alphabetic));
    let words = || cell.chunk_by(|a, b| b.left - a.right < WORD_GAP * a.size && !b.follows_space);
    words().count() + unspaced >= 3 && words().filter(has_letters).count() + unspaced >= 2
}
