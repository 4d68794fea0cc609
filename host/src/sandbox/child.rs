//! The server's side of the helpers: a pool of ready ones, and the handle on a running command.

use super::explain::Witness;
use super::limits::Share;
use super::steps::Steps;
use crate::grants::Grants;
use crate::journal::Recording;
use crate::network::{self, CommandNetwork, Running};
use crate::policy::Policy;
use crate::policy::connection::Question;
use crate::policy::wire::{self, Exit, Launch, Order, Report};
use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::process::Signal;
use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::io::Interest;
use tokio::net::UnixStream;

const MOST_IDLE: usize = 3;
/// For what a finished command left running.
const LEFTOVER_GRACE: Duration = Duration::from_millis(200);

struct Helper {
    process: u32,
    control: UnixStream,
    jobs: UnixStream,
    first_step: wire::FirstStep,
}

impl Helper {
    async fn start(policy: &Policy) -> Result<Self> {
        let pair = || -> io::Result<(UnixStream, OwnedFd)> {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            ours.set_nonblocking(true)?;
            Ok((UnixStream::from_std(ours)?, theirs.into()))
        };
        let ((control, stdin), (jobs, stdout)) = (pair()?, pair()?);
        let mut command = tokio::process::Command::from(crate::platform::own_program());
        // A client may wait for the server's stderr to close.
        command
            .arg("__helper")
            .env_clear()
            .current_dir("/")
            .stdin(stdin)
            .stdout(stdout)
            .stderr(std::process::Stdio::null());
        let mut process = command.spawn().context("cannot start the sandbox's helper")?;
        let id = process.id().context("the sandbox's helper has gone")?;
        tokio::spawn(async move { process.wait().await });
        let first_step = wire::FirstStep(crate::platform::memory_file()?);
        send(&control, policy, &[first_step.0.as_fd()]).await?;
        Ok(Self { process: id, control, jobs, first_step })
    }

    /// Orders are tiny and few, so the socket always has room.
    fn order(&self, order: &Order) {
        let _ = wire::frame(order).and_then(|bytes| wire::send_start(&self.control, &bytes, &[]));
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.order(&Order::Retire);
    }
}

async fn send(
    socket: &UnixStream,
    message: &impl serde::Serialize,
    mut descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let bytes = wire::frame(message)?;
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        let sent = socket
            .async_io(Interest::WRITABLE, || wire::send_start(socket, rest, descriptors))
            .await?;
        (rest, descriptors) = (&rest[sent..], &[]);
    }
    Ok(())
}

async fn answer(helper: Arc<Helper>, command: Arc<CommandNetwork>, question: Question) {
    let id = question.id;
    let verdict = network::decide(&command, question).await;
    // A helper that has gone needs none.
    let _ = send(&helper.control, &Order::Verdict(id, verdict), &[]).await;
}

pub struct Pool {
    pub policy: Arc<Policy>,
    /// Taken in turn, so that one gets ready again while another works.
    idle: Mutex<VecDeque<Arc<Helper>>>,
}

impl Pool {
    pub fn new(policy: Policy) -> Arc<Self> {
        Arc::new(Self { policy: Arc::new(policy), idle: Mutex::default() })
    }

    pub async fn fill(self: Arc<Self>) {
        let is_empty = self.idle.lock().is_empty();
        if is_empty && let Ok(helper) = Helper::start(&self.policy).await {
            self.put(Arc::new(helper));
        }
    }

    fn put(&self, helper: Arc<Helper>) {
        let mut idle = self.idle.lock();
        if idle.len() < MOST_IDLE {
            idle.push_back(helper);
        }
    }

