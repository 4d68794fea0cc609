//! The tools that change a repository. Hooks and signing run as the user configured them.

use crate::commit::{self, Scope};
use crate::repository::{Purpose, Repository, revision};
use crate::status::Status;
use crate::{staging, switch};
use combined_mcp_sdk::{Result, bail, schema, tool};

/// Commit all changes (git add .), or only the given files, or only what is staged.
#[tool(additive, drop_empty, paths(write_repository(path, cwd)))]
pub fn git_commit(
    message: String,
    path: Option<String>,
    cwd: Option<String>,
    #[keep_empty] files: Option<Vec<String>>,
    staged: bool,
) -> Result<String> {
    if message.trim().is_empty() {
        bail!("message is empty");
    }
    let repository = Repository::open(path, cwd, Purpose::Change)?;
    let scope = match &files {
        Some(_) if staged => bail!("give either files or staged"),
        Some(files) if files.is_empty() => {
            bail!("files is empty; leave it out to commit everything")
        }
        Some(files) => Scope::Files(files),
        None if staged => Scope::Staged,
        None => Scope::All,
    };
    commit::commit(&repository, scope, &message)
}

#[schema]
pub enum Action {
    List,
    Create,
    Switch,
}

/// List, create or switch branches.
#[tool(additive, drop_empty, paths(checkout(path, cwd)))]
pub fn git_branch(
    path: Option<String>,
    cwd: Option<String>,
    /// Default list
    action: Option<Action>,
    name: Option<String>,
    /// Where a new branch starts; with switch, creates it
    from: Option<String>,
) -> Result<String> {
    let repository = Repository::open(path, cwd, Purpose::Change)?;
    let name = name.map(|name| revision("name", name)).transpose()?;
    let from = from.map(|from| revision("from", from)).transpose()?;
    match (action, name) {
        (None | Some(Action::List), None) => list_branches(&repository),
        (None | Some(Action::List), Some(_)) => bail!("action: give create or switch with name"),
        (Some(_), None) => bail!("name is required to create or switch"),
        (Some(Action::Create), Some(name)) => {
            if from.is_none() && !repository.has_commits()? {
                bail!("There are no commits yet for a branch to start at.");
            }
            repository.text(&["branch", &name], from.as_slice())?;
            Ok(format!("Created branch {name}. The current branch is unchanged."))
        }
        (Some(Action::Switch), Some(name)) => switch::switch(&repository, &name, from),
    }
}

fn list_branches(repository: &Repository) -> Result<String> {
    let format = "--format=%(refname) %00%(HEAD) %(refname:short) %(objectname:short) %(subject)";
    let listing = repository.listing(&["branch", "--all", "--no-column", format], &[])?;
    let mut text = String::new();
    for line in String::from_utf8_lossy(&listing).split_inclusive('\n') {
        let Some((full_name, shown)) = line.split_once(" \0") else { continue };
        // It only points to a remote's default branch, and git shortens it to the remote's name.
        let is_remote_head = full_name.starts_with("refs/remotes/") && full_name.ends_with("/HEAD");
        if !is_remote_head {
            text.push_str(shown);
        }
    }
    if text.is_empty() { Ok(Status::of_all(repository)?.branch) } else { Ok(text) }
}

/// Stage or unstage files, and show the status.
#[tool(additive, idempotent, drop_empty, paths(write_repository(path, cwd)))]
pub fn git_stage(
    files: Vec<String>,
    path: Option<String>,
    cwd: Option<String>,
    unstage: bool,
) -> Result<String> {
    if files.is_empty() {
        bail!("files is empty");
    }
    let repository = Repository::open(path, cwd, Purpose::Change)?;
    if unstage {
        staging::unstage(&repository, &files)?;
    } else {
        staging::stage(&repository, &files)?;
    }
    Ok(match Status::of_all(&repository)?.changes() {
        changes if changes.is_empty() => "There are no changes.".to_owned(),
        changes => repository.note_on_paths() + &changes,
    })
}
