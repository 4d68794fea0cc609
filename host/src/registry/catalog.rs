//! One consistent view of the families, with their tools and prompts under the names clients see.

use super::Tool;
use crate::config::{Config, Layers, Limits};
use crate::family::Family;
use crate::grants::Grants;
use crate::history::HistoryTools;
use crate::paths::{Stamp, is_within};
use crate::project::Project;
use crate::suggest::suggestion;
use crate::text::printable;
use anyhow::{Result, bail};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::time::Instant;

#[derive(Default)]
pub struct Catalog {
    pub project: Option<Arc<Project>>,
    /// Of the config file that it was made from.
    pub config_stamp: Option<Stamp>,
    /// The default `maxBytes`, which the schemas state.
    reply_bytes: usize,
    pub families: Vec<Arc<dyn Family>>,
    /// Not among the families, since it has no grants, scope or table of its own.
    pub history: Option<Arc<HistoryTools>>,
    pub tools: Vec<Arc<Tool>>,
    pub prompts: Vec<Prompt>,
    by_name: HashMap<String, usize>,
    /// What was refused.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    /// It has every plugin file that was there at the start.
    pub is_complete: bool,
    /// The folder of the hosted servers' pins, if there are any servers, as it was before they were read.
    pub pins: Option<(Option<Stamp>, PathBuf)>,
    /// Some hosted server is being asked for its list.
    pub is_surveying: bool,
    /// The start of the latest of those surveys that is worth waiting for.
    pub surveying_since: Option<Instant>,
    /// The hosted tools that await approval, each with its server.
    pub withheld: HashMap<String, String>,
}

#[derive(Clone)]
pub struct Prompt {
    pub family: Arc<dyn Family>,
    pub own_name: String,
    pub listed: rmcp::model::Prompt,
}

impl Catalog {
    pub fn new(config: &Config, config_stamp: Option<Stamp>, limits: &Limits) -> Self {
        let project = config.project.clone();
        Self { project, config_stamp, reply_bytes: limits.reply, ..Self::default() }
    }

