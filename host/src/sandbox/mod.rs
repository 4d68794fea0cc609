//! Running commands inside their grants. This decides what a command may reach; `platform` has the
//! kernel enforce it.

mod child;
mod denied;
mod draft;
mod explain;
mod known_versions;
mod limits;
mod plan;
mod scratch;
mod server_temp;
mod steps;
mod user_setup;
mod watched;

pub use child::{Child, Signals};
pub use explain::Witness;
pub use rustix::process::Signal;
pub use server_temp::remove as remove_temp_folder;
pub use steps::{Steps, complete_background_steps, end_background_steps};

use crate::blocking::blocking;
use crate::config::Locations;
use crate::environment::variable;
use crate::grants::Grants;
use crate::journal::Recording;
use crate::network::{CommandNetwork, LatestGrants, Services};
use crate::paths;
use crate::policy::Policy;
use crate::policy::wire::Launch;
use anyhow::{Context, Result, bail};
use child::Pool;
use denied::find_denied;
use draft::Draft;
use plan::{Plan, Purpose};
use rustix::fd::OwnedFd;
use rustix::process::{Resource, Rlimit};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use watched::Watched;

/// The kernel's limit on one argument or variable, less room for a variable's name.
const MOST_ARGUMENT_BYTES: usize = 128 * 1024 - 32;

/// Holds the text that the shell is to run. Among the shell's arguments, `pgrep -f` would find it.
pub const COMMAND_VARIABLE: &str = "MCP_COMMAND";

static INHERITED_OPEN_FILES: OnceLock<Option<u64>> = OnceLock::new();

pub struct Job {
    /// The id of its caller, whose other commands may reach its servers.
    pub caller: String,
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    /// By default, the private temp folder.
    pub directory: Option<PathBuf>,
    /// The device that its stdio is, if that is a terminal.
    pub terminal: Option<PathBuf>,
    /// The step of the history that its changes belong to at first.
    pub recording: Option<Arc<Recording>>,
}

pub struct Sandbox {
    grants: Arc<Grants>,
    latest: LatestGrants,
    locations: Locations,
    /// For a plugin's own requests.
    services: tokio::sync::Mutex<Option<(Arc<Services>, Watched)>>,
    /// For read-write and for read-only calls.
    plans: [tokio::sync::Mutex<Option<Arc<Plan>>>; 2],
}

impl Sandbox {
    pub fn new(grants: Arc<Grants>, at: &Locations) -> Self {
        let (latest, locations) = (LatestGrants::new(grants.clone()), at.clone());
        Self { grants, latest, locations, services: Default::default(), plans: Default::default() }
    }

    /// From now on, these grants also bind the connections of this sandbox's running commands.
    pub fn successor(&self, grants: Arc<Grants>) -> Self {
        self.latest.set(grants.clone());
        Self { latest: self.latest.clone(), ..Self::new(grants, &self.locations) }
    }

    /// The user's mirrors, which a plugin with `registries` reaches too.
    pub async fn services(&self) -> Arc<Services> {
        let mut slot = self.services.lock().await;
        if let Some((services, _)) = slot.as_ref().filter(|(_, watched)| watched.is_current()) {
            return services.clone();
        }
        let grants = self.grants.clone();
        let find = move || {
            let mut draft = Draft::new(&grants, Policy::default());
            (Arc::new(user_setup::find_services(&mut draft)), Watched::new(draft.watched))
        };
        slot.insert(blocking(find).await).0.clone()
    }

    pub fn grants(&self) -> &Arc<Grants> {
        &self.grants
    }

    /// The kernel's rules hold files, not names, so a plan is made anew when one is replaced.
    async fn plan(&self, read_only: bool) -> Result<Arc<Plan>> {
        let denied = if self.grants.deny.is_empty() || self.grants.is_unconfined() {
            Vec::new()
        } else {
            let grants = self.grants.clone();
            blocking(move || find_denied(&grants)).await
        };
        let mut slot = self.plans[usize::from(read_only)].lock().await;
        if let Some(plan) = slot.as_ref().filter(|plan| plan.is_current(&denied)) {
            return Ok(plan.clone());
        }
        let purpose = if read_only { Purpose::ReadOnly } else { Purpose::ReadWrite };
        Ok(slot.insert(self.new_plan(denied, purpose).await?).clone())
    }

