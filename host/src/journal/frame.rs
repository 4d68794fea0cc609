//! How a value lies in the history's files: its length, its CRC-32, and the value in postcard's
//! encoding. So whatever a crash has torn or zeroed is never believed.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::Read;

const HEADER_BYTES: usize = 8;

pub fn append(value: &impl Serialize, bytes: &mut Vec<u8>) {
    let start = bytes.len();
    bytes.resize(start + HEADER_BYTES, 0);
    *bytes = postcard::to_extend(value, std::mem::take(bytes)).expect("a vector has room");
    let (header, body) = bytes[start..].split_at_mut(HEADER_BYTES);
    header[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
    header[4..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    append(value, &mut bytes);
    bytes
}

/// The next value and how many bytes it took, unless it is missing or damaged.
pub fn read<T: DeserializeOwned>(mut from: impl Read) -> Option<(T, u64)> {
    let mut header = [[0; 4]; 2];
    from.read_exact(header.as_flattened_mut()).ok()?;
    let [length, checksum] = header.map(u32::from_le_bytes);
    let mut body = Vec::with_capacity((length as usize).min(1 << 16));
    from.take(length.into()).read_to_end(&mut body).ok()?;
    if body.is_empty() || body.len() != length as usize || crc32fast::hash(&body) != checksum {
        return None;
    }
    Some((postcard::from_bytes(&body).ok()?, (HEADER_BYTES + body.len()) as u64))
}

pub fn decode<T: DeserializeOwned>(from: impl Read) -> Option<T> {
    read(from).map(|(value, _)| value)
}
