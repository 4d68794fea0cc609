//! `readFile`.

use crate::document;
use crate::encoding::Storage;
use crate::open::{at, open};
use crate::page::{self, Position, Text};
use combined_mcp_sdk::reading::File;
use combined_mcp_sdk::{Content, Result, bail, documents, limits, media, tool};
use std::io::{Cursor as InMemory, Read, SeekFrom};
use std::num::NonZeroU64;

/// Text in another encoding is converted whole.
const MOST_CONVERTED: u64 = 48 << 20;
/// Room kept for the note that gives the cursor.
const NOTE_BYTES: usize = 130;
const NOT_UTF8: &str = "[Not UTF-8: \u{FFFD} marks bad bytes. Set encoding, such as latin1.]";
/// Less room than this is not worth starting another file in.
const LEAST_ROOM: usize = 32;

/// Read a file's exact text, or an image.
#[tool(read_only, paths(read(path, paths)))]
pub fn read_file(
    path: Option<String>,
    /// Several files, instead of path
    paths: Option<Vec<String>>,
    /// First line, from 1; negative counts from the end
    offset: Option<i64>,
    /// Most lines
    limit: Option<NonZeroU64>,
    line_numbers: bool,
    /// Such as latin1, if not UTF-8
    encoding: Option<String>,
    /// From a cut reply
    cursor: Option<String>,
) -> Result<Vec<Content>> {
    let (paths, several) = match (path, paths) {
        (Some(path), None) => (vec![path], false),
        (None, Some(paths)) if !paths.is_empty() => (paths, true),
        _ => bail!("give either path or paths"),
    };
    let (first, mut resume) = match cursor {
        Some(cursor) => parse_cursor(&cursor, paths.len())?,
        None => (0, None),
    };
    let limit = limit.map_or(u64::MAX, NonZeroU64::get);
    let request = Request { offset: offset.unwrap_or(1), limit, line_numbers, encoding };
    let mut reply =
        Reply { content: Vec::new(), room: limits::get("reply").unwrap_or(48_000) as usize };
    let mut failures = 0;
    for (index, path) in paths.iter().enumerate().skip(first) {
        let is_last = index + 1 == paths.len();
        let earlier_blocks = reply.content.len();
        if several {
            let heading = format!("==> {path} <==\n");
            if index > first
                && reply.room < heading.len() + NOTE_BYTES + NOT_UTF8.len() + LEAST_ROOM
            {
                reply.cut_before(index);
                break;
            }
            reply.say(heading);
        }
        match request.read(path, resume.take(), is_last, &mut reply) {
            Ok(None) if index > first && reply.has_too_much_media() => {
                reply.content.truncate(earlier_blocks);
                reply.cut_before(index);
                break;
            }
            Ok(None) => {}
            Ok(Some(Position { byte, line, lines_left })) => {
                // Lines count down from the maximum when no limit was given.
                let left = if limit == u64::MAX { 0 } else { lines_left };
                let place = if request.knows_lines() {
                    format!("line {line}")
                } else {
                    format!("byte {byte}")
                };
                reply.say(format!(
                    "[Cut at {place}. Continue with cursor: \"{index}.{byte}.{line}.{left}\"]"
                ));
                break;
            }
            Err(error) if several => {
                failures += 1;
                reply.say(format!("[{}]", error.message().unwrap_or_default()));
            }
            Err(error) => return Err(error),
        }
    }
    if failures == paths.len() {
        let text = |block| if let Content::Text(text) = block { text } else { String::new() };
        bail!("{}", reply.content.into_iter().map(text).collect::<Vec<_>>().join("\n"));
    }
    Ok(reply.content)
}

fn parse_cursor(cursor: &str, file_count: usize) -> Result<(usize, Option<Position>)> {
    let numbers: Option<Vec<u64>> = cursor.split('.').map(|part| part.parse().ok()).collect();
    match numbers.unwrap_or_default()[..] {
        [index] if index < file_count as u64 => Ok((index as usize, None)),
        [index, byte, line, left] if index < file_count as u64 => {
            let lines_left = if left == 0 { u64::MAX } else { left };
            Ok((index as usize, Some(Position { byte, line, lines_left })))
        }
        _ => bail!("cursor: \"{cursor}\" did not come from a read of these files"),
    }
}

struct Reply {
    content: Vec<Content>,
    room: usize,
}

impl Reply {
    fn say(&mut self, text: String) {
        self.room = self.room.saturating_sub(text.len());
        self.content.push(Content::Text(text));
    }

    fn cut_before(&mut self, index: usize) {
        self.say(format!("[Cut before file {}. Continue with cursor: \"{index}\"]", index + 1));
    }

    fn has_too_much_media(&self) -> bool {
        let size =
            |block: &Content| if let Content::Image(image) = block { image.data.len() } else { 0 };
        let total: usize = self.content.iter().map(size).sum();
        total > 0 && limits::get("image").is_some_and(|limit| total as u64 > limit)
    }
}

struct Request {
    offset: i64,
    limit: u64,
    line_numbers: bool,
    encoding: Option<String>,
}

impl Request {
    /// Counting the lines before the tail of a huge log is only done when they are shown.
    fn knows_lines(&self) -> bool {
        self.offset >= 0 || self.line_numbers
    }

    fn wants_whole_text(&self) -> bool {
        matches!(self.offset, 0 | 1) && self.limit == u64::MAX && !self.line_numbers
    }

