//! The answer to a helper's question about one connection or datagram.

use super::access::{Access, is_in_reach};
use super::command::CommandNetwork;
use super::listeners::{Listener, listener, source_towards, tcp_listener};
use super::lookup::{self, known_names_of};
use super::relay::{self, Purpose, Target};
use super::remotes::STAND_IN_ADDRESS;
use super::resolver::is_resolver;
use super::{Proxy, credentials, dns};
use crate::denial::{Denial, Reason};
use crate::platform::Transport;
use crate::policy::connection::{Intent, Question, Verdict};
use crate::rules::{HostRule, decide_host, host_of};
use std::net::SocketAddr;
use std::sync::Arc;
use url::Host;

const HTTPS_PORT: u16 = 443;

pub async fn decide(command: &Arc<CommandNetwork>, question: Question) -> Verdict {
    let access = command.access();
    let address =
        SocketAddr::new(question.destination.ip().to_canonical(), question.destination.port());
    let decided = if !access.grants.network {
        Err(Denial::new(Reason::NoNetwork, access.grants.allow("network", "true")))
    } else if question.intent == Intent::Stream {
        stream(command, &access, address, &question).await
    } else {
        datagram(command, &access, address, &question).await
    };
    decided.unwrap_or_else(|denial| {
        command.note(denial);
        Verdict::Refuse
    })
}

async fn stream(
    command: &Arc<CommandNetwork>,
    access: &Access,
    address: SocketAddr,
    question: &Question,
) -> Result<Verdict, Denial> {
    let through_relay = |purpose| relay::expect(command, question, purpose);
    if address == STAND_IN_ADDRESS {
        return through_relay(Purpose::Git);
    }
    if is_resolver(address) {
        let is_free = access.grants.has_every_public_host() || access.lists(address);
        return if is_free { Ok(Verdict::Allow) } else { through_relay(Purpose::Dns) };
    }
    let proxy = proxy_at(access, address).await;
    let is_listed = access.lists(address);
    if is_listed && proxy.is_none() && !may_need_credentials(command, access, address).await {
        return Ok(Verdict::Allow);
    }
    match tcp_listener(address).await {
        Listener::Nobody => return Ok(Verdict::NobodyListens),
        listener if access.owns(&listener) => return Ok(Verdict::Allow),
        _ => {}
    }
    if let Some(proxy) = proxy {
        return through_relay(Purpose::Proxy(proxy));
    }
    // The program then gets the kernel's own error, and tries its next address.
    if is_listed && source_towards(address).is_none() {
        return Ok(Verdict::Allow);
    }
    through_relay(Purpose::Target(Target::at(access, address, None).await?))
}

/// Whether one of the rules is for this address, or for a name that has it.
async fn leads_to(rules: &[HostRule], address: SocketAddr) -> bool {
    let is_for = |host: &Host| decide_host(rules, host, address.port()).is_ok();
    let on_port = || rules.iter().filter(|rule| rule.has_port(address.port()));
    if is_for(&host_of(address.ip())) {
        return true;
    }
    if !on_port().any(HostRule::is_for_names) {
        return false;
    }
    let names = on_port().filter_map(HostRule::name).map(str::to_owned).collect();
    known_names_of(address.ip()).into_iter().any(|name| is_for(&Host::Domain(name)))
        || lookup::search(address.ip(), names).await.is_some()
}

async fn proxy_at(access: &Access, address: SocketAddr) -> Option<Proxy> {
    for proxy in &access.services.proxies {
        if leads_to(&[HostRule::named(proxy.host.clone(), proxy.port)], address).await {
            return Some(proxy.clone());
        }
    }
    None
}

async fn may_need_credentials(
    command: &CommandNetwork,
    access: &Access,
    address: SocketAddr,
) -> bool {
    let rules = credentials::hosts(command, access);
    // A large site gives each lookup other addresses, so only the name in the TLS hello can tell.
    let may_be_any = |rule: &HostRule| rule.is_for_names() && rule.has_port(HTTPS_PORT);
    address.port() == HTTPS_PORT && rules.iter().any(may_be_any) || leads_to(&rules, address).await
}

async fn datagram(
    command: &Arc<CommandNetwork>,
    access: &Access,
    address: SocketAddr,
    question: &Question,
) -> Result<Verdict, Denial> {
    let is_ping = address.port() == 0;
    if access.lists(address) || is_ping && address.ip().is_loopback() {
        return Ok(Verdict::Allow);
    }
    if is_resolver(address) {
        if access.grants.has_every_public_host() {
            return Ok(Verdict::Allow);
        }
        return Ok(dns::name_server(command).await.map_or(Verdict::Refuse, Verdict::Divert));
    }
    match listener(Transport::Udp, address, question.source).await {
        Listener::Nobody => return Ok(Verdict::NobodyListens),
        listener if access.owns(&listener) => return Ok(Verdict::Allow),
        _ => {}
    }
    // To sort a name's addresses, the C library connects to each, and sends nothing.
    let is_sorting = question.intent == Intent::Peer;
    if is_sorting && is_ping {
        return Ok(Verdict::Refuse);
    }
    match access.with_remotes().name_at(address).await {
        Some(name) if is_named_for_datagrams(access, &name, address) => Ok(Verdict::Allow),
        Some(_) => Ok(Verdict::Refuse),
        None if is_sorting && proxy_at(access, address).await.is_some() => Ok(Verdict::Refuse),
        None => Err(access.refuse(&host_of(address.ip()), address.port())),
    }
}

/// A datagram does not say which host it is for, and QUIC would reach all that share the address.
/// So the grant must give a port, and not that of HTTPS.
fn is_named_for_datagrams(access: &Access, name: &Host, address: SocketAddr) -> bool {
    let has_own_port = |rule: &&HostRule| rule.port().is_some_and(|port| port != HTTPS_PORT);
    let rules = access.grants.hosts.iter().filter(has_own_port);
    is_in_reach(decide_host(rules, name, address.port()), address.ip())
}
