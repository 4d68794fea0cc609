//! Decoding a body as a browser does: by its byte order mark, else the header, else what the
//! document declares, else a guess from its bytes.

use super::html::meta_charset;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252, X_USER_DEFINED};
use std::borrow::Cow;

/// How much is searched for a declaration, and how much a guess rests on.
const SAMPLE_BYTES: usize = 128 * 1024;
/// With fewer different bytes outside ASCII, the detector takes `£5` for the Polish `Ł5`.
const LEAST_BYTES_TO_DETECT: usize = 6;

pub fn decode(body: Vec<u8>, content_type: &str, is_html: bool) -> String {
    let encoding = from_transport(&body, content_type)
        .or_else(|| from_document(&body, is_html))
        .unwrap_or_else(|| guess(&body));
    match encoding.decode(&body).0 {
        Cow::Owned(mut text) => {
            text.shrink_to_fit();
            text
        }
        Cow::Borrowed(text) if text.len() < body.len() => text.to_owned(),
        // The bytes are the text already, so a large body needs no copy.
        Cow::Borrowed(_) => String::from_utf8(body).expect("the decoder found it valid"),
    }
}

/// UTF-16 is full of the zero bytes that mark other data as binary.
pub fn is_utf16(start: &[u8], content_type: &str) -> bool {
    from_transport(start, content_type).is_some_and(|found| found == UTF_16LE || found == UTF_16BE)
}

fn from_transport(body: &[u8], content_type: &str) -> Option<&'static Encoding> {
    if let Some((marked, _)) = Encoding::for_bom(body) {
        return Some(marked);
    }
    content_type.split([';', ',']).find_map(|parameter| {
        let (name, value) = parameter.split_once('=')?;
        by_label(value.trim().trim_matches(['"', '\'']))
            .filter(|_| name.trim().eq_ignore_ascii_case("charset"))
    })
}

fn from_document(body: &[u8], is_html: bool) -> Option<&'static Encoding> {
    let start = &body[..body.len().min(SAMPLE_BYTES)];
    let in_meta = if is_html { from_meta(start) } else { None };
    let declared = in_meta.or_else(|| from_xml_declaration(start))?;
    // A document that can be read as ASCII is not UTF-16, whatever it says.
    Some(if declared == X_USER_DEFINED { WINDOWS_1252 } else { declared.output_encoding() })
}

/// Only the parser knows whether a `<meta>` is inside a comment, a script or an attribute.
fn from_meta(start: &[u8]) -> Option<&'static Encoding> {
    if !start.windows(7).any(|word| word.eq_ignore_ascii_case(b"charset")) {
        return None;
    }
    meta_charset(&String::from_utf8_lossy(start), &by_label)
}

fn from_xml_declaration(start: &[u8]) -> Option<&'static Encoding> {
    let declaration = start.strip_prefix(b"<?xml")?.split(|byte| *byte == b'>').next()?;
    let (_, after_name) = str::from_utf8(declaration).ok()?.split_once("encoding")?;
    by_label(after_name.split(['"', '\'']).nth(1)?)
}

fn by_label(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
}

fn guess(body: &[u8]) -> &'static Encoding {
    if is_mostly_utf8(body) {
        return UTF_8;
    }
    // The detector weighs each letter by the ones before it, so it gets a little of the ASCII too.
    let rest = &body[Encoding::ascii_valid_up_to(body).saturating_sub(16)..];
    let sample = &rest[..rest.len().min(SAMPLE_BYTES)];
    if (0x80..=0xFF).filter(|byte| sample.contains(byte)).count() < LEAST_BYTES_TO_DETECT {
        return WINDOWS_1252;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, sample.len() == rest.len());
    detector.guess(None, Utf8Detection::Deny)
}

/// One stray byte should not garble all the rest. Other charsets seldom form valid UTF-8.
fn is_mostly_utf8(body: &[u8]) -> bool {
    if Encoding::utf8_valid_up_to(body) == body.len() {
        return true;
    }
    let (mut valid, mut invalid) = (0, 0);
    for chunk in body.utf8_chunks() {
        valid += chunk.valid().chars().filter(|character| !character.is_ascii()).count();
        if !chunk.invalid().is_empty() {
            invalid += 1;
        }
    }
    valid > 2 * invalid
}
