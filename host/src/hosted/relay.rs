//! Passing one request of a client to a server, and all that comes back before its answer.
//!
//! Dispatch knows only the stateless way to ask a client. A server from before 2026 asks in the
//! middle of its call instead, so that call is parked under a ticket, and taken up again in the
//! round that brings the answer.

#![expect(deprecated, reason = "logging is deprecated, but servers of every era use it")]

use super::fault::Fault;
use super::parked::{InFlight, Parked};
use super::routes::{Event, Question};
use super::running::Running;
use super::settings::Settings;
use crate::call::{Call, Notice};
use crate::family::{Stop, missing_capability};
use crate::random::short_id;
use rmcp::ErrorData;
use rmcp::model::{ErrorCode, JsonObject, LoggingLevel, RequestMetaObject};
use rmcp::service::ServiceError;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

/// Without `timeout`, a call may be silent for this long, and take the longer time in all.
const DEFAULT_SILENCE: Duration = Duration::from_secs(60);
const DEFAULT_TOTAL: Duration = Duration::from_secs(3600);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const PARKED_FOR: Duration = Duration::from_secs(3600);
const MOST_PARKED: usize = 64;
/// The key of a parked call's question among the input requests.
const QUESTION: &str = "question";

/// The server's result, or its own error.
pub type Answer = Result<JsonObject, ErrorData>;

pub struct Relay<'a> {
    pub running: Arc<Running>,
    settings: &'a Settings,
    call: &'a Call,
    /// Where its stderr stood when the call began.
    pub mark: usize,
}

impl<'a> Relay<'a> {
    pub fn new(running: Arc<Running>, settings: &'a Settings, call: &'a Call) -> Self {
        Self { mark: running.connection.process.stderr_mark(), running, settings, call }
    }

    pub async fn request(&self, method: &str, params: Value) -> Result<Answer, Stop> {
        let started = Instant::now();
        let end = started + self.settings.timeout.unwrap_or(DEFAULT_TOTAL);
        let silence = self.settings.timeout.unwrap_or(DEFAULT_SILENCE);
        let mut deadline = started + silence;
        let Ok(sent) = timeout_at(deadline, self.send_or_resume(method, params)).await else {
            return Err(self.timed_out(started).await);
        };
        let mut request = sent?;
        loop {
            let event = tokio::select! {
                biased;
                Some(event) = request.route.events.recv() => *event,
                answer = request.pending.answer() => {
                    // What came just before the answer may have been queued since the look above.
                    while let Ok(event) = request.route.events.try_recv() {
                        if let Event::Notice(notice) = *event {
                            let _ = timeout_at(deadline, self.call.client.tell(notice)).await;
                        }
                    }
                    return self.conclude(answer).await;
                }
                () = tokio::time::sleep_until(deadline) => break,
            };
            match event {
                Event::Notice(notice) => {
                    if matches!(notice, Notice::Progress { .. }) {
                        deadline = end.min(Instant::now() + silence);
                    }
                    let _ = timeout_at(deadline, self.call.client.tell(notice)).await;
                }
                Event::Question(question) => match self.refusal_of(&question) {
                    Some(error) => {
                        request.route.close_question();
                        let _ = question.answer.send(Err(error));
                    }
                    None => return Err(self.park(request, question)),
                },
            }
            if Instant::now() >= deadline {
                break;
            }
        }
        drop(request);
        Err(self.timed_out(started).await)
    }

    async fn send_or_resume(&self, method: &str, mut params: Value) -> Result<InFlight, Stop> {
        let (connection, input) = (&self.running.connection, &self.call.input);
        let mut meta = None;
        if connection.is_stateless {
            if let Some(responses) = &input.responses {
                params["inputResponses"] = json!(responses);
            }
            if let Some(state) = &input.state {
                params["requestState"] = json!(state);
            }
            let mut capabilities = self.call.client.capabilities.clone();
            (capabilities.roots, capabilities.extensions) = (None, None);
            let meta = meta.insert(RequestMetaObject::new());
            meta.set_client_capabilities(capabilities);
            meta.set_log_level(LoggingLevel::Debug);
        } else if let Some(ticket) = &input.state {
            return self.resume(ticket);
        }
        let route = connection.routes.open();
        match connection.send(method, params, meta, Some(&route)).await {
            Ok(pending) => Ok(InFlight { pending, route }),
            Err(_) => Err(self.died().await),
        }
    }

