//! The grants that concern the network: hosts, secrets and git remotes.

use super::{Granter, Grants};
use crate::config::{Layers, Secret, SecretSource};
use crate::paths;
use crate::rules::{HostRule, Remote};

#[derive(Clone, PartialEq)]
pub struct NamedRemote {
    /// A local one has its real path.
    pub remote: Remote,
    /// A push may lose commits or delete refs.
    pub may_force: bool,
}

impl Grants {
    /// Whether it may look up any name, and so needs no list.
    pub fn has_every_public_host(&self) -> bool {
        self.hosts.iter().any(HostRule::is_every_public)
    }

    /// Those of `force_remotes` come first.
    pub fn named_remote(&self, remote: &Remote) -> Option<&NamedRemote> {
        self.remotes.iter().find(|named| named.remote.is_same(remote))
    }
}

impl Granter<'_> {
    pub(super) fn add_network(&mut self, grants: &mut Grants, layers: &Layers) {
        for (host, source) in layers.list(|table| &table.hosts) {
            grants.record("hosts", host, source);
            grants.hosts.push(host.clone());
        }
        self.add_secrets(grants, layers);
        self.add_remotes(grants, layers);
        if !grants.secrets.is_empty() || !grants.remotes.is_empty() {
            let at = &self.config.locations;
            let private = [at.scratch(), at.homes()].map(|folder| paths::resolve(&folder, true));
            let private = private.into_iter().flatten().map(|found| found.real);
            grants.tool_writable = self.tool_writable.iter().cloned().chain(private).collect();
        }
        if grants.grantee.is_server {
            // Even with no hosts, so that a refusal can name the one that it wanted.
            grants.network = true;
            grants.dev_servers = grants.has_every_public_host();
        } else {
            grants.network = grants.switch("network", layers.sourced(|table| &table.network));
            grants.dev_servers =
                grants.switch("dev_servers", layers.sourced(|table| &table.dev_servers));
        }
    }

    fn add_secrets(&self, grants: &mut Grants, layers: &Layers) {
        for (name, (secret, written_in)) in layers.map(|table| &table.secrets) {
            let source = match &secret.source {
                SecretSource::File(path) => {
                    SecretSource::File(self.config.expand(path).unwrap_or_else(|| path.clone()))
                }
                other => other.clone(),
            };
            let hosts: Vec<_> = secret.hosts.iter().map(HostRule::to_string).collect();
            grants.record("secrets", format!("{name} for {}", hosts.join(" ")), written_in);
            grants.secrets.insert(name.clone(), Secret { source, hosts: secret.hosts.clone() });
        }
    }

    fn add_remotes(&mut self, grants: &mut Grants, layers: &Layers) {
        for (key, may_force, listed) in [
            ("force_remotes", true, layers.list(|table| &table.force_remotes)),
            ("remotes", false, layers.list(|table| &table.remotes)),
        ] {
            for (written, source) in listed {
                if let Some(remote) = self.located(written) {
                    grants.record(key, &remote, source);
                    grants.remotes.push(NamedRemote { remote, may_force });
                }
            }
        }
    }

    /// None for a local one that a tool could change: its hooks and config would run as the user.
    fn located(&mut self, written: &Remote) -> Option<Remote> {
        let Remote::Local(path) = written else { return Some(written.clone()) };
        let found = paths::resolve(&self.config.expand(path)?, true).ok()?;
        if found.passes_through(&self.tool_writable) {
            self.warn(format!(
                "the remote {written} is left out: tools can change it, so git uses it inside the sandbox"
            ));
            return None;
        }
        Some(Remote::Local(found.real))
    }
}
