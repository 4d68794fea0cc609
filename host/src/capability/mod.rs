//! What a component can import. Each module binds one capability and checks its grant on every
//! use, so one linker serves all plugins.

mod client;
pub mod env;
pub mod files;
pub mod http;
mod run;
pub mod store;
mod wasi_files;

use crate::wasm::State;
use crate::wasm::bindings::Everything;
use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::p2::bindings::filesystem::{preopens, types};

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;
    Everything::add_to_linker::<_, HasSelf<_>>(linker, State::entered)?;
    env::link(linker)?;
    linker.allow_shadowing(true);
    types::add_to_linker::<_, HasSelf<_>>(linker, State::entered)?;
    preopens::add_to_linker::<_, HasSelf<_>>(linker, State::entered)
}

/// Runs work that waits on the disk off the async workers.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}
