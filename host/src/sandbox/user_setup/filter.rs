//! Decides, setting by setting, what commands get. What is not known to be harmless is left out.

use super::secrets::{
    has_random_word, is_secret_name, may_hold_secret, proxy_without_login, without_credentials,
};
use crate::paths::expand;
use std::path::{Path, PathBuf};

const SWITCHES: [&str; 6] = ["true", "false", "yes", "no", "on", "off"];
const MOST_DIGITS: usize = 9;

/// One tool's keys, as lists of patterns in which one `*` stands for anything. Case, dots, dashes
/// and underscores do not count, so a pattern fits each spelling of a key, and its variable too.
/// A switch or a small number needs no pattern, since it cannot be a credential.
pub struct Keys {
    /// Names, versions and URLs.
    pub plain: &'static str,
    /// Command lines and flags, which are left out if they seem to hold a credential.
    pub commands: &'static str,
    /// Files and folders that the tool reads. Commands may then read them too.
    pub paths: &'static str,
    /// Harmless, but of no use in the sandbox, such as the place of a cache.
    pub skipped: &'static str,
    /// Left out whatever their values.
    pub withheld: &'static str,
}

impl Keys {
    pub const NONE: Self = Self { plain: "", commands: "", paths: "", skipped: "", withheld: "" };
}

pub struct Filter<'a> {
    keys: &'a Keys,
    home: &'a Path,
    /// What relative paths start from.
    base: &'a Path,
    /// What the settings so far point to.
    pub paths: Vec<PathBuf>,
    /// Whether all that was seen so far is known to hold no credential.
    pub is_harmless: bool,
    /// For a tool that will read the original too, and would join each list to its copy.
    pub omits_lists: bool,
    /// Every key so far with its value, credentials included. They are for the server's own use.
    pub seen: Vec<(String, String)>,
}

impl<'a> Filter<'a> {
    pub fn new(keys: &'a Keys, home: &'a Path, base: &'a Path) -> Self {
        let (paths, seen) = (Vec::new(), Vec::new());
        Self { keys, home, base, paths, is_harmless: true, omits_lists: false, seen }
    }

    /// The value that commands get, if any.
    pub fn setting(&mut self, key: &str, value: &str) -> Option<String> {
        self.seen.push((key.to_owned(), value.to_owned()));
        let name = key.rsplit('.').next().unwrap_or(key);
        let is = |patterns| matches(patterns, key);
        if is(self.keys.withheld) || has_random_word(key) || without_credentials(key) != key {
            return self.withhold();
        }
        if is(self.keys.skipped) {
            self.is_harmless &= without_credentials(value) == value;
            return None;
        }
        if SWITCHES.contains(&&*value.to_ascii_lowercase()) {
            return Some(value.to_owned());
        }
        if is_secret_name(name) {
            return self.withhold();
        }
        if is(self.keys.paths) && !value.contains("://") {
            return Some(self.path(value));
        }
        if value.len() <= MOST_DIGITS && value.parse::<f64>().is_ok() {
            return Some(value.to_owned());
        }
        if is(self.keys.plain) || is(self.keys.paths) {
            // Go's proxy is a list of registries.
            let is_proxy = matches("*proxy", key) && !matches("goproxy", key);
            let clean =
                if is_proxy { proxy_without_login(value) } else { without_credentials(value) };
            self.is_harmless &= clean == value;
            return Some(clean);
        }
        if is(self.keys.commands) {
            return self.command(value);
        }
        self.withhold()
    }

    /// A command means the user's home where it names one.
    pub fn command(&mut self, text: &str) -> Option<String> {
        if may_hold_secret(text) {
            return self.withhold();
        }
        let home = format!("{}/", self.home.display());
        let mut command = text.replace("${HOME}/", &home).replace("$HOME/", &home);
        for before in [' ', '=', ':', '!'] {
            command = command.replace(&format!("{before}~/"), &format!("{before}{home}"));
        }
        Some(command.strip_prefix("~/").map(|rest| format!("{home}{rest}")).unwrap_or(command))
    }

    /// Comments are never copied, but an old token in one keeps the original from being readable.
    pub fn comment(&mut self, text: &str) {
        self.is_harmless &= !may_hold_secret(text);
    }

    pub fn withhold<T>(&mut self) -> Option<T> {
        self.is_harmless = false;
        None
    }

    fn path(&mut self, given: &str) -> String {
        if given.is_empty() {
            return String::new();
        }
        let given = given.replace("${HOME}", "~").replace("${user.home}", "~");
        let path = expand(given.as_ref(), self.home, self.base);
        self.paths.push(path.clone());
        path.to_string_lossy().into_owned()
    }
}

pub fn matches(patterns: &str, key: &str) -> bool {
    let plain = |text: &str| text.replace(['.', '-', '_'], "").to_ascii_lowercase();
    let key = plain(key);
    plain(patterns).split_whitespace().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => key.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => key == pattern,
    })
}
