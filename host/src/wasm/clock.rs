//! The clock that interrupts guests.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;
use wasmtime::Engine;

/// How long a guest runs before it must yield.
pub const TICK: Duration = Duration::from_millis(2);
/// The clock keeps going this long after a call, so that a run of calls never has to wake it.
const IDLE_TICKS: u32 = 250;

pub struct Clock {
    running: AtomicUsize,
    was_used: AtomicBool,
    thread: OnceLock<Thread>,
}

/// Keeps the clock ticking.
pub struct Ticking(Arc<Clock>);

impl Clock {
    pub fn start(engine: Engine) -> std::io::Result<Arc<Self>> {
        let clock = Arc::new(Self {
            running: 0.into(),
            was_used: false.into(),
            thread: Default::default(),
        });
        let shared = clock.clone();
        let handle = thread::Builder::new().name("epoch".to_owned()).spawn(move || {
            loop {
                if !shared.was_used.swap(false, Ordering::SeqCst)
                    && shared.running.load(Ordering::SeqCst) == 0
                {
                    thread::park();
                }
                for _ in 0..IDLE_TICKS {
                    thread::sleep(TICK);
                    engine.increment_epoch();
                }
            }
        })?;
        clock.thread.get_or_init(|| handle.thread().clone());
        Ok(clock)
    }

    pub fn keep_ticking(self: &Arc<Self>) -> Ticking {
        self.running.fetch_add(1, Ordering::SeqCst);
        self.was_used.store(true, Ordering::SeqCst);
        self.thread.wait().unpark();
        Ticking(self.clone())
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Ordering::SeqCst);
    }
}
