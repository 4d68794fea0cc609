//! `run`: a granted program, in the sandbox, with the plugin's own grants and no network.

use crate::grants::Access;
use crate::sandbox::{Job, Signal};
use crate::wasm::State;
use crate::wasm::bindings::imported::run::{self, Command, Output};
use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;

impl run::Host for State {
    async fn run(&mut self, command: Command) -> Result<Output, String> {
        self.run_program(command).await.map_err(|error| {
            if let Some(denial) = error.downcast_ref() {
                self.call.note_denial(denial);
            }
            format!("{error:#}")
        })
    }

    async fn temp_folder(&mut self) -> Result<String, String> {
        let folder = self.setup.sandbox.temp_folder(self.call.read_only).await;
        folder
            .map(|folder| folder.to_string_lossy().into_owned())
            .map_err(|error| format!("{error:#}"))
    }
}

impl State {
    async fn run_program(&mut self, command: Command) -> Result<Output> {
        let (grants, sandbox) = (&self.setup.grants, &self.setup.sandbox);
        grants.check_program(&command.program)?;
        let directory = match &command.directory {
            Some(given) => Some(self.files.locate(&grants.expand(given)?, Access::Read, true)?),
            None => grants.working_directory.clone(),
        };
        let (mut stdin, child_stdin) = pipe::pipe()?;
        let (child_stdout, stdout) = pipe::pipe()?;
        let (child_stderr, stderr) = pipe::pipe()?;
        let job = Job {
            program: crate::sandbox::find_program(&command.program, grants)?,
            arguments: command.arguments,
            environment: command.environment,
            directory,
            terminal: None,
        };
        let stdio = [
            child_stdin.into_blocking_fd()?,
            child_stdout.into_blocking_fd()?,
            child_stderr.into_blocking_fd()?,
        ];
        let mut child = sandbox.spawn(job, stdio, self.call.read_only).await?;

        let limit = self.setup.host.limits.command_output;
        let signals = child.signals();
        let collect = async |from| {
            let bytes = read_up_to(from, limit + 1).await;
            if bytes.len() > limit {
                signals.send(Signal::KILL);
            }
            bytes
        };
        // A program need not read its input.
        let feed = async move { drop(stdin.write_all(&command.stdin).await) };
        let (exit, mut stdout, mut stderr, ()) =
            tokio::join!(child.finish(), collect(stdout), collect(stderr), feed);
        let exit = exit.with_context(|| format!("cannot run {}", command.program))?;
        let truncated = stdout.len().max(stderr.len()) > limit;
        stdout.truncate(limit);
        stderr.truncate(limit);
        if exit.code != 0
            && let Some(denial) =
                sandbox.explain(&String::from_utf8_lossy(&stderr), self.call.read_only)
        {
            self.call.note_denial(&denial);
        }
        Ok(Output { code: exit.code, stdout, stderr, truncated })
    }
}

async fn read_up_to(from: impl AsyncRead + Unpin, limit: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = from.take(limit as u64).read_to_end(&mut bytes).await;
    bytes
}
