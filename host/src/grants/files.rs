//! The one gate for a plugin's file access, whether through WASI or the `files` interface.

use super::{Access, FileError, Grants};
use crate::denial::{Denial, Reason};
use crate::guard::{self, Guarded};
use crate::journal::{Act, Recording};
use crate::paths::{self, is_within};
use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

fn is_git_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"))
}

/// The open folder that an entry is in, and its name there, so that nothing above it can be swapped.
pub struct ParentFolder {
    pub folder: Dir,
    pub name: OsString,
}

/// The grants as one call has them.
#[derive(Clone)]
pub struct FileAccess {
    pub grants: Arc<Grants>,
    pub read_only: bool,
    pub recording: Option<Arc<Recording>>,
}

impl FileAccess {
    /// For checking paths, not for changing them.
    pub fn new(grants: Arc<Grants>, read_only: bool) -> Self {
        Self { grants, read_only, recording: None }
    }

    /// Makes a change, after history has kept what that destroys. Every change must come through
    /// here, and `change` must not do so again.
    pub fn record<T, E>(&self, act: Act, change: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        match &self.recording {
            Some(recording) => recording.record(&self.grants.latest_survey().guard, act, change),
            None => change(),
        }
    }

    /// The real path, if it may be used. `path` is absolute.
    pub fn locate(
        &self,
        path: &Path,
        access: Access,
        follow_last: bool,
    ) -> Result<PathBuf, FileError> {
        let found = paths::resolve(path, follow_last).map_err(FileError::at(path))?;
        if !found.links.is_empty() && self.grants.folder_of(&found.real).is_none() {
            // Where links outside the grants lead is not the plugin's to know.
            let known = found
                .links
                .iter()
                .take_while(|link| self.grants.folder_of(&link.path).is_some())
                .count();
            let shown = found.links.get(known).map_or(&found.real, |link| &link.spelling);
            let remedy = self.grants.allow_path(shown, access);
            return Err(Denial::new(Reason::LinkLeadsOutside(path.to_owned()), remedy).into());
        }
        self.check(&found.real, access)?;
        // A rule about a name holds when the name is a link, too.
        for link in &found.links {
            self.check_name(&link.spelling, access)?;
        }
        Ok(found.real)
    }

    pub fn check(&self, real: &Path, access: Access) -> Result<(), Denial> {
        let grants = &self.grants;
        if grants.own.hides(real) {
            return Err(Reason::OwnFile(real.to_owned()).into());
        }
        // What no grant could lift is said first.
        self.check_name(real, access)?;
        if access == Access::Write && self.read_only {
            return Err(Reason::ReadOnlyTool(real.to_owned()).into());
        }
        match grants.folder_of(real) {
            None => Err(grants.outside(real, access)),
            Some(folder) if access == Access::Write && !folder.writable => {
                let remedy = grants.allow_path(real, access);
                Err(Denial::new(Reason::ReadOnlyFolder(real.to_owned()), remedy))
            }
            Some(_) => Ok(()),
        }
    }

    fn check_name(&self, path: &Path, access: Access) -> Result<(), Denial> {
        let grants = &self.grants;
        if grants.deny.matches(path) {
            return Err(Reason::MatchesDeny(path.to_owned()).into());
        }
        if access == Access::Read {
            return Ok(());
        }
        let survey = grants.survey();
        if let Some(git) = path.ancestors().find(|folder| is_git_name(folder))
            && !grants
                .writable()
                .any(|grant| grant != git && is_within(grant, git) && is_within(path, grant))
        {
            return Err(Reason::InGitFolder(path.to_owned()).into());
        }
        if let Some(kind) = survey.guard.classify(path) {
            return Err(grants.planting(path, kind));
        }
        // Only the commands' gate can vet what would become a repository's config.
        if let Some(folder) = guard::completes_git_folder(path, None) {
            let mut configs = guard::CONFIG_FILES.iter().map(|name| folder.join(name));
            if let Some(config) = configs.find(|config| config.is_file() || config.is_symlink()) {
                return Err(grants.planting(&config, Guarded::GitConfig));
            }
            if let Some(hook) = guard::planted_hook(folder) {
                return Err(grants.planting(&hook, Guarded::Hook));
            }
        }
        Ok(())
    }

    /// For entries met inside a folder that may be read.
    pub fn hides(&self, real: &Path) -> bool {
        self.grants.own.hides(real) || self.grants.deny.matches(real)
    }

    /// If not, a walk of this folder need not ask about each entry.
    pub fn may_hide_below(&self, folder: &Path) -> bool {
        !self.grants.deny.is_empty() || self.grants.own.may_hide_below(folder)
    }

    /// For an entry that is to be deleted, moved or replaced, with all that is below it. A granted
    /// folder must stay, but a granted file may go.
    pub fn check_removable(&self, real: &Path) -> Result<(), Denial> {
        self.check(real, Access::Write)?;
        let goes_with_it =
            |root: &&PathBuf| is_within(root, real) && (*root != real || root.is_dir());
        let mut roots = self.grants.folders.iter().map(|folder| &folder.path);
        // A grant inside a writable folder gives no more than that folder does.
        if let Some(root) = roots.find(|root| goes_with_it(root) && !self.is_redundant(root)) {
            return Err(self.refuse_root(real, root));
        }
        match self.grants.own.lying_within(real) {
            Some(own) => {
                Err(Reason::HoldsOwnFile { path: real.to_owned(), own: own.clone() }.into())
            }
            None => Ok(()),
        }
    }

