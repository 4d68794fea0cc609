//! `sendto`, `sendmsg` and `sendmmsg`. With these, each datagram can name its own destination.

#![allow(unsafe_code)]

use super::address::Address;
use super::message::{Buffer, Control, Header, gather};
use super::sockets::{Kind, is_stream, is_tcp_or_unix};
use super::waiting::{self, Operation};
use super::{Gate, Pending};
use crate::platform::linux::tracee::{Answer, Tracee, checked};
use crate::policy::connection::Intent;
use rustix::fd::{AsRawFd, OwnedFd};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::Timeout;

/// The kernel's own limit on a socket's buffer is seldom higher.
const MOST_DATAGRAM_BYTES: usize = 8 << 20;
/// A stream's bytes are copied this many at a time.
const PIECE_BYTES: usize = 256 << 10;
const MOST_MESSAGES: u64 = 16;
/// `mmsghdr` is a header, then the count of the bytes that were sent.
const BATCH_ENTRY_BYTES: u64 = size_of::<libc::mmsghdr>() as u64;

/// Its bytes stay in the command until they are sent, since it does not matter if they change.
struct Message {
    buffers: Vec<Buffer>,
    control: Control,
}

impl Message {
    fn length(&self) -> usize {
        self.buffers.iter().fold(0, |sum, buffer| sum.saturating_add(buffer.length as usize))
    }
}

/// What one call sends to one address.
pub struct Sending {
    tracee: Tracee,
    address: Address,
    messages: Vec<Message>,
    flags: i32,
    may_block: bool,
    is_stream: bool,
    /// Of the first message.
    bytes_sent: usize,
}

impl Gate {
    pub(super) fn send(&mut self, tracee: &Tracee) -> Result<Answer> {
        // This comes before the look at the socket, since another thread could swap that and then end.
        let is_alone = !self.network.shares_descriptors && tracee.is_only_thread();
        let Some(socket) = self.network.sockets.copy(tracee)? else {
            return if is_tcp_or_unix(tracee) { Ok(Answer::Proceed) } else { Err(Errno::ACCESS) };
        };
        let kind = Kind::of(&socket)?;
        // The receiver then learns the command's process id, not the helper's, as Chromium needs.
        if is_alone && kind != Kind::Datagram {
            return Ok(Answer::Proceed);
        }
        let sending = Sending::read(tracee, &socket)?;
        let given = sending.address.clone();
        match kind {
            _ if given.bytes.is_empty() => sending.send(socket, given),
            Kind::Netlink => sending.send(socket, given),
            Kind::Tcp => sending.send(socket, Address::default()),
            Kind::Unix => sending.send(socket, self.allowed_unix_address(tracee, given)?),
            Kind::Datagram => {
                let (tracee, destination) = (tracee.clone(), given.destination()?);
                let pending = Pending { tracee, socket, destination, sending: Some(sending) };
                self.ask(pending, Intent::Datagram)
            }
        }
    }
}

impl Sending {
    fn read(tracee: &Tracee, socket: &OwnedFd) -> Result<Self> {
        let [_, pointer, third, fourth, fifth, sixth] = tracee.arguments;
        let flags = if tracee.call == libc::SYS_sendmsg { third } else { fourth } as i32;
        let (may_block, is_stream) = (waiting::may_block(socket, flags)?, is_stream(socket));
        let (mut address, mut messages) = (Address::default(), Vec::new());
        if tracee.call == libc::SYS_sendto {
            address = Address::read(tracee, fifth, sixth as u32)?;
            let buffers = vec![Buffer { start: pointer, length: third }];
            messages.push(Message { buffers, control: Control::default() });
        }
        // A batch may end early, and the program then sends the rest.
        let headers = match tracee.call {
            libc::SYS_sendto => 0,
            libc::SYS_sendmmsg => u64::from(third as u32).min(MOST_MESSAGES),
            _ => 1,
        };
        for index in 0..headers {
            let header: Header = tracee.read(pointer.wrapping_add(index * BATCH_ENTRY_BYTES))?;
            let named = Address::read(tracee, header.address, header.address_length)?;
            if index > 0 && (is_stream || named.bytes != address.bytes) {
                break;
            }
            messages.push(Message {
                buffers: header.buffers(tracee)?,
                control: header.control(tracee)?,
            });
            address = named;
        }
        Ok(Self {
            tracee: tracee.clone(),
            address,
            messages,
            flags,
            may_block,
            is_stream,
            bytes_sent: 0,
        })
    }

