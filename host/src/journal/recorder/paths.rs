//! One path of a step: how it was, what is saved of it, and how the step leaves it.

use super::folders::{self, Folder};
use super::{Recorder, Tracked};
use crate::guard::CONFIG_FILES;
use crate::journal::entry::{Entry, Kind, Stamp};
use crate::journal::git::{self, Role};
use crate::journal::log::{Event, MOST_INLINE_BYTES};
use crate::policy::step::Loss;
use rustix::fs::OFlags;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
pub enum Saving {
    /// The file itself lives on.
    Copy,
    /// The file loses its name. Linking it also spares the work of freeing it.
    Link,
    /// The file loses its name to another.
    Cheapest,
}

impl Recorder {
    pub(super) fn judge(&mut self, folder: &Path) -> Folder {
        self.step.folders.judge(&self.store.disk, &self.assignment, folder)
    }

    /// The folder that a path lies in, unless history does not cover the path.
    pub(super) fn covering(&mut self, real: &Path) -> Option<Folder> {
        if self.assignment.root_of(real)?.as_os_str() == real.as_os_str() {
            return Some(Folder::default());
        }
        let folder = self.judge(real.parent().filter(|_| !folders::is_hidden(real))?);
        let role = git::folder_of(real, folder.git).map(|git| git::role(real, git));
        (!folder.is_cache && role != Some(Role::Transient)).then_some(folder)
    }

    fn look(&mut self, real: &Path, git: Option<u32>) -> Option<Entry> {
        let mut entry = self.store.disk.look(real, git::folder_of(real, git))?;
        if entry.kind == Kind::Folder && self.judge(real).is_cache {
            entry.kind = Kind::Cache(self.store.disk.stat(real)?.st_ino);
        }
        Some(entry)
    }

    /// Notes that a path is about to change. None if history does not cover it.
    pub(super) fn touch(&mut self, real: &Path) -> Option<&Tracked> {
        self.touch_as(real, None)
    }

    /// `known` is what is there, if the caller knows.
    pub(super) fn touch_as(
        &mut self,
        real: &Path,
        known: Option<Option<Entry>>,
    ) -> Option<&Tracked> {
        let git = self.covering(real)?.git;
        if let Err(why) = self.begin().and_then(|()| self.track(real, git, known))
            && !self.step.paths.contains_key(real.as_os_str())
        {
            self.step.unrecorded += 1;
            self.losses.add(real, why);
        }
        self.step.paths.get(real.as_os_str())
    }

    pub(super) fn track(
        &mut self,
        real: &Path,
        git: Option<u32>,
        known: Option<Option<Entry>>,
    ) -> Result<(), Loss> {
        let found = match known {
            Some(known) if git.is_none() => known,
            _ => self.look(real, git),
        };
        if let Some(git) =
            git::folder_of(real, git).filter(|git| git::role(real, git) == Role::PackedRefs)
        {
            self.step.packed = Some((git.to_owned(), self.store.disk.packed_refs(git)));
        }
        if let Some(tracked) = self.step.paths.get(real.as_os_str()) {
            let inode = |entry: &Option<Entry>| Some(entry.as_ref()?.stamp()?.inode);
            let is_being_written = self.step.open.contains(real)
                && found.is_some()
                && (tracked.left.is_none() || inode(&tracked.left) == inode(&found));
            if is_being_written || Entry::is_untouched(tracked.left.as_ref(), found.as_ref()) {
                return self.add(&Event::Again(real.into()));
            }
            // What somebody else has saved meanwhile is what an undo goes back to.
            self.step.open.remove(real);
            self.step.appending.remove(real);
            self.step.shared.retain(|shared, _| Some(*shared) != inode(&found));
        }
        self.start_from(real, git, found)
    }

    fn start_from(
        &mut self,
        real: &Path,
        git: Option<u32>,
        found: Option<Entry>,
    ) -> Result<(), Loss> {
        let mut entry = found.clone();
        if let Some(entry) = &mut entry {
            // The step may have changed the file already, under another of its names.
            if let Some(stamp) = entry.stamp().filter(|stamp| stamp.has_other_names()) {
                *entry = self.step.shared.entry(stamp.inode).or_insert(entry.clone()).clone();
            }
            self.step.folders.remember(&self.store.disk, real);
            entry.was_guarded = self.is_guarded(real, git, entry);
        }
        self.add(&Event::Before { path: real.into(), git, entry: entry.clone() })?;
        let stamp = |entry: &Option<Entry>| entry.as_ref().and_then(Entry::stamp);
        let origin = stamp(&entry).filter(|before| Some(*before) == stamp(&found));
        let tracked = Tracked { git, is_new: entry.is_none(), left: found, origin };
        self.step.paths.insert(real.into(), tracked);
        Ok(())
    }

