//! The first bytes that a command sends, which say what it speaks and which host it means.

use crate::network::origin::Stream;
use std::io::{self, Cursor};
use tokio::io::AsyncReadExt;
use tokio_rustls::rustls::server::Acceptor;

const TLS_HANDSHAKE: u8 = 22;
const MOST_BYTES: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub enum Opening {
    /// With the name in its hello. There is none for an address.
    Tls(Option<String>),
    Http,
    /// It looks like one of those, and a lenient server might take it, but it cannot be checked.
    Malformed,
    Other,
}

/// None while more bytes are needed.
fn classify(bytes: &[u8]) -> Option<Opening> {
    if *bytes.first()? == TLS_HANDSHAKE {
        return hello(bytes);
    }
    // Servers skip empty lines before a request.
    let start = bytes.iter().position(|byte| !b"\r\n".contains(byte))?;
    let request = &bytes[start..];
    let method_length = request.iter().position(|byte| !byte.is_ascii_alphabetic())?;
    let target = request[method_length..].strip_prefix(b" ");
    let Some(target) = target.filter(|_| method_length > 0).map(<[u8]>::trim_ascii_start) else {
        return Some(Opening::Other);
    };
    let Some(end) = memchr::memchr(b'\n', target) else {
        // Other protocols may wait for an answer without ending their line.
        let may_be_target = target.first().is_none_or(|first| b"/*hH".contains(first));
        return if may_be_target { None } else { Some(Opening::Other) };
    };
    let is_http = memchr::memmem::find(&target[..end].to_ascii_uppercase(), b"HTTP/").is_some();
    Some(if is_http { Opening::Http } else { Opening::Other })
}

fn hello(mut bytes: &[u8]) -> Option<Opening> {
    let mut acceptor = Acceptor::default();
    while !bytes.is_empty() {
        match acceptor.read_tls(&mut bytes).ok().and_then(|_| acceptor.accept().ok()) {
            Some(Some(accepted)) => {
                return Some(Opening::Tls(
                    accepted.client_hello().server_name().map(str::to_owned),
                ));
            }
            Some(None) => {}
            None => return Some(Opening::Malformed),
        }
    }
    None
}

/// Reads on into `seen`, which keeps the bytes even if this future is dropped.
pub async fn read(client: &mut Stream, seen: &mut Vec<u8>) -> io::Result<Opening> {
    loop {
        if let Some(opening) = classify(seen) {
            return Ok(opening);
        }
        if seen.len() > MOST_BYTES {
            return Ok(Opening::Malformed);
        }
        seen.reserve(4096);
        if client.read_buf(seen).await? == 0 {
            return Ok(Opening::Other);
        }
    }
}

/// The stream as it was before the bytes were read.
pub fn rewind(client: Stream, seen: Vec<u8>) -> Stream {
    let (reader, writer) = tokio::io::split(client);
    Box::new(tokio::io::join(Cursor::new(seen).chain(reader), writer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_known_however_it_starts_and_other_protocols_are_not_held_up() {
        for request in
            ["GET / HTTP/1.1\r\n", "\r\n\r\nget  http://a/ http/1.0\n", "PRI * HTTP/2.0\r\n"]
        {
            assert_eq!(classify(request.as_bytes()), Some(Opening::Http), "{request:?}");
            assert_eq!(classify(&request.as_bytes()[..request.len() - 1]), None, "{request:?}");
        }
        for other in ["SSH-2.0-OpenSSH\r\n", "\0\0\0\x08", "*1\r\n", "PING\r\n", "get key\r\n"] {
            assert_eq!(classify(other.as_bytes()), Some(Opening::Other), "{other:?}");
        }
        assert_eq!(classify(&[TLS_HANDSHAKE, 3, 1, 0, 1]), None);
        assert_eq!(classify(&[TLS_HANDSHAKE, 9, 9, 0, 1, 0]), Some(Opening::Malformed));
    }
}
