//! Small pieces of text, and the count of all that is written.

use combined_mcp_decoder::{MOST_TEXT_BYTES, give_up};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Counts text as it is made. A small file can use one long link or label any number of times.
pub(super) fn spend(bytes: usize) {
    static SPENT: AtomicUsize = AtomicUsize::new(0);
    if SPENT.fetch_add(bytes, Ordering::Relaxed) > 2 * MOST_TEXT_BYTES {
        give_up(&format!("its text is over the {MOST_TEXT_BYTES} bytes that are read"));
    }
}

/// Text from the document that goes into a heading or a note of ours.
pub fn on_one_line(text: &str) -> String {
    combined_mcp_markdown::join_words(text.split_whitespace(), " ")
}

/// Names something that is not text, such as a picture.
pub fn placeholder(kind: &str, description: &str) -> String {
    match on_one_line(description).as_str() {
        "" => format!("[{kind}]"),
        description => format!("[{kind}: {description}]"),
    }
}

/// Enough to keep an address from ending the link that it is in.
pub fn link_target(address: &str) -> String {
    let mut target = String::new();
    for character in address.chars() {
        match character {
            '\0'..=' ' | '(' | ')' | '<' | '>' => target += &format!("%{:02X}", character as u8),
            _ => target.push(character),
        }
    }
    target
}
