//! A step as it is stored: how each path was before it, and how the step left it.

use super::entry::{Entry, FileState, Hash, Stamp};
use crate::policy::step::Label;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::Path;

#[derive(Deserialize, Serialize)]
pub struct Step {
    pub number: u64,
    pub label: Label,
    /// One call may run several commands. The oldest is first.
    pub(super) parts: Vec<Part>,
}

/// What one recorder saw of a step.
#[derive(Deserialize, Serialize)]
pub(super) struct Part {
    /// The journal, and where in its log the part starts.
    pub id: (String, u64),
    /// Of its last change, in nanoseconds.
    pub time: i64,
    pub is_open: bool,
    pub changes: Vec<Change>,
    pub hashes: Vec<(Stamp, Hash)>,
    /// Each file with the one whose contents it has.
    pub origins: Vec<(Stamp, Stamp)>,
    /// They are no changes, but an undo says that it does not bring them back.
    pub deleted_caches: Vec<OsString>,
    /// How many changes found no room.
    pub unrecorded: u64,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Change {
    pub path: OsString,
    /// The length of the path of the git folder that it lies in.
    pub git: Option<u32>,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl Change {
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    pub fn git_folder(&self) -> Option<&Path> {
        super::git::folder_of(self.path(), self.git)
    }
}

impl Step {
    pub fn time(&self) -> i64 {
        self.parts.iter().map(|part| part.time).max().unwrap_or_default()
    }

    /// Whether its call or its process is still at work.
    pub fn is_open(&self) -> bool {
        self.parts.iter().any(|part| part.is_open)
    }

    pub fn unrecorded(&self) -> u64 {
        self.parts.iter().map(|part| part.unrecorded).sum()
    }

    pub fn deleted_caches(&self) -> impl Iterator<Item = &Path> {
        self.parts.iter().flat_map(|part| &part.deleted_caches).map(Path::new)
    }

    pub(super) fn hashes(&self) -> impl Iterator<Item = &(Stamp, Hash)> {
        self.parts.iter().flat_map(|part| &part.hashes)
    }

    /// By their paths, so that a folder comes before what is in it.
    pub fn changes(&self) -> Vec<Change> {
        if let [only] = &self.parts[..] {
            return only.changes.clone();
        }
        let mut contents = Contents::default();
        contents.learn(self);
        // What somebody else saved between two parts is what an undo goes back to.
        let changes = self.parts.iter().flat_map(|part| part.changes.iter().cloned());
        compose(changes, &contents, |earlier, later| earlier.before = later.before.clone())
    }
}

/// The net effect of changes in the order of time. `on_gap` is told of each path that somebody else
/// has changed between two of them.
pub fn compose(
    changes: impl Iterator<Item = Change>,
    contents: &Contents,
    mut on_gap: impl FnMut(&mut Change, &Change),
) -> Vec<Change> {
    let mut by_path: BTreeMap<OsString, Change> = BTreeMap::new();
    for later in changes {
        let Some(earlier) = by_path.get_mut(&later.path) else {
            by_path.insert(later.path.clone(), later);
            continue;
        };
        if !contents.are_alike(earlier.after.as_ref(), later.before.as_ref()) {
            on_gap(earlier, &later);
        }
        earlier.after = later.after;
    }
    by_path.into_values().filter(|change| contents.is_real(change)).collect()
}

/// What is known of the contents of files' versions.
#[derive(Default)]
pub struct Contents {
    origins: HashMap<Stamp, Stamp>,
    /// Each version that came of appending, with the one that it starts with.
    starts: Vec<(Stamp, Stamp)>,
    /// By the first version that had them.
    hashes: HashMap<Stamp, Hash>,
}

impl Contents {
    pub fn learn(&mut self, step: &Step) {
        for (stamp, origin) in step.parts.iter().flat_map(|part| &part.origins) {
            self.add_origin(*stamp, *origin);
        }
        step.hashes().for_each(|(stamp, hash)| self.add_hash(*stamp, *hash));
    }

    pub(super) fn add_origin(&mut self, stamp: Stamp, origin: Stamp) {
        if stamp.size != origin.size {
            return self.starts.push((stamp, origin));
        }
        let (stamp, origin) = (self.first(stamp), self.first(origin));
        if stamp != origin {
            self.origins.insert(stamp, origin);
            if let Some(hash) = self.hashes.remove(&stamp) {
                self.hashes.entry(origin).or_insert(hash);
            }
        }
    }

    pub fn add_hash(&mut self, stamp: Stamp, hash: Hash) {
        self.hashes.insert(self.first(stamp), hash);
    }

    /// The first version that is known to have had the same contents.
    pub fn first(&self, mut stamp: Stamp) -> Stamp {
        while let Some(origin) = self.origins.get(&stamp) {
            stamp = *origin;
        }
        stamp
    }

    pub fn hash(&self, stamp: Stamp) -> Option<Hash> {
        self.hashes.get(&self.first(stamp)).copied()
    }

    pub fn are_same(&self, a: &FileState, b: &FileState) -> bool {
        match self.hash(a.stamp).zip(self.hash(b.stamp)) {
            Some((a, b)) => a == b,
            None => a.stamp.matches(b.stamp) || self.first(a.stamp) == self.first(b.stamp),
        }
    }

    /// Whether `long` is known to have come of appending to `short`.
    pub fn starts_with(&self, mut long: Stamp, short: Stamp) -> bool {
        while long.size > short.size {
            let is_long = |(stamp, start): &&(Stamp, Stamp)| {
                start.size < long.size && self.first(*stamp) == self.first(long)
            };
            match self.starts.iter().find(is_long) {
                Some((_, start)) if self.first(*start) == self.first(short) => return true,
                Some((_, start)) => long = *start,
                None => break,
            }
        }
        false
    }

    pub fn has_appends(&self) -> bool {
        !self.starts.is_empty()
    }

    pub fn are_alike(&self, a: Option<&Entry>, b: Option<&Entry>) -> bool {
        Entry::are_alike(a, b, |a, b| self.are_same(a, b))
    }

    /// False if the path ended as it began.
    pub(super) fn is_real(&self, change: &Change) -> bool {
        !self.are_alike(change.before.as_ref(), change.after.as_ref())
    }
}
