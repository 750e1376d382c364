//! One thread's interpreter.

use std::ops::Range;

use arrayvec::ArrayVec;
use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::{SmallVec, smallvec};
use wootz_backend::DType;

use super::MAX_OPERANDS;
use super::blocks::{Runs, Scope, Tile};
use super::chain::{self, Bound, MAX_CHAINS};
use super::kernels::Io;
use super::lookahead::Fetching;
use super::order::{Action, Over};
use super::program::{BlockStep, Home, LINE, Program, Slot};
use super::total::Nth;
use super::transfer::{self, From};
use crate::kernel::{Disjoint, Input};

/// One thread's way to the arrays and numbers of a launch.
pub(crate) struct Operands<'a> {
    outputs: SmallVec<[Disjoint<'a, u8>; 4]>,
    inputs: &'a [Input<'a>],
    scalars: &'a [u64],
}

impl<'a> Operands<'a> {
    /// # Safety
    /// No other thread uses the outputs' elements at the positions where the program is run with the result.
    pub(crate) unsafe fn share(
        outputs: &'a [Disjoint<'a, u8>],
        inputs: &'a [Input<'a>],
        scalars: &'a [u64],
    ) -> Self {
        // SAFETY: a machine reaches only the elements at its positions, and outputs have none in common.
        Self { outputs: outputs.iter().map(|output| unsafe { output.share() }).collect(), inputs, scalars }
    }
}

pub(super) struct Machine<'a> {
    program: &'a Program,
    operands: Operands<'a>,
    registers: &'a mut [u8],
    /// Room for a block, for conversions.
    spare: &'a mut [u8],
    at: Position,
    /// For each broadcast operand and ramp, the offset and the shape of what its register holds.
    held: SmallVec<[Option<(usize, Runs)>; 8]>,
    /// Whether every requirement has held.
    pub is_valid: bool,
}

/// The block that a machine is at.
struct Position {
    group: Tile,
    piece: Tile,
    piece_index: usize,
    /// For each scope, the shape of its values and the elements in them.
    runs: [Runs; 4],
    counts: [usize; 4],
    /// Which piece, and which group, it is of those that the totals take in.
    nth: [Nth; 2],
}

impl Position {
    /// The first element of the block in an operand or a ramp.
    #[inline(always)]
    fn offset(&self, walk: usize) -> usize {
        self.group.offsets[walk] + self.piece.offsets[walk]
    }

    /// A value's first byte in its home.
    #[inline(always)]
    fn start(&self, slot: &Slot) -> usize {
        match slot.home {
            Home::Register { at, stride } => at + stride * self.piece_index,
            Home::Operand(operand) => self.offset(operand) * slot.size,
        }
    }

    #[inline(always)]
    fn bytes(&self, slot: &Slot) -> Range<usize> {
        self.start(slot)..self.start(slot) + self.counts[slot.scope as usize] * slot.size
    }
}

impl<'a> Machine<'a> {
    /// The 64-bit words of scratch memory that it needs.
    pub(super) fn scratch(program: &Program) -> usize {
        (program.bytes + (8 * program.blocks.most(Scope::Element)).next_multiple_of(LINE)) / 8
    }

    /// It starts at the first block, with the uniform values computed.
    pub(super) fn new(program: &'a Program, operands: Operands<'a>, scratch: &'a mut [u64]) -> Self {
        let (blocks, (registers, spare)) =
            (&program.blocks, cast_slice_mut(scratch).split_at_mut(program.bytes));
        let (group, piece, most) =
            (blocks.groups.first(), blocks.pieces.first(), blocks.most(Scope::Uniform));
        let at = Position {
            group,
            piece,
            piece_index: 0,
            runs: [[1, most]; 4],
            counts: [most; 4],
            nth: [Nth::ONLY; 2],
        };
        let held = smallvec![None; blocks.walks.len()];
        let mut machine = Self { program, operands, registers, spare, at, held, is_valid: true };
        machine.measure();
        machine.run(&program.once);
        machine
    }

    pub(super) fn seek_group(&mut self, index: usize) {
        self.program.blocks.groups.seek(&mut self.at.group, index);
        self.measure();
    }

    pub(super) fn next_group(&mut self) {
        self.program.blocks.groups.advance(&mut self.at.group);
        self.measure();
    }

    pub(super) fn seek_piece(&mut self, index: usize) {
        if std::mem::replace(&mut self.at.piece_index, index) != index {
            self.program.blocks.pieces.seek(&mut self.at.piece, index);
            self.measure();
        }
    }

