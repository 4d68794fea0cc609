//! Which JWTs get in.

use crate::harness::*;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp as now};

#[test]
fn only_a_jwt_that_is_right_in_every_way_gets_in() {
    let (issuer, world) = (Issuer::new(), World::new());
    let daemon = world.config(&issuer.config("")).daemon();
    let good = issuer.sign(json!({}));
    assert_eq!([daemon.status(&good), daemon.status(&world.token(&["n"]))], [200, 200]);
    for (changes, why) in [
        (json!({"exp": now() - 2}), "expired"),
        (json!({"exp": now() - 600}), "expired"),
        (json!({"nbf": now() + 600}), "nbf"),
        (json!({"aud": "other"}), "auth.audience"),
        (json!({"iss": "https://other.test"}), "auth.issuer"),
        (json!({"exp": null}), "exp"),
        (json!({"aud": null}), "aud"),
        (json!({"iss": null}), "iss"),
    ] {
        let refused = daemon.stateless(&issuer.sign(changes), "tools/list", json!({}));
        assert_eq!(refused.status, 401, "{why}");
        has(refused.text(), why);
    }
    let parts: Vec<_> = good.split('.').collect();
    let other_claims = BASE64.encode(issuer.claims(json!({"scope": "fs"})).to_string());
    let shared_secret = Header { kid: Some("1".to_owned()), ..Header::new(Algorithm::HS256) };
    let secret = EncodingKey::from_secret(&Issuer::SHARED_SECRET).unwrap();
    for forged in [
        Issuer::new().sign(json!({"iss": issuer.url})),
        [parts[0], &other_claims, parts[2]].join("."),
        [&BASE64.encode(r#"{"alg":"none"}"#), parts[1], ""].join("."),
        jsonwebtoken::encode(&shared_secret, &issuer.claims(json!({})), &secret).unwrap(),
    ] {
        assert_eq!(daemon.status(&forged), 401, "{forged}");
    }
}

#[test]
fn a_jwt_is_for_the_audience_or_for_one_of_the_servers_own_urls() {
    let (issuer, world) = (Issuer::new(), World::new());
    let public = "[server]\npublic_url = \"https://mcp.test/box/\"\n";
    for (server, audience) in [
        (public, "https://mcp.test/box"),
        (public, "api://tools"),
        (public, "https://mcp.test"),
        ("", "https://mcp.test/box"),
        ("", "https://mcp.test/box/mcp"),
    ] {
        let daemon = world.config(&format!("{server}{}", issuer.table(audience))).daemon();
        let status = |audience: &str| daemon.status(&issuer.sign(json!({"aud": ["x", audience]})));
        for good in [audience, "https://mcp.test/box/mcp", "https://mcp.test/box/sse"] {
            assert_eq!(status(good), 200, "{good} for {audience}");
        }
        // The last is what the request's own `Host` says.
        let own = format!("{}/mcp", daemon.url);
        for other in
            ["https://mcp.test/mcp", "https://mcp.test/box/other", "https://mcp.test/box2", &own]
        {
            assert_eq!(status(other), 401, "{other} for {audience}");
        }
    }
}

#[test]
fn a_stream_ends_with_its_jwt_but_a_renewed_one_keeps_the_processes() {
    let (issuer, world) = (Issuer::new(), World::new());
    let daemon = world.config(&issuer.config("")).daemon();
    let mut events = daemon.events(&format!("?token={}", issuer.sign(json!({"exp": now() + 4}))));
    events.call("startProcess", json!({"command": "sleep 400"})).ok();
    events.stream.text();
    has(daemon.call(&issuer.sign(json!({})), "processStatus", json!({})).ok(), "running");
}

#[test]
fn the_keys_are_found_wherever_an_issuer_may_have_its_metadata() {
    for (path, metadata) in [
        ("/", "/.well-known/oauth-authorization-server"),
        ("/realms/a", "/.well-known/oauth-authorization-server/realms/a"),
        ("/realms/a", "/.well-known/openid-configuration/realms/a"),
        ("/realms/a/", "/realms/a/.well-known/openid-configuration"),
    ] {
        let (issuer, world) = (Issuer::at(path, metadata), World::new());
        let daemon = world.config(&issuer.config("")).daemon();
        assert_eq!(daemon.status(&issuer.sign(json!({}))), 200, "{metadata}");
    }
}

#[test]
fn keys_are_cached_and_rotated_and_a_dead_issuer_opens_nothing() {
    let (mut issuer, world) = (Issuer::new(), World::new());
    let daemon = world.config(&issuer.config("")).daemon();
    let old_token = issuer.sign(json!({}));
    (0..5).for_each(|_| assert_eq!(daemon.status(&old_token), 200));
    assert_eq!(issuer.mock.requests().iter().filter(|head| head.contains("/keys")).count(), 1);
    issuer.rotate_key();
    let new_token = issuer.sign(json!({}));
    eventually("the new key worked", || daemon.status(&new_token) == 200);
    assert_eq!(daemon.status(&old_token), 401);

    issuer.withdraw_keys();
    let daemon = world.daemon();
    assert_eq!([daemon.status(&new_token), daemon.status("")], [503, 401]);
    issuer.publish_key();
    eventually("it recovered", || daemon.status(&new_token) == 200);
    has(
        world.config("[auth]\nissuer = \"http://issuer.test\"\naudience = \"a\"").fail(&["check"]),
        "must be https",
    );
}
