//! The entries of one folder, as they were at one time.

use super::budget::Charge;
use super::summary::Summary;
use crate::platform::{FileStatus, Names};
use rustix::fd::BorrowedFd;
use rustix::fs::FileType;
use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub struct Listing {
    names: Vec<u8>,
    /// In the order of their names.
    pub records: Vec<Record>,
    _charge: Charge,
}

pub struct Record {
    name: Range<u32>,
    pub file_type: FileType,
    pub status: Option<FileStatus>,
    /// Of the file when it had that status.
    pub summary: OnceLock<Arc<Summary>>,
}

/// A kept listing, and what the kernel has reported since.
pub struct Known {
    pub listing: Arc<Listing>,
    pub has_same_names: bool,
    /// Any file may have changed without an event.
    pub is_in_doubt: bool,
    pub changed_names: BTreeSet<Vec<u8>>,
}

impl Listing {
    /// Reads the names. A file that was known keeps its old status and summary, which are yet to be
    /// checked.
    pub fn read(folder: BorrowedFd, known: Option<&Known>) -> io::Result<Self> {
        let found = Names::read(folder)?;
        let mut found: Vec<_> = found.iter().collect();
        found.sort_unstable_by_key(|(name, _)| *name);
        let mut names = Vec::with_capacity(found.iter().map(|(name, _)| name.len()).sum());
        let mut records = Vec::with_capacity(found.len());
        for (name, mut file_type) in found {
            if file_type == FileType::Unknown
                && let Ok(status) = FileStatus::of_entry(folder, name)
            {
                file_type = status.file_type;
            }
            let start = names.len() as u32;
            names.extend_from_slice(name);
            let earlier = known.and_then(|known| known.unchanged(name));
            records.push(Record {
                name: start..names.len() as u32,
                file_type,
                status: earlier.and_then(|earlier| earlier.status),
                summary: earlier.map(|earlier| earlier.summary.clone()).unwrap_or_default(),
            });
        }
        Ok(Self { names, records, _charge: Charge::default() })
    }

    /// Reads the names and each entry's status, to be kept.
    pub fn checked(folder: BorrowedFd, known: Option<&Known>) -> io::Result<Self> {
        let Self { names, mut records, .. } = Self::read(folder, known)?;
        for record in &mut records {
            let status = FileStatus::of_entry(folder, record.name_in(&names)).ok();
            if status != record.status {
                record.status = status;
                record.summary.take();
            }
        }
        let _charge = Charge::of(size_of::<Self>() + names.len() + size_of_val(&records[..]));
        Ok(Self { names, records, _charge })
    }

    pub fn name(&self, record: &Record) -> &[u8] {
        record.name_in(&self.names)
    }

    pub fn position(&self, name: &[u8]) -> Option<usize> {
        self.records.binary_search_by(|record| self.name(record).cmp(name)).ok()
    }
}

impl Record {
    fn name_in<'a>(&self, names: &'a [u8]) -> &'a [u8] {
        &names[self.name.start as usize..self.name.end as usize]
    }
}

impl Known {
    /// The record of an entry that no event has named.
    fn unchanged(&self, name: &[u8]) -> Option<&Record> {
        if self.changed_names.contains(name) {
            return None;
        }
        Some(&self.listing.records[self.listing.position(name)?])
    }
}
