//! Streamable HTTP on rmcp's service, with what that lacks: an owner and a limit for sessions, and
//! keep-alives during a silent stateless call.

use super::{Daemon, EVENT_STREAM, event, gate};
use crate::auth::Caller;
use crate::config::Server;
use crate::dispatch::Dispatcher;
use crate::transport::handler::Handler;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::{FutureExt, Stream, StreamExt};
use http::header::{CONTENT_TYPE, HeaderMap};
use http::{Method, StatusCode};
use http_body_util::Full;
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::{SessionId, SessionManager};
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

pub struct Endpoint {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    owners: Mutex<HashMap<SessionId, (Arc<Caller>, OwnedSemaphorePermit)>>,
}

impl Endpoint {
    pub fn new(settings: &Server, dispatcher: Arc<Dispatcher>, abort: CancellationToken) -> Self {
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(settings.limits.session_idle);
        // It would keep every reply for a minute in case the client resumes, which is a lot under load.
        sessions.session_config.completed_cache_ttl = std::time::Duration::from_secs(5);
        let sessions = Arc::new(sessions);
        // Host, Origin and keep-alives are handled for all routes alike.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_sse_keep_alive(None)
            .with_json_response(true)
            .with_max_request_body_bytes(settings.limits.request)
            .with_cancellation_token(abort);
        let service = StreamableHttpService::new(
            move || Ok(Handler::new(dispatcher.clone(), None)),
            sessions.clone(),
            config,
        );
        Self { service, sessions, owners: Mutex::default() }
    }

    /// Closes the sessions of revoked callers, and forgets those that have timed out.
    pub async fn sweep(&self) {
        let mut revoked = Vec::new();
        let open = self.sessions.sessions.read().await;
        self.owners.lock().retain(|id, (owner, _)| {
            revoked.extend(owner.revoked.is_cancelled().then(|| id.clone()));
            open.contains_key(id)
        });
        drop(open);
        for id in revoked {
            let _ = self.sessions.close_session(&id).await;
        }
    }
}

fn session_id(headers: &HeaderMap) -> Option<&str> {
    headers.get("mcp-session-id")?.to_str().ok()
}

fn is_event_stream(response: &Response) -> bool {
    response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == EVENT_STREAM)
}

pub async fn handle(
    State(daemon): State<Arc<Daemon>>,
    request: Request,
) -> Result<Response, Response> {
    let (mut request, body) = request.into_parts();
    let endpoint = &daemon.streamable;
    let caller = daemon.identify(&request, gate::bearer(&request.headers)).await?;
    let body = daemon.admit(&request, &caller, body).await?;
    let session = session_id(&request.headers).map(SessionId::from);
    let is_owner = |id: &SessionId| {
        endpoint.owners.lock().get(id).is_some_and(|(owner, _)| owner.id == caller.id)
    };
    if session.as_ref().is_some_and(|id| !is_owner(id)) {
        return Err(daemon.refuse(
            &request,
            Some(&caller),
            StatusCode::NOT_FOUND,
            "there is no such session",
        ));
    }
    let is_delete = request.method == Method::DELETE;
    // Only a request without a session can open one, and be refused for it below.
    let opener = session.is_none().then(|| request.clone());
    request.extensions.insert(caller.clone());

    let shared = daemon.clone();
    let mut answer = Box::pin(async move {
        shared
            .streamable
            .service
            .handle(http::Request::from_parts(request, Full::new(body)))
            .await
            .map(Body::new)
    });
    let Ok(response) = tokio::time::timeout(daemon.settings.keep_alive, &mut answer).await else {
        return Ok(daemon.event_stream(answer.map(events).flatten_stream(), caller));
    };

    if let (Some(request), Some(id)) = (opener, session_id(response.headers()).map(SessionId::from))
    {
        match daemon.session_place(&request, &caller) {
            Ok(place) => drop(endpoint.owners.lock().insert(id, (caller.clone(), place))),
            Err(refusal) => {
                let _ = endpoint.sessions.close_session(&id).await;
                return Err(refusal);
            }
        }
    }
    if let Some(id) = session.filter(|_| is_delete && response.status().is_success()) {
        endpoint.owners.lock().remove(&id);
        // rmcp says 202, of which the Python client warns.
        return Ok(StatusCode::OK.into_response());
    }
    if !is_event_stream(&response) {
        return Ok(response);
    }
    let id = response.headers().get("mcp-session-id").cloned();
    let mut stream = daemon.event_stream(events(response), caller);
    stream.headers_mut().extend(id.map(|id| (http::HeaderName::from_static("mcp-session-id"), id)));
    Ok(stream)
}

/// A response as events, whether it was a stream or one JSON message.
fn events(response: Response) -> impl Stream<Item = Bytes> + Send {
    let is_stream = is_event_stream(&response);
    let chunks = response.into_body().into_data_stream().filter_map(async |chunk| chunk.ok());
    chunks.map(move |chunk| if is_stream { chunk } else { event("message", &chunk) })
}
