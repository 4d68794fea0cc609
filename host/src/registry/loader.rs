//! From the config and the plugins folder to a catalog. Making one never waits for a plugin: compiling
//! and describing go on in the background, so that a grant is revoked at once.

use super::names::reserved_tool_names;
use super::plugin_files::{check_plugin_name, plugin_files};
use super::servers::Servers;
use super::slot::{Slot, Version};
use super::{Catalog, builtin};
use crate::config::{Config, SHELL, ownership};
use crate::family::{Family, Manifest};
use crate::grants::{Granter, Grants};
use crate::history::{HistoryTools, Settler};
use crate::hosted::Hosting;
use crate::paths::Stamp;
use crate::sandbox::Sandbox;
use crate::shell::{self, Processes, Shell};
use crate::suggest::suggestion;
use crate::wasm::{Code, PluginHost};
use anyhow::Result;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

const LOADED_AT_ONCE: usize = 2;

pub struct Loader {
    pub config: Config,
    pub host: Arc<PluginHost>,
    processes: Arc<Processes>,
    pub settler: Option<Arc<Settler>>,
    built_in: BTreeMap<&'static str, Arc<Code>>,
    slots: BTreeMap<String, Slot>,
    shell: Option<Arc<Shell>>,
    pub servers: Servers,
    /// Of the config file when it was last read, whether or not it was valid.
    config_stamp: Option<Stamp>,
    config_problem: Option<String>,
    tasks: JoinSet<(String, Finished)>,
    load_turns: Arc<Semaphore>,
}

enum Finished {
    Load(Version, Result<Box<Code>>),
    /// With the digest of the code that was asked.
    Describe(String, Result<Arc<Manifest>, String>),
}

impl Loader {
    pub fn new(config: Config, host: Arc<PluginHost>, processes: Arc<Processes>) -> Self {
        let built_in: BTreeMap<_, _> =
            builtin::all().map(|(name, code)| (name, Arc::new(code))).collect();
        let reserved = reserved_tool_names(built_in.values().map(|code| &**code));
        Self {
            config_stamp: config.stamp,
            servers: Servers::new(Hosting::new(&config, host.services.changes.clone()), reserved),
            settler: Settler::start(&config),
            config,
            host,
            processes,
            built_in,
            slots: BTreeMap::new(),
            shell: None,
            config_problem: None,
            tasks: JoinSet::new(),
            load_turns: Arc::new(Semaphore::new(LOADED_AT_ONCE)),
        }
    }

    /// Without any file's code, which may take long to compile.
    pub fn first_catalog(&mut self) -> Catalog {
        self.start_loads();
        let mut catalog = self.catalog();
        catalog.is_complete = !self.is_busy();
        catalog
    }

    pub fn has_stale_config(&self) -> bool {
        self.config_stamp != Stamp::of(&self.config.locations.config)
    }

    pub fn reload_config(&mut self) {
        self.config_stamp = Stamp::of(&self.config.locations.config);
        self.config_problem = None;
        match self.config.reload() {
            Ok(config) => {
                let (old, new) = (&self.config.file, &config.file);
                if old.server != new.server || old.auth != new.auth {
                    tracing::warn!("changes to [server] and [auth] apply at the next start");
                }
                self.config = config;
            }
            Err(error) => {
                self.config_problem =
                    Some(format!("the last good config stays in force: {error:#}"))
            }
        }
    }

    fn list_files(&mut self) {
        let files = plugin_files(&self.config.locations.plugins);
        self.slots.retain(|name, slot| slot.file.is_none() || files.contains_key(name));
        for (name, code) in self.built_in.iter().filter(|(name, _)| !files.contains_key(**name)) {
            self.slots.entry((*name).to_owned()).or_default().latest = Some(code.clone());
        }
        for (name, path) in files {
            let slot = self.slots.entry(name).or_default();
            // A built-in that was serving stays on as the last good version of its replacement.
            if slot.file.replace(path).is_none() {
                slot.latest = None;
            }
        }
    }

    /// Starts compiling what is new or has changed. What failed may now work, by its folder's mode.
    pub fn start_loads(&mut self) {
        self.list_files();
        for (name, slot) in &mut self.slots {
            let Some(path) = slot.file.clone() else { continue };
            let layers = self.config.family(name);
            let version = (Stamp::of(&path), layers.value(|table| &table.sha256));
            let is_loaded = slot.tried.as_ref() == Some(&version) && slot.problem.is_none();
            if is_loaded || !layers.is_enabled() {
                continue;
            }
            (slot.tried, slot.problem) = (Some(version.clone()), None);
            let (name, host, turns) = (name.clone(), self.host.clone(), self.load_turns.clone());
            self.tasks.spawn(async move {
                let _turn = turns.acquire().await;
                let load = async {
                    check_plugin_name(&name)?;
                    ownership::refuse_shared(&path)?;
                    Code::from_file(&path, version.1.as_deref(), &host).await.map(Box::new)
                };
                let code = load.await;
                (name, Finished::Load(version, code))
            });
        }
    }

