//! What an undo is asked to take back.

use crate::journal::Change;
use crate::paths::is_within;
use crate::policy::step::Label;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Choice {
    Numbered(u64),
    /// The latest that is neither undone nor an undo.
    Latest,
    LatestOfSession,
    /// All the steps within this time, as one.
    Since(Duration),
}

pub struct Request {
    pub choice: Choice,
    /// Only what is at or below these, if there are any.
    pub paths: Vec<PathBuf>,
    pub force: bool,
    pub dry_run: bool,
    /// For the undo's own step.
    pub label: Label,
}

impl Request {
    /// A git folder is restored whole or not at all, since its parts depend on each other.
    pub(super) fn selects(&self, change: &Change) -> bool {
        let is_named = |path: &PathBuf| {
            is_within(change.path(), path)
                || change.git_folder().is_some_and(|git| is_within(path, git))
        };
        self.paths.is_empty() || self.paths.iter().any(is_named)
    }
}
