//! Statements about the keys that a view sees under a prefix.

use super::columns::{Key, space_digest};
use super::session::{Parameter, Session};
use crate::store::View;
use crate::store::backend::{Id, Range};
use anyhow::Result;
use tokio_postgres::types::Type;

// In a statement about a range, $1 is the project's space, $2 the shared one, $3 the prefix, and $4
// and $5 the bounds of `key_start`. `OFFSET 0` keeps the planner from reshaping a subquery.

pub const HAS_PREFIX: &str = "key_start BETWEEN $4 AND $5 AND ($3 = $4 OR starts_with(key, $3))";
pub const IS_NOT_HIDDEN: &str = "NOT EXISTS (
    SELECT FROM combined_mcp_entries AS own
    WHERE own.space_digest = $1 AND own.key_start = entries.key_start AND own.key_digest = entries.key_digest
    OFFSET 0)";

impl Session<'_> {
    /// The first column of a statement about a range.
    pub fn ids(&self, sql: &str, range: Range, more: &[(Parameter, Type)]) -> Result<Vec<Id>> {
        let mut ids = Vec::new();
        self.for_each_in(sql, range, more, |row| {
            ids.push(row.get(0));
            Ok(())
        })?;
        Ok(ids)
    }

    /// Runs a statement about a range, which has `more` parameters from $6 on.
    pub fn for_each_in(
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

pub fn digests(view: &View) -> (Option<Vec<u8>>, Vec<u8>) {
    (view.own.as_ref().map(space_digest), space_digest(&view.shared))
}

/// For a table that is called `entries`.
pub fn is_visible() -> String {
    format!("space_digest IN ($1, $2) AND {HAS_PREFIX} AND (space_digest = $1 OR {IS_NOT_HIDDEN})")
}

/// The first $6 rows of a space, and any more that the index cannot order among them.
pub fn first_rows(space: &str, condition: &str) -> String {
    format!(
        "(SELECT * FROM combined_mcp_entries AS entries
          WHERE space_digest = {space} AND {HAS_PREFIX} AND {condition}
          ORDER BY key_start FETCH FIRST $6 ROWS WITH TIES)"
    )
}
