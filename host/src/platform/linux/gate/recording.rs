//! The gate's part in the history: it records each change that it makes, and finds out when the
//! command has closed a file that it was writing.

use super::Gate;
use super::other_writers::OtherWriters;
use crate::guard::Guard;
use crate::journal::{Act, Carried, Recorder, Store, Writers};
use crate::platform::linux::lease::{Lease, Leased};
use crate::policy::step::{Assignment, News};
use crate::policy::wire::FirstStep;
use rustix::io::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Open files are looked at this soon after a change, and then ever less often.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// Later losses are told together, when the step ends.
const MOST_EARLY_LOSSES: usize = 3;

pub struct Recording {
    store: Arc<Store>,
    guard: Arc<Guard>,
    /// It outlasts a command, with its journal.
    recorder: Option<Recorder>,
    first_step: FirstStep,
    /// Whether the present command's changes are recorded, once it has made one.
    is_on: Option<bool>,
    /// The file that was opened last. Most are closed by the next change.
    newest: Option<PathBuf>,
    carried: Vec<Carried>,
    others: OtherWriters,
    /// The command may write through a mapping, which shows only when a step ends.
    may_map: bool,
    check_at: Option<Instant>,
    pause: Duration,
    has_told_start: bool,
    told_losses: usize,
    news: Vec<News>,
}

/// Where the kernel cannot tell, a file counts as open until the step ends.
fn check(recorder: &mut Recorder, others: &mut OtherWriters, real: &Path) {
    recorder.check_open(real, |file| {
        let is_open = !matches!(Lease::take(file), Leased::Held(_));
        Writers { is_open, has_other: others.look(real, file, is_open) }
    });
}

impl Recording {
    pub fn new(store: Store, guard: Guard, first_step: FirstStep) -> Self {
        Self {
            store: Arc::new(store),
            guard: Arc::new(guard),
            recorder: None,
            first_step,
            is_on: None,
            newest: None,
            carried: Vec::new(),
            others: OtherWriters::default(),
            may_map: false,
            check_at: None,
            pause: FIRST_PAUSE,
            has_told_start: false,
            told_losses: 0,
            news: Vec::new(),
        }
    }

    fn start(&mut self, assignment: Option<Assignment>) {
        self.is_on = Some(assignment.is_some());
        let Some(assignment) = assignment.map(Arc::new) else { return };
        match &mut self.recorder {
            Some(recorder) => recorder.assign(self.guard.clone(), assignment),
            None => {
                self.recorder =
                    Some(Recorder::new(self.store.clone(), self.guard.clone(), assignment));
            }
        }
    }

    pub fn next_step(&mut self, assignment: Assignment) {
        if self.is_on != Some(true) {
            self.start(Some(assignment));
            return self.news.push(News::Ended { has_changed: false });
        }
        self.check_open_files();
        self.tell_losses();
        let Some(recorder) = &mut self.recorder else { return };
        recorder.next_step(Arc::new(assignment), &mut self.carried);
        let has_unseen_writes =
            !self.carried.is_empty() || self.may_map && recorder.has_open_files();
        self.news.push(News::Ended { has_changed: self.has_told_start });
        if has_unseen_writes {
            self.news.push(News::Begun);
        }
        (self.has_told_start, self.told_losses) = (has_unseen_writes, 0);
    }

    /// For when the command's tree has ended.
    pub fn finish(&mut self) {
        if self.others.is_watching() {
            self.check_open_files();
        }
        self.others.retain(|_| false);
        self.tell_start();
        if let Some(recorder) = self.recorder.as_mut().filter(|_| self.is_on == Some(true)) {
            recorder.end_step();
            recorder.extend_owners(&mut self.carried);
        }
        self.tell_losses();
        self.carried.clear();
        (self.is_on, self.may_map, self.has_told_start) = (None, false, false);
        (self.newest, self.check_at, self.told_losses) = (None, None, 0);
    }

    pub fn note_read_write_open(&mut self) {
        self.may_map = true;
    }

    fn record<T>(&mut self, act: Act, change: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.is_on.is_none() {
            self.start(self.first_step.get().unwrap_or_default());
        }
        let Some(recorder) = self.recorder.as_mut().filter(|_| self.is_on == Some(true)) else {
            return change();
        };
        // A program sets a file's mode and times before it closes it.
        if let Some(newest) =
            self.newest.take_if(|_| !matches!(act, Act::Restyle(_) | Act::Retime(_)))
        {
            check(recorder, &mut self.others, &newest);
        }
        let result = recorder.record(act, change);
        if let Act::Create(path) | Act::Open(path) | Act::Append(path) | Act::Write(path) = act
            && result.is_ok()
            && recorder.is_open(path)
        {
            self.others.note_open(path);
            self.newest = Some(path.to_owned());
        }
        if recorder.has_begun() {
            self.pause = FIRST_PAUSE;
            self.check_at.get_or_insert_with(|| Instant::now() + FIRST_PAUSE);
        }
        self.tell_early_losses();
        result
    }

    /// When `keep_time` has work.
    pub fn check_at(&self) -> Option<Instant> {
        self.check_at
    }

    pub fn keep_time(&mut self) {
        if self.check_at.is_some_and(|at| at <= Instant::now()) {
            self.check_open_files();
        }
    }

    fn check_open_files(&mut self) {
        let Some(recorder) = &mut self.recorder else { return };
        let started = Instant::now();
        for path in recorder.open_files() {
            check(recorder, &mut self.others, &path);
        }
        self.others.retain(|path| recorder.is_open(path));
        let _ = recorder.flush();
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        // A command with very many open files must not keep the gate busy.
        let pause = self.pause.max(started.elapsed() * 20);
        self.check_at = recorder.has_open_files().then(|| Instant::now() + pause);
        self.tell_start();
        self.tell_early_losses();
    }

    fn tell_start(&mut self) {
        let has_begun = self.recorder.as_ref().is_some_and(Recorder::has_begun);
        if has_begun && !self.has_told_start {
            self.has_told_start = true;
            self.news.push(News::Begun);
        }
    }

    fn tell_early_losses(&mut self) {
        if self.told_losses < MOST_EARLY_LOSSES {
            self.tell_losses();
        }
    }

    fn tell_losses(&mut self) {
        let losses = self.recorder.as_mut().map(Recorder::take_losses).unwrap_or_default();
        if !losses.is_empty() {
            self.told_losses += 1;
            self.news.push(News::Lost(losses));
        }
    }

    pub fn take_news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }
}

impl Gate {
    /// Makes a change, after history has kept what that destroys.
    pub(super) fn record<T>(&self, act: Act, change: impl FnOnce() -> Result<T>) -> Result<T> {
        self.recording.borrow_mut().record(act, change)
    }

    pub fn recording(&self) -> std::cell::RefMut<'_, Recording> {
        self.recording.borrow_mut()
    }
}
