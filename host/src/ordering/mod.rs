//! Calls that use the same path take turns, in the order of their arrival.
//!
//! A tool's manifest says which of its arguments are paths. A transport gives each call of such a
//! tool a place in the queue as it reads it. Once the arguments are checked, the call claims its
//! paths and waits, first for earlier calls of this server and then for other servers.

mod claims;
mod lock_file;
mod queue;

pub use queue::Place;

use crate::blocking::blocking;
use crate::family::{Family, PathArguments, Stop};
use crate::grants::FileAccess;
use claims::{Claim, Request};
use parking_lot::Mutex;
use queue::Queue;
use rmcp::model::JsonObject;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Ordering {
    queue: Arc<Queue>,
    lock_file: PathBuf,
}

/// Carries a place from the transport to the handler, in a request's extensions.
#[derive(Clone)]
pub struct Arrival(Arc<Mutex<Option<Place>>>);

impl Arrival {
    pub fn new(place: Place) -> Self {
        Self(Arc::new(Mutex::new(Some(place))))
    }

    pub fn take(&self) -> Option<Place> {
        self.0.lock().take()
    }
}

/// The right to use some paths, until it is dropped.
pub struct Turn {
    // Dropped first, so that the next call in the queue finds them free.
    _locks: Option<File>,
    _place: Place,
}

/// A call that has yet to get its turn.
pub struct Waiting {
    place: Place,
    request: Arc<Request>,
    is_remote: bool,
}

impl Waiting {
    pub fn new(
        place: Place,
        family: &dyn Family,
        declared: &PathArguments,
        arguments: &JsonObject,
    ) -> Self {
        let files = FileAccess::new(family.grants().clone(), place.is_read_only);
        let request = Arc::new(Request::new(files, declared, arguments));
        Self { place, request, is_remote: family.has_remote_folder() }
    }

    async fn on_disk<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        if self.is_remote { blocking(work).await } else { work() }
    }

    async fn claims(&self) -> Vec<Claim> {
        let request = self.request.clone();
        self.on_disk(move || request.claims()).await
    }

    /// Waits until no call of this server is in the way. An earlier call can change where a path
    /// leads, so the claims are worked out again after each wait.
    async fn reach_front(&self) -> Vec<Claim> {
        loop {
            self.place.wait_for_earlier_claims().await;
            let (request, moves) = (self.request.clone(), self.place.earlier_moves());
            let (is_settled, claims) =
                self.on_disk(move || (!request.may_be_redirected(&moves), request.claims())).await;
            match self.place.claim(&claims, is_settled) {
                Some(obstacle) => obstacle.cancelled().await,
                None => return claims,
            }
        }
    }
}

impl Ordering {
    pub fn new(lock_file: PathBuf) -> Self {
        Self { queue: Arc::default(), lock_file }
    }

    /// Until this place is used or dropped, it holds up the same client's later calls.
    pub fn join(&self, client: &str, is_read_only: bool) -> Place {
        self.queue.join(client, is_read_only)
    }

    pub async fn turn(&self, waiting: Waiting) -> Result<Turn, Stop> {
        loop {
            let finished = self.queue.finished_changes();
            let claims = waiting.reach_front().await;
            let locks = lock_file::lock(&self.lock_file, &claims).await?;
            // While the locks were taken, another call may have changed where the paths lead.
            let is_undisturbed_read = waiting.place.is_read_only
                && !locks.met_others
                && finished == self.queue.finished_changes();
            if is_undisturbed_read || waiting.claims().await == claims {
                return Ok(Turn { _locks: locks.file, _place: waiting.place });
            }
            waiting.place.withdraw_claims();
        }
    }
}