    fn is_guarded(&self, real: &Path, git: Option<u32>, entry: &Entry) -> bool {
        // The guard no longer knows a git folder that is half deleted.
        let inside_git = git::folder_of(real, git).and_then(|git| real.strip_prefix(git).ok());
        let is_gits = inside_git.is_some_and(|inside| {
            let is_hook = inside.starts_with("hooks") && inside.extension().is_none();
            is_hook || CONFIG_FILES.iter().any(|name| inside == Path::new(name))
        });
        match entry.kind {
            Kind::Link(_) => is_gits || self.guard.classify_link(real).is_some(),
            Kind::File(_) => is_gits || self.guard.classify(real).is_some(),
            _ => false,
        }
    }

    pub(super) fn touch_and_save(&mut self, real: &Path, how: Saving) {
        if self.touch(real).is_some() {
            self.save(real, how);
        }
    }

    /// Saves the contents at a path, if they are from before the step.
    pub(super) fn save(&mut self, real: &Path, how: Saving) {
        let Some(tracked) = self.step.paths.get(real.as_os_str()) else { return };
        let stamp = tracked.left.as_ref().and_then(Entry::stamp);
        let Some((origin, stamp)) = tracked.origin.zip(stamp) else { return };
        let has_grown = self.step.appending.remove(real).is_some() || stamp.size != origin.size;
        let how = if has_grown { Saving::Copy } else { how };
        if self.step.saved.insert(origin)
            && let Err(why) = self.keep(real, origin, stamp, how)
        {
            self.losses.add(real, why);
        }
    }

    fn keep(&mut self, real: &Path, origin: Stamp, stamp: Stamp, how: Saving) -> Result<(), Loss> {
        let is_worth_linking = match how {
            Saving::Copy => false,
            Saving::Link => stamp.size > 0,
            Saving::Cheapest => stamp.size > MOST_INLINE_BYTES,
        };
        if is_worth_linking && !stamp.has_other_names() {
            let entry = self.store.disk.parent(real).map_err(|_| Loss::Unreadable)?;
            if let Some(name) = self.log()?.link(origin, entry, stamp)? {
                self.step.linked = Some((origin, name));
                return Ok(());
            }
        }
        let file = self.store.disk.open(real, OFlags::RDONLY).map_err(|_| Loss::Unreadable)?;
        self.log()?.copy(origin, file.into(), origin.size)
    }

    /// For a path that has new contents.
    pub(super) fn leave_new(&mut self, real: &Path) {
        self.disown(real);
        if let Some(tracked) = self.step.paths.get(real.as_os_str()) {
            let entry = self.look(real, tracked.git);
            if let Some(Entry { kind: Kind::Cache(inode), .. }) = entry {
                self.step.new_caches.insert(inode);
            }
            self.leave_as(real, entry);
        }
    }

    /// The file has the old contents under none of its names.
    pub(super) fn disown(&mut self, real: &Path) {
        if let Some(tracked) = self.step.paths.get_mut(real.as_os_str()) {
            tracked.origin = None;
        }
    }

    pub(super) fn leave_empty(&mut self, real: &Path) {
        self.step.open.remove(real);
        self.disown(real);
        match self.step.paths.get(real.as_os_str()) {
            // A ref may live on in `packed-refs`.
            Some(tracked) if tracked.git.is_some() => self.leave(real),
            Some(_) => self.leave_as(real, None),
            None => {}
        }
    }

    /// For a path whose change has failed. If it differs now, somebody else has changed it.
    pub(super) fn leave_unchanged(&mut self, real: &Path) {
        let Some(Tracked { git, left, .. }) = self.step.paths.get(real.as_os_str()).cloned() else {
            return;
        };
        let found = self.look(real, git);
        let is_same = Entry::are_alike(left.as_ref(), found.as_ref(), |a, b| {
            a.stamp.under_any_name() == b.stamp.under_any_name()
        });
        if !is_same && !self.step.open.contains(real) {
            let _ = self.start_from(real, git, found.clone());
        }
        self.leave_as(real, found);
    }

