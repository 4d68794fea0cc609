//! Read leases: learning that no program has a file open for writing, and keeping it so for a moment.

use super::files::is_on_remote;
use rustix::fd::AsRawFd;
use std::fs::File;
use std::io;

/// The libc crate lacks it. It is the same on every architecture but PA-RISC.
const F_SETSIG: i32 = 10;

/// While it lasts, a program that opens the file for writing waits.
pub struct Lease<'a>(&'a File);

pub enum Leased<'a> {
    Held(Lease<'a>),
    HasWriter,
    /// The file system has no leases, or the file is another user's.
    Unsupported,
}

impl Lease<'_> {
    /// `file` must be open for reading only.
    pub fn take(file: &File) -> Leased<'_> {
        // The kernel tells the holder of a waiting writer by a signal, and this one is ignored.
        let taken = control(file, F_SETSIG, libc::SIGURG)
            .and_then(|_| control(file, libc::F_SETLEASE, libc::F_RDLCK));
        match taken {
            Ok(_) => Leased::Held(Lease(file)),
            // Network file systems give this answer for other reasons too.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && !is_on_remote(file) => {
                Leased::HasWriter
            }
            Err(_) => Leased::Unsupported,
        }
    }

    /// False once a writer is waiting.
    pub fn is_whole(&self) -> bool {
        control(self.0, libc::F_GETLEASE, 0).is_ok_and(|kind| kind == libc::F_RDLCK)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let _ = control(self.0, libc::F_SETLEASE, libc::F_UNLCK);
    }
}

#[expect(unsafe_code, reason = "rustix has no leases")]
fn control(file: &File, command: i32, argument: i32) -> io::Result<i32> {
    // SAFETY: these commands take a number, and touch no memory.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}

/// False also where the kernel cannot tell.
pub fn has_writer(file: &File) -> bool {
    matches!(Lease::take(file), Leased::HasWriter)
}
