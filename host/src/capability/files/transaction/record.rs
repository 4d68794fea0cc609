//! The record of a transaction, in the state folder. Its writer holds a lock on it while it lives.

use crate::private_files::create_private_folder;
use cap_tempfile::TempFile;
use cap_tempfile::cap_std::fs::Dir;
use std::ffi::OsString;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub struct Replacement {
    pub path: PathBuf,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

impl Replacement {
    pub fn longest(&self) -> usize {
        self.old.len().max(self.new.len())
    }

    /// Whether a file holds the new contents, or the mixture that a write in place can leave.
    pub fn is_begun(&self, now: &[u8]) -> bool {
        let is_from_either =
            |(at, byte)| self.old.get(at) == Some(byte) || self.new.get(at) == Some(byte);
        now.len() >= self.old.len().min(self.new.len())
            && now.iter().enumerate().all(is_from_either)
    }
}

pub struct Record {
    path: PathBuf,
    _locked: File,
}

pub fn all_in(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

impl Record {
    /// It gets its name only once it is whole, synced and locked.
    pub fn write(folder: &Path, all: &[Replacement]) -> io::Result<Self> {
        create_private_folder(folder)?;
        let (opened, name) = (Dir::from_std_file(File::open(folder)?), crate::random::short_id());
        let temporary = TempFile::new(&opened)?;
        let file = temporary.as_file().try_clone()?.into_std();
        file.set_permissions(Permissions::from_mode(0o600))?;
        file.lock()?;
        let mut writer = BufWriter::new(&file);
        for field in
            all.iter().flat_map(|one| [one.path.as_os_str().as_bytes(), &one.old, &one.new])
        {
            writer.write_all(&(field.len() as u64).to_le_bytes())?;
            writer.write_all(field)?;
        }
        writer.into_inner()?.sync_all()?;
        temporary.replace(&name)?;
        for folder in folder.ancestors().take(2) {
            File::open(folder)?.sync_all()?;
        }
        Ok(Self { path: folder.join(name), _locked: file })
    }

    /// None if its writer lives, or has finished.
    pub fn adopt(path: &Path) -> io::Result<Option<(Self, Vec<Replacement>)>> {
        let mut file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match file.try_lock() {
            Ok(()) if file.metadata()?.nlink() > 0 => {}
            Ok(()) | Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let all = parse(&bytes).ok_or(ErrorKind::InvalidData)?;
        Ok(Some((Self { path: path.to_owned(), _locked: file }, all)))
    }

    /// Synced, or a record that came back after a power cut would undo later work.
    pub fn remove(self) -> io::Result<()> {
        fs::remove_file(&self.path)?;
        self.path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    }
}

fn parse(mut bytes: &[u8]) -> Option<Vec<Replacement>> {
    let mut all = Vec::new();
    while !bytes.is_empty() {
        let mut field = || {
            let (length, rest) = bytes.split_first_chunk()?;
            let (field, rest) =
                rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
            bytes = rest;
            Some(field.to_vec())
        };
        all.push(Replacement {
            path: OsString::from_vec(field()?).into(),
            old: field()?,
            new: field()?,
        });
    }
    Some(all)
}
