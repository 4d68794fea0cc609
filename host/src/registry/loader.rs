//! From the config and the plugins folder to a catalog. What is broken is reported, and its last
//! good version goes on.

use super::{Catalog, builtin};
use crate::config::{Config, PluginTable, ownership, suggestion};
use crate::grants::paths::Stamp;
use crate::grants::{Granter, Grants};
use crate::native::{Processes, Shell};
use crate::sandbox::Sandbox;
use crate::wasm::{Code, Host, Plugin, Setup};
use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

const TIMEOUT: Duration = Duration::from_secs(30);
/// For a plugin that runs programs, such as git with its hooks.
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(60);
const LOADED_AT_ONCE: usize = 2;

pub struct Loader {
    pub config: Config,
    pub host: Arc<Host>,
    processes: Arc<Processes>,
    built_in: Vec<(&'static str, Arc<Code>)>,
    files: BTreeMap<String, PluginFile>,
    /// The families of the last catalog. In a clash of names, the one that is serving stays.
    serving: Vec<String>,
    config_problem: Option<String>,
    loads: JoinSet<(String, Version, Result<Code>)>,
    load_turns: Arc<Semaphore>,
}

/// A file as it is now, and its pin.
type Version = (Option<Stamp>, Option<String>);

#[derive(Default)]
struct PluginFile {
    path: PathBuf,
    tried: Option<Version>,
    problem: Option<String>,
    latest: Option<Arc<Code>>,
    /// The last version that made it into a catalog.
    good: Option<Arc<Code>>,
}

/// The `.wasm` files of a folder, by plugin name. A hidden one is somebody's temporary file.
pub fn plugin_files(folder: &Path) -> BTreeMap<String, PathBuf> {
    let named = |path: PathBuf| {
        let name = path.file_name()?.to_string_lossy().strip_suffix(".wasm")?.to_owned();
        (!name.starts_with('.')).then_some((name, path))
    };
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| named(entry.path()))
        .collect()
}

/// A name is also a TOML key and a scope.
pub fn check_plugin_name(name: &str) -> Result<()> {
    if name.is_empty()
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    {
        bail!("a plugin's name may have only letters, digits, _ and -, unlike {name:?}");
    }
    if name == "shell" {
        bail!("the name shell belongs to the native tools");
    }
    Ok(())
}

impl Loader {
    pub fn new(config: Config, host: Arc<Host>, processes: Arc<Processes>) -> Self {
        let built_in = builtin::all().map(|(name, code)| (name, Arc::new(code))).collect();
        Self {
            config,
            host,
            processes,
            built_in,
            files: BTreeMap::new(),
            serving: Vec::new(),
            config_problem: None,
            loads: JoinSet::new(),
            load_turns: Arc::new(Semaphore::new(LOADED_AT_ONCE)),
        }
    }

    /// Without any file's code, which may take long to compile.
    pub fn first_catalog(&mut self) -> Catalog {
        self.list_files();
        let (mut catalog, _) = self.built_in_catalog();
        catalog.is_complete = self.files.is_empty();
        self.serving = catalog.families.iter().map(|family| family.name().to_owned()).collect();
        catalog
    }

