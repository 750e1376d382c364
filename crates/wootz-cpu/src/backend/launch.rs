//! Hands a kernel its memory.

use std::sync::Arc;

use bytemuck::{cast_slice, pod_collect_to_vec};
use smallvec::SmallVec;
use wootz_backend::Args;
use wootz_backend::task::{MAX_OPERANDS, Task};

use super::memory::RawBytes;
use crate::kernel::{BadData, Buffers, Input, Kernel, Outputs};

/// A kernel, and which of its operands are what.
pub(super) struct Planned {
    pub kernel: Box<dyn Kernel>,
    outputs: usize,
    /// For each input, the output that it is, if any.
    aliases: Vec<Option<u16>>,
}

impl Planned {
    pub fn new(task: &Task, kernel: Box<dyn Kernel>) -> Self {
        let outputs = task.op.outputs();
        Self {
            kernel,
            outputs,
            aliases: task.operands[outputs..].iter().map(|input| input.aliases).collect(),
        }
    }
}

/// A plan with its memory, waiting in a batch.
pub(super) struct Launch {
    plan: Arc<Planned>,
    operands: SmallVec<[RawBytes; 4]>,
    scratch: RawBytes,
    scalars: SmallVec<[u64; 4]>,
}

impl Launch {
    pub fn new(plan: Arc<Planned>, args: &Args<'_>) -> Self {
        let operands = args.operands.iter().map(RawBytes::of).collect();
        let scratch = args.scratch.as_ref().map_or(RawBytes::EMPTY, RawBytes::of);
        Self { plan, operands, scratch, scalars: args.scalars.into() }
    }

    pub fn run(self) -> Result<(), BadData> {
        let (outputs, inputs) = self.operands.split_at(self.plan.outputs);
        let inputs = || inputs.iter().zip(&self.plan.aliases);
        // An input whose elements lie between an output's cannot be lent as a slice, so it is copied.
        let interleaves = |input: &RawBytes| outputs.iter().any(|output| output.overlaps(*input));
        // SAFETY: the batch keeps the buffers alive, and the queue has ordered it after all that conflicts with it.
        // The scratch is this launch's own, outputs share no element, and no input that is lent overlaps one.
        unsafe {
            let copy = |(input, alias): (&RawBytes, &Option<u16>)| {
                (alias.is_none() && interleaves(input))
                    .then(|| pod_collect_to_vec::<u8, u64>(input.as_slice()))
            };
            let copies: SmallVec<[_; MAX_OPERANDS]> = inputs().map(copy).collect();
            let inputs = inputs().zip(&copies).map(|((input, alias), copy)| match (alias, copy) {
                (Some(output), _) => Input::Output((*output).into()),
                (None, Some(copy)) => Input::Apart(&cast_slice(copy)[..input.len()]),
                (None, None) => Input::Apart(input.as_slice()),
            });
            let inputs: SmallVec<[_; MAX_OPERANDS]> = inputs.collect();
            let mut outputs: SmallVec<[_; 2]> = outputs.iter().map(|output| output.as_disjoint()).collect();
            let (outputs, scratch) = (Outputs::new(&mut outputs), self.scratch.as_mut_slice());
            self.plan.kernel.run(Buffers { outputs, inputs: &inputs, scalars: &self.scalars, scratch })
        }
    }
}