    async fn conclude(&self, answer: Result<Value, ServiceError>) -> Result<Answer, Stop> {
        let mut result = match answer {
            Ok(Value::Object(result)) => result,
            Ok(_) => return Err(self.malformed("it is not an object")),
            Err(ServiceError::McpError(error)) => return Ok(Err(error)),
            Err(_) => return Err(self.died().await),
        };
        self.running.has_worked.store(true, Ordering::Relaxed);
        if result.shift_remove("resultType").is_none_or(|kind| kind != "input_required") {
            return Ok(Ok(result));
        }
        if !self.running.connection.is_stateless {
            return Err(self.malformed("its revision has no input_required"));
        }
        let mut requests = match result.shift_remove("inputRequests") {
            Some(Value::Object(requests)) => requests,
            _ => JsonObject::new(),
        };
        requests.values_mut().for_each(add_elicitation_id);
        let state = result.get("requestState").and_then(Value::as_str).map(str::to_owned);
        Err(Stop::NeedsInput { requests, state })
    }

    fn refusal_of(&self, question: &Question) -> Option<ErrorData> {
        if let Some(missing) = missing_capability(&self.call.client.capabilities, &question.request)
        {
            let why = format!("The client does not support {missing}.");
            return Some(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, why, None));
        }
        let is_full = self.running.parked.lock().len() >= MOST_PARKED;
        is_full.then(|| ErrorData::internal_error("Too many questions are open.", None))
    }

    fn park(&self, request: InFlight, question: Question) -> Stop {
        let ticket = short_id();
        let given_up = self.call.client.request_end.clone().unwrap_or_default();
        let (running, key) = (Arc::downgrade(&self.running), ticket.clone());
        // Locked first, so that the expiry finds the entry however soon it comes.
        let mut parked = self.running.parked.lock();
        let expiry = tokio::spawn(async move {
            let _ = timeout(PARKED_FOR, given_up.cancelled()).await;
            if let Some(running) = running.upgrade() {
                running.parked.lock().remove(&key);
            }
        });
        let expiry = AbortOnDropHandle::new(expiry);
        parked.insert(ticket.clone(), Parked { request, answer: question.answer, _expiry: expiry });
        let requests = [(QUESTION.to_owned(), question.request)].into_iter().collect();
        Stop::NeedsInput { requests, state: Some(ticket) }
    }

    fn resume(&self, ticket: &str) -> Result<InFlight, Stop> {
        let Some(parked) = self.running.parked.lock().remove(ticket) else {
            let name = &self.settings.name;
            return Err(Stop::Failed(format!(
                "The server {name} no longer waits for this answer. Make the call anew."
            )));
        };
        let answer = self.call.input.responses.as_ref().and_then(|answers| answers.get(QUESTION));
        let unanswered = || ErrorData::internal_error("The client gave no answer.", None);
        parked.request.route.close_question();
        let _ = parked.answer.send(answer.cloned().ok_or_else(unanswered));
        Ok(parked.request)
    }

    /// A server that answers nothing at all is stopped, so that the next call gets a new process.
    async fn timed_out(&self, started: Instant) -> Stop {
        let (connection, name) = (&self.running.connection, &self.settings.name);
        let waited = started.elapsed().as_secs_f64();
        let mut what = format!("did not answer within {waited:.1} s (timeout in [servers.{name}])");
        let ping = if connection.is_stateless { "server/discover" } else { "ping" };
        if timeout(PING_TIMEOUT, connection.request(ping, json!({}))).await.is_err() {
            what += ", and was stopped";
            connection.process.stop(&what);
        }
        Fault { is_timeout: true, ..connection.process.fault(&what, self.mark) }
            .into_stop(self.call)
    }

    async fn died(&self) -> Stop {
        self.running.connection.process.death(self.mark).await.into_stop(self.call)
    }

    pub fn malformed(&self, why: impl std::fmt::Display) -> Stop {
        let what = format!("sent a malformed result: {:.300}", why.to_string());
        self.running.connection.process.fault(&what, self.mark).into_stop(self.call)
    }
}

/// 2025-11-25 requires one, and 2026-07-28 has none.
fn add_elicitation_id(request: &mut Value) {
    if let Some(params) = request.get_mut("params").and_then(Value::as_object_mut)
        && params.get("mode").is_some_and(|mode| mode == "url")
    {
        params.entry("elicitationId").or_insert_with(|| short_id().into());
    }
}
