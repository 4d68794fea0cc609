//! A block of rows as lines of text.

use super::characters::{is_right_to_left, is_unspaced};
use super::rows::{CELL_GAP, LEAST_GUTTER, Row, WORD_GAP, Word, left_margin, usual_gap};
use super::table::{Columns, tables};
use unicode_bidi::{Level, ParagraphBidiInfo};

const MOST_INDENT: f32 = 80.0;

pub fn write_block(to: &mut String, rows: &[Row], text: &str) {
    let (margin, usual_gap) = (left_margin(rows), usual_gap(rows));
    let mut previous: Option<&Row> = None;
    let lines = tables(rows)
        .flat_map(|(rows, columns)| rows.iter().map(move |row| (row, lines(row, &columns, text))));
    for (row, line) in lines {
        let mut rest = line.as_str();
        if let Some(previous) = previous.replace(row) {
            let size = row.size.min(previous.size);
            if row.baseline - previous.baseline > (1.25 * usual_gap).clamp(1.4 * size, 2.6 * size) {
                to.push('\n');
            } else {
                rest = finish_broken_word(to, rest);
            }
        }
        if rest.is_empty() {
            continue;
        }
        if let Some(pitch) = fixed_pitch(row, text).filter(|_| !rest.starts_with('\t')) {
            let indent = ((row.left() - margin) / pitch).round().min(MOST_INDENT);
            to.extend(std::iter::repeat_n(' ', indent as usize));
        }
        // The text must not pass for the mark of a page.
        if rest.starts_with("## Page ") {
            to.push('\\');
        }
        to.extend([rest, "\n"]);
    }
    to.push('\n');
}

/// Texts that are printed over each other get a line each.
fn lines(row: &Row, columns: &Columns, text: &str) -> String {
    let is_over = |two: &&[Word]| two[0].right - two[1].left > 0.8 * two[0].size.max(two[1].size);
    if row.words.windows(2).filter(is_over).count() < 2 {
        return line(&row.words, columns, text);
    }
    let mut as_drawn = row.words.clone();
    as_drawn.sort_by_key(|word| word.start);
    let strands = as_drawn.chunk_by(|a, b| b.left > a.right - a.size && b.left > a.left);
    strands.map(|words| line(words, columns, text)).collect::<Vec<_>>().join("\n")
}

fn line(words: &[Word], columns: &Columns, text: &str) -> String {
    let mut column = columns.at(words[0].left);
    let mut line = "\t".repeat(column);
    // The last word that was not raised.
    let mut base = &words[0];
    let mut edge = base.right;
    line.push_str(base.text(text));
    for two in words.windows(2) {
        let (word, gap) = (&two[1], two[1].left - edge);
        let separator = separator(&two[0], word, gap, text);
        if gap >= LEAST_GUTTER * word.size && columns.at(word.left) > column {
            line.push_str(&"\t".repeat(columns.at(word.left) - column));
            column = columns.at(word.left);
        } else {
            line.push_str(separator);
        }
        let is_raised =
            word.size < 0.9 * base.size && base.baseline - word.baseline > 0.2 * base.size;
        if !is_raised || !separator.is_empty() {
            base = word;
            line.push_str(word.text(text));
        } else {
            line.push_str(&as_superscript(word.text(text)));
        }
        edge = edge.max(word.right);
    }
    if line.contains(is_right_to_left) { in_logical_order(&line) } else { line }
}

fn separator(before: &Word, after: &Word, gap: f32, text: &str) -> &'static str {
    let size = before.size.max(after.size);
    let is_unspaced =
        before.text(text).ends_with(is_unspaced) && after.text(text).starts_with(is_unspaced);
    let least_space = if is_unspaced { 0.6 } else { WORD_GAP };
    if gap > CELL_GAP * size {
        "\t"
    } else if after.follows_space || gap > least_space * size || gap < -size {
        " "
    } else {
        ""
    }
}

/// Or 10³ would read as 103. Letters have no raised forms, and are left as they are.
fn as_superscript(raised: &str) -> String {
    let form = |character: char| match character {
        '-' | '−' | '–' => Some('⁻'),
        '+' => Some('⁺'),
        ',' | '.' => Some(character),
        _ => "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(character.to_digit(10)? as usize),
    };
    raised.chars().map(form).collect::<Option<String>>().unwrap_or_else(|| raised.to_owned())
}

/// Putting a line into the order in which it is shown also takes it back out of that order.
fn in_logical_order(shown: &str) -> String {
    let from_right = shown.chars().filter(|one| is_right_to_left(*one)).count();
    let letters = shown.chars().filter(|one| one.is_alphabetic()).count();
    let level = if from_right * 2 >= letters { Level::rtl() } else { Level::ltr() };
    ParagraphBidiInfo::new(shown, Some(level)).reorder_line(0..shown.len()).into_owned()
}

/// Moves the rest of a hyphenated word up to the line before, and returns what is left of `line`.
fn finish_broken_word<'a>(to: &mut String, line: &'a str) -> &'a str {
    let Some(before) = to.strip_suffix("-\n").or_else(|| to.strip_suffix("\u{2010}\n")) else {
        return line;
    };
    let last_line = before.rsplit('\n').next().unwrap_or_default();
    let start = last_line.rsplit(' ').next().unwrap_or_default();
    let is_table = last_line.contains('\t') || line.contains('\t');
    if is_table || !start.ends_with(char::is_alphabetic) || !line.starts_with(char::is_alphabetic) {
        return line;
    }
    let (end, rest) = line.split_once(' ').unwrap_or((line, ""));
    // A word that has other hyphens, such as an option or an address, has this one too.
    let is_compound = start.contains(['-', '/'])
        || (start.ends_with(char::is_lowercase) && end.starts_with(char::is_uppercase));
    to.truncate(before.len());
    to.extend([if is_compound { "-" } else { "" }, end, "\n"]);
    rest
}

/// The width of each letter, if the row is in a typewriter font, where indentation has a meaning.
fn fixed_pitch(row: &Row, text: &str) -> Option<f32> {
    let pitch_of = |word: &Word| (word.right - word.left) / word.text(text).len() as f32;
    let pitch = pitch_of(&row.words[0]);
    let is_typewriter = [0.525, 0.6].iter().any(|usual| (pitch / row.size - usual).abs() < 0.004);
    let is_fixed = row.words.iter().all(|word| (pitch_of(word) / pitch - 1.0).abs() < 0.01);
    (is_typewriter && is_fixed).then_some(pitch)
}
