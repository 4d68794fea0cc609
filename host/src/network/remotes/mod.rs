//! `remotes`: git's fetches and pushes with the user's credentials, which stay in the server.
//!
//! git itself runs in the sandbox. Over HTTPS the relay adds the login. For SSH and local paths git
//! starts a stand-in, and the server runs the other end of the pipe for that one repository.

mod ancestry;
pub mod http;
mod pipe;
mod protocol;
mod push;
mod stand_in;

pub use pipe::serve;
pub use protocol::STAND_IN_ADDRESS;
pub use stand_in::run as run_stand_in;
