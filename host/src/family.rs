//! The one trait behind which the shell, components and hosted servers look alike, and what they answer with.

use crate::auth::Caller;
use crate::call::{Call, Notice};
use crate::denial::Denial;
use crate::grants::Grants;
use futures::future::BoxFuture;
use rmcp::model::{
    ClientCapabilities, CompletionInfo, ContentBlock, GetPromptResult, JsonObject, ResourceContents,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// A plugin, a hosted server or the shell. Dropping one of these futures cancels its work.
pub trait Family: Send + Sync {
    fn name(&self) -> &str;
    fn grants(&self) -> &Arc<Grants>;
    /// The SHA-256 of a component.
    fn digest(&self) -> Option<&str>;
    fn manifest(&self) -> &Manifest;

    /// It is another MCP server, which checks its own arguments and which nothing holds to its hints.
    fn is_hosted(&self) -> bool {
        self.grants().grantee.is_server
    }

    /// The scope that one of its tools would need, if the caller lacks it.
    fn missing_scope(&self, caller: &Caller, read_only: bool) -> Option<String> {
        caller.missing_scope(self.name(), read_only)
    }

    fn call_tool<'a>(
        &'a self,
        name: &'a str,
        arguments: &'a JsonObject,
        call: &'a Arc<Call>,
    ) -> Answer<'a, Reply>;

    fn get_prompt<'a>(
        &'a self,
        _name: &'a str,
        _arguments: JsonObject,
        _: &'a Arc<Call>,
    ) -> Answer<'a, GetPromptResult> {
        Box::pin(async { Ok(GetPromptResult::new(Vec::new())) })
    }

    /// File access may block for long there, which an async worker must not.
    fn has_remote_folder(&self) -> bool {
        false
    }

    fn has_resources(&self) -> bool {
        false
    }

    fn list_resources<'a>(&'a self, _: &'a Arc<Call>) -> Answer<'a, Vec<rmcp::model::Resource>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    /// Whether it is known, without asking, to have this resource.
    fn knows_resource(&self, _uri: &str, _: &Caller) -> bool {
        false
    }

    /// Has it report changes to a resource until `end`. A plugin does so unasked.
    fn subscribe<'a>(
        &'a self,
        _uri: &'a str,
        _end: CancellationToken,
        _: &'a Arc<Call>,
    ) -> Answer<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Empty if there is no such resource.
    fn read_resource<'a>(
        &'a self,
        _uri: &'a str,
        _: &'a Arc<Call>,
    ) -> Answer<'a, Vec<ResourceContents>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    fn complete<'a>(
        &'a self,
        _request: Completion,
        _: &'a Arc<Call>,
    ) -> Answer<'a, CompletionInfo> {
        Box::pin(async { Ok(all_completions(Vec::new())) })
    }
}

pub type Answer<'a, T> = BoxFuture<'a, Result<T, Stop>>;

#[derive(Clone, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub tools: Vec<ToolDefinition>,
    pub prompts: Vec<rmcp::model::Prompt>,
    pub resource_templates: Vec<rmcp::model::ResourceTemplate>,
    /// TOML that the plugin would like in its table. It grants nothing.
    pub needs: String,
    /// It may differ from one call of `describe` to the next.
    pub dynamic: bool,
}

#[derive(Clone, Deserialize, Serialize, PartialEq)]
pub struct ToolDefinition {
    #[serde(flatten)]
    pub tool: rmcp::model::Tool,
    /// Its replies never need paging, so it gets no `maxBytes` or `cursor`.
    #[serde(default)]
    pub short: bool,
    #[serde(default)]
    pub paths: PathArguments,
    /// If there is this list, an empty optional argument counts as absent unless it is named here.
    #[serde(default, rename = "keepEmpty")]
    pub keep_empty: Option<Vec<String>>,
}

/// The arguments that are paths, by their use. If none of a use's is given, it is the working
/// directory that is used so.
pub type PathArguments = BTreeMap<PathUse, Vec<String>>;

