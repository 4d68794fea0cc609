//! Documents as Markdown, and images at a size that clients accept. The host has them parsed by a
//! component that can reach nothing.

use crate::bindings::documents::combined_mcp::plugin::documents as host;
use crate::{Content, Result, bail, limits, media};
pub use host::{Selection, Source, read};

/// Models' APIs refuse a longer side once a conversation holds many images.
const MOST_SIDE: usize = 2000;
/// They also refuse more than 5 MB of base64.
const MOST_BYTES: u64 = 3_750_000;
/// No larger file is read to be scaled down.
pub const MOST_IMAGE_FILE_BYTES: u64 = 100 << 20;

/// An image as it is, or else scaled down and followed by a note that says so.
pub fn fitted_image(data: Vec<u8>) -> Result<Vec<Content>> {
    if data.len() as u64 > MOST_IMAGE_FILE_BYTES {
        bail!("the image has over {MOST_IMAGE_FILE_BYTES} bytes, too many to scale down");
    }
    let most_bytes = limits::get("image").unwrap_or(MOST_BYTES).min(MOST_BYTES);
    let side = imagesize::blob_size(&data).map_or(0, |size| size.width.max(size.height));
    match media::image(data)? {
        Content::Image(image) if side > MOST_SIDE || image.data.len() as u64 > most_bytes => {
            Ok(host::scale_image(&image.data, MOST_SIDE as u32, most_bytes as u32)?)
        }
        small => Ok(vec![small]),
    }
}

/// Whether a file that starts so is a PDF. Some programs put a few bytes before the header.
pub fn is_pdf(start: &[u8]) -> bool {
    start
        .strip_prefix("\u{FEFF}".as_bytes())
        .unwrap_or(start)
        .trim_ascii_start()
        .starts_with(b"%PDF-")
}
