//! The entries of git's index, by gitformat-index(5). gitoxide's reader would bring most of gitoxide
//! with it, and maps a file that a command could truncate.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::ops::Range;

/// Several million entries.
const MOST_BYTES: usize = 512 << 20;
/// The times, device, inode, mode, owner, group and size of an entry.
const STAT_BYTES: usize = 40;
const HAS_EXTENDED_FLAGS: u32 = 0x4000;
const NAME_LENGTH: u32 = 0xFFF;
const STAGE: u32 = 0x3000;
const INTENT_TO_ADD: u32 = 0x2000 << 16;
const SKIP_WORKTREE: u32 = 0x4000 << 16;
const FOLDER_MODE: u32 = 0o040_000;

#[derive(Default)]
pub struct Index {
    names: Vec<u8>,
    /// In the order of their names.
    entries: Vec<Tracked>,
    /// If so, the names are in lower case.
    ignores_case: bool,
    /// It is neither split nor sparse, and has each file under its own name.
    pub is_plain: bool,
}

pub struct Tracked {
    name: Range<u32>,
    pub mode: u32,
    flags: u32,
    pub stat: Stat,
}

/// What git saw of a file when it last found it unchanged. The times are in nanoseconds, and the
/// other two are cut to 32 bits.
#[derive(Clone, Copy, PartialEq)]
pub struct Stat {
    pub changed: i64,
    pub modified: i64,
    pub inode: u32,
    pub size: u32,
}

impl Tracked {
    pub fn skips_worktree(&self) -> bool {
        self.flags & SKIP_WORKTREE != 0
    }

    /// It is neither in conflict nor only announced, as by `git add -N`.
    pub fn is_staged(&self) -> bool {
        self.flags & (STAGE | INTENT_TO_ADD) == 0
    }
}

impl Index {
    /// Whether the path is tracked or, for a folder, anything below it is.
    pub fn holds(&self, path: &[u8], is_folder: bool) -> bool {
        let mut path = if self.ignores_case { path.to_ascii_lowercase() } else { path.to_vec() };
        if self.first_from(&path) == Some(&path) {
            return true;
        }
        path.push(b'/');
        is_folder && self.first_from(&path).is_some_and(|name| name.starts_with(&path))
    }

    pub fn entries(&self) -> &[Tracked] {
        &self.entries
    }

    pub fn name(&self, entry: &Tracked) -> &[u8] {
        name_in(&self.names, entry)
    }

    pub fn size_in_memory(&self) -> usize {
        self.names.len() + size_of_val(self.entries())
    }

    fn first_from(&self, least: &[u8]) -> Option<&[u8]> {
        let position = self.entries.partition_point(|entry| self.name(entry) < least);
        Some(self.name(self.entries.get(position)?))
    }

    fn push(&mut self, Entry { name, mode, flags, stat, .. }: Entry) -> io::Result<()> {
        let start = self.names.len();
        if start + name.len() > MOST_BYTES {
            return Err(ErrorKind::FileTooLarge.into());
        }
        self.names.extend_from_slice(name);
        let name = start as u32..self.names.len() as u32;
        self.entries.push(Tracked { name, mode, flags, stat });
        Ok(())
    }
}

fn name_in<'a>(names: &'a [u8], entry: &Tracked) -> &'a [u8] {
    &names[entry.name.start as usize..entry.name.end as usize]
}

/// `open_shared` opens a file beside the index, by name.
pub fn read(
    file: File,
    open_shared: impl FnOnce(&str) -> Option<File>,
    hash_bytes: usize,
    ignores_case: bool,
) -> io::Result<Index> {
    let mut index = Index { ignores_case, ..Index::default() };
    let mut reader = Reader::new(file, hash_bytes)?;
    reader.entries(|_, entry| index.push(entry))?;
    let link = reader.link()?;
    if let Some(Link { shared, deleted }) = &link {
        let file = open_shared(&format!("sharedindex.{shared}")).ok_or(ErrorKind::NotFound)?;
        Reader::new(file, hash_bytes)?.entries(|position, entry| {
            if is_within_any(deleted, position) { Ok(()) } else { index.push(entry) }
        })?;
    }
    let Index { names, entries, is_plain, .. } = &mut index;
    if ignores_case {
        names.make_ascii_lowercase();
    }
    if ignores_case || link.is_some() {
        entries.sort_by(|a, b| name_in(names, a).cmp(name_in(names, b)));
    } else {
        *is_plain = entries.iter().all(|entry| entry.mode != FOLDER_MODE);
    }
    names.shrink_to_fit();
    entries.shrink_to_fit();
    Ok(index)
}

