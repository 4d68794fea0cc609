//! Copying a tree. Each new folder is filled under a hidden name and renamed when all is done, so a
//! copy that is cancelled or fails leaves nothing in the way of the next.

mod maker;

use super::deadline::Deadline;
use super::hidden_name;
use super::lock::open_replaceable;
use super::snapshot::Version;
use super::transfer::copy_attributes;
use super::tree::{self, Entry, kind_of, with_note};
use crate::grants::{Access, FileAccess, FileError};
use crate::journal::Act;
use crate::paths;
use crate::platform::{rename_to_free_name, sync_file_system};
use maker::Maker;
use rustix::fs::{FileType, Mode, OFlags, Timespec, Timestamps};
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const EXISTS: &str = "already exists; set overwrite to replace it";
/// Syncing more new entries than this one by one is slow, so they are synced together at the end.
const FEW_ENTRIES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A file that is replaced keeps its own mode and links.
    Copy,
    /// The new entries are to pass for the old: times, owners and hard links are kept.
    Move,
}

pub struct Copy<'a> {
    pub files: &'a FileAccess,
    pub source: &'a Path,
    pub target: &'a Path,
    /// A folder is then merged into one that exists.
    pub overwrite: bool,
    pub purpose: Purpose,
    pub deadline: &'a Deadline,
}

pub struct Step {
    pub entry: Entry,
    /// Of the source, as it was copied. None if it had gone by then.
    pub copied: Option<Version>,
    /// Where the copy is made.
    destination: PathBuf,
    placing: Placing,
}

#[derive(Clone, Copy, PartialEq)]
enum Placing {
    Replaces,
    New,
    /// A new folder, under a hidden name for now.
    Hidden,
    InsideHidden,
}

pub fn check_apart(source: &Path, target: &Path) -> Result<(), FileError> {
    if paths::is_within(target, source) {
        return Err(FileError::because(
            target,
            ErrorKind::InvalidInput,
            "is the source, or inside it",
        ));
    }
    Ok(())
}

