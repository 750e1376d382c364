//! The instructions that give a value without changing the flow of control.

use std::ops::Range;

use wootz_bitcode::{BinaryOp, CastOp, Op as Source, Type, TypeId, ValueId};

use super::Lowering;
use super::value::{Frame, Parts, ill_typed, part_of};
use crate::error::Result;
use crate::ir::{Mode, Op, Reg, Ty, math};

impl<'m> Lowering<'m> {
    /// Lowers an instruction or constant expression whose result has type `ty`. The caller checks that it does.
    pub(super) fn compute(&mut self, frame: &mut Frame<'m>, op: &Source, ty: TypeId) -> Result<Vec<Reg>> {
        Ok(match *op {
            Source::Binary { op, left, right } => {
                let (left, right) = self.pair(frame, left, right)?;
                left.iter().zip(&*right).map(|(&a, &b)| self.binary(op, a, b)).collect::<Result<_>>()?
            }
            Source::Compare { predicate, left, right } => {
                let (left, right) = self.pair(frame, left, right)?;
                let compare = |(&a, &b)| {
                    let operands = [a, b].map(|operand| self.b.widen(operand));
                    self.b.op(Op::Compare(predicate), &operands)
                };
                left.iter().zip(&*right).map(compare).collect()
            }
            Source::FNeg(value) => self.value(frame, value)?.iter().map(|&part| self.negate(part)).collect(),
            Source::Freeze(value) => {
                let parts = self.value(frame, value)?;
                let freeze = |&part| {
                    if self.b.is_undefined(part) { self.b.constant(self.b.ty(part), 0) } else { part }
                };
                parts.iter().map(freeze).collect()
            }
            Source::Select { condition, then, otherwise } => {
                let (conditions, (then, otherwise)) =
                    (self.value(frame, condition)?, self.pair(frame, then, otherwise)?);
                let choices = conditions.iter().cycle().zip(then.iter().zip(&*otherwise));
                choices
                    .map(|(&condition, (&then, &otherwise))| self.b.select(condition, then, otherwise))
                    .collect()
            }
            Source::Cast { op, value } => {
                let (parts, to) = (self.value(frame, value)?, self.scalar_types(ty)?);
                self.cast(op, &parts, &to)?
            }
            Source::GetElementPtr { source, base, ref indices } => {
                vec![self.element_pointer(frame, source, base, indices)?]
            }
            Source::Alloca { ty, count, align } => {
                let count = self.scalar(frame, count)?;
                vec![self.allocate(ty, self.b.known(count), align)?]
            }
            Source::Load { pointer, align, volatile } => {
                let pointer = self.scalar(frame, pointer)?;
                self.load_value(pointer, ty, align, Mode::of(volatile))?
            }
            _ => self.rearrange(frame, op)?,
        })
    }

    /// The instructions that pick scalars out of vectors and aggregates, and put them in.
    fn rearrange(&mut self, frame: &mut Frame<'m>, op: &Source) -> Result<Vec<Reg>> {
        Ok(match *op {
            Source::ExtractElement { vector, index } => {
                let (parts, index) = (self.value(frame, vector)?, self.scalar(frame, index)?);
                let mut chosen = *parts.first().ok_or_else(ill_typed)?;
                for (position, &part) in parts.iter().enumerate().skip(1) {
                    chosen = self.if_at(index, position, part, chosen);
                }
                vec![chosen]
            }
            Source::InsertElement { vector, element, index } => {
                let (parts, element) = (self.value(frame, vector)?, self.scalar(frame, element)?);
                let index = self.scalar(frame, index)?;
                parts
                    .iter()
                    .enumerate()
                    .map(|(position, &part)| self.if_at(index, position, element, part))
                    .collect()
            }
            Source::ShuffleVector { first, second, mask } => {
                let ((first, second), mask) = (self.pair(frame, first, second)?, self.value(frame, mask)?);
                let both = [first, second].concat();
                let pick = |&index: &Reg| {
                    let &part = both.get(self.b.known(index)? as usize)?;
                    Some(if self.b.is_undefined(index) { self.b.undefined(self.b.ty(part)) } else { part })
                };
                mask.iter().map(pick).collect::<Option<_>>().ok_or_else(ill_typed)?
            }
            Source::ExtractValue { aggregate, ref indices } => {
                let range = self.scalars_at(self.type_of(frame, aggregate), indices)?;
                self.value(frame, aggregate)?[range].to_vec()
            }
            Source::InsertValue { aggregate, value, ref indices } => {
                let range = self.scalars_at(self.type_of(frame, aggregate), indices)?;
                let (whole, part) = (self.value(frame, aggregate)?, self.value(frame, value)?);
                [&whole[..range.start], &part, &whole[range.end..]].concat()
            }
            _ => return Err(ill_typed()),
        })
    }

