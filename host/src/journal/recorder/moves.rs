//! Moves and hard links. A moved folder is recorded entry by entry, with no contents: each file is
//! noted to have, under its new name, what it had under the old.

use super::Recorder;
use super::paths::Saving;
use crate::journal::entry::{Entry, Kind, Stamp};
use crate::policy::step::Loss;
use std::path::{Path, PathBuf};

pub struct Moved {
    from: PathBuf,
    to: PathBuf,
    entry: Option<Entry>,
    origin: Option<Stamp>,
    /// It may be open for writing.
    is_open: bool,
    is_top: bool,
}

impl Moved {
    pub fn paths(&self) -> [&Path; 2] {
        [&self.from, &self.to]
    }
}

impl Recorder {
    pub(super) fn prepare_link(&mut self, from: &Path, to: &Path) -> Vec<Moved> {
        Vec::from_iter(self.prepare_one(from.into(), to.into(), true, false))
    }

    /// Parents come first.
    pub(super) fn prepare_move(&mut self, from: &Path, to: &Path) -> Vec<Moved> {
        let is_free = self.store.disk.stat(to).is_none();
        let mut moves = Vec::from_iter(self.prepare_one(from.into(), to.into(), true, false));
        let mut next = 0;
        while let Some(moved) = moves.get(next) {
            next += 1;
            if moved.entry.as_ref().is_none_or(|entry| entry.kind != Kind::Folder) {
                continue;
            }
            let (from, to) = (moved.from.clone(), moved.to.clone());
            let Ok(names) = self.store.disk.names(&from) else {
                self.losses.add(&from, Loss::Unreadable);
                continue;
            };
            for name in names {
                moves.extend(self.prepare_one(from.join(&name), to.join(&name), false, is_free));
            }
        }
        moves
    }

    /// None if history covers neither name.
    fn prepare_one(
        &mut self,
        from: PathBuf,
        to: PathBuf,
        is_top: bool,
        is_free: bool,
    ) -> Option<Moved> {
        if self.step.appending.contains_key(&from) {
            self.save(&from, Saving::Copy);
        }
        if self.is_open(&from) {
            self.disown(&from);
        }
        let source = self.touch(&from).map(|tracked| (tracked.left.clone(), tracked.origin));
        let target = self.touch_as(&to, is_free.then_some(None)).map(|tracked| tracked.git);
        let is_open = match (&source, target) {
            (Some(_), _) => self.step.open.contains(&from),
            (None, Some(git)) => is_top && git.is_none(),
            (None, None) => return None,
        };
        if target.is_none() {
            self.save(&from, Saving::Copy);
        }
        let (entry, origin) = source.unwrap_or_else(|| (self.store.disk.look(&from, None), None));
        // A new file that is still open has not been looked at yet.
        let entry = entry.or_else(|| self.store.disk.look(&from, None));
        Some(Moved { from, to, entry, origin, is_open, is_top })
    }

    pub(super) fn conclude_moves(&mut self, moves: Vec<Moved>, keeps_source: bool) {
        for top in moves.iter().filter(|moved| moved.is_top) {
            self.step.folders.forget(&top.from);
            self.step.folders.forget(&top.to);
        }
        for moved in moves.iter().filter(|_| !keeps_source) {
            self.leave_empty(&moved.from);
        }
        let mut folders = Vec::new();
        for Moved { from, to, entry, origin, is_open, is_top } in moves {
            let kind = entry.as_ref().map(|entry| &entry.kind);
            match kind {
                Some(Kind::Cache(_)) => self.step.folders.mark_as_cache(&to),
                Some(Kind::Folder) if is_top => folders.push(to.clone()),
                _ => {}
            }
            let is_file = matches!(kind, Some(Kind::File(_)));
            let Some(tracked) = self.step.paths.get_mut(to.as_os_str()) else { continue };
            tracked.origin = origin;
            let is_in_git = |path: &Path| {
                self.step.paths.get(path.as_os_str()).is_some_and(|tracked| tracked.git.is_some())
            };
            if is_top || is_in_git(&from) || is_in_git(&to) {
                self.leave(&to);
            } else {
                self.leave_as(&to, entry);
            }
            if is_open && is_file {
                self.step.open.insert(to);
            } else {
                self.step.open.remove(&to);
            }
        }
        folders.iter().for_each(|folder| self.drop_if_cache(folder));
    }
}
