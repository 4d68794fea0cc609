//! Links and images, with absolute addresses.

use super::one_line;
use htmd::Element;
use htmd::element_handler::{HandlerResult, Handlers};
use url::Url;

/// The text of a heading's link to itself.
const PERMALINKS: [&str; 6] = ["§", "¶", "#", "\\#", "🔗", "\u{200B}"];

pub fn link(handlers: &dyn Handlers, element: &Element, base: &Url) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let Some(href) = element.node.attr("href") else { return Some(content.into()) };
    let label = content.trim();
    if href.starts_with('#') && PERMALINKS.contains(&label) {
        return None;
    }
    let is_heading = |node: htmd::node::Node| {
        matches!(node.tag_name(), Some("h1" | "h2" | "h3" | "h4" | "h5" | "h6"))
    };
    let names_its_heading = href.starts_with('#') && element.node.parent().is_some_and(is_heading);
    let Some(target) = absolute(base, &href).filter(|_| !label.is_empty() && !names_its_heading)
    else {
        return Some(content.into());
    };
    // Markdown has no link round several blocks.
    if label.contains('\n') {
        return Some(format!("{content}\n\n<{target}>\n\n").into());
    }
    let (before, after) = (
        &content[..content.len() - content.trim_start().len()],
        &content[content.trim_end().len()..],
    );
    Some(format!("{before}[{label}]({target}){after}").into())
}

pub fn image(element: &Element, base: &Url) -> Option<HandlerResult> {
    let description =
        one_line(element.node.attr("alt").as_deref().unwrap_or_default()).replace(['[', ']'], "");
    let source =
        ["src", "data-src"].iter().find_map(|name| absolute(base, &element.node.attr(name)?));
    Some(source.map(|source| format!("![{description}]({source})")).unwrap_or(description).into())
}

/// None for scripts and inline data, which would only fill the reply.
fn absolute(base: &Url, reference: &str) -> Option<String> {
    let mut url = base
        .join(reference)
        .ok()
        .filter(|url| !matches!(url.scheme(), "javascript" | "data" | "blob"))?;
    let _ = (url.set_password(None), url.set_username(""));
    let text = String::from(url);
    Some(if text.contains(['(', ')']) {
        text.replace('(', "%28").replace(')', "%29")
    } else {
        text
    })
}