impl Copy<'_> {
    /// Links are copied as links.
    pub fn run(&self) -> Result<Vec<Step>, FileError> {
        check_apart(self.source, self.target)?;
        let mut steps = self.plan()?;
        let Err(error) = self.carry_out(&mut steps) else { return Ok(steps) };
        self.discard(&steps);
        let is_visible = |step: &&Step| matches!(step.placing, Placing::Replaces | Placing::New);
        let files = steps.iter().filter(is_visible).filter(|step| !step.entry.kind.is_dir());
        let note = match files.filter(|step| step.copied.is_some()).count() {
            0 => "Nothing was copied".to_owned(),
            count => format!("Of {} entries, {count} were copied", steps.len()),
        };
        Err(with_note(error, &note))
    }

    fn plan(&self) -> Result<Vec<Step>, FileError> {
        let entries =
            tree::entries(self.files, self.source, self.deadline, |entry| self.check(entry))?;
        let mut steps = Vec::with_capacity(entries.len());
        // Where the folders that are hidden for now are made, by their relative paths.
        let mut hidden: HashMap<PathBuf, PathBuf> = HashMap::new();
        for entry in entries {
            self.deadline.check().map_err(FileError::at(self.source))?;
            let to = entry.below(self.target);
            let hidden_parent = entry.relative.parent().and_then(|parent| hidden.get(parent));
            let placing = match hidden_parent {
                Some(_) => Placing::InsideHidden,
                None => self.placing(&entry, &to)?,
            };
            let destination = match hidden_parent.zip(to.file_name()) {
                Some((parent, name)) => parent.join(name),
                None if placing == Placing::Hidden => to.with_file_name(hidden_name()),
                None => to,
            };
            if entry.kind.is_dir() && matches!(placing, Placing::Hidden | Placing::InsideHidden) {
                hidden.insert(entry.relative.clone(), destination.clone());
            }
            steps.push(Step { entry, copied: None, destination, placing });
        }
        Ok(steps)
    }

    fn check(&self, entry: &Entry) -> Result<(), FileError> {
        let (files, from, to) = (self.files, entry.below(self.source), entry.below(self.target));
        files.check(&from, Access::Read)?;
        if self.purpose == Purpose::Move {
            tree::check_removable(files, self.source, entry)?;
        }
        match entry.kind {
            FileType::Directory => Ok(files.check(&to, Access::Write)?),
            FileType::RegularFile => Ok(files.check_removable(&to)?),
            FileType::Symlink => Ok(files.check_removable(&to).and(files.check_link_name(&to))?),
            _ => Err(FileError::because(&from, ErrorKind::InvalidInput, "is not a regular file")),
        }
    }

    fn placing(&self, entry: &Entry, to: &Path) -> Result<Placing, FileError> {
        let files = self.files;
        let refuse = |why| Err(FileError::because(to, ErrorKind::InvalidInput, why));
        // Under a hidden name, a folder would lack the protection that its own name gives it.
        let may_be_hidden = || files.check_removable(to).and(files.check_link_name(to)).is_ok();
        match kind_of(files, to) {
            Err(_) if entry.kind.is_dir() && may_be_hidden() => Ok(Placing::Hidden),
            Err(_) => Ok(Placing::New),
            Ok(_) if !self.overwrite => refuse(EXISTS),
            Ok(old) if old.is_dir() != entry.kind.is_dir() => {
                refuse("a file and a folder cannot replace each other")
            }
            Ok(FileType::RegularFile) => open_replaceable(files, to).map(|_| Placing::Replaces),
            Ok(_) => Ok(Placing::Replaces),
        }
    }

    fn carry_out(&self, steps: &mut [Step]) -> Result<(), FileError> {
        let syncs_each = steps.len() <= FEW_ENTRIES;
        let mut maker = Maker::new(self, syncs_each);
        let mut new_folders = Vec::new();
        for (index, step) in steps.iter_mut().enumerate() {
            self.deadline.check().map_err(FileError::at(self.target))?;
            let from = step.entry.below(self.source);
            let (source, found) = match self.open_source(&from, step.entry.kind) {
                Err(error) if error.is(ErrorKind::NotFound) && !step.entry.is_root() => continue,
                opened => opened?,
            };
            let version = Version::of(&source).map_err(FileError::at(&from))?;
            maker.make(step, &source, &found).map_err(|error| match error {
                FileError::Io(_, cause) => FileError::Io(step.entry.below(self.target), cause),
                denied => denied,
            })?;
            step.copied = Some(version);
            if found.is_dir() && step.placing != Placing::Replaces {
                new_folders.push((index, found));
            }
        }
        // Only now, since a read-only folder cannot be filled, and filling one changes its time.
        for (index, found) in new_folders.iter().rev() {
            self.finish_folder(&steps[*index], found).map_err(FileError::at(self.target))?;
        }
        if !syncs_each {
            let root = paths::open(&steps[0].destination, OFlags::DIRECTORY);
            root.and_then(sync_file_system).map_err(FileError::at(self.target))?;
        }
        self.deadline.check().map_err(FileError::at(self.target))?;
        let is_hidden = |step: &&Step| step.placing == Placing::Hidden && step.copied.is_some();
        steps.iter().filter(is_hidden).try_for_each(|step| self.reveal(step))
    }

    fn open_source(&self, from: &Path, kind: FileType) -> Result<(File, Metadata), FileError> {
        if !kind.is_symlink() {
            let flags = if kind.is_dir() { OFlags::DIRECTORY } else { OFlags::RDONLY };
            return self.files.open(from, flags);
        }
        let link = paths::open(from, OFlags::PATH | OFlags::NOFOLLOW).map(File::from);
        link.and_then(|link| link.metadata().map(|found| (link, found)))
            .map_err(FileError::at(from))
    }

    fn finish_folder(&self, step: &Step, found: &Metadata) -> io::Result<()> {
        self.deadline.check()?;
        let folder = File::from(paths::open(&step.destination, OFlags::DIRECTORY)?);
        let source = paths::open(&step.entry.below(self.source), OFlags::DIRECTORY).map(File::from);
        self.files.record(Act::Restyle(&step.destination), || {
            self.finish(source.ok().as_ref(), found, &folder)
        })
    }

    fn finish(&self, source: Option<&File>, found: &Metadata, new: &File) -> io::Result<()> {
        let mut kept_bits = 0o777;
        if self.purpose == Purpose::Move {
            // Like `mv`, it goes on where the user or the file system cannot keep these.
            if source.is_some_and(|source| copy_attributes(source, found, new).is_ok()) {
                kept_bits = 0o7777;
            }
            rustix::fs::futimens(new, &times_of(found))?;
        }
        Ok(rustix::fs::fchmod(new, Mode::from_raw_mode(found.mode() & kept_bits))?)
    }

    fn reveal(&self, step: &Step) -> Result<(), FileError> {
        let to = step.entry.below(self.target);
        let parent = self.files.open_parent(&to)?;
        let hidden = step.destination.file_name().unwrap_or_default();
        let rename = || rename_to_free_name(&parent.folder, hidden, &parent.folder, &parent.name);
        self.files
            .record(Act::Move { from: &step.destination, to: &to }, rename)
            .and_then(|()| parent.sync())
            .map_err(FileError::at(&to))
    }

    fn discard(&self, steps: &[Step]) {
        let is_hidden =
            |step: &&Step| matches!(step.placing, Placing::Hidden | Placing::InsideHidden);
        // The step after the last finished one may have made its entry, too.
        let begun = steps.iter().rposition(|step| step.copied.is_some()).map_or(1, |last| last + 2);
        let made = steps.iter().take(begun).filter(is_hidden);
        for folder in made.clone().filter(|step| step.entry.kind.is_dir()) {
            let _ = tree::open_up(&folder.destination);
        }
        for step in made.rev() {
            let _ = tree::unlink(self.files, &step.destination, step.entry.kind);
        }
    }
}

fn times_of(found: &Metadata) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: found.atime(), tv_nsec: found.atime_nsec() },
        last_modification: Timespec { tv_sec: found.mtime(), tv_nsec: found.mtime_nsec() },
    }
}
