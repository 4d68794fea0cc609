//! OpenDocument's texts and presentations, which share their paragraphs, lists and tables.

mod blocks;
mod inline;
mod styles;

pub use inline::comment;
pub use styles::Styles;

use crate::markdown::{Blocks, Change, Comment, Counter};
use crate::package::{ENCRYPTED, Package};
use crate::xml::{self, Element};
use combined_mcp_decoder::{Result, select_pages};
use std::collections::HashMap;

pub fn media_type(package: &Package) -> Result<String> {
    let manifest = package.optional_text(Some("META-INF/manifest.xml"))?;
    let manifest = xml::parse(&manifest)?;
    if manifest.find("encryption-data").is_some() {
        return Err(ENCRYPTED.to_owned());
    }
    let root = manifest.children().find(|entry| entry.is("full-path", "/"));
    match root.and_then(|entry| entry.get("media-type")) {
        Some(media_type) => Ok(media_type.into_owned()),
        None => Ok(package.text("mimetype")?.trim().to_owned()),
    }
}

pub fn text(package: &Package) -> Result<String> {
    let (content, shared) =
        (package.text("content.xml")?, package.optional_text(Some("styles.xml"))?);
    let (content, shared) = (xml::parse(&content)?, xml::parse(&shared)?);
    let body = content.at(&["body", "text"]).ok_or("the file is damaged: it has no text")?;
    let styles = Styles::new(&[shared.child("styles"), content.child("automatic-styles")]);
    let mut reader = Reader::new(package, &styles);
    for region in body.all("tracked-changes").flat_map(Element::children) {
        reader.changes.extend(region.get("id").map(|id| (id.into_owned(), region)));
    }
    let mut to = Blocks::default();
    reader.blocks(body, &mut to)?;

    // The two files have automatic styles of the same names.
    let styles = Styles::new(&[shared.child("styles"), shared.child("automatic-styles")]);
    let mut margins = Vec::new();
    for margin in shared.find_all("master-page").into_iter().flat_map(Element::children) {
        let kind = if margin.name().starts_with("header") { "Header" } else { "Footer" };
        if !margin.is("display", "false") {
            margins.push((kind, Reader::new(package, &styles).nested(margin)?));
        }
    }
    to.margins(margins);
    reader.write_notes(&mut to);
    Ok(to.finish())
}

pub fn slides(package: &Package, pages: Option<&str>) -> Result<String> {
    let (content, shared) =
        (package.text("content.xml")?, package.optional_text(Some("styles.xml"))?);
    let (content, shared) = (xml::parse(&content)?, xml::parse(&shared)?);
    let styles = Styles::new(&[shared.child("styles"), content.child("automatic-styles")]);
    let slides = content.find_all("page");
    let (mut reader, mut to) = (Reader::new(package, &styles), Blocks::default());
    for index in select_pages(pages, slides.len(), "slide")? {
        let slide = slides[index];
        to.slide(index + 1, slides.len(), styles.hides(slide));
        let mut shapes: Vec<&Element> = slide.children().collect();
        shapes.sort_by_key(|shape| (!shape.is("class", "title"), shape.name() == "notes"));
        for shape in shapes {
            match shape.name() {
                "notes" => {
                    let mut notes = Blocks::nested();
                    reader.blocks(shape, &mut notes)?;
                    to.speaker_notes(notes);
                }
                "annotation" => to.comment(&comment(shape)),
                _ => reader.block(shape, &mut to)?,
            }
        }
        reader.write_notes(&mut to);
    }
    Ok(to.finish())
}

pub struct Reader<'e> {
    package: &'e Package,
    styles: &'e Styles,
    /// The tracked changes by id, and the one whose text is going on.
    changes: HashMap<String, &'e Element<'e>>,
    change: Change,
    /// Each footnote's label and text.
    notes: Vec<(String, String)>,
    comments: Vec<Comment>,
    /// The names and places in `comments` of those whose text is still going on.
    quoting: Vec<(String, usize)>,
    headings: Counter,
    /// Where the last list of each style, and each list that has an id, has got to.
    lists: HashMap<String, Counter>,
}

impl<'e> Reader<'e> {
    pub fn new(package: &'e Package, styles: &'e Styles) -> Self {
        Self {
            package,
            styles,
            changes: HashMap::new(),
            change: Change::None,
            notes: Vec::new(),
            comments: Vec::new(),
            quoting: Vec::new(),
            headings: Counter::default(),
            lists: HashMap::new(),
        }
    }

    fn write_notes(&mut self, to: &mut Blocks) {
        self.quoting.clear();
        for (label, text) in self.notes.drain(..) {
            to.note(&label, &text);
        }
        for (index, comment) in self.comments.drain(..).enumerate() {
            to.note(&format!("c{}", index + 1), &comment.worded());
        }
    }
}
