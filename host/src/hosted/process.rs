//! One run of a server's command: its three pipes, and its end. Nothing that it writes or leaves
//! unread can take much of our memory or time.

use super::Hosting;
use super::fault::Fault;
use super::tail::Tail;
use super::wire::{self, Message};
use crate::backpressure::Backpressure;
use crate::blocking::blocking;
use crate::denial::Denial;
use crate::grants::Grants;
use crate::sandbox::{Child, Job, Sandbox, Steps, Witness};
use anyhow::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

/// After its input is closed, and again after SIGTERM.
const GRACE: Duration = Duration::from_millis(500);
pub const LONGEST_STOP: Duration = Duration::from_secs(3);
/// For its last words. A process outside its tree may hold the pipes open.
const DRAIN: Duration = Duration::from_millis(200);

const CHUNK_BYTES: usize = 64 << 10;
/// A longer line is parsed off the async workers.
const MOST_INLINE_BYTES: usize = 64 << 10;

/// Reading pauses after this much that nobody asked for, so that a flood slows only its source.
const BYTES_PER_PAUSE: usize = 256 << 10;
const PAUSE: Duration = Duration::from_millis(1);
/// What handling a line costs beside its bytes, in bytes.
const MESSAGE_COST: usize = 4000;
const LOG_LINE_COST: usize = 100;

pub struct Process {
    name: String,
    pub witness: Witness,
    pub steps: Steps,
    /// It is kept, with its spare helper, only while the process lives.
    sandbox: Weak<Sandbox>,
    pub unsent: Arc<Backpressure>,
    input: mpsc::UnboundedSender<Bytes>,
    stderr: Mutex<Tail>,
    /// The lines of its stdout that were no messages.
    stray: Mutex<Tail>,
    unasked_bytes: AtomicUsize,
    stopping: CancellationToken,
    /// What ended it, and when. The first cause counts.
    ending: OnceLock<(String, Instant)>,
    pub ended: CancellationToken,
}

struct Pipes {
    stdin: pipe::Sender,
    stdout: pipe::Receiver,
    stderr: pipe::Receiver,
    input: mpsc::UnboundedReceiver<Bytes>,
}

impl Process {
    /// The channel closes once the process has ended.
    pub async fn start(
        hosting: &Hosting,
        sandbox: Sandbox,
        job: Job,
        read_only: bool,
    ) -> Result<(Arc<Self>, mpsc::Receiver<Message>)> {
        let (its_stdin, stdin) = std::io::pipe()?;
        let (stdout, its_stdout) = std::io::pipe()?;
        let (stderr, its_stderr) = std::io::pipe()?;
        let stdio = [its_stdin.into(), its_stdout.into(), its_stderr.into()];
        let child = sandbox.spawn(job, stdio, read_only).await?;
        let (input, queued) = mpsc::unbounded_channel();
        let pipes = Pipes {
            stdin: pipe::Sender::from_owned_fd(stdin.into())?,
            stdout: pipe::Receiver::from_owned_fd(stdout.into())?,
            stderr: pipe::Receiver::from_owned_fd(stderr.into())?,
            input: queued,
        };
        let sandbox = Arc::new(sandbox);
        let process = Arc::new(Self {
            sandbox: Arc::downgrade(&sandbox),
            name: sandbox.grants().grantee.family.clone(),
            witness: child.witness(),
            steps: child.steps.clone(),
            unsent: Arc::default(),
            input,
            stderr: Mutex::default(),
            stray: Mutex::default(),
            unasked_bytes: AtomicUsize::new(0),
            stopping: hosting.closing.child_token(),
            ending: OnceLock::new(),
            ended: CancellationToken::new(),
        });
        let (messages, received) = mpsc::channel(16);
        let (supervised, line_limit) = (process.clone(), hosting.limits.request);
        hosting.processes.spawn(async move {
            supervised.supervise(child, pipes, &messages, line_limit).await;
            drop(sandbox);
        });
        Ok((process, received))
    }

    /// A process that has ended is noticed by whoever waits for its answer.
    pub fn send(&self, mut message: Vec<u8>) {
        message.push(b'\n');
        let _ = self.input.send(self.unsent.track(message.into()));
    }

    /// A request earns it room for an answer.
    pub fn expect_answer(&self) {
        self.unasked_bytes.store(0, Ordering::Relaxed);
    }

    /// `why` follows its name in a sentence.
    pub fn stop(&self, why: &str) {
        self.ending.get_or_init(|| (why.to_owned(), Instant::now()));
        self.stopping.cancel();
    }

    pub fn stop_when_dropped(&self) -> DropGuard {
        self.stopping.clone().drop_guard()
    }

