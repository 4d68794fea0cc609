//! Excel's workbooks from 5.0 to 2003.

use super::biff::{Fields, Records};
use super::numbers::Formats;
use super::{Position, Sheet, write_sheets};
use crate::markdown::Comment;
use crate::package::ENCRYPTED;
use combined_mcp_decoder::Result;
use encoding_rs::{Encoding, WINDOWS_1252};
use std::collections::HashMap;

const FORMULA: u16 = 0x06;
const EOF: u16 = 0x0A;
const NOTE: u16 = 0x1C;
const DATE_1904: u16 = 0x22;
const FILE_PASS: u16 = 0x2F;
const CODE_PAGE: u16 = 0x42;
const OBJ: u16 = 0x5D;
const COL_INFO: u16 = 0x7D;
const BOUND_SHEET: u16 = 0x85;
const MUL_RK: u16 = 0xBD;
const R_STRING: u16 = 0xD6;
const XF: u16 = 0xE0;
const MERGE_CELLS: u16 = 0xE5;
const SST: u16 = 0xFC;
const LABEL_SST: u16 = 0xFD;
const TXO: u16 = 0x1B6;
const H_LINK: u16 = 0x1B8;
const NUMBER: u16 = 0x203;
const LABEL: u16 = 0x204;
const BOOL_ERR: u16 = 0x205;
const STRING: u16 = 0x207;
const ROW: u16 = 0x208;
const RK: u16 = 0x27E;
const FORMAT: u16 = 0x41E;
const BOF: u16 = 0x809;

const EXCEL_97: u16 = 0x600;
/// The class of a link that is a URL.
const URL_MONIKER: &[u8] = b"\xE0\xC9\xEA\x79\xF9\xBA\xCE\x11\x8C\x82\x00\xAA\x00\x4B\xA9\x0B";
const DAMAGED: &str = "the workbook is truncated or damaged";

pub fn read(stream: &[u8], wanted: Option<&str>) -> Result<String> {
    let mut workbook = Workbook::default();
    for (kind, fields) in Records(stream).take_while(|(kind, _)| *kind != EOF) {
        if kind == FILE_PASS {
            return Err(ENCRYPTED.to_owned());
        }
        workbook.add(kind, fields).ok_or(DAMAGED)?;
    }
    let mut starts: Vec<usize> = workbook.sheets.iter().map(|entry| entry.start).collect();
    starts.sort_unstable();
    if starts.is_empty() || starts.windows(2).any(|two| two[0] == two[1]) {
        return Err(DAMAGED.to_owned());
    }
    let names: Vec<&str> = workbook.sheets.iter().map(|entry| entry.name.as_str()).collect();
    write_sheets(&names, wanted, |index, sheet| {
        let entry = &workbook.sheets[index];
        sheet.is_hidden = entry.is_hidden;
        // No sheet reaches into the next, so none of the stream is read twice.
        let next = starts.get(starts.partition_point(|start| *start <= entry.start));
        let own = stream.get(entry.start..next.copied().unwrap_or(stream.len())).ok_or(DAMAGED)?;
        let reader = SheetReader {
            workbook: &workbook,
            sheet,
            formula: None,
            object: 0,
            texts: HashMap::new(),
        };
        reader.read(Records(own)).ok_or_else(|| DAMAGED.to_owned())
    })
}

#[derive(Default)]
struct Workbook {
    /// None since Excel 97, whose text is Unicode.
    code_page: Option<&'static Encoding>,
    formats: Formats,
    strings: Vec<String>,
    sheets: Vec<Entry>,
}

struct Entry {
    name: String,
    start: usize,
    is_hidden: bool,
}

impl Workbook {
    fn add(&mut self, kind: u16, mut fields: Fields) -> Option<()> {
        match kind {
            BOF if fields.u16()? < EXCEL_97 => self.code_page = Some(WINDOWS_1252),
            CODE_PAGE if self.code_page.is_some() => {
                self.code_page = codepage::to_encoding(fields.u16()?).or(self.code_page);
            }
            DATE_1904 => self.formats.counts_from_1904 = fields.u16()? == 1,
            FORMAT => {
                let id = fields.u16()?;
                let length =
                    if self.code_page.is_some() { fields.byte()?.into() } else { fields.u16()? };
                self.formats
                    .define(id.into(), &fields.text(length, self.code_page).unwrap_or_default());
            }
            XF => {
                fields.skip(2)?;
                self.formats.styles.push(fields.u16()?.into());
            }
            BOUND_SHEET => {
                let (start, [visibility, _, length]) = (fields.u32()? as usize, fields.bytes()?);
                let name = fields.text(length.into(), self.code_page)?;
                self.sheets.push(Entry { name, start, is_hidden: visibility & 3 != 0 });
            }
            SST => {
                fields.skip(8)?;
                self.strings.extend(std::iter::from_fn(|| fields.counted_text(None)));
            }
            _ => {}
        }
        Some(())
    }
}

struct SheetReader<'a> {
    workbook: &'a Workbook,
    sheet: &'a mut Sheet,
    /// The last formula, whose result follows in a record of its own if it is text.
    formula: Option<Position>,
    /// The last drawing object, and the text of each. A comment is one of them.
    object: u16,
    texts: HashMap<u16, String>,
}

