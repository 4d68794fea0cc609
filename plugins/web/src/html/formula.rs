//! Finds formulas. Typesetters write each one several times, to be seen, heard and copied; the copy
//! that keeps its structure is the one to read.

use super::mathml;
use super::node::Node;
use super::role::{Kinds, Role};
use combined_mcp_markdown::join_words;

pub enum Formula {
    Tex {
        source: String,
        is_display: bool,
    },
    /// Only positioned glyphs, whose order in the source is not the order of reading.
    Drawn {
        glyphs: String,
    },
    /// The source follows in a script.
    Duplicate,
}

pub fn recognise(node: Node) -> Option<Formula> {
    match node.role() {
        Role::Math => return Some(from_mathml(node)),
        Role::Script => return from_script(node),
        _ => {}
    }
    let is_from_mathjax = node.classes().any(|class| {
        matches!(
            class,
            "MathJax"
                | "MathJax_Preview"
                | "MathJax_Display"
                | "MathJax_CHTML"
                | "MJXc-display"
                | "MathJax_SVG"
                | "MathJax_SVG_Display"
                | "MathJax_MathML"
        )
    });
    if is_from_mathjax && node.following().take(2).any(|next| script_type(next).is_some()) {
        return Some(Formula::Duplicate);
    }
    let is_typeset = node.tag() == "mjx-container" || node.has_class("katex");
    if node.holds(Kinds::MATH)
        && (is_typeset || is_from_mathjax || node.has_class("mwe-math-element"))
    {
        return node.find(&|inner| inner.role() == Role::Math).map(from_mathml);
    }
    if !is_typeset {
        return None;
    }
    let label = |node: Node| node.first_attribute(&["data-latex", "aria-label"]).map(str::to_owned);
    let labelled = label(node).or_else(|| label(node.elements().next()?));
    Some(match labelled {
        Some(source) => tex(&source, node.attribute_is("display", "true")),
        None => Formula::Drawn { glyphs: join_words(node.text().split_whitespace(), " ") },
    })
}

fn from_mathml(math: Node) -> Formula {
    let is_tex = |node: &Node| {
        let encodings = ["application/x-tex", "application/x-latex", "tex", "latex"];
        encodings.iter().any(|encoding| node.attribute_is("encoding", encoding))
    };
    // An annotation deeper down describes only a part of the formula.
    let whole = math.elements().next().filter(|first| first.following().next().is_none());
    let annotation = whole.and_then(|semantics| semantics.elements().find(is_tex)).map(Node::text);
    let source = annotation
        .filter(|source| !source.trim().is_empty())
        .or_else(|| {
            math.first_attribute(&["alttext"])
                .filter(|_| !math.holds(Kinds::TEXT))
                .map(str::to_owned)
        })
        .unwrap_or_else(|| mathml::to_tex(math));
    tex(&source, math.attribute_is("display", "block"))
}

fn script_type(node: Node<'_>) -> Option<&str> {
    node.attribute("type").filter(|kind| node.role() == Role::Script && kind.starts_with("math/"))
}

fn from_script(script: Node) -> Option<Formula> {
    let is_display = script_type(script)?.contains("display");
    Some(tex(&script.text(), is_display))
}

/// Puts the source on one line, where a comment would swallow all that follows it.
fn tex(written: &str, is_display: bool) -> Formula {
    let has_lines = written.trim().contains('\n');
    let lines = written.lines().map(|line| if has_lines { without_comment(line) } else { line });
    let source = join_words(lines.flat_map(str::split_ascii_whitespace), " ");
    Formula::Tex { source, is_display }
}

fn without_comment(line: &str) -> &str {
    let comment = line.match_indices('%').find(|(at, _)| !line[..*at].ends_with('\\'));
    comment.map_or(line, |(at, _)| &line[..at])
}
