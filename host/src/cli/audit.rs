//! `audit`.

use super::{printable, say};
use crate::audit::{Record, Verdict, rotated_files};
use crate::config::{Flags, Locations};
use anyhow::Result;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Options {
    /// Keep printing new entries
    #[arg(long, short)]
    follow: bool,
    /// Only what was refused
    #[arg(long)]
    denied: bool,
    /// Print the JSON lines
    #[arg(long)]
    json: bool,
}

/// A file of the log, and the line that a writer has only begun.
struct Source {
    reader: BufReader<File>,
    inode: u64,
    line: Vec<u8>,
}

impl Options {
    pub fn run(&self, flags: &Flags) -> Result<()> {
        let paths = rotated_files(&Locations::find(flags)?.audit_log());
        let mut current: Option<Source> = None;
        loop {
            let mut sources = Vec::new();
            for path in &paths {
                match File::open(path) {
                    Ok(file) => sources.push(Source {
                        inode: file.metadata()?.ino(),
                        reader: BufReader::new(file),
                        line: Vec::new(),
                    }),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => anyhow::bail!("{}: {error}", path.display()),
                }
            }
            // The file that was being read goes on, then those that rotation has put after it.
            let seen = current.as_ref().and_then(|current| {
                sources.iter().rposition(|source| source.inode == current.inode)
            });
            sources.drain(..seen.map_or(0, |seen| seen + 1));
            for mut source in current.take().into_iter().chain(sources) {
                self.print(&mut source)?;
                current = Some(source);
            }
            if !self.follow {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    fn print(&self, source: &mut Source) -> Result<()> {
        while source.reader.read_until(b'\n', &mut source.line)? > 0 && source.line.ends_with(b"\n")
        {
            let line = std::mem::take(&mut source.line);
            // A full disk can leave half a line.
            let Ok(record) = serde_json::from_slice::<Record>(&line) else { continue };
            if self.denied && record.outcome != Verdict::Denied && record.denied.is_none() {
                continue;
            }
            if self.json {
                say!("{}", terminal_safe_json(String::from_utf8_lossy(&line).trim_end()))?;
                continue;
            }
            let outcome = serde_json::to_value(record.outcome)?;
            let head = format!(
                "{} {} {} {} {}ms",
                record.time,
                record.caller,
                record.tool,
                outcome.as_str().unwrap_or_default(),
                record.ms
            );
            let parts: Vec<_> = [head]
                .into_iter()
                .chain(record.subject)
                .chain(record.hosts)
                .chain(record.denied)
                .collect();
            say!("{}", printable(&parts.join("  ")))?;
        }
        Ok(())
    }
}

/// JSON escapes only the controls below the space.
fn terminal_safe_json(json: &str) -> String {
    json.chars()
        .map(|letter| {
            if super::is_unprintable(letter) {
                format!("\\u{:04x}", letter as u32)
            } else {
                letter.to_string()
            }
        })
        .collect()
}
