//! The logins that package managers keep beside a registry's URL.

use super::{Found, Settings, urls_in};
use crate::network::Login;
use crate::sandbox::user_setup::filter::matches;
use base64::prelude::{BASE64_STANDARD, Engine};
use url::Url;

const YARNS_REGISTRY: &str = "https://registry.yarnpkg.com";

/// What comes before a key's last part, such as `registries.own.` of `registries.own.token`.
fn before<'a>(key: &'a str, last: &str) -> Option<&'a str> {
    let mut starts = key.char_indices().map(|(index, _)| index);
    starts.find(|start| matches(last, &key[*start..])).map(|start| &key[..start])
}

fn name_in(start: &str, section: &str) -> Option<String> {
    let (first, name) = start.split_at_checked(section.len())?;
    matches(section, first).then(|| name.trim_matches(['.', '_']).to_owned())
}

impl Found {
    pub(super) fn add_logins(&mut self, settings: &Settings) {
        for (key, value) in settings.0.iter().filter(|(_, value)| !value.is_empty()) {
            let login = self
                .npm_login(settings, key, value)
                .or_else(|| self.yarn_login(settings, key, value))
                .or_else(|| self.token_login(settings, key, value))
                .or_else(|| password_login(settings, key, value));
            self.logins.extend(login);
        }
    }

    /// A registry that is written with no scheme has that of a mirror on its host.
    fn with_scheme(&self, registry: &str) -> Option<Url> {
        let Some(rest) = registry.strip_prefix("//") else { return Url::parse(registry).ok() };
        let plain = Url::parse(&format!("http://{rest}")).ok()?;
        let is_plain = self.mirrors.iter().any(|mirror| mirror.origin() == plain.origin());
        if is_plain { Some(plain) } else { Url::parse(&format!("https://{rest}")).ok() }
    }

    /// `//host/path/:_authToken` and its kin.
    fn npm_login(&self, settings: &Settings, key: &str, value: &str) -> Option<Login> {
        let (registry, field) = match key.rsplit_once(':') {
            Some((registry, field)) if key.starts_with("//") => (registry, field),
            _ => (settings.get("registry")?, key),
        };
        let url = self.with_scheme(registry)?;
        match field {
            "_authToken" => Login::new(&url, &format!("Bearer {value}")),
            "_auth" => Login::new(&url, &format!("Basic {value}")),
            "_password" => {
                let password = String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok()?;
                Login::basic(&url, settings.get(&key.replace("_password", "username"))?, &password)
            }
            _ => None,
        }
    }

    fn yarn_login(&self, settings: &Settings, key: &str, value: &str) -> Option<Login> {
        let with_token = before(key, "npmAuthToken");
        let start = with_token.or(before(key, "npmAuthIdent"))?;
        let registry = name_in(start, "npmRegistries").unwrap_or_else(|| {
            let server = settings.get(&format!("{start}npmRegistryServer"));
            server.or(settings.get("npmRegistryServer")).unwrap_or(YARNS_REGISTRY).to_owned()
        });
        let url = self.with_scheme(&registry)?;
        match value.split_once(':') {
            _ if with_token.is_some() => Login::new(&url, &format!("Bearer {value}")),
            Some((user, password)) => Login::basic(&url, user, password),
            None => Login::new(&url, &format!("Basic {value}")),
        }
    }

    /// Bun's or Cargo's.
    fn token_login(&mut self, settings: &Settings, key: &str, value: &str) -> Option<Login> {
        let start = before(key, "token")?;
        let beside = |name: &str| urls_in(settings.get(&format!("{start}{name}"))?).next();
        if let Some(url) = beside("url") {
            return Login::new(&url, &format!("Bearer {value}"));
        }
        let login = Login::new(&beside("index")?, value)?;
        self.cargo_registries.extend(name_in(start, "registries"));
        Some(login)
    }
}

/// Bun's, Poetry's or uv's.
fn password_login(settings: &Settings, key: &str, password: &str) -> Option<Login> {
    let start = before(key, "password")?;
    let user = settings.get(&format!("{start}username")).unwrap_or_default();
    let of_poetry = || settings.get(&format!("repositories.{}.url", name_in(start, "http-basic")?));
    let of_uv = || {
        let name = name_in(start, "index")?;
        let all = |key| settings.matching(key).map(|(_, value)| value.as_str()).collect::<Vec<_>>();
        // The two lists pair up only if each index has a name.
        let (names, urls) = (all("index.name"), all("index.url"));
        let place = names.iter().position(|other| matches(&name, other))?;
        urls.get(place).copied().filter(|_| names.len() == urls.len())
    };
    let url = settings.get(&format!("{start}url")).or_else(of_poetry).or_else(of_uv)?;
    Login::basic(&urls_in(url).next()?, user, password)
}
