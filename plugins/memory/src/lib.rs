//! The memory tools: JSON values under keys, in the host's store. A key is the project's or shared.

use combined_mcp_sdk::project_store::{self as store, Entry, Scope};
use combined_mcp_sdk::{AnyJson, Result, bail, plugin, serde_json, tool};
use std::collections::BTreeSet;
use std::fmt::Write;
use std::num::NonZeroU64;

const MOST_RESULTS: u64 = 100_000;
const PREVIEW_BYTES: usize = 300;
/// Enough JSON for a preview, even if each of its bytes is written as an escape of six.
const PREVIEW_JSON_BYTES: u32 = 2048;
const LONGEST_ESCAPE: usize = r"\ud83e\udd80".len();
const PIECE_BYTES: usize = 16 << 10;

/// Remember a value under a key, for this project, across sessions. Replaces the key's old value.
#[tool(idempotent, short, drop_empty)]
fn store_value(
    key: String,
    /// Any JSON value
    value: AnyJson,
    /// For all projects
    shared: Option<bool>,
) -> Result<String> {
    if key.is_empty() {
        bail!("key is empty");
    }
    let scope = if shared == Some(true) { Scope::Shared } else { Scope::Project };
    let change = store::set(&key, value.text(), scope)?;
    let remark = match (change.scope, change.is_in_other_scope) {
        (Scope::Project, false) => "",
        (Scope::Project, true) => " for this project. Other projects still see the shared value.",
        (Scope::Shared, true) => {
            " as a shared key. This project has its own value, which hides it here."
        }
        (Scope::Shared, false) if scope == Scope::Project => {
            " as a shared key, since there is no project."
        }
        (Scope::Shared, false) => " as a shared key.",
    };
    Ok(format!("Stored {key}{remark}"))
}

/// Recall the value of a key: this project's, else the shared one.
#[tool(read_only)]
fn get_value(key: String) -> Result<String> {
    match store::get(&key)? {
        Some(entry) => Ok(shown(entry.value)),
        None => bail!("{}", missing(&key)?),
    }
}

/// Forget a key: this project's, else the shared one.
#[tool(idempotent, short, drop_empty)]
fn delete_value(
    key: String,
    /// Only the shared one
    shared: Option<bool>,
) -> Result<String> {
    let scope = (shared == Some(true)).then_some(Scope::Shared);
    let Some(change) = store::delete(&key, scope)? else {
        if scope.is_some() && store::get(&key)?.is_some() {
            bail!(
                "\"{key}\" is not shared. It is this project's own; leave out shared to delete it."
            );
        }
        bail!("{}", missing(&key)?);
    };
    let remark = match (change.scope, change.is_in_other_scope) {
        (Scope::Project, false) => "",
        (Scope::Project, true) => {
            " from this project, which now sees the shared value of that key."
        }
        (Scope::Shared, false) => " from the shared keys, for all projects.",
        (Scope::Shared, true) => " from the shared keys. This project's own value stays.",
    };
    Ok(format!("Deleted {key}{remark}"))
}

/// Search remembered keys and values by words, best first. Without a query, list the keys.
#[tool(read_only)]
fn search_values(
    query: Option<String>,
    /// Only keys that start so
    prefix: Option<String>,
    /// Default 20, or 200 keys
    limit: Option<NonZeroU64>,
) -> Result<String> {
    let prefix = prefix.unwrap_or_default();
    let query = query.filter(|query| !query.trim().is_empty());
    let default = if query.is_some() { 20 } else { 200 };
    let limit = limit.map_or(default, NonZeroU64::get).min(MOST_RESULTS) as u32;
    let lines: Vec<_> = match &query {
        Some(query) => {
            let found = store::search(query, &prefix, limit + 1, PREVIEW_JSON_BYTES)?;
            found.into_iter().map(preview).collect()
        }
        None => {
            let found = store::keys(&prefix, limit + 1)?;
            found.into_iter().map(|listed| marked(listed.key, listed.scope)).collect()
        }
    };
    if lines.is_empty() {
        return Ok(if query.is_some() { "No matches." } else { "No keys." }.to_owned());
    }
    let mut text = String::new();
    for line in lines.iter().take(limit as usize) {
        let _ = writeln!(text, "{}", line.replace('\n', "\\n"));
    }
    if lines.len() > limit as usize {
        let _ = writeln!(text, "[There are more than {limit}. Narrow the search or raise limit.]");
    }
    Ok(text)
}

