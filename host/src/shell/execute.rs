//! `executeShell`.

use super::background::Keep;
use super::clean::clean;
use super::output::Output;
use super::process::{GRACE, Kind, Process, Supervision};
use super::{Shell, seconds};
use crate::call::Call;
use crate::family::{Reply, Stop};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// Output up to this size is cleaned whole, since redraws may shrink it until it fits.
const WORTH_CLEANING: usize = 1 << 20;
const GAP_NOTE_BYTES: usize = 150;
/// The exit code of a command that SIGTERM ended.
const STOPPED: i32 = 143;

#[derive(Deserialize, Serialize)]
pub struct Execute {
    pub command: String,
    pub cwd: Option<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub stdin: String,
    timeout: Option<f64>,
    #[serde(default)]
    unconfined: bool,
}

impl Shell {
    pub(super) async fn execute(&self, request: Execute, call: &Call) -> Result<Reply, Stop> {
        let job = self.job(&request.command, request.cwd.as_deref(), request.env.clone(), call)?;
        let kind = if request.unconfined && !self.sandbox.grants().is_unconfined() {
            self.confirm_unconfined(&request, &job, call)?;
            Kind::Unconfined
        } else {
            Kind::Foreground
        };
        let _slot = self.processes.foreground_slot(call).await;
        let half = self.processes.limits.command_output.div_ceil(2);
        let (output, caller) = (Output::new(half, half), call.client.caller.clone());
        let supervision = Process::start(&self.sandbox, job, kind, output, caller).await?;
        let process = supervision.process();
        let mut life = Box::pin(run_with_input(supervision, request.stdin));

        // Models send 0 to mean that there is none.
        let timeout = request.timeout.filter(|seconds| *seconds > 0.0);
        let limit = timeout.map_or(self.settings.background_after, |_| seconds(timeout, 0));
        let is_over = tokio::select! {
            ended = tokio::time::timeout(limit, &mut life) => ended.is_ok(),
            never = process.report_progress(call) => never,
        };
        if is_over {
            return self.conclude(&process, None, call);
        }
        let has_exited = process.state.borrow().exit.is_some();
        // Its input is closed, so the model cannot make more of a confirmed command than the user read.
        let may_go_on = timeout.is_none() && !has_exited;
        if may_go_on && let Ok(permit) = self.processes.reserve(&call.client.caller) {
            let id = self.processes.add(process.clone());
            tokio::spawn(async move {
                life.await;
                drop(permit);
            });
            let first_line = format!(
                "[Still running after {} s, so it goes on in the background. Use readProcessOutput or stopProcess.]\nid: {id}\n",
                limit.as_secs_f64()
            );
            return Ok(self.report(&process, first_line, 0, Keep::End, None, call));
        }
        process.signals.end(GRACE);
        life.await;
        self.conclude(&process, Some(limit).filter(|_| !has_exited), call)
    }

    fn conclude(
        &self,
        process: &Arc<Process>,
        timed_out: Option<Duration>,
        call: &Call,
    ) -> Result<Reply, Stop> {
        let (exit, had_leftovers) = {
            let state = process.state.borrow();
            (state.exit.clone(), state.had_leftovers)
        };
        let mut code = exit.unwrap_or(Ok(-1)).map_err(Stop::Failed)?;
        let mut ending = String::new();
        if let Some(limit) = timed_out {
            let seconds = limit.as_secs_f64();
            ending += &format!(
                "[Timed out after {seconds} s and was stopped. Raise timeout, or use startProcess.]\n"
            );
            // A command may exit with 0 when it is told to stop, but it has not succeeded.
            if code == 0 {
                code = STOPPED;
            }
        } else if had_leftovers && !process.witness.broke_limit() {
            ending +=
                "[It left processes running, which were stopped. Use startProcess to keep one.]\n";
        }
        ending += &format!("{}exit code: {code}", process.explanation(call));
        let mut text = self.shown(process, call.reply_bytes.saturating_sub(ending.len() + 1));
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        Ok(Reply { is_error: code != 0, ..Reply::text(text + &ending) })
    }

    /// All of the output if it fits, else its start and end, with an id for the rest.
    fn shown(&self, process: &Arc<Process>, room: usize) -> String {
        let (head, (tail_start, tail), dropped) = {
            let output = &process.state.borrow().output;
            if output.dropped() == 0 && output.kept_bytes() <= room.max(WORTH_CLEANING) {
                let text = clean(&output.raw(0, usize::MAX).1);
                if text.len() <= room {
                    return text;
                }
            }
            // A failure is usually explained at the end.
            let room = room.saturating_sub(GAP_NOTE_BYTES);
            let head = output.page(0, room / 3, true);
            let tail = output.ending(head.next, room - head.text.len(), true);
            (head, tail, output.dropped())
        };
        let (id, omitted) = (self.processes.add(process.clone()), tail_start - head.next);
        let dropped =
            if dropped > 0 { format!(", {dropped} of them dropped") } else { String::new() };
        let note = format!(
            "[{omitted} bytes left out{dropped}. Page them with readProcessOutput, id: {id}, cursor: \"{}\"]",
            head.next
        );
        format!("{}\n{note}\n{}", head.text.strip_suffix('\n').unwrap_or(&head.text), tail.text)
    }
}

async fn run_with_input(supervision: Supervision, input: String) {
    let process = supervision.process();
    let feed = async {
        // A command need not read its input.
        let _ = process.write(input.as_bytes(), true).await;
        std::future::pending().await
    };
    tokio::select! {
        () = supervision.run() => {}
        () = feed => {}
    }
}
