//! Tables. htmd's own handler flattens one without a header and drops row headings.

use super::one_line;
use htmd::Element;
use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::node::Node;

const MOST_SPAN: usize = 50;

pub fn table(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let convert = |node: &Node| {
        // Through the cell's own handlers, so that a fragment can name it.
        handlers.handle(node, Context::BLOCK).map(|result| result.content).unwrap_or_default()
    };
    let mut caption = String::new();
    let mut rows = Vec::new();
    for child in children(element.node) {
        match child.tag_name() {
            Some("caption") => caption = one_line(&convert(&child)),
            Some("thead" | "tbody" | "tfoot") => {
                rows.extend(children(&child).map(|row| cells(&row)))
            }
            _ => {}
        }
    }
    rows.retain(|row| !row.is_empty());

    // A cell cannot hold blocks in Markdown, and such a table is mostly layout anyway.
    let is_block =
        |node: &Node| matches!(node.tag_name(), Some("pre" | "table" | "h1" | "h2" | "h3" | "h4"));
    let all_cells = || rows.iter().flatten();
    if all_cells().count() <= 1 || all_cells().any(|cell| cell.find(is_block).is_some()) {
        let blocks: Vec<_> =
            all_cells().map(|cell| convert(cell).trim_matches('\n').to_owned()).collect();
        let blocks: Vec<_> = std::iter::once(caption)
            .chain(blocks)
            .filter(|block| !block.trim().is_empty())
            .collect();
        return Some(format!("\n\n{}\n\n", blocks.join("\n\n")).into());
    }

    let grid = lay_out(&rows, |cell| one_line(&convert(cell)).replace('|', "\\|"));
    let width = grid.iter().map(Vec::len).max().unwrap_or(0);
    let mut text =
        if caption.is_empty() { "\n\n".to_owned() } else { format!("\n\n{caption}\n\n") };
    for (index, mut row) in grid.into_iter().enumerate() {
        row.resize(width, String::new());
        text += &format!("| {} |\n", row.join(" | "));
        if index == 0 {
            text += &format!("|{}\n", " --- |".repeat(width));
        }
    }
    Some((text + "\n").into())
}

/// Pads for spanned cells, so that each value stays under its heading.
fn lay_out(rows: &[Vec<Node>], convert: impl Fn(&Node) -> String) -> Vec<Vec<String>> {
    let span =
        |cell: &Node, name| cell.attr(name).and_then(|value| value.parse().ok()).unwrap_or(1_usize);
    // For each column, the first row that no cell above covers.
    let mut free_from: Vec<usize> = Vec::new();
    let mut grid = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let mut line = Vec::new();
        for cell in row {
            while free_from.get(line.len()).is_some_and(|free| *free > index) {
                line.push(String::new());
            }
            let columns = line.len()..line.len() + span(cell, "colspan").clamp(1, MOST_SPAN);
            line.push(convert(cell));
            line.resize(columns.end, String::new());
            free_from.resize(free_from.len().max(columns.end), 0);
            free_from[columns].fill(index.saturating_add(span(cell, "rowspan")));
        }
        grid.push(line);
    }
    grid
}

fn children<'a>(node: &Node<'a>) -> impl Iterator<Item = Node<'a>> + use<'a> {
    std::iter::successors(node.first_child(), Node::next_sibling)
}

fn cells<'a>(row: &Node<'a>) -> Vec<Node<'a>> {
    children(row).filter(|cell| matches!(cell.tag_name(), Some("td" | "th"))).collect()
}
