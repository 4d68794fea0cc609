//! The file system calls that POSIX lacks.

use rustix::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use rustix::fs::{AtFlags, FileType, RawDir, RenameFlags, StatFs};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::path::Path;

pub fn sync_file_system(any_file: OwnedFd) -> io::Result<()> {
    Ok(rustix::fs::syncfs(any_file)?)
}

/// Sends a file's contents on their way to the disk, so that a later sync has less to wait for.
#[expect(unsafe_code, reason = "rustix has no sync_file_range")]
pub fn start_writing_back(file: impl AsFd) {
    // SAFETY: the call takes numbers, and touches no memory. Its errors are the sync's to report.
    unsafe { libc::sync_file_range(file.as_fd().as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// A file without a name or a disk.
pub fn memory_file() -> io::Result<std::fs::File> {
    Ok(rustix::fs::memfd_create("combined-mcp", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

/// Swaps two entries of a folder in one step. `Unsupported` where the file system cannot.
pub fn exchange(folder: impl AsFd, a: &OsStr, b: &OsStr) -> io::Result<()> {
    match rustix::fs::renameat_with(&folder, a, &folder, b, RenameFlags::EXCHANGE) {
        Err(Errno::INVAL) => Err(io::ErrorKind::Unsupported.into()),
        exchanged => Ok(exchanged?),
    }
}

/// Renames an entry, unless the new name is taken.
pub fn rename_to_free_name(
    from: impl AsFd,
    name: &OsStr,
    to: impl AsFd,
    new_name: &OsStr,
) -> io::Result<()> {
    let is_taken = || rustix::fs::statat(&to, new_name, AtFlags::SYMLINK_NOFOLLOW).is_ok();
    match rustix::fs::renameat_with(&from, name, &to, new_name, RenameFlags::NOREPLACE) {
        // Some network file systems lack the flag.
        Err(Errno::INVAL) if is_taken() => Err(Errno::EXIST.into()),
        Err(Errno::INVAL) => Ok(rustix::fs::renameat(&from, name, &to, new_name)?),
        renamed => Ok(renamed?),
    }
}

pub fn is_remote(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(is_remote_kind)
}

pub fn is_on_remote(file: impl AsFd) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(is_remote_kind)
}

fn is_remote_kind(found: StatFs) -> bool {
    // NFS, SMB, CIFS, SMB2, FUSE, 9P, Ceph and AFS.
    const REMOTE: [u32; 8] = [
        0x6969,
        0x517B,
        0xFF53_4D42,
        0xFE53_4D42,
        0x6573_5546,
        0x0102_1997,
        0x00C3_6400,
        0x5346_414F,
    ];
    REMOTE.contains(&(found.f_type as u32))
}

/// A folder's entries, in two allocations.
pub struct Names {
    bytes: Vec<u8>,
    /// Where each name ends in `bytes`.
    entries: Vec<(usize, FileType)>,
}

impl Names {
    pub fn read(folder: BorrowedFd) -> io::Result<Self> {
        let mut names = Self { bytes: Vec::with_capacity(1024), entries: Vec::with_capacity(32) };
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        let mut listing = RawDir::new(folder, &mut buffer);
        while let Some(entry) = listing.next() {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            if name != b"." && name != b".." {
                names.bytes.extend_from_slice(name);
                names.entries.push((names.bytes.len(), entry.file_type()));
            }
        }
        Ok(names)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], FileType)> {
        let mut start = 0;
        self.entries.iter().map(move |(end, file_type)| {
            (&self.bytes[std::mem::replace(&mut start, *end)..*end], *file_type)
        })
    }
}
