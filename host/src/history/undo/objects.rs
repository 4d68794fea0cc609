//! No undo brings back a ref, a reflog or an index whose objects `git gc` has pruned since.

use super::plan::{Action, Plan};
use super::{Request, stage};
use crate::history::{History, Reach};
use crate::journal::Kind;
use crate::journal::git::{HASH_BYTES, Role};
use crate::repository::index;
use crate::repository::plumbing::Git;
use crate::sandbox::find_program;
use anyhow::{Result, bail};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

const SUBMODULE_MODE: u32 = 0o160000;

type Ids = BTreeSet<String>;

/// Takes out of the plan what would break a repository, or refuses it. The objects that the step
/// has deleted may be the very ones, so `restore` is given those first.
pub fn check(
    history: &History,
    plan: &mut Plan,
    reach: &Reach,
    request: &Request,
    restore: impl Fn(&[Action]) -> Result<()>,
) -> Result<()> {
    let folders: BTreeSet<PathBuf> =
        plan.actions.iter().filter_map(Action::git_folder).map(Path::to_owned).collect();
    let Ok(program) = find_program("git", &reach.widest()) else { return Ok(()) };
    for folder in folders {
        let is_here = |action: &Action| action.git_folder() == Some(&folder);
        // A linked worktree's own folder may be gone, but its objects are in the common one.
        let common =
            folder.parent().filter(|above| above.ends_with("worktrees")).and_then(Path::parent);
        let git = Git { program: &program, top: common.unwrap_or(&folder) };
        if !history.store.disk.has(git.top, "HEAD") {
            continue;
        }
        let (mut essential, mut in_notes) = (Ids::new(), Ids::new());
        for action in plan.actions.iter().filter(|action| is_here(action)) {
            let ids =
                if action.role() == Some(Role::Note) { &mut in_notes } else { &mut essential };
            ids.extend(needed_by(history, action));
        }
        let all = &essential | &in_notes;
        if has_all(&git, &all) {
            continue;
        }
        let is_object = |action: &Action| {
            is_here(action) && action.role() == Some(Role::Object) && action.wanted.is_some()
        };
        if plan.actions.iter().any(is_object) {
            if request.dry_run {
                continue;
            }
            restore(&plan.actions.extract_if(.., |action| is_object(action)).collect::<Vec<_>>())?;
            if has_all(&git, &all) {
                continue;
            }
        }
        let shown = history.shown(&folder);
        if has_all(&git, &essential) {
            plan.actions.retain(|action| {
                !is_here(action) || action.role() != Some(Role::Note) || action.wanted.is_none()
            });
        } else if request.force {
            plan.actions.retain(|action| !is_here(action));
            plan.notes.push(format!(
                "{shown} is left as it is: git has pruned objects that its old state needs."
            ));
        } else {
            bail!(
                "Nothing was undone. git has pruned objects that the old state of {shown} needs. force restores the other files."
            );
        }
    }
    Ok(())
}

/// Where git cannot read the repository at all, an undo may be the very repair.
fn has_all(git: &Git, ids: &Ids) -> bool {
    let walks = |input: &str| {
        let arguments = [
            "--git-dir=.",
            "rev-list",
            "--objects",
            "--quiet",
            "--exclude-promisor-objects",
            "--stdin",
            "--not",
            "--all",
        ];
        git.output(&arguments, input.as_bytes()).is_some_and(|output| output.status.success())
    };
    ids.is_empty()
        || walks(&ids.iter().map(|id| format!("{id}\n")).collect::<String>())
        || !walks("")
}

/// The objects that the wanted entry names, and the present one does not.
fn needed_by(history: &History, action: &Action) -> Ids {
    let (store, Some(wanted)) = (&history.store, &action.wanted) else { return Ids::new() };
    let path = action.path();
    let is_log = action
        .git_folder()
        .and_then(|git| path.strip_prefix(git).ok())
        .is_some_and(|inside| inside.iter().any(|name| name == "logs"));
    let ids_in: fn(File) -> Option<Ids> = match (&wanted.kind, action.role()) {
        (Kind::Ref { value, .. }, _) => return ids_in_text(value),
        (Kind::File(_), Some(Role::Index)) => ids_in_index,
        (Kind::File(_), _) if is_log || path.ends_with("HEAD") => ids_in_text_file,
        _ => return Ids::new(),
    };
    let present = store.disk.file(path).ok().and_then(|(file, _)| ids_in(file)).unwrap_or_default();
    let wanted =
        stage::open_source(store, &action.source).ok().and_then(ids_in).unwrap_or_default();
    &wanted - &present
}

fn ids_in_text_file(mut file: File) -> Option<Ids> {
    let mut text = Vec::new();
    file.read_to_end(&mut text).ok()?;
    Some(ids_in_text(&text))
}

/// A ref has one at the start of its line, and a reflog two.
fn ids_in_text(text: &[u8]) -> Ids {
    let is_id = |word: &&str| {
        HASH_BYTES.contains(&(word.len() / 2))
            && word.bytes().all(|digit| digit.is_ascii_hexdigit())
            && word.bytes().any(|digit| digit != b'0')
    };
    let text = String::from_utf8_lossy(text);
    text.lines().flat_map(|line| line.split(' ').take(2)).filter(is_id).map(str::to_owned).collect()
}

fn ids_in_index(mut file: File) -> Option<Ids> {
    HASH_BYTES.into_iter().find_map(|hash_bytes| {
        let mut ids = Ids::new();
        file.rewind().ok()?;
        let trees = index::visit(file.try_clone().ok()?, hash_bytes, |entry| {
            if entry.mode != SUBMODULE_MODE {
                ids.insert(hex::encode(entry.object));
            }
        });
        ids.extend(trees.ok()?.iter().map(hex::encode));
        Some(ids)
    })
}
