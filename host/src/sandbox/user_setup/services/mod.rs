//! Finding the proxies, package mirrors and logins that the user's own settings name. A project's
//! settings never count, nor does any file that a tool can write.

mod logins;
mod maven;

use super::environment::{PROXIES, server_variables};
use super::filter::{Filter, Keys, matches};
use super::known_settings::{GLOBAL_NPMRC, IN_HOME, IN_HOME_AND_ABOVE, IN_SYSTEM, WITH_LOGINS};
use super::known_settings::{SettingsFile, setting_of_variable};
use super::{real_home, settings};
use crate::environment::variable;
use crate::network::{Clients, Login, Proxy, Services, endpoint, netrc_login, netrc_path};
use crate::paths::expand;
use crate::repository;
use crate::rules::HostRule;
use crate::sandbox::draft::Draft;
use regex::{Captures, Regex};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use url::Url;

const MIRROR_KEYS: &str = "*registry *registry-server registries.* install.registry.url \
    install.scopes.* index *-index *index-url index.url repositories.*.url find-links *-mirror \
    *-binary-host disturl goproxy";
const CERTIFICATE_KEYS: &str = "*cafile *ca-file-path cert http.*cainfo";
const CERTIFICATE_VARIABLES: [&str; 4] =
    ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"];

/// One tool's keys and values, the most particular first.
#[derive(Default)]
struct Settings(Vec<(String, String)>);

#[derive(Default)]
pub struct Found {
    proxies: Vec<Proxy>,
    mirrors: Vec<Url>,
    logins: Vec<Login>,
    certificate_files: Vec<PathBuf>,
    /// npm then ignores every other source of certificates.
    pub has_npm_cafile: bool,
    /// The names of Cargo's registries that have a token.
    pub cargo_registries: Vec<String>,
}

impl Settings {
    fn matching(&self, patterns: &str) -> impl Iterator<Item = &(String, String)> {
        self.0.iter().filter(move |(key, _)| matches(patterns, key))
    }

    fn get(&self, pattern: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| matches(pattern, key)).map(|(_, value)| value.as_str())
    }
}

/// Those in a value, which may be a list and may have a prefix such as `sparse+`.
fn urls_in(value: &str) -> impl Iterator<Item = Url> {
    static URL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"https?://([^\s/]*@)?[^\s,|"]+"#).expect("it is a regex"));
    URL.find_iter(value).filter_map(|found| Url::parse(found.as_str()).ok())
}

/// npm, Yarn and Bun read `${NAME}` from the environment, and Maven `${env.NAME}`.
fn with_variables(value: &str) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\{(?:env\.)?(?<braced>\w+)[^}]*\}|^\$(?<bare>\w+)$").expect("it is a regex")
    });
    let value_of = |found: &Captures| match found.name("braced") {
        Some(name) => variable(name.as_str()).unwrap_or_default(),
        // It may as well be a password that starts with `$`.
        None => variable(&found["bare"]).unwrap_or_else(|| found[0].to_owned()),
    };
    REFERENCE.replace_all(value, value_of).into_owned()
}

fn trusted_text(draft: &mut Draft, path: &Path) -> Option<String> {
    real_home::read(draft, path).filter(|file| file.is_trusted).map(|file| file.text)
}

fn settings_files(draft: &Draft) -> Vec<(PathBuf, SettingsFile)> {
    let mut files = Vec::new();
    for folder in settings::folders_above_project(draft) {
        files.extend(IN_HOME_AND_ABOVE.iter().map(|file| (folder.join(file.name), *file)));
    }
    let in_home = IN_HOME_AND_ABOVE.iter().chain(IN_HOME).chain(WITH_LOGINS);
    files.extend(in_home.map(|file| (real_home::locate(draft, file.name), *file)));
    files.extend(IN_SYSTEM.iter().map(|(path, file)| (path.into(), *file)));
    files.extend(settings::global_npmrc_files(draft).into_iter().map(|path| (path, GLOBAL_NPMRC)));
    files
}

/// A tool is known by its list of keys.
fn read_settings(draft: &mut Draft, variables: &[(String, String)]) -> Vec<Settings> {
    let mut tools: Vec<(&Keys, Settings)> = Vec::new();
    let mut add = |keys: &'static Keys, key: String, value: &str| {
        let setting = (key, with_variables(value));
        match tools.iter_mut().find(|(other, _)| other.plain == keys.plain) {
            Some((_, settings)) => settings.0.push(setting),
            None => tools.push((keys, Settings(vec![setting]))),
        }
    };
    for (name, value) in variables {
        if let Some((keys, key)) = setting_of_variable(name) {
            add(keys, key.to_owned(), value);
        }
    }
    for (path, file) in settings_files(draft) {
        let Some(text) = trusted_text(draft, &path) else { continue };
        let mut filter = Filter::new(file.keys, &draft.grants.home, Path::new(""));
        file.format.filter(&text, &mut filter);
        filter.seen.into_iter().for_each(|(key, value)| add(file.keys, key, &value));
    }
    tools.into_iter().map(|(_, settings)| settings).chain([git_settings(draft)]).collect()
}

