//! Passing one request on with the credentials for its host, and its response back without them.

use super::pump::pump;
use crate::network::basic_auth::basic;
use crate::network::credentials::{self, Mask, Outgoing};
use crate::network::origin::Origin;
use crate::network::route::{Route, endpoint};
use crate::network::{Encoding, Proxy, remotes};
use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::header::{ACCEPT_ENCODING, CONNECTION, CONTENT_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use url::Url;

pub type Response = http::Response<UnsyncBoxBody<Bytes, reqwest::Error>>;

/// These are about one connection, and not about the message.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
];

pub async fn forward(
    origin: &Origin,
    mut request: Request<Incoming>,
    url: Url,
    proxy: Option<Proxy>,
) -> Result<Response> {
    let (command, access) = (&origin.command, origin.command.access());
    let (host, port) = endpoint(&url).context("the request names no host")?;
    let remote = remotes::http::Exchange::find(&access.grants, &url);
    let url = remote.as_ref().map_or(url.clone(), |remote| remote.url(&url));
    let mut route = match remote {
        Some(_) => access.with_remotes().route(&host, port, proxy).await?,
        None => access.route(&host, port, proxy).await?,
    };
    let upgrade = hyper::upgrade::on(&mut request);
    let (mut parts, body) = request.into_parts();
    remove_hop_by_hop(&mut parts.headers);
    let (mut body, mut left_out, mut encoding) =
        (reqwest::Body::wrap(body), None, Encoding::AsSent);
    if credentials::are_for(command, &access, &host, port) {
        let (method, headers) = (&parts.method, &mut parts.headers);
        let mut outgoing = Outgoing { method, url: &url, headers, route: &mut route };
        left_out = credentials::add(&mut outgoing, &access).await?;
        if let Some(remote) = &remote {
            body = remote.check_push(origin, outgoing.headers, body).await?;
            left_out = remote.add_login(&access.grants, &mut outgoing).await.err();
        }
        // A credential cannot be masked in what is compressed.
        ask_only_for_gzip(&mut parts.headers);
        encoding = Encoding::Decompressed;
    }

    let client = access.services.clients.get(&route, encoding).await?;
    let has_body = parts.method != Method::HEAD;
    let sent = client.request(parts.method, url).headers(parts.headers).body(body).send().await;
    let response = sent.map_err(reqwest::Error::without_url)?;
    if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&response.status()) {
        credentials::forget_values();
        remotes::http::forget_logins();
        if let Some(denial) = left_out {
            command.note(denial);
        }
    }
    let left_encoded = response.headers().get(CONTENT_ENCODING).filter(|name| *name != "identity");
    if has_body && encoding == Encoding::Decompressed && left_encoded.is_some() {
        bail!("the response is in an encoding that was not asked for");
    }
    Ok(pass_back(origin, response, mask_for(&route), upgrade))
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
    if headers.contains_key(UPGRADE) {
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    }
}

fn ask_only_for_gzip(headers: &mut HeaderMap) {
    let asked = headers.get(ACCEPT_ENCODING).and_then(|asked| asked.to_str().ok());
    let encoding =
        if asked.is_some_and(|asked| asked.contains("gzip")) { "gzip" } else { "identity" };
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(encoding));
}

/// A proxy's own error page may show its login.
fn mask_for(route: &Route) -> Mask {
    if let Some(proxy) = &route.proxy
        && let Some((user, password)) = proxy.login()
        && let Ok(header) = basic(&user, &password).parse()
    {
        Mask::remember_header(&proxy.host, &header);
    }
    Mask::of(route.proxy.iter().map(|proxy| &proxy.host).chain([&route.host]))
}

fn pass_back(
    origin: &Origin,
    response: reqwest::Response,
    mut mask: Mask,
    upgrade: OnUpgrade,
) -> Response {
    let (status, mut headers) = (response.status(), response.headers().clone());
    remove_hop_by_hop(&mut headers);
    mask.headers(&mut headers);
    let body = if status == StatusCode::SWITCHING_PROTOCOLS {
        origin.clone().spawn(async move {
            let client = Box::new(TokioIo::new(upgrade.await?));
            Ok(pump(client, Box::new(response.upgrade().await?)).await?)
        });
        Empty::new().map_err(|never| match never {}).boxed_unsync()
    } else {
        // None marks the end, where the mask lets go of what it has held.
        let pieces = response.bytes_stream().map_ok(Some).chain(futures::stream::iter([Ok(None)]));

        let masked = pieces.map_ok(move |piece| match piece {
            Some(piece) => Frame::data(mask.push(piece)),
            None => Frame::data(mask.finish()),
        });
        StreamBody::new(masked).boxed_unsync()
    };
    let mut passed = Response::new(body);
    (*passed.status_mut(), *passed.headers_mut()) = (status, headers);
    passed
}
