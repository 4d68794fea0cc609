//! The issuer's public keys: finding, fetching and caching them.

use crate::config::OAuth;
use anyhow::{Context, Result, anyhow, bail};
use http_body_util::{BodyExt, Limited};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;
use std::time::{Duration, Instant};
use url::Url;

/// A key that the issuer withdraws stops working within this time.
const KEYS_GOOD_FOR: Duration = Duration::from_secs(300);
/// An unknown key id asks for the keys again, but strangers must not make us flood the issuer.
const FETCH_AT_MOST_EVERY: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_DOCUMENT_BYTES: usize = 1 << 20;

pub struct Key {
    id: Option<String>,
    pub decoding: DecodingKey,
}

impl Key {
    /// None for a kind of key that we do not know, which must not spoil the others.
    fn parse(json: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(json).ok()?;
        let decoding = DecodingKey::from_jwk(&jwk).ok()?;
        // Whoever can read a published shared secret can sign with it.
        if json["use"] == "enc" || decoding.family() == AlgorithmFamily::Hmac {
            return None;
        }
        Some(Self { id: jwk.common.key_id, decoding })
    }

    pub fn fits(&self, header: &Header) -> bool {
        (header.kid.is_none() || header.kid == self.id)
            && self.decoding.family().algorithms().contains(&header.alg)
    }
}

pub struct KeySet {
    issuer: String,
    url: Option<Url>,
    cached: Mutex<Option<(Instant, Arc<[Key]>)>>,
    last_fetch: tokio::sync::Mutex<Option<Fetch>>,
}

#[derive(Clone, Copy)]
struct Fetch {
    ended: Instant,
    has_worked: bool,
}

impl KeySet {
    pub fn new(settings: &OAuth) -> Result<Self> {
        check_secure(&settings.issuer.parse().context("auth.issuer is not a URL")?)?;
        settings.jwks_url.iter().try_for_each(check_secure)?;
        Ok(Self {
            issuer: settings.issuer.clone(),
            url: settings.jwks_url.clone(),
            cached: Mutex::default(),
            last_fetch: Default::default(),
        })
    }

    /// Fetches the keys again if none fits this header. None if they cannot be fetched.
    pub async fn for_token(&self, header: &Header) -> Option<Arc<[Key]>> {
        match self.fresh() {
            Some(keys) if keys.iter().any(|key| key.fits(header)) => Some(keys),
            _ => self.refetched().await,
        }
    }

    fn fresh(&self) -> Option<Arc<[Key]>> {
        let (fetched, keys) = self.cached.lock().clone()?;
        (fetched.elapsed() < KEYS_GOOD_FOR).then_some(keys)
    }

    async fn refetched(&self) -> Option<Arc<[Key]>> {
        let mut last = self.last_fetch.lock().await;
        if last.is_none_or(|fetch| fetch.ended.elapsed() >= FETCH_AT_MOST_EVERY) {
            let fetched = self.fetch().await;
            *last = Some(Fetch { ended: Instant::now(), has_worked: fetched.is_ok() });
            match fetched {
                Ok(keys) => *self.cached.lock() = Some((Instant::now(), keys)),
                Err(error) => tracing::warn!("cannot get the issuer's keys: {error:#}"),
            }
        }
        if last.is_some_and(|fetch| fetch.has_worked) { self.fresh() } else { None }
    }

    async fn fetch(&self) -> Result<Arc<[Key]>> {
        let builder = || {
            reqwest::Client::builder()
                .timeout(FETCH_TIMEOUT)
                .redirect(reqwest::redirect::Policy::none())
        };
        let client = tokio::task::spawn_blocking(move || builder().build()).await??;
        let url = match &self.url {
            Some(url) => url.clone(),
            None => self.discover(&client).await?,
        };
        let document = get_json(&client, url).await?;
        let keys = document["keys"].as_array().context("its key set has no keys")?;
        Ok(keys.iter().filter_map(Key::parse).collect())
    }

    /// Tries the places of the issuer's metadata in the order that MCP gives its clients.
    async fn discover(&self, client: &reqwest::Client) -> Result<Url> {
        let issuer: Url = self.issuer.parse()?;
        let path = issuer.path().trim_end_matches('/');
        let mut places = vec![
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ];
        places.dedup();
        let mut faults = Vec::new();
        for place in places {
            match self.keys_url_at(client, issuer.join(&place)?).await {
                Ok(url) => return Ok(url),
                Err(error) => faults.push(format!("{place}: {error:#}")),
            }
        }
        Err(anyhow!(faults.join("; ")))
    }

    async fn keys_url_at(&self, client: &reqwest::Client, metadata_url: Url) -> Result<Url> {
        let metadata = get_json(client, metadata_url).await?;
        if metadata["issuer"] != self.issuer {
            bail!("it calls itself {}, which is not auth.issuer", metadata["issuer"]);
        }
        let url = metadata["jwks_uri"].as_str().context("its metadata has no jwks_uri")?.parse()?;
        check_secure(&url)?;
        Ok(url)
    }
}

async fn get_json(client: &reqwest::Client, url: Url) -> Result<Value> {
    let body = http::Response::from(client.get(url).send().await?.error_for_status()?).into_body();
    let body = Limited::new(body, MOST_DOCUMENT_BYTES)
        .collect()
        .await
        .map_err(anyhow::Error::from_boxed)?;
    Ok(serde_json::from_slice(&body.to_bytes())?)
}

/// Whoever could alter the keys on their way could make any token.
fn check_secure(url: &Url) -> Result<()> {
    if url.scheme() != "https" && !url.host_str().is_some_and(crate::rules::is_loopback_host) {
        bail!("{url} must be https, unless it is on this machine");
    }
    Ok(())
}
