//! Where a server's notifications and questions go. All of them are for one caller.

#![expect(deprecated, reason = "logging is deprecated, but servers of every era use it")]

use crate::call::{MOST_NOTICE_BYTES, Notice, notice_text};
use crate::family::{Change, Changed};
use crate::rate_limit::TokenBucket;
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::LoggingLevel;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::{broadcast, mpsc, oneshot, watch};

/// More are dropped, so that one server cannot crowd out the other tools' replies.
const NOTICES_PER_SECOND: usize = 1000;
const ANNOUNCEMENTS_PER_SECOND: usize = 100;

pub enum Event {
    Notice(Notice),
    Question(Question),
}

/// A request of the server's to the client, as revisions before 2026 have them.
pub struct Question {
    /// With `method` and `params`.
    pub request: Value,
    pub answer: oneshot::Sender<Result<Value, ErrorData>>,
}

pub struct Routes {
    pub server: String,
    caller: String,
    changes: broadcast::Sender<Change>,
    /// Marked whenever the server says that its tools, prompts or resources have changed.
    pub lists_changed: watch::Sender<()>,
    state: Mutex<State>,
}

struct State {
    last_number: i64,
    calls: BTreeMap<i64, Listener>,
    notices: TokenBucket,
    announcements: TokenBucket,
}

struct Listener {
    events: mpsc::Sender<Box<Event>>,
    has_open_question: bool,
}

/// The events of one call, until this is dropped.
pub struct Route {
    /// Also its progress token.
    pub number: i64,
    pub events: mpsc::Receiver<Box<Event>>,
    routes: Arc<Routes>,
}

impl Route {
    pub fn close_question(&self) {
        if let Some(listener) = self.routes.state.lock().calls.get_mut(&self.number) {
            listener.has_open_question = false;
        }
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.routes.state.lock().calls.remove(&self.number);
    }
}

impl Routes {
    pub fn new(server: &str, caller: &str, changes: broadcast::Sender<Change>) -> Arc<Self> {
        let state = State {
            last_number: 0,
            calls: BTreeMap::new(),
            notices: TokenBucket::new(NOTICES_PER_SECOND),
            announcements: TokenBucket::new(ANNOUNCEMENTS_PER_SECOND),
        };
        Arc::new(Self {
            server: server.to_owned(),
            caller: caller.to_owned(),
            changes,
            lists_changed: watch::Sender::new(()),
            state: Mutex::new(state),
        })
    }

    pub fn open(self: &Arc<Self>) -> Route {
        let (sender, events) = mpsc::channel(NOTICES_PER_SECOND + 1);
        let mut state = self.state.lock();
        state.last_number += 1;
        let number = state.last_number;
        state.calls.insert(number, Listener { events: sender, has_open_question: false });
        Route { number, events, routes: self.clone() }
    }

    /// Over stdio a question does not say which call it belongs to. The newest is the likeliest,
    /// and through any other it still reaches the same caller.
    pub async fn ask(&self, request: Value) -> Result<Value, ErrorData> {
        let (answer, answered) = oneshot::channel();
        {
            let calls = &mut self.state.lock().calls;
            let newest_first = calls.values_mut().rev();
            if let Some(listener) = newest_first.min_by_key(|listener| listener.has_open_question) {
                listener.has_open_question = true;
                let question = Event::Question(Question { request, answer });
                let _ = listener.events.try_send(Box::new(question));
            } else {
                drop(answer);
            }
        }
        let unanswered = "No call is waiting for this, so the client cannot be asked.";
        answered.await.unwrap_or_else(|_| Err(ErrorData::internal_error(unanswered, None)))
    }

    pub fn deliver(&self, method: &str, mut params: Value) {
        match method {
            "notifications/progress" => self.deliver_progress(&params),
            "notifications/message" if params.is_object() => {
                let level = LoggingLevel::deserialize(&params["level"]);
                let logger = match params["logger"].as_str() {
                    Some(own) => format!("{}/{own:.100}", self.server),
                    None => self.server.clone(),
                };
                let data = bounded_value(params["data"].take());
                self.deliver_log(Notice::Log {
                    level: level.unwrap_or(LoggingLevel::Info),
                    logger,
                    data,
                });
            }
            "notifications/resources/updated" => {
                let uri = notice_text(params["uri"].as_str().unwrap_or_default());
                self.announce(Changed::Resource(uri));
            }
            "notifications/resources/list_changed" => {
                self.announce(Changed::Resources);
                // It covers the templates too.
                self.lists_changed.send_replace(());
            }
            "notifications/tools/list_changed" | "notifications/prompts/list_changed" => {
                self.lists_changed.send_replace(());
            }
            _ => {}
        }
    }

    fn deliver_progress(&self, params: &Value) {
        let (Some(number), Some(done)) =
            (params["progressToken"].as_i64(), params["progress"].as_f64())
        else {
            return;
        };
        let (total, message) =
            (params["total"].as_f64(), params["message"].as_str().map(notice_text));
        let State { calls, notices, .. } = &mut *self.state.lock();
        if let Some(listener) = calls.get(&number).filter(|_| notices.take()) {
            let progress = Event::Notice(Notice::Progress { done, total, message });
            let _ = listener.events.try_send(Box::new(progress));
        }
    }

    fn deliver_log(&self, log: Notice) {
        let mut state = self.state.lock();
        if !state.notices.take() {
            return;
        }
        if let Some(listener) = state.calls.values().next_back() {
            let _ = listener.events.try_send(Box::new(Event::Notice(log)));
        } else {
            drop(state);
            self.announce(Changed::Log(log));
        }
    }

    /// Tells all of the caller's sessions.
    pub fn announce(&self, what: Changed) {
        if self.state.lock().announcements.take() {
            let what = Changed::ForCaller(self.caller.clone(), Box::new(what));
            let _ = self.changes.send(Change { family: Some(self.server.clone()), what });
        }
    }
}

fn bounded_value(data: Value) -> Value {
    if let Some(text) = data.as_str() {
        return notice_text(text).into();
    }
    let json = data.to_string();
    if json.len() > MOST_NOTICE_BYTES { notice_text(&json).into() } else { data }
}
