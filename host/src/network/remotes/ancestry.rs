//! Whether one commit descends from another. A tool can forge all of a repository: grafts, replacements
//! and even objects. So git only reads the objects, from an empty repository of ours, and each counts
//! only if it has the hash that names it.

use crate::network::origin::Origin;
use crate::network::user_program::{self, Started};
use crate::repository::{git_folder_of, repository_top};
use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

/// The search goes outwards from the new commit, and a push is seldom far from the old one.
const MOST_COMMITS: usize = 100_000;
const MOST_COMMIT_BYTES: usize = 4 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(30);
const SHA1_DIGITS: usize = 40;

pub struct Ancestry<'a> {
    origin: &'a Origin,
    reader: Option<Reader>,
}

/// `git cat-file --batch`.
struct Reader {
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
    _git: Started,
    _repository: TempDir,
}

fn objects_of(directory: &Path) -> [PathBuf; 2] {
    let top = repository_top(directory).unwrap_or(directory);
    [git_folder_of(top).join("objects"), directory.join("objects")]
}

impl<'a> Ancestry<'a> {
    pub fn of(origin: &'a Origin) -> Self {
        Self { origin, reader: None }
    }

    pub async fn leads_to(&mut self, new: &str, old: &str) -> Result<bool> {
        if self.reader.is_none() {
            self.reader = Some(Reader::start(self.origin, new.len() == SHA1_DIGITS)?);
        }
        let reader = self.reader.as_mut().expect("it has just been started");
        let search = async {
            let (mut pending, mut seen) = (VecDeque::from([new.to_owned()]), HashSet::new());
            while let Some(commit) = pending.pop_front().filter(|_| seen.len() < MOST_COMMITS) {
                for parent in reader.parents(&commit).await? {
                    if parent == old {
                        return Ok(true);
                    }
                    if seen.insert(parent.clone()) {
                        pending.push_back(parent);
                    }
                }
            }
            Ok(false)
        };
        tokio::time::timeout(TIME_LIMIT, search).await.context("cannot read the pushed commits")?
    }
}

impl Reader {
    fn start(origin: &Origin, is_sha1: bool) -> Result<Self> {
        let grants = origin.command.access().grants;
        let project = grants.project.as_ref().map(|project| &project.root);
        let folders = origin.directory.iter().chain(project).flat_map(|folder| objects_of(folder));
        let alternates: Vec<_> = folders.filter(|folder| folder.is_dir()).collect();
        let alternates: Vec<_> = alternates.iter().filter_map(|folder| folder.to_str()).collect();

        let repository = tempfile::tempdir_in(&origin.command.surroundings.state)?;
        let format = if is_sha1 { "sha1" } else { "sha256" };
        let config =
            format!("[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {format}\n");
        for folder in ["objects/info", "refs"] {
            std::fs::create_dir_all(repository.path().join(folder))?;
        }
        for (name, text) in [
            ("HEAD", "ref: refs/heads/main\n"),
            ("config", &config),
            ("objects/info/alternates", &alternates.join("\n")),
        ] {
            std::fs::write(repository.path().join(name), text)?;
        }
        let mut git =
            user_program::command(&["git", "cat-file", "--batch"], &grants.tool_writable)?;
        git.env("GIT_DIR", repository.path());
        let mut git = user_program::start(git)?;
        let (questions, answers) =
            git.0.stdin.take().zip(git.0.stdout.take()).context("no pipes")?;
        Ok(Self { questions, answers: BufReader::new(answers), _git: git, _repository: repository })
    }

    /// None, unless the object is there, is a commit and is what its name says.
    async fn parents(&mut self, id: &str) -> Result<Vec<String>> {
        self.questions.write_all(format!("{id}\n").as_bytes()).await?;
        let mut head = String::new();
        self.answers.read_line(&mut head).await?;
        let [_, kind, size] = head.split_whitespace().collect::<Vec<_>>()[..] else {
            return Ok(Vec::new());
        };
        let size: usize = size.parse()?;
        anyhow::ensure!(size <= MOST_COMMIT_BYTES, "{id} is too large to be a commit");
        // A newline follows it.
        let mut body = vec![0; size + 1];
        self.answers.read_exact(&mut body).await?;
        let object = [format!("{kind} {size}\0").as_bytes(), &body[..size]].concat();
        let algorithm = if id.len() == SHA1_DIGITS { &SHA1_FOR_LEGACY_USE_ONLY } else { &SHA256 };
        if kind != "commit" || hex::encode(digest(algorithm, &object)) != id {
            return Ok(Vec::new());
        }
        // Only the lines right after the tree's count, as for git.
        let text = String::from_utf8_lossy(&body);
        let parents = text.split('\n').skip(1).map_while(|line| line.strip_prefix("parent "));
        Ok(parents.map(str::to_owned).collect())
    }
}
