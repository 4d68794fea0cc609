//! From a bare URL to the issuer. Clients insist that `resource` is the URL that they called.

use crate::harness::*;

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

fn metadata_url(refused: &Response) -> String {
    assert_eq!(refused.status, 401);
    refused.challenge("resource_metadata")
}

#[test]
fn the_challenge_leads_to_the_url_that_was_called_whatever_the_audience() {
    let (issuer, world) = (Issuer::new(), World::new());
    for audience in ["https://mcp.test/box", "api://tools"] {
        let daemon = world.config(&issuer.table(audience)).daemon();
        for path in ["/mcp", "/mcp/", "/sse"] {
            let url = metadata_url(&daemon.get(&format!("{path}?token=secret"), &[]));
            assert_eq!(url, format!("{}{WELL_KNOWN}{path}", daemon.url));
            let metadata = Response::to("GET", &url, &[], "").message();
            assert_eq!(metadata["resource"], format!("{}{path}", daemon.url));
            assert_eq!(metadata["authorization_servers"], json!([issuer.url]));
            has(metadata["scopes_supported"].to_string(), "\"fs:read\"");
        }
        let posted = Response::to("POST", &format!("{}/messages", daemon.url), &[], "{}");
        assert_eq!(metadata_url(&posted), format!("{}{WELL_KNOWN}/sse", daemon.url));

        let through_tls = [("host", "localhost:8443"), ("x-forwarded-proto", "https")];
        let metadata = daemon.get(&format!("{WELL_KNOWN}/mcp"), &through_tls).message();
        assert_eq!(metadata["resource"], "https://localhost:8443/mcp");
    }
}

#[test]
fn behind_a_proxy_it_is_the_public_url_with_the_prefix_left_on_or_not() {
    let (issuer, world) = (Issuer::new(), World::new());
    let daemon = world.config(&issuer.config("")).daemon();
    for endpoint in ["/mcp", "/sse"] {
        for prefix in ["", "/box"] {
            let url = metadata_url(&daemon.get(&format!("{prefix}{endpoint}"), &[]));
            assert_eq!(url, format!("https://mcp.test/box{WELL_KNOWN}{endpoint}"));
        }
        for path in [
            format!("{WELL_KNOWN}{endpoint}"),
            format!("/box{WELL_KNOWN}{endpoint}"),
            format!("{WELL_KNOWN}/box{endpoint}"),
        ] {
            let metadata = daemon.get(&path, &[("host", "mcp.test")]).message();
            assert_eq!(metadata["resource"], format!("https://mcp.test/box{endpoint}"), "{path}");
        }
    }
    for path in [WELL_KNOWN.to_owned(), format!("/box{WELL_KNOWN}"), format!("{WELL_KNOWN}/box")] {
        assert_eq!(daemon.get(&path, &[]).message()["resource"], "https://mcp.test/box");
    }
    for other in ["/other", "/box/other", "/boxes/mcp"] {
        assert_eq!(daemon.get(&format!("{WELL_KNOWN}{other}"), &[]).status, 404);
    }
}

#[test]
fn a_proxys_prefix_may_be_named_like_an_endpoint() {
    let (issuer, world) = (Issuer::new(), World::new());
    let server = "[server]\npublic_url = \"https://mcp.test/mcp\"\n";
    let daemon = world.config(&format!("{server}{}", issuer.table("a"))).daemon();
    for path in ["/mcp", "/mcp/mcp"] {
        let metadata = daemon.get(&format!("{WELL_KNOWN}{path}"), &[]).message();
        assert_eq!(metadata["resource"], "https://mcp.test/mcp/mcp");
    }
}
