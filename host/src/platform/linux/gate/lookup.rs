//! Finding what a path means to the thread that gave it.

use super::Gate;
use crate::paths::lexical_path;
use crate::platform::linux::tracee::Tracee;
use crate::platform::linux::tree;
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{Errno, Result};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

const MOST_LINKS: usize = 40;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A path argument as it stands in the registers.
#[derive(Clone, Copy)]
pub struct PathArgument {
    pub folder: i32,
    pub address: u64,
}

impl PathArgument {
    pub fn at(folder: u64, address: u64) -> Self {
        Self { folder: folder as i32, address }
    }

    pub fn plain(address: u64) -> Self {
        Self { folder: libc::AT_FDCWD, address }
    }
}

/// A name in an open folder. It need not exist.
pub struct Entry {
    pub folder: OwnedFd,
    /// With any slashes after it, which the kernel has its own rules for.
    pub name: Vec<u8>,
    /// Its path outside the namespaces.
    pub real: PathBuf,
}

impl Entry {
    pub fn stat(&self) -> Result<Stat> {
        rustix::fs::statat(&self.folder, without_slashes(&self.name), AtFlags::SYMLINK_NOFOLLOW)
    }

    /// `.` and `..` name no entry that could change, so the kernel refuses every such call.
    pub fn is_dots(&self) -> bool {
        matches!(without_slashes(&self.name), b"" | b"." | b"..")
    }
}

/// Where a path ends once its last link has been followed.
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum Destination {
    Entry(Entry, Option<Stat>),
    /// One of the command's open files, through `/proc/PID/fd`.
    Open(OwnedFd),
}

pub fn kind_of(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub fn without_slashes(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|byte| *byte != b'/').map_or(0, |last| last + 1)]
}

/// The folder part and the last name.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match without_slashes(path) {
        [] => (path, b"."),
        trimmed => path.split_at(memchr::memrchr(b'/', trimmed).map_or(0, |slash| slash + 1)),
    }
}

/// One lookup for one thread.
pub struct Lookup<'a> {
    gate: &'a Gate,
    tracee: &'a Tracee,
    links_left: usize,
    /// The path went through `/proc`, so it would mean something else to the helper.
    pub has_met_proc: bool,
}

enum Link {
    Text(Vec<u8>),
    /// It has no text that could be followed, so the kernel has followed it.
    Magic(OwnedFd),
}

impl Gate {
    pub(super) fn lookup<'a>(&'a self, tracee: &'a Tracee) -> Lookup<'a> {
        Lookup { gate: self, tracee, links_left: MOST_LINKS, has_met_proc: false }
    }

    /// What the kernel calls a handle, as a path outside the namespaces.
    pub(super) fn real_path(&self, handle: &OwnedFd) -> Result<PathBuf> {
        let number = rustix::path::DecInt::from_fd(handle);
        let path = rustix::fs::readlinkat(&self.own_descriptors, number, Vec::new())?;
        Ok(self.view.outside(OsString::from_vec(path.into_bytes()).into()))
    }
}

