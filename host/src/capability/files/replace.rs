//! Writing a file so that a crash or a full disk leaves the old contents or the new.

use super::lock::{LockedFile, read_start};
use crate::config::ownership::{create_private_folder, write_private_file};
use crate::grants::{FileError, Files, Place};
use cap_tempfile::TempFile;
use rustix::fs::{OFlags, XattrFlags};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::Path;

pub fn replace(
    files: &Files,
    locked: &LockedFile,
    contents: &[u8],
    recovery: &Path,
) -> Result<(), FileError> {
    let place = files.make_place(locked.path())?;
    let mut current = locked.file();
    let renamed =
        stand_in(&place, current.as_ref()).and_then(|new| put_in_place(new, &place, contents));
    // Busy is a file that is mounted on its own.
    let cannot_rename = |error: &io::Error| {
        matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ResourceBusy)
    };
    let written = match (renamed, current.as_ref()) {
        (Err(error), Some(file)) if cannot_rename(&error) => {
            rewrite(file, locked.path(), contents, recovery)
        }
        (renamed, _) => renamed.map(|file| *current = Some(file)),
    };
    written.map_err(FileError::at(locked.path()))
}

/// A temporary file like the old one in all but contents, or `PermissionDenied` if none can be.
fn stand_in<'a>(place: &'a Place, old: Option<&File>) -> io::Result<TempFile<'a>> {
    let Some(old) = old else { return TempFile::new(&place.folder) };
    let found = old.metadata()?;
    if found.nlink() > 1 {
        return Err(ErrorKind::PermissionDenied.into());
    }
    let temporary = TempFile::new(&place.folder)?;
    let new = temporary.as_file();
    fchown(new, Some(found.uid()), Some(found.gid())).map_err(|_| ErrorKind::PermissionDenied)?;
    // Access control lists are among these.
    let mut names = vec![0; 4096];
    let length = rustix::fs::flistxattr(old, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let mut value = vec![0; 1 << 16];
        let length = rustix::fs::fgetxattr(old, name, &mut value[..])?;
        rustix::fs::fsetxattr(new, name, &value[..length], XattrFlags::empty())
            .map_err(|_| ErrorKind::PermissionDenied)?;
    }
    rustix::fs::fchmod(new, rustix::fs::Mode::from_raw_mode(found.mode() as _))?;
    Ok(temporary)
}

/// Returns the new file, locked before any other writer can see it.
fn put_in_place(mut temporary: TempFile, place: &Place, contents: &[u8]) -> io::Result<File> {
    temporary.write_all(contents)?;
    let file = temporary.as_file().try_clone()?.into_std();
    file.sync_all()?;
    let _ = file.try_lock();
    temporary.replace(&place.name)?;
    place.sync()?;
    Ok(file)
}

/// In place, which keeps hard links and the owner. The old contents are kept until it is done.
fn rewrite(file: &File, real: &Path, contents: &[u8], recovery: &Path) -> io::Result<()> {
    let old = read_start(file, u64::MAX)?;
    let folder = recovery.join(&crate::auth::random_hex()[..12]);
    let saved = create_private_folder(&folder)
        .and_then(|()| write_private_file(&folder.join("path"), real.as_os_str().as_bytes()))
        .and_then(|()| write_private_file(&folder.join("contents"), &old))
        .and_then(|()| File::open(recovery)?.sync_all());
    let write = |bytes: &[u8]| {
        file.write_all_at(bytes, 0)?;
        file.set_len(bytes.len() as u64)?;
        file.sync_all()
    };
    let written = match saved {
        Err(error) => Err(io::Error::other(format!(
            "cannot save a recovery copy in {}: {error}",
            recovery.display()
        ))),
        Ok(()) => match write(contents) {
            Err(error) if write(&old).is_err() => {
                return Err(io::Error::other(format!(
                    "its old contents are in {}: {error}",
                    folder.display()
                )));
            }
            written => written,
        },
    };
    let _ = fs::remove_dir_all(folder);
    written
}

pub fn append(files: &Files, locked: &LockedFile, contents: &[u8]) -> Result<(), FileError> {
    let real = locked.path();
    let place = files.make_place(real)?;
    // Appending by the kernel is right even beside a writer that takes no lock, such as a logger.
    let (mut file, before) = files.open(real, OFlags::RDWR | OFlags::APPEND | OFlags::CREATE)?;
    if let Err(error) = file.write_all(contents).and_then(|()| file.sync_all()) {
        let _ = file.set_len(before.len());
        return Err(FileError::at(real)(error));
    }
    let mut current = locked.file();
    if current.is_none() {
        place.sync().map_err(FileError::at(real))?;
        let _ = file.try_lock();
        *current = Some(file);
    }
    Ok(())
}
