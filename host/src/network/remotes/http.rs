//! git's requests to a named remote over HTTP (gitprotocol-http(5)).

use super::push;
use crate::denial::Denial;
use crate::grants::{Grants, NamedRemote};
use crate::network::basic_auth::{basic, login_in};
use crate::network::credentials::{Cache, Mask, Outgoing, netrc_login, netrc_path};
use crate::network::origin::Origin;
use crate::network::user_program;
use crate::rules::Remote;
use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::header::{AUTHORIZATION, CONTENT_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body_util::BodyExt;
use std::sync::LazyLock;
use tokio_util::io::{ReaderStream, StreamReader};
use url::Url;

const PUSH: &str = "/git-receive-pack";
const ENDINGS: [&str; 6] = [
    "/info/refs",
    "/git-upload-pack",
    PUSH,
    "/info/lfs/objects/batch",
    "/info/lfs/objects/verify",
    "/info/lfs/locks/verify",
];

static LOGINS: LazyLock<Cache<Url, HeaderMap>> = LazyLock::new(Cache::default);

/// After a host has refused one, which may have been replaced meanwhile.
pub fn forget_logins() {
    LOGINS.expire();
}

/// A request that is git's own, for one of the named repositories.
pub struct Exchange {
    named: NamedRemote,
    ending: &'static str,
}

impl Exchange {
    pub fn find(grants: &Grants, url: &Url) -> Option<Self> {
        let ending = ENDINGS.into_iter().find(|ending| url.path().ends_with(ending))?;
        let mut repository = url.clone();
        repository.set_path(url.path().strip_suffix(ending)?);
        // A server could take any other query as a part of the path.
        let is_gits =
            |query| ["service=git-upload-pack", "service=git-receive-pack"].contains(&query);
        let named = grants.named_remote(&Remote::Http(repository))?.clone();
        url.query().is_none_or(is_gits).then_some(Self { named, ending })
    }

    /// A server that has both `app` and `app.git` gives the first for the short name, so a repository
    /// that is named in full is asked for in full.
    pub fn url(&self, asked: &Url) -> Url {
        let mut url = asked.clone();
        if let Remote::Http(named) = &self.named.remote
            && let path = named.path().trim_end_matches('/')
            && path.ends_with(".git")
        {
            url.set_path(&format!("{path}{}", self.ending));
        }
        url
    }

    pub async fn check_push(
        &self,
        origin: &Origin,
        headers: &HeaderMap,
        body: reqwest::Body,
    ) -> Result<reqwest::Body> {
        if self.ending != PUSH || self.named.may_force {
            return Ok(body);
        }
        ensure!(!headers.contains_key(CONTENT_ENCODING), "a compressed push cannot be checked");
        let mut from_git =
            StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
        let checked = push::read_checked(origin, &self.named, &mut from_git).await;
        if checked.is_err() {
            // git reads no response until it has sent all.
            let _ = tokio::io::copy(&mut from_git, &mut tokio::io::sink()).await;
        }
        let list = futures::stream::iter([Ok(Bytes::from(checked?))]);
        Ok(reqwest::Body::wrap_stream(list.chain(ReaderStream::with_capacity(from_git, 64 << 10))))
    }

    pub async fn add_login(
        &self,
        grants: &Grants,
        request: &mut Outgoing<'_>,
    ) -> Result<(), Denial> {
        let Remote::Http(url) = &self.named.remote else { return Ok(()) };
        // A public repository needs none.
        let Ok(headers) = LOGINS.get(url.clone(), users_login(grants, url)).await else {
            return Ok(());
        };
        request.secure().await?;
        for value in headers.values() {
            Mask::remember_header(&request.route.host, value);
        }
        request.headers.extend(headers);
        Ok(())
    }
}

/// The headers that the user's own git would send, outside any repository.
async fn users_login(grants: &Grants, named: &Url) -> Result<HeaderMap> {
    let git = async |arguments: &[&str], input: &str| {
        let command = user_program::command(&[&["git"], arguments].concat(), &grants.tool_writable);
        user_program::output(command.ok()?, input).await.ok()
    };
    let shown = Remote::Http(named.clone()).to_string();
    let mut headers = HeaderMap::new();
    let extra = git(&["config", "--get-urlmatch", "http.extraHeader", &shown], "").await;
    for (name, value) in
        extra.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once(':'))
    {
        headers.append(HeaderName::try_from(name.trim())?, HeaderValue::try_from(value.trim())?);
    }
    if headers.contains_key(AUTHORIZATION) {
        return Ok(headers);
    }

    // `insteadOf` is a common place for a token.
    let rewritten = git(&["ls-remote", "--get-url", &shown], "").await;
    let rewritten = rewritten.and_then(|url| Url::parse(url.trim()).ok());
    let urls = [Some(named), rewritten.as_ref().filter(|url| url.origin() == named.origin())];
    let in_urls: Vec<_> = urls.into_iter().flatten().filter_map(login_in).collect();
    let netrc = std::fs::read_to_string(netrc_path(&grants.home)).unwrap_or_default();
    let mut login = in_urls.iter().find(|(_, password)| !password.is_empty()).cloned();
    login = login.or_else(|| netrc_login(&netrc, named.host_str()?));
    if login.is_none() {
        let filled =
            git(&["credential", "fill"], &format!("url={named}\n\n")).await.unwrap_or_default();
        let field =
            |name| filled.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
        login = field("username=").zip(field("password=")).or(in_urls.into_iter().next());
    }
    if let Some((user, password)) = login {
        headers.insert(AUTHORIZATION, basic(&user, &password).parse()?);
    }
    ensure!(!headers.is_empty(), "the user has no login");
    Ok(headers)
}
