//! The kinds of rule that the config is written in, each with its parsing and its matching.

mod address;
mod deny;
mod hosts;
mod registries;
mod remotes;

pub use address::{is_loopback_host, is_public};
pub use deny::{DenyGlob, DenySet};
pub use hosts::{
    HostRefusal, HostRule, Reach, address_of, bare_host, canonical_host, decide_host, host_of,
};
pub use registries::public_registries;
pub use remotes::{Remote, SshRemote};

use std::path::Path;

/// At the start of a path, it stands for the server's project.
pub const PROJECT: &str = "$PROJECT";
/// As a whole path, it stands for the allowed folders.
pub const ALLOWED_DIRS: &str = "$ALLOWED_DIRS";

/// In `sockets`, these stand for wherever the user's agent listens now.
pub fn is_agent_name(path: &Path) -> bool {
    path == Path::new("ssh-agent") || path == Path::new("gpg-agent")
}
