//! `check`.

use super::{say, serve};
use crate::auth::tokens::TokenFile;
use crate::auth::{Authenticator, Caller};
use crate::blocking::blocking;
use crate::call::{Client, Input};
use crate::config::{Config, SandboxMode};
use crate::dispatch::{Dispatcher, Outcome};
use crate::grants::{CommandSettings, Grants, Setting};
use crate::network::secret_value;
use crate::platform::{SYSTEM_FOLDERS, enforcement, namespaces_advice, sandbox_level, support};
use crate::registry::Catalog;
use crate::repository::plumbing::Git;
use crate::sandbox::find_program;
use crate::store::Database;
use crate::text::printable;
use anyhow::Result;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub async fn run(config: &Config, dispatcher: &Dispatcher) -> Result<bool> {
    let (at, catalog) = (&config.locations, dispatcher.registry.complete().await);
    let state = if config.has_file { "valid" } else { "none; the defaults apply" };
    say!("Config:  {} ({state})", at.config.display())?;
    say!("Plugins: {}\nState:   {}", at.plugins.display(), at.state.display())?;
    let store = Database::new(config);
    say!("Store:   {}", store.name())?;
    say!("Auth:    {}", Authenticator::new(config)?.summary())?;
    show_project(config)?;
    show_grants(&catalog)?;
    show_enforcement(config)?;

    let mut problems = catalog.problems.clone();
    problems.extend(TokenFile::at(at).read().err().map(|error| format!("{error:#}")));
    if !config.file.server.read_only {
        problems.extend(try_command(&catalog, dispatcher).await?);
    }
    problems.extend(failing_secrets(&catalog).await);
    let key_failure = config.state_key().and_then(|key| key.read_key().err());
    let store_failure = blocking(move || store.check_connection()).await.err();
    problems.extend(key_failure.iter().chain(&store_failure).map(|error| format!("{error:#}")));
    let mut warnings = catalog.complaints();
    warnings.retain(|complaint| !problems.contains(complaint));
    warnings.extend(serve::notes(config));
    warnings.extend(unreachable_project(&catalog));
    warnings.extend(unenforced_network(&catalog));
    warnings.extend(tracked_denied_files(&catalog));
    say!("")?;
    warnings.iter().try_for_each(|warning| say!("Warning: {warning}"))?;
    problems.iter().try_for_each(|problem| say!("Problem: {problem}"))?;
    if problems.is_empty() {
        say!("No problems.")?;
    }
    Ok(problems.is_empty())
}

fn show_project(config: &Config) -> Result<()> {
    let Some(project) = &config.project else { return Ok(say!("Project: none")?) };
    let mut line = project.root.display().to_string();
    if project.is_linked_worktree() {
        line += &format!(", a linked worktree of {}", project.main.display());
    }
    if let Some(name) = &project.name {
        line += &format!(", named {name}");
    }
    if project.start != project.root {
        line += &format!("; relative paths start in {}", project.start.display());
    }
    Ok(say!("Project: {} (from {})", printable(&line), config.allowed_by)?)
}

fn show_grants(catalog: &Catalog) -> Result<()> {
    say!("\nWhat each can reach, and where that is written")?;
    let all = || catalog.families.iter().flat_map(|family| &family.grants().settings);
    let width = all().map(|setting| setting.key.len() + setting.value.len()).max().unwrap_or(0);
    for family in &catalog.families {
        let (name, settings) = (family.name(), &family.grants().settings);
        if settings.is_empty() {
            say!("  {name}: no grants")?;
        }
        for Setting { key, value, source } in settings {
            let grant = format!("{name}: {key} {value}");
            say!("  {}", printable(&format!("{grant:<0$}  ({source})", width.min(60) + 9)))?;
        }
    }
    let is_confined = |grants: &Grants| grants.is_shell() && !grants.is_unconfined();
    if catalog.families.iter().any(|family| is_confined(family.grants())) {
        let mut system = SYSTEM_FOLDERS.to_vec();
        system.retain(|folder| Path::new(folder).exists());
        let system = system.join(" ");
        say!(
            "  Commands also have the scratch folder and a private home, and read PATH, toolchains and {system}."
        )?;
        say!("  A plugin's programs have no network.")?;
    }
    Ok(())
}

