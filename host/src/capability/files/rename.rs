//! Moving a file or a tree: by renaming it, or by a copy where it changes file system.

use super::copy::{Copy, EXISTS, Purpose, Step, check_apart};
use super::deadline::Deadline;
use super::hidden_name;
use super::snapshot::Version;
use super::tree::{self, kind_of, with_note};
use crate::grants::{Access, FileAccess, FileError, ParentFolder};
use crate::journal::Act;
use crate::paths;
use crate::platform::{Lease, Leased, rename_to_free_name};
use rustix::fs::{AtFlags, CWD, FileType, OFlags};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

pub fn check_move(
    files: &FileAccess,
    source: &Path,
    target: &Path,
    deadline: &Deadline,
) -> Result<(), FileError> {
    files.check_removable(source)?;
    files.check_removable(target)?;
    // A new name for a folder must not bring a denied file out of its pattern, or put one into it.
    if !files.grants.deny.is_empty() {
        tree::entries(files, source, deadline, |entry| {
            files.check(&entry.below(source), Access::Read)?;
            Ok(files.check(&entry.below(target), Access::Read)?)
        })?;
    }
    Ok(())
}

pub fn rename(
    files: &FileAccess,
    source: &Path,
    target: &Path,
    overwrite: bool,
    deadline: &Deadline,
) -> Result<(), FileError> {
    check_move(files, source, target, deadline)?;
    check_apart(source, target)?;
    let kind = kind_of(files, source)?;
    let (from, to) = (files.open_parent(source)?, files.create_parent(target)?);
    let act = Act::Move { from: source, to: target };
    let renamed = if files.check_link_name(target).and(files.check_link_name(source)).is_err() {
        // Only a copy checks each entry, so that none lands on a guarded name or leaves one.
        Err(ErrorKind::CrossesDevices.into())
    } else if !overwrite {
        files.record(act, || rename_to_free_name(&from.folder, &from.name, &to.folder, &to.name))
    } else if kind.is_file() && is_same_file(&from, &to) {
        // The kernel would report success, and leave both names.
        files.record(Act::Remove(source), || from.folder.remove_file(&from.name))
    } else {
        files.record(act, || {
            Ok(rustix::fs::renameat(&from.folder, &from.name, &to.folder, &to.name)?)
        })
    };
    match renamed {
        Ok(()) => to.sync().and_then(|()| from.sync()).map_err(FileError::at(target)),
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            rustix::fs::accessat(&from.folder, ".", rustix::fs::Access::WRITE_OK, AtFlags::empty())
                .map_err(FileError::at(source))?;
            let copy = Copy { files, source, target, overwrite, purpose: Purpose::Move, deadline };
            remove_copied(files, source, &copy.run()?)
                .map_err(|error| with_note(error, &format!("The copy is in {}", target.display())))
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists && !overwrite => {
            Err(FileError::because(target, ErrorKind::AlreadyExists, EXISTS))
        }
        Err(error) => Err(FileError::at(target)(error)),
    }
}

/// Whether these are two hard links, and not one entry that is reached in two ways.
fn is_same_file(a: &ParentFolder, b: &ParentFolder) -> bool {
    let identity = |entry: &ParentFolder, name: &Path| {
        Version::at(&entry.folder, name).ok().map(|version| version.identity)
    };
    let has_several_names = rustix::fs::statat(&a.folder, &a.name, AtFlags::SYMLINK_NOFOLLOW)
        .is_ok_and(|found| found.st_nlink > 1);
    let are_two_entries = || {
        identity(a, ".".as_ref()) != identity(b, ".".as_ref())
            || a.name.to_string_lossy().to_lowercase() != b.name.to_string_lossy().to_lowercase()
    };
    has_several_names
        && identity(a, a.name.as_ref()) == identity(b, b.name.as_ref())
        && are_two_entries()
}

/// The source first gets a hidden name. That completes the move in one step, so there is no half
/// of it to cancel, and it keeps out whoever writes by the old name.
fn remove_copied(files: &FileAccess, source: &Path, steps: &[Step]) -> Result<(), FileError> {
    let parent = files.open_parent(source)?;
    let ParentFolder { folder, name } = &parent;
    let hidden = hidden_name();
    let aside = source.with_file_name(&hidden);
    let hide = || rename_to_free_name(folder, name, folder, hidden.as_ref());
    files.record(Act::Move { from: source, to: &aside }, hide).map_err(FileError::at(source))?;

    let folders = steps.iter().filter(|step| step.entry.kind.is_dir());
    let modes: Vec<_> =
        folders.map(|step| (step, tree::open_up(&step.entry.below(&aside)))).collect();
    for step in steps.iter().rev() {
        // What stays keeps the root from going, which is reported below.
        let _ = remove_if_unchanged(files, &step.entry.below(&aside), step);
    }
    if Version::at(folder, &hidden).is_err() {
        return parent.sync().map_err(FileError::at(source));
    }
    for (step, mode) in modes {
        let left = paths::open(&step.entry.below(&aside), OFlags::DIRECTORY);
        let _ = left.and_then(|left| Ok(rustix::fs::fchmod(left, mode?)?));
    }
    let put_back = || rename_to_free_name(folder, hidden.as_ref(), folder, name);
    let is_back = files.record(Act::Move { from: &aside, to: source }, put_back).is_ok();
    let why = "what another program added, changed or has open for writing, or what could not be \
               deleted, is still here. Move it again, with overwrite";
    Err(FileError::because(if is_back { source } else { &aside }, ErrorKind::ResourceBusy, why))
}

fn remove_if_unchanged(files: &FileAccess, real: &Path, step: &Step) -> io::Result<()> {
    let kind = step.entry.kind;
    let file = match kind {
        FileType::RegularFile => Some(File::from(paths::open(real, OFlags::RDONLY)?)),
        _ => None,
    };
    let lease = file.as_ref().map(Lease::take);
    if matches!(lease, Some(Leased::HasWriter)) {
        return Ok(());
    }
    if kind.is_dir() || Some(Version::at(CWD, real)?) == step.copied {
        tree::unlink(files, real, kind).map_err(io::Error::other)?;
    }
    Ok(())
}
