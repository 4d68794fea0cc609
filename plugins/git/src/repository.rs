//! Finding a repository inside the grants, and running git in it with arguments that stay data.

use crate::output;
use combined_mcp_sdk::run::{self, Command};
use combined_mcp_sdk::run_to_end::{self, Outcome};
use combined_mcp_sdk::{Result, bail, files};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Several hundred thousand names. More would not fit the plugin's memory once parsed.
const MOST_LISTING_BYTES: u64 = 48 << 20;
/// An editor's git holds a lock for a moment, and so does that of a call that was just cancelled.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// Nothing may outlive a call, so git starts no monitor and no background maintenance.
const SETTINGS: [&str; 6] = [
    "color.ui=never",
    "core.quotePath=false",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "log.showSignature=false",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Read,
    Change,
}

#[derive(Clone)]
pub struct Repository {
    /// Where git runs; file arguments are relative to it.
    folder: String,
    top: String,
    /// This worktree's own, and the one that all worktrees share.
    pub git_folder: String,
    pub common_folder: String,
    /// In place of the repository's own.
    index_file: Option<String>,
    purpose: Purpose,
}

impl Repository {
    pub fn open(path: Option<String>, cwd: Option<String>, purpose: Purpose) -> Result<Self> {
        if path.is_some() && cwd.is_some() && path != cwd {
            bail!(
                "path and cwd both name the repository; give one, and name files with file or files"
            );
        }
        let given = path.or(cwd).unwrap_or_else(|| ".".to_owned());
        // First, so that a denial offers the repository and not just one folder of it.
        let top = files::repository_top(&given)?;
        let folder = files::resolve(&given)?;
        match std::fs::metadata(&folder) {
            Ok(found) if found.is_dir() => {}
            Ok(_) => bail!(
                "path: {given} is a file, but path names the repository's folder; a file goes in file or files"
            ),
            Err(_) => bail!("path: {given} does not exist"),
        }
        let is_bare =
            || ["HEAD", "objects"].iter().all(|name| Path::new(&folder).join(name).exists());
        let (top, git_folder) = match top {
            Some(top) => (top.clone(), format!("{top}/.git")),
            None if is_bare() => (folder.clone(), folder.clone()),
            None => bail!("{folder} is not in a git repository; give one's folder as path"),
        };
        let (git_folder, common_folder) = find_storage(&top, &git_folder)?;
        Ok(Self { folder, top, git_folder, common_folder, index_file: None, purpose })
    }

    pub fn top(&self) -> &str {
        &self.top
    }

    /// There, all of git's commands take and give paths alike.
    pub fn at_top(&self) -> Self {
        Self { folder: self.top.clone(), ..self.clone() }
    }

