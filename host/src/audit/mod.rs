//! The audit log: one JSON line for each call and each refusal, and a daemon's counts of them.

mod counters;
mod log;
mod subject;

pub use log::rotated_files;
pub use subject::{reference, subject};

use crate::call::{Call, Trail, next_call_id};
use crate::denial::Denial;
use crate::project::Project;
use crate::rate_limit::TokenBucket;
use counters::Counters;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime};

/// Anyone who can connect can be refused, and must not be able to rotate the log away with that.
const REFUSALS_PER_SECOND: usize = 20;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    Error,
    Denied,
    Invalid,
    Timeout,
    Crash,
    InputRequired,
    /// What a call that never ends is left with.
    #[default]
    Cancelled,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Record {
    pub time: String,
    /// The call's id. Records of 0.1.0 have none of these four.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// Set if the server worked in a linked worktree of the project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<String>,
    pub caller: String,
    pub tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The path, command or host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfined: bool,
    pub outcome: Verdict,
    /// What was refused, even if the call went on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denied: Option<String>,
    pub ms: f64,
}

impl Record {
    fn new(call: String, project: Option<&Project>) -> Self {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let worktree = project.filter(|project| project.is_linked_worktree());
        Self {
            call: Some(call),
            project: project.map(|project| text(&project.main)),
            worktree: worktree.map(|project| text(&project.root)),
            ..Self::default()
        }
    }
}

pub struct Audit {
    log: log::Log,
    refusals: Mutex<Refusals>,
    counters: OnceLock<Counters>,
}

struct Refusals {
    allowance: TokenBucket,
    /// How many went unrecorded for lack of allowance.
    unrecorded: usize,
}

impl Audit {
    pub fn new(path: PathBuf, most_bytes: u64) -> Self {
        let allowance = TokenBucket::new(REFUSALS_PER_SECOND);
        Self {
            log: log::Log::new(path, most_bytes),
            refusals: Mutex::new(Refusals { allowance, unrecorded: 0 }),
            counters: OnceLock::new(),
        }
    }

    /// Calls are counted from the first use of this on, so only a daemon pays for that.
    pub fn counters(&self) -> &Counters {
        self.counters.get_or_init(Counters::new)
    }

    pub fn begin(&self, call: &Call, tool: &str, subject: Option<String>) -> Entry<'_> {
        let record = Record {
            session: Some(call.client.session.to_string()),
            caller: call.client.caller.name.clone(),
            tool: subject::clip(tool),
            subject,
            ..Record::new(call.id.clone(), call.project.as_deref())
        };
        let (trail, started) = (call.trail.clone(), Instant::now());
        Entry { audit: self, record, verdict: Verdict::default(), trail, started }
    }

    /// A request that was turned away before any call.
    pub fn refusal(&self, project: Option<&Project>, who: &str, request: &str, reason: &str) {
        let unrecorded = {
            let mut refusals = self.refusals.lock();
            if !refusals.allowance.take() {
                refusals.unrecorded += 1;
                return;
            }
            std::mem::take(&mut refusals.unrecorded)
        };
        self.write(&mut Record {
            caller: who.to_owned(),
            tool: subject::clip(request),
            subject: (unrecorded > 0).then(|| format!("after {unrecorded} unrecorded refusals")),
            outcome: Verdict::Denied,
            denied: Some(subject::clip(reason)),
            ..Record::new(next_call_id(), project)
        });
    }

    fn write(&self, record: &mut Record) {
        record.time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let mut line = Vec::with_capacity(512);
        serde_json::to_writer(&mut line, record).expect("a record is plain data");
        line.push(b'\n');
        self.log.append(&line);
    }
}

/// Written when dropped, so that a cancelled call is recorded too.
pub struct Entry<'a> {
    audit: &'a Audit,
    pub record: Record,
    pub verdict: Verdict,
    trail: Arc<Mutex<Trail>>,
    started: Instant,
}

impl Entry<'_> {
    pub fn set_denial(&mut self, denial: &Denial) {
        self.trail.lock().last_denial = Some(denial.clone());
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let trail = std::mem::take(&mut *self.trail.lock());
        (self.record.hosts, self.record.unconfined) = (trail.hosts, trail.unconfined);
        self.record.denied =
            trail.last_denial.map(|denial| subject::clip(&denial.reason.to_string()));
        let failed_on_denial = self.verdict == Verdict::Error && self.record.denied.is_some();
        self.record.outcome = if failed_on_denial { Verdict::Denied } else { self.verdict };
        self.record.ms = self.started.elapsed().as_micros() as f64 / 1000.0;
        if let Some(counters) = self.audit.counters.get() {
            counters.count_call(&self.record);
        }
        self.audit.write(&mut self.record);
    }
}
