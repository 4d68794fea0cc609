//! The gate that every change of a command passes. Landlock gives the command no right to write, and
//! seccomp stops each such call. The helper opens the target, checks that handle and does the call
//! itself, so that no other thread can swap a path in between. It has no capabilities, so it can do
//! nothing that the user could not.

mod entries;
mod hard_links;
mod lookup;
mod metadata;
mod network;
mod open;
mod other_writers;
mod processes;
mod recording;
mod rules;
mod same_core;
mod shared_devices;
mod signposts;
mod staging;
mod system_v;
mod umask;

pub use metadata::SYS_FCHMODAT2;
pub use network::{SOCKET_TYPE_MASK, can_take_sockets};
pub use signposts::LISTING;
pub use system_v::CALLS as SYSTEM_V_CALLS;

use super::namespaces::View;
use super::tracee::{Answer, Tracee};
use crate::journal::Store;
use crate::policy::Policy;
use crate::policy::wire::{FirstStep, Refusal};
use rustix::fd::{BorrowedFd, OwnedFd};
use rustix::fs::{FlockOperation, Mode, OFlags};
use rustix::io::{Errno, Result};
use std::cell::RefCell;

pub struct Gate {
    policy: Policy,
    view: View,
    shared_lock: OwnedFd,
    trusted_versions: OwnedFd,
    /// The helper's `/proc/self/fd`.
    own_descriptors: OwnedFd,
    /// Those that have not been reported yet.
    refusals: RefCell<Vec<Refusal>>,
    /// With namespaces, the ids of this helper's commands start here.
    first_process: u32,
    umasks: umask::Umasks,
    hard_links: hard_links::HardLinks,
    staged: staging::Staged,
    recording: RefCell<recording::Recording>,
    shared_devices: shared_devices::Made,
    system_v: system_v::Made,
    pub network: network::Network,
    pub same_core: same_core::SameCore,
}

/// What the gate needs from outside the namespaces.
pub struct SharedFolders {
    lock: OwnedFd,
    trusted_versions: OwnedFd,
    recording: recording::Recording,
}

fn open_folder(path: impl rustix::path::Arg) -> Result<OwnedFd> {
    rustix::fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
}

impl SharedFolders {
    pub fn open(policy: &Policy, first_step: FirstStep) -> Result<Self> {
        let lock = open_folder(&policy.shared_lock)?;
        let history =
            Store::new(&policy.shared_lock, super::lease::has_writer).map_err(|_| Errno::IO)?;
        let recording = recording::Recording::new(history, policy.guard.clone(), first_step);
        Ok(Self { lock, recording, trusted_versions: open_folder(&policy.trusted_versions)? })
    }
}

impl Gate {
    pub fn new(policy: Policy, view: View, shared: SharedFolders) -> Result<Self> {
        Ok(Self {
            recording: shared.recording.into(),
            policy,
            view,
            shared_lock: shared.lock,
            trusted_versions: shared.trusted_versions,
            own_descriptors: open_folder("/proc/self/fd")?,
            refusals: RefCell::default(),
            first_process: processes::latest_process() + 1,
            umasks: umask::Umasks::new(),
            hard_links: Default::default(),
            staged: Default::default(),
            shared_devices: Default::default(),
            system_v: Default::default(),
            network: Default::default(),
            same_core: Default::default(),
        })
    }

    /// The answer is returned, not sent, so that a refusal can be reported before the command sees it.
    pub fn decide(&mut self, tracee: &Tracee) -> Result<Answer> {
        // The command may be about to use a file that it has just closed.
        self.finish_staged();
        self.same_core.before_call(tracee);
        let answer = self.dispatch(tracee);
        self.same_core.before_answer(&answer);
        self.unlock();
        answer
    }

    fn dispatch(&mut self, tracee: &Tracee) -> Result<Answer> {
        if let Some(request) = open::Request::decode(tracee)? {
            return self.open(tracee, request);
        }
        if let Some(request) = entries::Request::decode(tracee) {
            return self.change_entry(tracee, request).map(|()| Answer::DONE);
        }
        if let Some(request) = metadata::Request::decode(tracee) {
            return self.change_metadata(tracee, request).map(|()| Answer::DONE);
        }
        if let Some(answer) = self.use_socket(tracee) {
            return answer;
        }
        match tracee.call {
            libc::SYS_sched_getaffinity => Ok(Answer::Proceed),
            libc::SYS_umask => Ok(self.umasks.note_change()),
            call if system_v::CALLS.contains(&call) => self.system_v.decide(tracee),
            _ => self.reach_process(tracee),
        }
    }

    /// Holds off other helpers' exclusive changes, or all of their changes, until the answer.
    fn lock(&self, exclusive: bool) {
        let mode =
            if exclusive { FlockOperation::LockExclusive } else { FlockOperation::LockShared };
        // A file system without locks must not stop every command.
        let _ = rustix::io::retry_on_intr(|| rustix::fs::flock(&self.shared_lock, mode));
    }

    fn unlock(&self) {
        let _ = rustix::fs::flock(&self.shared_lock, FlockOperation::Unlock);
    }

    /// Notes a refusal, and returns the error that the command gets for it.
    fn refuse(&self, refusal: Refusal) -> Errno {
        self.refusals.borrow_mut().push(refusal);
        Errno::ACCESS
    }

    /// The command's own `/dev/shm`.
    pub fn private_memory(&self) -> Option<&'static std::path::Path> {
        self.view.private_folder()
    }

    pub fn take_refusals(&mut self) -> Vec<Refusal> {
        self.refusals.take()
    }

    /// Readable when `finish_staged` has work.
    pub fn staged_events(&self) -> Option<BorrowedFd<'_>> {
        self.staged.events()
    }

    /// Forgets what belonged to a command whose whole tree has ended.
    pub fn reset(&mut self) {
        self.finish_staged();
        self.recording().finish();
        self.staged = Default::default();
        self.umasks.reset();
        self.network.reset();
        self.same_core.release();
        self.hard_links = Default::default();
        self.shared_devices = Default::default();
        self.empty_private_memory();
    }
}
