//! The components that parse documents and images. Each use gets an instance with no grants at all,
//! so whatever a file does to its parser, it can reach neither other files nor the network.

use super::bindings::decoder::{Decoder, Part, Request};
use super::code::{Code, Compiled};
use super::compile::MOST_COMPILE_TIME;
use super::documents::{DECODERS_AT_ONCE, Decoders, Format};
use super::engine::PluginHost;
use super::instance::{cause, instantiate};
use super::setup::Setup;
use crate::call::{Call, Notice};
use crate::capability::Context;
use crate::config::Layers;
use crate::grants::Grants;
use crate::share::{Permit, Shares};
use anyhow::{Result, anyhow};
use futures::future::BoxFuture;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

macro_rules! embed {
    ($name:literal) => {
        LazyLock::new(|| {
            Arc::new(Code::embedded(
                include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")),
                include_str!(concat!(env!("OUT_DIR"), "/", $name, ".sha256")),
            ))
        })
    };
}

// They are separate so that each first use compiles only what it needs.
static PDF: LazyLock<Arc<Code>> = embed!("pdf");
static OFFICE: LazyLock<Arc<Code>> = embed!("office");
static IMAGE: LazyLock<Arc<Code>> = embed!("image");
static SLOTS: LazyLock<Arc<Shares>> = LazyLock::new(|| Shares::new(DECODERS_AT_ONCE));

impl Decoders for PluginHost {
    fn slot<'a>(&self, context: &'a Context) -> BoxFuture<'a, Permit> {
        let call = &context.call;
        Box::pin(async move {
            off_the_clock(call, SLOTS.acquire(&call.client.caller.id, &call.lane())).await
        })
    }

    fn run<'a>(
        self: Arc<Self>,
        context: &'a Context,
        format: Format,
        bytes: &'a [u8],
        request: &'a Request,
    ) -> BoxFuture<'a, Result<Vec<Part>>> {
        let code = match format {
            Format::Pdf => &PDF,
            Format::Office => &OFFICE,
            Format::Image => &IMAGE,
        };
        Box::pin(async move { decode(&self, context, code, bytes, request).await })
    }
}

async fn decode(
    host: &Arc<PluginHost>,
    context: &Context,
    code: &Arc<Code>,
    bytes: &[u8],
    request: &Request,
) -> Result<Vec<Part>> {
    let compiled = off_the_clock(&context.call, compiled(host, code, &context.call)).await?;
    // The name is only for the message about the memory limit.
    let mut grants = Grants::default();
    grants.grantee = context.grants().grantee.clone();
    let setup = Setup::new(Arc::new(grants), &Layers::default(), &host.services);
    let setup = Arc::new(Setup { memory: context.memory, ..setup });
    let (mut store, instance) = instantiate(&compiled, host, setup, Call::internal()).await?;
    match Decoder::new(&mut store, &instance)?.call_decode(&mut store, bytes, request).await {
        Ok(decoded) => decoded.map_err(|reason| anyhow!(reason)),
        // This is how a decoder gives up from deep inside a library.
        Err(trap) if trap.is::<wasmtime_wasi::I32Exit>() => {
            Err(anyhow!(store.data().printed.text()))
        }
        Err(trap) => Err(anyhow!(
            "it cannot be read, and may be damaged or too large: {}",
            cause(&trap, store.data())
        )),
    }
}

async fn compiled(host: &Arc<PluginHost>, code: &Arc<Code>, call: &Call) -> Result<Arc<Compiled>> {
    let (started, mut compiling) = (Instant::now(), std::pin::pin!(code.compiled(host)));
    loop {
        if let Ok(compiled) = tokio::time::timeout(PROGRESS_INTERVAL, &mut compiling).await {
            return compiled;
        }
        let message =
            Some("Compiling the reader for this kind of file, which is done once".to_owned());
        let done = started.elapsed().as_secs_f64();
        call.client.tell(Notice::Progress { done, total: None, message }).await;
    }
}

/// The plugin's time limit does not run while it waits for the server.
async fn off_the_clock<T>(call: &Call, waiting: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let earlier = std::mem::replace(&mut *call.extra_time.lock(), MOST_COMPILE_TIME);
    let result = waiting.await;
    *call.extra_time.lock() = earlier + started.elapsed();
    result
}
