//! One map on many sets of arrays, whose blocks are shared out as one list.

use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::cast_slice_mut;
use smallvec::SmallVec;
use wootz_backend::task::map::Map;
use wootz_backend::task::{MapBatch, Operand};

use super::blocks::{Blocks, Scope};
use super::machine::{Machine, Operands};
use super::program::Program;
use crate::kernel::{BadData, Buffers, Input, Kernel};
use crate::simd::Arch;
use crate::threads::{Cut, Schedule, Threads};

pub(super) struct BatchKernel {
    program: Program,
    /// Each member's blocks, and how many come before them.
    members: Vec<(Cut, usize)>,
    schedule: Schedule,
}

impl BatchKernel {
    pub(super) fn new(arch: Arch, threads: Threads, op: &MapBatch, operands: &[Operand]) -> Self {
        let map = Map { shape: op.counts.iter().copied().max().into_iter().collect(), ..op.map.clone() };
        let (outputs, inputs) = (map.outputs().len(), map.inputs().len());
        // The members share a program, so it allows for what any of them does in place.
        let mut aliases = super::aliases(operands);
        for (input, output) in &mut aliases {
            (*input, *output) = (outputs + (*input - outputs * op.counts.len()) % inputs, *output % outputs);
        }
        let program = Program::new(arch, &map, Blocks::of_map(&map), &aliases, false);
        let (size, mut blocks) = (program.blocks.most(Scope::Row), 0);
        let member = |&len: &usize| {
            blocks += len.div_ceil(size);
            (Cut { len, size }, blocks - len.div_ceil(size))
        };
        let members = op.counts.iter().map(member).collect();
        let schedule =
            threads.schedule(blocks, program.cycles(op.counts.iter().sum()), Machine::scratch(&program));
        Self { program, members, schedule }
    }
}

impl Kernel for BatchKernel {
    fn scratch_bytes(&self) -> usize {
        8 * self.schedule.scratch()
    }

    fn run(&self, Buffers { outputs, inputs, scalars, scratch }: Buffers<'_>) -> Result<(), BadData> {
        let (outputs, is_valid) = (outputs.shared(), AtomicBool::new(true));
        let [written, read] = [outputs.len(), inputs.len()].map(|all| all / self.members.len());
        self.schedule.run(cast_slice_mut(scratch), &|scratch, tasks| {
            let meetings = |blocks| std::iter::repeat(blocks).zip(self.members.iter().enumerate());
            for (blocks, (member, &(cut, before))) in tasks.runs().flat_map(meetings) {
                let own =
                    blocks.start.saturating_sub(before)..blocks.end.saturating_sub(before).min(cut.count());
                if own.is_empty() {
                    continue;
                }
                let renumber = |&input| match input {
                    Input::Output(output) => Input::Output(output % written),
                    apart => apart,
                };
                let inputs: SmallVec<[_; 8]> = inputs[member * read..][..read].iter().map(renumber).collect();
                // SAFETY: a block belongs to one task.
                let operands =
                    unsafe { Operands::share(&outputs[member * written..][..written], &inputs, scalars) };
                let mut machine = Machine::new(&self.program, operands, scratch);
                for block in own.map(|block| cut.part(block)) {
                    machine.run_block([1, block.len()], |_| block.start);
                }
                if !machine.is_valid {
                    is_valid.store(false, Ordering::Relaxed);
                }
            }
        });
        if is_valid.into_inner() { Ok(()) } else { Err(BadData) }
    }
}
