//! Putting the staged entries in place. Each change first looks whether it is still due, so all of
//! this can be done again after a crash, and leaves alone what somebody has saved meanwhile.

use super::intent::{Intent, OPEN_FOLDER};
use super::packed_refs;
use super::plan::{Action, Source};
use super::stage::{set_mode, set_owner};
use crate::history::History;
use crate::journal::git::Role;
use crate::journal::{Act, Disk, Entry, Kind, Recorder};
use crate::platform::{has_writer, rename_to_free_name};
use rustix::fs::{AtFlags, Mode, OFlags};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

struct Applier<'a> {
    disk: &'a Disk,
    recorder: &'a mut Recorder,
    /// Folders that stay for the sake of what others have put in them.
    occupied: Vec<PathBuf>,
}

/// Returns a line for each thing that did not go as planned.
pub fn run(history: &History, intent: &Intent, recorder: &mut Recorder) -> Vec<String> {
    let (disk, actions) = (&history.store.disk, &intent.actions);
    let mut applier = Applier { disk, recorder, occupied: Vec::new() };
    let mut failures: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
    let mut note = |path: &Path, result: io::Result<()>| {
        if let Err(error) = result {
            failures.entry(error.to_string()).or_default().push(path.to_owned());
        }
    };
    for (folder, mode) in intent.closed_folders() {
        // The step of the undo must know the folder as it was before it was opened.
        let _ =
            set_mode(disk, folder, mode).and_then(|()| applier.restyle(folder, mode | OPEN_FOLDER));
    }
    let by_path: HashMap<&OsStr, &Action> =
        actions.iter().map(|action| (&*action.path, action)).collect();
    let mut vacated = HashSet::new();
    for (index, action) in actions.iter().enumerate() {
        if let (Source::Moved(from), Some(staged)) = (&action.source, intent.staged_path(index)) {
            vacated.insert(&**from);
            if let Some(holder) = by_path.get(&**from) {
                note(action.path(), applier.set_aside(holder, &staged));
            }
        }
    }
    for action in actions.iter().rev().filter(|action| !vacated.contains(&*action.path)) {
        note(action.path(), applier.remove(action));
    }
    for (folder, names) in packed_refs::removed(actions) {
        note(folder, packed_refs::remove(disk, applier.recorder, folder, &names));
    }
    for (index, action) in actions.iter().enumerate() {
        note(action.path(), applier.restore(action, intent.staged_path(index).as_deref()));
    }
    let stranded = applier.remove_stages(intent);
    for action in actions.iter().rev() {
        note(action.path(), applier.finish_folder(action));
    }

    let mut lines: Vec<_> = failures
        .iter()
        .map(|(why, paths)| format!("NOT undone ({why}): {}", history.names(paths)))
        .collect();
    if !applier.occupied.is_empty() {
        lines.push(format!(
            "These folders stay, since they hold other files: {}",
            history.names(&applier.occupied)
        ));
    }
    if !stranded.is_empty() {
        lines.push(format!("What could not be moved back is in {}", history.names(&stranded)));
    }
    lines
}

fn changed() -> io::Error {
    io::Error::other("it changed meanwhile")
}

/// A ref that is only packed has no file.
fn on_disk(entry: Option<Entry>) -> Option<Entry> {
    entry.filter(|entry| !matches!(entry.kind, Kind::Ref { is_loose: false, .. }))
}

