//! The daemon: `/mcp`, `/sse` with `/messages`, `/healthz`, `/metrics` and the OAuth metadata.

mod auth;
mod body;
mod challenge;
mod listener;
mod metrics;
mod origin;
mod session_slots;
mod sessions;
mod sse;
mod streamable;

use crate::auth::{Authenticator, Caller};
use crate::config::{Config, Server};
use crate::dispatch::Dispatcher;
use anyhow::{Result, bail};
use axum::body::{Body, Bytes};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use challenge::METADATA_ROUTE;
use futures::{Stream, StreamExt};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use http::request::Parts;
use listener::{Connection, Listeners};
use serde_json::json;
use session_slots::{SessionSlot, SessionSlots};
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// How soon a revoked token's streams end, if no request comes first.
const SWEEP_EVERY: Duration = Duration::from_millis(200);
/// For calls in flight when the daemon is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(2);
const EVENT_STREAM: &str = "text/event-stream";

struct Daemon {
    settings: Server,
    dispatcher: Arc<Dispatcher>,
    auth: Authenticator,
    /// Shared by both kinds of session.
    session_slots: Arc<SessionSlots>,
    streamable: streamable::Endpoint,
    sse: sse::Sessions,
    /// Ends the calls that outlast the drain.
    abort: CancellationToken,
}

/// A daemon that has its ports, and has yet to serve.
pub struct HttpServer {
    daemon: Arc<Daemon>,
    listeners: Listeners,
}

impl HttpServer {
    pub fn bind(config: &Config, dispatcher: Arc<Dispatcher>) -> Result<Self> {
        let (settings, auth) = (config.file.server.clone(), Authenticator::new(config)?);
        if let Some(address) = settings.bind
            && !address.is_loopback()
            && !auth.is_on()
            && !auth.is_turned_off()
        {
            bail!(
                "listening on {address} needs a token (combined-mcp token create --name NAME), an [auth] issuer or MCP_REQUIRE_AUTH=0"
            );
        }
        let (listeners, abort) = (Listeners::bind(&settings)?, CancellationToken::new());
        let streamable = streamable::Endpoint::new(&settings, dispatcher.clone(), abort.clone());
        let session_slots = SessionSlots::new(settings.limits.sessions);
        let daemon = Daemon {
            settings,
            dispatcher,
            auth,
            session_slots,
            streamable,
            sse: Default::default(),
            abort,
        };
        Ok(Self { daemon: Arc::new(daemon), listeners })
    }

    pub fn banner(&self) -> String {
        let public = self.daemon.settings.public_root().map(str::to_owned);
        let line = |base: String| {
            format!("Listening: {base}/mcp (Streamable HTTP), {base}/sse (legacy SSE)\n")
        };
        let urls: String = self.listeners.urls().chain(public).map(line).collect();
        format!("{urls}Auth: {}", self.daemon.auth.summary())
    }

    pub async fn serve(self, stop: CancellationToken) {
        let daemon = self.daemon;
        // This starts the counting.
        daemon.dispatcher.audit.counters();
        let sweep = async {
            loop {
                tokio::time::sleep(SWEEP_EVERY).await;
                daemon.auth.sweep();
                daemon.streamable.sessions.sweep().await;
            }
        };
        let drain = async {
            stop.cancelled().await;
            daemon.dispatcher.drained(DRAIN_TIME).await;
            daemon.dispatcher.closing.cancel();
            // The last replies are on their way to the socket.
            tokio::time::sleep(Duration::from_millis(30)).await;
            daemon.abort.cancel();
        };
        let accept = self.listeners.serve(router(&daemon), &daemon.settings.limits, &stop);
        tokio::select! {
            _ = async { tokio::join!(accept, drain) } => {}
            () = sweep => {}
        }
    }
}

fn routes() -> Router<Arc<Daemon>> {
    Router::new()
        .route("/mcp", any(streamable::handle))
        .route("/mcp/", any(streamable::handle))
        .route(sse::STREAM_ROUTE, get(sse::open))
        .route(sse::MESSAGES_ROUTE, post(sse::receive))
        .route(auth::HEALTH_ROUTE, get("ok\n"))
        .route(metrics::ROUTE, get(metrics::scrape))
        .route(METADATA_ROUTE, get(challenge::metadata))
        .route(&format!("{METADATA_ROUTE}/{{*resource}}"), get(challenge::metadata))
}

