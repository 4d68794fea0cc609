//! The words by which a command's output speaks of a failure.

use crate::text::start_of;

const MOST_LINE_BYTES: usize = 2000;
/// Only the end of the output is read, and a path may stand a few lines before its error.
const LINES: usize = 200;
pub const LINES_BEFORE: usize = 4;
pub const DENIED: &[&str] = &[
    "permission denied",
    "eacces",
    "not permitted",
    "read-only file system",
    "os error 13",
    "accessdenied",
    // Git says this of a file that `deny` has covered with a device.
    "can only add regular files",
];
pub const MISSING: &[&str] =
    &["no such file", "enoent", "not found", "nonexistent", "not a git repository: /"];
/// Bun 1.3 lists each folder above the project, and names none when it may not.
pub const LISTING: &[&str] = &["couldntreadcurrentdirectory"];
pub const NETWORK: &[&str] = &[
    "resolve",
    "resolution",
    "getaddrinfo",
    "eai_again",
    "connect",
    "socket",
    "network",
    "download",
];

pub fn says(line: &str, words: &[&str]) -> bool {
    let line = line.to_ascii_lowercase();
    words.iter().any(|word| line.contains(word))
}

/// The last first.
pub fn last_lines(output: &str) -> Vec<&str> {
    output.lines().rev().take(LINES).map(|line| start_of(line, MOST_LINE_BYTES)).collect()
}
