//! `server approve`.

use super::{add, check_known, server};
use crate::cli::say;
use crate::config::Config;
use crate::hosted::{Definition, Difference, Hosting, Pin};
use crate::text::printable;
use anyhow::Result;
use serde_json::Value;
use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Options {
    /// Only show the difference
    #[arg(long)]
    dry_run: bool,
    /// In a terminal, approve without asking
    #[arg(long, short)]
    yes: bool,
    /// First fetch its npx or uvx package anew, to get the latest version
    #[arg(long, conflicts_with = "dry_run")]
    reinstall: bool,
}

pub async fn run(
    config: &Config,
    hosting: &Arc<Hosting>,
    name: &str,
    options: &Options,
) -> Result<bool> {
    check_known(config, name)?;
    let server = server(config, hosting, name)?;
    if options.reinstall {
        server.settings.forget_installation();
    }
    let (listing, resources) = server.list().await?;
    let mut pin = Pin::clone(&server.pin());
    let is_first = pin.approved.is_none();
    pin.review(listing, resources);
    let count = pin.differences().count();
    pin.differences().try_for_each(|difference| show(&difference))?;
    for earlier in pin.approved.iter().flat_map(|approved| &approved.definitions) {
        if pin.latest.find(earlier.key()).is_none() {
            say!("No longer offered: {}", title(earlier))?;
        }
    }
    if count == 0 {
        say!("{name} offers nothing that is not approved.")?;
    }
    if options.dry_run {
        return Ok(true);
    }
    if count > 0 && !options.yes && !confirm(name)? {
        say!("Nothing was approved.")?;
        return Ok(false);
    }
    pin.approve(&server.settings)?;
    if is_first {
        add::settle_clash(config, name, &pin)?;
    }
    if count > 0 {
        say!("Approved for {name}: {count} new or changed.")?;
    }
    Ok(true)
}

fn confirm(name: &str) -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Ok(true);
    }
    say!("Approve these for {name}? [y/N]")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

fn title(definition: &Definition) -> String {
    let (kind, name) = definition.key();
    format!("{kind} {}", visible(name))
}

fn show(difference: &Difference) -> Result<()> {
    let state = if difference.approved.is_some() { "Changed" } else { "New" };
    say!("{state}: {}", title(difference.now))?;
    let (old, new) = (difference.approved.map(lines).unwrap_or_default(), lines(difference.now));
    let mut changed: Vec<_> = old.difference(&new).map(|line| (line, '-')).collect();
    changed.extend(new.difference(&old).map(|line| (line, '+')));
    changed.sort_by_key(|((path, _), _)| path);
    for ((path, value), sign) in changed {
        say!("  {sign} {}", visible(&format!("{path}: {value}")))?;
    }
    Ok(())
}

/// Each value in a definition, whole, with the path that leads to it.
fn lines(definition: &Definition) -> BTreeSet<(String, String)> {
    let mut lines = BTreeSet::new();
    let mut pending = vec![(String::new(), definition.to_json())];
    while let Some((path, value)) = pending.pop() {
        match value {
            Value::Object(members) if !members.is_empty() => {
                pending
                    .extend(members.into_iter().map(|(key, one)| (format!("{path}.{key}"), one)));
            }
            _ if path == ".name" => {}
            other => drop(lines.insert((path[1..].to_owned(), other.to_string()))),
        }
    }
    lines
}

/// A model reads characters that a terminal does not show, such as Unicode's tags.
fn visible(text: &str) -> String {
    let shown = |letter: char| {
        let is_hidden = !letter.is_ascii() && letter.escape_debug().len() > 1;
        if is_hidden { letter.escape_unicode().to_string() } else { letter.to_string() }
    };
    printable(text).chars().map(shown).collect()
}
