//! Learning what a plugin's file offers.

use super::cache::CacheFile;
use super::code::{Code, Compiled, Description, check_pin, custom_section, read};
use super::engine::PluginHost;
use super::instance::Instances;
use super::setup::Setup;
use super::{foreign, plugin};
use crate::config::Layers;
use crate::family::{Manifest, Stop};
use crate::paths::Stamp;
use anyhow::{Result, bail};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use wasmtime::wasmparser::Parser;

const DESCRIBE_TIME: Duration = Duration::from_secs(10);

impl Code {
    /// Compiles the file and asks it what it offers, unless that is cached. A file that is not the
    /// pinned one is refused before any of it runs.
    pub async fn from_file(path: &Path, pin: Option<&str>, host: &Arc<PluginHost>) -> Result<Self> {
        let key = (path, Stamp::of(path), env!("CARGO_PKG_VERSION"));
        let record = CacheFile::new(&host.services.locations.compiled(), key, "plugin.json");
        let known = record.as_ref().and_then(|record| serde_json::from_slice(&record.read()?).ok());
        if let Some(description) = known {
            let code = Self::in_file(path, description, None);
            code.check_pin(pin)?;
            return Ok(code);
        }

        let (wasm, digest) = read(path).await?;
        check_pin(&digest, pin)?;
        check_is_component(&wasm)?;
        let compiled = Arc::new(Compiled::load(host, &digest, async || Ok(wasm.clone())).await?);
        let (manifest, functions) = if compiled.tools.is_some() {
            (describe_without_grants(&compiled, host).await?, None)
        } else {
            let (manifest, functions) =
                foreign::describe(compiled.pre.component(), custom_section(&wasm, "package-docs"))?;
            (manifest, Some(functions))
        };
        let has_resources = compiled.resources.is_some();
        let description = Description { digest, manifest, has_resources, functions };
        if let Some(record) = record {
            record.save(&serde_json::to_vec(&description)?);
        }
        Ok(Self::in_file(path, description, Some(compiled)))
    }
}

/// So the answer depends on the bytes alone, and can be cached.
async fn describe_without_grants(
    compiled: &Arc<Compiled>,
    host: &Arc<PluginHost>,
) -> Result<Manifest, Stop> {
    let setup = Setup::new(Arc::default(), &Layers::default(), &host.services);
    let instances = Instances::new(Setup { timeout: DESCRIBE_TIME, ..setup }, host.clone());
    plugin::describe(&instances, compiled.clone()).await
}

fn check_is_component(wasm: &[u8]) -> Result<()> {
    if Parser::is_core_wasm(wasm) {
        bail!("it is a core module, not a component; build it for wasm32-wasip2");
    }
    if !Parser::is_component(wasm) {
        bail!("it is not a WebAssembly file");
    }
    Ok(())
}
