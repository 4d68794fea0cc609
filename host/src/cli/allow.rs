//! `allow`: adding a grant to the config, or taking one out.

use super::say;
use crate::config::edit::{self, default_item, item_at, server_table_path, table_at, table_path};
use crate::config::{Config, Flags, KeyKind, SERVER_KEYS, SHELL, keys_of};
use crate::denial::path_argument;
use crate::paths;
use crate::project::Project;
use crate::registry::{BUILT_IN_NAMES, plugin_files};
use crate::repository::repository_top;
use crate::rules::{ALLOWED_DIRS, PROJECT, is_agent_name};
use crate::suggest::suggestion;
use crate::text::printable;
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};
use toml_edit::{Array, DocumentMut, Item, Value};

const EXAMPLES: &str = "\
Examples:
  combined-mcp allow fs read ~/reference
  combined-mcp allow web hosts 127.0.0.1:3000
  combined-mcp allow --everywhere git sockets ssh-agent
  combined-mcp allow shell env CI=true
  combined-mcp allow --remove fs read ~/reference";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The project that gets the grant [default: this one]
    #[arg(long, value_name = "DIR", conflicts_with = "everywhere")]
    project: Option<PathBuf>,
    /// Grant it in every project
    #[arg(long)]
    everywhere: bool,
    /// Take the grant out instead
    #[arg(long)]
    remove: bool,
    /// fs, git, shell, web, memory, or the name of a plugin or a hosted server
    family: String,
    /// A key of its table, such as read, write, hosts, run, sockets or store
    key: String,
    #[arg(required = true, value_name = "VALUE")]
    values: Vec<String>,
}

/// One key of one family, in a project's section or at the top level.
struct Target<'a> {
    config: &'a Config,
    section: Option<String>,
    family: &'a str,
    is_server: bool,
    key: &'a str,
    kind: KeyKind,
}

impl Options {
    pub fn run(&self, flags: &Flags) -> Result<()> {
        if crate::platform::is_command() {
            bail!("no tool can change a grant; the user must run this in a terminal of their own");
        }
        let mut config = Config::load_or_default(flags)?;
        if let Some(folder) = &self.project {
            config.enter(self.named_project(folder, &config)?);
        }
        self.check_family(&config)?;
        let (family, key) = (&self.family, &self.key);
        let is_server = config.grantee(family).is_server;
        let kind = kind_of(family, is_server, key)?;
        let target = Target {
            section: self.section(&config)?,
            config: &config,
            family,
            is_server,
            key,
            kind,
        };
        let values = self.values.iter().map(|value| target.as_written(value));
        let values = values.collect::<Result<Vec<_>>>()?;
        if kind == KeyKind::Single && values.len() > 1 {
            bail!("{key} takes one value");
        }

        let file = &config.locations.config;
        edit::edit(file, |document| {
            for value in &values {
                if self.remove {
                    target.remove(document, value)?;
                } else {
                    target.add(document, value)?;
                }
            }
            Ok(())
        })?;
        let verb = if self.remove { "Removed" } else { "Allowed" };
        let place = match &target.section {
            Some(section) => format!("in the project {section}"),
            None => "in every project".to_owned(),
        };
        // A variable's value may be a secret.
        let shown = if kind == KeyKind::Variables { String::new() } else { values.join(" ") };
        let done = format!("{verb} {place}: {family} {key} {shown}");
        Ok(say!("{}\nSaved in {}.", printable(done.trim_end()), file.display())?)
    }

    fn named_project(&self, given: &Path, config: &Config) -> Result<Project> {
        let at = &config.locations;
        let root = paths::resolve(&paths::expand(given, &at.home, &at.current), true)?.real;
        // The grants of a project that is gone can still be removed.
        if !root.is_dir() && !self.remove {
            bail!("--project: {} is not a folder", printable(&root.to_string_lossy()));
        }
        if let Some(top) = repository_top(&root).filter(|top| *top != root) {
            tracing::warn!(
                "{root:?} lies in {top:?}; it is a project only where it is an allowed folder"
            );
        }
        Ok(Project::at(&root, &root))
    }

    fn check_family(&self, config: &Config) -> Result<()> {
        let files = plugin_files(&config.locations.plugins);
        let mut known: Vec<&str> = BUILT_IN_NAMES.into_iter().chain([SHELL]).collect();
        for name in
            files.keys().chain(config.configured_plugins()).chain(config.configured_servers())
        {
            if !known.contains(&name.as_str()) {
                known.push(name);
            }
        }
        if !known.contains(&self.family.as_str()) {
            let hint = suggestion(&self.family, known.iter().copied());
            bail!(
                "there is no family {:?}.{hint} The families are: {}",
                self.family,
                known.join(", ")
            );
        }
        Ok(())
    }

    /// The key of the section to change; None for the top level.
    fn section(&self, config: &Config) -> Result<Option<String>> {
        if self.everywhere {
            return Ok(None);
        }
        let project = config.project.as_ref();
        let project =
            project.context("there is no project here; give --project DIR or --everywhere")?;
        // A worktree's grants go to its project, unless it has a section of its own.
        let existing = [&project.root, &project.main].map(|root| config.sections_for(root));
        Ok(existing.concat().into_iter().next().or_else(|| Some(path_argument(&project.main))))
    }
}

