//! The layer that says who each request is from. A route is closed unless `access` declares it open.

use super::challenge::{Ask, METADATA_ROUTE};
use super::listener::Connection;
use super::{Daemon, metrics, sse};
use crate::auth::{Caller, METRICS_SCOPE, Proof, Refusal};
use crate::capability::http::PLUGIN_HEADER;
use crate::registry::Catalog;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{self, HeaderMap};
use http::request::Parts;
use std::sync::Arc;

pub const HEALTH_ROUTE: &str = "/healthz";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    Open,
    Bearer,
    /// A browser's `EventSource` cannot set a header.
    BearerOrQuery,
    /// Clients do not repeat `?token=`, so the session's id stands for the token while that is good.
    BearerOrSseSession,
    /// A bearer token with the scope for metrics, which may be its only one.
    Metrics,
}

fn access(path: &str) -> Access {
    match path {
        HEALTH_ROUTE | METADATA_ROUTE => Access::Open,
        _ if path.strip_prefix(METADATA_ROUTE).is_some_and(|rest| rest.starts_with('/')) => {
            Access::Open
        }
        metrics::ROUTE => Access::Metrics,
        sse::STREAM_ROUTE => Access::BearerOrQuery,
        sse::MESSAGES_ROUTE => Access::BearerOrSseSession,
        _ => Access::Bearer,
    }
}

/// Gives each request on a closed route its `Arc<Caller>` as an extension, or refuses it.
pub async fn require_caller(
    State(daemon): State<Arc<Daemon>>,
    request: Request,
    next: Next,
) -> Result<Response, Response> {
    let access = access(daemon.without_prefix(request.uri().path()));
    if access == Access::Open {
        return Ok(next.run(request).await);
    }
    let (mut request, body) = request.into_parts();
    let caller = daemon.identify(&request, access).await;
    let caller = caller.map_err(|refusal| daemon.unauthorised(&request, &refusal))?;
    if access != Access::Metrics {
        daemon.check_any_scope(&request, &caller).await?;
    } else if !caller.may_read_metrics() {
        return Err(daemon.lacks_scopes(&request, &caller, &[METRICS_SCOPE.to_owned()]));
    }
    if !daemon.auth.is_within_rate(&caller) {
        return Err(daemon.over_rate(&request, &caller));
    }
    request.extensions.insert(caller);
    Ok(next.run(Request::from_parts(request, body)).await)
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Why a request is not from the user who started the server.
async fn why_stranger(request: &Parts) -> Option<&'static str> {
    let is_proxy_header = |name: &str| {
        name.starts_with("x-forwarded-") || ["forwarded", "x-real-ip", "via"].contains(&name)
    };
    if request.headers.keys().any(|name| is_proxy_header(name.as_str())) {
        return Some("this came through a proxy");
    }
    if request.headers.contains_key(PLUGIN_HEADER) {
        return Some("this came from a plugin");
    }
    match request.extensions.get::<Arc<Connection>>() {
        Some(connection) if connection.is_own_user().await => None,
        _ => Some(
            "this came from another account, a sandboxed command or a process that cannot be seen",
        ),
    }
}

impl Daemon {
    async fn identify(&self, request: &Parts, access: Access) -> Result<Arc<Caller>, Refusal> {
        let mut token = bearer(&request.headers).map(str::to_owned);
        if token.is_none() && access == Access::BearerOrQuery {
            token = super::query_value(request, "token");
        }
        if token.is_none()
            && access == Access::BearerOrSseSession
            && let Some(owner) = self.sse.owner(request)
            && owner.proof != Proof::None
        {
            self.auth.confirm(&owner)?;
            return Ok(owner);
        }
        self.auth.identify(token.as_deref(), why_stranger(request)).await
    }

    fn unauthorised(&self, request: &Parts, refusal: &Refusal) -> Response {
        let (status, error) = match refusal {
            Refusal::NoToken | Refusal::Stranger(_) => (StatusCode::UNAUTHORIZED, None),
            Refusal::BadToken(_) => (StatusCode::UNAUTHORIZED, Some("invalid_token")),
            // The token may be good, so the client should keep it.
            Refusal::IssuerUnreachable => (StatusCode::SERVICE_UNAVAILABLE, None),
        };
        let response = self.refuse(request, None, status, &refusal.to_string());
        self.with_challenge(response, request, error, Ask::SignIn)
    }

    /// A client that got an empty list of tools would never ask its issuer for more.
    async fn check_any_scope(&self, request: &Parts, caller: &Caller) -> Result<(), Response> {
        let registry = &self.dispatcher.registry;
        let reaches_any = |catalog: Arc<Catalog>| {
            catalog.families.iter().any(|family| caller.may_read(family.name()))
        };
        let has_any = match caller.proof {
            // Its only scope may be that of a plugin which is still loading.
            Proof::Jwt => reaches_any(registry.current()) || reaches_any(registry.loaded().await),
            Proof::Token | Proof::None => !caller.scopes.as_ref().is_some_and(Vec::is_empty),
        };
        if has_any {
            return Ok(());
        }
        let reason = format!("the token has none of the scopes {}", self.family_names().join(" "));
        Err(self.forbidden(request, caller, &reason, Ask::SignIn))
    }

    pub(super) fn lacks_scopes(
        &self,
        request: &Parts,
        caller: &Caller,
        scopes: &[String],
    ) -> Response {
        let reason = format!("the token lacks the scope {}", scopes.join(" "));
        self.forbidden(request, caller, &reason, Ask::StepUp { caller, missing: scopes })
    }

    fn forbidden(&self, request: &Parts, caller: &Caller, reason: &str, ask: Ask) -> Response {
        let response = self.refuse(request, Some(caller), StatusCode::FORBIDDEN, reason);
        self.with_challenge(response, request, Some("insufficient_scope"), ask)
    }

    pub(super) fn over_rate(&self, request: &Parts, caller: &Caller) -> Response {
        let rate = self.settings.limits.requests_per_second;
        let reason = format!("over {rate} requests a second (server.limits.requests_per_second)");
        let refusal = self.refuse(request, Some(caller), StatusCode::TOO_MANY_REQUESTS, &reason);
        ([(header::RETRY_AFTER, "1")], refusal).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_that_nobody_declared_needs_a_bearer_token() {
        for route in ["/new", "/healthz/more", "/.well-known/other", ""] {
            assert_eq!(access(route), Access::Bearer);
        }
    }
}
