//! What a component can import. Each capability owns its bindings and its state, and has two
//! moments: `link` once for all plugins, and `new` for each instance. It checks its grant on every
//! use, so one linker serves all plugins.

pub mod client;
mod context;
pub mod env;
pub mod files;
pub mod http;
pub mod reading;
pub mod run;
pub mod store;
pub mod wasi_files;

pub use context::Context;
