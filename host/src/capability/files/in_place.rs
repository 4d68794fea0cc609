//! Writing into a file itself, which keeps its hard links, its owner and its other writers. The old
//! contents are kept in the state folder until that is done.

use super::deadline::Deadline;
use super::snapshot::{Snapshot, Version, changed, is_changed, starts_with};
use super::transfer::copy_contents;
use crate::grants::{FileAccess, FileError};
use crate::journal::Act;
use crate::paths;
use crate::private_files::write_private_file;
use rustix::fs::{CWD, OFlags};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// `fill` writes the new contents from the start of the file.
pub fn rewrite(
    files: &FileAccess,
    real: &Path,
    deadline: &Deadline,
    fill: impl FnOnce(&File) -> io::Result<()>,
) -> Result<(), FileError> {
    with_recovery_copy(files, real, deadline, |mut file| {
        file.rewind()?;
        fill(file)?;
        file.set_len(file.stream_position()?)
    })
}

/// Fails unless the file is still as in `snapshot`.
pub fn edit(
    files: &FileAccess,
    real: &Path,
    snapshot: &Snapshot,
    contents: &[u8],
    deadline: &Deadline,
) -> Result<(), FileError> {
    with_recovery_copy(files, real, deadline, |file| {
        let mut appender = File::from(paths::open(real, OFlags::WRONLY | OFlags::APPEND)?);
        let is_same = |file: &File| Version::of(file).is_ok_and(|now| now == snapshot.version);
        if !(starts_with(file, &snapshot.bytes) && is_same(&appender) && is_same(file)) {
            return Err(changed());
        }
        // The size is settled first. From then on, what others append lands beyond the new text.
        let old_size = snapshot.bytes.len();
        let mut slipped_in = Vec::new();
        if contents.len() < old_size {
            file.set_len(contents.len() as u64)?;
        } else if contents.len() > old_size {
            appender.write_all(&contents[old_size..])?;
            let end = appender.stream_position()? as usize;
            slipped_in.resize(end.saturating_sub(contents.len()), 0);
            file.read_exact_at(&mut slipped_in, old_size as u64)?;
        }
        file.write_all_at(contents, 0)?;
        file.write_all_at(&slipped_in, contents.len() as u64)?;
        // An editor may have saved a new file under the name.
        match Version::at(CWD, real) {
            Ok(now) if now.identity == snapshot.version.identity => Ok(()),
            _ => Err(changed()),
        }
    })
}

fn with_recovery_copy(
    files: &FileAccess,
    real: &Path,
    deadline: &Deadline,
    write: impl FnOnce(&File) -> io::Result<()>,
) -> Result<(), FileError> {
    files.record(Act::Write(real), || write_recoverably(files, real, deadline, write))
}

fn write_recoverably(
    files: &FileAccess,
    real: &Path,
    deadline: &Deadline,
    write: impl FnOnce(&File) -> io::Result<()>,
) -> Result<(), FileError> {
    let (file, _) = files.open(real, OFlags::RDWR)?;
    let recovery = &files.grants.own.recovery;
    let folder = recovery.join(crate::random::short_id());
    let written = match save(&file, real, &folder, deadline) {
        Err(error) => Err(io::Error::other(format!(
            "cannot save a recovery copy in {}: {error}",
            recovery.display()
        ))),
        Ok(old) => match write(&file).and_then(|()| file.sync_all()) {
            Err(error) if !is_changed(&error) && restore(&old, &file).is_err() => {
                let why = format!("its old contents are in {}: {error}", folder.display());
                return Err(FileError::because(real, error.kind(), &why));
            }
            written => written,
        },
    };
    let _ = fs::remove_dir_all(folder);
    written.map_err(FileError::at(real))
}

/// Leaves a recovery copy, which each start names until the user removes it.
pub fn keep_for_user(files: &FileAccess, real: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = files.grants.own.recovery.join(crate::random::short_id());
    write_private_file(&folder.join("path"), real.as_os_str().as_bytes())?;
    write_private_file(&folder.join("contents"), contents)
}

fn save(file: &File, real: &Path, folder: &Path, deadline: &Deadline) -> io::Result<File> {
    write_private_file(&folder.join("path"), real.as_os_str().as_bytes())?;
    let copy = tempfile::NamedTempFile::new_in(folder)?;
    copy_contents(file, copy.as_file(), deadline)?;
    copy.as_file().sync_all()?;
    let copy = copy.persist(folder.join("contents"))?;
    for folder in folder.ancestors().take(2) {
        File::open(folder)?.sync_all()?;
    }
    Ok(copy)
}

fn restore(mut old: &File, mut file: &File) -> io::Result<()> {
    old.rewind()?;
    file.rewind()?;
    let length = io::copy(&mut old, &mut file)?;
    file.set_len(length)?;
    file.sync_all()
}
