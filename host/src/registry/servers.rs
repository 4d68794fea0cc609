//! The hosted servers across reloads. One whose list is kept costs a read of that list; only one
//! that is new is started, in the background, to ask for it.

use super::Catalog;
use crate::config::{Config, Layers};
use crate::grants::Granter;
use crate::hosted::{Hosted, Hosting, Pin, Server, ServerFiles, Settings};
use crate::paths::Stamp;
use crate::suggest::suggestion;
use anyhow::{Result, bail};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, OnceLock};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

pub struct Servers {
    pub hosting: Arc<Hosting>,
    slots: BTreeMap<String, Slot>,
    reserved_names: HashSet<String>,
}

struct Slot {
    server: Arc<Server>,
    survey: Option<Survey>,
}

struct Survey {
    /// None if it has failed before, so that no client should wait for it again.
    awaited_since: Option<Instant>,
    outcome: Arc<OnceLock<Result<(), String>>>,
    _task: AbortOnDropHandle<()>,
}

impl Slot {
    fn new(server: Arc<Server>, hosting: Arc<Hosting>) -> Self {
        let pin = server.pin();
        if pin.is_current {
            return Self { server, survey: None };
        }
        let outcome = Arc::new(OnceLock::new());
        let (surveyed, result) = (server.clone(), outcome.clone());
        let task = tokio::spawn(async move {
            let _ = result.set(surveyed.survey().await.map_err(|fault| fault.to_string()));
            hosting.relisted.notify_one();
        });
        let awaited_since = (!pin.has_failed).then(Instant::now);
        let survey = Survey { awaited_since, outcome, _task: AbortOnDropHandle::new(task) };
        Self { server, survey: Some(survey) }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.server.retire();
    }
}

impl Servers {
    pub fn new(hosting: Arc<Hosting>, reserved_names: HashSet<String>) -> Self {
        Self { hosting, slots: BTreeMap::new(), reserved_names }
    }

    /// They come last, so that none takes a name from a built-in or a plugin.
    pub fn add_to(&mut self, catalog: &mut Catalog, config: &Config, granter: &mut Granter) {
        let mut previous = std::mem::take(&mut self.slots);
        let names: BTreeSet<_> = config.configured_servers().collect();
        if !names.is_empty() {
            let folder = ServerFiles::pins(&config.locations);
            catalog.pins = Some((Stamp::of(&folder), folder));
        }
        for name in names {
            let layers = config.family(name);
            if !layers.is_enabled() {
                continue;
            }
            let added = Settings::of(config, name).and_then(|settings| {
                let slot = self.slot_for(settings, granter, previous.remove(name));
                add(
                    self.slots.entry(name.clone()).or_insert(slot),
                    catalog,
                    &layers,
                    &self.reserved_names,
                )
            });
            if let Err(error) = added {
                catalog.problems.push(format!("the server {name} is refused: {error:#}"));
            }
        }
    }

    /// The one that is serving, with its processes, unless its grants or settings have changed.
    fn slot_for(&self, settings: Settings, granter: &mut Granter, old: Option<Slot>) -> Slot {
        let grants = settings.grants(granter);
        match old {
            Some(old) if old.server.settings == settings && *old.server.grants == grants => {
                old.server.take_up_approval();
                old
            }
            old => {
                let replaces = old.as_ref().map(|old| &*old.server);
                let server = Server::new(self.hosting.clone(), settings, grants, replaces);
                Slot::new(server, self.hosting.clone())
            }
        }
    }
}

fn add(
    slot: &Slot,
    catalog: &mut Catalog,
    layers: &Layers,
    reserved: &HashSet<String>,
) -> Result<()> {
    // Before the pin is read, so that a survey which ends in between is still awaited.
    let survey = slot.survey.as_ref().map(|survey| (survey.outcome.get(), survey.awaited_since));
    let (pin, name) = (slot.server.pin(), &slot.server.settings.name);
    match survey {
        Some((None, awaited_since)) => {
            catalog.is_surveying = true;
            catalog.surveying_since = catalog.surveying_since.max(awaited_since);
        }
        Some((Some(Err(fault)), _)) if !pin.is_current => catalog.problems.push(fault.clone()),
        _ => {}
    }
    let Some(approved) = &pin.approved else { return Ok(()) };

    let prefix = layers.value(|table| &table.prefix).unwrap_or_default();
    let known = || pin.latest.tools().chain(approved.tools()).map(|tool| &*tool.name);
    let is_named =
        |given: &str, own: &str| given == own || given.strip_prefix(&prefix) == Some(own);
    let unknown = |key: &str, given: &str| {
        let hint = suggestion(given, known());
        format!("{key} names {given}, which is not one of its tools.{hint}")
    };
    // A slip here would silently skip the confirmation.
    for given in layers.ask() {
        if !known().any(|own| is_named(&given, own)) {
            bail!(unknown("ask", &given));
        }
    }
    let chosen = layers.list(|table| &table.hosted.tools);
    for (given, _) in chosen.iter().filter(|(given, _)| !known().any(|own| is_named(given, own))) {
        catalog.warnings.push(format!("[servers.{name}] {}", unknown("tools", given)));
    }
    let has_choice = layers.value(|table| &table.hosted.tools).is_some();
    let is_wanted = |own: &str| !has_choice || chosen.iter().any(|(given, _)| is_named(given, own));

    note_withheld(catalog, &pin, name, &prefix, is_wanted);
    let hosted = Hosted::new(slot.server.clone(), pin.clone(), is_wanted);
    catalog.add_server(Arc::new(hosted), layers, reserved);
    Ok(())
}

fn note_withheld(
    catalog: &mut Catalog,
    pin: &Pin,
    server: &str,
    prefix: &str,
    is_wanted: impl Fn(&str) -> bool,
) {
    let mut count = 0;
    for difference in pin.differences() {
        match difference.now.key() {
            ("tool", tool) if !is_wanted(tool) => continue,
            ("tool", tool) => {
                catalog.withheld.insert(format!("{prefix}{tool}"), server.to_owned());
            }
            _ => {}
        }
        count += 1;
    }
    if count > 0 {
        catalog.warnings.push(format!(
            "the server {server} has changed since it was approved, so {count} of its tools, prompts or templates are withheld. To review them, run: combined-mcp server approve {server}"
        ));
    }
}
