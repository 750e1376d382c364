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
        let mut operands = SmallVec::new();
        args.operands.iter().for_each(|region| operands.push(RawBytes::of(region)));
        let scratch = args.scratch.as_ref().map_or(RawBytes::EMPTY, RawBytes::of);
        Self { plan, operands, scratch, scalars: SmallVec::from_slice(args.scalars) }
    }

    pub fn run(self) -> Result<(), BadData> {
        let (outputs, inputs) = self.operands.split_at(self.plan.outputs);
        // An input whose elements lie between an output's cannot be lent as a slice, so it is copied.
        let interleaves = |input: &RawBytes| outputs.iter().any(|output| output.overlaps(*input));
        let inputs = inputs.iter().zip(&self.plan.aliases);
        // SAFETY: the batch keeps the buffers alive, and the queue has ordered it after all that conflicts with it.
        // The scratch is this launch's own, outputs share no element, and no input that is lent overlaps one.
        unsafe {
            let copied = inputs.clone().filter(|(input, alias)| alias.is_none() && interleaves(input));
            let copies: Vec<Vec<u64>> =
                copied.map(|(input, _)| pod_collect_to_vec(input.as_slice())).collect();
            let (mut copies, mut lent) = (copies.iter(), SmallVec::<[_; MAX_OPERANDS]>::new());
            for (input, alias) in inputs {
                lent.push(match alias {
                    Some(output) => Input::Output((*output).into()),
                    None if interleaves(input) => {
                        Input::Apart(&cast_slice(copies.next().expect("it was copied"))[..input.len()])
                    }
                    None => Input::Apart(input.as_slice()),
                });
            }
            let mut written = SmallVec::<[_; 2]>::new();
            outputs.iter().for_each(|output| written.push(output.as_disjoint()));
            let (outputs, scratch) = (Outputs::new(&mut written), self.scratch.as_mut_slice());
            self.plan.kernel.run(Buffers { outputs, inputs: &lent, scalars: &self.scalars, scratch })
        }
    }
}
