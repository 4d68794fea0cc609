//! The daemon: `/mcp`, `/sse` with `/messages`, `/healthz` and the OAuth metadata.

mod gate;
mod listener;
mod origin;
mod sse;
mod streamable;

use crate::auth::{Authenticator, Caller};
use crate::config::{Config, Server};
use crate::dispatch::Dispatcher;
use anyhow::{Result, bail};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::response::Response;
use axum::routing::{any, get, post};
use futures::{Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use listener::Listeners;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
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
    session_places: Arc<Semaphore>,
    streamable: streamable::Endpoint,
    sse: sse::Sessions,
    /// Ends the calls that outlast the drain.
    abort: CancellationToken,
}

pub struct Bound {
    daemon: Arc<Daemon>,
    listeners: Listeners,
}

impl Bound {
    pub async fn new(config: &Config, dispatcher: Arc<Dispatcher>) -> Result<Self> {
        let (settings, auth) = (config.file.server.clone(), Authenticator::new(config)?);
        if let Some(address) = settings
            .bind
            .filter(|address| !address.is_loopback() && !auth.is_on() && !auth.is_turned_off())
        {
            bail!(
                "listening on {address} needs a token (combined-mcp token create --name NAME), an [auth] issuer or MCP_REQUIRE_AUTH=0"
            );
        }
        let (listeners, abort) = (Listeners::bind(&settings)?, CancellationToken::new());
        let streamable = streamable::Endpoint::new(&settings, dispatcher.clone(), abort.clone());
        let session_places = Arc::new(Semaphore::new(settings.limits.sessions));
        let daemon = Daemon {
            settings,
            dispatcher,
            auth,
            session_places,
            streamable,
            sse: Default::default(),
            abort,
        };
        Ok(Self { daemon: Arc::new(daemon), listeners })
    }

    pub fn banner(&self) -> String {
        let public = self
            .daemon
            .settings
            .public_url
            .iter()
            .map(|url| url.as_str().trim_end_matches('/').to_owned());
        let line = |base: String| {
            format!("Listening: {base}/mcp (Streamable HTTP), {base}/sse (legacy SSE)\n")
        };
        let urls: String = self.listeners.urls().chain(public).map(line).collect();
        format!("{urls}Auth: {}", self.daemon.auth.summary())
    }

    pub async fn serve(self, stop: CancellationToken) {
        let daemon = self.daemon;
        let sweep = async {
            loop {
                tokio::time::sleep(SWEEP_EVERY).await;
                daemon.auth.sweep();
                daemon.streamable.sweep().await;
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

fn router(daemon: &Arc<Daemon>) -> Router {
    let routes = Router::new()
        .route("/mcp", any(streamable::handle))
        .route("/mcp/", any(streamable::handle))
        .route("/sse", get(sse::open))
        .route("/messages", post(sse::receive))
        .route("/healthz", get("ok\n"))
        .route("/.well-known/oauth-protected-resource", get(gate::resource_metadata))
        .route("/.well-known/oauth-protected-resource/{*resource}", get(gate::resource_metadata));
    // A proxy may leave its prefix on.
    let routes = match daemon
        .settings
        .public_url
        .as_ref()
        .map_or("", |url| url.path().trim_end_matches('/'))
    {
        "" | "/mcp" | "/sse" => routes,
        prefix => routes.clone().nest(prefix, routes),
    };
    routes
        .layer(axum::middleware::from_fn_with_state(daemon.clone(), origin::check))
        .with_state(daemon.clone())
}

impl Daemon {
    /// An event stream that has a comment whenever it is quiet, and that ends with the credential.
    fn event_stream(
        &self,
        events: impl Stream<Item = Bytes> + Send + 'static,
        caller: Arc<Caller>,
    ) -> Response {
        let keep_alive = self.settings.keep_alive;
        let kept_alive = futures::stream::unfold(Box::pin(events), move |mut events| async move {
            let next = tokio::time::timeout(keep_alive, events.next()).await;
            Some((next.unwrap_or(Some(Bytes::from_static(b":\n\n")))?, events))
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

fn event(name: &str, data: &[u8]) -> Bytes {
    [b"event: ", name.as_bytes(), b"\ndata: ", data, b"\n\n"].concat().into()
}
