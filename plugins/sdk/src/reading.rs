//! Reading files with fewer calls to the host than `std::fs` makes.

use crate::bindings::reading::combined_mcp::plugin::reading as host;
use crate::{Content, Result};
pub use host::Failure;
use std::io::{self, Read, Seek, SeekFrom};

/// The most that the host gives at once.
const STEP_BYTES: usize = 1 << 20;

pub struct File {
    /// Absolute, without links.
    pub path: String,
    /// When it was opened.
    pub size: u64,
    handle: host::File,
    position: u64,
}

impl File {
    /// Also reads the first `start_bytes`, of up to 1 MiB. If there are fewer, they are the whole
    /// file. `path` is as for `files`.
    pub fn open(path: &str, start_bytes: usize) -> std::result::Result<(Self, Vec<u8>), Failure> {
        let host::Opened { file, path, size, start } = host::open(path, start_bytes as u32)?;
        let position = start.len() as u64;
        // The files in /proc have a size of 0.
        Ok((Self { path, size: size.max(position), handle: file, position }, start))
    }

    /// The text from `offset` to the end as a block for a tool's reply, and its size. The text never
    /// enters the plugin. None unless it is UTF-8 and has at most `most` bytes.
    pub fn quote(&self, offset: u64, most: usize) -> Result<Option<(Content, usize)>> {
        let quotation = self.handle.quote(offset, most as u32)?;
        Ok(quotation.map(|quotation| (Content::Other(quotation.block), quotation.size as usize)))
    }
}

impl Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(STEP_BYTES) as u32;
        let bytes = self.handle.read(self.position, most).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Seek for File {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.size.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
