//! Clients' subscriptions to a server's resources. They outlast its processes.

use super::connection::{Connection, Pending};
use parking_lot::Mutex;
use serde_json::json;
use std::collections::BTreeSet;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Subscriptions(Mutex<Vec<Subscription>>);

struct Subscription {
    caller: String,
    uri: String,
    end: CancellationToken,
}

impl Subscriptions {
    pub fn add(&self, caller: &str, uri: &str, end: CancellationToken) {
        self.0.lock().push(Subscription { caller: caller.to_owned(), uri: uri.to_owned(), end });
    }

    pub fn of(&self, caller: &str) -> BTreeSet<String> {
        let mut all = self.0.lock();
        all.retain(|one| !one.end.is_cancelled());
        all.iter().filter(|one| one.caller == caller).map(|one| one.uri.clone()).collect()
    }
}

/// What one process has been asked to report.
#[derive(Default)]
pub struct Subscribed {
    uris: BTreeSet<String>,
    /// A stateless server reports only while this request is open, its lists' changes included.
    listening: Option<Pending>,
}

impl Subscribed {
    /// A server that refuses a subscription merely sends no updates.
    pub async fn update(&mut self, connection: &Connection, wanted: BTreeSet<String>) {
        if !connection.is_stateless {
            for uri in wanted.difference(&self.uris) {
                let _ = connection.request("resources/subscribe", json!({"uri": uri})).await;
            }
            for uri in self.uris.difference(&wanted) {
                let _ = connection.request("resources/unsubscribe", json!({"uri": uri})).await;
            }
        } else if self.listening.is_none() || wanted != self.uris {
            let params = json!({"notifications": {
                "toolsListChanged": true,
                "promptsListChanged": true,
                "resourcesListChanged": true,
                "resourceSubscriptions": wanted,
            }});
            self.listening = connection.send("subscriptions/listen", params, None, None).await.ok();
        }
        self.uris = wanted;
    }
}
