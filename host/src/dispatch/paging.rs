//! Bounding a reply, and paging through the rest of it.
//!
//! A cursor is an offset and the digest of the whole text. The text is kept, for its caller alone,
//! until a few minutes after its last use. After that a read-only tool is run again, and must give the same text.

use crate::auth::Caller;
use crate::config::Limits;
use crate::family::{Reply, Stop};
use crate::registry::Tool;
use parking_lot::Mutex;
use rmcp::model::{ContentBlock, JsonObject, ResourceContents};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The smallest `maxBytes`: room for the notes and some text.
const LEAST_BYTES: usize = 256;
const NOTE_BYTES: usize = 100;
const KEPT_FOR: Duration = Duration::from_secs(300);
const MOST_KEPT_BYTES: usize = 32 << 20;
const MOST_KEPT_TEXTS: usize = 256;

pub struct Request {
    pub bytes: usize,
    cursor: Option<(usize, String)>,
    /// The arguments that this was made from.
    taken: JsonObject,
}

impl Request {
    /// Removes the arguments that the host added to the tool's schema.
    pub fn take(tool: &Tool, arguments: &mut JsonObject, limits: &Limits) -> Result<Self, Stop> {
        let asked = arguments.get("maxBytes").and_then(Value::as_u64).map(|bytes| bytes as usize);
        let bytes = match (asked, tool.adds_max_bytes) {
            (Some(bytes), adds) if bytes > limits.largest_reply || adds && bytes < LEAST_BYTES => {
                let range = format!(
                    "{LEAST_BYTES} to {} (server.limits.largest_reply)",
                    limits.largest_reply
                );
                return Err(Stop::BadArguments(format!("maxBytes: must be from {range}")));
            }
            (Some(bytes), _) => bytes,
            (None, _) => limits.reply,
        };
        let mut taken = JsonObject::new();
        for (name, is_added) in [("maxBytes", tool.adds_max_bytes), ("cursor", tool.adds_cursor)] {
            if is_added {
                taken.extend(arguments.shift_remove_entry(name));
            }
        }
        let parse = |cursor: &str| {
            let parsed = cursor
                .split_once('.')
                .and_then(|(at, digest)| Some((at.parse().ok()?, digest.to_owned())));
            parsed.ok_or_else(bad_cursor)
        };
        let cursor = taken.get("cursor").and_then(Value::as_str).map(parse).transpose()?;
        Ok(Self { bytes: bytes.max(LEAST_BYTES), cursor, taken })
    }

    /// For a call that will come again with more input.
    pub fn put_back(self, arguments: &mut JsonObject) {
        arguments.extend(self.taken);
    }
}

fn bad_cursor() -> Stop {
    Stop::BadArguments("cursor: it did not come from a reply of this tool".to_owned())
}

struct Kept {
    /// The caller, the tool and the digest.
    key: [String; 3],
    text: Arc<str>,
    since: Instant,
}

#[derive(Default)]
pub struct Pages(Arc<Mutex<VecDeque<Kept>>>);

impl Pages {
    /// The page that a cursor asks for, if the tool need not run.
    pub fn resume(
        &self,
        caller: &Caller,
        tool: &Tool,
        request: &Request,
    ) -> Result<Option<Reply>, Stop> {
        let Some((offset, digest)) = &request.cursor else { return Ok(None) };
        let key = [&caller.id, &*tool.listed.name, digest];
        match self.take_up(key) {
            Some(text) => Ok(Some(Reply {
                content: page(&text, *offset, digest, request.bytes)?,
                ..Reply::default()
            })),
            None if tool.read_only => Ok(None),
            None => Err(Stop::BadArguments(
                "cursor: it has expired, or came from another host, and the tool was not run again"
                    .to_owned(),
            )),
        }
    }

    /// Bounds a fresh reply.
    pub fn first(
        &self,
        caller: &Caller,
        tool: &Tool,
        request: &Request,
        mut reply: Reply,
    ) -> Result<Reply, Stop> {
        if reply
            .extra
            .get("structuredContent")
            .is_some_and(|value| value.to_string().len() > request.bytes)
        {
            // A part of it would not fit its schema, so only an error may carry the text alone.
            let value = reply.extra.shift_remove("structuredContent").unwrap_or_default();
            reply.is_error = true;
            reply.content.insert(
                0,
                ContentBlock::text("[The structured result is over maxBytes; it follows as text.]"),
            );
            if reply.content.len() == 1 {
                reply.content.push(ContentBlock::text(value.to_string()));
            }
        }
        if !tool.adds_cursor {
            return Ok(cut(reply, request.bytes));
        }
        let fits = text_bytes(&reply) <= request.bytes;
        if fits && (request.cursor.is_none() || reply.is_error) {
            return Ok(reply);
        }
        let text = take_text(&mut reply);
        let digest = hex::encode(&Sha256::digest(&text)[..6]);
        let offset = match &request.cursor {
            Some((_, earlier)) if *earlier != digest => {
                return Err(Stop::Failed(
                    "The result has changed since that cursor. Call again without it.".to_owned(),
                ));
            }
            Some((offset, _)) => *offset,
            None => 0,
        };
        reply.content.splice(..0, page(&text, offset, &digest, request.bytes)?);
        self.keep([caller.id.clone(), tool.listed.name.to_string(), digest], text.into());
        Ok(reply)
    }

