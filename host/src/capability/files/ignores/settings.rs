//! The settings that bear on ignoring, from each config file in git's order.

use super::sources::{NamedBy, Sources};
use crate::environment::{variable, xdg_folder};
use crate::repository::config::{self, Entry};
use gix_ignore::glob::wildmatch;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Ends a circle of includes.
const MOST_FILES: usize = 64;

pub struct Settings {
    pub excludes_file: Option<(PathBuf, NamedBy)>,
    pub ignores_case: bool,
    pub names_worktree: bool,
    /// The length of an object's id.
    pub hash_bytes: usize,
    /// False if one of the files could not be read.
    pub is_complete: bool,
}

pub struct Folders<'a> {
    pub home: &'a Path,
    pub top: &'a Path,
    /// The worktree's own git folder, and the one that all worktrees share.
    pub private: &'a Path,
    pub common: &'a Path,
}

struct Reader<'a> {
    sources: &'a Sources,
    folders: &'a Folders<'a>,
    settings: Settings,
    has_worktree_config: bool,
    remote_urls: Vec<String>,
    files_read: usize,
}

impl Settings {
    pub fn read(sources: &Sources, folders: &Folders) -> Self {
        let base = xdg_folder("XDG_CONFIG_HOME", &folders.home.join(".config")).join("git");
        let settings = Self {
            excludes_file: Some((base.join("ignore"), NamedBy::User)),
            ignores_case: false,
            names_worktree: false,
            hash_bytes: 20,
            is_complete: true,
        };
        let mut reader = Reader {
            sources,
            folders,
            settings,
            has_worktree_config: false,
            remote_urls: Vec::new(),
            files_read: 0,
        };
        // The user's files come first, but can have conditions on the repository's remotes.
        let local = folders.common.join("config");
        let local_entries = reader.entries(&local, NamedBy::Repository);
        reader.remote_urls = local_entries
            .iter()
            .filter(|entry| entry.key.starts_with(b"remote.") && entry.key.ends_with(b".url"))
            .filter_map(|entry| entry.value_text().map(String::from))
            .collect();
        for path in users_files(folders.home, &base) {
            reader.read_file(&path, NamedBy::User);
        }
        reader.apply(&local_entries, &local, NamedBy::Repository);
        if reader.has_worktree_config {
            reader.read_file(&folders.private.join("config.worktree"), NamedBy::Repository);
        }
        reader.settings
    }
}

fn users_files(home: &Path, base: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if !variable("GIT_CONFIG_NOSYSTEM").is_some_and(|value| config::is_true(&value)) {
        paths.push(variable("GIT_CONFIG_SYSTEM").map_or("/etc/gitconfig".into(), PathBuf::from));
    }
    match variable("GIT_CONFIG_GLOBAL") {
        Some(path) => paths.push(path.into()),
        None => paths.extend([base.join("config"), home.join(".gitconfig")]),
    }
    paths.retain(|path| path.is_absolute());
    paths
}

impl Reader<'_> {
    fn entries(&mut self, path: &Path, named_by: NamedBy) -> Vec<Entry> {
        self.files_read += 1;
        if self.files_read <= MOST_FILES
            && let Ok(text) = self.sources.read(path, named_by)
        {
            return config::parse(&text).entries;
        }
        self.settings.is_complete = false;
        Vec::new()
    }

    fn read_file(&mut self, path: &Path, named_by: NamedBy) {
        let entries = self.entries(path, named_by);
        if !entries.is_empty() {
            self.apply(&entries, path, self.sources.author_of(path, named_by));
        }
    }

    fn apply(&mut self, entries: &[Entry], file: &Path, author: NamedBy) {
        let folder = file.parent().unwrap_or(file);
        for entry in entries {
            let value = &*entry.value_text().unwrap_or_default();
            match &*entry.key_text() {
                "core.excludesfile" if value.is_empty() => self.settings.excludes_file = None,
                "core.excludesfile" => {
                    let path = self.expand(value, self.folders.top);
                    self.settings.excludes_file = Some((path, author));
                }
                "core.ignorecase" => self.settings.ignores_case = entry.is_true(),
                "core.worktree" => self.settings.names_worktree = true,
                "extensions.objectformat" if value == "sha256" => self.settings.hash_bytes = 32,
                "extensions.worktreeconfig" => self.has_worktree_config = entry.is_true(),
                key if self.is_include(key, folder) => {
                    self.read_file(&self.expand(value, folder), author);
                }
                _ => {}
            }
        }
    }

    fn expand(&self, value: &str, base: &Path) -> PathBuf {
        match value.strip_prefix("~/") {
            Some(rest) => self.folders.home.join(rest),
            None => base.join(value),
        }
    }

    /// Whether the key includes a file here. `folder` holds the file that it stands in.
    fn is_include(&self, key: &str, folder: &Path) -> bool {
        let condition = key.strip_prefix("includeif.").and_then(|rest| rest.strip_suffix(".path"));
        let Some((kind, pattern)) = condition.and_then(|text| text.split_once(':')) else {
            return key == "include.path";
        };
        let git_folder = self.folders.private.as_os_str().as_bytes();
        match kind {
            "gitdir" => matches(&self.folder_pattern(pattern, folder), git_folder, false),
            "gitdir/i" => matches(&self.folder_pattern(pattern, folder), git_folder, true),
            "onbranch" => {
                let head = self.folders.private.join("HEAD");
                let head = self.sources.read(&head, NamedBy::Repository).unwrap_or_default();
                let branch = head.trim_ascii_end().strip_prefix(b"ref: refs/heads/");
                branch.is_some_and(|branch| matches(pattern, branch, false))
            }
            "hasconfig" => pattern.strip_prefix("remote.*.url:").is_some_and(|pattern| {
                self.remote_urls.iter().any(|url| matches(pattern, url.as_bytes(), false))
            }),
            _ => false,
        }
    }

    fn folder_pattern(&self, pattern: &str, folder: &Path) -> String {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        match pattern.split_once('/') {
            Some(("~", rest)) => format!("{}/{rest}", real(self.folders.home).display()),
            Some((".", rest)) => format!("{}/{rest}", real(folder).display()),
            Some(("", _)) => pattern.to_owned(),
            _ => format!("**/{pattern}"),
        }
    }
}

/// In a condition, a final slash stands for all that is below.
fn matches(pattern: &str, text: &[u8], ignores_case: bool) -> bool {
    let pattern = if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.to_owned() };
    let mut mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
    mode.set(wildmatch::Mode::IGNORE_CASE, ignores_case);
    wildmatch(pattern.as_str().into(), text.into(), mode)
}
