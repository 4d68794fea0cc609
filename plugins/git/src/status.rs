//! `git status`, parsed and worded.

use crate::narrowing;
use crate::repository::Repository;
use combined_mcp_sdk::Result;
use std::fmt::Write;

#[derive(Default)]
pub struct Status {
    pub branch: String,
    pub staged: Vec<String>,
    pub unstaged: Vec<String>,
    pub untracked: Vec<String>,
    pub conflicts: Vec<String>,
}

impl Status {
    pub fn of_all(repository: &Repository) -> Result<Self> {
        Self::of(repository, &narrowing::pathspecs(repository)?)
    }

    pub fn of(repository: &Repository, pathspecs: &[String]) -> Result<Self> {
        let arguments = ["status", "--porcelain=v1", "--branch", "-z", "--untracked-files=normal"];
        let output = repository.listing(&arguments, pathspecs)?;
        let output = String::from_utf8_lossy(&output);
        let mut status = Self::default();
        let mut records = output.split('\0');
        while let Some(record) = records.next() {
            let Some((code, path)) = record.split_at_checked(3) else { continue };
            let path = on_one_line(path);
            let [index, tree, _] = *code.as_bytes() else { continue };
            let is_renamed = [index, tree].iter().any(|side| matches!(side, b'R' | b'C'));
            let source = if is_renamed { records.next().unwrap_or_default() } else { "" };
            let source = on_one_line(source);
            match (index, tree) {
                (b'#', b'#') => status.branch = branch_line(&path),
                (b'?', b'?') => status.untracked.push(path),
                (b'U', _) | (_, b'U') | (b'A', b'A') | (b'D', b'D') => status.conflicts.push(path),
                _ => {
                    status.staged.extend(change_line(index, &source, &path));
                    status.unstaged.extend(change_line(tree, &source, &path));
                }
            }
        }
        Ok(status)
    }

    pub fn changes(&self) -> String {
        let sections = [
            ("Conflicts", &self.conflicts),
            ("Staged", &self.staged),
            ("Not staged", &self.unstaged),
            ("Untracked", &self.untracked),
        ];
        sections.into_iter().map(|(title, lines)| section(title, lines)).collect()
    }
}

pub fn section(title: &str, lines: &[String]) -> String {
    let mut text = if lines.is_empty() { String::new() } else { format!("{title}:\n") };
    for line in lines {
        let _ = writeln!(text, "  {line}");
    }
    text
}

fn on_one_line(path: &str) -> String {
    path.replace('\n', "\\n")
}

fn branch_line(header: &str) -> String {
    match header.strip_prefix("No commits yet on ") {
        Some(branch) => format!("On branch {branch}, no commits yet"),
        None if header.starts_with("HEAD (no branch)") => "HEAD is detached".to_owned(),
        None => format!("On branch {}", header.replacen("...", ", tracking ", 1)),
    }
}

fn change_line(code: u8, source: &str, path: &str) -> Option<String> {
    Some(match code {
        b'M' => format!("modified {path}"),
        b'A' => format!("added {path}"),
        b'D' => format!("deleted {path}"),
        b'T' => format!("changed type {path}"),
        b'R' => format!("renamed {source} -> {path}"),
        b'C' => format!("copied {source} -> {path}"),
        _ => return None,
    })
}
