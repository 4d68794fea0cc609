//! From grants to everything that a command may reach, and the environment that it starts with.

use super::child::Pool;
use super::draft::Draft;
use super::user_setup::Inherit;
use super::watched::Watched;
use super::{known_versions, scratch, server_temp, user_setup};
use crate::config::{Locations, SHELL, SandboxMode};
use crate::denial::{Denial, Grantee, Reason, Remedy};
use crate::environment::variable;
use crate::grants::Grants;
use crate::guard::Survey;
use crate::network::{LatestGrants, Services, Surroundings, needs_authority};
use crate::paths::is_within;
use crate::platform::{SYSTEM_FOLDERS, sandbox_level, support};
use crate::policy::{Policy, TMP};
use crate::private_files::create_private_folder;
use crate::project::folder_name;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    ReadWrite,
    ReadOnly,
    /// The user has confirmed one command outside the sandbox.
    Unconfined,
}

pub struct Plan {
    pub pool: Arc<Pool>,
    pub environment: BTreeMap<String, String>,
    pub surroundings: Arc<Surroundings>,
    denied: Vec<PathBuf>,
    survey: Arc<Survey>,
    watched: Watched,
}

impl Plan {
    pub fn new(
        grants: &Grants,
        latest: LatestGrants,
        at: &Locations,
        denied: Vec<PathBuf>,
        purpose: Purpose,
    ) -> Result<Self> {
        let inherit = match purpose {
            Purpose::Unconfined => Inherit::Everything,
            _ if grants.is_unconfined() => Inherit::AlsoProxyLogins,
            _ => Inherit::Harmless,
        };
        let mut draft = Draft::new(grants, base_policy(grants, purpose)?);
        draft.environment = user_setup::inherited_environment(inherit);
        draft.environment.retain(|name, _| !grants.own.variables.contains(name));
        // A read-only call may not change the scratch folder either.
        let temp = match grants.scratch.clone().filter(|_| purpose != Purpose::ReadOnly) {
            Some(folder) => {
                scratch::sweep_once(at.scratch(), grants.commands.scratch_kept_for);
                folder
            }
            None => draft.policy.temp_root.join(grants.temp_name()),
        };
        let temp = draft.add_private_folder(&temp, true)?;
        draft.set("TMPDIR", &temp);
        draft.set("HOME", &grants.home);
        draft.policy.temp = temp;
        let survey = grants.fresh_survey();
        if draft.policy.level > 0 {
            draft.confine(at, &survey, &denied, purpose == Purpose::ReadOnly)?;
        }
        user_setup::add_sockets(&mut draft)?;
        let services = if draft.policy.vets_network() {
            user_setup::prepare_network(&mut draft)?
        } else {
            Services::default()
        };
        let surroundings = Surroundings {
            latest,
            trust_authority: needs_authority(grants, &services),
            services: Arc::new(services),
            state: at.state.clone(),
        };
        draft.finish_tmp();
        draft.environment.extend(grants.env.iter().cloned());
        let Draft { policy, environment, watched, .. } = draft;
        Ok(Self {
            pool: Pool::new(policy),
            environment,
            surroundings: Arc::new(surroundings),
            denied,
            survey,
            watched: Watched::new(watched),
        })
    }

    pub fn is_current(&self, denied: &[PathBuf]) -> bool {
        self.denied == denied && self.survey.is_current() && self.watched.is_current()
    }
}

/// Chooses the strongest sandbox that the kernel has, or refuses if the config asks for more.
fn base_policy(grants: &Grants, purpose: Purpose) -> Result<Policy> {
    let mode = grants.commands.sandbox;
    let is_off = grants.is_unconfined() || purpose == Purpose::Unconfined;
    let level = if is_off { 0 } else { sandbox_level() };
    let gate = level > 0 && support().gate && mode != SandboxMode::Basic;
    let refuse = |reason, lower_mode| {
        let shell = Grantee { family: SHELL.to_owned(), ..grants.grantee.clone() };
        Err(Denial::new(reason, shell.allow("sandbox", &[lower_mode]).map(Remedy::Allow)).into())
    };
    if !is_off && level == 0 && mode != SandboxMode::Off {
        return refuse(Reason::NoLandlock, "false");
    }
    if !is_off && !gate && mode == SandboxMode::Full {
        return refuse(Reason::NoGate, "basic");
    }
    // Only the gate can hold commands to a list.
    let network = grants.network && (gate || !grants.is_server_without_hosts());
    if !is_off && !gate && network && !grants.has_every_public_host() {
        return Err(Denial::new(Reason::HostsNeedGate, grants.allow("hosts", "*")).into());
    }
    Ok(Policy {
        level,
        gate,
        namespaces: level > 0 && support().namespaces,
        network,
        refuses_listening: grants.is_server_without_hosts(),
        diverts_lookups: !grants.has_every_public_host(),
        deny: grants.deny.clone(),
        home: grants.home.clone(),
        temp_root: server_temp::root()?,
        open_files: super::inherited_open_files(),
        memory: grants.commands.memory,
        ..Policy::default()
    })
}

