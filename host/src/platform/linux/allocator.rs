//! Keeping glibc's malloc from holding on to what a large job has freed.
//!
//! Each thread's arena keeps free memory at its end, up to a limit that glibc raises as far as 64 MiB.
//! That saves a run of large reads their page faults, so the limit stays fairly high. But a search
//! fills the arenas of all its threads, so the limit is low while one runs.

#![allow(unsafe_code)]

use parking_lot::Mutex;
use std::time::{Duration, Instant};

const MMAP_FROM_BYTES: i32 = 8 << 20;
const USUAL_SLACK_BYTES: i32 = 16 << 20;
const LEAN_SLACK_BYTES: i32 = 256 << 10;
/// A shorter job has freed too little to be worth a pass over the whole heap.
const LARGE_JOB: Duration = Duration::from_millis(20);

static LEAN_JOBS: Mutex<usize> = Mutex::new(0);

/// For the server's start, since glibc's own limits begin low and follow whatever was last freed.
pub fn keep_usual_slack() {
    set_slack(USUAL_SLACK_BYTES);
}

/// Runs a job that allocates on many threads, and gives what it freed back to the kernel.
pub fn with_lean_heap<T>(job: impl FnOnce() -> T) -> T {
    let _lean = LeanJob::start();
    job()
}

struct LeanJob(Instant);

impl LeanJob {
    fn start() -> Self {
        let mut jobs = LEAN_JOBS.lock();
        *jobs += 1;
        set_slack(LEAN_SLACK_BYTES);
        Self(Instant::now())
    }
}

impl Drop for LeanJob {
    fn drop(&mut self) {
        if self.0.elapsed() > LARGE_JOB {
            release_free_pages();
        }
        let mut jobs = LEAN_JOBS.lock();
        *jobs -= 1;
        if *jobs == 0 {
            keep_usual_slack();
        }
    }
}

/// Setting either limit stops glibc from adjusting the other, so both are set.
#[cfg_attr(not(target_env = "gnu"), expect(unused_variables))]
fn set_slack(bytes: i32) {
    // SAFETY: each call stores one word, and glibc itself changes these two while other threads run.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, MMAP_FROM_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, bytes);
    }
}

/// Those between blocks that are still in use.
pub fn release_free_pages() {
    // SAFETY: it locks each arena in turn, and touches only free memory.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
