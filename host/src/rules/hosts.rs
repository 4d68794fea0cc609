//! `hosts`: which names and addresses a plugin or a command may reach.

use super::is_public;
use ipnet::IpNet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use url::Host;

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct HostRule {
    pattern: Pattern,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Pattern {
    EveryPublic,
    /// `*.example.com`, held as `.example.com`.
    Below(String),
    Named(Host),
    Range(IpNet),
    /// It matches nothing itself. See `public_registries`.
    Registries,
}

const REGISTRIES: &str = "registries";

/// Which addresses a permitted host may be dialled at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    PublicOnly,
    /// The config names the host itself.
    Any,
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let invalid = || {
            format!(
                "\"{text}\" is not a host; write *, *.example.com, example.com, 10.0.0.1:8080, \
                 10.0.0.0/8 or {REGISTRIES}"
            )
        };
        if text == REGISTRIES {
            return Ok(Self { pattern: Pattern::Registries, port: None });
        }
        if let Ok(IpAddr::V6(address)) = text.parse() {
            return Ok(Self { pattern: Pattern::Named(host_of(address.into())), port: None });
        }
        let has_no_port = text.ends_with(']') || text.parse::<IpNet>().is_ok();
        let (host, port) = match text.rsplit_once(':').filter(|_| !has_no_port) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| invalid())?)),
            None => (text.as_str(), None),
        };
        if let Ok(range) = host.trim_matches(['[', ']']).parse::<IpNet>() {
            // It could as well mean the one address.
            if range != range.trunc() {
                let (address, range) = (range.addr(), range.trunc());
                return Err(format!("\"{text}\" is not a range; write {range} or {address}"));
            }
            return Ok(Self { pattern: Pattern::Range(range), port });
        }
        let parse = |host: &str| {
            // Parsing decodes `%2A`, so the wildcard is looked for afterwards.
            let host = canonical_host(Host::parse(host).map_err(|_| invalid())?);
            match &host {
                Host::Domain(name) if name.contains('*') => Err(invalid()),
                // Without its final dots, a name may be empty or read as an address.
                Host::Domain(name) => Host::parse(name).map_err(|_| invalid()),
                _ => Ok(host),
            }
        };
        let pattern = match host.strip_prefix("*.") {
            _ if host == "*" => Pattern::EveryPublic,
            Some(domain) => Pattern::Below(format!(".{}", parse(domain)?)),
            None => Pattern::Named(parse(host)?),
        };
        Ok(Self { pattern, port })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.pattern {
            Pattern::EveryPublic => write!(out, "*")?,
            Pattern::Below(suffix) => write!(out, "*{suffix}")?,
            // With its final dot, the name is not the group's.
            Pattern::Named(Host::Domain(name)) if name == REGISTRIES => write!(out, "{name}.")?,
            Pattern::Named(host) => write!(out, "{host}")?,
            Pattern::Range(IpNet::V6(range)) => write!(out, "[{range}]")?,
            Pattern::Range(range) => write!(out, "{range}")?,
            Pattern::Registries => write!(out, "{REGISTRIES}")?,
        }
        self.port.map_or(Ok(()), |port| write!(out, ":{port}"))
    }
}

impl HostRule {
    pub fn named(host: Host, port: u16) -> Self {
        Self { pattern: Pattern::Named(canonical_host(host)), port: Some(port) }
    }

    pub fn every_public() -> Self {
        Self { pattern: Pattern::EveryPublic, port: None }
    }

    pub fn registries() -> Self {
        Self { pattern: Pattern::Registries, port: None }
    }

    pub fn is_every_public(&self) -> bool {
        self.pattern == Pattern::EveryPublic
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn has_port(&self, port: u16) -> bool {
        self.port.is_none_or(|only| only == port)
    }

    /// The one name that it is for, if it is for one.
    pub fn name(&self) -> Option<&str> {
        match &self.pattern {
            Pattern::Named(Host::Domain(name)) => Some(name),
            _ => None,
        }
    }

    pub fn is_for_names(&self) -> bool {
        matches!(self.pattern, Pattern::Named(Host::Domain(_)) | Pattern::Below(_))
    }

    pub fn is_for_addresses(&self) -> bool {
        matches!(self.pattern, Pattern::Named(Host::Ipv4(_) | Host::Ipv6(_)) | Pattern::Range(_))
    }

    /// Whether it spells the host out, alone or in a range.
    fn names(&self, host: &Host) -> bool {
        match &self.pattern {
            Pattern::Named(named) => named == host || is_localhost(named) && is_localhost(host),
            Pattern::Range(range) => address_of(host).is_some_and(|found| range.contains(&found)),
            _ => false,
        }
    }

    /// Whether it is for a canonical host, on some port.
    pub fn covers(&self, host: &Host) -> bool {
        match (&self.pattern, host) {
            (Pattern::Below(suffix), Host::Domain(name)) => name.ends_with(suffix),
            _ => self.is_every_public() || self.names(host),
        }
    }
}

/// Programs try these three in turn, and mean one place.
fn is_localhost(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => *address == Ipv4Addr::LOCALHOST,
        Host::Ipv6(address) => address.is_loopback(),
    }
}

pub fn address_of(host: &Host) -> Option<IpAddr> {
    match host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some((*address).into()),
        Host::Ipv6(address) => Some((*address).into()),
    }
}

/// As a resolver or a certificate has it: an IPv6 address without its brackets.
pub fn bare_host(host: &Host) -> String {
    address_of(host).map_or_else(|| host.to_string(), |address| address.to_string())
}

