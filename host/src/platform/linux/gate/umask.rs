//! Creating files with the umask of the thread that asked. Reading that costs as much as the rest of
//! a call, so it is read only once some thread of the command has called `umask`.

use crate::platform::linux::tracee::{Answer, Tracee};
use rustix::fs::Mode;
use rustix::io::{Errno, Result};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// A `umask` call takes effect some time after the gate has let it go on.
const SETTLES_IN: Duration = Duration::from_millis(100);
const MOST_REMEMBERED: usize = 64;

pub struct Umasks {
    inherited: Mode,
    /// The helper's own, which the kernel applies, default ACLs included.
    current: Mode,
    last_change: Option<Instant>,
    by_thread: HashMap<u32, Mode>,
}

impl Umasks {
    pub fn new() -> Self {
        let inherited = rustix::process::umask(Mode::empty());
        rustix::process::umask(inherited);
        Self { inherited, current: inherited, last_change: None, by_thread: HashMap::new() }
    }

    pub fn note_change(&mut self) -> Answer {
        self.last_change = Some(Instant::now());
        self.by_thread.clear();
        Answer::Proceed
    }

    /// Gives the helper the thread's umask.
    pub fn adopt(&mut self, tracee: &Tracee) -> Result<()> {
        let Some(last_change) = self.last_change else { return Ok(()) };
        let umask = match self.by_thread.get(&tracee.thread) {
            Some(known) => *known,
            None => {
                let bits = u32::from_str_radix(&tracee.status("Umask")?, 8);
                Mode::from_raw_mode(bits.map_err(|_| Errno::SRCH)?)
            }
        };
        if self.by_thread.len() == MOST_REMEMBERED {
            self.by_thread.clear();
        }
        if last_change.elapsed() > SETTLES_IN {
            self.by_thread.insert(tracee.thread, umask);
        }
        self.set(umask);
        Ok(())
    }

    /// The next command inherits the helper's.
    pub fn reset(&mut self) {
        self.set(self.inherited);
        self.last_change = None;
        self.by_thread.clear();
    }

    fn set(&mut self, umask: Mode) {
        if self.current != umask {
            self.current = umask;
            rustix::process::umask(umask);
        }
    }
}
