//! Deleting refs that `git pack-refs` has moved into one file.

use super::plan::Action;
use crate::journal::{Act, Disk, Entry, Kind, Recorder, git};
use crate::paths;
use rustix::fs::{AtFlags, OFlags};
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

/// The names of the refs that are to go, by git folder.
pub fn removed(actions: &[Action]) -> BTreeMap<&Path, HashSet<&OsStr>> {
    let mut removed: BTreeMap<_, HashSet<_>> = BTreeMap::new();
    for action in actions.iter().filter(|action| action.wanted.is_none()) {
        if let (Some(Entry { kind: Kind::Ref { .. }, .. }), Some(git)) =
            (&action.present, action.git_folder())
        {
            removed
                .entry(git)
                .or_default()
                .extend(action.path().strip_prefix(git).map(Path::as_os_str));
        }
    }
    removed
}

/// Takes refs out of `packed-refs`, under git's own lock.
pub fn remove(
    disk: &Disk,
    recorder: &mut Recorder,
    git: &Path,
    names: &HashSet<&OsStr>,
) -> io::Result<()> {
    if !disk.packed_refs(git).keys().any(|name| names.contains(&**name)) {
        return Ok(());
    }
    let (real, lock) = (git.join(git::PACKED_REFS), format!("{}.lock", git::PACKED_REFS));
    let (folder, name) = disk.parent(&real)?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    let mut file = File::from(paths::open_in(&folder, lock.as_ref(), flags)?);
    let mut rewrite = || -> io::Result<()> {
        let old = disk.read(&real).ok_or(io::ErrorKind::NotFound)?;
        file.write_all(&without(&old, names))?;
        file.sync_all()?;
        Ok(recorder
            .record(Act::Replace(&real), || rustix::fs::renameat(&folder, &lock, &folder, name))?)
    };
    let rewritten = rewrite();
    if rewritten.is_err() {
        let _ = rustix::fs::unlinkat(&folder, &lock, AtFlags::empty());
    }
    rewritten
}

fn without(packed: &[u8], names: &HashSet<&OsStr>) -> Vec<u8> {
    let (mut rest, mut is_kept) = (Vec::new(), true);
    for line in packed.split_inclusive(|byte| *byte == b'\n') {
        // A line that starts with `^` belongs to the tag before it.
        if !line.starts_with(b"^") {
            is_kept = git::packed_line(line).is_none_or(|(_, name)| !names.contains(name));
        }
        if is_kept {
            rest.extend_from_slice(line);
        }
    }
    rest
}
