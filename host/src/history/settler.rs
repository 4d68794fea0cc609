//! A server's own part in the history, which outlasts its config: its recorders, and the task that
//! turns their journals into steps when no call is waiting for that.

use super::History;
use crate::blocking::blocking;
use crate::config::Config;
use crate::journal::{Depth, Recorders, Store};
use crate::policy::step::Bounds;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// It waits until no step has ended for this long, but for at most `LONGEST_WAIT`.
const QUIET: Duration = Duration::from_millis(5);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Steps grow old on a server that has nothing to do, too.
const IDLE_CHECK: Duration = Duration::from_secs(3600);

pub struct Settler {
    pub(super) recorders: Arc<Recorders>,
    pub(super) bounds: Mutex<Bounds>,
    has_recorded: AtomicBool,
}

impl Settler {
    /// Also finishes an undo that a crash has interrupted.
    pub fn start(config: &Config) -> Option<Arc<Self>> {
        let store = Store::new(&config.locations.state, crate::platform::has_writer);
        let store =
            store.inspect_err(|error| tracing::warn!("there is no history: {error}")).ok()?;
        let bounds = Mutex::new(config.file.history.bounds());
        let settler = Arc::new(Self {
            recorders: Recorders::new(store),
            bounds,
            has_recorded: AtomicBool::new(false),
        });
        if !config.file.server.read_only {
            match History::new(config, settler.recorders.store.clone()).finish_interrupted_undo() {
                Ok(Some(finished)) => tracing::warn!("{finished}"),
                Ok(None) => {}
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
        tokio::spawn(settler.clone().run());
        Some(settler)
    }

    async fn run(self: Arc<Self>) {
        let has_ended = async |within| {
            tokio::time::timeout(within, self.recorders.ended.notified()).await.is_ok()
        };
        loop {
            let started = Instant::now();
            loop {
                tokio::time::sleep(QUIET).await;
                let is_busy = has_ended(Duration::ZERO).await;
                self.has_recorded.fetch_or(is_busy, Ordering::Relaxed);
                if !is_busy || started.elapsed() > LONGEST_WAIT {
                    break;
                }
            }
            if self.recorders.store.exists() {
                let settler = self.clone();
                blocking(move || settler.settle()).await;
            }
            self.has_recorded.fetch_or(has_ended(IDLE_CHECK).await, Ordering::Relaxed);
        }
    }

    fn settle(&self) {
        let bounds = *self.bounds.lock();
        if let Err(error) = self.recorders.store.settle(Depth::Ended, bounds) {
            tracing::warn!("cannot bring the history up to date: {error}");
        }
    }

    pub fn stored_bytes(&self) -> std::io::Result<u64> {
        self.recorders.store.stored_bytes()
    }

    /// For the server's end. What this has no time for, the next reader does.
    pub fn close(self: Arc<Self>) {
        if self.recorders.close() || self.has_recorded.load(Ordering::Relaxed) {
            tokio::task::spawn_blocking(move || self.settle());
        }
    }
}
