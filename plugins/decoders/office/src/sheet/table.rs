//! One sheet's cells, and the table that shows them under their own column letters and row numbers.

use crate::markdown::{Comment, link_target, on_one_line, push_cell};
use combined_mcp_decoder::MOST_TEXT_BYTES;
use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Display, Write};
use std::ops::{Range, RangeInclusive};

/// About what the bars and spaces round a cell come to.
const CELL_BYTES: usize = 4;
/// With more gaps than this for each value, a list of cells is shorter than their table.
const MOST_GAPS_PER_CELL: u64 = 20;
const MOST_GAPS: u64 = 10_000;
const MOST_LISTED: usize = 200;
/// Excel's own limit.
const MOST_LINK_BYTES: usize = 2100;

/// From 0.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub row: u32,
    pub column: u32,
}

impl Position {
    /// From `B7`.
    pub fn parse(reference: &str) -> Option<Self> {
        let (letters, digits) =
            reference.split_at(reference.bytes().position(|byte| byte.is_ascii_digit())?);
        let mut column = 0_u32;
        for letter in letters.bytes().filter(u8::is_ascii_alphabetic) {
            column = column.checked_mul(26)?.checked_add(u32::from(letter & 0x1F))?;
        }
        Some(Self {
            row: digits.parse::<u32>().ok()?.checked_sub(1)?,
            column: column.checked_sub(1)?,
        })
    }
}

impl Display for Position {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        write!(to, "{}{}", column_name(self.column), row_name(self.row))
    }
}

fn column_name(column: u32) -> String {
    let before = if column < 26 { String::new() } else { column_name(column / 26 - 1) };
    format!("{before}{}", char::from(b'A' + (column % 26) as u8))
}

fn row_name(row: u32) -> String {
    (u64::from(row) + 1).to_string()
}

#[derive(Default)]
pub struct Sheet {
    cells: Vec<(Position, Range<usize>)>,
    /// The text of all cells.
    values: String,
    room: usize,
    links: HashMap<Position, String>,
    comments: Vec<String>,
    merged: Vec<(Position, Position)>,
    hidden_rows: Vec<RangeInclusive<u32>>,
    hidden_columns: Vec<RangeInclusive<u32>>,
    pub is_hidden: bool,
    /// Some formula has no stored result, and is shown instead.
    pub lacks_results: bool,
}

