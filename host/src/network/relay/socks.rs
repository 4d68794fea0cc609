//! Standing in for the user's SOCKS5 proxy (RFC 1928). The command has no login for it, and needs none.

use super::carry::carry;
use super::target::Target;
use crate::network::origin::{Origin, Stream};
use crate::network::{Proxy, RouteError};
use crate::rules::{canonical_host, host_of};
use anyhow::{Result, bail, ensure};
use std::net::{Ipv4Addr, Ipv6Addr};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::Host;

const VERSION: u8 = 5;
const NO_LOGIN: u8 = 0;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

#[derive(Clone, Copy)]
enum Outcome {
    Succeeded = 0,
    NotAllowed = 2,
    Unreachable = 4,
}

pub async fn serve(origin: Origin, mut client: Stream, proxy: Proxy) -> Result<()> {
    ensure!(client.read_u8().await? == VERSION, "this is not SOCKS5");
    let _methods = counted(&mut client).await?;
    client.write_all(&[VERSION, NO_LOGIN]).await?;
    let [_version, command, _reserved, kind] = client.read_u32().await?.to_be_bytes();
    ensure!(command == CONNECT, "only CONNECT is carried");
    let host = match kind {
        IPV4 => Host::Ipv4(Ipv4Addr::from(client.read_u32().await?)),
        IPV6 => host_of(Ipv6Addr::from(client.read_u128().await?).into()),
        NAME => canonical_host(Host::parse(&String::from_utf8(counted(&mut client).await?)?)?),
        _ => bail!("{kind} is no kind of address"),
    };
    let (port, access) = (client.read_u16().await?, origin.command.access());
    let target = match Target::through(&access, &host, port, proxy).await {
        Ok(target) => target,
        Err(RouteError::Lookup(_)) => return answer(&mut client, Outcome::Unreachable).await,
        Err(RouteError::Denied(denial)) => {
            origin.command.note(denial);
            return answer(&mut client, Outcome::NotAllowed).await;
        }
    };
    let Ok(upstream) = target.dial_early(&origin, &access).await else {
        return answer(&mut client, Outcome::Unreachable).await;
    };
    answer(&mut client, Outcome::Succeeded).await?;
    carry(origin, client, target, upstream).await
}

/// Bytes that follow their count.
async fn counted(client: &mut Stream) -> Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn answer(client: &mut Stream, outcome: Outcome) -> Result<()> {
    Ok(client.write_all(&[VERSION, outcome as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]).await?)
}
