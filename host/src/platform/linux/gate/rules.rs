//! What the gate lets through. Each check notes its refusal, so that the reply can say what to grant.

use super::Gate;
use super::lookup::{Entry, open_plain};
use crate::guard::git_config::{self, Harm};
use crate::guard::{self, Guarded, trusted};
use crate::journal::Act;
use crate::policy::TMP;
use crate::policy::wire::Refusal;
use cap_std::fs::Dir;
use cap_tempfile::TempFile;
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::{Errno, Result};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

impl Gate {
    /// Whether a file's contents or metadata may change, guards aside.
    pub(super) fn check_writable(&self, real: &Path) -> Result<()> {
        let policy = &self.policy;
        if policy.hides(real) {
            return Err(self.refuse(Refusal::Hidden(real.to_owned())));
        }
        if !policy.may_write(real) && !self.view.is_private(real) {
            return Err(self.refuse(Refusal::Write(real.to_owned())));
        }
        Ok(())
    }

    /// Where a file without a name is made. C's `tmpfile` asks for `/tmp` whatever `$TMPDIR` says, and
    /// cannot tell if it gets the scratch folder instead.
    pub(super) fn folder_for_nameless(&self, asked: OwnedFd) -> Result<OwnedFd> {
        let real = self.real_path(&asked)?;
        if real == Path::new(TMP) && !self.policy.may_write(&real) {
            return open_plain(CWD, self.policy.temp.as_os_str().as_bytes(), OFlags::DIRECTORY);
        }
        self.check_writable(&real)?;
        Ok(asked)
    }

    /// Whether a name may be made or removed, guards aside. That changes its folder too.
    pub(super) fn check_entry(&self, real: &Path) -> Result<()> {
        self.check_writable(real)?;
        if self.policy.pins.iter().any(|pin| pin == real) && real.symlink_metadata().is_ok() {
            return Err(self.refuse(Refusal::Hidden(real.to_owned())));
        }
        self.check_writable(real.parent().unwrap_or(real))
    }

    pub(super) fn check_unguarded(&self, real: &Path) -> Result<()> {
        match self.policy.guard.classify(real) {
            Some(kind) => Err(self.refuse(Refusal::Planting(real.to_owned(), kind))),
            None => Ok(()),
        }
    }

    /// The path of an open file, unless it is nobody else's: a pipe, a socket or a deleted file.
    pub(super) fn path_of_open_file(&self, handle: &OwnedFd) -> Result<Option<PathBuf>> {
        let path = self.real_path(handle)?;
        let is_nameless = path.is_relative() || rustix::fs::fstat(handle)?.st_nlink == 0;
        Ok((!is_nameless).then_some(path))
    }

    /// For writing or linking an open file. One whose name has gone may have a guarded name too.
    pub(super) fn check_open_file(&self, real: &Path) -> Result<()> {
        if real.as_os_str().as_bytes().ends_with(b" (deleted)") && real.symlink_metadata().is_err()
        {
            return Err(Errno::ACCESS);
        }
        self.check_writable(real).and_then(|()| self.check_unguarded(real))
    }

    /// A folder that the namespaces hide is missing to the command, but it is the grant that it lacks.
    pub(super) fn note_hidden_folder(&self, path: &Path) {
        if path.parent().is_some_and(|folder| self.view.hides(folder)) {
            self.refuse(Refusal::Write(path.components().collect()));
        }
    }

