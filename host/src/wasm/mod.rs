//! Running components: a fresh instance for each call, under its plugin's grants and limits.

mod bindings;
mod cache;
mod clock;
mod code;
mod compile;
mod convert;
mod decoders;
mod describe;
mod documents;
mod drive;
mod engine;
mod foreign;
mod instance;
mod plugin;
mod printed;
mod setup;
mod state;
mod values;

pub use code::{Code, MOST_PLUGIN_BYTES};
pub use compile::compile_stdin;
pub use engine::PluginHost;
pub use plugin::Plugin;
pub use setup::Setup;
