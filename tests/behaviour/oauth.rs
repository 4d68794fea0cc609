use crate::harness::*;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp as now};
use rcgen::KeyPair;
use std::sync::{Arc, Mutex};

const AUDIENCE: &str = "https://mcp.test/box/mcp";

struct Issuer {
    mock: Mock,
    /// Its own URL, and the key set; null while it is down.
    published: Arc<Mutex<(String, Value)>>,
}

impl Issuer {
    fn start(key: &KeyPair) -> (Self, World) {
        let published = Arc::new(Mutex::new((String::new(), Value::Null)));
        let shared = published.clone();
        let mock = Mock::new(move |path, to| match (path, &*shared.lock().unwrap()) {
            (_, (_, Value::Null)) => respond(to, "500 Down", ""),
            ("/.well-known/openid-configuration", (url, _)) => respond(
                to,
                "200 OK",
                json!({"issuer": url, "jwks_uri": format!("{url}/keys")}).to_string(),
            ),
            ("/keys", (_, keys)) => respond(to, "200 OK", keys.to_string()),
            _ => respond(to, "404 Not Found", ""),
        });
        let (issuer, world) = (Self { mock, published }, World::new());
        issuer.publish("first", key);
        world.config(&format!("[server]\npublic_url = \"https://mcp.test/box\"\n[auth]\nissuer = \"{}\"\naudience = \"{AUDIENCE}\"", issuer.mock.url));
        (issuer, world)
    }

    fn publish(&self, id: &str, key: &KeyPair) {
        let (x, y) = key.public_key_raw()[1..].split_at(32);
        let key = json!({"kty": "EC", "crv": "P-256", "kid": id, "x": BASE64.encode(x), "y": BASE64.encode(y)});
        let unusable = [
            json!({"kty": "future"}),
            json!({"kty": "oct", "kid": id, "k": BASE64.encode([7; 32])}),
        ];
        *self.published.lock().unwrap() =
            (self.mock.url.clone(), json!({"keys": [unusable[0], unusable[1], key]}));
    }

    /// Good claims, but for `changes`, in which null removes one.
    fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({"iss": self.mock.url, "aud": AUDIENCE, "sub": "user", "exp": now() + 600, "scope": "fs:read shell"});
        let members = claims.as_object_mut().unwrap();
        members.extend(changes.as_object().unwrap().clone());
        members.retain(|_, value| !value.is_null());
        claims
    }

    fn sign(&self, id: &str, key: &KeyPair, changes: Value) -> String {
        let header = Header { kid: Some(id.to_owned()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(
            &header,
            &self.claims(changes),
            &EncodingKey::from_ec_der(&key.serialize_der()),
        )
        .unwrap()
    }
}

fn key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

#[test]
fn a_client_is_led_from_the_401_to_the_issuer() {
    let (issuer, world) = Issuer::start(&key());
    let daemon = world.daemon();
    let refused = daemon.stateless("", "tools/list", json!({}));
    assert_eq!(refused.status, 401);
    has(
        refused.header("www-authenticate"),
        "resource_metadata=\"https://mcp.test/box/.well-known/oauth-protected-resource\"",
    );
    for path in [
        "/.well-known/oauth-protected-resource/box/mcp",
        "/box/.well-known/oauth-protected-resource",
    ] {
        let metadata = daemon.get(path, &[("host", "mcp.test")]).message();
        assert_eq!(
            (&metadata["resource"], &metadata["authorization_servers"]),
            (&json!(AUDIENCE), &json!([issuer.mock.url]))
        );
        has(metadata["scopes_supported"].to_string(), "\"fs:read\"");
    }
}

#[test]
fn only_a_jwt_that_is_right_in_every_way_gets_in() {
    let key = key();
    let (issuer, world) = Issuer::start(&key);
    let daemon = world.daemon();
    let good = issuer.sign("first", &key, json!({}));
    assert_eq!([daemon.status(&good), daemon.status(&world.token(&["n"]))], [200, 200]);
    let wrong = [
        json!({"exp": now() - 2}),
        json!({"nbf": now() + 600}),
        json!({"aud": "other"}),
        json!({"iss": "https://other.test"}),
    ];
    for changes in wrong.into_iter().chain(["exp", "aud", "iss"].map(|claim| json!({claim: null})))
    {
        assert_eq!(daemon.status(&issuer.sign("first", &key, changes.clone())), 401, "{changes}");
    }
    let parts: Vec<_> = good.split('.').collect();
    let shared_secret = Header { kid: Some("first".to_owned()), ..Header::new(Algorithm::HS256) };
    for forged in [
        issuer.sign("first", &self::key(), json!({})),
        [parts[0], &BASE64.encode(issuer.claims(json!({"scope": "fs"})).to_string()), parts[2]]
            .join("."),
        [&BASE64.encode(r#"{"alg":"none"}"#), parts[1], ""].join("."),
        jsonwebtoken::encode(
            &shared_secret,
            &issuer.claims(json!({})),
            &EncodingKey::from_secret(&[7; 32]).unwrap(),
        )
        .unwrap(),
    ] {
        assert_eq!(daemon.status(&forged), 401, "{forged}");
    }
}

#[test]
fn scopes_bind_a_jwt_and_a_missing_one_is_a_403() {
    let key = key();
    let (issuer, world) = Issuer::start(&key);
    let daemon = world.daemon();
    assert_eq!(daemon.status(&issuer.sign("first", &key, json!({"scope": null}))), 403);
    let token = issuer.sign("first", &key, json!({"scope": null, "scp": ["fs:read"]}));
    daemon.call(&token, "listDirectory", json!({})).ok();
    let refused = daemon.stateless(
        &token,
        "tools/call",
        json!({"name": "createDirectory", "arguments": {"path": "d"}}),
    );
    assert_eq!(refused.status, 403);
    has(refused.header("www-authenticate"), "error=\"insufficient_scope\", scope=\"fs\"");
}

#[test]
fn a_stream_ends_with_its_jwt_but_a_renewed_one_keeps_the_processes() {
    let key = key();
    let (issuer, world) = Issuer::start(&key);
    let daemon = world.daemon();
    let mut events =
        daemon.events(&format!("?token={}", issuer.sign("first", &key, json!({"exp": now() + 4}))));
    events.call("startProcess", json!({"command": "sleep 400"})).ok();
    events.stream.text();
    has(
        daemon.call(&issuer.sign("first", &key, json!({})), "processStatus", json!({})).ok(),
        "running",
    );
}

#[test]
fn keys_are_cached_and_rotated_and_a_dead_issuer_opens_nothing() {
    let (old, new) = (key(), key());
    let (issuer, world) = Issuer::start(&old);
    let daemon = world.daemon();
    let (old_token, new_token) =
        (issuer.sign("first", &old, json!({})), issuer.sign("second", &new, json!({})));
    (0..5).for_each(|_| assert_eq!(daemon.status(&old_token), 200));
    assert_eq!(issuer.mock.requests().iter().filter(|head| head.contains("/keys")).count(), 1);
    issuer.publish("second", &new);
    eventually("the new key worked", || daemon.status(&new_token) == 200);
    assert_eq!(daemon.status(&old_token), 401);

    issuer.published.lock().unwrap().1 = Value::Null;
    let daemon = world.daemon();
    assert_eq!([daemon.status(&new_token), daemon.status("")], [503, 401]);
    issuer.publish("second", &new);
    eventually("it recovered", || daemon.status(&new_token) == 200);
    has(
        world.config("[auth]\nissuer = \"http://issuer.test\"\naudience = \"a\"").fail(&["check"]),
        "must be https",
    );
}
