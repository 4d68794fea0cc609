//! Changing the tables, within a transaction.

use super::columns::{Key, escaped, space_digest, unescaped};
use super::lexemes::vectors;
use super::session::Session;
use crate::store::backend::{Edit, Edited, Extent, Usage, Writer};
use crate::store::{Item, Space};
use anyhow::{Context, Result};

/// One statement takes at most this many rows, and no more after this many bytes.
const CHUNK_ROWS: usize = 5000;
const CHUNK_BYTES: usize = 4 << 20;

const BEGIN_ALONE: &str = "
    BEGIN;
    SET LOCAL lock_timeout = '20s';
    SET LOCAL idle_in_transaction_session_timeout = '60s';
    SELECT pg_advisory_xact_lock(combined_mcp_writers());
";

const SELECT_VALUES: &str = "
    SELECT (SELECT value FROM combined_mcp_entries AS entries
            WHERE (entries.space_digest, entries.key_start, entries.key_digest)
                = (wanted.space_digest, wanted.key_start, wanted.key_digest))
    FROM unnest($1::bytea[], $2::text[], $3::bytea[]) WITH ORDINALITY
        AS wanted (space_digest, key_start, key_digest, position)
    ORDER BY position";

/// It gives the bytes by which the store has grown. Its last part sees the rows as they were.
const SET_ALL: &str = "
    WITH items AS (
        SELECT * FROM unnest($1::bytea[], $2::text[], $3::bytea[], $4::text[], $5::text[], $6::text[],
                             $7::text[], $8::bigint[], $9::bigint[]) WITH ORDINALITY
            AS items (space_digest, key_start, key_digest, space, key, value, words, key_bytes, value_bytes, position)
    ), written AS (
        INSERT INTO combined_mcp_entries (space_digest, key_start, key_digest, space, key, value, words, value_bytes)
        SELECT space_digest, key_start, key_digest, space, key, value, words::tsvector, value_bytes
        FROM items ORDER BY position
        ON CONFLICT (space_digest, key_start, key_digest) DO UPDATE
        SET value = excluded.value, words = excluded.words, value_bytes = excluded.value_bytes
    )
    SELECT sum(value_bytes - coalesce((
        SELECT value_bytes FROM combined_mcp_entries AS entries
        WHERE (entries.space_digest, entries.key_start, entries.key_digest)
            = (items.space_digest, items.key_start, items.key_digest)
    ), -key_bytes))::bigint FROM items";

const MOVE_FREE_KEYS: &str = "
    WITH moved AS (
        UPDATE combined_mcp_entries AS entries SET space_digest = $2, space = $3
        WHERE space_digest = $1 AND NOT EXISTS (
            SELECT FROM combined_mcp_entries AS taken
            WHERE (taken.space_digest, taken.key_start, taken.key_digest) = ($2, entries.key_start, entries.key_digest)
            OFFSET 0)
        RETURNING 1
    ) SELECT count(*) FROM moved";

/// Even one statement is committed by a message of its own. Otherwise a write that was given up for
/// lost could arrive late, and replace one that has been acknowledged since.
pub struct Transaction<'a> {
    session: &'a Session<'a>,
    quota: i64,
    changed_rows: usize,
}

impl<'a> Transaction<'a> {
    pub fn begin(session: &'a Session<'a>, extent: Extent, quota: usize) -> Result<Self> {
        match extent {
            Extent::OneKey => session.send("BEGIN")?,
            Extent::Many => {
                session.expect_bulk_work();
                session.execute(BEGIN_ALONE)?;
            }
        }
        Ok(Self { session, quota: i64::try_from(quota).unwrap_or(i64::MAX), changed_rows: 0 })
    }

    pub fn commit(self) -> Result<()> {
        if self.changed_rows >= CHUNK_ROWS {
            // Until the database does this by itself, it would plan for the table as it was.
            self.session.execute("ANALYZE combined_mcp_entries")?;
        }
        self.session.execute("COMMIT").context("the change may or may not have been made")
    }

