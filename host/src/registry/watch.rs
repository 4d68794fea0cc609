//! Live loading. Polling a few stamps works for links, network folders and a folder that does not
//! exist yet, and shows when a copy has finished.

use super::loader::{Loader, plugin_files};
use super::{Catalog, Change, What};
use crate::config::Locations;
use crate::grants::paths::Stamp;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{broadcast, watch};
use tokio::time::Instant;

const POLL: Duration = Duration::from_millis(250);
/// A file that stays the same for this long is taken to be whole.
const SETTLE: Duration = Duration::from_millis(50);

/// Plugins that are ready are not kept waiting longer than this for the others.
const PUBLISH_EVERY: Duration = Duration::from_secs(1);

fn stamps(at: &Locations) -> Vec<Option<Stamp>> {
    let files =
        plugin_files(&at.plugins).into_values().chain([at.config.clone(), at.plugins.clone()]);
    files.map(|path| Stamp::of(&path)).collect()
}

pub async fn keep_loading(mut loader: Loader, publish: watch::Sender<Arc<Catalog>>) {
    let (at, changes) = (loader.config.locations.clone(), loader.host.changes.clone());
    let mut claims = changes.subscribe();
    let mut seen = stamps(&at);
    loader.start_loads();
    let mut poll = tokio::time::interval_at(Instant::now() + POLL, POLL);
    poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut due = (!publish.borrow().is_complete && !loader.is_loading()).then(Instant::now);
    loop {
        let publishes_now = tokio::select! {
            () = loader.finish_load(), if loader.is_loading() => {
                due.get_or_insert_with(|| Instant::now() + PUBLISH_EVERY);
                !loader.is_loading()
            }
            () = async { tokio::time::sleep_until(due.unwrap_or_else(Instant::now)).await }, if due.is_some() => true,
            _ = poll.tick() => {
                let has_changed = has_settled_change(&at, &mut seen).await;
                if has_changed {
                    loader.reload_config();
                    loader.start_loads();
                }
                // Grants that were taken away must not wait for a compile.
                has_changed
            }
            Ok(claim) = claims.recv() => needs_describing(claim, &publish.borrow(), &changes),
        };
        if publishes_now {
            due = None;
            let was_complete = publish.borrow().is_complete;
            let mut catalog = loader.catalog().await;
            catalog.is_complete = was_complete || !loader.is_loading();
            // Whoever waits for the first complete catalog reports its complaints.
            let complaints = swap(&publish, catalog, &changes).into_iter().filter(|_| was_complete);
            complaints.for_each(|complaint| tracing::warn!("{complaint}"));
        }
    }
}

async fn has_settled_change(at: &Locations, seen: &mut Vec<Option<Stamp>>) -> bool {
    let now = stamps(at);
    if now == *seen {
        return false;
    }
    tokio::time::sleep(SETTLE).await;
    let has_settled = now == stamps(at);
    if has_settled {
        *seen = now;
    }
    has_settled
}

/// The claim of a plugin with a fixed manifest is passed on as it is.
fn needs_describing(
    Change { family, what }: Change,
    catalog: &Catalog,
    changes: &broadcast::Sender<Change>,
) -> bool {
    let what = match what {
        What::ToolsClaimed => What::Tools,
        What::PromptsClaimed => What::Prompts,
        _ => return false,
    };
    let is_dynamic = catalog
        .families
        .iter()
        .any(|one| Some(one.name()) == family.as_deref() && one.manifest().dynamic);
    if !is_dynamic {
        let _ = changes.send(Change { family, what });
    }
    is_dynamic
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
