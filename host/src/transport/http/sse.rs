//! The HTTP+SSE transport of 2024-11-05: replies come on one stream, and requests are posted to an
//! address that its first event gives.

use super::{Daemon, event, gate};
use crate::auth::{Caller, Proof, Refusal, random_hex};
use crate::transport::handler::Handler;
use crate::transport::wire;
use axum::Json;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};
use http::StatusCode;
use http::request::Parts;
use parking_lot::Mutex;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::DropGuard;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, (Arc<Caller>, mpsc::Sender<ClientJsonRpcMessage>)>>);

/// Lives as long as the stream, and takes the session and its calls with it.
struct Open {
    daemon: Arc<Daemon>,
    id: String,
    _place: OwnedSemaphorePermit,
    _cancels_calls: DropGuard,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.daemon.sse.0.lock().remove(&self.id);
    }
}

fn query(request: &Parts, name: &str) -> Option<String> {
    url::form_urlencoded::parse(request.uri.query()?.as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

pub async fn open(
    State(daemon): State<Arc<Daemon>>,
    request: Request,
) -> Result<Response, Response> {
    let (request, body) = request.into_parts();
    let in_query = query(&request, "token");
    let caller =
        daemon.identify(&request, gate::bearer(&request.headers).or(in_query.as_deref())).await?;
    daemon.admit(&request, &caller, body).await?;
    let place = daemon.session_place(&request, &caller)?;

    let (id, cancel) = (random_hex(), daemon.abort.child_token());
    let (requests, from_client) = mpsc::channel(4);
    let (to_client, replies) = mpsc::channel::<ServerJsonRpcMessage>(4);
    daemon.sse.0.lock().insert(id.clone(), (caller.clone(), requests));
    let handler = Handler::new(daemon.dispatcher.clone(), Some(caller.clone()));
    let session =
        rmcp::service::serve_server_with_ct(handler, (to_client, from_client), cancel.clone());
    tokio::spawn(async move { session.await.ok()?.waiting().await.ok() });

    // Relative, so that it resolves under whatever prefix a proxy has put in front.
    let endpoint = event("endpoint", format!("messages?sessionId={id}").as_bytes());
    let open =
        Open { daemon: daemon.clone(), id, _place: place, _cancels_calls: cancel.drop_guard() };
    let messages = replies.map(move |message| {
        let _held = &open;
        event("message", &serde_json::to_vec(&message).expect("a message is plain data"))
    });
    Ok(daemon.event_stream(futures::stream::iter([endpoint]).chain(messages), caller))
}

/// Clients do not repeat `?token=`, so the session's id stands for the token while that is good.
pub async fn receive(
    State(daemon): State<Arc<Daemon>>,
    request: Request,
) -> Result<Response, Response> {
    let (request, body) = request.into_parts();
    let session = query(&request, "sessionId").and_then(|id| daemon.sse.0.lock().get(&id).cloned());
    let token = gate::bearer(&request.headers);
    let caller = match &session {
        Some((owner, _)) if token.is_none() && owner.proof != Proof::None => {
            daemon.auth.refresh();
            daemon
                .auth
                .confirm(owner)
                .map_err(|refusal: Refusal| daemon.unauthorised(&request, &refusal))?;
            owner.clone()
        }
        _ => daemon.identify(&request, token).await?,
    };
    let no_session = || {
        daemon.refuse(&request, Some(&caller), StatusCode::NOT_FOUND, "there is no such session")
    };
    let (_, mut requests) =
        session.filter(|(owner, _)| owner.id == caller.id).ok_or_else(no_session)?;
    let body = daemon.admit(&request, &caller, body).await?;
    let message = wire::parse(&body)
        .map_err(|error| (StatusCode::BAD_REQUEST, Json(error)).into_response())?;
    requests.send(message).await.map_err(|_| no_session())?;
    Ok(StatusCode::ACCEPTED.into_response())
}
