//! Passing one socket's bytes to another without copying them.

use rustix::pipe::{PipeFlags, SpliceFlags, pipe_with, splice};
use std::io;
use tokio::io::Interest;
use tokio::net::TcpStream;

const PIECE_BYTES: usize = 1 << 20;

/// Until `from` ends.
pub async fn pass_on(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let (pipe_out, pipe_in) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    super::widen_pipe(&pipe_in);
    loop {
        // The pipe is empty here, so only a socket can be what is not ready.
        let fill = || Ok(splice(from, None, &pipe_in, None, PIECE_BYTES, SpliceFlags::NONBLOCK)?);
        let mut held = from.async_io(Interest::READABLE, fill).await?;
        if held == 0 {
            return Ok(());
        }
        while held > 0 {
            let drain = || Ok(splice(&pipe_out, None, to, None, held, SpliceFlags::NONBLOCK)?);
            held -= to.async_io(Interest::WRITABLE, drain).await?;
        }
    }
}
