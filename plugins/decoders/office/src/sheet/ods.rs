//! OpenDocument's spreadsheets, where a row or a cell can say that it is repeated.

use super::numbers::{Format, clock, plain};
use super::{Position, Sheet, write_sheets};
use crate::odf::{self, Reader, Styles};
use crate::package::Package;
use crate::xml::{Element, Stream, Tag};
use combined_mcp_decoder::Result;

/// Of values that exist only as repetitions. A few bytes can ask for billions.
const MOST_REPEATED: u64 = 2_000_000;

pub fn read(package: &Package, wanted: Option<&str>) -> Result<String> {
    let text = package.text("content.xml")?;
    let (mut stream, mut styles) = (Stream::new(&text), Styles::default());
    let mut tables = Vec::new();
    while let Some(tag) = stream.next_tag()? {
        match tag.name() {
            "automatic-styles" => styles = Styles::new(&[Some(&stream.element(tag)?)]),
            "table" => {
                let inside = stream.skip(&tag)?;
                tables.push((tag, inside));
            }
            "tracked-changes" | "dde-links" => drop(stream.skip(&tag)?),
            _ => {}
        }
    }
    let names: Vec<_> = tables.iter().map(|(tag, _)| tag.get("name").unwrap_or_default()).collect();
    let mut workbook = Workbook { package, styles: &styles, repeated: 0 };
    write_sheets(&names.iter().map(|name| &**name).collect::<Vec<_>>(), wanted, |index, sheet| {
        let (tag, inside) = &tables[index];
        sheet.is_hidden = styles.hides(tag);
        workbook.read_sheet(inside, sheet)
    })
}

struct Workbook<'a> {
    package: &'a Package,
    styles: &'a Styles,
    repeated: u64,
}

fn count(tag: &Tag, name: &str) -> u32 {
    tag.number(name).unwrap_or(1).max(1)
}

fn is_hidden(tag: &Tag) -> bool {
    tag.get("visibility").is_some_and(|visibility| visibility != "visible")
}

impl Workbook<'_> {
    fn read_sheet(&mut self, text: &str, sheet: &mut Sheet) -> Result<()> {
        let mut stream = Stream::new(text);
        let (mut row, mut column) = (0_u32, 0_u32);
        while let Some(tag) = stream.next_tag()?.filter(|_| !sheet.is_full()) {
            match tag.name() {
                "table-column" => {
                    let end = column.saturating_add(count(&tag, "number-columns-repeated"));
                    if is_hidden(&tag) {
                        sheet.hide_columns(column..=end - 1);
                    }
                    column = end;
                }
                "table-row" => {
                    let end = row.saturating_add(count(&tag, "number-rows-repeated"));
                    if is_hidden(&tag) {
                        sheet.hide_rows(row..=end - 1);
                    }
                    self.read_row(&stream.element(tag)?, row..end, sheet)?;
                    row = end;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn read_row(
        &mut self,
        row: &Element,
        rows: std::ops::Range<u32>,
        sheet: &mut Sheet,
    ) -> Result<()> {
        let mut column = 0_u32;
        for cell in row.children() {
            let at = Position { row: rows.start, column };
            column = column.saturating_add(count(cell, "number-columns-repeated"));
            let [down, across] =
                ["number-rows-spanned", "number-columns-spanned"].map(|name| count(cell, name) - 1);
            if down > 0 || across > 0 {
                sheet.merge(
                    at,
                    Position {
                        row: at.row.saturating_add(down),
                        column: at.column.saturating_add(across),
                    },
                );
            }
            cell.all("annotation")
                .for_each(|annotation| sheet.comment(at, &odf::comment(annotation)));
            let mut value = self.value(cell)?;
            if let Some(formula) =
                cell.get("formula").filter(|_| value.is_empty() && cell.nodes.is_empty())
            {
                sheet.lacks_results = true;
                value = formula.trim_start_matches("of:").to_owned();
            }
            if value.is_empty() {
                continue;
            }
            self.repeated += (rows.len() as u64 * u64::from(column - at.column)).saturating_sub(1);
            if self.repeated > MOST_REPEATED {
                return Err(format!(
                    "it repeats values over more than {MOST_REPEATED} cells, from {at} on"
                ));
            }
            for row in rows.clone() {
                (at.column..column).for_each(|column| sheet.set(Position { row, column }, &value));
            }
        }
        Ok(())
    }

    fn value(&self, cell: &Element) -> Result<String> {
        let (number, stored) =
            (cell.number::<f64>("value"), |name| cell.get(name).unwrap_or_default());
        Ok(match (&*stored("value-type"), number) {
            ("percentage", Some(number)) => Format::Percent.show(number, false),
            ("currency", Some(number)) => {
                format!("{} {}", plain(number), stored("currency")).trim_end().to_owned()
            }
            ("float", Some(number)) => {
                let shown = cell.child("p").map(Element::text).unwrap_or_default();
                let is_padded = shown.starts_with('0')
                    && shown.parse::<u64>().is_ok_and(|same| same as f64 == number);
                let is_error =
                    shown.starts_with("Err:") || shown.starts_with('#') && !shown.starts_with("##");
                if is_padded || is_error { shown.into_owned() } else { plain(number) }
            }
            ("date", _) => stored("date-value").trim_end_matches("T00:00:00").to_owned(),
            ("time", _) => duration(&stored("time-value")),
            ("boolean", _) => stored("boolean-value").to_uppercase(),
            _ if cell.child("p").is_none() => stored("string-value").into_owned(),
            _ => {
                let mut reader = Reader::new(self.package, self.styles);
                let lines = cell.all("p").map(|paragraph| Ok(reader.line(paragraph)?.0.to_value()));
                lines.collect::<Result<Vec<_>>>()?.join("\n")
            }
        })
    }
}

/// From `PT13H05M00S`.
fn duration(stored: &str) -> String {
    let mut seconds = 0.0;
    for part in stored.trim_start_matches(['-', 'P']).split_inclusive(char::is_alphabetic) {
        for (unit, length) in [('D', 86_400.0), ('H', 3600.0), ('M', 60.0), ('S', 1.0)] {
            let amount = part.strip_suffix(unit).and_then(|amount| amount.parse::<f64>().ok());
            seconds += amount.unwrap_or(0.0) * length;
        }
    }
    let sign = if stored.starts_with('-') { "-" } else { "" };
    format!("{sign}{}", clock((seconds * 1000.0).round() as u64))
}
