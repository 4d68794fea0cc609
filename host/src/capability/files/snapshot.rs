//! What a file was when it was read, by which a change from outside is noticed.

use rustix::fd::AsFd;
use rustix::fs::{AtFlags, Stat};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Plugins know the error by these words, and start again.
const CHANGED: &str = "another program changed it meanwhile";

pub fn changed() -> io::Error {
    io::Error::new(ErrorKind::Interrupted, CHANGED)
}

pub fn is_changed(error: &io::Error) -> bool {
    error.kind() == ErrorKind::Interrupted
}

/// It changes with a file's contents and mode, but not when the file is renamed.
#[derive(Clone, Copy, PartialEq)]
pub struct Version {
    pub identity: (u64, u64),
    pub size: u64,
    modified: (i64, u64),
    mode: u32,
}

impl Version {
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Ok(Self::from(rustix::fs::fstat(file)?))
    }

    /// Of an entry itself, even if it is a link.
    pub fn at(folder: impl AsFd, name: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self::from(rustix::fs::statat(folder, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW)?))
    }
}

impl From<Stat> for Version {
    fn from(found: Stat) -> Self {
        Self {
            identity: (found.st_dev, found.st_ino),
            size: found.st_size as u64,
            modified: (found.st_mtime, found.st_mtime_nsec),
            mode: found.st_mode,
        }
    }
}

pub struct Snapshot {
    pub version: Version,
    /// Two writes within one tick of the clock leave the same time, so the bytes are compared too.
    pub bytes: Vec<u8>,
}

impl Snapshot {
    pub fn is_at(&self, folder: impl AsFd, name: impl AsRef<Path>) -> bool {
        Version::at(folder, name).is_ok_and(|now| now == self.version)
    }
}

pub fn starts_with(file: &File, bytes: &[u8]) -> bool {
    const CHUNK: usize = 64 << 10;
    let mut buffer = vec![0; bytes.len().min(CHUNK)];
    bytes.chunks(CHUNK).zip((0..).step_by(CHUNK)).all(|(expected, at)| {
        let found = &mut buffer[..expected.len()];
        file.read_exact_at(found, at).is_ok() && found == expected
    })
}