/// What an index says of one path.
pub struct Entry<'a> {
    pub name: &'a [u8],
    pub mode: u32,
    pub object: &'a [u8],
    /// The plain flags, with the stage, in the low half, and the extended ones in the high half.
    pub flags: u32,
    /// `git status` refreshes this, so it is no part of what is staged.
    stat: Stat,
}

/// Visits the file's own entries, and returns the trees that it has cached, as object ids.
pub fn visit(
    file: File,
    hash_bytes: usize,
    mut each: impl FnMut(Entry),
) -> io::Result<Vec<Vec<u8>>> {
    let mut reader = Reader::new(file, hash_bytes)?;
    reader.entries(|_, entry| {
        // The flags hold the name's length, which shows whether `hash_bytes` was right.
        if entry.flags & NAME_LENGTH != (entry.name.len() as u32).min(NAME_LENGTH) {
            return Err(ErrorKind::InvalidData.into());
        }
        each(entry);
        Ok(())
    })?;
    reader.cached_trees()
}

fn mode_and_stat(bytes: &[u8]) -> (u32, Stat) {
    let (numbers, _) = bytes.as_chunks();
    let [
        changed,
        changed_part,
        modified,
        modified_part,
        _device,
        inode,
        mode,
        _owner,
        _group,
        size,
    ] = std::array::from_fn(|position| u32::from_be_bytes(numbers[position]));
    let time = |seconds: u32, part: u32| i64::from(seconds) * 1_000_000_000 + i64::from(part);
    let (changed, modified) = (time(changed, changed_part), time(modified, modified_part));
    (mode, Stat { changed, modified, inode, size })
}

/// A split index holds only what differs from a shared one.
struct Link {
    shared: String,
    /// Positions in the shared index, in order.
    deleted: Vec<Range<u64>>,
}

fn is_within_any(ranges: &[Range<u64>], position: u64) -> bool {
    let next = ranges.partition_point(|range| range.end <= position);
    ranges.get(next).is_some_and(|range| range.contains(&position))
}

struct Reader {
    /// All but the checksum at the end.
    input: BufReader<io::Take<File>>,
    hash_bytes: usize,
}

