//! Tables, as grids where Markdown can hold their cells.

use super::{Converter, HIDDEN};
use crate::html::appearance::{is_hidden, strike};
use crate::html::node::Node;
use crate::html::role::{Kinds, STRUCK_OUT};
use crate::html::table::{Layout, all_cells, measure, row_groups, rows};
use crate::html::writer::{Gap, Mode};

/// An empty cell adds three bytes to its row, and may widen the two lines of the head.
const EMPTY_CELL_BYTES: usize = 6;

impl<'a> Converter<'a> {
    pub(super) fn table(&mut self, table: Node<'a>) {
        self.writer.gap(Gap::Paragraph);
        for caption in table.elements().filter(|child| child.tag() == "caption") {
            self.element(caption);
        }
        let has_two_cells = row_groups(table).flat_map(rows).flat_map(all_cells).nth(1).is_some();
        // A cell is one line in Markdown, and a table that needs more is mostly layout anyway.
        if self.writer.mode == Mode::Blocks
            && has_two_cells
            && !table.holds(Kinds::TOO_MUCH_FOR_A_LINE)
        {
            self.grid(table);
        } else {
            self.cells_as_blocks(table);
        }
        self.writer.gap(Gap::Paragraph);
    }

    fn cells_as_blocks(&mut self, table: Node<'a>) {
        // Headings mark a table of data, in which it matters where a row ends.
        let has_headings =
            row_groups(table).flat_map(rows).flat_map(all_cells).any(|cell| cell.tag() == "th");
        let mut is_first = true;
        for group in row_groups(table) {
            self.mark_if_section(group);
            for row in rows(group) {
                if has_headings && !is_first {
                    self.rule();
                }
                is_first = false;
                self.element(row);
            }
        }
    }

    fn grid(&mut self, table: Node<'a>) {
        let mut size = measure(table, true, self.empty_cells.left() / EMPTY_CELL_BYTES);
        let follows_spans = self.empty_cells.spend(size.covered * EMPTY_CELL_BYTES);
        if !follows_spans {
            // Using up the rest keeps later tables from repeating the attempt.
            self.empty_cells.spend(self.empty_cells.left());
            size = measure(table, false, 0);
        }
        // Markdown fills short rows itself, so they are padded only where that costs little.
        let pads_rows = size.rows.saturating_mul(size.columns) <= 4 * size.cells;
        let mut is_head = true;
        for group in row_groups(table) {
            self.mark_if_section(group);
            let (mut layout, is_hidden_group) = (Layout::new(follows_spans), is_hidden(group));
            for row in rows(group) {
                self.mark_if_section(row);
                let width = if is_head || pads_rows { size.columns } else { 0 };
                let has_cells =
                    self.row(row, &mut layout, width, is_hidden_group || is_hidden(row));
                if has_cells && is_head {
                    self.writer.whole_line("|");
                    self.writer.text.extend(std::iter::repeat_n(" --- |", size.columns));
                    is_head = false;
                }
            }
        }
    }

    /// Returns whether the row had any cell to write.
    fn row(
        &mut self,
        row: Node<'a>,
        layout: &mut Layout,
        width: usize,
        is_hidden_row: bool,
    ) -> bool {
        // The marks of elements round the table cannot enclose it, so its cells take them.
        let is_hidden_row = is_hidden_row || self.is_inside(HIDDEN);
        let struck = strike(row).or(self.is_inside(STRUCK_OUT).then_some(STRUCK_OUT));
        let mut written = 0;
        for cell in all_cells(row) {
            if is_hidden(cell) {
                self.dropped_hidden_text |= cell.holds(Kinds::TEXT);
                continue;
            }
            if written == 0 {
                self.writer.whole_line("|");
            }
            let column = layout.place(cell);
            let label = (is_hidden_row && written == 0).then_some(HIDDEN);
            let inner = self.capture(Mode::Line, |this| {
                this.marked(label, |this| this.marked(struck, |this| this.element(cell)));
            });
            let line = &mut self.writer.text;
            line.extend(std::iter::repeat_n("  |", column - written));
            line.push(' ');
            for (index, part) in inner.text.split('|').enumerate() {
                line.extend([if index > 0 { "\\|" } else { "" }, part]);
            }
            line.push_str(" |");
            written = column + 1;
        }
        layout.end_row();
        if written > 0 {
            self.writer.text.extend(std::iter::repeat_n("  |", width.saturating_sub(written)));
        }
        written > 0
    }
}
