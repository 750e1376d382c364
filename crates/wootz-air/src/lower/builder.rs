//! Appends instructions to a program, folding those whose results are already known.

use std::collections::HashMap;

use wootz_bitcode::BinaryOp;

use crate::error::{Error, Result};
use crate::ir::math::Math;
use crate::ir::*;

/// Bounds the interpreter's memory, to 1 GiB for the largest threadgroup.
const MAX_LIVE_VALUES: usize = 1 << 17;

pub(super) struct Builder {
    registers: Vec<Register>,
    /// Instructions go to the last.
    pub blocks: Vec<Block>,
    pub regions: Vec<Region>,
    pub lines: Vec<String>,
    /// The line that is being lowered.
    pub line: Line,
    interned: HashMap<Register, Reg>,
}

impl Builder {
    pub fn new() -> Self {
        let null = Region { name: String::new(), kind: RegionKind::Nothing };
        let (registers, blocks, lines, line, interned) = Default::default();
        let mut builder = Self { registers, blocks, regions: vec![null], lines, line, interned };
        builder.begin();
        builder
    }

    pub fn finish(self, max_threads: u32) -> Result<Program> {
        let Self { registers, blocks, regions, lines, .. } = self;
        let mut program =
            Program { registers, blocks, regions, max_threads, lines, slots: Default::default() };
        program.prune();
        if program.registers.len() > MAX_LIVE_VALUES && program.slots().count > MAX_LIVE_VALUES {
            return Err(Error::unsupported(format_args!(
                "a kernel with more than {MAX_LIVE_VALUES} values live at once"
            )));
        }
        Ok(program)
    }

    /// Starts a block, which returns unless it is given another end.
    pub fn begin(&mut self) -> usize {
        self.blocks.push(Block { instructions: Vec::new(), end: End::Return });
        self.current()
    }

    pub fn current(&self) -> usize {
        self.blocks.len() - 1
    }

    pub fn end(&mut self, end: End) {
        let block = self.current();
        self.blocks[block].end = end;
    }

    pub fn push(&mut self, inst: Inst) {
        let block = self.current();
        self.blocks[block].instructions.push(inst);
    }

    /// Appends an instruction, given the new register that it writes.
    pub fn define(&mut self, ty: Ty, make: impl FnOnce(Reg) -> Inst) -> Reg {
        let dst = self.variable(ty);
        self.push(make(dst));
        dst
    }

    /// An access to a `ty`, by the line that is being lowered.
    pub fn access(&self, ty: Ty, mode: Mode) -> Access {
        Access { bytes: ty.bytes(), mode, line: self.line }
    }

    pub fn register_count(&self) -> usize {
        self.registers.len()
    }

    pub fn variable(&mut self, ty: Ty) -> Reg {
        self.registers.push(Register { ty, origin: Origin::Computed });
        Reg(self.registers.len() as u32 - 1)
    }

    fn intern(&mut self, ty: Ty, origin: Origin) -> Reg {
        *self.interned.entry(Register { ty, origin }).or_insert_with_key(|&register| {
            self.registers.push(register);
            Reg(self.registers.len() as u32 - 1)
        })
    }

    /// A number. The only pointer that can be written this way is null.
    pub fn constant(&mut self, ty: Ty, bits: u64) -> Reg {
        self.intern(ty, Origin::Constant(if matches!(ty, Ty::Pointer(_)) { 0 } else { bits & ty.mask() }))
    }

    pub fn float(&mut self, value: f32) -> Reg {
        self.constant(Ty::Float, value.to_bits().into())
    }

    pub fn undefined(&mut self, ty: Ty) -> Reg {
        self.intern(ty, Origin::Undefined)
    }

    pub fn input(&mut self, input: Input) -> Reg {
        self.intern(Ty::U32, Origin::Input(input))
    }

    /// Adds a region, and gives a pointer to its start.
    pub fn region(&mut self, space: Space, name: String, kind: RegionKind) -> Result<Reg> {
        if self.regions.len() == Address::MAX_REGIONS {
            return Err(Error::unsupported(format_args!(
                "a kernel with {} variables in memory",
                Address::MAX_REGIONS
            )));
        }
        self.regions.push(Region { name, kind });
        Ok(self.intern(Ty::Pointer(space), Origin::Constant(Address::start_of(self.regions.len() - 1))))
    }

    pub fn ty(&self, reg: Reg) -> Ty {
        self.registers[reg.index()].ty
    }

    pub fn is_undefined(&self, reg: Reg) -> bool {
        self.registers[reg.index()].origin == Origin::Undefined
    }

    /// The register's bits, if they are known now.
    pub fn known(&self, reg: Reg) -> Option<u64> {
        match self.registers[reg.index()].origin {
            Origin::Constant(bits) => Some(bits),
            Origin::Undefined => Some(0),
            Origin::Computed | Origin::Input(_) => None,
        }
    }

    /// An operation whose result type follows from its operands.
    pub fn op(&mut self, op: Op, operands: &[Reg]) -> Reg {
        let to = match op {
            Op::Compare(_) => Ty::BOOL,
            Op::Select => self.ty(operands[1]),
            _ => self.ty(operands[0]),
        };
        self.op_to(op, to, operands)
    }

    /// `a op number`.
    pub fn op_with(&mut self, op: Op, a: Reg, number: u64) -> Reg {
        let b = self.constant(self.ty(a), number);
        self.op(op, &[a, b])
    }

