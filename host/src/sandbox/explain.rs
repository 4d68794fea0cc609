//! The kernel tells a command only "permission denied". This reads a failed command's output for
//! what it was denied, so that the reply can say what to grant.

use super::{Policy, Settings};
use crate::grants::paths::{self, is_within};
use crate::grants::{Access, Denial};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

const DENIED: &[&str] = &[
    "not a git repository: /",
    "permission denied",
    "eacces",
    "operation not permitted",
    "read-only file system",
    "os error 13",
];
const WRITING: [&str; 11] = [
    "creat",
    "touch",
    "writ",
    "mkdir",
    "remov",
    "unlink",
    "renam",
    "chang",
    "install",
    "lock",
    "cannot make",
];
const NETWORK: [&str; 7] =
    ["resolve", "name resolution", "getaddrinfo", "eai_again", "connect", "socket", "network"];
/// Only the end of the output is read, and a path may stand a few lines before its error.
const LINES: usize = 200;
const LINES_BEFORE: usize = 4;

pub fn explain(
    output: &str,
    settings: &Settings,
    policy: &Policy,
    read_only: bool,
) -> Option<Denial> {
    if policy.level == 0 {
        return None;
    }
    let says = |line: &str, words: &[&str]| {
        words.iter().any(|word| line.to_ascii_lowercase().contains(word))
    };
    let lines: Vec<_> = output
        .lines()
        .rev()
        .take(LINES)
        .map(|line| &line[..line.floor_char_boundary(2000)])
        .collect();
    for index in (0..lines.len()).filter(|index| says(lines[*index], DENIED)) {
        // Python's locks live there, and its error names no path.
        let shared_memory = lines
            .iter()
            .any(|line| line.contains("SemLock"))
            .then(|| (PathBuf::from("/dev/shm"), true));
        let own_paths: Vec<_> = paths_in(lines[index], settings)
            .map(|path| (path, says(lines[index], &WRITING)))
            .collect();
        let before = lines[index..]
            .iter()
            .take(LINES_BEFORE + 1)
            .filter(|line| own_paths.is_empty() && says(line, &["fail", "could not", "cannot"]));
        let before = before
            .flat_map(|line| paths_in(line, settings).map(|path| (path, says(line, &WRITING))));
        let mut candidates =
            shared_memory.into_iter().chain(own_paths.iter().rev().cloned()).chain(before);
        if let Some(denial) =
            candidates.find_map(|(path, writes)| about(&path, writes, settings, policy, read_only))
        {
            return Some(denial);
        }
    }
    if lines.iter().any(|line| says(line, &["out of pty devices", "openpty"])) {
        return Some(Denial(
            "commands cannot open a new terminal. startProcess with pty gives one.".to_owned(),
        ));
    }
    let is_foreign = |folder: &&Path| folder.metadata().is_ok_and(|found| found.uid() != 0);
    let foreign = settings
        .grants
        .writable()
        .find(is_foreign)
        .filter(|_| rustix::process::geteuid().is_root());
    if let Some(folder) = foreign.filter(|_| lines.iter().any(|line| says(line, DENIED))) {
        let why = "belongs to another user, and commands have none of root's privileges. Run the server as that user";
        return Some(Denial(format!("{} {why}.", folder.display())));
    }
    let needs_network = !policy.network && lines.iter().any(|line| says(line, &NETWORK));
    (needs_network && settings.is_shell).then(|| {
        Denial(
            "commands have no network. To allow it, put in the config:\n[shell]\nnetwork = true"
                .to_owned(),
        )
    })
}

fn paths_in<'a>(line: &'a str, settings: &'a Settings) -> impl Iterator<Item = PathBuf> + 'a {
    // Split at quotes and colons first, so that a path with spaces in it stays whole.
    let pieces = line.split(['\'', '"', '`', '‘', '’', ':', ',', '(', ')']);
    let paths = pieces.filter_map(|piece| {
        let piece = piece.trim();
        let is_start = |at: &usize| {
            (*at == 0 || piece[..*at].ends_with(' '))
                && ["/", "../"].iter().any(|start| piece[*at..].starts_with(start))
        };
        Some(&piece[piece.char_indices().map(|(at, _)| at).find(is_start)?..])
    });
    paths.filter_map(|path| {
        Some(paths::resolve(&settings.grants.expand(path).ok()?, true).ok()?.real)
    })
}

fn about(
    path: &Path,
    writes: bool,
    settings: &Settings,
    policy: &Policy,
    read_only: bool,
) -> Option<Denial> {
    let grants = &settings.grants;
    let is_among = |folders: &[PathBuf]| folders.iter().any(|folder| is_within(path, folder));
    let shown = path.display();
    if grants.own.hidden.iter().any(|own| is_within(path, &own.path)) {
        return Some(Denial(format!(
            "{shown} is one of the server's own files, which no tool may reach."
        )));
    }
    if is_among(&policy.write) || is_among(&policy.sockets) || path.starts_with("/proc") {
        return None;
    }
    let found = path.metadata();
    if found.as_ref().is_ok_and(|found| found.file_type().is_socket()) {
        let present = grants.sockets.iter().map(|socket| socket.display().to_string());
        let toml = grants.toml_adding("sockets", present, shown.to_string());
        return Some(Denial(format!("commands may not use the socket {shown}. {toml}")));
    }
    let access = if writes || found.is_err() { Access::Write } else { Access::Read };
    let why = match access {
        Access::Read if is_among(&policy.read) => return None,
        Access::Write if read_only => return None,
        Access::Read => "is outside what commands may read",
        Access::Write if path.parent() == Some("/tmp".as_ref()) => {
            "is outside what commands may write; $TMPDIR is theirs"
        }
        Access::Write => "is outside what commands may write",
    };
    Some(Denial(format!("{shown} {why}. {}", grants.toml_for_path(path, access))))
}
