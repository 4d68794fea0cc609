//! A helper asks the server about each connection of a command, so that a change of the grants binds
//! the next one. Without an answer, none is made.

use serde::{Deserialize, Serialize};
use std::net::SocketAddr;

#[derive(Deserialize, Serialize)]
pub struct Question {
    pub id: u64,
    pub destination: SocketAddr,
    /// What the socket is bound to so far.
    pub source: Option<SocketAddr>,
    pub intent: Intent,
    /// These two are the kernel's numbers for the command's socket.
    pub cookie: u64,
    pub inode: u64,
    /// The working directory of the process that connects.
    pub directory: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub enum Intent {
    Stream,
    /// `connect` on a datagram socket. It sends nothing yet, and many programs do it only to learn a route.
    Peer,
    Datagram,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub enum Verdict {
    Allow,
    /// The socket goes to this address of the server's instead.
    Divert(SocketAddr),
    Refuse,
    /// The address is this machine's, and nothing is there.
    NobodyListens,
}
