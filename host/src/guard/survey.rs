//! Finding the guarded files that only this machine's settings and links point to.

use super::git_config::Entry;
use super::tracking::can_be_tracked;
use super::{CONFIG_FILES, Guard, Guarded, clients};
use crate::environment::{variable, xdg_folder};
use crate::paths::{self, Stamp, is_within};
use crate::repository::{config, git_folder_of, repository_top};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

/// With those that they include, for one repository.
const MOST_CONFIG_FILES: usize = 64;
/// How far below a granted folder, such as `~/projects`, repositories are looked for.
const REPOSITORY_DEPTH: usize = 2;

/// A tool could stop git from ignoring a hook, change it, and have it ignored again.
static EVER_UNSEEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub struct Survey {
    /// It holds plugins, in every folder.
    pub guard: Guard,
    /// The config files that it rests on.
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    /// The tops of the repositories in the write grants.
    repositories: Vec<PathBuf>,
}

impl Survey {
    pub fn new(
        writable: Vec<PathBuf>,
        scratch: Option<&Path>,
        project: Option<&Path>,
        home: &Path,
    ) -> Self {
        let program = std::env::current_exe().ok().map(|path| (path, Guarded::OwnProgram));
        let mut repositories = Vec::new();
        // Test suites leave thousands of repositories there, and the user works in none of them.
        for root in writable.iter().filter(|root| Some(root.as_path()) != scratch) {
            find_repositories(root, REPOSITORY_DEPTH, &mut repositories);
        }
        repositories.sort();
        repositories.dedup();
        let guard = Guard { named: Vec::from_iter(program), writable, ..Guard::default() };
        let mut survey = Self { guard, stamps: Vec::new(), repositories };
        for root in survey.guard.writable.clone().iter().map(PathBuf::as_path).chain(project) {
            survey.add_linked_client_files(root);
        }
        survey.add_git_settings(project.and_then(repository_top), home);
        survey
    }

    pub fn is_current(&self) -> bool {
        self.stamps.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
    }

    /// The guard for commands, which `opened` and the repositories in the grants are workspaces of.
    pub fn for_commands(&self, opened: &[&Path], unopened: &[&Path]) -> Guard {
        let mut workspaces: Vec<_> = opened.iter().map(|folder| folder.to_path_buf()).collect();
        for root in self.guard.writable.iter().filter(|root| !unopened.contains(&root.as_path())) {
            if root.is_dir() {
                workspaces.push(root.clone());
                let inside: Vec<_> =
                    self.repositories.iter().filter(|top| is_within(top, root)).collect();
                // A repository inside another is a dependency, which nobody opens.
                let is_outermost = |top: &PathBuf| {
                    !inside.iter().any(|outer| *outer != top && is_within(top, outer))
                };
                workspaces.extend(inside.iter().copied().filter(|top| is_outermost(top)).cloned());
            }
        }
        Guard { workspaces: Some(workspaces), ..self.guard.clone() }
    }

    /// Guards a path, by its own name and by where it leads.
    fn add(&mut self, path: &Path, kind: Guarded) {
        let Ok(found) = paths::resolve(path, true) else { return };
        let names = found.links.into_iter().map(|link| link.spelling).chain([found.real]);
        for name in names {
            if !self.guard.named.contains(&(name.clone(), kind)) {
                self.guard.named.push((name, kind));
            }
        }
    }

    fn add_linked_client_files(&mut self, root: &Path) {
        for path in clients::GUARDED.iter().map(|listed| root.join(listed.trim_end_matches('/'))) {
            let inside = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            for path in inside.chain([path.clone()]) {
                let is_linked =
                    paths::resolve(&path, true).is_ok_and(|found| !found.links.is_empty());
                if is_linked && self.guard.classify_link(&path).is_some() {
                    self.add(&path, Guarded::ClientFile);
                }
            }
        }
    }

