//! Listing a folder above the grants. The command gets a stand-in that holds only the way to them.

use super::Gate;
use super::lookup::PathArgument;
use crate::paths::{self, is_within, lexical_path};
use crate::platform::linux::tracee::Tracee;
use crate::policy::TMP;
use rustix::fd::OwnedFd;
use rustix::fs::OFlags;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What `opendir` passes. A program that opens a folder to look names up in it has no `NONBLOCK`.
pub const LISTING: OFlags = OFlags::DIRECTORY.union(OFlags::NONBLOCK);

impl Gate {
    /// None leaves the call to Landlock, so it does no harm if the path changes after this look.
    pub(super) fn signpost(&self, tracee: &Tracee, path: PathArgument) -> Option<OwnedFd> {
        let signposts = self.policy.signposts.as_ref()?;
        let given = tracee.string(path.address).ok().filter(|path| path.starts_with(b"/"))?;
        let folder = lexical_path("/".as_ref(), OsStr::from_bytes(&given));
        if self.can_list(&folder) {
            return None;
        }
        let stand_in = signposts.join(folder.strip_prefix("/").ok()?);
        paths::open(&stand_in, OFlags::RDONLY | OFlags::DIRECTORY).ok()
    }

    fn can_list(&self, folder: &Path) -> bool {
        let mut listed = self.policy.list.iter().chain(self.view.emptied());
        self.policy.may_read(folder)
            || listed.any(|top| is_within(folder, top))
            || self.policy.replaces(TMP.as_ref()) && is_within(folder, TMP.as_ref())
    }
}
