//! Reading a project's steps from the newest back, no further than is needed.

use super::Reach;
use crate::journal::{Contents, Step, StepFile, Store, now};
use crate::policy::step::Extent;
use crate::text::{printable, start_of};
use anyhow::{Result, bail};
use std::collections::{HashMap, HashSet};
use std::time::{Duration, UNIX_EPOCH};

const MOST_SUBJECT_BYTES: usize = 200;

pub struct Timeline<'a> {
    store: &'a Store,
    unread: std::vec::IntoIter<StepFile>,
    /// What the steps that have been read know.
    pub contents: Contents,
    /// For each step that is undone, the undo.
    undone: HashMap<u64, u64>,
    /// Each step of which a caller has undone all that it may.
    undone_for: HashSet<(u64, String)>,
}

/// In the steps' own terms.
pub fn time_ago(span: Duration) -> i64 {
    now().saturating_sub(span.as_nanos().try_into().unwrap_or(i64::MAX))
}

impl<'a> Timeline<'a> {
    pub fn new(store: &'a Store, project: &str) -> Self {
        let unread = store.step_files(project).into_iter();
        Self {
            store,
            unread,
            contents: Contents::default(),
            undone: HashMap::new(),
            undone_for: HashSet::new(),
        }
    }

    pub fn older(&mut self) -> Option<Step> {
        let step = self.unread.find_map(|file| self.store.read_step(&file))?;
        self.contents.learn(&step);
        if let Some(undo) = &step.label.undo
            && self.undone_by(&step).is_none()
        {
            for number in &undo.steps {
                match undo.extent {
                    Extent::Whole => {
                        self.undone.entry(*number).or_insert(step.number);
                    }
                    Extent::InReach => {
                        self.undone_for.insert((*number, step.label.caller.clone()));
                    }
                    Extent::Part => {}
                }
            }
        }
        Some(step)
    }

    /// A step that the caller may not see is as good as missing.
    pub fn numbered(&mut self, number: u64, reach: &Reach) -> Result<Step> {
        while let Some(step) = self.older().filter(|step| step.number >= number) {
            if step.number == number && reach.sees(&step) {
                return Ok(step);
            }
        }
        bail!("There is no step {number}, or it is no longer kept.")
    }

    pub fn undone_by(&self, step: &Step) -> Option<u64> {
        self.undone.get(&step.number).copied()
    }

    pub fn is_undone_for(&self, step: &Step, caller: &str) -> bool {
        self.undone_for.contains(&(step.number, caller.to_owned()))
    }

    /// The step's number, time and call.
    pub fn headline(&self, step: &Step, reach: &Reach) -> String {
        let time = UNIX_EPOCH + Duration::from_nanos(step.time().max(0) as u64);
        let time = humantime::format_rfc3339_seconds(time);
        let state = match self.undone_by(step) {
            Some(undo) => format!("  [undone by {undo}]"),
            None if step.is_open() => "  [still running]".to_owned(),
            None => String::new(),
        };
        format!("{}  {time}  {}{state}", step.number, call_of(step, reach))
    }
}

pub fn call_of(step: &Step, reach: &Reach) -> String {
    let label = &step.label;
    if let Some(undo) = &label.undo {
        let numbers: Vec<_> = undo.steps.iter().map(u64::to_string).collect();
        let part = if undo.extent == Extent::Whole { "" } else { "part of " };
        return format!("undo of {part}{}", numbers.join(", "));
    }
    let mut call = label.tool.clone();
    if label.is_background {
        call += " (in the background)";
    }
    if !label.subject.is_empty() && reach.sees_subject(step) {
        let subject = start_of(&label.subject, MOST_SUBJECT_BYTES);
        let cut = if subject.len() < label.subject.len() { "…" } else { "" };
        call += &format!(": {subject}{cut}");
    }
    printable(&call)
}
