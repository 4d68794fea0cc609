//! What the server tells a helper: the policy that the kernel is to enforce, and the messages.
//! `sandbox` writes these and `platform` reads them, so neither needs the other's code.

pub mod connection;
pub mod step;
pub mod wire;

use crate::guard::Guard;
use crate::paths::is_within;
use crate::rules::DenySet;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

pub const TMP: &str = "/tmp";
/// Every command needs parts of these, and the links among those parts.
const SYSTEM_TOPS: [&str; 7] = ["/dev", "/etc", "/nix", "/opt", "/run", "/usr", "/var"];

/// What the kernel is to enforce. Every path is real.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Policy {
    /// See `platform::sandbox_level`. At 0 the command is not confined.
    pub level: u32,
    /// Every change passes the helper's gate. Without it, Landlock alone decides.
    pub gate: bool,
    pub namespaces: bool,
    /// Commands may open IP sockets. With the gate, the server decides on each connection.
    pub network: bool,
    /// The server answers their DNS queries, since not every name is allowed.
    pub diverts_lookups: bool,
    /// Nothing may connect to them over IP either.
    pub refuses_listening: bool,

    pub read: Vec<PathBuf>,
    /// Folders whose names may be read, of which `read` has only some entries.
    pub list: Vec<PathBuf>,
    /// A tree of empty folders, which stand in for those above the grants when they are listed.
    pub signposts: Option<PathBuf>,
    /// Settings files that `read` leaves out, since they may hold a credential.
    pub withheld: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Those of `read` that stay read-only even inside a writable folder.
    pub read_only: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    /// The links by which the paths above are reached.
    pub links: Vec<PathBuf>,

    pub deny: DenySet,
    /// The server's own files, and the denied ones, inside the grants.
    pub masks: Vec<PathBuf>,
    /// The folders and links that lead to them, outermost first. They must stay where they are.
    pub pins: Vec<PathBuf>,
    pub guard: Guard,
    /// See `guard::trusted`.
    pub trusted_versions: PathBuf,
    /// All of a user's helpers lock this folder, so that none changes what another has just checked.
    pub shared_lock: PathBuf,

    /// The user's home. With namespaces, only what is allowed in it is there.
    pub home: PathBuf,
    /// With namespaces, it is also `/tmp`.
    pub temp: PathBuf,
    /// The command's own terminal, if it has one.
    pub terminal: Option<PathBuf>,
    /// The server's temporary files, which a helper removes if the server dies.
    pub temp_root: PathBuf,
    pub open_files: Option<u64>,
    /// The limit for all commands together.
    pub memory: u64,
}

impl Policy {
    /// All that a command may reach by its path.
    pub fn allowed(&self) -> impl Iterator<Item = &PathBuf> {
        self.read.iter().chain(&self.write).chain(&self.sockets)
    }

    pub fn vets_network(&self) -> bool {
        self.gate && self.network
    }

    pub fn may_read(&self, real: &Path) -> bool {
        self.allowed().chain(&self.devices).any(|allowed| is_within(real, allowed))
    }

    pub fn hides(&self, real: &Path) -> bool {
        self.deny.matches(real) || self.masks.iter().any(|mask| is_within(real, mask))
    }

    /// The innermost grant decides.
    pub fn may_write(&self, real: &Path) -> bool {
        let depth = |folders: &[PathBuf]| {
            let around = folders.iter().filter(|folder| is_within(real, folder));
            around.map(|folder| folder.as_os_str().len()).max()
        };
        depth(&self.write).is_some_and(|writable| Some(writable) >= depth(&self.read_only))
    }

    /// Whether commands get a folder of their own in place of this one, which no grant names.
    pub fn replaces(&self, folder: &Path) -> bool {
        self.namespaces && !self.allowed().any(|allowed| is_within(folder, allowed))
    }

    /// The folders in which commands find only what is allowed: the outermost ones above the home and
    /// the grants. Many programs stop at a dotfile that they may not read, but not at one that is
    /// missing, and Bun stops at a folder above the project that it may not list.
    pub fn emptied(&self) -> Vec<PathBuf> {
        let outermost = |path: &Path| {
            let top = path.ancestors().find(|above| above.parent() == Some(Path::new("/")))?;
            let folder = match top.to_str() {
                Some(TMP) => return None,
                Some(name) if SYSTEM_TOPS.contains(&name) && path != self.home => return None,
                Some(name) if SYSTEM_TOPS.contains(&name) => path,
                _ => top,
            };
            (self.replaces(folder) && folder.is_dir()).then(|| folder.to_owned())
        };
        let inside = self.write.iter().chain(&self.read_only).chain([&self.home]);
        let mut folders: Vec<_> = inside.filter_map(|path| outermost(path)).collect();
        folders.sort();
        folders.dedup();
        folders
    }

    /// The entries of the real `/tmp` that hold something allowed. They stay real for commands.
    pub fn real_in_tmp(&self) -> Vec<PathBuf> {
        let mut entries: Vec<_> = self.allowed().filter_map(|path| entry_of_tmp(path)).collect();
        entries.sort();
        entries.dedup();
        entries.into_iter().map(Path::to_owned).collect()
    }
}

/// `/tmp/a` for `/tmp/a/b`.
pub fn entry_of_tmp(path: &Path) -> Option<&Path> {
    path.ancestors().find(|entry| entry.parent() == Some(Path::new(TMP)))
}
