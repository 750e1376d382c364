//! Short kernels without branches, run several threadgroups to a block.
//!
//! Metal's elementwise kernels have each thread handle one element, which leaves too few loads in flight to keep an
//! NVIDIA card's memory busy. Threadgroups are independent, so one CUDA thread can stand for the same thread of
//! several, and issue the loads of them all before the first store.

use super::expression::statement;
use super::{Shape, Text, position, threadgroup, variables_of};
use crate::dispatch::Dispatch;
use crate::ir::{Inst, Program, RegionKind};

/// Threadgroups to a block.
pub(super) const WAYS: usize = 4;
/// A guess: with fewer threadgroups along x, too few blocks might be left to fill a large card.
const MIN_GROUPS: u32 = 4096;
/// A guess: longer kernels are not waiting for memory, and would need too many registers.
const MAX_INSTRUCTIONS: usize = 48;

pub(super) fn suits(program: &Program, dispatch: &Dispatch) -> bool {
    let [block] = &program.blocks[..] else { return false };
    let is_plain = |inst: &Inst| matches!(inst, Inst::Store { .. }) || !(inst.has_effect() || inst.is_simd());
    let is_variable =
        |kind: &RegionKind| matches!(kind, RegionKind::Variable { .. } | RegionKind::ThreadgroupArgument(_));
    dispatch.groups()[0] >= MIN_GROUPS
        && block.instructions.len() <= MAX_INSTRUCTIONS
        && block.instructions.iter().all(is_plain)
        && !program.regions.iter().any(|region| is_variable(&region.kind))
}

pub(super) fn emit(program: &Program, shape: &Shape, out: &mut Text) {
    let instructions = &program.blocks[0].instructions;
    let first_store = instructions.iter().position(Inst::has_effect).unwrap_or(instructions.len());
    let (before, after) = instructions.split_at(first_store);
    variables_of(program).for_each(|(index, ty)| out.line(format_args!("{ty} ways{index}[{WAYS}];")));
    // So that no branch comes between the loads, a thread that does not exist repeats those of one that does.
    for (part, guard) in [(before, ""), (after, "if (is_surplus || column >= across) continue;")] {
        out.line(format_args!("#pragma unroll\nfor (u32 way = 0; way < {WAYS}; way++) {{"));
        out.line(format_args!("const u32 column = blockIdx.x * {WAYS} + way;"));
        threadgroup(shape, out);
        out.line(format_args!("const u32 thread = is_surplus ? 0 : threadIdx.x;\n{guard}"));
        position(shape, out);
        variables_of(program)
            .for_each(|(index, ty)| out.line(format_args!("{ty}& r{index} = ways{index}[way];")));
        part.iter().for_each(|inst| out.line(format_args!("{}", statement(program, inst))));
        out.line(format_args!("}}"));
    }
}
