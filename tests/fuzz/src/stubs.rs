//! What the included files use of the SDK and of their neighbours, without touching anything.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error(String);

impl<E: std::fmt::Display> From<E> for Error {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

#[macro_export]
macro_rules! bail {
    ($($format:tt)*) => {
        return Err($crate::Error::from(format!($($format)*)))
    };
}

pub enum Content {
    Image(Media),
}

pub struct Media {
    pub data: Vec<u8>,
    pub mime_type: String,
}

pub mod limits {
    pub fn get(_name: &str) -> Option<u64> {
        None
    }
}

pub mod run_to_end {
    pub struct Printed {
        pub head: Vec<u8>,
        pub tail: Vec<u8>,
        pub size: u64,
    }

    pub struct Outcome {
        pub code: i32,
        pub stdout: Printed,
        pub stderr: Printed,
    }
}

/// Every listing is these bytes.
pub struct Repository(pub Vec<u8>);

impl Repository {
    pub fn listing(&self, _arguments: &[&str], _pathspecs: &[String]) -> Result<Vec<u8>> {
        Ok(self.0.clone())
    }

    pub fn feed(&self, _arguments: &[&str], _input: &[u8]) -> Result<()> {
        unreachable!("no parser runs git")
    }

    pub fn run(&self, _: &[&str], _: &[String], _: &[u8]) -> Result<run_to_end::Outcome> {
        unreachable!("no parser runs git")
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}")
}

/// A file system without links.
pub mod paths {
    use std::path::{Path, PathBuf};

    pub struct Resolved {
        pub real: PathBuf,
    }

    pub fn resolve(path: &Path, _follow_last: bool) -> std::io::Result<Resolved> {
        Ok(Resolved { real: path.components().collect() })
    }

    pub fn expand(given: &Path, _home: &Path, base: &Path) -> PathBuf {
        base.join(given)
    }
}

/// No status is narrowed.
pub fn pathspecs(_: &Repository) -> Result<Vec<String>> {
    Ok(Vec::new())
}
