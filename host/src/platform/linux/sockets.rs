//! Finding a socket of this machine. sock_diag is a module that some kernels lack, and a service may be
//! kept from netlink, so /proc/net stands in there.

use super::proc_net;
use super::sock_diag::{self, Socket, Transport};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::sync::LazyLock;

/// A missing module gives the same error as a missing socket, so this looks for two of its own.
static HAS_SOCK_DIAG: LazyLock<bool> = LazyLock::new(|| {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0"), UdpSocket::bind("127.0.0.1:0"));
    let (Ok(tcp), Ok(udp)) = (tcp, udp) else { return false };
    let bound = [(Transport::Tcp, tcp.local_addr()), (Transport::Udp, udp.local_addr())];
    bound.into_iter().all(|(transport, address)| {
        address.is_ok_and(|address| sock_diag::find_receiver(transport, address, None).is_some())
    })
});

/// The `id` that a socket will be found with. A cookie is never used again, and outlasts a `close`.
pub fn socket_id(cookie: u64, inode: u64) -> u64 {
    if *HAS_SOCK_DIAG { cookie } else { inode }
}

/// The socket that goes from `local` to `remote`.
pub fn find_tcp_socket(local: SocketAddr, remote: SocketAddr) -> Option<Socket> {
    if *HAS_SOCK_DIAG {
        sock_diag::find_tcp_socket(local, remote)
    } else {
        proc_net::find_tcp_socket(local, remote)
    }
}

/// The socket that would get a new connection, or a datagram, to an address of this machine.
pub fn find_receiver(
    transport: Transport,
    address: SocketAddr,
    sender: Option<SocketAddr>,
) -> Option<Socket> {
    if *HAS_SOCK_DIAG {
        sock_diag::find_receiver(transport, address, sender)
    } else {
        proc_net::find_receivers(transport, address).into_iter().max_by_key(|socket| socket.id)
    }
}

/// That socket, and all that share its address by `SO_REUSEPORT` or `SO_REUSEADDR`.
pub fn find_sharers(transport: Transport, address: SocketAddr, socket: &Socket) -> Vec<Socket> {
    if *HAS_SOCK_DIAG {
        sock_diag::find_sharers(transport, address, socket)
    } else {
        proc_net::find_receivers(transport, address)
    }
}
