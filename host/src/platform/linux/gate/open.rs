//! Opening a file to write it.

use super::Gate;
use super::lookup::{Destination, Entry, PathArgument, kind_of, open_plain, split};
use crate::guard::Guarded;
use crate::journal::Act;
use crate::platform::linux::landlock::TRUNCATION;
use crate::platform::linux::tracee::{Answer, Tracee};
use crate::platform::through;
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{Errno, Result};
use std::time::Duration;
use zerocopy_derive::FromBytes;

/// With any of these, an open may change something.
const CHANGING: OFlags =
    OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::CREATE).union(OFlags::TRUNC);
const FIFO_RETRY: Duration = Duration::from_millis(1);

/// `open_how`.
#[derive(FromBytes)]
#[repr(C)]
struct OpenHow {
    flags: u64,
    mode: u64,
    resolve: u64,
}

#[derive(Clone, Copy)]
pub struct Request {
    path: PathArgument,
    pub flags: OFlags,
    pub mode: Mode,
    /// Set for `openat2`, whose flags are in memory and are checked more strictly.
    resolve: Option<ResolveFlags>,
}

impl Request {
    pub fn decode(tracee: &Tracee) -> Result<Option<Self>> {
        let [a, b, c, d, ..] = tracee.arguments;
        let (path, flags, mode, resolve) = match tracee.call {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => (PathArgument::plain(a), b, c, None),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_creat => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC;
                (PathArgument::plain(a), flags.bits().into(), b, None)
            }
            libc::SYS_openat => (PathArgument::at(a, b), c, d, None),
            libc::SYS_openat2 if d < size_of::<OpenHow>() as u64 => return Err(Errno::INVAL),
            libc::SYS_openat2 => {
                let how: OpenHow = tracee.read(c)?;
                let resolve = ResolveFlags::from_bits_retain(how.resolve);
                (PathArgument::at(a, b), how.flags, how.mode, Some(resolve))
            }
            _ => return Ok(None),
        };
        let (flags, mode) =
            (OFlags::from_bits_retain(flags as u32), Mode::from_bits_truncate(mode as u32));
        Ok(Some(Self { path, flags, mode, resolve }))
    }

    pub fn without(&self, flags: OFlags) -> Self {
        Self { flags: self.flags - flags, ..*self }
    }

    pub fn is_exclusive(&self) -> bool {
        self.flags.contains(OFlags::CREATE | OFlags::EXCL)
    }

    /// The kernel refuses that before it looks the last name up.
    fn creates_folder_name(&self, path: &[u8]) -> bool {
        self.flags.contains(OFlags::CREATE) && path.ends_with(b"/")
    }

    pub fn answer(&self, file: OwnedFd) -> Answer {
        Answer::Descriptor { file, close_on_exec: self.flags.contains(OFlags::CLOEXEC) }
    }

    fn create(&self, entry: &Entry) -> Result<Answer> {
        let file = self.open_at(&entry.folder, &entry.name, OFlags::NOFOLLOW)?;
        // Any other file can be run only after a `chmod`, which the gate takes after this.
        if self.mode.intersects(Mode::XUSR | Mode::XGRP | Mode::XOTH) {
            return Ok(self.answer(file));
        }
        Ok(Answer::NewFile { file, close_on_exec: self.flags.contains(OFlags::CLOEXEC) })
    }

    /// Opens without ever waiting: the gate must stay free for the command's other threads.
    pub fn open_at(&self, folder: impl AsFd, path: &[u8], more: OFlags) -> Result<OwnedFd> {
        let may_wait = !self.is_exclusive() && !self.flags.contains(OFlags::NONBLOCK);
        let flags = self.flags | more | OFlags::CLOEXEC | OFlags::NOCTTY;
        let flags = if may_wait { flags | OFlags::NONBLOCK } else { flags };
        let file = rustix::fs::openat(folder, path, flags, self.mode)?;
        if may_wait {
            rustix::fs::fcntl_setfl(&file, self.flags)?;
        }
        Ok(file)
    }

    /// Opens what a handle stands for. A FIFO without a reader, or a leased file, is waited for apart.
    pub fn reopen(self, tracee: &Tracee, handle: OwnedFd) -> Result<Answer> {
        let request = self.without(OFlags::NOFOLLOW);
        let is_fifo = kind_of(&rustix::fs::fstat(&handle)?) == FileType::Fifo;
        let must_wait = move |error| error == Errno::AGAIN || error == Errno::NXIO && is_fifo;
        let attempt =
            move || match request.open_at(CWD, through(&handle).as_bytes(), OFlags::empty()) {
                Err(error) if must_wait(error) && !request.flags.contains(OFlags::NONBLOCK) => None,
                opened => Some(opened.map(|file| request.answer(file))),
            };
        if let Some(answer) = attempt() {
            return answer;
        }
        let tracee = tracee.clone();
        let wait = move || {
            while tracee.still_waiting(()).is_ok() {
                std::thread::sleep(FIFO_RETRY);
                if let Some(answer) = attempt() {
                    return tracee.answer(answer);
                }
                if tracee.has_signal_to_handle() {
                    return tracee.interrupt();
                }
            }
        };
        std::thread::Builder::new().spawn(wait).map(|_| Answer::Later).map_err(|_| Errno::NOMEM)
    }
}

