//! The host that a carried connection is for.

use super::dial::dial;
use crate::denial::Denial;
use crate::network::origin::{Origin, Stream};
use crate::network::route::Route;
use crate::network::{Access, Proxy, RouteError, credentials};
use crate::rules::{address_of, host_of};
use anyhow::Result;
use std::net::SocketAddr;
use url::Host;

#[derive(Clone)]
pub struct Target {
    pub route: Route,
    /// The address itself is allowed, whichever name the command gives it.
    pub is_by_address: bool,
}

impl Target {
    /// What a command reaches by this address, as the address itself or under an allowed name.
    pub async fn at(
        access: &Access,
        address: SocketAddr,
        proxy: Option<Proxy>,
    ) -> Result<Self, Denial> {
        let (host, port) = (host_of(address.ip()), address.port());
        let route = Route { host, port, addresses: vec![address.ip()], proxy };
        if access.lists(address) {
            return Ok(Self { route, is_by_address: true });
        }
        match access.with_remotes().name_at(address).await {
            Some(host) => Ok(Self { route: Route { host, ..route }, is_by_address: false }),
            None => Err(access.refuse(&route.host, port)),
        }
    }

    /// For a command that asks the user's proxy for a tunnel.
    pub async fn through(
        access: &Access,
        host: &Host,
        port: u16,
        proxy: Proxy,
    ) -> Result<Self, RouteError> {
        let address = address_of(host);
        match (access.with_remotes().route(host, port, Some(proxy.clone())).await, address) {
            (Ok(route), _) => Ok(Self { route, is_by_address: address.is_some() }),
            // A SOCKS client may have looked the name up itself.
            (Err(_), Some(address)) if proxy.is_socks() => {
                Ok(Self::at(access, SocketAddr::new(address, port), Some(proxy)).await?)
            }
            (Err(error), _) => Err(error),
        }
    }

    /// Only the server's own requests go to a host that has a credential.
    pub async fn dial_early(&self, origin: &Origin, access: &Access) -> Result<Option<Stream>> {
        if credentials::are_for(&origin.command, access, &self.route.host, self.route.port) {
            return Ok(None);
        }
        dial(&self.route, &access.services).await.map(Some)
    }
}
