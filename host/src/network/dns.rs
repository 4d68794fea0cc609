//! The name server of a command that has a list of hosts. It looks up only allowed names, and with a
//! query of its own, so nothing else in the command's packet leaves the machine.

use super::Access;
use super::command::CommandNetwork;
use super::lookup::{is_loopback_name, lookup};
use super::origin::Stream;
use super::resolver::without_search_domain;
use crate::rules::{HostRefusal, Reach, host_of, is_public};
use hickory_proto::op::{Message, OpCode, Query, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UdpSocket;
use url::Host;

const SECONDS_TO_LIVE: u32 = 5;
/// So that the answer fits the 512 bytes that every client takes.
const MOST_ANSWERS: usize = 8;

pub async fn name_server(command: &Arc<CommandNetwork>) -> io::Result<SocketAddr> {
    let start = async || {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, ended) = (socket.local_addr(), command.ended.clone());
        tokio::spawn(ended.run_until_cancelled_owned(serve(command.clone(), Arc::new(socket))));
        address
    };
    command.name_server.get_or_try_init(start).await.copied()
}

async fn serve(command: Arc<CommandNetwork>, socket: Arc<UdpSocket>) {
    let mut packet = [0; 1500];
    while let Ok((length, client)) = socket.recv_from(&mut packet).await {
        let Ok(permit) = command.relayed.clone().try_acquire_owned() else { continue };
        let (command, socket, query) = (command.clone(), socket.clone(), packet[..length].to_vec());
        tokio::spawn(async move {
            if let Some(response) = respond(&command, &query).await {
                let _ = socket.send_to(&response, client).await;
            }
            drop(permit);
        });
    }
}

/// Over TCP, each message follows its length.
pub async fn serve_stream(command: &CommandNetwork, mut client: Stream) -> io::Result<()> {
    loop {
        let mut query = vec![0; client.read_u16().await?.into()];
        client.read_exact(&mut query).await?;
        let response = respond(command, &query).await.ok_or(io::ErrorKind::InvalidData)?;
        client.write_all(&[&(response.len() as u16).to_be_bytes(), &response[..]].concat()).await?;
    }
}

async fn respond(command: &CommandNetwork, packet: &[u8]) -> Option<Vec<u8>> {
    let request = Message::from_vec(packet).ok()?;
    let query = request.queries.first()?;
    let mut response = Message::response(request.metadata.id, OpCode::Query);
    response.metadata.recursion_desired = request.metadata.recursion_desired;
    response.metadata.recursion_available = true;
    response.add_query(query.clone());
    match addresses(command, query).await {
        Some(found) => {
            let records = found.into_iter().map(RData::from);
            let wanted = records.filter(|data| data.record_type() == query.query_type);
            let record = |data| Record::from_rdata(query.name.clone(), SECONDS_TO_LIVE, data);
            response.add_answers(wanted.take(MOST_ANSWERS).map(record));
        }
        None => response.metadata.response_code = ResponseCode::NXDomain,
    }
    response.to_vec().ok()
}

async fn addresses(command: &CommandNetwork, query: &Query) -> Option<Vec<IpAddr>> {
    let name = query.name.to_ascii().trim_end_matches('.').to_ascii_lowercase();
    let access = command.access().with_remotes();
    let is_for_addresses = matches!(query.query_type, RecordType::A | RecordType::AAAA);
    let Some(reach) = reach_of(&access, &name) else {
        if is_for_addresses {
            note_refusal(command, &access, &name);
        }
        return None;
    };
    let mut found = lookup(&name).await.ok()?;
    let is_named = |address: IpAddr| {
        access.rules().any(|rule| rule.is_for_addresses() && rule.covers(&host_of(address)))
    };
    found.retain(|address| reach == Reach::Any || is_public(*address) || is_named(*address));
    if found.is_empty() {
        command.note(access.grants.refuse_host(&Host::Domain(name), None, HostRefusal::Private));
        return None;
    }
    Some(found)
}

/// On any port. None if the name may not be looked up.
fn reach_of(access: &Access, name: &str) -> Option<Reach> {
    let host = Host::Domain(name.to_owned());
    let is_proxy = access.services.proxies.iter().any(|proxy| proxy.host == host);
    if is_proxy || is_loopback_name(name) || access.rules().any(|rule| rule.name() == Some(name)) {
        return Some(Reach::Any);
    }
    access.rules().any(|rule| rule.covers(&host)).then_some(Reach::PublicOnly)
}

fn note_refusal(command: &CommandNetwork, access: &Access, name: &str) {
    let given = without_search_domain(name);
    let machine = rustix::system::uname().nodename().to_string_lossy().to_ascii_lowercase();
    // Many programs look their own machine up, and do without.
    if given.unwrap_or(name) == machine
        || given.is_some_and(|name| reach_of(access, name).is_some())
    {
        return;
    }
    if let Ok(host) = Host::parse(given.filter(|given| given.contains('.')).unwrap_or(name)) {
        command.note(access.grants.refuse_host(&host, None, HostRefusal::NotListed));
    }
}
