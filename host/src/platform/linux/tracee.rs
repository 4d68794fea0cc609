//! A thread that is stopped in a system call that the gate answers: its arguments and its memory.

#![allow(unsafe_code)]

use rustix::fd::{AsRawFd, OwnedFd};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};
use std::sync::Arc;

const PAGE_BYTES: u64 = 4096;

#[derive(Clone)]
pub struct Tracee {
    listener: Arc<OwnedFd>,
    id: u64,
    pub thread: u32,
    pub call: i64,
    pub arguments: [u64; 6],
}

pub enum Answer {
    /// The kernel does the call. Memory can change after a look, so this is safe only where the
    /// decision rested on registers alone, or where Landlock would stop any other target.
    Proceed,
    Value(i64),
    Descriptor {
        file: OwnedFd,
        close_on_exec: bool,
    },
    /// One that may stay open in the helper for a moment after the thread has gone on. That saves a
    /// switch between them.
    NewFile {
        file: OwnedFd,
        close_on_exec: bool,
    },
    /// A thread of the helper will answer.
    Later,
}

impl Answer {
    pub const DONE: Self = Self::Value(0);
}

/// From Linux 6.6, hands the CPU straight from the caller to the helper and back.
pub fn wake_quickly(listener: &OwnedFd) {
    const SET_FLAGS: u32 = 0x4008_2104;
    // SAFETY: this request takes its flags by value.
    unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS as _, 1_u64) };
}

