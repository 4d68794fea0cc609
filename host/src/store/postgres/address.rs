//! Reading the URL as libpq does. No error repeats any part of it that could be of the password.

use super::tls::TlsSettings;
use anyhow::{Context, Result, anyhow, bail};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::error::Error;
use std::fmt;
use std::time::Duration;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

const DEFAULT_PORT: u16 = 5432;
/// Often enough that no firewall forgets an idle connection.
const KEEP_ALIVE: Duration = Duration::from_secs(30);
const ADVICE: &str = "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, \
    with special characters percent-encoded";

pub struct Address {
    pub config: Config,
    pub tls: TlsSettings,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"));
        let rest = rest.with_context(|| format!("its url is not PostgreSQL's; {ADVICE}"))?;
        let (before_query, query) = split_query(rest);
        // tokio-postgres ends the login at the first @, which may be in the password or the query.
        let (login, place) = before_query.rsplit_once('@').unwrap_or(("", before_query));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));

        let (mut tls, mut others) = (TlsSettings::default(), Vec::new());
        for (name, value) in [("user", user), ("password", password)] {
            if !value.is_empty() {
                others.push(format!("{name}={}", encoded(&decoded(value))));
            }
        }
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let Some((name, value)) = parameter.split_once('=') else {
                bail!("its url has a parameter without a value; {ADVICE}");
            };
            if !tls.take(name, &decoded(value))? {
                others.push(parameter.replace('@', "%40"));
            }
        }
        let parsed = format!("postgres://{place}?{}", others.join("&")).parse::<Config>();
        // What follows an & or a ? in a password looks like a parameter's name.
        let may_name_parameter = !query.contains('@') && !query.contains("password=");
        let mut config = parsed.map_err(|error| match error.source() {
            Some(cause) if may_name_parameter => {
                anyhow!("its url is not valid ({cause}); {ADVICE}")
            }
            _ => anyhow!("its url is not valid; {ADVICE}"),
        })?;
        if config.get_hosts().is_empty() {
            bail!("its url has no host; {ADVICE}");
        }
        if config.get_application_name().is_none() {
            config.application_name("combined-mcp");
        }
        config.keepalives_idle(config.get_keepalives_idle().min(KEEP_ALIVE));
        Ok(Self { config, tls })
    }
}

/// The query starts at the first `?` that a parameter's name follows. Any other is in the password.
fn split_query(text: &str) -> (&str, &str) {
    let is_in_name = |letter: char| letter.is_ascii_lowercase() || letter == '_';
    let mut splits = text.match_indices('?').map(|(at, _)| (&text[..at], &text[at + 1..]));
    let query = splits.find(|(_, after)| after.trim_start_matches(is_in_name).starts_with('='));
    query.unwrap_or((text, ""))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Only the hosts and the database.
impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let ports = self.config.get_ports();
        let place = |(index, host): (usize, &Host)| {
            let port = ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            match host {
                Host::Tcp(address) if address.contains(':') => format!("[{address}]:{port}"),
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        };
        let places: Vec<_> = self.config.get_hosts().iter().enumerate().map(place).collect();
        write!(out, "postgres://{}/{}", places.join(","), self.config.get_dbname().unwrap_or(""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_password_is_read_whole_or_refused_and_never_shown(
            pieces in prop::collection::vec("[@:/?&=#,\\[\\] ]|zq|ZQ", 1..8),
        ) {
            let password = pieces.concat();
            for url in [
                format!("postgres://me:{password}@db/app?sslmode=require"),
                format!("postgres://me@db/app?password={password}"),
                format!("postgres://me:{}@db/app", encoded(&password)),
            ] {
                let shown = match Address::parse(&url) {
                    Ok(address) => {
                        prop_assert_eq!(address.config.get_user(), Some("me"));
                        let is_cut_short = url.contains("password=") && password.ends_with('&');
                        let is_whole = address.config.get_password() == Some(password.as_bytes());
                        prop_assert!(is_whole || is_cut_short, "{}", url);
                        address.to_string()
                    }
                    Err(error) => format!("{error:#}"),
                };
                prop_assert!(!shown.to_lowercase().contains("zq"), "{} gave {}", url, shown);
            }
        }
    }
}
