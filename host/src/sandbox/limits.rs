//! `memory` and `tasks`, for all commands together. Each helper measures its own tree; the sum is
//! kept here, and the command that holds the most is the one to end.

use crate::denial::Reason;
use crate::grants::CommandSettings;
use crate::policy::wire::Usage;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

type EndCommand = Arc<dyn Fn(Reason) + Send + Sync>;

/// By the id of each share.
type Running = BTreeMap<u64, (Usage, EndCommand)>;

static RUNNING: Mutex<Running> = Mutex::new(BTreeMap::new());

/// One command's part of the sum, until this is dropped.
pub struct Share {
    id: u64,
    limits: CommandSettings,
    end: EndCommand,
}

impl Share {
    pub fn new(limits: CommandSettings, end: EndCommand) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self { id: COUNT.fetch_add(1, Ordering::Relaxed), limits, end }
    }

    pub fn update(&self, usage: Usage) {
        let mut running = RUNNING.lock();
        running.insert(self.id, (usage, self.end.clone()));
        let CommandSettings { memory, tasks, .. } = self.limits;
        end_largest_over(&mut running, |usage| usage.memory, memory, Reason::OverMemory);
        end_largest_over(&mut running, |usage| usage.tasks, tasks, Reason::OverTasks);
    }
}

fn end_largest_over(
    running: &mut Running,
    amount: fn(&Usage) -> u64,
    limit: u64,
    reason: fn(u64) -> Reason,
) {
    let total: u64 = running.values().map(|(usage, _)| amount(usage)).sum();
    if total <= limit {
        return;
    }
    let largest = running.iter().max_by_key(|(_, (usage, _))| amount(usage)).map(|(id, _)| *id);
    // It counts no longer, so that no second command is ended for the same excess.
    if let Some((_, end)) = largest.and_then(|id| running.remove(&id)) {
        end(reason(limit));
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        RUNNING.lock().remove(&self.id);
    }
}
