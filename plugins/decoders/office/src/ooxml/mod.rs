//! Office Open XML: what DOCX, PPTX and XLSX have in common.

pub mod docx;
mod graphics;
mod math;
pub mod pptx;
mod relationships;

pub use relationships::Relationships;

use crate::package::Package;
use combined_mcp_decoder::Result;

pub fn main_part(package: &Package) -> Result<Option<String>> {
    Ok(Relationships::of(package, "")?.first("officeDocument").map(str::to_owned))
}
