//! From grants to everything that a command may reach, and the environment that it starts with.

use super::child::Pool;
use super::git_config::GitConfig;
use super::{INHERITED_OPEN_FILES, Settings, agents, home, temp_root, toolchains};
use crate::config::ownership::create_private_folder;

use crate::grants::paths::{self, Stamp, is_within};
use crate::grants::{Denial, Grants};
use crate::platform::{SYSTEM_FOLDERS, sandbox_level};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// What the kernel is to enforce. Every path is real.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Policy {
    /// See `platform::sandbox_level`. At 0 the command is not confined.
    pub level: u32,
    pub network: bool,
    pub read: Vec<PathBuf>,
    /// Folders whose names may be read, of which `read` has only some entries.
    pub list: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    /// The server's own files inside the grants.
    pub masks: Vec<PathBuf>,
    /// The folders and links that lead to own files, outermost first. They must stay where they are.
    pub pins: Vec<PathBuf>,
    pub temp_root: PathBuf,
    pub open_files: Option<u64>,
}

pub struct Plan {
    pub pool: Arc<Pool>,
    pub environment: BTreeMap<String, String>,
    pub temp: PathBuf,
    watched: BTreeMap<PathBuf, Watch>,
}

#[derive(PartialEq)]
enum Watch {
    Identity(Option<(u64, u64)>),
    Contents(Option<Stamp>),
}

impl Watch {
    fn identity(path: &Path) -> Self {
        Self::Identity(Stamp::of(path).map(|stamp| stamp.identity))
    }
}

/// A plan in the making.
pub struct Draft<'a> {
    pub grants: &'a Grants,
    pub environment: BTreeMap<String, String>,
    policy: Policy,
    watched: BTreeMap<PathBuf, Watch>,
}

impl Plan {
    pub fn new(settings: &Settings, read_only: bool) -> Result<Self> {
        let grants = &*settings.grants;
        let is_off = settings.is_shell && settings.may_run_unconfined;
        let level = if is_off { 0 } else { sandbox_level() };
        if level == 0 && !settings.may_run_unconfined {
            let why = "this kernel has no Landlock (it needs Linux 5.13, with landlock in lsm=), so commands cannot be confined";
            return Err(Denial(format!(
                "{why}. To allow them unconfined, put in the config:\n[shell]\nsandbox = false"
            ))
            .into());
        }
        let open_files = INHERITED_OPEN_FILES.get().copied().flatten();
        let policy = Policy {
            level,
            network: settings.network,
            temp_root: temp_root()?,
            open_files,
            ..Policy::default()
        };
        let temp = policy.temp_root.join(&grants.table);
        let mut draft = Draft {
            grants,
            environment: toolchains::inherited_environment(),
            policy,
            watched: BTreeMap::new(),
        };

        let temp = draft.add_private_folder(&temp, true)?;
        draft.set("TMPDIR", &temp);
        draft.set("HOME", &grants.home);
        if level > 0 {
            draft.confine(settings, read_only)?;
        }
        agents::add_sockets(&mut draft)?;
        draft.environment.extend(grants.env.iter().cloned());
        Ok(Self {
            pool: Pool::new(draft.policy),
            environment: draft.environment,
            temp,
            watched: draft.watched,
        })
    }

    pub fn is_current(&self) -> bool {
        self.watched.iter().all(|(path, was)| match was {
            Watch::Identity(_) => *was == Watch::identity(path),
            Watch::Contents(stamp) => *stamp == Stamp::of(path),
        })
    }
}

