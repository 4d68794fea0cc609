//! Writing JSON. Escaping text is most of the time of a large reply, and sonic-rs does it several
//! times faster than serde_json.

use serde::Serialize;
use sonic_rs::format::{CompactFormatter, Formatter};
use sonic_rs::writer::WriteExt;
use std::io;

const PIECE_BYTES: usize = 32 << 10;
/// As for `\u0000`.
const LONGEST_ESCAPE: usize = 6;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut serializer = sonic_rs::Serializer::with_formatter(Vec::with_capacity(256), InPieces);
    value.serialize(&mut serializer).expect("it is plain data");
    serializer.into_inner()
}

/// sonic-rs reserves room for the longest escape of every byte. For a long text that is more than
/// malloc keeps at hand, and each fresh page would cost a fault.
#[derive(Clone)]
struct InPieces;

impl Formatter for InPieces {
    fn write_string_fast<W: WriteExt + ?Sized>(
        &mut self,
        writer: &mut W,
        mut text: &str,
        is_quoted: bool,
    ) -> io::Result<()> {
        if text.len() <= PIECE_BYTES {
            return CompactFormatter.write_string_fast(writer, text, is_quoted);
        }
        writer.reserve_with(text.len() + text.len() / 8 + PIECE_BYTES * (LONGEST_ESCAPE + 1))?;
        let quote: &[u8] = if is_quoted { b"\"" } else { b"" };
        writer.write_all(quote)?;
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
            CompactFormatter.write_string_fast(writer, piece, false)?;
            text = rest;
        }
        writer.write_all(quote)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    proptest::proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn any_text_survives_encoding(
            text in "(?s)[\\x00-\\x7f]{0,70}.{0,70}",
            times in proptest::sample::select(&[1, 1, 1, 700][..]),
            number in -1e300..1e300,
        ) {
            let message = json!({"text": text.repeat(times), "number": number});
            let line = encode(&message);
            proptest::prop_assert!(!line.contains(&b'\n'));
            proptest::prop_assert_eq!(serde_json::from_slice::<Value>(&line).unwrap(), message);
        }
    }
}
