//! Code blocks, inline code and signatures: their exact text, with no links or escapes inside.

use super::{has_class, one_line, text_of};
use htmd::Element;
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;

pub fn block(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let text = text_of(element.node);
    let text = text.trim_start_matches('\n').trim_end();
    if text.is_empty() || is_decoration(element.node) {
        return None;
    }
    let fence = "`".repeat(longest_backticks(text).max(2) + 1);
    let language = language(element.node).unwrap_or_default();
    Some(format!("\n\n{fence}{language}\n{text}\n{fence}\n\n").into())
}

pub fn inline(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    if element.node.find(|node| node.tag_name() == Some("pre")).is_some() {
        return Some(handlers.walk_children(element.node, element.context));
    }
    let text = text_of(element.node);
    let space = |present: bool| if present { " " } else { "" };
    let (before, after) =
        (text.starts_with(char::is_whitespace), text.ends_with(char::is_whitespace));
    Some(format!("{}{}{}", space(before), span(&text), space(after)).into())
}

/// rustdoc writes each signature as a heading full of links.
pub fn signature_heading(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    if !has_class(element.node, "code-header") {
        return handlers.fallback(element);
    }
    let level = element.tag[1..].parse().unwrap_or(4);
    Some(format!("\n\n{} {}\n\n", "#".repeat(level), span(&text_of(element.node))).into())
}

/// Line numbers and tooltips, which highlighters put among the code.
pub fn is_decoration(node: &Node) -> bool {
    let classes = ["linenos", "lineno", "linenodiv", "tooltip"];
    node.attr("class").is_some() && classes.iter().any(|class| has_class(node, class))
        || node.tag_name() == Some("a") && node.attr("data-nosnippet").is_some()
}

fn span(text: &str) -> String {
    let text = one_line(text);
    let ticks = "`".repeat(longest_backticks(&text) + 1);
    match (text.is_empty(), ticks.len()) {
        (true, _) => text,
        (false, 1) => format!("`{text}`"),
        (false, _) => format!("{ticks} {text} {ticks}"),
    }
}

fn longest_backticks(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}

/// Highlighters name the language on the block, on its `<code>` or on a wrapper.
fn language(pre: &Node) -> Option<String> {
    let code = pre.find(|node| node.tag_name() == Some("code"));
    let wrappers = std::iter::successors(Some(pre.clone()), Node::parent).take(3);
    code.into_iter().chain(wrappers).find_map(|node| {
        let stated = node.attr("data-lang").or_else(|| node.attr("data-language"));
        let classes = node.attr("class");
        let from_class =
            classes.iter().flat_map(|classes| classes.split_ascii_whitespace()).find_map(|class| {
                let prefixes = ["language-", "lang-", "highlight-source-", "highlight-", "src-"];
                prefixes
                    .iter()
                    .find_map(|prefix| class.strip_prefix(prefix))
                    .or((class == "rust").then_some(class))
            });
        let name = stated.as_deref().or(from_class)?;
        let is_plain =
            name.chars().all(|letter| letter.is_ascii_alphanumeric() || "+#-_".contains(letter));
        (is_plain && !matches!(name, "default" | "none")).then(|| name.to_owned())
    })
}
