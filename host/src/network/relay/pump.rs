//! Passing bytes both ways, until both sides have ended.

use crate::network::origin::Stream;
use crate::platform::pass_on;
use std::any::Any;
use std::io;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

/// Most connections end before this, and so never pay for a pipe.
const COPIED_BYTES: u64 = 256 << 10;
const BUFFER_BYTES: usize = 64 << 10;

fn as_socket(stream: &mut Stream) -> Option<&mut TcpStream> {
    (&mut **stream as &mut dyn Any).downcast_mut()
}

pub async fn pump(mut client: Stream, mut server: Stream) -> io::Result<()> {
    let Some((near, far)) = as_socket(&mut client).zip(as_socket(&mut server)) else {
        let copied = tokio::io::copy_bidirectional_with_sizes(
            &mut client,
            &mut server,
            BUFFER_BYTES,
            BUFFER_BYTES,
        );
        return copied.await.map(drop);
    };
    let ((from_client, to_client), (from_server, to_server)) = (near.split(), far.split());
    tokio::try_join!(one_way(from_client, to_server), one_way(from_server, to_client)).map(drop)
}

async fn one_way(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    if tokio::io::copy(&mut (&mut from).take(COPIED_BYTES), &mut to).await? == COPIED_BYTES {
        pass_on(from.as_ref(), to.as_ref()).await?;
    }
    to.shutdown().await
}
