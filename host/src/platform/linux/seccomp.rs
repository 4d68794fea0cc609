//! The system calls that a command may not make, and those that the gate answers.

#![allow(unsafe_code)]

use super::gate::{SOCKET_TYPE_MASK, SYS_FCHMODAT2, SYSTEM_V_CALLS, can_take_sockets};
use super::landlock::{NAMED_SOCKETS, SIGNALS, TRUNCATION};
use super::tracee::checked;
use crate::policy::Policy;
use anyhow::{Context, Result};
use rustix::fd::{FromRawFd, OwnedFd};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};
use std::collections::BTreeMap;

/// Newer than the libc crate's tables; these numbers are the same on every architecture.
const SYS_SETXATTRAT: i64 = 463;
const SYS_REMOVEXATTRAT: i64 = 466;
const SYS_OPEN_TREE_ATTR: i64 = 467;
const SYS_FILE_SETATTR: i64 = 469;

const FS_IOC_SETFLAGS: i32 = 0x4008_6602;
const FS_IOC_FSSETXATTR: i32 = 0x401C_5820;
const FIOSETOWN: i32 = 0x8901;
const SIOCSPGRP: i32 = 0x8902;
const F_SETOWN_EX: i32 = 15;
const SO_ZEROCOPY: i32 = 60;

/// System calls, each with the sets of conditions under which it matches; with none, always.
#[derive(Default)]
struct Calls(BTreeMap<i64, Vec<SeccompRule>>);

impl Calls {
    fn always(&mut self, calls: &[i64]) {
        self.0.extend(calls.iter().map(|call| (*call, Vec::new())));
    }

    fn when(&mut self, call: i64, conditions: &[(u8, SeccompCmpOp, i32)]) {
        // The kernel reads only the low half of these arguments, so the high half must not matter.
        let condition = |(index, test, value): &(u8, SeccompCmpOp, i32)| {
            SeccompCondition::new(
                *index,
                SeccompCmpArgLen::Dword,
                test.clone(),
                u64::from(*value as u32),
            )
            .expect("the index is below 6")
        };
        let rule = SeccompRule::new(conditions.iter().map(condition).collect())
            .expect("there is a condition");
        self.0.entry(call).or_default().push(rule);
    }

    /// When a pointer is not null.
    fn when_given(&mut self, call: i64, index: u8) {
        let is_given = SeccompCondition::new(index, SeccompCmpArgLen::Qword, Ne, 0);
        let rule = SeccompRule::new(vec![is_given.expect("the index is below 6")]);
        self.0.entry(call).or_default().push(rule.expect("there is a condition"));
    }

    fn when_opened_with(&mut self, test: SeccompCmpOp, flags: i32) {
        #[cfg(target_arch = "x86_64")]
        self.when(libc::SYS_open, &[(1, test.clone(), flags)]);
        self.when(libc::SYS_openat, &[(2, test, flags)]);
    }
}

/// Programs fall back from these when they seem not to exist.
fn missing(policy: &Policy) -> Calls {
    let mut calls = Calls::default();
    // io_uring does its work out of seccomp's sight, and keyrings hold credentials.
    calls.always(&[
        libc::SYS_io_uring_setup,
        libc::SYS_io_uring_enter,
        libc::SYS_io_uring_register,
    ]);
    calls.always(&[libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key]);
    calls.always(&[SYS_SETXATTRAT, SYS_REMOVEXATTRAT, SYS_FILE_SETATTR]);
    // On a mount or under a root of its own, a command could make any file show any path.
    calls.always(&[libc::SYS_open_tree, SYS_OPEN_TREE_ATTR, libc::SYS_fsopen, libc::SYS_fspick]);
    #[cfg(target_arch = "x86_64")]
    calls.always(&[libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat]);
    if signals_reach_out(policy) {
        calls.always(&[libc::SYS_pidfd_send_signal]);
    }
    // Its flags are in memory, and the gate must know who shares descriptors.
    if policy.vets_network() {
        calls.always(&[libc::SYS_clone3]);
    }
    if policy.level < TRUNCATION && !policy.gate {
        calls.always(&[libc::SYS_openat2]);
    }
    calls
}

/// These do nothing, and say that they worked.
fn ignored(policy: &Policy) -> Calls {
    let mut calls = Calls::default();
    if policy.gate {
        // gpg and ssh-agent do this, and then the gate could not read their paths.
        calls.when(libc::SYS_prctl, &[(0, Eq, libc::PR_SET_DUMPABLE), (1, Eq, 0)]);
    }
    calls
}