    /// Runs a plain map on a block of the caller's choosing, no larger than its own, given each walk's offset.
    pub(super) fn run_block(&mut self, runs: Runs, offset: impl Fn(usize) -> usize) {
        self.at.group.runs = runs;
        self.at.group.offsets.iter_mut().enumerate().for_each(|(walk, slot)| *slot = offset(walk));
        self.measure();
        self.stage(0);
    }

    #[inline]
    fn measure(&mut self) {
        let Position { group, piece, runs, counts, .. } = &mut self.at;
        let block = self.program.blocks.runs(group.runs, piece.runs);
        for (scope, shape) in [(Scope::Row, group.runs), (Scope::Element, block), (Scope::Column, piece.runs)]
        {
            (runs[scope as usize], counts[scope as usize]) = (shape, shape[0] * shape[1]);
        }
    }

    /// Computes what the group's rows need after so many passes.
    pub(super) fn stage(&mut self, passes: usize) {
        // Values are broadcast to the largest piece.
        self.seek_piece(0);
        self.run(&self.program.stages[passes]);
    }

    /// Makes a pass over some pieces of the group, which is the `nth` that the column sums take in.
    pub(super) fn pass(&mut self, pass: usize, pieces: Range<usize>, nth: Nth) {
        self.seek_piece(pieces.start);
        for piece in 0..pieces.len() {
            if piece > 0 {
                self.program.blocks.pieces.advance(&mut self.at.piece);
                self.at.piece_index += 1;
                self.measure();
            }
            self.at.nth = [Nth { index: piece, of: pieces.len() }, nth];
            self.run(&self.program.passes[pass]);
        }
    }

    /// A fold's totals so far, for this group or piece.
    pub(super) fn totals(&self, fold: usize) -> &[u8] {
        let carry = &self.registers[self.at.bytes(&self.program.carries[fold])];
        &carry[..carry.len() / 2]
    }

    /// Takes in the `nth` of the partial totals of a fold, which `partial` starts with.
    pub(super) fn merge(&mut self, fold: usize, nth: Nth, partial: &[u8]) {
        let carry = &mut self.registers[self.at.bytes(&self.program.carries[fold])];
        self.program.totals[fold].merge(nth, partial, carry);
    }

    /// Writes the totals of a column sum for this piece.
    pub(super) fn store_totals(&mut self, fold: usize, output: usize, dtype: DType) {
        let carry = self.program.carries[fold];
        let from = [Slot { size: carry.size / 2, ..carry }].into_iter().collect();
        self.run(&[BlockStep::new(Action::Store(output, dtype), Slot::NONE, from)]);
    }

    fn run(&mut self, steps: &[BlockStep]) {
        let mut bases = ArrayVec::<*const u8, MAX_OPERANDS>::new();
        for steps in steps.split_inclusive(|step| !step.joins_next) {
            let last = &steps[steps.len() - 1];
            if bases.is_empty() && !last.fetches.is_empty() {
                let outputs = take(&mut self.operands.outputs, 0..0).1;
                for &(operand, size) in &self.program.streams {
                    let start = source(self.operands.inputs, &outputs, operand).start_of(0..0);
                    bases.push(start.wrapping_add(self.at.offset(operand) * size));
                }
            }
            let mut fetching = Fetching { blocks: &bases, lines: &last.fetches };
            if matches!(last.action, Action::Chain(_)) {
                self.run_chains(steps, &mut fetching);
            } else {
                fetching.finish();
                self.run_step(last);
            }
        }
    }

