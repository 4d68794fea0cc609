//! Making every file that an undo will put in place, beside that place, before anything changes. So
//! a full disk or damaged contents stop it while there is still nothing to take back.

use super::intent::{Intent, OPEN_FOLDER};
use super::plan::{Action, Source};
use crate::history::History;
use crate::journal::{Disk, Entry, Kind, Stamp, Store, copy_and_hash};
use crate::paths;
use crate::platform::{sync_file_system, through};
use anyhow::{Context, Result, bail};
use cap_std::fs::Dir;
use rustix::fd::OwnedFd;
use rustix::fs::{AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Syncing more files than this one by one is slow, so they are synced together.
const FEW_FILES: usize = 32;

pub fn set_mode(disk: &Disk, real: &Path, mode: u32) -> io::Result<()> {
    let handle = disk.open(real, OFlags::PATH)?;
    if FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode).is_symlink() {
        return Ok(());
    }
    Ok(rustix::fs::chmod(through(&handle), Mode::from_raw_mode(mode))?)
}

/// Only root can give an entry back to another owner.
pub fn set_owner(folder: &OwnedFd, name: &OsStr, wanted: &Entry) {
    let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    // An entry that was recorded without an owner has zeros.
    if wanted.owner != (0, 0) && wanted.owner != own {
        let (user, group) = (Uid::from_raw(wanted.owner.0), Gid::from_raw(wanted.owner.1));
        let _ =
            rustix::fs::chownat(folder, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
    }
}

pub fn open_source(store: &Store, source: &Source) -> io::Result<File> {
    match source {
        Source::Stored(hash) => store.open_contents(hash),
        Source::Moved(path) | Source::Copied(path, _) => Ok(store.disk.file(path.as_ref())?.0),
        Source::Entry | Source::InPlace => Err(io::ErrorKind::NotFound.into()),
    }
}

pub fn fill(history: &History, intent: &Intent) -> Result<()> {
    let disk = &history.store.disk;
    // An earlier try may have got part of the way.
    discard(disk, intent);
    for (folder, mode) in intent.closed_folders() {
        let _ = set_mode(disk, folder, mode | OPEN_FOLDER);
    }
    let mut stages = HashMap::new();
    for stage in intent.stages() {
        let make = || {
            let (folder, name) = disk.parent(&stage)?;
            rustix::fs::mkdirat(folder, name, Mode::RWXU)?;
            disk.open(&stage, OFlags::DIRECTORY)
        };
        let context =
            || format!("cannot write in {}", history.shown(stage.parent().unwrap_or(&stage)));
        let device = File::from(make().with_context(context)?).metadata()?.dev();
        stages.entry(device).or_insert(stage);
    }
    let staged = (0..intent.actions.len())
        .filter_map(|index| Some((&intent.actions[index], intent.staged_path(index)?)));
    let staged: Vec<_> =
        staged.filter(|(action, _)| !matches!(action.source, Source::Moved(_))).collect();
    let mut maker = Maker {
        store: &history.store,
        syncs_each: staged.len() <= FEW_FILES,
        linked: HashMap::new(),
    };
    for (action, path) in &staged {
        maker
            .make(action, path)
            .with_context(|| format!("cannot restore {}", history.shown(action.path())))?;
    }
    if !maker.syncs_each {
        stages
            .values()
            .try_for_each(|stage| sync_file_system(disk.open(stage, OFlags::DIRECTORY)?))?;
    }
    Ok(())
}

/// Takes back all that `fill` has done.
pub fn discard(disk: &Disk, intent: &Intent) {
    for stage in intent.stages() {
        if let Ok((folder, name)) = disk.parent(&stage) {
            let _ = Dir::from_std_file(folder.into()).remove_dir_all(name);
        }
    }
    for (folder, mode) in intent.closed_folders().collect::<Vec<_>>().into_iter().rev() {
        let _ = set_mode(disk, folder, mode);
    }
}

struct Maker<'a> {
    store: &'a Store,
    syncs_each: bool,
    /// The first copy of each file, by what all of its names had in common.
    linked: HashMap<Stamp, PathBuf>,
}

impl Maker<'_> {
    fn make(&mut self, action: &Action, staged: &Path) -> Result<()> {
        let Some(wanted) = &action.wanted else { return Ok(()) };
        let disk = &self.store.disk;
        let (folder, name) = disk.parent(staged)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let create = || paths::open_in(&folder, name.as_ref(), flags).map(File::from);
        let file = match &wanted.kind {
            Kind::Link(text) => rustix::fs::symlinkat(text, &folder, name).map(|()| None)?,
            Kind::Fifo => {
                rustix::fs::mknodat(&folder, name, FileType::Fifo, Mode::RUSR, 0).map(|()| None)?
            }
            Kind::Ref { value, .. } => {
                let mut file = create()?;
                file.write_all(value)?;
                Some(file)
            }
            Kind::File(state) => {
                let first = self
                    .linked
                    .entry(state.stamp.under_any_name())
                    .or_insert_with(|| staged.to_owned());
                if first != staged && !wanted.was_guarded {
                    let (first_folder, first) = disk.parent(first)?;
                    if rustix::fs::linkat(first_folder, first, &folder, name, AtFlags::empty())
                        .is_ok()
                    {
                        return Ok(());
                    }
                }
                if wanted.was_guarded {
                    self.linked.remove(&state.stamp.under_any_name());
                }
                let file = create()?;
                self.copy(&action.source, &file)?;
                // An index that says the same may have another size.
                if state.meaning.is_none() && file.metadata()?.len() > state.stamp.size {
                    file.set_len(state.stamp.size)?;
                }
                // A file that replaces another must look new, or a build would not notice it.
                if action.present.is_none() {
                    set_time(&file, state.stamp.modified)?;
                }
                Some(file)
            }
            Kind::Folder | Kind::Cache(_) | Kind::Unknown => return Ok(()),
        };
        set_owner(&folder, name, wanted);
        match file {
            Some(file) => {
                rustix::fs::fchmod(&file, Mode::from_raw_mode(wanted.mode))?;
                if self.syncs_each {
                    file.sync_all()?;
                }
                Ok(())
            }
            None => Ok(set_mode(disk, staged, wanted.mode)?),
        }
    }

    fn copy(&self, source: &Source, to: &File) -> Result<()> {
        let from = open_source(self.store, source)?;
        let (found, _) = copy_and_hash(&from, to)?;
        match source {
            Source::Stored(hash) if *hash != found => {
                self.store.discard_contents(hash);
                bail!("the history's copy of it is damaged. Another undo restores the rest.")
            }
            Source::Copied(_, held)
                if !Stamp::of(&rustix::fs::fstat(&from)?).matches(held.stamp) =>
            {
                bail!("it has changed meanwhile")
            }
            _ => Ok(()),
        }
    }
}

fn set_time(file: &File, nanoseconds: i64) -> io::Result<()> {
    let time = Timespec {
        tv_sec: nanoseconds.div_euclid(1_000_000_000),
        tv_nsec: nanoseconds.rem_euclid(1_000_000_000),
    };
    Ok(rustix::fs::futimens(file, &Timestamps { last_access: time, last_modification: time })?)
}
