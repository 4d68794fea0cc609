//! The place of one caller's process, and the back-off after it has failed.

use super::fault::Fault;
use super::running::Running;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// A call waits out a back-off up to this long, and is refused during a longer one.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Seat {
    running: Mutex<Option<Arc<Running>>>,
    /// Held while a process starts.
    failures: tokio::sync::Mutex<Failures>,
}

#[derive(Default)]
struct Failures {
    in_a_row: u32,
    last: Option<(Instant, Fault)>,
}

impl Failures {
    fn add(&mut self, when: Instant, fault: Fault) {
        self.in_a_row += 1;
        self.last = Some((when, fault));
    }

    /// A single crash costs no wait.
    fn back_off(&self) -> Duration {
        match self.in_a_row.checked_sub(2) {
            Some(doublings) => (FIRST_BACK_OFF * (1 << doublings.min(16))).min(LONGEST_BACK_OFF),
            None => Duration::ZERO,
        }
    }
}

impl Seat {
    pub fn running(&self) -> Option<Arc<Running>> {
        self.running.lock().clone().filter(|running| !running.connection.process.is_stopping())
    }

    /// Gives up the process if `should_go` says so. It stops once its calls have ended.
    pub fn release_if(&self, should_go: impl FnOnce(&Arc<Running>) -> bool) -> bool {
        self.running.lock().take_if(|running| should_go(running)).is_some()
    }

    pub async fn fill(
        &self,
        start: impl Future<Output = Result<Arc<Running>, Fault>>,
    ) -> Result<Arc<Running>, Fault> {
        let asked = Instant::now();
        let mut failures = self.failures.lock().await;
        if let Some(running) = self.running() {
            return Ok(running);
        }
        let dead = self.running.lock().take();
        if let Some(dead) = dead {
            if dead.has_worked.load(Ordering::Relaxed) {
                failures.in_a_row = 0;
            }
            let process = &dead.connection.process;
            let fault = process.death(0).await;
            failures.add(process.ended_at().min(asked), fault);
        }
        if let Some((when, fault)) = &failures.last {
            // Calls that waited for one start share its failure.
            if *when > asked {
                return Err(fault.clone());
            }
            let wait = failures.back_off().saturating_sub(when.elapsed());
            if wait > LONGEST_WAIT {
                let (count, seconds) = (failures.in_a_row, wait.as_secs() + 1);
                let what = format!(
                    "has failed {count} times in a row, and can start again in {seconds} s. Last, it {}",
                    fault.what
                );
                return Err(Fault { what, ..fault.clone() });
            }
            tokio::time::sleep(wait).await;
        }
        let started = start.await;
        match &started {
            Ok(running) => *self.running.lock() = Some(running.clone()),
            Err(fault) => failures.add(Instant::now(), fault.clone()),
        }
        started
    }

    /// After a stop that was no failure.
    pub async fn forget_failures(&self) {
        *self.failures.lock().await = Failures::default();
    }
}
