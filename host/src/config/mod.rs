//! The settings: flags over the environment over the config file over the defaults.

pub mod edit;
mod file;
mod flags;
mod history;
mod hosted;
mod layers;
mod locations;
mod own_secret;
pub mod ownership;
mod remembered;
mod secret;
mod server;
mod table;
mod units;

pub use file::{File, Section, check_server_name};
pub use flags::Flags;
pub use hosted::SERVER_KEYS;
pub use layers::{Layers, Source};
pub use locations::Locations;
pub use own_secret::{OwnSecret, read_secret_file, read_secret_variable, secret_line};
pub use secret::{Secret, SecretSource};
pub use server::{Limits, OAuth, Server, Tls};
pub use table::{EnvValue, KeyKind, SHELL, SandboxMode, Table, keys_of};

use crate::denial::Grantee;
use crate::environment::variable;
use crate::paths::{self, Stamp, expand, is_within};
use crate::project::Project;
use crate::rules::{ALLOWED_DIRS, DenyGlob, PROJECT};
use anyhow::{Context, Result, bail};
use layers::Layer;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone)]
pub struct Config {
    pub flags: Flags,
    pub locations: Locations,
    /// With the flags and the environment applied to `[server]`.
    pub file: File,
    /// Whether there was a file to read.
    pub has_file: bool,
    /// Of the file, from just before it was read.
    pub stamp: Option<Stamp>,
    pub stdio: bool,
    /// None is automatic.
    pub require_auth: Option<bool>,
    /// The allowed folders, absolute.
    pub allowed: Vec<PathBuf>,
    /// What named them, for `check`.
    pub allowed_by: &'static str,
    pub project: Option<Arc<Project>>,
    /// The keys in `file.projects` that apply, the main worktree's first.
    sections: Vec<String>,
    /// Around the working directory. It is found once, since a command could remove `.git` so that a
    /// reload would find a wider one.
    repository: Option<PathBuf>,
}

impl Config {
    pub fn load(flags: &Flags) -> Result<Self> {
        let config = Self::load_or_default(flags)?;
        if !config.has_file && config.locations.config_was_named {
            bail!("the config file {} does not exist", config.locations.config.display());
        }
        Ok(config)
    }

    /// For a command that would create the file.
    pub fn load_or_default(flags: &Flags) -> Result<Self> {
        let locations = Locations::find(flags)?;
        let repository = remembered::repository_around(&locations);
        Self::read(flags, locations, repository, None)
    }

    /// Reads the file again. The project stays, even if its folder has gone, unless the allowed
    /// folders have changed.
    pub fn reload(&self) -> Result<Self> {
        let config =
            Self::read(&self.flags, self.locations.clone(), self.repository.clone(), Some(self))?;
        // The defaults may well grant more than the file did.
        if self.has_file && !config.has_file {
            bail!("{} has disappeared", self.locations.config.display());
        }
        Ok(config)
    }

    fn read(
        flags: &Flags,
        locations: Locations,
        repository: Option<PathBuf>,
        previous: Option<&Self>,
    ) -> Result<Self> {
        let stamp = Stamp::of(&locations.config);
        let file = File::read(&locations.config)?;
        let mut config = Self {
            flags: flags.clone(),
            stamp,
            has_file: file.is_some(),
            file: file.unwrap_or_default(),
            stdio: flags.stdio || switch("USE_STDIO")?.unwrap_or(false),
            require_auth: switch("MCP_REQUIRE_AUTH")?,
            allowed: Vec::new(),
            allowed_by: "",
            project: None,
            sections: Vec::new(),
            locations,
            repository,
        };
        config.apply_server_flags()?;
        (config.allowed, config.allowed_by) = config.find_allowed();
        let kept = previous.filter(|previous| previous.allowed == config.allowed);
        let project = kept.and_then(|kept| kept.project.as_deref().cloned()).or_else(|| {
            Project::find(&config.locations.current, config.repository.as_deref(), &config.allowed)
        });
        if let Some(project) = project {
            config.enter(project);
        }
        Ok(config)
    }

