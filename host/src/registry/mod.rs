//! Which tools exist now. A reload swaps the whole catalog, so a call in flight keeps its own.

mod builtin;
mod catalog;
mod loader;
mod names;
mod plugin_files;
mod servers;
mod slot;
mod tool;
mod watch;

pub use builtin::{NAMES as BUILT_IN_NAMES, all as built_ins};
pub use catalog::{Catalog, Prompt};
pub use names::reserved_tool_names;
pub use plugin_files::{check_plugin_name, plugin_files};
pub use tool::Tool;

use crate::config::Config;
use crate::family::Change;
use crate::history::Settler;
use crate::hosted::Hosting;
use crate::paths::Stamp;
use crate::shell::Processes;
use crate::wasm::PluginHost;
use loader::Loader;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, broadcast, watch as channel};

/// Clients give a server ten seconds to start. A plugin that compiles for longer is announced later.
const LISTING_TIMEOUT: Duration = Duration::from_secs(6);
/// A config that never stops changing must not hold up calls for longer.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Registry {
    current: channel::Receiver<Arc<Catalog>>,
    host: Arc<PluginHost>,
    /// Makes the watcher look at the config now.
    look_now: Arc<Notify>,
    processes: Arc<Processes>,
    hosting: Arc<Hosting>,
    settler: Option<Arc<Settler>>,
}

impl Registry {
    /// The built-ins are there at once; plugin files load in the background.
    pub fn start(config: Config) -> Arc<Self> {
        let host = PluginHost::new(&config);
        crate::tree_cache::set_limit(config.limits().search_cache);
        let processes = Processes::new(&config);
        let mut loader = Loader::new(config, host.clone(), processes.clone());
        let (publish, current) = channel::channel(Arc::new(loader.first_catalog()));
        let settler = loader.settler.clone();
        let look_now = Arc::new(Notify::new());
        let hosting = loader.servers.hosting.clone();
        tokio::spawn(watch::keep_loading(loader, publish, look_now.clone()));
        Arc::new(Self { current, host, look_now, processes, hosting, settler })
    }

    /// The callers' commands, and the hosted servers.
    pub async fn end_processes(&self) {
        tokio::join!(self.processes.end_all(), self.hosting.end_all());
        self.settler.clone().into_iter().for_each(Settler::close);
    }

    /// How many of each kind are running.
    pub fn process_counts(&self) -> [(&'static str, usize); 3] {
        [
            ("foreground", self.processes.in_foreground()),
            ("background", self.processes.in_background()),
            ("server", self.hosting.running()),
        ]
    }

    pub fn history_bytes(&self) -> std::io::Result<u64> {
        self.settler.as_ref().map_or(Ok(0), |settler| settler.stored_bytes())
    }

    pub fn current(&self) -> Arc<Catalog> {
        self.current.borrow().clone()
    }

    /// With every plugin file that was there at the start.
    pub async fn with_plugins(&self) -> Arc<Catalog> {
        self.wait_for(|catalog| catalog.is_complete).await
    }

    /// Also with each new hosted server's list, or with why it has none.
    pub async fn complete(&self) -> Arc<Catalog> {
        self.wait_for(|catalog| catalog.is_complete && !catalog.is_surveying).await
    }

    /// As complete as a client will wait for.
    pub async fn loaded(&self) -> Arc<Catalog> {
        self.take_up_config().await;
        self.take_up_pins().await;
        let _ = tokio::time::timeout(LISTING_TIMEOUT, self.with_plugins()).await;
        if let Some(since) = self.current().surveying_since {
            let surveyed = self.wait_for(|catalog| catalog.surveying_since.is_none());
            let _ = tokio::time::timeout_at(since + LISTING_TIMEOUT, surveyed).await;
        }
        self.current()
    }

    /// The catalog in which to look a tool up, as soon as it has that tool or is complete.
    pub async fn with_tool(&self, name: &str) -> Arc<Catalog> {
        self.take_up_config().await;
        if self.current().tool(name).is_none() {
            self.take_up_pins().await;
        }
        let is_known =
            |catalog: &Catalog| catalog.tool(name).is_some() || catalog.withheld.contains_key(name);
        self.wait_for(|catalog| catalog.is_complete && !catalog.is_surveying || is_known(catalog))
            .await
    }

    async fn take_up_pins(&self) {
        self.reload_unless(|catalog| !catalog.has_stale_pins()).await;
    }

    /// A change to the config binds the very next call, at the cost of one `stat`.
    async fn take_up_config(&self) {
        let file = &self.host.services.locations.config;
        self.reload_unless(|catalog| catalog.config_stamp == Stamp::of(file)).await;
    }

    async fn reload_unless(&self, is_current: impl Fn(&Catalog) -> bool) {
        if !is_current(&self.current()) {
            self.look_now.notify_one();
            let _ = tokio::time::timeout(RELOAD_TIMEOUT, self.wait_for(is_current)).await;
        }
    }

    async fn wait_for(&self, is_ready: impl Fn(&Catalog) -> bool) -> Arc<Catalog> {
        let _ = self.current.clone().wait_for(|catalog| is_ready(catalog)).await;
        self.current()
    }

    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.host.services.changes.subscribe()
    }
}
