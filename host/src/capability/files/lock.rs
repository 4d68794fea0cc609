//! One writer at a time for a file, even among plugins that declare no paths: in order of arrival
//! within a server, and by `flock` on the file itself between programs.

use super::snapshot::{Snapshot, Version};
use crate::grants::{FileAccess, FileError};
use crate::paths::read_more;
use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, OFlags};
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::fs::{File, Metadata, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::OwnedMutexGuard;

/// A blocking `flock` could not be cancelled, so it is tried again and again.
const RETRY: Duration = Duration::from_millis(1);

static QUEUES: Mutex<BTreeMap<PathBuf, Weak<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());

/// A write under way holds a clone, so cancelling its call does not end the turn early.
#[derive(Clone)]
pub struct LockedFile(Arc<Held>);

struct Held {
    real: PathBuf,
    current: Mutex<Current>,
    _place_in_queue: OwnedMutexGuard<()>,
}

pub struct Current {
    /// None while the file does not exist.
    pub file: Option<File>,
    /// Set once the plugin has read all of the file. Its next replacement is then an edit, which
    /// holds only if nobody else has changed the file since.
    pub snapshot: Option<Snapshot>,
}

impl LockedFile {
    pub async fn acquire(
        files: FileAccess,
        real: PathBuf,
        timeout: Duration,
    ) -> Result<Self, FileError> {
        let place = queue_for(&real).lock_owned().await;
        let started = Instant::now();
        let file = loop {
            let (file, found) = match open_replaceable(&files, &real) {
                Err(error) if error.is(ErrorKind::NotFound) => break None,
                opened => opened?,
            };
            // The writer before us may have put a new file in its place.
            let is_current = || {
                real.symlink_metadata()
                    .is_ok_and(|now| (now.dev(), now.ino()) == (found.dev(), found.ino()))
            };
            match file.try_lock() {
                // Where the file system has no locks, the queue is all there is.
                Ok(()) | Err(TryLockError::Error(_)) if is_current() => break Some(file),
                _ if started.elapsed() > timeout => {
                    return Err(FileError::because(
                        &real,
                        ErrorKind::ResourceBusy,
                        "another program holds a lock on it",
                    ));
                }
                _ => tokio::time::sleep(RETRY).await,
            }
        };
        let current = Mutex::new(Current { file, snapshot: None });
        Ok(Self(Arc::new(Held { real, current, _place_in_queue: place })))
    }

    pub fn path(&self) -> &Path {
        &self.0.real
    }

    pub fn current(&self) -> parking_lot::MutexGuard<'_, Current> {
        self.0.current.lock()
    }

    pub fn read(&self, limit: u64) -> Result<Option<Vec<u8>>, FileError> {
        let mut current = self.current();
        let Some(file) = &current.file else { return Ok(None) };
        let (at, mut bytes) = (FileError::at(self.path()), Vec::new());
        let version = Version::of(file).map_err(&at)?;
        read_more(file, version.size, 0, limit as usize, &mut bytes).map_err(&at)?;
        if version.size <= limit {
            current.snapshot = Some(Snapshot { version, bytes: bytes.clone() });
        }
        Ok(Some(bytes))
    }
}

/// Opens a file that may be written, but only for reading, so that any writer is another program.
pub fn open_replaceable(files: &FileAccess, real: &Path) -> Result<(File, Metadata), FileError> {
    let (file, found) = files.open(real, OFlags::RDONLY)?;
    if found.is_dir() {
        return Err(FileError::at(real)(Errno::ISDIR));
    }
    rustix::fs::accessat(CWD, real, rustix::fs::Access::WRITE_OK, AtFlags::empty())
        .map_err(FileError::at(real))?;
    // Root could write it anyway.
    if found.permissions().readonly() {
        return Err(FileError::because(real, ErrorKind::PermissionDenied, "the file is read-only"));
    }
    Ok((file, found))
}

fn queue_for(real: &Path) -> Arc<tokio::sync::Mutex<()>> {
    let mut queues = QUEUES.lock();
    queues.retain(|_, queue| queue.strong_count() > 0);
    let queue = queues.get(real).and_then(Weak::upgrade).unwrap_or_default();
    queues.insert(real.to_owned(), Arc::downgrade(&queue));
    queue
}
