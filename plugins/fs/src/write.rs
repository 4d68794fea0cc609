//! `writeFile`.

use crate::encoding::Storage;
use crate::endings::Endings;
use crate::sample::Sample;
use crate::{counted, near};
use combined_mcp_sdk::{Result, bail, files, tool};

/// Create or replace a file, with its parent folders. To change part of one, use editFile.
#[tool(short, drop_empty, paths(write(path)))]
pub fn write_file(
    path: String,
    content: String,
    append: bool,
    /// Default: UTF-8, or as the file's byte order mark says
    encoding: Option<String>,
) -> Result<String> {
    if path.ends_with('/') {
        bail!("path: {path} names a folder");
    }
    let file = files::lock(&path)?;
    let mut old = Sample::of(&path)?;
    let twin = if old.is_none() { near::note_on_twin(&path) } else { String::new() };
    let head = old.as_ref().map_or(&[][..], |old| &old.head);
    // Reading hides the mark, so writing keeps it, unless the caller replaces the encoding too.
    let keeps_mark = append || encoding.is_none();
    let storage = Storage::of(if keeps_mark { head } else { &[] }, encoding.as_deref())?;
    let text = match content.strip_prefix('\u{FEFF}') {
        Some(unmarked) if !storage.mark.is_empty() => unmarked,
        _ => &content,
    };
    let (verb, size, notes) = match &mut old {
        Some(old) if append => {
            if !text.is_ascii() && encoding.is_none() && storage.is_utf8() && !old.end_is_utf8()? {
                bail!("{}", crate::encoding::needs_naming(&path));
            }
            let (text, notes) = in_style_of(old, &storage, text)?;
            let bytes = storage.encode(text.as_bytes())?;
            file.append(&bytes)?;
            ("Appended to", bytes.len(), notes)
        }
        None if append => {
            let bytes = storage.encode(text.as_bytes())?;
            file.append(&bytes)?;
            ("Appended to", bytes.len(), Vec::new())
        }
        _ => {
            let bytes = storage.file(text.as_bytes())?;
            file.replace(&bytes)?;
            match &old {
                Some(old) => ("Replaced", bytes.len(), differences(old, &storage, text)?),
                None => ("Created", bytes.len(), Vec::new()),
            }
        }
    };
    let notes: String = notes.iter().map(|note| format!("\n{note}")).collect();
    Ok(format!("{verb} {path} ({}){notes}{twin}", counted(size, "byte")))
}

/// `text` with the line endings of the file's last line, and a note if that changes it.
fn in_style_of(old: &mut Sample, storage: &Storage, text: &str) -> Result<(String, Vec<String>)> {
    let is_binary = !storage.is_utf16() && old.is_binary();
    if is_binary || !text.contains('\n') {
        return Ok((text.to_owned(), Vec::new()));
    }
    let (Some(endings), ends_in_return) = old.ending(storage)? else {
        return Ok((text.to_owned(), Vec::new()));
    };
    let styled = match text.strip_prefix('\n') {
        Some(rest) if ends_in_return => format!("\n{}", endings.apply(rest)),
        _ => endings.apply(text).into_owned(),
    };
    let note = format!("The new lines end in {}, as the file's do.", endings.name());
    let notes = if styled == text { Vec::new() } else { vec![note] };
    Ok((styled, notes))
}

/// How the way that the file is stored has changed, or differs from the text as it was given.
fn differences(old: &Sample, storage: &Storage, text: &str) -> Result<Vec<String>> {
    let (was, mut notes) = (Storage::of(&old.head, None)?, Vec::new());
    if !was.is_utf16() && old.is_binary() {
        return Ok(notes);
    }
    let old_endings = Endings::of(&was.decode(&old.head));
    if let (Some(old), Some(new)) = (old_endings, Endings::of(text.as_bytes()))
        && old != new
    {
        notes.push(format!("Its line endings were {} and are now {}.", old.name(), new.name()));
    }
    let (old_name, new_name) = (was.name(), storage.name());
    let has_mark = !storage.mark.is_empty() || text.starts_with('\u{FEFF}');
    if !storage.mark.is_empty() {
        notes.push(format!("It is still {new_name} with a byte order mark."));
    } else if !was.mark.is_empty() && (!has_mark || old_name != new_name) {
        let mark = if has_mark { "with" } else { "without" };
        notes.push(format!(
            "It was {old_name} with a byte order mark, and is now {new_name} {mark} one."
        ));
    } else if was.mark.is_empty() && has_mark {
        notes.push("It now has a byte order mark.".to_owned());
    } else if old.head_is_other_text() && storage.is_utf8() && was.is_utf8() {
        notes.push("It was not UTF-8, and now is.".to_owned());
    } else if !storage.is_utf8()
        && was.mark.is_empty()
        && !old.head_is_other_text()
        && !old.head.is_ascii()
    {
        notes.push(format!("It was UTF-8, and is now {new_name}."));
    }
    Ok(notes)
}
