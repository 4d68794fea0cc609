//! Keeping the word index up with the entries, which triggers queue as they are written.

use crate::store::Interrupt;
use crate::store::words::indexed_texts;
use anyhow::Result;
use rusqlite::Connection;

pub fn has_queued(connection: &Connection) -> Result<bool> {
    Ok(connection.prepare_cached("SELECT 1 FROM unindexed")?.exists([])?)
}

pub fn add_queued(transaction: &Connection, interrupt: &Interrupt) -> Result<()> {
    let mut queued = transaction
        .prepare_cached("SELECT id, key, value FROM unindexed CROSS JOIN entries USING (id)")?;
    let mut insert =
        transaction.prepare_cached("INSERT INTO words (rowid, key, value) VALUES (?, ?, ?)")?;
    let remove = "DELETE FROM words WHERE rowid IN (SELECT id FROM unindexed)";
    transaction.prepare_cached(remove)?.execute([])?;
    let mut rows = queued.query([])?;
    while let Some(row) = rows.next()? {
        interrupt.check()?;
        let [key, value] = indexed_texts(row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_str()?);
        insert.execute((row.get::<_, i64>(0)?, key, value))?;
    }
    transaction.prepare_cached("DELETE FROM unindexed")?.execute([])?;
    Ok(())
}
