//! Follows what threads read from threadgroup memory that nothing wrote, as MemorySanitizer does.
//!
//! Such a read is harmless in itself: the usual scan has a simdgroup read all 32 partial sums, however few exist, and
//! then ignores the results for the rest. It is a fault once the value reaches device memory, an address, or a branch
//! that decides a write to device memory. None of this runs in a threadgroup until the first such read.

use std::array::from_fn;

use rustc_hash::FxHashMap;
use wootz_bitcode::BinaryOp;

use super::lanes::{Lanes, Mask, lanes};
use super::race::Intent;
use super::simd;
use crate::ir::{Access, Address, Atomic, Edge, Fold, Inst, LANES, Line, Mode, Op, Program, Reg, Ty, Typed};

/// One thread's part in an access.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub thread: usize,
    pub pointer: u64,
    pub access: Access,
}

/// The read that a value comes from, packed to fit in a lane, or 0 for a value that is sound.
type Taint = u64;

impl Site {
    /// Threadgroup memory is small enough for its offsets to fit in 16 bits.
    fn taint(self) -> Taint {
        let Address { region, offset } = Address::unpack(self.pointer);
        let who = (self.access.bytes as u64) << 10 | self.thread as u64;
        who << 48 | (region as u64) << 32 | (offset as u64) << 16 | u64::from(self.access.line.0)
    }

    fn of(taint: Taint) -> Self {
        let [line, offset, region, who] = [0, 16, 32, 48].map(|shift| (taint >> shift) as u16);
        let access = Access { bytes: usize::from(who >> 10), mode: Mode::Plain, line: Line(line) };
        Self {
            thread: usize::from(who & 1023),
            pointer: Address::start_of(region.into()) + u64::from(offset),
            access,
        }
    }
}

/// The taints in a threadgroup's variables, and those on their way in or out.
#[derive(Default)]
pub(super) struct MemoryTaints {
    pub is_active: bool,
    bytes: FxHashMap<usize, Taint>,
    /// For the instruction at hand: what each lane loaded, what it stores, and the branch that brought it here.
    loaded: Lanes,
    stored: Lanes,
    guard: Lanes,
    /// The first that mattered.
    fault: Option<Taint>,
}

impl MemoryTaints {
    /// The read whose value has mattered, if any has.
    pub fn fault(&self) -> Option<Site> {
        self.fault.map(Site::of)
    }

    fn matters(&mut self, taint: Taint) {
        self.fault = self.fault.or(Some(taint).filter(|&taint| taint != 0));
    }

    /// An access to a variable, `at` this position among them.
    #[cold]
    pub fn variable(&mut self, site: Site, intent: Intent, at: usize, is_unwritten: bool) {
        self.is_active = true;
        let (lane, bytes) = (site.thread % LANES, at..at + site.access.bytes);
        // A value that is sound in part may be a struct with padding.
        let held = bytes.clone().map(|byte| self.bytes.get(&byte).copied().unwrap_or(0)).min().unwrap_or(0);
        self.loaded[lane] = if is_unwritten { site.taint() } else { held };
        let new = match intent {
            Intent::Load | Intent::AtomicLoad => return,
            Intent::Store | Intent::AtomicStore => self.stored[lane],
            Intent::AtomicUpdate => self.stored[lane].max(self.loaded[lane]),
        };
        bytes.for_each(|byte| {
            _ = if new == 0 { self.bytes.remove(&byte) } else { self.bytes.insert(byte, new) }
        });
    }

    /// A write to a buffer.
    #[cold]
    pub fn buffer(&mut self, site: Site) {
        let lane = site.thread % LANES;
        self.matters(self.guard[lane]);
        if site.access.mode != Mode::Copy {
            self.matters(self.stored[lane]);
        }
    }
}

/// The taints of a simdgroup.
pub(super) struct RegisterTaints {
    registers: Vec<Lanes>,
    /// For each lane, the condition of a branch that it took, and the block at which the ways rejoin.
    guards: [(Taint, usize); LANES],
}

impl RegisterTaints {
    pub fn new(registers: usize) -> Self {
        Self { registers: vec![[0; LANES]; registers], guards: Default::default() }
    }

