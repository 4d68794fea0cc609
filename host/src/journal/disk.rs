//! The user's files by their real paths, through no link. A helper's own view of them differs, so
//! every path starts at a handle on the server's root.

use super::entry::{Entry, FileState, Kind, Stamp};
use super::git::{self, PackedRefs, Role};
use crate::paths;
use parking_lot::Mutex;
use rustix::fd::OwnedFd;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::Arc;

const MOST_REF_BYTES: u64 = 4096;
const MOST_LIST_BYTES: u64 = 256 << 20;

pub struct Disk {
    root: OwnedFd,
    /// The last `packed-refs` that was read.
    packed: Mutex<Option<(Stamp, Arc<PackedRefs>)>>,
}

impl Disk {
    /// This must come before any namespace.
    pub fn new() -> io::Result<Self> {
        Ok(Self { root: paths::open("/".as_ref(), OFlags::PATH)?, packed: Mutex::default() })
    }

    pub fn open(&self, real: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        let mut flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        if !flags.contains(OFlags::PATH) {
            flags |= OFlags::NONBLOCK | OFlags::NOCTTY;
        }
        let how = ResolveFlags::NO_SYMLINKS;
        rustix::fs::openat2(&self.root, from_root(real), flags, Mode::empty(), how)
    }

    /// The folder that an entry is in, and its name there.
    pub fn parent<'a>(&self, real: &'a Path) -> rustix::io::Result<(OwnedFd, &'a OsStr)> {
        let (folder, name) = real.parent().zip(real.file_name()).ok_or(Errno::INVAL)?;
        Ok((self.open(folder, OFlags::PATH | OFlags::DIRECTORY)?, name))
    }

    /// Opens a regular file to read it.
    pub fn file(&self, real: &Path) -> io::Result<(File, Stat)> {
        let file = self.open(real, OFlags::RDONLY)?;
        let stat = rustix::fs::fstat(&file)?;
        if !FileType::from_raw_mode(stat.st_mode).is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        Ok((file.into(), stat))
    }

    pub fn read(&self, real: &Path) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file(real).ok()?.0.take(MOST_LIST_BYTES).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    pub fn has(&self, folder: &Path, name: &str) -> bool {
        rustix::fs::statat(&self.root, from_root(&folder.join(name)), AtFlags::SYMLINK_NOFOLLOW)
            .is_ok()
    }

    pub fn names(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in rustix::fs::Dir::new(self.open(folder, OFlags::DIRECTORY)?)? {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).to_owned()),
            }
        }
        Ok(names)
    }

    pub fn stat(&self, real: &Path) -> Option<Stat> {
        rustix::fs::fstat(self.open(real, OFlags::PATH).ok()?).ok()
    }

    /// What is there now. `git` is the git folder that the path lies in. Sockets and devices count
    /// as nothing.
    pub fn look(&self, real: &Path, git: Option<&Path>) -> Option<Entry> {
        let mut entry = match self.open(real, OFlags::PATH) {
            Ok(handle) => entry_of(&handle),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => None,
            Err(_) => Some(Entry::bare(Kind::Unknown)),
        };
        let Some(git) = git else { return entry };
        match (git::role(real, git), entry.as_mut().map(|entry| &mut entry.kind)) {
            (Role::Ref, None) => return self.packed_ref(real, git),
            (Role::Ref, Some(Kind::File(file))) if file.stamp.size <= MOST_REF_BYTES => {
                let value = self.read(real).unwrap_or_default();
                entry.as_mut()?.kind = Kind::Ref { value, is_loose: true };
            }
            (role, Some(Kind::File(file))) => {
                file.meaning = git::meaning(role, || Ok(self.file(real)?.0));
            }
            _ => {}
        }
        entry
    }

    fn packed_ref(&self, real: &Path, git: &Path) -> Option<Entry> {
        let name = real.strip_prefix(git).ok()?;
        self.packed_refs(git).get(name.as_os_str()).map(|value| git::packed_entry(value))
    }

    pub fn packed_refs(&self, git: &Path) -> Arc<PackedRefs> {
        let path = git.join(git::PACKED_REFS);
        let Some(stamp) = self.stat(&path).as_ref().map(Stamp::of) else { return Arc::default() };
        let mut last = self.packed.lock();
        last.take_if(|(known, _)| *known != stamp);
        let read = || (stamp, Arc::new(git::parse_packed(&self.read(&path).unwrap_or_default())));
        last.get_or_insert_with(read).1.clone()
    }
}

fn from_root(real: &Path) -> &OsStr {
    match real.as_os_str().as_bytes() {
        [] | [b'/'] => ".".as_ref(),
        [_, rest @ ..] => OsStr::from_bytes(rest),
    }
}

pub(super) fn entry_of(handle: &OwnedFd) -> Option<Entry> {
    let stat = rustix::fs::fstat(handle).ok()?;
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => {
            Kind::File(FileState { stamp: Stamp::of(&stat), origin: None, meaning: None })
        }
        FileType::Directory => Kind::Folder,
        FileType::Fifo => Kind::Fifo,
        FileType::Symlink => {
            let text = rustix::fs::readlinkat(handle, "", Vec::new()).ok()?;
            Kind::Link(OsString::from_vec(text.into_bytes()))
        }
        _ => return None,
    };
    let (mode, owner) = (stat.st_mode & 0o7777, (stat.st_uid, stat.st_gid));
    Some(Entry { kind, mode, owner, was_guarded: false })
}
