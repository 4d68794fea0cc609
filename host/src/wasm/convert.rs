//! From the WIT's types to MCP's.

use super::bindings::exported::{prompts, resources, tools};
use super::bindings::imported::types;
use crate::capability::reading::ReadingCapability;
use crate::family::{Reply, Stop};
use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{ContentBlock, PromptMessage, ResourceContents};
use serde::de::DeserializeOwned;
use serde_json::json;

pub fn parse<T: DeserializeOwned>(what: &str, json: &str) -> Result<T, Stop> {
    serde_json::from_str(json)
        .map_err(|error| Stop::Failed(format!("The plugin returned invalid {what}: {error}")))
}

pub fn stop(stop: types::Stop) -> Stop {
    match stop {
        types::Stop::Failed(message) => Stop::Failed(message),
        types::Stop::NeedsInput(needed) => match parse("input requests", &needed.requests) {
            Ok(requests) => Stop::NeedsInput { requests, state: needed.state },
            Err(invalid) => invalid,
        },
    }
}

pub fn reply(reply: tools::Reply) -> Result<Reply, Stop> {
    let content = reply.content.into_iter().map(content).collect::<Result<_, _>>()?;
    let extra: rmcp::model::JsonObject =
        reply.extra.map_or_else(|| Ok(Default::default()), |json| parse("extra", &json))?;
    Ok(Reply { content, is_error: extra.get("isError").is_some_and(|flag| flag == true), extra })
}

pub fn fill_in_quotations(reply: &mut tools::Reply, reading: &mut ReadingCapability) {
    for content in &mut reply.content {
        if let types::Content::Other(block) = content
            && let Some(text) = reading.take_quoted(block)
        {
            *content = types::Content::Text(text);
        }
    }
}

fn content(content: types::Content) -> Result<ContentBlock, Stop> {
    Ok(match content {
        types::Content::Text(text) => ContentBlock::text(text),
        types::Content::Image(media) => {
            ContentBlock::image(BASE64_STANDARD.encode(media.data), media.mime_type)
        }
        types::Content::Audio(media) => {
            ContentBlock::audio(BASE64_STANDARD.encode(media.data), media.mime_type)
        }
        types::Content::Other(json) => parse("content", &json)?,
    })
}

pub fn message(message: prompts::Message) -> Result<PromptMessage, Stop> {
    Ok(PromptMessage::new(
        parse("role", &json!(message.role).to_string())?,
        content(message.content)?,
    ))
}

pub fn contents(
    resources::Contents { uri, mime_type, body }: resources::Contents,
) -> ResourceContents {
    match body {
        resources::Body::Text(text) => {
            ResourceContents::TextResourceContents { uri, mime_type, text, meta: None }
        }
        resources::Body::Blob(bytes) => ResourceContents::BlobResourceContents {
            uri,
            mime_type,
            blob: BASE64_STANDARD.encode(bytes),
            meta: None,
        },
    }
}
