//! What a repository adds to its `.gitignore` files: its excludes, its settings and its index.

use super::last_index::{Format, ReadIndex};
use super::settings::{Folders, Settings};
use super::sources::{NamedBy, Sources};
use crate::grants::FileAccess;
use crate::paths;
use crate::repository::index;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub struct Repository {
    pub format: Format,
    /// Its config may put its files somewhere else than round its `.git`.
    pub names_worktree: bool,
    /// The length of the top's path, with its slash.
    prefix: usize,
    sources: Sources,
    private: PathBuf,
    /// Read once a rule covers something. None inside if that failed.
    index: OnceLock<Option<Arc<ReadIndex>>>,
}

pub struct Excludes {
    /// `core.excludesFile`, then `info/exclude`, which wins.
    pub texts: Vec<Vec<u8>>,
    pub is_complete: bool,
}

impl Repository {
    pub fn open(files: &FileAccess, top: &Path) -> (Self, Excludes) {
        let sources = Sources::new(files, top);
        let private =
            follow(&sources, top, ".git", b"gitdir: ").unwrap_or_else(|| top.join(".git"));
        let common =
            follow(&sources, &private, "commondir", b"").unwrap_or_else(|| private.clone());
        let folders = Folders { home: &files.grants.home, top, private: &private, common: &common };
        let settings = Settings::read(&sources, &folders);

        let mut excludes = Excludes { texts: Vec::new(), is_complete: settings.is_complete };
        let own = (common.join("info/exclude"), NamedBy::Repository);
        for (path, named_by) in settings.excludes_file.into_iter().chain([own]) {
            match sources.read(&path, named_by) {
                Ok(text) => excludes.texts.push(text),
                Err(_) => excludes.is_complete = false,
            }
        }
        let repository = Self {
            format: Format { hash_bytes: settings.hash_bytes, ignores_case: settings.ignores_case },
            names_worktree: settings.names_worktree,
            prefix: top.join("").as_os_str().len(),
            sources,
            private,
            index: OnceLock::new(),
        };
        (repository, excludes)
    }

    pub fn tracks(&self, real: &[u8], is_folder: bool) -> bool {
        self.index().is_some_and(|read| read.index.holds(&real[self.prefix..], is_folder))
    }

    pub fn index(&self) -> Option<&Arc<ReadIndex>> {
        self.index.get_or_init(|| self.read_index()).as_ref()
    }

    pub fn lacks_index(&self) -> bool {
        matches!(self.index.get(), Some(None))
    }

    fn read_index(&self) -> Option<Arc<ReadIndex>> {
        let open = |name: &str| self.sources.open(&self.private.join(name), NamedBy::Repository);
        let Some(file) = open("index").ok()? else { return Some(ReadIndex::empty(self.format)) };
        let open_shared = |name: &str| open(name).ok().flatten();
        let Format { hash_bytes, ignores_case } = self.format;
        ReadIndex::of(file, self.format, |file| {
            index::read(file, open_shared, hash_bytes, ignores_case).ok()
        })
    }
}

/// The folder that a file in `folder` points to, if it is such a file.
fn follow(sources: &Sources, folder: &Path, name: &str, label: &[u8]) -> Option<PathBuf> {
    let text = sources.read(&folder.join(name), NamedBy::Repository).ok()?;
    let target = text.strip_prefix(label)?.trim_ascii_end();
    if target.is_empty() {
        return None;
    }
    Some(paths::resolve(&folder.join(OsStr::from_bytes(target)), true).ok()?.real)
}
