//! The record of one call: who made it, and what it has run into.

#![expect(deprecated, reason = "logging is deprecated, but clients of every era use it")]

use crate::auth::Caller;
use crate::backpressure::{Backpressure, LARGE_REPLY_BYTES};
use crate::denial::Denial;
use crate::journal::Recording;
use crate::project::Project;
use crate::random::short_id;
use parking_lot::Mutex;
use rmcp::model::{ClientCapabilities, JsonObject, LoggingLevel};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// The session of every request that belongs to none.
pub const STATELESS: &str = "stateless";

pub struct Call {
    /// Unique among all servers.
    pub id: String,
    pub arrived: Instant,
    pub client: Client,
    pub project: Option<Arc<Project>>,
    /// The tool, or for another request its method and family.
    pub target: String,
    /// Cancelled once nobody waits for the result. Work on other threads watches it.
    pub cancel: CancellationToken,
    /// The audit entry shares it, so that a cancelled call keeps its trail.
    pub trail: Arc<Mutex<Trail>>,
    pub input: Input,
    /// Folders and store are read-only for this call.
    pub read_only: bool,
    pub reply_bytes: usize,
    /// Its step of the history, if it may change files.
    pub recording: Option<Arc<Recording>>,
    /// Added to the plugin's time limit, for what the host spends on whole trees.
    pub extra_time: Mutex<Duration>,
    /// Its turn at its paths. Work that outlives a cancelled call keeps the call, and so the turn.
    pub turn: Mutex<Option<Box<dyn Send>>>,
}

impl Call {
    /// It is read-only until dispatch knows the tool.
    pub fn new(client: Client, project: Option<Arc<Project>>) -> Self {
        Self {
            id: next_call_id(),
            arrived: Instant::now(),
            client,
            project,
            target: String::new(),
            cancel: CancellationToken::new(),
            trail: Arc::default(),
            input: Input::default(),
            read_only: true,
            reply_bytes: 0,
            recording: None,
            extra_time: Mutex::default(),
            turn: Mutex::default(),
        }
    }

    /// One that the server makes for its own ends, such as reading a manifest.
    pub fn internal() -> Arc<Self> {
        static CLIENT: LazyLock<Client> = LazyLock::new(|| Client::silent(Caller::local()));
        Arc::new(Self::new(CLIENT.clone(), None))
    }

    /// Names the calls that are like this one, among its caller's. They wait only for each other.
    pub fn lane(&self) -> String {
        let size = if self.reply_bytes > LARGE_REPLY_BYTES { "large" } else { "small" };
        [&self.client.session, size, &self.target].join(" ")
    }

    /// Waits while the client is too far behind with its replies for this call to start.
    pub async fn room_for_reply(&self) {
        self.client.backpressure.room_for_reply(self.reply_bytes).await;
    }

    /// Keeps the cause, of which WASI would give the plugin only a number.
    pub fn note_denial(&self, denial: &Denial) {
        self.trail.lock().last_denial = Some(denial.clone());
    }
}

pub fn next_call_id() -> String {
    static SERVER: LazyLock<String> = LazyLock::new(short_id);
    static COUNT: AtomicU64 = AtomicU64::new(1);
    format!("{}-{}", *SERVER, COUNT.fetch_add(1, Ordering::Relaxed))
}

/// What a call ran into, for its error and for the audit log.
#[derive(Default)]
pub struct Trail {
    pub last_denial: Option<Denial>,
    /// The hosts that it asked for.
    pub hosts: Vec<String>,
    /// What the host adds to the reply.
    pub note: Option<String>,
    /// It ran outside the sandbox, after the user confirmed it.
    pub unconfined: bool,
}

/// Who is asking, and how to reach them while the call runs.
#[derive(Clone)]
pub struct Client {
    pub caller: Arc<Caller>,
    /// Names the session in the audit log. It is not the id on the wire, which is a secret.
    pub session: Arc<str>,
    pub capabilities: ClientCapabilities,
    pub notices: Option<mpsc::Sender<Notice>>,
    pub backpressure: Arc<Backpressure>,
    pub session_end: CancellationToken,
    /// Set if every round of a call belongs to one request, as before 2026.
    pub request_end: Option<CancellationToken>,
}

impl Client {
    /// One that can be neither told nor asked anything.
    pub fn silent(caller: Arc<Caller>) -> Self {
        Self {
            caller,
            session: short_id().into(),
            capabilities: ClientCapabilities::default(),
            notices: None,
            backpressure: Arc::default(),
            session_end: CancellationToken::new(),
            request_end: None,
        }
    }

    pub async fn tell(&self, notice: Notice) {
        if let Some(notices) = &self.notices {
            let _ = notices.send(notice).await;
        }
    }
}

/// A text in a notice, or in another notification of a plugin or a hosted server, is cut to this.
pub const MOST_NOTICE_BYTES: usize = 8000;

pub fn notice_text(text: &str) -> String {
    crate::text::start_of(text, MOST_NOTICE_BYTES).to_owned()
}

#[derive(Clone, PartialEq)]
pub enum Notice {
    Progress { done: f64, total: Option<f64>, message: Option<String> },
    Log { level: LoggingLevel, logger: String, data: serde_json::Value },
}

/// The client's answers to a request for input, and the state that went with it.
#[derive(Default)]
pub struct Input {
    pub responses: Option<JsonObject>,
    pub state: Option<String>,
}
