//! Finding columns of text, which are read one after the other, unlike those of a table.
//!
//! A gutter is a strip that several rows leave free. The tallest one that has columns of text on
//! both sides splits the rows into four parts: above, left, right and below. Each is split again.

use super::characters::{is_right_to_left, is_unspaced};
use super::rows::{CELL_GAP, LEAST_GUTTER, Layer, Row, WORD_GAP, Word, right_edge, rows, runs};
use std::collections::BTreeMap;
use std::ops::Range;

const MOST_CANDIDATES: usize = 24;
const MOST_DEPTH: usize = 12;
/// A gap of this many ems sets a heading or a footer apart from the columns.
const APART: f32 = 2.2;
/// In points. A rule in the right column may start a little before its text.
const OVERHANG: f32 = 15.0;
const MOST_ROWS_APART: usize = 3;

/// The layer's rows, in blocks that are in reading order.
pub fn blocks(mut layer: Layer, text: &str) -> Vec<Vec<Row>> {
    let all = rows(std::mem::take(&mut layer.words), text);
    layer.rules.sort_by(|a, b| a.y.total_cmp(&b.y));
    let mut blocks = Vec::new();
    Page { layer: &layer, text }.split(all, 0, &mut blocks);
    blocks
}

struct Page<'a> {
    layer: &'a Layer,
    text: &'a str,
}

struct Gutter {
    /// Just left of where the right column starts.
    x: f32,
    rows: Range<usize>,
}

impl Page<'_> {
    fn split(&self, mut above: Vec<Row>, depth: usize, blocks: &mut Vec<Vec<Row>>) {
        if above.is_empty() {
            return;
        }
        let gutter = if depth < MOST_DEPTH { self.tallest_gutter(&above) } else { None };
        let Some(gutter) = gutter else { return blocks.push(above) };
        let below = above.split_off(gutter.rows.end);
        let beside = above.split_off(gutter.rows.start).into_iter().flat_map(|row| row.words);
        let (mut first, mut second): (Vec<_>, Vec<_>) =
            beside.partition(|word| word.left < gutter.x);
        let from_right =
            first.iter().filter(|word| word.text(self.text).starts_with(is_right_to_left));
        if from_right.count() * 2 > first.len() {
            std::mem::swap(&mut first, &mut second);
        }
        for part in [above, rows(first, self.text), rows(second, self.text), below] {
            self.split(part, depth + 1, blocks);
        }
    }

    fn tallest_gutter(&self, rows: &[Row]) -> Option<Gutter> {
        let spans: Vec<Vec<Range<f32>>> = rows.iter().map(spans).collect();
        let mut gutters = Vec::new();
        for x in candidates(rows, &spans) {
            let is_free = |index: usize| !spans[index].iter().any(|span| span.contains(&x));
            let crossing =
                self.layer.rules.iter().filter(|rule| rule.left < x - OVERHANG && x < rule.right);
            let crossings: Vec<f32> = crossing.map(|rule| rule.y).collect();
            let rules_above =
                |index: usize| crossings.partition_point(|y| *y < rows[index].baseline);
            let free: Vec<usize> = (0..rows.len()).filter(|index| is_free(*index)).collect();
            for run in free.chunk_by(|a, b| a + 1 == *b && rules_above(*a) == rules_above(*b)) {
                let run = without_ends_apart(rows, run[0]..run[0] + run.len());
                if run.len() > 1 {
                    gutters.push(Gutter { x, rows: run });
                }
            }
        }
        gutters.sort_by_key(|gutter| std::cmp::Reverse(gutter.rows.len()));
        gutters.into_iter().find(|gutter| self.has_columns(&rows[gutter.rows.clone()], gutter.x))
    }

    fn has_columns(&self, rows: &[Row], x: f32) -> bool {
        let (mut left, mut right) = (Side::default(), Side::default());
        let mut level_rows = 0;
        for row in rows {
            let (before, after) =
                row.words.split_at(row.words.partition_point(|word| word.left < x));
            left.add(before, self.text);
            right.add(after, self.text);
            if let (Some(before), Some(after)) = (before.last(), after.first())
                && (before.baseline - after.baseline).abs() < 0.1 * row.size
            {
                level_rows += 1;
            }
        }
        if left.lines.len() < 2 || right.lines.is_empty() {
            return false;
        }
        let size = rows[rows.len() / 2].size;
        let pitch = x - left.start();
        if pitch < 7.0 * size {
            return false;
        }
        let fewest = left.lines.len().min(right.lines.len());
        // A table is drawn row by row, or else its cells are level with each other.
        let is_drawn_in_turn = left.is_drawn_before(&right) || right.is_drawn_before(&left);
        let is_staggered = level_rows * 10 < fewest * 8;
        if is_drawn_in_turn && is_staggered && fewest >= 2 {
            return true;
        }
        let is_page_column = self.is_where_columns_start(x);
        if is_page_column && (is_drawn_in_turn || is_staggered) {
            let is_index = fewest >= 12 && left.has_words() && right.has_words();
            // The other column may hold a table, a list or a figure.
            if is_index || left.is_wrapped_text(x) || right.is_wrapped_text(right.end()) {
                return true;
            }
        }
        let is_even = right.end() - x > 0.6 * pitch && left.fills(x);
        let looks_like_columns = left.lines.len() >= 3 && (is_page_column || is_even);
        left.is_prose() && right.is_prose() && (is_drawn_in_turn || looks_like_columns)
    }

    /// Near the middle of the page, or a third of the way from either margin.
    fn is_where_columns_start(&self, x: f32) -> bool {
        let share = (f64::from(x) - self.layer.page.x0) / self.layer.page.width();
        [0.33..0.40, 0.46..0.57, 0.61..0.70].iter().any(|range| range.contains(&share))
    }
}

