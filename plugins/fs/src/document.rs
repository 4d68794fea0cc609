//! `readDocument`, and what the other tools know of documents.

use crate::open::{at, open};
use combined_mcp_sdk::documents::{self, Selection, Source};
use combined_mcp_sdk::{Content, Result, bail, serde_json, tool};
use std::path::Path;

pub const NOTEBOOK_NOTE: &str = "[A notebook. readDocument shows its cells and outputs.]";
const EXTENSIONS: [&str; 14] = [
    "pdf", "docx", "docm", "dotx", "odt", "ott", "pptx", "pptm", "odp", "xlsx", "xlsm", "xltx",
    "xls", "ods",
];

/// Read a PDF, DOCX, XLSX, XLS, PPTX, OpenDocument file or notebook as Markdown.
#[tool(read_only, paths(read(path)))]
pub fn read_document(
    path: String,
    /// Of a PDF or slides, such as 1-3,7
    pages: Option<String>,
    /// Name or number
    sheet: Option<String>,
    /// Show PDF pages as pictures
    image: bool,
) -> Result<Vec<Content>> {
    // A missing file is thus worded as by readFile.
    let (file, _) = open(&path, 0)?;
    documents::read(&Source::File(file.path), &Selection { pages, sheet, image }).map_err(at(&path))
}

fn has_extension(path: &str, wanted: &str) -> bool {
    Path::new(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// For a binary file, by its name or by the type that its first bytes gave.
pub fn is_document(path: &str, media_type: &str) -> bool {
    let types = ["/pdf", "officedocument", "opendocument", "ms-excel"];
    types.iter().any(|part| media_type.contains(part))
        || EXTENSIONS.iter().any(|extension| has_extension(path, extension))
}

pub fn is_notebook(path: &str) -> bool {
    has_extension(path, "ipynb")
}

pub fn check_notebook(path: &str, edited: &[u8]) -> Result<()> {
    if let Err(error) = serde_json::from_slice::<serde_json::Value>(edited) {
        bail!(
            "the notebook would not be valid JSON: {error}. Its lines are JSON strings, in which \
             quotes, backslashes and line breaks are escaped.\n{path} is unchanged."
        );
    }
    Ok(())
}
