//! Passes a settings file through a filter, and writes what is left in the same format.

use super::filter::Filter;
use super::secrets::{has_url_password, may_hold_secret};
use crate::text::shell_quoted;
use serde_json::Value;

#[derive(Clone, Copy)]
pub enum Format {
    /// A `key=value` on each line.
    Assignments,
    /// A `key value` on each line.
    Words,
    /// Python's, with sections, and values that go on over indented lines.
    Ini,
    Toml,
    /// JSON too.
    Yaml,
    Xml,
    /// A shell script that is sourced.
    Script,
    /// A kind of file that has no place for credentials. It is kept whole, or not at all.
    Whole,
}

impl Format {
    /// None if the text cannot be parsed.
    pub fn filter(self, text: &str, filter: &mut Filter) -> Option<String> {
        let kept = match self {
            Self::Assignments => Some(lines(text, &['='], filter)),
            Self::Words => Some(lines(text, &[' ', '\t'], filter)),
            Self::Ini => Some(ini(text, filter)),
            Self::Toml => toml(text, filter),
            Self::Yaml => yaml(text, filter),
            Self::Xml => xml(text, filter),
            Self::Script => Some(script(text, filter)),
            Self::Whole if may_hold_secret(text) => None,
            Self::Whole => Some(text.to_owned()),
        };
        // A URL may also stand where no format expects a value.
        filter.is_harmless &= !has_url_password(text);
        kept.filter(|kept| !has_url_password(kept)).or_else(|| filter.withhold())
    }
}

fn is_comment(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().starts_with(['#', ';'])
}

fn unquoted(text: &str) -> &str {
    let within = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    within('"').or_else(|| within('\'')).unwrap_or(text)
}

fn lines(text: &str, separators: &[char], filter: &mut Filter) -> String {
    let mut kept = String::new();
    for line in text.replace("\\\n", "").lines().map(str::trim) {
        let comment_start =
            if is_comment(line) { Some(0) } else { line.find(" #").or(line.find(" ;")) };
        let (line, comment) = line.split_at(comment_start.unwrap_or(line.len()));
        filter.comment(comment);
        let Some((key, value)) = line.split_once(separators) else {
            filter.is_harmless &= line.is_empty();
            continue;
        };
        let given = unquoted(value.trim());
        if let Some(clean) = filter.setting(unquoted(key.trim()).trim_end_matches("[]"), given) {
            kept += &format!("{key}{}{}\n", separators[0], value.replacen(given, &clean, 1));
        }
    }
    kept
}

fn ini(text: &str, filter: &mut Filter) -> String {
    let mut entries: Vec<String> = Vec::new();
    let mut entry_indent = None;
    for line in text.lines() {
        let indent = line.len() - line.trim_start().len();
        if is_comment(line) {
            filter.comment(line);
        } else if let Some(entry) = entries.last_mut()
            && entry_indent.is_some_and(|above| indent > above)
        {
            entry.extend(["\n", line.trim()]);
        } else {
            let is_section = line.trim().starts_with('[');
            entry_indent = if is_section { None } else { Some(indent) };
            entries.push(line.trim().to_owned());
        }
    }
    let mut kept = String::new();
    for entry in entries {
        if entry.starts_with('[') {
            kept.extend(filter.command(&entry).map(|section| section + "\n"));
            continue;
        }
        let (key, value) = entry.split_once(['=', ':']).unwrap_or((&entry, ""));
        let values = value.trim().split('\n').map(|line| filter.setting(key.trim(), line));
        if let Some(values) = values.collect::<Option<Vec<_>>>() {
            kept += &format!("{} = {}\n", key.trim(), values.join("\n  "));
        }
    }
    kept
}

/// Whatever follows a `#` counts, so no comment is missed.
fn check_comments(text: &str, filter: &mut Filter) {
    for (_, comment) in text.lines().filter_map(|line| line.split_once('#')) {
        filter.comment(comment);
    }
}

