//! How a call ends early.

use crate::bindings::plugin::combined_mcp::plugin::types::Stop;
use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A message for the model, or a question for the client. `?` converts anything that prints.
#[derive(Debug)]
pub struct Error(pub(crate) Stop);

impl Error {
    /// The message, unless this is a question for the client.
    pub fn message(&self) -> Option<&str> {
        match &self.0 {
            Stop::Failed(message) => Some(message),
            Stop::NeedsInput(_) => None,
        }
    }
}

impl<E: Display> From<E> for Error {
    fn from(error: E) -> Self {
        Self(Stop::Failed(error.to_string()))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        error.0
    }
}

/// Ends the call with a formatted error.
#[macro_export]
macro_rules! bail {
    ($($format:tt)*) => {
        return Err($crate::Error::from(format!($($format)*)))
    };
}