    pub fn math(&mut self, math: &'static Math, operands: &[Reg]) -> Reg {
        self.op(Op::Math(math), operands)
    }

    pub fn select(&mut self, condition: Reg, then: Reg, otherwise: Reg) -> Reg {
        self.op(Op::Select, &[condition, then, otherwise])
    }

    pub fn op_to(&mut self, op: Op, to: Ty, operands: &[Reg]) -> Reg {
        let args = std::array::from_fn(|index| *operands.get(index).unwrap_or(&operands[0]));
        let op = Typed { op, from: self.ty(args[0]), to };
        self.fold(op, args).unwrap_or_else(|| self.define(to, |dst| Inst::Pure { dst, op, args }))
    }

    fn fold(&mut self, op: Typed, [a, b, c]: [Reg; 3]) -> Option<Reg> {
        use BinaryOp::*;
        let is_pointer = |ty| matches!(ty, Ty::Pointer(_));
        match (op.op, [a, b, c].map(|reg| self.known(reg))) {
            (Op::Cast | Op::SignExtend, _) if op.from == op.to => Some(a),
            (Op::Select, [Some(condition), ..]) => Some(if condition != 0 { b } else { c }),
            (Op::Select, _) if b == c => Some(b),
            (Op::Offset, [_, Some(0), _]) => Some(a),
            // What a pointer's bits are depends on the device, so only arithmetic within a region folds.
            (Op::Offset, [Some(base), Some(bytes), _]) if is_pointer(op.from) => {
                let moved = base.wrapping_add(bytes);
                let stays = Address::unpack(moved).region == Address::unpack(base).region;
                stays.then(|| self.intern(op.to, Origin::Constant(moved)))
            }
            _ if is_pointer(op.from) || is_pointer(op.to) => None,
            (_, [Some(a), Some(b), Some(c)]) => Some(self.constant(op.to, op.evaluate([a, b, c]))),
            (Op::Int(Add | Sub | Or | Xor | Shl | LShr | AShr), [_, Some(0), _])
            | (Op::Int(Mul | UDiv | SDiv), [_, Some(1), _])
            | (Op::Int(Mul | And), [Some(0), ..]) => Some(a),
            (Op::Int(Add | Or | Xor), [Some(0), ..]) | (Op::Int(Mul | And), [_, Some(0), _]) => Some(b),
            (Op::Int(Or), [Some(bits), ..] | [_, Some(bits), _]) if bits == op.to.mask() => {
                Some(self.constant(op.to, bits))
            }
            _ => None,
        }
    }

    /// The same bits in another type, cut short or padded with zeros.
    pub fn cast(&mut self, value: Reg, to: Ty) -> Reg {
        if self.is_undefined(value) { self.undefined(to) } else { self.op_to(Op::Cast, to, &[value]) }
    }

    /// An integer at another width.
    pub fn resize(&mut self, value: Reg, to: Ty, signed: bool) -> Reg {
        let extends = signed && to.bits() > self.ty(value).bits();
        self.op_to(if extends { Op::SignExtend } else { Op::Cast }, to, &[value])
    }

    /// A 16-bit float as a `Float`; anything else as it is.
    pub fn widen(&mut self, value: Reg) -> Reg {
        match self.ty(value) {
            Ty::Half | Ty::BFloat => self.op_to(Op::Convert, Ty::Float, &[value]),
            _ => value,
        }
    }

    /// Undoes [`widen`](Self::widen).
    pub fn narrow(&mut self, value: Reg, to: Ty) -> Reg {
        match to {
            Ty::Half | Ty::BFloat => self.op_to(Op::Convert, to, &[value]),
            _ => value,
        }
    }

    /// Converts a number by value. `signed` describes whichever side is an integer, the source if both are.
    pub fn convert(&mut self, value: Reg, to: Ty, signed: bool) -> Reg {
        let from = self.ty(value);
        let value = if from == to { return value } else { self.widen(value) };
        let converted = match (from.is_float(), to.is_float()) {
            (false, false) => self.resize(value, to, signed),
            (false, true) => self.op_to(Op::ToFloat { signed }, Ty::Float, &[value]),
            (true, false) => self.op_to(Op::ToInt { signed }, to, &[value]),
            (true, true) => value,
        };
        self.narrow(converted, to)
    }

    /// Lays `parts` end to end, lowest bits first, and cuts them up into the types `to`, which have as many bits.
    pub fn repack(&mut self, parts: &[Reg], to: &[Ty]) -> Vec<Reg> {
        // How many bits of `parts[next]` are used up.
        let (mut next, mut used) = (0, 0);
        let mut piece = |ty: Ty| {
            let (mut filled, mut whole) = (0, None);
            while filled < ty.bits() {
                let (part, width) = (parts[next], self.ty(parts[next]).bits());
                let taken = (width - used).min(ty.bits() - filled);
                let placed = if width == ty.bits() && taken == width {
                    part
                } else {
                    let bits = self.cast(part, Ty::Int(width));
                    let lowered = self.op_with(Op::SHR, bits, used.into());
                    let resized = self.cast(lowered, Ty::Int(ty.bits()));
                    self.op_with(Op::SHL, resized, filled.into())
                };
                whole = Some(whole.map_or(placed, |whole| self.op(Op::OR, &[whole, placed])));
                (filled, used) = (filled + taken, used + taken);
                if used == width {
                    (next, used) = (next + 1, 0);
                }
            }
            self.cast(whole.expect("every type has at least one bit"), ty)
        };
        to.iter().map(|&ty| piece(ty)).collect()
    }
}
