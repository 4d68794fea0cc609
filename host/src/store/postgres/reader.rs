//! Reading the tables.

use super::columns::{Key, escaped, space_digest, space_from, unescaped};
use super::session::{Parameter, Session};
use crate::store::backend::{Id, Range, Reader, Row, Visit};
use crate::store::words::{Condition, INDEXED_BYTES};
use crate::store::{Item, Scope, Space, View};
use anyhow::Result;
use tokio_postgres::types::Type;

// In a statement about a range, $1 is the project's space, $2 the shared one, $3 the prefix, and $4
// and $5 the bounds of `key_start`. `OFFSET 0` keeps the planner from reshaping a subquery.

const HAS_PREFIX: &str = "key_start BETWEEN $4 AND $5 AND ($3 = $4 OR starts_with(key, $3))";
const IS_NOT_HIDDEN: &str = "NOT EXISTS (
    SELECT FROM combined_mcp_entries AS own
    WHERE own.space_digest = $1 AND own.key_start = entries.key_start AND own.key_digest = entries.key_digest
    OFFSET 0)";

impl Reader for Session<'_> {
    fn get(&self, view: &View, key: &str) -> Result<Option<(String, Scope)>> {
        let sql = "SELECT value, space FROM combined_mcp_entries
                   WHERE space_digest IN ($1, $2) AND key_start = $3 AND key_digest = $4
                   ORDER BY space_digest = $2 LIMIT 1";
        let ((own, shared), key) = (digests(view), Key::new(key));
        let rows = self.query(sql, &[&own, &shared, &key.start, &key.digest])?;
        let Some(row) = rows.first() else { return Ok(None) };
        Ok(Some((unescaped(row.get(0)).into_owned(), space_from(row.get(1)).scope())))
    }

    fn has_keys(&self, space: &Space) -> Result<bool> {
        let sql =
            "SELECT FROM combined_mcp_entries WHERE space_digest = $1 ORDER BY key_start LIMIT 1";
        Ok(!self.query(sql, &[&space_digest(space)])?.is_empty())
    }

    fn count_keys(&self) -> Result<Vec<(Space, i64)>> {
        self.expect_bulk_work();
        let sql = "SELECT space, count(*) FROM combined_mcp_entries GROUP BY space ORDER BY space";
        Ok(self.query(sql, &[])?.iter().map(|row| (space_from(row.get(0)), row.get(1))).collect())
    }

    fn items(&self, view: Option<&View>) -> Result<Vec<Item>> {
        self.expect_bulk_work();
        let sql = "SELECT space, key, value FROM combined_mcp_entries
                   WHERE $2 IS NULL OR space_digest IN ($1, $2) ORDER BY id";
        let (own, shared) = view.map(digests).unzip();
        let mut items = Vec::new();
        self.for_each_row(sql, &[(&own.flatten(), Type::BYTEA), (&shared, Type::BYTEA)], |row| {
            let [key, value] = [1, 2].map(|column| unescaped(row.get(column)).into_owned());
            items.push(Item { space: space_from(row.get(0)), key, value });
            Ok(())
        })?;
        Ok(items)
    }

    fn visit_keys(&self, range: Range, limit: u32, visit: Visit) -> Result<()> {
        let (own, shared) = (first_rows("$1", "true"), first_rows("$2", IS_NOT_HIDDEN));
        let sql = format!(
            "SELECT id, space, key, '' FROM ({own} UNION ALL {shared}) AS entries ORDER BY key LIMIT $6"
        );
        self.for_each_in(&sql, range, &[(&i64::from(limit), Type::INT8)], |row| {
            visit_entry(&row, visit)
        })
    }

    fn containing(
        &self,
        range: Range,
        text: &str,
        most_scanned: u32,
        limit: u32,
    ) -> Result<Vec<Id>> {
        let (own, shared) = (first_rows("$1", "true"), first_rows("$2", "true"));
        // In the collation "C", `lower` changes only ASCII.
        let sql = format!(
            "SELECT id FROM ({own} UNION ALL {shared}) AS entries
             WHERE (strpos(lower(key), $7) > 0 OR strpos(lower(value), $7) > 0)
                 AND (space_digest = $1 OR {IS_NOT_HIDDEN})
             ORDER BY key LIMIT $8"
        );
        let (most_scanned, text, limit) =
            (i64::from(most_scanned), escaped(text), i64::from(limit));
        self.ids(
            &sql,
            range,
            &[(&most_scanned, Type::INT8), (&text, Type::TEXT), (&limit, Type::INT8)],
        )
    }

    fn has_more_than(&self, range: Range, count: u32) -> Result<bool> {
        let beyond = |space: &str| {
            format!(
                "(SELECT 0::bigint FROM combined_mcp_entries
                  WHERE space_digest = {space} AND key_start BETWEEN $4 AND $5
                  ORDER BY key_start OFFSET $6 LIMIT 1)"
            )
        };
        let sql = format!("{} UNION ALL {} LIMIT 1", beyond("$1"), beyond("$2"));
        Ok(!self.ids(&sql, range, &[(&i64::from(count), Type::INT8)])?.is_empty())
    }

    fn matching(&self, range: Range, condition: &Condition, limit: u32) -> Result<Vec<Id>> {
        super::matching::newest(self, range, condition, limit)
    }

    fn long_entries(&self, range: Range) -> Result<Vec<Id>> {
        let sql = format!(
            "SELECT id FROM combined_mcp_entries AS entries WHERE value_bytes > {INDEXED_BYTES} AND {}",
            is_visible()
        );
        self.ids(&sql, range, &[])
    }

    fn visit(&self, ids: &[Id], value_bytes: usize, visit: Visit) -> Result<()> {
        // `substr` counts letters, and an escaped byte has two.
        let sql = "SELECT id, space, key, CASE WHEN value_bytes > $2 THEN substr(value, 1, 2 * $2::integer) ELSE value END
                   FROM unnest($1) WITH ORDINALITY AS wanted (wanted_id, position),
                       LATERAL (SELECT * FROM combined_mcp_entries WHERE id = wanted_id OFFSET 0) AS entries
                   ORDER BY position";
        let value_bytes = value_bytes.min(i32::MAX as usize / 2) as i64;
        self.for_each_row(sql, &[(&ids, Type::INT8_ARRAY), (&value_bytes, Type::INT8)], |row| {
            visit_entry(&row, visit)
        })
    }
}

