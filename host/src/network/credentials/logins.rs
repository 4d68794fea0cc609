//! The user's logins to package registries. They are added to downloads, and to nothing else.

use super::mask::Mask;
use super::outgoing::Outgoing;
use super::secrets;
use crate::denial::{Denial, Reason};
use crate::network::Login;
use crate::rules::decide_host;
use crate::text::percent_decoded;
use http::Method;
use http::header::AUTHORIZATION;

/// For a package manager that asks for nothing without a token.
pub const LOGIN_STAND_IN: &str = "stand_in_for_the_users_login";

/// These two take a POST, but change nothing.
const NPM_AUDIT: &str = "/-/npm/v1/security/";
const GIT_FETCH: &str = "/git-upload-pack";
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
    let has = |parts: &[&str]| parts.iter().any(|part| path.contains(part));
    if ends(&[".whl", ".whl.metadata", ".crate"]) {
        return true;
    }
    let is_in_registry =
        has(&["packages/", "_packaging/", "/pypi/", "/npm/", "/-/", "/crates/", "/cargo/"]);
    let is_in_repository = has(&["/-/raw/", "/-/archive/"]);
    is_in_registry && !is_in_repository && ends(&[".tgz", ".tar.gz", ".zip", "/download"])
}

fn is_download(request: &Outgoing) -> bool {
    let path = percent_decoded(request.url.path()).to_ascii_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| path.contains(part));
    let reads = match *request.method {
        Method::GET | Method::HEAD => true,
        Method::POST => path.ends_with(GIT_FETCH) || path.contains(NPM_AUDIT),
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
