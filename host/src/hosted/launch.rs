//! Starting a server's command in its sandbox, as far as its first listing.

use super::Hosting;
use super::connection::Connection;
use super::fault::Fault;
use super::install::Package;
use super::listing::Listing;
use super::process::Process;
use super::program::explain_start;
use super::routes::Routes;
use super::settings::Settings;
use super::subscriptions::Subscribed;
use crate::auth::Caller;
use crate::blocking::blocking;
use crate::grants::{Access, Grants};
use crate::journal::Recording;
use crate::sandbox::{Job, Sandbox, find_program};
use anyhow::{Context, Result, ensure};
use rmcp::service::ServiceError;
use serde_json::json;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const INSTALL_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(60);
/// A short `timeout` is meant for calls, and an interpreter takes its time to load.
const LEAST_START_TIMEOUT: Duration = Duration::from_secs(10);
/// For a server that is still adding tools as it is asked.
const MOST_FIRST_LISTINGS: usize = 3;

pub struct Launch<'a> {
    pub hosting: &'a Hosting,
    pub settings: &'a Settings,
    pub grants: &'a Arc<Grants>,
    pub caller: &'a Arc<Caller>,
    pub read_only: bool,
    /// Of the call that needs it. What it changes as it starts is that call's step.
    pub recording: Option<Arc<Recording>>,
}

pub struct Started {
    pub connection: Connection,
    pub listing: Listing,
    pub subscribed: Subscribed,
    /// Tells of changes since `listing`.
    pub lists_changed: tokio::sync::watch::Receiver<()>,
}

impl Launch<'_> {
    pub async fn start(&self) -> Result<Started, Fault> {
        let Some(package) = self.settings.package.as_ref().filter(|one| !one.is_installed()) else {
            return self.start_installed().await;
        };
        let cannot_install =
            |error| self.cannot_start(anyhow::Error::new(error).context("installing"));
        let _lock = package.lock().await.map_err(cannot_install)?;
        if package.is_installed() {
            return self.start_installed().await;
        }
        let to_clear = package.clone();
        blocking(move || to_clear.clear()).await.map_err(cannot_install)?;
        tracing::info!("installing the server {}", self.settings.name);
        // Many servers exit there for lack of their files or token, which says nothing of the
        // installation. Only the real start can tell.
        let failure = self.install(package).await.err();
        if failure.is_none() {
            package.mark_installed();
        }
        match (self.start_installed().await, failure) {
            (Ok(started), _) => {
                package.mark_installed();
                Ok(started)
            }
            (Err(fault), Some(failure)) if Package::is_missing_in(&fault.printed) => Err(Fault {
                what: format!("could not be installed: it {}", failure.what),
                ..failure
            }),
            (Err(fault), _) => Err(fault),
        }
    }

    async fn install(&self, package: &Package) -> Result<(), Fault> {
        let mut job = self.job(package.folder.clone(), false).map_err(|e| self.cannot_start(e))?;
        let variables = self.grants.env.iter();
        job.environment
            .extend(variables.filter(|(name, _)| Package::is_installers_variable(name)).cloned());
        let grants = Arc::new(self.grants.for_installing(package.folder.clone()));
        let (process, connecting) = self.spawn(grants, job, false).await?;
        let connected = tokio::time::timeout(INSTALL_TIMEOUT, connecting).await;
        let result = match connected {
            Ok(connection) => connection.map(drop),
            Err(_) => Err(too_slow(&process, INSTALL_TIMEOUT)),
        };
        process.death(0).await;
        result
    }

    async fn start_installed(&self) -> Result<Started, Fault> {
        let job = self.directory().and_then(|directory| self.job(directory, true));
        let job = job.map_err(|error| self.cannot_start(error))?;
        let (process, connecting) = self.spawn(self.grants.clone(), job, self.read_only).await?;
        let limit = self.settings.timeout.unwrap_or(DEFAULT_START_TIMEOUT).max(LEAST_START_TIMEOUT);
        let starting = async { first_listing(connecting.await?).await };
        let started = tokio::time::timeout(limit, starting).await;
        let started = started.unwrap_or_else(|_| Err(too_slow(&process, limit)));
        // What it tried as it started and did without is no news to its first call.
        process.witness.forget_refusals();
        started.map_err(|mut fault| {
            if fault.denials.is_empty() {
                fault.denials.extend(explain_start(
                    &self.settings.command,
                    self.grants,
                    &fault.printed,
                ));
            }
            fault
        })
    }

    async fn spawn(
        &self,
        grants: Arc<Grants>,
        job: Job,
        read_only: bool,
    ) -> Result<(Arc<Process>, impl Future<Output = Result<Connection, Fault>> + use<>), Fault>
    {
        let sandbox = Sandbox::new(grants, &self.hosting.locations);
        let started = Process::start(self.hosting, sandbox, job, read_only).await;
        let (process, messages) = started.map_err(|error| self.cannot_start(error))?;
        let routes =
            Routes::new(&self.settings.name, &self.caller.id, self.hosting.changes.clone());
        Ok((process.clone(), Connection::open(process, messages, routes)))
    }

    fn directory(&self) -> Result<PathBuf> {
        let Some(cwd) = &self.settings.cwd else {
            let granted = self.grants.working_directory.clone().filter(|folder| folder.is_dir());
            return Ok(granted.unwrap_or_else(|| self.settings.files.home.clone()));
        };
        let real = cwd.canonicalize().with_context(|| format!("cwd {}", cwd.display()))?;
        ensure!(self.grants.folder_of(&real).is_some(), self.grants.outside(&real, Access::Read));
        Ok(real)
    }

    fn job(&self, directory: PathBuf, is_offline: bool) -> Result<Job> {
        let Settings { command, package, .. } = self.settings;
        let program = find_program(&command[0], self.grants)?;
        ensure!(program.exists(), "there is no {}", program.display());
        let mut arguments = package.as_ref().map(Package::first_arguments).unwrap_or_default();
        arguments.extend_from_slice(&command[1..]);
        Ok(Job {
            caller: self.caller.id.clone(),
            program,
            arguments,
            environment: package.iter().flat_map(|one| one.environment(is_offline)).collect(),
            directory: Some(directory),
            terminal: None,
            recording: self.recording.clone(),
        })
    }

    fn cannot_start(&self, error: anyhow::Error) -> Fault {
        Fault::cannot_start(&self.settings.name, error)
    }
}

fn too_slow(process: &Process, limit: Duration) -> Fault {
    let what = format!("did not start within {}", humantime::format_duration(limit));
    Fault { is_timeout: true, ..process.fault(&what, 0) }
}

async fn first_listing(connection: Connection) -> Result<Started, Fault> {
    if connection.capabilities.logging.is_some() && !connection.is_stateless {
        // Each session has a level of its own, so the choice is made on our side.
        let _ = connection.request("logging/setLevel", json!({"level": "debug"})).await;
    }
    let mut subscribed = Subscribed::default();
    subscribed.update(&connection, Default::default()).await;
    let mut lists_changed = connection.routes.lists_changed.subscribe();
    let mut listing = Listing::fetch(&connection).await;
    for _ in 1..MOST_FIRST_LISTINGS {
        if lists_changed.borrow_and_update().has_changed() {
            listing = Listing::fetch(&connection).await;
        }
    }
    match listing {
        Ok(listing) => Ok(Started { connection, listing, subscribed, lists_changed }),
        Err(ServiceError::McpError(error)) => {
            let what = format!("could not list its tools: {:.500}", error.message);
            Err(connection.process.fault(&what, 0))
        }
        Err(_) => Err(connection.process.death(0).await),
    }
}
