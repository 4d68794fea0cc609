//! All that an undo is about to do, in a form that can be written down.

use super::plan::{Action, Source};
use crate::guard::{Guard, STAGE_PREFIX};
use crate::history::{History, Reach};
use crate::journal::{Disk, Entry, Kind};
use crate::paths;
use crate::policy::step::Label;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// What the owner needs of a folder to change what is in it.
pub const OPEN_FOLDER: u32 = 0o700;

#[derive(Deserialize, Serialize)]
pub struct Intent {
    pub label: Label,
    pub roots: Vec<OsString>,
    /// After a crash, the one that holds in every folder will do.
    #[serde(skip)]
    pub guard: Guard,
    pub actions: Vec<Action>,
    /// The name of the folders in which files wait until all are ready.
    stage_name: String,
    /// For each action, the length of the path of the folder that has its stage.
    anchors: Vec<u32>,
}

impl Intent {
    pub fn new(history: &History, reach: &Reach, label: Label, actions: &[Action]) -> Self {
        let mut roots = reach.roots();
        // The user may undo a step in a folder that is no longer granted.
        for action in actions {
            if !roots.iter().any(|root| paths::is_within(action.path(), root)) {
                roots.extend(action.path().parent().map(Into::into));
            }
        }
        let grants = reach.widest();
        let actions = with_closed_folders(&history.store.disk, actions);
        Self {
            label,
            roots: roots.into_iter().map(Into::into).collect(),
            guard: grants.guard_for_commands(&grants.survey()),
            stage_name: format!("{STAGE_PREFIX}{}", crate::random::short_id()),
            anchors: anchors(&actions),
            actions,
        }
    }

    /// Where an action's entry waits, if it has one that must.
    pub fn staged_path(&self, index: usize) -> Option<PathBuf> {
        let action = &self.actions[index];
        if action.wanted.as_ref()?.kind == Kind::Folder || action.source == Source::InPlace {
            return None;
        }
        let anchor =
            Path::new(OsStr::from_bytes(&action.path.as_bytes()[..self.anchors[index] as usize]));
        Some(anchor.join(&self.stage_name).join(index.to_string()))
    }

    pub fn stages(&self) -> BTreeSet<PathBuf> {
        let staged = (0..self.actions.len()).filter_map(|index| self.staged_path(index));
        staged.filter_map(|path| path.parent().map(Path::to_owned)).collect()
    }

    /// The folders that must be made writable, each with its mode.
    pub fn closed_folders(&self) -> impl Iterator<Item = (&Path, u32)> {
        self.actions.iter().filter_map(|action| {
            let present = action.present.as_ref().filter(|present| present.kind == Kind::Folder)?;
            (present.mode & OPEN_FOLDER != OPEN_FOLDER).then_some((action.path(), present.mode))
        })
    }
}

/// Adds an action for each read-only folder that the others work in, so that it is closed again.
fn with_closed_folders(disk: &Disk, actions: &[Action]) -> Vec<Action> {
    let mut all: BTreeMap<_, _> =
        actions.iter().map(|action| (action.path.clone(), action.clone())).collect();
    let parents: HashSet<_> = actions.iter().filter_map(|action| action.path().parent()).collect();
    for parent in parents {
        let present = disk.look(parent, None);
        if present.as_ref().is_some_and(|found| {
            found.kind == Kind::Folder && found.mode & OPEN_FOLDER != OPEN_FOLDER
        }) {
            all.entry(parent.into())
                .or_insert_with(|| Action::new(parent, None, present.clone(), present));
        }
    }
    all.into_values().collect()
}

/// For each action, the nearest folder above it that is there now and stays.
fn anchors(actions: &[Action]) -> Vec<u32> {
    let is_folder =
        |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| entry.kind == Kind::Folder);
    let unsteady =
        actions.iter().filter(|action| !is_folder(&action.present) || !is_folder(&action.wanted));
    let unsteady: HashSet<_> = unsteady.map(|action| action.path.as_os_str()).collect();
    let anchor = |action: &Action| {
        let mut above = action.path().ancestors().skip(1).map(Path::as_os_str);
        above.find(|folder| !unsteady.contains(folder)).map_or(1, |folder| folder.len() as u32)
    };
    actions.iter().map(anchor).collect()
}
