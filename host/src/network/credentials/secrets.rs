//! `secrets`: getting a value, and swapping it for its stand-in in a request's headers.

use super::{Cache, Mask, Outgoing};
use crate::config::{SecretSource, read_secret_file, read_secret_variable, secret_line};
use crate::denial::{Denial, Reason};
use crate::grants::Grants;
use crate::network::user_program;
use crate::paths;
use crate::rules::decide_host;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use std::sync::LazyLock;

pub static VALUES: LazyLock<Cache<Vec<String>, String>> = LazyLock::new(Cache::default);

/// It is the same in every run, so a program may save it. The digest keeps one from being the start
/// of another.
pub fn stand_in(name: &str) -> String {
    format!("stand_in_for_{name}_{:.16}", blake3::hash(name.as_bytes()).to_hex().as_str())
}

pub async fn secret_value(
    name: &str,
    source: &SecretSource,
    grants: &Grants,
) -> Result<String, Denial> {
    let sentence = |error: anyhow::Error| format!("{error:#}");
    let text = match source {
        SecretSource::Variable(from) => read_secret_variable(from).map_err(sentence),
        SecretSource::File(path) => read_secret_file(path).map_err(sentence),
        SecretSource::Command(words) => VALUES.get(words.clone(), run(words, grants)).await,
    };
    let value = text.and_then(|text| secret_line(&text).map_err(sentence));
    value.map_err(|why| Reason::SecretFailed { name: name.to_owned(), why }.into())
}

async fn run(words: &[String], grants: &Grants) -> Result<String> {
    let in_home = |word: &String| {
        if word.starts_with("~/") {
            paths::expand(word.as_ref(), &grants.home, &grants.home)
        } else {
            word.into()
        }
    };
    let words: Vec<_> = words.iter().map(in_home).collect();
    user_program::output(user_program::command(&words, &grants.tool_writable)?, "").await
}

/// A header's text, or the user and password inside it.
enum Readable {
    Plain(String),
    Basic(String),
}

impl Readable {
    fn of(value: &HeaderValue) -> Option<Self> {
        let text = value.to_str().ok()?;
        let encoded =
            text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
        let login = encoded.and_then(|(_, encoded)| BASE64_STANDARD.decode(encoded.trim()).ok());
        let login = login.and_then(|login| String::from_utf8(login).ok());
        Some(login.map_or_else(|| Self::Plain(text.to_owned()), Self::Basic))
    }

    fn holds(&self, stand_in: &str) -> bool {
        let (Self::Plain(text) | Self::Basic(text)) = self;
        text.contains(stand_in)
    }

    fn with(&self, stand_in: &str, value: &str) -> String {
        match self {
            Self::Plain(text) => text.replace(stand_in, value),
            Self::Basic(login) => {
                format!("Basic {}", BASE64_STANDARD.encode(login.replace(stand_in, value)))
            }
        }
    }
}

pub fn holds(header: &HeaderValue, stand_in: &str) -> bool {
    Readable::of(header).is_some_and(|text| text.holds(stand_in))
}

pub async fn swap(request: &mut Outgoing<'_>, grants: &Grants) -> Result<(), Denial> {
    for (name, secret) in &grants.secrets {
        let stand_in = stand_in(name);
        if decide_host(&secret.hosts, &request.route.host, request.route.port).is_err()
            || !request.headers.values().any(|header| holds(header, &stand_in))
        {
            continue;
        }
        request.secure().await?;
        let value = secret_value(name, &secret.source, grants).await?;
        Mask::remember(&request.route.host, &value);
        for header in request.headers.values_mut() {
            let Some(text) = Readable::of(header).filter(|text| text.holds(&stand_in)) else {
                continue;
            };
            if let Ok(swapped) = HeaderValue::try_from(text.with(&stand_in, &value)) {
                *header = swapped;
            }
        }
    }
    Ok(())
}
