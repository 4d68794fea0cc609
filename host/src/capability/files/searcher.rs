//! Searching one file after another, with ripgrep's searcher.

use super::bindings::Line;
use super::content::{self, Content};
use super::deadline::Deadline;
use super::omissions::Reason;
use super::query::Query;
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A file up to this size is read with one system call; a larger one streams.
pub const WHOLE_FILE_BYTES: u64 = 256 << 10;
const MOST_LINE_BYTES: usize = 64 << 20;
/// Enough for `$` or `\b` to see the next character.
const LOOK_AHEAD_BYTES: usize = 4;
/// Bounds the memory of one result.
const MOST_RESULT_BYTES: usize = 64 << 20;

/// What one file gave.
#[derive(Default)]
pub struct Searched {
    pub lines: Vec<Line>,
    pub count: Count,
    /// Why there may be more in it.
    pub omitted: Option<Reason>,
}

/// It stays at zero unless the query only counts.
#[derive(Clone, Copy, Default)]
pub struct Count {
    pub matches: u64,
    pub lines: u64,
}

impl Searched {
    pub fn omitted(omitted: Option<Reason>) -> Self {
        Self { omitted, ..Self::default() }
    }
}

pub struct FileSearcher<'a> {
    searcher: Searcher,
    matcher: RegexMatcher,
    buffer: Vec<u8>,
    sink: Collector<'a>,
    deadline: &'a Deadline,
}

impl<'a> FileSearcher<'a> {
    /// `bytes` counts what all the searchers of one scan have collected.
    pub fn new(query: &'a Query, deadline: &'a Deadline, bytes: &'a AtomicUsize) -> Self {
        let Query { options, matcher, .. } = query;
        let searcher = SearcherBuilder::new()
            .multi_line(query.is_multiline)
            .line_number(!query.only_counts)
            .heap_limit(Some(MOST_LINE_BYTES))
            .before_context(options.context as usize)
            .after_context(options.context as usize)
            .build();
        let sink = Collector {
            query,
            count: Count::default(),
            matcher: matcher.clone(),
            lines: Vec::new(),
            matches: 0,
            first_only: false,
            bytes,
        };
        Self {
            searcher,
            matcher: matcher.clone(),
            buffer: vec![0; content::SAMPLE_BYTES],
            sink,
            deadline,
        }
    }

    pub fn is_full(&self) -> bool {
        self.sink.is_full()
    }

    /// Whether some whole lines of a file may hold a match. It is far quicker than reading all of it.
    pub fn may_match_in(&mut self, file: &File, lines: Range<u64>) -> bool {
        let length = (lines.end - lines.start) as usize;
        if self.buffer.len() < length {
            self.buffer = vec![0; length.max(WHOLE_FILE_BYTES as usize)];
        }
        let text = &mut self.buffer[..length];
        // The searcher would take these bytes for a byte order mark.
        if file.read_exact_at(text, lines.start).is_err()
            || matches!(text, [0xEF | 0xFE | 0xFF, ..])
        {
            return true;
        }
        let mut has_match = HasMatch(false);
        self.searcher.search_slice(&self.matcher, text, &mut has_match).is_err() || has_match.0
    }

    /// A file that the caller named by itself is searched whatever it holds.
    pub fn search(&mut self, file: &File, size: u64, is_named: bool) -> Searched {
        let is_small = is_read_whole(size);
        let wanted = if is_small { size as usize } else { content::SAMPLE_BYTES };
        if self.buffer.len() < wanted {
            self.buffer = vec![0; WHOLE_FILE_BYTES as usize];
        }
        let Ok(length) = fill(file, &mut self.buffer[..wanted]) else {
            return Searched::omitted(Some(Reason::Unreadable));
        };
        let start = &self.buffer[..length];
        let content = Content::of(start);
        // A small binary file has been read already, so it is named only if it matches.
        let hides_lines = content == Content::Binary && !is_named;
        if content == Content::Utf32 || hides_lines && !is_small {
            return Searched::omitted(Some(Reason::Binary));
        }

        self.sink.matches = 0;
        self.sink.first_only = self.sink.query.options.first_only || hides_lines;
        let mark = if let Content::Utf16 { missing_mark } = content { missing_mark } else { b"" };
        let mut rest = Rest { file, deadline: self.deadline, has_failed: false };
        let result = if is_small && mark.is_empty() {
            self.searcher.search_slice(&self.matcher, start, &mut self.sink)
        } else {
            let all = mark.chain(start).chain(&mut rest);
            self.searcher.search_reader(&self.matcher, all, &mut self.sink)
        };
        let mut lines = std::mem::take(&mut self.sink.lines);
        let mut count = std::mem::take(&mut self.sink.count);
        let is_misread = || {
            content == Content::Text
                && !self.sink.query.options.pattern.is_ascii()
                && !content::is_utf8(start)
        };
        let omitted = match result {
            Err(error) if error.kind() == ErrorKind::TimedOut => None,
            Err(_) if rest.has_failed => Some(Reason::Unreadable),
            // The searcher's only error of its own is that a line, or the whole file, outgrew its buffer.
            Err(_) if self.searcher.multi_line_with_matcher(&self.matcher) => {
                Some(Reason::TooLarge)
            }
            Err(_) => Some(Reason::LongLine),
            Ok(()) if hides_lines && (!lines.is_empty() || count.matches > 0) => {
                (lines, count) = Default::default();
                Some(Reason::BinaryMatch)
            }
            Ok(()) if is_misread() => Some(Reason::Encoding),
            Ok(()) => None,
        };
        Searched { lines, count, omitted }
    }
}

