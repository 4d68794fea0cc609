//! The variables that commands start with: a short list of the server's, and a few of our own.

use super::filter::Filter;
use super::known_settings::setting_of_variable;
use super::private_home::PrivateHome;
use super::secrets::proxy_without_login;
use super::toolchains::ROOTS;
use crate::environment::variable;
use crate::sandbox::draft::Draft;
use crate::sandbox::search_path;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const INHERITED: &str = "LANG LANGUAGE TZ USER LOGNAME EMAIL NO_PROXY no_proxy HUSKY \
    RUSTUP_TOOLCHAIN RUSTUP_AUTO_INSTALL PYENV_VERSION RBENV_VERSION \
    GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL";
pub const PROXIES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

const FIXED: &[(&str, &str)] = &[
    // Nobody is there to close a pager or an editor, or to answer a prompt.
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("EDITOR", "true"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // These outrank every config file. Unlike GIT_EDITOR, they yield to a command's own `git -c`.
    ("GIT_CONFIG_COUNT", "2"),
    ("GIT_CONFIG_KEY_0", "core.editor"),
    ("GIT_CONFIG_VALUE_0", "true"),
    ("GIT_CONFIG_KEY_1", "sequence.editor"),
    ("GIT_CONFIG_VALUE_1", r#"edit() { eval "$(git var GIT_EDITOR)" '"$@"'; }; edit"#),
    // Python holds back what it prints to a pipe, so a caller would wait in vain for it.
    ("PYTHONUNBUFFERED", "1"),
    // As root, tar would fail to give files away.
    ("TAR_OPTIONS", "--no-same-owner"),
];

pub fn server_variables() -> impl Iterator<Item = (String, String)> {
    let all = std::env::vars_os();
    all.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

/// How many of the server's variables a command gets.
#[derive(Clone, Copy, PartialEq)]
pub enum Inherit {
    Harmless,
    /// For commands without a sandbox, which could read the logins anyway.
    AlsoProxyLogins,
    Everything,
}

pub fn inherited_environment(inherit: Inherit) -> BTreeMap<String, String> {
    let (mut environment, _) = tool_settings();
    for (name, value) in server_variables() {
        let is_inherited = INHERITED.split_whitespace().any(|inherited| inherited == name)
            || name.starts_with("LC_")
            || ROOTS.iter().any(|(root, _)| *root == Some(&*name));
        let is_proxy = PROXIES.contains(&&*name.to_ascii_uppercase());
        let is_whole =
            inherit == Inherit::Everything || is_proxy && inherit == Inherit::AlsoProxyLogins;
        if is_inherited || is_whole {
            environment.insert(name, value);
        } else if is_proxy {
            environment.insert(name, proxy_without_login(&value));
        }
    }
    let path = std::env::join_paths(search_path()).unwrap_or_default();
    environment.insert("PATH".to_owned(), path.to_string_lossy().into_owned());
    environment.extend(FIXED.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
    environment
}

/// The package managers' harmless variables, and the files that those name.
fn tool_settings() -> (BTreeMap<String, String>, Vec<PathBuf>) {
    let home = PathBuf::from(variable("HOME").unwrap_or_default());
    let (mut kept, mut paths) = (BTreeMap::new(), Vec::new());
    for (name, value) in server_variables() {
        let Some((keys, key)) = setting_of_variable(&name) else { continue };
        let mut filter = Filter::new(keys, &home, Path::new(""));
        if let Some(value) = filter.setting(key, &value) {
            kept.insert(name, value);
            paths.append(&mut filter.paths);
        }
    }
    (kept, paths)
}

pub fn allow_named_files(draft: &mut Draft) {
    let (_, paths) = tool_settings();
    paths.iter().for_each(|path| draft.allow_reading(path));
}

/// The user's name and address, which are for commits.
pub fn remove_identity(draft: &mut Draft) {
    let starts = ["EMAIL", "GIT_AUTHOR_", "GIT_COMMITTER_"];
    draft.environment.retain(|name, _| !starts.iter().any(|start| name.starts_with(start)));
}

/// For programs that keep the real HOME, and for the JVM, which ignores HOME and TMPDIR.
pub fn point_caches_at(draft: &mut Draft, private: &Path) {
    for (name, place) in [
        ("CARGO_HOME", ".cargo"),
        ("XDG_CACHE_HOME", ".cache"),
        ("npm_config_cache", ".npm"),
        ("GOPATH", "go"),
    ] {
        draft.set(name, &private.join(place));
    }
    let temp = draft.environment.get("TMPDIR").cloned().unwrap_or_default();
    let options = format!("-Duser.home=\"{}\" -Djava.io.tmpdir=\"{temp}\"", private.display());
    draft.environment.insert("JAVA_TOOL_OPTIONS".to_owned(), options);
}

/// What commands install comes last on PATH, so that it cannot stand in for one of the user's programs.
pub fn move_into(draft: &mut Draft, home: &PrivateHome) {
    let private = &home.writable.path;
    draft.set("HOME", private);
    // Without it, pnpm keeps its locks in /tmp whatever TMPDIR says.
    draft.set("XDG_RUNTIME_DIR", &home.writable.create_folder(".run"));
    let path = draft.environment.entry("PATH".to_owned()).or_default();
    for folder in [".local/bin", ".cargo/bin", "go/bin"] {
        *path += &format!(":{}", private.join(folder).display());
    }
}
