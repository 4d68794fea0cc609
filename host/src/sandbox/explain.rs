//! Why a command failed, if the sandbox is why. The kernel tells the command only "permission denied".
//!
//! The gate knows what it refused, and the output only chooses among that. Landlock does not tell
//! whose reads it refused, so a path that the output names is offered only if it exists, the policy
//! does keep it from the command, and the error is the one that the sandbox would give for it.

use super::{COMMAND_VARIABLE, remote_hints};
use crate::denial::{Denial, Reason, Remedy, TMP_IS_PRIVATE, path_argument};
use crate::grants::{Access, Grants};
use crate::network::CommandNetwork;
use crate::paths::{self, is_within};
use crate::policy::wire::{Launch, Refusal};
use crate::policy::{Policy, TMP, entry_of_tmp};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MOST_REFUSALS: usize = 32;
/// Only the end of the output is read, and a path may stand a few lines before its error.
const LINES: usize = 200;
const LINES_BEFORE: usize = 4;
const DENIED: &[&str] = &[
    "permission denied",
    "eacces",
    "not permitted",
    "read-only file system",
    "os error 13",
    "accessdenied",
];
const MISSING: &[&str] =
    &["no such file", "enoent", "not found", "nonexistent", "not a git repository: /"];
/// Bun 1.3 lists each folder above the project, and names none when it may not.
const LISTING: &[&str] = &["couldntreadcurrentdirectory"];
const NETWORK: &[&str] = &[
    "resolve",
    "resolution",
    "getaddrinfo",
    "eai_again",
    "connect",
    "socket",
    "network",
    "download",
];

/// What one command has run into so far.
#[derive(Clone)]
pub struct Witness {
    policy: Arc<Policy>,
    grants: Arc<Grants>,
    network: Arc<CommandNetwork>,
    directory: PathBuf,
    /// Its text has one of git's commands that use a remote.
    uses_remote: bool,
    /// The errors that the command's own text spells out. In its output they prove nothing.
    quoted_errors: Vec<&'static str>,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    broken_limit: Option<Reason>,
    /// The first attempt to plant something. It is told even if the command hides it.
    planting: Option<Refusal>,
    /// The latest of the others.
    refusals: VecDeque<Refusal>,
}

fn says(line: &str, words: &[&str]) -> bool {
    let line = line.to_ascii_lowercase();
    words.iter().any(|word| line.contains(word))
}

/// The last first.
fn last_lines(output: &str) -> Vec<&str> {
    output.lines().rev().take(LINES).map(|line| &line[..line.floor_char_boundary(2000)]).collect()
}

impl Witness {
    pub(super) fn new(
        policy: Arc<Policy>,
        grants: Arc<Grants>,
        network: Arc<CommandNetwork>,
        launch: &Launch,
    ) -> Self {
        let texts = launch.arguments.iter().chain(launch.environment.get(COMMAND_VARIABLE));
        let text = texts.map(String::as_str).collect::<Vec<_>>().join("\n").to_ascii_lowercase();
        let errors = DENIED.iter().chain(MISSING).copied();
        let quoted_errors = errors.filter(|error| text.contains(error)).collect();
        let directory = launch.directory.clone();
        let uses_remote = grants.is_shell() && says(&text, &["push", "fetch", "pull", "ls-remote"]);
        Self {
            policy,
            grants,
            network,
            directory,
            uses_remote,
            quoted_errors,
            seen: Arc::default(),
        }
    }

    pub(super) fn add(&self, refusal: Refusal) {
        let mut seen = self.seen.lock();
        match &refusal {
            Refusal::Planting(..) | Refusal::ConfigChange(..) | Refusal::UntrustedCheckout(_) => {
                seen.planting.get_or_insert(refusal);
            }
            // Python tries to write its caches beside every module, and does without.
            Refusal::Write(path) if path.iter().any(|part| part == "__pycache__") => {}
            _ if seen.refusals.contains(&refusal) => {}
            _ => {
                if seen.refusals.len() == MOST_REFUSALS {
                    seen.refusals.pop_front();
                }
                seen.refusals.push_back(refusal);
            }
        }
    }

    pub(super) fn note_broken_limit(&self, reason: Reason) {
        self.seen.lock().broken_limit = Some(reason);
    }

    pub fn has_refusals(&self) -> bool {
        let seen = self.seen.lock();
        seen.planting.is_some() || !seen.refusals.is_empty() || !self.network.denials().is_empty()
    }

    /// A hosted server lives through many calls, and each is told only of its own refusals.
    pub fn forget_refusals(&self) {
        self.network.forget_denials();
        let mut seen = self.seen.lock();
        *seen = Seen { broken_limit: seen.broken_limit.take(), ..Seen::default() };
    }

    pub fn broke_limit(&self) -> bool {
        self.seen.lock().broken_limit.is_some()
    }

    /// `output` is the end of what the command printed.
    pub fn explain(&self, output: &str, has_failed: bool) -> Option<Denial> {
        self.explain_all(output, has_failed).into_iter().next()
    }