/// The result of a raw system call.
pub fn checked(result: impl Into<i64>) -> Result<i64> {
    match result.into() {
        -1 => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}

impl Tracee {
    /// None if the thread has died meanwhile.
    pub fn receive(listener: &Arc<OwnedFd>) -> Option<Self> {
        // SAFETY: the struct is plain numbers.
        let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the struct is what this request fills in.
        checked(unsafe {
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request)
        })
        .ok()?;
        let (call, arguments) = (request.data.nr.into(), request.data.args);
        Some(Self {
            listener: listener.clone(),
            id: request.id,
            thread: request.pid,
            call,
            arguments,
        })
    }

    pub fn answer(&self, answer: Result<Answer>) {
        let (val, error, flags) = match answer {
            Ok(Answer::Later) => return,
            Ok(Answer::Proceed) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Answer::Value(value)) => (value, 0, 0),
            Ok(Answer::Descriptor { file, close_on_exec }) => {
                // While the helper's copy is open, the thread could not run the file (ETXTBSY), and
                // closing it would release no lock.
                let number = self.pass_in(&file, close_on_exec, 0);
                drop(file);
                return self.answer(number.map(Answer::Value));
            }
            Ok(Answer::NewFile { file, close_on_exec }) => {
                let and_answer = libc::SECCOMP_ADDFD_FLAG_SEND as u32;
                // Linux 5.13 lacks the flag.
                if self.pass_in(&file, close_on_exec, and_answer).is_err() {
                    self.answer(Ok(Answer::Descriptor { file, close_on_exec }));
                }
                return;
            }
            Err(error) => (0, -error.raw_os_error(), 0),
        };
        let response = libc::seccomp_notif_resp { id: self.id, val, error, flags };
        // SAFETY: the struct is what this request reads.
        unsafe {
            libc::ioctl(
                self.listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &raw const response,
            )
        };
    }

    /// Returns the file's number in the thread.
    fn pass_in(&self, file: &OwnedFd, close_on_exec: bool, flags: u32) -> Result<i64> {
        let request = libc::seccomp_notif_addfd {
            id: self.id,
            flags,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: the struct is what this request reads.
        checked(unsafe {
            libc::ioctl(
                self.listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ADDFD,
                &raw const request,
            )
        })
    }

    /// Proves that what was just read under its id is this thread's, not a successor's.
    pub fn still_waiting<T>(&self, read: T) -> Result<T> {
        // SAFETY: this request reads one u64.
        let valid = unsafe {
            libc::ioctl(
                self.listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ID_VALID,
                &raw const self.id,
            )
        };
        if valid == 0 { Ok(read) } else { Err(Errno::SRCH) }
    }

    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: the kernel writes at most the buffer's length, and checks the remote address.
        let read = unsafe { libc::process_vm_readv(self.thread as i32, &local, 1, &remote, 1, 0) };
        if checked(read as i64)? == buffer.len() as i64 { Ok(()) } else { Err(Errno::FAULT) }
    }

    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read_into(address, &mut bytes)?;
        self.still_waiting(bytes)
    }

    /// A struct, or a number, in the thread's memory.
    pub fn read<T: zerocopy::FromBytes>(&self, address: u64) -> Result<T> {
        T::read_from_bytes(&self.bytes(address, size_of::<T>())?).map_err(|_| Errno::FAULT)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let local =
            libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
        self.still_waiting(())?;
        // SAFETY: the kernel only reads the local buffer, and checks the remote address.
        let done = unsafe { libc::process_vm_writev(self.thread as i32, &local, 1, &remote, 1, 0) };
        if checked(done as i64)? == bytes.len() as i64 { Ok(()) } else { Err(Errno::FAULT) }
    }

    pub fn string(&self, address: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < libc::PATH_MAX as usize {
            // Most paths are short, and the page after one may not be mapped.
            let (start, next) = (bytes.len(), address.wrapping_add(bytes.len() as u64));
            bytes.resize(start + (PAGE_BYTES - next % PAGE_BYTES).min(256) as usize, 0);
            self.read_into(next, &mut bytes[start..])?;
            if let Some(end) =
                memchr::memchr(0, &bytes).filter(|end| *end < libc::PATH_MAX as usize)
            {
                bytes.truncate(end);
                return self.still_waiting(bytes);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// A field of the thread's `/proc/PID/status`.
    pub fn status(&self, field: &str) -> Result<String> {
        let status =
            std::fs::read(format!("/proc/{}/status", self.thread)).map_err(|_| Errno::SRCH)?;
        let status = String::from_utf8_lossy(&status);
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Ok(value.ok_or(Errno::SRCH)?.trim().to_owned())
    }

    /// The kernel lets only a fatal signal end the wait for an answer. A signal to a whole process
    /// counts only if no other thread could be the one to take it.
    pub fn has_signal_to_handle(&self) -> bool {
        let signals = |field| {
            self.status(field).ok().and_then(|set| u64::from_str_radix(&set, 16).ok()).unwrap_or(0)
        };
        let mut pending = signals("SigPnd");
        if self.status("Threads").is_ok_and(|count| count == "1") {
            pending |= signals("ShdPnd");
        }
        pending != 0 && pending & !signals("SigBlk") != 0
    }

    /// Lets the thread handle its signal. The kernel then starts the call again or gives EINTR, as
    /// the handler's `SA_RESTART` says.
    pub fn interrupt(&self) {
        const ERESTARTSYS: i32 = 512;
        self.answer(Err(Errno::from_raw_os_error(ERESTARTSYS)));
    }

    pub fn is_only_thread(&self) -> bool {
        // Like any folder, this one has two links, and one more for each folder in it.
        let threads = rustix::fs::stat(format!("/proc/{}/task", self.thread));
        threads.is_ok_and(|threads| threads.st_nlink == 3)
    }

    /// The very socket or file, not a new opening of it.
    pub fn duplicate(&self, descriptor: i32) -> Result<OwnedFd> {
        let open = |id: Option<i32>| {
            let id = id.and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
            rustix::process::pidfd_open(id, PidfdFlags::empty())
        };
        // Only a process's first thread has its id.
        let handle =
            open(Some(self.thread as i32)).or_else(|_| open(self.status("Tgid")?.parse().ok()))?;
        rustix::process::pidfd_getfd(
            self.still_waiting(handle)?,
            descriptor,
            PidfdGetfdFlags::empty(),
        )
    }
}
