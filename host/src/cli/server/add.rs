//! `server add`, and the steps that `import` shares with it.

use super::{names, server};
use crate::cli::say;
use crate::config::edit::{self, server_table_path};
use crate::config::{Config, check_server_name};
use crate::hosted::{
    Hosting, Pin, Server, ServerFiles, Settings, is_script, unreachable_arguments,
};
use crate::paths::{Stamp, lexical_path};
use crate::registry::{built_ins, plugin_files, reserved_tool_names};
use crate::sandbox::find_program;
use crate::text::{counted, printable};
use anyhow::{Result, bail};
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use toml_edit::Value;

const OWN_NAME: &str = "combined-mcp";
const MOST_SHOWN_TOOLS: usize = 30;

pub async fn run(
    config: &Config,
    hosting: &Arc<Hosting>,
    name: &str,
    mut command: Vec<String>,
    starts: bool,
) -> Result<bool> {
    check_name(config, name)?;
    if config.file.servers.contains_key(name) || names(config).contains(name) {
        bail!("there is a server named {name}; remove it first, or choose another name");
    }
    if is_this_program(&command) {
        bail!("this server cannot host itself");
    }
    let at = &config.locations;
    anchor_program(&mut command, &at.current);
    let program = find_program(&command[0], &Default::default())?;
    if program.is_absolute() && !program.is_file() {
        bail!("there is no program {}", program.display());
    }
    edit::edit(&at.config, |document| {
        let table = edit::table_at(document, &server_table_path(None, name))?;
        edit::set_value(table, "command", Value::from_iter(&command));
        Ok(())
    })?;
    let config = config.reload()?;
    ServerFiles::of(&config, name).forget_pin();
    say!("Added {name} to {}. It has no files, network or variables.", at.config.display())?;
    if !starts {
        return Ok(true);
    }
    let server = server(&config, hosting, name)?;
    let surveyed = server.survey().await.map_err(|fault| fault.to_string());
    report(&config, &server, surveyed)
}

pub fn check_name(config: &Config, name: &str) -> Result<()> {
    check_server_name(name)?;
    let has_table = config.configured_plugins().any(|plugin| plugin == name);
    if has_table || plugin_files(&config.locations.plugins).contains_key(name) {
        bail!("there is a plugin named {name}");
    }
    Ok(())
}

/// Also behind a launcher, as in `uvx combined-mcp` or `sh -c`.
pub fn is_this_program(command: &[String]) -> bool {
    let identity = |path: &Path| Stamp::of(path).map(|stamp| stamp.identity);
    let own = std::env::current_exe().ok().and_then(|own| identity(&own));
    let names_it = |word: &str| {
        let last = word.rsplit(['/', '\\', '#']).next().unwrap_or(word);
        let is_named = last.split(['@', '=', '.']).next() == Some(OWN_NAME);
        is_named && !Path::new(word).is_dir() || own.is_some() && identity(word.as_ref()) == own
    };
    command.iter().any(|word| names_it(word) || word.split_whitespace().any(names_it))
}

/// The program and its script are found from `folder` now, since the server will start elsewhere.
pub fn anchor_program(command: &mut [String], folder: &Path) {
    for (index, word) in command.iter_mut().enumerate() {
        let is_program = index == 0 && word.contains('/');
        let path = lexical_path(folder, &*word);
        if !word.starts_with(['$', '~']) && (is_program || is_script(&path) && path.is_file()) {
            *word = path.to_string_lossy().into_owned();
        }
    }
}

/// Says what a new server offers and what it may lack, or why it did not start.
pub fn report(config: &Config, server: &Server, surveyed: Result<(), String>) -> Result<bool> {
    let name = &server.settings.name;
    if let Err(fault) = surveyed {
        say!("{fault}\nOnce that is settled, run: combined-mcp server approve {name}")?;
        return Ok(false);
    }
    let pin = server.pin();
    let prefix = settle_clash(config, name, &pin)?;
    let tools: Vec<_> = pin.latest.tools().map(|tool| format!("{prefix}{}", tool.name)).collect();
    let mut shown = tools[..tools.len().min(MOST_SHOWN_TOOLS)].join(", ");
    if tools.len() > MOST_SHOWN_TOOLS {
        shown += ", ...";
    }
    say!("{name} offers {}, now pinned: {}", counted(tools.len(), "tool"), printable(&shown))?;
    for denial in unreachable_arguments(&server.settings.command, &server.grants) {
        say!("Its command names a path that it cannot reach. {denial}")?;
    }
    Ok(true)
}

/// Gives a server a prefix if it needs one to keep all of its tools and prompts. Returns its prefix.
pub fn settle_clash(config: &Config, name: &str, pin: &Pin) -> Result<String> {
    let config = &config.reload()?;
    if let Some(prefix) = config.family(name).value(|table| &table.prefix) {
        return Ok(prefix);
    }
    let built_in: Vec<_> = built_ins().map(|(_, code)| code).collect();
    let reserved = reserved_tool_names(built_in.iter());
    let mut taken: HashSet<_> = reserved.into_iter().map(|tool| ("tool", tool)).collect();
    for other in names(config).into_iter().filter(|other| *other != name) {
        let Ok(settings) = Settings::of(config, other) else { continue };
        let prefix = config.family(other).value(|table| &table.prefix).unwrap_or_default();
        let pin = Pin::read(&settings);
        let keys = pin.latest.definitions.iter().map(|definition| definition.key());
        taken.extend(keys.map(|(kind, name)| (kind, format!("{prefix}{name}"))));
    }
    let keys = pin.latest.definitions.iter().map(|definition| definition.key());
    let mut named = keys.filter(|(kind, _)| ["tool", "prompt"].contains(kind));
    let Some((kind, clash)) = named.find(|(kind, own)| taken.contains(&(*kind, (*own).to_owned())))
    else {
        return Ok(String::new());
    };
    let prefix = format!("{name}_");
    let section = config.section_of_server(name);
    edit::edit(&config.locations.config, |document| {
        let table = edit::table_at(document, &server_table_path(section.as_deref(), name))?;
        edit::set_value(table, "prefix", prefix.as_str().into());
        Ok(())
    })?;
    say!(
        "The name of {name}'s {kind} {} is taken, so it has the prefix {prefix}",
        printable(clash)
    )?;
    Ok(prefix)
}
