//! One component's bytes: its digest, what it offers, and its compiled form once that is needed.

use super::bindings::exported::{completion, prompts, resources, tools};
use super::compile;
use super::engine::PluginHost;
use super::foreign;
use super::state::InstanceState;
use crate::family::Manifest;
use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::sync::OnceCell;
use wasmtime::component::InstancePre;
use wasmtime::wasmparser::{Chunk, Parser, Payload};

pub const MOST_PLUGIN_BYTES: u64 = 512 << 20;
const MANIFEST_SECTION: &str = "combined-mcp:manifest";
const OUR_PACKAGE: &str = "combined-mcp:plugin/";

enum Source {
    BuiltIn(&'static [u8]),
    File(PathBuf),
}

/// All that is needed to list a plugin, so that a warm start loads no code.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Description {
    pub digest: String,
    pub manifest: Manifest,
    pub has_resources: bool,
    /// Set if the component has never heard of our WIT.
    pub functions: Option<Vec<foreign::Function>>,
}

pub struct Code {
    source: Source,
    pub description: Description,
    compiled: OnceCell<Arc<Compiled>>,
}

pub struct Compiled {
    pub pre: InstancePre<InstanceState>,
    pub tools: Option<tools::GuestIndices>,
    pub prompts: Option<prompts::GuestIndices>,
    pub resources: Option<resources::GuestIndices>,
    pub completion: Option<completion::GuestIndices>,
}

impl Code {
    /// Reads the manifest that the SDK left in the bytes.
    pub fn built_in(wasm: &'static [u8], digest: &str) -> Result<Self> {
        let manifest = custom_section(wasm, MANIFEST_SECTION).context("it has no manifest")?;
        let manifest = serde_json::from_slice(manifest)?;
        let mut code = Self::embedded(wasm, digest);
        code.description.manifest = manifest;
        Ok(code)
    }

    /// It offers nothing, and its bytes are not touched until it is compiled.
    pub(super) fn embedded(wasm: &'static [u8], digest: &str) -> Self {
        let description = Description { digest: digest.to_owned(), ..Description::default() };
        Self { source: Source::BuiltIn(wasm), description, compiled: OnceCell::new() }
    }

    pub(super) fn in_file(
        path: &Path,
        description: Description,
        compiled: Option<Arc<Compiled>>,
    ) -> Self {
        Self {
            source: Source::File(path.to_owned()),
            description,
            compiled: OnceCell::new_with(compiled),
        }
    }

    pub fn check_pin(&self, pin: Option<&str>) -> Result<()> {
        check_pin(&self.description.digest, pin)
    }

    pub async fn compiled(self: &Arc<Self>, host: &Arc<PluginHost>) -> Result<Arc<Compiled>> {
        if let Some(compiled) = self.compiled.get() {
            return Ok(compiled.clone());
        }
        // In a task of its own, so that a cancelled call does not throw the work away.
        let (code, host) = (self.clone(), host.clone());
        let load = async move {
            let load = async || {
                Compiled::load(&host, &code.description.digest, async || code.bytes().await).await
            };
            code.compiled.get_or_try_init(async || load().await.map(Arc::new)).await.cloned()
        };
        tokio::spawn(load).await?
    }

    pub async fn imports(self: &Arc<Self>, host: &Arc<PluginHost>) -> Result<Vec<String>> {
        let pre = &self.compiled(host).await?.pre;
        Ok(pre
            .component()
            .component_type()
            .imports(pre.engine())
            .map(|(name, _)| name.to_owned())
            .collect())
    }

    async fn bytes(&self) -> Result<Bytes> {
        match &self.source {
            Source::BuiltIn(wasm) => Ok(Bytes::from_static(wasm)),
            Source::File(path) => match read(path).await? {
                (wasm, digest) if digest == self.description.digest => Ok(wasm),
                _ => bail!("{} has changed since it was loaded", path.display()),
            },
        }
    }
}

impl Compiled {
    pub async fn load(
        host: &PluginHost,
        digest: &str,
        wasm: impl AsyncFnOnce() -> Result<Bytes>,
    ) -> Result<Self> {
        let runtime = host.runtime()?;
        let component =
            compile::load(runtime, host.services.locations.compiled(), digest, wasm).await?;
        let pre = runtime.linker.instantiate_pre(&component);
        let pre =
            pre.map_err(|error| anyhow!("it needs an import that this server lacks: {error:#}"))?;
        let ty = component.component_type();
        let exports = |interface: &str| {
            let wanted = format!("{OUR_PACKAGE}{interface}@");
            ty.exports(&runtime.engine).any(|(name, _)| name.starts_with(&wanted))
        };
        Ok(Self {
            tools: exports("tools").then(|| tools::GuestIndices::new(&pre)).transpose()?,
            prompts: exports("prompts").then(|| prompts::GuestIndices::new(&pre)).transpose()?,
            resources: exports("resources")
                .then(|| resources::GuestIndices::new(&pre))
                .transpose()?,
            completion: exports("completion")
                .then(|| completion::GuestIndices::new(&pre))
                .transpose()?,
            pre,
        })
    }
}

/// Gives the bytes and their digest.
pub async fn read(path: &Path) -> Result<(Bytes, String)> {
    let path = path.to_owned();
    let read = move || {
        let found = path.metadata()?;
        if !found.is_file() || found.len() > MOST_PLUGIN_BYTES {
            bail!("it is not a regular file of at most {MOST_PLUGIN_BYTES} bytes");
        }
        let wasm = std::fs::read(&path)?;
        let digest = hex::encode(Sha256::digest(&wasm));
        Ok((wasm.into(), digest))
    };
    tokio::task::spawn_blocking(read).await?
}

pub fn check_pin(digest: &str, pin: Option<&str>) -> Result<()> {
    match pin.map(|pin| pin.trim_start_matches("sha256:")) {
        Some(pin) if !pin.eq_ignore_ascii_case(digest) => {
            bail!("its sha256 is {digest}, not the pinned {pin}")
        }
        _ => Ok(()),
    }
}

pub fn custom_section<'a>(mut wasm: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut parsers = vec![Parser::new(0)];
    loop {
        let parser = parsers.last_mut()?;
        let Ok(Chunk::Parsed { consumed, payload }) = parser.parse(wasm, true) else { return None };
        wasm = &wasm[consumed..];
        match payload {
            Payload::CustomSection(section) if section.name() == name => {
                return Some(section.data());
            }
            // Stepping through the functions would take a fifth of the server's start.
            Payload::CodeSectionStart { size, .. } => {
                parser.skip_section();
                wasm = wasm.get(size as usize..)?;
            }
            Payload::ModuleSection { parser, .. } | Payload::ComponentSection { parser, .. } => {
                parsers.push(parser);
            }
            Payload::End(_) => drop(parsers.pop()),
            _ => {}
        }
    }
}
