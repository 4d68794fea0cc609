//! A rotated file that several processes append to. Each line is one `write`, so lines never mix.

use crate::private_files::create_private_folder;
use parking_lot::Mutex;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const OLD_FILES: usize = 5;

pub struct Log {
    path: PathBuf,
    most_bytes: u64,
    writer: Mutex<Writer>,
}

#[derive(Default)]
struct Writer {
    file: Option<File>,
    is_failing: bool,
}

impl Log {
    pub fn new(path: PathBuf, most_bytes: u64) -> Self {
        Self { path, most_bytes, writer: Mutex::default() }
    }

    /// A full disk must not stop the tools that could free it, so a failure only warns.
    pub fn append(&self, line: &[u8]) {
        let mut writer = self.writer.lock();
        // A failed write may have left half a line.
        let line = if writer.is_failing { &[b"\n", line].concat() } else { line };
        let written = self.current(writer.file.take()).and_then(|mut file| {
            file.write_all(line)?;
            Ok(file)
        });
        if let Err(error) = &written
            && !writer.is_failing
        {
            tracing::warn!("cannot write the audit log {}: {error}", self.path.display());
        }
        writer.is_failing = written.is_err();
        writer.file = written.ok();
    }

    /// A file that another process rotated is full too, so that is noticed here as well.
    fn current(&self, open: Option<File>) -> io::Result<File> {
        let file = open.map_or_else(|| self.open(), Ok)?;
        let found = file.metadata()?;
        if found.len() < self.most_bytes && found.nlink() > 0 {
            return Ok(file);
        }
        file.lock()?;
        if self.path.metadata().is_ok_and(|named| named.ino() == found.ino()) {
            for pair in rotated_files(&self.path).windows(2) {
                match fs::rename(&pair[1], &pair[0]) {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
        }
        self.open()
    }

    fn open(&self) -> io::Result<File> {
        self.path.parent().map_or(Ok(()), create_private_folder)?;
        OpenOptions::new().append(true).create(true).mode(0o600).open(&self.path)
    }
}

/// Oldest first, ending with the current one.
pub fn rotated_files(path: &Path) -> Vec<PathBuf> {
    let old = (1..=OLD_FILES).rev().map(|age| path.with_added_extension(age.to_string()));
    old.chain([path.to_owned()]).collect()
}
