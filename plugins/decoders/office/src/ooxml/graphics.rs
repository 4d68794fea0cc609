//! Charts and diagrams, whose text and numbers lie in parts of their own.

use super::Relationships;
use crate::markdown::{Blocks, Line, Style, placeholder};
use crate::package::Package;
use crate::xml::{self, Element};
use combined_mcp_decoder::Result;
use std::collections::BTreeMap;

/// Adds the chart or diagram that `frame` holds. False if it holds neither.
pub fn write(
    package: &Package,
    links: &Relationships,
    frame: &Element,
    to: &mut Blocks,
) -> Result<bool> {
    if let Some(part) = frame.find("chart").and_then(|chart| links.target(chart)) {
        chart(&xml::parse(&package.optional_text(Some(&part))?)?, to);
    } else if let Some(part) = frame.find("relIds").and_then(|ids| links.by_id(&ids.get("dm")?)) {
        diagram(&xml::parse(&package.optional_text(Some(&part))?)?, to);
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// What the author said of a picture.
pub fn description(properties: &Element) -> String {
    let mut texts =
        ["descr", "title", "alt", "name"].into_iter().filter_map(|name| properties.get(name));
    texts.find(|text| !text.is_empty()).unwrap_or_default().into_owned()
}

fn paragraphs(element: &Element) -> String {
    element.find_all("p").iter().map(|paragraph| paragraph.text()).collect::<Vec<_>>().join(" ")
}

fn chart(space: &Element, to: &mut Blocks) {
    let titles: Vec<String> = space.find_all("title").into_iter().map(paragraphs).collect();
    to.markup(&placeholder("Chart", titles.join("; ").trim_matches([';', ' '])));
    let points = |series: &Element, names: [&str; 2]| -> BTreeMap<u32, String> {
        let data = names.into_iter().find_map(|name| series.child(name));
        let points = data.map(|data| data.find_all("pt")).unwrap_or_default();
        points
            .iter()
            .rev()
            .filter_map(|point| Some((point.number("idx")?, point.text().into_owned())))
            .collect()
    };
    // Each series is a row. One that has other categories than the last gets its own heading row.
    let (mut rows, mut heading) = (Vec::new(), None);
    for series in space.find_all("ser") {
        let (mut categories, values) =
            (points(series, ["cat", "xVal"]), points(series, ["val", "yVal"]));
        for index in values.keys() {
            categories.entry(*index).or_default();
        }
        if heading.as_ref() != Some(&categories) {
            rows.push([String::new()].into_iter().chain(categories.values().cloned()).collect());
        }
        let name =
            series.child("tx").and_then(|name| name.find("v")).map(|name| name.text().into_owned());
        let cells = categories.keys().map(|index| values.get(index).cloned().unwrap_or_default());
        rows.push([name.unwrap_or_default()].into_iter().chain(cells).collect());
        heading = Some(categories);
    }
    to.table(&rows);
}

fn diagram(model: &Element, to: &mut Blocks) {
    to.markup(&placeholder("Diagram", ""));
    for point in model.find_all("pt") {
        let mut line = Line::default();
        line.push(&paragraphs(point), &Style::default());
        to.item(0, "", &line);
    }
}
