//! Fitting a result to a client of an older revision, which rejects what it does not know.

use rmcp::model::{CallToolResult, ContentBlock, ProtocolVersion};

pub fn fit_result(result: &mut CallToolResult, revision: &ProtocolVersion) {
    if *revision < ProtocolVersion::V_2026_07_28
        && let Some(value) = result.structured_content.take_if(|value| !value.is_object())
        && result.content.is_empty()
    {
        result.content.push(ContentBlock::text(value.to_string()));
    }
    if *revision < ProtocolVersion::V_2025_06_18
        && let Some(value) =
            result.structured_content.as_ref().filter(|_| result.content.is_empty())
    {
        result.content.push(ContentBlock::text(value.to_string()));
    }
    result.content.iter_mut().for_each(|block| fit_block(block, revision));
}

pub fn fit_block(block: &mut ContentBlock, revision: &ProtocolVersion) {
    let text = match &*block {
        ContentBlock::ResourceLink(link) if *revision < ProtocolVersion::V_2025_06_18 => {
            format!("[A link to the resource {}: {}]", link.name, link.uri)
        }
        ContentBlock::Audio(audio) if *revision < ProtocolVersion::V_2025_03_26 => {
            format!("[Audio, {}, which MCP {revision} cannot carry.]", audio.mime_type)
        }
        _ => return,
    };
    *block = ContentBlock::text(text);
}
