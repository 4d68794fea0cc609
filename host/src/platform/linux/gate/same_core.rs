//! Keeping a thread that creates file after file on the helper's core. The two take turns, but passing
//! a descriptor in wakes the thread on an idle core, which costs more than the rest of the call.
//!
//! A command cannot tell: its threads have their own cores back before one may ask for them.

use super::processes::latest_process;
use crate::platform::linux::tracee::{Answer, Tracee};
use crate::platform::linux::tree;
use rustix::io::Result;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::time::{Duration, Instant};

/// This many new files, with no other thread's call between, make a run.
const SHORTEST_RUN: u32 = 32;
/// Then the scheduler gets to choose again.
const HELD_FOR: Duration = Duration::from_millis(100);
/// After more new processes than this, all of the command's are looked at instead.
const MOST_NEW_IDS: u32 = 1000;

#[derive(Default)]
pub struct SameCore {
    thread: u32,
    files: u32,
    held: Option<Held>,
}

struct Held {
    core: CpuSet,
    threads_cores: CpuSet,
    helpers_cores: CpuSet,
    /// Any process with a later id may have inherited the one core.
    latest_process: u32,
    until: Instant,
}

fn id(thread: u32) -> Option<Pid> {
    Pid::from_raw(thread as i32)
}

impl SameCore {
    pub fn before_call(&mut self, tracee: &Tracee) {
        let is_about_cores =
            [libc::SYS_sched_getaffinity, libc::SYS_sched_setaffinity].contains(&tracee.call);
        if tracee.thread != self.thread || is_about_cores {
            self.release();
            self.thread = tracee.thread;
        }
    }

    pub fn before_answer(&mut self, answer: &Result<Answer>) {
        if matches!(answer, Ok(Answer::NewFile { .. })) {
            self.files += 1;
            if self.files == SHORTEST_RUN {
                self.held = self.hold();
            }
        }
    }

    fn hold(&self) -> Option<Held> {
        let (threads_cores, number) = (sched_getaffinity(id(self.thread)).ok()?, sched_getcpu());
        if threads_cores.count() < 2 || !threads_cores.is_set(number) {
            return None;
        }
        let (helpers_cores, latest_process) = (sched_getaffinity(None).ok()?, latest_process());
        let mut core = CpuSet::new();
        core.set(number);
        sched_setaffinity(id(self.thread), &core).ok()?;
        let _ = sched_setaffinity(None, &core);
        Some(Held {
            core,
            threads_cores,
            helpers_cores,
            latest_process,
            until: Instant::now() + HELD_FOR,
        })
    }

    /// When `keep_time` has work.
    pub fn release_at(&self) -> Option<Instant> {
        self.held.as_ref().map(|held| held.until)
    }

    pub fn keep_time(&mut self) {
        if self.release_at().is_some_and(|at| at <= Instant::now()) {
            self.release();
        }
    }

    pub fn release(&mut self) {
        self.files = 0;
        let Some(held) = self.held.take() else { return };
        let _ = sched_setaffinity(None, &held.helpers_cores);
        let free = |thread: u32| {
            let is_held = sched_getaffinity(id(thread)).is_ok_and(|cores| cores == held.core);
            is_held
                && tree::is_descendant(thread)
                && sched_setaffinity(id(thread), &held.threads_cores).is_ok()
        };
        free(self.thread);
        // One that was still held may have started another meanwhile.
        let mut checked = held.latest_process;
        loop {
            let latest = latest_process();
            let new: Vec<_> = match latest.checked_sub(checked) {
                Some(..MOST_NEW_IDS) => (checked + 1..=latest).collect(),
                _ => tree::descendants().into_iter().map(|(process, _)| process).collect(),
            };
            let mut has_freed = false;
            for thread in new {
                has_freed |= free(thread);
            }
            if !has_freed {
                return;
            }
            checked = latest;
        }
    }
}
