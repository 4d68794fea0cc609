//! How much memory, and how many tasks, the helper's descendants hold.

use super::tree::{self, Status};
use crate::policy::wire::Usage;
use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const BLOCK_BYTES: u64 = 512;

/// A quick sum will do while it cannot be over `exact_above`, since the exact one takes the kernel
/// much longer. `private_memory` is the command's own `/dev/shm`, if it has one.
pub fn measure(exact_above: u64, private_memory: Option<&Path>) -> Usage {
    let tree = tree::descendants();
    let mut memory = tree.iter().map(|(_, status)| resident(status)).sum();
    let all_shared = bytes_in(&fs::read_to_string("/proc/meminfo").unwrap_or_default(), "Shmem:");
    if memory + all_shared.unwrap_or(0) > exact_above {
        memory = exact(&tree, private_memory);
    }
    Usage { memory, tasks: tree.iter().map(|(_, status)| status.threads).sum() }
}

fn resident(status: &Status) -> u64 {
    status.resident_pages * rustix::param::page_size() as u64
}

/// Counts once the pages that processes share, and adds files in memory that nobody has mapped.
fn exact(tree: &[(u32, Status)], private_memory: Option<&Path>) -> u64 {
    let (mut mapped, mut mapped_shared, mut memory_files) = (0, 0, HashMap::new());
    for (process, status) in tree {
        let rollup =
            fs::read_to_string(format!("/proc/{process}/smaps_rollup")).unwrap_or_default();
        mapped += bytes_in(&rollup, "Pss:").unwrap_or(resident(status));
        mapped_shared += bytes_in(&rollup, "Pss_Shmem:").unwrap_or(0);
        memory_files.extend(open_memory_files(*process));
    }
    let in_folder = private_memory.and_then(|folder| rustix::fs::statvfs(folder).ok());
    let in_folder = in_folder.map_or(0, |usage| (usage.f_blocks - usage.f_bfree) * usage.f_frsize);
    let in_files = memory_files.values().sum::<u64>() + in_folder;
    mapped + in_files.saturating_sub(mapped_shared)
}

/// The inode and size of each file that `memfd_create` has made.
fn open_memory_files(process: u32) -> impl Iterator<Item = (u64, u64)> {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|descriptor| {
        let target = descriptor.path().read_link().ok()?;
        let is_in_memory = target.as_os_str().as_encoded_bytes().starts_with(b"/memfd:");
        if !is_in_memory {
            return None;
        }
        let file = descriptor.path().metadata().ok()?;
        Some((file.ino(), file.blocks() * BLOCK_BYTES))
    })
}

fn bytes_in(report: &str, field: &str) -> Option<u64> {
    let kilobytes = report.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"))?;
    Some(kilobytes.trim().parse::<u64>().ok()? * 1024)
}
