//! Telling a client how to get a token: the `WWW-Authenticate` challenge, and the metadata of
//! RFC 9728 to which that points.

use super::{Daemon, sse};
use crate::auth::{Caller, Issuer, RESOURCE_PATHS};
use axum::Json;
use axum::extract::State;
use axum::response::Response;
use http::StatusCode;
use http::header::{self, HeaderMap, HeaderValue};
use http::request::Parts;
use serde_json::{Value, json};
use std::sync::Arc;

pub const METADATA_ROUTE: &str = "/.well-known/oauth-protected-resource";

/// Which scopes a challenge tells the client to ask for.
pub enum Ask<'a> {
    SignIn,
    StepUp { caller: &'a Caller, missing: &'a [String] },
}

pub async fn metadata(
    State(daemon): State<Arc<Daemon>>,
    request: Parts,
) -> Result<Json<Value>, StatusCode> {
    let issuer = daemon.auth.issuer().ok_or(StatusCode::NOT_FOUND)?;
    let path = daemon.described_path(request.uri.path()).ok_or(StatusCode::NOT_FOUND)?;
    Ok(Json(json!({
        // A client refuses metadata for any other URL than the one that it called.
        "resource": format!("{}{path}", daemon.root_url(&request.headers)),
        "authorization_servers": [issuer.url],
        "scopes_supported": issuer.scopes.supported(&daemon.family_names()),
        "bearer_methods_supported": ["header"],
    })))
}

impl Daemon {
    pub(super) fn with_challenge(
        &self,
        mut response: Response,
        request: &Parts,
        error: Option<&str>,
        ask: Ask,
    ) -> Response {
        let mut challenge = "Bearer realm=\"combined-mcp\"".to_owned();
        if let Some(error) = error {
            challenge += &format!(", error=\"{error}\"");
        }
        if let Some(issuer) = self.auth.issuer() {
            let scopes = self.scopes_to_ask_for(issuer, ask).join(" ");
            let metadata = self.metadata_url(request);
            challenge += &format!(", scope=\"{scopes}\", resource_metadata=\"{metadata}\"");
        }
        if let Ok(challenge) = HeaderValue::try_from(challenge) {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }

    fn scopes_to_ask_for(&self, issuer: &Issuer, ask: Ask) -> Vec<String> {
        let families = self.family_names();
        match ask {
            Ask::SignIn => issuer.scopes.for_sign_in(&families),
            Ask::StepUp { caller, missing } => {
                issuer.scopes.for_step_up(caller, missing, &families)
            }
        }
    }

    /// Each is a scope, and has a `:read` form too.
    pub(super) fn family_names(&self) -> Vec<String> {
        let catalog = self.dispatcher.registry.current();
        catalog.families.iter().map(|family| family.name().to_owned()).collect()
    }

    /// It lies under the prefix, since a proxy may pass nothing else on.
    fn metadata_url(&self, request: &Parts) -> String {
        let path = match self.without_prefix(request.uri.path()) {
            sse::MESSAGES_ROUTE => sse::STREAM_ROUTE,
            path if RESOURCE_PATHS.contains(&path) => path,
            _ => "",
        };
        format!("{}{METADATA_ROUTE}{path}", self.root_url(&request.headers))
    }

    /// The path, from the server's root, that a request for metadata is about. A client that has
    /// seen no challenge puts its whole path after the well-known name, prefix and all.
    fn described_path<'a>(&self, request_path: &'a str) -> Option<&'a str> {
        let (_, asked) = request_path.split_once(METADATA_ROUTE)?;
        let is_resource = |path: &&str| path.is_empty() || RESOURCE_PATHS.contains(path);
        let after_prefix = asked.strip_prefix(self.public_path());
        [Some(asked), after_prefix].into_iter().flatten().find(is_resource)
    }

    /// A proxy may rewrite `Host`, so that counts only where there is no `public_url`.
    fn root_url(&self, headers: &HeaderMap) -> String {
        if let Some(root) = self.settings.public_root() {
            return root.to_owned();
        }
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let is_secure = self.settings.tls.is_some() || text("x-forwarded-proto") == Some("https");
        let scheme = if is_secure { "https" } else { "http" };
        format!("{scheme}://{}", text("host").unwrap_or_default())
    }
}
