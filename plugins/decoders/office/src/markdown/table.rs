//! Tables, which no text in a cell can break.

/// These stand in the cells that a merged cell covers.
pub const MERGED_LEFT: &str = "←";
pub const MERGED_UP: &str = "↑";
/// Short rows of a wider table are left short, or one long row would cost as much in every other.
const MOST_PADDED_COLUMNS: usize = 64;

/// Adds ` text |`.
pub fn push_cell(to: &mut String, text: &str) {
    to.push(' ');
    // In UTF-8, the line breaks beyond ASCII start with one of these two bytes.
    if text.bytes().all(|byte| byte >= b' ' && !matches!(byte, b'|' | 0xC2 | 0xE2)) {
        to.push_str(text);
    } else {
        push_escaped(to, text);
    }
    to.push_str(" |");
}

fn push_escaped(to: &mut String, text: &str) {
    let mut backslashes = 0;
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            // The cell's own backslashes must not undo the one that protects the bar.
            '|' => to.extend(std::iter::repeat_n('\\', backslashes + 1).chain(['|'])),
            '\n' | '\r' | '\u{B}' | '\u{C}' | '\u{85}' | '\u{2028}' | '\u{2029}' => {
                to.push_str("<br>")
            }
            '\0'..' ' => to.push(' '),
            _ => to.push(character),
        }
        backslashes = if character == '\\' { backslashes + 1 } else { 0 };
    }
}

pub fn as_table(rows: &[Vec<String>]) -> String {
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut table = String::new();
    for (index, row) in rows.iter().enumerate() {
        table.push('|');
        let cells =
            if index == 0 || width <= MOST_PADDED_COLUMNS { width } else { row.len().max(1) };
        for column in 0..cells {
            push_cell(&mut table, row.get(column).map_or("", String::as_str));
        }
        table.push('\n');
        if index == 0 {
            table.extend(["|", &" --- |".repeat(width), "\n"]);
        }
    }
    table
}

/// For a table inside a cell.
pub fn as_lines(rows: &[Vec<String>]) -> String {
    rows.iter().map(|row| row.join("; ").replace('\n', " ") + "\n").collect()
}
