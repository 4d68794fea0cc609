//! `listChanges` and `undo`, and the step that each other call gets.

use super::reach::{is_general, roots};
use super::{Choice, Filter, History, Reach, Request, Settler};
use crate::auth::Caller;
use crate::blocking::blocking;
use crate::call::{Call, STATELESS};
use crate::config::{Config, SandboxMode};
use crate::family::{Answer, Family, Manifest, Reply, Stop};
use crate::grants::Grants;
use crate::journal::{Recorders, Recording};
use crate::paths;
use crate::policy::step::Label;
use crate::sandbox::complete_background_steps;
use rmcp::model::JsonObject;
use serde::Deserialize;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

const NAME: &str = "history";
const DEFAULT_LIMIT: usize = 20;

pub static MANIFEST: LazyLock<Manifest> = LazyLock::new(|| {
    serde_json::from_str(include_str!("tools.json")).expect("tools.json is a manifest")
});

/// It has no grants of its own. A caller reaches through it what the other families let it reach.
pub struct HistoryTools {
    history: History,
    recorders: Arc<Recorders>,
    /// Of the families that have folders.
    families: Vec<Arc<Grants>>,
    /// Those by which paths are read, and turns are taken.
    grants: Arc<Grants>,
    is_one_of_several_hosts: bool,
}

/// The arguments of both tools.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    step: Option<u64>,
    path: Option<String>,
    limit: Option<usize>,
    paths: Vec<String>,
    force: bool,
}

impl HistoryTools {
    /// None if the history is turned off, or there is no family that could have one.
    pub fn new(config: &Config, settler: &Settler, families: &[Arc<dyn Family>]) -> Option<Self> {
        *settler.bounds.lock() = config.file.history.bounds();
        if !config.file.history.enabled {
            return None;
        }
        let mut families: Vec<_> = families.iter().map(|family| family.grants().clone()).collect();
        families.retain(|grants| !grants.folders.is_empty());
        let grants =
            families.iter().find(|grants| is_general(grants)).or(families.first())?.clone();
        let recorders = settler.recorders.clone();
        Some(Self {
            history: History::new(config, recorders.store.clone()),
            recorders,
            families,
            grants,
            is_one_of_several_hosts: config.is_one_of_several_hosts(),
        })
    }

    /// The step of a call that may change files.
    pub fn begin(
        &self,
        call: &Call,
        family: &dyn Family,
        tool: &str,
        read_only: bool,
        subject: Option<&str>,
    ) -> Option<Arc<Recording>> {
        if read_only {
            return None;
        }
        let roots: Vec<_> = roots(family.grants()).collect();
        if roots.is_empty() {
            return None;
        }
        let families = vec![family.name().to_owned()];
        let label = Label {
            families,
            tool: tool.to_owned(),
            subject: subject.unwrap_or_default().to_owned(),
            ..label_of(call)
        };
        Some(Recording::new(self.recorders.clone(), self.history.assignment(label, roots)))
    }

    /// What a call's reply must say of what cannot be undone.
    pub fn note(&self, call: &Call) -> Option<String> {
        if call.trail.lock().unconfined {
            return Some("\n[It ran outside the sandbox, so undo does not cover it.]".to_owned());
        }
        let mut losses =
            call.recording.as_ref().map(|recording| recording.take_losses()).unwrap_or_default();
        losses.merge(self.recorders.take_untold(&call.client.caller.id, &call.client.session));
        (!losses.is_empty()).then(|| format!("\n[{losses}]"))
    }

    fn locate(&self, given: &str) -> Result<PathBuf, Stop> {
        let found = paths::resolve(&self.grants.expand(given)?, false);
        Ok(found.map_err(|error| Stop::BadArguments(format!("{given:.200}: {error}")))?.real)
    }

    /// Without the gate, the steps are only part of what has happened.
    fn warning(&self) -> &'static str {
        let is_ungated = |grants: &Arc<Grants>| match grants.commands.sandbox {
            SandboxMode::Full => false,
            SandboxMode::Basic => grants.is_shell() || !grants.programs.is_empty(),
            SandboxMode::Off => grants.is_shell(),
        };
        if self.families.iter().any(is_ungated) {
            "[What commands change is not recorded, since sandbox is lowered in [shell].]\n"
        } else {
            ""
        }
    }

    async fn run(&self, name: &str, arguments: Arguments, call: &Call) -> Result<Reply, Stop> {
        let Arguments { step, path, limit, paths, force } = arguments;
        // Each host numbers its own steps, and only a session stays with one host.
        let may_have_moved = self.is_one_of_several_hosts && *call.client.session == *STATELESS;
        if may_have_moved && (name == "undo" || step.is_some()) {
            return Ok(Reply::error(
                "Each host has its own history, and this request may have reached another host than the step did. \
                 Use a session, or run `combined-mcp history` and `undo` on that host.",
            ));
        }
        let (history, reach) =
            (self.history.clone(), Reach::of_caller(&call.client.caller, &self.families));
        let path = path.map(|path| self.locate(&path)).transpose()?;
        let paths = paths.iter().map(|path| self.locate(path)).collect::<Result<_, _>>()?;
        complete_background_steps().await;
        let text = match (name, step) {
            ("undo", _) => {
                let choice = step.map_or(Choice::LatestOfSession, Choice::Numbered);
                let request =
                    Request { choice, paths, force, dry_run: false, label: label_of(call) };
                // A cancelled undo goes on to its end, and must keep its turn until then.
                let turn = call.turn.lock().take();
                blocking(move || {
                    let _turn = turn;
                    history.undo(&reach, &request)
                })
                .await
            }
            (_, Some(step)) => blocking(move || history.diff(&reach, step, path)).await,
            (_, None) => {
                let filter = Filter { path, since: None, limit: limit.or(Some(DEFAULT_LIMIT)) };
                blocking(move || history.list(&reach, &filter)).await
            }
        };
        Ok(match text {
            Ok(text) => Reply::text(text + self.warning()),
            Err(error) => Reply::error(format!("{error:#}\n{}", self.warning()).trim_end()),
        })
    }
}

fn label_of(call: &Call) -> Label {
    Label {
        key: call.id.clone(),
        session: call.client.session.to_string(),
        caller: call.client.caller.id.clone(),
        tool: call.target.clone(),
        ..Label::default()
    }
}

impl Family for HistoryTools {
    fn name(&self) -> &str {
        NAME
    }

    fn grants(&self) -> &Arc<Grants> {
        &self.grants
    }

    fn digest(&self) -> Option<&str> {
        None
    }

    fn manifest(&self) -> &Manifest {
        &MANIFEST
    }

    fn missing_scope(&self, caller: &Caller, read_only: bool) -> Option<String> {
        if Reach::of_caller(caller, &self.families).is_of_use(read_only) {
            return None;
        }
        let name = &self.grants.grantee.family;
        caller.missing_scope(name, read_only).or_else(|| Some(name.clone()))
    }

    fn call_tool<'a>(
        &'a self,
        name: &'a str,
        arguments: &'a JsonObject,
        call: &'a Arc<Call>,
    ) -> Answer<'a, Reply> {
        Box::pin(async move {
            let arguments = Arguments::deserialize(arguments);
            self.run(name, arguments.map_err(|error| Stop::BadArguments(error.to_string()))?, call)
                .await
        })
    }
}
