//! `wasi:filesystem` under the grants, so that they bind a plugin on plain `std::fs`.
//!
//! To us a folder descriptor is only a path, and every operation on a path goes through `FileAccess`.
//! So links may cross from one grant to another, and a handle kept from before a rename gains
//! nothing. What is done with an open file is left to wasmtime-wasi.

use super::Context;
use super::files::{Deadline, check_move};
use crate::blocking::blocking;
use crate::grants::{Access, FileAccess, FileError, ParentFolder};
use crate::journal::Act;
use crate::paths;
use rustix::fs::{AtFlags, Mode, OFlags, Timespec, Timestamps};
use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use wasmtime::component::{HasData, Linker, Resource, ResourceTable};
use wasmtime_wasi::filesystem::{self, Descriptor, WasiFilesystemCtx, WasiFilesystemCtxView};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry,
    DirectoryEntryStream, ErrorCode, HostDescriptor, MetadataHashValue, NewTimestamp, OpenFlags,
    PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};
use wasmtime_wasi::{FsPerms, OpenMode};

type Handle = Resource<Descriptor>;

pub struct WasiFilesCapability {
    context: Arc<Context>,
    /// The real path behind each of the guest's folder descriptors.
    folders: HashMap<u32, PathBuf>,
}

/// The capability, with the parts of WASI that its descriptors and streams live in.
pub struct WasiFilesView<'a> {
    context: &'a Context,
    folders: &'a mut HashMap<u32, PathBuf>,
    wasi: &'a mut WasiFilesystemCtx,
    table: &'a mut ResourceTable,
}

impl HasData for WasiFilesCapability {
    type Data<'a> = WasiFilesView<'a>;
}

impl WasiFilesCapability {
    /// Takes the place of wasmtime-wasi's own `wasi:filesystem`.
    pub fn link<T: Send>(
        linker: &mut Linker<T>,
        view: fn(&mut T) -> WasiFilesView<'_>,
    ) -> wasmtime::Result<()> {
        linker.allow_shadowing(true);
        types::add_to_linker::<T, Self>(linker, view)?;
        preopens::add_to_linker::<T, Self>(linker, view)
    }

    pub fn new(context: Arc<Context>) -> Self {
        Self { context, folders: HashMap::new() }
    }

    pub fn view<'a>(
        &'a mut self,
        wasi: &'a mut WasiFilesystemCtx,
        table: &'a mut ResourceTable,
    ) -> WasiFilesView<'a> {
        WasiFilesView { context: &self.context, folders: &mut self.folders, wasi, table }
    }
}

fn borrowed(handle: &Handle) -> Handle {
    Resource::new_borrow(handle.rep())
}

fn follows(flags: PathFlags) -> bool {
    flags.contains(PathFlags::SYMLINK_FOLLOW)
}

fn open_to_write(
    files: &FileAccess,
    real: &Path,
    flags: OFlags,
    truncates: bool,
) -> Result<(File, Metadata), FileError> {
    files.record(Act::Open(real), || {
        let (file, found) = files.open(real, flags)?;
        // Only now, since `open` may yet have refused the file.
        if truncates {
            file.set_len(0).map_err(FileError::at(real))?;
        }
        Ok((file, found))
    })
}

impl preopens::Host for WasiFilesView<'_> {
    /// `/` comes last and grants nothing. It brings every other path here, to be denied by name.
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Handle, String)>> {
        static ROOT: OnceLock<filesystem::Dir> = OnceLock::new();
        let root = match ROOT.get() {
            Some(root) => root,
            None => {
                let root = paths::open("/".as_ref(), OFlags::PATH)?.into();
                ROOT.get_or_init(|| {
                    filesystem::Dir::new(root, FsPerms::ReadOnly, OpenMode::all(), true)
                })
            }
        };
        let grants = self.context.files.grants.clone();
        let granted = grants
            .folders
            .iter()
            .filter(|folder| folder.is_folder)
            .map(|folder| folder.path.as_path());
        let mut preopens = Vec::new();
        for path in granted.filter(|path| path.parent().is_some()).chain([Path::new("/")]) {
            let handle = self.table.push(Descriptor::Dir(root.clone()))?;
            self.folders.insert(handle.rep(), path.to_owned());
            preopens.push((handle, path.to_string_lossy().into_owned()));
        }
        Ok(preopens)
    }
}

