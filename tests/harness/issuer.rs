//! An OAuth issuer that publishes a key and signs whatever a test wants.

use super::{Mock, respond};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use rcgen::KeyPair;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

pub struct Issuer {
    pub mock: Mock,
    pub url: String,
    key: KeyPair,
    key_id: usize,
    /// Its documents, by path.
    published: Arc<Mutex<Value>>,
}

impl Issuer {
    pub const ROOT: &str = "https://mcp.test/box";
    /// It is published too, and must never pass for a key.
    pub const SHARED_SECRET: [u8; 32] = [7; 32];

    pub fn new() -> Self {
        Self::at("", "/.well-known/openid-configuration")
    }

    pub fn at(path: &str, metadata_path: &str) -> Self {
        let published = Arc::new(Mutex::new(json!({})));
        let shared = published.clone();
        // As a single-page app does, it answers every other path with its page.
        let mock = Mock::new(move |path, to| match &shared.lock().unwrap()[path] {
            Value::Null => respond(to, "200 OK", "<html>"),
            document => respond(to, "200 OK", document.to_string()),
        });
        let url = format!("{}{path}", mock.url);
        published.lock().unwrap()[metadata_path] =
            json!({"issuer": url, "jwks_uri": format!("{}/keys", mock.url)});
        let issuer = Self { mock, url, key: new_key(), key_id: 1, published };
        issuer.publish_key();
        issuer
    }

    /// As the docs have it, with `more` in `[auth]`.
    pub fn config(&self, more: &str) -> String {
        self.config_for(Self::ROOT) + more
    }

    pub fn config_for(&self, audience: &str) -> String {
        format!("[server]\npublic_url = {:?}\n{}", Self::ROOT, self.table(audience))
    }

    pub fn table(&self, audience: &str) -> String {
        format!("[auth]\nissuer = {:?}\naudience = {audience:?}\n", self.url)
    }

    pub fn publish_key(&self) {
        let (x, y) = self.key.public_key_raw()[1..].split_at(32);
        let id = self.key_id.to_string();
        self.published.lock().unwrap()["/keys"] = json!({"keys": [
            {"kty": "future"},
            {"kty": "oct", "kid": id, "k": BASE64.encode(Self::SHARED_SECRET)},
            {"kty": "EC", "crv": "P-256", "kid": id, "x": BASE64.encode(x), "y": BASE64.encode(y)},
        ]});
    }

    pub fn withdraw_keys(&self) {
        self.published.lock().unwrap()["/keys"] = Value::Null;
    }

    pub fn rotate_key(&mut self) {
        self.key = new_key();
        self.key_id += 1;
        self.publish_key();
    }

    /// Good claims, but for `changes`, in which null removes one.
    pub fn claims(&self, changes: Value) -> Value {
        let expiry = get_current_timestamp() + 600;
        let mut claims = json!({
            "iss": self.url, "aud": Self::ROOT, "sub": "user", "exp": expiry, "scope": "fs:read shell",
        });
        let members = claims.as_object_mut().unwrap();
        members.extend(changes.as_object().unwrap().clone());
        members.retain(|_, value| !value.is_null());
        claims
    }

    pub fn sign(&self, changes: Value) -> String {
        let header = Header { kid: Some(self.key_id.to_string()), ..Header::new(Algorithm::ES256) };
        let key = EncodingKey::from_ec_der(&self.key.serialize_der());
        jsonwebtoken::encode(&header, &self.claims(changes), &key).unwrap()
    }
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}
