//! Where one caller may connect with one family's grants. Plugins and commands both ask here.

use super::listeners::{Listener, tcp_listener};
use super::lookup::{self, is_loopback_name, known_names_of, lookup, lookup_briefly};
use super::route::{Route, endpoint};
use super::{Proxy, Services};
use crate::config::SHELL;
use crate::denial::{Denial, Reason};
use crate::grants::Grants;
use crate::rules::{HostRefusal, HostRule, Reach, Remote};
use crate::rules::{
    address_of, canonical_host, decide_host, host_of, is_public, public_registries,
};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use url::Host;

#[derive(Clone)]
pub struct Access {
    pub grants: Arc<Grants>,
    pub services: Arc<Services>,
    caller: String,
    has_registries: bool,
    /// The hosts that other grants bring with them.
    implied: Vec<HostRule>,
}

#[derive(Debug, thiserror::Error)]
pub enum RouteError {
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error("cannot connect: {0}")]
    Lookup(#[from] std::io::Error),
}

pub fn remote_hosts(grants: &Grants) -> impl Iterator<Item = HostRule> {
    grants.remotes.iter().filter_map(|named| match &named.remote {
        Remote::Http(url) => endpoint(url).map(|(host, port)| HostRule::named(host, port)),
        _ => None,
    })
}

impl Access {
    pub fn of_plugin(grants: Arc<Grants>, services: Arc<Services>, caller: &str) -> Self {
        let has_registries = grants.hosts.contains(&HostRule::registries());
        Self { grants, services, caller: caller.to_owned(), has_registries, implied: Vec::new() }
    }

    /// For a command, `*` has the registries even where they are private, and a secret has its hosts.
    pub fn of_command(grants: Arc<Grants>, services: Arc<Services>, caller: &str) -> Self {
        let mut access = Self::of_plugin(grants.clone(), services, caller);
        access.has_registries |= grants.has_every_public_host();
        access.implied.extend(grants.secrets.values().flat_map(|secret| secret.hosts.clone()));
        access
    }

    /// Also the hosts of the named remotes, where only those repositories are allowed.
    pub fn with_remotes(&self) -> Self {
        let mut access = self.clone();
        access.implied.extend(remote_hosts(&self.grants));
        access
    }

    pub fn rules(&self) -> impl Iterator<Item = &HostRule> {
        let (mirrors, public): (&[HostRule], &[HostRule]) = if self.has_registries {
            (&self.services.mirrors, public_registries())
        } else {
            (&[], &[])
        };
        self.grants.hosts.iter().chain(&self.implied).chain(mirrors).chain(public)
    }

    pub fn decide(&self, host: &Host, port: u16) -> Result<Reach, HostRefusal> {
        decide_host(self.rules(), host, port)
    }

    pub fn lists(&self, address: SocketAddr) -> bool {
        self.decide(&host_of(address.ip()), address.port()).is_ok()
    }

    pub fn owns(&self, listener: &Listener) -> bool {
        let Listener::Command(owner) = listener else { return false };
        let is_dev_server = self.grants.dev_servers && owner.family == SHELL;
        owner.caller == self.caller && (owner.family == self.grants.grantee.family || is_dev_server)
    }

    pub fn refuse(&self, host: &Host, port: u16) -> Denial {
        // Where the name is covered, its address was in the way.
        let refusal = self.decide(host, port).err().unwrap_or(HostRefusal::Private);
        self.grants.refuse_host(host, Some(port), refusal)
    }

    /// An allowed name that leads to this address.
    pub async fn name_at(&self, address: SocketAddr) -> Option<Host> {
        let allows = |host: &Host| is_in_reach(self.decide(host, address.port()), address.ip());
        let mut known = known_names_of(address.ip()).into_iter().map(Host::Domain);
        if let Some(name) = known.find(allows) {
            return Some(name);
        }
        let named = self.rules().filter(|rule| rule.has_port(address.port()));
        let names = named.filter_map(HostRule::name).map(str::to_owned).collect();
        lookup::search(address.ip(), names).await.map(Host::Domain)
    }

    pub async fn route(
        &self,
        host: &Host,
        port: u16,
        proxy: Option<Proxy>,
    ) -> Result<Route, RouteError> {
        let host = canonical_host(host.clone());
        let decision = self.decide(&host, port);
        let route = Route { host, port, addresses: Vec::new(), proxy };
        let found = match &route.host {
            Host::Domain(name) if is_loopback_name(name) => lookup(name).await?,
            // Asking for a name already tells someone that name.
            Host::Domain(_) if !self.may_look_up(decision) => {
                return Err(self.refuse(&route.host, port).into());
            }
            Host::Domain(name) if route.proxy.is_none() => lookup(name).await?,
            Host::Domain(_) if decision == Ok(Reach::Any) => return Ok(route),
            Host::Domain(name) => match lookup_briefly(name).await {
                None if decision.is_ok() => return Ok(route),
                found => found.unwrap_or_default(),
            },
            address => address_of(address).into_iter().collect(),
        };
        let (allowed, others): (Vec<_>, _) = found.into_iter().partition(|address| {
            is_in_reach(decision, *address) || self.lists(SocketAddr::new(*address, port))
        });
        if allowed.is_empty() {
            return self.to_own_server(route, others).await;
        }
        Ok(Route { addresses: allowed, ..route })
    }

    /// A private name may still lead to an address that is named.
    fn may_look_up(&self, decision: Result<Reach, HostRefusal>) -> bool {
        let names_addresses = || self.grants.hosts.iter().any(HostRule::is_for_addresses);
        decision.is_ok() || decision == Err(HostRefusal::Private) && names_addresses()
    }

    async fn to_own_server(&self, route: Route, found: Vec<IpAddr>) -> Result<Route, RouteError> {
        let mut is_vacant = !found.is_empty();
        for address in found {
            let listener = tcp_listener(SocketAddr::new(address, route.port)).await;
            if self.owns(&listener) {
                return Ok(Route { addresses: vec![address], proxy: None, ..route });
            }
            is_vacant &= listener == Listener::Nobody;
        }
        let mut denial = self.refuse(&route.host, route.port);
        if is_vacant && (self.grants.dev_servers || self.grants.network) {
            denial.reason = Reason::NothingListens(format!("{}:{}", route.host, route.port));
        }
        Err(denial.into())
    }
}

/// Whether a name, on which this was decided, may be dialled at an address.
pub fn is_in_reach(decision: Result<Reach, HostRefusal>, address: IpAddr) -> bool {
    decision.is_ok_and(|reach| reach == Reach::Any || is_public(address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_only_covered_reaches_only_its_public_addresses() {
        let reaches = |decision, address: &str| is_in_reach(decision, address.parse().unwrap());
        for private in ["127.0.0.1", "::ffff:127.0.0.1", "64:ff9b::7f00:1", "10.0.0.1"] {
            assert!(!reaches(Ok(Reach::PublicOnly), private) && reaches(Ok(Reach::Any), private));
        }
        assert!(reaches(Ok(Reach::PublicOnly), "11.0.0.0"));
        assert!(!reaches(Err(HostRefusal::NotListed), "11.0.0.0"));
    }
}
