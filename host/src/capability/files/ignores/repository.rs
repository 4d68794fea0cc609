//! What a repository adds to its `.gitignore` files: its excludes, its settings and its index.

use super::settings::{Folders, Settings};
use super::sources::{NamedBy, Sources};
use crate::grants::FileAccess;
use crate::paths;
use crate::repository::index::{self, Index};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub struct Repository {
    pub ignores_case: bool,
    /// The length of the top's path, with its slash.
    prefix: usize,
    sources: Sources,
    private: PathBuf,
    hash_bytes: usize,
    /// Read once a rule covers something. None inside if that failed.
    index: OnceLock<Option<Index>>,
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
            ignores_case: settings.ignores_case,
            prefix: top.join("").as_os_str().len(),
            sources,
            private,
            hash_bytes: settings.hash_bytes,
            index: OnceLock::new(),
        };
        (repository, excludes)
    }

    pub fn tracks(&self, real: &[u8], is_folder: bool) -> bool {
        let index = self.index.get_or_init(|| self.read_index());
        index.as_ref().is_some_and(|index| index.holds(&real[self.prefix..], is_folder))
    }

    pub fn lacks_index(&self) -> bool {
        matches!(self.index.get(), Some(None))
    }

    fn read_index(&self) -> Option<Index> {
        let open = |name: &str| self.sources.open(&self.private.join(name), NamedBy::Repository);
        let Some(file) = open("index").ok()? else { return Some(Index::default()) };
        let open_shared = |name: &str| open(name).ok().flatten();
        index::read(file, open_shared, self.hash_bytes, self.ignores_case).ok()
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
