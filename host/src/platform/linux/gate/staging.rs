//! Guarded files that everyday work must write: a client's file that git checks out, the config of a
//! repository that is copied, and the hooks that an installer writes again as they were. The command
//! writes a file without a name, which gets its name once it is closed and has been vetted. So nothing
//! unvetted is ever there, even for a moment.

use crate::platform::{Lease, Leased, through};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::lookup::Entry;
use super::rules::{read_entry, read_file};
use super::{Gate, open};
use crate::guard::{Guarded, trusted};
use crate::journal::Act;
use crate::platform::linux::tracee::{Answer, Tracee};
use crate::policy::wire::Refusal;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, inotify};
use rustix::io::Result;
use std::collections::HashMap;
use std::mem::MaybeUninit;

const MOST_STAGED: usize = 64;
const LEASE_TRIES: usize = 50;
const LEASE_PAUSE: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Staged {
    /// Made at the first need, since a user may have only so many.
    inotify: Option<OwnedFd>,
    by_watch: HashMap<i32, StagedFile>,
}

struct StagedFile {
    /// Open for reading.
    file: File,
    entry: Entry,
    kind: Guarded,
}

impl Staged {
    pub fn events(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().map(AsFd::as_fd)
    }

    /// Returns the file that the command is to write.
    fn add(&mut self, request: &open::Request, entry: Entry, kind: Guarded) -> Result<OwnedFd> {
        let inotify = match &self.inotify {
            Some(inotify) => inotify,
            None => self.inotify.insert(inotify::init(
                inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK,
            )?),
        };
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let writable = rustix::fs::openat(&entry.folder, ".", flags, request.mode)?;
        let file = rustix::fs::open(through(&writable), OFlags::CLOEXEC, Mode::empty())?;
        let watch = inotify::add_watch(inotify, through(&file), inotify::WatchFlags::CLOSE_WRITE)?;
        self.by_watch.insert(watch, StagedFile { file: file.into(), entry, kind });
        Ok(writable)
    }

    fn take_closed(&mut self) -> Vec<StagedFile> {
        let Some(inotify) = &self.inotify else { return Vec::new() };
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        let mut closed = Vec::new();
        while let Ok(event) = events.next() {
            closed.extend(self.by_watch.remove(&event.wd()));
        }
        closed
    }
}

impl Gate {
    /// Whether an open of an existing file may be an installer's, which writes a hook anew.
    pub(super) fn rewrites_hook(&self, request: &open::Request, entry: &Entry) -> bool {
        request.flags.contains(OFlags::WRONLY | OFlags::CREATE)
            && !request.flags.contains(OFlags::APPEND)
            && self.policy.guard.classify(&entry.real) == Some(Guarded::Hook)
    }

    /// For a guarded file that does not exist yet, or a hook that is written anew.
    pub(super) fn stage(
        &mut self,
        tracee: &Tracee,
        request: &open::Request,
        entry: Entry,
        kind: Guarded,
    ) -> Result<Answer> {
        // The name proves nothing. It only gives other programs their error at once.
        let is_git = || tracee.status("Name").is_ok_and(|name| name.starts_with("git"));
        let may_pass = match kind {
            Guarded::GitConfig => true,
            Guarded::ClientFile => is_git(),
            Guarded::Hook => {
                entry.stat().is_ok() || self.is_trusted(trusted::any_hook_version_name(&entry.real))
            }
            Guarded::OwnProgram | Guarded::Staged => false,
        };
        let refusal = Refusal::Planting(entry.real.clone(), kind);
        if !may_pass || self.staged.by_watch.len() >= MOST_STAGED {
            return Err(self.refuse(refusal));
        }
        let file = self.staged.add(request, entry, kind).map_err(|_| self.refuse(refusal))?;
        Ok(request.answer(file))
    }

    pub fn finish_staged(&mut self) {
        for staged in self.staged.take_closed() {
            self.lock(true);
            // A refusal has been noted, and the command can no longer be told.
            let _ = self.publish(&staged);
            self.unlock();
        }
    }

    fn publish(&self, StagedFile { file, entry, kind }: &StagedFile) -> Result<()> {
        // The folder may have been moved meanwhile.
        let real = self.real_path(&entry.folder)?.join(entry.real.file_name().unwrap_or_default());
        let contents =
            read_file(file, trusted::MOST_BYTES).filter(|_| is_final(file) && real == entry.real);
        let contents =
            contents.ok_or_else(|| self.refuse(Refusal::Planting(real.clone(), *kind)))?;
        match kind {
            Guarded::GitConfig => self.check_config(&real, &[], &contents)?,
            Guarded::Hook => {
                let may_stand = match read_entry(entry, trusted::MOST_BYTES) {
                    Some(present) => present == contents,
                    None => {
                        let mode = rustix::fs::fstat(file)?.st_mode;
                        self.is_trusted(trusted::hook_version_name(&real, &contents, mode))
                    }
                };
                if !may_stand {
                    return Err(self.refuse(Refusal::Planting(real, *kind)));
                }
            }
            _ if self.is_trusted(trusted::version_name(&real, &contents)) => {}
            _ => return Err(self.refuse(Refusal::UntrustedCheckout(real))),
        }
        // This never replaces a file.
        self.record(Act::Make(&real), || {
            rustix::fs::linkat(
                CWD,
                through(file),
                &entry.folder,
                &entry.name,
                AtFlags::SYMLINK_FOLLOW,
            )
        })
    }
}

/// Whether nobody has given the file a name, or still has it open for writing.
fn is_final(file: &File) -> bool {
    // The last writer's close is announced just before it ends, so this tries a few times.
    for _ in 0..LEASE_TRIES {
        match Lease::take(file) {
            Leased::Held(_) => return file.metadata().is_ok_and(|found| found.nlink() == 0),
            Leased::HasWriter => std::thread::sleep(LEASE_PAUSE),
            Leased::Unsupported => break,
        }
    }
    false
}
