//! Terminals and `/dev/shm` where there are no namespaces to make them private. A command may use
//! those that it has made, and never the user's own.

use super::lookup::Entry;
use super::{Gate, open};
use crate::paths::is_within;
use crate::platform::linux::namespaces::SHARED_MEMORY;
use crate::platform::linux::tracee::Answer;
use crate::platform::through;
use crate::policy::wire::Refusal;
use rustix::fd::OwnedFd;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Stat};
use rustix::io::{Errno, Result};
use std::path::Path;

#[derive(Default)]
pub struct Made {
    /// Handles on the terminals' second ends. A number is used again, but not the inode behind it.
    terminals: Vec<OwnedFd>,
    /// Handles on the files in `/dev/shm`, which also keep their inode numbers from being used again.
    memory: Vec<OwnedFd>,
}

fn find<'a>(handles: &'a [OwnedFd], wanted: &Stat) -> Option<&'a OwnedFd> {
    let is_it = |stat: Stat| {
        stat.st_nlink > 0 && (stat.st_dev, stat.st_ino) == (wanted.st_dev, wanted.st_ino)
    };
    handles.iter().find(|handle| rustix::fs::fstat(handle).is_ok_and(is_it))
}

fn remember(handles: &mut Vec<OwnedFd>, path: impl rustix::path::Arg) -> Result<()> {
    handles.retain(|handle| rustix::fs::fstat(handle).is_ok_and(|stat| stat.st_nlink > 0));
    handles.push(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
    Ok(())
}

impl Made {
    pub fn check_memory(&self, stat: &Stat) -> Result<()> {
        find(&self.memory, stat).map(drop).ok_or(Errno::ACCESS)
    }

    pub fn open_memory(&mut self, request: &open::Request, entry: &Entry) -> Result<Answer> {
        let file = match entry.stat() {
            Ok(_) if request.is_exclusive() => return Err(Errno::EXIST),
            Ok(stat) => {
                let made = find(&self.memory, &stat).ok_or(Errno::ACCESS)?;
                request.without(OFlags::NOFOLLOW).open_at(
                    CWD,
                    through(made).as_bytes(),
                    OFlags::empty(),
                )?
            }
            Err(error) if !request.flags.contains(OFlags::CREATE) => return Err(error),
            Err(_) => {
                let file = request.open_at(&entry.folder, &entry.name, OFlags::EXCL)?;
                remember(&mut self.memory, through(&file))?;
                file
            }
        };
        Ok(request.answer(file))
    }

    /// glibc makes a semaphore under a temporary name, and links that.
    pub fn link_memory(&self, source: &OwnedFd, target: &Entry) -> Result<()> {
        self.check_memory(&rustix::fs::fstat(source)?)?;
        if target.real.parent() != Some(Path::new(SHARED_MEMORY)) {
            return Err(Errno::XDEV);
        }
        rustix::fs::linkat(
            CWD,
            through(source),
            &target.folder,
            &target.name,
            AtFlags::SYMLINK_FOLLOW,
        )
    }
}

impl Drop for Made {
    /// No later command could use or remove what this one left.
    fn drop(&mut self) {
        if self.memory.is_empty() {
            return;
        }
        for entry in Path::new(SHARED_MEMORY).read_dir().into_iter().flatten().flatten() {
            if rustix::fs::lstat(entry.path()).is_ok_and(|stat| self.check_memory(&stat).is_ok()) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }
}

impl Gate {
    /// What a command left there would hold memory, and show to only some of the later commands.
    pub(super) fn empty_private_memory(&self) {
        let Some(Ok(entries)) = self.view.private_folder().map(Path::read_dir) else { return };
        for path in entries.flatten().map(|entry| entry.path()) {
            let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
        }
    }

    /// Whether a path is in the machine's own `/dev/shm`, and no grant covers it.
    pub(super) fn is_shared_memory(&self, real: &Path) -> bool {
        // The first test is much quicker than the second, and this runs for every change.
        is_within(real, SHARED_MEMORY.as_ref())
            && real.parent() == Some(Path::new(SHARED_MEMORY))
            && !self.view.is_private(real)
            && !self.policy.may_write(real)
    }

    pub(super) fn open_device(
        &mut self,
        request: &open::Request,
        real: &Path,
        stat: &Stat,
    ) -> Result<Answer> {
        // The thread must open these itself, since `/dev/tty` depends on who opens it.
        let mut own_devices = self.view.devices().iter().chain(&self.policy.devices);
        if own_devices.any(|device| is_within(real, device)) {
            return Ok(Answer::Proceed);
        }
        let request = request.without(OFlags::NOFOLLOW);
        let open = |path: &[u8]| request.open_at(CWD, path, OFlags::empty());
        if real == Path::new("/dev/ptmx") || real == Path::new("/dev/pts/ptmx") {
            let first_end = open(b"/dev/ptmx")?;
            remember(
                &mut self.shared_devices.terminals,
                rustix::pty::ptsname(&first_end, Vec::new())?,
            )?;
            return Ok(request.answer(first_end));
        }
        if let Some(terminal) = find(&self.shared_devices.terminals, stat) {
            return Ok(request.answer(open(through(terminal).as_bytes())?));
        }
        // A grant may name a device, such as a serial port.
        if self.policy.may_write(real) {
            return Ok(request.answer(open(real.as_os_str().as_encoded_bytes())?));
        }
        // No hint offers one of the user's terminals.
        if real.starts_with("/dev/pts") {
            return Err(Errno::ACCESS);
        }
        Err(self.refuse(Refusal::Write(real.to_owned())))
    }
}
