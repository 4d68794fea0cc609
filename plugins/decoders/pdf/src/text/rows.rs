//! Words, and the rows that they stand in. Gaps are measured in ems, the size of the type.

use hayro_interpret::kurbo::{Affine, Rect};

/// A wider gap is a space. Kerning is less, and the tightest justified space is more.
pub const WORD_GAP: f32 = 0.14;
/// Between two columns. It is just over the space of a typewriter font.
pub const LEAST_GUTTER: f32 = 0.65;
/// A wider gap lies between the cells of a table.
pub const CELL_GAP: f32 = 1.5;

/// Glyphs that were drawn one after another, with no gap. It may be only a part of a word.
#[derive(Clone, Copy)]
pub struct Word {
    pub left: f32,
    pub right: f32,
    pub baseline: f32,
    pub size: f32,
    /// Where it is in the page's text, which is in the order of drawing.
    pub start: usize,
    pub end: usize,
    pub follows_space: bool,
}

impl Word {
    pub fn text<'a>(&self, all: &'a str) -> &'a str {
        &all[self.start..self.end]
    }
}

/// A level line, such as one between the rows of a table.
pub struct Rule {
    pub left: f32,
    pub right: f32,
    pub y: f32,
}

/// All that runs in one direction, turned so that it runs to the right.
pub struct Layer {
    pub turn: Affine,
    pub page: Rect,
    pub words: Vec<Word>,
    pub rules: Vec<Rule>,
}

impl Layer {
    pub fn new(turn: Affine, page: Rect) -> Self {
        Self { turn, page: turn.transform_rect_bbox(page), words: Vec::new(), rules: Vec::new() }
    }
}

pub struct Row {
    /// From left to right. There is at least one.
    pub words: Vec<Word>,
    /// These two are of its main text, not of a superscript.
    pub baseline: f32,
    pub size: f32,
}

impl Row {
    pub fn left(&self) -> f32 {
        self.words[0].left
    }

    fn takes(&self, word: &Word) -> bool {
        // A drop capital or a watermark must not draw several lines together.
        let size = self.size.max(word.size).min(1.5 * self.size.min(word.size));
        (word.baseline - self.baseline).abs() < 0.5 * size
    }
}

/// From top to bottom.
pub fn rows(mut words: Vec<Word>, text: &str) -> Vec<Row> {
    words.sort_by(|a, b| a.baseline.total_cmp(&b.baseline));
    let mut rows: Vec<Row> = Vec::new();
    // The width of the word that gave the last row its baseline.
    let mut main_width = 0.0;
    for word in words {
        let width = word.right - word.left;
        match rows.last_mut() {
            Some(row) if row.takes(&word) => {
                let is_larger = word.size > 1.1 * row.size && word.size < 2.0 * row.size;
                if is_larger || (word.size > 0.9 * row.size && width > main_width) {
                    (row.baseline, row.size, main_width) = (word.baseline, word.size, width);
                }
                row.words.push(word);
            }
            _ => {
                rows.push(Row { words: vec![word], baseline: word.baseline, size: word.size });
                main_width = width;
            }
        }
    }
    for row in &mut rows {
        row.words.sort_by(|a, b| a.left.total_cmp(&b.left));
        // Text is drawn twice for an outline, a shadow, or to look bold.
        row.words.dedup_by(|a, b| a.left - b.left < 0.1 * a.size && a.text(text) == b.text(text));
    }
    rows
}

/// The runs of words that have no gap of `gap` ems in them.
pub fn runs(words: &[Word], gap: f32) -> impl Iterator<Item = &[Word]> {
    words.chunk_by(move |a, b| b.left - a.right < gap * a.size.min(b.size))
}

pub fn right_edge(words: &[Word]) -> f32 {
    words.iter().map(|word| word.right).fold(f32::MIN, f32::max)
}

pub fn left_margin(rows: &[Row]) -> f32 {
    rows.iter().map(Row::left).fold(f32::MAX, f32::min)
}

/// From one baseline to the next, inside a paragraph. Up to two thirds of the gaps may be wider.
pub fn usual_gap(rows: &[Row]) -> f32 {
    let mut gaps: Vec<f32> = rows.windows(2).map(|two| two[1].baseline - two[0].baseline).collect();
    gaps.sort_by(f32::total_cmp);
    gaps.get(gaps.len() / 3).copied().unwrap_or_default()
}
