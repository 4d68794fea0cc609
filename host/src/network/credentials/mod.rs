//! The user's credentials, on their way to the hosts that they are for. A command has only stand-ins.

mod authority;
mod cache;
mod logins;
mod mask;
mod netrc;
mod secrets;

pub use authority::{authority_certificate, server_config};
pub use cache::Cache;
pub use logins::{LOGIN_STAND_IN, Login, basic, login_in};
pub use mask::Mask;
pub use netrc::{netrc_login, netrc_path};
pub use secrets::{secret_value, stand_in};

use super::access::{Access, Route, remote_hosts};
use super::command::CommandNetwork;
use super::listeners::{Listener, tcp_listener};
use super::{Proxy, Services};
use crate::denial::{Denial, Reason};
use crate::grants::Grants;
use crate::rules::{HostRule, decide_host};
use http::{HeaderMap, Method};
use url::{Host, Url};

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

/// One request, on its way out.
pub struct Outgoing<'a> {
    pub method: &'a Method,
    pub url: &'a Url,
    pub headers: &'a mut HeaderMap,
    pub route: &'a mut Route,
}

impl Outgoing<'_> {
    /// Without TLS, a credential goes only to this machine, and not to a command that has taken the
    /// port. So this narrows the route.
    pub async fn secure(&mut self) -> Result<(), Denial> {
        if self.url.scheme() == "https" {
            return Ok(());
        }
        let mut users = Vec::new();
        for address in self.route.socket_addresses() {
            if address.ip().is_loopback() && tcp_listener(address).await == Listener::User {
                users.push(address.ip());
            }
        }
        if users.is_empty() {
            return Err(Reason::NoTls(self.url.origin().ascii_serialization()).into());
        }
        (self.route.addresses, self.route.proxy) = (users, None);
        Ok(())
    }

    /// Swaps the secrets in, and adds a registry's login. Returns why a login was left out, if one was.
    pub async fn add_credentials(&mut self, access: &Access) -> Result<Option<Denial>, Denial> {
        secrets::swap(self, &access.grants).await?;
        Ok(logins::add(self, &access.services.logins).await.err())
    }
}

/// After a host has refused a credential, which may have been replaced meanwhile.
pub fn forget_values() {
    secrets::VALUES.expire();
}
