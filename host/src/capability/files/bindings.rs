//! The `files` interface's generated types.

wasmtime::component::bindgen!({
    path: "../wit",
    interfaces: "import combined-mcp:plugin/files@1.0.0; import combined-mcp:plugin/search@1.0.0; import combined-mcp:plugin/names@1.0.0; import combined-mcp:plugin/transaction@1.0.0; import combined-mcp:plugin/worktree@1.0.0;",
    imports: { default: async },
    with: { "combined-mcp:plugin/files.locked-file": super::lock::LockedFile },
});

pub use combined_mcp::plugin::files::*;
pub use combined_mcp::plugin::search::{self, Omission};
pub use combined_mcp::plugin::{names, transaction, worktree};
