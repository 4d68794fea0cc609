//! `~/.netrc`, where pip, Go and git all look for a login.

use crate::environment::variable;
use std::path::{Path, PathBuf};

pub fn netrc_path(home: &Path) -> PathBuf {
    variable("NETRC").map_or_else(|| home.join(".netrc"), PathBuf::from)
}

/// The user and password for a machine. The `default` entry is for any host, so it is never used.
pub fn netrc_login(text: &str, machine: &str) -> Option<(String, String)> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut words = lines.flat_map(str::split_whitespace).map(|word| word.trim_matches('"'));
    let (mut is_wanted, mut user, mut password) = (false, "", None);
    while let Some(word) = words.next() {
        match word {
            "machine" | "default" if is_wanted => break,
            "machine" => is_wanted = words.next()?.eq_ignore_ascii_case(machine),
            "login" if is_wanted => user = words.next()?,
            "password" if is_wanted => password = words.next(),
            // The value of another entry must not be read as a keyword.
            "login" | "password" | "account" => _ = words.next(),
            _ => {}
        }
    }
    Some((user.to_owned(), password?.to_owned()))
}
