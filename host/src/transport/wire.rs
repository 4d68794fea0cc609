//! JSON-RPC messages as bytes, and the errors that answer bad ones.
//!
//! An error whose request has no readable id goes without one. No revision of MCP allows JSON-RPC's
//! `"id": null`; those since 2025-11-25 leave the id out, as the TypeScript SDK does for them all.

use crate::json_size::{TooManyValues, count_values};
pub use crate::json_text::encode;
use regex::bytes::Regex;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequest, CallToolRequestMethod, CallToolRequestParams, ClientJsonRpcMessage,
    ClientRequest, GetMeta, JsonRpcError, JsonRpcMessage, JsonRpcVersion2_0, ProtocolVersion,
    RequestId,
};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use std::sync::LazyLock;

/// Parsing a longer message could hold up others, so it is done off the async workers.
pub const MOST_INLINE_BYTES: usize = 32 << 10;
/// How far from either end of a broken message its id is looked for.
pub const ID_SEARCH_BYTES: usize = 256;

/// Boxed, since it is large and rare.
pub type Rejection = Box<JsonRpcError>;

/// rmcp buffers a message and tries it as each kind of request in turn; this is the usual kind.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolCall {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    params: CallToolRequestParams,
}

/// The members that tell the kinds of message apart.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(default, borrow, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    method: Option<IgnoredAny>,
    result: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
}

fn even_if_null<'a, D: Deserializer<'a>>(value: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(value).map(Some)
}

pub fn parse(bytes: &[u8]) -> Result<ClientJsonRpcMessage, Rejection> {
    let bytes = trimmed(bytes);
    check_cost(bytes)?;
    if bytes.starts_with(b"{")
        && let Ok(ToolCall { id, mut params, .. }) = serde_json::from_slice(bytes)
    {
        let meta = params.meta.take();
        let mut request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        *request.get_meta_mut() = meta.unwrap_or_default();
        return Ok(ClientJsonRpcMessage::request(request, id));
    }
    let id = check_envelope(bytes)?;
    serde_json::from_slice(bytes)
        .map_err(|error| if error.is_data() { not_json_rpc(id) } else { not_json(bytes, &error) })
}

/// For a message that rmcp is to parse.
pub fn check(bytes: &[u8]) -> Result<(), Rejection> {
    let bytes = trimmed(bytes);
    check_cost(bytes)?;
    check_envelope(bytes).map(drop)
}

pub fn check_cost(bytes: &[u8]) -> Result<usize, Rejection> {
    count_values(bytes).map_err(|cause: TooManyValues| {
        invalid(find_id(bytes), format!("The request is too large: {cause}."))
    })
}

/// Gives the id that an error would answer. rmcp takes a request with a bad id for a notification.
fn check_envelope(bytes: &[u8]) -> Result<Option<RequestId>, Rejection> {
    let envelope: Envelope = match serde_json::from_slice(bytes) {
        Ok(envelope) if bytes.starts_with(b"{") => envelope,
        _ => {
            return Err(match serde_json::from_slice::<IgnoredAny>(bytes) {
                Ok(_) => not_json_rpc(find_id(bytes)),
                Err(error) => not_json(bytes, &error),
            });
        }
    };
    // A response's id is one of ours, which the client could take for one of its own.
    if envelope.method.is_none() && (envelope.result.is_some() || envelope.error.is_some()) {
        return Ok(None);
    }
    let id = envelope.id.map(|id| serde_json::from_str(id.get())).transpose();
    id.map_err(|_| invalid(None, "A request's id must be a string or an integer."))
}

/// Without a byte order mark or white space at its start.
pub fn trimmed(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes).trim_ascii_start()
}

/// The revision that an `initialize` asks for. The server agrees to each one that it knows.
pub fn requested_revision(message: &ClientJsonRpcMessage) -> Option<ProtocolVersion> {
    let JsonRpcMessage::Request(request) = message else { return None };
    let ClientRequest::InitializeRequest(initialize) = &request.request else { return None };
    Some(initialize.params.protocol_version.clone())
}

/// `ends` is what was kept of the message: its start, then its end.
pub fn too_large(limit: usize, ends: &[u8]) -> Rejection {
    let message = format!(
        "The request is too large: the size limit is {limit} bytes (server.limits.request)."
    );
    invalid(find_id(ends), message)
}

pub fn invalid(id: Option<RequestId>, message: impl Into<String>) -> Rejection {
    Box::new(JsonRpcError::new(id, ErrorData::invalid_request(message.into(), None)))
}

pub fn not_json(bytes: &[u8], error: &serde_json::Error) -> Rejection {
    let error = ErrorData::parse_error(format!("Parse error: {error}"), None);
    Box::new(JsonRpcError::new(find_id(bytes), error))
}

fn not_json_rpc(id: Option<RequestId>) -> Rejection {
    invalid(id, "This is not a JSON-RPC 2.0 message.")
}

/// Without its id, an error leaves the client waiting. Clients put that before or after `params`.
fn find_id(bytes: &[u8]) -> Option<RequestId> {
    const ID: &str = r#""id"\s*:\s*(-?\d+|"[^"\\]*")\s*"#;
    static FIRST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"(?-u)^\s*\{{[^{{]*?{ID}[,}}]")).expect("the pattern is valid")
    });
    static LAST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"(?-u){ID}(?:,[^{{}}]*)?\}}\s*$")).expect("the pattern is valid")
    });
    let start = &bytes[..bytes.len().min(ID_SEARCH_BYTES)];
    let end = &bytes[bytes.len().saturating_sub(ID_SEARCH_BYTES)..];
    let found = FIRST.captures(start).or_else(|| LAST.captures(end))?;
    serde_json::from_slice(&found[1]).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    #[test]
    fn the_short_cut_reads_a_call_as_rmcp_does() {
        let params = json!({"name": "t", "arguments": {"a": 1.5}, "requestState": "s", "_meta": {"progressToken": 7}});
        let line = json!({"jsonrpc": "2.0", "id": "x", "method": "tools/call", "params": params})
            .to_string();
        let general: ClientJsonRpcMessage = serde_json::from_str(&line).unwrap();
        assert_eq!(json!(parse(line.as_bytes()).unwrap()), json!(general));
    }

    #[test]
    fn only_the_outer_id_is_found() {
        let find = |line: &str| json!(find_id(line.as_bytes()));
        assert_eq!(find(r#"{"id": 3, "params": {"id": 4}}"#), 3);
        assert_eq!(find(r#"{"params": {"id": 4}, "id": "a", "jsonrpc": "2.0"}"#), "a");
        assert_eq!(find(r#"{"params": {"id": 4}}"#), Value::Null);
        assert_eq!(find(r#"{"id": 3.5, "params": {"#), Value::Null);
    }
}
