//! Hearing of changes in folders, through inotify. The kernel queues an event before the call that
//! caused it returns, so the queue is read only when someone asks, and costs nothing in between.

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;

/// A program that writes without a pause would otherwise keep a reader here.
const MOST_EVENTS_AT_ONCE: usize = 1 << 16;
/// The user's editors and dev servers draw on the same allowance of watches.
const SHARE_OF_WATCHES: usize = 4;

/// File systems on which every change passes through this kernel: ext2 to ext4, XFS, Btrfs, tmpfs,
/// F2FS, ZFS, bcachefs and overlayfs.
const LOCAL_FILE_SYSTEMS: [u32; 8] = [
    0xEF53,
    0x5846_5342,
    0x9123_683E,
    0x0102_1994,
    0xF2F5_2010,
    0x2FC1_2FC1,
    0xCA45_1A4E,
    0x794C_7630,
];

#[derive(Clone, Copy, Hash, PartialEq, Eq)]
pub struct Watch(i32);

pub enum Event<'a> {
    Entry {
        watch: Watch,
        name: &'a [u8],
        change: Change,
    },
    /// The folder was deleted or unmounted.
    Ended(Watch),
    /// The queue overflowed, a folder's rights changed, or the mounts did. Anything may differ.
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    /// Its contents or its attributes.
    Written,
    Created,
    Deleted,
    /// The two halves of one rename have the same number.
    MovedOut(u32),
    MovedIn(u32),
}

pub struct Watcher {
    queue: OwnedFd,
    /// A mount on a watched folder causes no event, but this file can be polled for one.
    mounts: File,
    pub most_watches: usize,
}

impl Watcher {
    pub fn new() -> io::Result<Self> {
        let allowance = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches")?;
        let allowance: usize = allowance.trim().parse().map_err(io::Error::other)?;
        Ok(Self {
            queue: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            mounts: File::open("/proc/self/mountinfo")?,
            most_watches: allowance / SHARE_OF_WATCHES,
        })
    }

    /// A folder that is watched already keeps its watch.
    pub fn watch(&self, folder: impl AsFd) -> io::Result<Watch> {
        if !LOCAL_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(&folder)?.f_type as u32)) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        // A write through a mapping shows only when the file is closed.
        let contents = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
        Ok(Watch(inotify::add_watch(&self.queue, super::through(&folder), names | contents)?))
    }

    pub fn end(&self, watch: Watch) {
        // It fails only if the kernel has ended the watch already.
        let _ = inotify::remove_watch(&self.queue, watch.0);
    }

    /// Passes on all that has happened since the last time.
    pub fn read(&self, mut each: impl FnMut(Event)) {
        let mut polled =
            [PollFd::new(&self.queue, PollFlags::IN), PollFd::new(&self.mounts, PollFlags::PRI)];
        let has_failed = rustix::event::poll(&mut polled, Some(&Timespec::default())).is_err();
        if has_failed || !polled[1].revents().is_empty() {
            each(Event::Unknown);
        }
        if polled[0].revents().is_empty() {
            return;
        }
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(&self.queue, &mut buffer);
        for _ in 0..MOST_EVENTS_AT_ONCE {
            match events.next() {
                Ok(event) => each(translate(&event)),
                Err(rustix::io::Errno::AGAIN) => return,
                Err(_) => break,
            }
        }
        each(Event::Unknown);
    }
}

fn translate<'a>(event: &'a inotify::Event) -> Event<'a> {
    let (watch, flags) = (Watch(event.wd()), event.events());
    if flags.intersects(ReadFlags::IGNORED | ReadFlags::UNMOUNT) {
        return Event::Ended(watch);
    }
    let change = if flags.contains(ReadFlags::CREATE) {
        Change::Created
    } else if flags.contains(ReadFlags::DELETE) {
        Change::Deleted
    } else if flags.contains(ReadFlags::MOVED_FROM) {
        Change::MovedOut(event.cookie())
    } else if flags.contains(ReadFlags::MOVED_TO) {
        Change::MovedIn(event.cookie())
    } else if flags.contains(ReadFlags::ISDIR) {
        return Event::Unknown;
    } else {
        Change::Written
    };
    match event.file_name() {
        Some(name) => Event::Entry { watch, name: name.to_bytes(), change },
        None => Event::Unknown,
    }
}
