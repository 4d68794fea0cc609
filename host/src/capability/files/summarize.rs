//! Reading a file once, so that later searches can tell without it whether it could match.

use super::content::{self, Content};
use super::deadline::Deadline;
use super::searcher::is_read_whole;
use crate::tree_cache::{BlocksBuilder, Summary};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

/// A large file holds nearly every common gram, but one part of it does not.
const BLOCK_BYTES: u64 = 64 << 10;
/// A block grows to the end of its last line, up to this.
const MOST_LINE_BYTES: u64 = 8 << 20;
/// So that no one file takes the cache far past its limit.
const MOST_FILE_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Summarizer {
    builder: BlocksBuilder,
    block: Vec<u8>,
}

impl Summarizer {
    pub fn summarize(
        &mut self,
        file: &File,
        size: u64,
        deadline: &Deadline,
    ) -> io::Result<Summary> {
        let mut file = BufReader::new(file);
        self.block.clear();
        (&mut file).take(content::SAMPLE_BYTES as u64).read_to_end(&mut self.block)?;
        let content = Content::of(&self.block);
        match content {
            Content::Utf32 => return Ok(Summary::Unsearched),
            Content::Binary if !is_read_whole(size) => return Ok(Summary::Unsearched),
            Content::Utf16 { .. } => return Ok(Summary::Opaque),
            _ if size > MOST_FILE_BYTES => return Ok(Summary::Opaque),
            _ => {}
        }
        let mut is_utf8 = true;
        let is_complete = self.add_blocks(&mut file, &mut is_utf8, deadline);
        let blocks = self.builder.finish(content == Content::Text && !is_utf8);
        Ok(if is_complete? { Summary::Filtered(blocks) } else { Summary::Opaque })
    }

    /// False if a line is too long.
    fn add_blocks(
        &mut self,
        file: &mut impl BufRead,
        is_utf8: &mut bool,
        deadline: &Deadline,
    ) -> io::Result<bool> {
        loop {
            deadline.check()?;
            file.take(BLOCK_BYTES).read_to_end(&mut self.block)?;
            let rest_of_line = file.take(MOST_LINE_BYTES).read_until(b'\n', &mut self.block)?;
            if rest_of_line as u64 == MOST_LINE_BYTES {
                return Ok(false);
            }
            *is_utf8 &= std::str::from_utf8(&self.block).is_ok();
            self.builder.add(&self.block);
            self.block.clear();
            if rest_of_line == 0 {
                return Ok(true);
            }
        }
    }
}
