//! Reads a PDF as text, or draws its pages.

mod render;
mod text;

use combined_mcp_decoder::{Guest, Part, Request, Result, export_decoder, select_pages};
use hayro_interpret::hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use memchr::memmem;

struct Decoder;
export_decoder!(Decoder);

impl Guest for Decoder {
    fn decode(bytes: Vec<u8>, request: Request) -> Result<Vec<Part>> {
        request.check_arguments("a PDF", &["pages", "image"])?;
        let pdf = open(bytes)?;
        let count = pdf.pages().len();
        if request.image {
            let chosen = select_pages(request.pages.as_deref().or(Some("1")), count, "page")?;
            return render::pictures(&pdf, &chosen, &request);
        }
        let chosen = select_pages(request.pages.as_deref(), count, "page")?;
        let mut text = request.note_on_name("a PDF", "pdf");
        text::write_pages(&mut text, &pdf, &chosen, request.is_fetched);
        Ok(vec![Part::Text(text)])
    }
}

fn open(bytes: Vec<u8>) -> Result<Pdf> {
    // The parser would make what it can of a part, and pages would be missing without a word.
    if is_cut_off(&bytes) {
        return Err(format!("the PDF is truncated: its {} bytes lack their end", bytes.len()));
    }
    match Pdf::new(bytes) {
        Ok(pdf) if pdf.pages().is_empty() => Err("the PDF has no pages".to_owned()),
        Ok(pdf) => Ok(pdf),
        Err(LoadPdfError::Decryption(DecryptionError::PasswordProtected)) => {
            Err("the PDF is encrypted and needs a password; save a copy without one".to_owned())
        }
        Err(LoadPdfError::Decryption(error)) => Err(format!("the PDF is encrypted: {error}")),
        Err(LoadPdfError::Invalid) => Err("the PDF is damaged: no pages can be found".to_owned()),
    }
}

/// A PDF that was updated, or laid out for the web, has earlier ends too. Objects follow those.
fn is_cut_off(bytes: &[u8]) -> bool {
    match memmem::rfind(bytes, b"startxref").max(memmem::rfind(bytes, b"%%EOF")) {
        Some(end) => memmem::find(&bytes[end..], b" 0 obj").is_some(),
        None => true,
    }
}