impl Applier<'_> {
    fn look(&self, action: &Action) -> Option<Entry> {
        on_disk(self.disk.look(action.path(), action.git_folder()))
    }

    /// Whether `found` is what the plan saw. The undo itself moves the time of a file's last change
    /// when it removes another of its names.
    fn is_as_planned(&self, action: &Action, found: &Entry) -> bool {
        let planned = on_disk(action.present.clone());
        planned.as_ref().is_some_and(|planned| planned.is_folder() && found.is_folder())
            || Entry::is_untouched(planned.as_ref(), Some(found))
    }

    fn restyle(&mut self, real: &Path, mode: u32) -> io::Result<()> {
        self.recorder.record(Act::Restyle(real), || set_mode(self.disk, real, mode))
    }

    fn set_aside(&mut self, holder: &Action, staged: &Path) -> io::Result<()> {
        let found = self.look(holder).filter(|found| self.is_as_planned(holder, found));
        if found.is_none() || self.disk.stat(staged).is_some() {
            return Ok(());
        }
        let ((from, name), (to, new_name)) =
            (self.disk.parent(holder.path())?, self.disk.parent(staged)?);
        let act = Act::Move { from: holder.path(), to: staged };
        self.recorder.record(act, || rename_to_free_name(from, name, to, new_name))
    }

    /// Removes what must go, or cannot be replaced by a rename.
    fn remove(&mut self, action: &Action) -> io::Result<()> {
        let Some(present) = &action.present else { return Ok(()) };
        if action.wanted.as_ref().is_some_and(|wanted| wanted.is_folder() == present.is_folder()) {
            return Ok(());
        }
        let Some(found) = self.look(action) else { return Ok(()) };
        if !self.is_as_planned(action, &found) {
            // Otherwise it may be the wanted entry already.
            return if action.wanted.is_none() { Err(changed()) } else { Ok(()) };
        }
        let (folder, name) = self.disk.parent(action.path())?;
        let flags = if found.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        match self
            .recorder
            .record(Act::Remove(action.path()), || rustix::fs::unlinkat(folder, name, flags))
        {
            Err(rustix::io::Errno::NOTEMPTY) if action.git.is_some() => Ok(()),
            Err(rustix::io::Errno::NOTEMPTY) => {
                self.occupied.push(action.path().to_owned());
                Ok(())
            }
            removed => Ok(removed?),
        }
    }

    fn restore(&mut self, action: &Action, staged: Option<&Path>) -> io::Result<()> {
        let (real, Some(wanted)) = (action.path(), &action.wanted) else { return Ok(()) };
        let found = self.look(action);
        let is_free = found.as_ref().is_none_or(|found| self.is_as_planned(action, found));
        let Some(staged) = staged else {
            return match found {
                Some(found) if found.is_folder() && wanted.is_folder() => Ok(()),
                None if wanted.is_folder() => self.make_folder(real, wanted),
                Some(found) if found.mode == wanted.mode && !wanted.is_folder() => Ok(()),
                Some(_) if is_free && !wanted.is_folder() => self.restyle(real, wanted.mode),
                _ => Err(changed()),
            };
        };
        // It was put in place before a crash.
        let Some(ready) = self.disk.look(staged, None) else {
            return if found.is_some() { Ok(()) } else { Err(changed()) };
        };
        // What was checked as a file must not arrive as a link or a folder.
        if wanted.file().is_some() && ready.file().is_none() {
            return Err(changed());
        }
        if self.is_shared(action, found.as_ref()) {
            self.rewrite(real, staged)?;
        } else if is_free || action.role() == Some(Role::Object) && found.is_none() {
            let ((from, name), (to, new_name)) =
                (self.disk.parent(staged)?, self.disk.parent(real)?);
            let is_moved = matches!(action.source, Source::Moved(_));
            let act =
                if is_moved { Act::Move { from: staged, to: real } } else { Act::Replace(real) };
            self.recorder.record(act, || match found {
                Some(_) => Ok(rustix::fs::renameat(from, name, to, new_name)?),
                None => rename_to_free_name(from, name, to, new_name),
            })?;
        } else {
            return Err(changed());
        }
        if let Some(stamp) = wanted.stamp() {
            if self.disk.stat(real).is_some_and(|stat| stat.st_mode & 0o7777 != wanted.mode) {
                self.restyle(real, wanted.mode)?;
            }
            if !matches!(action.source, Source::Moved(_)) {
                self.recorder.note_origin(real, stamp);
            }
        }
        Ok(())
    }

    fn make_folder(&mut self, real: &Path, wanted: &Entry) -> io::Result<()> {
        let (folder, name) = self.disk.parent(real)?;
        let mode = Mode::from_raw_mode(wanted.mode | OPEN_FOLDER);
        self.recorder.record(Act::Make(real), || rustix::fs::mkdirat(&folder, name, mode))?;
        set_owner(&folder, name, wanted);
        Ok(())
    }

    /// Whether the step wrote into this very file, and other names or a running program share it.
    fn is_shared(&self, action: &Action, found: Option<&Entry>) -> bool {
        let [found, planned, wanted] = [found, action.present.as_ref(), action.wanted.as_ref()]
            .map(|entry| Some(entry?.stamp()?.inode));
        let is_same_file = found.is_some() && found == planned && found == wanted;
        let may_be_rewritten = !matches!(action.source, Source::Moved(_))
            && action.wanted.as_ref().is_some_and(|wanted| !wanted.was_guarded);
        if !is_same_file || !may_be_rewritten {
            return false;
        }
        let had_other_names = action
            .wanted
            .as_ref()
            .and_then(Entry::stamp)
            .is_some_and(|stamp| stamp.has_other_names());
        let is_in_use = |(file, stat): (File, rustix::fs::Stat)| {
            had_other_names && stat.st_nlink > 1 || has_writer(&file)
        };
        self.disk.file(action.path()).is_ok_and(is_in_use)
    }

    fn rewrite(&mut self, real: &Path, staged: &Path) -> io::Result<()> {
        set_mode(self.disk, staged, 0o600)?;
        let (mut from, _) = self.disk.file(staged)?;
        let mode = self.disk.stat(real).ok_or(ErrorKind::NotFound)?.st_mode & 0o7777;
        if mode & 0o200 == 0 {
            self.restyle(real, mode | 0o200)?;
        }
        self.recorder.record(Act::Write(real), || {
            let mut to = File::from(self.disk.open(real, OFlags::WRONLY)?);
            let size = io::copy(&mut from, &mut to)?;
            to.set_len(size).and_then(|()| to.sync_all())
        })?;
        let (folder, name) = self.disk.parent(staged)?;
        Ok(rustix::fs::unlinkat(folder, name, AtFlags::empty())?)
    }

    /// Returns the stages that hold the only copy of something.
    fn remove_stages(&mut self, intent: &Intent) -> Vec<PathBuf> {
        let unlink = |real: &Path, flags| {
            self.disk
                .parent(real)
                .and_then(|(folder, name)| rustix::fs::unlinkat(folder, name, flags))
        };
        let remove_empty_stages = || {
            let mut left = Vec::new();
            for stage in intent.stages() {
                if unlink(&stage, AtFlags::REMOVEDIR) == Err(rustix::io::Errno::NOTEMPTY) {
                    left.push(stage);
                }
            }
            left
        };
        if remove_empty_stages().is_empty() {
            return Vec::new();
        }
        let copies = intent
            .actions
            .iter()
            .enumerate()
            .filter(|(_, action)| !matches!(action.source, Source::Moved(_)));
        for staged in copies.filter_map(|(index, _)| intent.staged_path(index)) {
            let _ = unlink(&staged, AtFlags::empty());
        }
        remove_empty_stages()
    }

    /// Only now, since a read-only folder cannot be filled. One that could not go is closed again.
    fn finish_folder(&mut self, action: &Action) -> io::Result<()> {
        let entry = action.wanted.as_ref().or(action.present.as_ref());
        let Some(mode) = entry.filter(|entry| entry.kind == Kind::Folder).map(|entry| entry.mode)
        else {
            return Ok(());
        };
        match self.disk.look(action.path(), None) {
            Some(found) if found.is_folder() && found.mode != mode => {
                self.restyle(action.path(), mode)
            }
            _ => Ok(()),
        }
    }
}
