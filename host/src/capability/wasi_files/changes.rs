//! The operations that change a file or a folder. Each is checked, and then made through the history.

use super::{Handle, WasiFilesView, follows};
use crate::blocking::blocking;
use crate::capability::files::{Deadline, check_move};
use crate::grants::{Access, FileAccess, FileError, ParentFolder};
use crate::journal::Act;
use rustix::fs::{AtFlags, Mode, OFlags, Timespec, Timestamps};
use std::fs::{File, Metadata};
use std::io;
use std::path::PathBuf;
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::{ErrorCode, NewTimestamp, PathFlags};

impl WasiFilesView<'_> {
    pub(super) async fn open_to_write(
        &mut self,
        real: PathBuf,
        flags: OFlags,
        truncates: bool,
    ) -> Result<(File, Metadata), FileError> {
        let open = move |files: &FileAccess| {
            files.record(Act::Open(&real), || {
                let (file, found) = files.open(&real, flags)?;
                // Only now, since `open` may yet have refused the file.
                if truncates {
                    file.set_len(0).map_err(FileError::at(&real))?;
                }
                Ok((file, found))
            })
        };
        self.off_worker(open).await
    }

    pub(super) fn make_folder(&self, folder: Handle, path: String) -> FsResult<()> {
        if self.above_grant(&folder, &path)?.is_some() {
            return Err(ErrorCode::Exist.into());
        }
        let real = self.locate(&folder, &path, Access::Write, false)?;
        let parent = self.open_parent(&real)?;
        self.record(Act::Make(&real), || {
            rustix::fs::mkdirat(&parent.folder, &parent.name, Mode::from(0o777))
        })
    }

    pub(super) fn retime(
        &self,
        folder: Handle,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let time = |time| match time {
            NewTimestamp::NoChange => Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_OMIT },
            NewTimestamp::Now => Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW },
            NewTimestamp::Timestamp(at) => {
                Timespec { tv_sec: at.seconds as i64, tv_nsec: at.nanoseconds.into() }
            }
        };
        let times = Timestamps { last_access: time(accessed), last_modification: time(modified) };
        let real = self.locate(&folder, &path, Access::Write, follows(flags))?;
        let parent = self.open_parent(&real)?;
        self.record(Act::Retime(&real), || {
            rustix::fs::utimensat(&parent.folder, &parent.name, &times, AtFlags::SYMLINK_NOFOLLOW)
        })
    }

    /// The source must be writable too, or its new name would be a way to write it.
    pub(super) fn make_hard_link(
        &self,
        folder: Handle,
        flags: PathFlags,
        path: String,
        new_folder: Handle,
        new_path: String,
    ) -> FsResult<()> {
        let from = self.locate(&folder, &path, Access::Write, follows(flags))?;
        let source = self.open_parent(&from)?;
        let (to, target) = self.new_name_at(&new_folder, &new_path)?;
        let link = || {
            rustix::fs::linkat(
                &source.folder,
                &source.name,
                &target.folder,
                &target.name,
                AtFlags::empty(),
            )
        };
        self.record(Act::Link { from: &from, to: &to }, link)
    }

    /// The target is checked when the link is followed, as with any other link.
    pub(super) fn make_link(&self, folder: Handle, target: String, path: String) -> FsResult<()> {
        let (real, parent) = self.new_name_at(&folder, &path)?;
        self.record(Act::Make(&real), || {
            rustix::fs::symlinkat(target, &parent.folder, &parent.name)
        })
    }

    pub(super) async fn rename(
        &mut self,
        folder: Handle,
        path: String,
        new_folder: Handle,
        new_path: String,
    ) -> FsResult<()> {
        let source = self.locate(&folder, &path, Access::Write, false)?;
        let target = self.locate(&new_folder, &new_path, Access::Write, false)?;
        self.context.files.check_link_name(&target).map_err(|denial| self.errno(denial))?;
        check_move(&self.context.files, &source, &target, &Deadline::of(self.context))
            .map_err(|error| self.errno(error))?;
        let (from, to) = (self.open_parent(&source)?, self.open_parent(&target)?);
        let rename = move || rustix::fs::renameat(&from.folder, &from.name, &to.folder, &to.name);
        let moved = self.off_worker(move |files| {
            files.record(Act::Move { from: &source, to: &target }, rename)
        });
        Ok(moved.await.map_err(io::Error::from)?)
    }

    /// For a change before which history may have to copy a large file.
    async fn off_worker<T: Send + 'static>(
        &mut self,
        change: impl FnOnce(&FileAccess) -> T + Send + 'static,
    ) -> T {
        let files = self.context.files.clone();
        blocking(move || change(&files)).await
    }

    pub(super) async fn remove_at(
        &mut self,
        folder: &Handle,
        path: &str,
        flags: AtFlags,
    ) -> FsResult<()> {
        let real = self.locate(folder, path, Access::Write, false)?;
        self.context.files.check_removable(&real).map_err(|denial| self.errno(denial))?;
        let parent = self.open_parent(&real)?;
        let unlink = move || rustix::fs::unlinkat(&parent.folder, &parent.name, flags);
        let removed = self.off_worker(move |files| files.record(Act::Remove(&real), unlink)).await;
        Ok(removed.map_err(io::Error::from)?)
    }

    fn new_name_at(&self, folder: &Handle, path: &str) -> FsResult<(PathBuf, ParentFolder)> {
        let real = self.locate(folder, path, Access::Write, false)?;
        let files = &self.context.files;
        let checked = files.check_removable(&real).and_then(|()| files.check_link_name(&real));
        checked.map_err(|denial| self.errno(denial))?;
        self.open_parent(&real).map(|parent| (real, parent))
    }

    fn record(&self, act: Act, change: impl FnOnce() -> rustix::io::Result<()>) -> FsResult<()> {
        Ok(self.context.files.record(act, change).map_err(io::Error::from)?)
    }
}
