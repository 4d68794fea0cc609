//! `[server]` and `[auth]`, with their defaults.

use super::OwnSecret;
use super::units::{count, size, time};
use serde::Deserialize;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;
use url::Url;

#[derive(Clone, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub port: u16,
    pub bind: Option<IpAddr>,
    pub read_only: bool,
    /// Where clients reach the server's root, if through a proxy.
    pub public_url: Option<Url>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<Url>,
    pub tls: Option<Tls>,
    /// Seals what a client carries between the rounds of a call, so that any host can open it.
    pub state_key: Option<OwnSecret>,
    #[serde(deserialize_with = "time")]
    pub keep_alive: Duration,
    pub limits: Limits,
}

impl Server {
    /// `public_url`, ready for a path to be added.
    pub fn public_root(&self) -> Option<&str> {
        Some(self.public_url.as_ref()?.as_str().trim_end_matches('/'))
    }
}

impl Default for Server {
    fn default() -> Self {
        Self {
            port: 8000,
            bind: None,
            read_only: false,
            public_url: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            tls: None,
            state_key: None,
            keep_alive: Duration::from_secs(15),
            limits: Limits::default(),
        }
    }
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "size")]
    pub request: usize,
    #[serde(deserialize_with = "size")]
    pub reply: usize,
    /// The most that `maxBytes` may ask for.
    #[serde(deserialize_with = "size")]
    pub largest_reply: usize,
    #[serde(deserialize_with = "size")]
    pub image: usize,
    #[serde(deserialize_with = "size")]
    pub fetch_body: usize,
    pub redirects: u32,
    #[serde(deserialize_with = "size")]
    pub command_output: usize,
    #[serde(deserialize_with = "size")]
    pub process_output: usize,
    /// For each plugin.
    #[serde(deserialize_with = "size")]
    pub store: usize,
    #[serde(deserialize_with = "size")]
    pub audit_log: usize,
    /// For all folders together.
    #[serde(deserialize_with = "super::units::size_or_zero")]
    pub search_cache: usize,
    /// This and the next two are for each caller, and are the limits of a `Shares`.
    #[serde(deserialize_with = "count")]
    pub calls: usize,
    pub queued_calls: u32,
    #[serde(deserialize_with = "count")]
    pub processes: usize,
    #[serde(deserialize_with = "count")]
    pub sessions: usize,
    #[serde(deserialize_with = "count")]
    pub connections: usize,
    #[serde(deserialize_with = "count")]
    pub requests_per_second: usize,
    /// For a request's headers or body to arrive, and for an idle or stalled connection.
    #[serde(deserialize_with = "time")]
    pub connection_timeout: Duration,
    #[serde(deserialize_with = "time")]
    pub session_idle: Duration,
}

impl Limits {
    /// How many calls of one tool a client may have running or waiting.
    pub fn admitted_calls(&self) -> usize {
        self.calls + self.queued_calls as usize
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request: 32 << 20,
            reply: 48_000,
            largest_reply: 10_000_000,
            image: 5_000_000,
            fetch_body: 20_000_000,
            redirects: 10,
            command_output: 10_000_000,
            process_output: 200_000,
            store: 1 << 30,
            audit_log: 10_000_000,
            search_cache: 256 << 20,
            calls: 64,
            queued_calls: 1024,
            processes: 64,
            sessions: 1024,
            connections: 8192,
            requests_per_second: 1000,
            connection_timeout: Duration::from_secs(75),
            session_idle: Duration::from_secs(3600),
        }
    }
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    /// Compared letter for letter, so it is not kept as a normalised URL.
    pub issuer: String,
    pub audience: String,
    /// Found through the issuer's metadata if absent.
    pub jwks_url: Option<Url>,
    #[serde(default)]
    pub scope_prefix: String,
    pub scope_claims: Option<Vec<String>>,
    pub sign_in_scopes: Option<Vec<String>>,
}
