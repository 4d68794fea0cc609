//! The `documents` interface, by which a plugin hands bytes to a decoder.

use super::bindings::decoder::{Part, Request};
use super::bindings::imported::types::{Content, Media};
use crate::blocking::blocking;
use crate::capability::Context;
use crate::grants::{Access, FileError};
use crate::share::Permit;
use combined_mcp::plugin::documents::{self, Selection, Source};
use futures::future::BoxFuture;
use rustix::fs::OFlags;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use wasmtime::component::{HasSelf, Linker};

wasmtime::component::bindgen!({
    path: "../wit",
    interfaces: "import combined-mcp:plugin/documents@1.0.0;",
    imports: { default: async },
    with: { "combined-mcp:plugin/types": super::bindings::imported::types },
});

/// Readers look this far for the header of a PDF.
const PDF_HEADER_BYTES: usize = 1024;
/// Models' APIs refuse more than 5 MB of base64.
const MOST_PICTURE_BYTES: usize = 3_750_000;

/// The limit of their `Shares`. Each may take as much memory as the plugin that uses it.
pub const DECODERS_AT_ONCE: usize = 2;

#[derive(Clone, Copy)]
pub enum Format {
    Pdf,
    Office,
    Image,
}

/// Runs decoders within the limits of a plugin's call. It is a trait because a decoder is an
/// instance itself, and so is built on this module.
pub trait Decoders: Send + Sync {
    /// Waits until a decoder may run. The bytes of a file are best read only then.
    fn slot<'a>(&self, context: &'a Context) -> BoxFuture<'a, Permit>;

    fn run<'a>(
        self: Arc<Self>,
        context: &'a Context,
        format: Format,
        bytes: &'a [u8],
        request: &'a Request,
    ) -> BoxFuture<'a, anyhow::Result<Vec<Part>>>;
}

pub struct DocumentsCapability {
    pub context: Arc<Context>,
    pub decoders: Arc<dyn Decoders>,
}

impl DocumentsCapability {
    pub fn link<T: Send>(
        linker: &mut Linker<T>,
        state: fn(&mut T) -> &mut Self,
    ) -> wasmtime::Result<()> {
        documents::add_to_linker::<T, HasSelf<Self>>(linker, state)
    }

    async fn file(&self, path: String) -> Result<Vec<u8>, String> {
        let context = self.context.clone();
        // The rest of the memory is for what the file unpacks to.
        let most = context.memory as u64 / 2;
        blocking(move || {
            let sentence = |error: FileError| context.noted(error).to_string();
            let real = context.locate(&path, Access::Read, true).map_err(sentence)?;
            let (file, found) = context.files.open(&real, OFlags::RDONLY).map_err(sentence)?;
            if found.len() > most {
                let (size, table) = (found.len(), context.grants().grantee.table());
                return Err(format!(
                    "it has {size} bytes, over the limit of {most}. To raise that, set memory in [{table}]."
                ));
            }
            let mut bytes = Vec::with_capacity(found.len() as usize);
            file.take(most).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
            Ok(bytes)
        })
        .await
    }
}

impl documents::Host for DocumentsCapability {
    async fn read(&mut self, source: Source, selection: Selection) -> Result<Vec<Content>, String> {
        let _slot = self.decoders.slot(&self.context).await;
        let (extension, is_fetched, bytes) = match source {
            Source::File(path) => (extension(&path), false, self.file(path).await?),
            Source::Bytes(bytes) => (String::new(), true, bytes),
        };
        let Selection { pages, sheet, image } = selection;
        let most_bytes = self.context.limits.image.min(MOST_PICTURE_BYTES) as u32;
        let request =
            Request { extension, is_fetched, pages, sheet, image, most_side: u32::MAX, most_bytes };
        let format = if is_pdf(&bytes) { Format::Pdf } else { Format::Office };
        content(self.decoders.clone().run(&self.context, format, &bytes, &request).await)
    }

    async fn scale_image(
        &mut self,
        image: Vec<u8>,
        most_side: u32,
        most_bytes: u32,
    ) -> Result<Vec<Content>, String> {
        let _slot = self.decoders.slot(&self.context).await;
        let request = Request {
            extension: String::new(),
            is_fetched: false,
            pages: None,
            sheet: None,
            image: true,
            most_side,
            most_bytes,
        };
        content(self.decoders.clone().run(&self.context, Format::Image, &image, &request).await)
    }
}

fn extension(path: &str) -> String {
    Path::new(path).extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// An archive or a notebook may hold a PDF, or speak of one, that early.
fn is_pdf(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(PDF_HEADER_BYTES)];
    let is_other = start.starts_with(b"PK") || start.trim_ascii_start().starts_with(b"{");
    !is_other && memchr::memmem::find(start, b"%PDF-").is_some()
}

fn content(decoded: anyhow::Result<Vec<Part>>) -> Result<Vec<Content>, String> {
    let block = |part| match part {
        Part::Text(text) => Content::Text(text),
        Part::Picture(picture) => {
            Content::Image(Media { data: picture.data, mime_type: picture.mime_type })
        }
    };
    Ok(decoded.map_err(|error| format!("{error:#}"))?.into_iter().map(block).collect())
}
