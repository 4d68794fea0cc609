//! From the config's tables to `Grants`: the defaults, the default folder, and the warnings.

use super::own::linked_client_files;
use super::paths::{self, is_within};
use super::{Folder, Grants, HostRule, OwnFiles};
use crate::config::{Config, EnvValue, PluginTable, variable};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub struct Granter<'a> {
    config: &'a Config,
    own: Arc<OwnFiles>,
    home: PathBuf,
    allowed: Vec<PathBuf>,
    /// Every folder that some tool may write.
    tool_writable: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl<'a> Granter<'a> {
    pub fn new(config: &'a Config, plugin_files: &[PathBuf]) -> Self {
        let at = &config.locations;
        let home = at.home.canonicalize().unwrap_or_else(|_| at.home.clone());
        let mut warnings = Vec::new();
        let allowed = config.file.allowed_dirs.clone().unwrap_or_else(|| {
            // Found once: a command could remove `.git`, so that a reload would find a wider one.
            static TOP: OnceLock<PathBuf> = OnceLock::new();
            let top = TOP.get_or_init(|| repository_top(&at.current).unwrap_or(&at.current).into());
            if !is_within(&home, top) {
                return vec![top.to_owned()];
            }
            let why = "is the home folder or above it, so no folder is granted by default";
            warnings.push(format!("{} {why}; use --allow DIR", top.display()));
            Vec::new()
        });
        let stated = config
            .file
            .plugins
            .values()
            .map(|table| &table.write)
            .chain([&config.file.shell.write]);
        let writable = stated.flatten().flatten().chain(&allowed);
        let tool_writable = writable.filter_map(|path| path.canonicalize().ok()).collect();
        let own = Arc::new(OwnFiles::new(config, plugin_files));
        Self { config, own, home, allowed, tool_writable, warnings }
    }

    /// A file that replaces a built-in has the built-in's defaults.
    pub fn plugin(&mut self, name: &str, table: &PluginTable) -> Grants {
        let mut table = table.clone();
        match name {
            "fs" => drop(table.write.get_or_insert_with(|| self.default_write(&table.read))),
            "git" => {
                let mut write = self.default_write(&table.read);
                write.extend(
                    self.allowed.iter().filter_map(|folder| worktree_common_folder(folder)),
                );
                table.write.get_or_insert(write);
                table.run.get_or_insert_with(|| vec!["git".to_owned()]);
            }
            "web" => drop(table.hosts.get_or_insert_with(|| vec![HostRule::every_public()])),
            "memory" => drop(table.store.get_or_insert(true)),
            _ => {}
        }
        let runs = table.run.as_ref().is_some_and(|programs| !programs.is_empty());
        self.grants(format!("plugins.{name}"), table, runs)
    }

    pub fn shell(&mut self) -> Grants {
        let shell = self.config.file.shell.clone();
        let write = Some(shell.write.unwrap_or_else(|| self.default_write(&shell.read)));
        let table = PluginTable {
            write,
            read: shell.read,
            env: shell.env,
            sockets: shell.sockets,
            ..Default::default()
        };
        self.grants("shell".to_owned(), table, true)
    }

    fn default_write(&self, read_only: &[PathBuf]) -> Vec<PathBuf> {
        let real = |path: &PathBuf| path.canonicalize().ok();
        let is_read_only = |folder: &&PathBuf| {
            read_only.iter().any(|path| real(path).is_some() && real(path) == real(folder))
        };
        self.allowed.iter().filter(|folder| !is_read_only(folder)).cloned().collect()
    }

    fn grants(&mut self, name: String, table: PluginTable, runs_programs: bool) -> Grants {
        let mut folders: Vec<Folder> = Vec::new();
        let write = table.write.iter().flatten().map(|path| (path, true));
        for (path, writable) in write.chain(table.read.iter().map(|path| (path, false))) {
            let Some(path) = self.real_folder(path) else { continue };
            let around =
                folders.iter().find(|outer| outer.writable && is_within(&path, &outer.path));
            if around.is_some_and(|outer| outer.path != path) && !writable && runs_programs {
                let why = "stays writable for commands: the kernel cannot exempt part of a writable folder";
                self.warn(format!("[{name}] {} {why}", path.display()));
            }
            if folders.iter().all(|folder| folder.path != path) {
                folders.push(Folder { is_folder: path.is_dir(), path, writable });
            }
        }
        let deny = table.deny.map(toml::Spanned::into_inner).unwrap_or_default();
        let globs = deny.iter().flat_map(|glob| glob.globs(&self.home));
        // Patterns too large to compile together must not end up denying nothing.
        let deny_set = globset::GlobSet::new(globs).unwrap_or_else(|error| {
            self.warn(format!(
                "[{name}] has no folders, because its deny patterns failed: {error}"
            ));
            folders.clear();
            globset::GlobSet::empty()
        });
        let mut env = Vec::new();
        for (key, value) in table.env {
            match value {
                EnvValue::Plain(value) => env.push((key, value)),
                EnvValue::Inherited { from_env } => match variable(&from_env) {
                    Some(value) => env.push((key, value)),
                    None => {
                        self.warn(format!("[{name}] env.{key} is left out: {from_env} is not set"))
                    }
                },
            }
        }
        let current = &self.config.locations.current;
        let working_directory = match folders.iter().any(|folder| is_within(current, &folder.path))
        {
            true => Some(current.clone()),
            false => folders.iter().map(|folder| folder.path.clone()).find(|path| path.is_dir()),
        };
        let roots = folders.iter().filter(|folder| folder.writable);
        let linked_settings = roots.flat_map(|root| linked_client_files(&root.path)).collect();
        Grants {
            table: name,
            linked_settings,
            folders,
            deny,
            deny_set,
            hosts: table.hosts.unwrap_or_default(),
            programs: table.run.unwrap_or_default(),
            sockets: table.sockets,
            store: table.store.unwrap_or(false),
            env,
            working_directory,
            home: self.home.clone(),
            own: self.own.clone(),
        }
    }

    fn real_folder(&mut self, path: &Path) -> Option<PathBuf> {
        let Some(found) = paths::resolve(path, true).ok().filter(|found| found.real.exists())
        else {
            self.warn(format!("{} does not exist, so it is not granted", path.display()));
            return None;
        };
        // A tool could have made such a link, to widen a grant at the next start.
        let leads_out = |folder: &PathBuf, link: &Path| {
            is_within(link, folder) && !is_within(&found.real, folder)
        };
        let mut links = found.links.iter().map(|link| &link.path);
        if let Some(link) =
            links.find(|link| self.tool_writable.iter().any(|folder| leads_out(folder, link)))
        {
            let why = "is a link that tools can change; name its target instead";
            self.warn(format!("{} is not granted: {} {why}", path.display(), link.display()));
            return None;
        }
        Some(found.real)
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

/// In `sockets`, these stand for wherever the user's agent listens now.
pub fn is_agent_name(path: &Path) -> bool {
    path == Path::new("ssh-agent") || path == Path::new("gpg-agent")
}

pub fn repository_top(start: &Path) -> Option<&Path> {
    start.ancestors().find(|folder| {
        let marker = folder.join(".git");
        marker.is_file() || marker.join("HEAD").symlink_metadata().is_ok()
    })
}

/// The main repository's `.git`, if `top` is one of its linked worktrees. A tool can forge all
/// that is inside `top`, so only a pointer back from outside counts.
fn worktree_common_folder(top: &Path) -> Option<PathBuf> {
    let read = |path: &Path| fs::read_to_string(Some(path).filter(|path| path.is_file())?).ok();
    let top = top.canonicalize().ok()?;
    let marker = top.join(".git");
    let private = top.join(read(&marker)?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    let back = private.join(read(&private.join("gitdir"))?.trim()).canonicalize().ok()?;
    let common = private.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
    let is_repository = common.join("HEAD").is_file() && common.join("objects").is_dir();
    (back == marker && !private.starts_with(&top) && is_repository).then(|| common.to_owned())
}
