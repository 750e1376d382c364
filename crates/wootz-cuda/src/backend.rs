//! A CUDA card as a device, and which planner takes each operation.

use std::any::Any;
use std::sync::Arc;

use wootz_backend::link::{Introduce, Link};
use wootz_backend::task::{Op, Product, Task};
use wootz_backend::{Args, Backend, Plan};
use wootz_queue::{Driver, Fault, ForeignStreams, Limits, Memory, Scheduler, Stream, concrete_mut};

use crate::libraries::nccl::Nccl;
use crate::runtime::{Allocation, Builder, CudaStream, Gpu, Graph, Grid, Kernel, Param, UserKernel};
use crate::{
    attention, bounds, conv, copy, fill, index, map, matmul, pool, program, reduce, rows, scan, segments,
    softmax, sort, top_k,
};

/// Writes the recipe for `op`.
pub(crate) fn plan(op: &Op, b: &mut Builder<'_>) -> Result<(), Fault> {
    match op {
        Op::Attention(op) => attention::plan(op, b),
        Op::Fill(op) => fill::plan(op, b),
        Op::Copy(op) => copy::plan(op, b),
        Op::Reduce(op) => reduce::plan(op, b),
        Op::Scan(op) => scan::plan(op, b),
        Op::Sort(op) => sort::plan(op, b),
        Op::Bounds(op) => bounds::plan(op, b),
        Op::Matmul(op) => matmul::plan(op, None, b)?,
        Op::Softmax(op) => softmax::plan(op, b)?,
        Op::Conv(op) => conv::plan(op, None, b)?,
        Op::Pool(op) => pool::plan(op, b),
        Op::Map(op) => map::plan(op, b),
        Op::Gather(op) => index::plan_gather(op, b),
        Op::ScatterAdd(op) => index::plan_scatter_add(op, b),
        Op::SegmentSoftmax(op) => segments::plan(op, b)?,
        Op::Scatter(op) => index::plan_scatter(op, b),
        Op::TopK(op) => top_k::plan(op, b),
        Op::Rows(op) => rows::plan(op, b),
        Op::MapBatch(op) => map::plan_batch(op, b),
        Op::WithEpilogue(op) => match &op.product {
            Product::Matmul(product) => matmul::plan(product, Some(&op.epilogue), b)?,
            Product::Conv(product) => conv::plan(product, Some(&op.epilogue), b)?,
        },
    }
    Ok(())
}

/// The CUDA back end, for one card.
pub struct Cuda(pub(crate) &'static Gpu);

impl Cuda {
    /// Opens a card for the rest of the process.
    ///
    /// # Errors
    /// Why it cannot be used.
    pub fn open(ordinal: usize) -> Result<Self, String> {
        Gpu::open(ordinal).map(Self).map_err(|fault| fault.message)
    }

    /// What the card calls itself.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Compiles the `extern "C"` kernel `entry` of a user's source, through the kernel cache.
    ///
    /// # Errors
    /// It does not compile, with the compiler's log; or it has no such kernel.
    pub fn compile(&self, source: &str, entry: &str) -> Result<UserKernel, Fault> {
        UserKernel::compile(self.0, source, entry)
    }

    /// Another library's `bytes` at `address`, as this device's memory.
    ///
    /// # Safety
    /// They belong to this card's primary context, and stay valid until `owner` is dropped.
    pub unsafe fn borrow(
        &self,
        address: usize,
        bytes: usize,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Box<dyn Memory> {
        // SAFETY: the caller's promise.
        Box::new(unsafe { Allocation::borrowed(self.0, address as u64, bytes, owner) })
    }

    /// Makes the stream with the handle `foreign` wait for what has been encoded on `stream`.
    ///
    /// # Safety
    /// That is a live stream of the same card's primary context.
    ///
    /// # Errors
    /// The device is lost.
    pub unsafe fn order_before(stream: &mut dyn Stream, foreign: usize) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe { concrete_mut::<CudaStream>(stream).before(foreign) }
    }
}

impl Driver for Cuda {
    fn limits(&self) -> Limits {
        // The driver blocks a launch when about a thousand kernels are waiting. Staying below that makes the
        // host wait in the queue, where it holds no lock.
        let memory = self.0.memory_bytes;
        Limits { launches_in_flight: 192, backlog_bytes: memory / 16, pool_bytes: memory / 4 }
    }

    fn alloc(&self, bytes: usize) -> Result<Box<dyn Memory>, Fault> {
        Ok(Box::new(Allocation::new(self.0, bytes)?))
    }

    fn stream(&self) -> Result<Box<dyn Stream>, Fault> {
        Ok(Box::new(CudaStream::new(self.0)?))
    }

    fn foreign_streams(&self) -> Option<&dyn ForeignStreams> {
        Some(self.0)
    }
}

impl Backend for Cuda {
    fn attach(&self, scheduler: &Arc<Scheduler>) {
        self.0.scheduler.get_or_init(|| Arc::downgrade(scheduler));
    }

    fn declines(&self, task: &Task) -> Option<String> {
        match &task.op {
            Op::Attention(op) => attention::declines(op),
            Op::Matmul(op) => matmul::declines(op, None, &self.0.card),
            Op::WithEpilogue(op) => match &op.product {
                Product::Matmul(product) => matmul::declines(product, Some(&op.epilogue), &self.0.card),
                Product::Conv(_) => None,
            },
            Op::Rows(op) => {
                rows::declines(op, &Builder::new(&self.0.card, None, &task.operands, task.op.outputs()))
            }
            _ => None,
        }
    }

    fn max_operands(&self) -> usize {
        program::MAX_OPERANDS
    }

    fn plan(&self, task: &Task) -> Result<Arc<dyn Plan>, Fault> {
        let _current = self.0.enter()?;
        let mut builder = Builder::new(&self.0.card, Some(self.0), &task.operands, task.op.outputs());
        plan(&task.op, &mut builder)?;
        Ok(Arc::new(builder.load(self.0)?))
    }

    fn join(&self, steps: &[(Arc<dyn Plan>, Args<'_>)]) -> Result<Option<Arc<dyn Plan>>, Fault> {
        Ok(Some(Arc::new(Graph::capture(self.0, steps)?)))
    }

    fn delay(&self) -> Result<Option<Arc<dyn Plan>>, Fault> {
        let mut builder = Builder::new(&self.0.card, Some(self.0), &[], 0);
        let kernel = Kernel::new(include_str!("runtime/delay.cu"), "delay");
        builder.launch(kernel, Grid::new(1, 1), vec![Param::Scalars(1)]);
        Ok(Some(Arc::new(builder.load(self.0)?)))
    }

    fn link(
        &self,
        rank: usize,
        size: usize,
        introduce: Introduce<'_>,
    ) -> Result<Option<Box<dyn Link>>, Fault> {
        Ok(Some(Box::new(Nccl::connect(self.0, rank, size, introduce)?)))
    }
}
