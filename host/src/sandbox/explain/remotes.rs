//! Where git was kept from a remote, the grant to offer is that remote, not its host or its folder.

use crate::denial::{Denial, Reason};
use crate::grants::Grants;
use crate::paths;
use crate::repository::{find_local_remote, repository_top};
use crate::rules::Remote;
use std::path::Path;

/// The first text in quotes on the last line that has one of these.
fn quoted_in<'a>(output: &'a str, messages: &[&str]) -> Option<&'a str> {
    let line =
        output.lines().rev().find(|line| messages.iter().any(|message| line.contains(message)))?;
    line.split('\'').nth(1)
}

/// Replaces the denials of hosts, if they kept git from an HTTP remote.
pub fn for_refused_host(denials: &mut [Denial], output: &str, grants: &Grants) {
    let is_of_host = |denial: &Denial| {
        matches!(denial.reason, Reason::HostNotListed { .. } | Reason::PrivateHost(_))
    };
    let url =
        quoted_in(output, &["fatal: unable to access '"]).map(|url| url.trim_end_matches('/'));
    if let Some(Ok(remote @ Remote::Http(_))) = url.map(|url| Remote::try_from(url.to_owned()))
        && grants.named_remote(&remote).is_none()
        && let Some(place) = denials.iter().position(is_of_host)
    {
        denials[place] = grants.refuse_remote(&remote);
    }
}

/// Only for a repository that is really there, and that commands cannot write.
pub fn for_local_path(output: &str, directory: &Path, grants: &Grants) -> Option<Denial> {
    let messages =
        ["' does not appear to be a git repository", "error: failed to push some refs to '"];
    let top = repository_top(directory).unwrap_or(directory);
    let path = paths::expand(quoted_in(output, &messages)?.as_ref(), &grants.home, top);
    let real = find_local_remote(&path)?;
    let is_repository = real.join(".git").exists() || real.join("objects").is_dir();
    let is_writable = grants.folder_of(&real).is_some_and(|folder| folder.writable);
    let remote = Remote::Local(real);
    if !is_repository || is_writable || grants.named_remote(&remote).is_some() {
        return None;
    }
    Some(grants.refuse_remote(&remote))
}