fn position(fields: &mut Fields) -> Option<Position> {
    Some(Position { row: fields.u16()?.into(), column: fields.u16()?.into() })
}

/// The first and the last cell.
fn range(fields: &mut Fields) -> Option<(Position, Position)> {
    let mut next = || fields.u16().map(u32::from);
    let (top, bottom, left, right) = (next()?, next()?, next()?, next()?);
    Some((Position { row: top, column: left }, Position { row: bottom, column: right }))
}

impl SheetReader<'_> {
    fn read(mut self, records: Records) -> Option<()> {
        // A chart in the sheet has a beginning and an end of its own.
        let mut depth = 0;
        for (kind, mut fields) in records {
            match kind {
                BOF => depth += 1,
                EOF if depth <= 1 => return Some(()),
                EOF => depth -= 1,
                _ if depth > 1 => {}
                FORMULA | MUL_RK | R_STRING | LABEL_SST | NUMBER | LABEL | BOOL_ERR | RK => {
                    self.cell(kind, &mut fields)?
                }
                STRING => {
                    let text = fields.counted_text(self.workbook.code_page).unwrap_or_default();
                    if let Some(at) = self.formula.take() {
                        self.sheet.set(at, &text);
                    }
                }
                // The values are worth having even if one of these is not as it should be.
                _ => drop(self.other(kind, &mut fields)),
            }
        }
        None
    }

    fn cell(&mut self, kind: u16, fields: &mut Fields) -> Option<()> {
        let Workbook { formats, strings, code_page, .. } = self.workbook;
        let (mut at, mut style) = (position(fields)?, usize::from(fields.u16()?));
        match kind {
            NUMBER => self.sheet.set(at, &formats.show(f64::from_le_bytes(fields.bytes()?), style)),
            RK | MUL_RK => {
                while let Some(number) = fields.packed_number() {
                    self.sheet.set(at, &formats.show(number, style));
                    (at.column, style) = (at.column + 1, fields.u16().unwrap_or(0).into());
                }
            }
            LABEL_SST => self.sheet.set(at, strings.get(fields.u32()? as usize)?),
            LABEL | R_STRING => {
                self.sheet.set(at, &fields.counted_text(*code_page).unwrap_or_default())
            }
            BOOL_ERR => {
                let [value, is_error] = fields.bytes()?;
                self.sheet.set(at, constant(value, is_error != 0));
            }
            // A formula's result is a number, unless it ends in 0xFFFF and starts with its kind.
            _ => match fields.bytes::<8>()? {
                [0, .., 0xFF, 0xFF] => self.formula = Some(at),
                [kind @ (1 | 2), _, value, .., 0xFF, 0xFF] => {
                    self.sheet.set(at, constant(value, kind == 2))
                }
                [.., 0xFF, 0xFF] => {}
                number => self.sheet.set(at, &formats.show(f64::from_le_bytes(number), style)),
            },
        }
        Some(())
    }

    fn other(&mut self, kind: u16, fields: &mut Fields) -> Option<()> {
        match kind {
            ROW if fields.rest.get(12)? & 0x20 != 0 => {
                let row = fields.u16()?.into();
                self.sheet.hide_rows(row..=row);
            }
            COL_INFO if fields.rest.get(8)? & 1 != 0 => {
                self.sheet.hide_columns(fields.u16()?.into()..=fields.u16()?.into());
            }
            MERGE_CELLS => {
                for _ in 0..fields.u16()? {
                    let (first, last) = range(fields)?;
                    self.sheet.merge(first, last);
                }
            }
            H_LINK => {
                let (at, _) = range(fields)?;
                fields.skip(
                    memchr::memmem::find(fields.rest, URL_MONIKER)? + URL_MONIKER.len() + 4,
                )?;
                let units: Vec<u16> =
                    std::iter::from_fn(|| fields.u16()).take_while(|unit| *unit != 0).collect();
                self.sheet.link(at, &String::from_utf16_lossy(&units));
            }
            OBJ => {
                fields.skip(6)?;
                self.object = fields.u16()?;
            }
            TXO => {
                fields.skip(10)?;
                let length = fields.u16()?;
                fields.rest = &[];
                self.texts.insert(self.object, fields.text(length, None)?);
            }
            NOTE if self.workbook.code_page.is_none() => {
                let at = position(fields)?;
                fields.skip(2)?;
                let text = self.texts.remove(&fields.u16()?)?;
                let author = fields.counted_text(None).unwrap_or_default();
                self.sheet.comment(at, &Comment { author, text, ..Comment::default() });
            }
            _ => {}
        }
        Some(())
    }
}

fn constant(value: u8, is_error: bool) -> &'static str {
    match (is_error, value) {
        (false, 0) => "FALSE",
        (false, _) => "TRUE",
        (true, 0x00) => "#NULL!",
        (true, 0x07) => "#DIV/0!",
        (true, 0x0F) => "#VALUE!",
        (true, 0x17) => "#REF!",
        (true, 0x1D) => "#NAME?",
        (true, 0x24) => "#NUM!",
        (true, _) => "#N/A",
    }
}
