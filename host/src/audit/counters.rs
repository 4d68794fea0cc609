//! The log's records as Prometheus counters. No label holds a caller's text.

use super::{Record, Verdict};
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

/// Stands for every name that is not a tool's. No tool can be called this.
const UNKNOWN_TOOL: &str = "(unknown)";
const ERROR_KINDS: [(Verdict, &str); 4] = [
    (Verdict::Error, "error"),
    (Verdict::Invalid, "invalid"),
    (Verdict::Timeout, "timeout"),
    (Verdict::Crash, "crash"),
];
/// From a cached read to a long build.
const BUCKET_SECONDS: [f64; 14] =
    [0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 60.0, 300.0];

#[derive(Clone, Debug, EncodeLabelSet, Eq, Hash, PartialEq)]
struct ByTool {
    tool: String,
}

#[derive(Clone, Debug, EncodeLabelSet, Eq, Hash, PartialEq)]
struct ByToolAndKind {
    tool: String,
    kind: &'static str,
}

#[derive(Clone, Debug, EncodeLabelSet, Eq, Hash, PartialEq)]
struct ByStatus {
    status: u16,
}

pub struct Counters {
    calls: Family<ByTool, Counter>,
    errors: Family<ByToolAndKind, Counter>,
    denials: Family<ByTool, Counter>,
    durations: Family<ByTool, Histogram>,
    refusals: Family<ByStatus, Counter>,
}

impl Counters {
    pub(super) fn new() -> Self {
        Self {
            calls: Family::default(),
            errors: Family::default(),
            denials: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(BUCKET_SECONDS)),
            refusals: Family::default(),
        }
    }

    pub(super) fn count_call(&self, record: &Record) {
        // Only a name that was found in the catalog has a plugin.
        let name = if record.plugin.is_some() { &record.tool } else { UNKNOWN_TOOL };
        let labels = ByTool { tool: name.to_owned() };
        self.calls.get_or_create(&labels).inc();
        self.durations.get_or_create(&labels).observe(record.ms / 1000.0);
        if record.denied.is_some() {
            self.denials.get_or_create(&labels).inc();
        }
        if let Some((_, kind)) = ERROR_KINDS.iter().find(|(verdict, _)| *verdict == record.outcome)
        {
            self.errors.get_or_create(&ByToolAndKind { tool: labels.tool, kind }).inc();
        }
    }

    /// For a call that was turned away before dispatch. `tool` must be a name from the catalog.
    pub fn count_denied_call(&self, tool: &str) {
        let labels = ByTool { tool: tool.to_owned() };
        self.calls.get_or_create(&labels).inc();
        self.denials.get_or_create(&labels).inc();
    }

    pub fn count_refusal(&self, status: u16) {
        self.refusals.get_or_create(&ByStatus { status }).inc();
    }

    /// Prometheus sees no increase in a series that first appears with a count.
    pub fn start_at_zero(&self, tool: &str) {
        let labels = ByTool { tool: tool.to_owned() };
        self.calls.get_or_create_owned(&labels);
        self.denials.get_or_create_owned(&labels);
        self.durations.get_or_create_owned(&labels);
        for (_, kind) in ERROR_KINDS {
            self.errors.get_or_create_owned(&ByToolAndKind { tool: tool.to_owned(), kind });
        }
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("calls", "Calls that have ended", self.calls.clone());
        registry.register(
            "errors",
            "Calls that failed, other than on a denial",
            self.errors.clone(),
        );
        registry.register("denials", "Calls that were denied something", self.denials.clone());
        registry.register("call_duration_seconds", "How long calls took", self.durations.clone());
        registry.register(
            "http_refusals",
            "HTTP requests that were turned away",
            self.refusals.clone(),
        );
    }
}