/// Programs fall back from these when the socket seems not to have them.
fn unsupported(policy: &Policy) -> Calls {
    let mut calls = Calls::default();
    if !policy.vets_network() {
        return calls;
    }
    // With this flag, sending connects too.
    let fast_open = |index| [(index, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)];
    calls.when(libc::SYS_sendto, &fast_open(3));
    calls.when(libc::SYS_sendmsg, &fast_open(2));
    calls.when(libc::SYS_sendmmsg, &fast_open(3));
    // SCTP, MPTCP and their like add addresses to a connection by other calls.
    let protocols =
        [0, libc::IPPROTO_TCP, libc::IPPROTO_UDP, libc::IPPROTO_ICMP, libc::IPPROTO_ICMPV6];
    for family in [libc::AF_INET, libc::AF_INET6] {
        let is_another = protocols.map(|protocol| (2, Ne, protocol));
        calls.when(libc::SYS_socket, &[&[(0, Eq, family)], &is_another[..]].concat());
        for kind in [libc::SOCK_SEQPACKET, libc::SOCK_DCCP] {
            calls.when(
                libc::SYS_socket,
                &[(0, Eq, family), (1, MaskedEq(SOCKET_TYPE_MASK.into()), kind)],
            );
        }
    }
    // A routing header sends a packet somewhere else first.
    for option in [libc::IPV6_RTHDR, libc::IPV6_2292RTHDR, libc::IPV6_2292PKTOPTIONS] {
        calls.when(libc::SYS_setsockopt, &[(1, Eq, libc::IPPROTO_IPV6), (2, Eq, option)]);
    }
    // The helper sends a copy of the bytes, so the notices that this asks for would never come.
    calls.when(libc::SYS_setsockopt, &[(1, Eq, libc::SOL_SOCKET), (2, Eq, SO_ZEROCOPY)]);
    calls
}

/// Whether neither Landlock nor a PID namespace keeps signals within the command's tree.
fn signals_reach_out(policy: &Policy) -> bool {
    policy.level < SIGNALS && !policy.namespaces
}

const SIGNAL_CALLS: [i64; 4] =
    [libc::SYS_tkill, libc::SYS_tgkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo];

fn refused(policy: &Policy) -> Calls {
    let mut calls = Calls::default();
    let mut families = vec![libc::AF_NETLINK];
    if policy.level >= NAMED_SOCKETS || policy.gate {
        families.push(libc::AF_UNIX);
    }
    // Without the network the gate refuses these, so that it can say so.
    if policy.network || policy.gate {
        families.extend([libc::AF_INET, libc::AF_INET6]);
    }
    let is_none_of_them: Vec<_> = families.into_iter().map(|family| (0, Ne, family)).collect();
    calls.when(libc::SYS_socket, &is_none_of_them);
    calls.always(&[libc::SYS_chroot]);
    for request in [libc::TIOCSTI as i32, FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR] {
        calls.when(libc::SYS_ioctl, &[(1, Eq, request)]);
    }
    if policy.level < NAMED_SOCKETS {
        // Each datagram can name its own destination, so vetting `connect` would not hold them.
        for call in [libc::SYS_socket, libc::SYS_socketpair] {
            for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
                calls.when(
                    call,
                    &[(0, Eq, libc::AF_UNIX), (1, MaskedEq(SOCKET_TYPE_MASK.into()), kind)],
                );
            }
        }
    }
    if signals_reach_out(policy) {
        // These aim SIGIO through a pointer, which cannot be vetted without a race.
        calls.when(libc::SYS_fcntl, &[(1, Eq, F_SETOWN_EX)]);
        calls.when(libc::SYS_ioctl, &[(1, Eq, FIOSETOWN)]);
        calls.when(libc::SYS_ioctl, &[(1, Eq, SIOCSPGRP)]);
    }
    if policy.level < TRUNCATION && !policy.gate {
        calls.always(&[libc::SYS_truncate]);
        let mask = || MaskedEq((libc::O_ACCMODE | libc::O_TRUNC) as u64);
        for mode in [libc::O_RDONLY, libc::O_ACCMODE] {
            calls.when_opened_with(mask(), mode | libc::O_TRUNC);
        }
    }
    calls
}

/// The gate answers each of these.
fn gated(policy: &Policy) -> Calls {
    let mut calls = Calls::default();
    for flag in [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC] {
        calls.when_opened_with(MaskedEq(flag as u64), flag);
    }
    if policy.signposts.is_some() {
        let flags = super::gate::LISTING.bits();
        calls.when_opened_with(MaskedEq(flags.into()), flags as i32);
    }
    calls.always(&[libc::SYS_openat2, libc::SYS_truncate, libc::SYS_umask]);
    calls.always(&[libc::SYS_mkdirat, libc::SYS_mknodat, libc::SYS_symlinkat, libc::SYS_linkat]);
    calls.always(&[libc::SYS_renameat, libc::SYS_renameat2, libc::SYS_unlinkat]);
    calls.always(&[libc::SYS_fchmod, libc::SYS_fchmodat, SYS_FCHMODAT2, libc::SYS_utimensat]);
    calls.always(&[libc::SYS_fchown, libc::SYS_fchownat]);
    calls.always(&[libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr]);
    calls.always(&[libc::SYS_removexattr, libc::SYS_lremovexattr, libc::SYS_fremovexattr]);
    #[cfg(target_arch = "x86_64")]
    {
        calls.always(&[libc::SYS_creat, libc::SYS_mkdir, libc::SYS_mknod, libc::SYS_symlink]);
        calls.always(&[libc::SYS_link, libc::SYS_rename, libc::SYS_unlink, libc::SYS_rmdir]);
        calls.always(&[libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown]);
    }
    // Even where the kernel would refuse it, so that the reply can point to stopProcess.
    calls.always(&[libc::SYS_kill]);
    if signals_reach_out(policy) {
        calls.always(&SIGNAL_CALLS);
        calls.when(libc::SYS_fcntl, &[(1, Eq, libc::F_SETOWN)]);
    }
    // A limit on CPU time kills as well as a signal does. The helper too is within a command's reach.
    let scheduling = [libc::SYS_sched_setscheduler, libc::SYS_sched_setparam];
    for call in [libc::SYS_prlimit64, libc::SYS_sched_setattr].into_iter().chain(scheduling) {
        calls.when(call, &[(0, Ne, 0)]);
    }
    calls.always(&[libc::SYS_setpriority, libc::SYS_ioprio_set]);
    calls.always(&[libc::SYS_sched_setaffinity, libc::SYS_sched_getaffinity]);
    if !policy.namespaces {
        calls.always(&SYSTEM_V_CALLS);
    }
    gate_sockets(policy, &mut calls);
    calls
}

