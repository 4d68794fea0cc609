//! Keeping web pages out, on every route: `Host` against DNS rebinding, `Origin` against the rest.

use super::Daemon;
use crate::rules::is_loopback_host;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{self, HeaderMap, HeaderValue};
use http::uri::Authority;
use http::{Method, StatusCode};
use std::net::IpAddr;
use std::sync::Arc;
use url::Url;

pub async fn check(State(daemon): State<Arc<Daemon>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let origin = headers.get(header::ORIGIN).cloned();
    if let Err(reason) = daemon.check_host_and_origin(headers) {
        return daemon.refuse(&request.into_parts().0, None, StatusCode::FORBIDDEN, reason);
    }
    let Some(origin) = origin else { return next.run(request).await };

    let mut response = if request.method() == Method::OPTIONS {
        preflight(headers)
    } else {
        next.run(request).await
    };
    response.headers_mut().extend([
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
        (
            header::ACCESS_CONTROL_EXPOSE_HEADERS,
            HeaderValue::from_static("mcp-session-id, www-authenticate"),
        ),
        (header::VARY, HeaderValue::from_static("origin")),
    ]);
    response
}

fn preflight(headers: &HeaderMap) -> Response {
    let asked = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.unwrap_or(HeaderValue::from_static(""))),
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE")),
    ];
    (StatusCode::NO_CONTENT, allowed).into_response()
}

/// An address cannot be rebound, and neither can this machine's own name.
fn is_address_or_own_name(host: &str) -> bool {
    let is_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    is_address
        || rustix::system::uname().nodename().to_bytes().eq_ignore_ascii_case(host.as_bytes())
}

impl Daemon {
    fn check_host_and_origin(&self, headers: &HeaderMap) -> Result<(), &'static str> {
        let mut hosts = headers.get_all(header::HOST).iter();
        let host = match (hosts.next(), hosts.next()) {
            (Some(only), None) => Authority::try_from(only.as_bytes()).ok(),
            _ => None,
        };
        let Some(host) = host.filter(|host| self.is_own_host(host)) else {
            return Err(
                "this Host is not the server's; see server.public_url and server.allowed_hosts",
            );
        };
        for origin in headers.get_all(header::ORIGIN) {
            if !self.is_allowed_origin(origin.to_str().unwrap_or_default(), &host) {
                return Err("this Origin is not in server.allowed_origins");
            }
        }
        Ok(())
    }

    fn is_own_host(&self, authority: &Authority) -> bool {
        let (settings, host) = (&self.settings, authority.host());
        let public_host = settings.public_url.iter().filter_map(Url::host_str);
        let is_named =
            public_host.chain(settings.allowed_hosts.iter().map(String::as_str)).any(|name| {
                name.eq_ignore_ascii_case(host) || name.eq_ignore_ascii_case(authority.as_str())
            });
        let is_exposed = settings.bind.is_some_and(|address| !address.is_loopback());
        is_loopback_host(host) || is_named || (is_exposed && is_address_or_own_name(host))
    }

    /// Another port of localhost is foreign too: a command may be serving a page there.
    fn is_allowed_origin(&self, origin: &str, host: &Authority) -> bool {
        // `Url::origin` equals nothing for schemes such as a browser extension's.
        let parts = |url: &Url| {
            (
                url.scheme().to_owned(),
                url.host_str().map(str::to_owned),
                url.port_or_known_default(),
            )
        };
        let mut listed = self.settings.public_url.iter().chain(&self.settings.allowed_origins);
        let is_own = origin
            .split_once("://")
            .is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host.as_str()));
        is_own || Url::parse(origin).is_ok_and(|url| listed.any(|one| parts(one) == parts(&url)))
    }
}
