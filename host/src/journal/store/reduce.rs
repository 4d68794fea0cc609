//! Finding what a step has really changed, by the hashes of its files before and after.

use crate::journal::Disk;
use crate::journal::entry::{Entry, Hash, Kind, Stamp, copy_and_hash};
use crate::journal::step::{Change, Contents, Part};
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::Path;

/// Of the files that a step has written, this much is hashed. By their hashes an undo knows them
/// even after the user has saved them again unchanged.
const MOST_HASHED_BYTES: u64 = 64 << 20;
/// Of a step that wrote no more files than this, the small ones are stored, for its diff.
const MOST_SHOWN_FILES: usize = 100;
const MOST_SHOWN_BYTES: u64 = 256 << 10;

/// Drops the paths that ended as they began. Returns the small files that the step has written.
pub fn reduce(part: &mut Part, kept: &HashMap<Stamp, Hash>, disk: &Disk) -> Vec<(Hash, Vec<u8>)> {
    part.deleted_caches = forget_unmoved_caches(&mut part.changes);
    let mut contents = Contents::default();
    for file in part.changes.iter().filter_map(|change| change.after.as_ref()?.file()) {
        if let Some(origin) = file.origin.filter(|origin| *origin != file.stamp) {
            contents.add_origin(file.stamp, origin);
            part.origins.push((file.stamp, origin));
        }
    }
    let (mut hashes, mut written) = (HashMap::new(), Vec::new());
    let mut budget = MOST_HASHED_BYTES;
    let is_small_step =
        part.changes.iter().filter(|change| change.git.is_none()).count() <= MOST_SHOWN_FILES;
    for change in &part.changes {
        hashes.extend(stamps_of(change).filter_map(|stamp| Some((stamp, *kept.get(&stamp)?))));
        let after = change.after.as_ref().and_then(Entry::stamp);
        let wanted = |after: &Stamp| {
            change.git.is_none() && after.size <= budget && !hashes.contains_key(after)
        };
        let Some(after) = after.filter(wanted) else { continue };
        budget -= after.size;
        let is_shown = is_small_step && after.size <= MOST_SHOWN_BYTES;
        let mut bytes = Vec::new();
        if let Some(hash) =
            hash_in_place(disk, change.path(), after, is_shown.then_some(&mut bytes))
        {
            hashes.insert(after, hash);
            written.extend(is_shown.then_some((hash, bytes)));
        }
    }
    hashes.iter().for_each(|(stamp, hash)| contents.add_hash(*stamp, *hash));
    part.changes.retain(|change| contents.is_real(change));
    let stamps = part.changes.iter().flat_map(stamps_of);
    part.hashes = stamps.filter_map(|stamp| Some((stamp, hashes.remove(&stamp)?))).collect();
    written.retain(|(hash, _)| part.hashes.iter().any(|(_, known)| known == hash));
    written
}

/// The hash of one of the user's files, if it is still as the step left it.
fn hash_in_place(
    disk: &Disk,
    real: &Path,
    stamp: Stamp,
    bytes: Option<&mut Vec<u8>>,
) -> Option<Hash> {
    let (file, _) = disk.file(real).ok()?;
    let is_as_left = || rustix::fs::fstat(&file).is_ok_and(|stat| Stamp::of(&stat).matches(stamp));
    let start = is_as_left().then(|| (&file).take(stamp.size))?;
    let hashed = match bytes {
        Some(bytes) => copy_and_hash(start, bytes),
        None => copy_and_hash(start, io::sink()),
    };
    Some(hashed.ok().filter(|_| is_as_left())?.0)
}

/// That a cache was made or deleted is no change to the user's files. Returns the deleted ones.
fn forget_unmoved_caches(changes: &mut [Change]) -> Vec<OsString> {
    let inode = |entry: &Option<Entry>| match entry.as_ref()?.kind {
        Kind::Cache(inode) => Some(inode),
        _ => None,
    };
    let left = changes.iter().filter(|change| inode(&change.before) != inode(&change.after));
    let (sources, targets): (HashSet<_>, HashSet<_>) =
        left.map(|change| (inode(&change.before), inode(&change.after))).unzip();
    let is_deleted = |change: &&Change| {
        let cache = inode(&change.before);
        cache.is_some() && change.after.is_none() && !targets.contains(&cache)
    };
    let deleted = changes.iter().filter(is_deleted).map(|change| change.path.clone()).collect();
    for entry in changes.iter_mut().flat_map(|change| [&mut change.before, &mut change.after]) {
        let cache = inode(entry);
        entry.take_if(|_| {
            cache.is_some() && !(sources.contains(&cache) && targets.contains(&cache))
        });
    }
    deleted
}

fn stamps_of(change: &Change) -> impl Iterator<Item = Stamp> {
    change.before.iter().chain(&change.after).filter_map(Entry::stamp)
}
