//! Listing and deleting whole trees. A tree is checked to its last entry before any of it changes,
//! and every step goes through a folder handle.

use super::deadline::Deadline;
use crate::grants::{Access, FileAccess, FileError, ParentFolder};
use crate::journal::Act;
use crate::paths;
use rustix::fd::AsFd;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub struct Entry {
    /// Empty for the root itself.
    pub relative: PathBuf,
    pub kind: FileType,
}

impl Entry {
    /// `join` would add a slash for the root itself.
    pub fn below(&self, root: &Path) -> PathBuf {
        if self.is_root() { root.to_owned() } else { root.join(&self.relative) }
    }

    pub fn is_root(&self) -> bool {
        self.relative.as_os_str().is_empty()
    }
}

pub fn kind_of(files: &FileAccess, real: &Path) -> Result<FileType, FileError> {
    let parent = files.open_parent(real)?;
    kind_in(&parent.folder, &parent.name).map_err(FileError::at(real))
}

fn kind_in(folder: impl AsFd, name: &OsStr) -> io::Result<FileType> {
    let found = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(FileType::from_raw_mode(found.st_mode))
}

/// Everything at and below `root`, parents first. Each entry is checked as it is met.
pub fn entries(
    files: &FileAccess,
    root: &Path,
    deadline: &Deadline,
    mut check: impl FnMut(&Entry) -> Result<(), FileError>,
) -> Result<Vec<Entry>, FileError> {
    let mut found = vec![Entry { relative: PathBuf::new(), kind: kind_of(files, root)? }];
    let mut next = 0;
    while let Some(entry) = found.get(next) {
        next += 1;
        deadline.check().map_err(FileError::at(root))?;
        check(entry)?;
        if entry.kind.is_dir() {
            let (relative, real) = (entry.relative.clone(), entry.below(root));
            match list(&real, &relative, deadline, &mut found) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                listed => listed.map_err(FileError::at(&real))?,
            }
        }
    }
    Ok(found)
}

fn list(
    real: &Path,
    relative: &Path,
    deadline: &Deadline,
    found: &mut Vec<Entry>,
) -> io::Result<()> {
    let mut listing = rustix::fs::Dir::new(paths::open(real, OFlags::DIRECTORY)?)?;
    while let Some(child) = listing.read() {
        deadline.check()?;
        let child = child?;
        let name = OsStr::from_bytes(child.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        let kind = match child.file_type() {
            FileType::Unknown => kind_in(listing.fd()?, name)?,
            kind => kind,
        };
        found.push(Entry { relative: relative.join(name), kind });
    }
    Ok(())
}

pub fn check_removable(files: &FileAccess, root: &Path, entry: &Entry) -> Result<(), FileError> {
    // Packages ship client settings of their own, which go with the folder that they are for.
    let goes_with_project = crate::guard::is_client_file(&entry.relative);
    let access = if goes_with_project { Access::Read } else { Access::Write };
    Ok(files.check(&entry.below(root), access)?)
}

pub fn remove(
    files: &FileAccess,
    real: &Path,
    recursive: bool,
    deadline: &Deadline,
) -> Result<(), FileError> {
    files.check_removable(real)?;
    let found = if recursive {
        entries(files, real, deadline, |entry| check_removable(files, real, entry))?
    } else {
        vec![Entry { relative: PathBuf::new(), kind: kind_of(files, real)? }]
    };
    for (done, entry) in found.iter().rev().enumerate() {
        let path = entry.below(real);
        let removed = deadline.check().map_err(FileError::at(real));
        match removed.and_then(|()| unlink(files, &path, entry.kind)) {
            Err(error) if error.is(ErrorKind::NotFound) => {}
            Err(error) if error.is(ErrorKind::DirectoryNotEmpty) && !recursive => {
                let why = "is not empty; set recursive to delete it all";
                return Err(FileError::because(real, ErrorKind::DirectoryNotEmpty, why));
            }
            Err(error) if done > 0 => {
                let total = found.len();
                return Err(with_note(error, &format!("{done} of {total} entries were deleted")));
            }
            removed => removed?,
        }
    }
    files.open_parent(real)?.sync().map_err(FileError::at(real))
}

pub fn unlink(files: &FileAccess, real: &Path, kind: FileType) -> Result<(), FileError> {
    let ParentFolder { folder, name } = files.open_parent(real)?;
    let flags = if kind.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    files
        .record(Act::Remove(real), || rustix::fs::unlinkat(folder, name, flags))
        .map_err(FileError::at(real))
}

/// So that its entries can be deleted, whatever its mode was. Returns that mode.
pub fn open_up(folder: &Path) -> io::Result<Mode> {
    let folder = paths::open(folder, OFlags::DIRECTORY)?;
    let mode = Mode::from_raw_mode(rustix::fs::fstat(&folder)?.st_mode);
    if !mode.contains(Mode::RWXU) {
        rustix::fs::fchmod(folder, mode | Mode::RWXU)?;
    }
    Ok(mode)
}

/// Adds a second sentence to an error.
pub fn with_note(error: FileError, note: &str) -> FileError {
    let text = error.to_string();
    let FileError::Io(path, cause) = &error else { return error };
    let why = text.strip_prefix(&format!("{}: ", path.display())).unwrap_or(&text);
    let stop = if note.ends_with(['.', '?']) { "" } else { "." };
    FileError::because(path, cause.kind(), &format!("{why}. {note}{stop}"))
}
