//! One page of a text of any size, read in flat memory.

use std::fmt::Write;
use std::io::{self, Read, Seek, SeekFrom};

const CHUNK: usize = 256 * 1024;

pub trait Text: Read + Seek {}
impl<T: Read + Seek> Text for T {}

#[derive(Clone, Copy)]
pub struct Position {
    pub byte: u64,
    pub line: u64,
    /// How many more lines were asked for.
    pub lines_left: u64,
}

pub struct Page {
    pub text: String,
    pub is_lossy: bool,
    /// Where the rest starts, if the page ran out of room.
    pub next: Option<Position>,
}

/// Reads on from `from` past `count` line ends. Returns the place and how many it passed.
pub fn skip_lines(text: &mut dyn Read, from: u64, count: u64) -> io::Result<(u64, u64)> {
    let (mut at, mut passed) = (from, 0);
    let mut chunk = vec![0; if count == 0 { 0 } else { CHUNK }];
    while passed < count {
        let length = text.read(&mut chunk)?;
        if length == 0 {
            break;
        }
        let ends = memchr::memchr_iter(b'\n', &chunk[..length]).count() as u64;
        if passed + ends >= count {
            let last = memchr::memchr_iter(b'\n', &chunk).nth((count - passed - 1) as usize);
            return Ok((at + last.map_or(0, |last| last as u64 + 1), count));
        }
        (at, passed) = (at + length as u64, passed + ends);
    }
    Ok((at, passed))
}

/// Where the last `count` lines of `first..size` start.
pub fn start_of_last_lines(
    text: &mut dyn Text,
    first: u64,
    size: u64,
    mut count: u64,
) -> io::Result<u64> {
    // The final byte belongs to the last line, whether or not it ends it.
    let mut end = size.saturating_sub(1);
    while end > first {
        let start = end.saturating_sub(CHUNK as u64).max(first);
        let mut chunk = vec![0; (end - start) as usize];
        text.seek(SeekFrom::Start(start))?;
        text.read_exact(&mut chunk)?;
        for index in memchr::memrchr_iter(b'\n', &chunk) {
            count -= 1;
            if count == 0 {
                return Ok(start + index as u64 + 1);
            }
        }
        end = start;
    }
    Ok(first)
}

/// Renders `bytes`, which start at `from`, into at most `room` bytes. The caller reads a little
/// more than `room`, so that input left over means that there is more.
pub fn render(mut bytes: &[u8], from: Position, room: usize, numbered: bool) -> Page {
    if from.lines_left < bytes.len() as u64 {
        let last = memchr::memchr_iter(b'\n', bytes).nth(from.lines_left as usize - 1);
        bytes = &bytes[..last.map_or(bytes.len(), |last| last + 1)];
    }
    let mut page = Page { text: String::new(), is_lossy: false, next: None };
    let mut used = 0;
    if numbered {
        for (line, number) in bytes.split_inclusive(|byte| *byte == b'\n').zip(from.line..) {
            let before = page.text.len();
            let _ = write!(page.text, "{number}\t");
            let taken = page.push(line, room);
            if taken < line.len() && used > 0 {
                page.text.truncate(before);
                break;
            }
            used += taken;
            if taken < line.len() {
                break;
            }
        }
    } else {
        let whole_lines = bytes.get(..room).and_then(|fitting| memchr::memrchr(b'\n', fitting));
        let end = match whole_lines {
            Some(last) if bytes.len() > room && last >= room / 2 => last + 1,
            _ => bytes.len(),
        };
        used = page.push(&bytes[..end], room);
    }
    if used < bytes.len() {
        let lines = memchr::memchr_iter(b'\n', &bytes[..used]).count() as u64;
        let (byte, line) = (from.byte + used as u64, from.line + lines);
        page.next = Some(Position { byte, line, lines_left: from.lines_left - lines });
    }
    page
}

impl Page {
    /// Adds whole characters while they fit, and returns how many bytes that used up.
    fn push(&mut self, mut bytes: &[u8], room: usize) -> usize {
        let length = bytes.len();
        while !bytes.is_empty() {
            let (valid, rest) = bytes.split_at(encoding_rs::Encoding::utf8_valid_up_to(bytes));
            let valid = std::str::from_utf8(valid).unwrap_or_default();
            let fitting = valid.floor_char_boundary(room.saturating_sub(self.text.len()));
            self.text.push_str(&valid[..fitting]);
            bytes = &bytes[fitting..];
            if fitting < valid.len() || rest.is_empty() || self.text.len() + 3 > room {
                break;
            }
            self.text.push(char::REPLACEMENT_CHARACTER);
            self.is_lossy = true;
            bytes = &bytes[1..];
        }
        length - bytes.len()
    }
}