    fn write(&mut self, dst: Reg, taints: Lanes, mask: Mask) {
        lanes(mask).for_each(|lane| self.registers[dst.index()][lane] = taints[lane]);
    }

    /// Goes before the instruction, which may overwrite its operands' `values`.
    pub fn before(&mut self, inst: &Inst, mask: Mask, values: &[Lanes], memory: &mut MemoryTaints) {
        let (of, value) = (|reg: Reg| &self.registers[reg.index()], |reg: Reg| &values[reg.index()]);
        let worst = |taints: &Lanes| lanes(mask).map(|lane| taints[lane]).max().unwrap_or(0);
        match *inst {
            Inst::Fence | Inst::SimdBarrier => {}
            Inst::Load { pointer, .. } => memory.matters(worst(of(pointer))),
            Inst::Store { pointer, value, .. } | Inst::Atomic { pointer, value, .. } => {
                memory.matters(worst(of(pointer)));
                let other =
                    if let Inst::Atomic { op: Atomic::CompareExchange(it), .. } = *inst { it } else { value };
                memory.stored = from_fn(|lane| of(value)[lane].max(of(other)[lane]));
                memory.guard = self.guards.map(|(taint, _)| taint);
            }
            Inst::Pure { dst, op, args: [a, b, c] } => {
                let is_zero = |reg, lane: usize| of(reg)[lane] == 0 && value(reg)[lane] == 0;
                let is_full = |reg, lane: usize| of(reg)[lane] == 0 && value(reg)[lane] == op.to.mask();
                let result = from_fn(|lane| match op.op {
                    Op::Select => of(a)[lane].max(of(if value(a)[lane] != 0 { b } else { c })[lane]),
                    Op::Int(BinaryOp::And | BinaryOp::Mul) if is_zero(a, lane) || is_zero(b, lane) => 0,
                    Op::Int(BinaryOp::Or) if is_full(a, lane) || is_full(b, lane) => 0,
                    _ => of(a)[lane].max(of(b)[lane]).max(of(c)[lane]),
                });
                self.write(dst, result, mask);
            }
            Inst::Shuffle { dst, value: source, lane: from } => {
                let taints = simd::active_only(of(source), mask);
                self.write(
                    dst,
                    from_fn(|lane| of(from)[lane].max(taints[value(from)[lane] as usize % LANES])),
                    mask,
                );
            }
            Inst::Ballot { dst, condition } => self.write(dst, [worst(of(condition)); LANES], mask),
            Inst::Fold { dst, value, fold } => {
                let fold = Fold { op: Typed::on(Op::Max { signed: false }, Ty::U64), identity: 0, ..fold };
                self.write(dst, simd::fold(fold, of(value), mask), mask);
            }
            Inst::MatrixProduct { dst, args } => {
                // NaN spreads along the same rows and columns.
                let nans = args
                    .map(|arg| of(arg).map(|taint| if taint == 0 { 0 } else { f32::NAN.to_bits().into() }));
                let taint = args.map(|arg| worst(of(arg))).into_iter().max().unwrap_or(0);
                for (dst, result) in dst.into_iter().zip(simd::matrix_product(nans.each_ref(), mask)) {
                    self.write(dst, result.map(|bits| if bits == 0 { 0 } else { taint }), mask);
                }
            }
        }
    }

    pub fn after(&mut self, inst: &Inst, mask: Mask, memory: &mut MemoryTaints) {
        let loaded = std::mem::take(&mut memory.loaded);
        if let Inst::Load { dst, .. } | Inst::Atomic { dst, .. } = *inst {
            self.write(dst, loaded, mask);
        }
    }

    pub fn branch(&mut self, program: &Program, block: usize, condition: Reg, mask: Mask) {
        for lane in lanes(mask) {
            if let (0, taint @ 1..) = (self.guards[lane].0, self.registers[condition.index()][lane]) {
                self.guards[lane] = (taint, program.post_dominator(block));
            }
        }
    }

    pub fn follow(&mut self, edge: &Edge, mask: Mask) {
        edge.moves.iter().for_each(|&(dst, src)| self.write(dst, self.registers[src.index()], mask));
        for lane in lanes(mask) {
            if edge.to >= self.guards[lane].1 {
                self.guards[lane] = (0, 0);
            }
        }
    }
}
