//! Making, removing, renaming and linking entries. Within the grants the kernel gets the very call
//! that the command made, on folders that the gate has opened, and so gives its own errors.

use super::Gate;
use super::lookup::{Entry, PathArgument, kind_of};
use super::rules::read_config;
use crate::guard::Guarded;
use crate::journal::Act;
use crate::platform::linux::tracee::Tracee;
use crate::platform::through;
use crate::policy::wire::Refusal;
use rustix::fd::OwnedFd;
use rustix::fs::{AtFlags, CWD, FileType, Mode, RenameFlags};
use rustix::io::{Errno, Result};
use std::path::Path;

pub enum Request {
    MakeFolder(PathArgument, u64),
    MakeNode(PathArgument, u64),
    /// With the address of the link's text.
    Symlink(PathArgument, u64),
    Link(PathArgument, PathArgument, AtFlags),
    Rename(PathArgument, PathArgument, RenameFlags),
    Remove(PathArgument, AtFlags),
}

impl Request {
    pub fn decode(tracee: &Tracee) -> Option<Self> {
        let [a, b, c, d, e, _] = tracee.arguments;
        let at = PathArgument::at;
        #[cfg(target_arch = "x86_64")]
        let plain = PathArgument::plain;
        Some(match tracee.call {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_mkdir => Self::MakeFolder(plain(a), b),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_mknod => Self::MakeNode(plain(a), b),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_symlink => Self::Symlink(plain(b), a),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_link => Self::Link(plain(a), plain(b), AtFlags::empty()),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rename => Self::Rename(plain(a), plain(b), RenameFlags::empty()),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_unlink => Self::Remove(plain(a), AtFlags::empty()),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rmdir => Self::Remove(plain(a), AtFlags::REMOVEDIR),
            libc::SYS_mkdirat => Self::MakeFolder(at(a, b), c),
            libc::SYS_mknodat => Self::MakeNode(at(a, b), c),
            libc::SYS_symlinkat => Self::Symlink(at(b, c), a),
            libc::SYS_linkat => Self::Link(at(a, b), at(c, d), AtFlags::from_bits_retain(e as u32)),
            libc::SYS_renameat => Self::Rename(at(a, b), at(c, d), RenameFlags::empty()),
            libc::SYS_renameat2 => {
                Self::Rename(at(a, b), at(c, d), RenameFlags::from_bits_retain(e as u32))
            }
            libc::SYS_unlinkat => Self::Remove(at(a, b), AtFlags::from_bits_retain(c as u32)),
            _ => return None,
        })
    }
}

impl Gate {
    pub(super) fn change_entry(&mut self, tracee: &Tracee, request: Request) -> Result<()> {
        // A rename changes the paths that other helpers may have just checked.
        self.lock(matches!(request, Request::Rename(..)));
        match request {
            Request::MakeFolder(path, mode) => {
                self.umasks.adopt(tracee)?;
                let entry = self.new_entry(tracee, path)?;
                let mode = Mode::from_bits_truncate(mode as u32);
                self.record(Act::Make(&entry.real), || {
                    rustix::fs::mkdirat(&entry.folder, &entry.name, mode)
                })
            }
            Request::MakeNode(path, mode) => self.make_node(tracee, path, mode as u32),
            Request::Symlink(path, text) => {
                let text = tracee.string(text)?;
                if text.is_empty() {
                    return Err(Errno::NOENT);
                }
                let entry = self.new_entry(tracee, path)?;
                self.check_link_name(&entry.real)?;
                self.record(Act::Make(&entry.real), || {
                    rustix::fs::symlinkat(text, &entry.folder, &entry.name)
                })
            }
            Request::Link(source, target, flags) => self.link(tracee, source, target, flags),
            Request::Rename(source, target, flags) => {
                let source = self.lookup(tracee).entry(source)?;
                self.rename(&source, &self.lookup(tracee).entry(target)?, flags)
            }
            Request::Remove(path, flags) => self.remove(&self.lookup(tracee).entry(path)?, flags),
        }
    }

    /// An entry that is to be made. One that exists says so first, which `mkdir -p` relies on.
    fn new_entry(&self, tracee: &Tracee, path: PathArgument) -> Result<Entry> {
        let entry = self.lookup(tracee).entry(path)?;
        if entry.is_dots() || entry.stat().is_ok() {
            return Err(Errno::EXIST);
        }
        self.check_entry(&entry.real)?;
        self.check_completion(&entry.real, None)?;
        Ok(entry)
    }

    fn check_link_name(&self, real: &Path) -> Result<()> {
        match self.policy.guard.classify_link(real) {
            Some(kind) => Err(self.refuse(Refusal::Planting(real.to_owned(), kind))),
            None => Ok(()),
        }
    }

    fn make_node(&mut self, tracee: &Tracee, path: PathArgument, mode: u32) -> Result<()> {
        let kind = match FileType::from_raw_mode(mode) {
            _ if mode & libc::S_IFMT == 0 => FileType::RegularFile,
            kind @ (FileType::RegularFile | FileType::Fifo | FileType::Socket) => kind,
            _ => return Err(Errno::PERM),
        };
        self.umasks.adopt(tracee)?;
        let entry = self.new_entry(tracee, path)?;
        self.check_unguarded(&entry.real)?;
        self.record(Act::Make(&entry.real), || {
            rustix::fs::mknodat(&entry.folder, &entry.name, kind, Mode::from_bits_truncate(mode), 0)
        })
    }