    /// Two operands of one type.
    fn pair(&mut self, frame: &mut Frame<'m>, left: ValueId, right: ValueId) -> Result<(Parts, Parts)> {
        if self.type_of(frame, left) != self.type_of(frame, right) {
            return Err(ill_typed());
        }
        Ok((self.value(frame, left)?, self.value(frame, right)?))
    }

    fn binary(&mut self, op: BinaryOp, a: Reg, b: Reg) -> Result<Reg> {
        let ty = self.b.ty(a);
        let op = match op {
            _ if matches!(ty, Ty::Int(_)) => Op::Int(op),
            _ if !ty.is_float() => return Err(ill_typed()),
            BinaryOp::Add => Op::FAdd,
            BinaryOp::Sub => Op::FSub,
            BinaryOp::Mul => Op::FMul,
            BinaryOp::SDiv => Op::FDiv,
            BinaryOp::SRem => Op::Math(&math::FMOD),
            _ => return Err(ill_typed()),
        };
        // A float has more than twice the digits of a half, so rounding twice changes nothing here.
        let operands = [a, b].map(|operand| self.b.widen(operand));
        let result = self.b.op(op, &operands);
        Ok(self.b.narrow(result, ty))
    }

    fn negate(&mut self, value: Reg) -> Reg {
        match self.b.ty(value) {
            Ty::Float => self.b.math(&math::NEGATE, &[value]),
            ty => {
                let bits = self.b.cast(value, Ty::Int(16));
                let flipped = self.b.op_with(Op::XOR, bits, 0x8000);
                self.b.cast(flipped, ty)
            }
        }
    }

    fn cast(&mut self, op: CastOp, parts: &[Reg], to: &[Ty]) -> Result<Vec<Reg>> {
        use CastOp::*;
        if op == BitCast {
            let bits: u32 = parts.iter().map(|&part| self.b.ty(part).bits()).sum();
            let fits = bits == to.iter().map(|ty| ty.bits()).sum();
            return if fits { Ok(self.b.repack(parts, to)) } else { Err(ill_typed()) };
        }
        let convert = |(&part, &ty)| match op {
            PtrToInt | IntToPtr | AddrSpaceCast => self.b.cast(part, ty),
            _ => self.b.convert(part, ty, matches!(op, SExt | SiToFp | FpToSi)),
        };
        Ok(parts.iter().zip(to).map(convert).collect())
    }

    /// `if index == position { then } else { otherwise }`.
    fn if_at(&mut self, index: Reg, position: usize, then: Reg, otherwise: Reg) -> Reg {
        if position as u64 > self.b.ty(index).mask() {
            return otherwise;
        }
        let here = self.b.op_with(Op::EQUAL, index, position as u64);
        self.b.select(here, then, otherwise)
    }

    /// Which of an aggregate's scalars belong to the part at `indices`.
    fn scalars_at(&mut self, mut ty: TypeId, indices: &[u64]) -> Result<Range<usize>> {
        let mut start = 0;
        for &index in indices {
            let (part, offset) = part_of(&self.module.types, ty, index).ok_or_else(ill_typed)?;
            start += self.leaves(ty)?.partition_point(|leaf| leaf.offset < offset);
            ty = part;
        }
        Ok(start..start + self.leaves(ty)?.len())
    }

    fn element_pointer(
        &mut self,
        frame: &mut Frame<'m>,
        source: TypeId,
        base: ValueId,
        indices: &[ValueId],
    ) -> Result<Reg> {
        let types = &self.module.types;
        let (mut pointer, mut ty, mut fixed) = (self.scalar(frame, base)?, source, 0u64);
        for (depth, &index) in indices.iter().enumerate() {
            let index = self.scalar(frame, index)?;
            if depth > 0 && matches!(types[ty], Type::Struct { .. }) {
                let field =
                    self.b.known(index).and_then(|field| part_of(types, ty, field)).ok_or_else(ill_typed)?;
                (ty, fixed) = (field.0, fixed.wrapping_add(field.1));
                continue;
            }
            if depth > 0 {
                ty = types.part(ty, 0).ok_or_else(ill_typed)?;
            }
            let index = self.b.resize(index, Ty::U64, true);
            let bytes = self.b.op_with(Op::MUL, index, self.size_of(ty)?);
            match self.b.known(bytes) {
                Some(bytes) => fixed = fixed.wrapping_add(bytes),
                None => pointer = self.b.op(Op::Offset, &[pointer, bytes]),
            }
        }
        Ok(self.offset(pointer, fixed))
    }
}
