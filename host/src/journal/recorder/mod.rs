//! Recording one step after another. Whoever changes a file does so through `Recorder::record`.

mod appends;
mod folders;
mod moves;
mod open_files;
mod paths;

use super::entry::{Entry, Hash, Stamp, now};
use super::git::PackedRefs;
use super::log::{Event, Log};
use super::store::Store;
use crate::guard::Guard;
use crate::policy::step::{Assignment, Loss, Losses};
use folders::Folders;
pub use open_files::{Carried, Writers};
use paths::Saving;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The file tools give this name to what they are still making or removing. History sees such an
/// entry only as it arrives at its real name, or leaves that.
pub const HIDDEN_PREFIX: &str = ".combined-mcp-";

/// What is about to happen. Every path is real.
#[derive(Clone, Copy)]
pub enum Act<'a> {
    /// A file is made where there is none, and stays open for writing.
    Create(&'a Path),
    /// A file, which may be new, is opened for writing and stays so.
    Open(&'a Path),
    /// Likewise, only to add to its end.
    Append(&'a Path),
    /// A file, which may be new, is written in place and is then done with.
    Write(&'a Path),
    /// A folder, a link or a FIFO is made.
    Make(&'a Path),
    /// Something new takes the name, from no name that history knows.
    Replace(&'a Path),
    Remove(&'a Path),
    /// The mode, the owner or an attribute changes.
    Restyle(&'a Path),
    /// Only the times change, which is no step of its own.
    Retime(&'a Path),
    Link {
        from: &'a Path,
        to: &'a Path,
    },
    Move {
        from: &'a Path,
        to: &'a Path,
    },
    Exchange(&'a Path, &'a Path),
}

impl<'a> Act<'a> {
    fn target(self) -> &'a Path {
        match self {
            Self::Create(path) | Self::Open(path) | Self::Write(path) | Self::Make(path) => path,
            Self::Replace(path) | Self::Remove(path) | Self::Restyle(path) => path,
            Self::Append(path) | Self::Retime(path) | Self::Exchange(_, path) => path,
            Self::Link { to, .. } | Self::Move { to, .. } => to,
        }
    }
}

pub struct Recorder {
    store: Arc<Store>,
    guard: Arc<Guard>,
    assignment: Arc<Assignment>,
    /// Made at the first change, and kept from step to step.
    log: Option<Log>,
    step: Progress,
    losses: Losses,
}

/// What is known of the step so far.
#[derive(Default)]
struct Progress {
    folders: Folders,
    paths: BTreeMap<OsString, Tracked>,
    /// The files that are saved, or could not be.
    saved: HashSet<Stamp>,
    /// The inodes of the caches that it has made, which it may still move to their places.
    new_caches: HashSet<u64>,
    /// The names of each file that has several.
    names: HashMap<u64, Vec<PathBuf>>,
    /// How each of those was when the step first met it, under any name.
    shared: HashMap<u64, Entry>,
    /// The open files from an earlier step, as they were when this one began.
    carried: Vec<(PathBuf, (Stamp, Hash))>,
    /// The files that may still be open for writing.
    open: HashSet<PathBuf>,
    /// Those of them that another program has written too.
    disputed: HashSet<PathBuf>,
    /// Those that are open only for appending, each with a sample of its old contents.
    appending: HashMap<PathBuf, Hash>,
    is_labelled: bool,
    /// Why the step could not even begin.
    failure: Option<Loss>,
    last_change: i64,
    unrecorded: u64,
    /// For the act under way: the file that was kept by a link, and the refs that were packed.
    linked: Option<(Stamp, u64)>,
    packed: Option<(PathBuf, Arc<PackedRefs>)>,
}

#[derive(Clone)]
struct Tracked {
    git: Option<u32>,
    /// There was nothing at the path before the step.
    is_new: bool,
    /// As the step has left it.
    left: Option<Entry>,
    /// The file from before the step whose contents it still has, or starts with.
    origin: Option<Stamp>,
}

impl Recorder {
    pub fn new(store: Arc<Store>, guard: Arc<Guard>, assignment: Arc<Assignment>) -> Self {
        Self {
            store,
            guard,
            assignment,
            log: None,
            step: Progress::default(),
            losses: Losses::default(),
        }
    }

    /// For the next step, after `end_step`.
    pub fn assign(&mut self, guard: Arc<Guard>, assignment: Arc<Assignment>) {
        (self.guard, self.assignment) = (guard, assignment);
    }

    /// Whether the step has changed anything that history covers.
    pub fn has_begun(&self) -> bool {
        self.step.is_labelled
    }

    pub fn take_losses(&mut self) -> Losses {
        std::mem::take(&mut self.losses)
    }

    /// Keeps what `change` would destroy, and then does it, whether or not that could be kept.
    pub fn record<T, E>(
        &mut self,
        act: Act,
        change: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if self.is_needless(act) {
            return change();
        }
        let moves = self.prepare(act);
        if let Err(why) = self.flush() {
            let path = act.target();
            if self.step.paths.contains_key(path.as_os_str()) {
                self.losses.add(path, why);
            }
        }
        let result = change();
        if result.is_ok() {
            self.conclude(act, moves)
        } else {
            self.withdraw(act, moves)
        }
        result
    }

    fn is_needless(&self, act: Act) -> bool {
        match act {
            Act::Move { from, to } | Act::Exchange(from, to) => from == to,
            Act::Restyle(path) | Act::Retime(path) => match self.step.paths.get(path.as_os_str()) {
                // A new file is looked at once it is closed.
                Some(tracked) => tracked.left.is_none() && self.step.open.contains(path),
                None => matches!(act, Act::Retime(_)),
            },
            _ => false,
        }
    }

    fn prepare(&mut self, act: Act) -> Vec<moves::Moved> {
        match act {
            Act::Create(path) => drop(self.touch_as(path, Some(None))),
            Act::Make(path) | Act::Restyle(path) | Act::Retime(path) => drop(self.touch(path)),
            Act::Open(path) | Act::Write(path) => self.touch_and_save(path, Saving::Copy),
            Act::Append(path) => self.prepare_append(path),
            Act::Replace(path) => self.touch_and_save(path, Saving::Cheapest),
            Act::Remove(path) => self.touch_and_save(path, Saving::Link),
            Act::Link { from, to } => return self.prepare_link(from, to),
            Act::Move { from, to } => {
                let moves = self.prepare_move(from, to);
                self.touch_and_save(to, Saving::Cheapest);
                return moves;
            }
            Act::Exchange(a, b) => {
                let mut moves = self.prepare_move(a, b);
                moves.extend(self.prepare_move(b, a));
                return moves;
            }
        }
        Vec::new()
    }

    fn conclude(&mut self, act: Act, moves: Vec<moves::Moved>) {
        self.step.linked = None;
        match act {
            Act::Create(path) | Act::Open(path) | Act::Append(path) => self.leave_open(path),
            Act::Write(path) | Act::Make(path) | Act::Replace(path) => self.leave_new(path),
            Act::Remove(path) => self.leave_empty(path),
            Act::Restyle(path) | Act::Retime(path) => self.leave(path),
            Act::Link { from, .. } => {
                self.conclude_moves(moves, true);
                self.leave(from);
            }
            Act::Move { from, .. } | Act::Exchange(from, _) => {
                self.conclude_moves(moves, false);
                // Renaming one of a file's names to another leaves both.
                self.leave(from);
            }
        }
        self.note_packed_refs();
    }

    /// For a change that has failed.
    fn withdraw(&mut self, act: Act, moves: Vec<moves::Moved>) {
        // A file that is still in use must share nothing with the history.
        if let Some((stamp, name)) = self.step.linked.take() {
            self.log.iter().for_each(|log| log.unlink(name));
            self.step.saved.remove(&stamp);
        }
        self.step.packed = None;
        for path in moves.iter().flat_map(moves::Moved::paths).chain([act.target()]) {
            self.leave_unchanged(path);
        }
    }

    /// Says that a file which was just put in place has the contents of an earlier one.
    pub fn note_origin(&mut self, real: &Path, origin: Stamp) {
        if let Some(tracked) = self.step.paths.get_mut(real.as_os_str()) {
            tracked.origin = Some(origin);
            self.step.saved.insert(origin);
            self.leave(real);
        }
    }

    fn log(&mut self) -> Result<&mut Log, Loss> {
        let bounds = self.assignment.bounds;
        self.log.take_if(|log| !log.has_open_step() && !log.is_reusable(bounds));
        let log = self.log.take().map_or_else(|| Log::create(self.store.clone(), bounds), Ok)?;
        let log = self.log.insert(log);
        if log.is_stuck() {
            log.flush()?;
        }
        Ok(log)
    }

    /// Makes this a step, even if it changes nothing.
    pub fn begin(&mut self) -> Result<(), Loss> {
        self.step.last_change = now();
        if !self.step.is_labelled && self.step.failure.is_none() {
            let assignment = self.assignment.clone();
            self.step.failure = self.log().and_then(|log| log.open_step(&assignment.label)).err();
            self.step.is_labelled = self.step.failure.is_none();
        }
        self.step.failure.map_or(Ok(()), Err)
    }

    fn add(&mut self, event: &Event) -> Result<(), Loss> {
        self.log()?.add(event)
    }

    pub fn flush(&mut self) -> Result<(), Loss> {
        self.log.as_mut().map_or(Ok(()), Log::flush)
    }

    /// Takes the files that are still open to be done with.
    pub fn end_step(&mut self) {
        self.reveal_mapped_writes();
        for path in self.open_files() {
            self.look_at_open(&path, true);
        }
        self.end_part();
    }

    fn end_part(&mut self) {
        let step = std::mem::take(&mut self.step);
        let Some(log) = self.log.as_mut().filter(|log| log.has_open_step()) else { return };
        if log.end_step(step.last_change, step.unrecorded).is_err() || log.is_full() {
            self.log = None;
        }
    }
}
