//! Reads Office and OpenDocument files, and notebooks, as Markdown.

mod markdown;
mod notebook;
mod odf;
mod ooxml;
mod package;
mod sheet;
mod xml;

use combined_mcp_decoder::{Guest, Part, Request, Result, export_decoder};
use package::{ENCRYPTED, Package};
use std::io::{Cursor, Read};

const COMPOUND_FILE: &[u8] = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1";
const READABLE: &str = "PDF, DOCX, XLSX, XLS, PPTX, ODT, ODS, ODP or notebook";

struct Decoder;
export_decoder!(Decoder);

impl Guest for Decoder {
    fn decode(bytes: Vec<u8>, request: Request) -> Result<Vec<Part>> {
        let text = if bytes.starts_with(b"PK") && bytes.get(2).is_some_and(|byte| *byte < 8) {
            read_package(&Package::open(bytes)?, &request)
        } else if bytes.starts_with(COMPOUND_FILE) {
            read_compound_file(&bytes, &request)
        } else {
            read_other(&bytes, &request)
        }?;
        Ok(vec![Part::Text(text)])
    }
}

/// Checks the request against what the file has turned out to be, and reads it.
fn read_as(
    request: &Request,
    (kind, extension): (&str, &str),
    arguments: &[&str],
    read: impl FnOnce() -> Result<String>,
) -> Result<String> {
    request.check_arguments(kind, arguments)?;
    let mut text = read()?;
    if text.is_empty() {
        text.push_str("[The document has no text.]\n");
    }
    text.insert_str(0, &request.note_on_name(kind, extension));
    Ok(text)
}

fn read_package(package: &Package, request: &Request) -> Result<String> {
    let (pages, sheet) = (request.pages.as_deref(), request.sheet.as_deref());
    if package.has("content.xml") || package.has("encrypted-package") {
        let media_type = odf::media_type(package)?;
        let kind = media_type.rsplit('.').next().unwrap_or_default();
        return match kind.split('-').next() {
            Some("text") => {
                read_as(request, ("an ODT document", "odt"), &[], || odf::text(package))
            }
            Some("spreadsheet") => {
                read_as(request, ("an ODS spreadsheet", "ods"), &["sheet"], || {
                    sheet::ods::read(package, sheet)
                })
            }
            Some("presentation" | "graphics") => {
                read_as(request, ("an ODP presentation", "odp"), &["pages"], || {
                    odf::slides(package, pages)
                })
            }
            _ => Err(format!("it is {media_type:.100}, not a {READABLE}")),
        };
    }
    let Some(main) = ooxml::main_part(package)? else {
        return Err(format!("it is a ZIP archive with no document in it, not a {READABLE}"));
    };
    match main.split('/').next() {
        _ if main.ends_with(".bin") => {
            Err("it is a binary workbook (XLSB); save it as XLSX".into())
        }
        Some("xl") => read_as(request, ("an XLSX workbook", "xlsx"), &["sheet"], || {
            sheet::xlsx::read(package, &main, sheet)
        }),
        Some("ppt") => read_as(request, ("a PPTX presentation", "pptx"), &["pages"], || {
            ooxml::pptx::read(package, &main, pages)
        }),
        _ => {
            read_as(request, ("a DOCX document", "docx"), &[], || ooxml::docx::read(package, &main))
        }
    }
}

/// The container of Office 97 to 2003, and of encrypted files since.
fn read_compound_file(bytes: &[u8], request: &Request) -> Result<String> {
    let damaged = |error| format!("the file is truncated or damaged: {error}");
    let mut file = cfb::CompoundFile::open(Cursor::new(bytes)).map_err(damaged)?;
    let Some(name) = ["Workbook", "Book"].into_iter().find(|name| file.is_stream(name)) else {
        return Err(if file.is_stream("EncryptedPackage") {
            ENCRYPTED.to_owned()
        } else if file.is_stream("WordDocument") {
            "it is a Word 97-2003 document (DOC); save it as DOCX or PDF".to_owned()
        } else if file.is_stream("PowerPoint Document") {
            "it is a PowerPoint 97-2003 presentation (PPT); save it as PPTX or PDF".to_owned()
        } else {
            format!("it is an OLE compound file, not a {READABLE}")
        });
    };
    let mut stream = Vec::new();
    let opened = file.open_stream(name).map_err(damaged)?;
    opened.take(bytes.len() as u64).read_to_end(&mut stream).map_err(damaged)?;
    read_as(request, ("an XLS workbook", "xls"), &["sheet"], || {
        sheet::xls::read(&stream, request.sheet.as_deref())
    })
}

fn read_other(bytes: &[u8], request: &Request) -> Result<String> {
    if bytes.is_empty() {
        return Err("the file is empty".to_owned());
    }
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let is_json = text.trim_start().starts_with('{');
    if is_json && (request.extension == "ipynb" || text.contains("\"nbformat\"")) {
        return read_as(request, ("a notebook", "ipynb"), &[], || notebook::read(&text));
    }
    let is_text = !text.contains('\0');
    let found = match infer::get(bytes) {
        _ if text.starts_with("version https://git-lfs") => "a Git LFS pointer",
        Some(kind) => kind.mime_type(),
        None if is_text => "plain text",
        None => "binary data of no known kind",
    };
    let advice = if is_text || infer::is_image(bytes) { "; use readFile" } else { "" };
    Err(format!("it is {found}, not a {READABLE}{advice}"))
}
