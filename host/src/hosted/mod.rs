//! Hosted servers: other MCP servers, each run as a confined command and offered as one more family.
//!
//! From the bottom up: a `Process` is the command and its pipes, a `Connection` speaks MCP to it,
//! a `Running` is one caller's connection, and a `Server` has those of all callers.

mod connection;
mod digest;
mod family;
mod fault;
mod install;
mod launch;
mod listing;
mod parked;
mod pin;
mod process;
mod program;
mod relay;
mod routes;
mod running;
mod seat;
mod server;
mod settings;
mod subscriptions;
mod tail;
mod wire;

pub use family::Hosted;
pub use listing::Definition;
pub use pin::{Difference, Pin};
pub use program::{is_script, unreachable_arguments};
pub use server::Server;
pub use settings::{ServerFiles, Settings};

use crate::config::{Config, Limits, Locations};
use crate::family::Change;
use std::sync::Arc;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// What all hosted servers share.
pub struct Hosting {
    limits: Limits,
    locations: Locations,
    changes: broadcast::Sender<Change>,
    /// Some server's list differs from what the catalog was made from.
    pub relisted: Notify,
    processes: TaskTracker,
    closing: CancellationToken,
}

impl Hosting {
    pub fn new(config: &Config, changes: broadcast::Sender<Change>) -> Arc<Self> {
        Arc::new(Self {
            limits: config.limits().clone(),
            locations: config.locations.clone(),
            changes,
            relisted: Notify::new(),
            processes: TaskTracker::new(),
            closing: CancellationToken::new(),
        })
    }

    pub fn running(&self) -> usize {
        self.processes.len()
    }

    /// The helpers would do this after our exit too, but with no time for a server to save its state.
    pub async fn end_all(&self) {
        self.closing.cancel();
        self.processes.close();
        let _ = tokio::time::timeout(process::LONGEST_STOP, self.processes.wait()).await;
    }
}
