//! The requests of one fetch. Each hop is a new request, which the host checks anew. Cookies last
//! until the fetch ends.

use base64::prelude::{BASE64_STANDARD, Engine};
use combined_mcp_sdk::http::{self, Deadline, Method, Response};
use combined_mcp_sdk::{Result, bail, limits};
use cookie_store::CookieStore;
use percent_encoding::percent_decode_str;
use std::cmp::Reverse;
use url::{ParseError, Position, Url};

const USER_AGENT: &str = concat!("combined-mcp/", env!("CARGO_PKG_VERSION"));
const ACCEPT: &str = "text/markdown, text/html;q=0.9, */*;q=0.8";

pub struct Session {
    /// The last place that was asked, or the next one.
    pub url: Url,
    deadline: Deadline,
    cookies: CookieStore,
    sent_cookies: bool,
    hops: u64,
}

impl Session {
    pub fn new(given: &str, deadline: Deadline) -> Result<Self> {
        let url = match Url::parse(given) {
            Err(ParseError::RelativeUrlWithoutBase) => None,
            Err(other) => bail!("url: \"{given}\" is not valid: {other}"),
            // In `localhost:3000`, the parser takes the host for a scheme.
            Ok(url) if url.path().starts_with(|first: char| first.is_ascii_digit()) => None,
            Ok(url) => Some(url),
        };
        let Some(url) = url else { bail!("url: \"{given}\" must start with https:// or http://") };
        check_scheme(&url)?;
        Ok(Self { url, deadline, cookies: CookieStore::default(), sent_cookies: false, hops: 0 })
    }

    /// Follows redirects up to the first response that is not one.
    pub fn get(&mut self) -> Result<Response> {
        loop {
            let response = self.send()?;
            let is_redirect = matches!(response.status, 301..=303 | 307 | 308);
            let Some(location) = response.header("location").filter(|_| is_redirect) else {
                return Ok(response);
            };
            let next = self.url.join(&location);
            self.hop_to(next.map_err(|error| format!("bad redirect to \"{location}\": {error}"))?)?;
        }
    }

    pub fn hop_to(&mut self, mut next: Url) -> Result<()> {
        check_scheme(&next)?;
        let most = limits::get("redirects").unwrap_or(10);
        if self.hops == most {
            bail!("more than {most} redirects (server.limits.redirects)");
        }
        if next.fragment().is_none() {
            next.set_fragment(self.url.fragment());
        }
        self.hops += 1;
        self.url = next;
        Ok(())
    }

    pub fn is_at(&self, url: &Url) -> bool {
        self.url[..Position::AfterQuery] == url[..Position::AfterQuery]
    }

    /// Whether asking again would carry cookies where the last request had none.
    pub fn got_first_cookies(&self) -> bool {
        !self.sent_cookies && self.cookie_header().is_some()
    }

    fn send(&mut self) -> Result<Response> {
        let url = &self.url;
        let target =
            format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]);
        let (login, cookies) = (basic_login(url), self.cookie_header());
        let mut headers = vec![("user-agent", USER_AGENT), ("accept", ACCEPT)];
        headers.extend(login.as_deref().map(|login| ("authorization", login)));
        headers.extend(cookies.as_deref().map(|cookies| ("cookie", cookies)));
        let response = http::send(&Method::Get, &target, &headers, &[], self.deadline)?;
        self.sent_cookies = cookies.is_some();
        for cookie in response.headers("set-cookie") {
            // A browser too ignores a cookie that is malformed or meant for another site.
            let _ = self.cookies.parse(&cookie, url);
        }
        Ok(response)
    }

    fn cookie_header(&self) -> Option<String> {
        let mut cookies = self.cookies.matches(&self.url);
        // Of two cookies with one name, servers take the first, which must be the more specific.
        cookies.sort_unstable_by_key(|cookie| Reverse(cookie.path.len()));
        let pairs: Vec<_> =
            cookies.iter().map(|cookie| [cookie.name(), cookie.value()].join("=")).collect();
        (!pairs.is_empty()).then(|| pairs.join("; "))
    }
}

pub fn check_scheme(url: &Url) -> Result<()> {
    match url.scheme() {
        "http" | "https" => Ok(()),
        other => bail!("only https:// and http:// URLs work, not {other}:"),
    }
}

fn basic_login(url: &Url) -> Option<String> {
    if url.username().is_empty() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    Some(format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>())))
}
