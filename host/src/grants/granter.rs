//! From the config's layers to `Grants`, with warnings about what cannot be granted.

use super::{Access, CommandSettings, Folder, Grants, OwnFiles, Setting};
use crate::config::{Config, EnvValue, Layers, SHELL, Source, Table};
use crate::environment::variable;
use crate::paths::{self, is_within};
use crate::project::folder_name;
use crate::repository::outside_git_folder;
use crate::rules::{ALLOWED_DIRS, DenySet, PROJECT, is_agent_name};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Granter<'a> {
    pub(super) config: &'a Config,
    own: Arc<OwnFiles>,
    home: PathBuf,
    /// Every folder that some tool may write.
    pub(super) tool_writable: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl Grants {
    pub(super) fn record(&mut self, key: &'static str, value: impl ToString, source: Source) {
        self.settings.push(Setting { key, value: value.to_string(), source });
    }

    /// Reads a switch, which is off unless a layer turns it on.
    pub(super) fn switch(&mut self, key: &'static str, found: Option<(bool, Source)>) -> bool {
        let Some((true, source)) = found else { return false };
        self.record(key, true, source);
        true
    }

    fn runs_programs(&self) -> bool {
        self.is_shell() || self.grantee.is_server || !self.programs.is_empty()
    }
}

impl<'a> Granter<'a> {
    pub fn new(config: &'a Config, plugin_files: &[PathBuf]) -> Self {
        let families = config.configured_plugins().chain(config.configured_servers());
        let families = families.map(String::as_str).chain([SHELL]);
        let written = families.flat_map(|family| config.family(family).list(|table| &table.write));
        let writable = written.filter_map(|(path, _)| config.expand(path));
        let tool_writable =
            writable.chain(config.allowed.clone()).filter_map(|path| path.canonicalize().ok());
        Self {
            config,
            own: Arc::new(OwnFiles::new(config, plugin_files)),
            home: config.locations.real_home(),
            tool_writable: tool_writable.collect(),
            warnings: config.warnings(),
        }
    }

    /// For `shell`, or for a plugin.
    pub fn grants(&mut self, family: &str) -> Grants {
        let (config, layers) = (self.config, self.config.family(family));
        let programs = layers.list(|table| &table.run);
        let mut grants = Grants {
            grantee: config.grantee(family),
            project: config.project.clone(),
            programs: programs.iter().filter_map(|(program, _)| self.program(program)).collect(),
            commands: CommandSettings::of(config),
            follows_project: Config::follows_project(family),
            home: self.home.clone(),
            own: self.own.clone(),
            ..Grants::default()
        };
        self.add_folders(&mut grants, &layers, Access::Write);
        self.add_folders(&mut grants, &layers, Access::Read);
        self.add_deny(&mut grants, &layers);
        self.add_network(&mut grants, &layers);
        for (program, source) in programs {
            grants.record("run", program, source);
        }
        self.add_sockets(&mut grants, &layers);
        self.add_env(&mut grants, &layers);
        grants.git_settings =
            grants.switch("git_settings", layers.sourced(|table| &table.git_settings));
        grants.store = grants.switch("store", layers.sourced(|table| &table.store));
        grants.working_directory = self.working_directory(&grants);
        if grants.follows_project {
            self.add_scratch(&mut grants);
        }
        grants
    }

    fn program(&self, written: &str) -> Option<String> {
        if !Path::new(written).starts_with(PROJECT) {
            return Some(written.to_owned());
        }
        Some(self.config.expand(written.as_ref())?.to_string_lossy().into_owned())
    }

    fn add_folders(&mut self, grants: &mut Grants, layers: &Layers, access: Access) {
        let key: fn(&Table) -> &_ = match access {
            Access::Read => |table| &table.read,
            Access::Write => |table| &table.write,
        };
        for (written, source) in layers.list(key) {
            let paths = if written == Path::new(ALLOWED_DIRS) {
                self.allowed_folders(grants, layers, access)
            } else {
                self.config.expand(written).into_iter().collect()
            };
            for path in paths {
                self.add_folder(grants, &path, access, source.clone());
            }
        }
    }

