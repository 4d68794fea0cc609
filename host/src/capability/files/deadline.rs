//! Tells long work that its call was cancelled, or is about to run out of time.

use crate::capability::Context;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

pub struct Deadline {
    pub at: Instant,
    pub cancel: CancellationToken,
}

impl Deadline {
    /// Part of the time is kept back, for the plugin to word a partial result.
    pub fn of(context: &Context) -> Self {
        let at = context.started + context.timeout * 3 / 4 + *context.call.extra_time.lock();
        Self { at, cancel: context.call.cancel.clone() }
    }

    /// For work that must not stop half way.
    pub fn never() -> Self {
        Self::after(Duration::from_secs(365 * 24 * 3600))
    }

    /// For work that belongs to no call.
    pub fn after(time: Duration) -> Self {
        Self { at: Instant::now() + time, cancel: CancellationToken::new() }
    }

    pub fn has_passed(&self) -> bool {
        self.cancel.is_cancelled() || Instant::now() > self.at
    }

    pub fn check(&self) -> io::Result<()> {
        if self.has_passed() {
            return Err(io::Error::new(ErrorKind::TimedOut, "ran out of time"));
        }
        Ok(())
    }
}
