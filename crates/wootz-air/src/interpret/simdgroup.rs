//! Runs the instructions of one simdgroup.

use std::array::from_fn;

use super::lanes::{Lanes, Mask, lanes};
use super::memory::{Memory, Violation};
use super::race::Intent;
use super::simd;
use super::taint::{RegisterTaints, Site};
use crate::ir::{Access, Atomic, Edge, Evaluator, Inst, LANES, Reg, Slots};

pub(super) struct Simdgroup {
    /// The index in the threadgroup of lane 0.
    pub first_thread: usize,
    pub registers: Vec<Lanes>,
    /// The blocks at which lanes wait to run, with the earliest last.
    pub ready: Vec<(usize, Mask)>,
    /// The lanes that have not returned.
    pub running: Mask,
    /// The lanes that wait at the threadgroup's barrier.
    pub at_barrier: Mask,
    pub taints: Option<Box<RegisterTaints>>,
}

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
    pub fn new(code: &Slots, first_thread: usize) -> Self {
        let mut registers = vec![[0; LANES]; code.count];
        code.constants.iter().for_each(|&(slot, bits)| registers[slot.index()] = [bits; LANES]);
        Self { first_thread, registers, ready: Vec::new(), running: 0, at_barrier: 0, taints: None }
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
        if let Some(taints) = &mut self.taints {
            taints.follow(edge, mask);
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
        let count = self.registers.len();
        let blank = || Box::new(RegisterTaints::new(count));
        if memory.taints.is_active {
            self.taints.get_or_insert_with(blank).before(inst, mask, &self.registers, &mut memory.taints);
        }
        self.compute(inst, mask, memory)?;
        if memory.taints.is_active {
            self.taints.get_or_insert_with(blank).after(inst, mask, &mut memory.taints);
        }
        Ok(())
    }

    #[inline]
    fn compute(&mut self, inst: &Inst, mask: Mask, memory: &mut Memory<'_>) -> Result<(), Violation> {
        if inst.is_simd() {
            memory.simd_barrier(self.first_thread / LANES, mask | !self.running);
        }
        let read = |reg: Reg| &self.registers[reg.index()];
        match *inst {
            Inst::Pure { dst, op, args } => op.evaluate(EachLane { group: self, dst, args, mask }),
            Inst::Load { dst, pointer, access } => {
                sized!(access.bytes, self.load([dst, pointer], access, mask, memory))?
            }
            Inst::Store { pointer, value, access } => {
                sized!(access.bytes, self.store([pointer, value], access, mask, memory))?
            }
            Inst::Atomic { dst, op, pointer, value, access } => {
                sized!(access.bytes, self.atomic(op, [dst, pointer, value], access, mask, memory))?;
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

    /// Where in the source, and by whom, an access is made.
    #[inline(always)]
    fn site(&self, lane: usize, pointer: Reg, access: Access) -> Site {
        Site { thread: self.first_thread + lane, pointer: self.registers[pointer.index()][lane], access }
    }

    fn load<const BYTES: usize>(
        &mut self,
        [dst, pointer]: [Reg; 2],
        access: Access,
        mask: Mask,
        memory: &mut Memory<'_>,
    ) -> Result<(), Violation> {
        let (pointers, loaded) = (self.registers[pointer.index()], &mut self.registers[dst.index()]);
        let keep = |lane: usize, value| std::mem::replace(&mut loaded[lane], value);
        if memory.access_quickly::<BYTES>((self.first_thread, mask), &pointers, Intent::Load, keep) {
            return Ok(());
        }
        for lane in lanes(mask) {
            self.registers[dst.index()][lane] =
                memory.access::<BYTES>(self.site(lane, pointer, access), Intent::Load, |old| old)?;
        }
        Ok(())
    }

    fn store<const BYTES: usize>(
        &self,
        [pointer, value]: [Reg; 2],
        access: Access,
        mask: Mask,
        memory: &mut Memory<'_>,
    ) -> Result<(), Violation> {
        let (pointers, values) = (&self.registers[pointer.index()], &self.registers[value.index()]);
        if memory.access_quickly::<BYTES>((self.first_thread, mask), pointers, Intent::Store, |lane, _| {
            values[lane]
        }) {
            return Ok(());
        }
        for lane in lanes(mask) {
            memory.access::<BYTES>(self.site(lane, pointer, access), Intent::Store, |_| values[lane])?;
        }
        Ok(())
    }

    fn atomic<const BYTES: usize>(
        &mut self,
        op: Atomic,
        [dst, pointer, value]: [Reg; 3],
        access: Access,
        mask: Mask,
        memory: &mut Memory<'_>,
    ) -> Result<(), Violation> {
        let intent = match op {
            Atomic::Load => Intent::AtomicLoad,
            Atomic::Exchange => Intent::AtomicStore,
            Atomic::CompareExchange(_) | Atomic::Update(_) => Intent::AtomicUpdate,
        };
        for lane in lanes(mask) {
            let read = |reg: Reg| self.registers[reg.index()][lane];
            let update = |old| match op {
                Atomic::Load => old,
                Atomic::CompareExchange(expected) if old != read(expected) => old,
                Atomic::Exchange | Atomic::CompareExchange(_) => read(value),
                Atomic::Update(op) => op.evaluate([old, read(value), old]),
            };
            let old = memory.access::<BYTES>(self.site(lane, pointer, access), intent, update)?;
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
