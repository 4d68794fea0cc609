//! Scopes as real issuers give them, and how a client learns which to ask for.

use crate::harness::*;

const ALL: &str = "fs git memory shell web";

fn sorted(scopes: &str) -> String {
    let mut scopes: Vec<_> = scopes.split(' ').collect();
    scopes.sort();
    scopes.join(" ")
}

#[track_caller]
fn asked_for(refused: Response) -> String {
    assert_eq!((refused.status, &*refused.challenge("error")), (403, "insufficient_scope"));
    sorted(&refused.challenge("scope"))
}

fn list(daemon: &Daemon, token: &str) -> Response {
    daemon.stateless(token, "tools/list", json!({}))
}

fn make_folder(daemon: &Daemon, token: &str) -> Response {
    let call = json!({"name": "createDirectory", "arguments": {"path": "d"}});
    daemon.stateless(token, "tools/call", call)
}

/// A token whose only scopes are those of `claims`.
fn token(issuer: &Issuer, claims: &Value) -> String {
    let mut changes = json!({"scope": null});
    changes.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
    issuer.sign(changes)
}

#[test]
fn a_jwt_with_none_of_our_scopes_is_told_which_to_ask_for() {
    let (issuer, world) = (Issuer::new(), World::new());
    let daemon = world.config(&issuer.config_for("tools")).daemon();
    for claims in [
        json!({}),
        json!({"scope": ""}),
        json!({"scope": "openid profile email"}),
        json!({"scope": "server:metrics"}),
        json!({"scope": "fs:write FS fs:"}),
        json!({"scp": "api://other/fs https://mcp.test/fs"}),
        json!({"roles": ["web team", 7], "permissions": {"fs": true}}),
        json!({"resource_access": {"account": {"roles": ["fs"]}}}),
        json!({"groups": ["fs"]}),
    ] {
        let token = token(&issuer, &claims);
        assert_eq!(asked_for(list(&daemon, &token)), ALL, "{claims}");
        assert_eq!(asked_for(daemon.get(&format!("/sse?token={token}"), &[])), ALL);
    }
}

#[test]
fn scopes_count_in_each_providers_shape() {
    let (issuer, world) = (Issuer::new(), World::new());
    let daemon = world.config(&issuer.config_for("tools")).daemon();
    for claims in [
        json!({"scope": "openid fs:read"}),
        json!({"scp": ["fs:read"]}),
        json!({"scp": "access_as_user", "roles": ["fs:read"]}),
        json!({"scope": "openid", "permissions": ["fs:read"]}),
        json!({"realm_access": {"roles": ["offline_access", "fs:read"]}}),
        json!({"resource_access": {"tools": {"roles": ["fs:read"]}, "other": {"roles": ["fs"]}}}),
        json!({"scp": "api://tools/fs:read"}),
        json!({"scope": "tools/fs:read"}),
        json!({"scope": "https://mcp.test/box/fs:read"}),
        json!({"scope": "https://mcp.test/box/mcp/fs:read"}),
    ] {
        let token = token(&issuer, &claims);
        has(list(&daemon, &token).text(), "readFile");
        assert_eq!(asked_for(make_folder(&daemon, &token)), "fs", "{claims}");
    }
}

#[test]
fn a_plugins_scope_is_enough_from_the_first_request() {
    let (issuer, world) = (Issuer::new(), World::new());
    let daemon = world.plugin("word_count").config(&issuer.config("")).daemon();
    assert_eq!(daemon.status(&issuer.sign(json!({"scope": "word_count"}))), 200);
}