    /// Notes how the step has left a path, if it has touched that.
    pub(super) fn leave(&mut self, real: &Path) {
        if let Some(tracked) = self.step.paths.get(real.as_os_str()) {
            let entry = self.look(real, tracked.git);
            self.leave_as(real, entry);
        }
    }

    pub(super) fn leave_as(&mut self, real: &Path, entry: Option<Entry>) {
        let stamp = entry.as_ref().and_then(Entry::stamp);
        if let Some(stamp) = stamp.filter(|stamp| stamp.has_other_names()) {
            self.leave_other_names(real, stamp, &entry);
        }
        self.set_left(real, entry);
        if folders::is_evidence(real) {
            real.parent().into_iter().for_each(|folder| self.drop_if_cache(folder));
        }
    }

    /// A change to a file shows under each of its names.
    fn leave_other_names(&mut self, real: &Path, stamp: Stamp, entry: &Option<Entry>) {
        let names = self.step.names.entry(stamp.inode).or_default();
        if !names.iter().any(|name| name == real) {
            names.push(real.to_owned());
        }
        for name in names.clone().iter().filter(|name| *name != real) {
            let Some(tracked) = self.step.paths.get_mut(name.as_os_str()) else { continue };
            let old = tracked.left.as_ref().and_then(Entry::stamp);
            let Some(old) = old.filter(|old| old.inode == stamp.inode) else { continue };
            if !Entry::is_untouched(tracked.left.as_ref(), entry.as_ref()) {
                tracked.origin.take_if(|_| !old.matches(stamp));
                self.set_left(name, entry.clone());
            }
        }
    }

    fn set_left(&mut self, real: &Path, mut entry: Option<Entry>) {
        let Some(tracked) = self.step.paths.get_mut(real.as_os_str()) else { return };
        match entry.as_mut().map(|entry| &mut entry.kind) {
            Some(Kind::File(file)) => file.origin = tracked.origin,
            // It would pass for a moved one, also if it has the inode of one that has gone.
            Some(Kind::Cache(inode)) if self.step.new_caches.contains(inode) => entry = None,
            _ => {}
        }
        tracked.left = entry.clone();
        if self.step.disputed.contains(real) {
            entry = Some(Entry::bare(Kind::Unknown));
        }
        // Without this event an undo finds the path changed, which is safe.
        let _ = self.add(&Event::After(real.into(), entry));
    }

    /// A folder that the step has made may turn out to be a cache once it has its marker or its name.
    pub(super) fn drop_if_cache(&mut self, folder: &Path) {
        if !self.step.paths.get(folder.as_os_str()).is_some_and(|tracked| tracked.is_new) {
            return;
        }
        let mut inside = OsString::from(folder);
        inside.push("/");
        let is_inside = |(path, _): &(&OsString, _)| path.as_bytes().starts_with(inside.as_bytes());
        let entries = || self.step.paths.range(inside.clone()..).take_while(is_inside);
        if entries().any(|(_, tracked)| !tracked.is_new || tracked.origin.is_some()) {
            return;
        }
        let made: Vec<PathBuf> = entries().map(|(path, _)| path.into()).collect();
        self.step.folders.forget(folder);
        if self.judge(folder).is_cache {
            self.step.new_caches.extend(self.store.disk.stat(folder).map(|stat| stat.st_ino));
            for path in made.iter().map(PathBuf::as_path).chain([folder]) {
                self.set_left(path, None);
                self.step.paths.remove(path.as_os_str());
                self.step.open.remove(path);
            }
        }
    }

    /// Records a change to `packed-refs` as changes to the refs in it.
    pub(super) fn note_packed_refs(&mut self) {
        let Some((git, old)) = self.step.packed.take() else { return };
        let new = self.store.disk.packed_refs(&git);
        let length = Some(git.as_os_str().len() as u32);
        let added = new.keys().filter(|name| !old.contains_key(*name));
        for name in old.keys().chain(added).filter(|name| old.get(*name) != new.get(*name)) {
            let real = git.join(name);
            if self.store.disk.stat(&real).is_some() {
                continue;
            }
            if !self.step.paths.contains_key(real.as_os_str()) {
                let before = old.get(name).map(|value| git::packed_entry(value));
                if let Err(why) = self.start_from(&real, length, before) {
                    self.losses.add(&real, why);
                }
            }
            self.leave(&real);
        }
    }
}
