//! Which tools exist now. A reload swaps the whole catalog, so a call in flight keeps its own.

mod builtin;
mod catalog;
mod loader;
mod watch;

pub use builtin::{NAMES as BUILT_IN_NAMES, all as built_ins};
pub use catalog::{Catalog, Prompt, Tool};
pub use loader::{check_plugin_name, plugin_files};

use crate::config::Config;
use crate::native::Processes;
use crate::wasm::Host;
use loader::Loader;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{broadcast, watch as channel};

/// Clients give a server ten seconds to start. A plugin that compiles for longer is announced later.
const LISTING_PATIENCE: Duration = Duration::from_secs(6);

#[derive(Clone)]
pub struct Change {
    /// Set if only that plugin's callers need to know.
    pub family: Option<String>,
    pub what: What,
}

#[derive(Clone, PartialEq)]
pub enum What {
    Tools,
    Prompts,
    Resources,
    Resource(String),
    /// A plugin says so. Clients are told once its manifest has been read again.
    ToolsClaimed,
    PromptsClaimed,
}

pub struct Registry {
    current: channel::Receiver<Arc<Catalog>>,
    host: Arc<Host>,
    pub processes: Arc<Processes>,
}

impl Registry {
    /// The built-ins are there at once; plugin files load in the background.
    pub fn start(config: Config) -> Arc<Self> {
        let host = Host::new(&config);
        let processes = Processes::new(config.limits());
        let mut loader = Loader::new(config, host.clone(), processes.clone());
        let (publish, current) = channel::channel(Arc::new(loader.first_catalog()));
        tokio::spawn(watch::keep_loading(loader, publish));
        Arc::new(Self { current, host, processes })
    }

    pub fn current(&self) -> Arc<Catalog> {
        self.current.borrow().clone()
    }

    /// With every plugin file that was there at the start.
    pub async fn complete(&self) -> Arc<Catalog> {
        let _ = self.current.clone().wait_for(|catalog| catalog.is_complete).await;
        self.current()
    }

    /// As complete as a client's patience allows.
    pub async fn loaded(&self) -> Arc<Catalog> {
        tokio::time::timeout(LISTING_PATIENCE, self.complete())
            .await
            .unwrap_or_else(|_| self.current())
    }

    pub async fn tool(&self, name: &str) -> Option<Arc<Tool>> {
        let mut current = self.current.clone();
        let catalog = current
            .wait_for(|catalog| catalog.is_complete || catalog.tool(name).is_some())
            .await
            .ok()?;
        catalog.tool(name).cloned()
    }

    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.host.changes.subscribe()
    }
}
