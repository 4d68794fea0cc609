//! The files that no tool may reach, whatever it is granted.

use crate::config::{Config, SecretSource};
use crate::paths::{self, Stamp, is_within};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Default, PartialEq)]
pub struct OwnFiles {
    /// Where a file's old contents wait while it is rewritten in place.
    pub recovery: PathBuf,
    pub unfinished_edits: PathBuf,
    /// Real paths that may be neither read nor changed.
    pub hidden: Vec<OwnPath>,
    /// The links that lead to them. Replacing one would swap the file.
    pub links: Vec<PathBuf>,
    /// The variables that hold the server's own secrets.
    pub variables: Vec<String>,
    /// The single files among them, which a hard link could reach under another name.
    files: Vec<PathBuf>,
    /// Its files are looked up when needed, so that a new plugin changes no other family's grants.
    plugins: PathBuf,
    binary: Option<PathBuf>,
}

#[derive(PartialEq)]
pub struct OwnPath {
    pub path: PathBuf,
    pub is_folder: bool,
}

impl OwnFiles {
    pub fn new(config: &Config, plugin_files: &[PathBuf]) -> Self {
        let at = &config.locations;
        let folders =
            [at.config_folder.clone(), at.plugins.clone(), at.state.clone(), at.compiled()];
        let mut files = vec![at.config.clone(), at.tokens.clone(), at.store(), at.audit_log()];
        files.extend(config.file.server.tls.as_ref().map(|tls| tls.key.clone()));
        files.extend(config.secret_files());

        let mut own = Self {
            recovery: at.recovery(),
            unfinished_edits: at.unfinished_edits(),
            plugins: at.plugins.clone(),
            binary: std::env::current_exe().ok(),
            ..Self::default()
        };
        let single_files = files.iter().chain(plugin_files).map(|path| (path, false));
        let marked = folders.iter().map(|path| (path, true)).chain(single_files);
        for (path, is_folder) in marked {
            let Ok(found) = paths::resolve(path, true) else { continue };
            for link in found.links {
                if !own.hides(&link.path) && !own.links.contains(&link.path) {
                    own.links.push(link.path);
                }
            }
            if !own.hides(&found.real) {
                own.hidden.push(OwnPath { path: found.real, is_folder });
            }
        }
        for source in config.own_secret_sources() {
            if let SecretSource::Variable(name) = source {
                own.variables.push(name);
            }
        }
        own.files = files;
        own
    }

    pub fn hides(&self, real: &Path) -> bool {
        // A process's folder there gives out its memory, environment and open files.
        let in_proc = real.as_os_str().as_bytes().strip_prefix(b"/proc/");
        in_proc.is_some_and(|rest| rest.first().is_some_and(u8::is_ascii_digit))
            || self.hidden.iter().any(|own| is_within(real, &own.path))
    }

    pub fn may_hide_below(&self, folder: &Path) -> bool {
        let hidden = self.hidden.iter().map(|own| own.path.as_path());
        let overlaps = |own| is_within(own, folder) || is_within(folder, own);
        hidden.chain([Path::new("/proc")]).any(overlaps)
    }

    /// Something of the server's at or below `real`, which moving or deleting it would take along.
    pub fn lying_within(&self, real: &Path) -> Option<&PathBuf> {
        let hidden = self.hidden.iter().map(|own| &own.path);
        hidden.chain(&self.links).chain(&self.binary).find(|own| is_within(own, real))
    }

    pub fn has_identity(&self, identity: (u64, u64)) -> bool {
        let is_it =
            |file: &PathBuf| Stamp::of(file).is_some_and(|stamp| stamp.identity == identity);
        let mut plugins = self.plugins.read_dir().into_iter().flatten().flatten();
        self.files.iter().any(is_it) || plugins.any(|entry| is_it(&entry.path()))
    }
}
