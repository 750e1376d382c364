//! Emits the blocks and the jumps between them, so that each simd operation knows its active lanes.
//!
//! Most blocks are plain `goto` code. A block that only some lanes may run, and that needs to know which, gets a
//! *gate* in front of it. Between a split and its join every lane calls at each gate on its way, with the block
//! that it is bound for in `next`; a ballot there gives the block its mask, and lanes bound elsewhere pass on.
//! A loop with a gate inside has gates at both ends too, and all lanes go round until none is left in it.
//! (`__activemask` would not do: it gives the lanes that happen to be together, not those that took the branch.)

use std::collections::{BTreeMap, BTreeSet};

use super::Text;
use super::divergence::{Convergence, Divergence, follows_barrier, has_simd};
use super::expression::{operand, statement};
use crate::ir::{Edge, End, Inst, Program, Space, Trap, Ty};

struct Flow<'a> {
    program: &'a Program,
    divergence: &'a Divergence,
    /// For each gate, the first block of the innermost loop around it that no lane enters alone, or else 0.
    /// Lanes that start before that block are passing the whole loop by, and do not call.
    gates: BTreeMap<usize, usize>,
    /// For each gate, the blocks that the lanes calling there may be bound for.
    bound_for: BTreeMap<usize, BTreeSet<usize>>,
}

pub(super) fn emit(program: &Program, divergence: &Divergence, out: &mut Text) {
    let mut flow =
        Flow { program, divergence, gates: gates(program, divergence), bound_for: BTreeMap::new() };
    for (from, block) in program.blocks.iter().enumerate() {
        for edge in block.end.edges() {
            let mut gate = flow.first_gate(from, edge.to);
            while let Some(at) = gate {
                flow.bound_for.entry(at).or_default().insert(edge.to);
                gate = flow.gate_between(at, edge.to);
            }
        }
    }
    out.line(format_args!("u32 next, mask;"));
    (0..program.blocks.len()).for_each(|block| flow.block(block, out));
}

fn gates(program: &Program, divergence: &Divergence) -> BTreeMap<usize, usize> {
    let blocks = 0..program.blocks.len();
    // Without simd operations nothing votes, so a barrier can simply wait for whoever has not exited.
    if !blocks.clone().any(|block| has_simd(program, block)) {
        return BTreeMap::new();
    }
    let is_partial = |block: usize| divergence.convergence[block] == Convergence::Partial;
    let needs_mask =
        |&block: &usize| is_partial(block) && (has_simd(program, block) || follows_barrier(program, block));
    let mut gates: BTreeMap<_, _> = blocks.clone().filter(needs_mask).map(|block| (block, 0)).collect();
    // Inner loops end first.
    for (header, latch) in blocks.filter_map(|latch| Some((program.header_of(latch)?, latch))) {
        if !is_partial(latch) {
            gates.range_mut(header..=latch).for_each(|(_, scope)| *scope = header.max(*scope));
        } else if gates.range(header..=latch).next().is_some() {
            gates.extend([(header, 0), (latch, 0)]);
        }
    }
    gates
}

