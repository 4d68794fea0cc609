//! What the server and a helper say to each other: JSON after its length, with descriptors beside.

use super::connection::{Question, Verdict};
use super::step::{Assignment, News};
use crate::guard::Guarded;
use crate::guard::git_config::Harm;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

/// Comes with stdin, stdout and stderr.
#[derive(Deserialize, Serialize)]
pub struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub directory: PathBuf,
    pub has_terminal: bool,
}

#[derive(Deserialize, Serialize)]
pub enum Order {
    Signal(i32),
    /// The step of the history that the command's changes belong to from now on.
    NextStep(Box<Assignment>),
    /// SIGTERM, then SIGKILL.
    End {
        grace: Duration,
    },
    /// With the id of its question.
    Verdict(u64, Verdict),
    /// End the tree and exit. A socket that closes without this means that the server died.
    Retire,
}

#[derive(Deserialize, Serialize)]
pub enum Report {
    Exited(Exit),
    /// The leftovers have ended too.
    Empty,
    Step(News),
    Refused(Refusal),
    Usage(Usage),
    Question(Question),
}

/// Something that the gate kept a command from doing. Its paths are as the user sees them.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Refusal {
    Write(PathBuf),
    /// The path is masked or denied, or leads to one that is.
    Hidden(PathBuf),
    Planting(PathBuf, Guarded),
    ConfigChange(PathBuf, Harm),
    /// git checked out a version of a client's file that the user never had.
    UntrustedCheckout(PathBuf),
    Socket(PathBuf),
    Network,
    /// Signalling a process that is not the command's own.
    Signal,
}

/// What a command's whole tree holds now.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
pub struct Usage {
    pub memory: u64,
    /// Processes and threads.
    pub tasks: u64,
}

#[derive(Deserialize, Serialize)]
pub struct Exit {
    /// 128 plus the signal, if one ended it.
    pub code: i32,
    pub has_leftovers: bool,
    /// Why it never started.
    pub failure: Option<String>,
}

/// A file in memory that says which step of the history a helper's next command starts in. A message
/// would wake the helper for every command, though most change nothing.
pub struct FirstStep(pub File);

impl FirstStep {
    pub fn set(&self, assignment: Option<&Assignment>) -> io::Result<()> {
        self.0.write_all_at(&frame(&assignment)?, 0)
    }

    pub fn get(&self) -> io::Result<Option<Assignment>> {
        let mut bytes = vec![0; self.0.metadata()?.len() as usize];
        self.0.read_exact_at(&mut bytes, 0)?;
        Ok(unframe(&bytes)?.and_then(|(assignment, _)| assignment))
    }
}

/// The first message in `bytes` and its length there, if all of it has come.
pub fn unframe<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<Option<(T, usize)>> {
    let Some((length, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let Some(json) = rest.get(..u32::from_le_bytes(*length) as usize) else { return Ok(None) };
    Ok(Some((serde_json::from_slice(json)?, length.len() + json.len())))
}

pub fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(message)?;
    Ok([&(json.len() as u32).to_le_bytes()[..], &json].concat())
}

/// Returns how many of the bytes went.
pub fn send_start(
    socket: impl AsFd,
    bytes: &[u8],
    descriptors: &[BorrowedFd],
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut beside = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        beside.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    Ok(rustix::net::sendmsg(socket, &[IoSlice::new(bytes)], &mut beside, SendFlags::NOSIGNAL)?)
}

pub fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    descriptors: &[BorrowedFd],
) -> io::Result<()> {
    let bytes = frame(message)?;
    let sent = send_start(socket, &bytes, descriptors)?;
    socket.write_all(&bytes[sent..])
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut beside = RecvAncillaryBuffer::new(&mut space);
    let mut length = [0; 4];
    let read = rustix::net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut length)],
        &mut beside,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    socket.read_exact(&mut length[read.bytes..])?;
    let mut json = vec![0; u32::from_le_bytes(length) as usize];
    socket.read_exact(&mut json)?;
    let mut descriptors = Vec::new();
    for message in beside.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    Ok((serde_json::from_slice(&json)?, descriptors))
}
