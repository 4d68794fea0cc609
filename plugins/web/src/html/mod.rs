//! HTML as Markdown. There is no article extractor, because those lose reference pages: only what
//! the markup itself calls script, style or navigation is dropped.

mod code;
mod links;
mod table;

use combined_mcp_sdk::{Result, bail};
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, HrStyle, NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};
use url::Url;

/// Conversion recurses once for each level.
const MOST_DEPTH: usize = 400;
/// Parsing is quadratic in the depth, so a far deeper page is refused before it is parsed.
const MOST_UNCLOSED: usize = 5000;
/// Stands in the Markdown where a fragment's element starts. A noncharacter, so no page has it.
const SECTION_MARK: char = '\u{FDD0}';

const NEVER_CONTENT: [&str; 9] =
    ["head", "script", "style", "svg", "iframe", "canvas", "object", "link", "title"];
const MAY_BE_NAVIGATION: [&str; 9] =
    ["nav", "div", "aside", "header", "footer", "section", "ul", "form", "button"];

pub fn to_markdown(html: &str, url: &Url) -> Result<String> {
    let too_deep = || format!("the HTML is nested more than {MOST_DEPTH} deep; set raw to read it");
    if unclosed_tags(html) > MOST_UNCLOSED {
        bail!("{}", too_deep());
    }
    let tree = HtmlToMarkdown::builder().scripting_enabled(false).build().html_to_tree(html)?;
    let root = tree.root();
    let head = root.find(|node| node.tag_name() == Some("head"));
    let in_head = |tag| head.as_ref()?.find(|node| node.tag_name() == Some(tag));
    let base = in_head("base")
        .and_then(|base| url.join(&base.attr("href")?).ok())
        .unwrap_or_else(|| url.clone());
    let fragment = url.fragment().filter(|fragment| !fragment.is_empty());
    let fragment =
        fragment.map(|fragment| percent_encoding::percent_decode_str(fragment).decode_utf8_lossy());
    let section = fragment.as_deref().and_then(|id| {
        Some((root.find(|node| is_named(node, id))?.tag_name()?.to_owned(), id.to_owned()))
    });

    let convert = |keep_navigation| {
        converter(&base, section.clone(), keep_navigation).convert(&root).map_err(|_| too_deep())
    };
    let mut markdown = convert(false)?;
    // On a table of contents, the navigation is the content.
    if markdown.lines().all(|line| line.trim().is_empty() || line.starts_with('#')) {
        markdown = convert(true)?;
    }
    if let Some(fragment) = &fragment {
        match markdown.find(SECTION_MARK) {
            Some(at) => {
                let line = markdown[..at].rfind('\n').map_or(0, |end| end + 1);
                markdown =
                    markdown[line..].replace(SECTION_MARK, "").trim_start_matches('\n').to_owned();
            }
            None => markdown.insert_str(
                0,
                &format!("[The page has no section #{fragment}; this is all of it.]\n\n"),
            ),
        }
    }
    let title = in_head("title").map(|title| one_line(&text_of(&title))).unwrap_or_default();
    let repeats_title =
        markdown.lines().next().is_some_and(|first| first.trim_start_matches(['#', ' ']) == title);
    Ok(if title.is_empty() || repeats_title {
        markdown
    } else {
        format!("Title: {title}\n\n{markdown}")
    })
}

fn converter(
    base: &Url,
    section: Option<(String, String)>,
    keep_navigation: bool,
) -> HtmlToMarkdown {
    let options = Options {
        hr_style: HrStyle::Dashes,
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        nesting_depth_limit: NestingDepthLimit::Error(MOST_DEPTH),
        ..Options::default()
    };
    let (for_links, for_images) = (base.clone(), base.clone());
    let mut builder = HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(NEVER_CONTENT.into())
        .add_handler(vec!["pre"], code::block)
        .add_handler(vec!["code", "tt", "kbd", "samp"], code::inline)
        .add_handler(vec!["h2", "h3", "h4"], code::signature_heading)
        .add_handler(vec!["table"], table::table)
        .add_handler(vec!["a"], move |handlers: &dyn Handlers, element: &Element| {
            links::link(handlers, element, &for_links)
        })
        .add_handler(vec!["img"], move |_: &dyn Handlers, element: &Element| {
            links::image(element, &for_images)
        });
    if !keep_navigation {
        builder = builder.add_handler(
            MAY_BE_NAVIGATION.into(),
            |handlers: &dyn Handlers, element: &Element| {
                if is_navigation(element.node) { None } else { handlers.fallback(element) }
            },
        );
    }
    if let Some((tag, id)) = section {
        builder =
            builder.add_handler(vec![&tag], move |handlers: &dyn Handlers, element: &Element| {
                let result = handlers.fallback(element);
                if is_named(element.node, &id) { Some(marked(result)) } else { result }
            });
    }
    builder.build()
}

