//! Scopes as an issuer spells them: where a token has them, and which a client should ask for.

use super::{Caller, family_of_scope};
use crate::config::OAuth;
use anyhow::{Result, bail};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fmt::Display;

/// OAuth's own; Entra's and Okta's; Entra's app roles; Auth0's; Keycloak's realm roles.
const USUAL_CLAIMS: [&str; 5] = ["scope", "scp", "roles", "permissions", "/realm_access/roles"];

pub struct Scopes {
    /// JSON pointers into a token's claims.
    claims: Vec<String>,
    /// What clients put before a scope when they ask for it.
    prefix: String,
    /// What may stand before a scope in a token, the longest first.
    own_prefixes: Vec<String>,
    /// What a client asks for at first, if not a scope for each family.
    at_sign_in: Option<Vec<String>>,
}

impl Scopes {
    pub fn new(settings: &OAuth, audiences: &[String]) -> Result<Self> {
        let mut prefix = settings.scope_prefix.clone();
        if prefix.contains("://") && prefix.ends_with(char::is_alphanumeric) {
            prefix.push('/');
        }
        check_spelling("auth.scope_prefix", &prefix)?;
        for scope in settings.sign_in_scopes.iter().flatten() {
            check_spelling("auth.sign_in_scopes", scope)?;
        }

        let as_prefix = |uri: &String| format!("{}/", uri.trim_end_matches('/'));
        let mut own_prefixes: Vec<_> = audiences.iter().map(as_prefix).collect();
        // In Entra, the audience is the API's id, and this is its URI.
        own_prefixes.push(format!("api://{}/", settings.audience));
        own_prefixes.push(prefix.clone());
        own_prefixes.sort_by_key(|prefix| std::cmp::Reverse(prefix.len()));

        let claims = match &settings.scope_claims {
            Some(claims) => claims.iter().map(|claim| pointer_to(claim)).collect(),
            None => {
                // Keycloak lists a user's roles in every client. Only those in ours count.
                let own_roles = format!("/resource_access/{}/roles", escape(&settings.audience));
                USUAL_CLAIMS.into_iter().map(pointer_to).chain([own_roles]).collect()
            }
        };
        Ok(Self { claims, prefix, own_prefixes, at_sign_in: settings.sign_in_scopes.clone() })
    }

    /// Without their prefixes. Those of other APIs keep theirs, and so allow nothing.
    pub(super) fn granted_by(&self, claims: &Value) -> Vec<String> {
        let values = self.claims.iter().filter_map(|pointer| claims.pointer(pointer));
        values.flat_map(words).map(|scope| self.without_prefix(scope).to_owned()).collect()
    }

    fn without_prefix<'a>(&self, scope: &'a str) -> &'a str {
        let bare = self.own_prefixes.iter().find_map(|prefix| scope.strip_prefix(prefix));
        bare.unwrap_or(scope)
    }

    pub fn for_sign_in(&self, families: &[String]) -> Vec<String> {
        self.at_sign_in.clone().unwrap_or_else(|| self.with_prefix(families))
    }

    /// For the metadata. A client that has seen no challenge asks for all of these.
    pub fn supported(&self, families: &[String]) -> Vec<String> {
        let both_forms = |family: &String| [family.clone(), format!("{family}:read")];
        self.for_sign_in(&families.iter().flat_map(both_forms).collect::<Vec<_>>())
    }

    pub fn for_step_up(
        &self,
        caller: &Caller,
        missing: &[String],
        families: &[String],
    ) -> Vec<String> {
        let is_ours = |scope: &&String| families.iter().any(|name| name == family_of_scope(scope));
        let held: Vec<_> = caller.scopes.iter().flatten().filter(is_ours).collect();
        // An issuer may hold a client to the scopes that it registered with: those of its sign-in.
        let mut seen = held.iter().copied().chain(self.at_sign_in.iter().flatten());
        let may_ask_to_read = seen.any(|scope| scope.ends_with(":read"));
        let mut scopes = BTreeSet::new();
        for scope in missing {
            scopes.insert(if may_ask_to_read { scope } else { family_of_scope(scope) });
        }
        // Older clients ask for exactly this list, so it repeats the scopes that they would lose.
        for scope in held {
            if !scopes.contains(family_of_scope(scope)) {
                scopes.insert(scope);
            }
        }
        self.with_prefix(scopes)
    }

    fn with_prefix(&self, scopes: impl IntoIterator<Item = impl Display>) -> Vec<String> {
        scopes.into_iter().map(|scope| format!("{}{scope}", self.prefix)).collect()
    }
}

/// An item of a list is one name, spaces and all: the role "web team" is not the scope `web`.
fn words(claim: &Value) -> Vec<&str> {
    match claim {
        Value::String(text) => text.split_whitespace().collect(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        _ => Vec::new(),
    }
}

/// `claim` is a name, or a JSON pointer already.
fn pointer_to(claim: &str) -> String {
    if claim.starts_with('/') { claim.to_owned() } else { format!("/{}", escape(claim)) }
}

fn escape(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

/// RFC 6749, 3.3. Anything else would break the header that carries it.
fn check_spelling(key: &str, scope: &str) -> Result<()> {
    if !scope.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\') {
        bail!("{key} has {scope:?}, but a scope is ASCII without spaces, quotes or backslashes");
    }
    Ok(())
}
