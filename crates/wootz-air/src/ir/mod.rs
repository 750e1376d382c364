//! The IR that both back ends run: one function over scalar registers, with memory in numbered regions.
//!
//! The order of the blocks is a schedule. Every edge goes forwards, except that a loop is a run of blocks whose
//! last, its latch, jumps back to its first. So a simdgroup that always runs the earliest block at which any of
//! its lanes wait has them rejoin after each branch and loop. The lanes that run a block together in that
//! schedule are the *active* lanes of its simd operations, on every device.

pub(crate) mod math;
mod op;
mod prune;
mod slots;

use std::collections::BTreeSet;
use std::sync::OnceLock;

pub(crate) use op::{Evaluator, Op, Typed};
pub(crate) use slots::Slots;

/// Lanes in a simdgroup.
pub(crate) const LANES: usize = 32;
pub(crate) const MAX_GROUP_THREADS: u32 = 1024;
/// The most pointers that the argument buffers of one launch may hold. On CUDA each takes 8 of the 4,096 bytes of
/// a kernel's parameters.
pub const MAX_INDIRECT: usize = 384;

/// A kernel with its function constants set, ready for either back end.
#[derive(Debug)]
pub struct Program {
    pub(crate) registers: Vec<Register>,
    pub(crate) blocks: Vec<Block>,
    pub(crate) regions: Vec<Region>,
    pub(crate) max_threads: u32,
    /// What each [`Line`] but the first stands for.
    pub(crate) lines: Vec<String>,
    pub(crate) slots: OnceLock<Slots>,
}

impl Program {
    /// The arguments that the code can reach, and that must therefore be bound, in no particular order.
    pub fn used_arguments(&self) -> impl Iterator<Item = usize> {
        self.regions.iter().filter_map(|region| match region.kind {
            RegionKind::Buffer(argument) | RegionKind::ThreadgroupArgument(argument) => Some(argument),
            _ => None,
        })
    }

    /// The bits that the interpreter takes as a pointer to the indirect binding at this position.
    pub fn indirect_pointer(&self, position: usize) -> u64 {
        Address::start_of(self.regions.len() + position)
    }

    /// If the block is a latch, the header of its loop.
    pub(crate) fn header_of(&self, block: usize) -> Option<usize> {
        self.blocks[block].end.edges().first().map(|edge| edge.to).filter(|&to| to <= block)
    }

    /// The first block that every way on from this one passes, where going round a loop counts as leaving it.
    /// It is the number of blocks if the ways only meet by returning.
    pub(crate) fn post_dominator(&self, block: usize) -> usize {
        let onward = |from: usize| {
            let edges = self.blocks[from].end.edges();
            let targets = edges.iter().map(move |edge| edge.to.max(from + 1));
            targets.chain(edges.is_empty().then_some(self.blocks.len()))
        };
        let mut waiting: BTreeSet<_> = onward(block).collect();
        while let Some(first) = waiting.pop_first() {
            if waiting.is_empty() {
                return first;
            }
            waiting.extend(onward(first));
        }
        self.blocks.len()
    }

    /// Such as `scan.metal:12`.
    pub(crate) fn line(&self, line: Line) -> Option<&str> {
        Some(&self.lines[usize::from(line.0.checked_sub(1)?)])
    }

    pub(crate) fn register(&self, reg: Reg) -> Register {
        self.registers[reg.index()]
    }

    pub(crate) fn instructions(&self) -> impl Iterator<Item = &Inst> {
        self.blocks.iter().flat_map(|block| &block.instructions)
    }
}

/// An index into [`Program::registers`]. Each lane has its own value, in the low bits with zeros above.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reg(pub u32);

impl Reg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Register {
    pub ty: Ty,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    /// Written by one instruction, or by the moves of edges.
    Computed,
    /// These bits. Those of a pointer are an [`Address`].
    Constant(u64),
    /// Any value will do. It reads as zero, and storing it does nothing.
    Undefined,
    Input(Input),
}

