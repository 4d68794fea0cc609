//! Telling images and other binary data by their bytes. One invalid image block can make a model's
//! API refuse every later turn, so an image is checked to be whole before it is returned.

use crate::{Content, Media, Result, bail, limits};

/// How much of the data's start the functions here need.
pub const SAMPLE_BYTES: usize = 8192;

/// The type of an image that models accept.
pub fn image_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] if start.contains(&0) => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// The type of data that is not text.
pub fn binary_type(start: &[u8]) -> Option<&'static str> {
    let sample = &start[..start.len().min(SAMPLE_BYTES)];
    (sample.contains(&0) || sample.starts_with(b"%PDF-"))
        .then(|| infer::get(sample).map_or("application/octet-stream", |kind| kind.mime_type()))
}

/// Refuses an image of this size before it is read.
pub fn check_image_size(size: u64) -> Result<()> {
    match limits::get("image") {
        Some(limit) if size > limit => {
            bail!("the image has {size} bytes, over the limit of {limit} (server.limits.image)")
        }
        _ => Ok(()),
    }
}

pub fn image(data: Vec<u8>) -> Result<Content> {
    let Some(mime_type) = image_type(&data) else { bail!("not a PNG, JPEG, GIF or WebP image") };
    let whole = match mime_type {
        "image/png" => png_is_whole(&data),
        "image/jpeg" => jpeg_is_whole(&data),
        "image/gif" => gif_is_whole(&data),
        _ => webp_is_whole(&data),
    };
    if whole != Some(true) {
        bail!("the image ({mime_type}, {} bytes) is cut off or damaged", data.len());
    }
    Ok(Content::Image(Media { data, mime_type: mime_type.to_owned() }))
}

fn png_is_whole(data: &[u8]) -> Option<bool> {
    let mut rest = data.strip_prefix(b"\x89PNG\r\n\x1a\n")?;
    let mut has_pixels = false;
    loop {
        let (length, after) = rest.split_first_chunk()?;
        let length = (u32::from_be_bytes(*length) as usize).checked_add(4)?;
        let (chunk, after) = after.split_at_checked(length)?;
        let (checksum, after) = after.split_first_chunk()?;
        if crc32fast::hash(chunk) != u32::from_be_bytes(*checksum) {
            return Some(false);
        }
        has_pixels |= chunk.starts_with(b"IDAT");
        if chunk.starts_with(b"IEND") {
            return Some(has_pixels);
        }
        rest = after;
    }
}

/// Skips the header segments, since a thumbnail in one has an end marker of its own.
fn jpeg_is_whole(data: &[u8]) -> Option<bool> {
    let mut rest = &data[2..];
    loop {
        rest = match rest {
            [0xFF, 0xFF, ..] => &rest[1..],
            [0xFF, 0xDA, scan @ ..] => return Some(scan.windows(2).any(|two| two == [0xFF, 0xD9])),
            [0xFF, _, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..)?
            }
            _ => return None,
        };
    }
}

fn gif_is_whole(data: &[u8]) -> Option<bool> {
    let palette = |flags: u8| if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
    let mut at = 13 + palette(*data.get(10)?);
    let mut has_pixels = false;
    loop {
        match data.get(at)? {
            0x21 => at += 2,
            0x2C => (at, has_pixels) = (at + 11 + palette(*data.get(at + 9)?), true),
            end => return Some(*end == 0x3B && has_pixels),
        }
        while *data.get(at)? != 0 {
            at += 1 + usize::from(data[at]);
        }
        at += 1;
    }
}

fn webp_is_whole(data: &[u8]) -> Option<bool> {
    let size = u32::from_le_bytes(*data[4..].first_chunk()?) as usize;
    Some(data[12..].starts_with(b"VP8") && data.len() - 8 >= size)
}
