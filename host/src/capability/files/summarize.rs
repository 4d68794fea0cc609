//! Reading a file once, so that later searches can tell without it whether it could match.

use super::content::{self, Content};
use super::deadline::Deadline;
use super::searcher::{WHOLE_FILE_BYTES, fill, is_read_whole};
use crate::tree_cache::{BlocksBuilder, Summary};
use std::fs::File;
use std::io;

/// A search has to say that it gave up at a line of twice this.
const MOST_BLOCK_BYTES: u64 = 32 << 20;
/// So that no one file takes the cache far past its limit.
const MOST_FILE_BYTES: u64 = 1 << 30;

pub struct Summarizer {
    builder: BlocksBuilder,
    buffer: Vec<u8>,
}

impl Summarizer {
    pub fn new() -> Self {
        Self { builder: BlocksBuilder::default(), buffer: vec![0; WHOLE_FILE_BYTES as usize] }
    }

    pub fn summarize(
        &mut self,
        file: &File,
        size: u64,
        deadline: &Deadline,
    ) -> io::Result<Summary> {
        // A search judges a file by the same bytes.
        let wanted = if is_read_whole(size) { size as usize } else { content::SAMPLE_BYTES };
        let length = fill(file, &mut self.buffer[..wanted])?;
        let start = &self.buffer[..length];
        let is_foreign_text = match Content::of(start) {
            Content::Utf32 => return Ok(Summary::Unsearched),
            Content::Binary if !is_read_whole(size) => return Ok(Summary::Unsearched),
            Content::Utf16 { .. } => return Ok(Summary::Opaque),
            _ if size > MOST_FILE_BYTES => return Ok(Summary::Opaque),
            Content::Binary => false,
            Content::Text => !content::is_utf8(start),
        };
        self.builder.add(start);
        let is_complete =
            if is_read_whole(size) { Ok(true) } else { self.add_rest(file, deadline) };
        let blocks = self.builder.finish(is_foreign_text);
        Ok(if is_complete? { Summary::Filtered(blocks) } else { Summary::Opaque })
    }

    /// False if a line is too long.
    fn add_rest(&mut self, file: &File, deadline: &Deadline) -> io::Result<bool> {
        while self.builder.block_size() <= MOST_BLOCK_BYTES {
            deadline.check()?;
            match fill(file, &mut self.buffer)? {
                0 => return Ok(true),
                length => self.builder.add(&self.buffer[..length]),
            }
        }
        Ok(false)
    }
}