impl Draft<'_> {
    fn confine(&mut self, settings: &Settings, read_only: bool) -> Result<()> {
        let grants = self.grants;
        for folder in &grants.folders {
            self.watched.insert(folder.path.clone(), Watch::identity(&folder.path));
            let list = if folder.writable && !read_only {
                &mut self.policy.write
            } else {
                &mut self.policy.read
            };
            list.push(folder.path.clone());
        }
        self.mask_own_files()?;
        self.policy.write.extend(DEVICES.map(PathBuf::from));
        SYSTEM_FOLDERS.iter().for_each(|folder| self.offer(folder.as_ref()));
        // It often leads into /run, and is replaced whenever the network changes.
        if let Ok(resolver) = Path::new("/etc/resolv.conf").canonicalize() {
            self.offer(
                resolver.parent().filter(|folder| folder.iter().count() > 2).unwrap_or(&resolver),
            );
        }
        toolchains::offer(self);

        // One for each project, so that none can poison another's caches. Commit hooks have no
        // network, so they share the caches that the shell fills.
        let runs_git = grants.programs.iter().any(|program| Path::new(program).ends_with("git"));
        let project = grants.writable().next();
        let user = if runs_git && project.is_some() { "shell" } else { &grants.table };
        let digest = Sha256::digest(project.unwrap_or("".as_ref()).as_os_str().as_encoded_bytes());
        let private = settings.homes.join(format!("{user}-{}", hex::encode(&digest[..6])));
        let private = self.add_private_folder(&private, !read_only)?;
        toolchains::point_caches_at(self, &private);
        home::offer_cargo_config(self);
        if settings.is_shell {
            let git = GitConfig::read(self);
            home::seed(self, &private, &git)
                .with_context(|| format!("cannot set up {}", private.display()))?;
        } else if runs_git {
            GitConfig::read(self).offer_whole(self);
        }
        Ok(())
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
        self.watched.insert(real.clone(), Watch::identity(&real));
        if writable { &mut self.policy.write } else { &mut self.policy.read }.push(real.clone());
        Ok(real)
    }

    /// The real path, unless a tool could have chosen where it leads or what it holds.
    pub fn trusted(&self, path: &Path) -> Option<PathBuf> {
        let found = paths::resolve(Some(path).filter(|path| path.is_absolute())?, true).ok()?;
        let is_writable = |path: &Path| {
            self.grants
                .writable()
                .any(|folder| folder.parent().is_some() && is_within(path, folder))
        };
        (!found.links.iter().any(|link| is_writable(&link.path)) && !is_writable(&found.real))
            .then_some(found.real)
    }

    /// Lets commands read something that was not granted by name, if that is safe.
    pub fn offer(&mut self, path: &Path) {
        let Some(real) = self.trusted(path) else { return };
        if !self.policy.read.iter().any(|folder| is_within(&real, folder)) {
            self.watched.entry(path.to_owned()).or_insert_with(|| Watch::identity(path));
            if real.exists() && real.parent().is_some() && !self.policy.list.contains(&real) {
                self.add_readable_parts(&real);
            }
        }
    }

    /// Landlock has no deny rule, so a folder that holds a secret is granted entry by entry.
    fn add_readable_parts(&mut self, real: &Path) {
        // File modes keep other users from /etc/shadow and its kin, but root owns them.
        let checks_modes = real.starts_with("/etc") && rustix::process::geteuid().is_root();
        let mut secrets: Vec<_> =
            self.grants.own.hidden.iter().map(|own| own.path.clone()).collect();
        secrets.push(self.grants.home.clone());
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
                self.policy.list.extend((!is_within(&self.grants.home, &path)).then_some(path));
            } else {
                self.policy.read.push(path);
            }
        }
    }

    fn mask_own_files(&mut self) -> Result<()> {
        let (grants, own) = (self.grants, &self.grants.own);
        let is_writable = |path: &&Path| grants.writable().any(|folder| is_within(path, folder));
        for hidden in &own.hidden {
            let path = &hidden.path;
            let holds_grant = grants.folders.iter().any(|folder| is_within(&folder.path, path));
            if grants.folder_of(path).is_none() && !holds_grant {
                continue;
            }
            // Only what exists can be masked, and what does not exist could be made.
            if hidden.is_folder {
                let _ = create_private_folder(path);
            }
            self.watched.insert(path.clone(), Watch::identity(path));
            if path.exists() {
                self.policy.masks.push(path.clone());
            } else if is_writable(&path.as_path()) {
                let why = "would be one of the server's own files, and a command could create it. Move it out of the grant";
                return Err(Denial(format!("{} {why}.", path.display())).into());
            }
        }
        let leading = self
            .policy
            .masks
            .iter()
            .filter_map(|mask| mask.parent())
            .chain(own.links.iter().map(PathBuf::as_path));
        let movable = leading
            .flat_map(Path::ancestors)
            .filter(|path| path.parent().is_some_and(|parent| is_writable(&parent)));
        self.policy.pins = movable.map(Path::to_owned).collect();
        self.policy.pins.sort();
        self.policy.pins.dedup();
        Ok(())
    }

    pub fn add_socket(&mut self, socket: &Path) {
        self.watched.insert(socket.to_owned(), Watch::identity(socket));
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
