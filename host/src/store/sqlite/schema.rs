//! The store's format, and bringing an older file up to it.

use super::index;
use crate::store::Interrupt;
use anyhow::{Result, bail};
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};
use std::time::{Duration, Instant};

/// "cmcp", so that another program's database is never taken for ours.
const APPLICATION_ID: i32 = 0x636d_6370;
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(20);

/// `user_version` counts how many of these a file has had. Never change one; add the next.
const MIGRATIONS: [&str; 2] = [FORMAT_1, FORMAT_2];

const FORMAT_1: &str = "
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY,
        space TEXT NOT NULL,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        UNIQUE (space, key)
    ) STRICT;
    CREATE TABLE usage (space TEXT PRIMARY KEY, bytes INTEGER NOT NULL) STRICT, WITHOUT ROWID;
    CREATE VIRTUAL TABLE words USING fts5(
        key, value, content = '', contentless_delete = 1,
        tokenize = 'porter unicode61 remove_diacritics 2'
    );
";

/// It only adds, since a 0.1.0 server that has the file open goes on using format 1's tables. The
/// triggers queue that server's writes for indexing too. Plain ASCII is indexed as it was.
const FORMAT_2: &str = r"
    CREATE TABLE unindexed (id INTEGER PRIMARY KEY) STRICT;
    CREATE TRIGGER queue_inserted AFTER INSERT ON entries
        BEGIN INSERT OR IGNORE INTO unindexed VALUES (new.id); END;
    CREATE TRIGGER queue_updated AFTER UPDATE OF key, value ON entries
        BEGIN INSERT OR IGNORE INTO unindexed VALUES (new.id); END;
    INSERT INTO unindexed SELECT id FROM entries
        WHERE length(key) < octet_length(key) OR length(value) < octet_length(value) OR instr(value, '\u');
    CREATE INDEX long_entries ON entries (space, key) WHERE length(CAST(value AS BLOB)) > 262144;
    CREATE TABLE lineage (record BLOB NOT NULL) STRICT;
";

/// True if it changed the file.
pub fn migrate(connection: &Connection) -> Result<bool> {
    version(connection)?;
    // A backup that VACUUM INTO made has left this mode.
    enter_wal_mode(connection)?;
    if is_current(connection) {
        return Ok(false);
    }
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    let pending = &MIGRATIONS[version(&transaction)?..];
    if pending.is_empty() {
        return Ok(false);
    }
    // Format 1 has no lineage, so only this shows a log that was left beside another file.
    let verdict: String = transaction.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        bail!("it is damaged, or its -wal file belongs to another database: {verdict}");
    }
    for migration in pending {
        transaction.execute_batch(migration)?;
    }
    // A migration that stopped with its call might never get to its end.
    index::add_queued(&transaction, &Interrupt::never())?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
    transaction.commit()?;
    Ok(true)
}

pub fn is_current(connection: &Connection) -> bool {
    version(connection).is_ok_and(|version| version == MIGRATIONS.len())
}

/// Refuses a file that is not ours to change.
fn version(connection: &Connection) -> Result<usize> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    match connection.query_row(query, [], |row| <(i32, u32, u32)>::try_from(row))? {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, version, _) if version as usize <= MIGRATIONS.len() => {
            Ok(version as usize)
        }
        (APPLICATION_ID, version, _) => bail!("it has format {version}, from a newer combined-mcp"),
        _ => bail!("it is another program's database"),
    }
}

/// SQLite does not wait for this lock when two processes want it at once.
fn enter_wal_mode(connection: &Connection) -> Result<()> {
    let started = Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && started.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            done => return Ok(done?),
        }
    }
}
