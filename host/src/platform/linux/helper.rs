//! The process that supervises one command at a time, and answers the gate's calls. It is a
//! subreaper, so it knows the whole tree, and it ends that tree when the server says so or dies.

#![allow(unsafe_code)]

use super::gate::{Gate, SharedFolders};
use super::launch::{self, Confinement};
use super::namespaces::{self, View};
use super::tracee::{self, Tracee};
use super::{tree, usage};
use crate::policy::Policy;
use crate::policy::wire::{self, Exit, Order, Report, Usage};
use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fd::{AsFd, FromRawFd, OwnedFd};
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions};
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Long enough for git to remove its lock files.
const LAST_GRACE: Duration = Duration::from_millis(300);
const KILL_AGAIN: Duration = Duration::from_millis(20);
/// The tree is measured this often, or so that measuring takes a hundredth of the time.
const MEASURE_EVERY: Duration = Duration::from_millis(50);
const MEASURE_AT_LEAST_EVERY: Duration = Duration::from_millis(500);
/// The exit code of a helper in namespaces whose server has died.
const SERVER_DIED: i32 = 3;

struct Helper {
    confinement: Result<Option<Confinement>>,
    gate: Option<Gate>,
    memory_limit: u64,
    control: UnixStream,
    jobs: UnixStream,
    /// Readable when a child has ended.
    deaths: OwnedFd,
    /// Set once no more jobs will come.
    leaving: Option<Leaving>,
}

#[derive(Clone, Copy, PartialEq)]
enum Leaving {
    Retired,
    ServerDied,
}

/// One command, from the fork of its first process until its tree is empty.
struct Supervised {
    child: Pid,
    from_child: UnixStream,
    listener: Option<Arc<OwnedFd>>,
    /// Until then `from_child` is watched, since it closes at the `exec`.
    has_started: bool,
    kill_at: Option<Instant>,
    measure_at: Option<Instant>,
    usage: Usage,
}

/// Orders come on stdin and jobs on stdout; both are sockets.
pub fn run() -> Result<()> {
    let socket = |fd: rustix::fd::BorrowedFd| fd.try_clone_to_owned().map(UnixStream::from);
    let (control, jobs) = (socket(io::stdin().as_fd())?, socket(io::stdout().as_fd())?);
    let (policy, mut files): (Policy, _) = wire::receive(&control)?;
    let first_step =
        wire::FirstStep(files.pop().context("the policy came without its file")?.into());
    // Out of reach of a Ctrl-C, or of a kill of the server's group.
    rustix::process::setsid()?;
    super::peer::mark_as_command()?;
    let files = rustix::process::getrlimit(Resource::Nofile);
    let deaths = start_afresh()?;
    let outside = if policy.namespaces { fork_into_namespaces() } else { Ok(None) };
    if let Ok(Some(code)) = outside {
        if code == SERVER_DIED {
            let _ = std::fs::remove_dir_all(&policy.temp_root);
        }
        return Ok(());
    }
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let (confinement, gate) =
        match outside.map_err(Into::into).and_then(|_| confine(&policy, first_step)) {
            Ok((confinement, gate)) => (Ok(confinement), gate),
            Err(error) => (Err(error), None),
        };
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: policy.open_files, ..files })?;
    let memory_limit = policy.memory;
    let mut helper =
        Helper { confinement, gate, memory_limit, control, jobs, deaths, leaving: None };
    while helper.leaving.is_none() {
        helper.supervise_one()?;
    }
    if helper.leaving == Some(Leaving::ServerDied) {
        if policy.namespaces {
            std::process::exit(SERVER_DIED);
        }
        let _ = std::fs::remove_dir_all(&policy.temp_root);
    }
    Ok(())
}

/// Returns None in a child that is the first process of a PID namespace, and that child's exit code
/// in this process.
pub(super) fn fork_into_namespaces() -> io::Result<Option<i32>> {
    namespaces::isolate_next_child()?;
    // SAFETY: this process has one thread.
    let Some(child) = Pid::from_raw(tracee::checked(unsafe { libc::fork() })? as i32) else {
        return Ok(None);
    };
    let ended =
        rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()));
    Ok(Some(ended.ok().flatten().and_then(|(_, status)| status.exit_status()).unwrap_or(1)))
}

