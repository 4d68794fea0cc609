//! System V IPC where there is no namespace for it. A command may use only the objects that this
//! helper's commands made.

#![allow(unsafe_code)]

use crate::platform::linux::tracee::{Answer, Tracee, checked};
use rustix::io::{Errno, Result};
use std::collections::HashSet;

pub const CALLS: [i64; 11] = [
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
];

/// The ids, each with the call that makes its kind.
#[derive(Default)]
pub struct Made(HashSet<(i64, i32)>);

impl Made {
    pub fn decide(&mut self, tracee: &Tracee) -> Result<Answer> {
        let maker = match tracee.call {
            libc::SYS_shmget | libc::SYS_shmat | libc::SYS_shmctl => libc::SYS_shmget,
            libc::SYS_msgget | libc::SYS_msgsnd | libc::SYS_msgrcv | libc::SYS_msgctl => {
                libc::SYS_msgget
            }
            _ => libc::SYS_semget,
        };
        if tracee.call == maker {
            return self.get(tracee).map(Answer::Value);
        }
        let is_own = self.0.contains(&(maker, tracee.arguments[0] as i32));
        if is_own { Ok(Answer::Proceed) } else { Err(Errno::ACCESS) }
    }

    fn get(&mut self, tracee: &Tracee) -> Result<i64> {
        let flags_at = if tracee.call == libc::SYS_msgget { 1 } else { 2 };
        let get = |more_flags: i32| {
            let mut arguments = tracee.arguments;
            arguments[flags_at] |= more_flags as u64;
            // SAFETY: these three calls take only numbers.
            checked(unsafe { libc::syscall(tracee.call, arguments[0], arguments[1], arguments[2]) })
        };
        let is_private = tracee.arguments[0] as i32 == libc::IPC_PRIVATE;
        let creates = is_private || tracee.arguments[flags_at] as i32 & libc::IPC_CREAT != 0;
        if creates && let Ok(id) = get(libc::IPC_EXCL) {
            self.0.insert((tracee.call, id as i32));
            return Ok(id);
        }
        let id = get(0)?;
        if self.0.contains(&(tracee.call, id as i32)) { Ok(id) } else { Err(Errno::ACCESS) }
    }
}
