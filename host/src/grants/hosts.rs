//! The denial of a host or a remote.

use super::Grants;
use crate::denial::{Denial, Reason, Remedy};
use crate::rules::{HostRefusal, Remote};
use url::Host;

/// Clouds hand out the machine's own credentials at these.
const METADATA_HOSTS: [&str; 5] = [
    "169.254.169.254",
    "169.254.170.2",
    "100.100.100.200",
    "[fd00:ec2::254]",
    "metadata.google.internal",
];

impl Grants {
    pub fn refuse_remote(&self, remote: &Remote) -> Denial {
        let remote = remote.to_string();
        Denial::new(Reason::RemoteNotListed(remote.clone()), self.allow("remotes", &remote))
    }

    /// A lookup has no port.
    pub fn refuse_host(&self, host: &Host, port: Option<u16>, refusal: HostRefusal) -> Denial {
        let name = host.to_string();
        let with_port = port.map_or_else(|| name.clone(), |port| format!("{host}:{port}"));
        let remedy = if METADATA_HOSTS.contains(&name.trim_end_matches('.')) {
            Some(Remedy::WouldExposeCredentials)
        } else if name.contains('*') || with_port == "registries" {
            // As a rule it would be a wildcard, and allow more than was asked for.
            None
        } else {
            self.allow("hosts", &with_port)
        };
        match refusal {
            HostRefusal::NotListed => {
                let table = self.grantee.table();
                Denial::new(Reason::HostNotListed { host: with_port, table }, remedy)
            }
            HostRefusal::Private => Denial::new(Reason::PrivateHost(with_port), remedy),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_wildcard_nor_a_metadata_address_is_offered() {
        let advice = |host| {
            let host = Host::parse(host).unwrap();
            Grants::default().refuse_host(&host, Some(80), HostRefusal::NotListed).to_string()
        };
        assert!(advice("a.test").ends_with("hosts a.test:80"));
        for host in ["*", "*.test", "169.254.169.254", "metadata.google.internal."] {
            assert!(!advice(host).contains("combined-mcp allow"), "{host}");
        }
    }
}
