//! One command from its start to the end of its whole tree, with its input and output.

use super::clean::clean;
use super::output::Output;
use crate::auth::Caller;
use crate::call::{Call, Notice};
use crate::sandbox::{COMMAND_VARIABLE, Child, Job, Sandbox, Signals, Witness};
use anyhow::Result;
use rustix::fd::OwnedFd;
use rustix::fs::OFlags;
use rustix::pty::OpenptFlags;
use rustix::termios::{LocalModes, tcgetattr};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::{Mutex, watch};

pub const GRACE: Duration = Duration::from_secs(1);
const PROGRESS_EVERY: Duration = Duration::from_secs(1);
const TERMINAL_LINE_BYTES: usize = 4095;
/// The end of the output that is read for an explanation.
const EXPLAINED_BYTES: usize = 30_000;
const CHUNK_BYTES: usize = 64 << 10;

pub struct Process {
    pub command: String,
    pub caller: Arc<Caller>,
    pub started: Instant,
    pub has_terminal: bool,
    pub signals: Signals,
    pub witness: Witness,
    pub state: watch::Sender<Status>,
    input: Mutex<Option<pipe::Sender>>,
}

pub struct Status {
    pub output: Output,
    /// The command's own exit code, or why it has none.
    pub exit: Option<Result<i32, String>>,
    pub had_leftovers: bool,
    /// When the last of its tree ended. All output is in by then.
    pub ended: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// What it leaves running is stopped when it exits.
    Foreground,
    /// Like `Foreground`, outside the sandbox.
    Unconfined,
    Background,
    Terminal,
}

/// Watches a process until its tree has ended. Dropping it ends the tree.
pub struct Supervision {
    process: Arc<Process>,
    child: Child,
    output: pipe::Receiver,
    kind: Kind,
}

impl Process {
    pub async fn start(
        sandbox: &Sandbox,
        mut job: Job,
        kind: Kind,
        output: Output,
        caller: Arc<Caller>,
    ) -> Result<Supervision> {
        let command = job.environment.iter().rfind(|(name, _)| name == COMMAND_VARIABLE);
        let command = command.map(|(_, command)| command.clone()).unwrap_or_default();
        // stdout and stderr share one pipe, which keeps their order.
        let ((stdin, input), (from_child, stdout)): ((OwnedFd, OwnedFd), (OwnedFd, OwnedFd)) =
            if kind == Kind::Terminal {
                let (ours, theirs, name) = open_terminal()?;
                job.terminal = Some(name);
                ((theirs.try_clone()?, ours.try_clone()?), (ours, theirs))
            } else {
                let pipe = || io::pipe().map(|(reader, writer)| (reader.into(), writer.into()));
                (pipe()?, pipe()?)
            };
        let stdio = [stdin, stdout.try_clone()?, stdout];
        let child = match kind {
            Kind::Unconfined => sandbox.spawn_unconfined(job, stdio).await?,
            _ => sandbox.spawn(job, stdio, false).await?,
        };
        // A terminal is no pipe, but is polled like one.
        [&input, &from_child].into_iter().try_for_each(|fd| rustix::io::ioctl_fionbio(fd, true))?;
        let process = Arc::new(Self {
            command,
            caller,
            started: Instant::now(),
            has_terminal: kind == Kind::Terminal,
            signals: child.signals(),
            witness: child.witness(),
            state: watch::Sender::new(Status {
                output,
                exit: None,
                had_leftovers: false,
                ended: None,
            }),
            input: Mutex::new(Some(pipe::Sender::from_owned_fd_unchecked(input)?)),
        });
        Ok(Supervision {
            process,
            child,
            output: pipe::Receiver::from_owned_fd_unchecked(from_child)?,
            kind,
        })
    }

