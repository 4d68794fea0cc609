//! The helper's descendants. It is a subreaper, so no process of a command can leave them.

use rustix::process::{Pid, PidfdFlags, Signal};
use std::fs;

pub fn all_processes() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The parent and the process group.
fn relations(process: u32) -> Option<(u32, u32)> {
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    // The name before these is in brackets, and may hold anything.
    let fields = std::str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
    let mut fields = fields.split_whitespace().skip(1).map(str::parse);
    Some((fields.next()?.ok()?, fields.next()?.ok()?))
}

/// Takes a thread's id too.
pub fn is_descendant(process: u32) -> bool {
    let parent =
        |process: &u32| relations(*process).map(|(parent, _)| parent).filter(|parent| *parent > 1);
    std::iter::successors(parent(&process), parent)
        .take(4096)
        .any(|ancestor| ancestor == std::process::id())
}

/// A command has a session of its own, so a group is all inside the tree or all outside it.
pub fn holds_group(group: u32) -> bool {
    let is_member = |process: &u32| relations(*process).is_some_and(|(_, found)| found == group);
    Some(group)
        .filter(is_member)
        .or_else(|| all_processes().into_iter().find(is_member))
        .is_some_and(is_descendant)
}

pub fn signal_all(signal: Signal) {
    // All are found first, since a parent that dies leaves a gap in the chain for a moment.
    let found: Vec<_> =
        all_processes().into_iter().filter(|process| is_descendant(*process)).collect();
    for process in found {
        // The handle is taken before a second look, so a reused id is never signalled.
        let handle = Pid::from_raw(process as i32)
            .and_then(|id| rustix::process::pidfd_open(id, PidfdFlags::empty()).ok());
        if let Some(handle) = handle.filter(|_| is_descendant(process)) {
            let _ = rustix::process::pidfd_send_signal(handle, signal);
        }
    }
}