    fn link(
        &mut self,
        tracee: &Tracee,
        source: PathArgument,
        target: PathArgument,
        flags: AtFlags,
    ) -> Result<()> {
        if !(AtFlags::SYMLINK_FOLLOW | AtFlags::EMPTY_PATH).contains(flags) {
            return Err(Errno::INVAL);
        }
        let mut how = flags & AtFlags::EMPTY_PATH;
        how.set(AtFlags::SYMLINK_NOFOLLOW, !flags.contains(AtFlags::SYMLINK_FOLLOW));
        let source = self.lookup(tracee).handle(source, how)?;
        let source_path = self.path_of_open_file(&source)?;
        if source_path.as_ref().is_some_and(|real| self.is_shared_memory(real)) {
            let target = self.lookup(tracee).entry(target)?;
            return self.shared_devices.link_memory(&source, &target);
        }
        let target = self.new_entry(tracee, target)?;
        // The new name would be a way to write the file. At this error programs make a copy instead.
        if let Some(real) = &source_path {
            if !self.policy.may_write(real) && !self.view.is_private(real) {
                return Err(Errno::XDEV);
            }
            self.check_open_file(real)?;
        }
        let stat = rustix::fs::fstat(&source)?;
        self.hard_links.note_link_to(&stat);
        if kind_of(&stat) == FileType::Symlink {
            self.check_link_name(&target.real)?;
        }
        self.check_unguarded(&target.real)?;
        let link = |source: &OwnedFd, folder: &OwnedFd| {
            rustix::fs::linkat(CWD, through(source), folder, &target.name, AtFlags::SYMLINK_FOLLOW)
        };
        let act = match &source_path {
            Some(from) => Act::Link { from, to: &target.real },
            None => Act::Create(&target.real),
        };
        self.record(act, || match (link(&source, &target.folder), &source_path) {
            (Err(Errno::XDEV), Some(real)) => {
                link(&self.view.open_outside(real)?, &self.folder_outside(&target)?)
            }
            (linked, _) => linked,
        })
    }

    /// Within the namespaces, two grants on one disk lie on different mounts.
    fn folder_outside(&self, entry: &Entry) -> Result<OwnedFd> {
        self.view.open_outside(entry.real.parent().unwrap_or(&entry.real))
    }

    fn rename(&self, source: &Entry, target: &Entry, flags: RenameFlags) -> Result<()> {
        let rename = |from: &OwnedFd, to: &OwnedFd| {
            rustix::fs::renameat_with(from, &source.name, to, &target.name, flags)
        };
        if source.is_dots() || target.is_dots() {
            return rename(&source.folder, &target.folder);
        }
        let moved = source.stat()?;
        if flags.contains(RenameFlags::NOREPLACE) && target.stat().is_ok() {
            return Err(Errno::EXIST);
        }
        self.check_entry(&source.real).and_then(|()| self.check_entry(&target.real))?;
        let is_exchange = flags.contains(RenameFlags::EXCHANGE);
        // git writes `config.lock`, and renames that.
        if self.policy.guard.classify(&target.real) == Some(Guarded::GitConfig)
            && kind_of(&moved) == FileType::RegularFile
            && !is_exchange
            && source.real != target.real
        {
            self.install_config(source, target, &read_config(target).unwrap_or_default())?;
            return self.unlink(source, AtFlags::empty());
        }
        self.check_arrival(source, target)?;
        if is_exchange {
            self.check_arrival(target, source)?;
        }
        self.trust_present_version(source);
        let (from, to) = (&*source.real, &*target.real);
        let act = if is_exchange { Act::Exchange(from, to) } else { Act::Move { from, to } };
        self.record(act, || match rename(&source.folder, &target.folder) {
            Err(Errno::XDEV) => {
                rename(&self.folder_outside(source)?, &self.folder_outside(target)?)
            }
            renamed => renamed,
        })
    }

    fn check_arrival(&self, source: &Entry, target: &Entry) -> Result<()> {
        if let Some((path, kind)) = self.policy.guard.planted_by_move(&source.real, &target.real) {
            return Err(self.refuse(Refusal::Planting(path, kind)));
        }
        self.check_completion(&target.real, Some(&source.real))
    }

    fn remove(&self, entry: &Entry, flags: AtFlags) -> Result<()> {
        if self.is_shared_memory(&entry.real) {
            self.shared_devices.check_memory(&entry.stat()?)?;
        } else if !entry.is_dots() {
            if let Err(refused) = self.check_entry(&entry.real) {
                // Removing what is not there is no reason to ask for a grant.
                if let Err(missing) = entry.stat() {
                    self.refusals.borrow_mut().pop();
                    return Err(missing);
                }
                return Err(refused);
            }
            self.trust_present_version(entry);
        }
        self.unlink(entry, flags)
    }

    fn unlink(&self, entry: &Entry, flags: AtFlags) -> Result<()> {
        let unlink = || rustix::fs::unlinkat(&entry.folder, &entry.name, flags);
        if entry.is_dots() { unlink() } else { self.record(Act::Remove(&entry.real), unlink) }
    }
}
