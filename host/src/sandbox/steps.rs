//! Which step of the history a running command's changes belong to. They are a call's until that
//! has ended and the next call begins. From then on, each call ends one step of them.

use crate::call::{Call, next_call_id};
use crate::journal::Recording;
use crate::policy::step::{Assignment, News};
use crate::policy::wire::Order;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::sync::watch;

/// A helper answers at once, unless it is in the middle of keeping a large file.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// The commands that are running.
static RUNNING: Mutex<Vec<Steps>> = Mutex::new(Vec::new());

/// The steps of one command.
#[derive(Clone)]
pub struct Steps(Arc<Shared>);

/// Sends an order to the command's helper. False if its tree has ended.
type SendOrder = Box<dyn Fn(&Order) -> bool + Send + Sync>;

struct Shared {
    send_order: SendOrder,
    has_gate: bool,
    /// Its present step has changed something.
    has_changed: AtomicBool,
    /// The call that it works for, or did last. None if its changes are not recorded.
    owner: Mutex<Option<Arc<Recording>>>,
    /// How many orders to end a step the helper has yet to answer.
    unanswered: watch::Sender<u32>,
}

impl Steps {
    pub(super) fn new(
        send_order: SendOrder,
        has_gate: bool,
        owner: Option<Arc<Recording>>,
    ) -> Self {
        let (owner, unanswered) = (Mutex::new(owner), watch::Sender::new(0));
        let has_changed = AtomicBool::new(false);
        let steps = Self(Arc::new(Shared { send_order, has_gate, has_changed, owner, unanswered }));
        RUNNING.lock().push(steps.clone());
        steps
    }

    /// Gives to a call what the command changes until `work` is done, and what follows to steps of
    /// the command's own. Of calls that overlap, the later takes over.
    pub async fn during<T>(&self, call: &Call, work: impl Future<Output = T>) -> T {
        let Some(recording) = call.recording.as_ref().filter(|_| self.0.has_gate) else {
            return work.await;
        };
        let previous = self.0.owner.lock().replace(recording.clone());
        if previous.is_none_or(|previous| !Arc::ptr_eq(&previous, recording)) {
            self.start_step(Assignment::clone(&recording.assignment));
        }
        let result = work.await;
        let is_owner =
            self.0.owner.lock().as_ref().is_some_and(|owner| Arc::ptr_eq(owner, recording));
        // The reply must tell of all that the step has lost.
        if is_owner && self.start_background_step() {
            self.answered().await;
        }
        result
    }

    fn start_background_step(&self) -> bool {
        let Some(owner) = self.0.owner.lock().clone() else { return false };
        let mut assignment = Assignment::clone(&owner.assignment);
        (assignment.label.key, assignment.label.is_background) = (next_call_id(), true);
        self.start_step(assignment)
    }

    /// Returns whether the step that this ends has changed anything.
    fn start_step(&self, assignment: Assignment) -> bool {
        let has_changed = self.0.has_changed.swap(false, Ordering::Relaxed);
        self.0.unanswered.send_modify(|count| *count += 1);
        if !(self.0.send_order)(&Order::NextStep(Box::new(assignment))) {
            self.0.unanswered.send_replace(0);
        }
        has_changed
    }

    async fn answered(&self) {
        let mut unanswered = self.0.unanswered.subscribe();
        let _ =
            tokio::time::timeout(ANSWER_TIMEOUT, unanswered.wait_for(|count| *count == 0)).await;
    }

    pub(super) fn hear(&self, news: News) {
        let Some(owner) = self.0.owner.lock().clone() else { return };
        match news {
            News::Begun => self.0.has_changed.store(true, Ordering::Relaxed),
            News::Lost(losses) => owner.add_losses(losses),
            News::Ended { has_changed } => {
                self.0.unanswered.send_modify(|count| *count = count.saturating_sub(1));
                if has_changed {
                    owner.recorders.ended.notify_one();
                }
            }
        }
    }

    /// For when the command's tree has ended.
    pub(super) fn close(&self) {
        self.0.unanswered.send_replace(0);
        RUNNING.lock().retain(|steps| !Arc::ptr_eq(&steps.0, &self.0));
        let has_changed = self.0.has_changed.swap(false, Ordering::Relaxed);
        if let Some(owner) = self.0.owner.lock().take().filter(|_| has_changed) {
            owner.recorders.ended.notify_one();
        }
    }

    fn is_in_background(&self) -> bool {
        self.0.owner.lock().as_ref().is_some_and(|owner| owner.is_over())
    }
}

/// Ends the step of each command that works for no running call, and waits for nothing.
pub fn end_background_steps() {
    for steps in RUNNING.lock().iter() {
        if steps.0.has_changed.load(Ordering::Relaxed) && steps.is_in_background() {
            steps.start_background_step();
        }
    }
}

/// Likewise, for a reader of the history. When it returns, their steps have all that they have done.
pub async fn complete_background_steps() {
    let mut running = RUNNING.lock().clone();
    running.retain(Steps::is_in_background);
    for steps in &running {
        steps.start_background_step();
    }
    for steps in &running {
        steps.answered().await;
    }
}
