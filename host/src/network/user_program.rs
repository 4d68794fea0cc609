//! Running one of the user's own programs, with the user's credentials, outside the sandbox. It
//! starts outside the project, and nothing that a tool can write is on its paths.

use crate::paths;
use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

/// Long enough for a password manager to ask for a fingerprint.
const TIME_LIMIT: Duration = Duration::from_secs(15);
const MOST_OUTPUT_BYTES: u64 = 64 << 10;
/// With these, git would work in some repository after all.
const REPOSITORY_VARIABLES: &str = "GIT_DIR GIT_COMMON_DIR GIT_WORK_TREE GIT_INDEX_FILE \
    GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_NAMESPACE";

fn is_tool_writable(path: &Path, writable: &[PathBuf]) -> bool {
    paths::resolve(&Path::new("/").join(path), true)
        .is_ok_and(|found| found.passes_through(writable))
}

/// A value such as PATH's or PYTHONPATH's, without the folders that a tool can write.
fn without_writable(value: &OsStr, writable: &[PathBuf]) -> Option<OsString> {
    let is_unsafe = |part: &PathBuf| part.is_absolute() && is_tool_writable(part, writable);
    let parts: Vec<_> = std::env::split_paths(value).filter(|part| !is_unsafe(part)).collect();
    std::env::join_paths(&parts).ok().filter(|_| !parts.is_empty())
}

pub fn command(words: &[impl AsRef<OsStr>], writable: &[PathBuf]) -> Result<Command> {
    let is_path = |word: &&OsStr| word.as_encoded_bytes().contains(&b'/');
    let mut named = words.iter().map(AsRef::as_ref).filter(is_path).map(Path::new);
    if let Some(path) = named.find(|path| is_tool_writable(path, writable)) {
        bail!("tools can change {}", path.display());
    }
    let (program, arguments) = words.split_first().context("there is no program")?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir("/").process_group(0).env_clear();
    for (name, value) in std::env::vars_os() {
        if REPOSITORY_VARIABLES.split_whitespace().any(|unwanted| name == unwanted) {
            continue;
        }
        let kept = if name == "HOME" { Some(value) } else { without_writable(&value, writable) };
        if let Some(value) = kept {
            command.env(name, value);
        }
    }
    command.env("GIT_TERMINAL_PROMPT", "0");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    Ok(command)
}

/// Dropping it ends the program and all that it started, unless it has been waited for.
pub struct Started(pub Child);

impl Drop for Started {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
    }
}

pub fn start(mut command: Command) -> Result<Started> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    command.spawn().map(Started).with_context(|| format!("cannot run {program}"))
}

/// What it prints. An error says nothing of that, since it may be a credential.
pub async fn output(command: Command, input: &str) -> Result<String> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let mut started = start(command)?;
    let run = async {
        let (mut stdin, stdout) =
            started.0.stdin.take().zip(started.0.stdout.take()).context("no pipes")?;
        // It need not read its input.
        let _ = stdin.write_all(input.as_bytes()).await;
        drop(stdin);
        let mut text = String::new();
        stdout.take(MOST_OUTPUT_BYTES).read_to_string(&mut text).await?;
        let status = started.0.wait().await?;
        if !status.success() {
            bail!("{program} failed ({status})");
        }
        Ok(text)
    };
    match tokio::time::timeout(TIME_LIMIT, run).await {
        Ok(result) => result,
        Err(_) => bail!("{program} did not end within {} s", TIME_LIMIT.as_secs()),
    }
}
