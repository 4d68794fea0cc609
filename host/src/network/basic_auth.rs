//! A user and a password, as a URL and as a header hold them.

use crate::text::percent_decoded;
use base64::prelude::{BASE64_STANDARD, Engine};
use url::Url;

pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

pub fn login_in(url: &Url) -> Option<(String, String)> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    Some((percent_decoded(url.username()), percent_decoded(url.password().unwrap_or_default())))
}
