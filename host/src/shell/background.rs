//! The tools for processes that outlast a call.

use super::clean::clean;
use super::output::{Output, Page};
use super::process::{GRACE, Kind, Process, Status};
use super::{Shell, seconds};
use crate::call::Call;
use crate::family::{Reply, Stop};
use crate::sandbox::Signal;
use regex::{Regex, RegexBuilder};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::{Instant, timeout};

const WAIT_SECONDS: u64 = 30;
/// Output that pauses this long is taken to be complete.
const QUIET: Duration = Duration::from_millis(50);
/// How far back a pattern may reach into output that was searched already.
const OVERLAP: u64 = 16 << 10;
const NOTE_BYTES: usize = 200;
const SIGNALS: [(&str, Signal); 9] = [
    ("TERM", Signal::TERM),
    ("KILL", Signal::KILL),
    ("INT", Signal::INT),
    ("HUP", Signal::HUP),
    ("QUIT", Signal::QUIT),
    ("USR1", Signal::USR1),
    ("USR2", Signal::USR2),
    ("STOP", Signal::STOP),
    ("CONT", Signal::CONT),
];

/// The arguments of all these tools. Each one's schema has settled which are present.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    id: String,
    command: String,
    cwd: Option<String>,
    env: BTreeMap<String, String>,
    pty: bool,
    input: String,
    close: bool,
    cursor: Option<String>,
    wait_for: Option<String>,
    timeout: Option<f64>,
    signal: Option<String>,
}

impl Request {
    fn pattern(&self) -> Result<Option<Regex>, Stop> {
        let compile = |pattern: &String| RegexBuilder::new(pattern).multi_line(true).build();
        self.wait_for
            .as_ref()
            .map(compile)
            .transpose()
            .map_err(|error| Stop::BadArguments(format!("waitFor: {error}")))
    }
}

/// Which part of too much output a reply shows.
pub(super) enum Keep {
    Start,
    End,
}

impl Shell {
    pub(super) async fn start(&self, request: Request, call: &Call) -> Result<Reply, Stop> {
        let pattern = request.pattern()?;
        let job = self.job(&request.command, request.cwd.as_deref(), request.env, call)?;
        let permit = self.processes.reserve(&call.client.caller)?;
        let kind = if request.pty { Kind::Terminal } else { Kind::Background };
        let output = Output::new(0, self.processes.limits.process_output);
        let supervision =
            Process::start(&self.sandbox, job, kind, output, call.client.caller.clone()).await?;
        let process = supervision.process();
        let id = self.processes.add(process.clone());
        tokio::spawn(async move {
            supervision.run().await;
            drop(permit);
        });

        // A cancelled call tells nobody the id, so its process must not stay.
        let unless_answered = EndsOnDrop(&process);
        let missed = match &pattern {
            Some(pattern) => {
                wait_for(&process, pattern, 0, seconds(request.timeout, WAIT_SECONDS), call).await
            }
            // Long enough to catch a command that fails at once.
            None => {
                process.wait(QUIET, |state| state.ended.is_some()).await;
                None
            }
        };
        std::mem::forget(unless_answered);
        if let Some(Err(failure)) = process.state.borrow().exit.clone() {
            return Err(Stop::Failed(failure));
        }
        Ok(self.report(&process, format!("id: {id}\n"), 0, Keep::End, missed, call))
    }

    pub(super) fn status(&self, request: Request, call: &Call) -> Result<Reply, Stop> {
        let processes = match request.id.as_str() {
            "" => self.processes.of(&call.client.caller),
            id => vec![(id.to_owned(), self.processes.get(id, &call.client.caller)?)],
        };
        let line = |(id, process): &(String, std::sync::Arc<Process>)| {
            let state = process.state.borrow();
            let age = state
                .ended
                .map_or_else(|| process.started.elapsed(), |ended| ended - process.started);
            let command = process.command.trim().replace('\n', " ");
            let command = &command[..command.floor_char_boundary(200)];
            format!(
                "{id}: {}, {} s, {} bytes of output: {command}\n",
                condition(&state),
                age.as_secs(),
                state.output.total
            )
        };
        Ok(Reply::text(if processes.is_empty() {
            "No processes.".to_owned()
        } else {
            processes.iter().map(line).collect()
        }))
    }

