//! What a tool may return.

pub use crate::bindings::plugin::exports::combined_mcp::plugin::tools::Reply;
use crate::{Content, Json, Message, Result, Schema};
use serde::Serialize;

pub trait IntoReply {
    /// What this return type adds to the tool's definition.
    const OUTPUT_SCHEMA: Json = Json::Text("");

    fn into_reply(self) -> Result<Reply>;
}

impl IntoReply for Reply {
    fn into_reply(self) -> Result<Reply> {
        Ok(self)
    }
}

impl IntoReply for Vec<Content> {
    fn into_reply(self) -> Result<Reply> {
        Ok(Reply { content: self, extra: None })
    }
}

impl IntoReply for Content {
    fn into_reply(self) -> Result<Reply> {
        vec![self].into_reply()
    }
}

impl IntoReply for String {
    fn into_reply(self) -> Result<Reply> {
        Content::Text(self).into_reply()
    }
}

impl<T: IntoReply> IntoReply for Result<T> {
    const OUTPUT_SCHEMA: Json = T::OUTPUT_SCHEMA;

    fn into_reply(self) -> Result<Reply> {
        self?.into_reply()
    }
}

/// Returns a `#[schema]` struct as structured content, and as text for clients that show only that.
pub struct Structured<T>(pub T);

impl<T: Schema + Serialize> IntoReply for Structured<T> {
    const OUTPUT_SCHEMA: Json =
        Json::Join(&[Json::Text(r#","outputSchema":{"#), T::MEMBERS, Json::Text("}")]);

    fn into_reply(self) -> Result<Reply> {
        let json = serde_json::to_string(&self.0)?;
        let extra = Some(format!(r#"{{"structuredContent":{json}}}"#));
        Ok(Reply { content: vec![Content::Text(json)], extra })
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl Message {
    pub fn user(content: impl Into<Content>) -> Self {
        Self { role: "user".to_owned(), content: content.into() }
    }

    pub fn assistant(content: impl Into<Content>) -> Self {
        Self { role: "assistant".to_owned(), content: content.into() }
    }
}
