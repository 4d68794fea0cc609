//! An undo plants no file that starts programs. At a guarded name it puts back only what was
//! guarded there before, and so was the user's own.

use super::plan::{Action, Plan};
use super::stage;
use crate::guard::{CONFIG_FILES, git_config, may_complete_git_folder, planted_hook};
use crate::guard::{is_config_or_hook, is_git_layout};
use crate::history::{History, Reach};
use crate::journal::Kind;
use anyhow::{Result, bail};
use std::io::Read;
use std::path::{Path, PathBuf};

pub fn check(history: &History, plan: &Plan, reach: &Reach, made_by: &[String]) -> Result<()> {
    let refuse = |real: &Path, why: &str| {
        let shown = history.shown(real);
        bail!("Nothing was undone. {shown} could start programs outside the sandbox, and {why}.")
    };
    let completed = completed_git_folders(history, plan);
    for action in &plan.actions {
        let Some(wanted) = action.wanted.as_ref().filter(|wanted| wanted.kind != Kind::Folder)
        else {
            continue;
        };
        // Nobody has looked inside a cache, so it could bring in whatever a link could.
        let is_opaque = matches!(wanted.kind, Kind::Link(_) | Kind::Cache(_));
        let is_guarded = reach.guarded(action.path(), is_opaque, made_by).is_some()
            || completed
                .iter()
                .any(|folder| action.path().strip_prefix(folder).is_ok_and(is_config_or_hook));
        if !is_guarded {
            continue;
        }
        if action.is_forced && !reach.is_user() {
            return refuse(
                action.path(),
                "has changed since. Only `combined-mcp undo --force` may overwrite it",
            );
        }
        if !wanted.was_guarded && !is_harmless_config(history, action) {
            return refuse(action.path(), "a tool could have written this version of it");
        }
    }
    for folder in &completed {
        let is_unplanned = |path: &PathBuf| plan.action_at(path).is_none();
        let is_harmful = |path: &PathBuf| {
            let text = history.store.disk.read(path);
            path.symlink_metadata().is_ok()
                && text.is_none_or(|text| git_config::vet(&[], &text, |_| false).is_err())
        };
        let config = CONFIG_FILES
            .map(|name| folder.join(name))
            .into_iter()
            .filter(is_unplanned)
            .find(is_harmful);
        if let Some(path) = config.or_else(|| first_unplanned_hook(plan, folder)) {
            return refuse(&path, "the undo would make its folder a repository");
        }
    }
    Ok(())
}

/// The folders that git does not take for its own now, but may after the undo.
fn completed_git_folders<'a>(history: &History, plan: &'a Plan) -> Vec<&'a Path> {
    let disk = &history.store.disk;
    let mut folders = Vec::new();
    let arrives = |action: &&Action| action.wanted.is_some() && action.present.is_none();
    for path in plan.actions.iter().filter(arrives).map(Action::path) {
        if path.ends_with(".git") {
            folders.push(path);
        } else if let Some(folder) = path.parent()
            && may_complete_git_folder(path)
            && !folder.ends_with(".git")
        {
            let has = |name: &str| disk.has(folder, name);
            let will_have = |name: &str| match plan.action_at(&folder.join(name)) {
                Some(action) => action.wanted.is_some(),
                None => has(name),
            };
            if is_git_layout(will_have) && !is_git_layout(has) {
                folders.push(folder);
            }
        }
    }
    folders.dedup();
    folders
}

fn first_unplanned_hook(plan: &Plan, folder: &Path) -> Option<PathBuf> {
    let first = planted_hook(folder)?;
    let Ok(entries) = folder.join("hooks").read_dir() else { return Some(first) };
    let mut hooks = entries.flatten().map(|entry| entry.path()).chain([first]);
    hooks.find(|hook| hook.extension().is_none() && plan.action_at(hook).is_none())
}

fn is_harmless_config(history: &History, action: &Action) -> bool {
    let is_config = action
        .path()
        .file_name()
        .is_some_and(|name| CONFIG_FILES.iter().any(|config| name == *config));
    let mut text = Vec::new();
    is_config
        && stage::open_source(&history.store, &action.source)
            .is_ok_and(|file| file.take(git_config::MOST_BYTES).read_to_end(&mut text).is_ok())
        && git_config::vet(&[], &text, |_| false).is_ok()
}