    pub(super) async fn read(&self, request: Request, call: &Call) -> Result<Reply, Stop> {
        let process = self.processes.get(&request.id, &call.client.caller)?;
        let total = process.state.borrow().output.total;
        let from = request
            .cursor
            .as_deref()
            .filter(|cursor| !cursor.is_empty())
            .map_or(Some(0), |cursor| cursor.parse().ok());
        let from = from.filter(|from| *from <= total).ok_or_else(|| {
            Stop::BadArguments("cursor: it did not come from this process".to_owned())
        })?;
        let missed = match request.pattern()? {
            Some(pattern) => {
                wait_for(&process, &pattern, from, seconds(request.timeout, WAIT_SECONDS), call)
                    .await
            }
            None if from == total && request.timeout.is_some() => {
                settle(&process, from, seconds(request.timeout, 0)).await;
                None
            }
            None => None,
        };
        Ok(self.report(&process, String::new(), from, Keep::Start, missed, call))
    }

    pub(super) async fn write(&self, request: Request, call: &Call) -> Result<Reply, Stop> {
        let (process, pattern) =
            (self.processes.get(&request.id, &call.client.caller)?, request.pattern()?);
        let from = process.state.borrow().output.total;
        let limit = seconds(request.timeout, if pattern.is_some() { WAIT_SECONDS } else { 1 });
        match timeout(limit.max(5 * GRACE), process.write(request.input.as_bytes(), request.close))
            .await
        {
            Ok(Ok(())) => {}
            Ok(Err(error)) if error.kind() == std::io::ErrorKind::InvalidInput => {
                return Err(Stop::BadArguments(format!("input: {error}")));
            }
            Ok(Err(_)) => {
                return Err(Stop::Failed(format!(
                    "Its input is closed ({}).",
                    condition(&process.state.borrow())
                )));
            }
            Err(_) => {
                return Err(Stop::Failed(
                    "It is not reading its input, so only a part was sent.".to_owned(),
                ));
            }
        }
        let missed = match &pattern {
            Some(pattern) => wait_for(&process, pattern, from, limit, call).await,
            None => {
                // A terminal's echo is not yet the answer.
                let echo = if process.has_terminal {
                    request.input.len() + request.input.matches('\n').count()
                } else {
                    0
                };
                settle(&process, from + echo as u64, limit).await;
                None
            }
        };
        Ok(self.report(&process, String::new(), from, Keep::End, missed, call))
    }

    pub(super) async fn stop(&self, request: Request, call: &Call) -> Result<Reply, Stop> {
        let process = self.processes.get(&request.id, &call.client.caller)?;
        let given = request.signal.as_deref().unwrap_or("TERM").to_ascii_uppercase();
        let is_meant = |(name, signal): &&(&str, Signal)| {
            given.trim_start_matches("SIG") == *name || given.parse() == Ok(signal.as_raw())
        };
        let Some((name, signal)) = SIGNALS.iter().find(is_meant) else {
            let known = SIGNALS.map(|(name, _)| format!("SIG{name}")).join(", ");
            return Err(Stop::BadArguments(format!("signal: {given} is not one of {known}")));
        };
        let from = process.state.borrow().output.total;
        let first_line = if process.has_ended() {
            "It had already ended.\n".to_owned()
        } else {
            format!("Sent SIG{name}.\n")
        };
        let time_left = match *signal {
            Signal::TERM => {
                process.signals.end(2 * GRACE);
                10 * GRACE
            }
            Signal::KILL => {
                process.signals.send(Signal::KILL);
                // This goes on until even a tree that keeps forking is gone.
                process.signals.end(Duration::ZERO);
                10 * GRACE
            }
            // It may well go on after these.
            other => {
                process.signals.send(other);
                GRACE / 2
            }
        };
        process.wait(time_left, |state| state.ended.is_some()).await;
        Ok(self.report(&process, first_line, from, Keep::End, None, call))
    }

