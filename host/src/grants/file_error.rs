//! Why a file could not be used: a denial, or the system's error with its path.

use crate::denial::Denial;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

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

/// Without the number that the standard library adds.
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}