fn confine(
    policy: &Policy,
    first_step: wire::FirstStep,
) -> Result<(Option<Confinement>, Option<Gate>)> {
    if policy.level == 0 {
        return Ok((None, None));
    }
    let shared = policy.gate.then(|| SharedFolders::open(policy, first_step)).transpose()?;
    let view = if policy.namespaces { View::build(policy)? } else { View::default() };
    let confinement = Confinement::prepare(policy, &view)?;
    let gate = shared.map(|shared| Gate::new(policy.clone(), view, shared)).transpose()?;
    Ok((Some(confinement), gate))
}

/// Sheds what the server's own parent left to it, and turns SIGCHLD into a descriptor.
fn start_afresh() -> io::Result<OwnedFd> {
    // SAFETY: these calls take numbers and a signal set on the stack. Marking descriptors to close
    // on exec closes none, and `signalfd` returns a new one.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGCHLD] {
            libc::signal(signal, libc::SIG_DFL);
        }
        match libc::signalfd(
            -1,
            &block_only(Some(libc::SIGCHLD)),
            libc::SFD_CLOEXEC | libc::SFD_NONBLOCK,
        ) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
        }
    }
}

fn block_only(signal: Option<i32>) -> libc::sigset_t {
    // SAFETY: the set is plain bits on the stack, and all zeros is the empty one.
    unsafe {
        let mut set = std::mem::zeroed();
        if let Some(signal) = signal {
            libc::sigaddset(&mut set, signal);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &set, std::ptr::null_mut());
        set
    }
}

impl Helper {
    fn fork(&self) -> Result<(Pid, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        // SAFETY: the only other threads here wait for a socket or a FIFO, and hold no lock that the child needs.
        match unsafe { libc::fork() } {
            0 => {
                block_only(None);
                launch::become_job(&self.confinement, &self.jobs, theirs);
                // SAFETY: the child must not run the parent's exit handlers.
                unsafe { libc::_exit(127) }
            }
            ..0 => bail!("cannot fork: {}", io::Error::last_os_error()),
            child => Ok((Pid::from_raw(child).expect("it is positive"), ours)),
        }
    }

    fn supervise_one(&mut self) -> Result<()> {
        let (child, from_child) = self.fork()?;
        let listener = wire::receive::<()>(&from_child).ok().and_then(|(_, mut fds)| fds.pop());
        listener.iter().for_each(tracee::wake_quickly);
        let mut command = Supervised {
            child,
            from_child,
            listener: listener.map(Arc::new),
            has_started: false,
            kill_at: None,
            measure_at: None,
            usage: Usage::default(),
        };
        loop {
            let [call, staged, start, order, deaths] = self.wait(&command)?;
            if call.contains(PollFlags::IN) {
                // An order may say which step of the history the call belongs to.
                if order.is_empty() {
                    self.answer_call(&command);
                }
            } else if !call.is_empty() {
                command.listener = None;
            }
            if !staged.is_empty() {
                self.gate.iter_mut().for_each(Gate::finish_staged);
                self.report_refusals();
            }
            if !start.is_empty() {
                (command.has_started, command.measure_at) =
                    (true, Some(Instant::now() + MEASURE_EVERY));
            }
            if !order.is_empty()
                && let Some(grace) = self.obey()
            {
                let at = Instant::now() + grace;
                command.kill_at = Some(command.kill_at.map_or(at, |earlier| earlier.min(at)));
            }
            self.keep_time(&mut command);
            if let Some(gate) = &mut self.gate {
                gate.recording().keep_time();
                gate.same_core.keep_time();
            }
            self.report_refusals();
            if !deaths.is_empty() && self.report_deaths(&mut command) {
                return Ok(());
            }
        }
    }

