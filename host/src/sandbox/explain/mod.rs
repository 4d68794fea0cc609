//! Why a command failed, if the sandbox is why. The kernel tells the command only "permission denied".
//! The gate knows what it refused, and the output only chooses among that.

mod output;
mod reads;
mod refusals;
mod remotes;

use super::COMMAND_VARIABLE;
use crate::denial::{Denial, Reason, TMP_IS_PRIVATE};
use crate::grants::Grants;
use crate::network::CommandNetwork;
use crate::policy::wire::{Launch, Refusal};
use crate::policy::{Policy, TMP, entry_of_tmp};
use output::{DENIED, LISTING, MISSING, NETWORK, last_lines, says};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MOST_REFUSALS: usize = 32;
const REMOTE_COMMANDS: &[&str] = &["clone", "fetch", "ls-remote", "pull", "push"];
/// The C library asks these for names and users, or logs there, and does without.
const SYSTEM_SOCKETS: [&str; 7] = [
    "/run/nscd",
    "/run/avahi-daemon",
    "/run/systemd/journal",
    "/run/systemd/machine",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/var/lib/sss",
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
        let uses_remote = grants.is_shell() && says(&text, REMOTE_COMMANDS);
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
            Refusal::Socket(path)
                if SYSTEM_SOCKETS.iter().any(|folder| path.starts_with(folder)) => {}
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
            remotes::for_refused_host(&mut denials, output, &self.grants);
            of_remote = remotes::for_local_path(output, &self.directory, &self.grants);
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
}