    fn set_chunk(&self, items: &[&Item]) -> Result<i64> {
        let keys: Vec<_> = items.iter().map(|item| Key::new(&item.key)).collect();
        let rows = self.session.query(
            SET_ALL,
            &[
                &column(items, |item| space_digest(&item.space)),
                &column(&keys, |key| &key.start),
                &column(&keys, |key| &key.digest),
                &column(items, |item| escaped(&item.space.0)),
                &column(&keys, |key| &key.whole),
                &column(items, |item| escaped(&item.value)),
                &vectors(items.iter().map(|item| (&*item.key, &*item.value)))?,
                &column(items, |item| item.key.len() as i64),
                &column(items, |item| item.value.len() as i64),
            ],
        )?;
        Ok(rows[0].get(0))
    }
}

impl Writer for Transaction<'_> {
    fn edit(&mut self, edit: &Edit) -> Result<Edited> {
        let sql =
            "SELECT * FROM combined_mcp_edit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
        let key = Key::new(edit.key);
        let words = vectors(edit.value.map(|value| (edit.key, value)).into_iter())?.pop();
        let rows = self.session.query(
            sql,
            &[
                &escaped(edit.space.plugin()),
                &self.quota,
                &escaped(&edit.space.0),
                &space_digest(edit.space),
                &edit.other.map(space_digest),
                &key.whole,
                &key.start,
                &key.digest,
                &(edit.key.len() as i64),
                &edit.value.map(escaped),
                &edit.value.map(|value| value.len() as i64),
                &words,
            ],
        )?;
        let row = &rows[0];
        let usage = Usage { grown: row.get("grown"), total: row.get("total") };
        Ok(Edited { existed: row.get("existed"), is_in_other: row.get("is_in_other"), usage })
    }

    fn values(&mut self, keys: &[(&Space, &str)]) -> Result<Vec<Option<String>>> {
        let mut values = Vec::new();
        for chunk in keys.chunks(CHUNK_ROWS) {
            let spaces = column(chunk, |(space, _)| space_digest(space));
            let keys = column(chunk, |(_, key)| Key::new(key));
            let (starts, digests) =
                (column(&keys, |key| &key.start), column(&keys, |key| &key.digest));
            for row in self.session.query(SELECT_VALUES, &[&spaces, &starts, &digests])? {
                values
                    .push(row.get::<_, Option<&str>>(0).map(|value| unescaped(value).into_owned()));
            }
        }
        Ok(values)
    }

    fn set_all(&mut self, plugin: &str, items: &[&Item]) -> Result<Usage> {
        let (mut rest, mut grown) = (items, 0);
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(chunk_length(rest));
            grown += self.set_chunk(chunk)?;
            rest = after;
        }
        self.changed_rows += items.len();
        let plugin = escaped(plugin);
        self.session.query("SELECT combined_mcp_account($1, $2)", &[&plugin, &grown])?;
        let total = self.session.query("SELECT combined_mcp_total($1)", &[&plugin])?[0].get(0);
        Ok(Usage { grown, total })
    }

    fn move_free_keys(&mut self, from: &Space, to: &Space) -> Result<(usize, Vec<String>)> {
        let from = space_digest(from);
        let moved =
            self.session.query(MOVE_FREE_KEYS, &[&from, &space_digest(to), &escaped(&to.0)])?;
        let count = moved[0].get::<_, i64>(0) as usize;
        self.changed_rows += count;
        let sql = "SELECT key FROM combined_mcp_entries WHERE space_digest = $1 ORDER BY key";
        let left = self.session.query(sql, &[&from])?;
        Ok((count, column(&left, |row| unescaped(row.get(0)).into_owned())))
    }
}

fn column<'a, Row, Cell>(rows: &'a [Row], cell: impl Fn(&'a Row) -> Cell) -> Vec<Cell> {
    rows.iter().map(cell).collect()
}

fn chunk_length(items: &[&Item]) -> usize {
    let (mut length, mut bytes) = (0, 0);
    while length < items.len().min(CHUNK_ROWS) && bytes < CHUNK_BYTES {
        bytes += items[length].key.len() + items[length].value.len();
        length += 1;
    }
    length
}
