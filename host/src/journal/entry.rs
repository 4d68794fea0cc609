//! What stands at a path.

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::{self, Read, Write};

/// BLAKE3.
pub type Hash = [u8; 32];

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Entry {
    pub kind: Kind,
    pub mode: u32,
    pub owner: (u32, u32),
    /// No tool could have planted it there, so it is the user's own.
    pub was_guarded: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Kind {
    File(FileState),
    Folder,
    Link(OsString),
    Fifo,
    /// A folder whose contents are not kept, by its inode. Only a move of it is recorded.
    Cache(u64),
    /// A git ref, with the text that its loose file has or would have.
    Ref {
        value: Vec<u8>,
        is_loose: bool,
    },
    /// Nobody saw how the step left the path.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct FileState {
    pub stamp: Stamp,
    /// The file whose contents it is known to have, after a move, a `chmod` or an undo. If that
    /// was smaller, this one starts with them.
    pub origin: Option<Stamp>,
    /// For git's own files, which git rewrites without changing what they say.
    pub meaning: Option<Hash>,
}

/// Names one version of one file. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified: i64,
    /// None for a file with several names, since work on any of them moves this time.
    pub changed: Option<i64>,
}

pub fn nanoseconds(seconds: i64, fraction: u64) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(fraction as i64)
}

pub fn now() -> i64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
    nanoseconds(time.tv_sec, time.tv_nsec as u64)
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        Self {
            inode: stat.st_ino,
            size: stat.st_size as u64,
            modified: nanoseconds(stat.st_mtime, stat.st_mtime_nsec),
            changed: (stat.st_nlink <= 1).then(|| nanoseconds(stat.st_ctime, stat.st_ctime_nsec)),
        }
    }

    pub fn has_other_names(self) -> bool {
        self.changed.is_none()
    }

    /// What stays the same when the file is renamed or linked.
    pub fn under_any_name(self) -> Self {
        Self { changed: None, ..self }
    }

    pub fn matches(self, other: Self) -> bool {
        if self.has_other_names() || other.has_other_names() {
            return self.under_any_name() == other.under_any_name();
        }
        self == other
    }
}

impl Entry {
    /// For a kind that has no mode or owner to restore.
    pub fn bare(kind: Kind) -> Self {
        Self { kind, mode: 0, owner: (0, 0), was_guarded: false }
    }

    pub fn file(&self) -> Option<&FileState> {
        match &self.kind {
            Kind::File(file) => Some(file),
            _ => None,
        }
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.file().map(|file| file.stamp)
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.kind, Kind::Folder | Kind::Cache(_))
    }

    /// Whether two states are alike, given a way to compare files' contents.
    pub fn are_alike(
        a: Option<&Self>,
        b: Option<&Self>,
        have_same_contents: impl FnOnce(&FileState, &FileState) -> bool,
    ) -> bool {
        let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
        let have_same_mode = a.mode == b.mode;
        match (&a.kind, &b.kind) {
            (Kind::Unknown, _) | (_, Kind::Unknown) => false,
            (Kind::Ref { value: a, .. }, Kind::Ref { value: b, .. }) => a == b,
            (Kind::File(a), Kind::File(b)) => match a.meaning.zip(b.meaning) {
                Some((a, b)) => have_same_mode && a == b,
                None => have_same_mode && have_same_contents(a, b),
            },
            (a, b) => have_same_mode && a == b,
        }
    }

    /// Whether nothing has touched the entry between two looks.
    pub fn is_untouched(a: Option<&Self>, b: Option<&Self>) -> bool {
        Self::are_alike(a, b, |a, b| a.stamp.matches(b.stamp))
    }
}

/// Returns the hash of what was copied, and its size.
pub fn copy_and_hash(mut from: impl Read, mut to: impl Write) -> io::Result<(Hash, u64)> {
    let (mut hasher, mut buffer) = (blake3::Hasher::new(), [0; 32 << 10]);
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok((hasher.finalize().into(), hasher.count())),
            count => {
                hasher.update(&buffer[..count]);
                to.write_all(&buffer[..count])?;
            }
        }
    }
}
