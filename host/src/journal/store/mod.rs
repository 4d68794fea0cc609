//! The history's folder, which all of a user's servers share.
//!
//! | Path | Holds |
//! |---|---|
//! | `format` | The version of all this |
//! | `ledger` | How much room is taken |
//! | `settling` | The lock for all that follows. It is not empty while those change. |
//! | `spare` | Disk space that is given up when the disk is full, so that an undo can free more |
//! | `journals/ID/` | What a recorder has written |
//! | `contents/HASH` | The contents of files |
//! | `projects/NAME/NUMBER-KEY` | The steps |

mod evict;
mod fold;
mod journal;
mod ledger;
mod reduce;
mod settle;
mod unlinked;

pub use settle::Depth;

use super::disk::Disk;
use super::entry::Hash;
use super::frame;
use super::step::Step;
use crate::paths;
use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

const FORMAT: &str = "1\n";
const JOURNALS: &str = "journals";
const CONTENTS: &str = "contents";
const PROJECTS: &str = "projects";
const SPARE: &str = "spare";
const BLOCK_BYTES: u64 = 4096;
/// For a file's name in its folder.
const NAME_BYTES: u64 = 128;

/// The room that a file of this size takes.
pub(super) fn on_disk(size: u64) -> u64 {
    size.next_multiple_of(BLOCK_BYTES) + NAME_BYTES
}

pub struct Store {
    pub disk: Disk,
    path: PathBuf,
    has_writer: fn(&File) -> bool,
}

/// A step's file.
pub struct StepFile {
    pub number: u64,
    /// From the history's folder.
    path: PathBuf,
}

impl Store {
    /// It makes nothing. In a helper this must come before any namespace.
    pub fn new(state: &Path, has_writer: fn(&File) -> bool) -> io::Result<Self> {
        Ok(Self {
            has_writer,
            disk: Disk::new()?,
            path: paths::resolve(state, true)?.real.join("history"),
        })
    }

    pub fn exists(&self) -> bool {
        self.disk.has(&self.path, "format")
    }

    /// Opened anew for each use, since the user may delete it at any time.
    fn folder(&self) -> io::Result<Dir> {
        let folder = self.open_or_make(&self.path)?;
        match folder.read("format").unwrap_or_default() {
            found if found == FORMAT.as_bytes() => {}
            found if found.iter().all(|byte| *byte == 0) => {
                for name in [JOURNALS, CONTENTS, PROJECTS] {
                    self.open_or_make(&self.path.join(name))?;
                }
                open_private(&folder, "format")?.write_all(FORMAT.as_bytes())?;
            }
            _ => {
                let path = self.path.display();
                let why = format!("{path} has another version's format; delete it to start anew");
                return Err(io::Error::new(ErrorKind::Unsupported, why));
            }
        }
        Ok(folder)
    }

    fn open_or_make(&self, real: &Path) -> io::Result<Dir> {
        let mut opened = self.disk.open(real, OFlags::DIRECTORY);
        if let (Err(Errno::NOENT), Some((parent, name))) =
            (&opened, real.parent().zip(real.file_name()))
        {
            let parent = self.open_or_make(parent)?;
            match rustix::fs::mkdirat(&parent, name, Mode::RWXU) {
                // A helper has its command's umask.
                Ok(()) => {
                    rustix::fs::chmodat(&parent, name, Mode::RWXU, rustix::fs::AtFlags::empty())?
                }
                Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
            opened = self.disk.open(real, OFlags::DIRECTORY);
        }
        Ok(Dir::from_std_file(opened?.into()))
    }

    /// A project's own folder, which also has room for an undo's plan.
    pub fn project_folder(&self, project: &str) -> io::Result<Dir> {
        self.folder()?;
        self.open_or_make(&self.path.join(PROJECTS).join(project))
    }

    /// Tries once more without the spare space, if the disk is full.
    pub fn despite_full_disk<T>(&self, work: impl Fn() -> io::Result<T>) -> io::Result<T> {
        work().or_else(|error| {
            let is_full = matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
            if is_full && self.folder()?.remove_file(SPARE).is_ok() { work() } else { Err(error) }
        })
    }

    /// Of a file in a project's folder. It is 0 if there is none.
    pub fn size_in_project(&self, project: &str, name: &str) -> u64 {
        let found = self.disk.stat(&self.path.join(PROJECTS).join(project).join(name));
        found.map_or(0, |found| found.st_size as u64)
    }

    /// The newest first.
    pub fn step_files(&self, project: &str) -> Vec<StepFile> {
        let folder = Path::new(PROJECTS).join(project);
        let names = self.disk.names(&self.path.join(&folder)).unwrap_or_default();
        let parse = |name: std::ffi::OsString| {
            let number = name.to_str()?.split_once('-')?.0.parse().ok()?;
            Some(StepFile { number, path: folder.join(name) })
        };
        let mut files: Vec<_> = names.into_iter().filter_map(parse).collect();
        files.sort_by_key(|file| std::cmp::Reverse(file.number));
        files
    }

    /// None if it has gone or is damaged.
    pub fn read_step(&self, file: &StepFile) -> Option<Step> {
        frame::decode(self.disk.file(&self.path.join(&file.path)).ok()?.0)
    }

    /// Whoever reads it must check it against the hash, since nothing here is synced.
    pub fn open_contents(&self, hash: &Hash) -> io::Result<File> {
        Ok(self.disk.file(&self.path.join(contents_path(hash)))?.0)
    }

    /// Damaged contents must not pass for a good copy of the next file that has them.
    pub fn discard_contents(&self, hash: &Hash) {
        let _ = self.folder().and_then(|folder| folder.remove_file(contents_path(hash)));
    }

    pub fn has_contents(&self, hash: &Hash) -> bool {
        self.disk.stat(&self.path.join(contents_path(hash))).is_some()
    }
}

fn contents_path(hash: &Hash) -> PathBuf {
    Path::new(CONTENTS).join(hex::encode(hash))
}

/// Opens a file to read and write it, and makes it if it is missing.
fn open_private(folder: &Dir, name: impl AsRef<Path>) -> io::Result<File> {
    let file = paths::open_in(folder, name.as_ref(), OFlags::RDWR | OFlags::CREATE)?;
    let mode = Mode::RUSR | Mode::WUSR;
    if rustix::fs::fstat(&file)?.st_mode & 0o777 != mode.bits() {
        rustix::fs::fchmod(&file, mode)?;
    }
    Ok(file.into())
}

/// Replaces a file all at once. Only the holder of the `settling` lock may call this.
fn write_whole(folder: &Dir, path: &Path, mut bytes: impl io::Read) -> io::Result<()> {
    const TEMPORARY: &str = "new";
    let _ = folder.remove_file(TEMPORARY);
    let written =
        open_private(folder, TEMPORARY).and_then(|mut file| io::copy(&mut bytes, &mut file));
    written
        .and_then(|_| folder.rename(TEMPORARY, folder, path))
        .inspect_err(|_| drop(folder.remove_file(TEMPORARY)))
}