impl Draft<'_> {
    fn confine(
        &mut self,
        at: &Locations,
        survey: &Survey,
        denied: &[PathBuf],
        read_only: bool,
    ) -> Result<()> {
        let grants = self.grants;
        for folder in &grants.folders {
            self.watch_identity(&folder.path);
            if folder.writable && !read_only {
                self.policy.write.push(folder.path.clone());
            } else {
                self.policy.read.push(folder.path.clone());
                self.policy.read_only.push(folder.path.clone());
            }
        }
        self.keep_shortcuts_to_grants();
        self.mask(denied)?;
        self.policy.devices.extend(DEVICES.map(PathBuf::from));
        SYSTEM_FOLDERS.iter().for_each(|folder| self.allow_reading(folder.as_ref()));
        self.allow_resolver();
        if self.policy.gate {
            self.prepare_gate(at, survey, read_only)?;
        }

        if let Some((home, others)) = grants.own_folders.split_first() {
            for folder in others {
                self.add_private_folder(folder, true)?;
            }
            let home = self.add_private_folder(home, true)?;
            return user_setup::apply(self, &home);
        }
        // One for each project, so that none can poison another's caches. Commit hooks have no
        // network, so they share the caches that the shell fills.
        let user = if grants.git_settings { SHELL.to_owned() } else { grants.grantee.table() };
        let project = grants.project.as_ref().map(|project| project.root.as_path());
        let private = at
            .homes()
            .join(format!("{user}-{}", folder_name(project.or(grants.writable().next()))));
        let private = self.add_private_folder(&private, !read_only)?;
        user_setup::apply(self, &private)
    }

    /// The user may know a granted folder by a link to it, such as `~/work -> /data/work`.
    fn keep_shortcuts_to_grants(&mut self) {
        let grants = self.grants;
        let leads_to_grant = |path: &PathBuf| {
            let is_on_its_way = |real: PathBuf| {
                let mut folders = grants.folders.iter().map(|folder| &folder.path);
                folders.any(|folder| is_within(folder, &real) || is_within(&real, folder))
            };
            path.is_symlink() && path.canonicalize().is_ok_and(is_on_its_way)
        };
        let in_home = grants.home.read_dir().into_iter().flatten().flatten();
        let shortcuts = in_home.map(|entry| entry.path()).filter(leads_to_grant);
        let spelled = ["HOME", "PWD"].into_iter().filter_map(variable).map(PathBuf::from);
        for path in shortcuts.chain(spelled).chain(grants.spellings.iter().cloned()) {
            self.keep_links_to(&path);
        }
    }

    fn allow_resolver(&mut self) {
        let link = Path::new("/etc/resolv.conf");
        self.allow_reading(link);
        // A network manager replaces the file in its own folder, and running commands need the new one.
        let Ok(file) = link.canonicalize() else { return };
        if let Some(folder) = file
            .parent()
            .filter(|folder| is_within(folder, "/run".as_ref()) && *folder != Path::new("/run"))
        {
            self.allow_reading(folder);
        }
    }

    fn prepare_gate(&mut self, at: &Locations, survey: &Survey, read_only: bool) -> Result<()> {
        let grants = self.grants;
        self.policy.guard = grants.guard_for_commands(survey);
        self.policy.shared_lock = at.state.clone();
        self.policy.trusted_versions = self.policy.temp_root.join("trusted-versions");
        for folder in [&self.policy.shared_lock, &self.policy.trusted_versions] {
            create_private_folder(folder)
                .with_context(|| format!("cannot make {}", folder.display()))?;
        }
        if !read_only {
            let Policy { guard, trusted_versions, .. } = &self.policy;
            known_versions::record_once(grants, guard.workspaces(), trusted_versions);
        }
        Ok(())
    }

    /// Once all that is allowed is known, so is whether `/tmp` can be the private one.
    fn finish_tmp(&mut self) {
        if !self.policy.replaces(TMP.as_ref()) {
            return;
        }
        // A short name, since the path of a Unix socket may have only 108 bytes.
        self.set("TMPDIR", TMP.as_ref());
        // Removing a mount point from outside would take its mount from the waiting helpers.
        for real in self.policy.real_in_tmp() {
            let point = self.policy.temp.join(real.file_name().unwrap_or_default());
            if point.is_symlink() || point.exists() && point.is_dir() != real.is_dir() {
                let _ =
                    std::fs::rename(&point, point.with_added_extension(crate::random::short_id()));
            }
            if real.is_dir() && (std::fs::create_dir(&point).is_ok() || point.is_dir()) {
                self.watch_identity(&point);
            }
        }
    }

    fn mask(&mut self, denied: &[PathBuf]) -> Result<()> {
        let (grants, own) = (self.grants, &self.grants.own);
        let is_writable = |path: &Path| grants.writable().any(|folder| is_within(path, folder));
        for hidden in &own.hidden {
            let path = &hidden.path;
            let holds_grant = grants.folders.iter().any(|folder| is_within(&folder.path, path));
            if grants.folder_of(path).is_none() && !holds_grant {
                continue;
            }
            // Only what exists can be masked, and what does not exist could be made.
            if hidden.is_folder {
                let _ = create_private_folder(path);
            }
            if !path.exists() && is_writable(path) {
                return Err(Denial::from(Reason::OwnFileCouldBeCreated(path.clone())).into());
            }
            self.watch_identity(path);
            self.policy.masks.extend(path.exists().then(|| path.clone()));
        }
        for path in denied {
            self.watch_identity(path);
            self.policy.masks.push(path.clone());
        }
        if let Some(first) = self.policy.masks.first().filter(|_| !self.policy.namespaces) {
            return Err(Denial::from(Reason::CannotMask(first.clone())).into());
        }

        let Policy { masks, read_only, pins, .. } = &mut self.policy;
        let must_stay =
            masks.iter().filter(|mask| !grants.deny.matches_anywhere(mask)).chain(&*read_only);
        let leading = must_stay
            .filter_map(|path| path.parent())
            .chain(own.links.iter().map(PathBuf::as_path));
        let movable =
            leading.flat_map(Path::ancestors).filter(|path| path.parent().is_some_and(is_writable));
        *pins = movable.map(Path::to_owned).collect();
        pins.sort();
        pins.dedup();
        Ok(())
    }
}
