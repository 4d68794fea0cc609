//! A login of the user's to a package registry.

use super::basic_auth::{basic, login_in};
use super::route::endpoint;
use crate::rules::HostRule;

use http::HeaderValue;
use url::{Host, Url};

#[derive(Clone)]
pub struct Login {
    host: Host,
    port: u16,
    /// It ends in a slash.
    pub(super) path: String,
    pub(super) authorization: HeaderValue,
}

impl Login {
    /// `authorization` is that header's value.
    pub fn new(registry: &Url, authorization: &str) -> Option<Self> {
        let (host, port) = endpoint(registry)?;
        let path = registry.path().trim_end_matches('/');
        // An index keeps its files beside itself.
        let beside =
            ["/simple", "/+simple", "/index"].iter().find_map(|end| path.strip_suffix(end));
        let path = format!("{}/", beside.unwrap_or(path));
        Some(Self { host, port, path, authorization: authorization.parse().ok()? })
    }

    pub fn basic(registry: &Url, user: &str, password: &str) -> Option<Self> {
        Self::new(registry, &basic(user, password))
    }

    pub fn in_url(registry: &Url) -> Option<Self> {
        login_in(registry).and_then(|(user, password)| Self::basic(registry, &user, &password))
    }

    pub fn host(&self) -> HostRule {
        HostRule::named(self.host.clone(), self.port)
    }
}
