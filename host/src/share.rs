//! Dividing a limited resource so that no caller, and no one kind of a caller's work, takes it all.
//!
//! A lane is one kind of work of one caller. A lane holds at most the limit, a caller twice the
//! limit, and all callers four times. Each may take more only while it holds less than is still
//! free around it, so the more others hold, the sooner it must stop, and a newcomer finds room.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::Notify;

const LIMITS_PER_CALLER: usize = 2;
pub const LIMITS_IN_ALL: usize = 4;

/// `T` is what the permits of one lane have in common.
pub struct Shares<T = ()> {
    limit: usize,
    usage: Mutex<Usage<T>>,
    released: Notify,
}

#[derive(Default)]
struct Usage<T> {
    held: usize,
    callers: HashMap<String, CallerUsage<T>>,
}

#[derive(Default)]
struct CallerUsage<T> {
    held: usize,
    lanes: HashMap<String, LaneUsage<T>>,
}

#[derive(Default)]
struct LaneUsage<T> {
    held: usize,
    /// Those that hold a permit or wait for one.
    members: usize,
    lane: Arc<Lane<T>>,
}

#[derive(Default)]
struct Lane<T> {
    /// Only the first in line watches for room, so a lane is served in order.
    line: tokio::sync::Mutex<()>,
    common: T,
}

pub struct Permit<T = ()> {
    shares: Arc<Shares<T>>,
    caller: String,
    lane_name: String,
    lane: Arc<Lane<T>>,
    is_granted: bool,
}

impl<T: Default> Shares<T> {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, usage: Mutex::default(), released: Notify::new() })
    }

    pub fn try_acquire(self: &Arc<Self>, caller: &str, lane: &str) -> Option<Permit<T>> {
        let mut permit = self.join(caller, lane);
        if self.grant(&mut permit) { Some(permit) } else { None }
    }

    pub async fn acquire(self: &Arc<Self>, caller: &str, lane: &str) -> Permit<T> {
        let mut permit = self.join(caller, lane);
        let lane = permit.lane.clone();
        let _first_in_line = lane.line.lock().await;
        loop {
            let released = self.released.notified();
            if self.grant(&mut permit) {
                return permit;
            }
            released.await;
        }
    }

    pub fn held(&self) -> usize {
        self.usage.lock().held
    }

    /// Resolves when no permit is held.
    pub async fn idle(&self) {
        loop {
            let released = self.released.notified();
            if self.held() == 0 {
                return;
            }
            released.await;
        }
    }

    fn join(self: &Arc<Self>, caller: &str, lane_name: &str) -> Permit<T> {
        let (caller, lane_name) = (caller.to_owned(), lane_name.to_owned());
        let mut usage = self.usage.lock();
        let lanes = &mut usage.callers.entry(caller.clone()).or_default().lanes;
        let lane = lanes.entry(lane_name.clone()).or_default();
        lane.members += 1;
        let lane = lane.lane.clone();
        Permit { shares: self.clone(), caller, lane_name, lane, is_granted: false }
    }

    fn grant(&self, permit: &mut Permit<T>) -> bool {
        let usage = &mut *self.usage.lock();
        let caller = usage.callers.get_mut(&permit.caller).expect("the permit has joined");
        let lane = caller.lanes.get_mut(&permit.lane_name).expect("the permit has joined");
        let free_for_caller = self.limit.saturating_mul(LIMITS_PER_CALLER) - caller.held;
        let free_in_all = self.limit.saturating_mul(LIMITS_IN_ALL) - usage.held;
        if lane.held >= free_for_caller || caller.held >= free_in_all {
            return false;
        }
        lane.held += 1;
        caller.held += 1;
        usage.held += 1;
        permit.is_granted = true;
        true
    }
}

impl<T> Permit<T> {
    pub fn common_to_lane(&self) -> &T {
        &self.lane.common
    }
}

impl<T> Drop for Permit<T> {
    fn drop(&mut self) {
        let usage = &mut *self.shares.usage.lock();
        let caller = usage.callers.get_mut(&self.caller).expect("the permit has joined");
        let lane = caller.lanes.get_mut(&self.lane_name).expect("the permit has joined");
        if self.is_granted {
            lane.held -= 1;
            caller.held -= 1;
            usage.held -= 1;
            self.shares.released.notify_waiters();
        }
        lane.members -= 1;
        if lane.members == 0 {
            caller.lanes.remove(&self.lane_name);
        }
        if caller.lanes.is_empty() {
            usage.callers.remove(&self.caller);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn take_all(shares: &Arc<Shares>, caller: &str, lane: &str) -> Vec<Permit> {
        std::iter::from_fn(|| shares.try_acquire(caller, lane)).take(1000).collect()
    }

    #[test]
    fn each_greedy_newcomer_gets_half_of_what_is_left() {
        let sizes = |held: [Vec<Permit>; 5]| held.map(|permits| permits.len());
        let (names, shares) = (["a", "b", "c", "d", "e"], Shares::new(64));
        assert_eq!(sizes(names.map(|lane| take_all(&shares, "a", lane))), [64, 32, 16, 8, 4]);
        assert_eq!(sizes(names.map(|caller| take_all(&shares, caller, ""))), [64, 64, 64, 32, 16]);
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn the_limits_hold_and_nothing_is_left_behind(
            steps in prop::collection::vec(("[a-f]", "[x-z]", 0..60_usize), 0..200),
        ) {
            let (shares, mut held) = (Shares::<()>::new(3), Vec::new());
            for (caller, lane, released) in steps {
                held.extend(shares.try_acquire(&caller, &lane));
                let own = held.iter().filter(|permit| permit.caller == caller);
                prop_assert!(own.clone().filter(|permit| permit.lane_name == lane).count() <= 3);
                prop_assert!(own.count() <= 6 && held.len() <= 12);
                if released < held.len() {
                    held.remove(released);
                }
            }
            held.clear();
            prop_assert!(shares.usage.lock().callers.is_empty());
        }
    }
}
