//! Connects the families of operations and the runtime to the rest of wootz.

mod probe;

use std::sync::{Arc, OnceLock};

use wootz_backend::DType;
use wootz_backend::task::{Op, Product, Task};
use wootz_backend::{Backend, Plan};
use wootz_queue::{Driver, Fault, FaultKind, Limits, Memory, Stream};

use crate::product::Destination;
use crate::recipe::{Builder, Card, Recipe};
use crate::runtime::{Adapter, Buffer, CommandStream, CompiledRecipe, Gpu, Pipelines, UserKernel};
use crate::{
    attention, bounds, conv, copy, fill, index, map, matmul, pool, program, reduce, rows, scan, softmax, sort,
};

/// An opened adapter.
pub struct WgpuBackend {
    pub(crate) gpu: Arc<Gpu>,
    pipelines: Pipelines,
    /// Whether its matrices passed the probe, which waits for the first task that would use them.
    pub(crate) matrices_work: OnceLock<bool>,
}

impl WgpuBackend {
    /// Opens `adapter`.
    ///
    /// # Errors
    /// The adapter lacks something that the kernels need, or its driver refuses to open it.
    pub fn new(adapter: &Adapter) -> Result<Self, Fault> {
        Ok(Self {
            gpu: Arc::new(Gpu::open(adapter)?),
            pipelines: Pipelines::new(),
            matrices_work: OnceLock::new(),
        })
    }

    /// Compiles the compute entry point `entry` of a user's WGSL.
    ///
    /// # Errors
    /// It does not compile, or it uses a resource that no argument can stand for.
    pub fn compile(&self, source: &str, entry: &str) -> Result<UserKernel, Fault> {
        UserKernel::compile(&self.gpu, source, entry)
    }

    pub(crate) fn compile_recipe(&self, recipe: Result<Recipe, String>) -> Result<Arc<dyn Plan>, Fault> {
        let recipe = recipe.map_err(|why| Fault::new(FaultKind::Unsupported, why))?;
        Ok(Arc::new(CompiledRecipe::new(&self.gpu, &self.pipelines, recipe)?))
    }

    fn trusts_matrices(&self) -> Result<bool, Fault> {
        let work = self.matrices_work.get().map_or_else(|| probe::matrices_work(self), |work| Ok(*work))?;
        Ok(*self.matrices_work.get_or_init(|| work))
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

    fn max_operands(&self) -> usize {
        program::max_operands(&self.gpu.card)
    }

    fn plan(&self, task: &Task) -> Result<Arc<dyn Plan>, Fault> {
        let best = recipe(task, &self.gpu.card);
        if best.as_ref().is_ok_and(Recipe::uses_matrices) && !self.trusts_matrices()? {
            return self.compile_recipe(recipe(task, &Card { matrices: None, ..self.gpu.card.clone() }));
        }
        self.compile_recipe(best)
    }
}

/// The dispatches that carry out `task` on `card`, or the reason to decline it.
pub(crate) fn recipe(task: &Task, card: &Card) -> Result<Recipe, String> {
    let mut builder = Builder::new(card, &task.operands);
    let b = &mut builder;
    b.check_buffers()?;
    match &task.op {
        // These two move bits of any type, and cut long arrays into windows that a binding can cover.
        Op::Fill(op) => fill::plan(op, b),
        Op::Copy(op) => copy::plan(op, b),
        Op::Reduce(op) => reduce::plan(op, admit(b, &[op.dtype])?),
        Op::Scan(op) => scan::plan(op, admit(b, &[op.dtype])?),
        Op::Sort(op) => sort::plan(op, admit(b, &[op.dtype])?),
        Op::Bounds(op) => bounds::plan(op, admit(b, &[op.input, op.output])?),
        Op::Matmul(op) => matmul::plan(op, &Destination::output(b), admit(b, &[op.input, op.output])?),
        Op::Softmax(op) => softmax::plan(op, admit(b, &[op.dtype])?),
        Op::Conv(op) => conv::plan(op, &Destination::output(b), admit(b, &[op.dtype])?)?,
        Op::Pool(op) => pool::plan(op, admit(b, &[op.dtype])?)?,
        Op::Map(op) => map::plan(op, admit(b, &[])?)?,
        Op::Gather(op) => index::gather(op, admit(b, &[])?),
        Op::ScatterAdd(op) => index::scatter_add(op, admit(b, &[op.dtype])?),
        Op::SegmentSoftmax(op) => softmax::segments(op, admit(b, &[op.dtype])?),
        Op::Scatter(op) => index::scatter(op, admit(b, &[])?),
        Op::TopK(op) => sort::top::plan(op, admit(b, &[op.dtype])?),
        Op::Attention(op) => attention::plan(op, admit(b, &[op.dtype])?),
        Op::Rows(op) => rows::plan(op, admit(b, &[])?)?,
        // A shader binds too few arrays to take more than two or three members.
        Op::MapBatch(_) => return Err("wgpu devices run the members of a batch one by one".into()),
        Op::WithEpilogue(op) => {
            let to = &Destination::epilogue(&op.epilogue, b)?;
            match &op.product {
                Product::Matmul(op) => matmul::plan(op, to, admit(b, &[op.input, op.output])?),
                Product::Conv(op) => conv::plan(op, to, admit(b, &[op.dtype])?)?,
            }
        }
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
