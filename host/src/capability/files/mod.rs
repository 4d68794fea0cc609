//! The `files` interface: what WASI cannot do with files, under the same grants.

mod ignores;
mod lock;
mod replace;
mod scan;
pub mod tree;
mod walk;

pub use lock::LockedFile;

use super::blocking;
use crate::grants::{Access, FileError, Files, repository_top};
use crate::wasm::State;
use crate::wasm::bindings::imported::files::{
    self, ScanOptions, Scanned, Selection, WalkOptions, Walked,
};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;
use wasmtime::component::Resource;

/// Another server holds a lock for one edit, but some programs hold one for as long as they run.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const EDIT_TIME: Duration = Duration::from_secs(1);

/// Tells long work that its call was cancelled, or is about to run out of time.
pub struct Patience {
    until: Instant,
    cancelled: CancellationToken,
}

impl Patience {
    fn is_over(&self) -> bool {
        self.cancelled.is_cancelled() || Instant::now() > self.until
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

impl State {
    fn find(&self, given: &str, access: Access, follow: bool) -> Result<PathBuf, String> {
        if given.is_empty() || given.contains('\0') {
            return Err(format!("{given:?} is not a path."));
        }
        let path = self.files.grants.expand(given).map_err(|denial| self.sentence(denial))?;
        self.files.locate(&path, access, follow).map_err(|error| self.sentence(error))
    }

    fn sentence(&self, error: impl Into<FileError>) -> String {
        self.noted(error).to_string()
    }

    async fn on_disk<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Files, &Patience) -> Result<T, FileError> + Send + 'static,
    ) -> Result<T, String> {
        // Part of the time is kept back, for the plugin to word a partial result.
        let until = self.deadline - self.setup.timeout / 4;
        let (files, cancelled) = (self.files.clone(), CancellationToken::new());
        let _cancels_when_dropped = cancelled.clone().drop_guard();
        let result = blocking(move || work(&files, &Patience { until, cancelled })).await;
        result.map_err(|error| self.sentence(error))
    }

    /// So that an edit under way cannot bring back a file that was moved or deleted.
    async fn pause_edits(&mut self, real: &Path) -> Option<LockedFile> {
        LockedFile::acquire(self.files.clone(), real.to_owned(), EDIT_TIME).await.ok()
    }

    fn locked(&self, handle: &Resource<LockedFile>) -> Result<LockedFile, String> {
        self.table.get(handle).cloned().map_err(|error| error.to_string())
    }
}

impl files::Host for State {
    async fn working_directory(&mut self) -> Option<String> {
        self.files.grants.working_directory.as_deref().map(text)
    }

    async fn resolve(&mut self, path: String) -> Result<String, String> {
        Ok(text(&self.find(&path, Access::Read, true)?))
    }

    async fn repository_top(&mut self, path: String) -> Result<Option<String>, String> {
        let real = self.find(&path, Access::Read, true)?;
        let Some(top) = repository_top(&real) else { return Ok(None) };
        self.files.check(top, Access::Read).map_err(|denial| self.sentence(denial))?;
        Ok(Some(text(top)))
    }

    async fn lock(&mut self, path: String) -> Result<Resource<LockedFile>, String> {
        let real = self.find(&path, Access::Write, true)?;
        let locked = LockedFile::acquire(self.files.clone(), real, LOCK_PATIENCE)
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
        let (root, filter) =
            (self.find(&root, Access::Read, true)?, walk::Filter::new(&selection)?);
        self.on_disk(move |files, patience| {
            Ok(walk::walk(files, &root, &filter, &options, patience)?.listing(options.limit))
        })
        .await
    }

    async fn scan(
        &mut self,
        root: String,
        selection: Selection,
        options: ScanOptions,
    ) -> Result<Scanned, String> {
        let (root, filter) =
            (self.find(&root, Access::Read, true)?, walk::Filter::new(&selection)?);
        let matcher = scan::matcher(&options)?;
        self.on_disk(move |files, patience| {
            scan::scan(files, &root, &filter, &matcher, &options, patience)
        })
        .await
    }

    async fn copy(
        &mut self,
        source: String,
        target: String,
        overwrite: bool,
    ) -> Result<(), String> {
        let (source, target) =
            (self.find(&source, Access::Read, true)?, self.find(&target, Access::Write, true)?);
        let _paused = self.pause_edits(&target).await;
        self.on_disk(move |files, patience| {
            tree::copy(files, &source, &target, overwrite, patience)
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
        let _paused = self.pause_edits(&source).await;
        self.on_disk(move |files, patience| {
            tree::rename(files, &source, &target, overwrite, patience)
        })
        .await
    }

    async fn remove(&mut self, path: String, recursive: bool) -> Result<(), String> {
        let real = self.find(&path, Access::Write, false)?;
        let _paused = self.pause_edits(&real).await;
        self.on_disk(move |files, _| tree::remove(files, &real, recursive)).await
    }

    async fn create_folder(&mut self, path: String) -> Result<bool, String> {
        let real = self.find(&path, Access::Write, true)?;
        self.on_disk(move |files, _| files.create_folder(&real)).await
    }
}

impl files::HostLockedFile for State {
    async fn read(
        &mut self,
        handle: Resource<LockedFile>,
        limit: u64,
    ) -> Result<Option<Vec<u8>>, String> {
        self.locked(&handle)?
            .read(limit.min(self.setup.memory as u64))
            .map_err(|error| error.to_string())
    }

    async fn replace(
        &mut self,
        handle: Resource<LockedFile>,
        contents: Vec<u8>,
    ) -> Result<(), String> {
        let locked = self.locked(&handle)?;
        self.on_disk(move |files, _| replace::replace(files, &locked, &contents)).await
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
