//! The git index that was read last. Reading a large one takes longer than the rest of a search.

use crate::platform::FileStatus;
use crate::repository::index::Index;
use crate::tree_cache::Charge;
use parking_lot::Mutex;
use std::fs::File;
use std::sync::Arc;

const MOST_KEPT_BYTES: usize = 64 << 20;

static LAST: Mutex<Option<(Arc<ReadIndex>, Charge)>> = Mutex::new(None);

/// The settings that an index is read with.
#[derive(Clone, Copy, PartialEq)]
pub struct Format {
    pub hash_bytes: usize,
    pub ignores_case: bool,
}

pub struct ReadIndex {
    pub index: Index,
    /// None if there is no such file yet.
    pub file: Option<FileStatus>,
    format: Format,
}

impl ReadIndex {
    pub fn empty(format: Format) -> Arc<Self> {
        Arc::new(Self { index: Index::default(), file: None, format })
    }

    pub fn of(
        file: File,
        format: Format,
        read: impl FnOnce(File) -> Option<Index>,
    ) -> Option<Arc<Self>> {
        let status = FileStatus::of(&file).ok()?;
        if let Some((last, _)) = &*LAST.lock()
            && last.file == Some(status)
            && last.format == format
        {
            return Some(last.clone());
        }
        let is_settled = status.is_settled();
        let found = Arc::new(Self { index: read(file)?, file: Some(status), format });
        let size = found.index.size_in_memory();
        if is_settled && size <= MOST_KEPT_BYTES {
            *LAST.lock() = Some((found.clone(), Charge::of(size)));
        }
        Some(found)
    }
}
