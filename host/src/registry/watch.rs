//! Live loading. Polling a few stamps works for links, network folders and a folder that does not
//! exist yet, and shows when a copy has finished.

use super::Catalog;
use super::loader::Loader;
use super::plugin_files::plugin_files;
use crate::config::Locations;
use crate::family::{Change, Changed};
use crate::paths::Stamp;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, broadcast, watch};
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

pub async fn keep_loading(
    mut loader: Loader,
    publish: watch::Sender<Arc<Catalog>>,
    look_now: Arc<Notify>,
) {
    let (at, changes) = (loader.config.locations.clone(), loader.host.services.changes.clone());
    let hosting = loader.servers.hosting.clone();
    let has_stale_pins = || publish.borrow().has_stale_pins();
    let mut claims = changes.subscribe();
    let mut seen = stamps(&at);
    let mut poll = tokio::time::interval_at(Instant::now() + POLL, POLL);
    poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut due: Option<Instant> = None;
    loop {
        let publishes_now = tokio::select! {
            () = loader.finish_task(), if loader.is_busy() => {
                due.get_or_insert_with(|| Instant::now() + PUBLISH_EVERY);
                !loader.is_busy()
            }
            () = async { tokio::time::sleep_until(due.unwrap_or_else(Instant::now)).await }, if due.is_some() => true,
            _ = poll.tick() => reload_if_changed(&mut loader, &mut seen).await || has_stale_pins(),
            () = look_now.notified() => reload_if_changed(&mut loader, &mut seen).await || has_stale_pins(),
            () = hosting.relisted.notified() => true,
            Ok(claim) = claims.recv() => {
                follow_claim(claim, &mut loader, &changes);
                false
            }
        };
        if publishes_now {
            due = None;
            let was_complete = publish.borrow().is_complete;
            let mut catalog = loader.catalog();
            catalog.is_complete = was_complete || !loader.is_busy();
            // Whoever waits for the first complete catalog reports its complaints.
            let complaints = swap(&publish, catalog, &changes).into_iter().filter(|_| was_complete);
            complaints.for_each(|complaint| tracing::warn!("{complaint}"));
        }
    }
}

/// True if a file has changed, and then stayed the same for a moment.
async fn reload_if_changed(loader: &mut Loader, seen: &mut Vec<Option<Stamp>>) -> bool {
    let now = stamps(&loader.config.locations);
    if now == *seen && !loader.has_stale_config() {
        return false;
    }
    let config = Stamp::of(&loader.config.locations.config);
    tokio::time::sleep(SETTLE).await;
    let plugins_have_settled = now == stamps(&loader.config.locations);
    // A plugin that is still being copied must not hold up a change to the grants.
    let config_has_settled = config == Stamp::of(&loader.config.locations.config);
    if !config_has_settled || !plugins_have_settled && !loader.has_stale_config() {
        return false;
    }
    loader.reload_config();
    if plugins_have_settled {
        *seen = now;
        loader.start_loads();
    }
    true
}

/// A dynamic plugin is asked again. The claim of any other is passed on as it is.
fn follow_claim(claim: Change, loader: &mut Loader, changes: &broadcast::Sender<Change>) {
    let what = match claim.what {
        Changed::ToolsClaimed => Changed::Tools,
        Changed::PromptsClaimed => Changed::Prompts,
        _ => return,
    };
    if !loader.start_describing(claim.family.as_deref().unwrap_or_default()) {
        let _ = changes.send(Change { what, ..claim });
    }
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
        (Changed::Tools, !same_tools || families(&old, false) != families(&new, false)),
        (Changed::Prompts, !same_prompts),
        (Changed::Resources, families(&old, true) != families(&new, true)),
    ];
    for (what, _) in differences.into_iter().filter(|(_, differs)| *differs) {
        let _ = changes.send(Change { family: None, what });
    }
    let known = old.complaints();
    new.complaints().into_iter().filter(|complaint| !known.contains(complaint)).collect()
}
