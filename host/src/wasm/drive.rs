//! Where and when a guest computes.
//!
//! A short call stays on the async worker, which saves two thread switches. One that computes for a
//! whole tick moves to a thread of its own, and from then on shares a few cores with the calls of
//! its lane. So a flood of them takes neither all the processors nor memory for each. A call that
//! waits holds no core.

use super::clock::TICK;
use crate::call::Call;
use crate::family::Stop;
use futures::FutureExt;
use futures::future::BoxFuture;
use futures::task::ArcWake;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

/// Long enough that most calls end, and give back their memory, before the next one starts.
const TIME_SLICE: Duration = Duration::from_millis(200);

const REPLY_BYTES_PER_LANE: usize = 20 << 20;

static CORES_PER_LANE: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 4));

type Task<T> = BoxFuture<'static, Result<T, Stop>>;
type Core = OwnedSemaphorePermit;

/// What the running calls of one lane share.
pub struct LaneResources {
    cores: Cores,
    /// For the replies that they may make.
    reply_bytes: Arc<Semaphore>,
}

impl Default for LaneResources {
    fn default() -> Self {
        Self {
            cores: Cores::default(),
            reply_bytes: Arc::new(Semaphore::new(REPLY_BYTES_PER_LANE)),
        }
    }
}

impl LaneResources {
    /// A reply counts as unsent only once it is made, so few large ones may be in the making.
    pub async fn reserve_reply(&self, bytes: usize) -> OwnedSemaphorePermit {
        let bytes = bytes.min(REPLY_BYTES_PER_LANE / 2) as u32;
        self.reply_bytes.clone().acquire_many_owned(bytes).await.expect("it is never closed")
    }
}

#[derive(Clone)]
pub struct Cores(Arc<Semaphore>);

impl Default for Cores {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(*CORES_PER_LANE)))
    }
}

impl Cores {
    async fn acquire(&self) -> Core {
        self.0.clone().acquire_owned().await.expect("it is never closed")
    }

    fn are_idle(&self) -> bool {
        self.0.available_permits() == *CORES_PER_LANE
    }
}

pub enum Driver {
    Worker(Cores),
    Thread(Cores, Core),
    /// On a network file system any step may block, and must not hold a core meanwhile.
    ThreadWithoutCore,
}

impl Driver {
    pub async fn wait_to_start(lane: &LaneResources, call: &Call, may_block: bool) -> Self {
        let cores = lane.cores.clone();
        call.room_for_reply().await;
        if may_block {
            return Self::ThreadWithoutCore;
        }
        if cores.are_idle() {
            return Self::Worker(cores);
        }
        // Its like are computing for long, so this one would probably hold up the worker too.
        let core = cores.acquire().await;
        call.room_for_reply().await;
        Self::Thread(cores, core)
    }

    pub async fn drive<T: Send + 'static>(self, mut task: Task<T>) -> Result<T, Stop> {
        match self {
            Self::Worker(cores) => match unless_long(&mut task).await {
                Some(result) => result,
                None => {
                    let core = cores.acquire().await;
                    on_thread(in_slices(task, cores, core).boxed()).await
                }
            },
            Self::Thread(cores, core) => on_thread(in_slices(task, cores, core).boxed()).await,
            Self::ThreadWithoutCore => on_thread(task).await,
        }
    }
}

/// None as soon as one step of the task has been long.
async fn unless_long<T>(task: &mut Task<T>) -> Option<Result<T, Stop>> {
    std::future::poll_fn(|context| {
        let started = Instant::now();
        match task.as_mut().poll(context) {
            Poll::Pending if started.elapsed() > TICK / 2 => Poll::Ready(None),
            other => other.map(Some),
        }
    })
    .await
}

async fn on_thread<T: Send + 'static>(task: Task<T>) -> Result<T, Stop> {
    let cancel = CancellationToken::new();
    let _cancels_when_dropped = cancel.clone().drop_guard();
    let runtime = tokio::runtime::Handle::current();
    let run = move || runtime.block_on(cancel.run_until_cancelled(task));
    match tokio::task::spawn_blocking(run).await {
        Ok(Some(result)) => result,
        _ => Err(Stop::Crashed("its thread ended early".to_owned())),
    }
}

#[derive(Default)]
struct Wakeup(Notify);

impl ArcWake for Wakeup {
    fn wake_by_ref(wakeup: &Arc<Self>) {
        wakeup.0.notify_one();
    }
}

/// Runs the task only while it has a core, which it gives up when it waits or its slice is over.
async fn in_slices<T>(mut task: Task<T>, cores: Cores, mut core: Core) -> Result<T, Stop> {
    let wakeup = Arc::new(Wakeup::default());
    let waker = futures::task::waker(wakeup.clone());
    let mut slice_started = Instant::now();
    loop {
        if let Poll::Ready(result) = task.as_mut().poll(&mut Context::from_waker(&waker)) {
            return result;
        }
        // A guest that has only come to the end of a tick has woken itself.
        let can_go_on = wakeup.0.notified().now_or_never().is_some();
        if can_go_on && slice_started.elapsed() < TIME_SLICE {
            // This is where a cancellation is noticed.
            tokio::task::yield_now().await;
            continue;
        }
        drop(core);
        if !can_go_on {
            wakeup.0.notified().await;
        }
        core = cores.acquire().await;
        slice_started = Instant::now();
    }
}