/// A string reads better without quotes and escapes, unless it would pass for another value.
fn shown(json: String) -> String {
    match text_of_string(&json) {
        Some(text) if !text.is_empty() && serde_json::from_str::<AnyJson>(&text).is_err() => text,
        _ => json,
    }
}

/// Read in pieces, since the parser would hold a long string three times over as it grows.
fn text_of_string(json: &str) -> Option<String> {
    let mut rest = json.trim().strip_prefix('"')?.strip_suffix('"')?;
    let mut text = String::with_capacity(rest.len());
    while !rest.is_empty() {
        let is_clear_of_escapes = |end: &usize| {
            rest.is_char_boundary(*end)
                && !rest.as_bytes()[end - LONGEST_ESCAPE..*end].contains(&b'\\')
        };
        let end = (PIECE_BYTES..rest.len()).find(is_clear_of_escapes).unwrap_or(rest.len());
        text += &serde_json::from_str::<String>(&["\"", &rest[..end], "\""].concat()).ok()?;
        rest = &rest[end..];
    }
    Some(text)
}

fn marked(key: String, scope: Scope) -> String {
    match scope {
        Scope::Project => key,
        Scope::Shared => format!("{key} [shared]"),
    }
}

fn preview(entry: Entry) -> String {
    let value = start_of_cut_string(&entry.value).unwrap_or_else(|| shown(entry.value));
    let end = value.floor_char_boundary(PREVIEW_BYTES);
    let ellipsis = if end < value.len() { "…" } else { "" };
    format!("{}: {}{ellipsis}", marked(entry.key, entry.scope), &value[..end])
}

/// The text of a JSON string that has lost its end, perhaps in the middle of an escape.
fn start_of_cut_string(json: &str) -> Option<String> {
    if json.len() + size_of::<char>() <= PREVIEW_JSON_BYTES as usize {
        return None;
    }
    let mut ends = (json.len() - LONGEST_ESCAPE..=json.len()).rev();
    ends.find_map(|end| serde_json::from_str(&format!("{}\"", json.get(..end)?)).ok())
}

fn missing(key: &str) -> Result<String> {
    let keys = |prefix, limit| {
        store::keys(prefix, limit).map(|found| found.into_iter().map(|listed| listed.key))
    };
    // A small store is compared whole; a large one offers the keys that start alike.
    let mut candidates = BTreeSet::from_iter(keys("", 1000)?);
    let mut length = key.len().min(128);
    while length > 0 {
        candidates.extend(keys(&key[..key.floor_char_boundary(length)], 20)?);
        length = length * 3 / 4;
    }
    let folded = |key: &str| key.chars().take(100).collect::<String>().to_lowercase();
    let wanted = folded(key);
    let score = |candidate: String| {
        let name = folded(&candidate);
        let likeness = strsim::normalized_damerau_levenshtein(&wanted, &name);
        let bonus = if name.contains(&wanted) || wanted.contains(&name) { 0.5 } else { 0.0 };
        (likeness + bonus, candidate)
    };
    let mut near: Vec<_> =
        candidates.into_iter().map(score).filter(|(score, _)| *score >= 0.5).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    let names: Vec<_> = near.into_iter().take(5).map(|(_, key)| key).collect();
    if names.is_empty() {
        return Ok(format!("Nothing is stored under \"{key}\". searchValues lists the keys."));
    }
    Ok(format!("Nothing is stored under \"{key}\". Near it: {}", names.join(", ")))
}

plugin! {
    tools: [store_value, get_value, delete_value, search_values],
}
