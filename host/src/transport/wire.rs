//! JSON-RPC messages as bytes, and the errors that answer bad ones.

use regex::bytes::Regex;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequest, CallToolRequestMethod, CallToolRequestParams, ClientJsonRpcMessage,
    ClientRequest, GetMeta, JsonRpcVersion2_0, RequestId,
};
use serde::Deserialize;
use serde_json::{Value, json};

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

pub fn parse(bytes: &[u8]) -> Result<ClientJsonRpcMessage, Value> {
    let bytes = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes);
    if let Ok(ToolCall { id, mut params, .. }) = serde_json::from_slice(bytes) {
        let meta = params.meta.take();
        let mut request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        *request.get_meta_mut() = meta.unwrap_or_default();
        return Ok(ClientJsonRpcMessage::request(request, id));
    }
    serde_json::from_slice(bytes).map_err(|_| match serde_json::from_slice::<Value>(bytes) {
        Err(error) => answer(
            find_id(bytes, bytes),
            ErrorData::parse_error(format!("Parse error: {error}"), None),
        ),
        Ok(Value::Array(_)) => answer(
            None,
            ErrorData::invalid_request("Batches are not supported; send each message alone.", None),
        ),
        Ok(other) => answer(
            RequestId::deserialize(&other["id"]).ok(),
            ErrorData::invalid_request("This is not a JSON-RPC 2.0 message.", None),
        ),
    })
}

/// Escaping text is most of the time of a large reply, and sonic-rs does it several times faster.
pub fn encode(message: &impl serde::Serialize) -> Vec<u8> {
    sonic_rs::to_vec(message).expect("a message is plain data")
}

/// `start` and `end` are what was kept of the message.
pub fn too_large(limit: usize, start: &[u8], end: &[u8]) -> Value {
    let message = format!(
        "The request is too large: the size limit is {limit} bytes (server.limits.request)."
    );
    answer(find_id(start, end), ErrorData::invalid_request(message, None))
}

fn answer(id: Option<RequestId>, error: ErrorData) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": error})
}

/// Without its id, an error leaves the client waiting. Clients put that before or after `params`.
fn find_id(start: &[u8], end: &[u8]) -> Option<RequestId> {
    let id = r#""id"\s*:\s*(\d+|"[^"\\]*")"#;
    let find = |pattern: String, bytes| {
        serde_json::from_slice(&Regex::new(&pattern).ok()?.captures(bytes)?[1]).ok()
    };
    find(format!(r"(?-u)^\s*\{{[^{{]*?{id}"), &start[..start.len().min(256)]).or_else(|| {
        find(format!(r"(?-u){id}[^{{}}]*\}}\s*$"), &end[end.len().saturating_sub(256)..])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cut_reads_a_call_as_rmcp_does() {
        let params = json!({"name": "t", "arguments": {"a": 1.5}, "requestState": "s", "_meta": {"progressToken": 7}});
        let line = json!({"jsonrpc": "2.0", "id": "x", "method": "tools/call", "params": params})
            .to_string();
        let general: ClientJsonRpcMessage = serde_json::from_str(&line).unwrap();
        assert_eq!(json!(parse(line.as_bytes()).unwrap()), json!(general));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn any_text_survives_encoding(text in "(?s)[\\x00-\\x7f]{0,70}.{0,70}", number in -1e300..1e300) {
            let message = json!({"text": text, "number": number});
            let line = encode(&message);
            proptest::prop_assert!(!line.contains(&b'\n'));
            proptest::prop_assert_eq!(serde_json::from_slice::<Value>(&line).unwrap(), message);
        }
    }

    #[test]
    fn only_the_outer_id_is_found() {
        let find = |line: &str| json!(find_id(line.as_bytes(), line.as_bytes()));
        assert_eq!(find(r#"{"id": 3, "params": {"id": 4}}"#), 3);
        assert_eq!(find(r#"{"params": {"id": 4}, "id": "a", "jsonrpc": "2.0"}"#), "a");
        assert_eq!(find(r#"{"params": {"id": 4}}"#), Value::Null);
    }
}
