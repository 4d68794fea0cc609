//! Carrying a connection to one host. Many hosts share an address, so one that was allowed by its name
//! must also ask for an allowed name, in its TLS hello or in each request.

use super::dial::dial;
use super::http;
use super::opening::{self, Opening, rewind};
use super::pump::pump;
use super::target::Target;
use crate::denial::{Denial, Reason};
use crate::network::access::{Access, is_in_reach};
use crate::network::credentials;
use crate::network::origin::{Origin, Stream};
use crate::network::route::Route;
use crate::rules::{address_of, canonical_host, host_of};
use anyhow::Result;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;
use url::Host;

/// In some protocols, such as MySQL's and SMTP, the server speaks first.
const WAIT_FOR_CLIENT: Duration = Duration::from_millis(50);
const WEB_PORTS: [u16; 2] = [80, 443];

pub async fn carry(
    origin: Origin,
    client: Stream,
    target: Target,
    server: Option<Stream>,
) -> Result<()> {
    let access = origin.command.access();
    let mut connection = Connection { origin, access, target, client, server, seen: Vec::new() };
    let opening = connection.opening().await?;
    // It was only a test of whether the port is open.
    if connection.seen.is_empty() && connection.server.is_none() {
        return Ok(());
    }
    if opening == Opening::Http {
        let Connection { origin, client, seen, target, server, .. } = connection;
        // A server that takes one connection at a time would wait on this one.
        drop(server);
        return http::serve_plain(origin, rewind(client, seen), target).await;
    }
    match connection.allowed_name(opening) {
        Ok(Some(name)) if connection.has_credentials_for(&name) => connection.end_tls(name).await,
        Ok(name) => connection.pass(name).await,
        Err(denial) => {
            connection.origin.command.note(denial);
            Ok(())
        }
    }
}

struct Connection {
    origin: Origin,
    access: Access,
    target: Target,
    client: Stream,
    /// None until it has been dialled.
    server: Option<Stream>,
    /// What the client has sent so far. None of it has been passed on.
    seen: Vec<u8>,
}

impl Connection {
    /// The host of a named remote may be allowed for nothing else, and the web's ports are for the web.
    fn takes_any_protocol(&self) -> bool {
        let Route { host, port, .. } = &self.target.route;
        self.target.is_by_address
            || self.access.decide(host, *port).is_ok() && !WEB_PORTS.contains(port)
    }

    async fn opening(&mut self) -> Result<Opening> {
        let wait = if self.takes_any_protocol() { WAIT_FOR_CLIENT } else { Duration::MAX };
        let reading = opening::read(&mut self.client, &mut self.seen);
        if let Ok(opening) = tokio::time::timeout(wait, reading).await {
            return Ok(opening?);
        }
        let (mut server, mut greeting) = (self.dialled(None).await?, Vec::with_capacity(4096));
        let opening = tokio::select! {
            opening = opening::read(&mut self.client, &mut self.seen) => opening?,
            _ = server.read_buf(&mut greeting) => Opening::Other,
        };
        self.client.write_all(&greeting).await?;
        self.server = Some(server);
        Ok(opening)
    }

    /// The host that a TLS connection is for. None for another protocol.
    fn allowed_name(&self, opening: Opening) -> Result<Option<Host>, Denial> {
        let Target { route, is_by_address } = &self.target;
        let name = match &opening {
            Opening::Tls(Some(name)) => Host::parse(name).ok().map(canonical_host),
            Opening::Tls(None) => address_of(&route.host).map(host_of),
            _ => None,
        };
        let Some(name) = name else {
            if *is_by_address || opening == Opening::Other && self.takes_any_protocol() {
                return Ok(None);
            }
            return Err(Reason::NamelessConnection(format!("{}:{}", route.host, route.port)).into());
        };
        let decision = self.access.decide(&name, route.port);
        let is_allowed = match route.proxy {
            Some(_) => decision.is_ok(),
            None => route.addresses.iter().all(|address| is_in_reach(decision, *address)),
        };
        if *is_by_address || is_allowed || self.has_credentials_for(&name) {
            return Ok(Some(name));
        }
        Err(self.access.refuse(&name, route.port))
    }

    fn has_credentials_for(&self, name: &Host) -> bool {
        credentials::are_for(&self.origin.command, &self.access, name, self.target.route.port)
    }

    /// Each request is then checked, and goes where the server's own lookup of the name leads.
    async fn end_tls(self, host: Host) -> Result<()> {
        let Self { origin, client, seen, target, server, .. } = self;
        drop(server);
        let acceptor = TlsAcceptor::from(credentials::server_config(&host)?);
        let client = Box::new(acceptor.accept(rewind(client, seen)).await?);
        http::serve_tls(origin, client, Route { host, ..target.route }).await
    }

    async fn pass(mut self, name: Option<Host>) -> Result<()> {
        let mut server = self.dialled(name).await?;
        server.write_all(&self.seen).await?;
        Ok(pump(self.client, server).await?)
    }

    /// The program's own choice of address comes first, but it cannot try another if that fails.
    async fn dialled(&mut self, name: Option<Host>) -> Result<Stream> {
        if let Some(server) = self.server.take() {
            return Ok(server);
        }
        let (route, services) = (&self.target.route, &self.access.services);
        let first = dial(route, services).await;
        if first.is_ok() || route.proxy.is_some() {
            return first;
        }
        let host = name.as_ref().unwrap_or(&route.host);
        dial(&self.access.route(host, route.port, None).await?, services).await
    }
}