impl Sheet {
    pub fn after(earlier_sheets: &str) -> Self {
        Self { room: MOST_TEXT_BYTES.saturating_sub(earlier_sheets.len()), ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.room == 0
    }

    /// False if there is no room left.
    fn take_room(&mut self, bytes: usize) -> bool {
        self.room = self.room.saturating_sub(bytes + CELL_BYTES);
        !self.is_full()
    }

    pub fn set(&mut self, at: Position, value: &str) {
        if !value.is_empty() && self.take_room(value.len()) {
            self.cells.push((at, self.values.len()..self.values.len() + value.len()));
            self.values.push_str(value);
        }
    }

    pub fn link(&mut self, at: Position, address: &str) {
        if address.len() <= MOST_LINK_BYTES && self.take_room(address.len()) {
            self.links.insert(at, address.to_owned());
        }
    }

    pub fn comment(&mut self, at: Position, comment: &Comment) {
        self.remark(format!("{at}: {}", comment.worded()));
    }

    /// Something that goes below the table.
    pub fn remark(&mut self, text: String) {
        if self.take_room(text.len()) {
            self.comments.push(on_one_line(&text));
        }
    }

    pub fn merge(&mut self, first: Position, last: Position) {
        self.merged.push((first, last));
    }

    pub fn hide_rows(&mut self, rows: RangeInclusive<u32>) {
        add_range(&mut self.hidden_rows, rows);
    }

    pub fn hide_columns(&mut self, columns: RangeInclusive<u32>) {
        add_range(&mut self.hidden_columns, columns);
    }

    pub fn write(mut self, name: &str, to: &mut String) {
        let hidden = if self.is_hidden { " (hidden)" } else { "" };
        let _ = writeln!(to, "## Sheet: {}{hidden}\n", on_one_line(name));
        if !self.cells.is_sorted_by_key(|(at, _)| *at) {
            self.cells.sort_by_key(|(at, _)| *at);
        }
        self.cells.dedup_by_key(|(at, _)| *at);
        self.write_layout(to);
        let mut columns = BTreeSet::new();
        columns.extend(self.cells.iter().map(|(at, _)| at.column));
        let (cells, rows) = (self.cells.len() as u64, self.rows().count() as u64);
        if cells == 0 {
            to.push_str("[The sheet has no values.]\n");
        } else if rows * columns.len() as u64 > MOST_GAPS.max(cells * MOST_GAPS_PER_CELL) {
            self.write_list(to);
        } else {
            self.write_grid(&Vec::from_iter(columns), to);
        }
        to.push('\n');
        if !self.comments.is_empty() {
            self.comments.iter().for_each(|comment| to.extend(["- ", comment, "\n"]));
            to.push('\n');
        }
    }

    fn rows(&self) -> impl Iterator<Item = &[(Position, Range<usize>)]> {
        self.cells.chunk_by(|(a, _), (b, _)| a.row == b.row)
    }

    /// It comes first, since it changes how the table is to be read.
    fn write_layout(&self, to: &mut String) {
        let start = to.len();
        write_note(to, "Merged", &self.merged, |(first, last)| format!("{first}:{last}"));
        write_note(to, "Hidden rows", &self.hidden_rows, |rows| range_name(rows, row_name));
        write_note(to, "Hidden columns", &self.hidden_columns, |all| range_name(all, column_name));
        if self.lacks_results {
            to.push_str(
                "[Formulas whose results the file does not store are shown as =formula.]\n",
            );
        }
        if to.len() > start {
            to.push('\n');
        }
    }

    fn write_grid(&self, columns: &[u32], to: &mut String) {
        to.reserve(self.values.len() + self.cells.len() * CELL_BYTES);
        to.push_str("|  |");
        columns.iter().for_each(|column| push_cell(to, &column_name(*column)));
        to.extend(["\n|", &" --- |".repeat(columns.len() + 1), "\n"]);
        for row in self.rows() {
            let _ = write!(to, "| {} |", u64::from(row[0].0.row) + 1);
            let mut cells = row.iter().peekable();
            for column in columns {
                match cells.next_if(|(at, _)| at.column == *column) {
                    Some(cell) => self.push_value(cell, to),
                    None => push_cell(to, ""),
                }
            }
            to.push('\n');
        }
    }

    fn write_list(&self, to: &mut String) {
        to.push_str("| Cell | Value |\n| --- | --- |\n");
        for cell in &self.cells {
            let _ = write!(to, "| {} |", cell.0);
            self.push_value(cell, to);
            to.push('\n');
        }
    }

    fn push_value(&self, (at, range): &(Position, Range<usize>), to: &mut String) {
        let value = &self.values[range.clone()];
        match self.links.get(at).filter(|address| *address != value) {
            Some(address) => push_cell(to, &format!("[{value}]({})", link_target(address))),
            None => push_cell(to, value),
        }
    }
}

fn add_range(ranges: &mut Vec<RangeInclusive<u32>>, new: RangeInclusive<u32>) {
    match ranges.last_mut() {
        Some(last) if last.end().checked_add(1) == Some(*new.start()) => {
            *last = *last.start()..=*new.end()
        }
        _ => ranges.push(new),
    }
}

fn range_name(range: &RangeInclusive<u32>, name: fn(u32) -> String) -> String {
    let (first, last) = (name(*range.start()), name(*range.end()));
    if first == last { first } else { format!("{first}-{last}") }
}

fn write_note<T>(to: &mut String, label: &str, items: &[T], name: impl Fn(&T) -> String) {
    let mut names: Vec<String> = items.iter().take(MOST_LISTED).map(name).collect();
    if items.len() > MOST_LISTED {
        names.push(format!("and {} more", items.len() - MOST_LISTED));
    }
    if !names.is_empty() {
        let _ = writeln!(to, "[{label}: {}]", names.join(", "));
    }
}
