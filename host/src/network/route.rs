//! The way to a host that is allowed.

use super::Proxy;
use crate::rules::canonical_host;
use std::net::{IpAddr, SocketAddr};
use url::{Host, Url};

#[derive(Clone, PartialEq)]
pub struct Route {
    pub host: Host,
    pub port: u16,
    /// The only ones that may be dialled. A proxy finds its own.
    pub addresses: Vec<IpAddr>,
    pub proxy: Option<Proxy>,
}

impl Route {
    pub fn socket_addresses(&self) -> Vec<SocketAddr> {
        self.addresses.iter().map(|address| SocketAddr::new(*address, self.port)).collect()
    }
}

/// The host and port of an HTTP URL.
pub fn endpoint(url: &Url) -> Option<(Host, u16)> {
    Some((canonical_host(url.host()?.to_owned()), url.port_or_known_default()?))
}