impl Session<'_> {
    /// The first column of a statement about a range.
    pub(super) fn ids(
        &self,
        sql: &str,
        range: Range,
        more: &[(Parameter, Type)],
    ) -> Result<Vec<Id>> {
        let mut ids = Vec::new();
        self.for_each_in(sql, range, more, |row| {
            ids.push(row.get(0));
            Ok(())
        })?;
        Ok(ids)
    }

    /// Runs a statement about a range, which has `more` parameters from $6 on.
    fn for_each_in(
        &self,
        sql: &str,
        range: Range,
        more: &[(Parameter, Type)],
        visit: impl FnMut(tokio_postgres::Row) -> Result<()>,
    ) -> Result<()> {
        let ((own, shared), prefix) = (digests(range.view), Key::new(range.prefix));
        let last_start = prefix.last_start();
        let of_range: [(Parameter, Type); 5] = [
            (&own, Type::BYTEA),
            (&shared, Type::BYTEA),
            (&prefix.whole, Type::TEXT),
            (&prefix.start, Type::TEXT),
            (&last_start, Type::TEXT),
        ];
        self.for_each_row(sql, &[&of_range, more].concat(), visit)
    }
}

/// The columns are the id, the space, the key and the value.
fn visit_entry(row: &tokio_postgres::Row, visit: Visit) -> Result<()> {
    let (key, value) = (unescaped(row.get(2)), unescaped(row.get(3)));
    visit(Row { id: row.get(0), scope: space_from(row.get(1)).scope(), key: &key, value: &value })
}

fn digests(view: &View) -> (Option<Vec<u8>>, Vec<u8>) {
    (view.own.as_ref().map(space_digest), space_digest(&view.shared))
}

/// For a table that is called `entries`.
pub fn is_visible() -> String {
    format!("space_digest IN ($1, $2) AND {HAS_PREFIX} AND (space_digest = $1 OR {IS_NOT_HIDDEN})")
}

/// The first $6 rows of a space, and any more that the index cannot order among them.
fn first_rows(space: &str, condition: &str) -> String {
    format!(
        "(SELECT * FROM combined_mcp_entries AS entries
          WHERE space_digest = {space} AND {HAS_PREFIX} AND {condition}
          ORDER BY key_start FETCH FIRST $6 ROWS WITH TIES)"
    )
}
