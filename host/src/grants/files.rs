//! The one gate for a plugin's file access, whether through WASI or the `files` interface.

use super::own::CLIENT_SETTINGS;
use super::paths::{self, is_within};
use super::{Access, Denial, Grants, OwnFiles};
use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error("{}: {}", .0.display(), cause(.1))]
    Io(PathBuf, io::Error),
}

impl FileError {
    /// For `map_err`.
    pub fn at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Self {
        move |error| Self::Io(path.to_owned(), error.into())
    }

    pub fn because(path: &Path, kind: ErrorKind, reason: &str) -> Self {
        Self::Io(path.to_owned(), io::Error::new(kind, reason))
    }

    pub fn is(&self, kind: ErrorKind) -> bool {
        matches!(self, Self::Io(_, error) if error.kind() == kind)
    }
}

fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// An entry by the handle of its folder, so that nothing above it can be swapped.
pub struct Place {
    pub folder: Dir,
    pub name: OsString,
}

/// The grants as one call has them.
#[derive(Clone)]
pub struct Files {
    pub grants: Arc<Grants>,
    pub read_only: bool,
}

impl Files {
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
            let toml = self.grants.toml_for_path(shown, access);
            return Err(Denial(format!(
                "{} leads outside the granted folders. {toml}",
                path.display()
            ))
            .into());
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
        let denied = |why: &str| Err(Denial(format!("{} {why}", real.display())));
        if grants.own.hides(real) {
            return denied("is one of the server's own files, which no tool may reach.");
        }
        match grants.folder_of(real) {
            None => {
                let toml = grants.toml_for_path(real, access);
                let others = if grants.folders.is_empty() {
                    "; none is granted (--allow DIR is for fs, git and the shell)"
                } else {
                    ""
                };
                denied(&format!("is outside the granted folders{others}. {toml}"))
            }
            Some(_) if access == Access::Write && self.read_only => {
                denied("cannot be changed by a read-only tool.")
            }
            Some(folder) if access == Access::Write && !folder.writable => {
                let present = grants.writable().map(|path| path.display().to_string());
                let toml = grants.toml_adding("write", present, folder.path.display().to_string());
                denied(&format!("is in a read-only folder. {toml}"))
            }
            Some(_) => self.check_name(real, access),
        }
    }

    fn check_name(&self, path: &Path, access: Access) -> Result<(), Denial> {
        let grants = &self.grants;
        if self.matches_deny(path) {
            return Err(Denial(format!("{} matches deny in [{}].", path.display(), grants.table)));
        }
        let is_linked = || grants.linked_settings.iter().any(|settings| settings == path);
        let guard = || grants.own.write_guard(path).or(is_linked().then_some(CLIENT_SETTINGS));
        match (access == Access::Write).then(guard).flatten() {
            Some(why) => Err(Denial(format!("{} {why}.", path.display()))),
            None => Ok(()),
        }
    }

    /// For entries met inside a folder that may be read.
    pub fn hides(&self, real: &Path) -> bool {
        self.grants.own.hides(real) || self.matches_deny(real)
    }

    fn matches_deny(&self, path: &Path) -> bool {
        !self.grants.deny.is_empty() && self.grants.deny_set.is_match(path)
    }

    /// For an entry that is to be deleted, moved or replaced, with all that is below it.
    pub fn check_removable(&self, real: &Path) -> Result<(), Denial> {
        self.check(real, Access::Write)?;
        let shown = real.display();
        if let Some(root) = self.grants.folders.iter().find(|folder| is_within(&folder.path, real))
        {
            let root = root.path.display();
            return Err(Denial(format!(
                "{shown} cannot be moved or deleted: {root} is the root of a grant."
            )));
        }
        match self.grants.own.lying_within(real) {
            Some(own) => Err(Denial(format!(
                "{shown} holds {}, one of the server's own files.",
                own.display()
            ))),
            None => Ok(()),
        }
    }

    /// For a name that a link or a moved entry is to take.
    pub fn check_new_name(&self, real: &Path) -> Result<(), Denial> {
        self.check_removable(real)?;
        if OwnFiles::is_client_folder(real) {
            return Err(Denial(format!(
                "{} is where an MCP client looks for its settings.",
                real.display()
            )));
        }
        Ok(())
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

    pub fn open_to_replace(&self, real: &Path) -> Result<(File, Metadata), FileError> {
        match self.open(real, OFlags::RDWR)? {
            // Root could write it anyway.
            (_, found) if found.permissions().readonly() => {
                Err(FileError::because(real, ErrorKind::PermissionDenied, "the file is read-only"))
            }
            opened => Ok(opened),
        }
    }

    pub fn check_identity(&self, real: &Path, found: &Metadata) -> Result<(), Denial> {
        if found.is_file()
            && found.nlink() > 1
            && self.grants.own.has_identity((found.dev(), found.ino()))
        {
            return Err(Denial(format!(
                "{} is a hard link to one of the server's own files.",
                real.display()
            )));
        }
        Ok(())
    }

    pub fn place(&self, real: &Path) -> Result<Place, FileError> {
        let parent = real.parent().unwrap_or(real);
        let folder =
            paths::open(parent, OFlags::PATH | OFlags::DIRECTORY).map_err(FileError::at(real))?;
        let name = real.file_name().unwrap_or(".".as_ref()).to_owned();
        Ok(Place { folder: Dir::from_std_file(folder.into()), name })
    }

    /// Like `place`, but creates the missing folders above the entry.
    pub fn make_place(&self, real: &Path) -> Result<Place, FileError> {
        match (self.place(real), real.parent()) {
            (Err(error), Some(parent)) if error.is(ErrorKind::NotFound) => {
                self.create_folder(parent)?;
                self.place(real)
            }
            (place, _) => place,
        }
    }

    /// Creates missing parents too. False if the folder was there already.
    pub fn create_folder(&self, real: &Path) -> Result<bool, FileError> {
        self.check(real, Access::Write)?;
        let place = self.make_place(real)?;
        match rustix::fs::mkdirat(&place.folder, &place.name, Mode::from(0o777)) {
            Ok(()) => place.sync().map(|()| true).map_err(FileError::at(real)),
            Err(rustix::io::Errno::EXIST)
                if paths::open(real, OFlags::PATH | OFlags::DIRECTORY).is_ok() =>
            {
                Ok(false)
            }
            Err(error) => Err(FileError::at(real)(error)),
        }
    }
}

impl Place {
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