/// The 32-bit facts about a thread from which all built-in arguments follow. The numbers are axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    /// Its index in its threadgroup, as clipped, with x fastest.
    Thread,
    /// `Thread / 32`, an input of its own because all lanes share it.
    Simdgroup,
    Position(usize),
    GroupPosition(usize),
    GroupSize(usize),
    UnclippedGroupSize(usize),
    GridSize(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ty {
    /// 1 to 64 bits.
    Int(u32),
    /// The 16-bit types are only stored and converted; arithmetic is in `Float`.
    Half,
    BFloat,
    Float,
    Pointer(Space),
}

impl Ty {
    pub const BOOL: Self = Self::Int(1);
    pub const U32: Self = Self::Int(32);
    pub const U64: Self = Self::Int(64);

    pub fn bits(self) -> u32 {
        match self {
            Self::Int(bits) => bits,
            Self::Half | Self::BFloat => 16,
            Self::Float => 32,
            Self::Pointer(_) => 64,
        }
    }

    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// A value with all its bits set.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Half | Self::BFloat | Self::Float)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    Thread,
    Device,
    Constant,
    Threadgroup,
}

impl Space {
    /// The space with this number in AIR.
    pub fn numbered(number: u32) -> Option<Self> {
        [Self::Thread, Self::Device, Self::Constant, Self::Threadgroup].get(number as usize).copied()
    }
}

/// One object in memory.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    /// What an error calls it.
    pub name: String,
    pub kind: RegionKind,
}

#[derive(Clone, Debug)]
pub(crate) enum RegionKind {
    /// What null points to, and any region that the code no longer mentions.
    Nothing,
    /// The buffer that is bound to this argument.
    Buffer(usize),
    ThreadgroupArgument(usize),
    /// Memory of each thread or threadgroup, with no initial value.
    Variable {
        space: Space,
        size: usize,
        align: usize,
    },
    Constant {
        bytes: Vec<u8>,
        align: usize,
    },
}

/// A pointer as a region and a signed offset, packed so that adding to the bits adds to the offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub region: usize,
    pub offset: i64,
}

impl Address {
    /// The rest of the 16 bits is for indirect bindings.
    pub const MAX_REGIONS: usize = (1 << 16) - MAX_INDIRECT;
    const BIAS: i64 = 1 << 47;

    #[inline]
    pub fn unpack(bits: u64) -> Self {
        Self { region: (bits >> 48) as usize, offset: (bits & (u64::MAX >> 16)) as i64 - Self::BIAS }
    }

    /// The bits of a pointer to the start of a region.
    pub fn start_of(region: usize) -> u64 {
        (region as u64) << 48 | Self::BIAS as u64
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub instructions: Vec<Inst>,
    pub end: End,
}

#[derive(Clone, Debug)]
pub(crate) enum End {
    Return,
    Trap(Trap),
    Jump(Edge),
    /// The first edge is taken when the condition holds.
    Branch(Reg, [Edge; 2]),
    /// Waits for the rest of the threadgroup first.
    Barrier(Edge),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Trap {
    /// Code that is not meant to be reached.
    Unreachable,
    /// A recursive call beyond this many, which is as far as they were inlined.
    TooDeep(usize),
}

impl End {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Return | Self::Trap(_) => &[],
            Self::Jump(edge) | Self::Barrier(edge) => std::slice::from_ref(edge),
            Self::Branch(_, edges) => edges,
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Return | Self::Trap(_) => &mut [],
            Self::Jump(edge) | Self::Barrier(edge) => std::slice::from_mut(edge),
            Self::Branch(_, edges) => edges,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Edge {
    pub to: usize,
    /// (destination, source) pairs for the lanes that take the edge. They are simultaneous during lowering,
    /// and in a finished program run in order.
    pub moves: Vec<(Reg, Reg)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Inst {
    /// Operands that the operation does not have repeat the first.
    Pure {
        dst: Reg,
        op: Typed,
        args: [Reg; 3],
    },
    Load {
        dst: Reg,
        pointer: Reg,
        access: Access,
    },
    Store {
        pointer: Reg,
        value: Reg,
        access: Access,
    },
    /// Gives what the memory held before.
    Atomic {
        dst: Reg,
        op: Atomic,
        pointer: Reg,
        value: Reg,
        access: Access,
    },
    Fence,
    /// The value of lane `lane % 32`, or zero if that lane is not active.
    Shuffle {
        dst: Reg,
        value: Reg,
        lane: Reg,
    },
    /// The active lanes in which the condition holds, as 32 bits.
    Ballot {
        dst: Reg,
        condition: Reg,
    },
    Fold {
        dst: Reg,
        value: Reg,
        fold: Fold,
    },
    /// `a × b + c` for 8 × 8 matrices of floats; `args` has this lane's two elements of each.
    /// With lane bits b4..b0, those are in row 4·b4 + 2·b2 + b1, from column 4·b3 + 2·b0.
    MatrixProduct {
        dst: [Reg; 2],
        args: [Reg; 6],
    },
    SimdBarrier,
}

/// An access of 1, 2, 4 or 8 bytes, at a multiple of its size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub bytes: usize,
    pub mode: Mode,
    pub line: Line,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Plain,
    Volatile,
    /// A part of a block copy, and so perhaps of a struct's padding.
    Copy,
}

impl Mode {
    pub fn of(volatile: bool) -> Self {
        if volatile { Self::Volatile } else { Self::Plain }
    }
}

/// A line of the source: see [`Program::line`]. The default is one that is not known.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Line(pub u16);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Atomic {
    Load,
    Exchange,
    /// Exchanges only if the memory holds this register's value.
    CompareExchange(Reg),
    Update(Typed),
}

/// Combines the active lanes of each run of `width` lanes. With all 32 active it does so as a tree (a butterfly,
/// or the doubling steps of a scan), and otherwise in lane order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fold {
    pub op: Typed,
    pub identity: u64,
    pub width: usize,
    pub extent: Extent,
}

/// Which lanes a [`Fold`] combines for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    All,
    Inclusive,
    Exclusive,
}

