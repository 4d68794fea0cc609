//! Servers on which one system call fails, as it does on some machines.

use super::{Client, World};

/// As under Docker's default profile.
pub fn client_without_pidfd_getfd(world: &World) -> Client {
    client_refused(world, &format!("0x15, 0, 1, {}", libc::SYS_pidfd_getfd))
}

/// As on a kernel without that module. Its protocol is the third argument of `socket`.
pub fn client_without_sock_diag(world: &World) -> Client {
    let (call, protocol) = (libc::SYS_socket, libc::NETLINK_SOCK_DIAG);
    client_refused(world, &format!("0x15, 0, 3, {call}, 0x20, 0, 0, 32, 0x15, 0, 1, {protocol}"))
}

/// Under a seccomp filter, of which `tests` is the part that picks a call to refuse.
fn client_refused(world: &World, tests: &str) -> Client {
    let parent = format!(
        r#"syscall {}, {}, 1, 0, 0, 0; my $steps = pack "(SCCL)*", 0x20, 0, 0, 0, {tests}, 6, 0, 0, 0x50001, 6, 0, 0, 0x7fff0000;
        my $program = pack "Sx6P", length($steps) / 8, $steps; syscall({}, 1, 0, $program) == 0 or die $!; exec @ARGV"#,
        libc::SYS_prctl,
        libc::PR_SET_NO_NEW_PRIVS,
        libc::SYS_seccomp
    );
    let mut command = world.program("perl");
    command.args(["-e", &parent, "--"]).arg(world.command(&[]).get_program());
    Client::connect(command)
}
