//! Changing the SQLite file, within a transaction.

use crate::store::backend::{Edit, Edited, Id, Usage, Writer};
use crate::store::{Interrupt, Item, Space};
use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Params};

pub struct SqliteWriter<'a> {
    pub transaction: &'a Connection,
    pub interrupt: &'a Interrupt,
}

#[derive(Clone, Copy)]
struct Stored {
    id: Id,
    /// Of its key and its value.
    bytes: i64,
}

impl Writer for SqliteWriter<'_> {
    fn edit(&mut self, &Edit { space, key, value, other }: &Edit) -> Result<Edited> {
        let old = self.find(space, key)?;
        let grown = match (value, old) {
            (Some(value), _) => self.set(space, key, value, old)?,
            (None, Some(old)) => self.delete(old)?,
            (None, None) => 0,
        };
        let is_in_other = match other {
            Some(other) => self.find(other, key)?.is_some(),
            None => false,
        };
        let usage = self.account(space.plugin(), grown)?;
        Ok(Edited { existed: old.is_some(), is_in_other, usage })
    }

    fn values(&mut self, keys: &[(&Space, &str)]) -> Result<Vec<Option<String>>> {
        let sql = "SELECT value FROM entries WHERE space = ? AND key = ?";
        let mut select = self.transaction.prepare_cached(sql)?;
        keys.iter().map(|key| Ok(select.query_row(*key, |row| row.get(0)).optional()?)).collect()
    }

    fn set_all(&mut self, plugin: &str, items: &[&Item]) -> Result<Usage> {
        let mut grown = 0;
        for Item { space, key, value } in items {
            grown += self.set(space, key, value, self.find(space, key)?)?;
        }
        self.account(plugin, grown)
    }

    fn move_free_keys(&mut self, from: &Space, to: &Space) -> Result<(usize, Vec<String>)> {
        let count =
            self.execute("UPDATE OR IGNORE entries SET space = ?2 WHERE space = ?1", [from, to])?;
        let sql = "SELECT key FROM entries WHERE space = ? ORDER BY key";
        let mut select = self.transaction.prepare_cached(sql)?;
        let left = select.query_map([from], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok((count, left))
    }
}

impl SqliteWriter<'_> {
    fn find(&self, space: &Space, key: &str) -> Result<Option<Stored>> {
        let sql = "SELECT id, octet_length(key) + octet_length(value) FROM entries WHERE space = ? AND key = ?";
        let mut select = self.transaction.prepare_cached(sql)?;
        let stored = |row: &rusqlite::Row| Ok(Stored { id: row.get(0)?, bytes: row.get(1)? });
        Ok(select.query_row((space, key), stored).optional()?)
    }

    /// Gives the bytes by which the store has grown, as `delete` does.
    fn set(&self, space: &Space, key: &str, value: &str, old: Option<Stored>) -> Result<i64> {
        let bytes = (key.len() + value.len()) as i64;
        if let Some(old) = old {
            self.execute("UPDATE entries SET value = ? WHERE id = ?", (value, old.id))?;
            return Ok(bytes - old.bytes);
        }
        let insert = "INSERT INTO entries (space, key, value) VALUES (?, ?, ?)";
        self.execute(insert, (space, key, value))?;
        Ok(bytes)
    }

    fn delete(&self, old: Stored) -> Result<i64> {
        self.execute("DELETE FROM words WHERE rowid = ?", [old.id])?;
        self.execute("DELETE FROM entries WHERE id = ?", [old.id])?;
        Ok(-old.bytes)
    }

    fn account(&self, plugin: &str, grown: i64) -> Result<Usage> {
        let sql = "INSERT INTO usage VALUES (?1, ?2) ON CONFLICT DO UPDATE SET bytes = bytes + ?2 RETURNING bytes";
        let mut add = self.transaction.prepare_cached(sql)?;
        Ok(Usage { grown, total: add.query_row((plugin, grown), |row| row.get(0))? })
    }

    fn execute(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        self.interrupt.check()?;
        Ok(self.transaction.prepare_cached(sql)?.execute(parameters)?)
    }
}