    /// Works at the top with an index that starts empty, and leaves the real one alone.
    pub fn with_scratch_index<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let time = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos();
        let index_file = Some(format!("{}/index-{time}", run::temp_folder()?));
        let scratch = Self { index_file, ..self.at_top() };
        let result = work(&scratch);
        // Only programs reach the temp folder, and git can empty the file but not delete it.
        let _ = scratch.run(&["read-tree", "--empty"], &[], b"");
        result
    }

    /// What is at a path that is relative to the top.
    pub fn metadata(&self, path: &[u8]) -> Option<std::fs::Metadata> {
        std::fs::symlink_metadata(self.absolute(path)?).ok()
    }

    pub fn absolute(&self, path: &[u8]) -> Option<String> {
        Some(format!("{}/{}", self.top, std::str::from_utf8(path).ok()?))
    }

    /// Results name files from the top, so they say where that is if the caller is elsewhere.
    pub fn note_on_paths(&self) -> String {
        if self.folder == self.top {
            return String::new();
        }
        format!("Paths are relative to {}\n", self.top)
    }

    /// A file argument as an absolute path, which git cannot take for an option.
    pub fn file(&self, file: &str) -> Result<String> {
        let (folder, name) = match file.rsplit_once('/') {
            Some((_, "" | "." | "..")) => (file, ""),
            None if matches!(file, "." | "..") => (file, ""),
            Some(("", name)) => ("/", name),
            Some(split) => split,
            None => (".", file),
        };
        // The last name is left alone: git tracks a link, not what it points to.
        let is_anchored = ["/", "~/", "file://"].iter().any(|start| file.starts_with(start));
        let folder =
            if is_anchored { folder.to_owned() } else { format!("{}/{folder}", self.folder) };
        let real = Path::new(&files::resolve(&folder)?).join(name);
        if file.is_empty() || !real.starts_with(&self.top) {
            bail!("\"{file}\" is not inside the repository {}", self.top);
        }
        Ok(real.to_string_lossy().into_owned())
    }

    /// The same, relative to the top.
    pub fn file_from_top(&self, file: &str) -> Result<String> {
        Ok(self.file(file)?[self.top.len()..].trim_matches('/').to_owned())
    }

    /// `--`, then each file as a literal. `--literal-pathspecs` would leak into hooks.
    pub fn pathspecs<'a>(
        &self,
        files: impl IntoIterator<Item = &'a String>,
    ) -> Result<Vec<String>> {
        let literal = |file: &String| Ok(format!(":(literal){}", self.file(file)?));
        std::iter::once(Ok("--".to_owned())).chain(files.into_iter().map(literal)).collect()
    }

    pub fn has_commits(&self) -> Result<bool> {
        Ok(self.run(&["rev-parse", "--quiet", "--verify", "HEAD"], &[], b"")?.code != 1)
    }

    /// The object's id, if there is one by that name.
    pub fn id_of(&self, name: &str) -> Result<Option<String>> {
        self.line(&["rev-parse", "--quiet", "--verify", name])
    }

    pub fn current_branch(&self) -> Result<Option<String>> {
        self.line(&["branch", "--show-current"])
    }

    /// HEAD's id or, before the first commit, that of the empty tree.
    pub fn base(&self) -> Result<String> {
        match self.id_of("HEAD")? {
            Some(head) => Ok(head),
            None => self.empty_tree(),
        }
    }

    pub fn empty_tree(&self) -> Result<String> {
        Ok(self.text(&["hash-object", "-t", "tree", "--stdin"], &[])?.trim().to_owned())
    }

    /// The first line that git printed, if it succeeded.
    pub fn line(&self, arguments: &[&str]) -> Result<Option<String>> {
        let outcome = self.run(arguments, &[], b"")?;
        let text = String::from_utf8_lossy(&outcome.stdout.head);
        Ok(text.lines().next().filter(|_| outcome.code == 0).map(str::to_owned))
    }

    /// What git printed, to be shown, or an error with what it said.
    pub fn text(&self, arguments: &[&str], more: &[String]) -> Result<String> {
        let outcome = self.run(arguments, more, b"")?;
        output::check(arguments[0], &outcome)?;
        Ok(output::shown(outcome.stdout))
    }

    /// All that git printed, to be parsed. A part of it would give wrong answers.
    pub fn listing(&self, arguments: &[&str], more: &[String]) -> Result<Vec<u8>> {
        let command = self.command(arguments, more, b"")?;
        let outcome = run_to_end::run(&command, Some(MOST_LISTING_BYTES))?;
        output::check(arguments[0], &outcome)?;
        if output::is_cut(&outcome.stdout) {
            let (name, size) = (arguments[0], outcome.stdout.size);
            bail!("git {name} listed {size} bytes of names, too many to take in. Use the shell.");
        }
        Ok(outcome.stdout.head)
    }

    /// For a command that reads a list.
    pub fn feed(&self, arguments: &[&str], list: &[u8]) -> Result<()> {
        if list.is_empty() {
            return Ok(());
        }
        output::check(arguments[0], &self.run(arguments, &[], list)?)
    }

    pub fn run(&self, arguments: &[&str], more: &[String], stdin: &[u8]) -> Result<Outcome> {
        let (command, started) = (self.command(arguments, more, stdin)?, Instant::now());
        loop {
            let outcome = run_to_end::run(&command, None)?;
            if !output::found_index_locked(&outcome) || started.elapsed() > LOCK_TIMEOUT {
                return Ok(outcome);
            }
            std::thread::sleep(LOCK_POLL);
        }
    }

    fn command(&self, arguments: &[&str], more: &[String], stdin: &[u8]) -> Result<Command> {
        let mut settings: Vec<String> = SETTINGS.map(String::from).into();
        let mut environment =
            vec![("LANGUAGE", "C"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_NO_LAZY_FETCH", "1")];
        match self.purpose {
            Purpose::Read => {
                environment.push(("GIT_OPTIONAL_LOCKS", "0"));
                // The LFS filter stores what it cleans, and the repository is read-only here.
                settings.push(format!("lfs.storage={}/lfs", run::temp_folder()?));
            }
            Purpose::Change => settings.push("user.useConfigOnly=true".to_owned()),
        }
        if let Some(index_file) = &self.index_file {
            environment.push(("GIT_INDEX_FILE", index_file));
            // Or half of it would be written into the repository.
            settings.push("core.splitIndex=false".to_owned());
        }
        let settings = settings.into_iter().flat_map(|setting| ["-c".to_owned(), setting]);
        let arguments = arguments.iter().map(|argument| (*argument).to_owned());
        Ok(Command {
            program: "git".to_owned(),
            arguments: settings.chain(arguments).chain(more.iter().cloned()).collect(),
            directory: Some(self.folder.clone()),
            environment: environment
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            stdin: stdin.into(),
        })
    }
}

/// A ref or branch name that git cannot take for an option.
pub fn revision(argument: &str, value: String) -> Result<String> {
    if value.is_empty() || value.starts_with('-') || value.contains(char::is_control) {
        bail!("{argument}: {value:?} is not a valid name; it may not be empty or start with -");
    }
    Ok(value)
}

/// The worktree's own git folder and the common one, if all of the repository's data is granted. The
/// kernel would stop git at each of these too, but git's error would not name the folder.
fn find_storage(top: &str, git_folder: &str) -> Result<(String, String)> {
    let follow = |base: &str, target: &str| {
        let target = Path::new(base).join(target.trim_end_matches(['\r', '\n']));
        files::resolve(&target.to_string_lossy())
            .map_err(|denial| format!("The repository keeps its data in another folder. {denial}"))
    };
    let mut folder = files::resolve(git_folder)?;
    if let Ok(pointer) = std::fs::read_to_string(&folder) {
        folder = follow(top, pointer.strip_prefix("gitdir: ").unwrap_or(&pointer))?;
    }
    let private = folder.clone();
    if let Ok(common) = std::fs::read_to_string(format!("{folder}/commondir")) {
        folder = follow(&folder, &common)?;
    }
    let objects = follow(&folder, "objects")?;
    let alternates =
        std::fs::read_to_string(format!("{objects}/info/alternates")).unwrap_or_default();
    for alternate in alternates.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        follow(&objects, alternate)?;
    }
    Ok((private, folder))
}
