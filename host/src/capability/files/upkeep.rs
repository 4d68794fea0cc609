//! Bringing the tree cache up to date after a reply, off the caller's time. Each run also checks the
//! status of every file, and so finds the few changes that the kernel does not report.

use super::bindings::{Selection, WalkOptions};
use super::deadline::Deadline;
use super::filter::Filter;
use super::found::Tree;
use super::summarize::Summarizer;
use super::walk::{self, EVERY_FILE, Purpose};
use crate::grants::FileAccess;
use crate::platform::{FileStatus, with_lean_heap};
use crate::tree_cache::Keeper;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// The reply goes out first, and a process that makes one call has ended by then.
const LEAST_PAUSE: Duration = Duration::from_millis(25);
/// A run is followed by a pause this many times as long, so that it takes little from the calls.
const PAUSE_FACTOR: u32 = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// What is left over waits for the next call.
const LONGEST_RUN: Duration = Duration::from_secs(30);
const MOST_WAITING: usize = 32;

static QUEUE: Mutex<Queue> = Mutex::new(Queue { waiting: VecDeque::new(), has_thread: false });

struct Queue {
    waiting: VecDeque<Job>,
    has_thread: bool,
}

/// Only what a call has covered is kept, and it is read with that call's grants.
#[derive(PartialEq)]
pub struct Scope {
    pub root: PathBuf,
    pub selection: Selection,
    pub max_depth: Option<u32>,
    pub with_contents: bool,
}

impl Scope {
    pub fn of_repository(top: PathBuf) -> Self {
        let (include, exclude) = (Vec::new(), Vec::new());
        let selection = Selection { include, exclude, use_ignore_files: true };
        Self { root: top, selection, max_depth: None, with_contents: false }
    }
}

struct Job {
    scope: Scope,
    files: FileAccess,
    keeper: Keeper,
}

pub fn request(scope: Scope, files: &FileAccess, keeper: Keeper) {
    let mut queue = QUEUE.lock();
    if queue.waiting.len() < MOST_WAITING && !queue.waiting.iter().any(|job| job.scope == scope) {
        let files = FileAccess::new(files.grants.clone(), true);
        queue.waiting.push_back(Job { scope, files, keeper });
    }
    if !queue.has_thread {
        queue.has_thread = std::thread::Builder::new().name("upkeep".into()).spawn(work).is_ok();
    }
}

/// Ends when nothing waits, so an idle server has nothing to wake for.
fn work() {
    let mut pause = LEAST_PAUSE;
    loop {
        std::thread::sleep(pause);
        let jobs = {
            let mut queue = QUEUE.lock();
            queue.has_thread = !queue.waiting.is_empty();
            std::mem::take(&mut queue.waiting)
        };
        if jobs.is_empty() {
            return;
        }
        let started = Instant::now();
        for job in jobs {
            with_lean_heap(|| job.run());
        }
        pause = (started.elapsed() * PAUSE_FACTOR).clamp(LEAST_PAUSE, LONGEST_PAUSE);
    }
}

impl Job {
    fn run(self) {
        let Scope { root, selection, max_depth, with_contents } = self.scope;
        let Ok(filter) = Filter::new(&selection) else { return };
        let options = WalkOptions { max_depth, ..EVERY_FILE };
        let purpose = Purpose::Upkeep { keeper: self.keeper, with_contents };
        let deadline = Deadline::after(LONGEST_RUN);
        if let Ok(tree) = walk::walk(&self.files, &root, &filter, &options, purpose, &deadline)
            && !tree.found.is_empty()
        {
            summarize(&tree, &self.files, self.keeper, &deadline);
        }
    }
}

fn summarize(tree: &Tree, files: &FileAccess, keeper: Keeper, deadline: &Deadline) {
    let mut summarizer = Summarizer::new();
    for found in &tree.found {
        if deadline.has_passed() || !keeper.has_room() {
            return;
        }
        if let Some(cached) = &found.cached
            && let Ok((file, size)) = tree.open(files, found)
            && FileStatus::of(&file).is_ok_and(|status| cached.can_keep(&status))
            && let Ok(summary) = summarizer.summarize(&file, size, deadline)
        {
            cached.keep(summary);
        }
    }
}
