//! Undoing steps: choosing them, planning what to do, checking that, and doing it.

mod apply;
mod guarded;
mod intent;
mod objects;
mod obstacles;
mod packed_refs;
mod plan;
mod sources;
mod stage;

use super::summary::some_of;
use super::timeline::{Timeline, call_of, time_ago};
use super::{History, Reach};
use crate::journal::{Change, Step, compose};
use crate::paths::is_within;
use crate::policy::step::{Extent, Label, Undo};
use anyhow::{Result, bail};
use intent::{Intent, UndoLock};
use plan::{Action, Plan, Planner};
use std::collections::HashSet;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// The helpers of a server that was killed take a moment to end their commands.
const OPEN_STEP_TIMEOUT: Duration = Duration::from_secs(1);
const OPEN_STEP_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub enum Choice {
    Numbered(u64),
    /// The latest that is neither undone nor an undo.
    Latest,
    LatestOfSession,
    /// All the steps within this time, as one.
    Since(Duration),
}

pub struct Request {
    pub choice: Choice,
    /// Only what is at or below these, if there are any.
    pub paths: Vec<PathBuf>,
    pub force: bool,
    pub dry_run: bool,
    /// For the undo's own step.
    pub label: Label,
}

impl History {
    pub fn undo(&self, reach: &Reach, request: &Request) -> Result<String> {
        if !self.store.exists() {
            bail!("There is no step to undo.");
        }
        let lock = UndoLock::take(self)?;
        if let Some(finished) = self.finish_intent(&lock, request.dry_run)? {
            return Ok(finished + "\n");
        }
        let (timeline, steps) = self.choose_ended(reach, request)?;
        let mut contents = timeline.contents;
        let mut interrupted = HashSet::new();
        let all = steps.iter().flat_map(Step::changes);
        let changes =
            compose(all, &contents, |earlier, _| interrupted.extend([earlier.path.clone()]));
        let mut made_by: Vec<_> =
            steps.iter().flat_map(|step| step.label.families.clone()).collect();
        made_by.sort();
        made_by.dedup();

        let planner = Planner {
            history: self,
            reach,
            request,
            made_by: &made_by,
            changes: &changes,
            interrupted,
        };
        let mut plan = planner.plan(&mut contents)?;
        let name = name_of(&steps, reach);
        self.check(&plan, request, &name)?;
        guarded::check(self, &plan, reach, &made_by)?;

        let numbers: Vec<_> = steps.iter().map(|step| step.number).collect();
        let intent = |actions: &[Action], extent| {
            let undo = Some(Undo { steps: numbers.clone(), extent });
            let label = Label { families: made_by.clone(), undo, ..request.label.clone() };
            Intent::new(self, reach, label, actions)
        };
        let restore_objects =
            |objects: &[Action]| self.carry_out(&lock, &intent(objects, Extent::Part)).map(drop);
        objects::check(self, &mut plan, reach, request, restore_objects)?;

        let reversal: Vec<_> = plan.actions.iter().map(Action::as_change).collect();
        let (verb, verbs) = match request.dry_run {
            true => ("Would undo", ["restore", "remove", "revert", "move"]),
            false => ("Undid", ["restored", "removed", "reverted", "moved"]),
        };
        let mut text =
            format!("{verb} {name}\n    {}\n", self.describe(&reversal, &contents, verbs));
        if !request.dry_run {
            text += &self.carry_out(&lock, &intent(&plan.actions, plan.extent))?;
            let own = self.timeline()?.older().filter(|step| step.label.key == request.label.key);
            if let Some(own) = own {
                writeln!(text, "This undo is step {}.", own.number)?;
            }
        }
        text += &self.omissions(&plan, steps.iter().map(Step::unrecorded).sum());
        let caches = missing_caches(&steps, reach, request);
        if !caches.is_empty() {
            writeln!(text, "Caches are not kept, so these stay deleted: {}", self.names(&caches))?;
        }
        Ok(text)
    }

    fn choose_ended(&self, reach: &Reach, request: &Request) -> Result<(Timeline<'_>, Vec<Step>)> {
        let started = Instant::now();
        loop {
            let mut timeline = self.timeline()?;
            let steps = choose(&mut timeline, reach, request)?;
            if !steps.iter().any(Step::is_open) || started.elapsed() > OPEN_STEP_TIMEOUT {
                return Ok((timeline, steps));
            }
            std::thread::sleep(OPEN_STEP_PAUSE);
        }
    }

    fn names(&self, paths: &[PathBuf]) -> String {
        some_of(paths.iter().map(|path| self.shown(path)))
    }

    fn check(&self, plan: &Plan, request: &Request, name: &str) -> Result<()> {
        let nothing = "Nothing was undone";
        if !plan.conflicts.is_empty() && !request.force {
            let paths = self.names(&plan.conflicts);
            bail!(
                "{nothing}. Changed since {name}\n    {paths}\nforce overwrites that, and can itself be undone."
            );
        }
        if plan.actions.is_empty() && (plan.out_of_reach > 0 || !plan.lost.is_empty()) {
            bail!(
                "{nothing} of {name}\n{}To go further back, give a step's number.",
                self.omissions(plan, 0)
            );
        }
        // After `gzip big`, the only copy of what could not be kept is the file that would go.
        let removed = plan.actions.iter().filter_map(|action| action.present.as_ref()?.stamp());
        let is_too_large =
            removed.map(|stamp| stamp.size).sum::<u64>() > self.bounds.for_one_step() / 2;
        if is_too_large && !plan.lost.is_empty() && !request.force {
            let lost = self.names(&plan.lost);
            bail!(
                "{nothing}: {lost} was not kept, and what would be removed may be too large to keep. force undoes the rest."
            );
        }
        Ok(())
    }

    fn omissions(&self, plan: &Plan, unrecorded: u64) -> String {
        let mut lines = plan.notes.clone();
        if !plan.lost.is_empty() {
            lines.push(format!("Not kept, so not restored: {}", self.names(&plan.lost)));
        }
        if unrecorded > 0 {
            lines.push(format!("{unrecorded} more changes were not recorded, and stay."));
        }
        if plan.out_of_reach > 0 {
            lines.push(format!(
                "Left as they are, since no grant lets you write them: {} of its paths.",
                plan.out_of_reach
            ));
        }
        lines.iter().map(|line| format!("{line}\n")).collect()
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

/// The outermost first, since a deeper one is seldom missed.
fn missing_caches(steps: &[Step], reach: &Reach, request: &Request) -> Vec<PathBuf> {
    let mut missing = Vec::new();
    for step in steps {
        for cache in step.deleted_caches() {
            let is_asked_for =
                request.paths.is_empty() || request.paths.iter().any(|path| is_within(cache, path));
            if is_asked_for && reach.may_see(cache, &step.label.families) && !cache.exists() {
                missing.push(cache.to_owned());
            }
        }
    }
    missing.sort_by_key(|cache| (cache.components().count(), cache.clone()));
    missing.dedup();
    missing
}

fn name_of(steps: &[Step], reach: &Reach) -> String {
    match steps {
        [only] => format!("step {}, {}", only.number, call_of(only, reach)),
        _ => format!("steps {}", some_of(steps.iter().map(|step| step.number.to_string()))),
    }
}

impl Request {
    /// A git folder is restored whole or not at all, since its parts depend on each other.
    fn selects(&self, change: &Change) -> bool {
        let is_named = |path: &PathBuf| {
            is_within(change.path(), path)
                || change.git_folder().is_some_and(|git| is_within(path, git))
        };
        self.paths.is_empty() || self.paths.iter().any(is_named)
    }
}
