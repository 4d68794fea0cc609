//! A project's steps: listing them, showing them and undoing them. `journal` records them.

mod diff;
mod reach;
mod settler;
mod summary;
mod timeline;
mod tools;
mod undo;

pub use reach::Reach;
pub use settler::Settler;
pub use tools::{HistoryTools, MANIFEST};
pub use undo::{Choice, Request};

use crate::config::Config;
use crate::environment::xdg_folder;
use crate::journal::{Depth, Store};
use crate::paths;
use crate::policy::step::{Assignment, Bounds, Label};
use crate::project::folder_name;
use crate::repository::repository_top;
use crate::text::printable;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use timeline::Timeline;

/// One project's history.
#[derive(Clone)]
pub struct History {
    store: Arc<Store>,
    bounds: Bounds,
    /// The name of its folder. Each worktree has a history of its own.
    project: String,
    /// Paths are shown from here.
    start: Option<PathBuf>,
    caches: PathBuf,
    users_excludes: PathBuf,
}

/// Which steps to list.
#[derive(Default)]
pub struct Filter {
    pub path: Option<PathBuf>,
    pub since: Option<Duration>,
    pub limit: Option<usize>,
}

impl History {
    pub fn new(config: &Config, store: Arc<Store>) -> Self {
        let (at, project) = (&config.locations, config.project.as_deref());
        let settings = xdg_folder("XDG_CONFIG_HOME", &at.home.join(".config"));
        let real = |path: PathBuf| paths::resolve(&path, true).map_or(path, |found| found.real);
        Self {
            store,
            bounds: config.file.history.bounds(),
            project: folder_name(project.map(|project| project.root.as_path())),
            start: project.map(|project| project.start.clone()),
            caches: real(at.cache.clone()),
            users_excludes: real(settings.join("git/ignore")),
        }
    }

    /// For the command line. The step to undo may have deleted the `.git` that marked the project.
    pub fn open(config: &Config) -> Result<Self> {
        let store = Store::new(&config.locations.state, crate::platform::has_writer)?;
        let mut history = Self::new(config, Arc::new(store));
        let root = config.project.as_ref().map(|project| project.root.as_path());
        if let Some(root) = root.filter(|root| repository_top(root).is_none()) {
            history.timeline()?;
            let mut projects = root.ancestors().map(|folder| folder_name(Some(folder)));
            let nearest = projects.find(|project| !history.store.step_files(project).is_empty());
            history.project = nearest.unwrap_or(history.project);
        }
        Ok(history)
    }

    fn assignment(&self, label: Label, roots: Vec<PathBuf>) -> Assignment {
        Assignment {
            label: Label { project: self.project.clone(), ..label },
            bounds: self.bounds,
            roots,
            caches: self.caches.clone(),
            users_excludes: self.users_excludes.clone(),
        }
    }

    /// The steps as they are now, those of other servers included.
    fn timeline(&self) -> Result<Timeline<'_>> {
        match self.store.settle(Depth::Everything, self.bounds) {
            // The steps that were stored before the disk filled up are still good.
            Err(error) if error.kind() == std::io::ErrorKind::StorageFull => {}
            settled => settled.context("cannot read the history")?,
        }
        Ok(Timeline::new(&self.store, &self.project))
    }

    /// The newest step first.
    pub fn list(&self, reach: &Reach, filter: &Filter) -> Result<String> {
        let mut timeline = self.timeline()?;
        let earliest = filter.since.map_or(i64::MIN, timeline::time_ago);
        let mut lines = Vec::new();
        while let Some(step) = timeline.older() {
            let changes = reach.visible(&step, filter.path.as_slice());
            let is_shown = !changes.is_empty() || filter.path.is_none() && reach.sees_empty(&step);
            if !is_shown || step.time() < earliest {
                continue;
            }
            if Some(lines.len()) == filter.limit {
                lines.push("[There are older steps. Raise limit to see them.]\n".to_owned());
                break;
            }
            let files = self.summary(&step, &changes, &timeline.contents);
            lines.push(format!("{}\n    {files}\n", timeline.headline(&step, reach)));
        }
        Ok(if lines.is_empty() { "No steps.\n".to_owned() } else { lines.concat() })
    }

    /// A path as the tools would take it.
    fn shown(&self, real: &Path) -> String {
        let relative = self.start.as_ref().and_then(|start| real.strip_prefix(start).ok());
        match relative {
            Some(relative) if relative.as_os_str().is_empty() => ".".to_owned(),
            _ => printable(&relative.unwrap_or(real).to_string_lossy()),
        }
    }
}