impl Reader {
    fn new(file: File, hash_bytes: usize) -> io::Result<Self> {
        let size = file.metadata()?.len();
        if size > MOST_BYTES as u64 {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let body = file.take(size.saturating_sub(hash_bytes as u64));
        Ok(Self { input: BufReader::with_capacity(64 << 10, body), hash_bytes })
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn number(&mut self) -> io::Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    fn entries(&mut self, mut each: impl FnMut(u64, Entry) -> io::Result<()>) -> io::Result<()> {
        let (signature, version, count) = (self.array()?, self.number()?, self.number()?);
        if &signature != b"DIRC" || !(2..=4).contains(&version) {
            return Err(ErrorKind::InvalidData.into());
        }
        let (mut name, mut fields) = (Vec::new(), vec![0; STAT_BYTES + self.hash_bytes]);
        for position in 0..u64::from(count) {
            self.input.read_exact(&mut fields)?;
            let mut length = fields.len() + 2;
            let mut flags = u32::from(u16::from_be_bytes(self.array()?));
            if flags & HAS_EXTENDED_FLAGS != 0 {
                flags |= u32::from(u16::from_be_bytes(self.array()?)) << 16;
                length += 2;
            }
            // Version 4 stores only how a name differs from the one before it, and pads nothing.
            let dropped = if version == 4 { self.varint()? } else { name.len() };
            name.truncate(name.len().checked_sub(dropped).ok_or(ErrorKind::InvalidData)?);
            length += self.input.read_until(0, &mut name)?;
            if name.pop() != Some(0) {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            if version != 4 {
                self.input.read_exact(&mut [0; 8][..length.next_multiple_of(8) - length])?;
            }
            let (numbers, object) = fields.split_at(STAT_BYTES);
            let (mode, stat) = mode_and_stat(numbers);
            each(position, Entry { name: &name, mode, object, flags, stat })?;
        }
        Ok(())
    }

    /// Seven bits a byte, with one added at each step so that no number has two spellings.
    fn varint(&mut self) -> io::Result<usize> {
        let mut value: usize = 0;
        loop {
            let [byte] = self.array()?;
            value += usize::from(byte & 0x7F);
            if byte & 0x80 == 0 {
                return Ok(value);
            }
            if value > MOST_BYTES / 128 {
                return Err(ErrorKind::InvalidData.into());
            }
            value = (value + 1) * 128;
        }
    }

    /// Each tree in the extension is a path, a line with two counts, and an id unless it is stale.
    fn cached_trees(&mut self) -> io::Result<Vec<Vec<u8>>> {
        let mut trees = Vec::new();
        while !self.input.fill_buf()?.is_empty() {
            let (signature, size) = (self.array()?, self.number()?);
            let mut extension = (&mut self.input).take(size.into());
            while &signature == b"TREE" && extension.skip_until(0)? > 0 {
                let mut counts = Vec::new();
                extension.read_until(b'\n', &mut counts)?;
                if !counts.starts_with(b"-") {
                    let mut id = vec![0; self.hash_bytes];
                    extension.read_exact(&mut id)?;
                    trees.push(id);
                }
            }
            io::copy(&mut extension, &mut io::sink())?;
        }
        Ok(trees)
    }

    /// Looks through the extensions, which follow the entries.
    fn link(&mut self) -> io::Result<Option<Link>> {
        while !self.input.fill_buf()?.is_empty() {
            let (signature, size) = (self.array()?, self.number()?);
            if &signature != b"link" {
                io::copy(&mut (&mut self.input).take(size.into()), &mut io::sink())?;
                continue;
            }
            let mut id = vec![0; self.hash_bytes];
            self.input.read_exact(&mut id)?;
            if id.iter().all(|byte| *byte == 0) {
                break;
            }
            let deleted = if size as usize > id.len() { self.bitmap()? } else { Vec::new() };
            return Ok(Some(Link { shared: hex::encode(id), deleted }));
        }
        Ok(None)
    }

    /// The set bits of an EWAH bitmap. In it, each marker gives a run of words whose bits are all
    /// alike, and how many plain words follow.
    fn bitmap(&mut self) -> io::Result<Vec<Range<u64>>> {
        let (bit_count, word_count) = (u64::from(self.number()?), self.number()?);
        let (mut set, mut position, mut plain_words) = (Vec::new(), 0, 0);
        for _ in 0..word_count {
            if position >= bit_count {
                break;
            }
            if set.len() > MOST_BYTES / STAT_BYTES {
                return Err(ErrorKind::FileTooLarge.into());
            }
            let word = u64::from_be_bytes(self.array()?);
            if plain_words > 0 {
                let bits = (0..64).filter(|bit| (word >> bit) & 1 == 1);
                set.extend(bits.map(|bit| position + bit..position + bit + 1));
                position += 64;
                plain_words -= 1;
            } else {
                let run = 64 * ((word >> 1) & u64::from(u32::MAX));
                if word & 1 == 1 {
                    set.push(position..position + run);
                }
                position += run;
                plain_words = word >> 33;
            }
        }
        Ok(set)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::io::{Seek, Write};

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_damaged_index_gives_an_error_or_no_more_names_than_it_has(
            version in 2u8..=4,
            count in 0u8..3,
            has_link: bool,
            rest in prop::collection::vec(prop::sample::select(&[0, 0, 1, 0x40, 0x80, 0xFF][..]), 0..250),
        ) {
            let link: &[u8] = if has_link { b"link\0\0\0\x40" } else { b"" };
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&[b"DIRC", &[0, 0, 0, version, 0, 0, 0, count][..], link, &rest].concat()).unwrap();
            file.rewind().unwrap();
            let names = read(file, |_| None, 20, false).map_or(0, |index| index.entries.len());
            prop_assert!(names <= count.into());
        }
    }
}
