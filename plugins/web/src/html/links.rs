//! The addresses of links and images.

use super::allowance::Allowance;
use super::node::Node;
use combined_mcp_markdown::join_words;
use url::Url;

/// The text of a heading's link to itself.
const PERMALINKS: [&str; 5] = ["§", "¶", "#", "🔗", "\u{200B}"];

pub struct Addresses<'a> {
    pub base: &'a Url,
    /// Each absolute address may repeat all of the base.
    pub allowance: Allowance,
}

impl Addresses<'_> {
    /// None for scripts and inline data, which would only fill the reply.
    pub fn resolve(&mut self, reference: &str) -> Option<String> {
        let base = self.allowance.spend(self.base.as_str().len()).then_some(self.base);
        let address = match Url::options().base_url(base).parse(reference) {
            Ok(url) if matches!(url.scheme(), "javascript" | "data" | "blob") => return None,
            Ok(url) => without_login(url).into(),
            Err(_) => join_words(reference.split_ascii_whitespace(), "%20"),
        };
        if address.contains(['(', ')']) {
            return Some(address.replace('(', "%28").replace(')', "%29"));
        }
        Some(address)
    }

    /// Pages that load images lazily put a placeholder in `src`, or nothing.
    pub fn of_image(&mut self, image: Node) -> Option<String> {
        let first_of_set = image.attribute("srcset").and_then(|set| set.split_whitespace().next());
        [image.attribute("src"), image.attribute("data-src"), first_of_set, image.attribute("href")]
            .into_iter()
            .flatten()
            .filter(|reference| !reference.is_empty())
            .find_map(|reference| self.resolve(reference.trim_end_matches(',')))
    }

    pub fn of_embedded(&mut self, node: Node) -> Option<String> {
        let source = node.elements().find(|child| child.tag() == "source").unwrap_or(node);
        self.resolve(node.first_attribute(&["src", "data"]).or(source.attribute("src"))?)
    }
}

pub fn without_login(mut url: Url) -> Url {
    // These fail only for a URL that cannot have a login.
    let _ = url.set_password(None);
    let _ = url.set_username("");
    url
}

pub fn is_permalink(link: Node) -> bool {
    let mut children = link.children().filter(|child| !child.is_blank());
    match (children.next(), children.next()) {
        (Some(only), None) => match only.as_text() {
            Some(text) => PERMALINKS.contains(&text.trim()),
            None => is_permalink(only),
        },
        _ => false,
    }
}
