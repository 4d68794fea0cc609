//! `serve`, and what it says at start-up.

use super::say;
use crate::config::{Config, SHELL, SandboxMode};
use crate::dispatch::Dispatcher;
use crate::registry::Catalog;
use crate::text::printable;
use crate::transport::{http, stdio};
use anyhow::Result;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

pub async fn run(
    config: Config,
    dispatcher: Arc<Dispatcher>,
    stop: CancellationToken,
) -> Result<bool> {
    let daemon = if config.stdio {
        None
    } else {
        Some(http::HttpServer::bind(&config, dispatcher.clone())?)
    };
    if let Some(daemon) = &daemon {
        let _ = say!("{}", daemon.banner());
    }
    let (registry, limit) = (dispatcher.registry.clone(), config.limits().request);
    tokio::spawn(async move {
        let catalog = registry.with_plugins().await;
        for line in grant_lines(&catalog) {
            if config.stdio { tracing::info!("{line}") } else { drop(say!("{line}")) }
        }
        catalog
            .complaints()
            .into_iter()
            .chain(notes(&config))
            .for_each(|note| tracing::warn!("{note}"));
    });
    match daemon {
        Some(daemon) => daemon.serve(stop).await,
        None => stdio::serve(dispatcher, limit, stop).await?,
    }
    Ok(true)
}

fn grant_lines(catalog: &Catalog) -> Vec<String> {
    let project =
        catalog.project.iter().map(|project| format!("Project: {}", project.root.display()));
    let families = catalog.families.iter();
    let grants = families.map(|family| format!("{}: {}", family.name(), family.grants().summary()));
    project.chain(grants).map(|line| printable(&line)).collect()
}

/// What the user may expect to have an effect, or needs to act on.
pub fn notes(config: &Config) -> Vec<String> {
    let at = &config.locations;
    let mut notes = Vec::new();
    let stray_tokens = at.current.join("tokens.json");
    if stray_tokens.exists() && stray_tokens != at.tokens {
        notes.push("./tokens.json is ignored; to use it, set MCP_TOKENS_FILE".to_owned());
    }
    if at.current.join("memory.json").exists() {
        notes.push("./memory.json is not loaded; to import it, run: combined-mcp memory import memory.json".to_owned());
    }
    for copy in at.recovery().read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        if let (Ok(path), true) =
            (std::fs::read_to_string(copy.join("path")), copy.join("contents").exists())
        {
            notes.push(format!(
                "a write to {path:?} did not finish; its old contents are in {}/contents",
                copy.display()
            ));
        }
    }
    let shell = config.family(SHELL);
    if shell.is_enabled() && shell.value(|table| &table.sandbox) == Some(SandboxMode::Off) {
        notes
            .push("[shell] has sandbox = false: commands can do all that this user can".to_owned());
    } else if crate::platform::sandbox_level() == 0 {
        notes.push(
            "this kernel has no Landlock, so the shell and git tools refuse to run".to_owned(),
        );
    }
    notes
}