    pub fn reload_config(&mut self) {
        let loaded = Config::load(&self.config.flags).and_then(|config| {
            // The defaults may well grant more than the file did.
            if self.config.has_file && !config.has_file {
                bail!("{} has disappeared", config.locations.config.display());
            }
            Ok(config)
        });
        self.config_problem = None;
        match loaded {
            Ok(config) => {
                if config.file.server != self.config.file.server
                    || config.file.auth != self.config.file.auth
                {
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
        let mut known = std::mem::take(&mut self.files);
        for (name, path) in plugin_files(&self.config.locations.plugins) {
            let file = known.remove(&name).unwrap_or_else(|| {
                // A built-in that is serving is the last good version of its replacement.
                let replaced = self
                    .built_in
                    .iter()
                    .find(|(own, _)| *own == name && self.serving.contains(&name));
                PluginFile { good: replaced.map(|(_, code)| code.clone()), ..PluginFile::default() }
            });
            self.files.insert(name, PluginFile { path, ..file });
        }
    }

    fn table(&self, name: &str) -> PluginTable {
        self.config.file.plugins.get(name).cloned().unwrap_or_default()
    }

    /// Starts compiling what is new or has changed. What failed may now work, by its folder's mode.
    pub fn start_loads(&mut self) {
        self.list_files();
        for (name, file) in &mut self.files {
            let table = self.config.file.plugins.get(name).cloned().unwrap_or_default();
            let version = (Stamp::of(&file.path), table.sha256);
            if !table.enabled || file.tried.as_ref() == Some(&version) && file.problem.is_none() {
                continue;
            }
            (file.tried, file.problem) = (Some(version.clone()), None);
            let (name, path, host, turns) =
                (name.clone(), file.path.clone(), self.host.clone(), self.load_turns.clone());
            self.loads.spawn(async move {
                let _turn = turns.acquire().await;
                let code =
                    match check_plugin_name(&name).and_then(|()| ownership::refuse_shared(&path)) {
                        Ok(()) => Code::from_file(&path, version.1.as_deref(), &host).await,
                        Err(error) => Err(error),
                    };
                (name, version, code)
            });
        }
    }

    pub fn is_loading(&self) -> bool {
        !self.loads.is_empty()
    }

    /// Takes in one finished load. Dropping this future loses nothing.
    pub async fn finish_load(&mut self) {
        let Some(Ok((name, version, code))) = self.loads.join_next().await else { return };
        if let Some(file) = self.files.get_mut(&name).filter(|file| file.tried == Some(version)) {
            file.problem = code.as_ref().err().map(|error| format!("{error:#}"));
            file.latest = code.ok().map(Arc::new);
        }
    }

    fn plugin(
        &self,
        name: &str,
        code: &Arc<Code>,
        table: &PluginTable,
        grants: Arc<Grants>,
    ) -> Result<Plugin> {
        code.check_pin(table.sha256.as_deref())?;
        let default_timeout = if grants.programs.is_empty() { TIMEOUT } else { PROGRAM_TIMEOUT };
        let setup = Setup {
            name: name.to_owned(),
            sandbox: Sandbox::for_plugin(
                grants.clone(),
                &self.config.locations,
                !self.config.file.shell.sandbox,
            ),
            grants,
            memory: table.memory,
            timeout: table.timeout.unwrap_or(default_timeout),
            host: self.host.clone(),
        };
        Ok(Plugin::new(code.clone(), setup))
    }

    /// The built-ins that no file replaces, and the shell; also the grants of the files' plugins.
    fn built_in_catalog(&self) -> (Catalog, BTreeMap<String, Arc<Grants>>) {
        let paths: Vec<_> = self.files.values().map(|file| file.path.clone()).collect();
        let mut granter = Granter::new(&self.config, &paths);
        let mut catalog = Catalog::default();
        let limits = &self.host.limits;
        for (name, code) in self.built_in.iter().filter(|(name, _)| !self.files.contains_key(*name))
        {
            let table = self.table(name);
            if table.enabled {
                let plugin =
                    self.plugin(name, code, &table, Arc::new(granter.plugin(name, &table)));
                if let Err(error) = plugin.and_then(|plugin| {
                    catalog.add(Arc::new(plugin), &table.prefix, &table.ask, limits)
                }) {
                    catalog.problems.push(format!("plugin {name} is refused: {error:#}"));
                }
            }
        }
        let table = &self.config.file.shell;
        if table.enabled {
            let sandbox = Sandbox::for_shell(
                Arc::new(granter.shell()),
                &self.config.locations,
                table.network,
                table.sandbox,
            );
            if let Err(error) = catalog.add(
                Arc::new(Shell::new(
                    sandbox,
                    self.processes.clone(),
                    !self.config.file.server.read_only,
                )),
                "",
                &table.ask,
                limits,
            ) {
                catalog.problems.push(format!("the shell is refused: {error:#}"));
            }
        }
        let grants = self
            .files
            .keys()
            .map(|name| (name.clone(), Arc::new(granter.plugin(name, &self.table(name)))))
            .collect();
        catalog.warnings = granter.warnings;
        let names = || self.files.keys().map(String::as_str).chain(builtin::NAMES);
        for name in
            self.config.file.plugins.keys().filter(|name| !names().any(|known| known == *name))
        {
            let (folder, hint) =
                (self.config.locations.plugins.display(), suggestion(name, names()));
            catalog.warnings.push(format!(
                "[plugins.{name}] is unused: there is no {name}.wasm in {folder}.{hint}"
            ));
        }
        catalog.problems.extend(self.config_problem.clone());
        (catalog, grants)
    }

    pub async fn catalog(&mut self) -> Catalog {
        let (mut catalog, grants) = self.built_in_catalog();
        let mut names: Vec<_> =
            self.files.keys().filter(|name| self.table(name).enabled).cloned().collect();
        names.sort_by_key(|name| {
            (!self.serving.contains(name), !builtin::NAMES.contains(&name.as_str()))
        });
        for name in names {
            let (table, file) = (self.table(&name), &self.files[&name]);
            let mut problem = file.problem.clone();
            let mut good = None;
            // A dynamic plugin that lists a bad tool keeps its fixed ones, which can undo that.
            let versions = [&file.latest, &file.good].into_iter().flatten();
            for (code, is_asked) in versions.flat_map(|code| [(code, true), (code, false)]) {
                let add = async {
                    let plugin = self.plugin(&name, code, &table, grants[&name].clone())?;
                    let plugin = if is_asked { plugin.refreshed().await? } else { plugin };
                    catalog.add(Arc::new(plugin), &table.prefix, &table.ask, &self.host.limits)
                };
                match add.await {
                    Ok(()) => {
                        good = Some(code.clone());
                        break;
                    }
                    Err(error) => drop(problem.get_or_insert(format!("{error:#}"))),
                }
            }
            if let Some(problem) = problem {
                let fallback = if good.is_some() { " Its last good version goes on." } else { "" };
                catalog.problems.push(format!(
                    "plugin {name} ({}) is refused: {problem}{fallback}",
                    file.path.display()
                ));
            }
            let file = self.files.entry(name).or_default();
            file.good = good.or(file.good.take());
        }
        self.serving = catalog.families.iter().map(|family| family.name().to_owned()).collect();
        catalog
    }
}
