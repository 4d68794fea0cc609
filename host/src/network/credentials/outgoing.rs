//! One request on its way out, to which a credential may be added.

use crate::denial::{Denial, Reason};
use crate::network::listeners::{Listener, tcp_listener};
use crate::network::route::Route;
use http::{HeaderMap, Method};
use url::Url;

pub struct Outgoing<'a> {
    pub method: &'a Method,
    pub url: &'a Url,
    pub headers: &'a mut HeaderMap,
    pub route: &'a mut Route,
}

impl Outgoing<'_> {
    /// Without TLS, a credential goes only to this machine, and not to a command that has taken the
    /// port. So this narrows the route.
    pub async fn secure(&mut self) -> Result<(), Denial> {
        if self.url.scheme() == "https" {
            return Ok(());
        }
        let mut users = Vec::new();
        for address in self.route.socket_addresses() {
            if address.ip().is_loopback() && tcp_listener(address).await == Listener::User {
                users.push(address.ip());
            }
        }
        if users.is_empty() {
            return Err(Reason::NoTls(self.url.origin().ascii_serialization()).into());
        }
        (self.route.addresses, self.route.proxy) = (users, None);
        Ok(())
    }
}
