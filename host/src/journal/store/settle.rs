//! Turning journals into steps. A crash may stop this anywhere, so each piece of it can be done twice.

use super::fold::{self, Folded};
use super::journal::Journal;
use super::ledger::{self, Ledger};
use super::reduce::reduce;
use super::unlinked::Unlinked;
use super::{
    JOURNALS, PROJECTS, StepFile, Store, contents_path, on_disk, open_private, write_whole,
};
use crate::journal::entry::{Hash, Stamp, now};
use crate::journal::frame;
use crate::journal::log::{Keeping, LOG};
use crate::journal::step::{Part, Step};
use crate::policy::step::{Bounds, Label};
use cap_std::fs::Dir;
use std::collections::HashMap;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Ended,
    /// Also the steps that are still going on, as far as they have come.
    Everything,
}

struct Settling<'a> {
    store: &'a Store,
    folder: &'a Dir,
    bounds: Bounds,
    ledger: Ledger,
    step_files: HashMap<String, Vec<StepFile>>,
    /// The hashes of the files that the journals hold.
    kept: HashMap<Stamp, Hash>,
    /// By how much the steps and the contents have grown.
    growth: i64,
    oldest: Option<i64>,
    unlinked: &'a mut Unlinked,
}

impl Store {
    /// Brings the steps up to date, and drops those that are too old or too many.
    pub fn settle(&self, depth: Depth, bounds: Bounds) -> io::Result<()> {
        if !self.exists() {
            return Ok(());
        }
        self.despite_full_disk(|| self.settle_with_room(depth, bounds, 0))
    }

    pub(super) fn settle_with_room(
        &self,
        depth: Depth,
        bounds: Bounds,
        needed: u64,
    ) -> io::Result<()> {
        let folder = self.folder()?;
        let lock = open_private(&folder, "settling")?;
        lock.lock()?;
        let was_interrupted = lock.metadata()?.len() > 0;
        lock.set_len(1)?;
        let mut unlinked = Unlinked::new();
        let filed = self.file_journals(&folder, depth, bounds, &mut unlinked);
        let ledger = ledger::update(&folder, |ledger| ledger.clone())?;
        let total = ledger.stored.map(|stored| stored + ledger.reserved(bounds) + needed);
        let has_expired = ledger.oldest.is_some_and(|oldest| oldest < expiry(bounds));
        if was_interrupted
            || filed.is_err()
            || has_expired
            || total.is_none_or(|total| total > bounds.size)
        {
            self.evict(&folder, bounds, needed)?;
        }
        let _ = ledger::keep_spare(&folder, bounds);
        lock.set_len(0).and(filed)?;
        drop(lock);
        // Only a reader asks for everything, and its caller is waiting.
        if depth == Depth::Everything {
            unlinked.free_in_background();
        }
        Ok(())
    }

    fn file_journals(
        &self,
        folder: &Dir,
        depth: Depth,
        bounds: Bounds,
        unlinked: &mut Unlinked,
    ) -> io::Result<()> {
        let ids = || self.disk.names(&self.path.join(JOURNALS));
        let (ledger, ids) = ledger::update(folder, |ledger| (ledger.clone(), ids()))?;
        let ids: Vec<_> = ids?.into_iter().filter_map(|id| id.into_string().ok()).collect();
        let (mut journals, mut parts) = (Vec::new(), Vec::new());
        for id in &ids {
            let settled = ledger.journals.get(id).map_or(0, |account| account.settled);
            let journal = Journal::open(folder, id, settled)?;
            for mut part in fold::read(&journal.log, settled)? {
                if !part.has_ended && journal.is_abandoned {
                    part.finish_from_disk(&self.disk);
                }
                if part.has_ended || journal.is_abandoned || depth == Depth::Everything {
                    parts.push((journals.len(), part));
                }
            }
            journals.push(journal);
        }
        parts.sort_by_key(|(_, part)| part.time);

        let (step_files, kept) = Default::default();
        let mut settling = Settling {
            store: self,
            folder,
            bounds,
            ledger,
            step_files,
            kept,
            growth: 0,
            oldest: None,
            unlinked,
        };
        parts.iter().for_each(|(journal, part)| settling.hash_kept(&journals[*journal], part));
        for (journal, part) in parts {
            let journal = &mut journals[journal];
            if part.has_ended {
                journal.settled = journal.settled.max(part.end);
                journal.released += part.cost.saturating_sub(part.end - part.start);
            }
            settling.file(journal, part)?;
        }
        for journal in journals.iter().filter(|journal| journal.is_abandoned) {
            // The log goes first, so that a crash leaves nothing to be read again.
            journal.folder.remove_file(LOG)?;
            folder.remove_dir_all(Path::new(JOURNALS).join(&journal.id))?;
        }
        ledger::update(folder, |ledger| {
            ledger.stored =
                ledger.stored.map(|stored| stored.saturating_add_signed(settling.growth));
            ledger.oldest = ledger.oldest.into_iter().chain(settling.oldest).min();
            for journal in &journals {
                let account = ledger.journals.entry(journal.id.clone()).or_default();
                account.settled = journal.settled;
                account.reserved = account.reserved.saturating_sub(journal.released);
            }
            ledger.journals.retain(|id, _| folder.exists(Path::new(JOURNALS).join(id)));
        })
    }
}

/// Steps from before this time are too old.
pub fn expiry(bounds: Bounds) -> i64 {
    now() - bounds.keep.as_nanos() as i64
}

