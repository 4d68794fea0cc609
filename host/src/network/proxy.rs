//! A proxy of the user's. Its login stays in the server.

use super::basic_auth::login_in;
use crate::environment::variable;
use crate::rules::canonical_host;
use crate::text::percent_decoded;
use anyhow::{Context, Result};
use hyper_util::client::proxy::matcher::Matcher;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Host, Url};

const SOCKS_PORT: u16 = 1080;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Proxy {
    pub url: Url,
    pub host: Host,
    pub port: u16,
}

impl Proxy {
    /// People leave out the scheme, and paste passwords in unescaped.
    pub fn parse(setting: &str) -> Option<Self> {
        let (scheme, rest) = setting.trim().split_once("://").unwrap_or(("http", setting.trim()));
        let (login, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let url = Url::parse(&format!("{scheme}://{address}")).ok()?;
        let port = match url.scheme() {
            "http" | "https" => url.port_or_known_default()?,
            "socks5" | "socks5h" => url.port().unwrap_or(SOCKS_PORT),
            _ => return None,
        };
        let host = canonical_host(Host::parse(url.host_str()?).ok()?);
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        Some(
            Self { url, host, port }.with_login(&percent_decoded(user), &percent_decoded(password)),
        )
    }

    pub fn with_login(mut self, user: &str, password: &str) -> Self {
        let encoded = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        if !user.is_empty() {
            let _ = self.url.set_username(&encoded(user));
            let _ = self.url.set_password(Some(&encoded(password)));
        }
        self
    }

    pub fn login(&self) -> Option<(String, String)> {
        login_in(&self.url)
    }

    pub fn is_socks(&self) -> bool {
        self.url.scheme().starts_with("socks")
    }

    pub fn uses_tls(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// The one that the server's variables give for a plugin's request. A bad setting is an error:
    /// going round the proxy unasked could leak the request.
    pub fn for_url(url: &Url) -> Result<Option<Self>> {
        let setting = |name: &str| {
            let upper = name.to_ascii_uppercase();
            variable(name).or_else(|| variable(&upper)).map(|value| (upper, value))
        };
        let Some((name, proxy)) =
            setting(&format!("{}_proxy", url.scheme())).or_else(|| setting("all_proxy"))
        else {
            return Ok(None);
        };
        let invalid = || format!("{name} is not an http, https or socks5 proxy URL");
        let proxy = Self::parse(&proxy).with_context(invalid)?;
        let exempt = setting("no_proxy").map(|(_, hosts)| hosts).unwrap_or_default();
        let matcher = Matcher::builder().all(proxy.url.as_str()).no(exempt).build_strict().ok();
        let matcher = matcher.with_context(invalid)?;
        Ok(matcher.intercept(&url.origin().ascii_serialization().parse()?).map(|_| proxy))
    }
}
