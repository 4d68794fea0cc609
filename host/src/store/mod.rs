//! The lasting keys of all plugins, in SQLite or PostgreSQL. No SQL leaves this module.
//!
//! `backend` says what a database must do. All that a caller can notice beyond that (scopes, limits,
//! words and ranking) is decided outside the two folders, so that both behave alike.

mod backend;
mod batch;
mod database;
mod interrupt;
mod postgres;
mod ranking;
mod search;
mod sqlite;
mod tokens;
mod view;
mod words;

pub use backend::Item;
pub use batch::{Batch, Change};
pub use database::{Database, Entry};
pub use interrupt::Interrupt;
pub use search::{MOST_SCANNED, Search};
pub use view::{ProjectId, Scope, Space, View};
