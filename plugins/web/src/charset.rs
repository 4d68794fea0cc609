//! Decoding a body by what it declares: its byte order mark, the header, or its own first lines.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use std::borrow::Cow;

pub fn decode<'a>(body: &'a [u8], content_type: &str, is_html: bool) -> Cow<'a, str> {
    let in_document = || {
        let start = String::from_utf8_lossy(&body[..body.len().min(4096)]).to_ascii_lowercase();
        let in_tag = |tag: &str| match tag.split('>').next()? {
            meta if is_html && meta.starts_with("meta") => named_after("charset", meta),
            prolog if prolog.starts_with("?xml") => named_after("encoding", prolog),
            _ => None,
        };
        // A document that can be read as ASCII is not UTF-16, whatever it says.
        start.split('<').find_map(in_tag).map(Encoding::output_encoding)
    };
    named_after("charset", content_type).or_else(in_document).unwrap_or(UTF_8).decode(body).0
}

/// UTF-16 is full of the zero bytes that mark other data as binary.
pub fn is_utf16(start: &[u8], content_type: &str) -> bool {
    let declared = Encoding::for_bom(start)
        .map(|(marked, _)| marked)
        .or_else(|| named_after("charset", content_type));
    declared == Some(UTF_16LE) || declared == Some(UTF_16BE)
}

fn named_after(key: &str, text: &str) -> Option<&'static Encoding> {
    let value = text
        .split_once(key)?
        .1
        .trim_start()
        .strip_prefix('=')?
        .trim_start_matches([' ', '"', '\'']);
    Encoding::for_label_no_replacement(value.split(['"', '\'', ';', ' ', '/']).next()?.as_bytes())
}