    /// The output from `from` on, then the state and the next cursor. A missed wait is an error.
    pub(super) fn report(
        &self,
        process: &Process,
        mut text: String,
        from: u64,
        keep: Keep,
        missed: Option<String>,
        call: &Call,
    ) -> Reply {
        let notes = missed.clone().unwrap_or_default() + &process.explanation(call);
        let room = call.reply_bytes.saturating_sub(NOTE_BYTES + notes.len()).max(16);
        let state = process.state.borrow();
        let (start, Page { text: output, dropped, next, has_more }) = match keep {
            Keep::Start => (from, state.output.page(from, room, state.ended.is_some())),
            Keep::End => state.output.ending(from, room, state.ended.is_some()),
        };
        if dropped > 0 {
            text += &format!("[{dropped} bytes were dropped.]\n");
        } else if start > from {
            text += &format!("[{} earlier bytes: readProcessOutput from {from}.]\n", start - from);
        }
        text += &output;
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        let more = if has_more { "; cut, there is more" } else { "" };
        text += &format!("{notes}[{}{more}; cursor: \"{next}\"]", condition(&state));
        Reply { is_error: missed.is_some(), ..Reply::text(text) }
    }
}

struct EndsOnDrop<'a>(&'a Process);

impl Drop for EndsOnDrop<'_> {
    fn drop(&mut self) {
        self.0.signals.end(GRACE);
    }
}

fn condition(state: &Status) -> String {
    match (&state.exit, state.ended) {
        (Some(Ok(code)), Some(_)) => format!("exited, exit code: {code}"),
        (Some(Ok(code)), None) if state.had_leftovers => {
            format!("running, though its shell exited with {code}")
        }
        (Some(Err(failure)), _) => format!("failed: {failure}"),
        _ => "running".to_owned(),
    }
}

/// Returns a note if the pattern did not come.
async fn wait_for(
    process: &Process,
    pattern: &Regex,
    from: u64,
    limit: Duration,
    call: &Call,
) -> Option<String> {
    let (mut next, mut is_found) = (from, false);
    let search = |state: &Status| {
        while !is_found {
            let (start, raw) = state.output.raw(next, usize::MAX);
            is_found = pattern.is_match(&clean(&raw));
            next = start + raw.len() as u64;
            if next == state.output.total {
                // From a line's start, so that `^` keeps its meaning.
                let again = &raw[raw.len().saturating_sub(OVERLAP as usize)..];
                let skipped = memchr::memchr(b'\n', again)
                    .filter(|_| again.len() < raw.len())
                    .map_or(0, |end| end + 1);
                next -= (again.len() - skipped) as u64;
                break;
            }
        }
        is_found || state.ended.is_some()
    };
    let in_time = tokio::select! {
        in_time = process.wait(limit, search) => in_time,
        never = process.report_progress(call) => never,
    };
    match (is_found, in_time) {
        (true, _) => None,
        (false, true) => Some("[It ended before waitFor matched.]\n".to_owned()),
        (false, false) => {
            Some(format!("[Timed out: waitFor did not match in {} s.]\n", limit.as_secs_f64()))
        }
    }
}

/// Waits for output past `seen`, and then until it pauses.
async fn settle(process: &Process, mut seen: u64, limit: Duration) {
    let (deadline, mut time_left) = (Instant::now() + limit, limit);
    while process.wait(time_left, |state| state.output.total > seen || state.ended.is_some()).await
        && !process.has_ended()
    {
        seen = process.state.borrow().output.total;
        time_left = QUIET.min(deadline.saturating_duration_since(Instant::now()));
        if time_left.is_zero() {
            break;
        }
    }
}
