//! Loads, stores, thread variables and block copies, all as naturally aligned scalar accesses.

use std::rc::Rc;

use wootz_bitcode::{Type, TypeId, ValueId};

use super::Lowering;
use super::value::{Frame, Leaf, only};
use crate::error::{Error, Result};
use crate::ir::{Address, Edge, End, Inst, Mode, Op, Reg, RegionKind, Space, Ty};

/// The most bytes of variables that one thread may have.
const MAX_THREAD_BYTES: usize = 256 << 10;
/// Block copies of up to this many accesses are written out, so that CUDA can keep their variables in registers.
const MAX_UNROLLED: u64 = 256;

/// What a block copy writes.
#[derive(Clone, Copy)]
pub(super) enum Filling {
    /// What this points to, which does not overlap the destination.
    From(Reg),
    /// What this points to, which may.
    Overlapping(Reg),
    Byte(Reg),
}

impl<'m> Lowering<'m> {
    pub(super) fn offset(&mut self, pointer: Reg, bytes: u64) -> Reg {
        let bytes = self.b.constant(Ty::U64, bytes);
        self.b.op(Op::Offset, &[pointer, bytes])
    }

    /// A thread variable. Each inlined copy of a function has its own.
    pub(super) fn allocate(&mut self, ty: TypeId, count: Option<u64>, align: Option<u32>) -> Result<Reg> {
        let count = count.ok_or_else(|| Error::unsupported("a thread array of varying length"))?;
        let size = usize::try_from(self.size_of(ty)?.saturating_mul(count)).unwrap_or(usize::MAX);
        self.thread_bytes = self.thread_bytes.saturating_add(size);
        if self.thread_bytes > MAX_THREAD_BYTES {
            return Err(Error::unsupported(format_args!(
                "more than {MAX_THREAD_BYTES} bytes of thread variables"
            )));
        }
        let kind =
            RegionKind::Variable { space: Space::Thread, size, align: self.alignment(ty, align) as usize };
        self.b.region(Space::Thread, "a thread variable".into(), kind)
    }

    /// The copy that a callee gets of an argument that is passed by value.
    pub(super) fn private_copy(&mut self, pointer: &[Reg], ty: TypeId) -> Result<Reg> {
        let Type::Pointer { pointee: Some(pointee), .. } = self.module.types[ty] else {
            return Err(Error::unsupported("passing an opaque pointer's target by value"));
        };
        let (copy, size) = (self.allocate(pointee, Some(1), None)?, self.size_of(pointee)?);
        let size = self.b.constant(Ty::U64, size);
        self.fill(copy, Filling::From(only(pointer)?), size, self.alignment(pointee, None))?;
        Ok(copy)
    }

    fn alignment(&self, ty: TypeId, stated: Option<u32>) -> u64 {
        stated.map(u64::from).or(self.module.types.layout(ty).map(|layout| layout.align)).unwrap_or(1)
    }

    fn leaves_in_memory(&mut self, ty: TypeId) -> Result<Rc<[Leaf]>> {
        let leaves = self.leaves(ty)?;
        if matches!(self.module.types[ty], Type::Vector { .. })
            && leaves.iter().any(|leaf| leaf.ty.bits() % 8 != 0)
        {
            return Err(Error::unsupported("a vector of bits in memory"));
        }
        Ok(leaves)
    }

    pub(super) fn load_value(
        &mut self,
        pointer: Reg,
        ty: TypeId,
        align: Option<u32>,
        mode: Mode,
    ) -> Result<Vec<Reg>> {
        let (leaves, align) = (self.leaves_in_memory(ty)?, self.alignment(ty, align));
        let load = |leaf: &Leaf| {
            let (piece, count) = pieces(leaf, align);
            let parts: Vec<_> = (0..count)
                .map(|index| {
                    let at = self.offset(pointer, leaf.offset + index * piece.bytes() as u64);
                    self.load(at, piece, mode)
                })
                .collect();
            self.b.repack(&parts, &[leaf.ty])[0]
        };
        Ok(leaves.iter().map(load).collect())
    }

    pub(super) fn store_value(
        &mut self,
        frame: &mut Frame<'m>,
        pointer: ValueId,
        value: ValueId,
        align: Option<u32>,
        mode: Mode,
    ) -> Result<()> {
        let (ty, pointer, parts) =
            (self.type_of(frame, value), self.scalar(frame, pointer)?, self.value(frame, value)?);
        let align = self.alignment(ty, align);
        for (leaf, &part) in self.leaves_in_memory(ty)?.iter().zip(&*parts) {
            if self.b.is_undefined(part) {
                continue;
            }
            let (piece, count) = pieces(leaf, align);
            let padded = if let Ty::Int(_) = leaf.ty {
                self.b.cast(part, Ty::Int(leaf.ty.bytes() as u32 * 8))
            } else {
                part
            };
            for (value, index) in self.b.repack(&[padded], &vec![piece; count as usize]).into_iter().zip(0..)
            {
                let at = self.offset(pointer, leaf.offset + index * piece.bytes() as u64);
                self.store(at, value, mode);
            }
        }
        Ok(())
    }

