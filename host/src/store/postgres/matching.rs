//! Finding entries by their words.
//!
//! The word index lists all of a word's entries before it gives the first, so where many match it is
//! quicker to read the newest rows. The planner takes every prefix for a common word, so a sample decides.

use super::lexemes::term_queries;
use super::ranges::is_visible;
use super::session::Session;
use crate::store::backend::{COMMON_WORD_ENTRIES, Id, Range};
use crate::store::words::Condition;
use anyhow::Result;
use tokio_postgres::types::Type;

/// The most rows that are taken from the word index, beyond the limit.
const MOST_INDEXED: i64 = 10_000;
/// Rows are read in turn where at least one in this many matches.
const DENSE: i64 = 20;

/// For each query, about how many entries match. The golden ratio spreads the sample over all ids,
/// in step with no pattern in the data.
const ESTIMATE: &str = "
    WITH sample AS MATERIALIZED (
        SELECT words FROM generate_series(1, 400) AS number, LATERAL (
            SELECT words FROM combined_mcp_entries
            WHERE id = ceil($1::bigint * (number * 0.6180339887 % 1))::bigint OFFSET 0
        ) AS entries
    )
    SELECT (SELECT count(*) FROM sample WHERE words @@ query) * $1 / 400
    FROM unnest($2::text[]::tsquery[]) WITH ORDINALITY AS queries (query, position) ORDER BY position";

pub fn newest(
    session: &Session,
    range: Range,
    condition: &Condition,
    limit: u32,
) -> Result<Vec<Id>> {
    let terms = term_queries(condition)?;
    let mut chosen: Vec<_> = terms.iter().map(|term| term.usual.clone()).collect();
    let last_id = "SELECT coalesce(max(id), 0) FROM combined_mcp_entries";
    let last_id: i64 = session.query(last_id, &[])?[0].get(0);
    let mut is_dense = false;
    if last_id > MOST_INDEXED {
        let mut queries = vec![condition.join(&chosen, " & ", " | ")];
        queries.extend(terms.iter().map(|term| term.whole.clone()));
        let rows = session.query(ESTIMATE, &[&last_id, &queries])?;
        let estimates: Vec<i64> = rows.iter().map(|row| row.get(0)).collect();
        is_dense = estimates[0] > last_id / DENSE;
        for (index, term) in terms.into_iter().enumerate() {
            if estimates[index + 1] > COMMON_WORD_ENTRIES {
                chosen[index] = term.whole;
            }
        }
    }

    let is_visible = is_visible();
    let sql = if is_dense {
        // As a function, the match cannot use the index.
        format!(
            "SELECT id FROM combined_mcp_entries AS entries
             WHERE ts_match_vq(words, $6::tsquery) AND {is_visible} ORDER BY id DESC LIMIT $7"
        )
    } else {
        format!(
            "SELECT id FROM (
                 SELECT id FROM (SELECT * FROM combined_mcp_entries WHERE words @@ $6::tsquery OFFSET 0) AS entries
                 WHERE {is_visible} LIMIT $7 + {MOST_INDEXED}
             ) AS found ORDER BY id DESC LIMIT $7"
        )
    };
    let query = condition.join(&chosen, " & ", " | ");
    session.ids(&sql, range, &[(&query, Type::TEXT), (&i64::from(limit), Type::INT8)])
}
