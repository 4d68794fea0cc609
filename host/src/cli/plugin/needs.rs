//! The grants that a plugin asks for, as lines to paste.

use crate::cli::say;
use crate::config::{Config, KeyKind, Table, keys_of};
use crate::denial::holds_credentials;
use crate::paths;
use crate::text::printable;
use anyhow::Result;

/// Prints an `allow` line for each grant that the plugin asks for, or else that it could use.
pub fn suggest_grants(config: &Config, name: &str, needs: &str, imports: &[String]) -> Result<()> {
    let is_valid = |needs: &toml::Table| needs.clone().try_into::<Table>().is_ok();
    let Some(needs) = needs.parse().ok().filter(is_valid) else {
        return Ok(say!("\nWhat it says that it needs is not a valid plugin table.")?);
    };
    if needs.is_empty() {
        let keys = [
            ("wasi:filesystem/", "read"),
            ("combined-mcp:plugin/files@", "read"),
            ("combined-mcp:plugin/reading@", "read"),
            ("wasi:filesystem/", "write"),
            ("combined-mcp:plugin/files@", "write"),
            ("wasi:http/", "hosts"),
            ("wasi:config/", "env"),
            ("combined-mcp:plugin/run@", "run"),
            ("combined-mcp:plugin/store@", "store"),
            ("combined-mcp:plugin/project-store@", "store"),
        ];
        let is_imported = |import: &str| imports.iter().any(|name| name.starts_with(import));
        let usable = keys.iter().filter(|(import, _)| is_imported(import));
        let mut usable: Vec<_> = usable.map(|(_, keys)| *keys).collect();
        usable.dedup();
        if !usable.is_empty() {
            say!(
                "\nIt asks for no grant. With `combined-mcp allow` it could use: {}",
                usable.join(", ")
            )?;
        }
        return Ok(());
    }
    say!("\nIt gets only what you grant. It asks for these; check each before you paste it:")?;
    let grantee = config.grantee(name);
    for (key, kind) in keys_of(name) {
        let mut values = needs.get(key).map(words_of).unwrap_or_default();
        if kind == KeyKind::Paths {
            for path in values.extract_if(.., |path| is_unsafe_to_offer(config, path)) {
                say!("# Not offered, since it may hold credentials: {key} {}", printable(&path))?;
            }
        }
        if let Some(line) = grantee.allow(key, &values).filter(|_| !values.is_empty()) {
            say!("{line}")?;
        }
    }
    Ok(())
}

fn is_unsafe_to_offer(config: &Config, written: &str) -> bool {
    let at = &config.locations;
    let real = paths::resolve(&paths::expand(written.as_ref(), &at.home, &at.current), true);
    real.is_ok_and(|found| holds_credentials(&found.real, &at.real_home()))
}

/// A value of a plugin's table as arguments of `allow`.
fn words_of(value: &toml::Value) -> Vec<String> {
    match value {
        toml::Value::String(text) => vec![text.clone()],
        toml::Value::Array(items) => items.iter().flat_map(words_of).collect(),
        toml::Value::Table(variables) => {
            let word = |(name, value): (&String, &toml::Value)| match value.as_str() {
                Some(plain) => format!("{name}={plain}"),
                None => name.clone(),
            };
            variables.iter().map(word).collect()
        }
        other => vec![other.to_string()],
    }
}
