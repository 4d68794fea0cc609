//! Stopping a read or a write from another thread.

use anyhow::{Result, bail};
use parking_lot::Mutex;
use rusqlite::{Connection, InterruptHandle};
use std::sync::Arc;
use std::time::Instant;
use tokio_util::sync::CancellationToken;

pub struct Interrupt {
    /// When the call that wants this work arrived.
    pub(super) arrived: Instant,
    pub(super) raised: CancellationToken,
    running: Mutex<Option<InterruptHandle>>,
}

struct RaiseOnDrop(Arc<Interrupt>);

impl Interrupt {
    pub fn new(arrived: Instant) -> Self {
        Self { arrived, raised: CancellationToken::new(), running: Mutex::default() }
    }

    /// For work that runs to its end.
    pub(super) fn never() -> Self {
        Self::new(Instant::now())
    }

    /// Once the guard is dropped the work fails, and a write that has not committed is rolled back.
    pub fn guard(self: &Arc<Self>) -> impl Send + use<> {
        RaiseOnDrop(self.clone())
    }

    /// SQLite forgets an interrupt that comes between two statements, so loops ask here too.
    pub(super) fn check(&self) -> Result<()> {
        if self.raised.is_cancelled() {
            bail!("the call was cancelled");
        }
        Ok(())
    }

    pub(super) fn watch<T>(
        &self,
        connection: &Connection,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        *self.running.lock() = Some(connection.get_interrupt_handle());
        let result = self.check().and_then(|()| work(connection));
        // The connection goes on to serve other calls.
        *self.running.lock() = None;
        result
    }
}

impl Drop for RaiseOnDrop {
    fn drop(&mut self) {
        self.0.raised.cancel();
        if let Some(running) = &*self.0.running.lock() {
            running.interrupt();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_that_would_never_end_is_stopped() {
        let connection = Connection::open_in_memory().unwrap();
        let interrupt = Arc::new(Interrupt::never());
        let endless =
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n";
        let stopped = interrupt.watch(&connection, |connection| {
            let mut statement = connection.prepare(endless)?;
            let mut rows = statement.query([])?;
            rows.next()?;
            drop(interrupt.guard());
            for _ in 0..1000 {
                rows.next()?;
            }
            Ok(())
        });
        assert!(stopped.unwrap_err().to_string().contains("interrupted"));
    }
}
