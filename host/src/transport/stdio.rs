//! MCP over stdin and stdout. Unlike rmcp's own transport, this answers a bad line, polls the
//! sockets that Node hands over, and outlasts the end of input until every call has its reply.

use super::duplex::{Duplex, Outgoing};
use super::wire::{self, ID_SEARCH_BYTES, Rejection};
use crate::auth::Caller;
use crate::dispatch::Dispatcher;
use bytes::Bytes;
use rustix::fd::{AsFd, BorrowedFd};
use rustix::fs::FileType;
use std::io;
use std::sync::Arc;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub async fn serve(
    dispatcher: Arc<Dispatcher>,
    limit: usize,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let (reader, writer) = streams()?;
    let (duplex, to_send) = Duplex::new(as_line);
    let _reading = AbortOnDropHandle::new(tokio::spawn(read_all(reader, limit, duplex.clone())));
    tokio::spawn(write_all(writer, to_send, stop.clone()));
    let (finished, closing) = (duplex.finished.clone(), dispatcher.closing.clone());
    tokio::spawn(async move {
        finished.cancelled().await;
        closing.cancel();
    });
    duplex.clone().serve(dispatcher, Caller::local(), stop.child_token()).await;
    // Replies that a slow reader has not taken yet.
    stop.run_until_cancelled(duplex.backpressure.all_sent()).await;
    Ok(())
}

/// tokio's own stdio makes a trip to a blocking thread for each read and write.
fn streams() -> io::Result<(Reader, Writer)> {
    let kind =
        |fd: BorrowedFd| rustix::fs::fstat(fd).map(|stat| FileType::from_raw_mode(stat.st_mode));
    let socket = |fd: BorrowedFd| {
        let socket = std::os::unix::net::UnixStream::from(fd.try_clone_to_owned()?);
        socket.set_nonblocking(true)?;
        UnixStream::from_std(socket)
    };
    let (stdin, stdout) = (io::stdin(), io::stdout());
    crate::platform::widen_pipe(&stdout);
    let reader: Reader = match kind(stdin.as_fd())? {
        FileType::Fifo => {
            Box::new(pipe::Receiver::from_owned_fd(stdin.as_fd().try_clone_to_owned()?)?)
        }
        FileType::Socket => Box::new(socket(stdin.as_fd())?),
        _ => Box::new(tokio::io::stdin()),
    };
    let writer: Writer = match kind(stdout.as_fd())? {
        FileType::Fifo => {
            Box::new(pipe::Sender::from_owned_fd(stdout.as_fd().try_clone_to_owned()?)?)
        }
        FileType::Socket => Box::new(socket(stdout.as_fd())?),
        _ => Box::new(tokio::io::stdout()),
    };
    Ok((reader, writer))
}

async fn read_all(reader: Reader, limit: usize, duplex: Arc<Duplex>) {
    let mut input = BufReader::with_capacity(256 << 10, reader);
    while let Some(line) = read_line(&mut input, limit).await {
        let accepted = match line {
            Ok(line) if line.trim_ascii().is_empty() => Ok(()),
            Ok(line) => duplex.accept(line.into(), None).await,
            Err(too_large) => Err(too_large),
        };
        if let Err(rejection) = accepted {
            duplex.reject(&rejection).await;
        }
        // The buffer holds thousands of lines, and reading from it never yields.
        tokio::task::coop::consume_budget().await;
    }
    duplex.end_input();
}

/// None at the end of input. Of a line that is too long, only the ends are kept, to find its id in.
async fn read_line(
    input: &mut BufReader<Reader>,
    limit: usize,
) -> Option<Result<Vec<u8>, Rejection>> {
    let (mut line, mut is_too_long) = (Vec::new(), false);
    loop {
        let bytes = input.fill_buf().await.unwrap_or_default();
        let is_at_end = bytes.is_empty();
        if is_at_end && line.is_empty() {
            return None;
        }
        let newline = memchr::memchr(b'\n', bytes);
        line.extend_from_slice(&bytes[..newline.unwrap_or(bytes.len())]);
        let used = newline.map_or(bytes.len(), |at| at + 1);
        input.consume(used);
        is_too_long |= line.len() > limit;
        if is_too_long && line.len() > 2 * ID_SEARCH_BYTES {
            line.drain(ID_SEARCH_BYTES..line.len() - ID_SEARCH_BYTES);
        }
        if newline.is_some() || is_at_end {
            return Some(if is_too_long { Err(wire::too_large(limit, &line)) } else { Ok(line) });
        }
        // A client that writes as fast as this reads would keep all else waiting.
        tokio::task::yield_now().await;
    }
}

fn as_line(mut message: Vec<u8>) -> Bytes {
    message.push(b'\n');
    message.into()
}

async fn write_all(
    mut writer: Writer,
    mut lines: UnboundedReceiver<Outgoing>,
    stop: CancellationToken,
) {
    while let Some(line) = lines.recv().await {
        if write_line(&mut writer, line).await.is_err() {
            // Nobody is left to serve.
            stop.cancel();
            return;
        }
    }
}

async fn write_line(writer: &mut Writer, line: Outgoing) -> io::Result<()> {
    for piece in line {
        writer.write_all(&piece).await?;
        writer.flush().await?;
    }
    Ok(())
}
