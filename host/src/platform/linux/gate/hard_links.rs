//! Files that also have a name outside the grants. pnpm, uv and Bun link a project's packages to a
//! store that all of the user's projects share, so a write to one would reach them all. Such a file
//! gets an inode of its own before it changes.

use super::Gate;
use super::lookup::{kind_of, open_plain};
use crate::platform::through;
use cap_std::fs::Dir;
use cap_tempfile::TempFile;
use rustix::fd::OwnedFd;
use rustix::fs::{CWD, FileType, OFlags, Stat};
use rustix::io::{Errno, Result};
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The device and the inode.
type Identity = (u64, u64);

fn identity(stat: &Stat) -> Identity {
    (stat.st_dev, stat.st_ino)
}

#[derive(Default)]
pub struct HardLinks {
    /// Files of which every name is known to be writable.
    all_inside: RefCell<HashSet<Identity>>,
    /// How many writable names each linked file had when they were last counted.
    counted: RefCell<HashMap<Identity, usize>>,
}

impl HardLinks {
    /// Saves counting the names of a file that had only one before the command linked it.
    pub fn note_link_to(&self, before: &Stat) {
        if before.st_nlink <= 1 {
            self.all_inside.borrow_mut().insert(identity(before));
        }
    }
}

impl Gate {
    /// Returns a handle on the file that has taken the place of `real`, if one had to.
    pub(super) fn unlink_from_outside(&self, real: &Path, stat: &Stat) -> Result<Option<OwnedFd>> {
        let is_linked = stat.st_nlink > 1 && kind_of(stat) == FileType::RegularFile;
        if !is_linked || self.view.is_private(real) || !self.has_outside_name(stat) {
            return Ok(None);
        }
        self.check_entry(real)?;
        let (folder, name) = real.parent().zip(real.file_name()).ok_or(Errno::ACCESS)?;
        let folder = self.open_real(folder)?;
        let copy = || -> io::Result<()> {
            let old = open_plain(&folder, name.as_bytes(), OFlags::NOFOLLOW)?;
            let mut old = File::open(through(&old))?;
            let folder = Dir::from_std_file(folder.try_clone()?.into());
            let mut new = TempFile::new(&folder)?;
            io::copy(&mut old, &mut new)?;
            let (was, file) = (old.metadata()?, new.as_file().try_clone()?.into_std());
            file.set_permissions(was.permissions())?;
            file.set_modified(was.modified()?)?;
            new.replace(name)
        };
        copy().map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
        open_plain(&folder, name.as_bytes(), OFlags::NOFOLLOW).map(Some)
    }

    fn open_real(&self, real: &Path) -> Result<OwnedFd> {
        if self.policy.namespaces {
            self.view.open_outside(real)
        } else {
            open_plain(CWD, real.as_os_str().as_bytes(), OFlags::DIRECTORY)
        }
    }

    fn has_outside_name(&self, stat: &Stat) -> bool {
        let (links, file, names) = (&self.hard_links, identity(stat), stat.st_nlink as usize);
        if links.all_inside.borrow().contains(&file) {
            return false;
        }
        // An old count may be trusted only to say yes, which at worst costs a needless copy.
        let is_short = || links.counted.borrow().get(&file).map(|inside| *inside < names);
        if is_short() != Some(true) {
            links.counted.replace(self.count_writable_names());
        }
        let has_outside_name = is_short().unwrap_or(true);
        if !has_outside_name {
            links.all_inside.borrow_mut().insert(file);
        }
        has_outside_name
    }

    fn count_writable_names(&self) -> HashMap<Identity, usize> {
        let (policy, mut counts) = (&self.policy, HashMap::new());
        let (mut pending, mut seen) = (policy.write.clone(), HashSet::<PathBuf>::new());
        while let Some(folder) = pending.pop() {
            let Ok(handle) = self.open_real(&folder) else { continue };
            if !seen.insert(folder.clone()) {
                continue;
            }
            for entry in std::fs::read_dir(through(&handle)).into_iter().flatten().flatten() {
                let (Ok(found), path) = (entry.metadata(), folder.join(entry.file_name())) else {
                    continue;
                };
                if found.is_dir() {
                    pending.push(path);
                } else if found.nlink() > 1
                    && policy.may_write(&path)
                    && !policy.hides(&path)
                    && policy.guard.classify(&path).is_none()
                {
                    *counts.entry((found.dev(), found.ino())).or_default() += 1;
                }
            }
        }
        counts
    }
}