impl Gate {
    pub(super) fn open(&mut self, tracee: &Tracee, request: Request) -> Result<Answer> {
        // The flags of `openat2` are in memory, where another thread could add `O_TRUNC` after our
        // look. Where Landlock would let that through, the program must fall back to `openat`.
        let could_truncate = request.resolve.is_some() && self.policy.level < TRUNCATION;
        match self.open_if_changing(tracee, request) {
            Ok(Answer::Proceed) if could_truncate => Err(Errno::NOSYS),
            answer => answer,
        }
    }

    fn open_if_changing(&mut self, tracee: &Tracee, request: Request) -> Result<Answer> {
        if request.flags.contains(super::LISTING)
            && !request.flags.intersects(CHANGING)
            && let Some(stand_in) = self.signpost(tracee, request.path)
        {
            return Ok(request.answer(stand_in));
        }
        if !request.flags.intersects(CHANGING) || request.flags.contains(OFlags::PATH) {
            return Ok(Answer::Proceed);
        }
        // The kernel refuses a mix of flags that makes no sense before it looks at the path.
        if request.flags.contains(OFlags::DIRECTORY)
            && let Err(Errno::INVAL) = rustix::fs::open("", request.flags, request.mode)
        {
            return Err(Errno::INVAL);
        }
        let is_nameless = request.flags.contains(OFlags::TMPFILE);
        if request.flags.contains(OFlags::CREATE) || is_nameless {
            self.umasks.adopt(tracee)?;
        }
        self.lock(false);
        let mut lookup = self.lookup(tracee);
        let (mut start, mut path) = lookup.read(request.path)?;
        if let Some(resolve) = request.resolve.filter(|resolve| !resolve.is_empty()) {
            let uses_folder = start.is_some() || resolve.contains(ResolveFlags::IN_ROOT);
            let folder = if uses_folder { request.path.folder } else { libc::AT_FDCWD };
            (start, path) = restricted(lookup.descriptor(folder)?, &path, &request, resolve)?;
        }
        let follow = !request.flags.contains(OFlags::NOFOLLOW)
            && !request.is_exclusive()
            && !request.creates_folder_name(&path);
        if is_nameless {
            let folder = self.folder_for_nameless(lookup.handle_in(start, &path, follow)?)?;
            return request.open_at(folder, b".", OFlags::empty()).map(|file| request.answer(file));
        }
        match lookup.destination(start, &path, follow)? {
            Destination::Open(handle) => self.open_existing(tracee, request, handle),
            Destination::Entry(entry, stat) => self.open_entry(tracee, request, entry, stat),
        }
    }

    fn open_entry(
        &mut self,
        tracee: &Tracee,
        request: Request,
        entry: Entry,
        stat: Option<Stat>,
    ) -> Result<Answer> {
        let open = |request: &Request, more| {
            let file = request.open_at(&entry.folder, &entry.name, OFlags::NOFOLLOW | more)?;
            Ok(request.answer(file))
        };
        if entry.is_dots() || entry.name.ends_with(b"/") {
            // It can only be a folder, which cannot be opened so. The kernel picks the error.
            return open(&request, OFlags::empty());
        }
        if self.is_shared_memory(&entry.real) {
            return self.shared_devices.open_memory(&request, &entry);
        }
        match stat.as_ref().map(kind_of) {
            Some(_) if request.is_exclusive() => Err(Errno::EXIST),
            Some(FileType::Symlink) => open(&request, OFlags::empty()),
            Some(FileType::RegularFile) if self.rewrites_hook(&request, &entry) => {
                self.check_writable(&entry.real)?;
                self.stage(tracee, &request, entry, Guarded::Hook)
            }
            Some(FileType::RegularFile) if !is_only_created(request.flags) => {
                self.check_writable(&entry.real)
                    .and_then(|()| self.check_unguarded(&entry.real))?;
                self.record_open(&request, Act::Open(&entry.real), || {
                    if let Some(stat) = &stat {
                        self.unlink_from_outside(&entry.real, stat)?;
                    }
                    match open(&request, OFlags::empty()) {
                        Err(Errno::AGAIN) => request.reopen(
                            tracee,
                            open_plain(&entry.folder, &entry.name, OFlags::empty())?,
                        ),
                        opened => opened,
                    }
                })
            }
            Some(_) => {
                let handle = open_plain(&entry.folder, &entry.name, OFlags::NOFOLLOW)?;
                self.open_existing(tracee, request, handle)
            }
            None if !request.flags.contains(OFlags::CREATE) => entry.stat().and(Err(Errno::NOENT)),
            None => {
                self.check_entry(&entry.real)?;
                self.check_completion(&entry.real, None)?;
                match self.policy.guard.classify(&entry.real) {
                    Some(kind) => self.stage(tracee, &request, entry, kind),
                    None => self
                        .record_open(&request, Act::Create(&entry.real), || request.create(&entry)),
                }
            }
        }
    }

