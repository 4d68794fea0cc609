//! Credentials that a program of the user's has given, kept so that it need not run for each request.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

const KEPT_FOR: Duration = Duration::from_secs(300);
/// A failure, and a value that was refused, last this long, so that retries do not each run the program.
const AT_LEAST: Duration = Duration::from_secs(2);

struct Entry<V> {
    value: Result<V, String>,
    fetched: Instant,
    lasts: Duration,
}

type Slot<V> = Arc<tokio::sync::Mutex<Option<Entry<V>>>>;

pub struct Cache<K, V>(Mutex<HashMap<K, Slot<V>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    /// Requests that come meanwhile wait for the one fetch.
    pub async fn get(
        &self,
        key: K,
        fetch: impl Future<Output = anyhow::Result<V>>,
    ) -> Result<V, String> {
        let slot = self.0.lock().entry(key).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(entry) = slot.as_ref().filter(|entry| entry.fetched.elapsed() < entry.lasts) {
            return entry.value.clone();
        }
        let value = fetch.await.map_err(|error| format!("{error:#}"));
        let lasts = if value.is_ok() { KEPT_FOR } else { AT_LEAST };
        slot.insert(Entry { value, fetched: Instant::now(), lasts }).value.clone()
    }

    pub fn expire(&self) {
        for slot in self.0.lock().values() {
            if let Ok(Some(entry)) = slot.try_lock().as_deref_mut() {
                entry.lasts = AT_LEAST;
            }
        }
    }
}
