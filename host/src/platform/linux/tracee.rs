//! A thread that is stopped in a vetted system call: its arguments, memory and files.

#![allow(unsafe_code)]

use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

pub struct Tracee {
    listener: Arc<OwnedFd>,
    id: u64,
    thread: u32,
    pub call: i64,
    pub arguments: [u64; 6],
}

pub enum Answer {
    /// Safe only if the decision rested on registers alone: memory can change after a look.
    Proceed,
    Return(Result<()>),
}

/// From Linux 6.6, hands the CPU straight from the caller to the helper and back.
pub fn wake_quickly(listener: &OwnedFd) {
    const SET_FLAGS: u32 = 0x4008_2104;
    // SAFETY: this request takes its flags by value.
    unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS as _, 1_u64) };
}

impl Tracee {
    /// None if the thread has died meanwhile.
    pub fn receive(listener: &Arc<OwnedFd>) -> Option<Self> {
        // SAFETY: the struct is plain numbers, and is what this request fills in.
        let request = unsafe {
            let mut request: libc::seccomp_notif = std::mem::zeroed();
            (libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request)
                == 0)
                .then_some(request)
        }?;
        let (call, arguments) = (request.data.nr.into(), request.data.args);
        Some(Self {
            listener: listener.clone(),
            id: request.id,
            thread: request.pid,
            call,
            arguments,
        })
    }

    pub fn answer(self, answer: Answer) {
        let (error, flags) = match answer {
            Answer::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Return(result) => (result.err().map_or(0, |error| -error.raw_os_error()), 0),
        };
        let response = libc::seccomp_notif_resp { id: self.id, val: 0, error, flags };
        // SAFETY: the struct is what this request reads.
        unsafe {
            libc::ioctl(
                self.listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &raw const response,
            )
        };
    }

    /// Proves that what was just opened under its id is this thread's, not a successor's.
    fn still_waiting<T>(&self, opened: T) -> Result<T> {
        // SAFETY: this request reads one u64.
        let valid = unsafe {
            libc::ioctl(
                self.listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ID_VALID,
                &raw const self.id,
            )
        };
        if valid == 0 { Ok(opened) } else { Err(Errno::SRCH) }
    }

    /// Stops early where its memory does.
    fn read_up_to(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let memory =
            std::fs::File::open(format!("/proc/{}/mem", self.thread)).map_err(|_| Errno::PERM)?;
        let mut bytes = vec![0; length];
        let read =
            self.still_waiting(memory)?.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        Some(self.read_up_to(address, length)?)
            .filter(|bytes| bytes.len() == length)
            .ok_or(Errno::FAULT)
    }

    pub fn string(&self, address: u64) -> Result<Vec<u8>> {
        let mut bytes = self.read_up_to(address, libc::PATH_MAX as usize)?;
        bytes.truncate(memchr::memchr(0, &bytes).ok_or(Errno::NAMETOOLONG)?);
        Ok(bytes)
    }

    /// A handle on what `path` means to the thread. An empty path is `folder` itself.
    pub fn open(&self, folder: i32, path: &[u8], follow: bool) -> Result<OwnedFd> {
        // To the helper, these names would mean its own descriptors.
        let path = match path {
            b"/dev/stdin" => b"/dev/fd/0",
            b"/dev/stdout" => b"/dev/fd/1",
            b"/dev/stderr" => b"/dev/fd/2",
            other => other,
        };
        let starts = [("/proc/self/", "."), ("/proc/thread-self/", "."), ("/dev/fd/", "fd")];
        let own = starts
            .iter()
            .find_map(|(prefix, start)| Some((start, path.strip_prefix(prefix.as_bytes())?)));
        let (start, rest) = match (own, path) {
            (Some((start, rest)), _) => ((*start).to_owned(), rest),
            (None, [b'/', ..]) => ("root".to_owned(), path),
            _ if folder == libc::AT_FDCWD => ("cwd".to_owned(), path),
            _ => (format!("fd/{folder}"), path),
        };
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let start =
            rustix::fs::open(format!("/proc/{}/{start}", self.thread), flags, Mode::empty());
        let start = self.still_waiting(
            start.map_err(|error| if error == Errno::NOENT { Errno::BADF } else { Errno::PERM })?,
        )?;
        match &rest[rest.iter().take_while(|byte| **byte == b'/').count()..] {
            [] => Ok(start),
            rest => rustix::fs::openat(
                start,
                rest,
                if follow { flags } else { flags | OFlags::NOFOLLOW },
                Mode::empty(),
            ),
        }
    }

    /// The very socket or file, not a new opening of it.
    pub fn duplicate(&self, descriptor: i32) -> Result<OwnedFd> {
        let status =
            std::fs::read(format!("/proc/{}/status", self.thread)).map_err(|_| Errno::SRCH)?;
        let process = String::from_utf8_lossy(&status)
            .lines()
            .find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        let handle = rustix::process::pidfd_open(
            process.and_then(Pid::from_raw).ok_or(Errno::SRCH)?,
            PidfdFlags::empty(),
        )?;
        rustix::process::pidfd_getfd(
            self.still_waiting(handle)?,
            descriptor,
            PidfdGetfdFlags::empty(),
        )
    }
}