    fn open_existing(
        &mut self,
        tracee: &Tracee,
        request: Request,
        handle: OwnedFd,
    ) -> Result<Answer> {
        let stat = rustix::fs::fstat(&handle)?;
        // Below Landlock ABI 3 the kernel would let such a call truncate whatever may be read.
        let truncates_unseen = request.flags.contains(OFlags::TRUNC)
            && !matches!(request.flags & OFlags::ACCMODE, OFlags::WRONLY | OFlags::RDWR);
        let Some(real) = self.path_of_open_file(&handle)? else {
            return request.reopen(tracee, handle);
        };
        match kind_of(&stat) {
            FileType::CharacterDevice | FileType::BlockDevice if truncates_unseen => {
                Err(Errno::ACCESS)
            }
            FileType::CharacterDevice | FileType::BlockDevice => {
                self.open_device(&request, &real, &stat)
            }
            FileType::Directory => Err(Errno::ISDIR),
            // Nothing changes, so it is Landlock's to say whether the file may be read.
            _ if is_only_created(request.flags) => Ok(Answer::Proceed),
            _ => {
                self.check_open_file(&real)?;
                let open = || {
                    request
                        .reopen(tracee, self.unlink_from_outside(&real, &stat)?.unwrap_or(handle))
                };
                if kind_of(&stat).is_file() {
                    self.record_open(&request, Act::Open(&real), open)
                } else {
                    open()
                }
            }
        }
    }

    fn record_open(
        &self,
        request: &Request,
        act: Act,
        open: impl FnOnce() -> Result<Answer>,
    ) -> Result<Answer> {
        if request.flags.contains(OFlags::RDWR) {
            self.recording().note_read_write_open();
        }
        let only_appends = request.flags.contains(OFlags::WRONLY | OFlags::APPEND)
            && !request.flags.intersects(OFlags::RDWR | OFlags::TRUNC);
        match act {
            Act::Open(real) if only_appends => self.record(Act::Append(real), open),
            _ => self.record(act, open),
        }
    }
}

/// Whether the open changes nothing if the file exists.
fn is_only_created(flags: OFlags) -> bool {
    flags & CHANGING == OFlags::CREATE
}

/// Has the kernel apply `openat2`'s restrictions, and returns a path without any that ends at the
/// same place.
fn restricted(
    start: OwnedFd,
    path: &[u8],
    request: &Request,
    resolve: ResolveFlags,
) -> Result<(Option<OwnedFd>, Vec<u8>)> {
    let find = |path: &[u8], flags| {
        let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
        rustix::fs::openat2(
            &start,
            path,
            flags,
            Mode::empty(),
            resolve | ResolveFlags::NO_MAGICLINKS,
        )
    };
    let last =
        if request.is_exclusive() { OFlags::NOFOLLOW } else { request.flags & OFlags::NOFOLLOW };
    let found =
        if request.creates_folder_name(path) { Err(Errno::NOENT) } else { find(path, last) };
    match found {
        // A folder may have been removed, and so have no path.
        Ok(found) if kind_of(&rustix::fs::fstat(&found)?).is_dir() => {
            Ok((Some(found), b".".to_vec()))
        }
        Ok(found) => Ok((None, rustix::fs::readlink(through(&found), Vec::new())?.into_bytes())),
        Err(Errno::NOENT) => {
            let (folder, name) = split(path);
            let folder = if folder.is_empty() { b"." } else { folder };
            Ok((Some(find(folder, OFlags::DIRECTORY)?), name.to_vec()))
        }
        Err(error) => Err(error),
    }
}
