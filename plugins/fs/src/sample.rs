//! How an existing file is stored, from as little of it as will tell.

use crate::encoding::Storage;
use crate::endings::Endings;
use crate::open::explain;
use combined_mcp_sdk::reading::{Failure, File};
use combined_mcp_sdk::{Result, media};
use std::io::{Read, Seek, SeekFrom};

const SAMPLE_BYTES: u64 = 64 << 10;
/// How far from its end a file is searched for a line ending, or for bytes that are not UTF-8.
const MOST_SEARCHED: u64 = 48 << 20;

pub struct Sample {
    file: File,
    /// The first bytes.
    pub head: Vec<u8>,
}

impl Sample {
    /// None if there is no such file.
    pub fn of(path: &str) -> Result<Option<Self>> {
        match File::open(path, SAMPLE_BYTES as usize) {
            Ok((file, head)) => Ok(Some(Self { file, head })),
            Err(Failure::Missing) => Ok(None),
            Err(failure) => Err(explain(path, failure)),
        }
    }

    /// About the last `most` bytes, from an even offset for the sake of UTF-16.
    fn tail(&mut self, most: u64) -> Result<Vec<u8>> {
        let start = self.file.size.saturating_sub(most) & !1;
        let length = self.file.size - start;
        let mut bytes = Vec::with_capacity(length as usize);
        self.file.seek(SeekFrom::Start(start))?;
        self.file.by_ref().take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The last line's ending, and whether the file stops between a CR and its LF.
    pub fn ending(&mut self, storage: &Storage) -> Result<(Option<Endings>, bool)> {
        let mut searched = SAMPLE_BYTES;
        loop {
            let tail = self.tail(searched)?;
            let text = storage.decode_part(&tail);
            let is_last_look = searched >= self.file.size.min(MOST_SEARCHED);
            // The first byte may be the second half of a CRLF.
            let is_certain = text.get(1..).is_some_and(|rest| rest.contains(&b'\n'));
            if is_certain || is_last_look {
                return Ok((Endings::of_last_line(&text), text.ends_with(b"\r")));
            }
            searched = MOST_SEARCHED.min(searched * 16);
        }
    }

    pub fn end_is_utf8(&mut self) -> Result<bool> {
        let tail = self.tail(MOST_SEARCHED)?;
        let is_continuation = |byte: &&u8| **byte & 0xC0 == 0x80 && self.file.size > MOST_SEARCHED;
        let cut = tail.iter().take(3).take_while(is_continuation).count();
        Ok(std::str::from_utf8(&tail[cut..]).is_ok())
    }

    /// Whether it starts as text, but in some encoding other than UTF-8.
    pub fn head_is_other_text(&self) -> bool {
        let is_cut = self.file.size > self.head.len() as u64;
        let error = std::str::from_utf8(&self.head).err();
        error.is_some_and(|error| error.error_len().is_some() || !is_cut) && !self.is_binary()
    }

    pub fn is_binary(&self) -> bool {
        let start = &self.head[..self.head.len().min(media::SAMPLE_BYTES)];
        media::image_type(start).is_some() || media::binary_type(start).is_some()
    }
}
