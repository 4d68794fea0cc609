//! The imports that need no grant: the call's client and its limits.

#![expect(deprecated, reason = "logging is deprecated, but clients of every era use it")]

use crate::family::Notice;
use crate::registry::{Change, What};
use crate::wasm::State;
use crate::wasm::bindings::imported::client::{self, Level, Listing};
use crate::wasm::bindings::imported::{limits, types};
use rmcp::model::LoggingLevel;

const MOST_NOTICE_BYTES: usize = 8000;

impl types::Host for State {}

impl client::Host for State {
    async fn capabilities(&mut self) -> String {
        serde_json::to_string(&self.call.client.capabilities).unwrap_or_default()
    }

    async fn input_responses(&mut self) -> Option<String> {
        serde_json::to_string(self.call.input.responses.as_ref()?).ok()
    }

    async fn input_state(&mut self) -> Option<String> {
        self.call.input.state.clone()
    }

    async fn progress(&mut self, done: f64, total: Option<f64>, message: Option<String>) {
        if done.is_finite() && total.is_none_or(f64::is_finite) {
            self.call
                .client
                .tell(Notice::Progress { done, total, message: message.map(bounded) })
                .await;
        }
    }

    async fn log(&mut self, level: Level, message: String) {
        let level = match level {
            Level::Debug => LoggingLevel::Debug,
            Level::Info => LoggingLevel::Info,
            Level::Notice => LoggingLevel::Notice,
            Level::Warning => LoggingLevel::Warning,
            Level::Error => LoggingLevel::Error,
            Level::Critical => LoggingLevel::Critical,
            Level::Alert => LoggingLevel::Alert,
            Level::Emergency => LoggingLevel::Emergency,
        };
        let logger = self.setup.name.clone();
        self.call.client.tell(Notice::Log { level, logger, message: bounded(message) }).await;
    }

    async fn list_changed(&mut self, listing: Listing) {
        // Only a call that may change something can have changed a list. This also keeps
        // `describe` from asking for itself again without end.
        if !self.call.read_only {
            self.announce(match listing {
                Listing::Tools => What::ToolsClaimed,
                Listing::Prompts => What::PromptsClaimed,
                Listing::Resources => What::Resources,
            });
        }
    }

    async fn resource_updated(&mut self, uri: String) {
        self.announce(What::Resource(bounded(uri)));
    }
}

impl State {
    fn announce(&self, what: What) {
        let _ =
            self.setup.host.changes.send(Change { family: Some(self.setup.name.clone()), what });
    }
}

fn bounded(text: String) -> String {
    text[..text.floor_char_boundary(MOST_NOTICE_BYTES)].to_owned()
}

impl limits::Host for State {
    async fn get(&mut self, name: String) -> Option<u64> {
        let limits = &self.setup.host.limits;
        Some(match name.as_str() {
            "reply" => self.call.reply_bytes as u64,
            "image" => limits.image as u64,
            "fetch_body" => limits.fetch_body as u64,
            "redirects" => limits.redirects.into(),
            _ => return None,
        })
    }
}
