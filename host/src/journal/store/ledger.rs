//! Keeping the history within its size. Room is reserved here before anything is written.

use super::{BLOCK_BYTES, Depth, JOURNALS, SPARE, Store, open_private};
use crate::journal::frame;
use crate::journal::log::LOG;
use crate::policy::step::{Bounds, Loss};
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The history's own folders and small files.
pub const FIXED_BYTES: u64 = 8 * BLOCK_BYTES;
const MOST_SPARE_BYTES: u64 = 128 << 10;
/// A journal's folder, and the last block of its log.
const JOURNAL_BYTES: u64 = 2 * BLOCK_BYTES;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Ledger {
    /// Of the steps and the contents. None until they have been counted.
    pub stored: Option<u64>,
    pub journals: BTreeMap<String, Account>,
    /// The time of the oldest step.
    pub oldest: Option<i64>,
    /// By project, for those whose latest step has gone. No number is given twice.
    pub last_numbers: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Account {
    pub reserved: u64,
    /// How much of the log has become steps.
    pub settled: u64,
}

impl Ledger {
    pub fn reserved(&self, bounds: Bounds) -> u64 {
        FIXED_BYTES
            + spare_bytes(bounds)
            + self.journals.values().map(|account| account.reserved).sum::<u64>()
    }

    pub fn free(&self, bounds: Bounds) -> u64 {
        self.stored.map_or(0, |stored| bounds.size.saturating_sub(stored + self.reserved(bounds)))
    }
}

fn spare_bytes(bounds: Bounds) -> u64 {
    MOST_SPARE_BYTES.min(bounds.size / 256)
}

/// Only where the disk has room for it many times over.
pub fn keep_spare(folder: &Dir, bounds: Bounds) -> io::Result<()> {
    let (file, size) = (open_private(folder, SPARE)?, spare_bytes(bounds));
    let disk = rustix::fs::fstatvfs(&file)?;
    if file.metadata()?.len() != size && disk.f_bavail.saturating_mul(disk.f_frsize) > 8 * size {
        file.set_len(0)?;
        rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, size)?;
    }
    Ok(())
}

/// Reads the ledger under its lock, and writes it back if `change` has changed it.
pub fn update<T>(folder: &Dir, change: impl FnOnce(&mut Ledger) -> T) -> io::Result<T> {
    let file = open_private(folder, "ledger")?;
    file.lock()?;
    let mut ledger: Ledger = frame::decode(&file).unwrap_or_default();
    let before = frame::encode(&ledger);
    let result = change(&mut ledger);
    let after = frame::encode(&ledger);
    if after != before {
        file.write_all_at(&after, 0)?;
    }
    Ok(result)
}

impl Store {
    /// Of all steps and their contents, as the ledger has it. Nothing is counted anew.
    pub fn stored_bytes(&self) -> io::Result<u64> {
        if !self.exists() {
            return Ok(0);
        }
        update(&self.folder()?, |ledger| ledger.stored.unwrap_or(0))
    }

    /// Its id, its folder and its log, which is locked.
    pub(in crate::journal) fn create_journal(
        &self,
        bounds: Bounds,
    ) -> Result<(String, Dir, File), Loss> {
        let id = crate::random::short_id();
        let create = || -> io::Result<(Dir, File)> {
            let folder = self.open_or_make(&self.path.join(JOURNALS).join(&id))?;
            let log = open_private(&folder, LOG)?;
            log.lock()?;
            Ok((folder, log))
        };
        // Under the ledger's lock, or it could pass for an abandoned one.
        let (folder, log) = update(&self.folder()?, |_| create())??;
        self.reserve(&id, JOURNAL_BYTES, JOURNAL_BYTES, bounds)?;
        Ok((id, folder, log))
    }

    /// Reserves at least `needed` bytes for a journal and at most `wanted`, and returns how many.
    pub(in crate::journal) fn reserve(
        &self,
        journal: &str,
        needed: u64,
        wanted: u64,
        bounds: Bounds,
    ) -> Result<u64, Loss> {
        let folder = self.folder()?;
        let take = |ledger: &mut Ledger| {
            let taken = Some(ledger.free(bounds).min(wanted)).filter(|taken| *taken >= needed)?;
            ledger.journals.entry(journal.to_owned()).or_default().reserved += taken;
            Some(taken)
        };
        // Another recorder may take the room that was made for this one.
        for _ in 0..3 {
            if let Some(taken) = update(&folder, take)? {
                return Ok(taken);
            }
            self.settle_with_room(Depth::Ended, bounds, needed)?;
        }
        update(&folder, take)?.ok_or(Loss::TooLarge)
    }
}
