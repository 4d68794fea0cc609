//! Saying in one line which files a step has changed.

use super::History;
use crate::journal::git::{self, Role};
use crate::journal::{Change, Contents, Entry, Kind, Stamp, Step};
use crate::paths::is_within;
use std::collections::{HashMap, HashSet};
use std::path::Path;

const MOST_NAMES: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Effect<'a> {
    Added,
    Deleted,
    Changed,
    MovedFrom(&'a Path),
    /// In a git folder.
    Git(Role),
}

/// The word for each effect.
pub struct Verbs {
    added: &'static str,
    deleted: &'static str,
    changed: &'static str,
    moved: &'static str,
}

impl Verbs {
    const OF_STEP: Self =
        Self { added: "added", deleted: "deleted", changed: "changed", moved: "moved" };
    pub const OF_UNDO: Self =
        Self { added: "restored", deleted: "removed", changed: "reverted", moved: "moved" };
    pub const OF_DRY_RUN: Self =
        Self { added: "restore", deleted: "remove", changed: "revert", moved: "move" };
}

/// What only a move can carry from one path to another.
#[derive(PartialEq, Eq, Hash)]
pub enum Identity {
    File(Stamp),
    Cache(u64),
}

pub fn identity(entry: Option<&Entry>, contents: &Contents) -> Option<Identity> {
    match &entry?.kind {
        Kind::File(file) => Some(Identity::File(contents.first(file.stamp))),
        Kind::Cache(inode) => Some(Identity::Cache(*inode)),
        _ => None,
    }
}

/// Leaves out the sources of moves, and the folders whose contents tell of them already.
pub fn effects<'a>(changes: &'a [Change], contents: &Contents) -> Vec<(&'a Change, Effect<'a>)> {
    let deleted = changes.iter().filter(|change| change.after.is_none() && change.git.is_none());
    let mut sources: HashMap<_, _> = deleted
        .filter_map(|change| Some((identity(change.before.as_ref(), contents)?, change.path())))
        .collect();
    let parents: HashSet<_> = changes.iter().filter_map(|change| change.path().parent()).collect();
    let (mut effects, mut moved) = (Vec::new(), HashSet::new());
    for change in changes {
        let is_folder =
            |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| entry.kind == Kind::Folder);

        let effect = match (change.git_folder(), &change.before, &change.after) {
            (_, None, only) | (_, only, None)
                if is_folder(only) && parents.contains(change.path()) =>
            {
                continue;
            }
            (Some(_), None, only) | (Some(_), only, None) if is_folder(only) => {
                Effect::Git(Role::Note)
            }
            (Some(folder), ..) => Effect::Git(git::role(change.path(), folder)),
            (None, _, None) => Effect::Deleted,
            (None, before, Some(_)) => match identity(change.after.as_ref(), contents)
                .and_then(|moved| sources.remove(&moved))
            {
                Some(from) => {
                    moved.insert(from);
                    Effect::MovedFrom(from)
                }
                None if before.is_none() => Effect::Added,
                None => Effect::Changed,
            },
        };
        effects.push((change, effect));
    }
    effects.retain(|(change, _)| !moved.contains(change.path()));
    effects
}

/// `a, b and 3 more`.
pub fn some_of(names: impl IntoIterator<Item = String>) -> String {
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(MOST_NAMES).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

impl History {
    pub(super) fn name_of(&self, change: &Change) -> String {
        let is_folder =
            change.after.as_ref().or(change.before.as_ref()).is_some_and(Entry::is_folder);
        self.shown(change.path()) + if is_folder { "/" } else { "" }
    }

    pub(super) fn summary(&self, step: &Step, changes: &[Change], contents: &Contents) -> String {
        let mut parts = vec![self.describe(changes, contents, &Verbs::OF_STEP)];
        let lost = self.lost(changes, contents);
        if !lost.is_empty() {
            parts.push(format!("NOT KEPT: {}", some_of(lost.iter().map(|path| self.shown(path)))));
        }
        if step.unrecorded() > 0 {
            parts.push(format!("NOT RECORDED: {} more", step.unrecorded()));
        }
        parts.join("; ")
    }

    pub(super) fn describe(
        &self,
        changes: &[Change],
        contents: &Contents,
        verbs: &Verbs,
    ) -> String {
        let [mut added, mut deleted, mut changed, mut moved]: [Vec<String>; 4] = Default::default();
        let mut in_git = Vec::new();
        let mut git_folders: Vec<&Path> = Vec::new();
        for (change, effect) in effects(changes, contents) {
            let name = self.name_of(change);
            match effect {
                Effect::Added => added.push(name),
                Effect::Deleted => deleted.push(name),
                Effect::Changed => changed.push(name),
                Effect::MovedFrom(from) => moved.push(format!("{} -> {name}", self.shown(from))),
                Effect::Git(Role::Ref | Role::Index | Role::Other) => in_git.push(change.path()),
                Effect::Git(_) if git_folders.last().copied() == change.git_folder() => {}
                Effect::Git(_) => git_folders.extend(change.git_folder()),
            }
        }
        git_folders.retain(|folder| !in_git.iter().any(|path| is_within(path, folder)));
        let in_git = in_git.into_iter().chain(git_folders).map(|path| self.shown(path)).collect();
        let groups = [
            (verbs.added, added),
            (verbs.deleted, deleted),
            (verbs.changed, changed),
            (verbs.moved, moved),
            ("git:", in_git),
        ];
        let parts = groups.into_iter().filter(|(_, names)| !names.is_empty());
        let parts: Vec<_> =
            parts.map(|(verb, names)| format!("{verb} {}", some_of(names))).collect();
        if parts.is_empty() { "no files".to_owned() } else { parts.join("; ") }
    }

    /// The paths whose old contents are neither stored nor under another name.
    fn lost<'a>(&self, changes: &'a [Change], contents: &Contents) -> Vec<&'a Path> {
        let left: HashSet<_> =
            changes.iter().filter_map(|change| identity(change.after.as_ref(), contents)).collect();
        let is_lost = |change: &&Change| {
            let Some(stamp) = change.before.as_ref().and_then(Entry::stamp) else { return false };
            let grown = changes.iter().filter_map(|change| change.after.as_ref()?.stamp());
            let is_appended_to = || {
                contents.has_appends()
                    && grown.clone().any(|long| contents.starts_with(long, stamp))
            };
            contents.hash(stamp).is_none()
                && !is_appended_to()
                && !left.contains(&Identity::File(contents.first(stamp)))
        };
        changes.iter().filter(is_lost).map(Change::path).collect()
    }
}
