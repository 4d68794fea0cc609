//! `server`.

mod add;
mod approve;
mod client_file;
mod import;
mod tokens;

use super::say;
use crate::config::edit::{self, server_table_path};
use crate::config::{Config, Flags};
use crate::grants::Granter;
use crate::hosted::{Hosting, Server, ServerFiles, Settings};
use crate::registry::plugin_files;
use crate::suggest::suggestion;
use crate::text::{counted, printable};
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a stdio MCP server, start it once and pin what it offers. This grants it nothing
    #[command(
        after_help = "Examples:\n  combined-mcp server add time -- uvx mcp-server-time\n  combined-mcp server add files -- npx -y @modelcontextprotocol/server-filesystem /"
    )]
    Add {
        name: String,
        /// Only write the config; it is pinned at its first use
        #[arg(long)]
        no_start: bool,
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Add the servers of a Claude, Cursor or VS Code settings file
    Import {
        file: PathBuf,
        /// Only write the config; each is pinned at its first use
        #[arg(long)]
        no_start: bool,
    },
    /// List the servers, with their state and grants
    List,
    /// Show how a server's tools have changed, and offer the changed ones again
    Approve {
        name: String,
        #[command(flatten)]
        options: approve::Options,
    },
    /// Remove a server, with its grants, its pin and its packages
    Remove { name: String },
}

impl Command {
    /// False if it has reported a failure itself.
    pub async fn run(self, flags: &Flags) -> Result<bool> {
        if crate::platform::is_command() && !matches!(self, Self::List) {
            bail!(
                "no tool can change the servers; the user must run this in a terminal of their own"
            );
        }
        let config = Config::load_or_default(flags)?;
        crate::sandbox::raise_open_file_limit();
        let hosting = Hosting::new(&config, tokio::sync::broadcast::Sender::new(1));
        let done = match self {
            Self::Add { name, no_start, command } => {
                add::run(&config, &hosting, &name, command, !no_start).await
            }
            Self::Import { file, no_start } => {
                import::run(&config, &hosting, &file, !no_start).await
            }
            Self::List => list(&config, &hosting).map(|()| true),
            Self::Approve { name, options } => {
                approve::run(&config, &hosting, &name, &options).await
            }
            Self::Remove { name } => remove(&config, &name).map(|()| true),
        };
        hosting.end_all().await;
        crate::sandbox::remove_temp_folder();
        done
    }
}

fn names(config: &Config) -> BTreeSet<&str> {
    config.configured_servers().map(String::as_str).collect()
}

fn check_known(config: &Config, name: &str) -> Result<()> {
    let names = names(config);
    if !names.contains(name) {
        let hint = suggestion(name, names);
        bail!("there is no server named {name:?} in {}.{hint}", config.locations.config.display());
    }
    Ok(())
}

/// As the registry would make it. Nothing is started.
fn server(config: &Config, hosting: &Arc<Hosting>, name: &str) -> Result<Arc<Server>> {
    let settings = Settings::of(config, name).with_context(|| format!("the server {name}"))?;
    let plugins: Vec<_> = plugin_files(&config.locations.plugins).into_values().collect();
    let grants = settings.grants(&mut Granter::new(config, &plugins));
    Ok(Server::new(hosting.clone(), settings, grants, None))
}

fn list(config: &Config, hosting: &Arc<Hosting>) -> Result<()> {
    if names(config).is_empty() {
        say!("There are no servers. To add one: combined-mcp server add NAME -- COMMAND...")?;
    }
    for name in names(config) {
        let line = match server(config, hosting, name) {
            Ok(server) => format!("{:<24} {}", state(config, &server), server.grants.summary()),
            Err(error) => format!("refused: {}", error.root_cause()),
        };
        say!("{}", printable(&format!("{name:<20} {line}")))?;
    }
    Ok(())
}

fn state(config: &Config, server: &Server) -> String {
    let pin = server.pin();
    let offered = pin.offered().filter(|definition| definition.key().0 == "tool").count();
    match pin.differences().count() {
        _ if !config.family(&server.settings.name).is_enabled() => "disabled".to_owned(),
        _ if pin.has_failed => "failed to start".to_owned(),
        _ if pin.approved.is_none() => "not started yet".to_owned(),
        0 => counted(offered, "tool"),
        withheld => format!("{}, {withheld} withheld", counted(offered, "tool")),
    }
}

fn remove(config: &Config, name: &str) -> Result<()> {
    check_known(config, name)?;
    // A project's own server goes alone. Any other takes along the grants that projects gave it.
    let sections = match config.section_of_server(name) {
        Some(section) => vec![Some(section)],
        None => {
            let only_grants = config.file.projects.iter().filter(|(_, section)| {
                section.servers.get(name).is_some_and(|table| table.hosted.command.is_none())
            });
            only_grants.map(|(key, _)| Some(key.clone())).chain([None]).collect()
        }
    };
    let mut token_files = Vec::new();
    edit::edit(&config.locations.config, |document| {
        for section in &sections {
            let path = server_table_path(section.as_deref(), name);
            if let Some(table) = edit::item_at(document, &path) {
                token_files.extend(tokens::files_of(table, &config.locations));
                edit::remove_table(document, &path)?;
            }
        }
        Ok(())
    })?;
    let files = ServerFiles::of(config, name);
    files.forget_pin();
    token_files.iter().for_each(|file| drop(std::fs::remove_file(file)));
    let _ = std::fs::remove_dir_all(&files.packages);
    say!("Removed {name} from {}.", config.locations.config.display())?;
    if files.home.exists() {
        say!("What it has stored is still in {}.", files.home.display())?;
    }
    Ok(())
}
