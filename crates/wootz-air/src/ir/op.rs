//! Operations on scalars, and their meaning. Constant folding and the interpreter both evaluate them here.

use half::{bf16, f16};
use wootz_bitcode::{BinaryOp, Predicate};

use super::Ty;
use super::math::Math;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    /// Wraps. Dividing by zero gives zero, and so does the remainder. Shifts count modulo 32, or 64 for types
    /// wider than 32 bits.
    Int(BinaryOp),
    Min {
        signed: bool,
    },
    Max {
        signed: bool,
    },
    /// The upper half of the full product.
    MulHigh {
        signed: bool,
    },
    LeadingZeros,
    PopCount,
    ReverseBits,
    Compare(Predicate),
    /// `if a { b } else { c }`.
    Select,
    /// Keeps the bits: drops the upper ones, or adds zeros.
    Cast,
    SignExtend,
    /// Adds 64 bits of bytes to a pointer.
    Offset,
    /// To or from `Float`, from or to a 16-bit type. Rounds to nearest even.
    Convert,
    ToFloat {
        signed: bool,
    },
    /// Rounds towards zero and saturates. NaN gives zero.
    ToInt {
        signed: bool,
    },
    FAdd,
    FSub,
    FMul,
    FDiv,
    Fma,
    /// As IEEE's `minimumNumber`: a NaN loses to a number, and −0 is below 0.
    FMin,
    FMax,
    Math(&'static Math),
}

impl Op {
    pub const ADD: Self = Self::Int(BinaryOp::Add);
    pub const SUB: Self = Self::Int(BinaryOp::Sub);
    pub const MUL: Self = Self::Int(BinaryOp::Mul);
    pub const AND: Self = Self::Int(BinaryOp::And);
    pub const OR: Self = Self::Int(BinaryOp::Or);
    pub const XOR: Self = Self::Int(BinaryOp::Xor);
    pub const SHL: Self = Self::Int(BinaryOp::Shl);
    pub const SHR: Self = Self::Int(BinaryOp::LShr);
    pub const DIV: Self = Self::Int(BinaryOp::UDiv);
    pub const REM: Self = Self::Int(BinaryOp::URem);

    const NEVER: Predicate =
        Predicate { less: false, equal: false, greater: false, unordered: false, signed: false };
    pub const EQUAL: Self = Self::Compare(Predicate { equal: true, ..Self::NEVER });
    pub const UNEQUAL: Self =
        Self::Compare(Predicate { less: true, greater: true, unordered: true, ..Self::NEVER });
    pub const LESS: Self = Self::less(false);

    pub const fn less(signed: bool) -> Self {
        Self::Compare(Predicate { less: true, signed, ..Self::NEVER })
    }

    pub const fn shift_right(signed: bool) -> Self {
        Self::Int(if signed { BinaryOp::AShr } else { BinaryOp::LShr })
    }
}

/// An operation with the types of its first operand and its result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Typed {
    pub op: Op,
    pub from: Ty,
    pub to: Ty,
}

/// Receives an operation as a closure over the bits of three operands, so that a loop around it is compiled
/// for that operation alone.
pub(crate) trait Evaluator {
    type Output;
    fn with(self, f: impl Fn(u64, u64, u64) -> u64) -> Self::Output;
}

impl Evaluator for [u64; 3] {
    type Output = u64;

    fn with(self, f: impl Fn(u64, u64, u64) -> u64) -> u64 {
        f(self[0], self[1], self[2])
    }
}

