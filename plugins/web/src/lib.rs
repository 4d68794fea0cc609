//! `fetchUrl`. `charset`, `html` and `refresh` do not use the SDK, so they also build natively.

mod body;
mod charset;
mod document;
mod html;
mod refresh;
mod session;

use combined_mcp_sdk::http::Deadline;
use combined_mcp_sdk::{Content, Result, bail, plugin, tool};
use document::Document;
use html::{LITTLE_TEXT, without_login};
use refresh::Refresh;
use session::{Session, check_scheme};
use std::time::Duration;
use url::Url;

/// Under the plugin's own time limit, so that the error can name the URL.
const DEFAULT_TIMEOUT: f64 = 25.0;
/// A page that stays longer than this before it refreshes is meant to be read.
const MOST_REFRESH_SECONDS: u64 = 10;
/// A short notice that a page has moved may stay longer, but not as long as a login that times out.
const MOST_NOTICE_SECONDS: u64 = 30;

/// Fetch a web page or PDF as Markdown, or other text or an image as it is. A #fragment starts at that section.
#[tool(read_only, open_world)]
fn fetch_url(
    url: String,
    /// Do not convert HTML
    raw: bool,
    /// Seconds; default 25
    timeout: Option<f64>,
) -> Result<Vec<Content>> {
    let timeout = Duration::try_from_secs_f64(timeout.unwrap_or(DEFAULT_TIMEOUT)).ok();
    let Some(timeout) = timeout.filter(|timeout| !timeout.is_zero()) else {
        bail!("timeout must be a positive number of seconds");
    };
    let mut session = Session::new(&url, Deadline::after(timeout))?;
    fetch(&mut session, raw).map_err(|error| {
        format!("{}: {}", without_login(session.url), error.message().unwrap_or_default()).into()
    })
}

fn fetch(session: &mut Session, raw: bool) -> Result<Vec<Content>> {
    let mut notes = Vec::new();
    loop {
        let response = session.get()?;
        let in_header =
            response.header("refresh").and_then(|value| refresh::parse(&value, &session.url));
        let mut page = match document::read(response, &session.url, raw)? {
            Document::Page(page) => page,
            Document::Decoded(content) => return Ok(after_notes(&notes, content)),
            Document::Other(content) => {
                let is_notice =
                    matches!(&content, Content::Text(text) if text.len() <= LITTLE_TEXT);
                match in_header
                    .filter(|_| is_notice)
                    .and_then(|refresh| next_hop(session, &refresh, true))
                {
                    Some(next) => session.hop_to(next)?,
                    None => return Ok(after_notes(&notes, vec![content])),
                }
                continue;
            }
        };
        if let Some(refresh) =
            in_header.or_else(|| refresh::parse(page.refresh.as_ref()?, &page.base))
        {
            if let Some(next) = next_hop(session, &refresh, page.has_little_text) {
                if !page.has_little_text {
                    let left = without_login(session.url.clone());
                    notes.push(format!(
                        "{left} refreshed to another page; set raw to read its own text."
                    ));
                }
                session.hop_to(next)?;
                continue;
            }
            if let Some(target) = refresh.target.filter(|target| !session.is_at(target)) {
                let (target, seconds) = (without_login(target), refresh.seconds);
                notes.push(format!(
                    "After {seconds} s the page refreshes to {target}, which was not fetched."
                ));
            }
        }
        page.notes.append(&mut notes);
        return Ok(vec![page.into_text().into()]);
    }
}

/// The notes get blocks of their own, so that the content stays as it is.
fn after_notes(notes: &[String], content: Vec<Content>) -> Vec<Content> {
    notes.iter().map(|note| format!("[{note}]").into()).chain(content).collect()
}

/// Where a refresh leads, if it is a redirect in all but name. Its delay is not waited for.
fn next_hop(session: &Session, refresh: &Refresh, has_little_text: bool) -> Option<Url> {
    let target = refresh.target.as_ref().unwrap_or(&session.url);
    let is_soon = refresh.seconds <= MOST_REFRESH_SECONDS;
    let is_redirect = if session.is_at(target) {
        // A page that reloads itself would loop, unless it only checks that cookies work.
        is_soon && has_little_text && session.got_first_cookies()
    } else if has_little_text {
        refresh.seconds <= MOST_NOTICE_SECONDS
    } else {
        // A browser that opens an app for a `mailto:` or the like goes on showing the page.
        is_soon && check_scheme(target).is_ok()
    };
    is_redirect.then(|| target.clone())
}

plugin! {
    tools: [fetch_url],
}
