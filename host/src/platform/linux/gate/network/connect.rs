//! `connect`.

use super::address::Address;
use super::sockets::{Kind, is_stream};
use super::waiting::{self, Operation};
use super::{Gate, Network, Pending};
use crate::platform::linux::tracee::{Answer, Tracee};
use crate::policy::connection::Intent;
use rustix::fd::OwnedFd;
use rustix::io::{Errno, Result, ioctl_fionbio};
use rustix::net::sockopt::Timeout;

impl Gate {
    pub(super) fn connect(&mut self, tracee: &Tracee) -> Result<Answer> {
        let socket = self.network.sockets.copy(tracee)?.ok_or(Errno::ISCONN)?;
        let address = Address::read(tracee, tracee.arguments[1], tracee.arguments[2] as u32)?;
        let kind = Kind::of(&socket)?;
        // This family ends a connection.
        if address.family() == Some(libc::AF_UNSPEC) || kind == Kind::Netlink {
            return address.connect(&socket).map(|()| Answer::DONE);
        }
        if kind == Kind::Unix {
            let address = self.allowed_unix_address(tracee, address)?;
            return self.network.dial(tracee, socket, address);
        }
        let intent = if kind == Kind::Tcp { Intent::Stream } else { Intent::Peer };
        let destination = address.destination()?;
        self.ask(Pending { tracee: tracee.clone(), socket, destination, sending: None }, intent)
    }
}

impl Network {
    pub(super) fn dial(
        &mut self,
        tracee: &Tracee,
        socket: OwnedFd,
        address: Address,
    ) -> Result<Answer> {
        let may_block = waiting::may_block(&socket, 0)?;
        let dial = Dial { address, may_block, unfinished: Errno::INPROGRESS };
        let copy = rustix::io::fcntl_dupfd_cloexec(&socket, 0)?;
        let answer = waiting::run(tracee, copy, may_block, dial);
        if is_stream(&socket) && matches!(answer, Ok(_) | Err(Errno::INPROGRESS)) {
            self.sockets.let_go(&socket);
        }
        answer
    }
}

struct Dial {
    address: Address,
    may_block: bool,
    /// What the kernel said of the last attempt.
    unfinished: Errno,
}

impl Dial {
    /// `connect` has no flag against blocking, so the socket's own is set for a moment. A connection
    /// within this machine is complete by the second call.
    fn connect_at_once(&self, socket: &OwnedFd) -> Result<()> {
        ioctl_fionbio(socket, true)?;
        let result = match self.address.connect(socket) {
            Err(Errno::INPROGRESS) => self.address.connect(socket),
            other => other,
        };
        ioctl_fionbio(socket, false)?;
        result
    }
}

impl Operation for Dial {
    const DIRECTION: Timeout = Timeout::Send;

    fn attempt(&mut self, socket: &OwnedFd) -> Option<Result<Answer>> {
        if !self.may_block {
            return Some(self.address.connect(socket).map(|()| Answer::DONE));
        }
        match self.connect_at_once(socket) {
            Err(Errno::ALREADY) => self.unfinished = Errno::INPROGRESS,
            Err(Errno::AGAIN) => self.unfinished = Errno::AGAIN,
            result => return Some(result.map(|()| Answer::DONE)),
        }
        None
    }

    fn give_up(&self) -> Result<Answer> {
        Err(self.unfinished)
    }
}
