//! Opening a file to read it, with its errors worded as the host words those of the other tools.

use combined_mcp_sdk::reading::{Failure, File};
use combined_mcp_sdk::{Error, Result, files, names};

/// Also gives the first `start_bytes`. If there are fewer, they are the whole file.
pub fn open(path: &str, start_bytes: usize) -> Result<(File, Vec<u8>)> {
    File::open(path, start_bytes).map_err(|failure| explain(path, failure))
}

pub fn explain(path: &str, failure: Failure) -> Error {
    match failure {
        Failure::Refused(sentence) => sentence.into(),
        Failure::Missing => missing(path),
        Failure::Folder => format!("{path}: is a folder; use listDirectory").into(),
        Failure::Unreadable(cause) => format!("{path}: {cause}").into(),
    }
}

pub fn missing(path: &str) -> Error {
    let near = files::resolve(path).ok().and_then(|real| names::near_match(&real, false));
    let hint = near.map(|near| format!(". Did you mean {near}?"));
    format!("{path}: No such file or directory{}", hint.unwrap_or_default()).into()
}

/// For `map_err`.
pub fn at<E: Into<Error>>(path: &str) -> impl Fn(E) -> Error {
    move |error| format!("{path}: {}", error.into().message().unwrap_or_default()).into()
}