    fn add_git_settings(&mut self, project_top: Option<&Path>, home: &Path) {
        let base = xdg_folder("XDG_CONFIG_HOME", &home.join(".config"));
        let mut files = vec![base.join("git/config"), home.join(".gitconfig")];
        files.extend(variable("GIT_CONFIG_GLOBAL").map(PathBuf::from));
        let global = self.add_configs(files, home);
        for folder in values(&global, "core.hookspath") {
            // A relative one is another folder in each repository.
            if folder.starts_with(['/', '~']) {
                self.add(&paths::expand(folder.as_ref(), home, home), Guarded::Hook);
            }
        }
        let mut tops = self.repositories.clone();
        tops.extend(project_top.map(Path::to_owned).filter(|top| !self.repositories.contains(top)));
        for top in &tops {
            let git_folder = git_folder_of(top);
            let files = CONFIG_FILES.map(|name| git_folder.join(name));
            let own = self.add_configs(files.into(), home);
            let settings = [&global[..], &own].concat();
            let users_excludes = match values(&settings, "core.excludesfile").last() {
                Some(file) => paths::expand(file.as_ref(), home, top),
                None => base.join("git/ignore"),
            };
            // Hooks that git tracks show in a diff, and are the user's to review.
            let is_unseen = |hook: &Path| {
                let found = paths::resolve(hook, true);
                let is_tracked = found.is_ok_and(|found| {
                    can_be_tracked(&found.real, top, &git_folder, &users_excludes)
                });
                let mut ever_unseen = EVER_UNSEEN.lock();
                if !is_tracked {
                    ever_unseen.insert(hook.to_owned());
                }
                ever_unseen.contains(hook)
            };
            for value in values(&settings, "core.hookspath") {
                let folder = paths::expand(value.as_ref(), home, top);
                if is_unseen(&folder.join("pre-commit")) {
                    self.add(&folder, Guarded::Hook);
                    self.add_worktree_hooks(value);
                }
            }
            for hook in linked_hooks(&git_folder).iter().filter(|hook| is_unseen(hook)) {
                self.add(hook, Guarded::Hook);
            }
        }
    }

    /// Guards these files and those that they include, and returns all of their entries.
    fn add_configs(&mut self, mut files: Vec<PathBuf>, home: &Path) -> Vec<Entry> {
        let mut entries = Vec::new();
        for index in 0..MOST_CONFIG_FILES {
            let Some(file) = files.get(index).cloned() else { break };
            self.stamps.push((file.clone(), Stamp::of(&file)));
            // Each named file costs every change a comparison, and the patterns find most configs.
            let is_linked = paths::resolve(&file, true).is_ok_and(|found| found.real != file);
            if is_linked || self.guard.classify(&file).is_none() {
                self.add(&file, Guarded::GitConfig);
            }
            let bytes = if file.is_file() { std::fs::read(&file).ok() } else { None };
            for entry in config::parse(&bytes.unwrap_or_default()).entries.iter().map(Entry::from) {
                if entry.key.starts_with("include") && entry.key.ends_with(".path") {
                    let folder = file.parent().unwrap_or(&file);
                    files.push(paths::expand(entry.value.as_ref(), home, folder));
                }
                entries.push(entry);
            }
        }
        entries
    }

    fn add_worktree_hooks(&mut self, value: &str) {
        let parts = Path::new(value).components().filter(|part| *part != Component::CurDir);
        let relative: PathBuf = parts.collect();
        let is_inside = relative.components().all(|part| matches!(part, Component::Normal(_)));
        if is_inside && !self.guard.worktree_hooks.contains(&relative) {
            self.guard.worktree_hooks.push(relative);
        }
    }
}

/// Git's way to turn a path off is left out.
fn values<'a>(entries: &'a [Entry], key: &'a str) -> impl Iterator<Item = &'a str> {
    let found = entries.iter().filter(move |entry| entry.key == key && entry.value != "/dev/null");
    found.map(|entry| entry.value.as_str())
}

/// The hooks that the user keeps elsewhere, behind a link.
fn linked_hooks(git_folder: &Path) -> Vec<PathBuf> {
    let folder = git_folder.join("hooks");
    let hooks = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut linked: Vec<_> = hooks.filter(|hook| hook.is_symlink()).collect();
    if folder.is_symlink() {
        linked.push(folder);
    }
    linked
}

fn find_repositories(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    if folder.join(".git").exists() {
        found.push(folder.to_owned());
    }
    if depth > 0 {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) && entry.file_name() != ".git" {
                find_repositories(&entry.path(), depth - 1, found);
            }
        }
    }
}