    #[inline(always)]
    fn run_chains(&mut self, steps: &[BlockStep], fetching: &mut Fetching<'_>) {
        let (at, registers, Operands { outputs, inputs, .. }) =
            (&self.at, Disjoint::new(self.registers), &mut self.operands);
        let (outputs, Slot { size, scope, .. }) = (take(outputs, 0..0).1, steps[0].to);
        let (len, mut chains) = (at.counts[scope as usize], ArrayVec::<Bound<'_>, MAX_CHAINS>::new());
        let bytes = |slot: &Slot, count: usize| at.start(slot)..at.start(slot) + count * size;
        for BlockStep { action, to, from, .. } in steps {
            let Action::Chain(chain) = action else { unreachable!("only chains share a loop") };
            let to = match to.home {
                Home::Register { .. } => registers.start_of(bytes(to, len)),
                Home::Operand(output) => outputs.after[output].start_of(bytes(to, len)),
            };
            chains.push(Bound { links: chain.links(), from: ArrayVec::new(), to });
            let bound = chains.last_mut().expect("it was just added");
            for (index, slot) in from.iter().enumerate() {
                let bytes = bytes(slot, if chain.is_number(index) { 1 } else { len });
                bound.from.push(match slot.home {
                    Home::Register { .. } => registers.start_of(bytes),
                    Home::Operand(operand) => source(inputs, &outputs, operand).start_of(bytes),
                });
            }
        }
        // SAFETY: each place was checked, and results go to this machine's registers or to its block of an output.
        unsafe { chain::run(self.program.arch, [len, size], &chains, fetching) }
    }

    #[inline(always)]
    fn run_step(&mut self, BlockStep { action, to: slot, from: slots, .. }: &BlockStep) {
        let Self { program, operands, registers, spare, at, held, is_valid } = self;
        let (&Program { arch, ref blocks, ref totals, .. }, Operands { outputs, inputs, scalars }) =
            (*program, operands);
        let part =
            |walk: usize| blocks.walks[walk].part(at.offset(walk), at.runs[blocks.scopes[walk] as usize]);
        // What the step writes is taken out, and it may read all the rest.
        let (register, output) = match (slot.home, *action) {
            (Home::Operand(output), _) | (_, Action::Store(output, _)) => (0..0, output..output + 1),
            _ => (at.bytes(slot), 0..0),
        };
        let ((register, registers), (output, outputs)) = (take(registers, register), take(outputs, output));
        let mut from: [&[u8]; 3] = [&[]; _];
        for (from, own) in from.iter_mut().zip(slots) {
            *from = match own.home {
                Home::Register { .. } => registers.get(at.bytes(own)),
                Home::Operand(operand) => source(inputs, &outputs, operand).bytes(at.bytes(own)),
            };
        }
        match *action {
            Action::Compute(kernel) => {
                let to = if let [output] = output { output.slice(at.bytes(slot)) } else { register };
                kernel(arch, Io { to, from: &from, len: at.counts[slot.scope as usize] })
            }
            Action::Scalar(index) => transfer::splat(arch, scalars[index], slot.size, register),
            Action::Constant(bits) => transfer::splat(arch, bits, slot.size, register),
            Action::Load(walk, _) | Action::Ramp(walk) => {
                let block = Some((at.offset(walk), at.runs[slot.scope as usize]));
                match *action {
                    _ if blocks.walks[walk].is_broadcast
                        && std::mem::replace(&mut held[walk], block) == block => {}
                    Action::Load(_, dtype) => transfer::load(
                        arch,
                        dtype,
                        source(inputs, &outputs, walk),
                        part(walk),
                        spare,
                        register,
                    ),
                    _ => transfer::ramp(arch, part(walk), cast_slice_mut(register)),
                }
            }
            Action::Broadcast => {
                transfer::broadcast(arch, from[0], slot.size, blocks.is_interleaved, register)
            }
            Action::Check => {
                *is_valid &= cast_slice::<u8, u32>(from[0]).iter().fold(1, |all, holds| all & holds) == 1
            }
            Action::Accumulate(fold) => {
                let (nth, across) = match totals[fold].over {
                    Over::Positions(_) => (at.nth[0], Scope::Column),
                    Over::Rows(_) => (at.nth[1], Scope::Row),
                };
                totals[fold].add(nth, from[0], at.counts[across as usize], spare, register);
            }
            Action::Store(walk, dtype) => {
                transfer::store(arch, dtype, from[0], part(walk), spare, &mut output[0])
            }
            Action::Chain(_) | Action::Borrow(_) | Action::Total(_) => {
                unreachable!("these are not run alone")
            }
        }
    }
}

/// Where an operand is read from.
#[inline(always)]
fn source<'a>(inputs: &[Input<'a>], outputs: &Rest<'a, Disjoint<'a, u8>>, operand: usize) -> From<'a> {
    let output = match operand.checked_sub(outputs.resumes + outputs.after.len()).map(|input| inputs[input]) {
        Some(Input::Apart(bytes)) => return From::Input(bytes),
        Some(Input::Output(output)) => output,
        None => operand,
    };
    From::Output(&outputs.get(output..output + 1)[0])
}

/// A slice without one range of it.
struct Rest<'a, T> {
    before: &'a [T],
    after: &'a [T],
    /// Where `after` starts.
    resumes: usize,
}

#[inline(always)]
fn take<T>(all: &mut [T], range: Range<usize>) -> (&mut [T], Rest<'_, T>) {
    let (start, after) = all.split_at_mut(range.end);
    let (before, taken) = start.split_at_mut(range.start);
    (taken, Rest { before, after, resumes: range.end })
}

impl<'a, T> Rest<'a, T> {
    #[inline(always)]
    fn get(&self, range: Range<usize>) -> &'a [T] {
        match range.start.checked_sub(self.resumes) {
            Some(start) => &self.after[start..][..range.len()],
            None => &self.before[range],
        }
    }
}
