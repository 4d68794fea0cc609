//! Telling whether the write-ahead log belongs to the database file beside it.
//!
//! SQLite applies whatever `-wal` file it finds, which corrupts a backup that was put in the
//! database's place. So each commit rewrites one record, which names that commit and the one
//! before it. The database file of a log holds one of the commits that the log names. Both files
//! are read as bytes here, since SQLite shows only their sum: <https://sqlite.org/fileformat2.html>.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension};
use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::UNIX_EPOCH;

/// It is not UTF-8, so no key or value can pass for the record.
const MARKER: &[u8] = b"\xFF\xFElineage\xFE\xFF";
const LOG_HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;
/// Where the database's first page has the schema cookie.
const COOKIE_OFFSET: usize = 40;

/// The inode and its time of birth, since inodes are reused. Device numbers do not outlast a boot.
pub fn file_id(file: &Metadata) -> u64 {
    let born = file.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
    file.ino().rotate_left(32) ^ born.map_or(0, |born| born.as_nanos() as u64)
}

#[derive(Default)]
struct Record {
    commit: u64,
    previous_commit: u64,
    /// `.backup` and `VACUUM INTO` copy the record but change the schema cookie.
    cookie: u64,
    previous_cookie: u64,
    database_id: u64,
    log_id: u64,
}

impl Record {
    fn to_bytes(&self) -> Vec<u8> {
        let Self { commit, previous_commit, cookie, previous_cookie, database_id, log_id } = *self;
        let fields = [commit, previous_commit, cookie, previous_cookie, database_id, log_id];
        [MARKER, fields.map(u64::to_be_bytes).as_flattened()].concat()
    }

    fn find_in(bytes: &[u8]) -> Option<Self> {
        let start = memchr::memmem::find(bytes, MARKER)? + MARKER.len();
        let (fields, _) = bytes[start..].as_chunks();
        let [commit, previous_commit, cookie, previous_cookie, database_id, log_id] =
            fields.first_chunk()?.map(u64::from_be_bytes);
        Some(Self { commit, previous_commit, cookie, previous_cookie, database_id, log_id })
    }
}

/// Rewrites the record, as part of a transaction.
pub fn advance(transaction: &Connection, database_id: u64, log_id: u64) -> Result<()> {
    let mut select = transaction.prepare_cached("SELECT record FROM lineage")?;
    let stored: Option<Vec<u8>> = select.query_row([], |row| row.get(0)).optional()?;
    let previous = stored.and_then(|bytes| Record::find_in(&bytes)).unwrap_or_default();
    let mut pragma = transaction.prepare_cached("PRAGMA schema_version")?;
    let cookie: u32 = pragma.query_row([], |row| row.get(0))?;
    let record = Record {
        commit: getrandom::u64().map_err(anyhow::Error::msg)?,
        previous_commit: previous.commit,
        cookie: cookie.into(),
        previous_cookie: previous.cookie,
        database_id,
        log_id,
    };
    let upsert = "INSERT INTO lineage (rowid, record) VALUES (1, ?1)
                  ON CONFLICT DO UPDATE SET record = ?1";
    transaction.prepare_cached(upsert)?.execute([record.to_bytes()])?;
    Ok(())
}

/// Whether the log holds commits that were made to some other file than `database`.
pub fn is_foreign(log: &File, database: Option<&File>) -> io::Result<bool> {
    let Log { page_bytes, records, mut cookies } = Log::read(log)?;
    let Some((_, latest)) = records.last() else { return Ok(false) };
    let Some(database) = database else { return Ok(true) };
    // Where both files are new, their folder was copied or restored as a whole.
    if latest.log_id == file_id(&log.metadata()?)
        && latest.database_id != file_id(&database.metadata()?)
    {
        return Ok(true);
    }
    let (mut commits, mut pages) = (HashSet::new(), HashSet::new());
    for (page, record) in &records {
        commits.extend([record.commit, record.previous_commit]);
        cookies.extend([record.cookie, record.previous_cookie]);
        pages.insert(*page);
    }
    // Before its first commit the database has no record to compare.
    if commits.contains(&0) {
        return Ok(false);
    }
    let read_page = |number: u32| {
        let mut page = vec![0; page_bytes];
        let offset = u64::from(number.saturating_sub(1)) * page_bytes as u64;
        Ok::<_, io::Error>(is_whole(database.read_exact_at(&mut page, offset))?.then_some(page))
    };
    if !read_page(1)?.is_some_and(|page| cookies.contains(&number_at(&page, COOKIE_OFFSET).into()))
    {
        return Ok(true);
    }
    for number in pages {
        let record = read_page(number)?.and_then(|page| Record::find_in(&page));
        if record.is_some_and(|record| commits.contains(&record.commit)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// What the committed part of a log says.
#[derive(Default)]
struct Log {
    page_bytes: usize,
    /// Each with the number of its page.
    records: Vec<(u32, Record)>,
    cookies: HashSet<u64>,
}

impl Log {
    fn read(file: &File) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(1 << 16, file);
        let mut header = [0; LOG_HEADER_BYTES];
        let has_header = is_whole(reader.read_exact(&mut header))?;
        let page_bytes = number_at(&header, 8) as usize;
        if !has_header || !(512..=65536).contains(&page_bytes) {
            return Ok(Self::default());
        }
        let mut log = Self { page_bytes, ..Self::default() };
        let mut checksum = Checksum { is_big_endian: header[3] & 1 == 1, sums: [0, 0] };
        checksum.add(&header[..24]);
        let salts = &header[16..24];
        let mut frame = vec![0; FRAME_HEADER_BYTES + page_bytes];
        let mut uncommitted = Vec::new();
        while is_whole(reader.read_exact(&mut frame))? {
            let (head, page) = frame.split_at(FRAME_HEADER_BYTES);
            checksum.add(&head[..8]);
            checksum.add(page);
            if head[8..16] != *salts || checksum.sums != [number_at(head, 16), number_at(head, 20)]
            {
                break;
            }
            let (page_number, is_commit) = (number_at(head, 0), number_at(head, 4) != 0);
            if page_number == 1 {
                log.cookies.insert(number_at(page, COOKIE_OFFSET).into());
            }
            uncommitted.extend(Record::find_in(page).map(|record| (page_number, record)));
            if is_commit {
                log.records.append(&mut uncommitted);
            }
        }
        Ok(log)
    }
}

/// The log's running checksum, which shows where a crash tore it.
struct Checksum {
    is_big_endian: bool,
    sums: [u32; 2],
}

impl Checksum {
    fn add(&mut self, mut bytes: &[u8]) {
        let word = if self.is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let [first, second] = &mut self.sums;
        while let [a, b, c, d, e, f, g, h, ref rest @ ..] = *bytes {
            *first = first.wrapping_add(word([a, b, c, d])).wrapping_add(*second);
            *second = second.wrapping_add(word([e, f, g, h])).wrapping_add(*first);
            bytes = rest;
        }
    }
}

fn number_at(bytes: &[u8], offset: usize) -> u32 {
    u32::from_be_bytes(std::array::from_fn(|index| bytes[offset + index]))
}

/// False if a read met the end of its file.
fn is_whole(read: io::Result<()>) -> io::Result<bool> {
    match read {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        other => other.map(|()| true),
    }
}
