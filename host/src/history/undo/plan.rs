//! Working out, without changing anything, what an undo must do at each path.

use super::Request;
use crate::history::{History, Reach};
use crate::journal::git::{self, Role};
use crate::journal::{Change, Contents, Entry, FileState, Hash, Kind, copy_and_hash};
use crate::policy::step::Extent;
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Clone, Deserialize, Serialize)]
pub struct Action {
    pub path: OsString,
    pub git: Option<u32>,
    /// What is there now. If something else is there by the time, that stays.
    pub present: Option<Entry>,
    pub wanted: Option<Entry>,
    pub source: Source,
    /// It overwrites what somebody has changed since.
    pub is_forced: bool,
}

/// Where the wanted contents come from.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub enum Source {
    /// The entry says all that is needed.
    Entry,
    /// They are there already, and only the mode differs.
    InPlace,
    /// As with `Copied`, they may be only the start of what is there.
    Stored(Hash),
    /// The step has moved them to this path, which the undo takes them from.
    Moved(OsString),
    /// Likewise, but they stay there too.
    Copied(OsString, FileState),
}

#[derive(Default)]
pub struct Plan {
    /// By path, so that a folder comes before what is in it.
    pub actions: Vec<Action>,
    pub conflicts: Vec<PathBuf>,
    pub lost: Vec<PathBuf>,
    pub out_of_reach: usize,
    pub extent: Extent,
    pub notes: Vec<String>,
}

impl Plan {
    pub fn action_at(&self, path: &Path) -> Option<&Action> {
        let index =
            self.actions.binary_search_by(|action| action.path.as_os_str().cmp(path.as_os_str()));
        Some(&self.actions[index.ok()?])
    }
}

impl Action {
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    pub fn git_folder(&self) -> Option<&Path> {
        git::folder_of(self.path(), self.git)
    }

    pub fn role(&self) -> Option<Role> {
        Some(git::role(self.path(), self.git_folder()?))
    }

    pub fn as_change(&self) -> Change {
        let (before, after) = (self.present.clone(), self.wanted.clone());
        Change { path: self.path.clone(), git: self.git, before, after }
    }

    pub fn new(
        path: &Path,
        git: Option<u32>,
        present: Option<Entry>,
        wanted: Option<Entry>,
    ) -> Self {
        Self { path: path.into(), git, present, wanted, source: Source::Entry, is_forced: false }
    }
}

/// What becomes of a git folder as a whole.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Stays,
    /// The step has deleted it.
    Returns,
    /// The step has made it.
    Goes,
}

pub struct Planner<'a> {
    pub history: &'a History,
    pub reach: &'a Reach,
    pub request: &'a Request,
    pub made_by: &'a [String],
    pub changes: &'a [Change],
    /// The paths that somebody else has changed between two of the steps.
    pub interrupted: HashSet<OsString>,
}

pub type Actions = BTreeMap<OsString, Action>;

