//! Bringing the tree cache up to date after a call. Each run also checks the status of every file,
//! and so finds the few changes that the kernel does not report.

use super::bindings::{Selection, WalkOptions};
use super::deadline::Deadline;
use super::filter::Filter;
use super::found::Tree;
use super::summarize::Summarizer;
use super::walk::{self, EVERY_FILE, Purpose};
use crate::grants::FileAccess;
use crate::platform::FileStatus;
use crate::tree_cache::Keeper;
use std::path::PathBuf;
use std::time::Duration;

/// What is left over waits for the next call.
const LONGEST_RUN: Duration = Duration::from_secs(30);

/// Only what a call has covered is kept, and it is read with that call's grants.
#[derive(Debug)]
pub struct Scope {
    pub root: PathBuf,
    pub selection: Selection,
    pub max_depth: Option<u32>,
    pub with_contents: bool,
}

impl Scope {
    pub fn of_repository(top: PathBuf) -> Self {
        let (include, exclude) = (Vec::new(), Vec::new());
        let selection = Selection { include, exclude, use_ignore_files: true };
        Self { root: top, selection, max_depth: None, with_contents: false }
    }

    pub fn keep_later(self, files: &FileAccess, keeper: Keeper) {
        let files = FileAccess::new(files.grants.clone(), true);
        keeper.later(format!("{self:?}"), move |keeper| self.keep(&files, keeper));
    }

    fn keep(self, files: &FileAccess, keeper: Keeper) {
        let Ok(filter) = Filter::new(&self.selection) else { return };
        let options = WalkOptions { max_depth: self.max_depth, ..EVERY_FILE };
        let purpose = Purpose::Upkeep { keeper, with_contents: self.with_contents };
        let deadline = Deadline::after(LONGEST_RUN);
        if let Ok(tree) = walk::walk(files, &self.root, &filter, &options, purpose, &deadline)
            && !tree.found.is_empty()
        {
            summarize(&tree, files, keeper, &deadline);
        }
    }
}

fn summarize(tree: &Tree, files: &FileAccess, keeper: Keeper, deadline: &Deadline) {
    let mut summarizer = Summarizer::new();
    for found in &tree.found {
        if deadline.has_passed() || !keeper.has_room() {
            return;
        }
        if let Some(cached) = &found.cached
            && let Ok((file, size)) = tree.open(files, found)
            && FileStatus::of(&file).is_ok_and(|status| cached.can_keep(&status))
            && let Ok(summary) = summarizer.summarize(&file, size, deadline)
        {
            cached.keep(summary);
        }
    }
}
