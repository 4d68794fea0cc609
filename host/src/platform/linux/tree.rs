//! The helper's descendants. It is a subreaper, so no process of a command can leave them.

use rustix::process::{Pid, PidfdFlags, Signal};
use std::collections::HashMap;
use std::fs;

pub fn all_processes() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Some fields of `/proc/PID/stat`.
pub struct Status {
    parent: u32,
    group: u32,
    pub threads: u64,
    pub resident_pages: u64,
}

fn status(process: u32) -> Option<Status> {
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    // The name before these is in brackets, and may hold anything.
    let fields = std::str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
    let fields: Vec<_> = fields.split_whitespace().take(22).collect();
    // proc_pid_stat(5) numbers them from 1, and the first here is its third.
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    Some(Status {
        parent: field(4)? as u32,
        group: field(5).unwrap_or(0) as u32,
        threads: field(20)?,
        resident_pages: field(24)?,
    })
}

/// Its parent first.
pub fn ancestors(process: u32) -> impl Iterator<Item = u32> {
    let parent = |process: &u32| status(*process).map(|status| status.parent);
    std::iter::successors(parent(&process), parent).take(4096)
}

/// Takes a thread's id too.
pub fn is_descendant(process: u32) -> bool {
    ancestors(process).any(|ancestor| ancestor == std::process::id())
}

/// Their inodes, the newest first.
pub fn open_sockets(process: u32) -> impl Iterator<Item = u64> {
    let listed = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    let links: Vec<_> = listed.map(|entry| entry.path()).collect();
    links.into_iter().rev().filter_map(|link| {
        let target = link.read_link().ok()?;
        target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    })
}

pub fn descendants() -> Vec<(u32, Status)> {
    let mut by_parent: HashMap<u32, Vec<(u32, Status)>> = HashMap::new();
    for (process, status) in all_processes().into_iter().filter_map(|id| Some((id, status(id)?))) {
        by_parent.entry(status.parent).or_default().push((process, status));
    }
    let mut found = by_parent.remove(&std::process::id()).unwrap_or_default();
    let mut next = 0;
    while let Some((process, _)) = found.get(next) {
        found.extend(by_parent.remove(process).unwrap_or_default());
        next += 1;
    }
    found
}

/// A command has a session of its own, so a group is all inside the tree or all outside it.
pub fn holds_group(group: u32) -> bool {
    let is_member = |process: &u32| status(*process).is_some_and(|status| status.group == group);
    // Its leader may have ended.
    let member =
        if is_member(&group) { Some(group) } else { all_processes().into_iter().find(is_member) };
    member.is_some_and(is_descendant)
}

pub fn signal_all(signal: Signal) {
    // All are found first, since a parent that dies leaves a gap in the chain for a moment.
    for (process, _) in descendants() {
        // The handle is taken before a second look, so a reused id is never signalled.
        let handle = Pid::from_raw(process as i32)
            .and_then(|id| rustix::process::pidfd_open(id, PidfdFlags::empty()).ok());
        if let Some(handle) = handle.filter(|_| is_descendant(process)) {
            let _ = rustix::process::pidfd_send_signal(handle, signal);
        }
    }
}