/// Whether a register is read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Use,
    Definition,
}

impl Inst {
    /// Visits the registers that it reads, and then those that it writes.
    pub fn visit_mut(&mut self, mut visit: impl FnMut(Role, &mut Reg)) {
        let mut uses = |regs: &mut [&mut Reg]| regs.iter_mut().for_each(|reg| visit(Role::Use, reg));
        match self {
            Self::Fence | Self::SimdBarrier => {}
            Self::Pure { args, .. } => uses(&mut args.each_mut()),
            Self::MatrixProduct { args, .. } => uses(&mut args.each_mut()),
            Self::Load { pointer: a, .. }
            | Self::Ballot { condition: a, .. }
            | Self::Fold { value: a, .. } => {
                uses(&mut [a]);
            }
            Self::Atomic { op: Atomic::CompareExchange(a), pointer: b, value: c, .. } => uses(&mut [a, b, c]),
            Self::Store { pointer: a, value: b, .. }
            | Self::Atomic { pointer: a, value: b, .. }
            | Self::Shuffle { value: a, lane: b, .. } => uses(&mut [a, b]),
        }
        match self {
            Self::Store { .. } | Self::Fence | Self::SimdBarrier => {}
            Self::MatrixProduct { dst, .. } => dst.iter_mut().for_each(|dst| visit(Role::Definition, dst)),
            Self::Pure { dst, .. }
            | Self::Load { dst, .. }
            | Self::Atomic { dst, .. }
            | Self::Shuffle { dst, .. }
            | Self::Ballot { dst, .. }
            | Self::Fold { dst, .. } => visit(Role::Definition, dst),
        }
    }

    /// Visits its registers that have one role.
    pub fn each(mut self, wanted: Role, mut visit: impl FnMut(Reg)) {
        self.visit_mut(|role, reg| {
            if role == wanted {
                visit(*reg);
            }
        });
    }

    /// Whether it matters even if its result does not.
    pub fn has_effect(&self) -> bool {
        match self {
            Self::Load { access, .. } => access.mode == Mode::Volatile,
            _ => matches!(self, Self::Store { .. } | Self::Atomic { .. } | Self::Fence | Self::SimdBarrier),
        }
    }

    /// Whether it needs to know the active lanes. These also order the memory accesses of those lanes.
    pub fn is_simd(&self) -> bool {
        use Inst::*;
        matches!(self, Shuffle { .. } | Ballot { .. } | Fold { .. } | MatrixProduct { .. } | SimdBarrier)
    }
}

impl Block {
    /// Visits every mention of a register, in the order in which they run.
    pub fn visit_mut(&mut self, mut visit: impl FnMut(Role, &mut Reg)) {
        self.instructions.iter_mut().for_each(|inst| inst.visit_mut(&mut visit));
        if let End::Branch(condition, _) = &mut self.end {
            visit(Role::Use, condition);
        }
        for (dst, src) in self.end.edges_mut().iter_mut().flat_map(|edge| &mut edge.moves) {
            visit(Role::Use, src);
            visit(Role::Definition, dst);
        }
    }
}
