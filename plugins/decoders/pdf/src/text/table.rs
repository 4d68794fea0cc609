//! The columns of a table, so that a value stays under its heading when a cell before it is empty.

use super::rows::{CELL_GAP, LEAST_GUTTER, Row, right_edge, runs};
use std::ops::Range;

/// In ems. Rows that are further apart belong to different tables.
const MOST_ROW_GAP: f32 = 4.5;
const MOST_COLUMNS: usize = 40;

/// Where each column starts. Text that is no table has none.
#[derive(Default)]
pub struct Columns(Vec<f32>);

impl Columns {
    fn of(rows: &[Row]) -> Self {
        let with_cells = || rows.iter().filter(|row| has_cells(row));
        if with_cells().count() < 2 {
            return Self::default();
        }
        let cells = with_cells().flat_map(|row| runs(&row.words, LEAST_GUTTER));
        let mut cells: Vec<Range<f32>> = cells.map(|cell| cell[0].left..right_edge(cell)).collect();
        cells.sort_by(|a, b| a.start.total_cmp(&b.start));
        let (mut starts, mut edge) = (Vec::new(), f32::MIN);
        for cell in cells {
            if cell.start > edge {
                starts.push(cell.start);
            }
            edge = edge.max(cell.end);
        }
        if starts.len() > MOST_COLUMNS { Self::default() } else { Self(starts) }
    }

    /// From 0.
    pub fn at(&self, x: f32) -> usize {
        self.0.partition_point(|start| *start <= x).saturating_sub(1)
    }
}

fn has_cells(row: &Row) -> bool {
    runs(&row.words, CELL_GAP).nth(1).is_some()
}

/// Splits a block into stretches, of which each is one table or none.
pub fn tables(rows: &[Row]) -> impl Iterator<Item = (&[Row], Columns)> {
    let width = |row: &Row| right_edge(&row.words) - row.left();
    let widest = rows.iter().map(width).fold(0.0, f32::max);
    let may_be_in_table = move |row: &Row| has_cells(row) || width(row) < widest / 3.0;
    let is_same_table = move |a: &Row, b: &Row| {
        may_be_in_table(a) && may_be_in_table(b) && b.baseline - a.baseline < MOST_ROW_GAP * a.size
    };
    rows.chunk_by(is_same_table).map(|rows| (rows, Columns::of(rows)))
}
