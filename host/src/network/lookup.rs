//! Looking names up with the user's resolver, and remembering which name an address came from.

use super::hosts_file;
use futures::StreamExt;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const FRESH_FOR: Duration = Duration::from_secs(5);
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(60);
/// A resolver drops queries that come in a burst, the command's own among them.
const SEARCHED_AT_ONCE: usize = 2;
/// The C library asks again after five seconds.
const SEARCH_LIMIT: Duration = Duration::from_secs(6);
const BRIEF_LIMIT: Duration = Duration::from_secs(1);
const MOST_NAMES: usize = 4096;
const MOST_ADDRESSES: usize = 64;

struct Known {
    asked: Instant,
    current: Vec<IpAddr>,
    /// The latest first. A program may keep an address for longer than the name does.
    ever: Vec<IpAddr>,
}

static NAMES: LazyLock<Mutex<HashMap<String, Known>>> = LazyLock::new(Mutex::default);

/// RFC 6761 keeps these from ever reaching a resolver.
pub fn is_loopback_name(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost")
}

pub async fn lookup(name: &str) -> io::Result<Vec<IpAddr>> {
    if is_loopback_name(name) {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    if let Some(known) = NAMES.lock().get(name)
        && known.asked.elapsed() < FRESH_FOR
        && !known.current.is_empty()
    {
        return Ok(known.current.clone());
    }
    let found = tokio::net::lookup_host((name, 0)).await;
    let found = found.map(|found| found.map(|one| one.ip().to_canonical()).collect::<Vec<_>>());
    remember(name, found.as_deref().unwrap_or_default());
    found
}

/// For a name that a proxy will look up. The machine's own resolver then often cannot, and may hang, so
/// a failure is not tried again soon.
pub async fn lookup_briefly(name: &str) -> Option<Vec<IpAddr>> {
    let has_failed =
        |known: &Known| known.current.is_empty() && known.asked.elapsed() < FAILURE_KEPT_FOR;
    if NAMES.lock().get(name).is_some_and(has_failed) {
        return None;
    }
    let Ok(found) = tokio::time::timeout(BRIEF_LIMIT, lookup(name)).await else {
        remember(name, &[]);
        return None;
    };
    found.ok()
}

fn remember(name: &str, current: &[IpAddr]) {
    let mut names = NAMES.lock();
    let earlier = names.remove(name).map(|known| known.ever).unwrap_or_default();
    if names.len() >= MOST_NAMES {
        let oldest =
            names.iter().min_by_key(|(_, known)| known.asked).map(|(name, _)| name.clone());
        names.remove(&oldest.unwrap_or_default());
    }
    let earlier = earlier.into_iter().filter(|address| !current.contains(address));
    let ever = current.iter().copied().chain(earlier).take(MOST_ADDRESSES).collect();
    names.insert(name.to_owned(), Known { asked: Instant::now(), current: current.to_vec(), ever });
}

/// Those that have led to the address, and those that /etc/hosts gives it.
pub fn known_names_of(address: IpAddr) -> Vec<String> {
    let in_hosts_file = hosts_file::names_of(address);
    let all = NAMES.lock();
    let having = all.iter().filter(|(_, known)| known.ever.contains(&address));
    having.map(|(name, _)| name.clone()).chain(in_hosts_file).collect()
}

/// The first of these names that turns out to have the address. The likeliest should come first.
pub async fn search(address: IpAddr, names: Vec<String>) -> Option<String> {
    let if_it_has = |name: String| async move {
        let is_fresh = |known: &&Known| known.asked.elapsed() < FRESH_FOR;
        let recent = NAMES.lock().get(&name).filter(is_fresh).map(|known| known.ever.clone());
        let found = match recent {
            Some(found) => found,
            None => lookup(&name).await.ok()?,
        };
        found.contains(&address).then_some(name)
    };
    let outcomes = futures::stream::iter(names).map(if_it_has).buffer_unordered(SEARCHED_AT_ONCE);
    let mut matches = outcomes.filter_map(std::future::ready);
    tokio::time::timeout(SEARCH_LIMIT, matches.next()).await.ok().flatten()
}
