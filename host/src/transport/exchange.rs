//! One request's dealings with its client while it runs: progress, logs, cancellation and questions.

#![expect(
    deprecated,
    reason = "logging and sampling are deprecated, but clients of every era use them"
)]

use crate::backpressure::ReplyCharge;
use crate::call::{Client, Input, Notice};
use crate::dispatch::{InputRequest, Outcome, RequestError};
use futures::FutureExt;
use rmcp::model::{
    CancelledNotificationParam, CustomRequest, InputRequiredResult, InputResponses, JsonObject,
    LoggingLevel, LoggingMessageNotificationParam, ProgressNotificationParam, ProtocolVersion,
    ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext, ServiceError};
use rmcp::{ErrorData, RoleServer};
use serde_json::json;
use std::time::Duration;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

const MOST_ROUNDS: usize = 20;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3600);

/// In an HTTP request's extensions. rmcp lets the calls of a closed session run on for seconds.
#[derive(Clone, Default)]
pub struct SessionEnd(pub CancellationToken);

pub struct Exchange {
    context: RequestContext<RoleServer>,
    client: Client,
    /// The least level that the client wants, if any.
    log_level: Option<LoggingLevel>,
    /// It speaks 2026-07-28 or later.
    pub is_stateless: bool,
}

impl Exchange {
    pub fn new(
        context: RequestContext<RoleServer>,
        mut client: Client,
        session_level: LoggingLevel,
    ) -> Self {
        let is_stateless = context
            .protocol_version()
            .is_some_and(|version| version >= ProtocolVersion::V_2026_07_28);
        let log_level = if is_stateless { context.meta.log_level() } else { Some(session_level) };
        client.request_end = (!is_stateless).then(|| context.ct.clone());
        Self { context, client, log_level, is_stateless }
    }

    pub fn count_as_unsent(&self, reply_bytes: usize) {
        let extensions = &self.context.extensions;
        let from_http = || extensions.get::<http::request::Parts>()?.extensions.get();
        if let Some(charge) = extensions.get::<ReplyCharge>().or_else(from_http) {
            charge.set(&self.client.backpressure, reply_bytes);
        }
    }

    /// Runs `work` until it ends or is cancelled. Its notices are sent from here, since rmcp routes
    /// them by the task that sends them.
    pub async fn run<T, Work>(&self, work: impl FnOnce(Client) -> Work) -> Result<T, RequestError>
    where
        Work: Future<Output = Result<T, RequestError>>,
    {
        let (notices, mut sent) = mpsc::channel(16);
        let work = Box::pin(work(Client { notices: Some(notices), ..self.client.clone() }));
        // Side by side, so that a client that does not read cannot hold up the work's timeout.
        let is_done = Notify::new();
        let forward = async {
            loop {
                tokio::select! {
                    biased;
                    Some(notice) = sent.recv() => self.tell(notice).await,
                    () = is_done.notified() => break,
                }
            }
        };
        let work = work.inspect(|_| is_done.notify_one());
        self.unless_cancelled(async { tokio::join!(biased; work, forward).0 }).await
    }

    async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T, RequestError>>,
    ) -> Result<T, RequestError> {
        let request = self.context.extensions.get::<http::request::Parts>();
        let session = request.and_then(|request| request.extensions.get::<SessionEnd>());
        let session = session.map_or(&self.context.ct, |session| &session.0);
        let cancelled = self.context.ct.run_until_cancelled(session.cancelled());
        tokio::select! {
            biased;
            result = work => result,
            _ = cancelled => Err(RequestError::Failed("The call was cancelled.".to_owned())),
            () = self.client.caller.revoked.cancelled() => Err(RequestError::Failed("The token was revoked.".to_owned())),
        }
    }

    async fn tell(&self, notice: Notice) {
        let peer = &self.context.peer;
        // A client that has gone is noticed elsewhere.
        let _ = match (notice, self.context.meta.get_progress_token()) {
            (Notice::Progress { done, total, message }, Some(token)) => {
                let mut progress = ProgressNotificationParam::new(token, done);
                (progress.total, progress.message) = (total, message);
                peer.notify_progress(progress).await
            }
            (Notice::Log { level, logger, data }, _)
                if self.log_level.is_some_and(|least| level as u8 >= least as u8) =>
            {
                peer.notify_logging_message(
                    LoggingMessageNotificationParam::new(level, data).with_logger(logger),
                )
                .await
            }
            _ => Ok(()),
        };
    }

    /// Like `run`, for work that may need input. A client from before 2026 is asked here and the
    /// work is run again; a later one gets the request as its result.
    pub async fn run_rounds<T, Work>(
        &self,
        mut arguments: JsonObject,
        (responses, state): (Option<InputResponses>, Option<String>),
        work: impl Fn(Client, JsonObject, Input) -> Work,
    ) -> Result<Result<T, InputRequiredResult>, RequestError>
    where
        Work: Future<Output = Result<Outcome<T>, RequestError>>,
    {
        let mut input =
            Input { responses: responses.map(|responses| responses.into_iter().collect()), state };
        for _ in 0..MOST_ROUNDS {
            match self.run(|client| work(client, arguments, input)).await? {
                Outcome::Done(result) => return Ok(Ok(result)),
                Outcome::NeedsInput(InputRequest { requests, state, .. }) if self.is_stateless => {
                    let requests = serde_json::from_value(requests.into());
                    let requests = requests.map_err(|error| {
                        RequestError::Failed(format!(
                            "The plugin's input request is invalid: {error}"
                        ))
                    })?;
                    return Ok(Err(InputRequiredResult::new(Some(requests), Some(state))));
                }
                Outcome::NeedsInput(request) => {
                    let responses = Some(self.ask(request.requests).await?);
                    input = Input { responses, state: Some(request.state) };
                    arguments = request.arguments;
                }
            }
        }
        Err(RequestError::Failed(format!(
            "The plugin asked for input more than {MOST_ROUNDS} times."
        )))
    }

    async fn ask(&self, requests: JsonObject) -> Result<JsonObject, RequestError> {
        let mut answers = JsonObject::new();
        for (key, request) in requests {
            let method = request["method"].as_str().unwrap_or_default();
            let failed = |why: ServiceError| {
                RequestError::Failed(format!("The client did not answer {method}: {why}"))
            };
            let request = ServerRequest::CustomRequest(CustomRequest::new(
                method,
                request.get("params").cloned(),
            ));
            let peer = &self.context.peer;
            let asked = peer
                .send_cancellable_request(request, PeerRequestOptions::with_timeout(ANSWER_TIMEOUT))
                .await
                .map_err(failed)?;
            let id = asked.id.clone();
            let answer = self.unless_cancelled(async { Ok(asked.await_response().await) }).await;
            if answer.is_err() {
                // So that the client closes its dialog.
                let _ =
                    peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await;
            }
            answers.insert(key, json!(answer?.map_err(failed)?));
        }
        Ok(answers)
    }
}

impl From<RequestError> for ErrorData {
    fn from(error: RequestError) -> Self {
        let message = error.to_string();
        match error {
            RequestError::Invalid(_) => Self::invalid_params(message, None),
            RequestError::NoSuchResource(uri) => {
                Self::resource_not_found(message, Some(json!({"uri": uri})))
            }
            RequestError::MissingCapability(name) => Self::missing_required_client_capability(
                serde_json::from_value(json!({name: {}})).unwrap_or_default(),
            ),
            RequestError::Failed(_) => Self::internal_error(message, None),
        }
    }
}