impl Flow<'_> {
    /// The first gate after `from`, and no later than `to`, at which a lane must call.
    fn gate_between(&self, from: usize, to: usize) -> Option<usize> {
        let mut ahead = self.gates.range(from + 1..).take_while(|&(&gate, _)| gate <= to);
        ahead.find(|&(_, &scope)| scope <= from).map(|(&gate, _)| gate)
    }

    /// Where an edge goes, if it is not straight to its block.
    fn first_gate(&self, from: usize, to: usize) -> Option<usize> {
        let Divergence { matters, convergence, splits } = self.divergence;
        let is_apart = splits[from] || convergence[from] == Convergence::Partial;
        if is_apart && from < to && matters[to] {
            return self.gate_between(from, to);
        }
        self.gates.contains_key(&to).then_some(to)
    }

    fn block(&self, index: usize, out: &mut Text) {
        let (block, convergence) = (&self.program.blocks[index], self.divergence.convergence[index]);
        let is_gated = self.gates.contains_key(&index);
        if is_gated {
            self.gate(index, out);
        }
        out.line(format_args!("b{index}:"));
        if follows_barrier(self.program, index) && !is_gated {
            out.line(format_args!(
                "{}();",
                if convergence == Convergence::Whole { "__syncthreads" } else { "barrier_of_remaining" }
            ));
        }
        if has_simd(self.program, index) && !is_gated {
            out.line(format_args!(
                "mask = {};",
                if convergence == Convergence::Whole { "live" } else { "__ballot_sync(ALL, true)" }
            ));
        }
        self.instructions(&block.instructions, out);
        match &block.end {
            // A trap would take the whole CUDA context with it.
            End::Return | End::Trap(Trap::Unreachable) => out.line(format_args!("return;")),
            // But this kernel may be sound, and must not seem to have run.
            End::Trap(Trap::TooDeep(_)) => out.line(format_args!("__trap();\nreturn;")),
            End::Jump(edge) | End::Barrier(edge) => self.edge(index, edge, out),
            End::Branch(condition, [then, otherwise]) => {
                out.line(format_args!("if ({}) {{", operand(self.program, *condition)));
                self.edge(index, then, out);
                out.line(format_args!("}}"));
                self.edge(index, otherwise, out);
            }
        }
    }

    /// A simd operation orders its lanes' accesses, which CUDA's shuffles and votes do only with a `__syncwarp`.
    fn instructions(&self, instructions: &[Inst], out: &mut Text) {
        let mut is_ordered = false;
        for inst in instructions {
            if inst.is_simd()
                && !std::mem::replace(&mut is_ordered, true)
                && !matches!(inst, Inst::SimdBarrier)
            {
                out.line(format_args!("{}", statement(self.program, &Inst::SimdBarrier)));
            }
            if let Inst::Load { pointer, .. } | Inst::Store { pointer, .. } | Inst::Atomic { pointer, .. } =
                *inst
            {
                is_ordered &=
                    matches!(self.program.register(pointer).ty, Ty::Pointer(Space::Thread | Space::Constant));
            }
            out.line(format_args!("{}", statement(self.program, inst)));
        }
    }

    fn edge(&self, from: usize, edge: &Edge, out: &mut Text) {
        for &(dst, src) in &edge.moves {
            out.line(format_args!("{} = {};", operand(self.program, dst), operand(self.program, src)));
        }
        match self.first_gate(from, edge.to) {
            Some(gate) => out.line(format_args!("next = {}; goto gate{gate};", edge.to)),
            None => out.line(format_args!("goto b{};", edge.to)),
        }
    }

    /// Falls through for the lanes that are bound for the block.
    fn gate(&self, index: usize, out: &mut Text) {
        out.line(format_args!("gate{index}:"));
        let (header, waits) = (self.program.header_of(index), follows_barrier(self.program, index));
        if header.is_some() || waits || has_simd(self.program, index) {
            out.line(format_args!("mask = __ballot_sync(ALL, next == {index});"));
        }
        // Lanes that skip the barrier join in, or they would hold up the others at the next ballot.
        if waits {
            out.line(format_args!("if (mask != 0) barrier_of_remaining();"));
        }
        out.line(format_args!("if (next != {index}) {{"));
        if let Some(header) = header {
            out.line(format_args!("if (mask != 0) goto gate{header};"));
        }
        let onward = self.gate_between(index, usize::MAX);
        let bound_for = self.bound_for.get(&index).into_iter().flat_map(|blocks| blocks.range(index + 1..));
        let (nearby, beyond): (Vec<usize>, Vec<usize>) =
            bound_for.partition(|&&to| onward.is_none_or(|gate| to < gate));
        let mut jumps: Vec<_> = nearby.iter().map(|to| (*to, format!("goto b{to};"))).collect();
        if let Some(gate) = onward.filter(|_| !beyond.is_empty() || self.is_in_gated_loop(index)) {
            jumps.push((gate, format!("goto gate{gate};")));
        }
        // The last way out needs no test, and with none, every lane is bound for this block.
        let last = jumps.pop();
        jumps.iter().for_each(|(to, jump)| out.line(format_args!("if (next == {to}) {jump}")));
        out.line(format_args!("{}\n}}", last.map_or("__builtin_unreachable();".into(), |(_, jump)| jump)));
    }

    /// Whether lanes that have left a loop may still be going round it, past this gate.
    fn is_in_gated_loop(&self, gate: usize) -> bool {
        self.gates
            .range(gate + 1..)
            .any(|(&latch, _)| self.program.header_of(latch).is_some_and(|header| header <= gate))
    }
}
