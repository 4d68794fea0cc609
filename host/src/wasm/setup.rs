//! What an instance is made from: its plugin's settings, and what all plugins share.

use crate::config::{Config, Layers, Limits, Locations};
use crate::family::Change;
use crate::grants::Grants;
use crate::sandbox::Sandbox;
use crate::store::Database;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::broadcast;

const MEMORY: usize = 256 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// For a plugin that runs programs, such as git with its hooks.
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(60);

/// Each part starts when it is first needed.
pub struct Services {
    pub limits: Arc<Limits>,
    pub locations: Locations,
    pub store: Arc<Database>,
    pub http: Arc<crate::network::Services>,
    pub changes: broadcast::Sender<Change>,
}

impl Services {
    pub fn new(config: &Config) -> Arc<Self> {
        Arc::new(Self {
            limits: Arc::new(config.limits().clone()),
            locations: config.locations.clone(),
            store: Arc::new(Database::new(config)),
            http: Arc::default(),
            changes: broadcast::channel(1024).0,
        })
    }
}

/// What the config gives one plugin.
pub struct Setup {
    pub grants: Arc<Grants>,
    pub memory: usize,
    pub timeout: Duration,
    pub sandbox: Arc<Sandbox>,
    pub services: Arc<Services>,
}

impl Setup {
    pub fn new(grants: Arc<Grants>, layers: &Layers, services: &Arc<Services>) -> Self {
        let usual_timeout = if grants.programs.is_empty() { TIMEOUT } else { PROGRAM_TIMEOUT };
        Self {
            memory: layers.value(|table| &table.memory).unwrap_or(MEMORY),
            timeout: layers.value(|table| &table.timeout).unwrap_or(usual_timeout),
            sandbox: Arc::new(Sandbox::new(grants.clone(), &services.locations)),
            services: services.clone(),
            grants,
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.grants == other.grants && self.memory == other.memory && self.timeout == other.timeout
    }
}
