//! Sockets that go to the server instead of where the command aimed them. musl and c-ares drop a DNS
//! answer that is not from the address that they asked, so the helper receives it for them.

use super::Network;
use super::address::Address;
use super::message::{Buffer, Header, scatter};
use super::sockets::{inode_of, is_stream};
use super::waiting::{self, Operation};
use crate::platform::linux::tracee::{Answer, Tracee};
use rustix::fd::OwnedFd;
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{AddressFamily, RecvFlags};
use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use zerocopy::IntoBytes as _;

/// A lookup's socket lives only for a moment.
const MOST_REMEMBERED: usize = 256;
const MOST_DATAGRAM_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Diverted(VecDeque<Diversion>);

#[derive(Clone, Copy)]
struct Diversion {
    inode: u64,
    meant: SocketAddr,
    actual: SocketAddr,
}

impl Diverted {
    /// Returns the relay's address in the form that this socket takes.
    pub fn divert(
        &mut self,
        socket: &OwnedFd,
        meant: SocketAddr,
        mut actual: SocketAddr,
    ) -> Result<Address> {
        if sockopt::socket_domain(socket)? == AddressFamily::INET6
            && let IpAddr::V4(address) = actual.ip()
        {
            // This fails only for a socket that is bound already, and then the call itself may.
            let _ = sockopt::set_ipv6_v6only(socket, false);
            actual.set_ip(address.to_ipv6_mapped().into());
        }
        if !is_stream(socket) {
            self.0.truncate(MOST_REMEMBERED);
            self.0.push_front(Diversion {
                inode: rustix::fs::fstat(socket)?.st_ino,
                meant,
                actual,
            });
        }
        Ok(Address::of(actual))
    }

    fn find(&self, tracee: &Tracee) -> Option<Diversion> {
        if self.0.is_empty() {
            return None;
        }
        let inode = inode_of(tracee).ok()?;
        self.0.iter().find(|diversion| diversion.inode == inode).copied()
    }
}

impl Network {
    pub(super) fn receive(&self, tracee: &Tracee) -> Result<Answer> {
        let flags = tracee.arguments[if tracee.call == libc::SYS_recvmsg { 2 } else { 3 }] as i32;
        let Some(diversion) =
            self.diverted.find(tracee).filter(|_| flags & libc::MSG_ERRQUEUE == 0)
        else {
            return Ok(Answer::Proceed);
        };
        let Some(socket) = self.sockets.copy(tracee)? else { return Ok(Answer::Proceed) };
        let may_block = waiting::may_block(&socket, flags)?;
        let receiving = Receiving { tracee: tracee.clone(), diversion, flags };
        waiting::run(tracee, socket, may_block, receiving)
    }
}

struct Receiving {
    tracee: Tracee,
    diversion: Diversion,
    flags: i32,
}

impl Receiving {
    fn deliver(&self, data: &[u8], source: Address) -> Result<Answer> {
        let tracee = &self.tracee;
        let [_, pointer, length, _, address, address_length] = tracee.arguments;
        let write_source = |to: u64, room: u32| {
            tracee.write(to, &source.bytes[..source.bytes.len().min(room as usize)])?;
            Ok::<_, Errno>(source.bytes.len() as u32)
        };
        let delivered;
        if tracee.call == libc::SYS_recvfrom {
            delivered = scatter(tracee, &[Buffer { start: pointer, length }], data)?;
            let written = write_source(address, tracee.read(address_length)?)?;
            tracee.write(address_length, &written.to_ne_bytes())?;
        } else {
            let mut header: Header = tracee.read(pointer)?;
            delivered = scatter(tracee, &header.buffers(tracee)?, data)?;
            if header.address != 0 {
                header.address_length = write_source(header.address, header.address_length)?;
            }
            header.control_length = 0;
            header.flags = if delivered < data.len() { libc::MSG_TRUNC as u32 } else { 0 };
            tracee.write(pointer, header.as_bytes())?;
        }
        let length = if self.flags & libc::MSG_TRUNC == 0 { delivered } else { data.len() };
        Ok(Answer::Value(length as i64))
    }
}

impl Operation for Receiving {
    const DIRECTION: Timeout = Timeout::Recv;

    fn attempt(&mut self, socket: &OwnedFd) -> Option<Result<Answer>> {
        let peek = RecvFlags::from_bits_retain(self.flags as u32) & RecvFlags::PEEK;
        let mut data = vec![0; MOST_DATAGRAM_BYTES];
        let (length, _, source) =
            match rustix::net::recvfrom(socket, &mut data[..], peek | RecvFlags::DONTWAIT) {
                Ok(received) => received,
                Err(Errno::AGAIN) => return None,
                Err(error) => return Some(Err(error)),
            };
        let Diversion { meant, actual, .. } = self.diversion;
        let source = source.and_then(|source| SocketAddr::try_from(source).ok());
        let source = source.filter(|source| *source != actual).unwrap_or(meant);
        Some(self.deliver(&data[..length], Address::of(source)))
    }

    fn give_up(&self) -> Result<Answer> {
        Err(Errno::AGAIN)
    }
}
