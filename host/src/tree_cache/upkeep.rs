//! The thread that fills the cache, after a reply and so off the caller's time.

use crate::platform::with_lean_heap;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// The reply goes out first, and a process that makes one call has ended by then.
const LEAST_PAUSE: Duration = Duration::from_millis(25);
/// A run is followed by a pause this many times as long, so that it takes little from the calls.
const PAUSE_FACTOR: u32 = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const MOST_WAITING: usize = 32;

static QUEUE: Mutex<Queue> = Mutex::new(Queue { waiting: BTreeMap::new(), has_thread: false });

type Job = Box<dyn FnOnce() + Send>;

struct Queue {
    waiting: BTreeMap<String, Job>,
    has_thread: bool,
}

pub fn request(name: String, job: Job) {
    let mut queue = QUEUE.lock();
    if queue.waiting.len() < MOST_WAITING {
        queue.waiting.insert(name, job);
    }
    if !queue.has_thread {
        queue.has_thread = std::thread::Builder::new().name("upkeep".into()).spawn(work).is_ok();
    }
}

/// Ends when nothing waits, so an idle server has nothing to wake for.
fn work() {
    let mut pause = LEAST_PAUSE;
    loop {
        std::thread::sleep(pause);
        let jobs = {
            let mut queue = QUEUE.lock();
            queue.has_thread = !queue.waiting.is_empty();
            std::mem::take(&mut queue.waiting)
        };
        if jobs.is_empty() {
            return;
        }
        let started = Instant::now();
        jobs.into_values().for_each(with_lean_heap);
        pause = (started.elapsed() * PAUSE_FACTOR).clamp(LEAST_PAUSE, LONGEST_PAUSE);
    }
}
