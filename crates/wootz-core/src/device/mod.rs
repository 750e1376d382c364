//! Devices, with their plan caches and each thread's default queues.

mod process;
mod queue;

use std::cell::RefCell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::io::{Write, stderr};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use hashlink::LruCache;
use rustc_hash::FxBuildHasher;
use wootz_queue::{Counters, Scheduler};

pub use self::process::watch_vulkan;
pub use self::queue::{Event, Queue};
use crate::backend::{Backend, Plan};
use crate::task::Task;
use crate::{Error, ErrorKind, Result};

/// How many plans a device keeps. A model's distinct layers fit many times over.
const CACHED_PLANS: usize = 2048;

/// The most launches in one batch, from `WOOTZ_BATCH`.
static BATCH_LIMIT: LazyLock<NonZeroUsize> = LazyLock::new(|| {
    const DEFAULT: NonZeroUsize = NonZeroUsize::new(32).unwrap();
    let Some(text) = std::env::var_os("WOOTZ_BATCH").filter(|text| !text.is_empty()) else { return DEFAULT };
    text.to_str().and_then(|text| text.trim().parse().ok()).unwrap_or_else(|| {
        // Unlike `eprintln!`, this cannot panic.
        let _ = writeln!(
            stderr(),
            "wootz: WOOTZ_BATCH is {text:?}, not a positive whole number; using {DEFAULT}"
        );
        DEFAULT
    })
});

thread_local! {
    static DEFAULT_QUEUES: RefCell<Vec<Queue>> = const { RefCell::new(Vec::new()) };
}

/// The back ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's cores.
    Cpu,
    /// An NVIDIA GPU, through CUDA.
    Cuda,
    /// A GPU through Metal, Vulkan or DX12.
    Wgpu,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Wgpu => "wgpu",
        })
    }
}

