//! One connection, in use by one blocking thread. Every wait ends at a deadline or an interrupt.

use super::connections::{Connections, Purpose};
use crate::store::Interrupt;
use anyhow::{Result, anyhow, bail};
use deadpool_postgres::{Object, PoolError};
use futures::TryStreamExt;
use std::cell::Cell;
use std::pin::pin;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

/// How long the database may be silent, so that a call fails within five seconds.
const TIMEOUT: Duration = Duration::from_secs(4);
/// For a statement that reads or moves any number of keys.
const BULK_TIMEOUT: Duration = Duration::from_secs(600);

/// The connections run apart from the server's runtime, which the command line does not have.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("postgres").enable_all();
    builder.build().expect("a thread can be started")
});

pub type Parameter<'a> = &'a (dyn ToSql + Sync);

/// Unless it is released, its connection is closed, which rolls back whatever was under way.
pub struct Session<'a> {
    client: Option<Object>,
    connections: &'a Connections,
    interrupt: &'a Interrupt,
    timeout: Cell<Duration>,
    /// When the database last answered, or else when this session began.
    last_answer: Cell<Instant>,
}

impl<'a> Session<'a> {
    pub fn open(
        connections: &'a Connections,
        purpose: Purpose,
        interrupt: &'a Interrupt,
    ) -> Result<Self> {
        if connections.has_timed_out_since(interrupt.arrived) {
            return Err(silence(TIMEOUT));
        }
        let (timeout, last_answer) = (Cell::new(TIMEOUT), Cell::new(Instant::now()));
        let mut session = Self { client: None, connections, interrupt, timeout, last_answer };
        let pool = connections.pool(purpose)?;
        let client = match RUNTIME.block_on(session.in_time(pool.get()))? {
            Ok(client) => client,
            Err(PoolError::Backend(error)) => {
                connections.start_over();
                return Err(explained(error));
            }
            Err(other) => return Err(other.into()),
        };
        session.client = Some(client);
        Ok(session)
    }

    pub fn has_new_connection(&self) -> bool {
        Object::metrics(self.client()).recycle_count == 0
    }

    pub fn release(mut self) {
        self.client = None;
    }

    pub fn expect_bulk_work(&self) {
        self.timeout.set(BULK_TIMEOUT);
    }

    /// Sends a statement ahead of the next, and does not wait for it.
    pub fn send(&self, sql: &str) -> Result<()> {
        RUNTIME.block_on(self.client().simple_query_raw(sql)).map(drop).map_err(explained)
    }

    pub fn execute(&self, statements: &str) -> Result<()> {
        RUNTIME.block_on(self.answer(self.client().batch_execute(statements)))
    }

    /// For a statement whose plan does not depend on its parameters. It is prepared once.
    pub fn query(&self, sql: &str, parameters: &[Parameter]) -> Result<Vec<Row>> {
        let client = self.client();
        let query = async { client.query(&client.prepare_cached(sql).await?, parameters).await };
        RUNTIME.block_on(self.answer(query))
    }

    /// For a statement that is planned anew each time, or that may give many rows.
    pub fn for_each_row(
        &self,
        sql: &str,
        parameters: &[(Parameter, Type)],
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        RUNTIME.block_on(async {
            let query = self.client().query_typed_raw(sql, parameters.iter().cloned());
            let mut rows = pin!(self.answer(query).await?);
            while let Some(row) = self.answer(rows.try_next()).await? {
                visit(row)?;
            }
            Ok(())
        })
    }

    fn client(&self) -> &Object {
        self.client.as_ref().expect("an open session has a connection")
    }

    async fn answer<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let answer = self.in_time(work).await?;
        self.last_answer.set(Instant::now());
        answer.map_err(explained)
    }

    async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let deadline = self.last_answer.get() + self.timeout.get();
        let work = tokio::time::timeout_at(deadline.into(), work);
        match self.interrupt.raised.run_until_cancelled(work).await {
            Some(Ok(result)) => Ok(result),
            Some(Err(_)) => {
                self.connections.note_timeout();
                Err(silence(self.timeout.get()))
            }
            None => bail!("the call was cancelled"),
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        drop(self.client.take().map(Object::take));
    }
}

fn silence(timeout: Duration) -> anyhow::Error {
    anyhow!("it did not answer within {} s", timeout.as_secs())
}

/// The database's own message, without the detail, which may quote a value.
fn explained(error: tokio_postgres::Error) -> anyhow::Error {
    match error.as_db_error() {
        Some(refusal) if *refusal.code() == SqlState::LOCK_NOT_AVAILABLE => {
            anyhow!("it is busy, perhaps with an import; try again")
        }
        Some(refusal) => anyhow!("{}", refusal.message()),
        None => error.into(),
    }
}