    /// A refused host is told even if the command hides its error.
    pub fn explain_all(&self, output: &str, has_failed: bool) -> Vec<Denial> {
        let (mut denials, mut of_remote) = (self.network.denials(), None);
        if self.uses_remote && self.policy.vets_network() {
            remote_hints::for_refused_host(&mut denials, output, &self.grants);
            of_remote = remote_hints::for_local_path(output, &self.directory, &self.grants);
        }
        denials.extend(of_remote.or_else(|| self.explain_files(output, has_failed)));
        denials
    }

    fn explain_files(&self, output: &str, has_failed: bool) -> Option<Denial> {
        let seen = self.seen.lock();
        if let Some(reason) = seen.broken_limit.clone() {
            return Some(reason.into());
        }
        if let Some(planting) = &seen.planting {
            return Some(self.denial(planting));
        }
        if self.policy.level == 0 {
            return None;
        }
        let lines = last_lines(output);
        let is_said = |words| lines.iter().any(|line| says(line, words));
        let (is_denied, is_silent) = (is_said(DENIED), output.trim().is_empty());
        // Programs try many things that they can do without, so a refusal must show in some way.
        let is_named = |refusal: &&Refusal| match refusal {
            Refusal::Write(path) | Refusal::Hidden(path) | Refusal::Socket(path) => {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                lines.iter().any(|line| {
                    line.contains(&*name) && (says(line, DENIED) || says(line, MISSING))
                })
            }
            _ => false,
        };
        let shows = |refusal: &&Refusal| match refusal {
            Refusal::Network => {
                is_said(NETWORK) && (has_failed || is_denied)
                    || has_failed && (is_silent || is_denied)
            }
            Refusal::Signal => is_denied || is_said(&["no such process"]),
            _ => is_denied || is_silent,
        };
        let refused = |is_meant: &dyn Fn(&&Refusal) -> bool| {
            seen.refusals.iter().find(is_meant).map(|refusal| self.denial(refusal))
        };
        refused(&is_named)
            .or_else(|| self.refused_read(&lines))
            .or_else(|| refused(&shows))
            .or_else(|| self.unlisted_parent().filter(|_| is_said(LISTING)))
            .or_else(|| self.other_users_folder().filter(|_| is_denied && has_failed))
    }

