//! The connections that the server carries for a command. The helper connects the command's socket
//! to one port on loopback, where it is known by its id, so no other program can use that port.

mod carry;
mod dial;
mod forward;
mod http;
mod http_proxy;
mod opening;
mod pump;
mod socks;
mod target;

pub use target::Target;

use super::command::{CommandNetwork, MOST_RELAYED};
use super::origin::{Origin, Stream};
use super::{Proxy, credentials, dns, remotes};
use crate::denial::Denial;
use crate::platform::{find_tcp_socket, mark_as_relay, socket_id};
use crate::policy::connection::{Question, Verdict};
use anyhow::Result;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;

/// The helper connects at once, unless the command has died meanwhile.
const EXPECTED_FOR: Duration = Duration::from_secs(10);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

pub enum Purpose {
    Target(Target),
    /// The command takes the relay for this proxy of the user's.
    Proxy(Proxy),
    Dns,
    /// One of git's stand-ins.
    Git,
}

struct Expected {
    origin: Origin,
    purpose: Purpose,
    since: Instant,
}

/// By the id of the command's socket.
static EXPECTED: LazyLock<Mutex<HashMap<u64, Expected>>> = LazyLock::new(Mutex::default);
static ADDRESS: Mutex<Option<SocketAddr>> = Mutex::new(None);

pub fn expect(
    command: &Arc<CommandNetwork>,
    question: &Question,
    purpose: Purpose,
) -> Result<Verdict, Denial> {
    let Ok(address) = address() else { return Ok(Verdict::Refuse) };
    let (id, mut expected) = (socket_id(question.cookie, question.inode), EXPECTED.lock());
    expected.retain(|_, one| one.since.elapsed() < EXPECTED_FOR);
    // A program may call `connect` again, to learn whether the first is done.
    if expected.contains_key(&id) {
        return Ok(Verdict::Divert(address));
    }
    let origin = Origin::new(command, question.directory.clone().map(PathBuf::from))?;
    expected.insert(id, Expected { origin, purpose, since: Instant::now() });
    Ok(Verdict::Divert(address))
}

fn address() -> std::io::Result<SocketAddr> {
    let mut address = ADDRESS.lock();
    if let Some(address) = *address {
        return Ok(address);
    }
    mark_as_relay()?;
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let bound = socket.local_addr()?;
    tokio::spawn(accept(socket.listen(MOST_RELAYED as u32)?, bound));
    Ok(*address.insert(bound))
}

async fn accept(listener: TcpListener, own: SocketAddr) {
    loop {
        let Ok((client, peer)) = listener.accept().await else {
            tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
            continue;
        };
        let socket = find_tcp_socket(peer, own);
        let Some(expected) = socket.and_then(|socket| EXPECTED.lock().remove(&socket.id)) else {
            continue;
        };
        expected.origin.clone().spawn(serve(expected, client));
    }
}

async fn serve(Expected { origin, purpose, .. }: Expected, client: TcpStream) -> Result<()> {
    client.set_nodelay(true)?;
    let client: Stream = Box::new(client);
    match purpose {
        Purpose::Target(target) => carry::carry(origin, client, target, None).await,
        Purpose::Dns => Ok(dns::serve_stream(&origin.command, client).await?),
        Purpose::Git => remotes::serve(&origin, client).await,
        Purpose::Proxy(proxy) if proxy.is_socks() => socks::serve(origin, client, proxy).await,
        Purpose::Proxy(proxy) if proxy.uses_tls() => {
            let client = TlsAcceptor::from(credentials::server_config(&proxy.host)?).accept(client);
            http_proxy::serve(origin, Box::new(client.await?), proxy).await
        }
        Purpose::Proxy(proxy) => http_proxy::serve(origin, client, proxy).await,
    }
}
