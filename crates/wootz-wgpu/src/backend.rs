//! Connects the families of operations and the runtime to the rest of wootz.

use std::sync::Arc;

use wootz_backend::DType;
use wootz_backend::task::{Op, Task};
use wootz_backend::{Backend, Plan};
use wootz_queue::{Driver, Fault, FaultKind, Limits, Memory, Stream};

use crate::recipe::{Builder, Card, Recipe};
use crate::runtime::{Adapter, Buffer, CommandStream, CompiledRecipe, Gpu, Pipelines, UserKernel};
use crate::{bounds, conv, copy, fill, index, map, matmul, pool, reduce, scan, softmax, sort};

/// An opened adapter.
pub struct WgpuBackend {
    pub(crate) gpu: Arc<Gpu>,
    pipelines: Pipelines,
}

impl WgpuBackend {
    /// Opens `adapter`.
    ///
    /// # Errors
    /// The adapter lacks something that the kernels need, or its driver refuses to open it.
    pub fn new(adapter: &Adapter) -> Result<Self, Fault> {
        Ok(Self { gpu: Arc::new(Gpu::open(adapter)?), pipelines: Pipelines::new() })
    }

    /// Compiles the compute entry point `entry` of a user's WGSL.
    ///
    /// # Errors
    /// It does not compile, or it uses a resource that no argument can stand for.
    pub fn compile(&self, source: &str, entry: &str) -> Result<UserKernel, Fault> {
        UserKernel::compile(&self.gpu, source, entry)
    }
}

impl Driver for WgpuBackend {
    fn limits(&self) -> Limits {
        // Guesses. wgpu does not tell how much memory an adapter has, and it is often shared with the host.
        let spare = self.gpu.card.buffer_bytes.min(2 << 30);
        Limits { launches_in_flight: 512, backlog_bytes: spare / 2, pool_bytes: spare }
    }

    fn alloc(&self, bytes: usize) -> Result<Box<dyn Memory>, Fault> {
        Ok(Box::new(Buffer::new(&self.gpu, bytes)?))
    }

    fn stream(&self) -> Result<Box<dyn Stream>, Fault> {
        Ok(Box::new(CommandStream::new(&self.gpu)))
    }
}

impl Backend for WgpuBackend {
    fn declines(&self, task: &Task) -> Option<String> {
        recipe(task, &self.gpu.card).err()
    }

    fn plan(&self, task: &Task) -> Result<Arc<dyn Plan>, Fault> {
        let recipe = recipe(task, &self.gpu.card).map_err(|why| Fault::new(FaultKind::Unsupported, why))?;
        Ok(Arc::new(CompiledRecipe::new(&self.gpu, &self.pipelines, recipe)?))
    }
}

/// The dispatches that carry out `task` on `card`, or the reason to decline it.
pub(crate) fn recipe(task: &Task, card: &Card) -> Result<Recipe, String> {
    let mut builder = Builder::new(card, &task.operands);
    let b = &mut builder;
    match &task.op {
        Op::Scatter(_)
        | Op::TopK(_)
        | Op::Attention(_)
        | Op::Rows(_)
        | Op::MapBatch(_)
        | Op::WithEpilogue(_)
        | Op::Matmul(wootz_backend::task::Matmul { outer: Some(_), .. }) => {
            return Err("it has no kernel for this".into());
        }
        Op::Map(op) if op.results.len() > 1 => return Err("it has no kernel for this".into()),
        // These two move bits of any type, and cut long arrays into windows that a binding can cover.
        Op::Fill(op) => fill::plan(op, b),
        Op::Copy(op) => copy::plan(op, b),
        Op::Reduce(op) => reduce::plan(op, admit(b, &[op.dtype])?),
        Op::Scan(op) => scan::plan(op, admit(b, &[op.dtype])?),
        Op::Sort(op) => sort::plan(op, admit(b, &[op.dtype])?),
        Op::Bounds(op) => bounds::plan(op, admit(b, &[op.input, op.output])?),
        Op::Matmul(op) => matmul::plan(op, admit(b, &[op.input, op.output])?),
        Op::Softmax(op) => softmax::plan(op, admit(b, &[op.dtype])?),
        Op::Conv(op) => conv::plan(op, admit(b, &[op.dtype])?)?,
        Op::Pool(op) => pool::plan(op, admit(b, &[op.dtype])?)?,
        Op::Map(op) => map::plan(op, admit(b, &[])?)?,
        Op::Gather(op) => index::gather(op, admit(b, &[])?),
        Op::ScatterAdd(op) => index::scatter_add(op, admit(b, &[op.dtype])?),
        Op::SegmentSoftmax(op) => softmax::segments(op, admit(b, &[op.dtype])?),
    }
    builder.finish()
}

/// Passes the builder on if WGSL can compute in `types` and each operand fits one binding. A binding is smaller than
/// 2 GiB, so from here on every element index fits 31 bits.
fn admit<'a, 'b>(b: &'a mut Builder<'b>, types: &[DType]) -> Result<&'a mut Builder<'b>, String> {
    if let Some(dtype) = types.iter().find(|dtype| dtype.is_complex() || **dtype == DType::F64) {
        return Err(format!("wgpu devices do not compute in {}", dtype.name()));
    }
    b.check_operands()?;
    Ok(b)
}
