//! Encoding a picture for a client.

use crate::{Picture, Result};
pub use image::RgbaImage;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder};

const JPEG_QUALITY: u8 = 85;
/// A larger PNG is a photograph or a scan, which loses little as a JPEG.
const MOST_PNG_BYTES: usize = 1 << 20;
const LEAST_SIDE: u32 = 16;

pub struct Encoded {
    pub picture: Picture,
    pub width: u32,
    pub height: u32,
}

/// `draw` makes the picture with a given longest side, which shrinks until the result is small enough.
pub fn encode_within(
    mut side: u32,
    most_bytes: usize,
    is_photograph: bool,
    mut draw: impl FnMut(u32) -> Result<RgbaImage>,
) -> Result<Encoded> {
    loop {
        let pixels = draw(side)?;
        let lossless = if is_photograph { None } else { Some(png(&pixels)?) };
        let picture = match lossless {
            Some(picture) if picture.data.len() <= most_bytes.min(MOST_PNG_BYTES) => picture,
            _ => jpeg(&pixels)?,
        };
        if picture.data.len() <= most_bytes {
            return Ok(Encoded { picture, width: pixels.width(), height: pixels.height() });
        }
        let share = most_bytes as f64 / picture.data.len() as f64;
        side = (f64::from(side) * share.sqrt() * 0.9) as u32;
        if side < LEAST_SIDE {
            return Err(format!("no picture fits in {most_bytes} bytes (server.limits.image)"));
        }
    }
}

fn png(pixels: &RgbaImage) -> Result<Picture> {
    let mut data = Vec::new();
    PngEncoder::new_with_quality(&mut data, CompressionType::Fast, FilterType::Up)
        .write_image(pixels, pixels.width(), pixels.height(), ExtendedColorType::Rgba8)
        .map_err(|error| error.to_string())?;
    Ok(Picture { data, mime_type: "image/png".to_owned() })
}

fn jpeg(pixels: &RgbaImage) -> Result<Picture> {
    let on_white = |[red, green, blue, alpha]: [u8; 4]| {
        [red, green, blue]
            .map(|value| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8)
    };
    let opaque: Vec<[u8; 3]> = pixels.pixels().map(|pixel| on_white(pixel.0)).collect();
    let mut data = Vec::new();
    JpegEncoder::new_with_quality(&mut data, JPEG_QUALITY)
        .write_image(
            opaque.as_flattened(),
            pixels.width(),
            pixels.height(),
            ExtendedColorType::Rgb8,
        )
        .map_err(|error| error.to_string())?;
    Ok(Picture { data, mime_type: "image/jpeg".to_owned() })
}