    /// Makes `project` the one whose sections apply.
    pub fn enter(&mut self, mut project: Project) {
        self.sections = self.sections_for(&project.main);
        project.main_name = self.project_name();
        if project.is_linked_worktree() {
            self.sections.extend(self.sections_for(&project.root));
        }
        project.name = self.project_name();
        self.project = Some(Arc::new(project));
    }

    fn project_name(&self) -> Option<String> {
        self.sections().filter_map(|(_, section)| section.name.clone()).last()
    }

    fn apply_server_flags(&mut self) -> Result<()> {
        let (server, flags) = (&mut self.file.server, &self.flags);
        server.port = match (flags.port, variable("PORT").filter(|_| !self.stdio)) {
            (Some(port), _) => port,
            (None, Some(port)) => {
                port.parse().with_context(|| format!("PORT={port} is not a port"))?
            }
            (None, None) => server.port,
        };
        server.bind = flags.bind.or(server.bind);
        server.read_only |= flags.read_only;
        for path in server.tls.iter_mut().flat_map(|tls| [&mut tls.certificate, &mut tls.key]) {
            *path = self.locations.expand_in_config(path);
        }
        Ok(())
    }

    fn find_allowed(&self) -> (Vec<PathBuf>, &'static str) {
        let at = &self.locations;
        let (written, base, source) = if !self.flags.allow.is_empty() {
            (self.flags.allow.clone(), at.current.as_path(), "--allow")
        } else if let Some(list) = variable("MCP_ALLOWED_DIRS") {
            (split_folders(&list), at.current.as_path(), "MCP_ALLOWED_DIRS")
        } else if let Some(listed) = &self.file.allowed_dirs {
            (listed.clone(), at.config.parent().unwrap_or(&at.config), "allowed_dirs")
        } else {
            return (self.default_folder().into_iter().collect(), "the working directory");
        };
        // The project is not known yet, so here its name stands for the default.
        let absolute = |folder: &PathBuf| match folder.strip_prefix(PROJECT) {
            Ok(rest) => Some(self.default_folder()?.join(rest)),
            Err(_) => Some(expand(folder, &at.home, base)),
        };
        (written.iter().filter_map(absolute).collect(), source)
    }

    /// The repository around the working directory, else that directory, unless it holds the home.
    fn default_folder(&self) -> Option<PathBuf> {
        let top = self.repository.as_ref().unwrap_or(&self.locations.current);
        (!is_within(&self.locations.real_home(), top)).then(|| top.clone())
    }

    /// The keys of the sections that name a folder.
    pub fn sections_for(&self, real: &Path) -> Vec<String> {
        let allowed: Vec<_> =
            self.allowed.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        let names_it = |key: &&String| {
            let found = paths::resolve(&self.locations.expand_in_config(key.as_ref()), true);
            // A tool could put a link in another project's place, to get that project's grants.
            let is_planted =
                |link: &paths::Link| allowed.iter().any(|folder| is_within(&link.path, folder));
            found.is_ok_and(|found| found.real == real && !found.links.iter().any(is_planted))
        };
        self.file.projects.keys().filter(names_it).cloned().collect()
    }

    fn sections(&self) -> impl Iterator<Item = (&String, &Section)> {
        self.sections.iter().map(|key| (key, &self.file.projects[key]))
    }

