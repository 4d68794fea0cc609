//! The `files` interface: what WASI cannot do with files, under the same grants.

mod bindings;
mod content;
mod copy;
mod deadline;
mod filter;
mod found;
mod ignores;
mod in_place;
mod lock;
mod near;
mod omissions;
mod query;
mod rename;
mod replace;
mod scan;
mod search;
mod searcher;
mod snapshot;
mod summarize;
mod swap;
mod transaction;
mod transfer;
mod tree;
mod upkeep;
mod walk;
mod worktree;

pub use deadline::Deadline;
pub use rename::check_move;
pub use transaction::recover as recover_edits;

use super::Context;
use crate::blocking::blocking;
use crate::grants::{Access, FileAccess, FileError};
use crate::paths;
use crate::repository::repository_top;
use bindings::{ScanOptions, Scanned, Selection, WalkOptions, Walked};
use copy::{Copy, Purpose};
use lock::LockedFile;
use near::Effort;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};

/// Another server holds a lock for one edit, but some programs hold one for as long as they run.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// A tree takes as long as it is large, so work on trees has this many time limits of its own.
const TREE_TIME_FACTOR: u32 = 40;

const MOST_LOCKS: usize = 1024;

pub struct FilesCapability {
    context: Arc<Context>,
    table: ResourceTable,
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// For an entry that is there only while it is being made or removed.
fn hidden_name() -> String {
    format!("{}{}", crate::journal::HIDDEN_PREFIX, crate::random::short_id())
}

fn with_near_match(files: &FileAccess, error: FileError) -> FileError {
    let near = match &error {
        FileError::Io(path, _) if error.is(ErrorKind::NotFound) => {
            near::describe(files, path, Effort::Full)
        }
        _ => None,
    };
    match near {
        Some(near) => tree::with_note(error, &format!("Did you mean {near}?")),
        None => error,
    }
}

impl FilesCapability {
    pub fn link<T: Send>(
        linker: &mut Linker<T>,
        state: fn(&mut T) -> &mut Self,
    ) -> wasmtime::Result<()> {
        bindings::search::add_to_linker::<T, HasSelf<Self>>(linker, state)?;
        bindings::transaction::add_to_linker::<T, HasSelf<Self>>(linker, state)?;
        bindings::worktree::add_to_linker::<T, HasSelf<Self>>(linker, state)?;
        bindings::names::add_to_linker::<T, HasSelf<Self>>(linker, state)?;
        bindings::add_to_linker::<T, HasSelf<Self>>(linker, state)
    }

    pub fn new(context: Arc<Context>) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(MOST_LOCKS);
        Self { context, table }
    }

    pub fn release_locks(&mut self) {
        self.table = ResourceTable::new();
    }

    fn find(&self, given: &str, access: Access, follow: bool) -> Result<PathBuf, String> {
        self.context.find(given, access, follow)
    }

    fn sentence(&self, error: impl Into<FileError>) -> String {
        self.context.noted(error).to_string()
    }

    async fn on_disk<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&FileAccess, &Deadline) -> Result<T, FileError> + Send + 'static,
    ) -> Result<T, String> {
        let (context, deadline) = (self.context.clone(), Deadline::of(&self.context));
        let result = blocking(move || {
            work(&context.files, &deadline).map_err(|error| with_near_match(&context.files, error))
        });
        result.await.map_err(|error| self.sentence(error))
    }

    /// Like `on_disk`, for work that is known to be short.
    fn on_this_thread<T>(
        &self,
        work: impl FnOnce(&FileAccess, &Deadline) -> Result<T, FileError>,
    ) -> Result<T, String> {
        let files = &self.context.files;
        let result = work(files, &Deadline::of(&self.context));
        result.map_err(|error| self.sentence(with_near_match(files, error)))
    }

    /// Like `on_disk`, but the plugin's own clock stands still meanwhile.
    async fn on_tree(
        &mut self,
        work: impl FnOnce(&FileAccess, &Deadline) -> Result<(), FileError> + Send + 'static,
    ) -> Result<(), String> {
        let (call, started) = (self.context.call.clone(), Instant::now());
        let most = self.context.timeout.saturating_mul(TREE_TIME_FACTOR);
        let used = std::mem::replace(&mut *call.extra_time.lock(), most);
        let result = self.on_disk(work).await;
        *call.extra_time.lock() = most.min(used + started.elapsed());
        result
    }

    fn locked(&self, handle: &Resource<LockedFile>) -> Result<LockedFile, String> {
        self.table.get(handle).cloned().map_err(|error| error.to_string())
    }
}

impl bindings::Host for FilesCapability {
    async fn working_directory(&mut self) -> Option<String> {
        self.context.files.grants.working_directory.as_deref().map(text)
    }

    async fn resolve(&mut self, path: String) -> Result<String, String> {
        Ok(text(&self.find(&path, Access::Read, true)?))
    }

