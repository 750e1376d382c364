//! Works out which lanes of a warp can be in each block together.
//!
//! Only the blocks from which a simd operation or a barrier can still be reached matter. A lane that leaves
//! those is as good as gone: it finishes by itself, and CUDA's votes and barriers do not count it once it has.

use std::collections::BTreeSet;

use crate::ir::{End, Extent, Input, Inst, LANES, Mode, Origin, Program, Role, Space, Ty};

/// Which lanes run a block together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Convergence {
    /// All that exist.
    Whole,
    /// All that have not left.
    Remaining,
    /// Some, while others may be waiting at a later block.
    Partial,
}

pub(super) struct Divergence {
    /// For each block, whether it matters.
    pub matters: Vec<bool>,
    pub convergence: Vec<Convergence>,
    /// For each block, whether lanes can go different ways at its end and still matter.
    pub splits: Vec<bool>,
}

/// Whether the lanes wait for the threadgroup before they run this block.
pub(super) fn follows_barrier(program: &Program, block: usize) -> bool {
    block > 0 && matches!(program.blocks[block - 1].end, End::Barrier(_))
}

pub(super) fn has_simd(program: &Program, block: usize) -> bool {
    program.blocks[block].instructions.iter().any(Inst::is_simd)
}

impl Divergence {
    pub fn of(program: &Program, is_uniform: impl Fn(Input) -> bool) -> Self {
        let count = program.blocks.len();
        let mut this = Self {
            matters: blocks_that_matter(program),
            convergence: vec![Convergence::Whole; count],
            splits: vec![false; count],
        };
        let input_varies = |origin| matches!(origin, Origin::Input(input) if !is_uniform(input));
        let mut varies: Vec<_> =
            program.registers.iter().map(|register| input_varies(register.origin)).collect();
        // Varying values split branches, and whatever is assigned between a split and its join varies.
        loop {
            let before = (varies.clone(), this.convergence.clone());
            for block in 0..count {
                if this.matters[block] {
                    this.visit(program, block, &mut varies);
                }
            }
            if (&varies, &this.convergence) == (&before.0, &before.1) {
                return this;
            }
        }
    }

    fn visit(&mut self, program: &Program, index: usize, varies: &mut [bool]) {
        let (block, is_partial) = (&program.blocks[index], self.convergence[index] == Convergence::Partial);
        for inst in &block.instructions {
            let mut any_operand = false;
            inst.each(Role::Use, |reg| any_operand |= varies[reg.index()]);
            let result_varies = match *inst {
                Inst::Load { pointer, access, .. } => {
                    any_operand
                        || access.mode == Mode::Volatile
                        || program.register(pointer).ty == Ty::Pointer(Space::Thread)
                }
                Inst::Shuffle { lane, .. } => varies[lane.index()],
                Inst::Ballot { .. } => false,
                Inst::Fold { fold, .. } => fold.extent != Extent::All || fold.width != LANES,
                Inst::Pure { .. } => any_operand,
                _ => true,
            };
            inst.each(Role::Definition, |dst| varies[dst.index()] |= result_varies || is_partial);
        }

        let branch_varies = matches!(block.end, End::Branch(condition, _) if varies[condition.index()]);
        let onward = || block.end.edges().iter().filter(|edge| self.matters[edge.to]);
        let splits = branch_varies && onward().count() == 2;
        for &(dst, src) in onward().flat_map(|edge| &edge.moves) {
            varies[dst.index()] |= varies[src.index()] || is_partial || splits;
        }
        let some_leave = branch_varies && !splits;
        // Where some lanes wait elsewhere, even a branch that is the same for those here lets only some leave.
        let may_leave = is_partial && onward().count() < block.end.edges().len().max(1);
        if some_leave || may_leave {
            self.mark_remaining(program, index);
        }
        if splits && !std::mem::replace(&mut self.splits[index], true) && !is_partial {
            self.mark_until_join(program, index);
        }
    }

    /// Lanes can leave at the end of `block`, so nothing that can run after it has a whole warp.
    fn mark_remaining(&mut self, program: &Program, block: usize) {
        let headers = (block..program.blocks.len()).filter_map(|latch| program.header_of(latch));
        let first = headers.fold(block + 1, usize::min);
        self.convergence[first..]
            .iter_mut()
            .for_each(|convergence| *convergence = Convergence::Remaining.max(*convergence));
    }

    /// Follows the schedule from a split until all lanes must be waiting at one block.
    fn mark_until_join(&mut self, program: &Program, split: usize) {
        let matters = &self.matters;
        let targets = |block: usize| {
            program.blocks[block].end.edges().iter().map(|edge| edge.to).filter(|&to| matters[to])
        };
        let mut waiting: BTreeSet<_> = targets(split).collect();
        while waiting.len() > 1
            && let Some(block) = waiting.pop_first()
        {
            // Lanes that go round again leave the others waiting beyond the loop, for the whole of it.
            let first = program.header_of(block).unwrap_or(block);
            self.convergence[first..=block].fill(Convergence::Partial);
            waiting.extend((first..=block).flat_map(targets).filter(|&to| to > block));
        }
    }
}

fn blocks_that_matter(program: &Program) -> Vec<bool> {
    let count = program.blocks.len();
    let mut matters: Vec<_> =
        (0..count).map(|block| has_simd(program, block) || follows_barrier(program, block)).collect();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (index, block) in program.blocks.iter().enumerate().rev() {
            if !matters[index] && block.end.edges().iter().any(|edge| matters[edge.to]) {
                (matters[index], changed) = (true, true);
            }
        }
    }
    matters
}
