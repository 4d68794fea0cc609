//! The memory tools: JSON values under keys, in the host's store.

use combined_mcp_sdk::{AnyJson, Result, bail, plugin, serde_json, store, tool};
use std::collections::BTreeSet;
use std::fmt::Write;
use std::num::NonZeroU64;

const MOST_RESULTS: u64 = 100_000;
const PREVIEW_BYTES: usize = 300;

/// Remember a value under a key, across sessions. Replaces the key's old value.
#[tool(idempotent, short)]
fn store_value(
    key: String,
    /// Any JSON value
    value: AnyJson,
) -> Result<String> {
    if key.is_empty() {
        bail!("key is empty");
    }
    store::set(&key, value.text())?;
    Ok(format!("Stored {key}"))
}

/// Recall the value of a key.
#[tool(read_only)]
fn get_value(key: String) -> Result<String> {
    match store::get(&key)? {
        Some(json) => Ok(shown(json)),
        None => bail!("{}", missing(&key)?),
    }
}

/// Forget a key.
#[tool(idempotent, short)]
fn delete_value(key: String) -> Result<String> {
    if !store::delete(&key)? {
        bail!("{}", missing(&key)?);
    }
    Ok(format!("Deleted {key}"))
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
    let lines = match &query {
        Some(query) => store::search(query, &prefix, limit + 1)?.into_iter().map(preview).collect(),
        None => store::keys(&prefix, limit + 1)?,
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
    match serde_json::from_str::<String>(&json) {
        Ok(text) if !text.is_empty() && serde_json::from_str::<AnyJson>(&text).is_err() => text,
        _ => json,
    }
}

fn preview(item: store::Item) -> String {
    let value = shown(item.value);
    let end = value.floor_char_boundary(PREVIEW_BYTES);
    format!("{}: {}{}", item.key, &value[..end], if end < value.len() { "…" } else { "" })
}

fn missing(key: &str) -> Result<String> {
    // A small store is compared whole; a large one offers the keys that start alike.
    let mut candidates = BTreeSet::from_iter(store::keys("", 1000)?);
    let mut length = key.len().min(128);
    while length > 0 {
        candidates.extend(store::keys(&key[..key.floor_char_boundary(length)], 20)?);
        length = length * 3 / 4;
    }
    let folded = |key: &str| key.chars().take(100).collect::<String>().to_lowercase();
    let wanted = folded(key);
    let score = |candidate: String| {
        let name = folded(&candidate);
        let likeness = strsim::normalized_damerau_levenshtein(&wanted, &name);
        (
            likeness + if name.contains(&wanted) || wanted.contains(&name) { 0.5 } else { 0.0 },
            candidate,
        )
    };
    let mut near: Vec<_> =
        candidates.into_iter().map(score).filter(|(score, _)| *score >= 0.5).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    let names: Vec<_> = near.into_iter().take(5).map(|(_, key)| key).collect();
    Ok(match names.is_empty() {
        true => format!("Nothing is stored under \"{key}\". searchValues lists the keys."),
        false => format!("Nothing is stored under \"{key}\". Near it: {}", names.join(", ")),
    })
}

plugin! {
    tools: [store_value, get_value, delete_value, search_values],
}