fn toml(text: &str, filter: &mut Filter) -> Option<String> {
    check_comments(text, filter);
    match tree("", toml::from_str(text).ok()?, filter) {
        Some(kept) => toml::to_string(&kept).ok(),
        None => Some(String::new()),
    }
}

/// What it writes is JSON, which is YAML too.
fn yaml(text: &str, filter: &mut Filter) -> Option<String> {
    check_comments(text, filter);
    let kept = tree("", serde_saphyr::from_str(text).ok()?, filter);
    Some(kept.map_or_else(|| "{}\n".to_owned(), |kept| format!("{kept:#}\n")))
}

fn join_keys(outer: &str, inner: &str) -> String {
    if outer.is_empty() { inner.to_owned() } else { format!("{outer}.{inner}") }
}

fn tree(key: &str, value: Value, filter: &mut Filter) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Bool(_) | Value::Number(_) => filter.setting(key, &value.to_string()).map(|_| value),
        Value::String(text) => filter.setting(key, &text).map(Value::String),
        // A list of flags means something else without one of them.
        Value::Array(items) => {
            // The filter must see every item, even after one that it leaves out.
            let kept: Vec<_> = items.into_iter().map(|item| tree(key, item, filter)).collect();
            if filter.omits_lists {
                return None;
            }
            kept.into_iter().collect::<Option<_>>().map(Value::Array)
        }
        Value::Object(entries) => {
            let mut kept = serde_json::Map::new();
            for (name, value) in entries {
                if let Some(value) = tree(&join_keys(key, &name), value, filter) {
                    kept.insert(name, value);
                }
            }
            if kept.is_empty() { None } else { Some(Value::Object(kept)) }
        }
    }
}

fn xml(text: &str, filter: &mut Filter) -> Option<String> {
    let document = roxmltree::Document::parse(text).ok()?;
    for comment in document.descendants().filter(roxmltree::Node::is_comment) {
        filter.comment(comment.text().unwrap_or_default());
    }
    let root = document.root_element();
    Some(format!("<{0}>\n{1}</{0}>\n", root.tag_name().name(), elements("", root, filter)))
}

fn elements(outer_key: &str, parent: roxmltree::Node, filter: &mut Filter) -> String {
    let mut kept = String::new();
    for element in parent.children().filter(roxmltree::Node::is_element) {
        let name = element.tag_name().name();
        let key = join_keys(outer_key, name);
        let contents = match element.text().map(str::trim) {
            Some(text) if !text.is_empty() => {
                let text = filter.setting(&key, text).unwrap_or_default();
                text.replace('&', "&amp;").replace('<', "&lt;")
            }
            _ => elements(&key, element, filter),
        };
        if !contents.is_empty() {
            kept += &format!("<{name}>{contents}</{name}>\n");
        }
    }
    kept
}

/// A line that is left out becomes `:`, so that no block is empty. `command` keeps the shell alive
/// when the script sources a file that is out of reach.
fn script(text: &str, filter: &mut Filter) -> String {
    let mut kept = String::new();
    for line in text.replace("\\\n", "").lines().filter(|line| !is_comment(line)) {
        let words = line.split_whitespace();
        let mut assignments =
            words.filter_map(|word| word.split_once('=')).filter(|(name, _)| !name.is_empty());
        let is_known = assignments.all(|(name, value)| filter.setting(name, value).is_some());
        let line = filter.command(line).filter(|_| is_known);
        kept.extend([line.as_deref().unwrap_or(":"), "\n"]);
    }
    format!("command eval {} || true\n", shell_quoted(&kept))
}

#[cfg(test)]
mod tests {
    use super::super::filter::Keys;
    use super::*;

    #[test]
    fn a_password_counts_even_where_the_format_has_no_value() {
        let mut filter = Filter::new(&Keys::NONE, "/home".as_ref(), "/home".as_ref());
        Format::Script.filter("# https://user:password@example.com/\n", &mut filter);
        assert!(!filter.is_harmless);
    }
}