    /// All that the config says of `shell` or of a plugin, in this project.
    pub fn family(&self, family: &str) -> Layers<'_> {
        let layer = |source, replaces, table: Option<_>| {
            table.map(|table| Layer { source, table, replaces })
        };
        let own_table = Source::Table(self.grantee(family).table());
        let general = [
            layer(Source::Default, true, file::DEFAULTS.table(family)),
            layer(own_table, true, self.file.table(family)),
        ];
        let particular = self.sections().map(|(key, section)| {
            layer(Source::Project(key.clone()), section.replace, section.table(family))
        });
        Layers(general.into_iter().chain(particular).flatten().collect())
    }

    /// The names of the plugins that have a table which applies in this project.
    pub fn configured_plugins(&self) -> impl Iterator<Item = &String> {
        let in_sections = self.sections().flat_map(|(_, section)| section.plugins.keys());
        self.file.plugins.keys().chain(in_sections)
    }

    /// The same for hosted servers. A name comes once for each of its tables.
    pub fn configured_servers(&self) -> impl Iterator<Item = &String> {
        let in_sections = self.sections().flat_map(|(_, section)| section.servers.keys());
        self.file.servers.keys().chain(in_sections)
    }

    /// The section that holds a hosted server's command, if it is one project's own server.
    pub fn section_of_server(&self, name: &str) -> Option<String> {
        match self.family(name).sourced(|table| &table.hosted.command) {
            Some((_, Source::Project(section))) => Some(section),
            _ => None,
        }
    }

    /// The patterns that bind every family.
    pub fn deny(&self) -> Vec<(&DenyGlob, Source)> {
        let mut all: Vec<_> = self.file.deny.iter().map(|glob| (glob, Source::TopLevel)).collect();
        for (key, section) in self.sections() {
            all.extend(section.deny.iter().map(|glob| (glob, Source::Project(key.clone()))));
        }
        all
    }

    /// Whether a family starts its relative paths in the project, even if it cannot reach that.
    pub fn follows_project(family: &str) -> bool {
        let write = file::DEFAULTS.table(family).and_then(|table| table.write.as_ref());
        write.is_some_and(|write| write.contains(&ALLOWED_DIRS.into()))
    }

    /// A path of a family's table, made absolute. None if it needs a project and there is none.
    pub fn expand(&self, written: &Path) -> Option<PathBuf> {
        match written.strip_prefix(PROJECT) {
            Ok(rest) => Some(self.project.as_ref()?.root.join(rest).components().collect()),
            Err(_) => Some(self.locations.expand_in_config(written)),
        }
    }

    pub fn grantee(&self, family: &str) -> Grantee {
        Grantee {
            family: family.to_owned(),
            is_server: self.configured_servers().any(|name| name == family),
            project: self.project.as_ref().map(|project| project.main.clone()),
            flags: self.locations.unusual_flags(),
        }
    }

    /// What the user may expect to be in force, but is not.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.allowed.is_empty() && self.default_folder().is_none() {
            let top = self.repository.as_ref().unwrap_or(&self.locations.current).display();
            let why = "is the home folder or above it, so no folder is granted by default";
            warnings.push(format!("{top} {why}; use --allow DIR"));
        }
        let Some(project) = &self.project else { return warnings };
        for key in self.file.projects.keys().filter(|key| !self.sections.contains(key)) {
            let named = self.locations.expand_in_config(key.as_ref()).canonicalize();
            if named.is_ok_and(|named| named == project.root || named == project.main) {
                let why =
                    "its path has a link that tools can change; name the link's target instead";
                warnings.push(format!("[projects.{key:?}] is not applied: {why}"));
            }
        }
        warnings
    }

    pub fn limits(&self) -> &Limits {
        &self.file.server.limits
    }
}

fn switch(name: &str) -> Result<Option<bool>> {
    match variable(name).map(|value| value.to_ascii_lowercase()).as_deref() {
        None => Ok(None),
        Some("1" | "true" | "yes" | "on") => Ok(Some(true)),
        Some("0" | "false" | "no" | "off") => Ok(Some(false)),
        Some(other) => bail!("{name}={other} must be 1, 0, true or false"),
    }
}

/// Splits at each colon but that of `file://`.
fn split_folders(list: &str) -> Vec<PathBuf> {
    let hidden = list.replace("file://", "\0");
    let folders = hidden.split(':').filter(|folder| !folder.is_empty());
    folders.map(|folder| folder.replace('\0', "file://").into()).collect()
}
