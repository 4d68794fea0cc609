//! Mounting by handle. Commands can write some of the folders that are mounted on, so no step may
//! follow a link.

#![allow(unsafe_code)]

use super::tracee::checked;
use crate::paths;
use rustix::fd::{AsRawFd, OwnedFd};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags};
use std::io;
use std::path::Path;

/// A copy of the mounts at and below some path, not yet attached anywhere.
pub struct Tree(OwnedFd);

impl Tree {
    pub fn copy_of(real: &Path) -> io::Result<Self> {
        let handle = paths::open(real, OFlags::PATH | OFlags::NOFOLLOW)?;
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE
            | OpenTreeFlags::AT_EMPTY_PATH;
        Ok(Self(rustix::mount::open_tree(handle, "", flags)?))
    }

    /// Makes the mount point if it is missing.
    pub fn attach(self, at: &Path) -> io::Result<()> {
        let handle = || paths::open(at, OFlags::PATH | OFlags::NOFOLLOW);
        let point = handle().or_else(|_| {
            if FileType::from_raw_mode(rustix::fs::fstat(&self.0)?.st_mode).is_dir() {
                return make_folders(at);
            }
            make_folders(at.parent().unwrap_or(at))?;
            paths::open(at, OFlags::CREATE)
        })?;
        let flags =
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        Ok(rustix::mount::move_mount(self.0, "", point, "", flags)?)
    }
}

pub fn make_folders(path: &Path) -> io::Result<OwnedFd> {
    let open = || paths::open(path, OFlags::PATH | OFlags::DIRECTORY);
    match (open(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
            // Another helper may be making the same one.
            let _ = rustix::fs::mkdirat(make_folders(parent)?, name, Mode::from(0o755));
            open()
        }
        (opened, _) => opened,
    }
}

/// Mounts a new tmpfs.
pub fn mount_empty(at: &Path, options: &str) -> io::Result<()> {
    let folder = make_folders(at)?;
    let (flags, options) =
        (MountFlags::NOSUID | MountFlags::NODEV, std::ffi::CString::new(options)?);
    Ok(rustix::mount::mount("tmpfs", super::through(&folder), "tmpfs", flags, options.as_c_str())?)
}

/// Puts something that cannot be opened in a file's or a folder's place.
pub fn mask(real: &Path) -> io::Result<()> {
    match real.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            mount_empty(real, "mode=000")?;
            set_attributes(&paths::open(real, OFlags::PATH)?, libc::MOUNT_ATTR_RDONLY)
        }
        // A device on a mount that allows none. `git add` would take an empty file for the real one.
        Ok(_) => {
            let device = Tree::copy_of("/dev/null".as_ref())?;
            set_attributes(&device.0, libc::MOUNT_ATTR_NODEV | libc::MOUNT_ATTR_RDONLY)?;
            device.attach(real)
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

/// Does nothing to a path that is no mount point.
pub fn make_read_only(real: &Path) {
    if let Ok(handle) = paths::open(real, OFlags::PATH) {
        let _ = set_attributes(&handle, libc::MOUNT_ATTR_RDONLY);
    }
}

fn set_attributes(mount: &OwnedFd, attr_set: u64) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: the kernel reads the empty string and the struct, whose size it is told.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })?;
    Ok(())
}
