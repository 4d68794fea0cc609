//! Reading the SQLite file.

use crate::store::backend::{COMMON_WORD_ENTRIES, Id, Range, Reader, Row, Visit};
use crate::store::words::{Condition, INDEXED_BYTES, Term};
use crate::store::{Interrupt, Item, Scope, Space, View};
use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Params, ToSql, params_from_iter};

// In a statement about a range, ?1 is the project's space, ?2 the shared one and ?3 the prefix.

/// The keys that start with the prefix, as a range that the index serves. 0xFF is never in UTF-8.
const HAS_PREFIX: &str = "entries.key >= ?3 AND entries.key < ?3 || CAST(x'FF' AS TEXT)";
const IS_NOT_HIDDEN: &str =
    "NOT EXISTS (SELECT 1 FROM entries AS own WHERE own.space = ?1 AND own.key = entries.key)";

/// A word's start is widespread if one in this many of the newest entries has it.
const WIDESPREAD: u32 = 5;
/// So few show cheaply that most starts are not.
const TRIAL_ENTRIES: u32 = 10;

pub struct SqliteReader<'a> {
    pub connection: &'a Connection,
    pub interrupt: Option<&'a Interrupt>,
}

impl Reader for SqliteReader<'_> {
    fn get(&self, view: &View, key: &str) -> Result<Option<(String, Scope)>> {
        let sql = "SELECT value, space FROM entries WHERE space = ?1 AND key = ?3
                   UNION ALL SELECT value, space FROM entries WHERE space = ?2 AND key = ?3 LIMIT 1";
        let mut select = self.connection.prepare_cached(sql)?;
        let found = |row: &rusqlite::Row| Ok((row.get(0)?, row.get::<_, Space>(1)?.scope()));
        Ok(select.query_row((&view.own, &view.shared, key), found).optional()?)
    }

    fn has_keys(&self, space: &Space) -> Result<bool> {
        self.exists("SELECT 1 FROM entries WHERE space = ?", [space])
    }

    fn count_keys(&self) -> Result<Vec<(Space, i64)>> {
        let sql = "SELECT space, count(*) FROM entries GROUP BY space ORDER BY space";
        let mut select = self.connection.prepare(sql)?;
        Ok(select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    fn items(&self, view: Option<&View>) -> Result<Vec<Item>> {
        let sql = "SELECT space, key, value FROM entries NOT INDEXED
                   WHERE ?2 IS NULL OR space IN (?1, ?2) ORDER BY id";
        let spaces = (view.and_then(|view| view.own.as_ref()), view.map(|view| &view.shared));
        let item = |row: &rusqlite::Row| {
            Ok(Item { space: row.get(0)?, key: row.get(1)?, value: row.get(2)? })
        };
        Ok(self.connection.prepare(sql)?.query_map(spaces, item)?.collect::<Result<_, _>>()?)
    }

    fn visit_keys(&self, range: Range, limit: u32, visit: Visit) -> Result<()> {
        // SQLite merges the two ranges, and stops at the limit.
        let select = format!("SELECT id, space, key, '' FROM entries WHERE {HAS_PREFIX}");
        let sql = format!(
            "{select} AND space = ?1 UNION ALL {select} AND space = ?2 AND {IS_NOT_HIDDEN}
             ORDER BY key LIMIT ?4"
        );
        let mut select = self.connection.prepare_cached(&sql)?;
        let mut rows = select.query((&range.view.own, &range.view.shared, range.prefix, limit))?;
        while let Some(row) = rows.next()? {
            visit(entry_in(row)?)?;
        }
        Ok(())
    }

    fn containing(
        &self,
        range: Range,
        text: &str,
        most_scanned: u32,
        limit: u32,
    ) -> Result<Vec<Id>> {
        let scan = |space: &str| {
            format!(
                "SELECT id, key FROM (
                     SELECT id, key, value FROM entries WHERE space = {space} AND {HAS_PREFIX}
                     ORDER BY key LIMIT ?5
                 ) AS entries WHERE (instr(lower(key), ?4) OR instr(lower(value), ?4))"
            )
        };
        let (own, shared) = (scan("?1"), scan("?2"));
        let sql = format!("{own} UNION ALL {shared} AND {IS_NOT_HIDDEN} ORDER BY key LIMIT ?6");
        self.ids(&sql, range, &[&text, &most_scanned, &limit])
    }

    fn has_more_than(&self, Range { view, prefix }: Range, count: u32) -> Result<bool> {
        let beyond = |space: &str| {
            format!(
                "EXISTS (SELECT 1 FROM entries WHERE space = {space} AND {HAS_PREFIX} LIMIT 1 OFFSET ?4)"
            )
        };
        let sql = format!("SELECT 1 WHERE {} OR {}", beyond("?1"), beyond("?2"));
        self.exists(&sql, (&view.own, &view.shared, prefix, count))
    }

    fn matching(&self, range: Range, condition: &Condition, limit: u32) -> Result<Vec<Id>> {
        let (mut terms, mut has_common_word) = (Vec::new(), false);
        for term in condition.terms() {
            let is_common = self.is_common(term)?;
            terms.push(term.to_fts5(term.is_prefix() && !is_common));
            has_common_word |= is_common;
        }
        if let [term] = &condition.all[..]
            && condition.any.is_empty()
            && !has_common_word
            && let Some(ids) = self.newest_if_widespread(range, term, limit)?
        {
            return Ok(ids);
        }
        let query = condition.join(&terms, " AND ", " OR ");
        // Most of a common word's entries lie outside a narrow range. Looking each up would be slow.
        let is_narrow =
            has_common_word && !self.has_more_than(range, COMMON_WORD_ENTRIES as u32)?;
        let bounds = if is_narrow {
            "words.rowid BETWEEN (SELECT min(id) FROM seen) AND (SELECT max(id) FROM seen)
             AND +words.rowid IN seen"
        } else {
            "true"
        };
        let sql = format!(
            "WITH seen AS MATERIALIZED (SELECT id FROM entries WHERE space IN (?1, ?2) AND {HAS_PREFIX})
             SELECT id FROM words CROSS JOIN entries ON id = words.rowid
             WHERE words MATCH ?4 AND {bounds} AND {} ORDER BY words.rowid DESC LIMIT ?5",
            is_visible()
        );
        self.ids(&sql, range, &[&query, &limit])
    }

    fn long_entries(&self, range: Range) -> Result<Vec<Id>> {
        let sql = format!(
            "SELECT id FROM entries INDEXED BY long_entries
             WHERE length(CAST(value AS BLOB)) > {INDEXED_BYTES} AND {}",
            is_visible()
        );
        self.ids(&sql, range, &[])
    }

    fn visit(&self, ids: &[Id], _: usize, visit: Visit) -> Result<()> {
        let sql = "SELECT id, space, key, value FROM entries WHERE id = ?";
        let mut select = self.connection.prepare_cached(sql)?;
        for id in ids {
            self.check_interrupt()?;
            if let Some(row) = select.query([id])?.next()? {
                visit(entry_in(row)?)?;
            }
        }
        Ok(())
    }
}

