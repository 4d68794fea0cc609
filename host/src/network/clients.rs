//! The HTTP clients. Each serves one route, so the address that was checked is the one that is dialled.

use super::route::Route;
use super::tls::{client_config, read_roots};
use crate::blocking::blocking;
use anyhow::{Context, Result};
use parking_lot::Mutex;
use reqwest::Client;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::CertificateDer;

const MOST_CLIENTS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Decompressed,
    AsSent,
}

#[derive(Default)]
pub struct Clients {
    /// Trusted beside the system's roots.
    certificate_files: Vec<PathBuf>,
    tls: OnceCell<Arc<ClientConfig>>,
    /// The latest first.
    made: Mutex<VecDeque<(Route, Encoding, Client)>>,
}

/// It gives these for any name, so nothing else can be dialled.
struct Checked(Vec<SocketAddr>);

impl Resolve for Checked {
    fn resolve(&self, _: Name) -> Resolving {
        Box::pin(std::future::ready(Ok(Box::new(self.0.clone().into_iter()) as Addrs)))
    }
}

impl Clients {
    pub fn trusting(certificate_files: Vec<PathBuf>) -> Self {
        Self { certificate_files, ..Self::default() }
    }

    pub fn roots(&self) -> Vec<CertificateDer<'static>> {
        read_roots(&self.certificate_files)
    }

    pub(super) async fn tls(&self) -> Result<&Arc<ClientConfig>> {
        let make = async || {
            let files = self.certificate_files.clone();
            let config = blocking(move || client_config(read_roots(&files))).await;
            config.map(Arc::new).context("cannot set up TLS")
        };
        self.tls.get_or_try_init(make).await
    }

    /// It follows no redirect, so that each hop is checked.
    pub async fn get(&self, route: &Route, encoding: Encoding) -> Result<Client> {
        let is_it = |made: &&(Route, Encoding, Client)| made.0 == *route && made.1 == encoding;
        if let Some((.., client)) = self.made.lock().iter().find(is_it) {
            return Ok(client.clone());
        }
        let decompresses = encoding == Encoding::Decompressed;
        let builder = Client::builder()
            .tls_backend_preconfigured(ClientConfig::clone(self.tls().await?))
            .redirect(reqwest::redirect::Policy::none())
            .http1_title_case_headers()
            .gzip(decompresses)
            .brotli(decompresses)
            .deflate(decompresses)
            .pool_max_idle_per_host(32)
            .pool_idle_timeout(Duration::from_secs(30))
            .no_proxy();
        let builder = match &route.proxy {
            Some(proxy) => builder.proxy(reqwest::Proxy::all(proxy.url.clone())?),
            None => builder.dns_resolver(Checked(route.socket_addresses())),
        };
        let client = builder.build().context("cannot set up TLS")?;
        let mut made = self.made.lock();
        made.truncate(MOST_CLIENTS);
        made.push_front((route.clone(), encoding, client.clone()));
        Ok(client)
    }
}
