//! What a page holds besides its drawing: comments, links and the values of form fields.

use super::characters::text_string;
use hayro_interpret::hayro_syntax::object::{self, Array, Dict, Name};
use hayro_interpret::hayro_syntax::page::Page;
use std::collections::HashSet;

/// `shown` is the page's text, which need not be said again.
pub fn notes(page: &Page, shown: &str) -> Vec<String> {
    let Some(annotations) = page.raw().get::<Array>("Annots") else { return Vec::new() };
    let mut seen = HashSet::new();
    let notes = annotations.filter_iter::<Dict>().filter_map(|one| note(&one, shown));
    notes.filter(|note| seen.insert(note.clone())).collect()
}

fn note(annotation: &Dict, shown: &str) -> Option<String> {
    let is_new = |text: &String| !shown.contains(text.as_str());
    match annotation.get::<Name>("Subtype")?.as_str() {
        "Link" => {
            let address = text(&annotation.get::<Dict>("A")?, "URI").filter(is_new)?;
            Some(format!("[Link: {address}]"))
        }
        "Widget" => {
            let parent = annotation.get::<Dict>("Parent").unwrap_or_default();
            let field = if annotation.contains_key("T") { annotation } else { &parent };
            let state = || Some(field.get::<Name>("V")?.as_str().to_owned());
            let value = text(field, "V").or_else(state)?;
            let name = text(field, "TU").or_else(|| text(field, "T"))?;
            Some(format!("[Field {name}: {value}]"))
        }
        "Popup" => None,
        kind => {
            let author = text(annotation, "T").map(|name| format!(" by {name}"));
            let comment = text(annotation, "Contents")?;
            if kind == "FreeText" && !is_new(&comment) {
                return None;
            }
            Some(format!("[Comment{}: {comment}]", author.unwrap_or_default()))
        }
    }
}

fn text(dictionary: &Dict, key: &str) -> Option<String> {
    let text = text_string(&dictionary.get::<object::String>(key)?);
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
