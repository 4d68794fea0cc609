//! Reading a journal's log, and folding its events into the net effect on each path.

use crate::journal::Disk;
use crate::journal::entry::{Entry, Kind, Stamp, nanoseconds};
use crate::journal::frame;
use crate::journal::log::{Event, Keeping};
use crate::journal::step::Change;
use crate::policy::step::Label;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;

/// A recorder notes an open file's changes several times within this long.
const SILENCE_NANOSECONDS: i64 = 250_000_000;

/// The events of one step in one journal.
#[derive(Default)]
pub struct Folded {
    /// Where they are in the log.
    pub start: u64,
    pub end: u64,
    pub has_ended: bool,
    pub label: Option<Label>,
    pub time: i64,
    pub cost: u64,
    pub unrecorded: u64,
    pub changes: BTreeMap<OsString, Change>,
    /// Each with the place in the log where its bytes would be.
    pub kept: HashMap<Stamp, (Keeping, u64)>,
}

pub fn read(log: &File, start: u64) -> io::Result<Vec<Folded>> {
    let found = log.metadata()?;
    if found.len() <= start {
        return Ok(Vec::new());
    }
    let mut input = BufReader::with_capacity(64 << 10, log);
    input.seek(SeekFrom::Start(start))?;
    let (mut all, mut part) = (Vec::new(), Folded { start, end: start, ..Folded::default() });
    while let Some((event, length)) = frame::read::<Event>(&mut input) {
        part.end += length;
        if let Some(inline_bytes) = part.add(event) {
            input.seek_relative(inline_bytes as i64)?;
            part.end += inline_bytes;
        }
        if part.has_ended {
            let next = Folded { start: part.end, end: part.end, ..Folded::default() };
            all.push(std::mem::replace(&mut part, next));
        }
    }
    if part.end > part.start {
        part.time = nanoseconds(found.mtime(), found.mtime_nsec() as u64);
        all.push(part);
    }
    Ok(all)
}

impl Folded {
    /// Returns how many bytes follow the event, if any do.
    fn add(&mut self, event: Event) -> Option<u64> {
        let unknown = || Some(Entry::bare(Kind::Unknown));
        match event {
            Event::Label(label) => self.label = Some(*label),
            Event::Before { path, git, entry } => {
                let change = Change { path: path.clone(), git, before: entry, after: unknown() };
                self.changes.insert(path, change);
            }
            Event::Again(path) => self.changes.get_mut(&path)?.after = unknown(),
            Event::After(path, entry) => self.changes.get_mut(&path)?.after = entry,
            Event::Kept(stamp, keeping) => {
                self.kept.insert(stamp, (keeping, self.end));
                if let Keeping::Inline { size, .. } = keeping {
                    return Some(size);
                }
            }
            Event::End { time, cost, unrecorded } => {
                (self.has_ended, self.time, self.cost, self.unrecorded) =
                    (true, time, cost, unrecorded);
            }
        }
        None
    }

    /// For a recorder that was killed: takes from the disk what it had no time to say. What has
    /// changed there since its death is somebody else's work, and stays unknown.
    pub fn finish_from_disk(&mut self, disk: &Disk) {
        let befores = self.changes.values().filter_map(|change| change.before.as_ref()?.stamp());
        let befores: HashMap<_, _> = befores.map(|stamp| (stamp.under_any_name(), stamp)).collect();
        for change in self.changes.values_mut() {
            let changed =
                disk.stat(change.path()).map(|stat| nanoseconds(stat.st_ctime, stat.st_ctime_nsec));
            let mut found = disk.look(change.path(), change.git_folder());
            let is_folder = found.as_ref().is_some_and(Entry::is_folder);
            let is_unknown = change.after.as_ref().is_some_and(|after| after.kind == Kind::Unknown);
            if !is_unknown || !is_folder && changed > Some(self.time + SILENCE_NANOSECONDS) {
                continue;
            }
            if let Some(Entry { kind: Kind::File(file), .. }) = &mut found {
                file.origin = befores.get(&file.stamp.under_any_name()).copied();
            }
            change.after = found;
        }
    }
}
