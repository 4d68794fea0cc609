//! Changing the config file, and keeping the rest of it as the user wrote it.

use super::file::{DEFAULTS_TOML, File};
use super::own_secret::without_secrets;
use super::table::SHELL;
use crate::paths;
use crate::private_files::{create_private_folder, write_private_file, write_with_permissions};
use anyhow::{Context, Result};
use std::path::Path;
use toml_edit::{Array, DocumentMut, InlineTable, Item, RawString, TableLike, Value};

/// Applies `change` under a lock, so that two edits at once both land. The file is replaced only if
/// the result is a valid config.
pub fn edit<T>(path: &Path, change: impl FnOnce(&mut DocumentMut) -> Result<T>) -> Result<T> {
    let cannot_write = || format!("cannot write {}", path.display());
    let real = paths::resolve(path, true).with_context(cannot_write)?.real;
    // The file is replaced each time, so the lock is on its folder.
    let folder = real.parent().with_context(cannot_write)?;
    create_private_folder(folder).with_context(cannot_write)?;
    let lock = std::fs::File::open(folder).with_context(cannot_write)?;
    lock.lock().with_context(cannot_write)?;

    let old = File::read_text(path)?.unwrap_or_default();
    let parsed = old.trim_start_matches('\u{FEFF}').parse::<DocumentMut>();
    let mut document =
        parsed.map_err(|error| anyhow::anyhow!(without_secrets(&error.to_string())))?;
    let before = document.to_string();
    let result = change(&mut document)?;
    if document.to_string() == before {
        return Ok(result);
    }
    let new = with_line_endings_of(&old, &document.to_string());
    File::parse(&new).context("nothing was changed, since the config would not be valid")?;
    match real.metadata() {
        Ok(found) => write_with_permissions(&real, new.as_bytes(), found.permissions()),
        Err(_) => write_private_file(&real, new.as_bytes()),
    }
    .with_context(cannot_write)?;
    Ok(result)
}

/// toml_edit drops carriage returns and the byte order mark. Each line gets back its own ending, or
/// that of the line which stood in its place.
fn with_line_endings_of(old: &str, new: &str) -> String {
    let unmarked = old.trim_start_matches('\u{FEFF}');
    let mut text = old[..old.len() - unmarked.len()].to_owned();
    let old: Vec<_> = unmarked.split_inclusive('\n').filter(|line| line.ends_with('\n')).collect();
    for (index, line) in new.lines().enumerate() {
        let in_its_place = old.get(index).or(old.last());
        let is_same = |old: &&&str| old.trim_end_matches(['\r', '\n']) == line;
        let model = in_its_place.into_iter().chain(&old).find(is_same).or(in_its_place);
        text += line;
        text += if model.is_some_and(|model| model.ends_with("\r\n")) { "\r\n" } else { "\n" };
    }
    text
}

/// The keys that lead to a family's table, in a project's section or at the top level.
pub fn table_path<'a>(section: Option<&'a str>, family: &'a str) -> Vec<&'a str> {
    let mut path = section_path(section);
    if family != SHELL {
        path.push("plugins");
    }
    path.push(family);
    path
}

/// The same for a hosted server.
pub fn server_table_path<'a>(section: Option<&'a str>, name: &'a str) -> Vec<&'a str> {
    [section_path(section), vec!["servers", name]].concat()
}

fn section_path(section: Option<&str>) -> Vec<&str> {
    section.map_or_else(Vec::new, |section| vec!["projects", section])
}

pub fn item_at<'a>(document: &'a DocumentMut, path: &[&str]) -> Option<&'a Item> {
    path.iter().try_fold(document.as_item(), |item, key| item.get(key))
}

/// What a family has under a key when the config does not set it.
pub fn default_item(family: &str, key: &str) -> Option<Item> {
    let defaults: DocumentMut = DEFAULTS_TOML.parse().expect("defaults.toml is TOML");
    item_at(&defaults, &table_path(None, family))?.get(key).cloned()
}

/// Makes the tables that are missing, in the style of the one around them.
pub fn table_at<'a>(document: &'a mut DocumentMut, path: &[&str]) -> Result<&'a mut dyn TableLike> {
    // Comments at the end of the file stay above what is added.
    let is_new = item_at(document, path).is_none();
    let closing = document.trailing().as_str().unwrap_or_default().to_owned();
    let moves_closing = is_new && !closing.trim().is_empty();
    let mut item = document.as_item_mut();
    let mut has_moved_closing = false;
    for (depth, key) in path.iter().enumerate() {
        let empty = match &*item {
            Item::Table(outer) => {
                let mut table = toml_edit::Table::new();
                table.set_implicit(true);
                table.set_dotted(outer.is_dotted());
                if moves_closing && depth + 1 == path.len() && !outer.is_dotted() {
                    table.decor_mut().set_prefix(format!("{}\n\n", closing.trim_end()));
                    table.set_position(Some(isize::MAX));
                    has_moved_closing = true;
                }
                Item::Table(table)
            }
            _ => toml_edit::value(InlineTable::new()),
        };
        let outer = item.as_table_like_mut().with_context(|| format!("{key} is not in a table"))?;
        item = outer.entry(key).or_insert(empty);
    }
    if has_moved_closing {
        document.set_trailing("");
    }
    let item = path.iter().fold(document.as_item_mut(), |item, key| &mut item[key]);
    item.as_table_like_mut().with_context(|| format!("{} is not a table", path.join(".")))
}

