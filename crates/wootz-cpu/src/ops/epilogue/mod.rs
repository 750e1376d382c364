//! A product with the elementwise work that follows it.
//!
//! The product stores its sums in one of the outputs. Each thread then maps the patches that it makes in place, while
//! they are in its cache.

mod layer;
#[cfg(test)]
mod tests;

use bytemuck::cast_slice_mut;
use smallvec::SmallVec;
use wootz_backend::DType;
use wootz_backend::task::map::{Kind, Opcode};
use wootz_backend::task::{Operand, Product, WithEpilogue};

use self::layer::Layer;
use super::map::{Operands, PatchMap};
use super::{conv, matmul};
use crate::kernel::{BadData, Buffers, Input, Kernel, Outputs, Tiled};
use crate::simd::Arch;
use crate::threads::{PerThread, Threads};

pub(crate) fn declines(op: &WithEpilogue, operands: &[Operand]) -> Option<String> {
    if operands.iter().any(|operand| operand.aliases.is_some()) {
        return Some("an epilogue cannot write over its inputs".into());
    }
    holder(op)
        .is_none()
        .then(|| "an epilogue needs a product and an output of the type that it sums in".into())
}

/// The output that can hold the sums unrounded.
fn holder(op: &WithEpilogue) -> Option<usize> {
    let dtype = match op.product {
        Product::Matmul(product) => Kind::of(product.input).dtype(),
        Product::Conv(product) => product.dtype,
    };
    let is_unrounded = matches!(dtype, DType::F32 | DType::F64);
    op.epilogue.outputs().iter().position(|output| is_unrounded && output.dtype == dtype)
}

pub(crate) fn plan(arch: Arch, threads: Threads, op: &WithEpilogue) -> Box<dyn Kernel> {
    let (holder, mut map) = (holder(op).expect("it was accepted"), op.epilogue.clone());
    let sums = map.operands[holder].clone();
    let product = match op.product {
        Product::Matmul(mut product) => {
            product.output = sums.dtype;
            matmul::plan(arch, threads, &product)
        }
        Product::Conv(product) => conv::plan(arch, threads, &product),
    };
    let (scalars, layer) = (map.scalars, Layer::of(arch, &map));
    // The sums become one more input, which is the output that holds them.
    let load = Opcode::Load(map.inputs().len());
    map.code.iter_mut().filter(|own| own.opcode == Opcode::Accumulator).for_each(|own| own.opcode = load);
    map.operands.push(sums);
    let aliases = [(map.operands.len() - 1, holder)];
    let map = PatchMap::new(arch, &map, product.patch_width(), &aliases);
    Box::new(EpilogueKernel { threads, product, map, layer, holder, scalars })
}

struct EpilogueKernel {
    threads: Threads,
    product: Box<dyn Tiled>,
    map: PatchMap,
    /// What does the same as the map, if that has the usual form.
    layer: Option<Layer>,
    holder: usize,
    /// How many of the scalars are the map's.
    scalars: usize,
}

impl EpilogueKernel {
    fn map_bytes(&self) -> usize {
        8 * self.threads.count * self.map.scratch()
    }
}

impl Kernel for EpilogueKernel {
    fn scratch_bytes(&self) -> usize {
        self.map_bytes() + self.product.scratch_bytes()
    }

    fn run(&self, Buffers { outputs, inputs, scalars, scratch }: Buffers<'_>) -> Result<(), BadData> {
        let ((inputs, factors), outputs) = (inputs.split_at(inputs.len() - 2), outputs.shared());
        let inputs: SmallVec<[_; 8]> = inputs.iter().copied().chain([Input::Output(self.holder)]).collect();
        let (own, scratch) = scratch.split_at_mut(self.map_bytes());
        let own = PerThread::new(cast_slice_mut(own), self.map.scratch());
        // SAFETY: the map uses an element only while the product has handed it over.
        let mut sums = [unsafe { outputs[self.holder].share() }];
        let product = Buffers {
            outputs: Outputs::new(&mut sums),
            inputs: factors,
            scalars: &scalars[self.scalars..],
            scratch,
        };
        self.product.run_tiled(product, &|patch| match &self.layer {
            // SAFETY: the product has handed this patch to this thread.
            Some(layer) => layer.run(unsafe { outputs[0].share() }.cast(), &inputs, scalars, patch),
            None => own.with(|scratch| {
                // SAFETY: the product has handed this patch to this thread.
                let operands = unsafe { Operands::share(outputs, &inputs, scalars) };
                self.map.run(operands, patch, scratch);
            }),
        });
        Ok(())
    }
}
