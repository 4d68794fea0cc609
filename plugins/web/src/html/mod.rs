//! HTML as Markdown. There is no article extractor, because those lose reference pages: only what
//! the markup itself calls script, style or navigation is dropped without a word.
//!
//! Nothing in this folder uses the SDK, so it also builds natively.

mod allowance;
mod appearance;
mod arena;
mod code;
mod convert;
mod formula;
mod links;
mod list;
mod mathml;
mod node;
mod page;
mod parse;
mod refusal;
mod role;
mod sink;
mod table;
mod writer;

pub use links::without_login;
pub use page::{LITTLE_TEXT, Page};
pub use parse::{Syntax, meta_charset};
