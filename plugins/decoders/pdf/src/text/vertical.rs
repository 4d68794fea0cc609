//! Chinese or Japanese that runs downwards, but is drawn as upright glyphs one by one.

use super::characters::is_unspaced;
use super::rows::Word;

const LEAST_GLYPHS: usize = 3;

/// Takes those out of `words`, which are in the order of drawing, and turns them to run to the right.
pub fn take_columns(words: &mut Vec<Word>, text: &str) -> Vec<Word> {
    let is_glyph = |word: &Word| word.text(text).parse().is_ok_and(is_unspaced);
    let is_stacked = |a: &Word, b: &Word| {
        let step = (b.baseline - a.baseline) / a.size;
        (0.7..1.25).contains(&step)
            && (b.left - a.left).abs() < 0.2 * a.size
            && is_glyph(a)
            && is_glyph(b)
    };
    let turned = |word: &Word| Word {
        left: word.baseline - word.size,
        right: word.baseline,
        baseline: -word.left,
        ..*word
    };
    let (mut level, mut vertical) = (Vec::new(), Vec::new());
    for stack in words.chunk_by(is_stacked) {
        if stack.len() >= LEAST_GLYPHS {
            vertical.extend(stack.iter().map(turned));
        } else {
            level.extend_from_slice(stack);
        }
    }
    *words = level;
    vertical
}