    pub fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        self.by_name.get(name).map(|index| &self.tools[*index])
    }

    /// Adds all of a family or none of it.
    pub fn add(&mut self, family: Arc<dyn Family>, layers: &Layers) -> Result<()> {
        let prefix = &layers.value(|table| &table.prefix).unwrap_or_default();
        let ask = &layers.ask();
        let manifest = family.manifest();
        let clash = |kind: &str, name: &str, owner: &str| {
            anyhow::anyhow!(
                "its {kind} {name} clashes with one of {owner}; set prefix in [{}]",
                family.grants().grantee.table()
            )
        };
        let mut tools: Vec<Tool> = Vec::new();
        for definition in &manifest.tools {
            let tool = Tool::new(&family, definition, prefix, ask, self.reply_bytes)?;
            let name = &tool.listed.name;
            if let Some(other) = self.tool(name) {
                return Err(clash("tool", name, other.family.name()));
            }
            if tools.iter().any(|other| other.listed.name == *name) {
                bail!("it has two tools named {name}");
            }
            tools.push(tool);
        }
        // A slip here would silently skip the confirmation.
        if let Some(unknown) = ask.iter().find(|name| !tools.iter().any(|tool| tool.is_named(name)))
        {
            let hint = suggestion(unknown, tools.iter().map(|tool| tool.own_name.as_str()));
            bail!("ask names {unknown}, which is not one of its tools.{hint}");
        }
        let mut prompts = Vec::new();
        for prompt in &manifest.prompts {
            let mut listed = prompt.clone();
            listed.name.insert_str(0, prefix);
            if let Some(other) = self.prompts.iter().find(|other| other.listed.name == listed.name)
            {
                return Err(clash("prompt", &listed.name, other.family.name()));
            }
            prompts.push(Prompt { family: family.clone(), own_name: prompt.name.clone(), listed });
        }

        tools.into_iter().for_each(|tool| self.push(tool));
        self.prompts.append(&mut prompts);
        self.families.push(family);
        Ok(())
    }

    /// Adds what can be added of a hosted server, whose list is not the user's to mend.
    pub fn add_server(
        &mut self,
        family: Arc<dyn Family>,
        layers: &Layers,
        reserved: &HashSet<String>,
    ) {
        let prefix = &layers.value(|table| &table.prefix).unwrap_or_default();
        let (ask, server) = (&layers.ask(), family.name());
        let mut taken = Vec::new();
        for definition in &family.manifest().tools {
            match Tool::new(&family, definition, prefix, ask, self.reply_bytes) {
                Ok(Tool { listed, .. })
                    if self.tool(&listed.name).is_some() || reserved.contains(&*listed.name) =>
                {
                    taken.push(listed.name.into_owned());
                }
                Ok(tool) => self.push(tool),
                Err(error) => {
                    let error = printable(&error.to_string());
                    self.warnings
                        .push(format!("a tool of the server {server} is left out: {error:.300}"));
                }
            }
        }
        for prompt in &family.manifest().prompts {
            let mut listed = prompt.clone();
            listed.name.insert_str(0, prefix);
            if self.prompts.iter().any(|other| other.listed.name == listed.name) {
                taken.push(printable(&listed.name));
            } else {
                self.prompts.push(Prompt {
                    family: family.clone(),
                    own_name: prompt.name.clone(),
                    listed,
                });
            }
        }
        if !taken.is_empty() {
            let names = taken.join(", ");
            self.problems.push(format!(
                "the server {server} cannot offer these, since their names are taken: {names:.300}; set prefix in [servers.{server}]"
            ));
        }
        self.families.push(family);
    }

    fn push(&mut self, tool: impl Into<Arc<Tool>>) {
        let tool = tool.into();
        self.by_name.insert(tool.listed.name.to_string(), self.tools.len());
        self.tools.push(tool);
    }

    /// `server approve` has run since it was made, or a server has listed something else.
    pub fn has_stale_pins(&self) -> bool {
        self.pins.as_ref().is_some_and(|(stamp, folder)| *stamp != Stamp::of(folder))
    }

    /// This comes last, since it reaches what the families reach. Its tools are listed at `position`.
    pub fn add_history(&mut self, history: Arc<HistoryTools>, position: usize) {
        let later = self.tools.split_off(position);
        let is_taken = |name: &str| later.iter().find(|tool| tool.listed.name == name);
        for definition in &history.manifest().tools {
            let family: Arc<dyn Family> = history.clone();
            let tool = Tool::new(&family, definition, "", &[], self.reply_bytes)
                .expect("its tools are valid");
            if let Some(other) = is_taken(&tool.own_name) {
                let (name, table) = (&tool.own_name, other.family.grants().grantee.table());
                self.warnings.push(format!(
                    "the built-in {name} is hidden by another; set prefix in [{table}]"
                ));
                continue;
            }
            self.push(tool);
        }
        later.into_iter().for_each(|tool| self.push(tool));
        self.history = Some(history);
    }

    /// All that the user should hear about.
    pub fn complaints(&self) -> Vec<String> {
        [self.problems.clone(), self.warnings.clone(), self.gaps_in_deny()].concat()
    }

    /// A family's own `deny` binds it alone, which is easy to take for more.
    fn gaps_in_deny(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        let grants = self.families.iter().map(|family| family.grants());
        for own in grants.filter(|grants| !grants.deny.is_empty()) {
            let is_unbound = |other: &&Arc<dyn Family>| reaches_denied(other.grants(), own);
            let others: Vec<_> =
                self.families.iter().filter(is_unbound).map(|other| other.name()).collect();
            if !others.is_empty() {
                let what = "does not bind these, which reach the same folders";
                let advice = "A deny at the top of the config binds them all";
                let (table, others) = (own.grantee.table(), others.join(", "));
                gaps.push(format!("deny in [{table}] {what}: {others}. {advice}."));
            }
        }
        gaps
    }
}

/// Whether `other` shares a folder with `own`, and lacks one of its `deny` patterns.
fn reaches_denied(other: &Grants, own: &Grants) -> bool {
    let lacks_pattern =
        own.values("deny").any(|glob| !other.values("deny").any(|same| same == glob));
    let overlap = |a: &Path, b: &Path| is_within(a, b) || is_within(b, a);
    lacks_pattern
        && own.folders.iter().any(|a| other.folders.iter().any(|b| overlap(&a.path, &b.path)))
}
