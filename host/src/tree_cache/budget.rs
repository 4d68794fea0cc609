//! Counting the memory that the cache holds.

use std::sync::atomic::{AtomicUsize, Ordering};

/// What the allocator and the cache's tables add to each thing that is counted.
const OVERHEAD_BYTES: usize = 64;

static USED: AtomicUsize = AtomicUsize::new(0);

pub fn used_bytes() -> usize {
    USED.load(Ordering::Relaxed)
}

/// Counts for as long as it lives.
#[derive(Default)]
pub struct Charge(usize);

impl Charge {
    pub fn of(bytes: usize) -> Self {
        let bytes = bytes + OVERHEAD_BYTES;
        USED.fetch_add(bytes, Ordering::Relaxed);
        Self(bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        USED.fetch_sub(self.0, Ordering::Relaxed);
    }
}