fn show_enforcement(config: &Config) -> Result<()> {
    let level = sandbox_level();
    if level == 0 {
        return Ok(say!("\nThis kernel has no Landlock: it enforces nothing for commands.")?);
    }
    let (settings, support) = (CommandSettings::of(config), support());
    let gate = support.gate && settings.sandbox != SandboxMode::Basic;
    let tier = if support.namespaces { "with namespaces" } else { "without namespaces" };
    let basic = if gate { "" } else { ", basic" };
    say!("\nWhat this kernel enforces for commands (Landlock ABI {level}, {tier}{basic})")?;
    for (what, how) in enforcement(level, support.namespaces, gate) {
        say!("  {what:<38}{how}")?;
    }
    say!(
        "  {:<38}{} bytes, {} tasks",
        "limits for all commands together",
        settings.memory,
        settings.tasks
    )?;
    if !support.namespaces {
        say!("\nTo get namespaces: {}", namespaces_advice())?;
    }
    Ok(())
}

fn can_start(grants: &Grants) -> bool {
    grants.working_directory.as_ref().is_some_and(|start| grants.folder_of(start).is_some())
}

/// Why the simplest command fails, if it does.
async fn try_command(catalog: &Catalog, dispatcher: &Dispatcher) -> Result<Option<String>> {
    const TOOL: &str = "executeShell";
    if !catalog.tool(TOOL).is_some_and(|tool| !tool.ask && can_start(tool.family.grants())) {
        return Ok(None);
    }
    let arguments = [("command".to_owned(), "true".into())].into_iter().collect();
    let client = Client::silent(Caller::local());
    match dispatcher.call_tool(client, TOOL, arguments, Input::default(), None).await? {
        Outcome::Done(reply) if reply.is_error => {
            let blocks = reply.content.iter().filter_map(|block| block.as_text());
            let text: String = blocks.map(|block| block.text.as_str()).collect();
            Ok(Some(format!("a trial command failed: {text}")))
        }
        _ => Ok(None),
    }
}

async fn failing_secrets(catalog: &Catalog) -> Vec<String> {
    let all = catalog.families.iter().map(|family| family.grants());
    let reads = all.flat_map(|grants| {
        grants.secrets.iter().map(move |(name, secret)| secret_value(name, &secret.source, grants))
    });
    let failures = futures::future::join_all(reads).await.into_iter().filter_map(Result::err);
    failures.map(|denial| printable(&denial.reason.to_string())).collect()
}

fn unenforced_network(catalog: &Catalog) -> Option<String> {
    let shell =
        catalog.families.iter().map(|family| family.grants()).find(|grants| grants.is_shell())?;
    let has_rules =
        !shell.secrets.is_empty() || !shell.remotes.is_empty() || !shell.has_every_public_host();
    let warning = "hosts, secrets and remotes in [shell] need the full sandbox";
    (has_rules && shell.commands.sandbox != SandboxMode::Full).then(|| warning.to_owned())
}

fn unreachable_project(catalog: &Catalog) -> Vec<String> {
    let all = catalog.families.iter().map(|family| family.grants());
    let shut_out = all.filter(|grants| grants.working_directory.is_some() && !can_start(grants));
    let warning = |grants: &std::sync::Arc<Grants>| {
        format!("{} cannot reach this project, so it refuses to work there", grants.grantee.family)
    };
    shut_out.map(warning).collect()
}

/// git keeps a copy of each tracked file, which `deny` does not cover.
fn tracked_denied_files(catalog: &Catalog) -> Option<String> {
    let root = &catalog.project.as_ref()?.root;
    let all = || catalog.families.iter().map(|family| family.grants());
    let denying = all().find(|grants| !grants.deny.is_empty())?;
    let program = find_program("git", denying).ok()?;
    let listed = Git { program: &program, top: root }.run(&["ls-files", "-z"], b"")?;
    let tracked = listed.split(|byte| *byte == 0).map(OsStr::from_bytes);
    let is_denied = |name: &&OsStr| all().any(|grants| grants.deny.matches(&root.join(name)));
    let names: Vec<_> = tracked.filter(is_denied).take(5).map(OsStr::to_string_lossy).collect();
    if names.is_empty() {
        return None;
    }
    let names = printable(&names.join(", "));
    Some(format!(
        "deny covers files that git tracks, and git can show their committed text: {names}"
    ))
}
