//! Writing Markdown, for the readers of every format.

mod blocks;
mod line;
mod numbering;
mod table;
mod text;

pub use blocks::{Blocks, Comment};
pub use line::{Change, Line, Script, Style, StyleSettings};
pub use numbering::{Counter, LEVELS, ListLevel, Numerals};
pub use table::{MERGED_LEFT, MERGED_UP, push_cell};
pub use text::{link_target, on_one_line, placeholder};
