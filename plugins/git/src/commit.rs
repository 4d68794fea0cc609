//! Making a commit, and saying which one it was or why there is none.

use crate::repository::Repository;
use crate::staging::{self, Selection};
use crate::status::{Status, section};
use crate::{index, output, progress, switch};
use combined_mcp_sdk::run_to_end::Outcome;
use combined_mcp_sdk::{Result, bail, hints};

#[derive(Clone, Copy, PartialEq)]
pub enum Scope<'a> {
    All,
    Staged,
    Files(&'a [String]),
}

pub fn commit(repository: &Repository, scope: Scope, message: &str) -> Result<String> {
    if scope != Scope::Staged {
        check_working_tree(repository)?;
    }
    let outcome = match scope {
        Scope::All => {
            repository.text(&["add", "."], &[])?;
            run_commit(repository, &[], message)?
        }
        Scope::Staged => run_commit(repository, &[], message)?,
        Scope::Files(files) => commit_files(repository, files, message)?,
    };
    if outcome.code != 0 {
        bail!("{}", explain_failure(repository, &output::said(&outcome))?);
    }
    // HEAD may have moved on since, by a hook or by the user.
    let printed = String::from_utf8_lossy(&outcome.stdout.head);
    let id = id_in_summary(&printed).unwrap_or("HEAD");
    let format = "--format=Committed %h%d: %s";
    let summary = ["show", "--name-status", "--diff-merges=first-parent", format, id, "--"];
    let summary = repository.text(&summary, &[])?.replacen("\n\n", "\n", 1);
    Ok(summary + &repository.note_on_paths() + &output::remarks(&outcome))
}

fn check_working_tree(repository: &Repository) -> Result<()> {
    // Committing them would mark them resolved, conflict markers and all.
    if !repository.listing(&["ls-files", "--unmerged"], &[])?.is_empty() {
        let conflicts = section("Conflicts", &Status::of_all(repository)?.conflicts);
        bail!("Resolve these files and mark each with gitStage, then commit.\n{conflicts}");
    }
    if switch::is_half_done(repository)? {
        let advice = "If the changes are all yours, mark them with gitStage, then commit.";
        bail!("Nothing was committed. {} {advice}", switch::HALF_DONE);
    }
    Ok(())
}

fn run_commit(repository: &Repository, pathspecs: &[String], message: &str) -> Result<Outcome> {
    repository.run(&["commit", "--cleanup=whitespace", "--file=-"], pathspecs, message.as_bytes())
}

/// git's summary starts like `[main (root-commit) 1a2b3c4] subject`.
fn id_in_summary(summary: &str) -> Option<&str> {
    summary.split(' ').skip(1).find_map(|word| word.strip_suffix(']'))
}

fn commit_files(repository: &Repository, files: &[String], message: &str) -> Result<Outcome> {
    let (top, selection) = (repository.at_top(), Selection::new(repository, files)?);
    let base = top.base()?;
    for change in index::staged(&top, &base)? {
        if change.is_deletion()
            && selection.covers(&change.path)
            && top.metadata(&change.path).is_some()
        {
            let name = String::from_utf8_lossy(&change.path);
            bail!(
                "{name} is staged for removal but still there, and files would undo that. Set staged instead."
            );
        }
    }
    if staging::suits_pathspecs(files) {
        // `commit --only` stages the rest, and `add` would refuse a staged deletion.
        let pathspecs = repository.pathspecs(files)?;
        index::add(&top, &index::untracked(&top, &pathspecs)?)?;
        return run_commit(repository, &pathspecs, message);
    }

    // What `commit --only` does, without its pathspecs.
    if let Some(operation) =
        progress::operations(repository)?.into_iter().find(|found| found.commits_whole_index)
    {
        bail!(
            "A {} is in progress, so its files are committed together. Leave files out.",
            operation.name
        );
    }
    staging::stage_selection(&top, &selection)?;
    let mut chosen = index::staged(&top, &base)?;
    let staged_count = chosen.len();
    chosen.retain(|change| selection.covers(&change.path));
    if chosen.len() == staged_count {
        return run_commit(repository, &[], message);
    }
    top.with_scratch_index(|scratch| {
        scratch.text(&["read-tree", &base], &[])?;
        index::set(scratch, chosen.iter().map(|change| (&change.new, &change.path)))?;
        run_commit(scratch, &[], message)
    })
}

fn explain_failure(repository: &Repository, said: &str) -> Result<String> {
    let said_any = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    let starts_a_line = |phrase: &&str| said.lines().any(|line| line.starts_with(phrase));
    if ["nothing to commit", "nothing added to commit", "no changes added to commit"]
        .iter()
        .any(starts_a_line)
    {
        return Ok(format!("Nothing to commit.\n{}", Status::of_all(repository)?.changes()));
    }
    let advice = if said_any(&["identity unknown", "auto-detection is disabled"]) {
        "\nNo author is set. Set user.name and user.email in git's config.".to_owned()
    } else if said_any(&["failed to sign", "failed to write commit object"]) {
        signing_advice(repository)?
    } else {
        String::new()
    };
    Ok(format!("Nothing was committed. git said:\n{said}{advice}"))
}

fn signing_advice(repository: &Repository) -> Result<String> {
    let setting = |arguments: &[&str]| -> Result<String> {
        Ok(repository.line(&[&["config"], arguments].concat())?.unwrap_or_default())
    };
    let mut lines = Vec::new();
    if setting(&["gpg.format"])? == "ssh" {
        lines.extend(hints::allow_line("sockets", "ssh-agent"));
        let key = setting(&["--type=path", "user.signingKey"])?;
        // Given the private key's name, ssh-keygen still signs through the agent with the public one.
        if key.starts_with('/') {
            lines.extend(hints::allow_line(
                "read",
                &format!("{}.pub", key.trim_end_matches(".pub")),
            ));
        }
    } else {
        lines.extend(hints::allow_line("sockets", "gpg-agent"));
    }
    let lines = lines.join("\n");
    Ok(format!(
        "\nThe commit must be signed. To let git use their agent, the user can run:\n{lines}"
    ))
}
