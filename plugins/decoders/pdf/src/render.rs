//! Pages as pictures.

use combined_mcp_decoder::picture::{RgbaImage, encode_within};
use combined_mcp_decoder::{Part, Request, Result};
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::{PixmapSettings, RenderCache, RenderSettings};
use hayro_interpret::hayro_syntax::Pdf;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::{InterpreterCache, InterpreterSettings};

const MOST_PICTURES: usize = 5;
/// Small print can be read at this size, and models scale a larger picture down themselves.
const SIDE: u32 = 1600;

pub fn pictures(pdf: &Pdf, chosen: &[usize], request: &Request) -> Result<Vec<Part>> {
    if chosen.len() > MOST_PICTURES {
        let count = chosen.len();
        return Err(format!(
            "image shows up to {MOST_PICTURES} pages a call, and pages has {count}"
        ));
    }
    let (cache, most_bytes) = (RenderCache::new(), request.most_bytes as usize / chosen.len());
    let mut parts = Vec::new();
    for index in chosen {
        // Reading the page is quick, and stops at a bomb, which the renderer would not.
        crate::text::collect(&pdf.pages()[*index], index + 1, &InterpreterCache::new());
        let draw = |side| Ok(draw(&pdf.pages()[*index], side, &cache));
        let encoded = encode_within(SIDE.min(request.most_side), most_bytes, false, draw)?;
        parts.push(Part::Text(format!("Page {} of {}", index + 1, pdf.pages().len())));
        parts.push(Part::Picture(encoded.picture));
    }
    Ok(parts)
}

fn draw<'a>(page: &'a Page<'a>, side: u32, cache: &RenderCache<'a>) -> RgbaImage {
    let (width, height) = page.render_dimensions();
    let scale = side as f32 / width.max(height);
    // The renderer rounds down, and a sliver of a page must still have a pixel.
    let [x_scale, y_scale] = [width, height].map(|length| scale.max(1.5 / length));
    let pixmap = hayro::render(
        page,
        cache,
        &InterpreterSettings::default(),
        &RenderSettings::default(),
        &PixmapSettings { x_scale, y_scale, bg_color: WHITE },
    );
    let (width, height) = (pixmap.width().into(), pixmap.height().into());
    RgbaImage::from_raw(width, height, pixmap.data_as_u8_slice().to_vec())
        .expect("the size is right")
}