#[derive(Clone, Copy, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
pub enum PathUse {
    Read,
    Write,
    /// Moves, replaces or deletes the entry itself, even if it is a link.
    Entry,
    /// Reads the repository around the path, and its working tree.
    ReadRepository,
    /// Changes that repository, and reads its working tree.
    WriteRepository,
    /// Changes both.
    Checkout,
}

pub struct Completion {
    /// Otherwise `target` is a resource template.
    pub is_prompt: bool,
    pub target: String,
    pub argument: String,
    pub value: String,
    pub filled: Value,
}

pub fn all_completions(values: Vec<String>) -> CompletionInfo {
    let mut found = CompletionInfo::default();
    (found.total, found.has_more) = (values.len().try_into().ok(), Some(false));
    found.values = values;
    found
}

#[derive(Default)]
pub struct Reply {
    pub content: Vec<ContentBlock>,
    /// More members of the MCP result, such as `structuredContent`.
    pub extra: JsonObject,
    pub is_error: bool,
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: vec![ContentBlock::text(text)], ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    /// The length of its text and media.
    pub fn size(&self) -> usize {
        let size = |block: &ContentBlock| match block {
            ContentBlock::Text(block) => block.text.len(),
            ContentBlock::Image(image) => image.data.len(),
            ContentBlock::Audio(audio) => audio.data.len(),
            ContentBlock::Resource(embedded) => match &embedded.resource {
                ResourceContents::TextResourceContents { text, .. } => text.len(),
                ResourceContents::BlobResourceContents { blob, .. } => blob.len(),
                _ => 0,
            },
            _ => 0,
        };
        self.content.iter().map(size).sum()
    }
}

/// Why a call ended without its result.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("{0}")]
    Failed(String),
    #[error("Invalid arguments: {0}")]
    BadArguments(String),
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error(
        "The plugin ran past its time limit of {limit:?}. To raise it, set timeout in [{table}]."
    )]
    TimedOut { table: String, limit: Duration },
    #[error("The plugin crashed: {0}")]
    Crashed(String),
    /// These two name the hosted server, and show what it printed.
    #[error("{0}")]
    ServerCrashed(String),
    #[error("{0}")]
    ServerTimedOut(String),
    #[error("The plugin asked for input where none can be given.")]
    NeedsInput { requests: JsonObject, state: Option<String> },
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        error
            .downcast::<Denial>()
            .map_or_else(|other| Self::Failed(format!("{other:#}")), Self::Denied)
    }
}

/// The capability that a client would need to answer a request for input, if it lacks that.
pub fn missing_capability(has: &ClientCapabilities, request: &Value) -> Option<&'static str> {
    let (capability, is_supported) = match request["method"].as_str()? {
        "elicitation/create" if request["params"]["mode"] == "url" => {
            ("elicitation", has.elicitation.as_ref().is_some_and(|modes| modes.url.is_some()))
        }
        "elicitation/create" => ("elicitation", can_show_form(has)),
        "sampling/createMessage" => ("sampling", has.sampling.is_some()),
        "roots/list" => ("roots", has.roots.is_some()),
        _ => return None,
    };
    (!is_supported).then_some(capability)
}

/// A client that names no mode has forms.
pub fn can_show_form(has: &ClientCapabilities) -> bool {
    has.elicitation.as_ref().is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// Something that clients may need to hear of.
#[derive(Clone)]
pub struct Change {
    /// Set if only that plugin's callers need to know.
    pub family: Option<String>,
    pub what: Changed,
}

#[derive(Clone, PartialEq)]
pub enum Changed {
    Tools,
    Prompts,
    Resources,
    Resource(String),
    /// A hosted server's, from between its calls.
    Log(Notice),
    /// It comes from the process of the caller with this id, and no other may hear of it.
    ForCaller(String, Box<Changed>),
    /// A plugin says so. Clients are told once its manifest has been read again.
    ToolsClaimed,
    PromptsClaimed,
}
