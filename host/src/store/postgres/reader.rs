//! Reading the tables.

use super::columns::{Key, escaped, space_digest, space_from, unescaped};
use super::ranges::{IS_NOT_HIDDEN, digests, first_rows, is_visible};
use super::session::Session;
use crate::store::backend::{Id, Range, Reader, Row, Visit};
use crate::store::words::{Condition, INDEXED_BYTES};
use crate::store::{Item, Scope, Space, View};
use anyhow::Result;
use tokio_postgres::types::Type;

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

/// The columns are the id, the space, the key and the value.
fn visit_entry(row: &tokio_postgres::Row, visit: Visit) -> Result<()> {
    let (key, value) = (unescaped(row.get(2)), unescaped(row.get(3)));
    visit(Row { id: row.get(0), scope: space_from(row.get(1)).scope(), key: &key, value: &value })
}
