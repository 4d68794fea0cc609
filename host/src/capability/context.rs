//! What every capability knows of the instance that it serves.

use crate::call::Call;
use crate::config::Limits;
use crate::denial::{Denial, Reason, TMP_IS_PRIVATE};
use crate::grants::{Access, FileAccess, FileError, Grants};
use crate::text::printable;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub struct Context {
    pub call: Arc<Call>,
    /// The plugin's grants, read-only if the call is.
    pub files: FileAccess,
    pub limits: Arc<Limits>,
    /// The plugin's own limits for one call.
    pub memory: usize,
    pub timeout: Duration,
    pub started: Instant,
}

impl Context {
    pub fn grants(&self) -> &Grants {
        &self.files.grants
    }

    /// The real path of one that a model gave, if it may be used. The error is a sentence for the model.
    pub fn find(&self, given: &str, access: Access, follow: bool) -> Result<PathBuf, String> {
        if given.is_empty() || given.contains('\0') {
            return Err(format!("{given:?} is not a path."));
        }
        self.locate(given, access, follow).map_err(|error| self.noted(error).to_string())
    }

    /// The reply gets a word where the path is in the scratch folder, since the user would not look
    /// there.
    pub fn locate(&self, given: &str, access: Access, follow: bool) -> Result<PathBuf, FileError> {
        let grants = self.grants();
        let Some(in_scratch) = grants.in_scratch(given.as_ref()) else {
            let first = given.split('/').next().unwrap_or_default();
            // Otherwise a write would make a folder with the variable's name.
            if is_variable(first) && grants.expand(first)?.symlink_metadata().is_err() {
                let why =
                    "only ~ and $TMPDIR are expanded. For a file of that very name, put ./ first";
                return Err(FileError::because(given.as_ref(), ErrorKind::InvalidInput, why));
            }
            return self.files.locate(&grants.expand(given)?, access, follow);
        };
        let real = self.files.locate(&in_scratch, access, follow)?;
        let given = Path::new(given);
        if access == Access::Write {
            let shown = printable(&real.to_string_lossy());
            self.call.trail.lock().note = Some(format!("\n[In the scratch folder: {shown}]"));
        } else if given.is_absolute() && !real.exists() {
            if given.exists() {
                let remedy = grants.allow_path(given, access);
                return Err(Denial::new(Reason::RealTmp(given.to_owned()), remedy).into());
            }
            self.call.trail.lock().note.get_or_insert(format!("\n{TMP_IS_PRIVATE}"));
        }
        Ok(real)
    }

    /// Remembers a denial on its way to the guest.
    pub fn noted(&self, error: impl Into<FileError>) -> FileError {
        let error = error.into();
        if let FileError::Denied(denial) = &error {
            self.call.note_denial(denial);
        }
        error
    }
}

/// `$HOME` or `${HOME}`. Web frameworks have real files such as `$id.tsx` and `$slug`.
fn is_variable(name: &str) -> bool {
    let is_capital = |letter: char| letter.is_ascii_uppercase() || letter == '_';
    let Some(name) = name.strip_prefix('$') else { return false };
    let name = name.trim_matches(['{', '}']);
    name.starts_with(is_capital)
        && name.chars().all(|letter| is_capital(letter) || letter.is_ascii_digit())
}