    /// Vets the folder, if there is one, that a new entry would make a git folder of.
    pub(super) fn check_completion(&self, real: &Path, source: Option<&Path>) -> Result<()> {
        if guard::may_complete_git_folder(real) {
            self.lock(true);
        }
        let Some(folder) = guard::completes_git_folder(real, source) else { return Ok(()) };
        if let Some(hook) = guard::planted_hook(folder) {
            return Err(self.refuse(Refusal::Planting(hook, Guarded::Hook)));
        }
        for real in guard::CONFIG_FILES.map(|name| folder.join(name)) {
            if real.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                let folder = open_plain(CWD, folder.as_os_str().as_bytes(), OFlags::DIRECTORY)?;
                let name = real.file_name().unwrap_or_default().as_bytes().to_vec();
                let config = Entry { folder, name, real };
                self.install_config(&config, &config, &[])?;
            }
        }
        Ok(())
    }

    /// Puts the text of `source` at `target` if it adds nothing harmful to `old`. The text goes into a
    /// new file, since the command may still have the source open, or a hard link to it.
    pub(super) fn install_config(&self, source: &Entry, target: &Entry, old: &[u8]) -> Result<()> {
        let unreadable =
            || self.refuse(Refusal::ConfigChange(target.real.clone(), Harm::Unreadable));
        let text = read_config(source).ok_or_else(unreadable)?;
        self.check_config(&target.real, old, &text)?;
        let permissions = PermissionsExt::from_mode(source.stat()?.st_mode & 0o777);
        let write = || -> std::io::Result<()> {
            let folder = Dir::from_std_file(target.folder.try_clone()?.into());
            let mut temporary = TempFile::new(&folder)?;
            temporary.write_all(&text)?;
            temporary.as_file().set_permissions(cap_std::fs::Permissions::from_std(permissions))?;
            temporary.replace(OsStr::from_bytes(&target.name))
        };
        self.record(Act::Replace(&target.real), || {
            write().map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
        })
    }

    pub(super) fn check_config(&self, real: &Path, old: &[u8], new: &[u8]) -> Result<()> {
        // The user's next checkout writes wherever this leads.
        let may_check_out_in = |value: &str| {
            let folder = crate::paths::lexical_path(real.parent().unwrap_or(real), value);
            let found = crate::paths::resolve(&folder, true);
            found.is_ok_and(|found| {
                let folder = self.view.outside(found.real);
                self.policy.may_write(&folder) && self.policy.guard.may_check_out_in(&folder)
            })
        };
        git_config::vet(old, new, may_check_out_in)
            .map_err(|harm| self.refuse(Refusal::ConfigChange(real.to_owned(), harm)))
    }

    /// What stands at a guarded name is the user's, so a command may put it back after removing it.
    pub(super) fn trust_present_version(&self, entry: &Entry) {
        let Some(kind @ (Guarded::ClientFile | Guarded::Hook)) =
            self.policy.guard.classify(&entry.real)
        else {
            return;
        };
        let (Some(contents), Ok(stat)) = (read_entry(entry, trusted::MOST_BYTES), entry.stat())
        else {
            return;
        };
        let trust = |name: String| {
            let flags = OFlags::CREATE | OFlags::CLOEXEC;
            let _ = rustix::fs::openat(&self.trusted_versions, name, flags, Mode::RUSR);
        };
        if kind == Guarded::Hook {
            trust(trusted::hook_version_name(&entry.real, &contents, stat.st_mode));
            trust(trusted::any_hook_version_name(&entry.real));
        } else {
            trust(trusted::version_name(&entry.real, &contents));
        }
    }

    pub(super) fn is_trusted(&self, version: String) -> bool {
        rustix::fs::statat(&self.trusted_versions, version, AtFlags::empty()).is_ok()
    }
}

pub fn read_config(entry: &Entry) -> Option<Vec<u8>> {
    read_entry(entry, git_config::MOST_BYTES)
}

pub fn read_entry(entry: &Entry, most: u64) -> Option<Vec<u8>> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    read_file(rustix::fs::openat(&entry.folder, &entry.name, flags, Mode::empty()).ok()?, most)
}

/// None unless it is a regular file of at most `most` bytes.
pub fn read_file(file: impl AsFd, most: u64) -> Option<Vec<u8>> {
    let file = File::from(file.as_fd().try_clone_to_owned().ok()?);
    file.metadata().ok().filter(|found| found.is_file())?;
    let mut bytes = Vec::new();
    file.take(most + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 <= most).then_some(bytes)
}
