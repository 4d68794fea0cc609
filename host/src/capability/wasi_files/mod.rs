//! `wasi:filesystem` under the grants, so that they bind a plugin on plain `std::fs`.
//!
//! To us a folder descriptor is only a path, and every operation on a path goes through `FileAccess`.
//! So links may cross from one grant to another, and a handle kept from before a rename gains
//! nothing. What is done with an open file is left to wasmtime-wasi.

mod changes;

use super::Context;
use crate::grants::{Access, FileError, ParentFolder};
use crate::paths;
use rustix::fs::{AtFlags, OFlags};
use std::collections::HashMap;
use std::io::ErrorKind;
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
            self.open_to_write(real.clone(), flags, open.contains(OpenFlags::TRUNCATE)).await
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
        self.make_folder(folder, path)
    }

    async fn set_times_at(
        &mut self,
        folder: Handle,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        self.retime(folder, flags, path, accessed, modified)
    }

    async fn link_at(
        &mut self,
        folder: Handle,
        flags: PathFlags,
        path: String,
        new_folder: Handle,
        new_path: String,
    ) -> FsResult<()> {
        self.make_hard_link(folder, flags, path, new_folder, new_path)
    }

    async fn symlink_at(&mut self, folder: Handle, target: String, path: String) -> FsResult<()> {
        self.make_link(folder, target, path)
    }

    async fn rename_at(
        &mut self,
        folder: Handle,
        path: String,
        new_folder: Handle,
        new_path: String,
    ) -> FsResult<()> {
        self.rename(folder, path, new_folder, new_path).await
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
