//! One caller's process of a server, and what it holds for that caller.

use super::connection::Connection;
use super::launch::Started;
use super::listing::Listing;
use super::parked::Parked;
use super::subscriptions::Subscribed;
use crate::call::Client;
use parking_lot::Mutex;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

const MOST_LINKS: usize = 1000;
const MOST_URI_BYTES: usize = 8000;
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Dropping it stops the process.
pub struct Running {
    pub connection: Connection,
    /// What this process offers now, which may differ from another caller's.
    pub listing: Mutex<Arc<Listing>>,
    /// The calls that wait for the client's answer to a question, by their ticket.
    pub parked: Mutex<HashMap<String, Parked>>,
    /// It has answered a call, so its end is not one of a series of crashes.
    pub has_worked: AtomicBool,
    subscribed: tokio::sync::Mutex<Subscribed>,
    /// The resources that its replies have linked to, which it need not list.
    links: Mutex<VecDeque<String>>,
    last_used: Mutex<Instant>,
    /// The sessions that have called its tools, and so may have state in it.
    sessions: Mutex<HashMap<Arc<str>, CancellationToken>>,
}

impl Running {
    pub fn new(Started { connection, listing, subscribed, .. }: Started) -> Arc<Self> {
        Arc::new(Self {
            connection,
            listing: Mutex::new(Arc::new(listing)),
            parked: Mutex::default(),
            has_worked: AtomicBool::new(false),
            subscribed: subscribed.into(),
            links: Mutex::default(),
            last_used: Mutex::new(Instant::now()),
            sessions: Mutex::default(),
        })
    }

    pub fn touch(&self) {
        *self.last_used.lock() = Instant::now();
    }

    pub fn keep_for(&self, client: &Client) {
        self.sessions.lock().insert(client.session.clone(), client.session_end.clone());
    }

    /// None while it may hold something for a live session.
    pub fn idle_time(&self) -> Option<Duration> {
        let mut sessions = self.sessions.lock();
        sessions.retain(|_, end| !end.is_cancelled());
        let holds_nothing = sessions.is_empty() && self.parked.lock().is_empty();
        holds_nothing.then(|| self.last_used.lock().elapsed())
    }

    /// `wanted` is read under the lock, so that the later of two updates is the one that stays.
    pub async fn subscribe(&self, wanted: impl FnOnce() -> BTreeSet<String>) {
        let update =
            async { self.subscribed.lock().await.update(&self.connection, wanted()).await };
        let _ = tokio::time::timeout(SUBSCRIBE_TIMEOUT, update).await;
    }

    pub fn note_link(&self, uri: &str) {
        if uri.len() > MOST_URI_BYTES || self.has_linked_to(uri) {
            return;
        }
        let mut links = self.links.lock();
        links.truncate(MOST_LINKS - 1);
        links.push_front(uri.to_owned());
    }

    pub fn has_linked_to(&self, uri: &str) -> bool {
        self.links.lock().iter().any(|link| link == uri)
    }
}
