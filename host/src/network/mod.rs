//! Where a plugin or a command may connect, and which of the user's credentials go along.
//!
//! `access` decides for both. A connection that is allowed by its address goes straight there. One
//! that is allowed by a name, needs a credential or uses the user's proxy goes through the `relay`.

mod access;
mod basic_auth;
mod clients;
mod command;
mod credentials;
mod dns;
mod hosts_file;
mod listeners;
mod login;
mod lookup;
mod origin;
mod proxy;
mod relay;
mod remotes;
mod resolver;
mod route;
mod services;
mod tls;
mod user_program;
mod verdict;

pub use access::{Access, RouteError};
pub use clients::{Clients, Encoding};
pub use command::{CommandNetwork, LatestGrants, Running, Surroundings};
pub use credentials::{LOGIN_STAND_IN, authority_certificate, netrc_login, netrc_path};
pub use credentials::{needs_authority, secret_value, stand_in};
pub use login::Login;
pub use proxy::Proxy;
pub use remotes::run_stand_in;
pub use route::endpoint;
pub use services::Services;
pub use verdict::decide;
