//! The user's credentials, on their way to the hosts that they are for. A command has only stand-ins.

mod authority;
mod cache;
mod logins;
mod mask;
mod netrc;
mod outgoing;
mod secrets;

pub use authority::{authority_certificate, server_config};
pub use cache::Cache;
pub use logins::LOGIN_STAND_IN;
pub use mask::Mask;
pub use netrc::{netrc_login, netrc_path};
pub use outgoing::Outgoing;
pub use secrets::{secret_value, stand_in};

use super::access::{Access, remote_hosts};
use super::command::CommandNetwork;
use super::{Login, Proxy, Services};
use crate::denial::Denial;
use crate::grants::Grants;
use crate::rules::{HostRule, decide_host};
use url::Host;

/// Whether the server may have to end some TLS connection of these commands.
pub fn needs_authority(grants: &Grants, services: &Services) -> bool {
    !grants.secrets.is_empty()
        || !services.logins.is_empty()
        || remote_hosts(grants).next().is_some()
        || services.proxies.iter().any(Proxy::uses_tls)
}

/// Those for which there is a credential.
pub fn hosts(command: &CommandNetwork, access: &Access) -> Vec<HostRule> {
    if !command.surroundings.trust_authority {
        return Vec::new();
    }
    let of_secrets = access.grants.secrets.values().flat_map(|secret| secret.hosts.clone());
    let of_logins = access.services.logins.iter().map(Login::host);
    of_secrets.chain(of_logins).chain(remote_hosts(&access.grants)).collect()
}

pub fn are_for(command: &CommandNetwork, access: &Access, host: &Host, port: u16) -> bool {
    decide_host(&hosts(command, access), host, port).is_ok()
}

/// Swaps the secrets in, and adds a registry's login. Returns why a login was left out, if one was.
pub async fn add(request: &mut Outgoing<'_>, access: &Access) -> Result<Option<Denial>, Denial> {
    secrets::swap(request, &access.grants).await?;
    Ok(logins::add(request, &access.services.logins).await.err())
}

/// After a host has refused a credential, which may have been replaced meanwhile.
pub fn forget_values() {
    secrets::VALUES.expire();
}
