//! `remotes`: git's fetches and pushes with the user's credentials, which stay in the server.
//!
//! git itself runs in the sandbox. Over HTTPS the relay adds the login. For SSH and local paths git
//! starts a stand-in, and the server runs the other end of the pipe for that one repository.

mod ancestry;
pub mod http;
mod pipe;
mod push;
mod stand_in;

pub use pipe::serve;
pub use stand_in::run as run_stand_in;

use crate::rules::SshRemote;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

/// No machine has this address. A stand-in that connects to it reaches the server.
pub const STAND_IN_ADDRESS: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(0, 0, 0, 1)), 9418);

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
enum Service {
    Fetch,
    Push,
}

impl Service {
    fn named(program: &str) -> Option<Self> {
        [Self::Fetch, Self::Push].into_iter().find(|service| service.program() == program)
    }

    fn program(self) -> &'static str {
        match self {
            Self::Fetch => "git-upload-pack",
            Self::Push => "git-receive-pack",
        }
    }

    fn subcommand(self) -> &'static str {
        self.program().trim_start_matches("git-")
    }
}

/// A stand-in's first line. All that it sends after that is git's.
#[derive(Deserialize, Serialize)]
enum Request {
    Connect {
        place: Place,
        service: Service,
        wants_version_2: bool,
    },
    /// git has been asked for a login to this URL.
    Login(String),
}

#[derive(Deserialize, Serialize)]
enum Place {
    Ssh(SshRemote),
    Local(PathBuf),
}

/// The first byte of each frame from the server. Its length follows, then its bytes.
mod frame {
    pub const CONNECTED: u8 = 0;
    /// The stand-in is to run the real program, inside the sandbox.
    pub const DO_IT_YOURSELF: u8 = 1;
    pub const STDOUT: u8 = 2;
    pub const STDERR: u8 = 3;
    pub const EXIT: u8 = 4;
}
