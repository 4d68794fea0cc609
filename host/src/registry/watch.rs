//! Live loading. Polling a few stamps works for links, network folders and a folder that does not
//! exist yet, and shows when a copy has finished.

use super::loader::{Loader, plugin_files};
use super::{Catalog, Change, What};
use crate::config::Locations;
use crate::grants::paths::Stamp;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{broadcast, watch};

const POLL: Duration = Duration::from_millis(250);
/// A file that stays the same for this long is taken to be whole.
const SETTLE: Duration = Duration::from_millis(50);

fn stamps(at: &Locations) -> Vec<Option<Stamp>> {
    let files =
        plugin_files(&at.plugins).into_values().chain([at.config.clone(), at.plugins.clone()]);
    files.map(|path| Stamp::of(&path)).collect()
}

pub async fn keep_loading(mut loader: Loader, publish: watch::Sender<Arc<Catalog>>) {
    let (at, changes) = (loader.config.locations.clone(), loader.host.changes.clone());
    let mut claims = changes.subscribe();
    let mut seen = stamps(&at);
    if !publish.borrow().is_complete {
        loader.load_files().await;
        swap(&publish, loader.catalog().await, &changes);
    }
    let mut poll = tokio::time::interval_at(tokio::time::Instant::now() + POLL, POLL);
    poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = poll.tick() => {
                let now = stamps(&at);
                if now == seen {
                    continue;
                }
                tokio::time::sleep(SETTLE).await;
                if now == stamps(&at) {
                    seen = now;
                    loader.reload_config();
                    // Grants that were taken away must not wait for a compile.
                    loader.list_files();
                    swap(&publish, loader.catalog().await, &changes).into_iter().for_each(report);
                    if loader.load_files().await {
                        swap(&publish, loader.catalog().await, &changes).into_iter().for_each(report);
                    }
                }
            }
            Ok(Change { family, what: claim @ (What::ToolsClaimed | What::PromptsClaimed) }) = claims.recv() => {
                let is_dynamic = publish.borrow().families.iter().any(|one| {
                    Some(one.name()) == family.as_deref() && one.manifest().dynamic
                });
                if is_dynamic {
                    swap(&publish, loader.catalog().await, &changes).into_iter().for_each(report);
                } else {
                    let what = if claim == What::ToolsClaimed { What::Tools } else { What::Prompts };
                    let _ = changes.send(Change { family, what });
                }
            }
        }
    }
}

fn report(complaint: String) {
    tracing::warn!("{complaint}");
}

/// Tells clients what differs, and returns the complaints that are new.
fn swap(
    publish: &watch::Sender<Arc<Catalog>>,
    new: Catalog,
    changes: &broadcast::Sender<Change>,
) -> Vec<String> {
    let new = Arc::new(new);
    let old = publish.send_replace(new.clone());
    // A plugin's new code or grants can change what its tools do, so that counts as a change too.
    let families = |catalog: &Catalog, only_resources: bool| -> Vec<_> {
        let families =
            catalog.families.iter().filter(|family| !only_resources || family.has_resources());
        families
            .map(|family| {
                (
                    family.name().to_owned(),
                    family.digest().map(str::to_owned),
                    family.grants().summary(),
                )
            })
            .collect()
    };
    let same_tools =
        old.tools.iter().map(|tool| &tool.listed).eq(new.tools.iter().map(|tool| &tool.listed));
    let same_prompts = old
        .prompts
        .iter()
        .map(|prompt| &prompt.listed)
        .eq(new.prompts.iter().map(|prompt| &prompt.listed));
    let differences = [
        (What::Tools, !same_tools || families(&old, false) != families(&new, false)),
        (What::Prompts, !same_prompts),
        (What::Resources, families(&old, true) != families(&new, true)),
    ];
    for (what, _) in differences.into_iter().filter(|(_, differs)| *differs) {
        let _ = changes.send(Change { family: None, what });
    }
    let known = old.complaints();
    new.complaints().into_iter().filter(|complaint| !known.contains(complaint)).collect()
}