    /// A text that is still being read stays, and is the last to make room for others.
    fn take_up(&self, key: [&str; 3]) -> Option<Arc<str>> {
        let mut kept = self.0.lock();
        let index = kept.iter().position(|one| one.key == key)?;
        let Kept { key, text, .. } = kept.remove(index)?;
        kept.push_back(Kept { key, text: text.clone(), since: Instant::now() });
        Some(text)
    }

    fn keep(&self, key: [String; 3], text: Arc<str>) {
        let mut kept = self.0.lock();
        let starts_sweeper = kept.is_empty();
        kept.retain(|other| other.key != key);
        kept.push_back(Kept { key, text, since: Instant::now() });
        let bytes = |kept: &VecDeque<Kept>| kept.iter().map(|one| one.text.len()).sum::<usize>();
        while kept.len() > MOST_KEPT_TEXTS || kept.len() > 1 && bytes(&kept) > MOST_KEPT_BYTES {
            kept.pop_front();
        }
        if starts_sweeper {
            tokio::spawn(sweep(self.0.clone()));
        }
    }
}

async fn sweep(kept: Arc<Mutex<VecDeque<Kept>>>) {
    loop {
        tokio::time::sleep(KEPT_FOR / 10).await;
        let mut kept = kept.lock();
        kept.retain(|one| one.since.elapsed() < KEPT_FOR);
        if kept.is_empty() {
            return;
        }
    }
}

/// For a reply that has no cursor to offer.
pub fn cut(mut reply: Reply, bytes: usize) -> Reply {
    if text_bytes(&reply) > bytes {
        let text = take_text(&mut reply);
        let end = page_end(&text, bytes);
        let note = format!("[Cut at byte {end} of {}.]", text.len());
        reply.content.splice(..0, [ContentBlock::text(&text[..end]), ContentBlock::text(note)]);
    }
    reply
}

/// Media cannot be cut, so too much of it is an error.
pub fn check_media(reply: &mut Reply, limit: usize) -> Result<(), Stop> {
    let mut total = 0;
    for block in &reply.content {
        let encoded = match block {
            ContentBlock::Image(image) => &image.data,
            ContentBlock::Audio(audio) => &audio.data,
            ContentBlock::Resource(embedded) => match &embedded.resource {
                ResourceContents::BlobResourceContents { blob, .. } => blob,
                _ => continue,
            },
            _ => continue,
        };
        total += encoded.trim_end_matches('=').len() * 3 / 4;
    }
    if total > limit {
        let message = format!(
            "The reply has {total} bytes of media, over the limit of {limit} (server.limits.image)."
        );
        return Err(Stop::Failed(message));
    }
    Ok(())
}

fn text_in(block: &ContentBlock) -> Option<&str> {
    match block {
        ContentBlock::Text(block) => Some(&block.text),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => Some(text),
            _ => None,
        },
        _ => None,
    }
}

fn text_bytes(reply: &Reply) -> usize {
    reply.content.iter().filter_map(text_in).map(str::len).sum()
}

fn take_text(reply: &mut Reply) -> String {
    let text = reply.content.iter().filter_map(text_in).collect::<Vec<_>>().join("\n");
    reply.content.retain(|block| text_in(block).is_none());
    text
}

/// The note is a block of its own, so that the pages join to the exact text.
fn page(text: &str, offset: usize, digest: &str, bytes: usize) -> Result<Vec<ContentBlock>, Stop> {
    let rest = text.get(offset..).ok_or_else(bad_cursor)?;
    if rest.len() <= bytes {
        return Ok(vec![ContentBlock::text(rest)]);
    }
    let end = offset + page_end(rest, bytes);
    let note =
        format!("[Cut at byte {end} of {}. Continue with cursor: \"{end}.{digest}\"]", text.len());
    Ok(vec![ContentBlock::text(&text[offset..end]), ContentBlock::text(note)])
}

/// After a whole line where one ends nearby, else between characters.
fn page_end(text: &str, bytes: usize) -> usize {
    let end = text.floor_char_boundary(bytes.max(LEAST_BYTES) - NOTE_BYTES);
    text[..end].rfind('\n').filter(|last| *last >= end - end / 8).map_or(end, |last| last + 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn pages_fit_and_join_to_the_whole(text in "[aé語🦀\n]{0,900}", bytes in LEAST_BYTES..700) {
            let mut joined = String::new();
            loop {
                let blocks = page(&text, joined.len(), "0123456789ab", bytes).unwrap();
                let texts: Vec<_> = blocks.iter().filter_map(text_in).collect();
                prop_assert!(texts.concat().len() <= bytes);
                joined += texts[0];
                prop_assert_eq!(texts.len() == 1, joined == text, "only the last page has no cursor");
                if texts.len() == 1 {
                    break;
                }
                let cursor = format!("\"{}.0123456789ab\"", joined.len());
                prop_assert!(texts[1].contains(&cursor));
            }
        }
    }
}
