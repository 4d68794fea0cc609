//! Carrying a connection to one host. Many hosts share an address, so one that was allowed by its name
//! must also ask for an allowed name, in its TLS hello or in each request.

use super::super::access::{Access, Route, RouteError, is_in_reach};
use super::super::verdict::target_at;
use super::super::{Proxy, credentials};
use super::dial::dial;
use super::http::{self, Entrance};
use super::opening::{self, Opening, rewind};
use super::{Origin, Stream};
use crate::denial::{Denial, Reason};
use crate::rules::{address_of, canonical_host};
use anyhow::Result;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio_rustls::TlsAcceptor;
use url::Host;

/// In some protocols, such as MySQL's and SMTP, the server speaks first.
const WAIT_FOR_CLIENT: Duration = Duration::from_millis(50);
const WEB_PORTS: [u16; 2] = [80, 443];
const UPLOAD_BUFFER_BYTES: usize = 32 << 10;
const DOWNLOAD_BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Target {
    pub route: Route,
    /// The address itself is allowed, whichever name the command gives it.
    pub is_by_address: bool,
}

impl Target {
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
                Ok(target_at(access, SocketAddr::new(address, port), Some(proxy)).await?)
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

    /// The program's own choice of address comes first, but it cannot try another if that fails.
    async fn dial(&self, access: &Access, name: Option<&Host>) -> Result<Stream> {
        let first = dial(&self.route, &access.services).await;
        if first.is_ok() || self.route.proxy.is_some() {
            return first;
        }
        let route = access.route(name.unwrap_or(&self.route.host), self.route.port, None).await?;
        dial(&route, &access.services).await
    }
}

pub async fn carry(
    origin: Origin,
    mut client: Stream,
    target: Target,
    mut upstream: Option<Stream>,
) -> Result<()> {
    let (command, access, port) = (&origin.command, origin.command.access(), target.route.port);
    let refuse = |denial: Denial| {
        command.note(denial.clone());
        Err(denial.into())
    };
    // The host of a named remote may be allowed for nothing else.
    let is_open = target.is_by_address || access.decide(&target.route.host, port).is_ok();
    let mut seen = Vec::new();
    let opening =
        match tokio::time::timeout(WAIT_FOR_CLIENT, opening::read(&mut client, &mut seen)).await {
            Ok(opening) => opening?,
            Err(_) if WEB_PORTS.contains(&port) || !is_open => {
                opening::read(&mut client, &mut seen).await?
            }
            Err(_) => {
                let mut server = dialled(upstream.take(), &target, &access, None).await?;
                let mut greeting = Vec::with_capacity(4096);
                let opening = tokio::select! {
                    opening = opening::read(&mut client, &mut seen) => opening?,
                    _ = server.read_buf(&mut greeting) => Opening::Other,
                };
                upstream = Some(rewind(server, greeting));
                opening
            }
        };
    let is_silent = seen.is_empty() && upstream.is_none();
    let client = rewind(client, seen);
    let name = match opening {
        Opening::Other if is_silent => return Ok(()),
        Opening::Http => return http::serve(origin, client, Entrance::Plain(target)).await,
        Opening::Tls(Some(name)) => Some(canonical_host(Host::parse(&name)?)),
        Opening::Tls(None) if address_of(&target.route.host).is_some() => {
            Some(target.route.host.clone())
        }
        Opening::Other if is_open && !WEB_PORTS.contains(&port) => None,
        _ if target.is_by_address => None,
        _ => {
            return refuse(
                Reason::NamelessConnection(format!("{}:{port}", target.route.host)).into(),
            );
        }
    };
    if let Some(name) = &name {
        let has_credentials = credentials::are_for(command, &access, name, port);
        if has_credentials && access.with_remotes().decide(name, port).is_ok() {
            drop(upstream);
            let client =
                TlsAcceptor::from(credentials::server_config(name)?).accept(client).await?;
            let entrance = Entrance::Tls { host: name.clone(), port, proxy: target.route.proxy };
            return http::serve(origin, Box::new(client), entrance).await;
        }
        let decision = access.decide(name, port);
        let is_allowed = match target.route.proxy {
            Some(_) => decision.is_ok(),
            None => target.route.addresses.iter().all(|address| is_in_reach(decision, *address)),
        };
        if !target.is_by_address && !is_allowed {
            return refuse(access.refuse(name, port));
        }
    }
    pump(client, dialled(upstream, &target, &access, name.as_ref()).await?).await
}

async fn dialled(
    early: Option<Stream>,
    target: &Target,
    access: &Access,
    name: Option<&Host>,
) -> Result<Stream> {
    match early {
        Some(stream) => Ok(stream),
        None => target.dial(access, name).await,
    }
}

pub async fn pump(mut client: Stream, mut server: Stream) -> Result<()> {
    let (up, down) = (UPLOAD_BUFFER_BYTES, DOWNLOAD_BUFFER_BYTES);
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, up, down).await?;
    Ok(())
}
