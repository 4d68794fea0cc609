//! Finding the old text, whichever line endings the file and the caller use, and putting the new
//! text in its place without touching any other byte.

use memchr::memmem::{self, Finder};
use std::borrow::Cow;
use std::ops::Range;

/// Counting overlapping matches is quadratic at worst.
const MOST_COUNTED: usize = 1000;

pub struct Change<'a> {
    pub range: Range<usize>,
    pub text: Cow<'a, [u8]>,
}

pub fn apply(file: &[u8], changes: &[Change]) -> Vec<u8> {
    let added: usize = changes.iter().map(|change| change.text.len()).sum();
    let mut edited = Vec::with_capacity(file.len() + added);
    let mut at = 0;
    for change in changes {
        edited.extend_from_slice(&file[at..change.range.start]);
        edited.extend_from_slice(&change.text);
        at = change.range.end;
    }
    edited.extend_from_slice(&file[at..]);
    edited
}

/// The changes in file order, or why there are none.
pub fn plan<'a>(
    file: &[u8],
    old: &str,
    new: &'a str,
    all: bool,
) -> Result<Vec<Change<'a>>, String> {
    if old.is_empty() {
        return Err("oldString is empty, so it matches everywhere.".to_owned());
    }
    let (old, new) = (old.as_bytes(), new.as_bytes());
    // A caller who spells out the file's carriage returns means both texts as they stand.
    let literal = match old.contains(&b'\r') {
        true => memmem::find(file, old).is_some(),
        false => memmem::find(file, b"\r\n").is_none(),
    };
    if literal {
        let starts = find(file, old, all)?.into_iter();
        return Ok(starts
            .map(|at| Change { range: at..at + old.len(), text: new.into() })
            .collect());
    }

    let (plain, old, new) = (Plain::of(file), Plain::of(old).text, Plain::of(new).text);
    // What both texts share is left as it is, so those lines keep their own endings.
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let (old_rest, new_rest) = (old[head..].iter().rev(), new[head..].iter().rev());
    let tail = old_rest.zip(new_rest).take_while(|(a, b)| a == b).count();
    let change = |at: usize| {
        let range = at + head..at + old.len() - tail;
        let text = plain.with_endings(&new[head..new.len() - tail], &range);
        Change { range: plain.in_file(range.start)..plain.in_file(range.end), text: text.into() }
    };
    Ok(find(&plain.text, &old, all)?.into_iter().map(change).collect())
}

fn find(text: &[u8], old: &[u8], all: bool) -> Result<Vec<usize>, String> {
    let finder = Finder::new(old);
    let starts: Vec<usize> = if all {
        finder.find_iter(text).collect()
    } else {
        let next = |&at: &usize| finder.find(&text[at + 1..]).map(|found| at + 1 + found);
        std::iter::successors(finder.find(text), next).take(MOST_COUNTED).collect()
    };
    match starts.len() {
        0 => Err(format!("oldString was not found.{}", nearest(text, old))),
        count if count > 1 && !all => {
            let lines: Vec<_> =
                starts.iter().take(5).map(|at| line_number(text, *at).to_string()).collect();
            let more = if count == MOST_COUNTED { " or more" } else { "" };
            let others = if count > lines.len() { ", …" } else { "" };
            Err(format!(
                "oldString matches {count}{more} times (lines {}{others}). Add surrounding text, or set replaceAll.",
                lines.join(", "),
            ))
        }
        _ => Ok(starts),
    }
}

pub fn line_number(text: &[u8], at: usize) -> usize {
    memchr::memchr_iter(b'\n', &text[..at]).count() + 1
}

/// A text with each CRLF as LF.
struct Plain {
    text: Vec<u8>,
    /// Where in `text` the line feeds are that had a carriage return.
    crlfs: Vec<usize>,
}

impl Plain {
    fn of(file: &[u8]) -> Self {
        let mut plain = Self { text: Vec::with_capacity(file.len()), crlfs: Vec::new() };
        let mut at = 0;
        for found in memmem::find_iter(file, b"\r\n") {
            plain.text.extend_from_slice(&file[at..found]);
            plain.crlfs.push(plain.text.len());
            at = found + 1;
        }
        plain.text.extend_from_slice(&file[at..]);
        plain
    }

    fn in_file(&self, at: usize) -> usize {
        at + self.crlfs.partition_point(|crlf| *crlf < at)
    }

    /// Ends each new line like the line that it replaces; extra ones follow their neighbour.
    fn with_endings(&self, new: &[u8], replaced: &Range<usize>) -> Vec<u8> {
        let mut ended = Vec::with_capacity(new.len());
        let (mut from, mut model) = (replaced.start, None);
        for line in new.split_inclusive(|byte| *byte == b'\n') {
            let Some(body) = line.strip_suffix(b"\n") else {
                ended.extend_from_slice(line);
                break;
            };
            if from < replaced.end || model.is_none() {
                let next = memchr::memchr(b'\n', &self.text[from..]).map(|found| from + found);
                model = next.or_else(|| memchr::memrchr(b'\n', &self.text));
                from = next.map_or(self.text.len(), |next| next + 1);
            }
            let is_crlf = model.is_some_and(|at| self.crlfs.binary_search(&at).is_ok());
            ended.extend_from_slice(body);
            ended.extend_from_slice(if is_crlf { b"\r\n" } else { b"\n" });
        }
        ended
    }
}

/// Names the line where the likeliest intended place first differs from the old text.
fn nearest(text: &[u8], old: &[u8]) -> String {
    let lines = |text| <[u8]>::split(text, |byte| *byte == b'\n');
    let Some((blank, first)) =
        lines(old).enumerate().find(|(_, line)| !line.trim_ascii().is_empty())
    else {
        return String::new();
    };
    let wanted: Vec<&[u8]> = lines(old).skip(blank).take(20).collect();
    let (mut best, mut best_score) = (None, 0);
    let mut at = 0;
    for line in lines(text) {
        let likeness = likeness(line, first);
        if likeness * 2 >= first.trim_ascii().len() {
            let following = lines(&text[at..]).zip(&wanted).skip(1);
            let score = likeness
                + following.map(|(line, wanted)| self::likeness(line, wanted)).sum::<usize>();
            if score > best_score {
                (best, best_score) = (Some(at), score);
            }
        }
        at += line.len() + 1;
    }
    let Some(at) = best else { return String::new() };
    let last = lines(old).skip(blank).count() - 1;
    let fits = |index, line: &[u8], wanted: &[u8]| match (index == 0, index == last) {
        (true, true) => false,
        (true, false) => line.ends_with(wanted),
        (false, true) => line.starts_with(wanted),
        (false, false) => line == wanted,
    };
    let mut pairs = lines(&text[at..]).zip(lines(old).skip(blank)).enumerate();
    let (index, (line, _)) = pairs
        .find(|(index, (line, wanted))| !fits(*index, line, wanted))
        .unwrap_or((0, (lines(&text[at..]).next().unwrap_or_default(), first)));
    let shown = String::from_utf8_lossy(&line[..line.len().min(200)]);
    format!(" The nearest is line {}: {shown:?}", line_number(text, at) + index)
}

/// How many bytes two lines share at their two ends, or throughout, leaving out white space.
fn likeness(line: &[u8], wanted: &[u8]) -> usize {
    let solid = |text| <[u8]>::iter(text).filter(|byte| !byte.is_ascii_whitespace());
    let head = solid(line).zip(solid(wanted)).take_while(|(a, b)| a == b).count();
    let tail = solid(line).rev().zip(solid(wanted).rev()).take_while(|(a, b)| a == b).count();
    (head + tail).min(wanted.len())
}