impl Settling<'_> {
    fn hash_kept(&mut self, journal: &Journal, part: &Folded) {
        for (key, (keeping, _)) in &part.kept {
            let hash = match *keeping {
                Keeping::Inline { hash, .. } | Keeping::Copied { hash, .. } => Some(hash),
                Keeping::Linked { name, stamp } => journal.hash_linked(name, stamp),
            };
            self.kept.extend(hash.map(|hash| (*key, hash)));
        }
    }

    fn file(&mut self, journal: &Journal, folded: Folded) -> io::Result<()> {
        let Folded { start, time, unrecorded, changes, kept, label, .. } = folded;
        let is_open = !folded.has_ended && !journal.is_abandoned;
        let mut hashes = HashMap::new();
        if let Some(label) = label {
            let id = (journal.id.clone(), start);
            let (file, mut step) = self.step_for(label);
            let earlier = step.parts.iter().position(|part| part.id == id);
            // The files of a part that was filed before have left the journal.
            self.kept.extend(earlier.into_iter().flat_map(|index| step.parts.remove(index).hashes));
            let changes = changes.into_values().collect();
            let mut part = Part {
                id,
                time,
                is_open,
                changes,
                hashes: Vec::new(),
                origins: Vec::new(),
                deleted_caches: Vec::new(),
                unrecorded,
            };
            let written = reduce(&mut part, &self.kept, &self.store.disk);
            hashes.extend(part.hashes.iter().copied());
            if !part.changes.is_empty()
                || unrecorded > 0
                || step.label.undo.is_some()
                || earlier.is_some()
            {
                step.parts.push(part);
                step.parts.sort_by_key(|part| part.time);
                self.write_step(file, &step)?;
                self.store_written(written);
            }
        }
        for (key, (keeping, offset)) in kept {
            if let Some(hash) = hashes.get(&key) {
                self.store_kept(journal, keeping, offset, hash, is_open)?;
            }
            if let (Keeping::Copied { name, .. } | Keeping::Linked { name, .. }, false) =
                (keeping, is_open)
            {
                self.unlinked.remove(&journal.folder, &name.to_string());
            }
        }
        Ok(())
    }

    /// The step that has this key, or a new one.
    fn step_for(&mut self, label: Label) -> (StepFile, Step) {
        let files = self.step_files.entry(label.project.clone());
        let files = files.or_insert_with(|| self.store.step_files(&label.project));
        let ending = format!("-{}", label.key);
        let known = files
            .iter()
            .find(|file| file.path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes()));
        let last = self.ledger.last_numbers.get(&label.project).copied();
        let next = last.max(files.first().map(|file| file.number)).unwrap_or(0) + 1;
        let number = known.map_or(next, |file| file.number);
        let path = Path::new(PROJECTS).join(&label.project).join(format!("{number}{ending}"));
        let file = StepFile { number, path };
        let parts = known.and_then(|file| self.store.read_step(file)).map(|step| step.parts);
        (file, Step { number, label, parts: parts.unwrap_or_default() })
    }

    fn write_step(&mut self, file: StepFile, step: &Step) -> io::Result<()> {
        let project = &step.label.project;
        self.store.project_folder(project)?;
        let (old, bytes) = (self.folder.metadata(&file.path).ok(), frame::encode(step));
        write_whole(self.folder, &file.path, &bytes[..])?;
        self.growth += on_disk(bytes.len() as u64) as i64;
        self.growth -= old.as_ref().map_or(0, |old| on_disk(old.len()) as i64);
        self.oldest = self.oldest.into_iter().chain([step.time()]).min();
        if old.is_none() {
            self.step_files.entry(project.clone()).or_default().insert(0, file);
        }
        Ok(())
    }

    /// They only serve to show a diff, so they push nothing out.
    fn store_written(&mut self, written: Vec<(Hash, Vec<u8>)>) {
        let mut allowance = self.bounds.size / 32;
        for (hash, bytes) in written.iter().filter(|(hash, _)| !self.store.has_contents(hash)) {
            let size = on_disk(bytes.len() as u64);
            let take = |ledger: &mut Ledger| {
                let has_room = size <= ledger.free(self.bounds).min(allowance);
                ledger.stored =
                    ledger.stored.map(|stored| if has_room { stored + size } else { stored });
                has_room
            };
            if ledger::update(self.folder, take).unwrap_or(false) {
                allowance -= size;
                let _ = write_whole(self.folder, &contents_path(hash), &bytes[..]);
            }
        }
    }

    fn store_kept(
        &mut self,
        journal: &Journal,
        keeping: Keeping,
        offset: u64,
        hash: &Hash,
        is_open: bool,
    ) -> io::Result<()> {
        let path = contents_path(hash);
        let stored_size = self.folder.metadata(&path).ok().map(|stored| stored.len());
        let size = match keeping {
            Keeping::Inline { size, .. } if stored_size == Some(size) => return Ok(()),
            Keeping::Inline { size, .. } => {
                let mut bytes = vec![0; size as usize];
                if journal.log.read_exact_at(&mut bytes, offset).is_err() {
                    return Ok(());
                }
                write_whole(self.folder, &path, &bytes[..])?;
                size
            }
            Keeping::Copied { name, size, .. }
            | Keeping::Linked { name, stamp: Stamp { size, .. } } => {
                let name = name.to_string();
                let Ok(file) = journal.folder.open(&name).map(|file| file.into_std()) else {
                    return Ok(());
                };
                let found = file.metadata()?;
                // A file that still has its own name was never removed, or is only about to be.
                if stored_size == Some(size) || found.nlink() > 1 && is_open {
                    return Ok(());
                }
                if found.nlink() > 1 || found.len() != size || (self.store.has_writer)(&file) {
                    write_whole(self.folder, &path, file.take(size))?;
                } else {
                    journal.folder.rename(&name, self.folder, &path)?;
                }
                size
            }
        };
        self.growth += on_disk(size) as i64 - stored_size.map_or(0, on_disk) as i64;
        Ok(())
    }
}
