//! The user's resolver, as /etc/resolv.conf has it now.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

const DNS_PORT: u16 = 53;

fn values_of(keys: &[&str]) -> Vec<String> {
    let text = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let mut values = Vec::new();
    for line in text.lines() {
        let mut words = line.split(['#', ';']).next().unwrap_or_default().split_whitespace();
        if words.next().is_some_and(|key| keys.contains(&key)) {
            values.extend(words.map(str::to_ascii_lowercase));
        }
    }
    values
}

pub fn is_resolver(address: SocketAddr) -> bool {
    if address.port() != DNS_PORT {
        return false;
    }
    let without_zone = |server: &String| server.split('%').next()?.parse::<IpAddr>().ok();
    let servers: Vec<_> = values_of(&["nameserver"]).iter().filter_map(without_zone).collect();
    // Programs ask this machine when the file names none.
    servers.contains(&address.ip()) || servers.is_empty() && address.ip() == Ipv4Addr::LOCALHOST
}

/// What a program was given, if this is that name with a search domain put after it.
pub fn without_search_domain(name: &str) -> Option<&str> {
    let domains = values_of(&["search", "domain"]);
    let strip =
        |domain: &String| name.strip_suffix(domain.trim_end_matches('.'))?.strip_suffix('.');
    domains.iter().filter_map(strip).min_by_key(|rest| rest.len())
}
