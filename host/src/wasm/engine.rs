//! The wasmtime engine, and what all plugins share of it.

use super::clock::Clock;
use super::documents::DECODERS_AT_ONCE;
use super::drive::LaneResources;
use super::setup::Services;
use super::state::{InstanceState, MOST_TABLE_ELEMENTS};
use crate::config::Config as ServerConfig;
use crate::share::{LIMITS_IN_ALL, Shares};
use std::sync::{Arc, OnceLock};
use tokio::sync::Semaphore;
use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

/// Instances made ready ahead of a call, for all plugins together.
const SPARES: usize = 16;

/// What all plugins share.
pub struct PluginHost {
    pub services: Arc<Services>,
    /// One for each instance that serves a call.
    pub(super) slots: Arc<Shares<LaneResources>>,
    runtime: OnceLock<Result<Runtime, String>>,
}

impl PluginHost {
    pub fn new(config: &ServerConfig) -> Arc<Self> {
        let slots = Shares::new(config.limits().calls);
        Arc::new(Self { services: Services::new(config), slots, runtime: OnceLock::new() })
    }

    /// It starts when it is first needed.
    pub(super) fn runtime(&self) -> anyhow::Result<&Runtime> {
        let calls = self.services.limits.calls;
        let started =
            self.runtime.get_or_init(|| Runtime::new(calls).map_err(|error| format!("{error:#}")));
        started.as_ref().map_err(|error| anyhow::anyhow!("cannot start wasmtime: {error}"))
    }
}

pub struct Runtime {
    pub engine: Engine,
    pub linker: Linker<InstanceState>,
    pub is_pooled: bool,
    pub spares: Arc<Semaphore>,
    pub clock: Arc<Clock>,
}

impl Runtime {
    pub fn new(calls: usize) -> wasmtime::Result<Self> {
        // The pool reserves about two terabytes of address space, which a limit may forbid.
        let instances = calls
            .saturating_add(DECODERS_AT_ONCE)
            .saturating_mul(LIMITS_IN_ALL)
            .saturating_add(SPARES);
        let pooled = Engine::new(config(true).allocation_strategy(pool(instances)));
        let is_pooled = pooled.is_ok();
        let engine = pooled.or_else(|_| Engine::new(&config(false)))?;
        let mut linker = Linker::new(&engine);
        InstanceState::link(&mut linker)?;
        let clock = Clock::start(engine.clone())?;
        Ok(Self { engine, linker, is_pooled, spares: Arc::new(Semaphore::new(SPARES)), clock })
    }
}

pub fn config(is_pooled: bool) -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).async_stack_size(3 << 20).max_wasm_stack(1 << 20);
    // Only native profilers and debuggers read these, and they slow down loading.
    config.native_unwind_info(false).generate_address_map(false);
    if !is_pooled {
        config
            .memory_reservation(0)
            .memory_guard_size(1 << 16)
            .memory_reservation_for_growth(1 << 20);
    }
    config
}

fn pool(instances: usize) -> PoolingAllocationConfig {
    let instances = u32::try_from(instances).unwrap_or(u32::MAX);
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances)
        .total_stacks(instances)
        .total_core_instances(instances.saturating_mul(64))
        .total_memories(instances.saturating_mul(2))
        .total_tables(instances.saturating_mul(8))
        .max_memories_per_module(8)
        .max_tables_per_module(8)
        .max_component_instance_size(16 << 20)
        .max_core_instance_size(16 << 20)
        .table_elements(MOST_TABLE_ELEMENTS)
        .max_unused_warm_slots(12)
        // Clearing the few pages that a call dirtied beats faulting them in again.
        .linear_memory_keep_resident(2 << 20)
        .table_keep_resident(1 << 16)
        .pagemap_scan(Enabled::Auto);
    pool
}
