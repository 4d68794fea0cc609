//! The tables' format, and setting a connection up for them.

use super::session::Session;
use anyhow::{Context, Result, bail};

/// `combined_mcp_format` counts how many of these a database has had. Never change one; add the next.
const MIGRATIONS: [&str; 1] = [include_str!("format_1.sql")];

/// `FETCH FIRST … WITH TIES` came with this version.
const OLDEST_SERVER: i32 = 13;

/// Each statement here has an index to use, which a table's missing statistics must not outweigh. A
/// host that hangs in the middle of a write gives up its locks. What is acknowledged is on disk.
const SETTINGS: &str = "
    SET enable_seqscan = off;
    SET jit = off;
    SET max_parallel_workers_per_gather = 0;
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '3s';
    SET idle_in_transaction_session_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
";

/// Hosts that start together take turns here. The number spells "cmcp".
const BEGIN_MIGRATION: &str = "
    BEGIN;
    SELECT pg_advisory_xact_lock(1668113264);
    CREATE TABLE IF NOT EXISTS combined_mcp_format (version integer NOT NULL);
";

pub fn prepare(session: &Session) -> Result<()> {
    session.execute(SETTINGS)?;
    let sql = "SELECT current_setting('server_version_num')::integer / 10000,
                      current_setting('server_encoding'),
                      to_regclass('combined_mcp_format') IS NOT NULL";
    let row = &session.query(sql, &[])?[0];
    let (server, encoding, has_tables): (i32, &str, bool) = (row.get(0), row.get(1), row.get(2));
    if server < OLDEST_SERVER {
        bail!("it is PostgreSQL {server}, and {OLDEST_SERVER} or later is needed");
    }
    if encoding != "UTF8" {
        bail!("its encoding is {encoding}; create the database with ENCODING 'UTF8'");
    }
    if has_tables && version(session)? == MIGRATIONS.len() {
        return Ok(());
    }
    migrate(session).context("cannot set up its tables")
}

fn migrate(session: &Session) -> Result<()> {
    session.execute(BEGIN_MIGRATION)?;
    for (done, migration) in MIGRATIONS.iter().enumerate().skip(version(session)?) {
        session.execute(migration)?;
        session.execute(&format!("INSERT INTO combined_mcp_format VALUES ({})", done + 1))?;
    }
    session.execute("COMMIT")
}

fn version(session: &Session) -> Result<usize> {
    let sql = "SELECT coalesce(max(version), 0) FROM combined_mcp_format";
    let version: i32 = session.query(sql, &[])?[0].try_get(0)?;
    if version as usize > MIGRATIONS.len() {
        bail!("it has format {version}, from a newer combined-mcp");
    }
    Ok(version as usize)
}
