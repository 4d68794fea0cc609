//! The settings: flags over the environment over the config file over the defaults.

mod file;
mod locations;
pub mod ownership;
mod units;

pub use file::{EnvValue, File, Limits, OAuth, PluginTable, Server, Tls};
pub use locations::{Locations, expand};

use anyhow::{Context, Result, bail};
use std::env;
use std::net::IpAddr;
use std::path::PathBuf;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Settings")]
pub struct Flags {
    /// Serve over stdio instead of HTTP [env: USE_STDIO=true]
    #[arg(long, global = true)]
    pub stdio: bool,
    /// HTTP port; 0 picks a free one [env: PORT] [default: 8000]
    #[arg(long, global = true, value_name = "N")]
    pub port: Option<u16>,
    /// Address to listen on [default: 127.0.0.1 and ::1]
    #[arg(long, global = true, value_name = "ADDR")]
    pub bind: Option<IpAddr>,
    /// Config file [env: MCP_CONFIG] [default: ~/.config/combined-mcp/config.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Folder of .wasm plugins [default: ~/.config/combined-mcp/plugins]
    #[arg(long, global = true, value_name = "DIR")]
    pub plugins: Option<PathBuf>,
    /// Grant a folder to the file, git and shell tools; repeats [env: MCP_ALLOWED_DIRS]
    #[arg(long, global = true, value_name = "DIR")]
    pub allow: Vec<PathBuf>,
    /// Hide every tool that changes something
    #[arg(long, global = true)]
    pub read_only: bool,
}

#[derive(Clone)]
pub struct Config {
    pub flags: Flags,
    pub locations: Locations,
    /// With the flags and the environment applied, and every path absolute.
    pub file: File,
    /// Whether there was a file to read.
    pub has_file: bool,
    pub stdio: bool,
    /// None is automatic.
    pub require_auth: Option<bool>,
}

impl Config {
    pub fn load(flags: &Flags) -> Result<Self> {
        let locations = Locations::find(flags)?;
        let read = File::read(&locations)?;
        if read.is_none() && locations.config_was_named {
            bail!("the config file {} does not exist", locations.config.display());
        }
        let has_file = read.is_some();
        let mut file = read.unwrap_or_default();

        let listed = variable("MCP_ALLOWED_DIRS").map(|list| split_folders(&list));
        if let Some(given) = Some(flags.allow.clone()).filter(|given| !given.is_empty()).or(listed)
        {
            let absolute = |folder: &PathBuf| expand(folder, &locations.home, &locations.current);
            file.allowed_dirs = Some(given.iter().map(absolute).collect());
        }
        let stdio = flags.stdio || switch("USE_STDIO")?.unwrap_or(false);
        let server = &mut file.server;
        server.port = match (flags.port, variable("PORT").filter(|_| !stdio)) {
            (Some(port), _) => port,
            (None, Some(port)) => {
                port.parse().with_context(|| format!("PORT={port} is not a port"))?
            }
            (None, None) => server.port,
        };
        server.bind = flags.bind.or(server.bind);
        server.read_only |= flags.read_only;
        let require_auth = switch("MCP_REQUIRE_AUTH")?;
        Ok(Self { flags: flags.clone(), locations, file, has_file, stdio, require_auth })
    }

    pub fn limits(&self) -> &Limits {
        &self.file.server.limits
    }
}

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into())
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

/// The candidate that `given` is most likely a slip for.
pub fn nearest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given[..given.floor_char_boundary(100)].to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&given, &name.to_lowercase()), name));
    scored
        .filter(|(score, _)| *score > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// " Did you mean x?", or nothing.
pub fn suggestion<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(given, candidates).map(|name| format!(" Did you mean {name}?")).unwrap_or_default()
}
