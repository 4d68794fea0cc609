//! Who is calling, and what they may use.

use std::sync::Arc;
use std::time::SystemTime;
use tokio_util::sync::CancellationToken;

/// Lets a caller read `/metrics`. No plugin can have this name, so it never allows a tool.
pub const METRICS_SCOPE: &str = "server:metrics";

pub fn family_of_scope(scope: &str) -> &str {
    scope.strip_suffix(":read").unwrap_or(scope)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    /// Stdio, the command line, or HTTP with auth off.
    None,
    Token,
    Jwt,
}

pub struct Caller {
    /// Owns sessions, processes and cursors.
    pub id: String,
    /// For the audit log.
    pub name: String,
    pub proof: Proof,
    /// None is everything.
    pub scopes: Option<Vec<String>>,
    pub expires: Option<SystemTime>,
    /// Ends all that the caller has open or running.
    pub revoked: CancellationToken,
}

impl Caller {
    pub fn local() -> Arc<Self> {
        let (id, name) = ("local".to_owned(), "local".to_owned());
        Arc::new(Self {
            id,
            name,
            proof: Proof::None,
            scopes: None,
            expires: None,
            revoked: CancellationToken::new(),
        })
    }

    /// The scope that a tool of this family would need, if the caller lacks it.
    pub fn missing_scope(&self, family: &str, read_only: bool) -> Option<String> {
        let allows =
            |scope: &String| scope == family || read_only && family_of_scope(scope) == family;
        if self.scopes.as_ref().is_none_or(|scopes| scopes.iter().any(allows)) {
            return None;
        }
        Some(if read_only { format!("{family}:read") } else { family.to_owned() })
    }

    pub fn may_read(&self, family: &str) -> bool {
        self.missing_scope(family, true).is_none()
    }

    pub fn may_read_metrics(&self) -> bool {
        self.missing_scope(METRICS_SCOPE, false).is_none()
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= SystemTime::now())
    }

    /// Resolves when the credential stops being good.
    pub async fn ended(&self) {
        let Some(expires) = self.expires else { return self.revoked.cancelled().await };
        let left = expires.duration_since(SystemTime::now()).unwrap_or_default();
        let _ = tokio::time::timeout(left, self.revoked.cancelled()).await;
    }
}
