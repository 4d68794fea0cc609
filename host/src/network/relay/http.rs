//! Serving a command's HTTP connection: finding which host each request is for.

use super::forward::{Response, forward};
use super::target::Target;
use crate::denial::Denial;
use crate::network::origin::{Origin, Stream};
use crate::network::route::Route;
use crate::network::{RouteError, credentials};
use crate::rules::canonical_host;
use anyhow::{Context, Result};
use http::header::{CONTENT_TYPE, HOST};
use http::uri::Authority;
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use std::convert::Infallible;
use url::{Host, Url};

/// An error of `handle` becomes the response to that one request.
pub async fn serve<F>(
    origin: Origin,
    client: Stream,
    handle: impl Fn(Origin, Request<Incoming>) -> F,
) -> Result<()>
where
    F: Future<Output = Result<Response>>,
{
    let service = hyper::service::service_fn(move |request| {
        let (response, origin) = (handle(origin.clone(), request), origin.clone());
        async move {
            Ok::<_, Infallible>(response.await.unwrap_or_else(|error| failure(&origin, error)))
        }
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.half_close(true).auto_date_header(false).title_case_headers(true);
    Ok(builder.serve_connection(TokioIo::new(client), service).with_upgrades().await?)
}

pub async fn serve_plain(origin: Origin, client: Stream, target: Target) -> Result<()> {
    serve(origin, client, move |origin, request| handle_plain(origin, request, target.clone()))
        .await
}

/// For a connection whose TLS has been ended here.
pub async fn serve_tls(origin: Origin, client: Stream, route: Route) -> Result<()> {
    serve(origin, client, move |origin, request| handle_tls(origin, request, route.clone())).await
}

async fn handle_plain(
    origin: Origin,
    mut request: Request<Incoming>,
    target: Target,
) -> Result<Response> {
    let (Target { route, is_by_address }, access) = (target, origin.command.access());
    let matters = |name: &Host| {
        !is_by_address || credentials::are_for(&origin.command, &access, name, route.port)
    };
    let host = host_of_request(&request)?.filter(matters).unwrap_or(route.host);
    let url = address_to(&mut request, "http", &host, route.port)?;
    forward(&origin, request, url, route.proxy).await
}

async fn handle_tls(
    origin: Origin,
    mut request: Request<Incoming>,
    route: Route,
) -> Result<Response> {
    if host_of_request(&request)?.is_some_and(|named| named != route.host) {
        let text = format!("combined-mcp: this connection is for {}\n", route.host);
        return Ok(text_response(StatusCode::MISDIRECTED_REQUEST, text));
    }
    let url = address_to(&mut request, "https", &route.host, route.port)?;
    forward(&origin, request, url, route.proxy).await
}

/// A server goes by the target's authority where there is one, and so must this.
pub fn authority_of(request: &Request<Incoming>) -> Option<Authority> {
    let in_header = || request.headers().get(HOST)?.as_bytes().try_into().ok();
    request.uri().authority().cloned().or_else(in_header)
}

pub fn host_of_request(request: &Request<Incoming>) -> Result<Option<Host>> {
    let Some(authority) = authority_of(request) else { return Ok(None) };
    Ok(Some(canonical_host(Host::parse(authority.host())?)))
}

/// Returns the request's URL at this host, and leaves it one `Host` header: the one that was checked.
pub fn address_to(
    request: &mut Request<Incoming>,
    scheme: &str,
    host: &Host,
    port: u16,
) -> Result<Url> {
    let path = request.uri().path_and_query().map(|path| path.as_str());
    let path = path.filter(|path| path.starts_with('/')).context("the request has no path")?;
    let url = Url::parse(&format!("{scheme}://{host}:{port}{path}"))?;
    let authority = authority_of(request).filter(|authority| !authority.as_str().contains('@'));
    request.headers_mut().remove(HOST);
    if let Some(authority) = authority {
        request.headers_mut().insert(HOST, authority.as_str().parse()?);
    }
    Ok(url)
}

pub fn text_response(status: StatusCode, text: String) -> Response {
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