impl SqliteReader<'_> {
    fn is_large(&self) -> Result<bool> {
        self.exists("SELECT 1 FROM entries WHERE id > ?", [COMMON_WORD_ENTRIES])
    }

    /// The index merges all the words that start with a term before it gives the first entry. Where
    /// much of a large store has one, as with `user` and `user123`, reading the newest rows is quicker.
    fn newest_if_widespread(
        &self,
        range: Range,
        term: &Term,
        limit: u32,
    ) -> Result<Option<Vec<Id>>> {
        if !term.is_prefix() || !term.0.is_ascii() || !self.is_large()? {
            return Ok(None);
        }
        // A term has only letters and digits, so none of it is GLOB syntax.
        let pattern = format!("*[ -/:-@[-`{{-~]{}*", term.0.to_ascii_lowercase());
        let sql = format!(
            "SELECT id FROM entries NOT INDEXED
             WHERE id > (SELECT max(id) FROM entries) - {WIDESPREAD} * ?5 AND {}
                 AND lower(' ' || key || ' ' || substr(value, 1, 1000)) GLOB ?4
             ORDER BY id DESC LIMIT ?5",
            is_visible()
        );
        let all_of = |count: u32| -> Result<_> {
            let ids = self.ids(&sql, range, &[&pattern, &count])?;
            Ok((ids.len() == count as usize).then_some(ids))
        };
        if all_of(TRIAL_ENTRIES)?.is_none() {
            return Ok(None);
        }
        all_of(limit)
    }

    fn is_common(&self, term: &Term) -> Result<bool> {
        if !self.is_large()? {
            return Ok(false);
        }
        let sql = "SELECT 1 FROM words WHERE words MATCH ? LIMIT 1 OFFSET ?";
        self.exists(sql, (term.to_fts5(false), COMMON_WORD_ENTRIES))
    }

    fn exists(&self, sql: &str, parameters: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(sql)?.exists(parameters)?)
    }

    /// The first column of a statement about a range, which has `more` parameters from ?4 on.
    fn ids(
        &self,
        sql: &str,
        Range { view, prefix }: Range,
        more: &[&dyn ToSql],
    ) -> Result<Vec<Id>> {
        self.check_interrupt()?;
        let of_range: [&dyn ToSql; 3] = [&view.own, &view.shared, &prefix];
        let parameters = params_from_iter(of_range.iter().chain(more));
        let mut select = self.connection.prepare_cached(sql)?;
        Ok(select.query_map(parameters, |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    fn check_interrupt(&self) -> Result<()> {
        self.interrupt.map_or(Ok(()), Interrupt::check)
    }
}

/// The columns are the id, the space, the key and the value.
fn entry_in<'a>(row: &'a rusqlite::Row) -> Result<Row<'a>> {
    let (key, value) = (row.get_ref(2)?.as_str()?, row.get_ref(3)?.as_str()?);
    Ok(Row { id: row.get(0)?, scope: row.get::<_, Space>(1)?.scope(), key, value })
}

fn is_visible() -> String {
    format!("space IN (?1, ?2) AND {HAS_PREFIX} AND (space = ?1 OR {IS_NOT_HIDDEN})")
}
