//! What a stand-in and the server say to each other.

use crate::rules::SshRemote;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

/// No machine has this address. A stand-in that connects to it reaches the server.
pub const STAND_IN_ADDRESS: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(0, 0, 0, 1)), 9418);

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub enum Service {
    Fetch,
    Push,
}

impl Service {
    pub fn named(program: &str) -> Option<Self> {
        [Self::Fetch, Self::Push].into_iter().find(|service| service.program() == program)
    }

    pub fn program(self) -> &'static str {
        match self {
            Self::Fetch => "git-upload-pack",
            Self::Push => "git-receive-pack",
        }
    }

    pub fn subcommand(self) -> &'static str {
        self.program().trim_start_matches("git-")
    }
}

/// A stand-in's first line. All that it sends after that is git's.
#[derive(Deserialize, Serialize)]
pub enum Request {
    Connect {
        repository: Repository,
        service: Service,
        wants_version_2: bool,
    },
    /// git has been asked for a login to this URL.
    Login(String),
}

#[derive(Deserialize, Serialize)]
pub enum Repository {
    Ssh(SshRemote),
    Local(PathBuf),
}

/// The first byte of each frame from the server. Its length follows, then its bytes.
pub mod frame {
    pub const CONNECTED: u8 = 0;
    /// The stand-in is to run the real program, inside the sandbox.
    pub const DO_IT_YOURSELF: u8 = 1;
    pub const STDOUT: u8 = 2;
    pub const STDERR: u8 = 3;
    pub const EXIT: u8 = 4;
}