/// A handle on something that holds arrays and runs work. It prints as `cpu`, `cuda:0` or `wgpu:1`.
///
/// A device that has been opened stays open until the process ends.
#[derive(Clone)]
pub struct Device(pub(crate) &'static Shared);

pub(crate) struct Shared {
    kind: DeviceKind,
    pub index: usize,
    name: String,
    pub backend: Arc<dyn Backend>,
    pub scheduler: Arc<Scheduler>,
    plans: Mutex<LruCache<Task, Arc<dyn Plan>, FxBuildHasher>>,
    transfers: OnceLock<Queue>,
    returns: OnceLock<Queue>,
}

impl Shared {
    pub fn plans(&self) -> MutexGuard<'_, LruCache<Task, Arc<dyn Plan>, FxBuildHasher>> {
        self.plans.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Device {
    pub(crate) fn open(kind: DeviceKind, index: usize, name: String, backend: Arc<dyn Backend>) -> Self {
        let scheduler = Scheduler::new(backend.clone(), *BATCH_LIMIT);
        backend.attach(&scheduler);
        let plans = Mutex::new(LruCache::with_hasher(CACHED_PLANS, FxBuildHasher));
        let (transfers, returns) = Default::default();
        let shared = Shared { kind, index, name, backend, scheduler, plans, transfers, returns };
        let shared: &'static Shared = Box::leak(Box::new(shared));
        process::watch(shared);
        Self(shared)
    }

    /// Its back end.
    pub fn kind(&self) -> DeviceKind {
        self.0.kind
    }

    /// What the hardware calls itself, such as `NVIDIA H100 80GB HBM3`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The calling thread's default queue on this device, which [`Array::assign`](crate::Array::assign) and
    /// [`Operation::run`](crate::Operation::run) use.
    ///
    /// # Errors
    /// The device is lost.
    pub fn default_queue(&self) -> Result<Queue> {
        if let Some(queue) = self.existing_default_queue() {
            return Ok(queue);
        }
        let queue = Queue::new(self)?;
        // While the thread is ending there is nowhere to keep it, and it serves this one call.
        let _ = DEFAULT_QUEUES.try_with(|queues| queues.borrow_mut().push(queue.clone()));
        Ok(queue)
    }

    /// Waits for all work launched on this device so far, by any thread and on any queue.
    ///
    /// # Errors
    /// The oldest failure that has not been raised yet. Call it again for the next.
    pub fn synchronize(&self) -> Result<()> {
        if let Some(queue) = self.existing_default_queue() {
            queue.release_scratch();
        }
        self.0.scheduler.wait_all().map_err(Error::from_fault)
    }

    /// Gives the memory that is pooled for reuse back to the system, for other programs or libraries.
    pub fn trim(&self) {
        self.0.scheduler.shrink_pool(0);
    }

    /// A snapshot of what it has done and holds.
    pub fn counters(&self) -> Counters {
        self.0.scheduler.counters()
    }

    /// Makes `queue` this thread's default for its device, and gives the one that was.
    pub(crate) fn swap_default_queue(queue: &Queue) -> Result<Queue> {
        let before = queue.device().default_queue()?;
        DEFAULT_QUEUES.with_borrow_mut(|queues| {
            queues
                .iter_mut()
                .filter(|own| own.device() == queue.device())
                .for_each(|own| *own = queue.clone());
        });
        Ok(before)
    }

    fn existing_default_queue(&self) -> Option<Queue> {
        let find =
            |queues: &RefCell<Vec<Queue>>| queues.borrow().iter().find(|q| q.device() == self).cloned();
        DEFAULT_QUEUES.try_with(find).ok().flatten()
    }

    /// The queue that packs strided views for host copies, which must not wait behind the user's other work.
    pub(crate) fn transfer_queue(&self) -> Result<&Queue> {
        self.own_queue(&self.0.transfers)
    }

    /// The queue that waits for other libraries' work on the memory that they have given back, and holds up no other.
    pub(crate) fn returns_queue(&self) -> Result<&Queue> {
        self.own_queue(&self.0.returns)
    }

    fn own_queue<'a>(&self, kept: &'a OnceLock<Queue>) -> Result<&'a Queue> {
        if let Some(queue) = kept.get() {
            return Ok(queue);
        }
        let queue = Queue::new(self)?;
        Ok(kept.get_or_init(|| queue))
    }

    pub(crate) fn max_operands(&self) -> usize {
        self.0.backend.max_operands()
    }

    pub(crate) fn accepts(&self, task: &Task) -> Result<()> {
        match self.0.backend.declines(task) {
            Some(reason) => Err(Error::new(ErrorKind::Unsupported, format!("{self} declines: {reason}"))),
            None => Ok(()),
        }
    }

    /// The plan of each task. Those that are new are made side by side, since compiling is slow.
    pub(crate) fn plan_all(&self, tasks: &[&Task]) -> Vec<Result<Arc<dyn Plan>>> {
        let plans: Vec<_> = tasks.iter().map(|_| OnceLock::new()).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            while let index = next.fetch_add(1, Ordering::Relaxed)
                && let Some(task) = tasks.get(index)
            {
                plans[index].get_or_init(|| self.plan(task));
            }
        };
        let new = tasks
            .iter()
            .filter(|&&task| self.kind() != DeviceKind::Cpu && !self.0.plans().contains_key(task))
            .count();
        let threads =
            if new > 1 { std::thread::available_parallelism().map_or(1, usize::from).min(new) } else { 1 };
        let pooled = self.counters().pooled_bytes;
        std::thread::scope(|scope| {
            // A thread that cannot be started leaves its share to the others.
            (1..threads).for_each(|_| _ = std::thread::Builder::new().spawn_scoped(scope, work));
            work();
        });
        if new > 0 {
            // Candidates are timed on stand-ins for the operands, which would otherwise stay beside the arena.
            self.0.scheduler.shrink_pool(pooled);
        }
        plans.into_iter().map(|plan| plan.into_inner().expect("each task was taken")).collect()
    }

    pub(crate) fn plan(&self, task: &Task) -> Result<Arc<dyn Plan>> {
        if let Some(plan) = self.0.plans().get(task) {
            return Ok(Arc::clone(plan));
        }
        self.accepts(task)?;
        let plan =
            self.0.scheduler.usable().and_then(|()| self.0.backend.plan(task)).map_err(Error::from_fault)?;
        let mut plans = self.0.plans();
        let evicted = if plans.len() == CACHED_PLANS { plans.remove_lru() } else { None };
        plans.insert(task.clone(), Arc::clone(&plan));
        drop(plans);
        drop(evicted);
        Ok(plan)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.kind {
            DeviceKind::Cpu => f.pad("cpu"),
            kind => f.pad(&format!("{kind}:{}", self.0.index)),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({})", self.name())
    }
}
