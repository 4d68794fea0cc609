//! A page's text in reading order: glyphs make words, words make rows, and rows are split into columns.

mod annotations;
mod characters;
mod collect;
mod columns;
mod rows;
mod side;
mod table;
mod vertical;
mod write;

use collect::{Collector, Drawn};
use combined_mcp_decoder::MOST_TEXT_BYTES;
use hayro_interpret::hayro_syntax::Pdf;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::Rect;
use hayro_interpret::{
    Context, InterpreterCache, InterpreterSettings, TransformExt, interpret_page,
};
use std::fmt::Write;

/// Of drawing instructions. A detailed map has a few tens of megabytes.
const MOST_PAGE_BYTES: usize = 64 << 20;

pub fn write_pages(text: &mut String, pdf: &Pdf, chosen: &[usize], is_fetched: bool) {
    let cache = InterpreterCache::new();
    for index in chosen {
        let number = index + 1;
        if text.len() > MOST_TEXT_BYTES {
            let _ = writeln!(text, "[Too long for one call. The rest starts at page {number}.]");
            break;
        }
        let _ = writeln!(text, "## Page {number} of {}\n", pdf.pages().len());
        let see_image = if is_fetched {
            format!("To see it, end the URL with #page={number}&image")
        } else {
            format!("To see it, set image: true and pages: \"{number}\".")
        };
        let page = &pdf.pages()[*index];
        write_page(text, page, collect(page, number, &cache), &see_image);
    }
    text.pop();
}

/// Gives up on a page that asks for work without end.
pub fn collect<'a>(page: &Page<'a>, number: usize, cache: &InterpreterCache<'a>) -> Drawn {
    let (width, height) = page.render_dimensions();
    let area = Rect::new(0.0, 0.0, width.into(), height.into());
    let upright = page.initial_transform(true).to_kurbo();
    let mut context =
        Context::new(upright, area, cache, page.xref(), InterpreterSettings::default());
    let mut collector = Collector::new(area, number);
    if page.page_stream().is_some_and(|contents| contents.len() > MOST_PAGE_BYTES) {
        collector.give_up();
    }
    interpret_page(page, &mut context, &mut collector);
    collector.finish()
}

fn write_page(text: &mut String, page: &Page, drawn: Drawn, see_image: &str) {
    let start = text.len();
    for layer in drawn.layers {
        for block in columns::blocks(layer, &drawn.text) {
            write::write_block(text, &block, &drawn.text);
        }
    }
    if text.len() == start {
        let _ =
            writeln!(text, "[This page has no text; it may be a scan or a figure. {see_image}]\n");
    } else if drawn.unknown_glyphs * 10 > drawn.glyphs {
        let _ = writeln!(text, "[A font here does not say which letters it draws. {see_image}]\n");
    } else if drawn.is_mostly_picture {
        let _ = writeln!(text, "[Most of this page is a picture. {see_image}]\n");
    }
    let notes = annotations::notes(page, &text[start..]);
    if !notes.is_empty() {
        let _ = writeln!(text, "{}\n", notes.join("\n"));
    }
}
