//! Seeing whether a server has opened a file, to tell that an answer came from its cache.

use rustix::fd::OwnedFd;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use std::path::Path;

pub struct Opens(OwnedFd);

impl Opens {
    pub fn of(path: &Path) -> Self {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).unwrap();
        inotify::add_watch(&queue, path, WatchFlags::OPEN).unwrap();
        Self(queue)
    }

    /// Repeats an action until it runs without anything opening the file.
    #[track_caller]
    pub fn wait_until_spared<T>(&self, mut action: impl FnMut() -> T) {
        super::eventually("an answer came from the cache", || !self.happen_in(&mut action));
    }

    pub fn happen_in<T>(&self, action: impl FnOnce() -> T) -> bool {
        let mut events = [0; 4096];
        while rustix::io::read(&self.0, &mut events).is_ok() {}
        action();
        rustix::io::read(&self.0, &mut events).is_ok()
    }
}
