//! Asking the kernel about the sockets of this machine. The structs are those of sock_diag(7).

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};
use std::net::{IpAddr, SocketAddr};
use zerocopy::network_endian::U16 as Port;
use zerocopy::{FromBytes as _, IntoBytes as _};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const EVERY_STATE: u32 = !0;
const NO_COOKIE: [u32; 2] = [!0; 2];
const LISTENING: u32 = 1 << 10;

#[derive(Clone, Copy)]
pub struct Socket {
    pub owner: u32,
    pub inode: u32,
    /// See `socket_id`.
    pub id: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Tcp,
    Udp,
}

/// `nlmsghdr`.
#[derive(Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Header {
    length: u32,
    kind: u16,
    flags: u16,
    sequence: u32,
    sender: u32,
}

/// `inet_diag_sockid`.
#[derive(Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct SocketId {
    local_port: Port,
    remote_port: Port,
    local_address: [u8; 16],
    remote_address: [u8; 16],
    interface: u32,
    cookie: [u32; 2],
}

/// A header, then `inet_diag_req_v2`.
#[derive(Default, Immutable, IntoBytes)]
#[repr(C)]
struct Request {
    header: Header,
    family: u8,
    protocol: u8,
    extensions: u8,
    padding: u8,
    states: u32,
    id: SocketId,
}

/// A header, then `inet_diag_msg`.
#[derive(FromBytes)]
#[repr(C)]
struct Response {
    header: Header,
    family: u8,
    state: u8,
    timer: u8,
    retransmits: u8,
    id: SocketId,
    expires: u32,
    receive_queue: u32,
    send_queue: u32,
    owner: u32,
    inode: u32,
}

pub fn find_tcp_socket(local: SocketAddr, remote: SocketAddr) -> Option<Socket> {
    let response = exchange(&Request::new(Transport::Tcp, local, remote)).pop()?;
    // Without the connection, the kernel may answer with a listener on that port.
    (response.id.remote_port.get() == remote.port()).then(|| response.socket())
}

pub fn find_receiver(
    transport: Transport,
    address: SocketAddr,
    sender: Option<SocketAddr>,
) -> Option<Socket> {
    let sender_ip = sender.map(|sender| sender.ip().to_canonical());
    let sender_ip =
        sender_ip.filter(|ip| !ip.is_unspecified() && ip.is_ipv4() == address.is_ipv4());
    let sender = SocketAddr::new(
        sender_ip.unwrap_or(address.ip()),
        sender.map_or(0, |sender| sender.port()),
    );
    // For UDP, the kernel reads the two the other way round.
    let request = match transport {
        Transport::Tcp => Request::new(transport, address, sender),
        Transport::Udp => Request::new(transport, sender, address),
    };
    exchange(&request).pop().map(|response| response.socket())
}

pub fn find_sharers(transport: Transport, address: SocketAddr, socket: &Socket) -> Vec<Socket> {
    let mut on_port = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        let mut request = Request::new(transport, address, SocketAddr::new(address.ip(), 0));
        request.header.flags |= libc::NLM_F_DUMP as u16;
        request.family = family as u8;
        if transport == Transport::Tcp {
            request.states = LISTENING;
        }
        on_port.extend(exchange(&request));
    }
    let is_it = |other: &&Response| other.socket().id == socket.id;
    let Some(found) = on_port.iter().find(is_it) else { return vec![*socket] };
    let shares = |other: &&Response| {
        other.family == found.family && other.id.local_address == found.id.local_address
    };
    on_port.iter().filter(shares).map(Response::socket).collect()
}

impl Request {
    fn new(transport: Transport, local: SocketAddr, remote: SocketAddr) -> Self {
        let is_v4 = local.ip().to_canonical().is_ipv4();
        let is_tcp = transport == Transport::Tcp;
        Self {
            header: Header {
                length: size_of::<Self>() as u32,
                kind: SOCK_DIAG_BY_FAMILY,
                flags: libc::NLM_F_REQUEST as u16,
                ..Header::default()
            },
            family: if is_v4 { libc::AF_INET } else { libc::AF_INET6 } as u8,
            protocol: if is_tcp { libc::IPPROTO_TCP } else { libc::IPPROTO_UDP } as u8,
            states: EVERY_STATE,
            id: SocketId {
                local_port: local.port().into(),
                remote_port: remote.port().into(),
                local_address: address_bytes(local),
                remote_address: address_bytes(remote),
                cookie: NO_COOKIE,
                ..SocketId::default()
            },
            ..Self::default()
        }
    }
}

impl Response {
    fn socket(&self) -> Socket {
        let [low, high] = self.id.cookie.map(u64::from);
        Socket { owner: self.owner, inode: self.inode, id: high << 32 | low }
    }
}

/// Empty if there is no such socket, or the kernel does not answer.
fn exchange(request: &Request) -> Vec<Response> {
    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    let opened =
        rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol);
    let mut responses = Vec::new();
    let Ok(kernel) = opened else { return responses };
    let _ = rustix::net::send(&kernel, request.as_bytes(), SendFlags::empty());
    let mut bytes = [0; 8192];
    while let Ok((length, _)) = rustix::net::recv(&kernel, &mut bytes[..], RecvFlags::DONTWAIT) {
        let mut rest = &bytes[..length];
        while let Ok((response, _attributes)) = Response::read_from_prefix(rest)
            && response.header.kind == SOCK_DIAG_BY_FAMILY
        {
            let used = (response.header.length as usize).next_multiple_of(4);
            rest = rest.get(used..).unwrap_or_default();
            responses.push(response);
        }
    }
    responses
}

fn address_bytes(address: SocketAddr) -> [u8; 16] {
    let mut bytes = [0; 16];
    match address.ip().to_canonical() {
        IpAddr::V4(ip) => bytes[..4].copy_from_slice(&ip.octets()),
        IpAddr::V6(ip) => bytes = ip.octets(),
    }
    bytes
}
