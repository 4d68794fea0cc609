//! Unix sockets: which ones a command may reach, and where it may bind one.

use super::Gate;
use super::address::Address;
use crate::paths::is_within;
use crate::platform::linux::gate::lookup::Destination;
use crate::platform::linux::tracee::{Answer, Tracee};
use crate::platform::through;
use crate::policy::wire::Refusal;
use rustix::fd::OwnedFd;
use rustix::io::{Errno, Result};
use rustix::net::SocketAddrUnix;

impl Gate {
    /// Landlock lets the command itself make no socket's file, so any other `bind` may proceed.
    pub(super) fn bind(&mut self, tracee: &Tracee) -> Result<Answer> {
        let address = Address::read(tracee, tracee.arguments[1], tracee.arguments[2] as u32)?;
        self.network.sockets.sweep();
        if address.family() != Some(libc::AF_UNIX) {
            return Ok(Answer::Proceed);
        }
        let Some(socket) = self.network.sockets.copy(tracee)? else { return Ok(Answer::Proceed) };
        if let Some(path) = address.path() {
            return self.bind_to_path(tracee, socket, path);
        }
        address.bind(&socket)?;
        // Given no name, the kernel chooses one.
        let bound = SocketAddrUnix::try_from(rustix::net::getsockname(&socket)?)?;
        self.network.abstract_names.extend(bound.abstract_name().map(<[u8]>::to_vec));
        Ok(Answer::DONE)
    }

    /// A socket's file is an entry like any other: git takes one named `objects` for a folder.
    fn bind_to_path(&mut self, tracee: &Tracee, socket: OwnedFd, path: &[u8]) -> Result<Answer> {
        self.umasks.adopt(tracee)?;
        // The socket keeps the path as it was given, so the kernel must look that up again.
        self.lock(true);
        let mut lookup = self.lookup(tracee);
        let start = lookup.descriptor(libc::AT_FDCWD)?;
        rustix::process::fchdir(&start)?;
        let Destination::Entry(entry, None) = lookup.destination(Some(start), path, false)? else {
            return Err(Errno::ADDRINUSE);
        };
        self.check_entry(&entry.real)?;
        self.check_unguarded(&entry.real)?;
        self.check_completion(&entry.real, None)?;
        let through_folder = [through(&entry.folder).as_bytes(), b"/", &entry.name].concat();
        let path = if lookup.has_met_proc { &through_folder } else { path };
        let bound = rustix::net::bind(socket, &SocketAddrUnix::new(path)?);
        rustix::process::chdir("/").and(bound).map(|()| Answer::DONE)
    }

    /// An address that leads to the very socket that was checked.
    pub(super) fn allowed_unix_address(&self, tracee: &Tracee, given: Address) -> Result<Address> {
        if let Some(name) = given.abstract_name() {
            let is_own = self.network.abstract_names.contains(name);
            return if is_own { Ok(given) } else { Err(Errno::ACCESS) };
        }
        let path = given.path().ok_or(Errno::INVAL)?;
        let mut lookup = self.lookup(tracee);
        let start = Some(lookup.descriptor(libc::AT_FDCWD)?);
        let handle = lookup.handle_in(start, path, true)?;
        let real = self.real_path(&handle)?;
        let is_named = self.policy.sockets.iter().any(|socket| is_within(&real, socket));
        if !is_named && !self.policy.may_write(&real) && !self.view.is_private(&real) {
            return Err(self.refuse(Refusal::Socket(real)));
        }
        Ok(Address::through(handle))
    }
}
