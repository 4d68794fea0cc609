//! What went wrong with a server, in words that name it.

use crate::call::Call;
use crate::denial::Denial;
use crate::family::Stop;
use std::fmt;

#[derive(Clone, Debug)]
pub struct Fault {
    pub server: String,
    /// Follows the server's name in a sentence.
    pub what: String,
    /// The end of what it printed, with a heading.
    pub printed: String,
    pub denials: Vec<Denial>,
    pub is_timeout: bool,
}

impl Fault {
    pub fn new(server: &str, what: impl Into<String>) -> Self {
        let (server, what) = (server.to_owned(), what.into());
        Self { server, what, printed: String::new(), denials: Vec::new(), is_timeout: false }
    }

    /// For a process that never ran.
    pub fn cannot_start(server: &str, error: anyhow::Error) -> Self {
        match error.downcast::<Denial>() {
            Ok(denial) => Self { denials: vec![denial], ..Self::new(server, "cannot start") },
            Err(other) => Self::new(server, format!("cannot start: {other:#}")),
        }
    }

    pub fn into_stop(self, call: &Call) -> Stop {
        if let Some(denial) = self.denials.first() {
            call.note_denial(denial);
        }
        if self.is_timeout {
            Stop::ServerTimedOut(self.to_string())
        } else {
            Stop::ServerCrashed(self.to_string())
        }
    }
}

impl std::error::Error for Fault {}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "The server {} {}.{}", self.server, self.what, self.printed)?;
        self.denials.iter().try_for_each(|denial| write!(out, "\n{denial}"))
    }
}