    /// Adds one file to the reply, and returns where it was cut.
    fn read(
        &self,
        path: &str,
        resume: Option<Position>,
        is_last: bool,
        reply: &mut Reply,
    ) -> Result<Option<Position>> {
        let (file, start) = open(path, media::SAMPLE_BYTES)?;
        // A notebook's exact text is still given, since an edit needs it.
        let note = if document::is_notebook(&file.path) { document::NOTEBOOK_NOTE } else { "" };
        reply.room = reply.room.saturating_sub(note.len());
        let cut = self.read_opened(file, start, resume, is_last, reply).map_err(at(path))?;
        if !note.is_empty() {
            reply.content.push(note.into());
        }
        Ok(cut)
    }

    fn read_opened(
        &self,
        mut file: File,
        mut start: Vec<u8>,
        resume: Option<Position>,
        is_last: bool,
        reply: &mut Reply,
    ) -> Result<Option<Position>> {
        let size = file.size;
        let storage = Storage::of(&start, self.encoding.as_deref())?;
        if self.encoding.is_none() && !storage.is_utf16() {
            if media::image_type(&start).is_some() {
                start.reserve(size.min(documents::MOST_IMAGE_FILE_BYTES) as usize);
                file.take(documents::MOST_IMAGE_FILE_BYTES).read_to_end(&mut start)?;
                for block in documents::fitted_image(start)? {
                    match block {
                        Content::Text(note) => reply.say(note),
                        image => reply.content.push(image),
                    }
                }
                return Ok(None);
            }
            if let Some(kind) = media::binary_type(&start) {
                let advice =
                    if document::is_document(&file.path, kind) { " Use readDocument." } else { "" };
                reply.say(format!("[A binary file: {kind}, {size} bytes.{advice}]"));
                return Ok(None);
            }
        }
        let mark = storage.mark.len() as u64;
        if !storage.is_utf8() {
            if size > MOST_CONVERTED {
                bail!(
                    "{} text is read up to {MOST_CONVERTED} bytes, and this has {size}",
                    storage.name()
                );
            }
            start.reserve_exact(size as usize + 1 - start.len());
            file.read_to_end(&mut start)?;
            let text = storage.decode(&start);
            let size = text.len() as u64;
            return self.read_page(&mut InMemory::new(&text), 0, size, resume, is_last, reply);
        }
        if start.len() < media::SAMPLE_BYTES {
            return self.read_page(&mut InMemory::new(&start), mark, size, resume, is_last, reply);
        }
        if is_last
            && resume.is_none()
            && self.wants_whole_text()
            && let Some((block, size)) = file.quote(mark, reply.room)?
        {
            reply.room -= size;
            reply.content.push(block);
            return Ok(None);
        }
        self.read_page(&mut file, mark, size, resume, is_last, reply)
    }

    fn read_page(
        &self,
        text: &mut dyn Text,
        first: u64,
        size: u64,
        resume: Option<Position>,
        is_last: bool,
        reply: &mut Reply,
    ) -> Result<Option<Position>> {
        let from = match resume {
            Some(position) if position.byte > size => {
                bail!("has shrunk since that cursor was given")
            }
            Some(position) => position,
            None => self.first_position(text, first, size)?,
        };
        // Past the room by more than a character, so that a cut one is not taken for a bad one.
        let wanted = reply.room as u64 + 8;
        let mut bytes = Vec::with_capacity(wanted.min(size - from.byte + 1) as usize);
        text.seek(SeekFrom::Start(from.byte))?;
        text.take(wanted).read_to_end(&mut bytes)?;

        // The usual case needs no copy.
        if is_last
            && !self.line_numbers
            && bytes.len() <= reply.room
            && from.lines_left > bytes.len() as u64
        {
            match String::from_utf8(bytes) {
                Ok(whole) => {
                    reply.say(whole);
                    return Ok(None);
                }
                Err(error) => bytes = error.into_bytes(),
            }
        }
        let render = |kept: usize| {
            page::render(
                &bytes,
                from,
                reply.room.saturating_sub(kept).max(LEAST_ROOM),
                self.line_numbers,
            )
        };
        // The notes take their room from the page, so it is laid out again when one is needed.
        let surely_cut = bytes.len() > reply.room && from.lines_left > bytes.len() as u64;
        let mut kept = if is_last && !surely_cut { 0 } else { NOTE_BYTES };
        let mut page = render(kept);
        loop {
            let needed = usize::from(page.next.is_some() || !is_last) * NOTE_BYTES
                + usize::from(page.is_lossy) * NOT_UTF8.len();
            if needed <= kept {
                break;
            }
            kept = needed;
            page = render(kept);
        }
        reply.say(page.text);
        if page.is_lossy {
            reply.say(NOT_UTF8.to_owned());
        }
        Ok(page.next)
    }

    fn first_position(&self, text: &mut dyn Text, first: u64, size: u64) -> Result<Position> {
        let lines_left = self.limit;
        if self.offset < 0 {
            let byte = page::start_of_last_lines(text, first, size, self.offset.unsigned_abs())?;
            let counted = if self.line_numbers { byte } else { 0 };
            text.rewind()?;
            let (_, before) = page::skip_lines(&mut text.take(counted), 0, u64::MAX)?;
            return Ok(Position { byte, line: before + 1, lines_left });
        }
        let line = self.offset.max(1) as u64;
        text.seek(SeekFrom::Start(first))?;
        let (byte, passed) = page::skip_lines(text, first, line - 1)?;
        if line > 1 && byte >= size {
            let mut last = *b"\n";
            if size > first {
                text.seek(SeekFrom::Start(size - 1))?;
                text.read_exact(&mut last)?;
            }
            let lines = passed + u64::from(last != *b"\n");
            bail!(
                "offset {line} is past the end; it has {}",
                crate::counted(lines as usize, "line")
            );
        }
        Ok(Position { byte, line, lines_left })
    }
}
