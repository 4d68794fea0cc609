//! Putting an edited file in the place of the one that was read, unless another program has
//! changed that.
//!
//! A lease keeps new writers waiting while the old file is compared. The two files are then
//! exchanged, so that whatever was displaced can still be looked at, and put back.

use super::hidden_name;
use super::snapshot::{Snapshot, Version, changed, starts_with};
use crate::grants::{FileAccess, ParentFolder};
use crate::journal::Act;
use crate::paths;
use crate::platform::{Lease, Leased, exchange, start_writing_back};
use cap_tempfile::TempFile;
use rustix::fs::OFlags;
use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::path::Path;
use std::time::{Duration, Instant};

/// How long a writer may take to close the file before it counts as keeping it open.
const BRIEF_WRITE: Duration = Duration::from_millis(20);
/// For a writer that opened a file just as it lost its name.
const LATE_WRITE: Duration = Duration::from_secs(1);

pub struct Swap<'a> {
    pub files: &'a FileAccess,
    pub real: &'a Path,
    pub parent: &'a ParentFolder,
    pub old: &'a File,
    pub snapshot: &'a Snapshot,
    pub contents: &'a [u8],
}

impl Swap<'_> {
    /// `ResourceBusy` if another program keeps the old file open for writing. All that it wrote
    /// after a swap would be lost.
    pub fn put_in_place(&self, temporary: TempFile) -> io::Result<()> {
        // History keeps the old file while the disk takes the new one.
        start_writing_back(temporary.as_file());
        self.files.record(Act::Replace(self.real), || {
            temporary.as_file().sync_all()?;
            self.exchange_with(temporary)
        })?;
        self.parent.sync()?;
        self.carry_over(self.old, self.snapshot.version, &self.snapshot.bytes)
    }

    fn exchange_with(&self, temporary: TempFile) -> io::Result<()> {
        let ParentFolder { folder, name } = self.parent;
        let is_in_place = || self.snapshot.is_at(folder, name);
        let lease = match wait_for_lease(self.old, BRIEF_WRITE, is_in_place) {
            _ if !is_in_place() => return Err(changed()),
            Leased::Held(lease) => Some(lease),
            Leased::HasWriter => return Err(ErrorKind::ResourceBusy.into()),
            Leased::Unsupported => None,
        };
        if !starts_with(self.old, &self.snapshot.bytes) {
            return Err(changed());
        }
        let written = Version::of(temporary.as_file())?;
        let aside = hidden_name();
        temporary.replace(&aside)?;
        match exchange(folder, aside.as_ref(), name) {
            Ok(()) if self.snapshot.is_at(folder, &aside) && lease.iter().all(Lease::is_whole) => {
                folder.remove_file(&aside)?;
            }
            Ok(()) => return self.take_back(&aside, written, lease).and(Err(changed())),
            Err(error) => {
                let renamed = match error.kind() {
                    _ if !is_in_place() => Err(changed()),
                    ErrorKind::Unsupported => folder.rename(&aside, folder, name),
                    _ => Err(error),
                };
                renamed.inspect_err(|_| drop(folder.remove_file(&aside)))?;
            }
        }
        Ok(())
    }

    /// Undoes the exchange. On an error the other program's file stays at `aside`.
    fn take_back(&self, aside: &str, written: Version, lease: Option<Lease>) -> io::Result<()> {
        let ParentFolder { folder, name } = self.parent;
        let kept = |error| io::Error::other(format!("another version is kept as {aside}: {error}"));
        exchange(folder, aside.as_ref(), name).map_err(kept)?;
        // Writers may go on now, and the lease would keep out `carry_over` too.
        drop(lease);
        if Version::at(folder, aside)?.identity != written.identity {
            // A still newer file had taken our place.
            exchange(folder, aside.as_ref(), name).map_err(kept)?;
            return folder.remove_file(aside);
        }
        let ours = paths::open_in(folder, aside.as_ref(), OFlags::RDONLY);
        folder.remove_file(aside)?;
        self.carry_over(&ours?.into(), written, self.contents)
    }

    /// Brings what was written to a file after it lost its name to the file that has the name now.
    fn carry_over(&self, mut displaced: &File, version: Version, bytes: &[u8]) -> io::Result<()> {
        drop(wait_for_lease(displaced, LATE_WRITE, || true));
        if Version::of(displaced)? == version {
            return Ok(());
        }
        let (flags, start) = if starts_with(displaced, bytes) {
            (OFlags::APPEND, bytes.len() as u64)
        } else {
            (OFlags::TRUNC, 0)
        };
        let ParentFolder { folder, name } = self.parent;
        let mut file = File::from(paths::open_in(folder, name.as_ref(), OFlags::WRONLY | flags)?);
        displaced.seek(SeekFrom::Start(start))?;
        io::copy(&mut displaced, &mut file)?;
        file.sync_all()?;
        // The writer saved a whole version of its own, which lacks the edit.
        if flags == OFlags::TRUNC { Err(changed()) } else { Ok(()) }
    }
}

fn wait_for_lease(file: &File, longest: Duration, is_wanted: impl Fn() -> bool) -> Leased<'_> {
    let started = Instant::now();
    loop {
        match Lease::take(file) {
            Leased::HasWriter if started.elapsed() < longest && is_wanted() => {
                std::thread::sleep(Duration::from_micros(200));
            }
            other => return other,
        }
    }
}
