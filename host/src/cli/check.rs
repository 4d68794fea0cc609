//! `check`.

use super::{say, serve};
use crate::auth::tokens::TokenFile;
use crate::auth::{Authenticator, Caller};
use crate::config::Config;
use crate::dispatch::{Dispatcher, Outcome};
use crate::family::{Client, Input};
use crate::platform::{SYSTEM_FOLDERS, enforcement, sandbox_level};
use anyhow::Result;

pub async fn run(config: &Config, dispatcher: &Dispatcher) -> Result<bool> {
    let (at, catalog) = (&config.locations, dispatcher.registry.complete().await);
    say!(
        "Config:  {} ({})",
        at.config.display(),
        if config.has_file { "valid" } else { "none; the defaults apply" }
    )?;
    say!("Plugins: {}\nState:   {}", at.plugins.display(), at.state.display())?;
    say!("Auth:    {}\n\nWhat each can reach", Authenticator::new(config)?.summary())?;
    serve::grant_lines(&catalog).iter().try_for_each(|line| say!("  {line}"))?;
    let shell = &config.file.shell;
    if shell.enabled && shell.sandbox {
        let system: Vec<_> = SYSTEM_FOLDERS
            .iter()
            .copied()
            .filter(|folder| std::path::Path::new(folder).exists())
            .collect();
        say!(
            "  Commands also have a private temp folder and home, and read PATH, toolchains and {}.",
            system.join(" ")
        )?;
        say!(
            "  The shell has {} network; a plugin's programs have none.",
            if shell.network { "the" } else { "no" }
        )?;
    }
    match sandbox_level() {
        0 => say!("\nThis kernel has no Landlock: it enforces nothing for commands.")?,
        level => {
            say!("\nWhat this kernel enforces for commands (Landlock ABI {level})")?;
            enforcement(level).iter().try_for_each(|(what, how)| say!("  {what:<38}{how}"))?;
        }
    }

    let mut problems = catalog.problems.clone();
    problems.extend(TokenFile::at(at).read().err().map(|error| format!("{error:#}")));
    let can_try = |tool: &&std::sync::Arc<crate::registry::Tool>| {
        !tool.ask && tool.family.grants().working_directory.is_some()
    };
    if catalog.tool("executeShell").filter(can_try).is_some() && !config.file.server.read_only {
        let arguments = [("command".to_owned(), "true".into())].into_iter().collect();
        if let Outcome::Done(reply) = dispatcher
            .call_tool(Client::silent(Caller::local()), "executeShell", arguments, Input::default())
            .await?
        {
            let text = reply
                .content
                .iter()
                .filter_map(|block| block.as_text())
                .map(|block| block.text.as_str());
            problems.extend(
                reply
                    .is_error
                    .then(|| format!("a trial command failed: {}", text.collect::<String>())),
            );
        }
    }
    say!("")?;
    let warnings =
        catalog.complaints().into_iter().filter(|complaint| !problems.contains(complaint));
    warnings.chain(serve::notes(config)).try_for_each(|warning| say!("Warning: {warning}"))?;
    problems.iter().try_for_each(|problem| say!("Problem: {problem}"))?;
    if problems.is_empty() {
        say!("No problems.")?;
    }
    Ok(problems.is_empty())
}
