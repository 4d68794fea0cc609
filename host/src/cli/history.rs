//! `history`.

use crate::config::{Config, SHELL};
use crate::grants::Granter;
use crate::history::{Filter, History, Reach};
use crate::registry::BUILT_IN_NAMES;
use crate::text::printable;
use anyhow::Result;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Options {
    /// Show this step's diff
    #[arg(conflicts_with = "since")]
    step: Option<u64>,
    /// Only the steps within this time, such as 20m or 2d
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
}

impl Options {
    pub fn run(&self, config: &Config) -> Result<()> {
        let (history, reach) = (History::open(config)?, users_reach(config));
        if !config.file.history.enabled {
            tracing::warn!("[history] has enabled = false, so nothing new is recorded");
        }
        print(&match self.step {
            Some(step) => history.diff(&reach, step, None)?,
            None => history.list(&reach, &Filter { since: self.since, ..Filter::default() })?,
        })
    }
}

/// No grant binds the user. They say which files are guarded, and which are caches.
pub fn users_reach(config: &Config) -> Reach {
    let mut granter = Granter::new(config, &[]);
    let configured = config.configured_plugins().map(String::as_str);
    let families = [SHELL].into_iter().chain(BUILT_IN_NAMES).chain(configured);
    Reach::of_user(families.map(|family| Arc::new(granter.grants(family))))
}

/// A tool wrote the files whose lines these are, so they must not steer the terminal.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::BufWriter::new(std::io::stdout().lock());
    for line in text.lines() {
        writeln!(stdout, "{}", line.split('\t').map(printable).collect::<Vec<_>>().join("\t"))?;
    }
    Ok(stdout.flush()?)
}