#[test]
fn a_step_up_names_all_that_is_missing_and_keeps_what_is_held() {
    let (issuer, world) = (Issuer::new(), World::new());
    let daemon = world.config(&issuer.config("")).daemon();
    let bearer = format!("Bearer {}", issuer.sign(json!({"scope": "openid fs:read git:read"})));
    let session = daemon.session_of("2025-03-26", &[("authorization", &bearer)]);
    let post = |bearer: &str, body: &Value| {
        daemon.post(&[("authorization", bearer), ("mcp-session-id", &session)], body)
    };
    let write =
        request(1, "tools/call", json!({"name": "createDirectory", "arguments": {"path": "d"}}));
    let recall = request(2, "tools/call", json!({"name": "getValue", "arguments": {"key": "k"}}));
    assert_eq!(asked_for(post(&bearer, &json!([write, recall]))), "fs git:read memory:read");

    let scopes = asked_for(post(&bearer, &write));
    assert_eq!((&*scopes, world.exists("d")), ("fs git:read", false));
    let stepped_up = format!("Bearer {}", issuer.sign(json!({"scope": scopes})));
    Reply(post(&stepped_up, &write).message()).ok();
    assert!(world.exists("d"));
}

#[test]
fn each_message_of_an_sse_session_has_the_scopes_of_its_own_token() {
    let (issuer, world) = (Issuer::new(), World::new());
    let daemon = world.config(&issuer.config("")).daemon();
    let mut events = daemon.events(&format!("?token={}", issuer.sign(json!({"scope": "git"}))));
    let bearer = format!("Bearer {}", issuer.sign(json!({"scope": "fs"})));
    let list = request(1, "tools/list", json!({})).to_string();
    Response::to("POST", &events.endpoint, &[("authorization", &bearer)], &list);
    let tools = events.stream.message().to_string();
    has(&tools, "\"writeFile\"");
    lacks(&tools, "\"gitStatus\"");
}

#[test]
fn a_step_up_stays_within_the_scopes_that_a_client_registered_with() {
    let (issuer, world) = (Issuer::new(), World::new());
    for (config, expected) in
        [("", "fs git"), ("sign_in_scopes = ['git', 'fs:read']", "fs:read git")]
    {
        let daemon = world.config(&issuer.config(config)).daemon();
        let token = issuer.sign(json!({"scope": "git"}));
        let refused = daemon.stateless(&token, "tools/call", json!({"name": "listDirectory"}));
        assert_eq!(asked_for(refused), expected);
    }
}

#[test]
fn clients_ask_with_the_prefix_and_tokens_count_with_or_without_it() {
    let (issuer, world) = (Issuer::new(), World::new());
    for (written, prefix) in
        [("api://id/", "api://id/"), ("api://id", "api://id/"), ("mcp:", "mcp:")]
    {
        let daemon = world.config(&issuer.config(&format!("scope_prefix = {written:?}"))).daemon();
        let all = ALL.split(' ').map(|scope| format!("{prefix}{scope}")).collect::<Vec<_>>();
        assert_eq!(sorted(&list(&daemon, "").challenge("scope")), all.join(" "));
        let metadata = daemon.get("/.well-known/oauth-protected-resource/mcp", &[]).message();
        has(metadata["scopes_supported"].to_string(), format!("\"{prefix}fs:read\""));
        for held in ["web".to_owned(), format!("{prefix}web")] {
            let refused = make_folder(&daemon, &issuer.sign(json!({"scope": held})));
            assert_eq!(asked_for(refused), format!("{prefix}fs {prefix}web"));
        }
    }
    has(
        world.config(&issuer.config("scope_prefix = 'a\"b'")).fail(&["check"]),
        "auth.scope_prefix",
    );
}

#[test]
fn the_config_can_choose_the_claims_and_the_first_scopes() {
    let (issuer, world) = (Issuer::new(), World::new());
    let chosen = r#"scope_claims = ["https://a.test/groups", "/app/rights"]
        sign_in_scopes = ["openid", "fs:read"]"#;
    let daemon = world.config(&issuer.config(chosen)).daemon();
    for claims in [json!({"https://a.test/groups": ["fs"]}), json!({"app": {"rights": "fs"}})] {
        assert_eq!(daemon.status(&token(&issuer, &claims)), 200, "{claims}");
    }
    let unlisted = issuer.sign(json!({"scope": "fs", "roles": ["fs"]}));
    assert_eq!(asked_for(list(&daemon, &unlisted)), "fs:read openid");
    assert_eq!(list(&daemon, "").challenge("scope"), "openid fs:read");
    has(
        world.config(&issuer.config("sign_in_scopes = ['a b']")).fail(&["check"]),
        "auth.sign_in_scopes",
    );
}
