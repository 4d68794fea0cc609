//! The components that parse documents and images. Each use gets an instance with no grants at all,
//! so whatever a file does to its parser, it can reach neither other files nor the network.

use super::Code;
use super::code::Compiled;
use super::engine::PluginHost;
use super::instance::{cause, instantiate};
use super::setup::Setup;
use crate::call::{Call, Notice};
use crate::config::Layers;
use crate::grants::Grants;
use crate::share::Shares;
use anyhow::{Result, anyhow};
use std::sync::Arc;
use std::time::{Duration, Instant};

wasmtime::component::bindgen!({ path: "../plugins/decoders/decoder.wit", exports: { default: async } });

/// The limit of their `Shares`. Each may take as much memory as the plugin that uses it.
pub const DECODERS_AT_ONCE: usize = 2;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

macro_rules! embed {
    ($name:literal) => {
        Arc::new(Code::embedded(
            include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")),
            include_str!(concat!(env!("OUT_DIR"), "/", $name, ".sha256")),
        ))
    };
}

/// They are separate so that each first use compiles only what it needs.
pub struct Decoders {
    pub pdf: Arc<Code>,
    pub office: Arc<Code>,
    pub image: Arc<Code>,
    slots: Arc<Shares>,
}

impl Default for Decoders {
    fn default() -> Self {
        Self {
            pdf: embed!("pdf"),
            office: embed!("office"),
            image: embed!("image"),
            slots: Shares::new(DECODERS_AT_ONCE),
        }
    }
}

/// One call of a plugin, which runs decoders within its own limits.
pub struct Decoding {
    pub host: Arc<PluginHost>,
    pub setup: Arc<Setup>,
    pub call: Arc<Call>,
}

impl Decoding {
    /// Waits until a decoder may run. The bytes of a file are best read only then.
    pub async fn slot(&self) -> crate::share::Permit {
        let (caller, lane) = (&self.call.client.caller.id, self.call.lane());
        self.off_the_clock(self.host.decoders.slots.acquire(caller, &lane)).await
    }

    pub async fn run(
        &self,
        code: &Arc<Code>,
        bytes: &[u8],
        request: &Request,
    ) -> Result<Vec<Part>> {
        let compiled = self.off_the_clock(self.compiled(code)).await?;
        // The name is only for the message about the memory limit.
        let mut grants = Grants::default();
        grants.grantee = self.setup.grants.grantee.clone();
        let setup = Setup::new(Arc::new(grants), &Layers::default(), &self.host.services);
        let setup = Arc::new(Setup { memory: self.setup.memory, ..setup });
        let (mut store, instance) =
            instantiate(&compiled, &self.host, setup, Call::internal()).await?;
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

    async fn compiled(&self, code: &Arc<Code>) -> Result<Arc<Compiled>> {
        let (started, mut compiling) = (Instant::now(), std::pin::pin!(code.compiled(&self.host)));
        loop {
            if let Ok(compiled) = tokio::time::timeout(PROGRESS_INTERVAL, &mut compiling).await {
                return compiled;
            }
            let message =
                Some("Compiling the reader for this kind of file, which is done once".to_owned());
            let done = started.elapsed().as_secs_f64();
            self.call.client.tell(Notice::Progress { done, total: None, message }).await;
        }
    }

    /// The plugin's time limit does not run while it waits for the server.
    async fn off_the_clock<T>(&self, waiting: impl Future<Output = T>) -> T {
        let started = Instant::now();
        let earlier =
            std::mem::replace(&mut *self.call.extra_time.lock(), super::compile::MOST_COMPILE_TIME);
        let result = waiting.await;
        *self.call.extra_time.lock() = earlier + started.elapsed();
        result
    }
}