    fn wait(&self, command: &Supervised) -> Result<[PollFlags; 5]> {
        let watched = [
            command.listener.as_deref().map(AsFd::as_fd),
            self.gate.as_ref().and_then(Gate::staged_events),
            (!command.has_started).then(|| command.from_child.as_fd()),
            self.leaving.is_none().then(|| self.control.as_fd()),
            Some(self.deaths.as_fd()),
        ];
        let mut polled: Vec<_> =
            watched.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let check_at = self.gate.as_ref().and_then(|gate| gate.recording().check_at());
        let release_at = self.gate.as_ref().and_then(|gate| gate.same_core.release_at());
        let until =
            [command.kill_at, command.measure_at, check_at, release_at].into_iter().flatten().min();
        let timeout = until
            .map(|until| Timespec::try_from(until.saturating_duration_since(Instant::now())))
            .transpose()?;
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, timeout.as_ref()))?;
        let mut events = polled.iter().map(PollFd::revents);
        Ok(watched.map(|fd| fd.and_then(|_| events.next()).unwrap_or(PollFlags::empty())))
    }

    fn answer_call(&mut self, command: &Supervised) {
        let tracee = command.listener.as_ref().and_then(Tracee::receive);
        let (Some(tracee), Some(gate)) = (tracee, &mut self.gate) else { return };
        let answer = gate.decide(&tracee);
        for question in gate.network.take_questions() {
            self.report(&Report::Question(question));
        }
        self.report_refusals();
        tracee.answer(answer);
    }

    fn report(&self, report: &Report) {
        // A server that has gone is noticed where its orders are read.
        let _ = wire::send(&self.control, report, &[]);
    }

    fn report_refusals(&mut self) {
        for refusal in self.gate.as_mut().map(Gate::take_refusals).unwrap_or_default() {
            self.report(&Report::Refused(refusal));
        }
        for news in self.gate.iter().flat_map(|gate| gate.recording().take_news()) {
            self.report(&Report::Step(news));
        }
    }

    /// Kills and measures the tree when that is due.
    fn keep_time(&self, command: &mut Supervised) {
        let now = Instant::now();
        // A process may fork while the tree is being listed, so this goes on until none is left.
        if command.kill_at.is_some_and(|at| at <= now) {
            tree::signal_all(Signal::KILL);
            command.kill_at = Some(Instant::now() + KILL_AGAIN);
        }
        if command.measure_at.is_some_and(|at| at <= now) {
            let private_memory = self.gate.as_ref().and_then(Gate::private_memory);
            let usage = usage::measure(self.memory_limit / 4, private_memory);
            if std::mem::replace(&mut command.usage, usage) != usage {
                self.report(&Report::Usage(usage));
            }
            let pause = (now.elapsed() * 100).clamp(MEASURE_EVERY, MEASURE_AT_LEAST_EVERY);
            command.measure_at = Some(Instant::now() + pause.max(now.elapsed() * 4));
        }
    }

    /// True once the tree is empty.
    fn report_deaths(&mut self, command: &mut Supervised) -> bool {
        let (code, is_empty) = self.reap(command.child);
        if let Some(gate) = &mut self.gate {
            if is_empty {
                gate.reset()
            } else {
                gate.finish_staged()
            }
            self.report_refusals();
        }
        if let Some(code) = code {
            let mut failure = String::new();
            let _ = command.from_child.read_to_string(&mut failure);
            let failure = Some(failure).filter(|text| !text.is_empty());
            self.report(&Report::Exited(Exit { code, has_leftovers: !is_empty, failure }));
        } else if is_empty {
            self.report(&Report::Empty);
        }
        is_empty
    }

    /// Returns how long the tree has before it is killed, if it is to end.
    fn obey(&mut self) -> Option<Duration> {
        let grace = match wire::receive(&self.control).map(|(order, _)| order) {
            Ok(Order::Signal(number)) => {
                Signal::from_named_raw(number).into_iter().for_each(tree::signal_all);
                return None;
            }
            Ok(Order::NextStep(step)) => {
                self.gate.as_ref()?.recording().next_step(*step);
                return None;
            }
            Ok(Order::Verdict(id, verdict)) => {
                self.gate.iter_mut().for_each(|gate| gate.network.conclude(id, verdict));
                return None;
            }
            Ok(Order::End { grace }) => grace,
            last => {
                self.leaving =
                    Some(if last.is_ok() { Leaving::Retired } else { Leaving::ServerDied });
                LAST_GRACE
            }
        };
        tree::signal_all(Signal::TERM);
        // A stopped process acts on nothing until it goes on.
        tree::signal_all(Signal::CONT);
        Some(grace)
    }

    /// The command's own exit code, if it has just ended, and whether the tree is empty.
    fn reap(&self, command: Pid) -> (Option<i32>, bool) {
        let _ = rustix::io::read(&self.deaths, &mut [0; 1024][..]);
        let mut code = None;
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((ended, status))) if ended == command => {
                    code = status
                        .exit_status()
                        .or(status.terminating_signal().map(|signal| 128 + signal));
                }
                Ok(Some(_)) => {}
                Ok(None) => return (code, false),
                Err(_) => return (code, true),
            }
        }
    }
}