impl WasiFilesView<'_> {
    fn filesystem(&mut self) -> WasiFilesystemCtxView<'_> {
        WasiFilesystemCtxView { ctx: self.wasi, table: self.table }
    }

    fn errno(&self, error: impl Into<FileError>) -> FsError {
        match self.context.noted(error) {
            FileError::Denied(_) => ErrorCode::Access.into(),
            FileError::Io(_, error) if error.kind() == ErrorKind::Unsupported => {
                ErrorCode::Unsupported.into()
            }
            FileError::Io(_, error) => error.into(),
        }
    }

    fn path_at(&self, folder: &Handle, path: &str) -> FsResult<PathBuf> {
        Ok(self.folders.get(&folder.rep()).ok_or(ErrorCode::NotDirectory)?.join(path))
    }

    fn locate(
        &self,
        folder: &Handle,
        path: &str,
        access: Access,
        follow: bool,
    ) -> FsResult<PathBuf> {
        self.context
            .files
            .locate(&self.path_at(folder, path)?, access, follow)
            .map_err(|error| self.errno(error))
    }

    /// The folders above a grant are known to exist, and libraries look at them on their way down.
    fn above_grant(&self, folder: &Handle, path: &str) -> FsResult<Option<PathBuf>> {
        let path: PathBuf = self.path_at(folder, path)?.components().collect();
        Ok(self
            .context
            .files
            .grants
            .folders
            .iter()
            .any(|grant| paths::is_within(&grant.path, &path))
            .then_some(path))
    }

    fn open_parent(&self, real: &Path) -> FsResult<ParentFolder> {
        self.context.files.open_parent(real).map_err(|error| self.errno(error))
    }

    /// A descriptor good only for asking about the entry itself.
    fn entry_at(&mut self, folder: &Handle, flags: PathFlags, path: &str) -> FsResult<Handle> {
        let real = match self.above_grant(folder, path)? {
            Some(real) => real,
            None => self.locate(folder, path, Access::Read, follows(flags))?,
        };
        let file = paths::open(&real, OFlags::PATH | OFlags::NOFOLLOW)?.into();
        Ok(self.table.push(Descriptor::File(filesystem::File::new(
            file,
            FsPerms::ReadOnly,
            OpenMode::empty(),
            true,
        )))?)
    }

    /// For a change before which history may have to copy a large file.
    async fn off_worker<T: Send + 'static>(
        &mut self,
        change: impl FnOnce(&FileAccess) -> T + Send + 'static,
    ) -> T {
        let files = self.context.files.clone();
        blocking(move || change(&files)).await
    }

    async fn remove_at(&mut self, folder: &Handle, path: &str, flags: AtFlags) -> FsResult<()> {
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

/// Leaves these methods to wasmtime-wasi.
macro_rules! delegate {
    ($(async fn $name:ident($($argument:ident: $ty:ty),*) -> $result:ty;)*) => {
        $(async fn $name(&mut self, handle: Handle, $($argument: $ty),*) -> $result {
            self.filesystem().$name(handle, $($argument),*).await
        })*
    };
    ($(fn $name:ident($($argument:ident: $ty:ty),*) -> $result:ty;)*) => {
        $(fn $name(&mut self, handle: Handle, $($argument: $ty),*) -> $result {
            self.filesystem().$name(handle, $($argument),*)
        })*
    };
}

impl HostDescriptor for WasiFilesView<'_> {
    delegate! {
        async fn advise(offset: u64, length: u64, advice: Advice) -> FsResult<()>;
        async fn sync() -> FsResult<()>;
        async fn sync_data() -> FsResult<()>;
        async fn get_flags() -> FsResult<DescriptorFlags>;
        async fn get_type() -> FsResult<DescriptorType>;
        async fn set_size(size: u64) -> FsResult<()>;
        async fn set_times(accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()>;
        async fn read(length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)>;
        async fn write(bytes: Vec<u8>, offset: u64) -> FsResult<u64>;
        async fn stat() -> FsResult<DescriptorStat>;
        async fn metadata_hash() -> FsResult<MetadataHashValue>;
        async fn is_same_object(other: Handle) -> wasmtime::Result<bool>;
    }

    delegate! {
        fn read_via_stream(offset: u64) -> FsResult<Resource<DynInputStream>>;
        fn write_via_stream(offset: u64) -> FsResult<Resource<DynOutputStream>>;
        fn append_via_stream() -> FsResult<Resource<DynOutputStream>>;
    }

    fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        self.folders.remove(&handle.rep());
        HostDescriptor::drop(&mut self.filesystem(), handle)
    }

    async fn open_at(
        &mut self,
        folder: Handle,
        path_flags: PathFlags,
        path: String,
        open: OpenFlags,
        wanted: DescriptorFlags,
    ) -> FsResult<Handle> {
        let writes = wanted.contains(DescriptorFlags::WRITE)
            || open.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE);
        let follow = follows(path_flags) && !open.contains(OpenFlags::EXCLUSIVE);
        let real =
            self.locate(&folder, &path, if writes { Access::Write } else { Access::Read }, follow)?;
        let mut flags = match (writes, wanted.contains(DescriptorFlags::READ)) {
            (true, true) => OFlags::RDWR,
            (true, false) => OFlags::WRONLY,
            (false, _) => OFlags::RDONLY,
        };
        flags.set(OFlags::CREATE, open.contains(OpenFlags::CREATE));
        flags.set(OFlags::EXCL, open.contains(OpenFlags::EXCLUSIVE));
        flags.set(OFlags::DIRECTORY, open.contains(OpenFlags::DIRECTORY));
        let opened = if writes {
            let real = real.clone();
            let truncates = open.contains(OpenFlags::TRUNCATE);
            self.off_worker(move |files| open_to_write(files, &real, flags, truncates)).await
        } else {
            self.context.files.open(&real, flags)
        };
        let (file, found) = opened.map_err(|error| self.errno(error))?;
        if found.is_dir() {
            let handle = self.table.push(Descriptor::Dir(filesystem::Dir::new(
                file,
                FsPerms::ReadOnly,
                OpenMode::all(),
                true,
            )))?;
            self.folders.insert(handle.rep(), real);
            return Ok(handle);
        }
        let mut mode = if writes { OpenMode::WRITE } else { OpenMode::empty() };
        mode.set(OpenMode::READ, !flags.contains(OFlags::WRONLY));
        let permissions = if writes { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
        // A write can wait on the disk for long, so only reads stay on this thread.
        Ok(self.table.push(Descriptor::File(filesystem::File::new(
            file,
            permissions,
            mode,
            !writes,
        )))?)
    }

    async fn read_directory(&mut self, folder: Handle) -> FsResult<Resource<DirectoryEntryStream>> {
        let opened = self
            .open_at(
                folder,
                PathFlags::empty(),
                ".".to_owned(),
                OpenFlags::DIRECTORY,
                DescriptorFlags::READ,
            )
            .await?;
        let entries = self.filesystem().read_directory(borrowed(&opened)).await;
        HostDescriptor::drop(self, opened).map_err(FsError::trap)?;
        entries
    }

    async fn stat_at(
        &mut self,
        folder: Handle,
        flags: PathFlags,
        path: String,
    ) -> FsResult<DescriptorStat> {
        let entry = self.entry_at(&folder, flags, &path)?;
        let found = self.filesystem().stat(borrowed(&entry)).await;
        self.table.delete(entry)?;
        found
    }

    async fn metadata_hash_at(
        &mut self,
        folder: Handle,
        flags: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        let entry = self.entry_at(&folder, flags, &path)?;
        let hash = self.filesystem().metadata_hash(borrowed(&entry)).await;
        self.table.delete(entry)?;
        hash
    }

    async fn readlink_at(&mut self, folder: Handle, path: String) -> FsResult<String> {
        if self.above_grant(&folder, &path)?.is_some() {
            return Err(ErrorCode::Invalid.into());
        }
        let parent = self.open_parent(&self.locate(&folder, &path, Access::Read, false)?)?;
        let target = parent.folder.read_link_contents(&parent.name)?;
        Ok(target.into_os_string().into_string().map_err(|_| ErrorCode::IllegalByteSequence)?)
    }

    async fn create_directory_at(&mut self, folder: Handle, path: String) -> FsResult<()> {
        if self.above_grant(&folder, &path)?.is_some() {
            return Err(ErrorCode::Exist.into());
        }
        let real = self.locate(&folder, &path, Access::Write, false)?;
        let parent = self.open_parent(&real)?;
        self.record(Act::Make(&real), || {
            rustix::fs::mkdirat(&parent.folder, &parent.name, Mode::from(0o777))
        })
    }

    async fn set_times_at(
        &mut self,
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
    async fn link_at(
        &mut self,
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
    async fn symlink_at(&mut self, folder: Handle, target: String, path: String) -> FsResult<()> {
        let (real, parent) = self.new_name_at(&folder, &path)?;
        self.record(Act::Make(&real), || {
            rustix::fs::symlinkat(target, &parent.folder, &parent.name)
        })
    }

    async fn rename_at(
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

    async fn remove_directory_at(&mut self, folder: Handle, path: String) -> FsResult<()> {
        self.remove_at(&folder, &path, AtFlags::REMOVEDIR).await
    }

    async fn unlink_file_at(&mut self, folder: Handle, path: String) -> FsResult<()> {
        self.remove_at(&folder, &path, AtFlags::empty()).await
    }
}

impl types::HostDirectoryEntryStream for WasiFilesView<'_> {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        self.filesystem().read_directory_entry(stream).await
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        types::HostDirectoryEntryStream::drop(&mut self.filesystem(), stream)
    }
}

impl types::Host for WasiFilesView<'_> {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        self.filesystem().filesystem_error_code(error)
    }
}
