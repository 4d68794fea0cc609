//! Who holds a socket on this machine.

use super::sock_diag::Socket;
use super::sockets::find_tcp_socket;
use super::tree;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit};
use std::collections::VecDeque;
use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;

/// Every command carries this hard limit on file locks. Linux no longer enforces that limit, every
/// child inherits it, and no process without capabilities can raise it.
const COMMAND_MARK: u64 = 0x636d_6370;

/// The columns of `/proc/PID/limits`.
const SOFT_LIMIT: usize = 0;
const HARD_LIMIT: usize = 1;

/// A client tends to connect again, so its process is looked at first.
static RECENT: Mutex<VecDeque<u32>> = Mutex::new(VecDeque::new());

pub(super) fn mark_as_command() -> rustix::io::Result<()> {
    let mark =
        rustix::process::getrlimit(Resource::Locks).maximum.unwrap_or(u64::MAX).min(COMMAND_MARK);
    rustix::process::setrlimit(Resource::Locks, Rlimit { current: Some(mark), maximum: Some(mark) })
}

/// For a server that makes connections for its commands. It lowers only the soft limit.
pub fn mark_as_relay() -> rustix::io::Result<()> {
    let limit = rustix::process::getrlimit(Resource::Locks);
    let mark = limit.current.unwrap_or(u64::MAX).min(COMMAND_MARK);
    rustix::process::setrlimit(Resource::Locks, Rlimit { current: Some(mark), ..limit })
}

/// Whether a tool of some combined-mcp server started this process.
pub fn is_command() -> bool {
    rustix::process::getrlimit(Resource::Locks).maximum == Some(COMMAND_MARK)
}

/// Whether a process of this user, and no command or relay of any combined-mcp server, holds the client's
/// socket. A holder that cannot be found counts as a stranger.
pub fn is_own_user(client: SocketAddr, server: SocketAddr) -> bool {
    let user = rustix::process::geteuid().as_raw();
    let socket = find_tcp_socket(client, server);
    socket
        .and_then(|socket| find_holder(&socket, user))
        .is_some_and(|process| is_unmarked(process, SOFT_LIMIT))
}

pub enum Holder {
    /// A command of some combined-mcp server, with the processes above it.
    Command(Vec<u32>),
    /// A program that the user started, or another user's.
    NoCommand,
    Unknown,
}

pub fn holder_of(socket: &Socket) -> Holder {
    let user = rustix::process::geteuid().as_raw();
    match find_holder(socket, user) {
        Some(process) if is_unmarked(process, HARD_LIMIT) => Holder::NoCommand,
        Some(process) => Holder::Command(tree::ancestors(process).collect()),
        None if socket.owner != user => Holder::NoCommand,
        None => Holder::Unknown,
    }
}

/// A process of `user` that has the socket open, if `user` made it.
fn find_holder(socket: &Socket, user: u32) -> Option<u32> {
    if socket.owner != user {
        return None;
    }
    let holds = |process: &u32| {
        belongs_to(*process, user)
            && tree::open_sockets(*process).any(|inode| inode == u64::from(socket.inode))
    };
    let recent = RECENT.lock().clone();
    let holder = recent
        .into_iter()
        .find(holds)
        .or_else(|| tree::all_processes().into_iter().rev().find(holds))?;
    let mut recent = RECENT.lock();
    recent.retain(|process| *process != holder);
    recent.push_front(holder);
    recent.truncate(8);
    Some(holder)
}

fn belongs_to(process: u32, user: u32) -> bool {
    fs::metadata(format!("/proc/{process}")).is_ok_and(|found| found.uid() == user)
}

fn is_unmarked(process: u32, column: usize) -> bool {
    let limits = fs::read_to_string(format!("/proc/{process}/limits")).unwrap_or_default();
    let limit = limits
        .lines()
        .find_map(|line| line.strip_prefix("Max file locks")?.split_whitespace().nth(column));
    limit.is_some_and(|limit| {
        limit == "unlimited" || limit.parse::<u64>().is_ok_and(|limit| limit > COMMAND_MARK)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn both_the_socket_and_its_holder_must_be_the_users() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let stream = TcpStream::connect(server).unwrap();
        let (client, user) = (stream.local_addr().unwrap(), rustix::process::geteuid().as_raw());
        let socket = find_tcp_socket(client, server).unwrap();
        assert!(find_holder(&socket, user).is_some());
        assert_eq!(find_holder(&socket, user + 1), None);
        assert_eq!(find_holder(&Socket { owner: user + 1, ..socket }, user + 1), None);
        assert!(find_tcp_socket(server, "127.0.0.1:1".parse().unwrap()).is_none(), "a listener");
    }
}
