//! The gate's part in the network rules. The helper makes each connection and sends each addressed
//! datagram itself, with a copy of the command's socket, since another thread could swap the address
//! or the descriptor after a look. The server decides where they may go.

mod address;
mod connect;
mod diverted;
mod message;
mod send;
mod sockets;
mod unix;
mod waiting;

pub use sockets::{SOCKET_TYPE_MASK, can_take_sockets};

use super::Gate;
use crate::platform::linux::tracee::{Answer, Tracee};
use crate::policy::connection::{Intent, Question, Verdict};
use crate::policy::wire::Refusal;
use address::Address;
use rustix::fd::OwnedFd;
use rustix::io::{Errno, Result};
use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;

#[derive(Default)]
pub struct Network {
    sockets: sockets::Sockets,
    diverted: diverted::Diverted,
    /// The abstract Unix addresses that the command has bound.
    abstract_names: HashSet<Vec<u8>>,
    /// Some process shares its descriptors with another, as only threads usually do.
    shares_descriptors: bool,
    /// Those that have not been sent yet.
    questions: Vec<Question>,
    pending: HashMap<u64, Pending>,
    last_id: u64,
}

/// A call that waits for the server's verdict.
struct Pending {
    tracee: Tracee,
    socket: OwnedFd,
    destination: SocketAddr,
    /// None for `connect`.
    sending: Option<send::Sending>,
}

impl Network {
    /// The ids go on, so that a late verdict for one command cannot answer the next.
    pub fn reset(&mut self) {
        *self = Self { last_id: self.last_id, ..Self::default() };
    }

    pub fn take_questions(&mut self) -> Vec<Question> {
        std::mem::take(&mut self.questions)
    }

    pub fn conclude(&mut self, id: u64, verdict: Verdict) {
        let Some(pending) = self.pending.remove(&id) else { return };
        let tracee = pending.tracee.clone();
        tracee.answer(self.carry_out(pending, verdict));
    }

    fn carry_out(&mut self, pending: Pending, verdict: Verdict) -> Result<Answer> {
        let Pending { tracee, socket, destination, sending } = pending;
        tracee.still_waiting(())?;
        let address = match verdict {
            Verdict::Allow => Address::of(destination),
            Verdict::Divert(relay) => self.diverted.divert(&socket, destination, relay)?,
            Verdict::Refuse => return Err(Errno::ACCESS),
            Verdict::NobodyListens => {
                return match sending {
                    // Nobody tells the sender of a datagram that it was lost.
                    Some(sending) => sending.discard(),
                    None => Err(Errno::CONNREFUSED),
                };
            }
        };
        match sending {
            Some(sending) => sending.send(socket, address),
            None => self.dial(&tracee, socket, address),
        }
    }
}

impl Gate {
    /// None if the call has nothing to do with sockets.
    pub(super) fn use_socket(&mut self, tracee: &Tracee) -> Option<Result<Answer>> {
        Some(match tracee.call {
            libc::SYS_socket => self.make_socket(tracee),
            libc::SYS_bind => self.bind(tracee),
            libc::SYS_listen if self.policy.refuses_listening => self.listen_unless_ip(tracee),
            libc::SYS_listen => self.network.sockets.listen(tracee),
            libc::SYS_connect => self.connect(tracee),
            libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => self.send(tracee),
            libc::SYS_recvfrom | libc::SYS_recvmsg => self.network.receive(tracee),
            libc::SYS_clone => {
                self.network.shares_descriptors = true;
                Ok(Answer::Proceed)
            }
            _ => return None,
        })
    }

    fn make_socket(&mut self, tracee: &Tracee) -> Result<Answer> {
        let is_ip = [libc::AF_INET, libc::AF_INET6].contains(&(tracee.arguments[0] as i32));
        if is_ip && !self.policy.network {
            return Err(self.refuse(Refusal::Network));
        }
        self.network.sockets.make(tracee)
    }

    /// On a copy, since another thread could swap the descriptor after a look.
    fn listen_unless_ip(&mut self, tracee: &Tracee) -> Result<Answer> {
        let socket = self.network.sockets.copy(tracee)?.ok_or(Errno::INVAL)?;
        if sockets::Kind::of(&socket)? != sockets::Kind::Unix {
            return Err(self.refuse(Refusal::Network));
        }
        rustix::net::listen(&socket, tracee.arguments[1] as i32)?;
        self.network.sockets.let_go(&socket);
        Ok(Answer::DONE)
    }

    fn ask(&mut self, pending: Pending, intent: Intent) -> Result<Answer> {
        let link = format!("/proc/{}/cwd", pending.tracee.thread);
        let directory = std::fs::read_link(link).ok().map(|path| self.view.outside(path));
        let network = &mut self.network;
        network.last_id += 1;
        network.questions.push(Question {
            id: network.last_id,
            destination: pending.destination,
            source: rustix::net::getsockname(&pending.socket)?.try_into().ok(),
            intent,
            cookie: rustix::net::sockopt::socket_cookie(&pending.socket)?,
            inode: rustix::fs::fstat(&pending.socket)?.st_ino,
            directory: directory.and_then(|path| path.into_os_string().into_string().ok()),
        });
        network.pending.insert(network.last_id, pending);
        Ok(Answer::Later)
    }
}