    /// Loads a scalar of 1, 2, 4 or 8 bytes.
    pub(super) fn load(&mut self, pointer: Reg, ty: Ty, mode: Mode) -> Reg {
        if let Some(bits) = self.constant_at(pointer, ty) {
            return self.b.constant(ty, bits);
        }
        let access = self.b.access(ty, mode);
        self.b.define(ty, |dst| Inst::Load { dst, pointer, access })
    }

    pub(super) fn store(&mut self, pointer: Reg, value: Reg, mode: Mode) {
        self.b.push(Inst::Store { pointer, value, access: self.b.access(self.b.ty(value), mode) });
    }

    fn constant_at(&self, pointer: Reg, ty: Ty) -> Option<u64> {
        let Address { region, offset } = Address::unpack(self.b.known(pointer)?);
        let RegionKind::Constant { bytes, .. } = &self.b.regions.get(region)?.kind else { return None };
        let bytes = bytes.get(usize::try_from(offset).ok()?..)?.get(..ty.bytes())?;
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        (bits == 0 || !matches!(ty, Ty::Pointer(_))).then_some(bits)
    }

    /// Writes `len` bytes at `dst`. All pointers have the alignment `align`.
    pub(super) fn fill(&mut self, dst: Reg, filling: Filling, len: Reg, align: u64) -> Result<()> {
        let len = self.b.cast(len, Ty::U64);
        // Only the compiler's own variables are sure to be as aligned as they claim: Apple's GPUs forgive a cast
        // that promises more than 4 bytes.
        let (Filling::From(src) | Filling::Overlapping(src) | Filling::Byte(src)) = filling;
        let is_shared = |reg| matches!(self.b.ty(reg), Ty::Pointer(space) if space != Space::Thread);
        let widest = if is_shared(dst) || is_shared(src) { 4 } else { 8 };
        let size = 1u64 << (self.b.known(len).unwrap_or(1) | align | widest).trailing_zeros();
        let ty = Ty::Int(size as u32 * 8);
        let read = |this: &mut Self, offset: Reg| {
            if let Filling::Byte(byte) = filling {
                let byte = this.b.cast(byte, ty);
                return this.b.op_with(Op::MUL, byte, u64::MAX / 255);
            }
            let at = this.b.op(Op::Offset, &[src, offset]);
            this.load(at, ty, Mode::Copy)
        };
        let write = |this: &mut Self, offset: Reg, value: Reg| {
            let at = this.b.op(Op::Offset, &[dst, offset]);
            this.store(at, value, Mode::Copy);
        };

        if let Some(count) = self.b.known(len).map(|len| len / size).filter(|&count| count <= MAX_UNROLLED) {
            let offsets: Vec<_> = (0..count).map(|index| self.b.constant(Ty::U64, index * size)).collect();
            let values: Vec<_> = offsets.iter().map(|&offset| read(self, offset)).collect();
            offsets.into_iter().zip(values).for_each(|(offset, value)| write(self, offset, value));
            return self.spend(count as usize);
        }
        let (done, zero) = (self.b.variable(Ty::U64), self.b.constant(Ty::U64, 0));
        let head = self.b.current() + 1;
        self.b.end(End::Jump(Edge { to: head, moves: vec![(done, zero)] }));
        self.b.begin();
        let more = self.b.op(Op::LESS, &[done, len]);
        self.b.end(End::Branch(more, [head + 1, head + 2].map(|to| Edge { to, moves: Vec::new() })));
        self.b.begin();
        let next = self.b.op_with(Op::ADD, done, size);
        let mut offset = done;
        if let Filling::Overlapping(_) = filling {
            let (upwards, from_end) = (self.b.op(Op::LESS, &[src, dst]), self.b.op(Op::SUB, &[len, next]));
            offset = self.b.select(upwards, from_end, done);
        }
        let value = read(self, offset);
        write(self, offset, value);
        self.b.end(End::Jump(Edge { to: head, moves: vec![(done, next)] }));
        self.b.begin();
        Ok(())
    }
}

/// The type and number of the aligned accesses that cover a scalar of a value with alignment `align`.
fn pieces(leaf: &Leaf, align: u64) -> (Ty, u64) {
    let bytes = leaf.ty.bytes() as u64;
    let size = 1 << (bytes | align | leaf.offset).trailing_zeros();
    let is_whole = u64::from(leaf.ty.bits()) == size * 8;
    (if is_whole { leaf.ty } else { Ty::Int(size as u32 * 8) }, bytes / size)
}
