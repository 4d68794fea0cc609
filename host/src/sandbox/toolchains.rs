//! What compilers and interpreters need from the user's setup, by name. A PATH folder alone is too
//! little for most of them, and its parent may hold credentials.

use super::plan::Draft;
use super::search_path;
use crate::config::variable;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Each root, by the variable that names it and its place in the home folder. With a private home,
/// the variable must be set for the tool to find its root.
const ROOTS: [(Option<&str>, Option<&str>); 28] = [
    (Some("RUSTUP_HOME"), Some(".rustup")),
    (Some("PYENV_ROOT"), Some(".pyenv")),
    (Some("RBENV_ROOT"), Some(".rbenv")),
    (Some("NVM_DIR"), Some(".nvm")),
    (Some("FNM_DIR"), Some(".local/share/fnm")),
    (Some("VOLTA_HOME"), Some(".volta")),
    (Some("ASDF_DATA_DIR"), Some(".asdf")),
    (Some("MISE_DATA_DIR"), Some(".local/share/mise")),
    (Some("SDKMAN_DIR"), Some(".sdkman")),
    (Some("OPAMROOT"), Some(".opam")),
    (Some("ELAN_HOME"), Some(".elan")),
    (Some("JAVA_HOME"), None),
    (Some("GOROOT"), None),
    (Some("DOTNET_ROOT"), None),
    (Some("ANDROID_HOME"), None),
    (Some("VIRTUAL_ENV"), None),
    (Some("SSL_CERT_FILE"), None),
    (Some("SSL_CERT_DIR"), None),
    (Some("NODE_EXTRA_CA_CERTS"), None),
    (Some("REQUESTS_CA_BUNDLE"), None),
    (Some("CURL_CA_BUNDLE"), None),
    (Some("GIT_SSL_CAINFO"), None),
    (Some("PIP_CERT"), None),
    (Some("CARGO_HTTP_CAINFO"), None),
    (None, Some(".ghcup")),
    (None, Some(".local/share/pipx/venvs")),
    (None, Some(".local/share/uv/python")),
    (None, Some(".local/share/uv/tools")),
];

/// What lies beside a `bin` folder in an installation's prefix.
const BESIDE_BIN: [&str; 8] = [
    "lib",
    "lib64",
    "libexec",
    "include",
    "pyvenv.cfg",
    "ssl/cacert.pem",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
];

const INHERITED: [&str; 15] = [
    "LANG",
    "LANGUAGE",
    "TZ",
    "USER",
    "LOGNAME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
];
const REGISTRIES: [&str; 7] = [
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_TRUSTED_HOST",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "NPM_CONFIG_REGISTRY",
    "GOPROXY",
];

/// The short allowlist of the server's environment.
pub fn inherited_environment() -> BTreeMap<String, String> {
    let mut environment = BTreeMap::new();
    for (name, value) in std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
    {
        let upper = name.to_ascii_uppercase();
        if INHERITED.contains(&&*upper)
            || name.starts_with("LC_")
            || ROOTS.iter().any(|(root, _)| *root == Some(&*name))
        {
            environment.insert(name, value);
        } else if REGISTRIES.contains(&&*upper) {
            environment.insert(name, without_logins(&value));
        }
    }
    let path =
        std::env::join_paths(search_path()).unwrap_or_default().to_string_lossy().into_owned();
    // Nothing may wait for a pager, and as root, tar would fail to give files away.
    let fixed = [
        ("PATH", &*path),
        ("TERM", "dumb"),
        ("PAGER", "cat"),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("TAR_OPTIONS", "--no-same-owner"),
    ];
    environment.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    environment
}

/// Removes `user:password@` from each URL in a text.
pub fn without_logins(text: &str) -> String {
    let after_login = |rest: &'_ str| {
        let authority = rest.split(['/', ' ', '\n']).next().unwrap_or(rest);
        authority.rfind('@').map_or(0, |at| at + 1)
    };
    let parts = text
        .split("://")
        .enumerate()
        .map(|(index, part)| if index == 0 { part } else { &part[after_login(part)..] });
    parts.collect::<Vec<_>>().join("://")
}

pub fn offer(draft: &mut Draft) {
    let home = draft.grants.home.clone();
    for (name, in_home) in ROOTS {
        let Some(root) =
            name.and_then(variable).map(PathBuf::from).or(in_home.map(|place| home.join(place)))
        else {
            continue;
        };
        draft.offer(&root);
        if let Some(name) = name.filter(|_| root.exists()) {
            draft.set(name, &root);
        }
    }
    for folder in search_path().iter().filter(|folder| !home.starts_with(folder)) {
        draft.offer(folder);
        let prefix =
            folder.parent().filter(|prefix| folder.ends_with("bin") && !home.starts_with(prefix));
        let beside =
            prefix.into_iter().flat_map(|prefix: &Path| BESIDE_BIN.map(|name| prefix.join(name)));
        beside.filter(|path| path.exists()).for_each(|path| draft.offer(&path));
    }
}
