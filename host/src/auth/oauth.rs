//! JWTs from the configured issuer: whether one is for this server, and whose it is.

use super::keys::KeySet;
use super::scopes::Scopes;
use super::{Caller, Proof, Refusal, tokens};
use crate::config::{OAuth, Server};
use anyhow::Result;
use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::{Header, Validation};
use serde_json::Value;
use std::sync::Arc;
use url::Url;

/// The paths, from the server's root, for which a client may ask the issuer for a token.
pub const RESOURCE_PATHS: [&str; 3] = ["/mcp", "/mcp/", "/sse"];
/// For an issuer whose clock is ahead. Expiry gets no such leeway.
const CLOCK_SKEW_SECONDS: u64 = 30;

pub struct Issuer {
    pub url: String,
    pub scopes: Scopes,
    audiences: Vec<String>,
    keys: KeySet,
}

impl Issuer {
    pub fn new(settings: &OAuth, server: &Server) -> Result<Self> {
        let audiences = audiences(&settings.audience, server.public_root());
        Ok(Self {
            url: settings.issuer.clone(),
            scopes: Scopes::new(settings, &audiences)?,
            audiences,
            keys: KeySet::new(settings)?,
        })
    }

    pub(super) async fn verify(&self, token: &str) -> Result<Arc<Caller>, Refusal> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| Refusal::BadToken("the token is not valid".to_owned()))?;
        let claims = self.claims(token, &header).await?;
        let name = match claims["sub"].as_str().or(claims["client_id"].as_str()) {
            Some(subject) => format!("jwt:{subject}"),
            // Without a subject, all such tokens would own each other's sessions.
            None => format!("jwt:{}", &tokens::digest(token)[..16]),
        };
        Ok(Arc::new(Caller {
            id: name.clone(),
            name,
            proof: Proof::Jwt,
            scopes: Some(self.scopes.granted_by(&claims)),
            expires: Some(tokens::time(claims["exp"].as_f64().unwrap_or_default() as u64)),
            revoked: Default::default(),
        }))
    }

    async fn claims(&self, token: &str, header: &Header) -> Result<Value, Refusal> {
        let keys = self.keys.for_token(header).await.ok_or(Refusal::IssuerUnreachable)?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.url]);
        validation.set_audience(&self.audiences);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW_SECONDS;
        let mut why = "no key of the issuer signed it".to_owned();
        for key in keys.iter().filter(|key| key.fits(header)) {
            match jsonwebtoken::decode(token, &key.decoding, &validation) {
                Ok(decoded) => return Ok(decoded.claims),
                // A token without a key id may be signed with the next one.
                Err(error) if *error.kind() == ErrorKind::InvalidSignature => {}
                Err(error) => why = explain(&error),
            }
        }
        Err(Refusal::BadToken(format!("the token is not valid: {why}")))
    }
}

fn explain(error: &Error) -> String {
    match error.kind() {
        ErrorKind::InvalidAudience => {
            "its aud is neither auth.audience nor an endpoint of server.public_url".to_owned()
        }
        ErrorKind::InvalidIssuer => "its iss is not auth.issuer".to_owned(),
        ErrorKind::ExpiredSignature => "it has expired".to_owned(),
        ErrorKind::ImmatureSignature => "its nbf is in the future".to_owned(),
        _ => error.to_string(),
    }
}

/// What `aud` may be. An issuer that follows RFC 8707 puts there the URL that the client called.
/// No request's `Host` has a say in this, or a token for another server would pass for ours.
fn audiences(audience: &str, public_root: Option<&str>) -> Vec<String> {
    let mut audiences = vec![audience.to_owned()];
    let url = Url::parse(audience).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    audiences.extend(url.iter().map(Url::to_string));
    if let Some(root) = public_root.or(url.as_ref().map(root_of)) {
        let paths = ["", "/"].into_iter().chain(RESOURCE_PATHS);
        audiences.extend(paths.map(|path| format!("{root}{path}")));
    }
    audiences
}

fn root_of(url: &Url) -> &str {
    let url = url.as_str();
    let without_endpoint = RESOURCE_PATHS.iter().find_map(|path| url.strip_suffix(path));
    without_endpoint.unwrap_or(url.trim_end_matches('/'))
}