fn marked(result: Option<HandlerResult>) -> HandlerResult {
    let mut content = result.map(|result| result.content).unwrap_or_default();
    content.insert(content.len() - content.trim_start_matches('\n').len(), SECTION_MARK);
    content.into()
}

fn is_named(node: &Node, id: &str) -> bool {
    node.attr("id").is_some_and(|found| found == id)
        || node.tag_name() == Some("a") && node.attr("name").is_some_and(|found| found == id)
}

fn is_navigation(node: &Node) -> bool {
    let says = |attribute, word| {
        node.attr(attribute).is_some_and(|value| value.to_ascii_lowercase().contains(word))
    };
    if node.tag_name() == Some("button") {
        return ["id", "class", "title", "aria-label"]
            .into_iter()
            .any(|attribute| says(attribute, "copy"));
    }
    // An unclosed <nav> swallows the page, and some sites put the whole page in one.
    let holds_content = |inner: &Node| matches!(inner.tag_name(), Some("main" | "article" | "pre"));
    (node.tag_name() == Some("nav") || says("role", "navigation") || says("role", "search"))
        && node.find(holds_content).is_none()
}

/// The most tags open at once, leaving out those that need no end tag.
fn unclosed_tags(html: &str) -> usize {
    const SELF_ENDING: [&str; 22] = [
        "a", "area", "br", "col", "dd", "dt", "hr", "img", "input", "li", "link", "meta", "option",
        "p", "param", "path", "source", "tbody", "td", "th", "tr", "wbr",
    ];
    let (mut open, mut most) = (0_usize, 0);
    for start in memchr::memchr_iter(b'<', html.as_bytes()) {
        let rest = &html.as_bytes()[start + 1..];
        let (closes, rest) = rest.strip_prefix(b"/").map_or((false, rest), |rest| (true, rest));
        let length =
            rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-').count();
        let ends_name = matches!(rest.get(length), Some(b'>' | b' ' | b'\n' | b'\r' | b'\t'));
        let name = &rest[..length];
        // One-letter names are mostly comparisons in scripts.
        let counts = ends_name && (length > 1 || matches!(name, b"b" | b"i"));
        if counts && !SELF_ENDING.iter().any(|tag| name.eq_ignore_ascii_case(tag.as_bytes())) {
            open = if closes { open.saturating_sub(1) } else { open + 1 };
            most = most.max(open);
        }
    }
    most
}

fn has_class(node: &Node, class: &str) -> bool {
    node.attr("class")
        .is_some_and(|classes| classes.split_ascii_whitespace().any(|found| found == class))
}

/// The text as a browser would lay it out, without markup.
fn text_of(node: &Node) -> String {
    fn gather(node: &Node, text: &mut String) {
        for child in node.children().iter() {
            match child.tag_name() {
                None => text.push_str(child.text().as_deref().unwrap_or_default()),
                Some("br") => text.push('\n'),
                Some("script" | "style" | "button") => {}
                Some(_) if code::is_decoration(&child) => {}
                Some(tag) => {
                    let is_line = matches!(tag, "div" | "p" | "tr" | "li");
                    let end_line = |text: &mut String| {
                        if is_line && !text.is_empty() && !text.ends_with('\n') {
                            text.push('\n');
                        }
                    };
                    end_line(text);
                    gather(&child, text);
                    end_line(text);
                }
            }
        }
    }
    let mut text = String::new();
    gather(node, &mut text);
    text
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
