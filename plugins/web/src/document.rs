//! What a response holds: a page, other text, an image, a PDF, or data that can only be named.

use crate::body::Body;
use crate::charset;
use crate::html::{Page, Syntax};
use combined_mcp_sdk::documents::{self, Selection, Source};
use combined_mcp_sdk::http::Response;
use combined_mcp_sdk::{Content, Result, bail, media};
use url::Url;

/// How much of a failed request's body is read, and how much of its text is shown.
const ERROR_BODY_BYTES: usize = 256 * 1024;
const ERROR_TEXT_BYTES: usize = 500;

pub enum Document {
    Page(Box<Page>),
    Other(Content),
    /// A PDF, or an image with its note.
    Decoded(Vec<Content>),
}

pub fn read(response: Response, url: &Url, raw: bool) -> Result<Document> {
    let status = response.status;
    let content_type = response.header("content-type").unwrap_or_default().to_ascii_lowercase();
    let body = Body::new(response);
    if !(200..300).contains(&status) {
        let text = body.and_then(|body| error_text(body, &content_type, url, raw));
        let text = text.unwrap_or_else(|error| {
            format!("[The body is not shown: {}]", error.message().unwrap_or_default())
        });
        bail!("HTTP status {status}\n{text}");
    }
    let mut body = body?;
    body.read_up_to(media::SAMPLE_BYTES)?;
    if media::image_type(&body.bytes).is_some() {
        return documents::fitted_image(body.read_all()?).map(Document::Decoded);
    }
    if documents::is_pdf(&body.bytes) {
        return read_pdf(body.read_all()?, url).map(Document::Decoded);
    }
    if let Some(kind) = binary_type(&body.bytes, &content_type) {
        let size = match body.stated_size {
            Some(size) => size,
            None => body.read_all()?.len() as u64,
        };
        return Ok(Document::Other(format!("[A binary file: {kind}, {size} bytes.]").into()));
    }
    from_text(body.read_all()?, &content_type, url, raw)
}

/// As in a browser, `#page=3` starts at that page. `#page=3&image` shows it as a picture.
fn read_pdf(bytes: Vec<u8>, url: &Url) -> Result<Vec<Content>> {
    let parameters = || url.fragment().unwrap_or_default().split('&');
    let image = parameters().any(|parameter| parameter == "image");
    let pages = parameters().find_map(|parameter| parameter.strip_prefix("page=")).map(|pages| {
        let is_start = !image && pages.parse::<u32>().is_ok();
        if is_start { format!("{pages}-") } else { pages.to_owned() }
    });
    Ok(documents::read(&Source::Bytes(bytes), &Selection { pages, sheet: None, image })?)
}

fn from_text(bytes: Vec<u8>, content_type: &str, url: &Url, raw: bool) -> Result<Document> {
    let syntax = html_syntax(&bytes, content_type);
    let text = charset::decode(bytes, content_type, syntax.is_some());
    match syntax {
        Some(syntax) if !raw => Ok(Document::Page(Box::new(Page::new(text, syntax, url)?))),
        _ => Ok(Document::Other(text.into())),
    }
}

fn error_text(mut body: Body, content_type: &str, url: &Url, raw: bool) -> Result<String> {
    body.read_up_to(ERROR_BODY_BYTES)?;
    if let Some(kind) = binary_type(&body.bytes, content_type) {
        bail!("it is {kind}");
    }
    let is_whole = body.bytes.len() < ERROR_BODY_BYTES;
    let mut whole_page = url.clone();
    whole_page.set_fragment(None);
    let text = match from_text(body.bytes, content_type, &whole_page, raw)? {
        Document::Page(page) => page.into_text(),
        Document::Other(Content::Text(text)) => text,
        Document::Other(_) | Document::Decoded(_) => String::new(),
    };
    let text = text.trim();
    if is_whole && text.len() <= ERROR_TEXT_BYTES {
        return Ok(text.to_owned());
    }
    Ok(format!(
        "{}\n[The rest of the body is cut.]",
        &text[..text.floor_char_boundary(ERROR_TEXT_BYTES)]
    ))
}

fn media_type(content_type: &str) -> &str {
    content_type.split([';', ',']).next().unwrap_or_default().trim()
}

fn html_syntax(bytes: &[u8], content_type: &str) -> Option<Syntax> {
    match media_type(content_type) {
        "text/html" => Some(Syntax::Html),
        "application/xhtml+xml" => Some(Syntax::Xhtml),
        "" if starts_with_tag(bytes) && !is_other_xml(bytes) => Some(Syntax::Html),
        _ => None,
    }
}

fn starts_with_tag(bytes: &[u8]) -> bool {
    bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes).trim_ascii_start().starts_with(b"<")
}

/// In a feed or a sitemap the tags are the meaning, so it must not be converted.
fn is_other_xml(bytes: &[u8]) -> bool {
    bytes.starts_with(b"<?xml") && !bytes.windows(5).take(1024).any(|tag| tag == b"<html")
}

fn binary_type<'a>(start: &[u8], content_type: &'a str) -> Option<&'a str> {
    let declared = media_type(content_type);
    // A stray zero byte does not stop a browser from showing a page.
    if charset::is_utf16(start, content_type) || declared == "text/html" && starts_with_tag(start) {
        return None;
    }
    match media::binary_type(start)? {
        "application/octet-stream" if !declared.is_empty() => Some(declared),
        found => Some(found),
    }
}