    /// Asks a dynamic plugin what it offers. False if the plugin's manifest is fixed.
    pub fn start_describing(&mut self, name: &str) -> bool {
        let Some(slot) = self.slots.get_mut(name) else { return false };
        slot.needs_describing = false;
        let Some(plugin) = slot.serving.clone().filter(|plugin| plugin.manifest().dynamic) else {
            return false;
        };
        let task = self.tasks.spawn(async move {
            let manifest = plugin.describe().await.map(Arc::new).map_err(|stop| stop.to_string());
            let digest = plugin.digest().unwrap_or_default().to_owned();
            (plugin.name().to_owned(), Finished::Describe(digest, manifest))
        });
        // An older answer must not land after this one, nor go on under grants that were revoked.
        if let Some(older) = slot.describing.replace(task) {
            older.abort();
        }
        true
    }

    pub fn is_busy(&self) -> bool {
        !self.tasks.is_empty()
    }

    /// Takes in one finished task. Dropping this future loses nothing.
    pub async fn finish_task(&mut self) {
        let Some(Ok((name, finished))) = self.tasks.join_next().await else { return };
        let Some(slot) = self.slots.get_mut(&name) else { return };
        match finished {
            Finished::Load(version, code) if slot.tried.as_ref() == Some(&version) => {
                slot.problem = code.as_ref().err().map(|error| format!("{error:#}"));
                slot.latest = code.ok().map(Arc::from);
            }
            Finished::Load(..) => {}
            Finished::Describe(digest, manifest) => slot.described = Some((digest, manifest)),
        }
    }

    pub fn catalog(&mut self) -> Catalog {
        let config = self.config.clone();
        let files: Vec<_> = self.slots.values().filter_map(|slot| slot.file.clone()).collect();
        let mut granter = Granter::new(&config, &files);
        let mut catalog = Catalog::new(&config, self.config_stamp, &self.host.services.limits);
        let mut built_in_tools = 0;
        for name in self.names_by_precedence() {
            let layers = config.family(&name);
            match self.slots.get_mut(&name) {
                // It would get the server's grants.
                Some(slot) if config.grantee(&name).is_server => {
                    slot.serving = None;
                    catalog
                        .problems
                        .push(format!("plugin {name} is refused: a server has that name"));
                }
                Some(slot) if layers.is_enabled() => {
                    slot.add_to(&mut catalog, granter.grants(&name), &layers, &self.host);
                    if slot.needs_describing {
                        self.start_describing(&name);
                    }
                }
                Some(slot) => slot.serving = None,
                None => {}
            }
            // The shell's tools are listed after the built-in plugins', and before all others.
            if Some(&name.as_str()) == builtin::NAMES.last() {
                self.add_shell(&mut catalog, &mut granter);
                built_in_tools = catalog.tools.len();
            }
        }
        self.servers.add_to(&mut catalog, &config, &mut granter);
        catalog.warnings.splice(..0, granter.warnings);
        catalog.warnings.extend(self.unused_tables());
        catalog.problems.extend(self.config_problem.clone());
        let history =
            |settler: &Arc<Settler>| HistoryTools::new(&config, settler, &catalog.families);
        if let Some(history) = self.settler.as_ref().and_then(history) {
            catalog.add_history(Arc::new(history), built_in_tools);
        }
        catalog
    }

    /// In a clash of tool names the built-ins win, then the plugins that are serving.
    fn names_by_precedence(&self) -> Vec<String> {
        let mut others: Vec<_> = self
            .slots
            .iter()
            .filter(|(name, _)| !builtin::NAMES.contains(&name.as_str()))
            .collect();
        others.sort_by_key(|(_, slot)| slot.serving.is_none());
        let others = others.into_iter().map(|(name, _)| name.clone());
        builtin::NAMES.into_iter().map(str::to_owned).chain(others).collect()
    }

    fn add_shell(&mut self, catalog: &mut Catalog, granter: &mut Granter) {
        if !self.config.family(SHELL).is_enabled() {
            // Its running commands make no more connections.
            self.shell.take().map(|shell| shell.sandbox().successor(Arc::default()));
            return;
        }
        let shell = self.shell_with(granter.grants(SHELL));
        if let Err(error) = catalog.add(shell, &self.config.family(SHELL)) {
            catalog.problems.push(format!("the shell is refused: {error:#}"));
        }
    }

    /// The one that is serving, with its ready helpers, unless its grants have changed.
    fn shell_with(&mut self, grants: Grants) -> Arc<Shell> {
        let settings = shell::Settings::of(&self.config);
        let old =
            self.shell.take_if(|shell| **shell.grants() != grants || shell.settings != settings);
        let new = || {
            let sandbox = match old {
                Some(old) => old.sandbox().successor(Arc::new(grants)),
                None => Sandbox::new(Arc::new(grants), &self.config.locations),
            };
            Arc::new(Shell::new(sandbox, self.processes.clone(), settings))
        };
        self.shell.get_or_insert_with(new).clone()
    }

    fn unused_tables(&self) -> impl Iterator<Item = String> {
        let unused =
            self.config.configured_plugins().filter(|name| !self.slots.contains_key(*name));
        unused.map(|name| {
            let folder = self.config.locations.plugins.display();
            let hint = suggestion(name, self.slots.keys().map(String::as_str));
            format!("[plugins.{name}] is unused: there is no {name}.wasm in {folder}.{hint}")
        })
    }
}
