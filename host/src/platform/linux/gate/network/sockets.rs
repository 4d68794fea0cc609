//! Getting a copy of a command's socket. Docker does not let the helper take one, so there the helper
//! makes each socket itself, and keeps a copy for as long as it may need it.

use crate::platform::linux::tracee::{Answer, Tracee};
use crate::platform::linux::tree;
use rustix::fd::OwnedFd;
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType, sockopt};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

/// A search for the copies that are no longer needed follows this many new ones.
const MADE_BETWEEN_SWEEPS: usize = 64;

/// The bits of `socket`'s second argument that are not flags.
pub const SOCKET_TYPE_MASK: u32 = 0xF;

pub fn can_take_sockets() -> bool {
    static FOUND: LazyLock<bool> = LazyLock::new(|| {
        let own = pidfd_open(getpid(), PidfdFlags::empty());
        own.and_then(|own| pidfd_getfd(own, 0, PidfdGetfdFlags::empty())).is_ok()
    });
    *FOUND
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tcp,
    /// UDP, and `ping`'s ICMP.
    Datagram,
    Unix,
    Netlink,
}

impl Kind {
    pub fn of(socket: &OwnedFd) -> Result<Self> {
        match sockopt::socket_domain(socket)? {
            AddressFamily::UNIX => Ok(Self::Unix),
            AddressFamily::NETLINK => Ok(Self::Netlink),
            _ if is_stream(socket) => Ok(Self::Tcp),
            _ => Ok(Self::Datagram),
        }
    }
}

pub fn is_stream(socket: &OwnedFd) -> bool {
    sockopt::socket_type(socket) == Ok(SocketType::STREAM)
}

/// The path of the socket that is a call's first argument.
fn link_to(tracee: &Tracee) -> String {
    format!("/proc/{}/fd/{}", tracee.thread, tracee.arguments[0] as i32)
}

pub fn inode_of(tracee: &Tracee) -> Result<u64> {
    Ok(std::fs::metadata(link_to(tracee)).map_err(|_| Errno::BADF)?.ino())
}

/// For a socket of which there is no copy.
pub fn is_tcp_or_unix(tracee: &Tracee) -> bool {
    let mut name = [0; 32];
    let found = rustix::fs::getxattr(link_to(tracee), "system.sockprotoname", &mut name[..]);
    found.is_ok() && (name.starts_with(b"TCP") || name.starts_with(b"UNIX"))
}

#[derive(Default)]
pub struct Sockets {
    /// By inode.
    kept: HashMap<u64, OwnedFd>,
    made_since_sweep: usize,
}

impl Sockets {
    /// The socket that is a call's first argument. None if it can be neither taken nor found among
    /// those kept. It is then connected or listening, or is one of a pair.
    pub fn copy(&self, tracee: &Tracee) -> Result<Option<OwnedFd>> {
        if can_take_sockets() {
            return tracee.duplicate(tracee.arguments[0] as i32).map(Some);
        }
        let kept = self.kept.get(&inode_of(tracee)?);
        kept.map(|socket| rustix::io::fcntl_dupfd_cloexec(socket, 0)).transpose()
    }

    pub fn make(&mut self, tracee: &Tracee) -> Result<Answer> {
        let [family, kind, protocol, ..] = tracee.arguments.map(|argument| argument as u32);
        let flags = SocketFlags::from_bits_retain(kind & !SOCKET_TYPE_MASK);
        let socket = rustix::net::socket_with(
            AddressFamily::from_raw(family as u16),
            SocketType::from_raw(kind & SOCKET_TYPE_MASK),
            flags | SocketFlags::CLOEXEC,
            NonZeroU32::new(protocol).map(Protocol::from_raw),
        )?;
        self.made_since_sweep += 1;
        if self.made_since_sweep > MADE_BETWEEN_SWEEPS {
            self.sweep();
        }
        let file = rustix::io::fcntl_dupfd_cloexec(&socket, 0)?;
        self.kept.insert(rustix::fs::fstat(&socket)?.st_ino, socket);
        Ok(Answer::Descriptor { file, close_on_exec: flags.contains(SocketFlags::CLOEXEC) })
    }

    pub fn listen(&mut self, tracee: &Tracee) -> Result<Answer> {
        self.kept.remove(&inode_of(tracee)?);
        Ok(Answer::Proceed)
    }

    /// While a copy is kept, the command's `close` does not end the connection.
    pub fn let_go(&mut self, socket: &OwnedFd) {
        if !self.kept.is_empty()
            && let Ok(found) = rustix::fs::fstat(socket)
        {
            self.kept.remove(&found.st_ino);
        }
    }

    /// Closes the copies of what the command has closed, which frees their ports.
    pub fn sweep(&mut self) {
        self.made_since_sweep = 0;
        if self.kept.is_empty() {
            return;
        }
        let processes = tree::descendants().into_iter();
        let open: HashSet<_> = processes.flat_map(|(id, _)| tree::open_sockets(id)).collect();
        self.kept.retain(|inode, _| open.contains(inode));
    }
}
