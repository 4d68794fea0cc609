//! The HTTP+SSE transport of 2024-11-05: replies come on one stream, and requests are posted to an
//! address that its first event gives.

use super::body::bad_request;
use super::session_slots::SessionSlot;
use super::{Daemon, event, query_value};
use crate::auth::Caller;
use crate::random::random_hex;
use crate::transport::duplex::Duplex;
use crate::transport::wire;
use axum::Extension;
use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::StatusCode;
use http::request::Parts;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

pub const STREAM_ROUTE: &str = "/sse";
pub const MESSAGES_ROUTE: &str = "/messages";

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Session>>);

#[derive(Clone)]
struct Session {
    owner: Arc<Caller>,
    duplex: Arc<Duplex>,
    ended: CancellationToken,
}

impl Sessions {
    /// Of the session that a request names.
    pub fn owner(&self, request: &Parts) -> Option<Arc<Caller>> {
        Some(self.named_by(request)?.owner)
    }

    fn named_by(&self, request: &Parts) -> Option<Session> {
        self.0.lock().get(&query_value(request, "sessionId")?).cloned()
    }
}

/// Lives as long as the stream, and takes the session and its calls with it.
struct SessionGuard {
    daemon: Arc<Daemon>,
    id: String,
    _slot: SessionSlot,
}

impl Drop for SessionGuard {
    fn drop(&mut self) {
        if let Some(session) = self.daemon.sse.0.lock().remove(&self.id) {
            session.ended.cancel();
        }
    }
}

pub async fn open(
    State(daemon): State<Arc<Daemon>>,
    Extension(caller): Extension<Arc<Caller>>,
    request: Parts,
) -> Result<Response, Response> {
    let slot = daemon.session_slot(&request, &caller).await?;
    let (id, ended) = (random_hex(), slot.ended.clone());
    let (duplex, mut to_send) = Duplex::new(|message| event("message", &message));
    let session = Session { owner: caller.clone(), duplex: duplex.clone(), ended: ended.clone() };
    daemon.sse.0.lock().insert(id.clone(), session);
    let serve = duplex.serve(daemon.dispatcher.clone(), caller.clone(), ended.clone());
    let served = tokio::spawn(serve);

    // Relative, so that it resolves under whatever prefix a proxy has put in front.
    let endpoint = event("endpoint", format!("messages?sessionId={id}").as_bytes());
    let guard = SessionGuard { daemon: daemon.clone(), id, _slot: slot };
    let messages = futures::stream::poll_fn(move |context| {
        let _kept_with_the_stream = &guard;
        to_send.poll_recv(context)
    });
    let pieces = messages.take_until(served).flat_map(futures::stream::iter);
    let events = futures::stream::iter([endpoint]).chain(pieces);
    Ok(daemon.event_stream(events, caller))
}

pub async fn receive(
    State(daemon): State<Arc<Daemon>>,
    Extension(caller): Extension<Arc<Caller>>,
    request: Request,
) -> Result<Response, Response> {
    let (request, body) = request.into_parts();
    let no_session = || daemon.no_such_session(&request, &caller);
    let session = daemon.sse.named_by(&request).filter(|session| session.owner.id == caller.id);
    let Session { duplex, ended, .. } = session.ok_or_else(no_session)?;
    let accept = async {
        // A long body waits in its socket. A short one may be a cancellation, which must not wait.
        if body.size_hint().lower() > wire::MOST_INLINE_BYTES as u64 {
            duplex.room_in_inbox(false).await;
        }
        let body = daemon.read_body(&request, &caller, body).await?;
        duplex.accept(body, Some(&caller)).await.map_err(bad_request)?;
        Ok(StatusCode::ACCEPTED.into_response())
    };
    ended.run_until_cancelled(accept).await.ok_or_else(no_session)?
}
