//! The life of one instance: made, used for one call, thrown away.

use super::clock::TICK;
use super::code::Compiled;
use super::drive::Driver;
use super::engine::PluginHost;
use super::setup::Setup;
use super::state::InstanceState;
use crate::call::Call;
use crate::family::Stop;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use tokio::sync::OwnedSemaphorePermit;
use wasmtime::Store;
use wasmtime::component::Instance;

/// How often a call past its time limit is checked for extra time.
const OVERTIME_STEP: Duration = Duration::from_millis(100);

/// Runs one plugin's calls.
pub struct Instances {
    pub setup: Arc<Setup>,
    pub host: Arc<PluginHost>,
    spare: Mutex<Option<Spare>>,
    /// File access may block for long there, which an async worker must not.
    pub has_remote_folder: LazyLock<bool, Box<dyn FnOnce() -> bool + Send>>,
}

/// An instance that has served no call yet.
struct Spare {
    store: Store<InstanceState>,
    instance: Instance,
    _permit: OwnedSemaphorePermit,
}

impl Instances {
    pub fn new(setup: Setup, host: Arc<PluginHost>) -> Arc<Self> {
        let grants = setup.grants.clone();
        let is_remote =
            move || grants.folders.iter().any(|folder| crate::platform::is_remote(&folder.path));
        Arc::new(Self {
            setup: Arc::new(setup),
            host,
            spare: Mutex::new(None),
            has_remote_folder: LazyLock::new(Box::new(is_remote)),
        })
    }

    pub async fn run<T, Work>(
        self: &Arc<Self>,
        compiled: Arc<Compiled>,
        call: &Arc<Call>,
        work: Work,
    ) -> Result<T, Stop>
    where
        T: Send + 'static,
        Work: for<'a> FnOnce(
            &'a Compiled,
            &'a mut Store<InstanceState>,
            Instance,
        ) -> BoxFuture<'a, wasmtime::Result<T>>,
        Work: Send + 'static,
    {
        let clock = &self.host.runtime()?.clock;
        let slot = self.host.slots.acquire(&call.client.caller.id, &call.lane()).await;
        let lane = slot.common_to_lane();
        let _reserved = lane.reserve_reply(call.reply_bytes).await;
        let driver = Driver::wait_to_start(lane, call, *self.has_remote_folder).await;
        let _ticking = clock.keep_ticking();
        let (instances, extra_time, call) = (self.clone(), &call.extra_time, call.clone());
        let task = Box::pin(async move {
            // A cancelled guest keeps its instance for up to a tick, and its slot for as long.
            let _slot = slot;
            let spare = instances.spare.lock().take();
            let (mut store, instance, can_be_spare) = match spare {
                Some(Spare { mut store, instance, .. }) => {
                    store.data_mut().assign(call);
                    store.set_epoch_deadline(1);
                    (store, instance, true)
                }
                None => {
                    let started = Instant::now();
                    let (store, instance) = instances.instantiate(&compiled, call).await?;
                    let can_be_spare =
                        !store.data().has_called_host && started.elapsed() < 4 * TICK;
                    (store, instance, can_be_spare)
                }
            };
            let result = work(&compiled, &mut store, instance)
                .await
                .map_err(|trap| Stop::Crashed(cause(&trap, store.data())));
            if tracing::enabled!(tracing::Level::DEBUG) && !store.data().printed.text().is_empty() {
                tracing::debug!(
                    "{} printed {:?}",
                    instances.setup.grants.grantee.family,
                    store.data().printed.text()
                );
            }
            // Locks are released before the reply goes out; the rest can wait until after it.
            store.data_mut().release();
            instances.retire(store, compiled, can_be_spare);
            result
        });
        let limit = self.setup.timeout;
        let (started, mut wait) = (Instant::now(), limit);
        let mut running = std::pin::pin!(driver.drive(task));
        loop {
            if let Ok(result) = tokio::time::timeout(wait, &mut running).await {
                return result;
            }
            if started.elapsed() >= limit + *extra_time.lock() {
                return Err(Stop::TimedOut { table: self.setup.grants.grantee.table(), limit });
            }
            wait = OVERTIME_STEP;
        }
    }

    async fn instantiate(
        &self,
        compiled: &Compiled,
        call: Arc<Call>,
    ) -> Result<(Store<InstanceState>, Instance), Stop> {
        instantiate(compiled, &self.host, self.setup.clone(), call).await
    }

    /// Clears a used instance away and makes the next, after the reply. Both take room in the
    /// pool that no call accounts for, so without a permit the instance is dropped here.
    fn retire(
        self: Arc<Self>,
        store: Store<InstanceState>,
        compiled: Arc<Compiled>,
        can_be_spare: bool,
    ) {
        let permit = self
            .host
            .runtime()
            .ok()
            .and_then(|runtime| runtime.spares.clone().try_acquire_owned().ok());
        let Some(permit) = permit else { return };
        tokio::spawn(async move {
            tokio::task::yield_now().await;
            drop(store);
            let is_wanted = can_be_spare && self.spare.lock().is_none();
            if is_wanted
                && let Ok((store, instance)) = self.instantiate(&compiled, Call::internal()).await
            {
                *self.spare.lock() = Some(Spare { store, instance, _permit: permit });
            }
        });
    }
}

pub async fn instantiate(
    compiled: &Compiled,
    host: &Arc<PluginHost>,
    setup: Arc<Setup>,
    call: Arc<Call>,
) -> Result<(Store<InstanceState>, Instance), Stop> {
    let mut store =
        Store::new(compiled.pre.engine(), InstanceState::new(host.clone(), setup, call));
    store.limiter(|state| state);
    store.epoch_deadline_async_yield_and_update(1);
    store.set_epoch_deadline(1);
    match compiled.pre.instantiate_async(&mut store).await {
        Ok(instance) => Ok((store, instance)),
        Err(trap) => Err(Stop::Crashed(cause(&trap, store.data()))),
    }
}

pub fn cause(trap: &wasmtime::Error, state: &InstanceState) -> String {
    let cause = trap.root_cause().to_string();
    match state.printed.text().as_str() {
        "" => cause,
        printed => format!("{cause}\nIt printed:\n{printed}"),
    }
}
