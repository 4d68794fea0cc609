//! `run` and `run-to-end`: a granted program, in the sandbox, with the plugin's own grants and no
//! network.

use super::Context;
use crate::grants::Access;
use crate::sandbox::{Job, Sandbox, Signal, Signals};
use anyhow::{Context as _, Result};
use combined_mcp::plugin::run::{self, Command, Output};
use combined_mcp::plugin::run_to_end::{self, Outcome, Printed};
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use wasmtime::component::{HasSelf, Linker};

wasmtime::component::bindgen!({
    path: "../wit",
    interfaces: "import combined-mcp:plugin/run@1.0.0; import combined-mcp:plugin/run-to-end@1.0.0;",
    imports: { default: async },
});

const TAIL_BYTES: usize = 16 << 10;
const READ_BYTES: usize = 64 << 10;

/// What to do with a program that prints more than is kept.
#[derive(Clone, Copy, PartialEq)]
enum Overflow {
    Kill,
    Count,
}

pub struct RunCapability {
    context: Arc<Context>,
    sandbox: Arc<Sandbox>,
}

impl run::Host for RunCapability {
    async fn run(&mut self, command: Command) -> Result<Output, String> {
        let limit = self.context.limits.command_output;
        let outcome = self.run_program(command, limit, Overflow::Kill).await;
        let Outcome { code, stdout, stderr } = outcome.map_err(|error| self.sentence(error))?;
        let truncated = !stdout.tail.is_empty() || !stderr.tail.is_empty();
        Ok(Output { code, stdout: stdout.head, stderr: stderr.head, truncated })
    }

    async fn temp_folder(&mut self) -> Result<String, String> {
        let folder = self.sandbox.temp_folder(self.context.call.read_only).await;
        folder
            .map(|folder| folder.to_string_lossy().into_owned())
            .map_err(|error| format!("{error:#}"))
    }
}

impl run_to_end::Host for RunCapability {
    async fn run(&mut self, command: Command, head_bytes: Option<u64>) -> Result<Outcome, String> {
        let head_bytes = head_bytes.unwrap_or(self.context.limits.command_output as u64);
        let limit = head_bytes.min(self.context.memory as u64 / 4) as usize;
        let outcome = self.run_program(command, limit, Overflow::Count).await;
        outcome.map_err(|error| self.sentence(error))
    }
}

impl RunCapability {
    pub fn link<T: Send>(
        linker: &mut Linker<T>,
        state: fn(&mut T) -> &mut Self,
    ) -> wasmtime::Result<()> {
        run_to_end::add_to_linker::<T, HasSelf<Self>>(linker, state)?;
        run::add_to_linker::<T, HasSelf<Self>>(linker, state)
    }

    pub fn new(context: Arc<Context>, sandbox: Arc<Sandbox>) -> Self {
        Self { context, sandbox }
    }

    fn sentence(&self, error: anyhow::Error) -> String {
        if let Some(denial) = error.downcast_ref() {
            self.context.call.note_denial(denial);
        }
        format!("{error:#}")
    }

    async fn run_program(
        &mut self,
        command: Command,
        stdout_limit: usize,
        overflow: Overflow,
    ) -> Result<Outcome> {
        let (grants, sandbox) = (self.context.grants(), &self.sandbox);
        grants.check_program(&command.program)?;
        let directory = match &command.directory {
            Some(given) => Some(grants.expand(given)?),
            None => grants.working_directory.clone(),
        };
        let locate = |path| self.context.files.locate(path, Access::Read, true);
        let directory = directory.as_deref().map(locate).transpose();
        let directory = directory.map_err(|error| self.context.noted(error))?;
        let (mut stdin, child_stdin) = pipe::pipe()?;
        let (child_stdout, stdout) = pipe::pipe()?;
        let (child_stderr, stderr) = pipe::pipe()?;
        let job = Job {
            caller: self.context.call.client.caller.id.clone(),
            program: crate::sandbox::find_program(&command.program, grants)?,
            arguments: command.arguments,
            environment: command.environment,
            directory,
            terminal: None,
            recording: self.context.call.recording.clone(),
        };
        let stdio = [
            child_stdin.into_blocking_fd()?,
            child_stdout.into_blocking_fd()?,
            child_stderr.into_blocking_fd()?,
        ];
        let mut child = sandbox.spawn(job, stdio, self.context.call.read_only).await?;

        let signals = child.signals();
        let to_kill = (overflow == Overflow::Kill).then_some(&signals);
        let stdout = collect(stdout, stdout_limit, to_kill);
        let stderr = collect(stderr, self.context.limits.command_output, to_kill);
        // A program need not read its input.
        let feed = async move { drop(stdin.write_all(&command.stdin).await) };
        let (exit, stdout, errors, ()) = tokio::join!(child.finish(), stdout, stderr, feed);
        let exit = exit.with_context(|| format!("cannot run {}", command.program))?;
        let stderr = [&errors.head[..], &errors.tail].concat();
        if exit.code != 0
            && let Some(denial) = child.witness().explain(&String::from_utf8_lossy(&stderr), true)
        {
            self.context.call.note_denial(&denial);
        }
        Ok(Outcome { code: exit.code, stdout, stderr: errors })
    }
}

/// Keeps the first `limit` bytes and the last few. Past the limit it kills the program, if given one.
async fn collect(
    mut from: impl AsyncRead + Unpin,
    limit: usize,
    to_kill: Option<&Signals>,
) -> Printed {
    let (mut head, mut tail) = (Vec::new(), Vec::new());
    let _ = (&mut from).take(limit as u64).read_to_end(&mut head).await;
    let mut size = head.len() as u64;
    if head.len() == limit {
        tail.reserve(TAIL_BYTES + READ_BYTES);
        while let Ok(count @ 1..) = from.read_buf(&mut tail).await {
            size += count as u64;
            tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
            if let Some(signals) = to_kill {
                signals.send(Signal::KILL);
                break;
            }
        }
    }
    Printed { head, tail, size }
}
