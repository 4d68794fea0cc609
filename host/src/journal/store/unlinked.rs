//! Files that have lost their names but are held open, so that nobody need wait while the file
//! system frees them. On a disk that is told of each freed block, that takes a millisecond a file.

use crate::paths;
use cap_std::fs::Dir;
use rustix::fd::OwnedFd;
use rustix::fs::OFlags;
use rustix::process::{Resource, getrlimit};

/// Dropping it frees the files.
pub struct Unlinked {
    files: Vec<OwnedFd>,
    most: usize,
}

impl Unlinked {
    pub fn new() -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self { files: Vec::new(), most: (descriptors / 4) as usize }
    }

    pub fn remove(&mut self, folder: &Dir, name: &str) {
        if self.files.len() < self.most {
            let flags = OFlags::PATH | OFlags::NOFOLLOW;
            self.files.extend(paths::open_in(folder, name.as_ref(), flags));
        }
        let _ = folder.remove_file(name);
    }

    pub fn free_in_background(self) {
        if !self.files.is_empty() {
            // Without a thread they are freed here.
            let _ = std::thread::Builder::new().spawn(|| drop(self));
        }
    }
}