/// Sets a key, and keeps the comments around its old value.
pub fn set_value(table: &mut dyn TableLike, key: &str, mut value: Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, Item::Value(value))),
    }
}

/// The white space and the comments beside a key, a value or a header.
fn raw(text: Option<&RawString>) -> String {
    text.and_then(RawString::as_str).unwrap_or_default().to_owned()
}

/// Whether removing a key would take a comment with it.
pub fn has_comment(table: &dyn TableLike, key: &str) -> bool {
    let before = table.key(key).and_then(|key| key.leaf_decor().prefix()?.as_str());
    let value = table.get(key).map(Item::to_string).unwrap_or_default();
    before.is_some_and(|before| before.contains('#')) || value.contains('#')
}

/// Adds to a list, on a line of its own if the list has one item a line.
pub fn push_item(list: &mut Array, text: &str) {
    let prefix = list.iter().last().and_then(|last| last.decor().prefix()?.as_str());
    let Some((_, indent)) = prefix.and_then(|prefix| prefix.rsplit_once('\n')) else {
        list.push(text);
        return;
    };
    let indent = indent.to_owned();
    // What follows the last item is the list's trailing text or, without a comma, that item's suffix.
    let mut after = String::new();
    if let Some(last) = list.iter_mut().last() {
        after += &raw(last.decor().suffix());
        last.decor_mut().set_suffix("");
    }
    after += list.trailing().as_str().unwrap_or_default();
    let (comment, closing) = after.rsplit_once('\n').unwrap_or(("", &after));
    list.push_formatted(Value::from(text).decorated(format!("{comment}\n{indent}"), ""));
    list.set_trailing(format!("\n{closing}"));
    list.set_trailing_comma(true);
}

/// Removes from a list, and hands the comments before the item to what follows it.
pub fn remove_item(list: &mut Array, index: usize) {
    let removed = list.remove(index);

    let before = raw(removed.decor().prefix());
    let comments = before.rsplit_once('\n').map_or("", |(comments, _)| comments);
    let after = raw(removed.decor().suffix());
    match list.get_mut(index) {
        Some(next) => {
            let own = raw(next.decor().prefix());
            if !own.contains('\n') {
                next.decor_mut().set_prefix(before);
            } else if before.contains('\n') {
                next.decor_mut().set_prefix(format!("{comments}{own}"));
            }
        }
        None => {
            let mut trailing = format!("{comments}{after}{}", raw(Some(list.trailing())));
            // A comment must not swallow the closing bracket.
            if trailing.rsplit('\n').next().is_some_and(|line| line.contains('#')) {
                trailing.push('\n');
            }
            list.set_trailing(trailing);
        }
    }
}

/// Removes a table with all in it. The comments above it may be about more than it, so they stay.
pub fn remove_table(document: &mut DocumentMut, path: &[&str]) -> Result<()> {
    let Some((key, outer)) = path.split_last() else { return Ok(()) };
    let around = table_at(document, outer)?;
    let before_key = around.key(key).and_then(|key| key.leaf_decor().prefix().cloned());
    let removed = around.remove(key).and_then(|item| item.into_table().ok()).unwrap_or_default();
    let above = [removed.decor().prefix(), before_key.as_ref()].into_iter().flatten();
    let comments: String = above.filter_map(|text| text.as_str()).collect();
    remove_if_empty(document, outer);
    if !comments.contains('#') {
        return Ok(());
    }
    let next =
        removed.position().and_then(|position| next_table(document.as_table_mut(), position));
    match next {
        Some(next) => {
            let joined = comments + &raw(next.decor().prefix());
            next.decor_mut().set_prefix(joined);
        }
        None => {
            let own = document.trailing().as_str().unwrap_or_default();
            document.set_trailing(format!("{comments}{own}"));
        }
    }
    Ok(())
}

/// The table whose header comes first after a position in the file.
fn next_table(table: &mut toml_edit::Table, after: isize) -> Option<&mut toml_edit::Table> {
    if !table.is_implicit() && table.position().is_some_and(|position| position > after) {
        return Some(table);
    }
    let inner = table.iter_mut().filter_map(|(_, item)| item.as_table_mut());
    inner.filter_map(|inner| next_table(inner, after)).min_by_key(|found| found.position())
}

/// Removes a table that has become empty, and the empty ones around it, unless they have comments.
pub fn remove_if_empty(document: &mut DocumentMut, path: &[&str]) {
    for length in (1..=path.len()).rev() {
        let (key, outer) = (path[length - 1], &path[..length - 1]);
        let Some(item) = item_at(document, &path[..length]) else { continue };
        let has_comment = item.as_table().is_some_and(|table| {
            [table.decor().prefix(), table.decor().suffix()]
                .into_iter()
                .any(|text| raw(text).contains('#'))
        });
        if has_comment || !item.as_table_like().is_some_and(TableLike::is_empty) {
            return;
        }
        let outer = outer.iter().fold(document.as_item_mut(), |item, key| &mut item[key]);
        if let Some(outer) = outer.as_table_like_mut() {
            outer.remove(key);
        }
    }
}
