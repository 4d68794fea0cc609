//! What one instance holds on the host: its capabilities, put together.

use super::documents::{Decoders, DocumentsCapability};
use super::printed::Printed;
use super::setup::Setup;
use crate::call::Call;
use crate::capability::client::ClientCapability;
use crate::capability::files::FilesCapability;
use crate::capability::http::HttpCapability;
use crate::capability::reading::ReadingCapability;
use crate::capability::run::RunCapability;
use crate::capability::store::StoreCapability;
use crate::capability::wasi_files::WasiFilesCapability;
use crate::capability::{Context, env};
use crate::grants::FileAccess;
use std::sync::Arc;
use std::time::Instant;
use wasmtime::ResourceLimiter;
use wasmtime::component::{Linker, ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

pub const MOST_TABLE_ELEMENTS: usize = 100_000;
/// Each may hold a file descriptor or a connection.
const MOST_HANDLES: usize = 1024;

pub struct InstanceState {
    setup: Arc<Setup>,
    client: ClientCapability,
    documents: DocumentsCapability,
    files: FilesCapability,
    wasi_files: WasiFilesCapability,
    pub reading: ReadingCapability,
    run: RunCapability,
    store: StoreCapability,
    http: HttpCapability,
    wasi: WasiCtx,
    wasi_http: WasiHttpCtx,
    table: ResourceTable,
    pub printed: Printed,
    /// Until a guest calls the host, it cannot know which call it serves.
    pub has_called_host: bool,
    memory: usize,
    table_elements: usize,
}

impl InstanceState {
    pub fn link(linker: &mut Linker<Self>) -> wasmtime::Result<()> {
        wasmtime_wasi::p2::add_to_linker_async(linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
        env::link(linker, |state| &state.setup.grants)?;
        ClientCapability::link(linker, |state| &mut state.entered().client)?;
        DocumentsCapability::link(linker, |state| &mut state.entered().documents)?;
        FilesCapability::link(linker, |state| &mut state.entered().files)?;
        ReadingCapability::link(linker, |state| &mut state.entered().reading)?;
        RunCapability::link(linker, |state| &mut state.entered().run)?;
        StoreCapability::link(linker, |state| &mut state.entered().store)?;
        WasiFilesCapability::link(linker, |state| {
            let state = state.entered();
            state.wasi_files.view(state.wasi.filesystem(), &mut state.table)
        })
    }

    pub fn new(decoders: Arc<dyn Decoders>, setup: Arc<Setup>, call: Arc<Call>) -> Self {
        let services = &setup.services;
        let context = Arc::new(Context {
            files: FileAccess {
                grants: setup.grants.clone(),
                read_only: call.read_only,
                recording: call.recording.clone(),
            },
            call,
            limits: services.limits.clone(),
            memory: setup.memory,
            timeout: setup.timeout,
            started: Instant::now(),
        });
        let printed = Printed::default();
        // Sockets are off, and stdin is empty, unless a builder turns them on.
        let mut wasi = WasiCtx::builder();
        wasi.stdout(printed.clone()).stderr(printed.clone());
        env::prepare(&mut wasi, &setup.grants);
        let mut table = ResourceTable::new();
        table.set_max_capacity(MOST_HANDLES);
        Self {
            client: ClientCapability::new(context.clone(), services.changes.clone()),
            documents: DocumentsCapability { context: context.clone(), decoders },
            files: FilesCapability::new(context.clone()),
            wasi_files: WasiFilesCapability::new(context.clone()),
            reading: ReadingCapability::new(context.clone()),
            run: RunCapability::new(context.clone(), setup.sandbox.clone()),
            store: StoreCapability::new(context.clone(), services.store.clone()),
            http: HttpCapability::new(context, services.http.clone(), setup.sandbox.clone()),
            wasi: wasi.build(),
            wasi_http: WasiHttpCtx::new(),
            table,
            printed,
            has_called_host: false,
            memory: 0,
            table_elements: 0,
            setup,
        }
    }

    /// Gives an instance that was made ahead of time its call.
    pub fn assign(&mut self, call: Arc<Call>) {
        *self = Self {
            memory: self.memory,
            table_elements: self.table_elements,
            ..Self::new(self.documents.decoders.clone(), self.setup.clone(), call)
        };
    }

    /// Closes the guest's files and releases its locks.
    pub fn release(&mut self) {
        self.table = ResourceTable::new();
        self.files.release_locks();
    }

    /// Every import that depends on the call gets at its state through here.
    fn entered(&mut self) -> &mut Self {
        self.has_called_host = true;
        self
    }
}

impl WasiView for InstanceState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let state = self.entered();
        WasiCtxView { ctx: &mut state.wasi, table: &mut state.table }
    }
}

impl WasiHttpView for InstanceState {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let state = self.entered();
        WasiHttpCtxView {
            ctx: &mut state.wasi_http,
            table: &mut state.table,
            hooks: &mut state.http,
        }
    }
}

/// Counts all of a component's memories together, and traps so that the error can name the limit.
impl ResourceLimiter for InstanceState {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.memory = self.memory.saturating_add(desired - current);
        let limit = self.setup.memory;
        if self.memory > limit {
            let table = self.setup.grants.grantee.table();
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