fn kind_of(family: &str, is_server: bool, key: &str) -> Result<KeyKind> {
    let keys = if is_server { SERVER_KEYS.to_vec() } else { keys_of(family).collect() };
    if let Some((_, kind)) = keys.iter().find(|(name, _)| *name == key) {
        return Ok(*kind);
    }
    let names: Vec<_> = keys.iter().map(|(name, _)| *name).collect();
    let hint = suggestion(key, names.iter().copied());
    bail!("{family} has no key {key:?}.{hint} Its keys are: {}", names.join(", "))
}

impl Target<'_> {
    fn path(&self) -> Vec<&str> {
        self.path_in(self.section.as_deref())
    }

    fn path_in<'s>(&'s self, section: Option<&'s str>) -> Vec<&'s str> {
        if self.is_server {
            server_table_path(section, self.family)
        } else {
            table_path(section, self.family)
        }
    }

    /// A value as the config must hold it. There, a relative path would start somewhere else.
    fn as_written(&self, value: &str) -> Result<String> {
        if value.is_empty() {
            bail!("a value of {} is empty", self.key);
        }
        let (path, at) = (Path::new(value), &self.config.locations);
        let is_symbolic = [PROJECT, ALLOWED_DIRS, "~"].iter().any(|start| path.starts_with(start))
            || self.key == "sockets" && is_agent_name(path);
        if self.kind != KeyKind::Paths || is_symbolic {
            return Ok(value.to_owned());
        }
        let absolute: PathBuf = paths::expand(path, &at.home, &at.current).components().collect();
        if absolute.iter().any(|part| part == "..") {
            return Ok(path_argument(&paths::resolve(&absolute, true)?.real));
        }
        Ok(path_argument(&absolute))
    }

    fn is_same(&self, item: &Value, value: &str) -> bool {
        let Some(item) = item.as_str() else { return false };
        // `$PROJECT` means another folder in each project, so it equals only itself.
        let expand = |written: &str| self.config.locations.expand_in_config(written.as_ref());
        item == value || self.kind == KeyKind::Paths && expand(item) == expand(value)
    }

    /// What holds while the table does not set the list, and would be lost by setting it.
    fn inherited(&self, document: &DocumentMut) -> Array {
        let default = default_item(self.family, self.key);
        let inherited = match &self.section {
            None => default,
            Some(section) => {
                let replaces = item_at(document, &["projects", section, "replace"]);
                if replaces.and_then(Item::as_bool) != Some(true) {
                    return Array::new();
                }
                let general = item_at(document, &self.path_in(None));
                general.and_then(|table| table.get(self.key)).cloned().or(default)
            }
        };
        let items = inherited.iter().filter_map(Item::as_array).flatten();
        items.filter_map(Value::as_str).collect()
    }

    fn list<'d>(&self, document: &'d mut DocumentMut) -> Result<&'d mut Array> {
        let inherited = self.inherited(document);
        let list = table_at(document, &self.path())?.entry(self.key).or_insert(inherited.into());
        list.as_array_mut().with_context(|| format!("{} is not a list", self.key))
    }

    fn add(&self, document: &mut DocumentMut, value: &str) -> Result<()> {
        match self.kind {
            KeyKind::Paths | KeyKind::List => {
                let list = self.list(document)?;
                if !list.iter().any(|item| self.is_same(item, value)) {
                    edit::push_item(list, value);
                }
            }
            KeyKind::Single => {
                let parsed = value.parse().ok().filter(|value: &Value| !value.is_str());
                let table = table_at(document, &self.path())?;
                edit::set_value(table, self.key, parsed.unwrap_or_else(|| value.into()));
            }
            KeyKind::Variables => {
                let (name, value) = match value.split_once('=') {
                    Some((name, value)) => (name, value.into()),
                    None => (value, Value::from_iter([("from_env", value)])),
                };
                let table = table_at(document, &[self.path(), vec![self.key]].concat())?;
                edit::set_value(table, name, value);
            }
        }
        Ok(())
    }

    fn remove(&self, document: &mut DocumentMut, value: &str) -> Result<()> {
        let mut path = self.path();
        let was_there = match self.kind {
            KeyKind::Paths | KeyKind::List => self.remove_from_list(document, value)?,
            KeyKind::Single => {
                let table = table_at(document, &path)?;
                let is_it = |old: &Value| {
                    old.clone().decorated("", "").to_string().trim_matches('"') == value
                };
                table.get(self.key).and_then(Item::as_value).is_some_and(is_it)
                    && table.remove(self.key).is_some()
            }
            KeyKind::Variables => {
                path.push(self.key);
                let name = value.split_once('=').map_or(value, |(name, _)| name);
                table_at(document, &path)?.remove(name).is_some()
            }
        };
        if !was_there {
            let place = if self.section.is_some() {
                "this project's section"
            } else {
                "the config's top level"
            };
            bail!(
                "{place} has no {} {} {value:?}; `combined-mcp check` shows where each grant comes from",
                self.family,
                self.key
            );
        }
        edit::remove_if_empty(document, &path);
        Ok(())
    }

    fn remove_from_list(&self, document: &mut DocumentMut, value: &str) -> Result<bool> {
        let inherited = self.inherited(document);
        let list = self.list(document)?;
        let Some(index) = list.iter().position(|item| self.is_same(item, value)) else {
            return Ok(false);
        };
        edit::remove_item(list, index);
        let says_nothing = list.iter().map(Value::as_str).eq(inherited.iter().map(Value::as_str));
        let table = table_at(document, &self.path())?;
        if says_nothing && !edit::has_comment(table, self.key) {
            table.remove(self.key);
        }
        Ok(true)
    }
}
