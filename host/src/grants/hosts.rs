//! `hosts`: which names and addresses a plugin may reach.

use super::{Denial, Grants, is_public};
use std::fmt;
use std::net::IpAddr;
use url::Host;

#[derive(Clone, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct HostRule {
    pattern: Pattern,
    port: Option<u16>,
}

#[derive(Clone, PartialEq)]
enum Pattern {
    EveryPublic,
    /// `*.example.com`, held as `.example.com`.
    Below(String),
    Named(Host),
}

/// Which addresses a permitted host may be dialled at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    PublicOnly,
    /// The config names the host itself.
    Any,
}

impl HostRule {
    pub fn every_public() -> Self {
        Self { pattern: Pattern::EveryPublic, port: None }
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let invalid = || {
            format!(
                "\"{text}\" is not a host; write *, *.example.com, example.com or 10.0.0.1:8080"
            )
        };
        if let Ok(IpAddr::V6(address)) = text.parse() {
            return Ok(Self { pattern: Pattern::Named(Host::Ipv6(address)), port: None });
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| invalid())?)),
            None => (text.as_str(), None),
        };
        let parse =
            |host: &str| Host::parse(host).ok().filter(|_| !host.contains('*')).ok_or_else(invalid);
        let pattern = match host.strip_prefix("*.") {
            _ if host == "*" => Pattern::EveryPublic,
            Some(domain) => Pattern::Below(format!(".{}", without_root(parse(domain)?))),
            None => Pattern::Named(without_root(parse(host)?)),
        };
        Ok(Self { pattern, port })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.pattern {
            Pattern::EveryPublic => write!(out, "*")?,
            Pattern::Below(suffix) => write!(out, "*{suffix}")?,
            Pattern::Named(host) => write!(out, "{host}")?,
        }
        self.port.map_or(Ok(()), |port| write!(out, ":{port}"))
    }
}

fn without_root(host: Host) -> Host {
    match host {
        Host::Domain(name) => Host::Domain(name.trim_end_matches('.').to_owned()),
        address => address,
    }
}

#[derive(Debug, PartialEq)]
enum Refusal {
    NotListed,
    Private,
}

/// Private names are refused here, since a proxy would look them up out of our sight.
fn decide(rules: &[HostRule], host: &Host, port: u16) -> Result<Reach, Refusal> {
    let host = without_root(host.clone());
    let mut patterns = rules
        .iter()
        .filter(|rule| rule.port.is_none_or(|only| only == port))
        .map(|rule| &rule.pattern);
    if patterns.clone().any(|pattern| matches!(pattern, Pattern::Named(named) if *named == host)) {
        return Ok(Reach::Any);
    }
    let covers = |pattern: &Pattern| match (pattern, &host) {
        (Pattern::Below(suffix), Host::Domain(name)) => name.ends_with(suffix),
        _ => *pattern == Pattern::EveryPublic,
    };
    let looks_public = match &host {
        Host::Ipv4(address) => is_public((*address).into()),
        Host::Ipv6(address) => is_public((*address).into()),
        Host::Domain(name) => {
            let private = [".localhost", ".local", ".localdomain", ".internal", ".home.arpa"];
            name.contains('.') && !private.iter().any(|suffix| name.ends_with(suffix))
        }
    };
    match (patterns.any(covers), looks_public) {
        (false, _) => Err(Refusal::NotListed),
        (true, false) => Err(Refusal::Private),
        (true, true) => Ok(Reach::PublicOnly),
    }
}

impl Grants {
    pub fn check_host(&self, host: &Host, port: u16) -> Result<Reach, Denial> {
        decide(&self.hosts, host, port).map_err(|refusal| match refusal {
            Refusal::NotListed => self.host_denial(host, port, "is not among this plugin's hosts"),
            Refusal::Private => self.private_host(host, port),
        })
    }

    pub fn private_host(&self, host: &Host, port: u16) -> Denial {
        self.host_denial(host, port, "is a private or special address, which must be named")
    }

    fn host_denial(&self, host: &Host, port: u16, why: &str) -> Denial {
        let present = self.hosts.iter().map(ToString::to_string);
        Denial(format!(
            "{host}:{port} {why}. {}",
            self.toml_adding("hosts", present, format!("{host}:{port}"))
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn decision(rules: &[&str], url: &str) -> Result<Reach, Refusal> {
        let rules: Vec<_> =
            rules.iter().map(|rule| HostRule::try_from(rule.to_string()).unwrap()).collect();
        let url = url::Url::parse(url).unwrap();
        decide(&rules, &url.host().unwrap().to_owned(), url.port_or_known_default().unwrap())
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
                Err(Refusal::Private),
                "{host}"
            );
        }
    }

    #[test]
    fn names_ports_and_suffixes_match_whole() {
        assert_eq!(decision(&["*"], "https://example.com"), Ok(Reach::PublicOnly));
        assert_eq!(decision(&["*.example.com"], "https://a.b.example.com"), Ok(Reach::PublicOnly));
        assert_eq!(decision(&["*.example.com"], "https://badexample.com"), Err(Refusal::NotListed));
        assert_eq!(
            decision(&["example.com"], "https://example.com.other.test"),
            Err(Refusal::NotListed)
        );
        assert_eq!(
            decision(&["example.com"], "https://example.com@other.test"),
            Err(Refusal::NotListed)
        );
        assert_eq!(decision(&["127.0.0.1:3000"], "http://127.0.0.1:3000"), Ok(Reach::Any));
        assert_eq!(decision(&["127.0.0.1:3000"], "http://127.0.0.1:3001"), Err(Refusal::NotListed));
        assert_eq!(decision(&["[::1]:80", "::2"], "http://[::1]"), Ok(Reach::Any));
        assert_eq!(decision(&["Bücher.example"], "http://xn--bcher-kva.example."), Ok(Reach::Any));
        assert_eq!(decision(&[], "https://example.com"), Err(Refusal::NotListed));
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_rule_prints_as_one_that_means_the_same(text in r"[*.a-cA1-2:\[\]ü/]{0,12}") {
            if let Ok(rule) = HostRule::try_from(text) {
                prop_assume!(!matches!(&rule.pattern, Pattern::Named(Host::Domain(name)) if name.is_empty()));
                if let Ok(again) = HostRule::try_from(rule.to_string()) {
                    prop_assert_eq!(again.port, rule.port);
                    prop_assert_eq!(again.pattern == Pattern::EveryPublic, rule.pattern == Pattern::EveryPublic);
                }
            }
        }
    }
}
