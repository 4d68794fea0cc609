//! Changing a file's size, mode, owner, times or attributes.

use super::Gate;
use super::lookup::{PathArgument, kind_of};
use crate::guard::Guarded;
use crate::journal::Act;
use crate::platform::linux::tracee::Tracee;
use crate::platform::through;
use rustix::fd::OwnedFd;
use rustix::fs::{
    AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};

/// Newer than the libc crate's tables, and the same on every architecture.
pub const SYS_FCHMODAT2: i64 = 452;
const MOST_ATTRIBUTE_BYTES: u64 = 1 << 16;

pub struct Request {
    target: Target,
    change: Change,
}

enum Target {
    Descriptor(i32),
    Path(PathArgument, AtFlags),
}

/// Each `u64` that is not a number in its own right is an address in the thread's memory.
#[derive(Clone, Copy)]
enum Change {
    Size(u64),
    Mode(u64),
    Owner { user: u64, group: u64 },
    Times(u64),
    SetAttribute { name: u64, value: u64, length: u64, flags: u64 },
    RemoveAttribute(u64),
}

impl Request {
    pub fn decode(tracee: &Tracee) -> Option<Self> {
        let [a, b, c, d, e, _] = tracee.arguments;
        let descriptor = Target::Descriptor(a as i32);
        let path = Target::Path(PathArgument::plain(a), AtFlags::empty());
        let link = Target::Path(PathArgument::plain(a), AtFlags::SYMLINK_NOFOLLOW);
        let at = |flags: u64| {
            Target::Path(PathArgument::at(a, b), AtFlags::from_bits_retain(flags as u32))
        };
        let owner = Change::Owner { user: b, group: c };
        let attribute = Change::SetAttribute { name: b, value: c, length: d, flags: e };
        let (target, change) = match tracee.call {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => (path, Change::Mode(b)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chown => (path, owner),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_lchown => (link, owner),
            libc::SYS_truncate => (path, Change::Size(b)),
            libc::SYS_fchmod => (descriptor, Change::Mode(b)),
            libc::SYS_fchmodat => (at(0), Change::Mode(c)),
            SYS_FCHMODAT2 => (at(d), Change::Mode(c)),
            libc::SYS_fchown => (descriptor, owner),
            libc::SYS_fchownat => (at(e), Change::Owner { user: c, group: d }),
            libc::SYS_utimensat if b == 0 => (descriptor, Change::Times(c)),
            libc::SYS_utimensat => (at(d), Change::Times(c)),
            libc::SYS_setxattr => (path, attribute),
            libc::SYS_lsetxattr => (link, attribute),
            libc::SYS_fsetxattr => (descriptor, attribute),
            libc::SYS_removexattr => (path, Change::RemoveAttribute(b)),
            libc::SYS_lremovexattr => (link, Change::RemoveAttribute(b)),
            libc::SYS_fremovexattr => (descriptor, Change::RemoveAttribute(b)),
            _ => return None,
        };
        Some(Self { target, change })
    }
}

impl Gate {
    pub(super) fn change_metadata(&self, tracee: &Tracee, request: Request) -> Result<()> {
        self.lock(false);
        let mut lookup = self.lookup(tracee);
        let handle = match request.target {
            Target::Descriptor(..0) => return Err(Errno::BADF),
            Target::Descriptor(number) => lookup.descriptor(number)?,
            Target::Path(_, flags)
                if !(AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH).contains(flags) =>
            {
                return Err(Errno::INVAL);
            }
            Target::Path(path, flags) => lookup.handle(path, flags)?,
        };
        let stat = rustix::fs::fstat(&handle)?;
        let kind = kind_of(&stat);
        // `/dev/null` may be written, but its mode is not the command's to change.
        if matches!(kind, FileType::CharacterDevice | FileType::BlockDevice) {
            return if matches!(request.change, Change::Times(_)) {
                Ok(())
            } else {
                Err(Errno::PERM)
            };
        }
        // Package managers set the mode that a file has already, and times do no harm.
        let changes_file = match request.change {
            Change::Mode(mode) => mode as u32 & 0o7777 != stat.st_mode & 0o7777,
            change => !matches!(change, Change::Times(_)),
        };
        let real = self.path_of_open_file(&handle)?;
        match &real {
            None => {}
            Some(real) if self.is_shared_memory(real) => self.shared_devices.check_memory(&stat)?,
            Some(real) if matches!(request.change, Change::Size(_)) => {
                self.check_open_file(real)?
            }
            Some(real) => {
                self.check_writable(real)?;
                // A mode or an ACL could turn on a hook that the user has turned off.
                let is_hook = || self.policy.guard.classify(real) == Some(Guarded::Hook);
                if changes_file && kind != FileType::Directory && is_hook() {
                    self.check_unguarded(real)?;
                }
            }
        }
        let Some(real) = real.filter(|real| !self.is_shared_memory(real)) else {
            return apply(tracee, &handle, kind, request.change);
        };
        let act = match request.change {
            Change::Size(_) => Act::Write(&real),
            _ if changes_file => Act::Restyle(&real),
            _ => Act::Retime(&real),
        };
        self.record(act, || {
            let copy = if changes_file { self.unlink_from_outside(&real, &stat)? } else { None };
            apply(tracee, &copy.unwrap_or(handle), kind, request.change)
        })
    }
}

fn apply(tracee: &Tracee, handle: &OwnedFd, kind: FileType, change: Change) -> Result<()> {
    let path = through(handle);
    let id = |value: u64| Some(value as u32).filter(|id| *id != u32::MAX);
    match change {
        Change::Size(_) if kind == FileType::Directory => Err(Errno::ISDIR),
        Change::Size(_) if kind != FileType::RegularFile => Err(Errno::INVAL),
        Change::Size(size) => {
            let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
            rustix::fs::ftruncate(rustix::fs::open(path, flags, Mode::empty())?, size)
        }
        Change::Mode(_) if kind == FileType::Symlink => Err(Errno::OPNOTSUPP),
        Change::Mode(mode) => rustix::fs::chmod(path, Mode::from_bits_truncate(mode as u32)),
        Change::Owner { user, group } => {
            // In a user namespace, an id that is not the user's own is invalid instead of forbidden.
            rustix::fs::chown(path, id(user).map(Uid::from_raw), id(group).map(Gid::from_raw))
                .map_err(|error| if error == Errno::INVAL { Errno::PERM } else { error })
        }
        Change::Times(address) => {
            rustix::fs::utimensat(CWD, path, &times(tracee, address)?, AtFlags::empty())
        }
        Change::SetAttribute { length, .. } if length > MOST_ATTRIBUTE_BYTES => Err(Errno::TOOBIG),
        Change::SetAttribute { name, value, length, flags } => {
            let (name, value) = (tracee.string(name)?, tracee.bytes(value, length as usize)?);
            rustix::fs::setxattr(path, name, &value, XattrFlags::from_bits_retain(flags as u32))
        }
        Change::RemoveAttribute(name) => rustix::fs::removexattr(path, tracee.string(name)?),
    }
}

fn times(tracee: &Tracee, address: u64) -> Result<Timestamps> {
    if address == 0 {
        let now = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
        return Ok(Timestamps { last_access: now, last_modification: now });
    }
    let times: [[i64; 2]; 2] = tracee.read(address)?;
    let [last_access, last_modification] =
        times.map(|[tv_sec, tv_nsec]| Timespec { tv_sec, tv_nsec });
    Ok(Timestamps { last_access, last_modification })
}
