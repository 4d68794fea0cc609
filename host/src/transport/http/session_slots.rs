//! The limit on open sessions, of both kinds. One caller may fill it while no other needs room.

use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

pub struct SessionSlots {
    limit: usize,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// Each caller's sessions, by number, with what ends them.
    by_caller: HashMap<String, BTreeMap<u64, CancellationToken>>,
    total: usize,
    last_number: u64,
}

pub struct SessionSlot {
    slots: Arc<SessionSlots>,
    caller: String,
    number: u64,
    /// Cancelled when the slot has gone to another caller.
    pub ended: CancellationToken,
}

impl SessionSlots {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, held: Mutex::default() })
    }

    pub fn in_use(&self) -> usize {
        self.held.lock().total
    }

    pub fn is_full(&self) -> bool {
        self.in_use() >= self.limit
    }

    /// At the limit, the caller that holds the most loses its newest session to one that holds fewer.
    pub fn take(self: &Arc<Self>, caller: &str, ended: CancellationToken) -> Option<SessionSlot> {
        let held = &mut *self.held.lock();
        if held.total >= self.limit {
            let own = held.by_caller.get(caller).map_or(0, BTreeMap::len);
            let most = held.by_caller.values_mut().max_by_key(|sessions| sessions.len());
            let most = most.filter(|sessions| sessions.len() > own + 1)?;
            let (_, newest) = most.pop_last()?;
            newest.cancel();
            held.total -= 1;
        }
        held.total += 1;
        held.last_number += 1;
        let (caller, number) = (caller.to_owned(), held.last_number);
        held.by_caller.entry(caller.clone()).or_default().insert(number, ended.clone());
        Some(SessionSlot { slots: self.clone(), caller, number, ended })
    }
}

impl Drop for SessionSlot {
    fn drop(&mut self) {
        let held = &mut *self.slots.held.lock();
        let Some(sessions) = held.by_caller.get_mut(&self.caller) else { return };
        if sessions.remove(&self.number).is_some() {
            held.total -= 1;
        }
        if sessions.is_empty() {
            held.by_caller.remove(&self.caller);
        }
    }
}
