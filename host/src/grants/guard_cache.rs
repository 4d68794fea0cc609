//! The guard for one family's grants, surveyed at the first write and again when git's config changes.

use super::Grants;
use crate::guard::{Guard, Survey};
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// So that a call on a whole tree does not look at git's config for each entry.
const FRESH_FOR: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct GuardCache(Mutex<Option<(Instant, Arc<Survey>)>>);

/// It follows from the rest of the grants.
impl PartialEq for GuardCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Grants {
    pub fn survey(&self) -> Arc<Survey> {
        let mut cached = self.guard.0.lock();
        let survey = match &*cached {
            Some((checked, survey)) if checked.elapsed() < FRESH_FOR => return survey.clone(),
            Some((_, survey)) if survey.is_current() => survey.clone(),
            _ => self.fresh_survey(),
        };
        *cached = Some((Instant::now(), survey.clone()));
        survey
    }

    /// The one by which the last change was checked.
    pub fn latest_survey(&self) -> Arc<Survey> {
        let cached = self.guard.0.lock().as_ref().map(|(_, survey)| survey.clone());
        cached.unwrap_or_else(|| self.survey())
    }

    pub fn guard_for_commands(&self, survey: &Survey) -> Guard {
        let opened: Vec<_> =
            self.project.iter().flat_map(|project| project.opened_folders()).collect();
        survey.for_commands(&opened, self.scratch.as_deref().as_slice())
    }

    pub fn fresh_survey(&self) -> Arc<Survey> {
        let writable = self.writable().map(Path::to_owned).collect();
        let project = self.project.as_ref().map(|project| project.root.as_path());
        Arc::new(Survey::new(writable, self.scratch.as_deref(), project, &self.home))
    }
}
