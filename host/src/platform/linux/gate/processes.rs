//! Signalling other processes, and changing their limits or their scheduling. The target is a number
//! in a register, so the kernel can be left to do the call.

use super::Gate;
use crate::platform::linux::tracee::{Answer, Tracee};
use crate::platform::linux::tree;
use crate::policy::wire::Refusal;
use rustix::io::{Errno, Result};

/// The kinds of target that setpriority(2) has, beside a user.
const PROCESS: i32 = 0;
const GROUP: i32 = 1;
/// ioprio_set(2) has the same kinds, counted from here.
const IOPRIO_WHO_PROCESS: i32 = 1;
const EVERYONE: i32 = -1;

/// The last id that was given out in this PID namespace.
pub fn latest_process() -> u32 {
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    load.split_whitespace().next_back().and_then(|id| id.parse().ok()).unwrap_or(0)
}

impl Gate {
    pub(super) fn reach_process(&self, tracee: &Tracee) -> Result<Answer> {
        let [first, second, third, ..] = tracee.arguments.map(|argument| argument as i32);
        let by_kind = |kind: i32, id: i32| match kind {
            PROCESS if id >= 0 => id,
            GROUP if id != 1 => -id.saturating_abs(),
            _ => EVERYONE,
        };
        // As kill(2) has it: 0 is the caller or its group, -1 is everyone, below that a group.
        let target = match tracee.call {
            libc::SYS_fcntl => third,
            libc::SYS_setpriority => by_kind(first, second),
            libc::SYS_ioprio_set => by_kind(first.saturating_sub(IOPRIO_WHO_PROCESS), second),
            _ => first,
        };
        let is_inside = match target {
            0 => true,
            EVERYONE => false,
            ..0 => tree::holds_group(target.unsigned_abs()),
            _ => tree::is_descendant(target as u32),
        };
        if is_inside {
            return Ok(Answer::Proceed);
        }
        // Scripts tell "gone" from "not yours".
        let exists = std::path::Path::new(&format!("/proc/{}", target.unsigned_abs())).exists();
        // In a namespace, another command's process looks like one that has gone.
        let was_own = || (self.first_process..=latest_process()).contains(&target.unsigned_abs());
        if tracee.call == libc::SYS_kill && (exists || self.policy.namespaces && !was_own()) {
            self.refuse(Refusal::Signal);
        }
        Err(if exists { Errno::PERM } else { Errno::SRCH })
    }
}
