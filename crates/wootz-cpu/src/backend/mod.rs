//! The CPU as a device: which kernel runs each operation, and how it gets its memory.

pub mod closure;
mod launch;
mod memory;
mod stream;

use std::any::Any;
use std::sync::Arc;

use wootz_backend::task::{Op, Task};
use wootz_backend::{Args, Backend, Plan};
use wootz_queue::{Driver, Fault, Limits, Memory, Stream, concrete_mut};

use self::launch::{Launch, Planned};
use self::memory::HostMemory;
use self::stream::{Command, Worker};
use crate::kernel::Kernel;
use crate::ops::{
    attention, bounds, conv, copy, epilogue, fill, index, map, matmul, pool, reduce, scan, softmax, sort,
};
use crate::simd::Arch;
use crate::threads::Threads;

fn kernel_for(arch: Arch, threads: Threads, task: &Task) -> Box<dyn Kernel> {
    match &task.op {
        Op::Fill(op) => fill::plan(threads, op),
        Op::Copy(op) => copy::plan(threads, op),
        Op::Reduce(op) => reduce::plan(arch, threads, op),
        Op::Scan(op) => scan::plan(arch, threads, op),
        Op::Sort(op) => sort::plan(arch, threads, op),
        Op::TopK(op) => sort::top_k::plan(arch, threads, op),
        Op::Bounds(op) => bounds::plan(arch, threads, op),
        Op::Matmul(op) => matmul::plan(arch, threads, op),
        Op::Softmax(op) => softmax::plan(arch, threads, op),
        Op::SegmentSoftmax(op) => softmax::segments::plan(arch, threads, op),
        Op::Conv(op) => conv::plan(arch, threads, op),
        Op::Pool(op) => pool::plan(arch, threads, op),
        Op::Gather(op) => index::gather::plan(threads, op),
        Op::Scatter(op) => index::scatter::plan(threads, op),
        Op::ScatterAdd(op) => index::scatter_add::plan(arch, threads, op),
        Op::Map(op) => map::plan(arch, threads, op, &task.operands),
        Op::Rows(op) => map::plan_rows(arch, threads, op, &task.operands),
        Op::MapBatch(op) => map::plan_batch(arch, threads, op, &task.operands),
        Op::Attention(op) => attention::plan(arch, threads, op),
        Op::WithEpilogue(op) => epilogue::plan(arch, threads, op),
    }
}

/// The CPU back end.
#[derive(Default)]
pub struct Cpu(());

impl Cpu {
    /// Another library's `len` bytes at `start`, as this device's memory.
    ///
    /// # Safety
    /// They are initialised and stay valid until `owner` is dropped, and nothing else conflicts with our uses of them.
    pub unsafe fn borrow(start: *mut u8, len: usize, owner: Box<dyn Any + Send + Sync>) -> Box<dyn Memory> {
        // SAFETY: the caller's promise.
        Box::new(unsafe { HostMemory::borrowed(start, len, owner) })
    }

    /// A description of the processor, as far as wootz uses it.
    pub fn name(&self) -> String {
        let threads = Threads::available().count;
        format!("{}, {threads} thread{}", std::env::consts::ARCH, if threads == 1 { "" } else { "s" })
    }
}

impl Driver for Cpu {
    fn limits(&self) -> Limits {
        // Queuing further ahead gains nothing here, and a short backlog reuses memory that is still in cache.
        Limits { launches_in_flight: 2048, backlog_bytes: 64 << 20, pool_bytes: 512 << 20 }
    }

    fn alloc(&self, bytes: usize) -> Result<Box<dyn Memory>, Fault> {
        Ok(Box::new(HostMemory::new(bytes)?))
    }

    fn stream(&self) -> Result<Box<dyn Stream>, Fault> {
        Ok(Box::new(Worker::spawn()?))
    }

    fn survives_fork(&self) -> bool {
        true
    }
}

impl Backend for Cpu {
    fn declines(&self, task: &Task) -> Option<String> {
        match &task.op {
            Op::Rows(op) => map::declines_rows(op),
            Op::WithEpilogue(op) => epilogue::declines(op, &task.operands),
            _ => None,
        }
    }

    fn max_operands(&self) -> usize {
        map::MAX_OPERANDS
    }

    fn plan(&self, task: &Task) -> Result<Arc<dyn Plan>, Fault> {
        Ok(Arc::new(Planned::new(task, kernel_for(Arch::best(), Threads::available(), task))))
    }
}

impl Plan for Planned {
    fn scratch_bytes(&self) -> usize {
        self.kernel.scratch_bytes()
    }

    fn encode(self: Arc<Self>, stream: &mut dyn Stream, args: &Args<'_>) -> Result<(), Fault> {
        concrete_mut::<Worker>(stream).push(Command::Launch(Launch::new(self, args), args.slot));
        Ok(())
    }
}
