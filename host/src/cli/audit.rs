//! `audit`.

use super::say;
use crate::audit::{Record, Verdict, rotated_files};
use crate::config::{Flags, Locations};
use crate::paths;
use crate::repository::repository_top;
use crate::text::printable;
use anyhow::Result;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[derive(clap::Args)]
pub struct Options {
    /// Keep printing new entries
    #[arg(long, short)]
    follow: bool,
    /// Only what was refused
    #[arg(long)]
    denied: bool,
    /// Only this project's, with its linked worktrees
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Only what ended within this time, such as 20m or 2d
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Only this session's
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only this call's
    #[arg(long, value_name = "ID")]
    call: Option<String>,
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

/// The options that choose records, made ready to compare.
struct Filter<'a> {
    options: &'a Options,
    /// The folder that was named, and the top of the repository around it.
    projects: Vec<String>,
    earliest: Option<SystemTime>,
}

impl<'a> Filter<'a> {
    fn new(options: &'a Options, at: &Locations) -> Result<Self> {
        let mut projects = Vec::new();
        if let Some(given) = &options.project {
            let real = paths::resolve(&paths::expand(given, &at.home, &at.current), true)?.real;
            let top = repository_top(&real).filter(|_| real.exists());
            let folders = [Some(real.as_path()), top].into_iter().flatten();
            projects.extend(folders.map(|folder| folder.to_string_lossy().into_owned()));
        }
        let earliest =
            options.since.map(|since| SystemTime::now().checked_sub(since).unwrap_or(UNIX_EPOCH));
        Ok(Self { options, projects, earliest })
    }

    fn keeps(&self, record: &Record) -> bool {
        let Options { denied, project, session, call, .. } = self.options;
        let mut folders = record.project.iter().chain(&record.worktree);
        let is_recent =
            |earliest| humantime::parse_rfc3339(&record.time).is_ok_and(|time| time >= earliest);
        (!denied || record.outcome == Verdict::Denied || record.denied.is_some())
            && (project.is_none() || folders.any(|folder| self.projects.contains(folder)))
            && (session.is_none() || *session == record.session)
            && (call.is_none() || *call == record.call)
            && self.earliest.is_none_or(is_recent)
    }
}

impl Options {
    pub fn run(&self, flags: &Flags) -> Result<()> {
        let at = Locations::find(flags)?;
        let (paths, filter) = (rotated_files(&at.audit_log()), Filter::new(self, &at)?);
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
                self.print(&mut source, &filter)?;
                current = Some(source);
            }
            if !self.follow {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    fn print(&self, source: &mut Source, filter: &Filter) -> Result<()> {
        while source.reader.read_until(b'\n', &mut source.line)? > 0 && source.line.ends_with(b"\n")
        {
            let line = std::mem::take(&mut source.line);
            // A full disk can leave half a line.
            let Ok(record) = serde_json::from_slice::<Record>(&line) else { continue };
            if !filter.keeps(&record) {
                continue;
            }
            if self.json {
                say!("{}", terminal_safe_json(String::from_utf8_lossy(&line).trim_end()))?;
                continue;
            }
            say!("{}", printable(&line_of(record)?))?;
        }
        Ok(())
    }
}

fn line_of(record: Record) -> Result<String> {
    let outcome = serde_json::to_value(record.outcome)?;
    let (outcome, Record { time, caller, tool, ms, .. }) =
        (outcome.as_str().unwrap_or_default(), &record);
    let mut parts = vec![format!("{time} {caller} {tool} {outcome} {ms}ms")];
    if record.unconfined {
        parts.push("UNCONFINED".to_owned());
    }
    parts.extend(record.subject);
    parts.extend(record.hosts);
    parts.extend(record.denied);
    parts.extend(record.worktree.or(record.project).map(|folder| format!("project={folder}")));
    parts.extend(record.session.map(|id| format!("session={id}")));
    parts.extend(record.call.map(|id| format!("call={id}")));
    Ok(parts.join("  "))
}

/// JSON escapes only the controls below the space.
fn terminal_safe_json(json: &str) -> String {
    json.chars()
        .map(|letter| {
            if crate::text::is_unprintable(letter) {
                format!("\\u{:04x}", letter as u32)
            } else {
                letter.to_string()
            }
        })
        .collect()
}
