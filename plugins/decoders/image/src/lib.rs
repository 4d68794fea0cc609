//! Scales an image down to what clients accept.

use combined_mcp_decoder::picture::{RgbaImage, encode_within};
use combined_mcp_decoder::{Guest, Part, Request, Result, export_decoder};
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x2, U8x3, U8x4};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};
use std::io::Cursor;

/// These take in a photograph of 108 megapixels, and keep a bomb from taking more than moments.
const MOST_DECODED_BYTES: u64 = 330_000_000;
const MOST_PIXELS: u64 = 110_000_000;
const MOST_SOURCE_SIDE: u32 = 200_000;
const TOO_LARGE: &str = "the image has too many pixels to be scaled down";

struct Decoder;
export_decoder!(Decoder);

impl Guest for Decoder {
    fn decode(bytes: Vec<u8>, request: Request) -> Result<Vec<Part>> {
        let source = Source::decode(&bytes)?;
        let side = request.most_side.min(source.width.max(source.height));
        let draw = |side| source.scaled(side);
        let scaled = encode_within(side, request.most_bytes as usize, source.is_photograph, draw)?;
        let (width, height) = source.upright_size();
        let note = format!(
            "[Scaled down from {width}x{height} pixels ({} bytes) to {}x{} ({} bytes).]",
            bytes.len(),
            scaled.width,
            scaled.height,
            scaled.picture.data.len()
        );
        Ok(vec![Part::Picture(scaled.picture), Part::Text(note)])
    }
}

struct Source {
    width: u32,
    height: u32,
    channels: usize,
    /// One byte for each channel of each pixel.
    samples: Vec<u8>,
    orientation: Orientation,
    is_photograph: bool,
}

impl Source {
    fn decode(bytes: &[u8]) -> Result<Self> {
        let damaged = |error: ImageError| match error {
            ImageError::Limits(_) => TOO_LARGE.to_owned(),
            _ => format!("the image is cut off or damaged: {error}"),
        };
        let format = image::guess_format(bytes).map_err(damaged)?;
        let reader = ImageReader::with_format(Cursor::new(bytes), format);
        let mut decoder = reader.into_decoder().map_err(damaged)?;
        let (width, height) = decoder.dimensions();
        if decoder.total_bytes() > MOST_DECODED_BYTES
            || u64::from(width) * u64::from(height) > MOST_PIXELS
            || width.max(height) > MOST_SOURCE_SIDE
        {
            return Err(format!("{TOO_LARGE}: {width}x{height}"));
        }
        let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
        let color = decoder.color_type();
        let mut samples = vec![0; decoder.total_bytes() as usize];
        decoder.read_image(&mut samples).map_err(damaged)?;
        if color.bytes_per_pixel() > color.channel_count() {
            keep_high_bytes(&mut samples);
        }
        let (channels, is_photograph) = (color.channel_count().into(), format == ImageFormat::Jpeg);
        Ok(Self { width, height, channels, samples, orientation, is_photograph })
    }

    fn upright_size(&self) -> (u32, u32) {
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        match self.orientation {
            Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => (self.height, self.width),
            _ => (self.width, self.height),
        }
    }

    fn scaled(&self, side: u32) -> Result<RgbaImage> {
        let scale = f64::from(side) / f64::from(self.width.max(self.height));
        let [width, height] =
            [self.width, self.height].map(|old| (f64::from(old) * scale).round().max(1.0) as u32);
        let samples = match self.channels {
            1 => self.resized::<U8>(width, height),
            2 => self.resized::<U8x2>(width, height),
            3 => self.resized::<U8x3>(width, height),
            _ => self.resized::<U8x4>(width, height),
        }?;
        let rgba = samples.chunks_exact(self.channels).flat_map(|pixel| match *pixel {
            [grey] => [grey, grey, grey, 255],
            [grey, alpha] => [grey, grey, grey, alpha],
            [red, green, blue] => [red, green, blue, 255],
            _ => [pixel[0], pixel[1], pixel[2], pixel[3]],
        });
        let pixels = RgbaImage::from_raw(width, height, rgba.collect()).expect("the size is right");
        let mut turned = DynamicImage::ImageRgba8(pixels);
        turned.apply_orientation(self.orientation);
        let DynamicImage::ImageRgba8(pixels) = turned else {
            unreachable!("turning keeps the type")
        };
        Ok(pixels)
    }

    fn resized<Pixel: PixelTrait>(&self, width: u32, height: u32) -> Result<Vec<u8>> {
        let mut samples = vec![0; (width * height) as usize * self.channels];
        let from = TypedImageRef::<Pixel>::from_buffer(self.width, self.height, &self.samples);
        let from = from.map_err(|error| error.to_string())?;
        let to = TypedImage::<Pixel>::from_buffer(width, height, &mut samples);
        let mut to = to.map_err(|error| error.to_string())?;
        // Weighing by alpha would take a second copy of the whole image.
        let options = ResizeOptions::new()
            .resize_alg(ResizeAlg::Convolution(FilterType::Hamming))
            .use_alpha(false);
        Resizer::new().resize_typed(&from, &mut to, &options).map_err(|error| error.to_string())?;
        Ok(samples)
    }
}

/// Makes samples of 16 bits, which are little-endian here, into samples of 8.
fn keep_high_bytes(samples: &mut Vec<u8>) {
    let count = samples.len() / 2;
    for index in 0..count {
        samples[index] = samples[2 * index + 1];
    }
    samples.truncate(count);
}