impl Planner<'_> {
    pub fn plan(&self, contents: &mut Contents) -> Result<Plan> {
        let (mut plan, mut actions) = (Plan::default(), Actions::new());
        let mut fates = HashMap::new();
        for change in self.changes {
            if !self.request.selects(change) {
                plan.extent = Extent::Part;
                continue;
            }
            if !self.reach.may_write(change.path(), self.made_by) {
                plan.out_of_reach += 1;
                continue;
            }
            let fate = change
                .git_folder()
                .map(|git| *fates.entry(git).or_insert_with(|| self.fate_of(git)));
            if let Some(action) = self.action_for(change, fate, contents) {
                actions.insert(action.path.clone(), action);
            }
        }
        if plan.extent == Extent::Whole && plan.out_of_reach > 0 {
            plan.extent = Extent::InReach;
        }
        if plan.extent == Extent::Part
            && !self.changes.iter().any(|change| self.request.selects(change))
        {
            bail!("The step changed none of those paths.");
        }
        plan.lost = self.find_sources(&mut actions, contents);
        let going = fates.iter().filter(|(_, fate)| **fate == Fate::Goes).map(|(git, _)| *git);
        self.clear_folders(&mut actions, going.collect())?;
        self.add_parents(&mut actions)?;
        plan.actions = actions.into_values().collect();
        let forced = plan.actions.iter().filter(|action| action.is_forced);
        plan.conflicts = forced.map(|action| action.path().to_owned()).collect();
        Ok(plan)
    }

    pub fn change_at(&self, path: &Path) -> Option<&Change> {
        let index =
            self.changes.binary_search_by(|change| change.path.as_os_str().cmp(path.as_os_str()));
        Some(&self.changes[index.ok()?])
    }

    fn fate_of(&self, git: &Path) -> Fate {
        if self.change_at(git).is_some_and(|change| change.before.is_none()) {
            Fate::Goes
        } else if self.history.store.disk.has(git, "HEAD") {
            Fate::Stays
        } else {
            Fate::Returns
        }
    }

    /// What is at a change's path now. If only its hash can tell whether it has changed, that is
    /// learnt too.
    pub fn look(&self, change: &Change, contents: &mut Contents) -> Option<Entry> {
        let disk = &self.history.store.disk;
        let mut present = disk.look(change.path(), change.git_folder())?;
        let known = || change.before.iter().chain(&change.after);
        if let Some(stamp) = present.stamp().filter(|stamp| contents.hash(*stamp).is_none()) {
            let mut alike =
                known().filter_map(Entry::stamp).filter(|known| known.size == stamp.size);
            if alike.any(|known| contents.hash(known).is_some()) {
                let hashed = disk
                    .file(change.path())
                    .and_then(|(file, _)| copy_and_hash(file, std::io::sink()));
                if let Ok((hash, _)) = hashed {
                    contents.add_hash(stamp, hash);
                }
            }
        }
        if present.kind == Kind::Folder && known().any(|entry| matches!(entry.kind, Kind::Cache(_)))
        {
            present.kind = Kind::Cache(disk.stat(change.path())?.st_ino);
        }
        Some(present)
    }

    /// Whether the step has made a branch that somebody has switched to since.
    fn is_checked_out_since(&self, change: &Change) -> bool {
        let is_new_ref = change.before.is_none()
            && change.after.as_ref().is_some_and(|after| matches!(after.kind, Kind::Ref { .. }));
        let Some(git) = change.git_folder().filter(|_| is_new_ref) else { return false };
        let name = change.path().strip_prefix(git).unwrap_or(git).as_os_str().as_encoded_bytes();
        let head = self.history.store.disk.read(&git.join("HEAD")).unwrap_or_default();
        // A first commit makes the branch that is checked out already.
        head.trim_ascii().strip_prefix(b"ref: ") == Some(name)
            && ["HEAD", "logs/HEAD"].iter().all(|name| self.change_at(&git.join(name)).is_none())
    }

    fn action_for(
        &self,
        change: &Change,
        fate: Option<Fate>,
        contents: &mut Contents,
    ) -> Option<Action> {
        let present = self.look(change, contents);
        if contents.are_alike(present.as_ref(), change.before.as_ref()) {
            return None;
        }
        let has_changed = !contents.are_alike(present.as_ref(), change.after.as_ref())
            || self.interrupted.contains(&change.path)
            || self.is_checked_out_since(change);
        let mut action = Action::new(change.path(), change.git, present, change.before.clone());
        let only_folders = action.present.iter().chain(&action.wanted).all(Entry::is_folder);
        let is_cache = action
            .present
            .iter()
            .chain(&action.wanted)
            .any(|entry| matches!(entry.kind, Kind::Cache(_)));
        let is_missing = action.present.is_none();
        let (is_needed, may_conflict) = match (action.role(), fate) {
            _ if is_cache && only_folders => (!has_changed, false),
            (None, _) => (true, true),
            (Some(Role::Ref | Role::Index | Role::Other), Some(Fate::Goes)) => {
                (true, !only_folders)
            }
            (Some(_), Some(Fate::Goes)) => (true, false),
            (Some(Role::Object), _) => (is_missing, false),
            // git makes and removes these as it needs them.
            (Some(_), _) if only_folders => (true, false),
            (Some(Role::Derived | Role::PackedRefs), _) => {
                (is_missing && fate == Some(Fate::Returns), false)
            }
            (Some(Role::Note), _) => (!has_changed, false),
            (Some(_), _) => (true, true),
        };
        action.is_forced = has_changed && may_conflict;
        is_needed.then_some(action)
    }
}
