//! What commands get in place of credentials: variables, and programs for git to start.

use super::services::Found;
use crate::config::SecretSource;
use crate::network::{LOGIN_STAND_IN, stand_in};
use crate::rules::Remote;
use crate::sandbox::draft::Draft;
use crate::sandbox::{find_program, server_temp};
use crate::text::shell_quoted;
use anyhow::{Context, Result};
use parking_lot::Mutex;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn set_variables(draft: &mut Draft, found: &Found) {
    for (name, secret) in &draft.grants.secrets {
        if let SecretSource::Variable(original) = &secret.source {
            draft.environment.remove(original);
        }
        draft.environment.insert(name.clone(), stand_in(name));
    }
    for registry in &found.cargo_registries {
        let start = format!("CARGO_REGISTRIES_{}", registry.to_ascii_uppercase().replace('-', "_"));
        draft.environment.insert(format!("{start}_TOKEN"), LOGIN_STAND_IN.to_owned());
        draft.environment.insert(format!("{start}_CREDENTIAL_PROVIDER"), "cargo:token".to_owned());
    }
}

/// It outranks every config file, and yields to a command's own `git -c`.
fn set_git(draft: &mut Draft, key: &str, value: String) {
    let variables = &mut draft.environment;
    let count: usize =
        variables.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
    variables.insert(format!("GIT_CONFIG_KEY_{count}"), key.to_owned());
    variables.insert(format!("GIT_CONFIG_VALUE_{count}"), value);
    variables.insert("GIT_CONFIG_COUNT".to_owned(), (count + 1).to_string());
}

/// They are there even with no remotes, so that a refused push can name the one that it needs.
pub fn give_to_git(draft: &mut Draft) -> Result<()> {
    let program =
        std::env::current_exe()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned();
    draft.allow_reading(program.as_ref());
    let stand_in = format!("{} __git", shell_quoted(&program));
    set_git(draft, "core.sshCommand", format!("{stand_in} ssh"));
    set_git(draft, "credential.helper", format!("!{stand_in} credential"));
    set_git(draft, "credential.useHttpPath", "true".to_owned());
    if draft.grants.remotes.iter().any(|named| matches!(named.remote, Remote::Local(_)))
        && let Ok(git) = find_program("git", draft.grants)
    {
        let folder = draft.add_private_folder(&server_temp::root()?.join("git-core"), false)?;
        fill_exec_path(&folder, &git, &stand_in).context("cannot set git up for local remotes")?;
        draft.set("GIT_EXEC_PATH", &folder);
    }
    Ok(())
}

/// For a local remote, git starts a program from its own folder, and no setting can change that for
/// every remote. So it gets a folder with links to all the others.
fn fill_exec_path(folder: &Path, git: &Path, stand_in: &str) -> Result<()> {
    static FILLING: Mutex<()> = Mutex::new(());
    let _alone = FILLING.lock();
    if folder.read_dir()?.next().is_some() {
        return Ok(());
    }
    for subcommand in ["upload-pack", "receive-pack"] {
        let (script, git) =
            (folder.join(format!("git-{subcommand}")), shell_quoted(&git.to_string_lossy()));
        fs::write(
            &script,
            format!("#!/bin/sh\nexec {stand_in} local {git} {subcommand} \"$@\"\n"),
        )?;
        fs::set_permissions(script, Permissions::from_mode(0o700))?;
    }
    let printed = Command::new(git).arg("--exec-path").current_dir("/").output()?.stdout;
    for entry in PathBuf::from(String::from_utf8(printed)?.trim_end()).read_dir()?.flatten() {
        let link = folder.join(entry.file_name());
        if !link.exists() {
            symlink(entry.path(), link)?;
        }
    }
    Ok(())
}
