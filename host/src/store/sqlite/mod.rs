//! The store in one SQLite file, which needs no set-up.

mod connections;
mod index;
mod lineage;
mod reader;
mod schema;
mod writer;

use super::backend::{Reader, Writer};
use super::{Interrupt, Space};
use anyhow::Result;
use connections::Connections;
use reader::SqliteReader;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{ErrorCode, ToSql};
use std::path::{Path, PathBuf};
use writer::SqliteWriter;

pub struct Sqlite(Connections);

impl Sqlite {
    pub fn new(path: PathBuf) -> Self {
        Self(Connections::new(path))
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub fn read<T>(
        &self,
        interrupt: &Interrupt,
        query: impl FnOnce(&dyn Reader) -> Result<T>,
    ) -> Result<T> {
        self.0.read(|connection| {
            // Rows are found and then read, and a deleted row's id may be given to another.
            let snapshot = connection.unchecked_transaction()?;
            interrupt.watch(&snapshot, |connection| {
                query(&SqliteReader { connection, interrupt: Some(interrupt) })
            })
        })
    }

    /// None if it would have to wait, or to open the file first.
    pub fn read_if_ready<T>(
        &self,
        query: impl FnOnce(&dyn Reader) -> Result<T>,
    ) -> Option<Result<T>> {
        self.0.read_if_ready(|connection| query(&SqliteReader { connection, interrupt: None }))
    }

    pub fn write<T>(
        &self,
        interrupt: &Interrupt,
        change: impl FnOnce(&mut dyn Writer) -> Result<T>,
    ) -> Result<T> {
        self.0.write(|transaction| {
            interrupt.watch(transaction, |transaction| {
                let result = change(&mut SqliteWriter { transaction, interrupt })?;
                index::add_queued(transaction, interrupt)?;
                interrupt.check()?;
                Ok(result)
            })
        })
    }

    /// A 0.1.0 server that shares the file leaves its writes queued. This outlasts a cancelled call,
    /// so that a retry finds the work done.
    pub fn index_others_writes(&self) -> Result<()> {
        if self.0.read(index::has_queued)? {
            self.write(&Interrupt::never(), |_| Ok(()))?;
        }
        Ok(())
    }
}

/// SQLite says only "disk I/O error" when it has no room for its index of the log.
pub fn hint_for(error: &anyhow::Error) -> &'static str {
    let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    if code == Some(ErrorCode::SystemIoFailure) { " (is its disk full?)" } else { "" }
}

impl ToSql for Space {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(parameter)
    }
}

impl FromSql for Space {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        String::column_result(value).map(Self)
    }
}