/// The stretches of a row that no gutter can pass through.
fn spans(row: &Row) -> Vec<Range<f32>> {
    runs(&row.words, LEAST_GUTTER).map(|run| run[0].left..right_edge(run)).collect()
}

/// The places just before those at which most text starts.
fn candidates(rows: &[Row], spans: &[Vec<Range<f32>>]) -> Vec<f32> {
    let margin = rows.iter().map(Row::left).fold(f32::MAX, f32::min);
    let mut counts = BTreeMap::<i32, usize>::new();
    for (row, spans) in rows.iter().zip(spans) {
        for span in spans.iter().filter(|span| span.start > margin + 5.0 * row.size) {
            *counts.entry((span.start - 0.3 * row.size) as i32).or_default() += 1;
        }
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.iter().take(MOST_CANDIDATES).map(|(x, _)| *x as f32).collect()
}

/// A running head, a page number or the next heading may leave the gutter free by chance.
fn without_ends_apart(rows: &[Row], run: Range<usize>) -> Range<usize> {
    let gap_above = |index: usize| rows[index].baseline - rows[index - 1].baseline;
    let mut gaps: Vec<f32> = (run.start + 1..run.end).map(gap_above).collect();
    gaps.sort_by(f32::total_cmp);
    let usual_gap = gaps.get(gaps.len() / 3).copied().unwrap_or_default();
    let is_apart = |index: &usize| {
        let size = rows[*index].size.min(rows[index - 1].size);
        gap_above(*index) > (APART * size).max(1.5 * usual_gap)
    };
    let start = (run.start + 1..run.end).take(MOST_ROWS_APART).find(is_apart).unwrap_or(run.start);
    let end = (start + 1..run.end).rev().take(MOST_ROWS_APART).find(is_apart).unwrap_or(run.end);
    start..end
}

/// What lies on one side of a gutter.
#[derive(Default)]
struct Side {
    lines: Vec<Range<f32>>,
    /// Those in which every cell has several words.
    prose_lines: usize,
    /// Those that hold a letter.
    worded_lines: usize,
    /// When each line was drawn.
    turns: Vec<usize>,
}

impl Side {
    fn add(&mut self, words: &[Word], text: &str) {
        let Some(first) = words.first() else { return };
        self.lines.push(first.left..right_edge(words));
        self.turns.push(first.start);
        if runs(words, CELL_GAP).all(|cell| is_phrase(cell, text)) {
            self.prose_lines += 1;
        }
        if words.iter().any(|word| word.text(text).contains(char::is_alphabetic)) {
            self.worded_lines += 1;
        }
    }

    fn start(&self) -> f32 {
        self.lines.iter().map(|line| line.start).fold(f32::MAX, f32::min)
    }

    fn end(&self) -> f32 {
        self.lines.iter().map(|line| line.end).fold(f32::MIN, f32::max)
    }

    fn is_prose(&self) -> bool {
        self.prose_lines * 2 >= self.lines.len()
            || self.prose_lines >= 12 && self.prose_lines * 3 >= self.lines.len()
    }

    fn is_wrapped_text(&self, end: f32) -> bool {
        self.lines.len() >= 6 && self.is_prose() && self.fills(end)
    }

    fn has_words(&self) -> bool {
        self.worded_lines * 10 >= self.lines.len() * 7
    }

    /// Whether most lines come near `end`, as wrapped text does.
    fn fills(&self, end: f32) -> bool {
        let near = end - 0.25 * (end - self.start());
        self.lines.iter().filter(|line| line.end > near).count() * 2 >= self.lines.len()
    }

    /// A few lines, such as a footnote, may be out of turn.
    fn is_drawn_before(&self, other: &Self) -> bool {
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
