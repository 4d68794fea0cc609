//! The services that the user's own settings name. They work wherever they are.

use super::{Clients, Login, Proxy};
use crate::rules::HostRule;

#[derive(Default)]
pub struct Services {
    pub proxies: Vec<Proxy>,
    /// They are part of `registries`.
    pub mirrors: Vec<HostRule>,
    pub logins: Vec<Login>,
    /// They also trust the certificates that those settings name.
    pub clients: Clients,
}
