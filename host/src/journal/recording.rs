//! One call's step, as the server holds it, and the recorders that calls take turns with.

use super::{Act, Recorder, Store};
use crate::guard::Guard;
use crate::policy::step::{Assignment, Losses};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::sync::Notify;

const MOST_IDLE: usize = 4;
const MOST_UNTOLD: usize = 64;

pub struct Recorders {
    pub store: Arc<Store>,
    /// Told when a step has ended.
    pub ended: Notify,
    /// Each has its journal open, which saves the next call most of its cost.
    idle: Mutex<Vec<Recorder>>,
    /// What background processes have lost, for the next reply to their caller and session.
    untold: Mutex<VecDeque<(Arc<Assignment>, Losses)>>,
}

impl Recorders {
    pub fn new(store: Store) -> Arc<Self> {
        let (idle, untold) = Default::default();
        Arc::new(Self { store: Arc::new(store), ended: Notify::new(), idle, untold })
    }

    pub fn take_untold(&self, caller: &str, session: &str) -> Losses {
        let mut losses = Losses::default();
        self.untold.lock().retain(|(owner, lost)| {
            let is_theirs = owner.label.caller == caller && owner.label.session == session;
            if is_theirs {
                losses.merge(lost.clone());
            }
            !is_theirs
        });
        losses
    }

    /// Lets their journals be deleted. Returns whether there were any.
    pub fn close(&self) -> bool {
        !std::mem::take(&mut *self.idle.lock()).is_empty()
    }
}

pub struct Recording {
    pub assignment: Arc<Assignment>,
    pub recorders: Arc<Recorders>,
    /// Taken at the first change that the server itself makes.
    recorder: Mutex<Option<Recorder>>,
    losses: Mutex<Losses>,
    is_over: AtomicBool,
}

impl Recording {
    pub fn new(recorders: Arc<Recorders>, assignment: Assignment) -> Arc<Self> {
        let (recorder, losses, is_over) = Default::default();
        Arc::new(Self { assignment: Arc::new(assignment), recorders, recorder, losses, is_over })
    }

    /// See `Recorder::record`. `change` must not record anything itself.
    pub fn record<T, E>(
        &self,
        guard: &Guard,
        act: Act,
        change: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let mut slot = self.recorder.lock();
        let recorder = slot.get_or_insert_with(|| {
            let (guard, assignment) = (Arc::new(guard.clone()), self.assignment.clone());
            let Some(mut idle) = self.recorders.idle.lock().pop() else {
                return Recorder::new(self.recorders.store.clone(), guard, assignment);
            };
            idle.assign(guard, assignment);
            idle
        });
        recorder.record(act, change)
    }

    /// Whether its call has ended.
    pub fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    pub fn add_losses(&self, losses: Losses) {
        if self.is_over() {
            let mut untold = self.recorders.untold.lock();
            untold.push_front((self.assignment.clone(), losses));
            untold.truncate(MOST_UNTOLD);
        } else {
            self.losses.lock().merge(losses);
        }
    }

    pub fn take_losses(&self) -> Losses {
        std::mem::take(&mut *self.losses.lock())
    }

    /// Its call lasts for as long as the result is held.
    pub fn until_dropped(&self) -> impl Drop + Send {
        struct Running<'a>(&'a Recording);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.finish();
            }
        }
        Running(self)
    }

    /// What a cancelled call's work still changes is ended when this is dropped.
    fn finish(&self) {
        self.is_over.store(true, Ordering::Relaxed);
        if let Some(mut recorder) = self.recorder.try_lock().and_then(|mut slot| slot.take()) {
            let has_begun = recorder.has_begun();
            recorder.end_step();
            self.losses.lock().merge(recorder.take_losses());
            if has_begun {
                self.recorders.ended.notify_one();
            }
            let mut idle = self.recorders.idle.lock();
            if idle.len() < MOST_IDLE {
                idle.push(recorder);
            }
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.finish();
    }
}
