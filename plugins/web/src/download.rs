//! From a URL to its final response. Each redirect is a new request, which the host checks anew.

use base64::prelude::{BASE64_STANDARD, Engine};
use combined_mcp_sdk::http::{self, Deadline, Method, Response};
use combined_mcp_sdk::{Result, bail, limits};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

const USER_AGENT: &str = concat!("combined-mcp/", env!("CARGO_PKG_VERSION"));
const ACCEPT: &str = "text/markdown, text/html;q=0.9, */*;q=0.8";

pub fn parse(given: &str) -> Result<Url> {
    let url = Url::parse(given).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => {
            format!("url: \"{given}\" must start with https:// or http://")
        }
        other => format!("url: \"{given}\" is not valid: {other}"),
    })?;
    check_scheme(&url)?;
    Ok(url)
}

fn check_scheme(url: &Url) -> Result<()> {
    match url.scheme() {
        "http" | "https" => Ok(()),
        other => bail!("only https:// and http:// URLs work, not {other}:"),
    }
}

pub fn follow(url: &mut Url, deadline: Deadline) -> Result<Response> {
    let most = limits::get("redirects").unwrap_or(10);
    for _ in 0..=most {
        let response = get(url, deadline)?;
        let is_redirect = matches!(response.status, 301..=303 | 307 | 308);
        let Some(location) = response.header("location").filter(|_| is_redirect) else {
            return Ok(response);
        };
        let mut next = url
            .join(&location)
            .map_err(|error| format!("bad redirect to \"{location}\": {error}"))?;
        check_scheme(&next)?;
        if next.fragment().is_none() {
            next.set_fragment(url.fragment());
        }
        *url = next;
    }
    bail!("more than {most} redirects (server.limits.redirects)")
}

fn get(url: &Url, deadline: Deadline) -> Result<Response> {
    let target = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]);
    let login = (!url.username().is_empty()).then(|| {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>()))
    });
    let mut headers = vec![("user-agent", USER_AGENT), ("accept", ACCEPT)];
    headers.extend(login.as_deref().map(|login| ("authorization", login)));
    http::send(&Method::Get, &target, &headers, &[], deadline)
}
