//! Compiling components. A child process does it, so that the memory it takes goes back to the system.

use super::cache::{self, CacheFile};
use super::engine::{self, Runtime};
use crate::blocking::blocking;
use crate::platform::release_free_pages;
use anyhow::{Context, Result, bail};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use wasmtime::Engine;
use wasmtime::component::Component;

pub const MOST_COMPILE_TIME: Duration = Duration::from_secs(600);

/// The code is copied, not mapped: a mapped file that is damaged later would crash the server.
#[allow(unsafe_code)]
pub async fn load(
    runtime: &Runtime,
    cache_folder: PathBuf,
    digest: &str,
    wasm: impl AsyncFnOnce() -> Result<bytes::Bytes>,
) -> Result<Component> {
    let key = runtime.engine.precompile_compatibility_hash();
    let file = CacheFile::new(&cache_folder, key, &format!("{digest}.cwasm"));
    if let Some(file) = file.clone() {
        let engine = runtime.engine.clone();
        // SAFETY: only this user can write the folder, no tool can reach it, and `read` gives only
        // what was saved below.
        let cached = move || unsafe { Component::deserialize(&engine, file.read()?) }.ok();
        // The component has its own copy of the bytes that were read.
        if let Some(component) = blocking(move || cached().inspect(|_| release_free_pages())).await
        {
            return Ok(component);
        }
    }
    let compiled = compile_in_child(&wasm().await?, runtime.is_pooled).await?;
    let engine = runtime.engine.clone();
    blocking(move || {
        if let Some(file) = file {
            cache::remove_unused(&cache_folder);
            file.save(&compiled);
        }
        // SAFETY: this program's own child has just compiled these bytes.
        Ok(unsafe { Component::deserialize(&engine, &compiled) }?)
    })
    .await
}

async fn compile_in_child(wasm: &[u8], is_pooled: bool) -> Result<Vec<u8>> {
    let mut command = tokio::process::Command::from(crate::platform::own_program());
    command.arg("__compile").args(is_pooled.then_some("--pooled"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().context("cannot start the compiler")?;
    // If this fails, the child's own error says why.
    let _ = child.stdin.take().expect("it is piped").write_all(wasm).await;
    let output = tokio::time::timeout(MOST_COMPILE_TIME, child.wait_with_output()).await;
    let output = output.context("compiling took too long")??;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!(
            "it does not compile: {}",
            said.lines().next().unwrap_or("the compiler died").trim_start_matches("error: ")
        );
    }
    Ok(output.stdout)
}

/// The child's side.
pub fn compile_stdin(is_pooled: bool) -> Result<()> {
    let mut wasm = Vec::new();
    std::io::stdin().read_to_end(&mut wasm)?;
    let compiled = Engine::new(&engine::config(is_pooled))?.precompile_component(&wasm)?;
    let mut stdout = std::io::stdout();
    stdout.write_all(&compiled)?;
    Ok(stdout.flush()?)
}
