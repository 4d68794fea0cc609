//! The hosts that well-known tokens are for. Only services that take theirs in a header are here,
//! since a secret is swapped nowhere else.

use super::client_file::Variable;
use crate::config::Locations;
use std::path::PathBuf;
use toml_edit::Item;

struct Service {
    /// How the names of its variables start.
    names: &'static [&'static str],
    /// How its tokens start.
    tokens: &'static [&'static str],
    hosts: &'static [&'static str],
}

const fn service(
    names: &'static [&'static str],
    tokens: &'static [&'static str],
    hosts: &'static [&'static str],
) -> Service {
    Service { names, tokens, hosts }
}

const SERVICES: &[Service] = &[
    service(&["GITHUB_", "GH_"], &["ghp_", "gho_", "github_pat_"], &["api.github.com"]),
    service(&["GITLAB_"], &["glpat-"], &["gitlab.com"]),
    service(&["SLACK_"], &["xoxb-", "xoxp-"], &["slack.com"]),
    service(&["NOTION_"], &["ntn_"], &["api.notion.com"]),
    service(&["LINEAR_"], &["lin_api_"], &["api.linear.app"]),
    service(&["SENTRY_"], &["sntryu_"], &["sentry.io", "*.sentry.io"]),
    service(&["FIGMA_"], &["figd_"], &["api.figma.com"]),
    service(&["STRIPE_"], &[], &["api.stripe.com"]),
    service(&["OPENAI_"], &[], &["api.openai.com"]),
    service(&["ANTHROPIC_"], &["sk-ant-"], &["api.anthropic.com"]),
    service(&["HF_", "HUGGINGFACE_"], &[], &["huggingface.co"]),
    service(&["BRAVE_"], &[], &["api.search.brave.com"]),
    service(&["PERPLEXITY_"], &["pplx-"], &["api.perplexity.ai"]),
    service(&["EXA_"], &[], &["api.exa.ai"]),
    service(&["FIRECRAWL_"], &[], &["api.firecrawl.dev"]),
    service(&["AIRTABLE_"], &[], &["api.airtable.com"]),
    service(&["TODOIST_"], &[], &["api.todoist.com"]),
    service(&["CLOUDFLARE_"], &[], &["api.cloudflare.com"]),
];

const TOKEN_ENDINGS: [&str; 4] = ["TOKEN", "API_KEY", "SECRET_KEY", "_PAT"];
const ADDRESS_ENDINGS: [&str; 4] = ["_HOST", "_URL", "_BASE", "_ENDPOINT"];

/// Whether a variable's name says that it holds a credential.
pub fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    ["TOKEN", "KEY", "SECRET", "PASSWORD", "_PAT"].iter().any(|word| name.contains(word))
}

/// Empty if they are not known. `env` may move a service to the user's own installation of it.
pub fn hosts_for(name: &str, value: &Variable, env: &[(String, Variable)]) -> Vec<String> {
    let is_named = |service: &Service, name: &str, endings: &[&str]| {
        let name = name.to_ascii_uppercase();
        service.names.iter().any(|start| name.starts_with(start))
            && endings.iter().any(|ending| name.ends_with(ending))
    };
    let is_its_token = |service: &&Service| match value {
        Variable::Plain(text) if text.is_empty() => false,
        Variable::Plain(text) if service.tokens.iter().any(|start| text.starts_with(start)) => true,
        _ => is_named(service, name, &TOKEN_ENDINGS),
    };
    let Some(service) = SERVICES.iter().find(is_its_token) else { return Vec::new() };
    let usual = || service.hosts.iter().map(|host| (*host).to_owned()).collect();
    match env.iter().find(|(name, _)| is_named(service, name, &ADDRESS_ENDINGS)) {
        None => usual(),
        Some((_, Variable::Plain(address))) => match https_host(address) {
            Some(host)
                if service.hosts.iter().any(|usual| usual.trim_start_matches("api.") == host) =>
            {
                usual()
            }
            None if address.is_empty() => usual(),
            own => own.into_iter().collect(),
        },
        Some((_, Variable::Inherited(_))) => Vec::new(),
    }
}

fn https_host(address: &str) -> Option<String> {
    let with_scheme = if address.contains("://") { address } else { &format!("https://{address}") };
    let url = url::Url::parse(with_scheme).ok().filter(|url| url.scheme() == "https")?;
    let host = url.host_str()?;
    Some(url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}")))
}

/// Among the server's own files, which no tool can reach. The config folder may be in a repository.
pub fn folder(at: &Locations) -> PathBuf {
    at.state.join("secrets")
}

/// The files that `import` made for a server's table.
pub fn files_of(table: &Item, at: &Locations) -> Vec<PathBuf> {
    let secrets = table.get("secrets").and_then(Item::as_table_like).into_iter();
    let files =
        secrets.flat_map(|all| all.iter()).filter_map(|(_, one)| one.get("from_file")?.as_str());
    files.map(PathBuf::from).filter(|file| file.parent() == Some(&folder(at))).collect()
}
