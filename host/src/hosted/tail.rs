//! The end of what a server has printed on one stream.

use crate::text::printable;

const KEPT_BYTES: usize = 16 << 10;
const SHOWN_BYTES: usize = 2000;

#[derive(Default)]
pub struct Tail {
    bytes: Vec<u8>,
    /// How many bytes there have been.
    pub total: usize,
}

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        self.bytes.extend_from_slice(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        if self.bytes.len() > 2 * KEPT_BYTES {
            self.bytes.drain(..self.bytes.len() - KEPT_BYTES);
        }
    }

    pub fn since(&self, mark: usize) -> String {
        let start = self.bytes.len().saturating_sub(self.total - mark);
        String::from_utf8_lossy(&self.bytes[start..]).into_owned()
    }

    /// Each line is marked, so that none can pass for an `allow` line of ours.
    pub fn shown(&self, stream: &str) -> Option<String> {
        let text = self.since(self.total.saturating_sub(SHOWN_BYTES));
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        let lines: String = lines.map(|line| format!("\n| {}", printable(line))).collect();
        (!lines.is_empty()).then(|| format!(" The end of its {stream}:{lines}"))
    }
}
