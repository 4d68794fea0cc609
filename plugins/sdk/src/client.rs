//! Talking to the client during a call: progress, logs, changes and questions.
//!
//! A question ends the call through `?`. The host gets the answer and runs the tool again from
//! the top, where the same question now returns it. So ask before you change anything.

use crate::bindings::plugin::combined_mcp::plugin::client as host;
use crate::bindings::plugin::combined_mcp::plugin::types::{InputRequired, Stop};
use crate::{Error, Result};
pub use host::{Level, Listing, list_changed, log, progress, resource_updated};
use serde_json::{Map, Value, json};

/// Whether the client declared `elicitation`, `sampling` or `roots`.
pub fn supports(capability: &str) -> bool {
    object(Some(host::capabilities())).contains_key(capability)
}

/// A request for the person to fill in a form. Its answer has `action` and `content`.
pub fn elicitation(message: &str, schema: Value) -> Value {
    json!({"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}})
}

/// A request for the client's model. Its answer has `content`.
pub fn sampling(prompt: &str, max_tokens: u32) -> Value {
    let message = json!({"role": "user", "content": {"type": "text", "text": prompt}});
    json!({"method": "sampling/createMessage", "params": {"messages": [message], "maxTokens": max_tokens}})
}

/// A request for the client's folders. Its answer has `roots`, which grant nothing.
pub fn roots() -> Value {
    json!({"method": "roots/list", "params": {}})
}

/// The client's answer to one request. `key` tells it from the call's other requests.
pub fn ask(key: &str, request: Value) -> Result<Value> {
    Ok(ask_all(vec![(key, request)])?.remove(0))
}

/// The answers to several requests, made in one round trip.
pub fn ask_all(requests: Vec<(&str, Value)>) -> Result<Vec<Value>> {
    // The state carries the answers of earlier rounds.
    let mut answers = object(host::input_responses());
    answers.extend(object(host::input_state()));
    let mut found = Vec::new();
    let mut open = Map::new();
    for (key, request) in requests {
        match answers.get(key) {
            Some(answer) => found.push(answer.clone()),
            None => drop(open.insert(key.to_owned(), request)),
        }
    }
    if open.is_empty() {
        return Ok(found);
    }
    let (requests, state) = (Value::from(open).to_string(), Value::from(answers).to_string());
    Err(Error(Stop::NeedsInput(InputRequired { requests, state: Some(state) })))
}

fn object(json: Option<String>) -> Map<String, Value> {
    json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
}
