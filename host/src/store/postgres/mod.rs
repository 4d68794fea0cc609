//! The store in PostgreSQL, which several hosts share.

mod address;
mod columns;
mod connections;
mod lexemes;
mod matching;
mod ranges;
mod reader;
mod schema;
mod session;
mod tls;
mod verifier;
mod writer;

use super::Interrupt;
use super::backend::{Extent, Reader, Writer};
use crate::config::{Locations, OwnSecret};
use anyhow::Result;
use connections::{Connections, Purpose};
use session::Session;
use writer::Transaction;

pub struct Postgres {
    connections: Connections,
    quota: usize,
}

impl Postgres {
    pub fn new(url: OwnSecret, at: Locations, quota: usize) -> Self {
        Self { connections: Connections::new(url, at), quota }
    }

    pub fn name(&self) -> String {
        self.connections
            .address()
            .map_or_else(|_| "in [store]".to_owned(), |found| found.to_string())
    }

    fn session<'a>(&'a self, purpose: Purpose, interrupt: &'a Interrupt) -> Result<Session<'a>> {
        let session = Session::open(&self.connections, purpose, interrupt)?;
        if session.has_new_connection() {
            schema::prepare(&session)?;
        }
        Ok(session)
    }

    pub fn read<T>(
        &self,
        interrupt: &Interrupt,
        query: impl FnOnce(&dyn Reader) -> Result<T>,
    ) -> Result<T> {
        let session = self.session(Purpose::Read, interrupt)?;
        let result = query(&session)?;
        session.release();
        Ok(result)
    }

    pub fn write<T>(
        &self,
        extent: Extent,
        interrupt: &Interrupt,
        change: impl FnOnce(&mut dyn Writer) -> Result<T>,
    ) -> Result<T> {
        let session = self.session(Purpose::Write, interrupt)?;
        let mut transaction = Transaction::begin(&session, extent, self.quota)?;
        let result = change(&mut transaction)?;
        interrupt.check()?;
        transaction.commit()?;
        session.release();
        Ok(result)
    }
}
