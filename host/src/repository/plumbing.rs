//! Running git outside the sandbox. This is only for plumbing that reads objects, which runs nothing
//! that a repository's config names.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

pub struct Git<'a> {
    pub program: &'a Path,
    pub top: &'a Path,
}

impl Git<'_> {
    /// What it printed, whether or not it succeeded.
    pub fn run(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Option<Vec<u8>> {
        self.output(arguments, input).map(|output| output.stdout)
    }

    pub fn output(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Option<Output> {
        let mut git = Command::new(self.program);
        git.args(["-c", "core.fsmonitor=false", "--no-replace-objects"]).args(arguments);
        git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "none").current_dir(self.top);
        let mut git =
            git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
        let mut stdin = git.stdin.take()?;
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            git.wait_with_output().ok()
        })
    }
}
