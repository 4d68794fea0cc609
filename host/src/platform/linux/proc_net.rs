//! The sockets of this machine as /proc/net lists them. That is slower than asking the kernel about one.

use super::sock_diag::{Socket, Transport};
use std::net::{IpAddr, SocketAddr};

const LISTENING: &str = "0A";

struct Row {
    local: SocketAddr,
    remote: SocketAddr,
    is_listening: bool,
    socket: Socket,
}

/// Each four bytes of the address are printed as one number of this machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (digits, port) = text.split_once(':')?;
    let printed = hex::decode(digits).ok()?;
    let words = printed.as_chunks().0.iter().map(|word| u32::from_be_bytes(*word));
    let bytes: Vec<_> = words.flat_map(u32::to_ne_bytes).collect();
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(v4) => IpAddr::from(v4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

fn row(line: &str) -> Option<Row> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, local, remote, state, _, _, _, owner, _, inode, ..] = fields[..] else { return None };
    let (owner, inode): (u32, u32) = (owner.parse().ok()?, inode.parse().ok()?);
    let socket = Socket { owner, inode, id: inode.into() };
    Some(Row {
        local: address(local)?,
        remote: address(remote)?,
        is_listening: state == LISTENING,
        socket,
    })
}

fn rows(transport: Transport) -> Vec<Row> {
    let names = if transport == Transport::Tcp { ["tcp", "tcp6"] } else { ["udp", "udp6"] };
    let text =
        names.map(|name| std::fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default());
    text.iter().flat_map(|text| text.lines()).filter_map(row).collect()
}

pub fn find_tcp_socket(local: SocketAddr, remote: SocketAddr) -> Option<Socket> {
    let canonical = |given: SocketAddr| SocketAddr::new(given.ip().to_canonical(), given.port());
    let is_it = |row: &Row| row.local == canonical(local) && row.remote == canonical(remote);
    rows(Transport::Tcp).into_iter().find(is_it).map(|row| row.socket)
}

/// All that could get a new connection, or a datagram, to an address of this machine.
pub fn find_receivers(transport: Transport, address: SocketAddr) -> Vec<Socket> {
    let receives = |row: &Row| {
        let takes_any =
            row.local.ip().is_unspecified() && (row.local.is_ipv6() || address.is_ipv4());
        let is_open = row.is_listening || transport == Transport::Udp;
        is_open
            && row.local.port() == address.port()
            && (takes_any || row.local.ip() == address.ip())
    };
    rows(transport).into_iter().filter(receives).map(|row| row.socket).collect()
}
