//! A recipe with its shaders compiled: what the queue launches.

use std::sync::Arc;

use wootz_backend::{Args, Plan};
use wootz_queue::{Fault, Stream, concrete, concrete_mut};

use super::pipeline::Pipeline;
use super::stream::{Binding, Command};
use super::{Buffer, CommandStream, Gpu, Pipelines};
use crate::recipe::{Base, Dispatch, Recipe};

pub(crate) struct CompiledRecipe {
    dispatches: Vec<(Dispatch, Arc<Pipeline>)>,
    scratch_bytes: usize,
    binding_align: usize,
}

impl CompiledRecipe {
    pub fn new(gpu: &Arc<Gpu>, pipelines: &Pipelines, recipe: Recipe) -> Result<Self, Fault> {
        let compile =
            |dispatch: Dispatch| pipelines.get(gpu, &dispatch.shader).map(|pipeline| (dispatch, pipeline));
        let dispatches = recipe.dispatches.into_iter().map(compile).collect::<Result<_, _>>()?;
        Ok(Self { dispatches, scratch_bytes: recipe.scratch_bytes, binding_align: gpu.card.binding_align })
    }
}

impl Plan for CompiledRecipe {
    fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    fn encode(self: Arc<Self>, stream: &mut dyn Stream, args: &Args<'_>) -> Result<(), Fault> {
        let stream = concrete_mut::<CommandStream>(stream);
        for (dispatch, pipeline) in &self.dispatches {
            // A binding starts at a multiple of the adapter's alignment, and the shader is told where its view starts within it.
            let locate = |view: usize| {
                let ptr = dispatch.ptrs[view];
                let region = match ptr.base {
                    Base::Operand(index) => args.operands[index],
                    Base::Scratch => {
                        args.scratch.expect("the queue provides the scratch that a plan asks for")
                    }
                    Base::Status => return (Binding::Status, 0),
                };
                let offset = region.offset + ptr.offset;
                let (start, end) =
                    (offset - offset % self.binding_align, (offset + ptr.bytes).next_multiple_of(16));
                let buffer = concrete::<Buffer>(region.memory).raw.clone();
                (Binding::Range { buffer, offset: start, bytes: end - start }, offset - start)
            };
            let words: Vec<_> = dispatch.params.iter().map(|param| param.word(args.scalars)).collect();
            for slice in dispatch.slices() {
                let mut params = [&words[..], &slice.params].concat();
                for (view, element_bytes) in dispatch.shader.element_sizes().enumerate() {
                    let start = match locate(view) {
                        (Binding::Status, _) => stream.status_word(args.slot),
                        (_, lead) => lead / element_bytes,
                    };
                    params.push(start as u32);
                }
                let mut bindings: Vec<_> =
                    (0..).zip(dispatch.shader.bindings().map(|view| locate(view).0)).collect();
                if dispatch.shader.immediate_bytes().is_none() {
                    bindings.push((bindings.len() as u32, stream.uniform(bytemuck::cast_slice(&params))));
                    params.clear();
                }
                let pipeline = Arc::clone(pipeline);
                stream.push(Command {
                    pipeline,
                    bindings,
                    immediates: params,
                    groups: slice.grid,
                    work: slice.work,
                });
            }
        }
        Ok(())
    }
}
