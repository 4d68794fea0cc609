//! Reading a request's body, within the limits on its size and time.

use super::Daemon;
use crate::auth::{Caller, Proof};
use crate::transport::wire::{self, Rejection};
use crate::transport::{arrival, batch};
use axum::Json;
use axum::body::{Body, Bytes, HttpBody};
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use std::time::Duration;
use tokio::time::timeout;

/// A client that is still sending would see a broken connection instead of the 413.
const DISCARD_TIME: Duration = Duration::from_secs(1);

impl Daemon {
    /// The body, if it is within its size and time, and the caller's scopes and rate.
    pub(super) async fn read_body(
        &self,
        request: &Parts,
        caller: &Caller,
        mut body: Body,
    ) -> Result<Bytes, Response> {
        let limits = &self.settings.limits;
        if body.size_hint().lower() > limits.request as u64 {
            return Err(self.too_large(request, caller, body).await);
        }
        let refuse = |status, reason: &str| Err(self.refuse(request, Some(caller), status, reason));
        let collect = Limited::new(&mut body, limits.request).collect();
        let bytes = match timeout(limits.connection_timeout, collect).await {
            Ok(Ok(collected)) => collected.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                return Err(self.too_large(request, caller, body).await);
            }
            Ok(Err(_)) => return refuse(StatusCode::BAD_REQUEST, "the body broke off"),
            Err(_) => {
                let reason = "the body took too long (server.limits.connection_timeout)";
                return refuse(StatusCode::REQUEST_TIMEOUT, reason);
            }
        };
        match parsing(bytes.len(), || self.refusal_of_messages(request, caller, &bytes)) {
            Some(refusal) => Err(refusal),
            None => Ok(bytes),
        }
    }

    async fn too_large(&self, request: &Parts, caller: &Caller, mut body: Body) -> Response {
        if !request.headers.contains_key(header::EXPECT) {
            let discard = async { while let Some(Ok(_)) = body.frame().await {} };
            let _ = timeout(DISCARD_TIME, discard).await;
        }
        let limit = self.settings.limits.request;
        let reason = format!("the request is over {limit} bytes (server.limits.request)");
        self.refuse(request, Some(caller), StatusCode::PAYLOAD_TOO_LARGE, &reason)
    }

    /// Each message of a batch counts as a request.
    fn refusal_of_messages(
        &self,
        request: &Parts,
        caller: &Caller,
        body: &[u8],
    ) -> Option<Response> {
        if !batch::is_batch(body) {
            return self.ask_for_scopes(request, caller, [body]);
        }
        // A bad batch is refused where it is parsed.
        let members = batch::split(body).ok()?;
        if !members[1..].iter().all(|_| self.auth.is_within_rate(caller)) {
            return Some(self.over_rate(request, caller));
        }
        self.ask_for_scopes(request, caller, members.iter().map(|member| member.get().as_bytes()))
    }

    /// An OAuth client can go and get more scope if it hears a 403. Dispatch is what enforces scopes.
    fn ask_for_scopes<'a>(
        &self,
        request: &Parts,
        caller: &Caller,
        messages: impl IntoIterator<Item = &'a [u8]>,
    ) -> Option<Response> {
        if caller.proof != Proof::Jwt {
            return None;
        }
        let catalog = self.dispatcher.registry.current();
        let mut missing = Vec::new();
        for name in messages.into_iter().filter_map(arrival::called_tool) {
            if let Some(tool) = catalog.tool(&name)
                && let Some(scope) = tool.family.missing_scope(caller, tool.read_only)
            {
                self.dispatcher.audit.counters().count_denied_call(&tool.listed.name);
                missing.push(scope);
            }
        }
        if missing.is_empty() {
            return None;
        }
        missing.sort();
        missing.dedup();
        Some(self.lacks_scopes(request, caller, &missing))
    }
}

/// While `work` parses a long body, another thread takes over this worker's other requests.
pub fn parsing<T>(body_bytes: usize, work: impl FnOnce() -> T) -> T {
    if body_bytes > wire::MOST_INLINE_BYTES { tokio::task::block_in_place(work) } else { work() }
}

pub fn bad_request(rejection: Rejection) -> Response {
    (StatusCode::BAD_REQUEST, Json(rejection)).into_response()
}
