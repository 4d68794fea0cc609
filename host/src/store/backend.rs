//! What the store asks of a database.

use super::words::Condition;
use super::{Scope, Space, View};
use anyhow::Result;

/// A word that about this many entries have is not also sought as the start of longer words, for
/// which an index would have to read all of those entries.
pub const COMMON_WORD_ENTRIES: i64 = 20_000;

/// Names an entry. One that was first stored later has a higher id.
pub type Id = i64;

pub struct Item {
    pub space: Space,
    pub key: String,
    pub value: String,
}

/// A row as it is read. Its value may be only the start of the stored one.
pub struct Row<'a> {
    pub id: Id,
    pub scope: Scope,
    pub key: &'a str,
    pub value: &'a str,
}

pub type Visit<'a> = &'a mut dyn FnMut(Row) -> Result<()>;

/// The keys that a view sees and that start with a prefix. A project's key hides the shared one.
#[derive(Clone, Copy)]
pub struct Range<'a> {
    pub view: &'a View,
    pub prefix: &'a str,
}

/// Keys are ordered by their bytes.
pub trait Reader {
    /// The project's value, else the shared one.
    fn get(&self, view: &View, key: &str) -> Result<Option<(String, Scope)>>;

    fn has_keys(&self, space: &Space) -> Result<bool>;

    /// In the order of the spaces.
    fn count_keys(&self) -> Result<Vec<(Space, i64)>>;

    /// The entries in a view's two spaces, or else in all, in the order of their ids.
    fn items(&self, view: Option<&View>) -> Result<Vec<Item>>;

    /// Visits the first entries by key, without their values.
    fn visit_keys(&self, range: Range, limit: u32, visit: Visit) -> Result<()>;

    /// The first entries by key whose key or value holds `text`, which is in ASCII lower case. In each
    /// scope it looks at only the first `most_scanned` keys.
    fn containing(
        &self,
        range: Range,
        text: &str,
        most_scanned: u32,
        limit: u32,
    ) -> Result<Vec<Id>>;

    /// Whether one of the scopes has more keys than `count` in the range.
    fn has_more_than(&self, range: Range, count: u32) -> Result<bool>;

    /// The newest entries that the word index finds.
    fn matching(&self, range: Range, condition: &Condition, limit: u32) -> Result<Vec<Id>>;

    /// The entries whose values are too long for the word index to hold them whole.
    fn long_entries(&self, range: Range) -> Result<Vec<Id>>;

    /// Visits the entries that still exist, in the given order, each with at least the first
    /// `value_bytes` of its value.
    fn visit(&self, ids: &[Id], value_bytes: usize, visit: Visit) -> Result<()>;
}

/// How much a transaction changes.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// It calls only `Writer::edit`, so others may write beside it.
    OneKey,
    /// Nobody else writes until it ends.
    Many,
}

pub struct Edit<'a> {
    pub space: &'a Space,
    pub key: &'a str,
    /// None deletes the key.
    pub value: Option<&'a str>,
    /// A space in which to look for the same key.
    pub other: Option<&'a Space>,
}

pub struct Edited {
    pub existed: bool,
    pub is_in_other: bool,
    pub usage: Usage,
}

/// The bytes of one plugin's keys and values, in all projects.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub grown: i64,
    pub total: i64,
}

/// A transaction.
pub trait Writer {
    fn edit(&mut self, edit: &Edit) -> Result<Edited>;

    fn values(&mut self, keys: &[(&Space, &str)]) -> Result<Vec<Option<String>>>;

    /// The items are all of one plugin, and none comes twice.
    fn set_all(&mut self, plugin: &str, items: &[&Item]) -> Result<Usage>;

    /// Moves the keys that `to` lacks. Gives their number, and the keys that are left.
    fn move_free_keys(&mut self, from: &Space, to: &Space) -> Result<(usize, Vec<String>)>;
}
