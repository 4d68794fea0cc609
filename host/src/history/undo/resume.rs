//! An undo is written down before it begins, so that another process can finish it after a crash.

use super::intent::Intent;
use super::{apply, stage};
use crate::history::History;
use crate::history::summary::some_of;
use crate::journal::{Recorder, decode, encode};
use crate::paths;
use anyhow::{Context, Result, bail};
use rustix::fs::OFlags;
use serde::Serialize;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;

const FILE: &str = "undo";

/// One undo at a time for a project. The file is empty unless one is under way. It then has the
/// intent, and a second frame once all files are ready.
pub struct UndoLock(File);

impl UndoLock {
    pub fn take(history: &History) -> Result<Self> {
        let open = || -> io::Result<File> {
            let folder = history.store.project_folder(&history.project)?;
            let file =
                File::from(paths::open_in(folder, FILE.as_ref(), OFlags::RDWR | OFlags::CREATE)?);
            file.lock().map(|()| file)
        };
        open().map(Self).context("cannot open the history")
    }

    fn append(&self, value: &impl Serialize) -> io::Result<()> {
        (&self.0).write_all(&encode(value))?;
        self.0.sync_data()
    }

    fn clear(&self) -> io::Result<()> {
        self.0.set_len(0)?;
        (&self.0).rewind()
    }
}

impl History {
    /// Returns what the reply should add.
    pub(super) fn carry_out(&self, lock: &UndoLock, intent: &Intent) -> Result<String> {
        let written =
            self.store.despite_full_disk(|| lock.clear().and_then(|()| lock.append(intent)));
        written
            .inspect_err(|_| drop(lock.clear()))
            .context("Nothing was undone: cannot write in the history")?;
        self.resume(lock, intent, false)
    }

    fn resume(&self, lock: &UndoLock, intent: &Intent, is_staged: bool) -> Result<String> {
        let roots = intent.roots.iter().map(Into::into).collect();
        let assignment = Arc::new(self.assignment(intent.label.clone(), roots));
        let mut recorder =
            Recorder::new(self.store.clone(), Arc::new(intent.guard.clone()), assignment);
        if !is_staged {
            let staged = stage::fill(self, intent).and_then(|()| Ok(lock.append(&true)?));
            if let Err(error) = staged {
                stage::discard(&self.store.disk, intent);
                lock.clear()?;
                bail!("Nothing was undone: {error:#}");
            }
        }
        let _ = recorder.begin();
        let mut lines = apply::run(self, intent, &mut recorder);
        recorder.end_step();
        lock.clear()?;
        let losses = recorder.take_losses();
        if !losses.is_empty() {
            lines.push(format!("[{losses}]"));
        }
        Ok(lines.iter().map(|line| format!("{line}\n")).collect())
    }

    /// Says what it has finished, if there was anything.
    pub(super) fn finish_intent(&self, lock: &UndoLock, dry_run: bool) -> Result<Option<String>> {
        let Some(intent) = decode::<Intent>(&lock.0) else {
            lock.clear()?;
            return Ok(None);
        };
        let steps = intent.label.undo.iter().flat_map(|undo| &undo.steps);
        let name = format!("the interrupted undo of step {}", some_of(steps.map(u64::to_string)));
        if dry_run {
            return Ok(Some(format!("Would finish {name}.")));
        }
        // Its own step must be completed from the disk as the crash has left that.
        let _ = self.timeline();
        let position = (&lock.0).stream_position()?;
        let is_staged = decode(&lock.0) == Some(true);
        (&lock.0).seek(io::SeekFrom::Start(position))?;
        let notes = self
            .resume(lock, &intent, is_staged)
            .with_context(|| format!("cannot finish {name}"))?;
        Ok(Some(format!("Finished {name}.\n{notes}").trim_end().to_owned()))
    }

    pub fn finish_interrupted_undo(&self) -> Result<Option<String>> {
        if self.store.size_in_project(&self.project, FILE) == 0 {
            return Ok(None);
        }
        self.finish_intent(&UndoLock::take(self)?, false)
    }
}
