//! Giving memory back once calls have stopped coming. A run of calls reuses it, and saves its faults.

use crate::blocking::blocking;
use crate::platform::release_free_pages;
use futures::FutureExt;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;

const QUIET: Duration = Duration::from_millis(200);

pub async fn release_memory_when_quiet(call_ended: Arc<Notify>) {
    loop {
        call_ended.notified().await;
        loop {
            tokio::time::sleep(QUIET).await;
            if call_ended.notified().now_or_never().is_none() {
                break;
            }
        }
        blocking(release_free_pages).await;
    }
}
