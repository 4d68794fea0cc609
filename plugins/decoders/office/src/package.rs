//! The ZIP archive that holds a document's parts.

use combined_mcp_decoder::Result;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{Cursor, Read};
use zip::ZipArchive;

pub const ENCRYPTED: &str = "the file is encrypted and needs a password; save a copy without one";
/// Real XML shrinks to a tenth or a fiftieth, and a bomb to a thousandth.
const MOST_RATIO: u64 = 100;
/// So much may be unpacked whatever the ratio.
const FREE_BYTES: u64 = 32 << 20;
const MOST_PART_BYTES: u64 = 512 << 20;
/// What opening a part counts for, so that even an empty one cannot be read without end.
const PART_COST: u64 = 256;

pub struct Package {
    archive: RefCell<ZipArchive<Cursor<Vec<u8>>>>,
    /// By name in lower case, since Office pays no heed to case.
    entries: HashMap<String, Entry>,
    allowance: Cell<u64>,
    size: u64,
}

struct Entry {
    index: usize,
    was_read: Cell<bool>,
}

impl Package {
    pub fn open(bytes: Vec<u8>) -> Result<Self> {
        let size = bytes.len() as u64;
        let archive = ZipArchive::new(Cursor::new(bytes))
            .map_err(|error| format!("the file is truncated or damaged: {error}"))?;
        let entry = |(index, name)| {
            (key(&String::from_utf8_lossy(name)), Entry { index, was_read: Cell::new(false) })
        };
        let entries = archive.file_names_raw().enumerate().map(entry).collect();
        let allowance = Cell::new(FREE_BYTES);
        Ok(Self { archive: RefCell::new(archive), entries, allowance, size })
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.contains_key(&key(name))
    }

    /// A part that a document can do without is empty if it is missing.
    pub fn optional_text(&self, name: Option<&str>) -> Result<String> {
        name.filter(|name| self.has(name)).map_or(Ok(String::new()), |name| self.text(name))
    }

    pub fn text(&self, name: &str) -> Result<String> {
        let damaged = |why: String| format!("the file is damaged: {name:.100}: {why}");
        let entry = self.entries.get(&key(name)).ok_or_else(|| damaged("it is missing".into()))?;
        let mut archive = self.archive.borrow_mut();
        if archive.by_index_raw(entry.index).is_ok_and(|part| part.encrypted()) {
            return Err(ENCRYPTED.to_owned());
        }
        let part = archive.by_index(entry.index).map_err(|error| damaged(error.to_string()))?;
        let (size, packed) = (part.size(), part.compressed_size().min(self.size));
        let earned = if entry.was_read.replace(true) { 0 } else { packed * MOST_RATIO };
        let Some(left) = (self.allowance.get() + earned).checked_sub(size.max(PART_COST)) else {
            return Err(format!(
                "it looks like a zip bomb: {name:.100} would unpack from {packed} to {size} bytes"
            ));
        };
        if size > MOST_PART_BYTES {
            return Err(format!(
                "{name:.100} has {size} bytes, over the {MOST_PART_BYTES} that are read"
            ));
        }
        self.allowance.set(left.min(FREE_BYTES));
        let mut bytes = Vec::with_capacity(size as usize + 1);
        part.take(size + 1).read_to_end(&mut bytes).map_err(|error| damaged(error.to_string()))?;
        if bytes.len() as u64 > size {
            return Err(format!("it looks like a zip bomb: {name:.100} is larger than it says"));
        }
        Ok(String::from_utf8(bytes)
            .unwrap_or_else(|other| encoding_rs::UTF_8.decode(other.as_bytes()).0.into_owned()))
    }
}

fn key(name: &str) -> String {
    name.replace('\\', "/").trim_start_matches('/').to_ascii_lowercase()
}
