//! Standing in for the user's HTTP proxy. The command has no login for it, and needs none.

use super::carry::carry;
use super::forward::{Response, forward};
use super::http::{address_to, authority_of, host_of_request, text_response};
use super::target::Target;
use crate::network::Proxy;
use crate::network::origin::{Origin, Stream};
use anyhow::{Context, Result};
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;

pub async fn serve(origin: Origin, client: Stream, proxy: Proxy) -> Result<()> {
    super::http::serve(origin, client, move |origin, request| {
        handle(origin, request, proxy.clone())
    })
    .await
}

async fn handle(origin: Origin, mut request: Request<Incoming>, proxy: Proxy) -> Result<Response> {
    let scheme = request.uri().scheme_str().unwrap_or("http").to_owned();
    let host = host_of_request(&request)?.context("the request names no host")?;
    let port = authority_of(&request).and_then(|authority| authority.port_u16());
    let port = port.unwrap_or(if scheme == "https" { 443 } else { 80 });
    if request.method() != Method::CONNECT {
        let url = address_to(&mut request, &scheme, &host, port)?;
        return forward(&origin, request, url, Some(proxy)).await;
    }
    let access = origin.command.access();
    let target = Target::through(&access, &host, port, proxy).await?;
    let server = target.dial_early(&origin, &access).await?;
    origin.clone().spawn(async move {
        let client = TokioIo::new(hyper::upgrade::on(request).await?);
        carry(origin, Box::new(client), target, server).await
    });
    Ok(text_response(StatusCode::OK, String::new()))
}
