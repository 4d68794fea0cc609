//! The `transaction` interface: replacing several files, all or nothing.
//!
//! No file system can do that in one step. So both versions of each file are written down first, and
//! whoever finds that record without its writer takes back what was done.

mod record;

use super::lock::LockedFile;
use super::snapshot::changed;
use super::tree::with_note;
use super::{Deadline, FilesCapability, LOCK_TIMEOUT, bindings, in_place, replace};
use crate::blocking::blocking;
use crate::grants::{Access, FileAccess, FileError};
use record::{Record, Replacement};
use std::collections::HashMap;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use tokio::runtime::Handle;

impl bindings::transaction::Host for FilesCapability {
    async fn replace_all(
        &mut self,
        given: Vec<bindings::transaction::Replacement>,
    ) -> Result<(), String> {
        let mut all = Vec::new();
        for bindings::transaction::Replacement { path, old, new } in given {
            all.push(Replacement { path: self.find(&path, Access::Write, true)?, old, new });
        }
        recover(&self.context.files).await;
        self.on_tree(move |files, deadline| replace_all(files, &all, deadline)).await
    }
}

fn replace_all(
    files: &FileAccess,
    all: &[Replacement],
    deadline: &Deadline,
) -> Result<(), FileError> {
    check(files, all, deadline)?;
    let folder = &files.grants.own.unfinished_edits;
    let record = Record::write(folder, all).map_err(FileError::at(folder))?;
    // From here on a cancelled call runs to its end, which is quicker than going back.
    for (index, one) in all.iter().enumerate() {
        let Err(error) = replace_one(files, one) else { continue };
        // A write that fails at its last sync has changed its file too.
        let is_written = lock_and_read(files, &one.path, one.longest())
            .is_ok_and(|(_, now)| now.as_ref() == Some(&one.new));
        if let Err(stuck) = take_back(files, &all[..index + usize::from(is_written)]) {
            let note =
                format!("Some files are still changed, until the next write or start: {stuck}");
            return Err(with_note(error, &note));
        }
        record.remove().map_err(FileError::at(folder))?;
        return Err(error);
    }
    record.remove().map_err(FileError::at(folder))
}

/// Finds what can be known to fail before anything is changed.
fn check(files: &FileAccess, all: &[Replacement], deadline: &Deadline) -> Result<(), FileError> {
    let mut names = HashMap::new();
    for one @ Replacement { path, .. } in all {
        lock_unchanged(files, one)?;
        let found = path.metadata().map_err(FileError::at(path))?;
        if let Some(other) = names.insert((found.dev(), found.ino()), path) {
            let why = format!("it is the same file as {}; edit it by one name", other.display());
            return Err(FileError::because(path, ErrorKind::InvalidInput, &why));
        }
        deadline.check().map_err(FileError::at(path))?;
    }
    Ok(())
}

/// The contents are None if there is no such file, and cut if they are longer than `most`.
fn lock_and_read(
    files: &FileAccess,
    path: &Path,
    most: usize,
) -> Result<(LockedFile, Option<Vec<u8>>), FileError> {
    let locking = LockedFile::acquire(files.clone(), path.to_owned(), LOCK_TIMEOUT);
    let locked = Handle::current().block_on(locking)?;
    let contents = locked.read(most as u64 + 1)?;
    Ok((locked, contents))
}

fn replace_one(files: &FileAccess, one: &Replacement) -> Result<(), FileError> {
    replace::replace(files, &lock_unchanged(files, one)?, &one.new, &Deadline::never()).map(drop)
}

fn lock_unchanged(files: &FileAccess, one: &Replacement) -> Result<LockedFile, FileError> {
    match lock_and_read(files, &one.path, one.old.len())? {
        (locked, Some(now)) if now == one.old => Ok(locked),
        _ => Err(FileError::at(&one.path)(changed())),
    }
}

fn take_back(files: &FileAccess, all: &[Replacement]) -> Result<(), FileError> {
    let mut outcome = Ok(());
    for one in all {
        outcome = outcome.and(take_back_one(files, one));
    }
    outcome
}

fn take_back_one(files: &FileAccess, one: &Replacement) -> Result<(), FileError> {
    match lock_and_read(files, &one.path, one.longest())? {
        (_, Some(now)) if now == one.old => Ok(()),
        (locked, Some(now)) if one.is_begun(&now) => {
            replace::replace(files, &locked, &one.old, &Deadline::never()).map(drop)
        }
        // What another program has made of the file is not ours to undo.
        _ => {
            let kept = in_place::keep_for_user(files, &one.path, &one.old);
            kept.map_err(FileError::at(&one.path))
        }
    }
}

/// Takes back the edits of servers that died, where these grants reach all of an edit's files.
pub async fn recover(files: &FileAccess) {
    let paths = record::all_in(&files.grants.own.unfinished_edits);
    if paths.is_empty() {
        return;
    }
    // It is no part of the current call's step, whose undo would bring back half an edit.
    let files = FileAccess::new(files.grants.clone(), files.read_only);
    blocking(move || {
        for path in paths {
            if let Err(error) = recover_one(&files, &path) {
                tracing::warn!(
                    "cannot take back the unfinished edit in {}: {error}",
                    path.display()
                );
            }
        }
    })
    .await;
}

fn recover_one(files: &FileAccess, path: &Path) -> Result<(), FileError> {
    let Some((record, all)) = Record::adopt(path).map_err(FileError::at(path))? else {
        return Ok(());
    };
    if all.iter().any(|one| files.check(&one.path, Access::Write).is_err()) {
        return Ok(());
    }
    // The files are changed in order, so the last one tells whether all were.
    if let Some(last) = all.last()
        && lock_and_read(files, &last.path, last.longest())?.1.as_ref() != Some(&last.new)
    {
        take_back(files, &all)?;
        tracing::warn!("took back an edit of {} files, during which a server died", all.len());
    }
    record.remove().map_err(FileError::at(path))
}