    /// New grants bind its connections at once, although its calls go on.
    pub fn rebind(&self, grants: &Arc<Grants>) {
        if let Some(sandbox) = self.sandbox.upgrade() {
            sandbox.successor(grants.clone());
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    pub fn ended_at(&self) -> Instant {
        self.ending.get().map_or_else(Instant::now, |(_, when)| *when)
    }

    /// A place in its stderr, from which on `explain` reads.
    pub fn stderr_mark(&self) -> usize {
        self.stderr.lock().total
    }

    /// What the sandbox kept from it, if that is why it says `text`.
    pub fn explain(&self, mark: usize, text: &str, has_failed: bool) -> Vec<Denial> {
        let output = format!("{}\n{text}", self.stderr.lock().since(mark));
        let denials = self.witness.explain_all(&output, has_failed);
        self.witness.forget_refusals();
        denials
    }

    pub fn fault(&self, what: &str, mark: usize) -> Fault {
        let printed = (self.stderr.lock().shown("stderr"))
            .or_else(|| self.stray.lock().shown("stdout"))
            .unwrap_or_default();
        Fault { printed, denials: self.explain(mark, "", true), ..Fault::new(&self.name, what) }
    }

    /// Waits for the end of a process that is on its way out.
    pub async fn death(&self, mark: usize) -> Fault {
        self.stopping.cancel();
        let _ = tokio::time::timeout(LONGEST_STOP, self.ended.cancelled()).await;
        self.fault(self.ending.get().map_or("has stopped", |(why, _)| why), mark)
    }

    async fn supervise(
        &self,
        mut child: Child,
        pipes: Pipes,
        messages: &mpsc::Sender<Message>,
        line_limit: usize,
    ) {
        let (signals, exited) = (child.signals(), CancellationToken::new());
        let life = async {
            match child.finish().await {
                Ok(exit) => self.stop(&format!("exited with code {}", exit.code)),
                Err(error) => self.stop(&format!("cannot run: {error:#}")),
            }
            exited.cancel();
        };
        let read = async {
            let stdout = async {
                self.read_stdout(pipes.stdout, messages, line_limit).await;
                self.stopping.cancel();
            };
            let drained = async {
                exited.cancelled().await;
                tokio::time::sleep(DRAIN).await;
            };
            tokio::select! {
                _ = async { tokio::join!(biased; self.read_stderr(pipes.stderr), stdout) } => {}
                () = drained => {}
            }
        };
        let write = async {
            self.stopping.run_until_cancelled(write_all(pipes.stdin, pipes.input)).await;
            // Its input is closed now, which is how MCP asks a server to leave.
            self.stopping.cancel();
            if tokio::time::timeout(GRACE, exited.cancelled()).await.is_err() {
                signals.end(GRACE);
            }
        };
        // In this order, a refusal and its stderr are known by the time of the answer that they caused.
        tokio::join!(biased; life, read, write);
        self.ended.cancel();
    }

    async fn read_stdout(
        &self,
        stdout: pipe::Receiver,
        messages: &mpsc::Sender<Message>,
        limit: usize,
    ) {
        let mut reader = BufReader::with_capacity(CHUNK_BYTES, stdout);
        loop {
            let mut line = Vec::new();
            let read = (&mut reader).take(limit as u64 + 1).read_until(b'\n', &mut line).await;
            if read.unwrap_or(0) == 0 {
                return;
            }
            if line.len() > limit {
                let what = format!("sent a line of over {limit} bytes (server.limits.request)");
                return self.stop(&format!("{what}, and was stopped"));
            }
            let (line, parsed) = if line.len() > MOST_INLINE_BYTES {
                blocking(move || with_messages(line)).await
            } else {
                with_messages(line)
            };
            let mut cost = LOG_LINE_COST + line.len().min(MOST_INLINE_BYTES);
            if parsed.is_empty() {
                self.stray.lock().push(&line);
            }
            for message in parsed {
                // Our answers to a server that asks but does not read must not pile up.
                if matches!(message, Message::Request { .. }) {
                    self.unsent.room().await;
                }
                let _ = messages.send(message).await;
                cost += MESSAGE_COST;
            }
            self.pace(cost).await;
        }
    }

    async fn read_stderr(&self, stderr: pipe::Receiver) {
        let mut reader = BufReader::with_capacity(CHUNK_BYTES, stderr);
        while let Ok(bytes @ [_, ..]) = reader.fill_buf().await {
            tracing::debug!("{}: {:?}", self.name, String::from_utf8_lossy(bytes));
            self.stderr.lock().push(bytes);
            let count = bytes.len();
            reader.consume(count);
            self.pace(count + MESSAGE_COST).await;
        }
    }

    async fn pace(&self, cost: usize) {
        if self.unasked_bytes.fetch_add(cost, Ordering::Relaxed) > BYTES_PER_PAUSE {
            self.unasked_bytes.store(0, Ordering::Relaxed);
            tokio::time::sleep(PAUSE).await;
        }
    }
}

fn with_messages(line: Vec<u8>) -> (Vec<u8>, Vec<Message>) {
    let messages = wire::parse(&line);
    (line, messages)
}

async fn write_all(mut stdin: pipe::Sender, mut lines: mpsc::UnboundedReceiver<Bytes>) {
    while let Some(line) = lines.recv().await {
        if stdin.write_all(&line).await.is_err() {
            return;
        }
    }
}
