//! `undo`.

use super::history::{print, users_reach};
use crate::auth::Caller;
use crate::call::next_call_id;
use crate::config::Config;
use crate::history::{Choice, History, Request};
use crate::policy::step::Label;
use anyhow::Result;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Options {
    /// The step's number; by default the latest that is neither undone nor an undo
    #[arg(conflicts_with = "since")]
    step: Option<u64>,
    /// Undo all the steps within this time, such as 20m, as one
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also overwrite what has changed since; this too can be undone
    #[arg(long)]
    force: bool,
}

impl Options {
    pub fn run(&self, config: &Config) -> Result<()> {
        let choice = self.step.map(Choice::Numbered).or(self.since.map(Choice::Since));
        let caller = Caller::local().id.clone();
        let request = Request {
            choice: choice.unwrap_or(Choice::Latest),
            paths: Vec::new(),
            force: self.force,
            dry_run: self.dry_run,
            label: Label {
                key: next_call_id(),
                caller,
                tool: "undo".to_owned(),
                ..Label::default()
            },
        };
        print(&History::open(config)?.undo(&users_reach(config), &request)?)
    }
}
