//! A plan in the making: the policy and the environment, and the files that they rest on.

use super::watched::Watch;
use crate::grants::Grants;
use crate::paths::{self, Stamp, is_within};
use crate::policy::Policy;
use crate::private_files::create_private_folder;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Draft<'a> {
    pub grants: &'a Grants,
    pub environment: BTreeMap<String, String>,
    pub(super) policy: Policy,
    pub(super) watched: BTreeMap<PathBuf, Watch>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(grants: &'a Grants, policy: Policy) -> Self {
        Self { grants, environment: BTreeMap::new(), policy, watched: BTreeMap::new() }
    }

    pub(super) fn watch_identity(&mut self, path: &Path) {
        self.watched.entry(path.to_owned()).or_insert_with(|| Watch::identity(path));
    }

    /// Where a folder is covered, the links in it that lead to something allowed must be put back.
    pub(super) fn keep_links_to(&mut self, path: &Path) {
        let links = paths::resolve(path, true).map(|found| found.links).unwrap_or_default();
        self.policy.links.extend(links.into_iter().map(|link| link.path));
    }

    pub fn has_namespaces(&self) -> bool {
        self.policy.namespaces
    }

    pub fn set(&mut self, name: &str, path: &Path) {
        self.environment.insert(name.to_owned(), path.to_string_lossy().into_owned());
    }

    pub fn watch_contents(&mut self, path: &Path) {
        self.watched.insert(path.to_owned(), Watch::Contents(Stamp::of(path)));
    }

    pub fn add_private_folder(&mut self, path: &Path, writable: bool) -> Result<PathBuf> {
        let create = || -> std::io::Result<PathBuf> {
            let (parent, name) =
                path.parent().zip(path.file_name()).ok_or(std::io::ErrorKind::InvalidInput)?;
            create_private_folder(parent)?;
            let real = parent.canonicalize()?.join(name);
            // Where a grant holds this folder, a command could put a link in its place.
            if real.is_symlink() {
                std::fs::remove_file(&real)?;
            }
            create_private_folder(&real).map(|()| real)
        };
        let real = create().with_context(|| format!("cannot make {}", path.display()))?;
        self.watch_identity(&real);
        if writable {
            self.policy.write.push(real.clone());
        } else {
            self.policy.read.push(real.clone());
        }
        Ok(real)
    }

    /// The real path, unless a tool could have chosen where it leads or what it holds.
    pub fn trusted(&self, path: &Path) -> Option<PathBuf> {
        if !path.is_absolute() {
            return None;
        }
        let found = paths::resolve(path, true).ok()?;
        // A grant of `/` would leave nothing to trust.
        let writable = self.grants.writable().filter(|folder| folder.parent().is_some());
        if found.passes_through(writable) { None } else { Some(found.real) }
    }

    /// Lets commands read something that was not granted by name, if that is safe.
    pub fn allow_reading(&mut self, path: &Path) {
        let Some(real) = self.trusted(path) else { return };
        if real != path {
            self.keep_links_to(path);
        }
        if !self.policy.read.iter().any(|folder| is_within(&real, folder)) {
            self.watch_identity(path);
            if real.exists() && real.parent().is_some() && !self.policy.list.contains(&real) {
                self.add_readable_parts(&real);
            }
        }
    }

    /// Takes a file out of all that `allow_reading` allows, before and after. Grants still hold.
    pub fn withhold(&mut self, path: &Path) {
        // Nix shows its whole store to every user, and it is too large to allow entry by entry.
        let Some(real) = self.trusted(path).filter(|real| !real.starts_with("/nix/store")) else {
            return;
        };
        let grants = self.grants;
        let holds_it =
            |folder: &mut PathBuf| is_within(&real, folder) && grants.folder_of(folder).is_none();
        let around: Vec<_> = self.policy.read.extract_if(.., holds_it).collect();
        self.policy.withheld.push(real);
        around.iter().for_each(|folder| self.add_readable_parts(folder));
    }

    /// Landlock has no deny rule, so a folder that holds a secret is granted entry by entry.
    fn add_readable_parts(&mut self, real: &Path) {
        // File modes keep other users from /etc/shadow and its kin, but root owns them.
        let checks_modes = real.starts_with("/etc") && rustix::process::geteuid().is_root();
        let mut secrets: Vec<_> =
            self.grants.own.hidden.iter().map(|own| own.path.clone()).collect();
        secrets.push(self.grants.home.clone());
        secrets.extend_from_slice(&self.policy.withheld);
        if checks_modes {
            find_private_files(real, &mut secrets);
        }
        let mut pending = vec![real.to_owned()];
        while let Some(path) = pending.pop() {
            if secrets.contains(&path)
                || self.grants.own.hidden.iter().any(|own| is_within(&path, &own.path))
                || path.to_str().is_none()
            {
                continue;
            }
            if secrets.iter().any(|secret| is_within(secret, &path)) {
                self.watch_contents(&path);
                pending.extend(
                    entries(&path).filter(|(_, found)| !found.is_symlink()).map(|(entry, _)| entry),
                );
                // The names in the user's home, and on the way to it, are not for commands to see.
                if !is_within(&self.grants.home, &path) {
                    self.policy.list.push(path);
                }
            } else {
                self.policy.read.push(path);
            }
        }
    }

    pub fn add_socket(&mut self, socket: &Path) {
        self.watch_identity(socket);
        self.keep_links_to(socket);
        self.policy.sockets.extend(self.trusted(socket));
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = (PathBuf, std::fs::FileType)> + use<> {
    let listed = folder.read_dir().into_iter().flatten().flatten();
    listed.filter_map(|entry| Some((entry.path(), entry.file_type().ok()?)))
}

fn find_private_files(folder: &Path, found: &mut Vec<PathBuf>) {
    for (path, kind) in entries(folder).filter(|(_, kind)| !kind.is_symlink()) {
        if path.metadata().is_ok_and(|entry| entry.mode() & 0o004 == 0) {
            found.push(path);
        } else if kind.is_dir() {
            find_private_files(&path, found);
        }
    }
}
