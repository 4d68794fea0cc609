//! The tools that only read. The host runs their git with read-only grants, so a filter that a
//! repository configures can give its answer but change nothing.

use crate::repository::{Purpose, Repository, revision};
use crate::status::{Status, section};
use crate::{output, progress};
use combined_mcp_sdk::{Result, media, tool};
use std::num::NonZeroU64;

const NO_COMMITS: &str = "There are no commits yet.";
const MOST_COMMITS: u64 = 1_000_000;
const PLAIN_DIFF: [&str; 3] = ["--no-ext-diff", "--no-textconv", "--no-color"];

/// Show the branch and the staged, unstaged and untracked files.
#[tool(read_only, paths(read_repository(path, cwd)))]
pub fn git_status(
    /// The repository, in every git tool; default: the working directory
    path: Option<String>,
    /// Same as path
    cwd: Option<String>,
) -> Result<String> {
    let repository = Repository::open(path, cwd, Purpose::Read)?;
    let status = Status::of_all(&repository)?;
    let heading = format!("{}\n{}", status.branch, progress::describe(&repository)?);
    Ok(match status.changes().as_str() {
        "" => format!("{heading}Nothing to commit; the working tree is clean."),
        changes => format!("{heading}{}{changes}", repository.note_on_paths()),
    })
}

/// Show unstaged changes as a diff, and name untracked files.
#[tool(read_only, paths(read_repository(path, cwd)))]
pub fn git_diff(
    path: Option<String>,
    cwd: Option<String>,
    file: Option<String>,
    /// Staged changes instead
    staged: bool,
    /// Compare with this commit, or a range a..b
    r#ref: Option<String>,
    /// Only a summary
    stat: bool,
) -> Result<String> {
    let repository = Repository::open(path, cwd, Purpose::Read)?;
    let reference = r#ref.map(|value| revision("ref", value)).transpose()?;
    let pathspecs = repository.pathspecs(&file)?;
    let mut arguments = [&["diff"][..], &PLAIN_DIFF].concat();
    arguments.extend(staged.then_some("--cached"));
    arguments.extend(stat.then_some("--stat=200"));
    arguments.extend(reference.as_deref());
    let mut text = match repository.text(&arguments, &pathspecs) {
        Err(_) if reference.as_deref() == Some("HEAD") && !repository.has_commits()? => {
            String::new()
        }
        text => text?,
    };
    let is_range =
        reference.as_deref().is_some_and(|value| value.contains("..") || value.ends_with("^!"));
    let status = match file {
        _ if is_range => Status::default(),
        Some(_) => Status::of(&repository, &pathspecs)?,
        None => Status::of_all(&repository)?,
    };
    if text.is_empty() {
        text = match status.staged.len() {
            count if count > 0 && !staged => {
                format!("No unstaged changes; {count} staged (set staged to see them).\n")
            }
            _ if status.branch.ends_with("no commits yet") => {
                "No changes; there are no commits yet.\n".to_owned()
            }
            _ => "No changes.\n".to_owned(),
        };
    }
    Ok(text + &section("Untracked", &status.untracked))
}

/// List commits, newest first: hash, date, author and subject.
#[tool(read_only, paths(read_repository(path, cwd)))]
pub fn git_log(
    path: Option<String>,
    cwd: Option<String>,
    /// Only commits that change it
    file: Option<String>,
    /// A branch, commit or range
    r#ref: Option<String>,
    /// Default 20
    limit: Option<NonZeroU64>,
) -> Result<String> {
    let repository = Repository::open(path, cwd, Purpose::Read)?;
    let reference = r#ref.map(|value| revision("ref", value)).transpose()?;
    let limit = limit.map_or(20, NonZeroU64::get).min(MOST_COMMITS);
    // One more shows whether there are more.
    let count = format!("--max-count={}", limit + 1);
    let mut arguments = vec!["log", &count, "--date=short", "--format=%h %ad %an: %s"];
    arguments.extend(reference.as_deref());
    let outcome = repository.run(&arguments, &repository.pathspecs(&file)?, b"")?;
    if outcome.code != 0 && means_head(&reference) && !repository.has_commits()? {
        return Ok(NO_COMMITS.to_owned());
    }
    output::check("log", &outcome)?;
    let printed = String::from_utf8_lossy(&outcome.stdout.head);
    let whole_lines = printed.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let lines: Vec<_> = whole_lines.take(limit as usize).collect();
    let mut text = lines.concat();
    if text.len() < printed.len() || output::is_cut(&outcome.stdout) {
        let can_raise = lines.len() as u64 == limit && limit < MOST_COMMITS;
        let advice = if can_raise { "Raise limit" } else { "Give an older ref" };
        return Ok(format!("{text}[There are more than {}. {advice} to see them.]\n", lines.len()));
    }
    if text.is_empty() {
        text.push_str("No commits match.");
    }
    if std::fs::metadata(format!("{}/shallow", repository.common_folder)).is_ok() {
        return Ok(format!(
            "{}\n[The clone is shallow, so older commits may be missing.]\n",
            text.trim_end()
        ));
    }
    Ok(text)
}

/// Show a commit with its diff, or a file as it was in that commit.
#[tool(read_only, paths(read_repository(path, cwd)))]
pub fn git_show(
    path: Option<String>,
    cwd: Option<String>,
    /// Default HEAD
    r#ref: Option<String>,
    /// Show this file's contents at ref
    file: Option<String>,
    /// Only a summary of the changes
    stat: bool,
) -> Result<String> {
    let repository = Repository::open(path, cwd, Purpose::Read)?;
    let reference = r#ref.map(|value| revision("ref", value)).transpose()?;
    let commit = reference.as_deref().unwrap_or("HEAD");
    let mut arguments = [&["show", "--format=medium", "--date=iso"][..], &PLAIN_DIFF].concat();
    arguments.extend(stat.then_some("--stat=200"));
    let target = match &file {
        Some(file) if !stat => {
            vec![format!("{commit}:{}", repository.file_from_top(file)?), "--".to_owned()]
        }
        _ => [vec![commit.to_owned()], repository.pathspecs(&file)?].concat(),
    };
    let outcome = repository.run(&arguments, &target, b"")?;
    if outcome.code != 0 && means_head(&reference) && !repository.has_commits()? {
        return Ok(NO_COMMITS.to_owned());
    }
    output::check("show", &outcome)?;
    // A ref such as `HEAD:logo.png` names a file too.
    let is_file = || {
        let kind = repository.line(&["cat-file", "-t", &target[0]]);
        kind.is_ok_and(|kind| kind.as_deref() == Some("blob"))
    };
    match media::binary_type(&outcome.stdout.head) {
        Some(kind) if is_file() => {
            Ok(format!("[A binary file: {kind}, {} bytes.]", outcome.stdout.size))
        }
        _ => Ok(output::shown(outcome.stdout)),
    }
}

fn means_head(reference: &Option<String>) -> bool {
    reference.as_deref().is_none_or(|value| value == "HEAD")
}
