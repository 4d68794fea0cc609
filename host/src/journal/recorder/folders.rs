//! Which folders are caches, and which are git's. `rm -rf` may take the evidence first, so a folder
//! is judged when a step first meets it, and git's rules are remembered before they go.

use crate::guard::can_be_tracked_by;
use crate::journal::Disk;
use crate::journal::git::HASH_BYTES;
use crate::paths::is_within;
use crate::policy::step::Assignment;
use crate::repository::{index, outside_git_folder};
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Seek;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const CACHE_NAMES: [&str; 18] = [
    "node_modules",
    "bower_components",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".turbo",
    ".parcel-cache",
    ".angular",
    ".dart_tool",
    ".zig-cache",
    ".stack-work",
];
const CACHE_TAG: &str = "CACHEDIR.TAG";
const PYTHON_MARKER: &str = "pyvenv.cfg";
const RULE_FILE: &str = ".gitignore";

#[derive(Clone, Copy, Default)]
pub struct Folder {
    /// It is a cache, or lies in one.
    pub is_cache: bool,
    /// The length of the path of the git folder that it is, or lies in.
    pub git: Option<u32>,
}

#[derive(Default)]
pub struct Folders {
    judged: HashMap<OsString, Folder>,
    /// By their tops.
    repositories: HashMap<PathBuf, Repository>,
    /// The files of rules that the step has touched, as they were.
    rules: HashMap<PathBuf, Vec<u8>>,
}

struct Repository {
    git_folder: PathBuf,
    /// Open, so that it can still be read after it has been deleted.
    index_file: Option<File>,
    index: Option<index::Index>,
}

/// Whether a file of this name can make its folder a cache.
pub fn is_evidence(real: &Path) -> bool {
    real.file_name().is_some_and(|name| {
        [CACHE_TAG, PYTHON_MARKER, RULE_FILE].map(Some).contains(&name.to_str())
    })
}

pub fn is_hidden(real: &Path) -> bool {
    real.file_name()
        .is_some_and(|name| name.as_bytes().starts_with(super::HIDDEN_PREFIX.as_bytes()))
}

impl Folders {
    /// `folder` is a root of the assignment, or lies in one.
    pub fn judge(&mut self, disk: &Disk, assignment: &Assignment, folder: &Path) -> Folder {
        if let Some(known) = self.judged.get(folder.as_os_str()) {
            return *known;
        }
        let above = folder.parent().filter(|above| assignment.root_of(above).is_some());
        let mut verdict =
            above.map(|above| self.judge(disk, assignment, above)).unwrap_or_default();
        if verdict.is_cache {
            return verdict;
        }
        if is_git_folder(disk, folder) {
            verdict.git = Some(folder.as_os_str().len() as u32);
            self.remember_repository_of(disk, folder);
        } else if above.is_some() && verdict.git.is_none() {
            verdict.is_cache = is_hidden(folder) || self.is_cache(disk, assignment, folder);
        }
        self.judged.insert(folder.into(), verdict);
        verdict
    }

    /// For a folder that has moved, or that the step has made and is still filling.
    pub fn forget(&mut self, folder: &Path) {
        if self.judged.contains_key(folder.as_os_str()) {
            self.judged.retain(|known, _| !is_within(known.as_ref(), folder));
        }
    }

    /// A cache stays one under its new name, until the step ends.
    pub fn mark_as_cache(&mut self, folder: &Path) {
        self.judged.insert(folder.into(), Folder { is_cache: true, git: None });
    }

    /// For a file that is about to change.
    pub fn remember(&mut self, disk: &Disk, real: &Path) {
        self.remember_repository_of(disk, real);
        let path = real.as_os_str().as_bytes();
        let has_rules = path.ends_with(b"/.gitignore") || path.ends_with(b"/info/exclude");
        if has_rules && !self.rules.contains_key(real) {
            self.rules.extend(disk.read(real).map(|text| (real.to_owned(), text)));
        }
    }

    fn remember_repository_of(&mut self, disk: &Disk, marker: &Path) {
        let is_marker = marker.as_os_str().as_bytes().ends_with(b"/.git");
        if let Some(top) = marker.parent().filter(|_| is_marker) {
            self.repositories.entry(top.to_owned()).or_insert_with(|| Repository::open(disk, top));
        }
    }

    fn is_cache(&mut self, disk: &Disk, assignment: &Assignment, folder: &Path) -> bool {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let is_marked = CACHE_NAMES.contains(&&*name) || disk.has(folder, CACHE_TAG);
        if !is_marked && !disk.has(folder, PYTHON_MARKER) {
            return false;
        }
        let is_top = |top: &&Path| self.repositories.contains_key(*top) || disk.has(top, ".git");
        let Some(top) = folder.ancestors().skip(1).find(is_top) else {
            // Without git nothing says what is ignored, and people make environments among their code.
            return is_marked || name.contains("env");
        };
        self.remember_repository_of(disk, &top.join(".git"));
        let Self { repositories, rules, .. } = self;
        let Some(repository) = repositories.get_mut(top) else { return false };
        let read = |file: &Path| rules.get(file).cloned().or_else(|| disk.read(file));
        // Many caches ignore themselves, by a file of rules inside them.
        let (inside, excludes) = (folder.join("any"), &assignment.users_excludes);
        !can_be_tracked_by(&inside, top, &repository.git_folder, excludes, read)
            && !repository.tracks(folder.strip_prefix(top).unwrap_or(folder))
    }
}

fn is_git_folder(disk: &Disk, folder: &Path) -> bool {
    let has = |name| disk.has(folder, name);
    folder.ends_with(".git") || has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

impl Repository {
    fn open(disk: &Disk, top: &Path) -> Self {
        let marker = top.join(".git");
        let named = disk.read(&marker).and_then(|text| {
            let text = String::from_utf8(text).ok()?;
            Some(crate::paths::lexical_path(top, text.strip_prefix("gitdir:")?.trim()))
        });
        let common = named.as_ref().and_then(|_| outside_git_folder(top));
        let private = named.unwrap_or(marker);
        let index_file = disk.file(&private.join("index")).ok().map(|(file, _)| file);
        Self { git_folder: common.unwrap_or(private), index_file, index: None }
    }

    /// An index that cannot be read may hold anything.
    fn tracks(&mut self, relative: &Path) -> bool {
        let Some(file) = &self.index_file else { return false };
        let read = |hash_bytes| {
            let mut file = file.try_clone().ok()?;
            file.rewind().ok()?;
            index::read(file, |_| None, hash_bytes, false).ok()
        };
        if self.index.is_none() {
            self.index = HASH_BYTES.into_iter().find_map(read);
        }
        self.index.as_ref().is_none_or(|index| index.holds(relative.as_os_str().as_bytes(), true))
    }
}
