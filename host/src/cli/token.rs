//! `token`. It needs no config file, so a broken one cannot stand in the way of revoking.

use super::say;
use crate::auth::tokens::{self, Token, TokenFile};
use crate::auth::{METRICS_SCOPE, family_of_scope};
use crate::config::{Config, Flags, Locations, SHELL};
use crate::random::random_hex;
use crate::registry::{BUILT_IN_NAMES, plugin_files};
use crate::suggest::suggestion;
use crate::text::printable;
use anyhow::{Result, bail};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print new tokens, one a line. The first one turns auth on
    Create {
        #[arg(long)]
        name: String,
        /// Such as 90s, 12h or 30d [default: for ever]
        #[arg(long, value_parser = humantime::parse_duration)]
        ttl: Option<Duration>,
        #[arg(long, default_value_t = 1, value_name = "K", value_parser = clap::value_parser!(u32).range(1..=100_000))]
        count: u32,
        /// fs, git, shell, web, memory or a plugin's name, NAME:read, or server:metrics; repeats [default: all]
        #[arg(long, value_delimiter = ',')]
        scope: Vec<String>,
    },
    /// List the tokens, without their secrets
    List,
    /// Revoke a token by itself or its id, or every token of a name
    Revoke {
        #[arg(value_name = "NAME_OR_TOKEN")]
        which: String,
    },
}

impl Command {
    pub fn run(self, flags: &Flags) -> Result<()> {
        let at = Locations::find(flags)?;
        let file = TokenFile::at(&at);
        match self {
            Self::Create { name, ttl, count, scope } => {
                check_scopes(&scope, &at, flags)?;
                create(&file, &name, ttl, count, Some(scope).filter(|scopes| !scopes.is_empty()))
            }
            Self::List => list(&file),
            Self::Revoke { which } => revoke(&file, &which),
        }
    }
}

fn check_scopes(scopes: &[String], at: &Locations, flags: &Flags) -> Result<()> {
    let mut plugins: Vec<_> = plugin_files(&at.plugins).into_keys().collect();
    if let Ok(config) = Config::load(flags) {
        plugins.extend(config.configured_servers().cloned());
    }
    let known =
        || BUILT_IN_NAMES.into_iter().chain([SHELL]).chain(plugins.iter().map(String::as_str));
    for scope in scopes.iter().filter(|scope| *scope != METRICS_SCOPE) {
        let family = family_of_scope(scope);
        if family != SHELL && crate::registry::check_plugin_name(family).is_err() {
            bail!("the scope {scope:?} is neither NAME, NAME:read nor {METRICS_SCOPE}");
        }
        // The plugin may be installed later.
        if !known().any(|name| name == family) {
            let hint = match family {
                "metrics" => format!(" The scope for /metrics is {METRICS_SCOPE}."),
                _ => suggestion(family, known()),
            };
            tracing::warn!("there is no plugin named {family} yet.{hint}");
        }
    }
    Ok(())
}

fn create(
    file: &TokenFile,
    name: &str,
    ttl: Option<Duration>,
    count: u32,
    scopes: Option<Vec<String>>,
) -> Result<()> {
    if name.trim().is_empty()
        || name.len() > 100
        || name.contains(char::is_control)
        || name.starts_with(tokens::PREFIX)
    {
        bail!("--name must be 1 to 100 bytes of plain text, and not look like a token");
    }
    if ttl.is_some_and(|ttl| ttl.is_zero()) {
        bail!("--ttl must be above zero; leave it out for a token that never expires");
    }
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
    let expires = ttl.map(|ttl| now.saturating_add(ttl).as_secs_f64().ceil() as u64);
    let secrets: Vec<_> =
        (0..count).map(|_| format!("{}{}", tokens::PREFIX, random_hex())).collect();
    let token = |secret: &String| Token {
        name: name.to_owned(),
        sha256: tokens::digest(secret),
        created: now.as_secs(),
        expires,
        scopes: scopes.clone(),
    };
    file.change(|tokens| {
        tokens.extend(secrets.iter().map(token));
        Ok(())
    })?;
    Ok(say!("{}", secrets.join("\n"))?)
}

fn list(file: &TokenFile) -> Result<()> {
    let row = |id: &str, name: &str, created: &str, expires: &str, scopes: &str| {
        say!("{}", printable(&format!("{id:<9} {name:<20} {created:<21} {expires:<21} {scopes}")))
    };
    let shown = |time| humantime::format_rfc3339_seconds(time).to_string();
    let tokens = file.read()?;
    row("ID", "NAME", "CREATED", "EXPIRES", "SCOPES")?;
    for token in tokens {
        let expires = match token.expiry() {
            None => "never".to_owned(),
            Some(time) if time <= SystemTime::now() => "expired".to_owned(),
            Some(time) => shown(time),
        };
        let scopes =
            token.scopes.as_ref().map_or_else(|| "all".to_owned(), |scopes| scopes.join(" "));
        row(token.id(), &token.name, &shown(tokens::time(token.created)), &expires, &scopes)?;
    }
    Ok(())
}

fn revoke(file: &TokenFile, which: &str) -> Result<()> {
    let digest = tokens::digest(which.trim());
    let revoked = file.change(|tokens| {
        let is_meant = |token: &mut Token| {
            token.name == which || token.id() == which || token.sha256 == digest
        };
        let count = tokens.extract_if(.., is_meant).count();
        if count == 0 {
            // It may be a token, so it is not repeated.
            bail!("no token has that name, id or secret; see `combined-mcp token list`");
        }
        Ok(count)
    })?;
    Ok(say!("Revoked {revoked} token{}.", if revoked == 1 { "" } else { "s" })?)
}
