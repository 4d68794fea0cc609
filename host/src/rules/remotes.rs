//! `remotes`: git repositories, as git spells them.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;
use url::Url;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Remote {
    Ssh(SshRemote),
    /// It may hold a login, which is never shown.
    Http(Url),
    Local(PathBuf),
}

/// In the parts that git hands to `ssh`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct SshRemote {
    /// `host` or `user@host`.
    pub destination: String,
    pub port: Option<u16>,
    pub path: String,
}

impl TryFrom<String> for Remote {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse(&text).ok_or_else(|| {
            "this is not a remote's URL; write git@example.com:me/app.git, \
             https://example.com/me/app.git, ssh://… or an absolute path"
                .to_owned()
        })
    }
}

fn parse(text: &str) -> Option<Remote> {
    if text.contains(char::is_control) {
        return None;
    }
    if text.starts_with('/') || text.starts_with("~/") {
        return Some(Remote::Local(text.into()));
    }
    let Some((scheme, rest)) = text.split_once("://") else {
        // An IPv6 address has colons of its own, in brackets.
        let colon = text.find("]:").map_or(text.find(':'), |bracket| Some(bracket + 1))?;
        return ssh(&text[..colon], None, &text[colon + 1..]);
    };
    match scheme {
        "http" | "https" => {
            let url = Url::parse(text).ok()?;
            (url.query().is_none() && url.fragment().is_none()).then_some(Remote::Http(url))
        }
        "file" => Some(Remote::Local(Url::parse(text).ok()?.to_file_path().ok()?)),
        "ssh" | "git+ssh" | "ssh+git" => {
            let rest = percent_decode_str(rest).decode_utf8().ok()?;
            let (authority, path) = rest.split_at(rest.find('/')?);
            let path = path.strip_prefix('/').filter(|path| path.starts_with('~')).unwrap_or(path);
            match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
                Some((destination, port)) => ssh(destination, Some(port.parse().ok()?), path),
                None => ssh(authority, None, path),
            }
        }
        _ => None,
    }
}

/// Neither part may pass for an option of `ssh`, or of the git at its other end.
fn ssh(destination: &str, port: Option<u16>, path: &str) -> Option<Remote> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "._-@:[]%+".contains(letter);
    let host = destination.rsplit('@').next()?;
    let is_word = |part: &str| !part.is_empty() && !part.starts_with(['-', ':']);
    let has_password = destination.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'));
    if has_password || !destination.chars().all(is_plain) {
        return None;
    }
    if ![destination, host, path].into_iter().all(is_word) {
        return None;
    }
    let (destination, path) = (destination.replace(['[', ']'], ""), path.to_owned());
    Some(Remote::Ssh(SshRemote { destination, port, path }))
}

/// git finds `app.git` under the name `app` too.
fn repository_name(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/')
}

impl Remote {
    pub fn is_same(&self, other: &Self) -> bool {
        let is_same_path = |one, other| repository_name(one) == repository_name(other);
        match (self, other) {
            (Self::Ssh(one), Self::Ssh(other)) => {
                one.destination.eq_ignore_ascii_case(&other.destination)
                    && one.port.unwrap_or(22) == other.port.unwrap_or(22)
                    && is_same_path(&one.path, &other.path)
            }
            (Self::Http(one), Self::Http(other)) => {
                one.origin() == other.origin() && is_same_path(one.path(), other.path())
            }
            (Self::Local(one), Self::Local(other)) => one == other,
            _ => false,
        }
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Http(url) => write!(out, "{}{}", url.origin().ascii_serialization(), url.path()),
            Self::Local(path) => write!(out, "{}", path.display()),
            Self::Ssh(SshRemote { destination, port, path }) => {
                let (user, host) =
                    destination.split_at(destination.rfind('@').map_or(0, |at| at + 1));
                let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
                let Some(port) = port else { return write!(out, "{user}{host}:{path}") };
                let path = path.strip_prefix('/').unwrap_or(path).replace('%', "%25");
                write!(out, "ssh://{user}{host}:{port}/{path}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remote(text: &str) -> Remote {
        Remote::try_from(text.to_owned()).unwrap()
    }

    #[test]
    fn the_spellings_of_one_repository_are_the_same() {
        for (one, other) in [
            ("git@example.com:me/app.git", "git@EXAMPLE.com:me/app/"),
            ("ssh://git@example.com:22/srv/a%20b", "git@example.com:/srv/a b.git"),
            ("ssh://[::1]:2222/~me/app", "git+ssh://[::1]:2222/~me/app/.git"),
            ("me@[::1]:~/app", "ssh://me@[::1]/~/app"),
            ("https://me:password@example.com:443/me/app.git", "https://example.com/me/app"),
            ("file:///srv/a%20b", "/srv/a b"),
        ] {
            assert!(remote(one).is_same(&remote(other)), "{one}");
            assert!(remote(&remote(one).to_string()).is_same(&remote(one)), "{one}");
            assert!(!remote(one).to_string().contains("password"));
        }
    }

    #[test]
    fn a_neighbour_is_another_repository() {
        let named = ["git@example.com:me/app.git", "https://example.com/me/app.git"].map(remote);
        for other in [
            "git@example.com:me/app2.git",
            "git@example.com:me/app.git/../other.git",
            "git@example.com:/me/app.git",
            "root@example.com:me/app.git",
            "https://example.com/me/app.git/x",
            "https://example.com/me/app.wiki.git",
            "https://example.com:444/me/app.git",
            "http://example.com/me/app.git",
        ] {
            assert!(!named.iter().any(|named| named.is_same(&remote(other))), "{other}");
        }
    }

    #[test]
    fn what_could_pass_for_an_option_or_is_no_url_is_refused() {
        for text in [
            "origin",
            "../app",
            "-oProxyCommand=x:a",
            "me@-x:a",
            "h:--upload-pack",
            "ext::sh",
            "h:",
        ] {
            assert!(Remote::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