fn router(daemon: &Arc<Daemon>) -> Router {
    let routes = match daemon.prefix() {
        Some(prefix) => routes().nest(prefix, routes()),
        None => routes(),
    };
    routes
        .route_layer(from_fn_with_state(daemon.clone(), auth::require_caller))
        .layer(from_fn_with_state(daemon.clone(), origin::check))
        .with_state(daemon.clone())
}

impl Daemon {
    fn public_path(&self) -> &str {
        self.settings.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }

    /// What a proxy may leave on before a route. It must not be a route itself.
    fn prefix(&self) -> Option<&str> {
        match self.public_path() {
            "" | "/mcp" | "/sse" => None,
            prefix => Some(prefix),
        }
    }

    fn without_prefix<'a>(&self, path: &'a str) -> &'a str {
        let rest = self.prefix().and_then(|prefix| path.strip_prefix(prefix));
        rest.filter(|rest| rest.starts_with('/')).unwrap_or(path)
    }

    /// Each refusal is audited and counted.
    fn refuse(
        &self,
        request: &Parts,
        caller: Option<&Caller>,
        status: StatusCode,
        reason: &str,
    ) -> Response {
        let who = match (caller, request.extensions.get::<Arc<Connection>>()) {
            (Some(caller), _) => caller.name.clone(),
            (None, Some(connection)) => connection.client.ip().to_string(),
            (None, None) => String::new(),
        };
        // Never the query, which may hold a token.
        let target = format!("{} {}", request.method, request.uri.path());
        let catalog = self.dispatcher.registry.current();
        self.dispatcher.audit.refusal(catalog.project.as_deref(), &who, &target, reason);
        self.dispatcher.audit.counters().count_refusal(status.as_u16());
        let error = json!({"code": -32000, "message": format!("Refused: {reason}.")});
        (status, Json(json!({"jsonrpc": "2.0", "error": error}))).into_response()
    }

    fn no_such_session(&self, request: &Parts, caller: &Caller) -> Response {
        self.refuse(
            request,
            Some(caller),
            StatusCode::NOT_FOUND,
            "there is no such session on this host",
        )
    }

    async fn session_slot(
        &self,
        request: &Parts,
        caller: &Caller,
    ) -> Result<SessionSlot, Response> {
        if self.session_slots.is_full() {
            self.streamable.sessions.close_abandoned().await;
        }
        self.session_slots.take(&caller.id, self.abort.child_token()).ok_or_else(|| {
            let reason = format!(
                "{} sessions are open (server.limits.sessions)",
                self.settings.limits.sessions
            );
            self.refuse(request, Some(caller), StatusCode::SERVICE_UNAVAILABLE, &reason)
        })
    }

    /// An event stream that has a comment whenever it is quiet, and that ends with the credential.
    fn event_stream(
        &self,
        events: impl Stream<Item = Bytes> + Send + 'static,
        caller: Arc<Caller>,
    ) -> Response {
        let keep_alive = self.settings.keep_alive;
        let kept_alive = futures::stream::unfold(Box::pin(events), move |mut events| async move {
            match tokio::time::timeout(keep_alive, events.next()).await {
                Ok(Some(event)) => Some((event, events)),
                Ok(None) => None,
                Err(_quiet) => Some((Bytes::from_static(b":\n\n"), events)),
            }
        });
        let abort = self.abort.clone();
        let ended = async move { abort.run_until_cancelled(caller.ended()).await };
        let mut response = Response::new(Body::from_stream(
            kept_alive.take_until(ended).map(Ok::<_, std::convert::Infallible>),
        ));
        // The last keeps nginx from holding events back.
        let headers = [
            (CONTENT_TYPE, EVENT_STREAM),
            (CACHE_CONTROL, "no-store"),
            (http::HeaderName::from_static("x-accel-buffering"), "no"),
        ];
        response
            .headers_mut()
            .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

fn query_value(request: &Parts, name: &str) -> Option<String> {
    url::form_urlencoded::parse(request.uri.query()?.as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

fn event(name: &str, data: &[u8]) -> Bytes {
    [b"event: ", name.as_bytes(), b"\ndata: ", data, b"\n\n"].concat().into()
}
