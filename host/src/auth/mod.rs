//! Deciding who an HTTP request is from. Every doubt is a refusal.

mod caller;
mod keys;
mod oauth;
mod scopes;
pub mod tokens;

pub use caller::{Caller, METRICS_SCOPE, Proof, family_of_scope};
pub use oauth::{Issuer, RESOURCE_PATHS};

use crate::config::Config;
use crate::paths::Stamp;
use crate::rate_limit::TokenBucket;
use anyhow::Result;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokens::{Token, TokenFile};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("a token is required; make one with `combined-mcp token create`")]
    NoToken,
    #[error("{0}")]
    BadToken(String),
    #[error(
        "without a token, only the user who started the server is served, and {0}; make one with `combined-mcp token create`"
    )]
    Stranger(&'static str),
    #[error("the issuer's keys cannot be fetched")]
    IssuerUnreachable,
}

pub struct Authenticator {
    file: TokenFile,
    issuer: Option<Issuer>,
    /// None is automatic.
    required: Option<bool>,
    /// The caller while auth is off.
    local: Arc<Caller>,
    known: Mutex<KnownTokens>,
    requests_per_second: usize,
    rate_limits: Mutex<HashMap<String, TokenBucket>>,
}

#[derive(Default)]
struct KnownTokens {
    stamp: Option<Stamp>,
    /// By the digest of their tokens.
    callers: HashMap<String, Arc<Caller>>,
    /// Once set, it stays.
    is_on: bool,
    /// The cause may pass without the file changing, as a folder's mode does.
    has_failed: bool,
}

impl Authenticator {
    pub fn new(config: &Config) -> Result<Self> {
        let file = TokenFile::at(&config.locations);
        let issuer = config.file.auth.as_ref().map(|auth| Issuer::new(auth, &config.file.server));
        let issuer = issuer.transpose()?;
        let is_on =
            config.require_auth.unwrap_or_else(|| issuer.is_some() || file.has_ever_existed());
        let authenticator = Self {
            file,
            issuer,
            required: config.require_auth,
            local: Caller::local(),
            known: Mutex::new(KnownTokens { is_on, ..KnownTokens::default() }),
            requests_per_second: config.limits().requests_per_second,
            rate_limits: Mutex::default(),
        };
        authenticator.refresh();
        Ok(authenticator)
    }

    pub fn is_on(&self) -> bool {
        self.known.lock().is_on
    }

    pub fn is_turned_off(&self) -> bool {
        self.required == Some(false)
    }

    pub fn issuer(&self) -> Option<&Issuer> {
        self.issuer.as_ref()
    }

    pub fn summary(&self) -> String {
        let tokens =
            self.known.lock().callers.values().filter(|caller| !caller.has_expired()).count();
        let issuer = self
            .issuer()
            .map(|issuer| format!(", and JWTs from {}", issuer.url))
            .unwrap_or_default();
        match (self.is_on(), self.is_turned_off()) {
            (true, _) => format!("on; valid tokens: {tokens}{issuer}"),
            (false, true) => {
                "OFF (MCP_REQUIRE_AUTH=0): anyone who can connect has every tool".to_owned()
            }
            (false, false) => {
                "no tokens yet, so only this user on this machine is served".to_owned()
            }
        }
    }

    /// One `stat`, unless the file has changed. Callers whose tokens are gone are revoked.
    fn refresh(&self) {
        let mut known = self.known.lock();
        let stamp = Stamp::of(&self.file.path);
        if stamp != known.stamp && !self.is_turned_off() {
            let tokens = self
                .file
                .read()
                .inspect_err(|error| tracing::warn!("every token is refused: {error:#}"));
            self.adopt(&mut known, stamp, tokens.ok());
        }
    }

    fn adopt(&self, known: &mut KnownTokens, stamp: Option<Stamp>, tokens: Option<Vec<Token>>) {
        // Auth is on from here, so what was opened without a token ends.
        self.local.revoked.cancel();
        let _ = self.file.remember().inspect_err(|error| tracing::warn!("{error:#}"));
        let mut old = std::mem::take(&mut known.callers);
        *known = KnownTokens {
            stamp,
            has_failed: tokens.is_none(),
            is_on: true,
            callers: HashMap::new(),
        };
        for token in tokens.unwrap_or_default() {
            let digest = token.sha256.clone();
            let is_unchanged = old.get(&digest).is_some_and(|caller| {
                caller.scopes == token.scopes
                    && caller.expires == token.expiry()
                    && !caller.revoked.is_cancelled()
            });
            // An unchanged token keeps its caller, and so all that it has open.
            let kept = if is_unchanged { old.remove(&digest) } else { None };
            known.callers.insert(digest, kept.unwrap_or_else(|| caller_of(token)));
        }
        old.values().for_each(|caller| caller.revoked.cancel());
    }

    /// For changes that no request happens to notice.
    pub fn sweep(&self) {
        self.refresh();
        let mut known = self.known.lock();
        if known.has_failed
            && let Ok(tokens) = self.file.read()
        {
            let stamp = known.stamp;
            self.adopt(&mut known, stamp, Some(tokens));
        }
        let expired = known.callers.values().filter(|caller| caller.has_expired());
        expired.for_each(|caller| caller.revoked.cancel());
        drop(known);
        self.rate_limits.lock().retain(|_, bucket| !bucket.is_idle());
    }

    /// `why_stranger` says why the connection is not the server's own user's, if it is not.
    pub async fn identify(
        &self,
        token: Option<&str>,
        why_stranger: impl Future<Output = Option<&'static str>>,
    ) -> Result<Arc<Caller>, Refusal> {
        self.refresh();
        if !self.is_on() {
            if !self.is_turned_off()
                && let Some(why) = why_stranger.await
            {
                return Err(Refusal::Stranger(why));
            }
            return Ok(self.local.clone());
        }
        let token = token.ok_or(Refusal::NoToken)?;
        let caller = match self.issuer.as_ref().filter(|_| !token.starts_with(tokens::PREFIX)) {
            Some(issuer) => issuer.verify(token).await?,
            None => {
                let found = self.known.lock().callers.get(&tokens::digest(token)).cloned();
                found.ok_or_else(|| {
                    Refusal::BadToken("the token is unknown or was revoked".to_owned())
                })?
            }
        };
        check_still_good(&caller)?;
        Ok(caller)
    }

    /// For a caller that was identified earlier.
    pub fn confirm(&self, caller: &Caller) -> Result<(), Refusal> {
        self.refresh();
        check_still_good(caller)
    }

    /// Counts one request. A caller without a token has no rate.
    pub fn is_within_rate(&self, caller: &Caller) -> bool {
        let new = || TokenBucket::new(self.requests_per_second);
        caller.proof == Proof::None
            || self.rate_limits.lock().entry(caller.id.clone()).or_insert_with(new).take()
    }
}

fn check_still_good(caller: &Caller) -> Result<(), Refusal> {
    if caller.has_expired() {
        return Err(Refusal::BadToken("the token has expired".to_owned()));
    }
    if caller.revoked.is_cancelled() {
        return Err(Refusal::BadToken("the token was revoked".to_owned()));
    }
    Ok(())
}

fn caller_of(token: Token) -> Arc<Caller> {
    let (id, name) = (format!("token:{}", token.sha256), format!("{}#{}", token.name, token.id()));
    Arc::new(Caller {
        id,
        name,
        proof: Proof::Token,
        expires: token.expiry(),
        scopes: token.scopes,
        revoked: Default::default(),
    })
}
