//! The HTTP clients. Each serves one route, so the address that was checked is the one that is dialled.

use super::access::Route;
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
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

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

fn read_roots(files: &[PathBuf]) -> Vec<CertificateDer<'static>> {
    let mut roots = rustls_native_certs::load_native_certs().certs;
    for file in files {
        roots.extend(CertificateDer::pem_file_iter(file).into_iter().flatten().flatten());
    }
    roots.sort_by(|one, other| one.cmp(other));
    roots.dedup();
    roots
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
            let (files, mut roots) = (self.certificate_files.clone(), RootCertStore::empty());
            roots.add_parsable_certificates(blocking(move || read_roots(&files)).await);
            let provider = Arc::new(crypto::aws_lc_rs::default_provider());
            let builder =
                ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
            let builder = builder.context("cannot set up TLS")?;
            Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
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
