//! One server under one version of its config: its pin, and a process for each caller that uses it.

use super::Hosting;
use super::fault::Fault;
use super::launch::Launch;
use super::listing::{Listing, fetch_resources};
use super::pin::Pin;
use super::running::Running;
use super::seat::Seat;
use super::settings::Settings;
use super::subscriptions::Subscriptions;
use crate::auth::Caller;
use crate::blocking::blocking;
use crate::family::Changed;
use crate::grants::Grants;
use crate::journal::Recording;
use crate::paths::Stamp;
use parking_lot::Mutex;
use rmcp::model::Resource;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub const LIST_TIMEOUT: Duration = Duration::from_secs(5);
/// Between two listings, so that a server which announces changes without end costs little.
const RELIST_PAUSE: Duration = Duration::from_millis(200);
const IDLE_CHECKS: u32 = 10;
const MOST_KEPT_RESOURCES: usize = 500;

pub struct Server {
    pub settings: Settings,
    pub grants: Arc<Grants>,
    hosting: Arc<Hosting>,
    pin: Mutex<Arc<Pin>>,
    /// By the caller, and by whether it may only read.
    seats: Mutex<HashMap<(String, bool), Arc<Seat>>>,
    subscriptions: Arc<Subscriptions>,
}

impl Server {
    /// It starts nothing. It takes over the subscriptions of the version that it `replaces`.
    pub fn new(
        hosting: Arc<Hosting>,
        settings: Settings,
        grants: Grants,
        replaces: Option<&Self>,
    ) -> Arc<Self> {
        let grants = Arc::new(grants);
        if let Some(old) = replaces {
            for running in old.seats.lock().values().filter_map(|seat| seat.running()) {
                running.connection.process.rebind(&grants);
            }
        }
        Arc::new(Self {
            pin: Mutex::new(Arc::new(Pin::read(&settings))),
            settings,
            grants,
            hosting,
            seats: Mutex::default(),
            subscriptions: replaces.map(|old| old.subscriptions.clone()).unwrap_or_default(),
        })
    }

    pub fn pin(&self) -> Arc<Pin> {
        self.pin.lock().clone()
    }

    /// Follows `server approve`. A process that offers anything else is older than what was approved.
    pub fn take_up_approval(&self) {
        if self.pin().stamp == Stamp::of(&self.settings.files.approved) {
            return;
        }
        let pin = Arc::new(Pin::read(&self.settings));
        let is_outdated = |running: &Arc<Running>| {
            running.listing.lock().definitions.iter().any(|definition| !pin.approves(definition))
        };
        for seat in self.seats.lock().values() {
            seat.release_if(is_outdated);
        }
        *self.pin.lock() = pin;
    }

    /// Each process stops once its calls have ended.
    pub fn retire(&self) {
        self.seats.lock().clear();
    }

    /// Starts a process only to ask what it offers.
    pub async fn list(&self) -> Result<(Listing, Vec<Resource>), Fault> {
        let started = self.launch(&Caller::local(), self.settings.is_read_only).start().await?;
        let mut resources = Vec::new();
        if started.listing.has_resources {
            let listed = tokio::time::timeout(LIST_TIMEOUT, fetch_resources(&started.connection));
            resources = listed.await.ok().and_then(Result::ok).unwrap_or_default();
            resources.truncate(MOST_KEPT_RESOURCES);
        }
        started.connection.process.death(0).await;
        Ok((started.listing, resources))
    }

    /// Lists a server that is new, or whose command is.
    pub async fn survey(self: &Arc<Self>) -> Result<(), Fault> {
        match self.list().await {
            Ok((listing, resources)) => {
                self.change_pin(|pin| pin.review(listing, resources)).await;
                Ok(())
            }
            Err(fault) => {
                self.change_pin(|pin| pin.has_failed = true).await;
                Err(fault)
            }
        }
    }

    async fn note_listing(self: &Arc<Self>, listing: Arc<Listing>) {
        let pin = self.pin();
        if pin.latest != listing || !pin.is_current {
            let change = |pin: &mut Pin| {
                (pin.latest, pin.is_current, pin.has_failed) = (listing, true, false);
            };
            self.change_pin(change).await;
        }
    }

    async fn change_pin(self: &Arc<Self>, change: impl FnOnce(&mut Pin) + Send + 'static) {
        let server = self.clone();
        let save = move || {
            server.take_up_approval();
            let mut pin = Pin::clone(&server.pin());
            change(&mut pin);
            let saved = if pin.approved.is_none() && !pin.has_failed {
                pin.approve(&server.settings)
            } else {
                pin.save_seen(&server.settings)
            };
            *server.pin.lock() = Arc::new(pin);
            saved
        };
        if let Err(error) = blocking(save).await {
            tracing::warn!("the list of the server {} is not kept: {error:#}", self.settings.name);
        }
        self.hosting.relisted.notify_one();
    }

