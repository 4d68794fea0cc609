//! `listDirectory`, `searchFiles` and `findFiles`. The host walks; this words the result.

use crate::{counted, omissions};
use combined_mcp_sdk::files::{self, Gaps, Kind, ScanOptions, Selection, WalkOptions};
use combined_mcp_sdk::search::{self, Omission};
use combined_mcp_sdk::{Result, tool};
use std::fmt::Write;
use std::num::NonZeroU64;
use std::time::{Duration, UNIX_EPOCH};

/// More than this would not fit the plugin's memory.
const MOST_RESULTS: u64 = 200_000;
const MOST_CONTEXT: u64 = 100;
const MOST_DEPTH: u64 = 1000;

/// List a folder. Folders end in /, links in @. Ignored folders and .git are not entered.
#[tool(read_only, paths(read(path)))]
pub fn list_directory(
    path: Option<String>,
    /// Levels; default 1
    depth: Option<NonZeroU64>,
    /// Add size and time
    details: bool,
) -> Result<String> {
    let path = path.as_deref().unwrap_or(".");
    let depth = at_most(depth, 1, MOST_DEPTH);
    let selection = Selection { include: vec![], exclude: vec![], use_ignore_files: depth > 1 };
    let options =
        WalkOptions { folders: true, details, max_depth: Some(depth), limit: MOST_RESULTS as u32 };
    let (walked, mut omitted) = search::walk(path, &selection, options)?;
    if depth == 1 {
        // Nobody takes a plain listing for the whole tree.
        omitted.clear();
    }
    let mut text = String::new();
    for entry in &walked.entries {
        push_name(&mut text, if entry.path.is_empty() { path } else { &entry.path });
        text.push_str(match entry.kind {
            Kind::Folder => "/",
            Kind::Link => "@",
            Kind::File | Kind::Other => "",
        });
        if details {
            // The formatter ends with the year 9999.
            let time =
                UNIX_EPOCH + Duration::from_secs(entry.modified.clamp(0, 253_402_300_799) as u64);
            let size =
                if entry.kind == Kind::File { entry.size.to_string() } else { "-".to_owned() };
            let _ = write!(text, "\t{size}\t{}", humantime::format_rfc3339_seconds(time));
        }
        text.push('\n');
    }
    if walked.total as usize > walked.entries.len() {
        let _ = writeln!(text, "[The first {} of {} entries.]", walked.entries.len(), walked.total);
    }
    // Ignored entries are in the list.
    let gaps = Gaps { ignored: 0, ..walked.gaps };
    let when_empty = if gaps.denied > 0 { "Nothing to list." } else { "The folder is empty." };
    let root = Root { real: path.to_owned(), shown: String::new() };
    Ok(root.finish(text, when_empty, &gaps, &omitted))
}

/// Search file contents by regex. Gives path:line:text. Honours .gitignore; includes dotfiles.
#[tool(read_only, paths(read(path)))]
pub fn search_files(
    pattern: String,
    /// Folder or file
    path: Option<String>,
    /// Globs, such as *.rs
    include: Option<Vec<String>>,
    exclude: Option<Vec<String>>,
    ignore_case: bool,
    /// The pattern is plain text
    literal: bool,
    /// Lines around each match
    context: Option<u64>,
    files_only: bool,
    /// Give path:matches
    count: bool,
    /// Matches may span lines; (?s) lets . match \n
    multiline: bool,
    /// Search ignored files too
    no_ignore: bool,
    /// Most matches; default 200
    limit: Option<NonZeroU64>,
) -> Result<String> {
    let root = Root::at(path)?;
    let selection = root.selection(include.unwrap_or_default(), exclude, no_ignore);
    let wanted_context = if files_only || count { 0 } else { context.unwrap_or(0) };
    let context = wanted_context.min(MOST_CONTEXT) as u32;
    let most_matches = MOST_RESULTS / u64::from(2 * context + 1);
    let limit = at_most(limit, 200, most_matches);
    let options = ScanOptions {
        pattern,
        literal,
        ignore_case,
        context,
        first_only: files_only,
        limit,
        line_bytes: 300,
    };
    if count {
        return count_matches(&root, &selection, &options, multiline);
    }
    let (scanned, omitted) = search::scan(&root.real, &selection, &options, multiline)?;
    let mut text = String::new();
    for file in &scanned.files {
        let mut name = String::new();
        root.push_path(&mut name, &file.path);
        if files_only {
            let _ = writeln!(text, "{name}");
            continue;
        }
        let mut next = 0;
        for line in &file.lines {
            if context > 0 && line.number != next && !text.is_empty() {
                text.push_str("--\n");
            }
            next = line.number + 1;
            let mark = if line.matches { ':' } else { '-' };
            let _ = writeln!(text, "{name}{mark}{}{mark}{}", line.number, line.text);
        }
    }
    if wanted_context > MOST_CONTEXT && !text.is_empty() {
        let _ = writeln!(text, "[context was lowered to {MOST_CONTEXT}, its maximum.]");
    }
    if scanned.more {
        let advice = advice_on_limit(limit, most_matches);
        let _ = writeln!(text, "[There are more than {limit}. Narrow the search{advice}.]");
    }
    Ok(root.finish(text, "No matches.", &scanned.gaps, &omitted))
}

