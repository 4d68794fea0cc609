//! Two small pools of connections, which are made at their first use and again after each failure.

use super::address::Address;
use crate::config::{Locations, OwnSecret};
use anyhow::{Context, Result};
use deadpool_postgres::{ConfigConnectImpl, Connect, Manager, ManagerConfig, Pool};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use std::time::{Duration, Instant};
use tokio::task::JoinHandle;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

const POOL_SIZE: usize = 4;
/// For this long, a timeout also fails the calls that were waiting for their turn when it came.
const TIMEOUT_ECHO: Duration = Duration::from_secs(2);

pub struct Connections {
    url: OwnSecret,
    at: Locations,
    pools: Mutex<Option<Pools>>,
    last_timeout: Mutex<Option<Instant>>,
}

/// Reads have connections of their own, so that writes which wait for a lock hold up none.
struct Pools {
    readers: Pool,
    writers: Pool,
}

pub enum Purpose {
    Read,
    Write,
}

impl Connections {
    pub fn new(url: OwnSecret, at: Locations) -> Self {
        Self { url, at, pools: Mutex::default(), last_timeout: Mutex::default() }
    }

    pub fn address(&self) -> Result<Address> {
        Address::parse(&self.url.read().context("cannot get its url")?)
    }

    pub fn pool(&self, purpose: Purpose) -> Result<Pool> {
        let mut kept = self.pools.lock();
        let pools = match &mut *kept {
            Some(pools) => pools,
            none => none.insert(self.new_pools()?),
        };
        Ok(match purpose {
            Purpose::Read => pools.readers.clone(),
            Purpose::Write => pools.writers.clone(),
        })
    }

    fn new_pools(&self) -> Result<Pools> {
        let Address { config, tls } = self.address()?;
        let is_local = config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
        let attempts = if is_local { (SslMode::Disable, None) } else { tls.attempts() };
        let tls = MakeRustlsConnect::new(tls.client_config(&self.at)?);
        let pool = || {
            let connector = Connector { attempts, once: ConfigConnectImpl { tls: tls.clone() } };
            let manager =
                Manager::from_connect(config.clone(), connector, ManagerConfig::default());
            Pool::builder(manager).max_size(POOL_SIZE).build()
        };
        Ok(Pools { readers: pool()?, writers: pool()? })
    }

    /// The next call reads the URL and the certificates anew, which may have been renewed.
    pub fn start_over(&self) {
        *self.pools.lock() = None;
    }

    /// The idle connections would be as dead as the one that did not answer.
    pub fn note_timeout(&self) {
        *self.last_timeout.lock() = Some(Instant::now());
        self.start_over();
    }

    /// Without this, each batch of queued calls would wait out a timeout of its own.
    pub fn has_timed_out_since(&self, arrived: Instant) -> bool {
        self.last_timeout.lock().is_some_and(|at| at > arrived && at.elapsed() < TIMEOUT_ECHO)
    }
}

struct Connector {
    attempts: (SslMode, Option<SslMode>),
    once: ConfigConnectImpl<MakeRustlsConnect>,
}

impl Connect for Connector {
    fn connect(&self, config: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        let (mut config, (first, second)) = (config.clone(), self.attempts);
        Box::pin(async move {
            let connected = self.once.connect(config.ssl_mode(first)).await;
            match (connected, second) {
                (Err(error), Some(second)) => {
                    self.once.connect(config.ssl_mode(second)).await.map_err(|_| error)
                }
                (connected, _) => connected,
            }
        })
    }
}