    pub async fn write(&self, bytes: &[u8], then_close: bool) -> io::Result<()> {
        let mut slot = self.input.lock().await;
        let input = slot.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let edits_lines =
            || tcgetattr(&*input).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON));
        if self.has_terminal
            && bytes.split(|byte| *byte == b'\n').any(|line| line.len() > TERMINAL_LINE_BYTES)
            && edits_lines()
        {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("a terminal would cut a line of over {TERMINAL_LINE_BYTES} bytes"),
            ));
        }
        input.write_all(bytes).await?;
        if then_close && self.has_terminal {
            // A terminal stays open; Ctrl-D ends its input, and a first one sends an unfinished line.
            let end: &[u8] =
                if bytes.is_empty() || bytes.ends_with(b"\n") { b"\x04" } else { b"\x04\x04" };
            input.write_all(end).await?;
        }
        slot.take_if(|_| then_close && !self.has_terminal);
        Ok(())
    }

    /// Lines on what the sandbox kept from it, and on what to grant.
    pub fn explanation(&self, call: &Call) -> String {
        let state = self.state.borrow();
        let has_failed = matches!(state.exit, Some(Ok(1..)));
        let (_, last) = state.output.ending(0, EXPLAINED_BYTES, true);
        let denials = self.witness.explain_all(&last.text, has_failed);
        if let Some(first) = denials.first() {
            call.note_denial(first);
            return denials.iter().map(|denial| format!("{denial}\n")).collect();
        }
        self.witness.note(&last.text).map(|note| format!("{note}\n")).unwrap_or_default()
    }

    pub fn has_ended(&self) -> bool {
        self.state.borrow().ended.is_some()
    }

    /// False if the time ran out first.
    pub async fn wait(&self, limit: Duration, is_done: impl FnMut(&Status) -> bool) -> bool {
        tokio::time::timeout(limit, self.state.subscribe().wait_for(is_done)).await.is_ok()
    }

    /// Tells the client the latest line now and then, which also keeps it from giving up.
    pub async fn report_progress(&self, call: &Call) -> ! {
        let started = Instant::now();
        loop {
            tokio::time::sleep(PROGRESS_EVERY).await;
            let (_, recent) = {
                let output = &self.state.borrow().output;
                output.raw(output.total.saturating_sub(200), 200)
            };
            let message = clean(&recent).trim_end().lines().next_back().map(str::to_owned);
            call.client
                .tell(Notice::Progress {
                    done: started.elapsed().as_secs_f64(),
                    total: None,
                    message,
                })
                .await;
        }
    }
}

impl Supervision {
    pub fn process(&self) -> Arc<Process> {
        self.process.clone()
    }

    pub async fn run(mut self) {
        let (state, child, kind) = (&self.process.state, &mut self.child, self.kind);
        let life = async {
            let exit = match kind {
                Kind::Foreground | Kind::Unconfined => child.finish().await,
                Kind::Background | Kind::Terminal => child.exit().await,
            };
            state.send_modify(|state| {
                state.had_leftovers = exit.as_ref().is_ok_and(|exit| exit.has_leftovers);
                state.exit = Some(exit.map(|exit| exit.code).map_err(|error| format!("{error:#}")));
            });
            child.emptied().await;
        };
        let mut buffer = Vec::with_capacity(CHUNK_BYTES);
        let mut take = || -> io::Result<bool> {
            buffer.clear();
            rustix::io::read(&self.output, rustix::buffer::spare_capacity(&mut buffer))?;
            Ok(state.send_if_modified(|state| {
                state.output.push(&buffer);
                !buffer.is_empty()
            }))
        };
        let pump = async {
            while self.output.readable().await.is_ok() {
                match self.output.try_io(&mut take) {
                    // A flood must not keep the worker from other calls.
                    Ok(true) => tokio::task::yield_now().await,
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    _ => break,
                }
            }
            std::future::pending::<()>().await;
        };
        let revoked = async {
            self.process.caller.revoked.cancelled().await;
            self.process.signals.end(GRACE);
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = life => {}
            () = pump => {}
            () = revoked => {}
        }
        // The pipe's end is not waited for: a process outside the tree may have been handed it.
        for _ in 0..64 {
            if !take().unwrap_or(false) {
                break;
            }
        }
        state.send_modify(|state| state.ended = Some(Instant::now()));
        if let Ok(mut input) = self.process.input.try_lock() {
            input.take();
        }
    }
}

/// Our side, the program's side, and the name of that.
fn open_terminal() -> Result<(OwnedFd, OwnedFd, std::path::PathBuf)> {
    let ours = rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    rustix::pty::grantpt(&ours)?;
    rustix::pty::unlockpt(&ours)?;
    rustix::termios::tcsetwinsize(
        &ours,
        rustix::termios::Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 },
    )?;
    let name = rustix::pty::ptsname(&ours, Vec::new())?.into_string()?;
    let theirs = rustix::fs::open(
        &name,
        OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
        rustix::fs::Mode::empty(),
    )?;
    Ok((ours, theirs, name.into()))
}
