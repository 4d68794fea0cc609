//! The user's logins to package registries. They are added to downloads, and to nothing else.

use super::super::access::endpoint;
use super::{Mask, Outgoing, secrets};
use crate::denial::{Denial, Reason};
use crate::rules::{HostRule, decide_host};
use crate::text::percent_decoded;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderValue, Method};
use url::{Host, Url};

/// For a package manager that asks for nothing without a token.
pub const LOGIN_STAND_IN: &str = "stand_in_for_the_users_login";

/// These take a POST, but change nothing.
const READING_POSTS: [&str; 2] = ["/-/npm/v1/security/", "/git-upload-pack"];
/// These take a GET, but are about the account, and some hand out new tokens.
const ACCOUNT_PATHS: [&str; 7] = [
    "/-/user/",
    "/-/npm/v1/user",
    "/-/npm/v1/tokens",
    "/-/v1/",
    "/api/npm/auth",
    "/api/security/",
    "/access/api/",
];
/// With these, a server may treat a GET as something else.
const OVERRIDES: [&str; 5] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

#[derive(Clone)]
pub struct Login {
    host: Host,
    port: u16,
    /// It ends in a slash.
    path: String,
    authorization: HeaderValue,
}

pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

pub fn login_in(url: &Url) -> Option<(String, String)> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    Some((percent_decoded(url.username()), percent_decoded(url.password().unwrap_or_default())))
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

/// A registry may share its host with the user's repositories, so only its own path and packages count.
fn login_for<'a>(request: &Outgoing, logins: &'a [Login]) -> Option<&'a Login> {
    let path = request.url.path();
    let is_for_host = |login: &&Login| {
        decide_host([&login.host()], &request.route.host, request.route.port).is_ok()
    };
    let around = logins.iter().filter(is_for_host).filter(|login| path.starts_with(&login.path));
    let nearest = around.rev().max_by_key(|login| login.path.len());
    nearest.or_else(|| logins.iter().find(is_for_host).filter(|_| is_package(path)))
}

fn is_package(path: &str) -> bool {
    let ends = |endings: &[&str]| endings.iter().any(|ending| path.ends_with(ending));
    let is_in_registry =
        ["packages/", "_packaging/", "/pypi/", "/npm/", "/-/", "/crates/", "/cargo/"]
            .iter()
            .any(|part| path.contains(part));
    ends(&[".whl", ".whl.metadata", ".crate"])
        || is_in_registry
            && !path.contains("/-/raw/")
            && !path.contains("/-/archive/")
            && ends(&[".tgz", ".tar.gz", ".zip", "/download"])
}

fn is_download(request: &Outgoing) -> bool {
    let path = percent_decoded(request.url.path()).to_ascii_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| path.contains(part));
    let reads = match *request.method {
        Method::GET | Method::HEAD => true,
        Method::POST => path.ends_with(READING_POSTS[1]) || path.contains(READING_POSTS[0]),
        _ => false,
    };
    let is_overridden = OVERRIDES.iter().any(|name| request.headers.contains_key(*name))
        || request.url.query_pairs().any(|(name, _)| name == "_method");
    reads && !is_overridden && !has(&ACCOUNT_PATHS) && !has(&["/..", "\\", "//"])
}

pub async fn add(request: &mut Outgoing<'_>, logins: &[Login]) -> Result<(), Denial> {
    let Some(login) = login_for(request, logins) else { return Ok(()) };
    // npm leaves `${NAME}` in a project's settings as it is, when that variable is not set.
    let is_stand_in = |given| [LOGIN_STAND_IN, "${"].iter().any(|text| secrets::holds(given, text));
    if !request.headers.get(AUTHORIZATION).is_none_or(is_stand_in) {
        return Ok(());
    }
    if !is_download(request) {
        return Err(Reason::OnlyDownloads(request.url.origin().ascii_serialization()).into());
    }
    request.secure().await?;
    Mask::remember_header(&request.route.host, &login.authorization);
    request.headers.insert(AUTHORIZATION, login.authorization.clone());
    Ok(())
}