fn count_matches(
    root: &Root,
    selection: &Selection,
    options: &ScanOptions,
    multiline: bool,
) -> Result<String> {
    let (found, omitted) = search::count(&root.real, selection, options, multiline)?;
    let mut text = String::new();
    for file in &found.files {
        root.push_path(&mut text, &file.path);
        let _ = write!(text, ":{}", file.matches);
        // grep counts lines, so a reader may expect either number.
        if file.lines < file.matches {
            let _ = write!(text, " (on {})", counted(file.lines as usize, "line"));
        }
        text.push('\n');
    }
    let (files, matches) = (found.total_files, found.total_matches);
    if files > options.limit {
        let (limit, advice) = (options.limit, advice_on_limit(options.limit, MOST_RESULTS));
        let _ = writeln!(text, "[The first {limit} files. Narrow the search{advice}.]");
    }
    if files > 1 {
        let _ = writeln!(text, "[{matches} matches in {files} files.]");
    }
    Ok(root.finish(text, "No matches.", &found.gaps, &omitted))
}

/// Find files by glob, such as src/**/*.{js,ts}. Without a slash it matches names at any depth.
#[tool(read_only, paths(read(path)))]
pub fn find_files(
    pattern: String,
    path: Option<String>,
    /// Globs
    exclude: Option<Vec<String>>,
    /// Find ignored files too
    no_ignore: bool,
    /// Default 1000
    limit: Option<NonZeroU64>,
) -> Result<String> {
    let root = Root::at(path)?;
    let selection = root.selection(vec![pattern], exclude, no_ignore);
    let limit = at_most(limit, 1000, MOST_RESULTS);
    let options = WalkOptions { folders: false, details: false, max_depth: None, limit };
    let (walked, omitted) = search::walk(&root.real, &selection, options)?;
    let mut text = String::new();
    for entry in &walked.entries {
        root.push_path(&mut text, &entry.path);
        text.push('\n');
    }
    if walked.total > limit {
        let (total, advice) = (walked.total, advice_on_limit(limit, MOST_RESULTS));
        let _ = writeln!(text, "[The first {limit} of {total}. Narrow the pattern{advice}.]");
    }
    Ok(root.finish(text, "No files match.", &walked.gaps, &omitted))
}

fn advice_on_limit(limit: u32, most: u64) -> &'static str {
    if u64::from(limit) < most { " or raise limit" } else { "; limit can go no higher" }
}

fn at_most(given: Option<NonZeroU64>, default: u64, most: u64) -> u32 {
    given.map_or(default, NonZeroU64::get).min(most) as u32
}

/// Where a search starts.
struct Root {
    real: String,
    /// Relative to the working directory where possible, so that results work as paths.
    shown: String,
}

impl Root {
    fn at(path: Option<String>) -> Result<Self> {
        let real = files::resolve(path.as_deref().unwrap_or("."))?;
        let relative = files::working_directory().and_then(|base| {
            Some(std::path::Path::new(&real).strip_prefix(base).ok()?.to_str()?.to_owned())
        });
        Ok(Self { shown: relative.unwrap_or_else(|| real.clone()), real })
    }

    fn selection(
        &self,
        include: Vec<String>,
        exclude: Option<Vec<String>>,
        no_ignore: bool,
    ) -> Selection {
        let inside = |glob: String| match glob.strip_prefix(self.real.trim_end_matches('/')) {
            Some(rest) if rest.starts_with('/') => rest.to_owned(),
            _ => glob,
        };
        Selection {
            include: include.into_iter().map(inside).collect(),
            exclude: exclude.into_iter().flatten().map(inside).collect(),
            use_ignore_files: !no_ignore,
        }
    }

    fn push_path(&self, text: &mut String, relative: &str) {
        push_name(text, &self.shown);
        if !self.shown.is_empty() && !self.shown.ends_with('/') && !relative.is_empty() {
            text.push('/');
        }
        push_name(text, relative);
    }

    fn finish(
        &self,
        mut text: String,
        when_empty: &str,
        gaps: &Gaps,
        omitted: &[Omission],
    ) -> String {
        if text.is_empty() {
            let _ = writeln!(text, "{when_empty}");
        }
        let show = |relative: &str| {
            let mut path = String::new();
            self.push_path(&mut path, relative);
            if path.is_empty() { ".".to_owned() } else { path }
        };
        text + &omissions::notes(gaps, omitted, show)
    }
}

/// A name with a line break in it must not pass for two results.
fn push_name(text: &mut String, name: &str) {
    if name.bytes().any(|byte| byte < b' ') {
        text.extend(name.escape_debug());
    } else {
        text.push_str(name);
    }
}