    async fn new_plan(&self, denied: Vec<PathBuf>, purpose: Purpose) -> Result<Arc<Plan>> {
        let (grants, latest, at) =
            (self.grants.clone(), self.latest.clone(), self.locations.clone());
        blocking(move || Plan::new(&grants, latest, &at, denied, purpose)).await.map(Arc::new)
    }

    /// Gets a helper ready, so that the first command need not wait for one.
    pub async fn warm_up(&self) {
        if let Ok(plan) = self.plan(false).await {
            plan.pool.clone().fill().await;
        }
    }

    pub async fn temp_folder(&self, read_only: bool) -> Result<PathBuf> {
        Ok(self.plan(read_only).await?.pool.policy.temp.clone())
    }

    pub async fn spawn(&self, job: Job, stdio: [OwnedFd; 3], read_only: bool) -> Result<Child> {
        self.start(&*self.plan(read_only).await?, job, stdio).await
    }

    /// For a command that the user has confirmed. Nothing of it is kept for the next.
    pub async fn spawn_unconfined(&self, job: Job, stdio: [OwnedFd; 3]) -> Result<Child> {
        self.start(&*self.new_plan(Vec::new(), Purpose::Unconfined).await?, job, stdio).await
    }

    async fn start(&self, plan: &Plan, job: Job, stdio: [OwnedFd; 3]) -> Result<Child> {
        let values = job.environment.iter().map(|(_, value)| value);
        if let Some(bad) = job
            .arguments
            .iter()
            .chain(values)
            .find(|text| text.len() > MOST_ARGUMENT_BYTES || text.contains('\0'))
        {
            let problem = if bad.contains('\0') {
                "holds a NUL"
            } else {
                "is over the kernel's 128 KiB; pass it on stdin"
            };
            bail!("a command, argument or variable {problem}");
        }
        if let Some((name, _)) =
            job.environment.iter().find(|(name, _)| name.is_empty() || name.contains(['=', '\0']))
        {
            bail!("env: {name:?} is not a variable's name");
        }
        let launch = Launch {
            program: job.program,
            arguments: job.arguments,
            environment: plan.environment.clone().into_iter().chain(job.environment).collect(),
            directory: job.directory.unwrap_or_else(|| plan.pool.policy.temp.clone()),
            has_terminal: job.terminal.is_some(),
        };
        // A terminal needs a rule of its own, for programs that open it by name.
        let own_pool = job.terminal.map(|terminal| {
            let mut policy = Policy::clone(&plan.pool.policy);
            policy.devices.push(terminal.clone());
            policy.terminal = Some(terminal);
            Pool::new(policy)
        });
        let network =
            |helper| CommandNetwork::start(plan.surroundings.clone(), &job.caller, helper);
        let pool = own_pool.as_ref().unwrap_or(&plan.pool);
        pool.spawn(&launch, stdio, &self.grants, job.recording, network).await
    }
}

/// On the server's PATH, leaving out folders that the plugin itself could put a program in.
pub fn find_program(name: &str, grants: &Grants) -> Result<PathBuf> {
    if name.contains('/') {
        return Ok(name.into());
    }
    let is_plugin_writable = |folder: &Path| {
        grants.writable().any(|grant| grant.parent().is_some() && paths::is_within(folder, grant))
    };
    let folders = search_path().into_iter().filter(|folder| !is_plugin_writable(folder));
    let is_program = |path: &PathBuf| {
        rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok() && path.is_file()
    };
    folders
        .map(|folder| folder.join(name))
        .find(is_program)
        .with_context(|| format!("{name} is not installed, or not on the server's PATH"))
}

fn search_path() -> Vec<PathBuf> {
    let path = variable("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".to_owned());
    std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect()
}

fn inherited_open_files() -> Option<u64> {
    INHERITED_OPEN_FILES.get().copied().flatten()
}

/// The server needs many descriptors. Commands get the old limit back, since some break on more.
pub fn raise_open_file_limit() {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    INHERITED_OPEN_FILES.get_or_init(|| limit.current);
    let _ =
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