    fn launch<'a>(&'a self, caller: &'a Arc<Caller>, read_only: bool) -> Launch<'a> {
        let Self { hosting, settings, grants, .. } = self;
        Launch { hosting, settings, grants, caller, read_only, recording: None }
    }

    /// A caller who may not use its tools gets a process that can change none of the user's files.
    fn is_read_only_for(&self, caller: &Caller) -> bool {
        self.settings.is_read_only || caller.missing_scope(&self.settings.name, false).is_some()
    }

    fn seat(&self, caller: &Caller) -> Arc<Seat> {
        let key = (caller.id.clone(), self.is_read_only_for(caller));
        self.seats.lock().entry(key).or_default().clone()
    }

    pub(super) fn already_running(&self, caller: &Caller) -> Option<Arc<Running>> {
        self.seat(caller).running()
    }

    pub(super) async fn running(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        recording: Option<Arc<Recording>>,
    ) -> Result<Arc<Running>, Fault> {
        let seat = self.seat(caller);
        if let Some(running) = seat.running() {
            running.touch();
            return Ok(running);
        }
        // In a task of its own, so that a long installation outlasts a client that gives up.
        let (server, caller) = (self.clone(), caller.clone());
        let filling =
            tokio::spawn(async move { seat.fill(server.start(&seat, &caller, recording)).await });
        filling.await.unwrap_or_else(|_| Err(Fault::new(&self.settings.name, "has stopped")))
    }

    async fn start(
        self: &Arc<Self>,
        seat: &Arc<Seat>,
        caller: &Arc<Caller>,
        recording: Option<Arc<Recording>>,
    ) -> Result<Arc<Running>, Fault> {
        let started = Launch { recording, ..self.launch(caller, self.is_read_only_for(caller)) }
            .start()
            .await?;
        let lists_changed = started.lists_changed.clone();
        let running = Running::new(started);
        let listing = running.listing.lock().clone();
        if listing.has_resources {
            running.subscribe(|| self.subscriptions.of(&caller.id)).await;
            // Until now the caller has seen the list that was kept.
            running.connection.routes.announce(Changed::Resources);
        }
        self.note_listing(listing).await;

        let keeper = Keeper {
            server: Arc::downgrade(self),
            seat: Arc::downgrade(seat),
            running: Arc::downgrade(&running),
            caller: caller.clone(),
        };
        let (process, idle) = (running.connection.process.clone(), self.settings.idle);
        tokio::spawn(async move {
            tokio::select! {
                () = process.ended.cancelled() => {}
                () = keeper.caller.revoked.cancelled() => process.stop("lost its caller's token"),
                _ = keeper.follow_lists(lists_changed) => {}
                _ = keeper.stop_when_idle(idle) => {}
            }
        });
        Ok(running)
    }

    pub(super) async fn subscribe(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        uri: &str,
        end: CancellationToken,
    ) -> Result<(), Fault> {
        self.subscriptions.add(&caller.id, uri, end.clone());
        let (server, subscriber) = (Arc::downgrade(self), caller.clone());
        tokio::spawn(async move {
            end.cancelled().await;
            let server = server.upgrade()?;
            let running = server.already_running(&subscriber)?;
            running.subscribe(|| server.subscriptions.of(&subscriber.id)).await;
            Some(())
        });
        self.running(caller, None).await?.subscribe(|| self.subscriptions.of(&caller.id)).await;
        Ok(())
    }
}

/// Looks after one process between its calls, without keeping it alive.
struct Keeper {
    server: Weak<Server>,
    seat: Weak<Seat>,
    running: Weak<Running>,
    caller: Arc<Caller>,
}

impl Keeper {
    async fn follow_lists(&self, mut changes: watch::Receiver<()>) -> Option<()> {
        loop {
            changes.changed().await.ok()?;
            let (server, running) = (self.server.upgrade()?, self.running.upgrade()?);
            let listing = tokio::time::timeout(LIST_TIMEOUT, Listing::fetch(&running.connection));
            if let Ok(Ok(listing)) = listing.await {
                let listing = Arc::new(listing);
                *running.listing.lock() = listing.clone();
                server.note_listing(listing).await;
            }
            drop((server, running));
            tokio::time::sleep(RELIST_PAUSE).await;
        }
    }

    async fn stop_when_idle(&self, limit: Duration) -> Option<()> {
        loop {
            tokio::time::sleep(limit / IDLE_CHECKS).await;
            let (server, seat) = (self.server.upgrade()?, self.seat.upgrade()?);
            let is_idle = |running: &Arc<Running>| {
                // Each call in flight holds a reference, beside the seat's.
                if Arc::strong_count(running) > 1 {
                    running.touch();
                }
                running.idle_time().is_some_and(|idle| idle >= limit)
            };
            if server.subscriptions.of(&self.caller.id).is_empty() && seat.release_if(is_idle) {
                seat.forget_failures().await;
                return Some(());
            }
        }
    }
}
