//! Accepting connections, with TLS if it is configured, and with limits on slow and idle ones.

use crate::blocking::blocking;
use crate::config::{Limits, Server, Tls};
use anyhow::{Context, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OnceCell, Semaphore};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::sync::CancellationToken;

const TOO_MANY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\r\nToo many connections (server.limits.connections).\n";

/// Every request has its connection as an extension.
pub struct Connection {
    pub client: SocketAddr,
    server: SocketAddr,
    is_own_user: OnceCell<bool>,
}

impl Connection {
    pub async fn is_own_user(&self) -> bool {
        let (client, server) = (self.client, self.server);
        if !client.ip().is_loopback() {
            return false;
        }
        let look_up = || blocking(move || crate::platform::is_own_user(client, server));
        *self.is_own_user.get_or_init(look_up).await
    }
}

pub struct Listeners {
    sockets: Vec<TcpListener>,
    tls: Option<TlsAcceptor>,
}

impl Listeners {
    pub fn bind(settings: &Server) -> Result<Self> {
        let failed =
            |address| format!("cannot listen on {address}; choose another port with --port");
        let address =
            SocketAddr::new(settings.bind.unwrap_or(Ipv4Addr::LOCALHOST.into()), settings.port);
        let mut sockets = vec![listen(address).with_context(|| failed(address))?];
        if settings.bind.is_none() {
            let address =
                SocketAddr::new(Ipv6Addr::LOCALHOST.into(), sockets[0].local_addr()?.port());
            match listen(address) {
                // Clients of `localhost` would reach that other program.
                Err(error) if error.kind() == io::ErrorKind::AddrInUse && settings.port != 0 => {
                    return Err(error).context(failed(address));
                }
                // The machine may have no IPv6.
                socket => sockets.extend(socket),
            }
        }
        let tls = settings.tls.as_ref().map(tls_acceptor).transpose();
        Ok(Self { sockets, tls: tls.context("cannot set up TLS")? })
    }

    pub fn urls(&self) -> impl Iterator<Item = String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        self.sockets
            .iter()
            .filter_map(move |socket| Some(format!("{scheme}://{}", socket.local_addr().ok()?)))
    }

    pub async fn serve(self, router: Router, limits: &Limits, stop: &CancellationToken) {
        let permits = Arc::new(Semaphore::new(limits.connections));
        let accept = async |socket: &TcpListener| {
            while let Some(accepted) = stop.run_until_cancelled(socket.accept()).await {
                let Ok((stream, client)) = accepted else {
                    // Out of descriptors, most likely; others will close.
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                };
                let Ok(permit) = permits.clone().try_acquire_owned() else {
                    let _ = rustix::io::write(&stream, TOO_MANY);
                    continue;
                };
                let serve = serve_connection(
                    stream,
                    client,
                    self.tls.clone(),
                    router.clone(),
                    limits.connection_timeout,
                );
                tokio::spawn(async move {
                    // A connection that fails concerns only its client.
                    let _ = serve.await;
                    drop(permit);
                });
            }
        };
        futures::future::join_all(self.sockets.iter().map(accept)).await;
    }
}

fn tls_acceptor(tls: &Tls) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(&tls.certificate)
        .and_then(Iterator::collect)
        .with_context(|| tls.certificate.display().to_string())?;
    let key =
        PrivateKeyDer::from_pem_file(&tls.key).with_context(|| tls.key.display().to_string())?;
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key)?).into())
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

async fn serve_connection(
    stream: TcpStream,
    client: SocketAddr,
    tls: Option<TlsAcceptor>,
    router: Router,
    timeout: Duration,
) -> Result<()> {
    trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
    impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

    stream.set_nodelay(true)?;
    crate::platform::drop_when_stalled(&stream, timeout);
    let connection =
        Arc::new(Connection { client, server: stream.local_addr()?, is_own_user: OnceCell::new() });
    let stream: Box<dyn Stream> = match tls {
        Some(tls) => Box::new(tokio::time::timeout(timeout, tls.accept(stream)).await??),
        None => Box::new(stream),
    };
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: http::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    // This timeout also ends a connection that is idle between requests.
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(timeout).max_buf_size(128 << 10);
    Ok(builder.serve_connection(TokioIo::new(stream), service).await?)
}
