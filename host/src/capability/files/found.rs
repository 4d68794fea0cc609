//! What a walk has found.

use super::bindings::{Entry, Kind, Omission, Walked};
use super::omissions::Omissions;
use crate::grants::FileAccess;
use crate::paths;
use crate::tree_cache::{CachedFile, Keeper};
use rustix::fd::OwnedFd;
use rustix::fs::{OFlags, Stat};
use std::fs::File;
use std::io;
use std::path::PathBuf;

pub struct Found {
    /// Relative to the root.
    pub path: Vec<u8>,
    pub kind: Kind,
    /// The walk has named it among its omissions.
    pub is_linked_folder: bool,
    pub size: u64,
    pub modified: i64,
    /// Any summary that is there still holds.
    pub cached: Option<CachedFile>,
}

impl Found {
    pub fn new(path: &[u8], kind: Kind) -> Self {
        let path = path.to_vec();
        Self { path, kind, is_linked_folder: false, size: 0, modified: 0, cached: None }
    }

    pub fn with_details(self, stat: &Stat) -> Self {
        Self { size: stat.st_size as u64, modified: stat.st_mtime, ..self }
    }
}

pub struct Tree {
    pub root: PathBuf,
    pub handle: OwnedFd,
    pub found: Vec<Found>,
    pub omissions: Omissions,
    pub has_uncached_folders: bool,
    pub keeper: Keeper,
}

impl Tree {
    pub fn listing(self, limit: u32) -> (Walked, Vec<Omission>) {
        let entry = |Found { path, kind, size, modified, .. }| {
            let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
            let path = String::from_utf8(path).unwrap_or_else(|error| lossy(error.as_bytes()));
            Entry { path, kind, size, modified }
        };
        let total = self.found.len() as u32;
        let entries = self.found.into_iter().take(limit as usize).map(entry).collect();
        let (gaps, omissions) = self.omissions.report();
        (Walked { entries, total, gaps }, omissions)
    }

    /// Opens one of the files to read it, and gives its size.
    pub fn open(&self, files: &FileAccess, found: &Found) -> io::Result<(File, u64)> {
        let file = File::from(if found.path.is_empty() {
            paths::open(&self.root, OFlags::RDONLY)?
        } else {
            paths::open_in(&self.handle, paths::from_bytes(&found.path), OFlags::RDONLY)?
        });
        let metadata = file.metadata()?;
        if !metadata.is_file() || files.check_identity(&self.root, &metadata).is_err() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok((file, metadata.len()))
    }
}
