//! The `reading` interface: a file and its first bytes in one step, and text that goes from a file
//! to the reply without passing through the plugin.

use super::Context;
use crate::grants::{Access, FileError, cause};
use crate::paths::read_more;
use combined_mcp::plugin::reading::{self, Failure, Opened, Quotation};
use rustix::fs::OFlags;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};

wasmtime::component::bindgen!({
    path: "../wit",
    interfaces: "import combined-mcp:plugin/reading@1.0.0;",
    imports: { "combined-mcp:plugin/reading.[method]file.quote": async },
    with: { "combined-mcp:plugin/reading.file": OpenFile },
});

/// Reading is done on the async worker, which other calls get back after this much.
const STEP_BYTES: usize = 1 << 20;
const MOST_FILES: usize = 1024;

pub struct OpenFile {
    file: File,
    /// When it was opened.
    size: u64,
}

pub struct ReadingCapability {
    context: Arc<Context>,
    table: ResourceTable,
    /// The quoted texts, by the blocks that stand for them.
    quoted: HashMap<String, String>,
    quoted_bytes: usize,
}

impl ReadingCapability {
    pub fn link<T: Send>(
        linker: &mut Linker<T>,
        state: fn(&mut T) -> &mut Self,
    ) -> wasmtime::Result<()> {
        reading::add_to_linker::<T, HasSelf<Self>>(linker, state)
    }

    pub fn new(context: Arc<Context>) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(MOST_FILES);
        Self { context, table, quoted: HashMap::new(), quoted_bytes: 0 }
    }

    /// The text that a block of the reply stands for, if it is a quotation.
    pub fn take_quoted(&mut self, block: &str) -> Option<String> {
        self.quoted.remove(block)
    }

    fn failure(&self, error: FileError) -> Failure {
        match self.context.noted(error) {
            FileError::Denied(denial) => Failure::Refused(denial.to_string()),
            FileError::Io(_, error) if error.kind() == ErrorKind::NotFound => Failure::Missing,
            FileError::Io(_, error) => Failure::Unreadable(cause(&error)),
        }
    }

    fn file(&self, handle: &Resource<OpenFile>) -> Result<&OpenFile, String> {
        self.table.get(handle).map_err(|error| error.to_string())
    }
}

impl OpenFile {
    fn read(&self, offset: u64, most: u32) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        read_more(&self.file, self.size, offset, STEP_BYTES.min(most as usize), &mut bytes)?;
        Ok(bytes)
    }

    /// None if there are more than `most` bytes.
    async fn read_to_end(&self, offset: u64, most: usize) -> io::Result<Option<Vec<u8>>> {
        let expected = self.size.saturating_sub(offset);
        if expected > most as u64 {
            return Ok(None);
        }
        let mut bytes = Vec::with_capacity(expected as usize + 1);
        loop {
            let from = offset.saturating_add(bytes.len() as u64);
            let count = read_more(&self.file, self.size, from, STEP_BYTES, &mut bytes)?;
            if bytes.len() > most {
                return Ok(None);
            }
            if count < STEP_BYTES {
                return Ok(Some(bytes));
            }
            tokio::task::yield_now().await;
        }
    }
}

impl reading::Host for ReadingCapability {
    fn open(&mut self, path: String, start_bytes: u32) -> Result<Opened, Failure> {
        let real = self.context.find(&path, Access::Read, true).map_err(Failure::Refused)?;
        let opened = self.context.files.open(&real, OFlags::RDONLY);
        let (file, found) = opened.map_err(|error| self.failure(error))?;
        if found.is_dir() {
            return Err(Failure::Folder);
        }
        let size = found.len();
        let file = OpenFile { file, size };
        let start =
            file.read(0, start_bytes).map_err(|error| Failure::Unreadable(cause(&error)))?;
        let file = self.table.push(file).map_err(|error| Failure::Unreadable(error.to_string()))?;
        Ok(Opened { file, path: real.to_string_lossy().into_owned(), size, start })
    }
}

impl reading::HostFile for ReadingCapability {
    fn read(
        &mut self,
        handle: Resource<OpenFile>,
        offset: u64,
        most: u32,
    ) -> Result<Vec<u8>, String> {
        self.file(&handle)?.read(offset, most).map_err(|error| cause(&error))
    }

    async fn quote(
        &mut self,
        handle: Resource<OpenFile>,
        offset: u64,
        most: u32,
    ) -> Result<Option<Quotation>, String> {
        let room = self.context.call.reply_bytes.saturating_sub(self.quoted_bytes);
        if self.quoted.len() == MOST_FILES {
            return Ok(None);
        }
        let bytes = self.file(&handle)?.read_to_end(offset, room.min(most as usize)).await;
        let bytes = bytes.map_err(|error| cause(&error))?;
        let Some(text) = bytes.and_then(|bytes| String::from_utf8(bytes).ok()) else {
            return Ok(None);
        };
        let block = format!(r#"{{"type":"quotation","number":{}}}"#, self.quoted.len());
        let size = text.len() as u64;
        self.quoted_bytes += text.len();
        self.quoted.insert(block.clone(), text);
        Ok(Some(Quotation { block, size }))
    }

    fn drop(&mut self, handle: Resource<OpenFile>) -> wasmtime::Result<()> {
        self.table.delete(handle)?;
        Ok(())
    }
}
