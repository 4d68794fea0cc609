//! Keys and values as PostgreSQL can hold them. Its text has no NUL, and its indexes take at most
//! about 2,700 bytes of a row.

use crate::store::Space;
use std::borrow::Cow;

const ESCAPE: char = '\u{1}';
/// Both keep the order of texts, and a text's start stays the start.
const ESCAPED_NUL: &str = "\u{1}\u{1}";
const ESCAPED_ESCAPE: &str = "\u{1}\u{2}";
/// At most 2,000 bytes.
const INDEXED_LETTERS: usize = 500;
const DIGEST_BYTES: usize = 16;

pub fn escaped(text: &str) -> Cow<'_, str> {
    if memchr::memchr2(0, ESCAPE as u8, text.as_bytes()).is_none() {
        return text.into();
    }
    text.replace(ESCAPE, ESCAPED_ESCAPE).replace('\0', ESCAPED_NUL).into()
}

/// The text may have lost its end.
pub fn unescaped(stored: &str) -> Cow<'_, str> {
    if !stored.contains(ESCAPE) {
        return stored.into();
    }
    let mut text = String::with_capacity(stored.len());
    let mut letters = stored.chars();
    while let Some(letter) = letters.next() {
        if letter == ESCAPE {
            text.extend(letters.next().map(|second| if second == ESCAPE { '\0' } else { ESCAPE }));
        } else {
            text.push(letter);
        }
    }
    text.into()
}

pub fn space_from(stored: &str) -> Space {
    Space(unescaped(stored).into_owned())
}

/// A project's path may be too long for the index.
pub fn space_digest(space: &Space) -> Vec<u8> {
    digest(&space.0)
}

fn digest(text: &str) -> Vec<u8> {
    blake3::hash(text.as_bytes()).as_bytes()[..DIGEST_BYTES].to_vec()
}

pub struct Key {
    pub whole: String,
    /// What the index orders keys by.
    pub start: String,
    /// Tells long keys with the same start apart. It is empty where the start is the whole key.
    pub digest: Vec<u8>,
}

impl Key {
    pub fn new(key: &str) -> Self {
        let whole = escaped(key).into_owned();
        let start: String = whole.chars().take(INDEXED_LETTERS).collect();
        let digest = if start == whole { Vec::new() } else { digest(key) };
        Self { whole, start, digest }
    }

    /// The highest `start` that a key with this prefix can have.
    pub fn last_start(&self) -> String {
        self.start.chars().chain(std::iter::repeat(char::MAX)).take(INDEXED_LETTERS).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn escaping_keeps_a_text_its_order_and_its_start(
            one in "[\\x00-\\x03é]{0,4}",
            other in "[\\x00-\\x03é]{0,4}",
        ) {
            let stored = (escaped(&one), escaped(&other));
            prop_assert!(!stored.0.contains('\0'));
            prop_assert_eq!(unescaped(&stored.0), &*one);
            prop_assert_eq!(stored.0.cmp(&stored.1), one.cmp(&other));
            prop_assert_eq!(stored.0.starts_with(&*stored.1), one.starts_with(&other));
        }
    }
}
