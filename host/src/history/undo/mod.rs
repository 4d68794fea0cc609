//! Undoing steps: choosing them, planning what to do, checking that, and doing it.

mod apply;
mod choose;
mod guarded;
mod intent;
mod objects;
mod obstacles;
mod packed_refs;
mod plan;
mod request;
mod resume;
mod sources;
mod stage;

pub use request::{Choice, Request};

use super::summary::{Verbs, some_of};
use super::timeline::call_of;
use super::{History, Reach};
use crate::journal::{Step, compose};
use crate::paths::is_within;
use crate::policy::step::{Extent, Label, Undo};
use anyhow::{Result, bail};
use intent::Intent;
use plan::{Action, Plan, Planner};
use resume::UndoLock;
use std::collections::HashSet;
use std::fmt::Write;
use std::path::PathBuf;

impl History {
    pub fn undo(&self, reach: &Reach, request: &Request) -> Result<String> {
        if !self.store.exists() {
            bail!("There is no step to undo.");
        }
        let lock = UndoLock::take(self)?;
        if let Some(finished) = self.finish_intent(&lock, request.dry_run)? {
            return Ok(finished + "\n");
        }
        let (timeline, steps) = choose::ended_steps(self, reach, request)?;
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
        let (verb, verbs) = if request.dry_run {
            ("Would undo", Verbs::OF_DRY_RUN)
        } else {
            ("Undid", Verbs::OF_UNDO)
        };
        let mut text =
            format!("{verb} {name}\n    {}\n", self.describe(&reversal, &contents, &verbs));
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
