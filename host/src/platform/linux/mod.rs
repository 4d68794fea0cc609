//! Linux. The sandbox is Landlock for reading, a seccomp gate for changes, and namespaces if it may.

pub mod allocator;
pub mod files;
mod gate;
pub mod helper;
pub mod landlock;
mod launch;
pub mod lease;
pub mod locks;
mod mounts;
mod namespaces;
pub mod peer;
pub mod probe;
mod proc_net;
mod seccomp;
pub mod sock_diag;
pub mod sockets;
pub mod splice;
pub mod status;
mod tracee;
mod tree;
mod usage;
pub mod watcher;

use rustix::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

/// What every command may read.
pub const SYSTEM_FOLDERS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/proc",
    "/sys",
    "/snap",
    "/nix/store",
    "/gnu/store",
    "/run/current-system",
    "/var/lib/dpkg",
    "/var/lib/apt/lists",
    "/var/lib/rpm",
    "/var/lib/gems",
    "/var/lib/ghc",
    "/var/lib/texmf",
    "/var/cache/fontconfig",
    "/home/linuxbrew/.linuxbrew",
];

/// The running program, even if its file has been replaced since.
pub fn own_program() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("combined-mcp");
    command
}

/// A path that reaches the handle's own inode, even that of a link.
pub fn through(handle: &impl AsFd) -> String {
    format!("/proc/self/fd/{}", handle.as_fd().as_raw_fd())
}

pub fn total_memory() -> u64 {
    let machine = rustix::system::sysinfo();
    machine.totalram * u64::from(machine.mem_unit)
}

/// A large message then crosses in one write. It is no loss if this fails.
pub fn widen_pipe(pipe: impl AsFd) {
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
}

/// Ends a connection whose peer stops reading.
pub fn drop_when_stalled(socket: impl AsFd, after: Duration) {
    let _ = rustix::net::sockopt::set_tcp_user_timeout(
        socket,
        after.as_millis().try_into().unwrap_or(i32::MAX as u32),
    );
}
