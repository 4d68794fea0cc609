//! Sending a reply's long text while it is still being escaped. The client then reads one piece
//! while we make the next, and the whole is never in memory twice.

use crate::backpressure::{Backpressure, ReplyCharge};
use crate::json_text::encode;
use crate::random::random_hex;
use bytes::Bytes;
use rmcp::model::{ContentBlock, JsonRpcMessage, ServerJsonRpcMessage, ServerResult};
use std::iter;
use std::sync::Arc;

const PIECE_BYTES: usize = 64 << 10;

pub struct LongText {
    text: String,
    /// Stands in the message where the text was.
    marker: String,
}

impl LongText {
    pub fn take_from(message: &mut ServerJsonRpcMessage) -> Option<Self> {
        let JsonRpcMessage::Response(response) = message else { return None };
        let ServerResult::CallToolResult(result) = &mut response.result else { return None };
        let text = result.content.iter_mut().find_map(|block| match block {
            ContentBlock::Text(block) if block.text.len() > 2 * PIECE_BYTES => {
                Some(&mut block.text)
            }
            _ => None,
        })?;
        let marker = random_hex();
        Some(Self { text: std::mem::replace(text, marker.clone()), marker })
    }

    /// For a message that cannot go out by itself.
    pub fn joined_with(self, message: Vec<u8>, backpressure: &Arc<Backpressure>) -> Vec<u8> {
        let mut whole = Vec::new();
        self.put_into(message.into(), backpressure)
            .for_each(|piece| whole.extend_from_slice(&piece));
        whole
    }

    /// The encoded message with the text back in its place. All of it counts as unsent from now on.
    pub fn put_into(
        self,
        message: Bytes,
        backpressure: &Arc<Backpressure>,
    ) -> impl Iterator<Item = Bytes> + Send + use<> {
        let Self { text, marker } = self;
        let at = memchr::memmem::find(&message, marker.as_bytes()).expect("hex needs no escapes");
        let (head, tail) = (message.slice(..at), message.slice(at + marker.len()..));
        let charge = ReplyCharge::default();
        charge.set(backpressure, text.len());
        let mut done = 0;
        let escaped = iter::from_fn(move || {
            let _kept_with_the_text = &charge;
            let rest = Some(&text[done..]).filter(|rest| !rest.is_empty())?;
            let piece = &rest[..rest.floor_char_boundary(PIECE_BYTES)];
            done += piece.len();
            let quoted = Bytes::from(encode(&piece));
            Some(quoted.slice(1..quoted.len() - 1))
        });
        let (tail, backpressure) = (backpressure.track(tail), backpressure.clone());
        iter::once(head).chain(escaped).map(move |piece| backpressure.track(piece)).chain([tail])
    }
}