/// Files under /proc claim to be empty.
pub fn is_read_whole(size: u64) -> bool {
    (1..=WHOLE_FILE_BYTES).contains(&size)
}

/// Reads until the buffer is full or the file ends.
pub fn fill(mut file: &File, buffer: &mut [u8]) -> io::Result<usize> {
    let mut length = 0;
    while length < buffer.len() {
        match file.read(&mut buffer[length..])? {
            0 => break,
            count => length += count,
        }
    }
    Ok(length)
}

/// What follows the start of a large file.
struct Rest<'a> {
    file: &'a File,
    deadline: &'a Deadline,
    has_failed: bool,
}

impl Read for Rest<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.deadline.has_passed() {
            return Err(ErrorKind::TimedOut.into());
        }
        // One long line widens the buffer for good, and all that is read is searched in one go.
        let most = buffer.len().min(WHOLE_FILE_BYTES as usize);
        self.file.read(&mut buffer[..most]).inspect_err(|_| self.has_failed = true)
    }
}

struct HasMatch(bool);

impl Sink for HasMatch {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, _: &SinkMatch) -> io::Result<bool> {
        self.0 = true;
        Ok(false)
    }
}

struct Collector<'a> {
    query: &'a Query,
    count: Count,
    matcher: RegexMatcher,
    lines: Vec<Line>,
    matches: u32,
    first_only: bool,
    /// Collected by all workers.
    bytes: &'a AtomicUsize,
}

impl Collector<'_> {
    fn add(&mut self, number: Option<u64>, line: &[u8], matches: bool) {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let most = self.query.options.line_bytes as usize;
        let hit = if line.len() > most { self.matcher.find(line).ok().flatten() } else { None };
        let text = window(line, hit.map_or(0, |hit| hit.start()), most);
        self.bytes.fetch_add(text.len() + size_of::<Line>(), Ordering::Relaxed);
        self.lines.push(Line { number: number.unwrap_or(0), text, matches });
    }

    /// A hit is whole lines, and may hold several matches.
    fn count(&mut self, searcher: &Searcher, hit: &SinkMatch) {
        let (range, mut matches) = (hit.bytes_range_in_buffer(), 0);
        // A match across lines may depend on what lies round it.
        let (text, start) = if searcher.multi_line_with_matcher(&self.matcher) {
            let end = hit.buffer().len().min(range.end + LOOK_AHEAD_BYTES);
            (&hit.buffer()[..end], range.start)
        } else {
            (hit.bytes(), 0)
        };
        let _ = self.matcher.find_iter_at(text, start, |found| {
            let is_inside = found.start() < start + range.len();
            matches += u64::from(is_inside);
            is_inside
        });
        self.count.matches += matches.max(1);
        self.count.lines += hit.lines().count() as u64;
    }

    fn is_full(&self) -> bool {
        self.bytes.load(Ordering::Relaxed) > MOST_RESULT_BYTES
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, searcher: &Searcher, hit: &SinkMatch) -> io::Result<bool> {
        if self.query.only_counts {
            self.count(searcher, hit);
            return Ok(!self.first_only);
        }
        for (line, number) in hit.lines().zip(hit.line_number().unwrap_or(0)..) {
            self.add(Some(number), line, true);
            self.matches += 1;
            if self.first_only || self.matches > self.query.options.limit || self.is_full() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.add(line.line_number(), line.bytes(), false);
        Ok(!self.is_full())
    }
}

/// At most `most` bytes of a line round `at`, cut between characters.
fn window(line: &[u8], at: usize, most: usize) -> String {
    let boundary = |at: usize| {
        let starts_character = |at: &usize| line.get(*at).is_none_or(|byte| byte & 0xC0 != 0x80);
        (at.saturating_sub(3)..=at).rev().find(starts_character).unwrap_or(at)
    };
    let start = if line.len() <= most { 0 } else { boundary(at.saturating_sub(most / 3)) };
    let end = boundary(line.len().min(start + most)).max(start);
    let mark = |is_cut: bool| if is_cut { "…" } else { "" };
    [mark(start > 0), &String::from_utf8_lossy(&line[start..end]), mark(end < line.len())].concat()
}
