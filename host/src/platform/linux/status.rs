//! What `statx` says of a file, as far as that shows whether it has changed.

use rustix::fd::AsFd;
use rustix::fs::{AtFlags, FileType, StatxAttributes, StatxFlags, StatxTimestamp};
use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

pub const SECOND: i64 = 1_000_000_000;
/// File times come from a clock that ticks at least every 10 ms.
const CLOCK_TICK: i64 = SECOND / 50;
/// Some file systems store only whole seconds, or even ones.
const COARSEST_TICK: i64 = 2 * SECOND;

/// Tells a file from all others, and from an earlier one that had its inode number.
#[derive(Clone, Copy, Hash, PartialEq, Eq)]
pub struct FileId {
    mount: u32,
    device: u32,
    pub inode: u64,
    /// Zero where the file system does not keep it.
    pub born: i64,
}

/// Times are in nanoseconds since 1970.
#[derive(Clone, Copy, PartialEq)]
pub struct FileStatus {
    pub id: FileId,
    pub file_type: FileType,
    pub size: u64,
    pub changed: i64,
    pub modified: i64,
    pub is_executable: bool,
    /// It has another hard link, or is mounted here from somewhere else.
    pub has_other_names: bool,
}

impl FileStatus {
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Self::of_entry(file, b"")
    }

    /// A link is not followed.
    pub fn of_entry(folder: impl AsFd, name: &[u8]) -> io::Result<Self> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME | StatxFlags::MNT_ID;
        let found = rustix::fs::statx(folder, name, flags, wanted)?;
        let id = FileId {
            mount: found.stx_mnt_id as u32,
            // The kernel's own device numbers have 20 bits for the minor part.
            device: found.stx_dev_major << 20 | found.stx_dev_minor,
            inode: found.stx_ino,
            born: nanoseconds(found.stx_btime),
        };
        let is_mounted = found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        Ok(Self {
            id,
            file_type: FileType::from_raw_mode(found.stx_mode.into()),
            size: found.stx_size,
            changed: nanoseconds(found.stx_ctime),
            modified: nanoseconds(found.stx_mtime),
            is_executable: found.stx_mode & 0o100 != 0,
            has_other_names: found.stx_nlink > 1 || is_mounted,
        })
    }

    /// Whether the next change will give it another status. One that comes within a tick of the
    /// last can leave the times as they are.
    pub fn is_settled(&self) -> bool {
        let tick = if self.changed % SECOND == 0 { COARSEST_TICK } else { CLOCK_TICK };
        now().abs_diff(self.changed) > tick.unsigned_abs()
    }
}

/// On the scale of a file's times.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64)
}

fn nanoseconds(time: StatxTimestamp) -> i64 {
    time.tv_sec.saturating_mul(SECOND).saturating_add(time.tv_nsec.into())
}