    async fn repository_top(&mut self, path: String) -> Result<Option<String>, String> {
        let Context { files, .. } = &*self.context;
        let asked = files.grants.expand(&path).ok();
        let found = asked.and_then(|asked| paths::resolve(&asked, true).ok());
        // A program needs the whole repository, so that is what a denial offers.
        if let Some(top) = found.as_ref().and_then(|found| repository_top(&found.real))
            && files.grants.folder_of(top).is_none()
        {
            let access = if files.read_only { Access::Read } else { Access::Write };
            files.check(top, access).map_err(|denial| self.sentence(denial))?;
        }
        let real = self.find(&path, Access::Read, true)?;
        let Some(top) = repository_top(&real) else { return Ok(None) };
        files.check(top, Access::Read).map_err(|denial| self.sentence(denial))?;
        Ok(Some(text(top)))
    }

    async fn lock(&mut self, path: String) -> Result<Resource<LockedFile>, String> {
        let real = self.find(&path, Access::Write, true)?;
        transaction::recover(&self.context.files).await;
        let locked = LockedFile::acquire(self.context.files.clone(), real, LOCK_TIMEOUT)
            .await
            .map_err(|error| self.sentence(error))?;
        self.table.push(locked).map_err(|error| error.to_string())
    }

    async fn walk(
        &mut self,
        root: String,
        selection: Selection,
        options: WalkOptions,
    ) -> Result<Walked, String> {
        Ok(bindings::search::Host::walk(self, root, selection, options).await?.0)
    }

    async fn scan(
        &mut self,
        root: String,
        selection: Selection,
        options: ScanOptions,
    ) -> Result<Scanned, String> {
        let (mut scanned, omissions) =
            bindings::search::Host::scan(self, root, selection, options, false).await?;
        search::count_as_unreadable(&mut scanned.gaps, omissions);
        Ok(scanned)
    }

    async fn copy(
        &mut self,
        source: String,
        target: String,
        overwrite: bool,
    ) -> Result<(), String> {
        let (source, target) =
            (self.find(&source, Access::Read, true)?, self.find(&target, Access::Write, true)?);
        self.on_tree(move |files, deadline| {
            let (source, target, purpose) = (&*source, &*target, Purpose::Copy);
            Copy { files, source, target, overwrite, purpose, deadline }.run().map(drop)
        })
        .await
    }

    async fn move_(
        &mut self,
        source: String,
        target: String,
        overwrite: bool,
    ) -> Result<(), String> {
        let (source, target) =
            (self.find(&source, Access::Write, false)?, self.find(&target, Access::Write, false)?);
        self.on_tree(move |files, deadline| {
            rename::rename(files, &source, &target, overwrite, deadline)
        })
        .await
    }

    async fn remove(&mut self, path: String, recursive: bool) -> Result<(), String> {
        let real = self.find(&path, Access::Write, false)?;
        self.on_tree(move |files, deadline| tree::remove(files, &real, recursive, deadline)).await
    }

    async fn create_folder(&mut self, path: String) -> Result<bool, String> {
        let real = self.find(&path, Access::Write, true)?;
        self.on_disk(move |files, _| files.create_folder(&real)).await
    }
}

impl bindings::names::Host for FilesCapability {
    async fn near_match(&mut self, path: String, quick: bool) -> Option<String> {
        let files = &self.context.files;
        let real = files.locate(&files.grants.expand(&path).ok()?, Access::Read, true).ok()?;
        let effort = if quick { Effort::Quick } else { Effort::Full };
        self.on_disk(move |files, _| Ok(near::describe(files, &real, effort))).await.ok()?
    }
}

impl bindings::HostLockedFile for FilesCapability {
    async fn read(
        &mut self,
        handle: Resource<LockedFile>,
        limit: u64,
    ) -> Result<Option<Vec<u8>>, String> {
        self.locked(&handle)?
            .read(limit.min(self.context.memory as u64))
            .map_err(|error| error.to_string())
    }

    async fn replace(
        &mut self,
        handle: Resource<LockedFile>,
        contents: Vec<u8>,
    ) -> Result<(), String> {
        let locked = self.locked(&handle)?;
        let replacing = self
            .on_disk(move |files, deadline| replace::replace(files, &locked, &contents, deadline));
        if let Some(replaced) = replacing.await? {
            replace::close_after_reply(replaced);
        }
        Ok(())
    }

    async fn append(
        &mut self,
        handle: Resource<LockedFile>,
        contents: Vec<u8>,
    ) -> Result<(), String> {
        let locked = self.locked(&handle)?;
        self.on_disk(move |files, _| replace::append(files, &locked, &contents)).await
    }

    async fn drop(&mut self, handle: Resource<LockedFile>) -> wasmtime::Result<()> {
        self.table.delete(handle)?;
        Ok(())
    }
}
