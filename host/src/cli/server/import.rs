//! `server import`.

use super::client_file::{self, Entry, Found, Variable};
use super::{add, server, tokens};
use crate::cli::say;
use crate::config::edit::{self, server_table_path};
use crate::config::{Config, Locations, check_server_name};
use crate::denial::path_argument;
use crate::hosted::{Hosting, ServerFiles};
use crate::private_files::write_private_file;
use crate::project::Project;
use crate::random::short_id;
use crate::text::printable;
use anyhow::{Context, Result, bail};
use std::path::Path;
use std::sync::Arc;
use toml_edit::{DocumentMut, InlineTable, Value};

pub async fn run(
    config: &Config,
    hosting: &Arc<Hosting>,
    file: &Path,
    starts: bool,
) -> Result<bool> {
    let at = &config.locations;
    let path = crate::paths::expand(file, &at.home, &at.current);
    let all = client_file::read(&path, at)
        .with_context(|| format!("cannot import {}", file.display()))?;
    let (total, mut imported) = (all.len(), 0);
    for found in all {
        let given = found.name.clone();
        let Added { name, config, notes } = match import(config, found) {
            Ok(added) => added,
            Err(why) => {
                say!("{}", printable(&format!("Skipped {given}: {why:#}.")))?;
                continue;
            }
        };
        imported += 1;
        let renamed = if name == given { String::new() } else { format!(" as {name}") };
        say!("Imported {}{renamed}.", printable(&given))?;
        notes.iter().try_for_each(|note| say!("  Note: {}.", printable(note)))?;
        if starts && config.family(&name).is_enabled() {
            match server(&config, hosting, &name) {
                Ok(server) => {
                    let surveyed = server.survey().await.map_err(|fault| fault.to_string());
                    add::report(&config, &server, surveyed)?;
                }
                Err(error) => say!("{error:#}")?,
            }
        }
    }
    say!("\nImported {imported} of {total} into {}.", at.config.display())?;
    if imported > 0 {
        let file = file.display();
        say!(
            "Take them out of {file}, with their tokens, or the client will still run them unconfined."
        )?;
    }
    Ok(true)
}

struct Added {
    name: String,
    /// Read again, in the server's project if it has one.
    config: Config,
    notes: Vec<String>,
}

fn import(config: &Config, found: Found) -> Result<Added> {
    let mut entry = found.entry?;
    let name = own_name(&found.name);
    let mut config = config.reload()?;
    add::check_name(&config, &name)?;
    let (mut section, mut project) = (None, None);
    if let Some(folder) = &found.project {
        let root = folder
            .canonicalize()
            .with_context(|| format!("its project {} is gone", folder.display()))?;
        section = config.sections_for(&root).into_iter().next().or(Some(path_argument(&root)));
        entry.notes.push(format!("it is only for the project {}", root.display()));
        project = Some(Project::at(&root, &root));
    }
    let path = server_table_path(section.as_deref(), &name);
    // Beside one for all projects, it would get that one's grants and secrets.
    let is_general = config.file.servers.contains_key(&name);
    let mut secrets = Vec::new();
    let saved = edit::edit(&config.locations.config, |document| {
        if is_general || edit::item_at(document, &path).is_some() {
            bail!("there is a server named {name} already");
        }
        write_table(document, &path, &mut entry, &mut secrets, &config.locations)
    });
    if let Err(error) = saved {
        secrets.iter().for_each(|file| drop(std::fs::remove_file(file)));
        // The causes of an invalid config quote its lines, which may hold a token.
        bail!("{error}");
    }
    config = config.reload()?;
    if let Some(project) = project {
        config.enter(project);
    }
    ServerFiles::of(&config, &name).forget_pin();
    Ok(Added { name, config, notes: entry.notes })
}

/// Clients allow any text, such as `microsoft/playwright-mcp`, and `git` and `memory` are ours.
fn own_name(given: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    let words: Vec<_> =
        given.split(|letter| !is_plain(letter)).filter(|word| !word.is_empty()).collect();
    let name = format!("{:.56}", words.join("-"));
    match check_server_name(&name) {
        Ok(()) => name,
        Err(_) if name.is_empty() => {
            format!("server-{}", &hex::encode(blake3::hash(given.as_bytes()).as_bytes())[..6])
        }
        Err(_) => format!("{name}-server"),
    }
}

fn write_table(
    document: &mut DocumentMut,
    path: &[&str],
    entry: &mut Entry,
    secret_files: &mut Vec<std::path::PathBuf>,
    at: &Locations,
) -> Result<()> {
    let (mut env, mut secrets, mut all_hosts) =
        (InlineTable::new(), InlineTable::new(), Vec::new());
    for (name, value) in &entry.env {
        let hosts = tokens::hosts_for(name, value, &entry.env);
        if hosts.is_empty() {
            match value {
                Variable::Plain(text) => env.insert(name, text.into()),
                Variable::Inherited(source) => {
                    env.insert(name, Value::from_iter([("from_env", source)]))
                }
            };
            if tokens::is_credential(name) {
                entry.notes.push(format!(
"{name} stays a variable that the server can read, since its hosts are not known"
));
            }
            continue;
        }
        let mut source = match value {
            Variable::Inherited(source) => InlineTable::from_iter([("from_env", source)]),
            Variable::Plain(token) => {
                let file =
                    tokens::folder(at).join(format!("{}-{}", path[path.len() - 1], short_id()));
                write_private_file(&file, token.trim().as_bytes())
                    .with_context(|| format!("cannot write {}", file.display()))?;
                secret_files.push(file.clone());
                InlineTable::from_iter([("from_file", path_argument(&file))])
            }
        };

        entry
            .notes
            .push(format!("{name} is now a secret, which goes only to {}", hosts.join(", ")));
        source.insert("hosts", Value::from_iter(&hosts));
        secrets.insert(name, source.into());
        for host in hosts {
            if !all_hosts.contains(&host) {
                all_hosts.push(host);
            }
        }
    }

    let table = edit::table_at(document, path)?;
    edit::set_value(table, "command", Value::from_iter(&entry.command));
    if let Some(cwd) = &entry.cwd {
        edit::set_value(table, "cwd", cwd.into());
    }
    if !all_hosts.is_empty() {
        edit::set_value(table, "hosts", Value::from_iter(&all_hosts));
    }
    for (key, mut values) in [("env", env), ("secrets", secrets)] {
        if !values.is_empty() {
            values.set_dotted(true);
            edit::set_value(table, key, values.into());
        }
    }
    if !entry.is_enabled {
        edit::set_value(table, "enabled", false.into());
        entry.notes.push("it is disabled, as it was in the client".to_owned());
    }
    Ok(())
}
