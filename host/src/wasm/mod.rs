//! Running components: a fresh instance for each call, under its plugin's grants and limits.

mod code;
mod compile;
mod convert;
mod engine;
mod foreign;
mod instance;
mod plugin;
mod printed;
mod state;
mod values;

pub use code::{Code, MOST_PLUGIN_BYTES};
pub use compile::compile_stdin;
pub use plugin::Plugin;
pub use state::State;

use crate::capability::{http, store};
use crate::config::{Config, Limits, Locations};
use crate::grants::Grants;
use crate::registry::Change;
use crate::sandbox::Sandbox;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::broadcast;

pub mod bindings {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "everything",
        imports: { default: async },
        exports: { default: async },
        with: { "combined-mcp:plugin/files.locked-file": crate::capability::files::LockedFile },
    });

    pub use self::combined_mcp::plugin as imported;
    pub use self::exports::combined_mcp::plugin as exported;
}

/// What all plugins share. Each part starts when it is first needed.
pub struct Host {
    pub limits: Limits,
    pub locations: Locations,
    pub store: Arc<store::Database>,
    pub http: http::Clients,
    pub changes: broadcast::Sender<Change>,
    runtime: OnceLock<Result<engine::Runtime, String>>,
}

impl Host {
    pub fn new(config: &Config) -> Arc<Self> {
        Arc::new(Self {
            limits: config.limits().clone(),
            locations: config.locations.clone(),
            store: Arc::new(store::Database::new(config.locations.store(), config.limits().store)),
            http: http::Clients::default(),
            changes: broadcast::channel(1024).0,
            runtime: OnceLock::new(),
        })
    }

    fn runtime(&self) -> anyhow::Result<&engine::Runtime> {
        let start =
            || engine::Runtime::new(self.limits.calls).map_err(|error| format!("{error:#}"));
        self.runtime
            .get_or_init(start)
            .as_ref()
            .map_err(|error| anyhow::anyhow!("cannot start wasmtime: {error}"))
    }
}

/// What the config gives one plugin.
pub struct Setup {
    pub name: String,
    pub grants: Arc<Grants>,
    pub memory: usize,
    pub timeout: Duration,
    pub sandbox: Sandbox,
    pub host: Arc<Host>,
}
