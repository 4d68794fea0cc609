//! Spreadsheets. Only the cells that hold something are kept, so one far away costs nothing.

mod biff;
mod numbers;
pub mod ods;
mod table;
pub mod xls;
pub mod xlsx;

use crate::markdown::on_one_line;
use combined_mcp_decoder::Result;
use table::{Position, Sheet};

/// The sheets that `wanted` chooses: all, or the one with that name, or else that number.
fn select_sheets(names: &[&str], wanted: Option<&str>) -> Result<Vec<usize>> {
    let Some(wanted) = wanted else { return Ok((0..names.len()).collect()) };
    let loosely = |name: &str| name.trim().to_lowercase();
    let by_number =
        || wanted.trim().parse::<usize>().ok()?.checked_sub(1).filter(|at| *at < names.len());
    let exact = names.iter().position(|name| *name == wanted);
    let found =
        exact.or(names.iter().position(|name| loosely(name) == loosely(wanted))).or_else(by_number);
    match found {
        Some(index) => Ok(vec![index]),
        None => Err(format!("sheet: there is no {wanted:?}; the sheets are {}", listed(names))),
    }
}

fn listed(names: &[&str]) -> String {
    names.iter().map(|name| format!("\"{}\"", on_one_line(name))).collect::<Vec<_>>().join(", ")
}

/// `fill` reads the sheet with a given index.
fn write_sheets(
    names: &[&str],
    wanted: Option<&str>,
    mut fill: impl FnMut(usize, &mut Sheet) -> Result<()>,
) -> Result<String> {
    let chosen = select_sheets(names, wanted)?;
    let mut text = String::new();
    // The first page of a long reply must tell what else there is.
    if chosen.len() > 1 {
        text = format!("Sheets: {}\n\n", listed(names));
    }
    for index in chosen {
        let mut sheet = Sheet::after(&text);
        fill(index, &mut sheet)?;
        let is_full = sheet.is_full();
        sheet.write(names[index], &mut text);
        if is_full {
            text.push_str(
                "[The rest is too long for one call. Later sheets can be read with sheet.]\n\n",
            );
            break;
        }
    }
    text.pop();
    Ok(text)
}