#[inline]
fn float(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

#[inline]
fn bits(value: f32) -> u64 {
    value.to_bits().into()
}

impl Typed {
    /// An operation whose result has the type of its operands.
    pub fn on(op: Op, ty: Ty) -> Self {
        Self { op, from: ty, to: ty }
    }

    #[inline]
    pub fn evaluate<E: Evaluator>(self, e: E) -> E::Output {
        let (width, mask) = (self.from.bits(), self.to.mask());
        let spare = 64 - width;
        let extend = move |a: u64| (a << spare) as i64 >> spare;
        // Flipping the sign bit makes signed order unsigned.
        let flip = move |signed: bool| u64::from(signed) << (width - 1);
        match self.op {
            Op::Int(op) => self.integer(op, e),
            Op::Min { signed } => e.with(|a, b, _| if a ^ flip(signed) < b ^ flip(signed) { a } else { b }),
            Op::Max { signed } => e.with(|a, b, _| if a ^ flip(signed) < b ^ flip(signed) { b } else { a }),
            Op::MulHigh { signed: false } => {
                e.with(|a, b, _| ((u128::from(a) * u128::from(b)) >> width) as u64)
            }
            Op::MulHigh { signed: true } => {
                e.with(|a, b, _| ((i128::from(extend(a)) * i128::from(extend(b))) >> width) as u64 & mask)
            }
            Op::LeadingZeros => e.with(|a, _, _| a.leading_zeros().saturating_sub(spare).into()),
            Op::PopCount => e.with(|a, _, _| a.count_ones().into()),
            Op::ReverseBits => e.with(|a, _, _| a.reverse_bits() >> spare),
            Op::Compare(p) if self.from == Ty::Float => e.with(|a, b, _| {
                let (a, b) = (float(a), float(b));
                let ordered = (p.less & (a < b)) | (p.equal & (a == b)) | (p.greater & (a > b));
                (ordered | (p.unordered & (a.is_nan() | b.is_nan()))).into()
            }),
            Op::Compare(p) => e.with(|a, b, _| {
                let (a, b) = (a ^ flip(p.signed), b ^ flip(p.signed));
                ((p.less & (a < b)) | (p.equal & (a == b)) | (p.greater & (a > b))).into()
            }),
            Op::Select => e.with(|a, b, c| if a != 0 { b } else { c }),
            Op::Cast => e.with(|a, _, _| a & mask),
            Op::SignExtend => e.with(|a, _, _| extend(a) as u64 & mask),
            Op::Offset => e.with(|a, b, _| a.wrapping_add(b)),
            Op::Convert => match (self.from, self.to) {
                (Ty::Half, _) => e.with(|a, _, _| bits(f16::from_bits(a as u16).to_f32())),
                (Ty::BFloat, _) => e.with(|a, _, _| a << 16),
                (_, Ty::Half) => e.with(|a, _, _| f16::from_f32(float(a)).to_bits().into()),
                _ => e.with(|a, _, _| bf16::from_f32(float(a)).to_bits().into()),
            },
            Op::ToFloat { signed: true } => e.with(|a, _, _| bits(extend(a) as f32)),
            Op::ToFloat { signed: false } => e.with(|a, _, _| bits(a as f32)),
            Op::ToInt { signed: false } => e.with(|a, _, _| (float(a) as u64).min(mask)),
            Op::ToInt { signed: true } => {
                let highest = (mask >> 1) as i64;
                e.with(|a, _, _| (float(a) as i64).clamp(!highest, highest) as u64 & mask)
            }
            Op::FAdd => e.with(|a, b, _| bits(float(a) + float(b))),
            Op::FSub => e.with(|a, b, _| bits(float(a) - float(b))),
            Op::FMul => e.with(|a, b, _| bits(float(a) * float(b))),
            Op::FDiv => e.with(|a, b, _| bits(float(a) / float(b))),
            Op::Fma => e.with(|a, b, c| bits(float(a).mul_add(float(b), float(c)))),
            Op::FMin => {
                e.with(|a, b, _| if float(a) == float(b) { a | b } else { bits(float(a).min(float(b))) })
            }
            Op::FMax => {
                e.with(|a, b, _| if float(a) == float(b) { a & b } else { bits(float(a).max(float(b))) })
            }
            Op::Math(math) => e.with(|a, b, _| bits((math.host)(float(a).into(), float(b).into()) as f32)),
        }
    }

    #[inline]
    fn integer<E: Evaluator>(self, op: BinaryOp, e: E) -> E::Output {
        let (spare, mask) = (64 - self.from.bits(), self.to.mask());
        let extend = move |a: u64| (a << spare) as i64 >> spare;
        let count = if self.from.bits() > 32 { 63 } else { 31 };
        match op {
            BinaryOp::Add => e.with(|a, b, _| a.wrapping_add(b) & mask),
            BinaryOp::Sub => e.with(|a, b, _| a.wrapping_sub(b) & mask),
            BinaryOp::Mul => e.with(|a, b, _| a.wrapping_mul(b) & mask),
            BinaryOp::UDiv => e.with(|a, b, _| a.checked_div(b).unwrap_or(0)),
            BinaryOp::URem => e.with(|a, b, _| a.checked_rem(b).unwrap_or(0)),
            BinaryOp::SDiv => {
                e.with(
                    |a, b, _| {
                        if extend(b) == 0 { 0 } else { extend(a).wrapping_div(extend(b)) as u64 & mask }
                    },
                )
            }
            BinaryOp::SRem => e.with(|a, b, _| extend(a).checked_rem(extend(b)).unwrap_or(0) as u64 & mask),
            BinaryOp::Shl => e.with(|a, b, _| (a << (b & count)) & mask),
            BinaryOp::LShr => e.with(|a, b, _| a >> (b & count)),
            BinaryOp::AShr => e.with(|a, b, _| (extend(a) >> (b & count)) as u64 & mask),
            BinaryOp::And => e.with(|a, b, _| a & b),
            BinaryOp::Or => e.with(|a, b, _| a | b),
            BinaryOp::Xor => e.with(|a, b, _| a ^ b),
        }
    }
}
