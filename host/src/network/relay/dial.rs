//! Connecting along a route, directly or through the user's proxy.

use crate::network::basic_auth::basic;
use crate::network::origin::Stream;
use crate::network::route::Route;
use crate::network::{Proxy, Services};
use crate::rules::bare_host;
use anyhow::{Context, Result, anyhow};
use futures::future::{BoxFuture, select_ok};
use futures::{FutureExt, TryFutureExt};
use http::Uri;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tower::ServiceExt;

/// Each address has this head start on the next, as RFC 8305 suggests.
const HEAD_START: Duration = Duration::from_millis(250);

pub async fn dial(route: &Route, services: &Arc<Services>) -> Result<Stream> {
    match &route.proxy {
        Some(proxy) => {
            tunnel(route, proxy, services)?.await.context("the user's proxy did not connect")
        }
        None => direct(route.socket_addresses()).await,
    }
}

fn tunnel(
    route: &Route,
    proxy: &Proxy,
    services: &Arc<Services>,
) -> Result<BoxFuture<'static, Result<Stream>>> {
    let (to_proxy, services) = (proxy.clone(), services.clone());
    let connector = tower::service_fn(move |_: Uri| {
        let (proxy, services) = (to_proxy.clone(), services.clone());
        async move { open(&proxy, &services).await.map(TokioIo::new) }.boxed()
    });
    let proxy_uri = format!("http://{}:{}", proxy.host, proxy.port).parse()?;
    let target: Uri = format!("https://{}:{}", route.host, route.port).parse()?;
    if proxy.is_socks() {
        let mut socks = SocksV5::new(proxy_uri, connector);
        if let Some((user, password)) = proxy.login() {
            socks = socks.with_auth(user, password);
        }
        let connected = socks.oneshot(target).map_ok(TokioIo::into_inner);
        return Ok(connected.map_err(|error| anyhow!("{error}")).boxed());
    }
    let mut tunnel = Tunnel::new(proxy_uri, connector);
    if let Some((user, password)) = proxy.login() {
        tunnel = tunnel.with_auth(basic(&user, &password).parse()?);
    }
    Ok(tunnel.oneshot(target).map_ok(TokioIo::into_inner).err_into().boxed())
}

async fn direct(addresses: Vec<SocketAddr>) -> Result<Stream> {
    anyhow::ensure!(!addresses.is_empty(), "there is no address to connect to");
    let attempts = addresses.into_iter().zip(0..).map(|(address, index)| {
        Box::pin(async move {
            if index > 0 {
                tokio::time::sleep(HEAD_START * index).await;
            }
            TcpStream::connect(address).await
        })
    });
    let (stream, _others) = select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

async fn open(proxy: &Proxy, services: &Services) -> Result<Stream> {
    let name = bare_host(&proxy.host);
    let stream = TcpStream::connect((name.as_str(), proxy.port)).await?;
    stream.set_nodelay(true)?;
    if !proxy.uses_tls() {
        return Ok(Box::new(stream));
    }
    let connector = TlsConnector::from(services.clients.tls().await?.clone());
    Ok(Box::new(connector.connect(ServerName::try_from(name)?, stream).await?))
}