    /// A word for a command that missed a file in the private `/tmp`.
    pub fn note(&self, output: &str) -> Option<&'static str> {
        let is_private = |path: &PathBuf| self.is_in_private_tmp(path);
        let misses =
            |line: &&str| says(line, MISSING) && self.paths_in(line).iter().any(is_private);
        last_lines(output).iter().any(misses).then_some(TMP_IS_PRIVATE)
    }

    fn is_in_private_tmp(&self, path: &Path) -> bool {
        self.policy.replaces(TMP.as_ref())
            && entry_of_tmp(path)
                .is_some_and(|entry| !self.policy.real_in_tmp().iter().any(|real| real == entry))
    }

    fn denial(&self, refusal: &Refusal) -> Denial {
        let grants = &self.grants;
        match refusal.clone() {
            Refusal::Write(path) => self.refused_write(path),
            Refusal::Hidden(path) => self.hidden(&path).unwrap_or_else(|| self.refused_write(path)),
            Refusal::Planting(path, kind) => grants.planting(&path, kind),
            Refusal::ConfigChange(path, harm) => Reason::ConfigChange(path, harm).into(),
            Refusal::UntrustedCheckout(path) => Reason::UntrustedCheckout(path).into(),
            Refusal::Socket(path) => self.refused_socket(path),
            Refusal::Network if grants.is_shell() => {
                Denial::new(Reason::NoNetwork, grants.allow("network", "true"))
            }
            Refusal::Network => Reason::ProgramsHaveNoNetwork.into(),
            Refusal::Signal => Reason::OtherProcess.into(),
        }
    }

    /// The denial of a path that is masked, or that leads to one.
    fn hidden(&self, path: &Path) -> Option<Denial> {
        let mask = self
            .policy
            .masks
            .iter()
            .find(|mask| is_within(mask, path) && self.policy.may_write(path));
        let path = mask.map_or(path, PathBuf::as_path);
        if self.grants.own.hidden.iter().any(|own| is_within(path, &own.path)) {
            return Some(Reason::OwnFile(path.to_owned()).into());
        }
        self.grants.deny.matches(path).then(|| Reason::MatchesDeny(path.to_owned()).into())
    }

    fn refused_socket(&self, path: PathBuf) -> Denial {
        let remedy = self.grants.allow("sockets", &path_argument(&path));
        Denial::new(Reason::SocketNotListed(path), remedy)
    }

    fn refused_write(&self, path: PathBuf) -> Denial {
        let grants = &self.grants;
        if let Some(denial) = self.hidden(&path) {
            return denial;
        }
        if grants.folder_of(&path).is_some_and(|folder| folder.writable && folder.path.exists())
            && !self.policy.may_write(&path)
        {
            return Reason::ReadOnlyTool(path).into();
        }
        // Making an entry is a write to the nearest folder that exists, which is all that Landlock can grant.
        let nearest = path.ancestors().find(|above| above.exists()).unwrap_or(&path);
        if [TMP, "/var/tmp"].iter().any(|tmp| nearest == Path::new(tmp)) {
            return Reason::SharedTmp(path).into();
        }
        let is_top = nearest.parent() == Some(Path::new("/"));
        let is_system = is_top && self.policy.may_read(nearest) || nearest == Path::new("/dev");
        let remedy = match (
            grants.allow_path(&path, Access::Write),
            grants.allow_path(nearest, Access::Write).filter(|_| !is_system || nearest == path),
        ) {
            (Some(Remedy::Allow(_)), Some(around @ Remedy::Allow(_))) => Some(around),
            (Some(Remedy::Allow(exact)), _) => Some(Remedy::CreateThenAllow(exact)),
            (other, _) => other,
        };
        Denial::new(Reason::CommandCannotWrite(path), remedy)
    }

    fn refused_read(&self, lines: &[&str]) -> Option<Denial> {
        for (index, line) in lines.iter().enumerate() {
            let is_denied = says(line, DENIED);
            // What the namespaces hide is missing to the command.
            let may_be_hidden = self.policy.namespaces && says(line, MISSING);
            if !is_denied && !may_be_hidden || says(line, &self.quoted_errors) {
                continue;
            }
            let before = lines[index + 1..].iter().take(LINES_BEFORE);
            let causes =
                before.filter(|line| is_denied && says(line, &["fail", "could not", "cannot"]));
            let mut named = [line].into_iter().chain(causes).flat_map(|line| self.paths_in(line));
            if let Some(denial) = named.find_map(|path| self.unreadable(path, is_denied)) {
                return Some(denial);
            }
        }
        None
    }

    fn unreadable(&self, path: PathBuf, is_denied: bool) -> Option<Denial> {
        let (policy, grants) = (&self.policy, &self.grants);
        let found = path
            .metadata()
            .ok()
            .filter(|_| !path.starts_with("/proc") && !path.starts_with("/dev"))?;
        if policy.may_read(&path) {
            let is_masked = policy.masks.iter().any(|mask| is_within(&path, mask));
            return self.hidden(&path).filter(|_| is_masked);
        }
        let is_emptied = policy.emptied().iter().any(|folder| is_within(&path, folder));
        let is_covered =
            is_emptied || policy.replaces(TMP.as_ref()) && entry_of_tmp(&path).is_some();
        let is_on_the_way =
            path == policy.home || policy.allowed().any(|kept| is_within(kept, &path));
        // What is covered is missing to the command, and anything else is refused.
        if is_covered == is_denied || is_covered && is_on_the_way {
            return None;
        }
        if let Some(denial) = self.hidden(&path) {
            return Some(denial);
        }
        if found.file_type().is_socket() {
            return Some(self.refused_socket(path));
        }
        // No grant helps where the user may not read it either.
        rustix::fs::access(&path, rustix::fs::Access::READ_OK).ok()?;
        let remedy = if self.policy.withheld.iter().any(|file| is_within(file, &path)) {
            Some(Remedy::WouldExposeCredentials)
        } else {
            grants.allow_path(&path, Access::Read)
        };
        let reason =
            if self.is_in_private_tmp(&path) { Reason::RealTmp } else { Reason::CommandCannotRead };
        Some(Denial::new(reason(path), remedy))
    }

    fn unlisted_parent(&self) -> Option<Denial> {
        let mut above = self.directory.ancestors().filter(|folder| folder.parent().is_some());
        let folder =
            above.find(|folder| !self.policy.namespaces && !self.policy.may_read(folder))?;
        Some(Reason::CannotList(folder.to_owned()).into())
    }

    fn other_users_folder(&self) -> Option<Denial> {
        let is_foreign = |folder: &&Path| folder.metadata().is_ok_and(|found| found.uid() != 0);
        let folder = self
            .grants
            .writable()
            .find(is_foreign)
            .filter(|_| rustix::process::geteuid().is_root())?;
        Some(Reason::OtherUsersFolder(folder.to_owned()).into())
    }

    /// The real paths that a line could mean, the last first.
    fn paths_in(&self, line: &str) -> Vec<PathBuf> {
        // Split at quotes and colons first, so that a path with spaces in it stays whole.
        let pieces = line.rsplit(['\'', '"', '`', '‘', '’', ':', ',', '(', ')']).map(str::trim);
        let written = pieces.filter(|piece| !piece.is_empty()).map(|piece| {
            let start = [" /", " ../"].iter().filter_map(|start| piece.find(start)).min();
            start
                .filter(|_| !piece.starts_with(['/', '.']))
                .map_or(piece, |space| &piece[space + 1..])
        });
        written
            .filter_map(|path| Some(paths::resolve(&self.directory.join(path), true).ok()?.real))
            .collect()
    }
}