fn git_settings(draft: &mut Draft) -> Settings {
    let global =
        variable("GIT_CONFIG_GLOBAL").map_or(draft.grants.home.join(".gitconfig"), Into::into);
    let mut settings = Settings::default();
    for path in [global, real_home::locate(draft, ".config/git/config"), "/etc/gitconfig".into()] {
        let text = trusted_text(draft, &path).unwrap_or_default();
        for entry in repository::config::parse(text.as_bytes()).entries {
            if let Some(value) = entry.value_text().filter(|_| entry.key.starts_with(b"http.")) {
                settings.0.push((entry.key_text().into_owned(), value.into_owned()));
            }
        }
    }
    settings
}

pub fn find(draft: &mut Draft) -> Found {
    let variables: Vec<_> = server_variables().chain(draft.grants.env.iter().cloned()).collect();
    let (mut found, mut certificates) = (Found::default(), Vec::new());
    for (name, value) in &variables {
        if PROXIES.contains(&&*name.to_ascii_uppercase()) {
            found.proxies.extend(Proxy::parse(value));
        } else if CERTIFICATE_VARIABLES.contains(&name.as_str()) {
            certificates.push(value.clone());
        }
    }
    for settings in read_settings(draft, &variables) {
        found.add_proxies(&settings);
        found.mirrors.extend(settings.matching(MIRROR_KEYS).flat_map(|(_, value)| urls_in(value)));
        found.add_logins(&settings);
        found.has_npm_cafile |= settings.get("cafile").is_some();
        certificates.extend(settings.matching(CERTIFICATE_KEYS).map(|(_, path)| path.clone()));
    }
    if let Some(text) = trusted_text(draft, &real_home::locate(draft, ".m2/settings.xml")) {
        found.add_maven_settings(&text);
    }

    let netrc = trusted_text(draft, &netrc_path(&draft.grants.home)).unwrap_or_default();
    for mirror in &found.mirrors {
        let in_netrc = mirror.host_str().and_then(|host| netrc_login(&netrc, host));
        let in_netrc = in_netrc.and_then(|(user, password)| Login::basic(mirror, &user, &password));
        found.logins.extend(Login::in_url(mirror).or(in_netrc));
    }
    for path in certificates {
        let path = expand(path.as_ref(), &draft.grants.home, Path::new(""));
        if let Some(real) = draft.trusted(&path).filter(|real| real.is_file()) {
            draft.watch_contents(&real);
            found.certificate_files.push(real);
        }
    }
    found
}

impl Found {
    fn add_proxies(&mut self, settings: &Settings) {
        for (key, value) in settings.matching("*proxy") {
            let is_switch = ["true", "false", "null"].contains(&value.as_str());
            if !matches("goproxy *noproxy", key) && !is_switch {
                self.proxies.extend(Proxy::parse(value));
            }
        }
        for scheme in ["http", "https"] {
            let java = |part: &str| settings.get(&format!("systemProp.{scheme}.proxy{part}"));
            let default_port = if scheme == "http" { "80" } else { "443" };
            if let Some(host) = java("Host") {
                self.add_proxy(
                    host,
                    java("Port").unwrap_or(default_port),
                    java("User"),
                    java("Password"),
                );
            }
        }
    }

    fn add_proxy(&mut self, host: &str, port: &str, user: Option<&str>, password: Option<&str>) {
        let (user, password) = (user.unwrap_or_default(), password.unwrap_or_default());
        let proxy = Proxy::parse(&format!("{host}:{port}"));
        self.proxies.extend(proxy.map(|proxy| proxy.with_login(user, password)));
    }

    pub fn services(&self) -> Services {
        let mirrors = self
            .mirrors
            .iter()
            .filter_map(endpoint)
            .map(|(host, port)| HostRule::named(host, port));
        let mut proxies = self.proxies.clone();
        // Where two settings name one proxy, the first in this list is used.
        proxies.sort_by_key(|proxy| proxy.login().is_none());
        let mut certificate_files = self.certificate_files.clone();
        certificate_files.sort();
        certificate_files.dedup();
        Services {
            proxies,
            mirrors: mirrors.chain(self.logins.iter().map(Login::host)).collect(),
            logins: self.logins.clone(),
            clients: Clients::trusting(certificate_files),
        }
    }
}
