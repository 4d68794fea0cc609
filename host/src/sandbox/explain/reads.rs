//! Landlock does not tell whose reads it refused. So a path that the output names is offered only if it
//! exists, the policy does keep it from the command, and the error is the one that the sandbox would give.

use super::Witness;
use super::output::{DENIED, LINES_BEFORE, MISSING, says};
use crate::denial::{Denial, Reason, Remedy};
use crate::grants::Access;
use crate::paths::{self, is_within};
use crate::policy::{TMP, entry_of_tmp};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

impl Witness {
    pub(super) fn refused_read(&self, lines: &[&str]) -> Option<Denial> {
        let emptied = std::cell::LazyCell::new(|| self.policy.emptied());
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
            if let Some(denial) = named.find_map(|path| self.unreadable(path, is_denied, &emptied))
            {
                return Some(denial);
            }
        }
        None
    }

    fn unreadable(&self, path: PathBuf, is_denied: bool, emptied: &[PathBuf]) -> Option<Denial> {
        let (policy, grants) = (&self.policy, &self.grants);
        if path.starts_with("/proc") || path.starts_with("/dev") {
            return None;
        }
        let found = path.metadata().ok()?;
        if policy.may_read(&path) {
            let is_masked = policy.masks.iter().any(|mask| is_within(&path, mask));
            return self.hidden(&path).filter(|_| is_masked);
        }
        let is_emptied = emptied.iter().any(|folder| is_within(&path, folder));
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
        let reason = if self.is_in_private_tmp(&path) {
            Reason::RealTmp(path)
        } else {
            Reason::CommandCannotRead(path)
        };
        Some(Denial::new(reason, remedy))
    }

    pub(super) fn unlisted_parent(&self) -> Option<Denial> {
        let mut above = self.directory.ancestors().filter(|folder| folder.parent().is_some());
        let folder =
            above.find(|folder| !self.policy.namespaces && !self.policy.may_read(folder))?;
        Some(Reason::CannotList(folder.to_owned()).into())
    }

    pub(super) fn other_users_folder(&self) -> Option<Denial> {
        if !rustix::process::geteuid().is_root() {
            return None;
        }
        let is_foreign = |folder: &&Path| folder.metadata().is_ok_and(|found| found.uid() != 0);
        let folder = self.grants.writable().find(is_foreign)?;
        Some(Reason::OtherUsersFolder(folder.to_owned()).into())
    }

    /// The real paths that a line could mean, the last first.
    pub(super) fn paths_in(&self, line: &str) -> Vec<PathBuf> {
        // Split at quotes and colons first, so that a path with spaces in it stays whole.
        let pieces = line.rsplit(['\'', '"', '`', '‘', '’', ':', ',', '(', ')']).map(str::trim);
        let written = pieces.filter(|piece| !piece.is_empty()).map(without_leading_words);
        written
            .filter_map(|path| Some(paths::resolve(&self.directory.join(path), true).ok()?.real))
            .collect()
    }
}

/// `/a b` for `cannot open /a b`.
fn without_leading_words(piece: &str) -> &str {
    if piece.starts_with(['/', '.']) {
        return piece;
    }
    let space = [" /", " ../"].iter().filter_map(|start| piece.find(start)).min();
    space.map_or(piece, |space| &piece[space + 1..])
}
