//! Writing a file so that a crash or a full disk leaves the old contents or the new.

use super::deadline::Deadline;
use super::in_place;
use super::lock::{Current, LockedFile};
use super::snapshot::{Snapshot, changed};
use super::swap::Swap;
use super::transfer::copy_attributes;
use crate::grants::{FileAccess, FileError, ParentFolder};
use crate::journal::Act;
use cap_tempfile::TempFile;
use rustix::fs::OFlags;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Returns the file that has lost its name. Closing that frees its blocks, which takes a while.
pub fn replace(
    files: &FileAccess,
    locked: &LockedFile,
    contents: &[u8],
    deadline: &Deadline,
) -> Result<Option<File>, FileError> {
    let real = locked.path();
    let Current { file, snapshot } = &mut *locked.current();
    let new = match (&*file, &*snapshot) {
        (Some(old), Some(snapshot)) => edit(files, real, old, snapshot, contents, deadline)?,
        (old, _) => {
            write_over(files, real, old.as_ref(), deadline, |mut file| file.write_all(contents))?
        }
    };
    *snapshot = None;
    Ok(new.and_then(|new| file.replace(new)))
}

/// The task first yields to the call's own, as the one that clears its instance away does.
pub fn close_after_reply(replaced: File) {
    tokio::spawn(async {
        tokio::task::yield_now().await;
        tokio::task::spawn_blocking(|| drop(replaced));
    });
}

/// Returns the new file, unless `old` was rewritten in place.
pub fn write_over(
    files: &FileAccess,
    real: &Path,
    old: Option<&File>,
    deadline: &Deadline,
    fill: impl Fn(&File) -> io::Result<()>,
) -> Result<Option<File>, FileError> {
    let parent = files.create_parent(real)?;
    let rename = || -> io::Result<File> {
        let (temporary, new) = filled_temporary(&parent, old, &fill)?;
        new.sync_all()?;
        let _ = new.try_lock();
        files.record(Act::Replace(real), || temporary.replace(&parent.name))?;
        parent.sync()?;
        Ok(new)
    };
    match rename() {
        Err(error) if old.is_some() && needs_writing_in_place(&error) => {
            in_place::rewrite(files, real, deadline, fill).map(|()| None)
        }
        renamed => renamed.map(Some).map_err(FileError::at(real)),
    }
}

/// Like `write_over`, but fails unless the file is still as in `snapshot`.
fn edit(
    files: &FileAccess,
    real: &Path,
    old: &File,
    snapshot: &Snapshot,
    contents: &[u8],
    deadline: &Deadline,
) -> Result<Option<File>, FileError> {
    let swap = || -> Result<bool, FileError> {
        let parent = files.open_parent(real)?;
        let swap = Swap { files, real, parent: &parent, old, snapshot, contents };
        let filled = filled_temporary(&parent, Some(old), |mut file| file.write_all(contents));
        // The second handle is closed first, or it would pass for another program's.
        match filled.map(|(temporary, _)| temporary).and_then(|new| swap.put_in_place(new)) {
            Ok(()) => Ok(true),
            Err(error) if needs_writing_in_place(&error) => {
                in_place::edit(files, real, snapshot, contents, deadline).map(|()| false)
            }
            Err(error) => Err(FileError::at(real)(error)),
        }
    };
    match swap() {
        Ok(true) => {
            let new = files.open(real, OFlags::RDONLY).ok().map(|(new, _)| new);
            Ok(new.inspect(|new| drop(new.try_lock())))
        }
        Ok(false) => Ok(None),
        Err(error) if error.is(ErrorKind::NotFound) => Err(FileError::at(real)(changed())),
        Err(error) => Err(error),
    }
}

/// A new file could not be all that the old one is, or the old one is mounted or in use.
fn needs_writing_in_place(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ResourceBusy)
}

/// A file like `old` in all but contents, and a handle that outlasts its renaming.
/// `PermissionDenied` if there can be none like it.
fn filled_temporary<'a>(
    parent: &'a ParentFolder,
    old: Option<&File>,
    fill: impl Fn(&File) -> io::Result<()>,
) -> io::Result<(TempFile<'a>, File)> {
    let temporary = TempFile::new(&parent.folder)?;
    let new = temporary.as_file().try_clone()?.into_std();
    if let Some(old) = old {
        let found = old.metadata()?;
        if found.nlink() > 1 {
            return Err(ErrorKind::PermissionDenied.into());
        }
        copy_attributes(old, &found, &new)?;
        new.set_permissions(found.permissions())?;
    }
    fill(&new)?;
    Ok((temporary, new))
}

pub fn append(files: &FileAccess, locked: &LockedFile, contents: &[u8]) -> Result<(), FileError> {
    let real = locked.path();
    let parent = files.create_parent(real)?;
    // Appending by the kernel is right even beside a writer that takes no lock, such as a logger.
    let file = files.record(Act::Append(real), || {
        let (mut file, before) =
            files.open(real, OFlags::RDWR | OFlags::APPEND | OFlags::CREATE)?;
        if let Err(error) = file.write_all(contents).and_then(|()| file.sync_all()) {
            let _ = file.set_len(before.len());
            return Err(FileError::at(real)(error));
        }
        Ok(file)
    })?;
    let mut current = locked.current();
    current.snapshot = None;
    if current.file.is_none() {
        parent.sync().map_err(FileError::at(real))?;
        let _ = file.try_lock();
        current.file = Some(file);
    }
    Ok(())
}
