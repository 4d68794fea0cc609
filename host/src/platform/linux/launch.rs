//! The helper's child. It confines itself ahead of need, then waits for a job and becomes it.

use super::namespaces::View;
use super::seccomp;
use crate::policy::Policy;
use crate::policy::wire::{self, Launch};
use anyhow::{Context, Result, anyhow};
use landlock::{RulesetCreated, RulesetStatus};
use rustix::fd::{AsFd, OwnedFd};
use rustix::process::Signal;
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::BpfProgram;
use std::convert::Infallible;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

pub struct Confinement {
    ruleset: RulesetCreated,
    filter: BpfProgram,
    has_gate: bool,
}

impl Confinement {
    /// Also drops the helper's capabilities, so that it acts for commands with no more rights than theirs.
    pub fn prepare(policy: &Policy, view: &View) -> Result<Self> {
        let (ruleset, filter) =
            (super::landlock::ruleset(policy, view)?, seccomp::program(policy)?);
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        rustix::thread::set_capabilities(None, sets)?;
        // With this, not even root gets them back by running a program.
        rustix::thread::set_no_new_privs(true)?;
        Ok(Self { ruleset, filter, has_gate: policy.gate })
    }

    /// Returns the seccomp listener, if there is a gate.
    fn enter(&self) -> Result<Option<OwnedFd>> {
        // If the machine runs out of memory, the kernel is to end a command, not the user's programs.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        if self.ruleset.try_clone()?.restrict_self()?.ruleset != RulesetStatus::FullyEnforced {
            return Err(anyhow!("Landlock did not take the whole ruleset"));
        }
        seccomp::install(&self.filter, self.has_gate)
    }
}

/// Returns only if the job did not start, having told the helper why.
pub fn become_job(
    confinement: &Result<Option<Confinement>>,
    jobs: &UnixStream,
    mut helper: UnixStream,
) {
    let confined = match confinement {
        Ok(Some(confinement)) => enter_and_tell(confinement, &helper),
        Ok(None) => tell(&helper, None),
        Err(error) => Err(anyhow!("{error:#}")),
    };
    if confined.is_err() {
        let _ = tell(&helper, None);
    }
    let ready = confined.context("cannot confine the command").and_then(|()| detach());
    // The job is taken even after a failure, so that the error goes to the call that it stops.
    let job = wire::receive(jobs).context("no job came");
    let Err(error) = ready.and(job).and_then(start);
    let _ = write!(helper, "{error:#}");
}

/// A new session is a new group for the scheduler, and may have to wait for a core. So this is done
/// before the job comes.
fn detach() -> Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::process::setsid()?;
    Ok(())
}

/// The command must never hold the listener, or it could answer for itself.
fn tell(helper: &UnixStream, listener: Option<OwnedFd>) -> Result<()> {
    Ok(wire::send(helper, &(), listener.as_ref().map(AsFd::as_fd).as_slice())?)
}

/// The filter may stop the very call that sends its listener, so a thread from before it makes that one.
fn enter_and_tell(confinement: &Confinement, helper: &UnixStream) -> Result<()> {
    std::thread::scope(|scope| {
        let (to_thread, listener) = std::sync::mpsc::channel();
        let send = move || tell(helper, listener.recv()?);
        let sender = std::thread::Builder::new().spawn_scoped(scope, send)?;
        to_thread.send(confinement.enter()?)?;
        sender.join().map_err(|_| anyhow!("the listener was not sent"))?
    })
}

fn start((launch, stdio): (Launch, Vec<OwnedFd>)) -> Result<Infallible> {
    let [stdin, stdout, stderr] =
        stdio.try_into().map_err(|_| anyhow!("the job came without its stdio"))?;
    if launch.has_terminal {
        rustix::process::ioctl_tiocsctty(&stdin)?;
    }
    std::env::set_current_dir(&launch.directory)
        .with_context(|| launch.directory.display().to_string())?;
    let mut command = Command::new(&launch.program);
    command
        .args(launch.arguments)
        .env_clear()
        .envs(launch.environment)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);
    Err(command.exec()).with_context(|| launch.program.display().to_string())
}