    pub async fn spawn(
        self: &Arc<Self>,
        launch: &Launch,
        stdio: [OwnedFd; 3],
        grants: &Arc<Grants>,
        recording: Option<Arc<Recording>>,
        start_network: impl FnOnce(u32) -> (Arc<CommandNetwork>, Running),
    ) -> Result<Child> {
        let stdio = stdio.each_ref().map(AsFd::as_fd);
        let helper = loop {
            let idle = self.idle.lock().pop_front();
            match idle {
                // An idle helper has nothing to say, unless it or its waiting child was killed.
                Some(helper) if helper.control.try_read(&mut [0]).is_err() => break helper,
                Some(_) => {}
                None => break Arc::new(Helper::start(&self.policy).await?),
            }
        };
        let recording = recording.filter(|_| self.policy.gate);
        helper.first_step.set(recording.as_ref().map(|recording| &*recording.assignment))?;
        let (network, running) = start_network(helper.process);
        send(&helper.jobs, launch, &stdio).await.context("the sandbox's helper has gone")?;
        if !launch.has_terminal && self.idle.lock().is_empty() {
            tokio::spawn(self.clone().fill());
        }
        let signals =
            Signals(Arc::new(Mutex::new(Some(Reach { helper: helper.clone(), was_used: false }))));
        let witness = Witness::new(self.policy.clone(), grants.clone(), network.clone(), launch);
        let (to_end, to_tell) = (signals.clone(), witness.clone());
        let end = move |reason| {
            to_tell.note_broken_limit(reason);
            to_end.end(Duration::ZERO);
        };
        let to_order = signals.clone();
        let send_order = Box::new(move |order: &Order| to_order.order(order));
        Ok(Child {
            helper: Some(helper),
            pool: Arc::downgrade(self),
            share: Share::new(grants.commands, Arc::new(end)),
            steps: Steps::new(send_order, self.policy.gate, recording),
            signals,
            witness,
            network,
            running: Some(running),
            received: Vec::new(),
        })
    }
}

/// Reaches a command's whole tree, until that has ended.
#[derive(Clone)]
pub struct Signals(Arc<Mutex<Option<Reach>>>);

struct Reach {
    helper: Arc<Helper>,
    was_used: bool,
}

impl Signals {
    pub fn send(&self, signal: Signal) {
        self.order(&Order::Signal(signal.as_raw()));
    }

    /// SIGTERM now, and SIGKILL after `grace`.
    pub fn end(&self, grace: Duration) {
        self.order(&Order::End { grace });
    }

    /// False if the tree has ended.
    fn order(&self, order: &Order) -> bool {
        let Some(Reach { helper, was_used }) = &mut *self.0.lock() else { return false };
        *was_used = true;
        helper.order(order);
        true
    }
}

/// A running command. Dropping this ends its whole tree.
pub struct Child {
    /// None once the tree has ended.
    helper: Option<Arc<Helper>>,
    pool: Weak<Pool>,
    signals: Signals,
    witness: Witness,
    network: Arc<CommandNetwork>,
    running: Option<Running>,
    share: Share,
    pub steps: Steps,
    received: Vec<u8>,
}

impl Child {
    pub fn signals(&self) -> Signals {
        self.signals.clone()
    }

    pub fn witness(&self) -> Witness {
        self.witness.clone()
    }

    /// Waits for the command's own process.
    pub async fn exit(&mut self) -> Result<Exit> {
        let Report::Exited(exit) = self.report().await? else {
            bail!("the sandbox's helper lost the command")
        };
        if !exit.has_leftovers {
            self.release();
        }
        match exit.failure {
            Some(failure) => bail!("{failure}"),
            None => Ok(exit),
        }
    }

    /// After `exit`, waits for all that the command left running.
    pub async fn emptied(&mut self) {
        if self.report().await.is_ok() {
            self.release();
        }
    }

    /// Waits for the command, then ends what it left running.
    pub async fn finish(&mut self) -> Result<Exit> {
        let exit = self.exit().await?;
        self.signals.end(LEFTOVER_GRACE);
        self.emptied().await;
        Ok(exit)
    }

    /// The next report that is about the command's end.
    async fn report(&mut self) -> Result<Report> {
        let helper = self.helper.as_ref().context("the command has ended")?;
        let control = &helper.control;
        loop {
            while let Some((report, used)) = wire::unframe(&self.received)? {
                self.received.drain(..used);
                match report {
                    Report::Refused(refusal) => self.witness.add(refusal),
                    Report::Step(news) => self.steps.hear(news),
                    Report::Usage(usage) => self.share.update(usage),
                    Report::Question(question) => {
                        tokio::spawn(answer(helper.clone(), self.network.clone(), question));
                    }
                    end => return Ok(end),
                }
            }
            control.readable().await?;
            self.received.reserve(4096);
            match control.try_read_buf(&mut self.received) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(1..) => {}
                _ => bail!("the sandbox's helper has died"),
            }
        }
    }

    fn release(&mut self) {
        self.steps.close();
        self.running = None;
        // An order still on its way would hit the helper's next command.
        let is_clean = self.signals.0.lock().take().is_some_and(|reach| !reach.was_used);
        if let (Some(helper), Some(pool), true) =
            (self.helper.take(), self.pool.upgrade(), is_clean)
        {
            pool.put(helper);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signals.0.lock().take();
        self.steps.close();
    }
}
