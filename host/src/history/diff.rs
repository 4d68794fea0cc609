//! One step's diff.

use super::summary::{Effect, effects};
use super::{History, Reach};
use crate::journal::git::Role;
use crate::journal::{Change, Contents, Entry, Kind, Stamp};
use crate::text::printable;
use anyhow::Result;
use similar::TextDiff;
use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MOST_FILE_BYTES: u64 = 4 << 20;
/// Past this much, files are only named.
const MOST_DIFF_BYTES: usize = 4 << 20;
/// After this the diff of one file is still right, but no longer the shortest.
const SEARCH_TIME: Duration = Duration::from_millis(500);

impl History {
    pub fn diff(&self, reach: &Reach, number: u64, within: Option<PathBuf>) -> Result<String> {
        let mut timeline = self.timeline()?;
        let step = timeline.numbered(number, reach)?;
        let (changes, contents) = (reach.visible(&step, within.as_slice()), &timeline.contents);
        let summary = self.summary(&step, &changes, contents);
        let mut text = format!("{}\n    {summary}\n", timeline.headline(&step, reach));
        for (change, effect) in effects(&changes, contents) {
            let name = self.name_of(change);
            let verb = match effect {
                Effect::Added => "added".to_owned(),
                Effect::Deleted => "deleted".to_owned(),
                Effect::MovedFrom(from) => format!("moved {} ->", self.shown(from)),
                Effect::Changed => "changed".to_owned(),
                Effect::Git(Role::Ref | Role::Index | Role::Other) => "git:".to_owned(),
                Effect::Git(_) => continue,
            };
            let is_readable = reach.may_read_contents(change.path());
            let details = if is_readable { details(change) } else { String::new() };
            writeln!(text, "{verb} {name}{details}")?;
            let has_lines = matches!(effect, Effect::Added | Effect::Deleted | Effect::Changed);
            if has_lines && is_readable && text.len() < MOST_DIFF_BYTES {
                text += &self.lines(change, contents).unwrap_or_else(|why| format!("[{why}]\n"));
            }
        }
        if text.len() >= MOST_DIFF_BYTES {
            text += "[The later files are only named. Ask for one by its path.]\n";
        }
        Ok(text)
    }

    fn lines(&self, change: &Change, contents: &Contents) -> Result<String, String> {
        let [old, new] =
            [&change.before, &change.after].map(|entry| entry.as_ref().and_then(Entry::file));
        if old.zip(new).is_some_and(|(old, new)| contents.are_same(old, new)) {
            return Ok(String::new());
        }
        if let Some((old, new)) = old.zip(new)
            && contents.starts_with(new.stamp, old.stamp)
        {
            return Err(format!("{} bytes appended", new.stamp.size - old.stamp.size));
        }
        let text = |stamp: Option<Stamp>| {
            stamp.map_or(Ok(String::new()), |stamp| self.text(change.path(), stamp, contents))
        };
        let (old_text, new_text) =
            (text(old.map(|file| file.stamp))?, text(new.map(|file| file.stamp))?);
        let name = |is_there: bool, side| {
            if is_there {
                format!("{side}/{}", self.shown(change.path()).trim_start_matches('/'))
            } else {
                "/dev/null".to_owned()
            }
        };
        let diff = TextDiff::configure().timeout(SEARCH_TIME).diff_lines(&old_text, &new_text);
        Ok(diff
            .unified_diff()
            .header(&name(old.is_some(), "a"), &name(new.is_some(), "b"))
            .to_string())
    }

    /// One version of a file, from the store or from its place.
    fn text(&self, real: &Path, stamp: Stamp, contents: &Contents) -> Result<String, String> {
        if stamp.size > MOST_FILE_BYTES {
            return Err(format!("{} bytes, too large to show", stamp.size));
        }
        let hash = contents.hash(stamp);
        let stored = hash.and_then(|hash| self.store.open_contents(&hash).ok());
        let in_place = || {
            let (file, stat) = self.store.disk.file(real).ok()?;
            (hash.is_some() || contents.first(Stamp::of(&stat)) == contents.first(stamp))
                .then_some(file)
        };
        let mut bytes = Vec::new();
        let read =
            stored.or_else(in_place).map(|file| file.take(MOST_FILE_BYTES).read_to_end(&mut bytes));
        if !matches!(read, Some(Ok(_))) || hash.is_some_and(|hash| blake3::hash(&bytes) != hash) {
            return Err("these contents are not kept".to_owned());
        }
        if bytes.contains(&0) {
            return Err(format!("binary, {} bytes", bytes.len()));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// What has changed other than lines.
fn details(change: &Change) -> String {
    let value = |entry: &Option<Entry>| match &entry.as_ref()?.kind {
        Kind::Link(text) => Some(format!("link to {}", text.to_string_lossy())),
        Kind::Ref { value, .. } => Some(String::from_utf8_lossy(value.trim_ascii()).into_owned()),
        _ => None,
    };
    let mut parts = Vec::new();
    match (value(&change.before), value(&change.after)) {
        (Some(old), Some(new)) => parts.push(format!("{old} -> {new}")),
        (Some(old), None) => parts.push(format!("was {old}")),
        (None, new) => parts.extend(new),
    }
    if let (Some(old), Some(new)) = (&change.before, &change.after)
        && old.mode != new.mode
        && std::mem::discriminant(&old.kind) == std::mem::discriminant(&new.kind)
    {
        parts.push(format!("mode {:o} -> {:o}", old.mode, new.mode));
    }
    if parts.is_empty() { String::new() } else { printable(&format!(" ({})", parts.join("; "))) }
}