impl Lookup<'_> {
    /// One of the thread's descriptors, or its working directory.
    pub fn descriptor(&self, number: i32) -> Result<OwnedFd> {
        let thread = self.tracee.thread;
        let path = match number {
            libc::AT_FDCWD => format!("/proc/{thread}/cwd"),
            _ => format!("/proc/{thread}/fd/{number}"),
        };
        let opened = rustix::fs::open(path, HANDLE, Mode::empty());
        let opened =
            opened.map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error });
        self.tracee.still_waiting(opened?)
    }

    /// The path's text, and the folder that it starts in unless it is absolute.
    pub fn read(&self, argument: PathArgument) -> Result<(Option<OwnedFd>, Vec<u8>)> {
        match self.tracee.string(argument.address)? {
            path if path.is_empty() => Err(Errno::NOENT),
            path if path[0] == b'/' => Ok((None, path)),
            path => Ok((Some(self.descriptor(argument.folder)?), path)),
        }
    }

    /// For a call that makes, removes or renames the last name itself.
    pub fn entry(&mut self, argument: PathArgument) -> Result<Entry> {
        let (start, path) = self.read(argument)?;
        self.entry_in(start, &path)
    }

    fn entry_in(&mut self, start: Option<OwnedFd>, path: &[u8]) -> Result<Entry> {
        let (folder_part, name) = split(path);
        // Only a path that climbs out of its folder can reach a hidden one.
        let climbs = start.as_ref().filter(|_| path.starts_with(b"../"));
        let base = climbs.and_then(|start| self.gate.real_path(start).ok()).unwrap_or_default();
        let folder = self.folder(start, folder_part).inspect_err(|error| {
            if *error == Errno::NOENT {
                self.gate.note_hidden_folder(&lexical_path(&base, OsStr::from_bytes(path)));
            }
        })?;
        let real = self.gate.real_path(&folder)?.join(OsStr::from_bytes(without_slashes(name)));
        Ok(Entry { folder, name: name.to_vec(), real })
    }

    /// For a call that acts on what the last name leads to.
    pub fn destination(
        &mut self,
        start: Option<OwnedFd>,
        path: &[u8],
        follow: bool,
    ) -> Result<Destination> {
        let entry = self.entry_in(start, path)?;
        let stat = entry.stat().ok();
        if !follow || stat.is_none_or(|stat| kind_of(&stat) != FileType::Symlink) {
            return Ok(Destination::Entry(entry, stat));
        }
        let name = without_slashes(&entry.name);
        match self.read_link(&entry.folder, name)? {
            Link::Magic(handle) => Ok(Destination::Open(handle)),
            Link::Text(target) => {
                let target = [&target, &entry.name[name.len()..]].concat();
                self.destination(Some(entry.folder), &target, true)
            }
        }
    }

    /// A handle on a file that exists. `flags` are those of the `*at` calls.
    pub fn handle(&mut self, argument: PathArgument, flags: AtFlags) -> Result<OwnedFd> {
        if flags.contains(AtFlags::EMPTY_PATH) && self.tracee.string(argument.address)?.is_empty() {
            return self.descriptor(argument.folder);
        }
        let (start, path) = self.read(argument)?;
        self.handle_in(start, &path, !flags.contains(AtFlags::SYMLINK_NOFOLLOW))
    }

    pub fn handle_in(
        &mut self,
        start: Option<OwnedFd>,
        path: &[u8],
        follow: bool,
    ) -> Result<OwnedFd> {
        match self.destination(start, path, follow || path.ends_with(b"/"))? {
            Destination::Open(handle) => Ok(handle),
            Destination::Entry(entry, _) => {
                open_plain(&entry.folder, &entry.name, OFlags::NOFOLLOW)
            }
        }
    }

    fn folder(&mut self, start: Option<OwnedFd>, path: &[u8]) -> Result<OwnedFd> {
        if path.is_empty()
            && let Some(start) = start
        {
            return Ok(start);
        }
        let base = start.as_ref().map_or(CWD, AsFd::as_fd);
        // One system call settles a path without links.
        match open_plain(base, path, OFlags::DIRECTORY) {
            Err(Errno::LOOP) => {}
            opened => return opened,
        }
        let mut folder = match start {
            Some(start) if path[0] != b'/' => start,
            _ => open_plain(CWD, b"/", OFlags::DIRECTORY)?,
        };
        for name in path.split(|byte| *byte == b'/').filter(|name| !name.is_empty()) {
            folder = match open_plain(&folder, name, OFlags::DIRECTORY) {
                Err(Errno::LOOP) => match self.read_link(&folder, name)? {
                    Link::Magic(handle) => handle,
                    Link::Text(target) => self.folder(Some(folder), &target)?,
                },
                opened => opened?,
            };
        }
        Ok(folder)
    }

    /// To the helper, the links in `/proc` would mean its own files.
    fn read_link(&mut self, folder: &OwnedFd, name: &[u8]) -> Result<Link> {
        self.links_left = self.links_left.checked_sub(1).ok_or(Errno::LOOP)?;
        let text =
            || Ok(Link::Text(rustix::fs::readlinkat(folder, name, Vec::new())?.into_bytes()));
        if rustix::fs::fstatfs(folder)?.f_type != rustix::fs::PROC_SUPER_MAGIC {
            return text();
        }
        self.has_met_proc = true;
        let path = self.gate.real_path(folder)?;
        let process = path.iter().nth(2).and_then(|id| id.to_str()?.parse().ok());
        match (process, name) {
            (None, b"self" | b"thread-self") => {
                Ok(Link::Text(self.tracee.thread.to_string().into()))
            }
            (None, _) if path == Path::new("/proc") => text(),
            (Some(process), _) if tree::is_descendant(process) => {
                Ok(Link::Magic(rustix::fs::openat(folder, name, HANDLE, Mode::empty())?))
            }
            _ => Err(Errno::ACCESS),
        }
    }
}

/// A handle, through no link.
pub fn open_plain(folder: impl AsFd, path: &[u8], flags: OFlags) -> Result<OwnedFd> {
    rustix::fs::openat2(folder, path, flags | HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}
