//! Whose server is at an address of this machine.

use crate::blocking::blocking;
use crate::platform::{Holder, Transport, find_receiver, find_sharers, holder_of};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::LazyLock;

const MOST_REMEMBERED: usize = 1024;

#[derive(Clone, PartialEq)]
pub struct Owner {
    pub caller: String,
    pub family: String,
}

#[derive(Clone, PartialEq)]
pub enum Listener {
    Nobody,
    /// One of this server's commands.
    Command(Owner),
    /// Certainly no command, of any server.
    User,
    /// Also any address of another machine.
    Unknown,
}

/// By the process id of the command's helper.
static OWNERS: LazyLock<Mutex<HashMap<u32, Owner>>> = LazyLock::new(Mutex::default);
/// By the socket's id, since finding its holder means reading through /proc.
static KNOWN: LazyLock<Mutex<HashMap<u64, Listener>>> = LazyLock::new(Mutex::default);

pub fn register(helper: u32, owner: Owner) {
    OWNERS.lock().insert(helper, owner);
}

pub fn unregister(helper: u32) {
    OWNERS.lock().remove(&helper);
}

/// The address from which this machine would send there. None if it has no route.
pub fn source_towards(address: SocketAddr) -> Option<IpAddr> {
    let any = if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
    let socket = UdpSocket::bind(any).ok()?;
    socket.connect(address).and_then(|()| socket.local_addr()).ok().map(|source| source.ip())
}

pub async fn tcp_listener(address: SocketAddr) -> Listener {
    listener(Transport::Tcp, address, None).await
}

/// A connected datagram socket takes only its peer's datagrams, so the sender matters.
pub async fn listener(
    transport: Transport,
    address: SocketAddr,
    sender: Option<SocketAddr>,
) -> Listener {
    if !address.ip().is_loopback() && source_towards(address) != Some(address.ip()) {
        return Listener::Unknown;
    }
    let Some(socket) = find_receiver(transport, address, sender) else { return Listener::Nobody };
    if let Some(known) = KNOWN.lock().get(&socket.id) {
        return known.clone();
    }
    // A command could join the user's socket at its address, and the kernel would then pick either.
    let classify_sharers = move || -> Vec<_> {
        find_sharers(transport, address, &socket).iter().map(holder_of).map(classify).collect()
    };
    let all = blocking(classify_sharers).await;
    let Some(first) = all.first().filter(|first| all.iter().all(|other| other == *first)) else {
        return Listener::Unknown;
    };
    if *first != Listener::Unknown {
        let mut known = KNOWN.lock();
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.insert(socket.id, first.clone());
    }
    first.clone()
}

fn classify(holder: Holder) -> Listener {
    match holder {
        Holder::NoCommand => Listener::User,
        Holder::Unknown => Listener::Unknown,
        Holder::Command(ancestors) => {
            let owners = OWNERS.lock();
            let owner = ancestors.iter().find_map(|process| owners.get(process));
            owner.cloned().map_or(Listener::Unknown, Listener::Command)
        }
    }
}
