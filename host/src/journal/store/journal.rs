//! A recorder's journal, as it is opened to be settled.

use super::{JOURNALS, open_private};
use crate::journal::entry::{Hash, Stamp, copy_and_hash};
use crate::journal::log::LOG;
use cap_std::fs::Dir;
use rustix::fs::{AtFlags, Mode};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub struct Journal {
    pub id: String,
    pub folder: Dir,
    pub log: File,
    pub is_abandoned: bool,
    /// How far its ended steps reach in the log, and the room that they no longer need.
    pub settled: u64,
    pub released: u64,
}

impl Journal {
    pub fn open(history: &Dir, id: &str, settled: u64) -> io::Result<Self> {
        let folder = history.open_dir(Path::new(JOURNALS).join(id))?;
        let log = open_private(&folder, LOG)?;
        let is_abandoned = log.try_lock().is_ok();
        Ok(Self { id: id.to_owned(), folder, log, is_abandoned, settled, released: 0 })
    }

    /// The hash of a file that was kept by a link, unless it has changed since.
    pub fn hash_linked(&self, name: u64, then: Stamp) -> Option<Hash> {
        let name = name.to_string();
        let stat = rustix::fs::statat(&self.folder, &name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        let found = Stamp::of(&stat);
        // A logger goes on writing to a file that has lost its name.
        let has_grown = found.size > then.size && found.modified > then.modified;
        if found.under_any_name() != then.under_any_name() && !has_grown {
            return None;
        }
        if !found.has_other_names() && stat.st_mode & 0o400 == 0 {
            rustix::fs::chmodat(&self.folder, &name, Mode::RUSR, AtFlags::empty()).ok()?;
        }
        Some(copy_and_hash(self.folder.open(name).ok()?.take(then.size), io::sink()).ok()?.0)
    }
}
