//! All that is particular to one kernel. Another Unix needs a module with these same exports.

#[cfg(not(target_os = "linux"))]
compile_error!("combined-mcp runs only on Linux, for now");

mod linux;

pub use linux::allocator::{keep_usual_slack, release_free_pages, with_lean_heap};
pub use linux::files::{
    Names, exchange, is_remote, memory_file, rename_to_free_name, start_writing_back,
    sync_file_system,
};
pub use linux::helper::run as run_helper;
pub use linux::landlock::{enforcement, sandbox_level};
pub use linux::lease::{Lease, Leased, has_writer};
pub use linux::locks::{is_range_locked, try_lock_range, unlock_range};
pub use linux::peer::{Holder, holder_of, is_command, is_own_user, mark_as_relay};
pub use linux::probe::{namespaces_advice, run as run_probe, support};
pub use linux::sock_diag::Transport;
pub use linux::sockets::{find_receiver, find_sharers, find_tcp_socket, socket_id};
pub use linux::splice::pass_on;
pub use linux::status::{FileId, FileStatus, now};
pub use linux::watcher::{Change, Event, Watch, Watcher};
pub use linux::{
    SYSTEM_FOLDERS, drop_when_stalled, own_program, through, total_memory, widen_pipe,
};