    /// What `$ALLOWED_DIRS` stands for. An allowed folder that `read` names stays read-only.
    fn allowed_folders(&self, grants: &Grants, layers: &Layers, access: Access) -> Vec<PathBuf> {
        let real = |path: &PathBuf| path.canonicalize().ok();
        let mut folders = self.config.allowed.clone();
        if access == Access::Write {
            let read = layers.list(|table| &table.read);
            let read_only: Vec<_> =
                read.iter().filter_map(|(path, _)| real(&self.config.expand(path)?)).collect();
            folders.retain(|folder| real(folder).is_none_or(|real| !read_only.contains(&real)));
        }
        // git cannot work in a linked worktree or a submodule without its data.
        if grants.runs_programs() {
            let mut tops: Vec<_> = folders.iter().filter_map(real).collect();
            let project = self.config.project.as_ref().map(|project| project.root.clone());
            tops.extend(project.filter(|root| tops.iter().any(|top| is_within(root, top))));
            let data = tops.iter().filter_map(|top| outside_git_folder(top));
            folders.extend(data.filter(|data| !tops.iter().any(|top| is_within(data, top))));
        }
        folders
    }

    pub(super) fn add_folder(
        &mut self,
        grants: &mut Grants,
        path: &Path,
        access: Access,
        source: Source,
    ) {
        let found = match paths::resolve(path, true) {
            Ok(found) => found,
            Err(error) => return self.warn(format!("{} is not granted: {error}", path.display())),
        };
        // A tool could have made such a link, to widen a grant at the next start.
        if let Some(link) = found.link_leaving(&self.tool_writable) {
            let why = "is a link that tools can change; name its target instead";
            return self.warn(format!(
                "{} is not granted: {} {why}",
                path.display(),
                link.display()
            ));
        }
        if !found.links.is_empty() {
            grants.spellings.push(path.to_owned());
        }
        let (path, writable) = (found.real, access == Access::Write);
        if !path.exists() {
            self.warn(format!("{} does not exist; it is granted once it does", path.display()));
        }
        if grants.folders.iter().any(|folder| folder.path == path) {
            return;
        }
        grants.record(access.key(), path.display(), source);
        grants.folders.push(Folder { is_folder: path.is_dir(), path, writable });
    }

    fn add_scratch(&self, grants: &mut Grants) {
        let project = self.config.project.as_ref().map(|project| project.main.as_path());
        // A link in the folder's own place is not followed, but removed when the folder is needed.
        let path = self.config.locations.scratch().join(folder_name(project));
        if let Ok(found) = paths::resolve(&path, false) {
            grants.folders.push(Folder {
                path: found.real.clone(),
                writable: true,
                is_folder: true,
            });
            grants.scratch = Some(found.real);
        }
    }

    fn add_deny(&mut self, grants: &mut Grants, layers: &Layers) {
        let mut globs = Vec::new();
        for (glob, source) in
            [self.config.deny(), layers.restrictions(|table| &table.deny)].concat()
        {
            // With nothing to reach, a family has nothing to be denied.
            if !grants.folders.is_empty() || grants.runs_programs() {
                grants.record("deny", glob, source);
                globs.push(glob.clone());
            }
        }
        let project = self.config.project.as_ref().map(|project| project.root.as_path());
        match DenySet::new(&globs, &self.home, project) {
            Ok(set) => grants.deny = set,
            // Patterns too large to compile together must not end up denying nothing.
            Err(error) => {
                let table = grants.grantee.table();
                self.warn(format!("[{table}] has no folders: its deny patterns failed: {error}"));
                grants.folders.clear();
            }
        }
    }

    fn add_sockets(&self, grants: &mut Grants, layers: &Layers) {
        for (written, source) in layers.list(|table| &table.sockets) {
            let socket = if is_agent_name(written) {
                Some(written.clone())
            } else {
                self.config.expand(written)
            };
            if let Some(socket) = socket {
                grants.record("sockets", socket.display(), source);
                grants.sockets.push(socket);
            }
        }
    }

    fn add_env(&mut self, grants: &mut Grants, layers: &Layers) {
        for (name, (written, source)) in layers.map(|table| &table.env) {
            let value = match written {
                EnvValue::Plain(value) => value.clone(),
                EnvValue::Inherited { from_env } => {
                    let Some(value) = variable(from_env) else {
                        let table = grants.grantee.table();
                        self.warn(format!(
                            "[{table}] env.{name} is left out: {from_env} is not set"
                        ));
                        continue;
                    };
                    value
                }
            };
            grants.record("env", name, source);
            grants.env.push((name.clone(), value));
        }
    }

    fn working_directory(&self, grants: &Grants) -> Option<PathBuf> {
        let in_project = self.config.project.as_ref().map(|project| &project.start);
        if grants.follows_project && in_project.is_some() {
            return in_project.cloned();
        }
        let preferred = in_project.into_iter().chain([&self.config.locations.current]);
        let mut granted = preferred.filter(|folder| grants.folder_of(folder).is_some());
        let first = grants.folders.iter().find(|folder| folder.is_folder);
        granted.next().or(first.map(|folder| &folder.path)).cloned()
    }

    pub(super) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
