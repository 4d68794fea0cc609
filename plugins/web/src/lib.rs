//! `fetchUrl`.

mod charset;
mod download;
mod html;

use combined_mcp_sdk::http::Deadline;
use combined_mcp_sdk::{Content, Result, bail, limits, media, plugin, tool};
use std::time::Duration;

/// Under the plugin's own time limit, so that the error can name the URL.
const DEFAULT_TIMEOUT: f64 = 25.0;

/// Fetch a web page as Markdown, or other text or an image as it is. A #fragment starts at that section.
#[tool(read_only, open_world)]
fn fetch_url(
    url: String,
    /// Do not convert HTML
    raw: bool,
    /// Seconds; default 25
    timeout: Option<f64>,
) -> Result<Content> {
    let timeout = Duration::try_from_secs_f64(timeout.unwrap_or(DEFAULT_TIMEOUT)).ok();
    let Some(timeout) = timeout.filter(|timeout| !timeout.is_zero()) else {
        bail!("timeout must be a positive number of seconds");
    };
    let mut url = download::parse(&url)?;
    fetch(&mut url, raw, Deadline::after(timeout)).map_err(|error| {
        let _ = url.set_password(None);
        format!("{url}: {}", error.message().unwrap_or_default()).into()
    })
}

/// Leaves `url` at the last place that it asked.
fn fetch(url: &mut url::Url, raw: bool, deadline: Deadline) -> Result<Content> {
    let response = download::follow(url, deadline)?;
    let content_type = response.header("content-type").unwrap_or_default().to_ascii_lowercase();
    let declared = content_type.split(';').next().unwrap_or_default().trim();
    let size = response.header("content-length").and_then(|length| length.parse::<u64>().ok());
    let mut body = Vec::new();
    let started = response.read_into(&mut body, media::SAMPLE_BYTES);
    let is_html = match declared {
        "" => body.trim_ascii_start().starts_with(b"<"),
        other => other == "text/html" || other == "application/xhtml+xml",
    };
    if !(200..300).contains(&response.status) {
        let text = charset::decode(&body, &content_type, is_html);
        let text =
            if is_html { html::to_markdown(&text, url).unwrap_or_default() } else { text.into() };
        let text = if media::binary_type(&body).is_some() { "" } else { text.trim() };
        bail!("HTTP status {}\n{}", response.status, &text[..text.floor_char_boundary(500)]);
    }
    started?;
    if let Some(coding) = response
        .header("content-encoding")
        .filter(|coding| !coding.eq_ignore_ascii_case("identity"))
    {
        bail!("the body is compressed with {coding}, which was not asked for");
    }

    if media::image_type(&body).is_some() {
        media::check_image_size(size.unwrap_or(0))?;
        response.read_into(&mut body, usize::MAX)?;
        media::check_image_size(body.len() as u64)?;
        return media::image(body);
    }
    if let Some(found) =
        media::binary_type(&body).filter(|_| !charset::is_utf16(&body, &content_type))
    {
        if size.is_none() {
            response.read_into(&mut body, usize::MAX)?;
        }
        let kind = if found == "application/octet-stream" && !declared.is_empty() {
            declared
        } else {
            found
        };
        return Ok(format!(
            "[A binary file: {kind}, {} bytes.]",
            size.unwrap_or(body.len() as u64)
        )
        .into());
    }
    if let (Some(size), Some(limit)) = (size, limits::get("fetch_body"))
        && size > limit
    {
        bail!("the body has {size} bytes, over the limit of {limit} (server.limits.fetch_body)");
    }
    response.read_into(&mut body, usize::MAX)?;
    let text = charset::decode(&body, &content_type, is_html);
    Ok(Content::Text(if is_html && !raw { html::to_markdown(&text, url)? } else { text.into() }))
}

plugin! {
    tools: [fetch_url],
}
