//! Doing a call that may block. The helper must stay free to end the command, so a thread waits.

use crate::platform::linux::tracee::{Answer, Tracee};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fd::OwnedFd;
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{Timeout, socket_timeout};
use std::time::{Duration, Instant};

/// How often the thread looks whether the command has died or has a signal to handle.
const LOOK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
/// A Unix socket counts as ready even while its listener has no room for it.
const PAUSE: Duration = Duration::from_micros(200);

pub trait Operation: Send + 'static {
    /// Which of the socket's timeouts applies, and so what it waits for.
    const DIRECTION: Timeout;

    /// Never blocks. None means that it would have to.
    fn attempt(&mut self, socket: &OwnedFd) -> Option<Result<Answer>>;

    /// The result if it may wait no longer.
    fn give_up(&self) -> Result<Answer>;

    /// Whether a part is done, so that the call must not start again after a signal.
    fn has_begun(&self) -> bool {
        false
    }
}

/// `flags` are those of a `send` or `recv`.
pub fn may_block(socket: &OwnedFd, flags: i32) -> Result<bool> {
    let is_blocking = !rustix::fs::fcntl_getfl(socket)?.contains(OFlags::NONBLOCK);
    Ok(is_blocking && flags & libc::MSG_DONTWAIT == 0)
}

pub fn run<T: Operation>(
    tracee: &Tracee,
    socket: OwnedFd,
    may_block: bool,
    mut operation: T,
) -> Result<Answer> {
    if let Some(answer) = operation.attempt(&socket) {
        return answer;
    }
    if !may_block {
        return operation.give_up();
    }
    let deadline = socket_timeout(&socket, T::DIRECTION)?.map(|limit| Instant::now() + limit);
    let events = if T::DIRECTION == Timeout::Send { PollFlags::OUT } else { PollFlags::IN };
    let tracee = tracee.clone();
    let wait = move || {
        while tracee.still_waiting(()).is_ok() {
            let _ = rustix::event::poll(&mut [PollFd::new(&socket, events)], Some(&LOOK_EVERY));
            if let Some(answer) = operation.attempt(&socket) {
                return tracee.answer(answer);
            }
            let is_interrupted = tracee.has_signal_to_handle();
            if is_interrupted && !operation.has_begun() {
                return tracee.interrupt();
            }
            if is_interrupted || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return tracee.answer(operation.give_up());
            }
            std::thread::sleep(PAUSE);
        }
    };
    std::thread::Builder::new().spawn(wait).map(|_| Answer::Later).map_err(|_| Errno::NOMEM)
}
