//! Choosing the steps that a request means.

use super::request::{Choice, Request};
use crate::history::timeline::{Timeline, time_ago};
use crate::history::{History, Reach};
use crate::journal::Step;
use anyhow::{Result, bail};
use std::time::{Duration, Instant};

/// The helpers of a server that was killed take a moment to end their commands.
const OPEN_STEP_TIMEOUT: Duration = Duration::from_secs(1);
const OPEN_STEP_PAUSE: Duration = Duration::from_millis(20);

/// Waits a moment for those that are still open.
pub fn ended_steps<'a>(
    history: &'a History,
    reach: &Reach,
    request: &Request,
) -> Result<(Timeline<'a>, Vec<Step>)> {
    let started = Instant::now();
    loop {
        let mut timeline = history.timeline()?;
        let steps = choose(&mut timeline, reach, request)?;
        if !steps.iter().any(Step::is_open) || started.elapsed() > OPEN_STEP_TIMEOUT {
            return Ok((timeline, steps));
        }
        std::thread::sleep(OPEN_STEP_PAUSE);
    }
}

/// The oldest first.
fn choose(timeline: &mut Timeline, reach: &Reach, request: &Request) -> Result<Vec<Step>> {
    if let Choice::Since(span) = request.choice {
        let earliest = time_ago(span);
        let mut steps: Vec<_> = std::iter::from_fn(|| timeline.older())
            .filter(|step| step.time() >= earliest)
            .collect();
        if steps.is_empty() {
            bail!("There is no step in the last {}.", humantime::format_duration(span));
        }
        steps.reverse();
        return Ok(steps);
    }
    if let Choice::Numbered(number) = request.choice {
        let step = timeline.numbered(number, reach)?;
        if let Some(undo) = timeline.undone_by(&step) {
            bail!("Step {number} is undone already, by step {undo}.");
        }
        return Ok(vec![step]);
    }
    let (asker, is_any) = (&request.label, matches!(request.choice, Choice::Latest));
    while let Some(step) = timeline.older() {
        let is_own =
            is_any || (&step.label.caller, &step.label.session) == (&asker.caller, &asker.session);
        let is_open_to_undo = step.label.undo.is_none() && timeline.undone_by(&step).is_none();
        let has_paths = || {
            request.paths.is_empty() && reach.sees_empty(&step)
                || !reach.visible(&step, &request.paths).is_empty()
        };
        let is_spent = !is_any && timeline.is_undone_for(&step, &asker.caller);
        if is_own && is_open_to_undo && !is_spent && has_paths() {
            return Ok(vec![step]);
        }
    }
    let those = if request.paths.is_empty() { "" } else { " for those paths" };
    if is_any {
        bail!("There is no step to undo{those}.");
    }
    bail!(
        "This session has no step to undo{those}. For another's, give its number from listChanges."
    )
}
