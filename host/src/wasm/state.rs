//! What one instance holds on the host.

use super::Setup;
use super::engine::MOST_TABLE_ELEMENTS;
use super::printed::Printed;
use crate::capability::{env, http};
use crate::family::Call;
use crate::grants::{FileError, Files};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;
use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

/// Each may hold a file descriptor or a connection.
const MOST_HANDLES: usize = 1024;

pub struct State {
    pub setup: Arc<Setup>,
    pub call: Arc<Call>,
    pub files: Files,
    pub deadline: Instant,
    pub table: ResourceTable,
    /// The real path behind each of the guest's folder descriptors.
    pub folders: HashMap<u32, PathBuf>,
    pub printed: Printed,
    /// Until a guest calls the host, it cannot know which call it serves.
    pub has_called_host: bool,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    hooks: http::Hooks,
    memory: usize,
    table_elements: usize,
}

impl State {
    pub fn new(setup: Arc<Setup>, call: Arc<Call>) -> Self {
        let printed = Printed::default();
        // Sockets are off, and stdin is empty, unless a builder turns them on.
        let mut wasi = WasiCtx::builder();
        wasi.stdout(printed.clone()).stderr(printed.clone());
        env::prepare(&mut wasi, &setup.grants);
        let mut table = ResourceTable::new();
        table.set_max_capacity(MOST_HANDLES);
        Self {
            files: Files { grants: setup.grants.clone(), read_only: call.read_only },
            deadline: Instant::now() + setup.timeout,
            hooks: http::Hooks { setup: setup.clone(), call: call.clone(), sent: Arc::default() },
            wasi: wasi.build(),
            http: WasiHttpCtx::new(),
            folders: HashMap::new(),
            has_called_host: false,
            memory: 0,
            table_elements: 0,
            table,
            printed,
            setup,
            call,
        }
    }

    /// Gives an instance that was made ahead of time its call.
    pub fn assign(&mut self, call: Arc<Call>) {
        *self = Self {
            memory: self.memory,
            table_elements: self.table_elements,
            ..Self::new(self.setup.clone(), call)
        };
    }

    /// Every import gets at the state through here.
    pub fn entered(&mut self) -> &mut Self {
        self.has_called_host = true;
        self
    }

    /// Remembers a denial on its way to the guest.
    pub fn noted(&self, error: impl Into<FileError>) -> FileError {
        let error = error.into();
        if let FileError::Denied(denial) = &error {
            self.call.note_denial(denial);
        }
        error
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let state = self.entered();
        WasiCtxView { ctx: &mut state.wasi, table: &mut state.table }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let state = self.entered();
        WasiHttpCtxView { ctx: &mut state.http, table: &mut state.table, hooks: &mut state.hooks }
    }
}

/// Counts all of a component's memories together, and traps so that the error can name the limit.
impl ResourceLimiter for State {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.memory = self.memory.saturating_add(desired - current);
        let (limit, table) = (self.setup.memory, &self.setup.grants.table);
        if self.memory > limit {
            wasmtime::bail!(
                "it ran past its memory limit of {limit} bytes. To raise it, set memory in [{table}]."
            );
        }
        Ok(true)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired - current);
        Ok(self.table_elements <= 4 * MOST_TABLE_ELEMENTS)
    }
}
