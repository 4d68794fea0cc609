//! Which step of the history a change belongs to, and what could not be kept of it.

use crate::paths::is_within;
use crate::text::printable;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MOST_EXAMPLES: usize = 3;

/// What a recorder needs to know of the step that it records.
#[derive(Clone, Deserialize, Serialize)]
pub struct Assignment {
    pub label: Label,
    pub bounds: Bounds,
    /// The folders that hold the user's files.
    pub roots: Vec<PathBuf>,
    /// The server's own caches, which may lie inside those.
    pub caches: PathBuf,
    /// The user's list of files that git ignores everywhere.
    pub users_excludes: PathBuf,
}

impl Assignment {
    /// The outermost root around a path, if history covers it.
    pub fn root_of(&self, real: &Path) -> Option<&Path> {
        let around = self.roots.iter().filter(|root| is_within(real, root));
        let root = around.min_by_key(|root| root.as_os_str().len())?;
        let is_in_caches = is_within(real, &self.caches) && !is_within(root, &self.caches);
        (!is_in_caches).then_some(root)
    }
}

/// `[history]`'s limits, for all projects together.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub struct Bounds {
    pub size: u64,
    pub keep: Duration,
}

impl Bounds {
    /// With at most half each, no step can push out the one before it.
    pub fn for_one_step(self) -> u64 {
        self.size / 2
    }
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Label {
    /// Whatever is recorded under one key, by any process, is one step.
    pub key: String,
    /// The name of the project's folder in the history.
    pub project: String,
    pub session: String,
    pub caller: String,
    /// The families whose calls it made or takes back.
    pub families: Vec<String>,
    pub tool: String,
    /// What the call was about, as in the audit log.
    pub subject: String,
    pub is_background: bool,
    pub undo: Option<Undo>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Undo {
    pub steps: Vec<u64>,
    pub extent: Extent,
}

/// How much of its steps an undo has taken back.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
pub enum Extent {
    #[default]
    Whole,
    /// All that its caller may write.
    InReach,
    Part,
}

/// What a helper tells the server of its command's step.
#[derive(Deserialize, Serialize)]
pub enum News {
    Begun,
    Lost(Losses),
    /// It has ended the step, as it was told to.
    Ended {
        has_changed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Loss {
    TooLarge,
    DiskFull,
    Unreadable,
    Cut,
    Unwritable,
    OtherFormat,
}

impl From<std::io::Error> for Loss {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull, Unsupported};
        match error.kind() {
            StorageFull | QuotaExceeded => Self::DiskFull,
            Unsupported => Self::OtherFormat,
            _ => Self::Unwritable,
        }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::TooLarge => "too large for size in [history]",
            Self::DiskFull => "the disk is full",
            Self::Unreadable => "it cannot be read",
            Self::Cut => "it was cut while it was open for appending",
            Self::Unwritable => "the history cannot be written",
            Self::OtherFormat => "the history has another version's format",
        })
    }
}

/// The paths of a step that an undo cannot bring back.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Losses {
    pub count: u64,
    /// The first few, as they are shown.
    pub examples: Vec<(String, Loss)>,
}

impl Losses {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn add(&mut self, real: &Path, why: Loss) {
        let shown = printable(&real.to_string_lossy());
        if !self.examples.iter().any(|(known, _)| *known == shown) {
            self.merge(Self { count: 1, examples: vec![(shown, why)] });
        }
    }

    pub fn merge(&mut self, more: Self) {
        self.count += more.count;
        self.examples.extend(more.examples);
        self.examples.truncate(MOST_EXAMPLES);
    }
}

impl fmt::Display for Losses {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut groups = Vec::new();
        for alike in self.examples.chunk_by(|a, b| a.1 == b.1) {
            let paths: Vec<_> = alike.iter().map(|(path, _)| path.as_str()).collect();
            groups.push(format!("{} ({})", paths.join(", "), alike[0].1));
        }
        write!(out, "Undo does not cover {}", groups.join(", "))?;
        match self.count - self.examples.len() as u64 {
            0 => write!(out, "."),
            more => write!(out, " and {more} more."),
        }
    }
}
