//! Listing and searching what a view sees. Each step is bounded, so a large store is no slower.

use super::backend::{Id, Range, Reader, Row, Visit};
use super::ranking::Ranking;
use super::words::{self, Condition, INDEXED_BYTES};
use super::{Entry, View};
use anyhow::{Result, bail};

/// Where more entries match, the newest are ranked.
const MOST_RANKED: u32 = 2000;
/// How much of their values is read for that, all together.
const MOST_RANKED_BYTES: usize = 2 << 20;
/// How many keys of a scope are searched for text that is no word, which no index holds.
pub const MOST_SCANNED: u32 = 20_000;

pub struct Search {
    pub prefix: String,
    pub limit: u32,
    /// Longer values are cut.
    pub value_bytes: usize,
    /// The most bytes that the result may take.
    pub room: usize,
}

pub struct Found {
    pub entries: Vec<Entry>,
    /// No entry has the words, and there were too many keys to look inside the words of all.
    pub is_partial: bool,
}

pub struct Searcher<'a> {
    reader: &'a dyn Reader,
    range: Range<'a>,
    search: &'a Search,
}

impl<'a> Searcher<'a> {
    pub fn new(reader: &'a dyn Reader, view: &'a View, search: &'a Search) -> Self {
        Self { reader, range: Range { view, prefix: &search.prefix }, search }
    }

    /// In key order, and without the values.
    pub fn list(&self) -> Result<Vec<Entry>> {
        self.collect(|add| self.reader.visit_keys(self.range, self.search.limit, add))
    }

    /// Entries with every word, else with any, else with the text anywhere in them.
    pub fn find(&self, query: &str) -> Result<Found> {
        let limit = self.search.limit;
        for condition in Condition::for_query(query) {
            let mut ids = self.ranked(&condition, self.candidates(&condition)?)?;
            ids.truncate(limit as usize);
            self.add_long_entries(&condition, &mut ids)?;
            if !ids.is_empty() {
                return Ok(Found { entries: self.entries(&ids)?, is_partial: false });
            }
        }
        let text = query.trim().to_ascii_lowercase();
        let ids = self.reader.containing(self.range, &text, MOST_SCANNED, limit)?;
        let has_room = ids.len() < limit as usize;
        let is_partial = has_room && self.reader.has_more_than(self.range, MOST_SCANNED)?;
        Ok(Found { entries: self.entries(&ids)?, is_partial })
    }

    fn candidates(&self, condition: &Condition) -> Result<Vec<Id>> {
        let most = MOST_RANKED.max(self.search.limit);
        let newest = self.reader.matching(self.range, condition, most)?;
        if newest.len() < most as usize || !condition.all.is_empty() {
            return Ok(newest);
        }
        // Any of the words will do, and the entries with a common one must not crowd out the rest.
        let share = most / condition.any.len() as u32;
        let mut ids = newest[..self.search.limit as usize].to_vec();
        for term in &condition.any {
            let alone = Condition { all: vec![term.clone()], any: Vec::new() };
            ids.extend(self.reader.matching(self.range, &alone, share)?);
        }
        ids.sort_unstable();
        ids.dedup();
        Ok(ids)
    }

    fn ranked(&self, condition: &Condition, ids: Vec<Id>) -> Result<Vec<Id>> {
        if ids.len() < 2 {
            return Ok(ids);
        }
        let mut ranking = Ranking::new(condition)?;
        self.visit(&ids, INDEXED_BYTES.min(MOST_RANKED_BYTES / ids.len()), |row| {
            ranking.add(row);
            Ok(())
        })?;
        Ok(ranking.best_first())
    }

    /// The index has only the start of these.
    fn add_long_entries(&self, condition: &Condition, ids: &mut Vec<Id>) -> Result<()> {
        let is_full = |ids: &[Id]| ids.len() >= self.search.limit as usize;
        if is_full(ids) {
            return Ok(());
        }
        let mut unread = self.reader.long_entries(self.range)?;
        unread.retain(|id| !ids.contains(id));
        unread.sort_unstable();
        for id in unread {
            self.visit(&[id], usize::MAX, |Row { key, value, .. }| {
                if condition.matches(&[key.to_lowercase(), words::unescaped(value).to_lowercase()])
                {
                    ids.push(id);
                }
                Ok(())
            })?;
            if is_full(ids) {
                break;
            }
        }
        Ok(())
    }

    fn entries(&self, ids: &[Id]) -> Result<Vec<Entry>> {
        self.collect(|add| self.visit(ids, self.search.value_bytes, add))
    }

    /// The result refuses to outgrow its room.
    fn collect(&self, read: impl FnOnce(Visit) -> Result<()>) -> Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        read(&mut |Row { key, value, scope, .. }| {
            bytes += key.len() + value.len() + size_of::<Entry>();
            if bytes > self.search.room {
                bail!("the result is over {} bytes; lower the limit", self.search.room);
            }
            entries.push(Entry { key: key.to_owned(), value: value.to_owned(), scope });
            Ok(())
        })?;
        Ok(entries)
    }

    /// Values are cut at the start of a character.
    fn visit(
        &self,
        ids: &[Id],
        value_bytes: usize,
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        self.reader.visit(ids, value_bytes, &mut |row| {
            visit(Row { value: &row.value[..row.value.floor_char_boundary(value_bytes)], ..row })
        })
    }
}
