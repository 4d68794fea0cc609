//! Finding columns of text, which are read one after the other, unlike those of a table.
//!
//! A gutter is a strip that several rows leave free. The tallest one that has columns of text on
//! both sides splits the rows into four parts: above, left, right and below. Each is split again.

use super::characters::is_right_to_left;
use super::rows::{LEAST_GUTTER, Layer, Row, left_margin, right_edge, rows, runs, usual_gap};
use super::side::Side;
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
                let run = without_ends_out_of_turn(rows, run, x);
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
        for row in rows {
            let (before, after) =
                row.words.split_at(row.words.partition_point(|word| word.left < x));
            left.add(before, self.text);
            right.add(after, self.text);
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
        let level = left.count_beside(&right, 0.0..0.1 * size);
        let is_staggered = left.count_beside(&right, 0.1 * size..0.7 * size) * 3 > level;
        if is_drawn_in_turn && level * 10 < fewest * 8 && fewest >= 2 {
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
    let margin = left_margin(rows);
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
    let usual_gap = usual_gap(&rows[run.clone()]);
    let is_apart = |index: &usize| {
        let size = rows[*index].size.min(rows[index - 1].size);
        gap_above(*index) > (APART * size).max(1.5 * usual_gap)
    };
    let start = (run.start + 1..run.end).take(MOST_ROWS_APART).find(is_apart).unwrap_or(run.start);
    let end = (start + 1..run.end).rev().take(MOST_ROWS_APART).find(is_apart).unwrap_or(run.end);
    start..end
}

/// Most programs draw one column and then the next. If that shows, it also tells where the columns
/// end: the rows that were drawn wholly before or after them are no part of them.
fn without_ends_out_of_turn(rows: &[Row], run: Range<usize>, x: f32) -> Range<usize> {
    let turns = |index: usize| rows[index].words.iter().map(|word| word.start);
    let mut first_turn_below = vec![usize::MAX; run.len()];
    for index in (1..run.len()).rev() {
        first_turn_below[index - 1] =
            turns(run.start + index).fold(first_turn_below[index], usize::min);
    }
    let (mut start, mut last_turn, mut columns) = (run.start, 0, None::<Range<usize>>);
    for index in run.clone() {
        last_turn = turns(index).fold(last_turn, usize::max);
        if last_turn < first_turn_below[index - run.start] {
            let words = || rows[start..=index].iter().flat_map(|row| &row.words);
            let has_both_sides =
                words().any(|word| word.left < x) && words().any(|word| word.left >= x);
            if index - start >= 2 && has_both_sides {
                columns = Some(columns.map_or(start, |earlier| earlier.start)..index + 1);
            }
            start = index + 1;
        }
    }
    columns.unwrap_or(run)
}
