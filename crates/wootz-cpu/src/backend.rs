//! The CPU as a device: which function runs each operation, and how it gets its memory.

use std::sync::Arc;

use smallvec::SmallVec;
use wootz_backend::task::{MAX_OPERANDS, Op, Task};
use wootz_backend::{Args, Backend, Plan};
use wootz_queue::{Driver, Fault, Limits, Memory, Stream, concrete_mut};

use crate::memory::{HostMemory, Span};
use crate::stream::{Job, Worker};
use crate::{bounds, conv, copy, fill, index, map, matmul, pool, reduce, scan, softmax, sort};

/// What a kernel works on.
pub(crate) struct Buffers<'a> {
    pub out: &'a mut [u8],
    /// `None` for an input that is the very same view as `out`.
    pub inputs: &'a [Option<&'a [u8]>],
    /// Aligned to 256 bytes, with arbitrary contents.
    pub scratch: &'a mut [u8],
}

/// A kernel met a value that its operation does not allow.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct BadData;

fn kernel_for(op: &Op, in_place: &[bool]) -> Kernel {
    match op {
        Op::Fill(op) => Kernel::new(op, 0, fill::run),
        Op::Copy(op) => Kernel::new(op, 0, copy::run),
        Op::Reduce(op) => Kernel::new(op, reduce::scratch_bytes(op), reduce::run),
        Op::Scan(op) => Kernel::new(op, scan::scratch_bytes(op), scan::run),
        Op::Sort(op) => Kernel::new(op, sort::scratch_bytes(op), sort::run),
        Op::Bounds(op) => Kernel::checking(op, bounds::scratch_bytes(op), bounds::run),
        Op::Matmul(op) => Kernel::new(op, matmul::scratch_bytes(op), matmul::run),
        Op::Softmax(op) => Kernel::new(op, softmax::scratch_bytes(op), softmax::run),
        Op::Conv(op) => Kernel::new(op, conv::scratch_bytes(op), conv::run),
        Op::Pool(op) => Kernel::new(op, pool::scratch_bytes(op), pool::run),
        Op::Gather(op) => Kernel::checking(op, 0, index::gather::run),
        Op::ScatterAdd(op) => Kernel::checking(op, 0, index::scatter::run),
        Op::SegmentSoftmax(op) => {
            Kernel::checking(op, softmax::segments::scratch_bytes(op), softmax::segments::run)
        }
        Op::Scatter(_)
        | Op::TopK(_)
        | Op::Attention(_)
        | Op::Rows(_)
        | Op::MapBatch(_)
        | Op::WithEpilogue(_) => unreachable!("it was declined"),
        Op::Map(op) => {
            let plan = map::Plan::new(op, in_place);
            Kernel {
                scratch_bytes: plan.scratch_bytes(),
                run: Box::new(move |buffers, scalars| plan.run(buffers, scalars)),
            }
        }
    }
}

/// The CPU back end.
#[derive(Default)]
pub struct Cpu(());

impl Cpu {
    /// A description of the processor, as far as wootz uses it.
    pub fn name(&self) -> String {
        let threads = crate::threads::count();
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
}

impl Backend for Cpu {
    fn declines(&self, task: &Task) -> Option<String> {
        task.op.is_new().then(|| "it has no kernel for this".into())
    }

    fn plan(&self, task: &Task) -> Result<Arc<dyn Plan>, Fault> {
        let in_place: SmallVec<_> = task.operands[1..].iter().map(|input| input.aliases.is_some()).collect();
        Ok(Arc::new(Planned { kernel: kernel_for(&task.op, &in_place), in_place }))
    }
}

/// Runs on a launch's buffers and scalars.
type Run = dyn Fn(Buffers<'_>, &[u64]) -> Result<(), BadData> + Send + Sync;

struct Kernel {
    scratch_bytes: usize,
    run: Box<Run>,
}

impl Kernel {
    fn new<O: Clone + Send + Sync + 'static>(op: &O, scratch_bytes: usize, run: fn(&O, Buffers<'_>)) -> Self {
        Self::checking(op, scratch_bytes, move |op, buffers| {
            run(op, buffers);
            Ok(())
        })
    }

    /// A kernel that can report a data error.
    fn checking<O: Clone + Send + Sync + 'static>(
        op: &O,
        scratch_bytes: usize,
        run: impl Fn(&O, Buffers<'_>) -> Result<(), BadData> + Send + Sync + 'static,
    ) -> Self {
        let op = op.clone();
        Self { scratch_bytes, run: Box::new(move |buffers, _| run(&op, buffers)) }
    }
}

struct Planned {
    kernel: Kernel,
    in_place: SmallVec<[bool; MAX_OPERANDS]>,
}

impl Plan for Planned {
    fn scratch_bytes(&self) -> usize {
        self.kernel.scratch_bytes
    }

    fn encode(self: Arc<Self>, stream: &mut dyn Stream, args: &Args<'_>) -> Result<(), Fault> {
        let operands = args.operands.iter().map(Span::of).collect();
        let scratch = args.scratch.as_ref().map_or(Span::EMPTY, Span::of);
        concrete_mut::<Worker>(stream).push(Job::Operation(
            Bound { plan: self, operands, scratch, scalars: args.scalars.into() },
            args.slot,
        ));
        Ok(())
    }
}

/// A plan with its memory, waiting in a batch.
pub(crate) struct Bound {
    plan: Arc<Planned>,
    operands: SmallVec<[Span; 4]>,
    scratch: Span,
    scalars: SmallVec<[u64; 4]>,
}

impl Bound {
    pub fn run(self) -> Result<(), BadData> {
        let inputs = self.operands[1..].iter().zip(&self.plan.in_place);
        // SAFETY: the batch keeps the buffers alive, and the queue has ordered it after all that conflicts with
        // it. The checks on the call keep the output apart from the scratch and from each input that gets a slice.
        let (out, inputs, scratch): (_, SmallVec<[_; MAX_OPERANDS]>, _) = unsafe {
            let inputs = inputs.map(|(span, in_place)| (!in_place).then(|| span.as_slice()));
            (self.operands[0].as_mut_slice(), inputs.collect(), self.scratch.as_mut_slice())
        };
        (self.plan.kernel.run)(Buffers { out, inputs: &inputs, scratch }, &self.scalars)
    }
}
