//! `memory export`, `import`, `projects` and `move`.

mod export;
mod file;
mod import;

use super::say;
use crate::config::Config;
use crate::project::Project;
use crate::repository::repository_top;
use crate::store::{Database, ProjectId, Space, View};
use crate::text::counted;
use anyhow::{Context, Result, bail};
use std::io::Write;
use std::path::{Path, PathBuf};

const PLUGIN: &str = "memory";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store every key of a memory.json, which is one JSON object, or none of them
    Import {
        file: PathBuf,
        /// Replace stored values that differ
        #[arg(long)]
        overwrite: bool,
        #[command(flatten)]
        keys: Keys,
    },
    /// Write what this project sees as one JSON object, to stdout if no file is given
    Export {
        file: Option<PathBuf>,
        /// Replace a file that has keys which the export lacks
        #[arg(long)]
        overwrite: bool,
        #[command(flatten)]
        keys: Keys,
    },
    /// List the projects that have keys
    Projects,
    /// Give one project's keys to another, as after moving its folder
    Move {
        /// A project's folder, which need not exist any more, or name:NAME
        #[arg(long, value_name = "PROJECT")]
        from: PathBuf,
        /// By default, this project
        #[arg(long, value_name = "PROJECT")]
        to: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Keys {
    /// The shared keys alone
    #[arg(long)]
    shared: bool,
    /// One project's own keys alone. Give its folder, or name:NAME
    #[arg(long, value_name = "PROJECT")]
    project: Option<PathBuf>,
    /// The keys of every project and every plugin, in a form that keeps them apart
    #[arg(long)]
    all: bool,
}

/// Which keys of a view a command is about.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// The project's own, and the shared ones that they do not hide.
    Visible,
    Own,
    All,
}

struct Memory<'a> {
    config: &'a Config,
    database: Database,
}

impl Command {
    pub fn run(self, config: &Config) -> Result<()> {
        let memory = Memory { config, database: Database::new(config) };
        match self {
            Self::Import { file, overwrite, keys } => memory
                .import(&keys, &file, overwrite)
                .with_context(|| format!("nothing was imported from {}", file.display())),
            Self::Export { file, overwrite, keys } => {
                let export = memory.export(&keys)?;
                match file {
                    Some(file) => export.save(&config.locations.current.join(file), overwrite),
                    None => Ok(std::io::stdout().write_all(export.to_json()?.as_bytes())?),
                }
            }
            Self::Projects => memory.list_projects(),
            Self::Move { from, to } => memory.move_keys(&from, to.as_deref()),
        }
    }
}

impl Memory<'_> {
    fn this_view(&self) -> View {
        View::new(PLUGIN, self.config.project.as_deref())
    }

    fn select(&self, keys: &Keys) -> Result<(View, Reach)> {
        Ok(match &keys.project {
            Some(project) => (self.view_of(project)?, Reach::Own),
            None if keys.shared => (View::of(PLUGIN, None), Reach::Own),
            None if keys.all => (self.this_view(), Reach::All),
            None => (self.this_view(), Reach::Visible),
        })
    }

    /// The project that has keys under exactly what the user wrote.
    fn stored_as(&self, given: &Path) -> Result<Option<ProjectId>> {
        let path = self.config.locations.current.join(given);
        let real = crate::paths::resolve(&path, true).map_or(path, |found| found.real);
        let text = given.to_string_lossy();
        let mut readings = vec![ProjectId::at(&real)];
        readings.extend(ProjectId::parse(&text));
        if !real.is_dir() {
            readings.push(ProjectId::named(&text));
        }
        let counts = self.database.count_keys(&View::of(PLUGIN, None))?;
        let has_keys =
            |id: &ProjectId| counts.iter().any(|(space, _)| space.project().as_ref() == Some(id));
        Ok(readings.into_iter().find(has_keys))
    }

    fn view_of(&self, given: &Path) -> Result<View> {
        let stored = self.stored_as(given)?;
        let folder = self.config.locations.current.join(given).canonicalize();
        if let Some(folder) = folder.ok().filter(|folder| folder.is_dir()) {
            // A folder inside a repository is a project only if a server has been confined to it.
            let top = repository_top(&folder).filter(|_| stored.is_none());
            let mut config = self.config.clone();
            config.enter(Project::at(top.unwrap_or(&folder), &folder));
            return Ok(View::new(PLUGIN, config.project.as_deref()));
        }
        let named = || given.to_str().and_then(ProjectId::parse).filter(ProjectId::is_name);
        match stored.or_else(named) {
            Some(project) => Ok(View::of(PLUGIN, Some(&project))),
            None => bail!(
                "{} is neither a folder nor a project that has keys; `combined-mcp memory projects` lists those",
                given.display()
            ),
        }
    }

    fn list_projects(&self) -> Result<()> {
        let view = self.this_view();
        let counts = self.database.count_keys(&view)?;
        if counts.is_empty() {
            say!("Nothing is stored.")?;
        }
        for (space, count) in counts {
            match space.project() {
                None => say!("{count:>7}  shared")?,
                Some(id) if Some(&space) == view.own.as_ref() => {
                    say!("{count:>7}  {id}  (this project)")?
                }
                Some(id) => say!("{count:>7}  {id}")?,
            }
        }
        Ok(())
    }

    fn move_keys(&self, from: &Path, to: Option<&Path>) -> Result<()> {
        let view = to.map_or_else(|| Ok(self.this_view()), |to| self.view_of(to))?;
        let to = view.project().context("there is no project here; name one with --to")?;
        let from = match self.stored_as(from)? {
            Some(stored) => stored,
            None => self.view_of(from)?.project().context("--from names no project")?,
        };
        if from == to {
            bail!("the keys of {from} are its own already");
        }
        // In `view`, the write would take over a named project's former keys without counting them.
        let moved = self.database.change_many(&View::of(PLUGIN, None), |batch| {
            batch.move_keys(&Space::new(PLUGIN, Some(&from)), &Space::new(PLUGIN, Some(&to)))
        })?;
        if moved.count == 0 {
            bail!("{from} has no keys; `combined-mcp memory projects` lists those that have");
        }
        say!("Moved {} from {from} to {to}.", counted(moved.count, "key"))?;
        for key in moved.renamed {
            say!("One had another value here, and is now {key:?}.")?;
        }
        Ok(())
    }
}