pub fn host_of(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

/// Without a name's final dot, and with an IPv4 address as one.
pub fn canonical_host(host: Host) -> Host {
    match host {
        Host::Domain(name) => Host::Domain(name.trim_end_matches('.').to_owned()),
        Host::Ipv6(address) => host_of(address.into()),
        address => address,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostRefusal {
    NotListed,
    Private,
}

/// The one decision, for plugins and commands alike. Private names are refused here, since a proxy
/// would look them up out of our sight.
pub fn decide_host<'a>(
    rules: impl IntoIterator<Item = &'a HostRule>,
    host: &Host,
    port: u16,
) -> Result<Reach, HostRefusal> {
    let host = canonical_host(host.clone());
    let mut is_covered = false;
    for rule in rules.into_iter().filter(|rule| rule.has_port(port)) {
        if rule.names(&host) {
            return Ok(Reach::Any);
        }
        is_covered |= rule.covers(&host);
    }
    let looks_public = match &host {
        Host::Ipv4(address) => is_public((*address).into()),
        Host::Ipv6(address) => is_public((*address).into()),
        Host::Domain(name) => {
            let private = [".localhost", ".local", ".localdomain", ".internal", ".home.arpa"];
            name.contains('.') && !private.iter().any(|suffix| name.ends_with(suffix))
        }
    };
    match (is_covered, looks_public) {
        (false, _) => Err(HostRefusal::NotListed),
        (true, false) => Err(HostRefusal::Private),
        (true, true) => Ok(Reach::PublicOnly),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn decision(rules: &[&str], url: &str) -> Result<Reach, HostRefusal> {
        let rules: Vec<_> =
            rules.iter().map(|rule| HostRule::try_from(rule.to_string()).unwrap()).collect();
        let url = url::Url::parse(url).unwrap();
        decide_host(&rules, &url.host().unwrap().to_owned(), url.port_or_known_default().unwrap())
    }

    #[test]
    fn a_wildcard_never_covers_a_private_host_however_it_is_spelled() {
        for host in [
            "127.0.0.1",
            "2130706433",
            "0x7f.1",
            "0177.0.0.1",
            "127.1",
            "0",
            "[::1]",
            "[::ffff:127.0.0.1]",
            "[64:ff9b::7f00:1]",
            "localhost",
            "LOCALHOST.",
            "a.localhost",
            "intranet",
            "db.internal",
            "ｌｏｃａｌｈｏｓｔ",
            "１２７。０。０。１",
        ] {
            assert_eq!(
                decision(&["*"], &format!("http://{host}/")),
                Err(HostRefusal::Private),
                "{host}"
            );
        }
    }

    #[test]
    fn names_ports_and_suffixes_match_whole() {
        assert_eq!(decision(&["*"], "https://example.com"), Ok(Reach::PublicOnly));
        assert_eq!(decision(&["*.example.com"], "https://a.b.example.com"), Ok(Reach::PublicOnly));
        assert_eq!(
            decision(&["*.example.com"], "https://badexample.com"),
            Err(HostRefusal::NotListed)
        );
        assert_eq!(
            decision(&["example.com"], "https://example.com.other.test"),
            Err(HostRefusal::NotListed)
        );
        assert_eq!(
            decision(&["example.com"], "https://example.com@other.test"),
            Err(HostRefusal::NotListed)
        );
        assert_eq!(decision(&["127.0.0.1:3000"], "http://127.0.0.1:3000"), Ok(Reach::Any));
        assert_eq!(
            decision(&["127.0.0.1:3000"], "http://127.0.0.1:3001"),
            Err(HostRefusal::NotListed)
        );
        assert_eq!(decision(&["[::1]:80", "::2"], "http://[::1]"), Ok(Reach::Any));
        assert_eq!(decision(&["Bücher.example"], "http://xn--bcher-kva.example."), Ok(Reach::Any));
        assert_eq!(decision(&[], "https://example.com"), Err(HostRefusal::NotListed));
    }

    #[test]
    fn a_range_names_its_addresses_and_no_name() {
        assert_eq!(decision(&["10.0.0.0/8"], "http://10.9.8.7:1"), Ok(Reach::Any));
        assert_eq!(decision(&["10.0.0.0/8"], "http://[::ffff:10.0.0.1]"), Ok(Reach::Any));
        assert_eq!(decision(&["fd00::/8"], "http://[fd12::1]"), Ok(Reach::Any));
        assert_eq!(decision(&["[fd00::/8]:81"], "http://[fd12::1]:81"), Ok(Reach::Any));
        for url in ["http://11.0.0.0:81", "http://10.0.0.1", "http://10.example:81"] {
            assert_eq!(decision(&["10.0.0.0/8:81"], url), Err(HostRefusal::NotListed), "{url}");
        }
        for text in ["10.0.0.0/33", "10.0.0.1/8", "10.0.0/8", "fd00::/129", "a.test/8", "/8"] {
            assert!(HostRule::try_from(text.to_owned()).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_rule_prints_as_one_that_means_the_same(
            text in r"(\*|(\*\.)?[a-cA1-2ü.]{0,6}|\[[a1:]{2,5}\]|[a1:]{2,5})(:[0-9]{1,5})?",
        ) {
            if let Ok(rule) = HostRule::try_from(text) {
                prop_assert_eq!(HostRule::try_from(rule.to_string()), Ok(rule));
            }
        }
    }
}
