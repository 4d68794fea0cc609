//! Serving a command's HTTP connection: finding which host each request is for.

use super::super::{Proxy, RouteError, credentials};
use super::forward::forward;
use super::target::{Target, carry};
use super::{Origin, Stream};
use crate::denial::Denial;
use crate::rules::canonical_host;
use anyhow::{Context, Result};
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{CONTENT_TYPE, HOST};
use http::uri::Authority;
use http::{HeaderValue, Method, Request, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use std::convert::Infallible;
use std::sync::Arc;
use url::{Host, Url};

pub type Response = http::Response<UnsyncBoxBody<Bytes, reqwest::Error>>;

/// How the connection came.
pub enum Entrance {
    Proxy(Proxy),
    Plain(Target),
    /// Its TLS has been ended here.
    Tls {
        host: Host,
        port: u16,
        proxy: Option<Proxy>,
    },
}

/// The future is boxed since a tunnel leads back here.
pub fn serve(origin: Origin, client: Stream, entrance: Entrance) -> BoxFuture<'static, Result<()>> {
    let shared = Arc::new((origin, entrance));
    let service = hyper::service::service_fn(move |request| {
        let shared = shared.clone();
        async move {
            let (origin, entrance) = &*shared;
            let response = handle(origin, entrance, request).await;
            Ok::<_, Infallible>(response.unwrap_or_else(|error| failure(origin, error)))
        }
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.half_close(true).auto_date_header(false).title_case_headers(true);
    let connection = builder.serve_connection(TokioIo::new(client), service).with_upgrades();
    async { Ok(connection.await?) }.boxed()
}

fn text_response(status: StatusCode, text: String) -> Response {
    let mut response =
        Response::new(Full::from(text).map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = status;
    response
}

fn failure(origin: &Origin, error: anyhow::Error) -> Response {
    let denial = match error.downcast_ref() {
        Some(RouteError::Denied(denial)) => Some(denial),
        _ => error.downcast_ref::<Denial>(),
    };
    let mut response = match denial {
        Some(denial) => {
            origin.command.note(denial.clone());
            text_response(StatusCode::FORBIDDEN, format!("combined-mcp: {}\n", denial.reason))
        }
        None => text_response(StatusCode::BAD_GATEWAY, format!("combined-mcp: {error:#}\n")),
    };
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response
}

fn host_in(authority: &Authority) -> Result<Host> {
    Ok(canonical_host(Host::parse(authority.host())?))
}

async fn handle(
    origin: &Origin,
    entrance: &Entrance,
    mut request: Request<Incoming>,
) -> Result<Response> {
    // A server goes by the target's authority where there is one, and so must this.
    let in_header = request.headers().get(HOST).and_then(|host| host.as_bytes().try_into().ok());
    let authority: Option<Authority> = request.uri().authority().cloned().or(in_header);
    let named = authority.as_ref().map(host_in).transpose()?;
    let (scheme, host, port, proxy) = match entrance {
        Entrance::Proxy(proxy) => {
            let scheme = request.uri().scheme_str().unwrap_or("http");
            let port = authority.as_ref().and_then(Authority::port_u16);
            let port = port.unwrap_or(if scheme == "https" { 443 } else { 80 });
            let host = named.context("the request names no host")?;
            if request.method() == Method::CONNECT {
                return tunnel(origin, request, &host, port, proxy.clone()).await;
            }
            (scheme, host, port, Some(proxy.clone()))
        }
        Entrance::Plain(Target { route, is_by_address }) => {
            let access = origin.command.access();
            let matters = |name: &Host| {
                !is_by_address || credentials::are_for(&origin.command, &access, name, route.port)
            };
            (
                "http",
                named.filter(matters).unwrap_or(route.host.clone()),
                route.port,
                route.proxy.clone(),
            )
        }
        Entrance::Tls { host, .. } if named.is_some_and(|named| named != *host) => {
            let text = format!("combined-mcp: this connection is for {host}\n");
            return Ok(text_response(StatusCode::MISDIRECTED_REQUEST, text));
        }
        Entrance::Tls { host, port, proxy } => ("https", host.clone(), *port, proxy.clone()),
    };
    let path = request.uri().path_and_query().map(|path| path.as_str());
    let path = path.filter(|path| path.starts_with('/')).context("the request has no path")?;
    let url = Url::parse(&format!("{scheme}://{host}:{port}{path}"))?;
    request.headers_mut().remove(HOST);
    if let Some(authority) = authority.filter(|authority| !authority.as_str().contains('@')) {
        request.headers_mut().insert(HOST, authority.as_str().parse()?);
    }
    forward(origin, request, url, proxy).await
}

async fn tunnel(
    origin: &Origin,
    request: Request<Incoming>,
    host: &Host,
    port: u16,
    proxy: Proxy,
) -> Result<Response> {
    let access = origin.command.access();
    let target = Target::through(&access, host, port, proxy).await?;
    let (upstream, through) = (target.dial_early(origin, &access).await?, origin.clone());
    origin.clone().spawn(async move {
        let client = TokioIo::new(hyper::upgrade::on(request).await?);
        carry(through, Box::new(client), target, upstream).await
    });
    Ok(text_response(StatusCode::OK, String::new()))
}
