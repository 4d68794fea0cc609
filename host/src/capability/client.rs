//! The imports that need no grant: the call's client, its limits, and hints.

#![expect(deprecated, reason = "logging is deprecated, but clients of every era use it")]

use super::Context;
use crate::call::{Notice, notice_text};
use crate::denial::Remedy;
use crate::family::{Change, Changed};
use crate::grants::Access;
use combined_mcp::plugin::client::{self, Level, Listing};
use combined_mcp::plugin::{hints, limits};
use rmcp::model::LoggingLevel;
use std::sync::Arc;
use tokio::sync::broadcast;
use wasmtime::component::{HasSelf, Linker};

wasmtime::component::bindgen!({
    path: "../wit",
    interfaces: "import combined-mcp:plugin/client@1.0.0; import combined-mcp:plugin/limits@1.0.0; import combined-mcp:plugin/hints@1.0.0;",
    imports: { default: async },
});

pub struct ClientCapability {
    context: Arc<Context>,
    changes: broadcast::Sender<Change>,
}

impl ClientCapability {
    pub fn link<T: Send>(
        linker: &mut Linker<T>,
        state: fn(&mut T) -> &mut Self,
    ) -> wasmtime::Result<()> {
        client::add_to_linker::<T, HasSelf<Self>>(linker, state)?;
        limits::add_to_linker::<T, HasSelf<Self>>(linker, state)?;
        hints::add_to_linker::<T, HasSelf<Self>>(linker, state)
    }

    pub fn new(context: Arc<Context>, changes: broadcast::Sender<Change>) -> Self {
        Self { context, changes }
    }

    fn plugin_name(&self) -> String {
        self.context.grants().grantee.family.clone()
    }

    fn announce(&self, what: Changed) {
        let _ = self.changes.send(Change { family: Some(self.plugin_name()), what });
    }
}

impl client::Host for ClientCapability {
    async fn capabilities(&mut self) -> String {
        serde_json::to_string(&self.context.call.client.capabilities).unwrap_or_default()
    }

    async fn input_responses(&mut self) -> Option<String> {
        serde_json::to_string(self.context.call.input.responses.as_ref()?).ok()
    }

    async fn input_state(&mut self) -> Option<String> {
        self.context.call.input.state.clone()
    }

    async fn progress(&mut self, done: f64, total: Option<f64>, message: Option<String>) {
        if done.is_finite() && total.is_none_or(f64::is_finite) {
            let message = message.as_deref().map(notice_text);
            self.context.call.client.tell(Notice::Progress { done, total, message }).await;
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
        let log =
            Notice::Log { level, logger: self.plugin_name(), data: notice_text(&message).into() };
        self.context.call.client.tell(log).await;
    }

    async fn list_changed(&mut self, listing: Listing) {
        // Only a call that may change something can have changed a list. This also keeps
        // `describe` from asking for itself again without end.
        if !self.context.call.read_only {
            self.announce(match listing {
                Listing::Tools => Changed::ToolsClaimed,
                Listing::Prompts => Changed::PromptsClaimed,
                Listing::Resources => Changed::Resources,
            });
        }
    }

    async fn resource_updated(&mut self, uri: String) {
        self.announce(Changed::Resource(notice_text(&uri)));
    }
}

impl limits::Host for ClientCapability {
    async fn get(&mut self, name: String) -> Option<u64> {
        let limits = &self.context.limits;
        Some(match name.as_str() {
            "reply" => self.context.call.reply_bytes as u64,
            "image" => limits.image as u64,
            "fetch_body" => limits.fetch_body as u64,
            "redirects" => limits.redirects.into(),
            _ => return None,
        })
    }
}

impl hints::Host for ClientCapability {
    async fn allow_line(&mut self, key: String, value: String) -> Option<String> {
        let grants = self.context.grants();
        let remedy = match key.as_str() {
            "read" => grants.allow_path(&grants.expand(&value).ok()?, Access::Read),
            "write" => grants.allow_path(&grants.expand(&value).ok()?, Access::Write),
            _ => grants.allow(&key, &value),
        };
        match remedy? {
            Remedy::Allow(line) => Some(line.to_string()),
            _ => None,
        }
    }
}
