//! What commands get of the user's own setup: toolchains and settings, but never credentials.

mod agents;
mod environment;
mod filter;
mod formats;
mod git_config;
mod known_settings;
mod pnpm;
mod private_home;
mod python;
mod real_home;
mod secrets;
mod services;
mod settings;
mod signposts;
mod stand_ins;
mod toolchains;
mod trust;

pub use agents::add_sockets;
pub use environment::{Inherit, inherited_environment};

use super::draft::Draft;
use crate::network::{Services, needs_authority};
use anyhow::Result;
use private_home::PrivateHome;
use std::path::Path;

/// Lets confined commands use the user's toolchains, and fills their private home.
pub fn apply(draft: &mut Draft, private_home: &Path) -> Result<()> {
    toolchains::allow(draft);
    environment::allow_named_files(draft);
    environment::point_caches_at(draft, private_home);
    settings::allow_above_project(draft);
    settings::withhold_from_system(draft);
    let git = git_config::GitConfig::read(draft);
    let knows_user = draft.grants.is_shell() || draft.grants.git_settings;
    if !knows_user && !draft.grants.grantee.is_server {
        return Ok(());
    }

    let home = PrivateHome::open(draft, private_home)?;
    environment::move_into(draft, &home);
    if knows_user {
        git.copy_into(draft, &home);
    } else {
        environment::remove_identity(draft);
    }
    if draft.grants.grantee.is_server {
        signposts::put_up(draft, &home);
    }
    settings::copy_into(draft, &home);
    toolchains::link_downloads(draft, &home);
    python::share_installations(draft, &home);
    pnpm::keep_store_apart(draft, &home);
    Ok(())
}

pub fn find_services(draft: &mut Draft) -> Services {
    services::find(draft).services()
}

/// Gives commands the stand-ins for the user's credentials, and returns where the real ones go.
pub fn prepare_network(draft: &mut Draft) -> Result<Services> {
    let found = services::find(draft);
    let services = found.services();
    stand_ins::set_variables(draft, &found);
    if draft.grants.is_shell() {
        stand_ins::give_to_git(draft)?;
    }
    if needs_authority(draft.grants, &services) {
        trust::add_authority(draft, &found, &services)?;
    }
    Ok(services)
}
