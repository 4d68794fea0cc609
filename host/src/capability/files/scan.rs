//! Searching the files of a walk in parallel.

use super::bindings::search::{Counted, FileCount};
use super::bindings::{FileLines, Kind, Line, Omission, Scanned};
use super::deadline::Deadline;
use super::found::{Found, Tree};
use super::omissions::{Omissions, Reason};
use super::query::Query;
use super::searcher::{FileSearcher, Searched};
use crate::grants::FileAccess;
use crate::tree_cache::Summary;
use parking_lot::Mutex;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// What each file gave that gave anything, in order.
pub struct Results {
    files: Vec<(Vec<u8>, Searched)>,
    omissions: Omissions,
}

pub fn scan(files: &FileAccess, tree: Tree, query: &Query, deadline: &Deadline) -> Results {
    let found = &tree.found;
    let search = |searcher: &mut FileSearcher, entry: &Found| {
        let summary = entry.cached.as_ref().and_then(|cached| cached.summary());
        let omitted = match entry.kind {
            Kind::File if matches!(summary, Some(Summary::Unsearched)) => Some(Reason::Binary),
            Kind::File => match tree.open(files, entry) {
                Ok((file, size)) if is_false_alarm(searcher, &file, size, summary, query) => None,
                Ok((file, size)) => return searcher.search(&file, size, entry.path.is_empty()),
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                Err(_) => Some(Reason::Unreadable),
            },
            Kind::Link if !entry.is_linked_folder => Some(Reason::Link),
            Kind::Other => Some(Reason::Special),
            Kind::Link | Kind::Folder => None,
        };
        Searched::omitted(omitted)
    };

    // Files are taken in order, so stopping at the limit still leaves a prefix of the full result.
    let (next, matches, bytes) = (AtomicUsize::new(0), AtomicUsize::new(0), AtomicUsize::new(0));
    let (results, is_partial) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let work = || {
        let mut searcher = FileSearcher::new(query, deadline, &bytes);
        while matches.load(Ordering::Relaxed) <= query.options.limit as usize {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(entry) = found.get(index) else { break };
            let searched = search(&mut searcher, entry);
            if !searched.lines.is_empty()
                || searched.count.matches > 0
                || searched.omitted.is_some()
            {
                matches.fetch_add(count_matches(&searched.lines), Ordering::Relaxed);
                results.lock().push((index, searched));
            }
            if searcher.is_full() || deadline.has_passed() {
                is_partial.store(true, Ordering::Relaxed);
                break;
            }
        }
    };
    // This thread works too, so a search goes on even while others fill the pool.
    rayon::in_place_scope(|scope| {
        for _ in 1..rayon::current_num_threads().min(found.len() / 2) {
            scope.spawn(|_| work());
        }
        work();
    });

    let mut results = results.into_inner();
    results.sort_unstable_by_key(|(index, _)| *index);
    let files = results.into_iter().map(|(index, searched)| (found[index].path.to_vec(), searched));
    let (files, mut omissions) = (files.collect(), tree.omissions);
    omissions.is_partial |= is_partial.into_inner();
    Results { files, omissions }
}

/// Whether the few blocks of a large file that its summary could not rule out hold no match.
fn is_false_alarm(
    searcher: &mut FileSearcher,
    file: &File,
    size: u64,
    summary: Option<&Summary>,
    query: &Query,
) -> bool {
    let Some((blocks, needle)) = summary.and_then(|summary| query.sieve(summary)) else {
        return false;
    };
    let left: u64 = blocks.holding(needle).map(|lines| lines.end - lines.start).sum();
    let is_worth_it = !query.is_multiline && left <= size / 2;
    is_worth_it && !blocks.holding(needle).any(|lines| searcher.may_match_in(file, lines))
}

impl Results {
    pub fn lines(mut self, query: &Query) -> (Scanned, Vec<Omission>) {
        let (mut files, mut left, mut more) = (Vec::new(), query.options.limit as usize, false);
        for (path, Searched { mut lines, omitted, .. }) in self.files {
            if let Some(reason) = omitted {
                self.omissions.add(reason, &path);
            }
            let count = count_matches(&lines);
            more = count > left;
            if more {
                keep_first_matches(&mut lines, left, query.options.context);
            }
            if !lines.is_empty() {
                files.push(FileLines { path: String::from_utf8_lossy(&path).into(), lines });
            }
            // How far the threads got beyond this file is chance, and a reply must not depend on it.
            if more {
                break;
            }
            left -= count;
        }
        let (gaps, omissions) = self.omissions.report();
        (Scanned { files, more, gaps }, omissions)
    }

    pub fn counts(mut self, query: &Query) -> (Counted, Vec<Omission>) {
        let mut files = Vec::new();
        for (path, Searched { count, omitted, .. }) in self.files {
            if let Some(reason) = omitted {
                self.omissions.add(reason, &path);
            }
            if count.matches > 0 {
                let path = String::from_utf8_lossy(&path).into();
                files.push(FileCount { path, matches: count.matches, lines: count.lines });
            }
        }
        let total_files = files.len() as u32;
        let total_matches = files.iter().map(|file| file.matches).sum();
        files.truncate(query.options.limit as usize);
        let (gaps, omissions) = self.omissions.report();
        (Counted { files, total_files, total_matches, gaps }, omissions)
    }
}

fn count_matches(lines: &[Line]) -> usize {
    lines.iter().filter(|line| line.matches).count()
}

/// Keeps `count` matches, which is fewer than there are, with their context.
fn keep_first_matches(lines: &mut Vec<Line>, count: usize, context: u32) {
    let hits: Vec<_> = lines.iter().filter(|line| line.matches).map(|line| line.number).collect();
    let (kept, dropped) = hits.split_at(count);
    let last = kept.last().map_or(0, |number| number + u64::from(context));
    lines.retain(|line| line.number <= last && line.number < dropped[0]);
}
