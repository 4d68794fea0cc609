//! Write a combined-mcp tool as a typed function with a doc comment.
//!
//! ```ignore
//! use combined_mcp_sdk::{Result, plugin, tool};
//!
//! /// Counts the words in a file.
//! #[tool(read_only, short)]
//! fn count_words(path: String) -> Result<String> {
//!     Ok(std::fs::read_to_string(path)?.split_whitespace().count().to_string())
//! }
//!
//! plugin! { tools: [count_words] }
//! ```

mod bindings;
pub mod client;
pub mod documents;
mod error;
mod export;
pub mod http;
pub mod media;
pub mod reading;
mod reply;
mod schema;

pub use bindings::hints::combined_mcp::plugin::hints;
pub use bindings::names::combined_mcp::plugin::names;
pub use bindings::plugin::combined_mcp::plugin::types::{Content, Media};
pub use bindings::plugin::combined_mcp::plugin::{files, limits, run, store};
pub use bindings::project_store::combined_mcp::plugin::project_store;
pub use bindings::prompts::exports::combined_mcp::plugin::prompts::Message;
pub use bindings::resources::exports::combined_mcp::plugin::resources::{Body, Contents};
pub use bindings::run_to_end::combined_mcp::plugin::run_to_end;
pub use bindings::search::combined_mcp::plugin::search;
pub use bindings::transaction::combined_mcp::plugin::transaction;
pub use bindings::worktree::combined_mcp::plugin::worktree;
pub use combined_mcp_macros::{prompt, schema, tool};
pub use error::{Error, Result};
pub use export::{DynamicTools, Resources};
pub use reply::{IntoReply, Reply, Structured};
pub use schema::{AnyJson, Json, Schema};
pub use {serde, serde_json};

/// What the macros expand to.
#[doc(hidden)]
pub mod internal {
    pub use crate::bindings::*;
    pub use crate::export::{Callable, with_dynamic_tools};
}
