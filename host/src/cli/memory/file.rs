//! The two forms of an export. Values stay JSON text all the way, so no number is rounded.
//!
//! The plain form is one object of keys and values. The full form, of `--all`, is a list of entries
//! that also says whose each key is: which plugin's, and which project's.

use super::PLUGIN;
use crate::store::{Item, ProjectId, Space};
use anyhow::{Context, Result, bail};
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::collections::HashSet;
use std::path::Path;

/// The first member of the full form. Its value is the form's version.
const FULL_MARKER: &str = "combined-mcp memory export --all";
const FULL_VERSION: &str = "1";

pub struct Export {
    pub is_full: bool,
    /// The plain form does not say whose they are.
    pub items: Vec<Item>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct FullEntry {
    /// None is the memory tools' own plugin.
    #[serde(skip_serializing_if = "Option::is_none")]
    plugin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    project: Option<String>,
    key: String,
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    value: Option<Box<RawValue>>,
    /// In place of a value that is not compact JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

fn even_null<'a, D: Deserializer<'a>>(from: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

impl Export {
    /// The keys of the plain form are given to `space`.
    pub fn read(file: &Path, space: &Space) -> Result<Self> {
        let text = std::fs::read_to_string(file)?;
        let Members(members) = serde_json::from_str(text.trim_start_matches('\u{FEFF}'))?;
        let member = |name| members.iter().find(|(key, _)| key == name).map(|(_, raw)| raw.get());
        let Some(version) = member(FULL_MARKER) else {
            let item = |(key, raw): (_, &RawValue)| Item {
                space: space.clone(),
                key,
                value: compact(raw.get()),
            };
            return Ok(Self { is_full: false, items: members.into_iter().map(item).collect() });
        };
        if version != FULL_VERSION {
            bail!("it has version {version}, from a newer combined-mcp");
        }
        let Some(entries) = member("entries").filter(|_| members.len() == 2) else {
            bail!("it must have {FULL_MARKER:?}, \"entries\" and nothing else");
        };
        Ok(Self { is_full: true, items: read_entries(entries)? })
    }

    pub fn to_json(&self) -> Result<String> {
        let mut lines = Vec::new();
        for Item { space, key, value } in &self.items {
            if self.is_full {
                let is_exact = as_json(value) == *value;
                lines.push(serde_json::to_string(&FullEntry {
                    plugin: (space.plugin() != PLUGIN).then(|| space.plugin().to_owned()),
                    project: space.project().map(|project| project.to_string()),
                    key: key.clone(),
                    value: is_exact.then(|| RawValue::from_string(value.clone())).transpose()?,
                    text: (!is_exact).then(|| value.clone()),
                })?);
            } else {
                lines.push(format!("{}: {}", serde_json::to_string(key)?, as_json(value)));
            }
        }
        let indented: Vec<_> = lines.into_iter().map(|line| format!("\n  {line}")).collect();
        let body = indented.join(",");
        if self.is_full {
            return Ok(format!("{{{FULL_MARKER:?}: {FULL_VERSION}, \"entries\": [{body}\n]}}\n"));
        }
        Ok(format!("{{{body}\n}}\n"))
    }
}

fn read_entries(json: &str) -> Result<Vec<Item>> {
    let (mut items, mut seen) = (Vec::new(), HashSet::new());
    for FullEntry { plugin, project, key, value, text } in serde_json::from_str::<Vec<_>>(json)? {
        let parse = |id: String| {
            ProjectId::parse(&id)
                .with_context(|| format!("{id:?} is neither a full path nor name:NAME"))
        };
        let plugin = plugin.as_deref().unwrap_or(PLUGIN);
        if plugin.is_empty() || plugin.contains('/') {
            bail!("{plugin:?} is not a plugin's name");
        }
        let space = Space::new(plugin, project.map(parse).transpose()?.as_ref());
        let value = match (value, text) {
            (Some(raw), None) => compact(raw.get()),
            (None, Some(text)) => text,
            _ => bail!("the key {key:?} must have either a value or a text"),
        };
        if !seen.insert((space.clone(), key.clone())) {
            bail!("the key {key:?} comes twice");
        }
        items.push(Item { space, key, value });
    }
    Ok(items)
}

/// A stored value as the plain form has it. A plugin that replaces the built-in may store any text.
pub fn as_json(stored: &str) -> String {
    match serde_json::from_str::<&RawValue>(stored) {
        Ok(raw) => compact(raw.get()),
        Err(_) => serde_json::Value::from(stored).to_string(),
    }
}

/// Without the file's own layout, which would otherwise reach the model.
fn compact(json: &str) -> String {
    let mut compact = String::with_capacity(json.len());
    let mut in_string = false;
    let mut letters = json.chars();
    while let Some(letter) = letters.next() {
        if in_string || !letter.is_ascii_whitespace() {
            compact.push(letter);
        }
        match letter {
            '"' => in_string = !in_string,
            '\\' => compact.extend(letters.next()),
            _ => {}
        }
    }
    compact
}

/// An object's members in order. A repeated key is an error, since one of its values would be lost.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("one JSON object of keys and values")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        let mut seen = HashSet::new();
        while let Some((key, value)) = map.next_entry::<String, _>()? {
            if !seen.insert(key.clone()) {
                return Err(M::Error::custom(format!("the key {key:?} comes twice")));
            }
            self.0.push((key, value));
        }
        Ok(self)
    }
}
