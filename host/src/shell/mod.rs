//! The shell and process tools. They are native because WASI can start no process.

mod background;
mod clean;
mod execute;
mod output;
mod process;
mod table;
mod unconfined;

pub use table::Processes;

use crate::call::Call;
use crate::config::{Config, SHELL};
use crate::family::{Answer, Family, Manifest, Reply, Stop};
use crate::grants::{Access, FileAccess, Grants};
use crate::sandbox::{COMMAND_VARIABLE, Job, Sandbox, find_program};
use rmcp::model::JsonObject;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// After the handshake has been answered.
const WARM_UP_DELAY: Duration = Duration::from_millis(300);

pub static MANIFEST: LazyLock<Manifest> = LazyLock::new(|| {
    serde_json::from_str(include_str!("tools.json")).expect("tools.json is a manifest")
});

pub struct Shell {
    sandbox: Arc<Sandbox>,
    processes: Arc<Processes>,
    pub settings: Settings,
}

/// What `[shell]` says beside its grants.
#[derive(PartialEq)]
pub struct Settings {
    /// By default, bash if there is one.
    program: Option<PathBuf>,
    background_after: Duration,
    is_stdio: bool,
    /// A read-only server runs no command, so it needs no helper.
    warms_up: bool,
}

impl Settings {
    pub fn of(config: &Config) -> Self {
        let table = config.family(SHELL);
        let program = table.value(|table| &table.program);
        let is_bare_name = |program: &PathBuf| program.components().count() == 1;
        Self {
            program: program.and_then(|path| {
                if is_bare_name(&path) { Some(path) } else { config.expand(&path) }
            }),
            background_after: table.value(|table| &table.background_after).unwrap_or(Duration::MAX),
            is_stdio: config.stdio,
            warms_up: !config.file.server.read_only,
        }
    }
}

impl Shell {
    pub fn new(sandbox: Sandbox, processes: Arc<Processes>, settings: Settings) -> Self {
        let sandbox = Arc::new(sandbox);
        if settings.warms_up && sandbox.grants().working_directory.is_some() {
            let unless_replaced = Arc::downgrade(&sandbox);
            tokio::spawn(async move {
                tokio::time::sleep(WARM_UP_DELAY).await;
                if let Some(sandbox) = unless_replaced.upgrade() {
                    sandbox.warm_up().await;
                }
            });
        }
        Self { sandbox, processes, settings }
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    fn program(&self) -> anyhow::Result<PathBuf> {
        let grants = self.sandbox.grants();
        match &self.settings.program {
            Some(program) => find_program(&program.to_string_lossy(), grants),
            None if Path::new("/bin/bash").exists() => Ok("/bin/bash".into()),
            None => Ok(find_program("bash", grants).unwrap_or_else(|_| "/bin/sh".into())),
        }
    }

    fn job(
        &self,
        command: &str,
        cwd: Option<&str>,
        env: BTreeMap<String, String>,
        call: &Call,
    ) -> Result<Job, Stop> {
        if command.trim().is_empty() {
            return Err(Stop::BadArguments("command is empty".to_owned()));
        }
        let grants = self.sandbox.grants();
        let path = grants.expand(cwd.unwrap_or("."))?;
        let files = FileAccess::new(grants.clone(), true);
        let argument = if cwd.is_some() { "cwd: " } else { "The working directory " };
        let directory = match files.locate(&path, Access::Read, true) {
            _ if grants.is_unconfined() => path,
            Ok(real) => real,
            Err(crate::grants::FileError::Denied(denial)) => return Err(denial.into()),
            Err(other) => return Err(Stop::BadArguments(format!("{argument}{other}"))),
        };
        if !directory.is_dir() {
            let problem = format!("{argument}{} is not a folder", directory.display());
            return Err(Stop::BadArguments(problem));
        }
        let script = format!("eval \"unset {COMMAND_VARIABLE}; ${COMMAND_VARIABLE}\"");
        let program = self.program()?;
        // Without this variable, bash looks the user up at every start.
        let shell = ("SHELL".to_owned(), program.to_string_lossy().into_owned());
        let is_configured = self.sandbox.grants().env.iter().any(|(name, _)| *name == shell.0);
        Ok(Job {
            caller: call.client.caller.id.clone(),
            program,
            arguments: vec!["-c".to_owned(), script],
            environment: Some(shell)
                .filter(|_| !is_configured)
                .into_iter()
                .chain(env)
                .chain([(COMMAND_VARIABLE.to_owned(), command.to_owned())])
                .collect(),
            directory: Some(directory),
            terminal: None,
            recording: call.recording.clone(),
        })
    }
}

fn parse<T: DeserializeOwned>(arguments: &JsonObject) -> Result<T, Stop> {
    T::deserialize(arguments).map_err(|error| Stop::BadArguments(error.to_string()))
}

/// The schema has made sure that it is not negative.
fn seconds(given: Option<f64>, default: u64) -> Duration {
    given.map_or(Duration::from_secs(default), |seconds| {
        Duration::from_secs_f64(seconds.clamp(0.0, 1e7))
    })
}

impl Family for Shell {
    fn name(&self) -> &str {
        SHELL
    }

    fn grants(&self) -> &Arc<Grants> {
        self.sandbox.grants()
    }

    fn digest(&self) -> Option<&str> {
        None
    }

    fn manifest(&self) -> &Manifest {
        &MANIFEST
    }

    fn call_tool<'a>(
        &'a self,
        name: &'a str,
        arguments: &'a JsonObject,
        call: &'a Arc<Call>,
    ) -> Answer<'a, Reply> {
        Box::pin(async move {
            match name {
                "executeShell" => self.execute(parse(arguments)?, call).await,
                "startProcess" => self.start(parse(arguments)?, call).await,
                "processStatus" => self.status(parse(arguments)?, call),
                "readProcessOutput" => self.read(parse(arguments)?, call).await,
                "writeProcessInput" => self.write(parse(arguments)?, call).await,
                "stopProcess" => self.stop(parse(arguments)?, call).await,
                _ => unreachable!("the catalog has only the manifest's tools"),
            }
        })
    }
}