    pub(super) fn send(self, socket: OwnedFd, address: Address) -> Result<Answer> {
        if self.messages.is_empty() {
            return self.discard();
        }
        let (tracee, may_block) = (self.tracee.clone(), self.may_block);
        waiting::run(&tracee, socket, may_block, Self { address, ..self })
    }

    pub(super) fn discard(self) -> Result<Answer> {
        let lengths: Vec<_> = self.messages.iter().map(Message::length).collect();
        self.report(&lengths)
    }

    /// The call's result, given how much of each message went.
    fn report(&self, lengths: &[usize]) -> Result<Answer> {
        if self.tracee.call != libc::SYS_sendmmsg {
            return Ok(Answer::Value(lengths.iter().sum::<usize>() as i64));
        }
        for (index, length) in lengths.iter().enumerate() {
            let offset = index as u64 * BATCH_ENTRY_BYTES + size_of::<Header>() as u64;
            let count = self.tracee.arguments[1].wrapping_add(offset);
            self.tracee.write(count, &(*length as u32).to_ne_bytes())?;
        }
        Ok(Answer::Value(lengths.len() as i64))
    }

    fn send_once(&self, socket: &OwnedFd, message: &Message, skip: usize) -> Result<usize> {
        if !self.is_stream && message.length() > MOST_DATAGRAM_BYTES {
            return Err(Errno::MSGSIZE);
        }
        let limit = if self.is_stream { PIECE_BYTES } else { MOST_DATAGRAM_BYTES };
        let data = gather(&self.tracee, &message.buffers, skip, limit)?;
        let control = if skip == 0 { &message.control.bytes[..] } else { &[] };
        let mut buffer =
            libc::iovec { iov_base: data.as_ptr().cast_mut().cast(), iov_len: data.len() };
        // SAFETY: all zeros is an empty header.
        let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
        (header.msg_iov, header.msg_iovlen) = (&raw mut buffer, 1);
        header.msg_name = self.address.bytes.as_ptr().cast_mut().cast();
        header.msg_namelen = self.address.bytes.len() as _;
        header.msg_control = control.as_ptr().cast_mut().cast();
        header.msg_controllen = control.len() as _;
        let flags = (self.flags | libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL) & !libc::MSG_ZEROCOPY;
        // SAFETY: the kernel only reads these buffers, each up to its length.
        let sent = unsafe { libc::sendmsg(socket.as_raw_fd(), &header, flags) };
        checked(sent as i64).map(|sent| sent as usize)
    }
}

impl Operation for Sending {
    const DIRECTION: Timeout = Timeout::Send;

    fn attempt(&mut self, socket: &OwnedFd) -> Option<Result<Answer>> {
        let first = &self.messages[0];
        loop {
            match self.send_once(socket, first, self.bytes_sent) {
                Ok(sent) => self.bytes_sent += sent,
                Err(Errno::AGAIN) => return None,
                Err(_) if self.has_begun() => return Some(self.give_up()),
                Err(error) => return Some(Err(error)),
            }
            if self.bytes_sent >= first.length() {
                break;
            }
        }
        let send = |next: &Message| self.send_once(socket, next, 0).ok();
        let others = self.messages[1..].iter().map_while(send);
        let lengths: Vec<_> = [self.bytes_sent].into_iter().chain(others).collect();
        Some(self.report(&lengths))
    }

    fn give_up(&self) -> Result<Answer> {
        if self.has_begun() { self.report(&[self.bytes_sent]) } else { Err(Errno::AGAIN) }
    }

    fn has_begun(&self) -> bool {
        self.bytes_sent > 0
    }
}
