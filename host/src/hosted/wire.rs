//! Telling the messages on a server's stdout from whatever else it prints there.

use crate::json_size::{MOST_VALUES, count_values};
use regex::{Captures, Regex};
use rmcp::ErrorData;
use rmcp::model::{JsonRpcVersion2_0, RequestId};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use std::sync::LazyLock;

pub enum Message {
    Response { id: RequestId, result: Value },
    Error { id: Option<RequestId>, error: ErrorData },
    Request { id: RequestId, method: String, params: Option<Value> },
    Notification { method: String, params: Value },
}

/// A log line in JSON has no `jsonrpc`.
#[derive(Deserialize)]
struct Envelope<Body> {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    id: Option<RequestId>,
    method: Option<String>,
    params: Option<Body>,
    result: Option<Body>,
    error: Option<Body>,
}

/// Empty if the line is no message.
pub fn parse(line: &[u8]) -> Vec<Message> {
    let Some(start) = memchr::memchr(b'{', line) else { return Vec::new() };
    match line[..start].trim_ascii() {
        b"" => parse_one(&line[start..]).into_iter().collect(),
        // 2025-03-26 has batches.
        b"[" if count_values(line).is_ok() => {
            let batch: Vec<Envelope<Value>> = serde_json::from_slice(line).unwrap_or_default();
            batch.into_iter().filter_map(into_message).collect()
        }
        // What was printed with no newline stands before the next message. But a request after
        // some text is more likely one of ours, in a log.
        _ => {
            let is_answer = |message: &Message| {
                matches!(message, Message::Response { .. } | Message::Error { .. })
            };
            parse_one(&line[start..]).into_iter().filter(is_answer).collect()
        }
    }
}

fn parse_one(json: &[u8]) -> Option<Message> {
    if count_values(json).is_err() {
        return unusable(json, format!("its answer has over {MOST_VALUES} JSON values and keys"));
    }
    if let Ok(envelope) = serde_json::from_slice(json) {
        return into_message(envelope);
    }
    memchr::memmem::find(json, b"\"jsonrpc\"")?;
    let mended = with_whole_characters(json);
    match serde_json::from_str(&mended) {
        Ok(envelope) => into_message(envelope),
        Err(error) => unusable(mended.as_bytes(), format!("its answer cannot be read: {error}")),
    }
}

/// An error in the place of an answer, so that its call does not wait in vain.
fn unusable(json: &[u8], why: String) -> Option<Message> {
    let envelope: Envelope<IgnoredAny> = serde_json::from_slice(json).ok()?;
    let error = ErrorData::internal_error(why, None);
    envelope.method.is_none().then_some(Message::Error { id: envelope.id, error })
}

/// JavaScript cuts strings in the middle of a surrogate pair, and JSON can carry the half.
fn with_whole_characters(json: &[u8]) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?i-u)\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(?<half>\\ud[89a-f]\w\w)";
        Regex::new(pattern).expect("it is a regex")
    });
    let mend = |found: &Captures| match found.name("half") {
        Some(_) => "\u{FFFD}".to_owned(),
        None => found[0].to_owned(),
    };
    ESCAPE.replace_all(&String::from_utf8_lossy(json), mend).into_owned()
}

fn into_message(envelope: Envelope<Value>) -> Option<Message> {
    let Envelope { id, method, params, result, error, .. } = envelope;
    Some(match (method, id, error) {
        (Some(method), Some(id), _) => Message::Request { id, method, params },
        (Some(method), None, _) => {
            Message::Notification { method, params: params.unwrap_or_default() }
        }
        (None, id, Some(error)) => {
            let error = ErrorData::deserialize(&error)
                .unwrap_or_else(|_| ErrorData::internal_error(error.to_string(), None));
            Message::Error { id, error }
        }
        (None, id, None) => Message::Response { id: id?, result: result.unwrap_or_default() },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn text_of(line: &[u8]) -> Option<String> {
        match parse(line).pop()? {
            Message::Response { result, .. } => result.as_str().map(str::to_owned),
            _ => None,
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn an_answer_survives_any_cut_of_its_text(
            units in prop::collection::vec(prop::sample::select(&[0x5c, 0x75, 0x64, 0xd83d, 0xde00][..]), 0..8),
            before in "[a-z .\\]]{0,9}",
        ) {
            let escaped = |unit: &u16| match unit {
                0x5c => r"\\".to_owned(),
                0..0x80 => char::from(*unit as u8).to_string(),
                _ => format!(r"\u{unit:04x}"),
            };
            let text: String = units.iter().map(escaped).collect();
            let line = format!("{before}{{\"result\":\"{text}\",\"jsonrpc\":\"2.0\",\"id\":1}}\r\n");
            prop_assert_eq!(text_of(line.as_bytes()), Some(String::from_utf16_lossy(&units)));
        }

        #[test]
        fn a_log_line_is_no_message(line in r#"[\[\]{}":,a-z0-9 ]{0,30}"#) {
            prop_assert!(parse(line.as_bytes()).is_empty());
            let in_json = serde_json::json!({"id": 1, "method": "GET", "result": line}).to_string();
            prop_assert!(parse(in_json.as_bytes()).is_empty());
        }
    }
}