    /// Whether a grant's root is writable, and so is the folder around it.
    fn is_redundant(&self, root: &Path) -> bool {
        let is_writable = |path| self.grants.folder_of(path).is_some_and(|folder| folder.writable);
        !self.is_project(root) && is_writable(root) && root.parent().is_some_and(is_writable)
    }

    fn is_project(&self, real: &Path) -> bool {
        self.grants.project.as_ref().is_some_and(|project| project.root == real)
    }

    fn refuse_root(&self, real: &Path, root: &Path) -> Denial {
        let is_writable = self.grants.folder_of(root).is_some_and(|folder| folder.writable);
        let needed = if is_writable { root.parent() } else { Some(root) };
        let needed = needed.filter(|_| !self.is_project(root));
        let remedy = needed.and_then(|needed| self.grants.allow_path(needed, Access::Write));
        Denial::new(Reason::GrantRoot { path: real.to_owned(), root: root.to_owned() }, remedy)
    }

    /// For a name that a link, or a folder with anything in it, could take. At a grant's root a link
    /// would redirect the grant, and on the way to a guarded file it would plant that.
    pub fn check_link_name(&self, real: &Path) -> Result<(), Denial> {
        if let Some(kind) = self.grants.survey().guard.classify_link(real) {
            return Err(Reason::Planting(real.to_owned(), kind).into());
        }
        let mut roots = self.grants.folders.iter().map(|folder| &folder.path);
        match roots.find(|root| is_within(root, real) && !self.is_redundant(root)) {
            Some(root) => Err(self.refuse_root(real, root)),
            None => Ok(()),
        }
    }

    /// Opens a located path, if it is a regular file or a folder.
    pub fn open(&self, real: &Path, flags: OFlags) -> Result<(File, Metadata), FileError> {
        let special = || FileError::because(real, ErrorKind::Unsupported, "is not a regular file");
        let file = match paths::open(real, flags) {
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => return Err(special()),
            opened => File::from(opened.map_err(FileError::at(real))?),
        };
        let found = file.metadata().map_err(FileError::at(real))?;
        if !found.is_file() && !found.is_dir() {
            return Err(special());
        }
        self.check_identity(real, &found)?;
        Ok((file, found))
    }

    pub fn check_identity(&self, real: &Path, found: &Metadata) -> Result<(), Denial> {
        if found.is_file()
            && found.nlink() > 1
            && self.grants.own.has_identity((found.dev(), found.ino()))
        {
            return Err(Reason::HardLinkToOwnFile(real.to_owned()).into());
        }
        Ok(())
    }

    pub fn open_parent(&self, real: &Path) -> Result<ParentFolder, FileError> {
        let parent = real.parent().unwrap_or(real);
        let folder =
            paths::open(parent, OFlags::PATH | OFlags::DIRECTORY).map_err(FileError::at(real))?;
        let name = real.file_name().unwrap_or(".".as_ref()).to_owned();
        Ok(ParentFolder { folder: Dir::from_std_file(folder.into()), name })
    }

    /// Like `open_parent`, but creates the missing folders above the entry.
    pub fn create_parent(&self, real: &Path) -> Result<ParentFolder, FileError> {
        let parent = match (self.open_parent(real), real.parent()) {
            (Err(error), Some(parent)) if error.is(ErrorKind::NotFound) => parent,
            (opened, _) => return opened,
        };
        match self.grants.folder_of(real).map(|grant| grant.path.as_path()) {
            // A grant of a path that is not there yet is of no use without the folders above it.
            Some(root) if root == real => self.create_folders_above_grant(parent)?,
            // It was moved or deleted, and a new one in its place would hide that.
            Some(root) if !root.exists() && !self.is_redundant(root) => {
                let why = format!("the granted folder {} does not exist", root.display());
                return Err(FileError::because(real, ErrorKind::NotFound, &why));
            }
            _ => drop(self.create_folder(parent)?),
        }
        self.open_parent(real)
    }

    fn create_folders_above_grant(&self, folder: &Path) -> Result<(), FileError> {
        let missing: Vec<_> = folder.ancestors().take_while(|above| !above.exists()).collect();
        for folder in missing.into_iter().rev() {
            self.check_name(folder, Access::Write)?;
            self.open_parent(folder)?.create_folder(self, folder)?;
        }
        Ok(())
    }

    /// Creates missing parents too. False if the folder was there already.
    pub fn create_folder(&self, real: &Path) -> Result<bool, FileError> {
        self.check(real, Access::Write)?;
        self.create_parent(real)?.create_folder(self, real)
    }
}

impl ParentFolder {
    /// Makes the entry, whose path is `real`, a folder. False if it was one already.
    fn create_folder(&self, files: &FileAccess, real: &Path) -> Result<bool, FileError> {
        let is_folder = || paths::open(real, OFlags::PATH | OFlags::DIRECTORY).is_ok();
        let make = || rustix::fs::mkdirat(&self.folder, &self.name, Mode::from(0o777));
        match files.record(Act::Make(real), make) {
            Ok(()) => self.sync().map(|()| true).map_err(FileError::at(real)),
            Err(rustix::io::Errno::EXIST) if is_folder() => Ok(false),
            Err(error) => Err(FileError::at(real)(error)),
        }
    }

    /// Makes a change to the folder's entries last through a power loss.
    pub fn sync(&self) -> io::Result<()> {
        match paths::open_in(&self.folder, ".".as_ref(), OFlags::DIRECTORY) {
            Ok(folder) => File::from(folder).sync_all(),
            // A folder that can be written but not listed cannot be opened to sync it.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
            Err(error) => Err(error),
        }
    }
}
