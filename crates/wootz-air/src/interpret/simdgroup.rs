//! Runs the instructions of one simdgroup.

use std::array::from_fn;

use super::memory::{BadAccess, Memory};
use super::{Compact, Lanes, Mask, lanes, simd};
use crate::ir::{Atomic, Edge, Evaluator, Inst, LANES, Reg};

pub(super) struct Simdgroup {
    /// The index in the threadgroup of lane 0.
    pub first_thread: usize,
    pub registers: Vec<Lanes>,
    /// The blocks at which lanes wait to run, with the earliest last.
    pub ready: Vec<(usize, Mask)>,
    /// The lanes that wait at the threadgroup's barrier.
    pub at_barrier: Mask,
}

/// A lane, and what it did wrong.
pub(super) type Violation = (usize, BadAccess);

/// Calls a method that is generic over the size of an access.
macro_rules! sized {
    ($bytes:expr, $receiver:ident.$method:ident $arguments:tt) => {
        match $bytes {
            1 => $receiver.$method::<1> $arguments,
            2 => $receiver.$method::<2> $arguments,
            4 => $receiver.$method::<4> $arguments,
            _ => $receiver.$method::<8> $arguments,
        }
    };
}

impl Simdgroup {
    pub fn new(code: &Compact, first_thread: usize) -> Self {
        let mut registers = vec![[0; LANES]; code.slots];
        code.constants.iter().for_each(|&(slot, bits)| registers[slot.index()] = [bits; LANES]);
        Self { first_thread, registers, ready: Vec::new(), at_barrier: 0 }
    }

    /// Sends lanes along an edge.
    #[inline]
    pub fn follow(&mut self, edge: &Edge, mask: Mask) {
        if mask == 0 {
            return;
        }
        for &(dst, src) in &edge.moves {
            self.write(dst, self.registers[src.index()], mask);
        }
        let position = self.ready.iter().rposition(|&(block, _)| block >= edge.to);
        match position {
            Some(position) if self.ready[position].0 == edge.to => self.ready[position].1 |= mask,
            _ => self.ready.insert(position.map_or(0, |position| position + 1), (edge.to, mask)),
        }
    }

    /// Lanes that are not active keep their values: they may have left a loop, and need them afterwards.
    #[inline]
    fn write(&mut self, dst: Reg, values: Lanes, mask: Mask) {
        let dst = &mut self.registers[dst.index()];
        if mask == Mask::MAX {
            *dst = values;
        } else {
            lanes(mask).for_each(|lane| dst[lane] = values[lane]);
        }
    }

    #[inline]
    pub fn execute(&mut self, inst: &Inst, mask: Mask, memory: &mut Memory<'_>) -> Result<(), Violation> {
        let read = |reg: Reg| &self.registers[reg.index()];
        match *inst {
            Inst::Pure { dst, op, args } => op.evaluate(EachLane { group: self, dst, args, mask }),
            Inst::Load { dst, pointer, access } => {
                sized!(access.bytes, self.load(dst, pointer, mask, memory))?
            }
            Inst::Store { pointer, value, access } => {
                sized!(access.bytes, self.store(pointer, value, mask, memory))?
            }
            Inst::Atomic { dst, op, pointer, value, access } => {
                sized!(access.bytes, self.atomic(dst, op, [pointer, value], mask, memory))?;
            }
            // Lanes run in step, and a threadgroup on one host thread.
            Inst::Fence | Inst::SimdBarrier => {}
            Inst::Shuffle { dst, value, lane } => {
                let values = simd::active_only(read(value), mask);
                self.write(dst, read(lane).map(|source| values[source as usize % LANES]), mask);
            }
            Inst::Ballot { dst, condition } => {
                self.write(dst, [simd::ballot(read(condition), mask).into(); LANES], mask)
            }
            Inst::Fold { dst, value, fold } => self.write(dst, simd::fold(fold, read(value), mask), mask),
            Inst::MatrixProduct { dst, args } => {
                let [first, second] = simd::matrix_product(args.map(read), mask);
                self.write(dst[0], first, mask);
                self.write(dst[1], second, mask);
            }
        }
        Ok(())
    }

    fn load<const BYTES: usize>(
        &mut self,
        dst: Reg,
        pointer: Reg,
        mask: Mask,
        memory: &Memory<'_>,
    ) -> Result<(), Violation> {
        let pointers = self.registers[pointer.index()];
        let dst = &mut self.registers[dst.index()];
        for lane in lanes(mask) {
            dst[lane] =
                memory.load::<BYTES>(pointers[lane], self.first_thread + lane).map_err(|bad| (lane, bad))?;
        }
        Ok(())
    }

    fn store<const BYTES: usize>(
        &self,
        pointer: Reg,
        value: Reg,
        mask: Mask,
        memory: &mut Memory<'_>,
    ) -> Result<(), Violation> {
        let (pointers, values) = (&self.registers[pointer.index()], &self.registers[value.index()]);
        for lane in lanes(mask) {
            memory
                .store::<BYTES>(pointers[lane], self.first_thread + lane, values[lane])
                .map_err(|bad| (lane, bad))?;
        }
        Ok(())
    }

    fn atomic<const BYTES: usize>(
        &mut self,
        dst: Reg,
        op: Atomic,
        operands: [Reg; 2],
        mask: Mask,
        memory: &mut Memory<'_>,
    ) -> Result<(), Violation> {
        for lane in lanes(mask) {
            let read = |reg: Reg| self.registers[reg.index()][lane];
            let ([pointer, value], thread) = (operands.map(read), self.first_thread + lane);
            let old = memory.load::<BYTES>(pointer, thread).map_err(|bad| (lane, bad))?;
            let new = match op {
                Atomic::Load => None,
                Atomic::Exchange => Some(value),
                Atomic::CompareExchange(expected) => Some(if old == read(expected) { value } else { old }),
                Atomic::Update(op) => Some(op.evaluate([old, value, old])),
            };
            if let Some(new) = new {
                memory.store::<BYTES>(pointer, thread, new).map_err(|bad| (lane, bad))?;
            }
            self.registers[dst.index()][lane] = old;
        }
        Ok(())
    }
}

/// Applies an operation in the active lanes.
struct EachLane<'a> {
    group: &'a mut Simdgroup,
    dst: Reg,
    args: [Reg; 3],
    mask: Mask,
}

impl Evaluator for EachLane<'_> {
    type Output = ();

    #[inline(never)]
    fn with(self, f: impl Fn(u64, u64, u64) -> u64) {
        let registers = &mut self.group.registers[..];
        let (dst, [a, b, c]) = (self.dst.index(), self.args.map(Reg::index));
        if self.mask == Mask::MAX {
            let (a, b, c) = (&registers[a], &registers[b], &registers[c]);
            registers[dst] = from_fn(|lane| f(a[lane], b[lane], c[lane]));
        } else {
            for lane in lanes(self.mask) {
                registers[dst][lane] = f(registers[a][lane], registers[b][lane], registers[c][lane]);
            }
        }
    }
}
