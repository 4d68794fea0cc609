//! The processes that have an id. Each belongs to the caller who started it.

use super::process::{GRACE, Process};
use crate::auth::Caller;
use crate::call::Call;
use crate::config::{Config, Limits};
use crate::denial::{Denial, Reason};
use crate::family::Stop;
use crate::random::short_id;
use crate::share::{Permit, Shares};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Of those that have ended, the newest are kept for their output.
const MOST_ENDED: usize = 128;
const MOST_ENDED_BYTES: usize = 32 << 20;

pub struct Processes {
    pub limits: Limits,
    background: Arc<Shares>,
    foreground: Arc<Shares>,
    table: Mutex<Table>,
    /// Ends each id where there are several hosts, so that one's `p1` is never taken for another's.
    host_mark: String,
}

#[derive(Default)]
struct Table {
    last_id: u64,
    by_id: BTreeMap<u64, Arc<Process>>,
}

impl Processes {
    pub fn new(config: &Config) -> Arc<Self> {
        let limits = config.limits();
        let needs_mark = config.is_one_of_several_hosts();
        Arc::new(Self {
            limits: limits.clone(),
            background: Shares::new(limits.processes),
            foreground: Shares::new(limits.calls),
            table: Mutex::default(),
            host_mark: if needs_mark { format!("-{:.6}", short_id()) } else { String::new() },
        })
    }

    pub fn in_foreground(&self) -> usize {
        self.foreground.held()
    }

    pub fn in_background(&self) -> usize {
        self.background.held()
    }

    /// Leave to run one more background process.
    pub(super) fn reserve(&self, caller: &Caller) -> Result<Permit, Denial> {
        let permit = self.background.try_acquire(&caller.id, "");
        permit.ok_or_else(|| Reason::TooManyProcesses(self.limits.processes).into())
    }

    /// Commands have slots of their own, so that nothing else ever waits for one to end.
    pub(super) async fn foreground_slot(&self, call: &Call) -> Permit {
        let slot = self.foreground.acquire(&call.client.caller.id, &call.client.session).await;
        call.room_for_reply().await;
        slot
    }

    pub(super) fn add(&self, process: Arc<Process>) -> String {
        let Table { last_id, by_id } = &mut *self.table.lock();
        let mut ended: Vec<_> = by_id
            .iter()
            .filter_map(|(id, old)| {
                let state = old.state.borrow();
                Some((state.ended?, *id, state.output.kept_bytes()))
            })
            .collect();
        ended.sort();
        let mut bytes = 0;
        for (newer, (_, id, size)) in ended.into_iter().rev().enumerate() {
            bytes += size;
            if newer >= MOST_ENDED || bytes > MOST_ENDED_BYTES {
                by_id.remove(&id);
            }
        }
        *last_id += 1;
        by_id.insert(*last_id, process);
        self.id(*last_id)
    }

    fn id(&self, number: u64) -> String {
        format!("p{number}{}", self.host_mark)
    }

    pub(super) fn of(&self, caller: &Caller) -> Vec<(String, Arc<Process>)> {
        let table = self.table.lock();
        let own = table.by_id.iter().filter(|(_, process)| process.caller.id == caller.id);
        own.map(|(id, process)| (self.id(*id), process.clone())).collect()
    }

    /// Another caller's process looks like none at all.
    pub(super) fn get(&self, id: &str, caller: &Caller) -> Result<Arc<Process>, Stop> {
        let Some(unmarked) = id.strip_suffix(&self.host_mark) else {
            return Err(Stop::BadArguments(format!(
                "id: {id:?} is not a process of this host; a process is reached only through the host that started it"
            )));
        };
        let number = unmarked.strip_prefix('p').and_then(|number| number.parse().ok());
        let found = number.and_then(|number| self.table.lock().by_id.get(&number).cloned());
        let unknown = || {
            Stop::BadArguments(format!("id: you have no process {id:?}; processStatus lists yours"))
        };
        found.filter(|process| process.caller.id == caller.id).ok_or_else(unknown)
    }

    /// The helpers would do this after our exit too, but a client may look right away.
    pub async fn end_all(&self) {
        let all: Vec<_> = self.table.lock().by_id.values().cloned().collect();
        all.iter().for_each(|process| process.signals.end(GRACE / 2));
        futures::future::join_all(
            all.iter().map(|process| process.wait(GRACE * 2, |state| state.ended.is_some())),
        )
        .await;
    }
}
