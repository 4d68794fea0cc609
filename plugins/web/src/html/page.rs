//! A whole page: its Markdown, its title, the section asked for, and what it leaves to scripts.

use super::convert::{Options, convert};
use super::node::Node;
use super::parse::{Parsed, Syntax, parse};
use super::refusal::Refusal;
use super::role::{Kinds, Role};
use combined_mcp_markdown::join_words;
use percent_encoding::percent_decode_str;
use url::Url;

/// A page with no more than this is a notice or an empty frame rather than content.
pub const LITTLE_TEXT: usize = 500;
/// The ids of the elements that common frameworks fill.
const MOUNT_POINTS: [&str; 6] = ["root", "app", "__next", "__nuxt", "___gatsby", "swagger-ui"];
const NEEDS_JAVASCRIPT: &str =
    "The page needs JavaScript to show its content, and none is run here.";

pub struct Page {
    markdown: String,
    title: String,
    /// What the reader should know about the Markdown.
    pub notes: Vec<String>,
    pub has_little_text: bool,
    /// What relative addresses are resolved against.
    pub base: Url,
    /// The content of the first `<meta http-equiv=refresh>`.
    pub refresh: Option<String>,
}

impl Page {
    /// Takes the source so as to free it before the Markdown is written.
    pub fn new(html: String, syntax: Syntax, url: &Url) -> Result<Self, Refusal> {
        let (Parsed { arena, has_emphasis }, source_bytes) = (parse(&html, syntax)?, html.len());
        drop(html);
        let document = Node::document(&arena);
        let base = find_metadata(document, &|node| {
            node.tag() == "base" && node.attribute("href").is_some()
        })
        .and_then(|base| url.join(base.attribute("href")?).ok())
        .unwrap_or_else(|| url.clone());
        let fragment = url.fragment().filter(|fragment| !fragment.is_empty());
        let id = fragment.map(|fragment| percent_decode_str(fragment).decode_utf8_lossy());
        let section = id.as_ref().and_then(|id| {
            document
                .find(&|node| is_named(node, id) || fragment.is_some_and(|raw| is_named(node, raw)))
        });

        let options = Options { base: &base, source_bytes, section, keeps_navigation: false };
        let mut converted = convert(document, options);
        // On a table of contents, the navigation is the content.
        let has_only_headings =
            converted.markdown.lines().all(|line| line.is_empty() || line.starts_with('#'));
        if has_only_headings || section.is_some() && converted.section_offset.is_none() {
            drop(converted);
            converted = convert(document, Options { keeps_navigation: true, ..options });
        }

        let (mut markdown, mut notes) = (converted.markdown, Vec::new());
        let has_little_text = markdown.len() <= LITTLE_TEXT;
        if needs_javascript(document, &markdown, has_only_headings) {
            notes.push(NEEDS_JAVASCRIPT.to_owned());
        } else if markdown.is_empty() {
            notes.push("The page has no text.".to_owned());
        }
        if !has_emphasis {
            notes.push(
                "Bold and italics are left out, since too many of their tags are unclosed."
                    .to_owned(),
            );
        }
        notes.extend(converted.notes.into_iter().map(str::to_owned));
        if let Some(id) = id {
            match converted.section_offset.and_then(|offset| line_start(&markdown, offset)) {
                Some(start) => markdown.replace_range(..start, ""),
                None if section.is_some() => {
                    notes.push(format!("The section #{id} has no text; this is all of the page."))
                }
                None => notes.push(format!("The page has no section #{id}; this is all of it.")),
            }
        }
        let title = find_metadata(document, &|node| node.tag() == "title")
            .map(Node::text)
            .unwrap_or_default();
        let title = join_words(title.split_whitespace(), " ");
        Ok(Self { markdown, title, notes, has_little_text, refresh: meta_refresh(document), base })
    }

    /// The notes come first, so that they are on the first page of a long reply.
    pub fn into_text(self) -> String {
        let Self { mut markdown, title, notes, .. } = self;
        let first_line = markdown.lines().next().unwrap_or_default();
        let mut head = String::new();
        if !title.is_empty() && first_line.trim_start_matches(['#', ' ']) != title {
            head = format!("Title: {title}\n\n");
        }
        head.extend(notes.iter().flat_map(|note| ["[", note, "]\n\n"]));
        markdown.reserve_exact(head.len());
        markdown.insert_str(0, &head);
        markdown.truncate(markdown.trim_end().len());
        markdown
    }
}

/// Where the line starts on which the first text after `offset` stands.
fn line_start(markdown: &str, offset: usize) -> Option<usize> {
    let rest = markdown[markdown.floor_char_boundary(offset)..].trim_start();
    if rest.is_empty() {
        return None;
    }
    Some(markdown[..markdown.len() - rest.len()].rfind('\n').map_or(0, |end| end + 1))
}

fn is_named(node: Node, id: &str) -> bool {
    node.attribute("id") == Some(id)
        || node.role() == Role::Link && node.attribute("name") == Some(id)
}

/// Stray text ends the head early, so its elements can be anywhere but in a drawing or a template.
fn find_metadata<'a>(parent: Node<'a>, matches: &dyn Fn(Node) -> bool) -> Option<Node<'a>> {
    parent.elements().find_map(|child| match child.role() {
        Role::Svg | Role::Template => None,
        _ if matches(child) => Some(child),
        _ => find_metadata(child, matches),
    })
}

fn meta_refresh(document: Node) -> Option<String> {
    let is_refresh =
        |node: Node| node.tag() == "meta" && node.attribute_is("http-equiv", "refresh");
    if !document.holds(Kinds::META) {
        return None;
    }
    Some(find_metadata(document, &is_refresh)?.attribute("content")?.to_owned())
}

fn needs_javascript(document: Node, markdown: &str, has_only_headings: bool) -> bool {
    if !document.holds(Kinds::SCRIPT) || markdown.len() > 4 * LITTLE_TEXT {
        return false;
    }
    let is_empty_mount_point = |node: Node| {
        let is_mount_point = matches!(node.tag(), "main" | "app-root")
            || node.attribute("id").is_some_and(|id| MOUNT_POINTS.contains(&id));
        is_mount_point && !node.holds(Kinds::TEXT)
    };
    let words = markdown.to_lowercase();
    let says_to_wait = words.lines().any(|line| {
        let line = line.trim_matches(|character: char| !character.is_alphabetic());
        line.len() < 40
            && ["loading", "please wait", "redirecting"].iter().any(|start| line.starts_with(start))
    });
    let asks_for_scripts = words.contains("javascript")
        && ["enable", "disabled", "require", "turn on"].iter().any(|word| words.contains(word));
    let is_placeholder =
        markdown.len() <= LITTLE_TEXT && (has_only_headings || says_to_wait || asks_for_scripts);
    is_placeholder || document.find(&is_empty_mount_point).is_some()
}
