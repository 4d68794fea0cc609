//! What a client has sent and the server has yet to start.

use super::wire;
use crate::auth::Caller;
use crate::json_size::{BYTES_PER_VALUE, count_values};
use bytes::Bytes;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions, JsonRpcMessage,
    RequestId,
};
use std::collections::VecDeque;
use std::sync::Arc;

/// Room for some 50,000 small calls, so a client may write that many before it reads any reply.
const MOST_WAITING_BYTES: usize = 16 << 20;
const MOST_URGENT: usize = 1024;
/// What a waiting message costs beside its own bytes.
const OVERHEAD_BYTES: usize = 160;

#[derive(Default)]
pub struct Inbox {
    /// These pass the others, and do not wait for the client to read.
    urgent: VecDeque<ClientJsonRpcMessage>,
    waiting: VecDeque<Waiting>,
    waiting_bytes: usize,
}

struct Waiting {
    id: Option<RequestId>,
    tool: Option<String>,
    sender: Option<Arc<Caller>>,
    cost: usize,
    form: Form,
}

enum Form {
    Parsed(Box<ClientJsonRpcMessage>),
    /// A tenth of the size, and quick to parse again.
    Text(Box<[u8]>),
}

/// A message, with what the inbox must know of its text.
pub struct Received {
    pub message: ClientJsonRpcMessage,
    /// Set if it came with a token of its own, whose scopes may differ from the session's first.
    pub sender: Option<Arc<Caller>>,
    short_text: Option<Bytes>,
    parsed_bytes: usize,
}

impl Received {
    pub fn new(message: ClientJsonRpcMessage, text: Bytes) -> Self {
        let parsed_bytes = text.len() + count_values(&text).unwrap_or_default() * BYTES_PER_VALUE;
        let short_text = Some(text).filter(|text| text.len() <= wire::MOST_INLINE_BYTES);
        Self { message, sender: None, short_text, parsed_bytes }
    }

    pub fn cancelled_request(&self) -> Option<&RequestId> {
        let JsonRpcMessage::Notification(notification) = &self.message else { return None };
        match &notification.notification {
            ClientNotification::CancelledNotification(cancel) => cancel.params.request_id.as_ref(),
            _ => None,
        }
    }

    /// It cancels a call, or answers a question that one has asked.
    pub fn concerns_running_call(&self) -> bool {
        matches!(self.message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))
            || self.cancelled_request().is_some()
    }

    pub fn is_ping(&self) -> bool {
        let JsonRpcMessage::Request(request) = &self.message else { return false };
        matches!(request.request, ClientRequest::PingRequest(_))
    }
}

pub fn called_tool(message: &ClientJsonRpcMessage) -> Option<String> {
    let JsonRpcMessage::Request(request) = message else { return None };
    let ClientRequest::CallToolRequest(call) = &request.request else { return None };
    Some(call.params.name.to_string())
}

impl Inbox {
    pub fn has_room(&self, is_urgent: bool) -> bool {
        if is_urgent {
            self.urgent.len() < MOST_URGENT
        } else {
            self.waiting_bytes < MOST_WAITING_BYTES
        }
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn next_tool(&self) -> Option<&str> {
        self.waiting.front()?.tool.as_deref()
    }

    pub fn push_urgent(&mut self, received: Received) {
        self.urgent.push_back(received.message);
    }

    pub fn push(&mut self, Received { message, sender, short_text, parsed_bytes }: Received) {
        let id = match &message {
            JsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let tool = called_tool(&message);
        let (form, bytes) = match short_text {
            Some(text) if self.has_waiting() => (Form::Text(text[..].into()), text.len()),
            _ => (Form::Parsed(Box::new(message)), parsed_bytes),
        };
        let cost = bytes + OVERHEAD_BYTES;
        self.waiting_bytes += cost;
        self.waiting.push_back(Waiting { id, tool, sender, cost, form });
    }

    pub fn pop_urgent(&mut self) -> Option<ClientJsonRpcMessage> {
        self.urgent.pop_front()
    }

    pub fn pop(&mut self) -> Option<ClientJsonRpcMessage> {
        let Waiting { form, sender, .. } = self.remove_at(0)?;
        let mut message = match form {
            Form::Parsed(message) => *message,
            Form::Text(text) => wire::parse(&text).expect("it was parsed before"),
        };
        if let (JsonRpcMessage::Request(request), Some(sender)) = (&mut message, sender) {
            request.request.extensions_mut().insert(sender);
        }
        Some(message)
    }

    pub fn remove(&mut self, id: &RequestId) {
        if let Some(index) = self.waiting.iter().position(|one| one.id.as_ref() == Some(id)) {
            self.remove_at(index);
        }
    }

    fn remove_at(&mut self, index: usize) -> Option<Waiting> {
        let removed = self.waiting.remove(index)?;
        self.waiting_bytes -= removed.cost;
        Some(removed)
    }
}