fn gate_sockets(policy: &Policy, calls: &mut Calls) {
    calls.always(&[libc::SYS_bind, libc::SYS_connect]);
    if !can_take_sockets() {
        calls.always(&[libc::SYS_socket, libc::SYS_listen]);
    } else if !policy.network {
        calls.when(libc::SYS_socket, &[(0, Eq, libc::AF_INET)]);
        calls.when(libc::SYS_socket, &[(0, Eq, libc::AF_INET6)]);
    }
    if !policy.network {
        return;
    }
    if policy.refuses_listening {
        calls.always(&[libc::SYS_listen]);
    }
    calls.when_given(libc::SYS_sendto, 4);
    calls.always(&[libc::SYS_sendmsg, libc::SYS_sendmmsg]);
    let sharing = MaskedEq((libc::CLONE_FILES | libc::CLONE_THREAD) as u64);
    calls.when(libc::SYS_clone, &[(0, sharing, libc::CLONE_FILES)]);
    if policy.diverts_lookups {
        calls.when_given(libc::SYS_recvfrom, 4);
        calls.always(&[libc::SYS_recvmsg]);
    }
}

/// One program, since loading each costs time. seccompiler gives a filter a single action and
/// knows no notification, so its filters are chained and their returns rewritten.
pub fn program(policy: &Policy) -> Result<BpfProgram> {
    let instruction = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let error = |number: i32| libc::SECCOMP_RET_ERRNO | number as u32;
    // The x32 ABI has the same calls under other numbers.
    let mut program = vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE, 0x4000_0000, 1),
        instruction(libc::BPF_RET, error(libc::ENOSYS), 0),
    ];
    let parts = [
        (missing(policy), error(libc::ENOSYS)),
        (ignored(policy), error(0)),
        (refused(policy), error(libc::EACCES)),
        (unsupported(policy), error(libc::EOPNOTSUPP)),
        (if policy.gate { gated(policy) } else { Calls::default() }, libc::SECCOMP_RET_USER_NOTIF),
    ];
    for (calls, verdict) in parts.into_iter().filter(|(calls, _)| !calls.0.is_empty()) {
        let filter = SeccompFilter::new(
            calls.0,
            SeccompAction::Allow,
            SeccompAction::Log,
            std::env::consts::ARCH.try_into()?,
        )?;
        let part = BpfProgram::try_from(filter)?;
        let length = part.len();
        program.extend(part.into_iter().enumerate().map(|(index, step)| {
            match (u32::from(step.code), step.k) {
                (libc::BPF_RET, libc::SECCOMP_RET_ALLOW) => {
                    instruction(libc::BPF_JMP | libc::BPF_JA, (length - index - 1) as u32, 0)
                }
                (libc::BPF_RET, libc::SECCOMP_RET_LOG) => instruction(libc::BPF_RET, verdict, 0),
                _ => step,
            }
        }));
    }
    program.push(instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    Ok(program)
}

fn load(program: &[sock_filter], flags: libc::c_ulong) -> rustix::io::Result<i64> {
    let program =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel copies the program during the call, and both `sock_filter`s have its layout.
    checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })
}

/// With the gate, returns the descriptor on which its calls arrive.
pub fn install(program: &BpfProgram, has_gate: bool) -> Result<Option<OwnedFd>> {
    let failed = "cannot install the seccomp filter";
    if !has_gate {
        return load(program, 0).map(|_| None).context(failed);
    }
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // From Linux 5.19, a signal cannot make a call start again once the helper has done it.
    let listener = load(program, flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
        .or_else(|_| load(program, flags))
        .context(failed)?;
    // SAFETY: the call has just returned this descriptor.
    Ok(Some(unsafe { OwnedFd::from_raw_fd(listener as i32) }))
}

/// Uses up this process's one listener to find out.
pub fn can_listen() -> bool {
    let allow_all =
        sock_filter { code: libc::BPF_RET as u16, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
    rustix::thread::set_no_new_privs(true).is_ok()
        && load(&[allow_all], libc::SECCOMP_FILTER_FLAG_NEW_LISTENER).is_ok()
}
