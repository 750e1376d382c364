//! The loop for each instruction. Integer operations that do not depend on the sign share one.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use wootz_backend::DType;
use wootz_backend::task::map::{Binary, Compare, Kind, Opcode, Unary};

use super::functions;
use crate::simd::{self, Arch, Half, vectorize};

/// The most arguments of a step. Only a [chain](super::chain) has more than three.
pub(super) const MAX_ARGUMENTS: usize = 8;

/// A block of an instruction's value and of its arguments, which may be longer.
pub(super) struct Io<'a> {
    pub to: &'a mut [u8],
    pub from: &'a [&'a [u8]; 3],
    pub len: usize,
}

pub(super) type Loop = fn(Arch, Io<'_>);

impl<'a> Io<'a> {
    #[inline(always)]
    pub(super) fn argument<T: Pod>(&self, index: usize) -> &'a [T] {
        &cast_slice(self.from[index])[..self.len]
    }
}

/// The kernel that applies a closure to each element.
macro_rules! each {
    (|$a:ident: $ta:ty| $body:expr) => {
        |arch, io| simd::map(arch, io.argument(0), cast_slice_mut(io.to), |$a: $ta| $body)
    };
    (|$a:ident, $b:ident: $t:ty| $body:expr) => {
        |arch, io| {
            pairs(
                arch,
                io,
                #[inline(always)]
                |$a: $t, $b: $t| $body,
            )
        }
    };
}

#[inline(always)]
fn pairs<T: Pod, R: Pod>(arch: Arch, io: Io<'_>, f: impl Fn(T, T) -> R) {
    let (a, b, to) = (io.argument::<T>(0), io.argument::<T>(1), cast_slice_mut::<u8, R>(io.to));
    vectorize!(arch, move |_| {
        for (to, (&a, &b)) in to.iter_mut().zip(a.iter().zip(b)) {
            *to = f(a, b);
        }
    });
}

/// Expands `body` with `T` as the type of `kind`, among those listed.
macro_rules! typed {
    ($kind:expr, [$($name:pat => $t:ty),*], $body:expr) => {
        match $kind {
            $($name => {
                type T = $t;
                let kernel: Loop = $body;
                kernel
            })*
            #[allow(unreachable_patterns)]
            kind => unreachable!("core gives this instruction no {kind:?}"),
        }
    };
    ($kind:expr, any, $body:expr) => {
        typed!($kind, [Kind::I32 => i32, Kind::U32 => u32, Kind::I64 => i64, Kind::U64 => u64, Kind::F32 => f32, Kind::F64 => f64], $body)
    };
    ($kind:expr, integer, $body:expr) => {
        typed!($kind, [Kind::I32 => i32, Kind::U32 => u32, Kind::I64 => i64, Kind::U64 => u64], $body)
    };
    ($kind:expr, bits, $body:expr) => {
        typed!($kind, [Kind::I32 | Kind::U32 | Kind::F32 => u32, Kind::I64 | Kind::U64 | Kind::F64 => u64], $body)
    };
    ($kind:expr, float, $body:expr) => {
        typed!($kind, [Kind::F32 => f32, Kind::F64 => f64], $body)
    };
}

/// The kernel of an instruction that has arguments, the first of them of kind `first`.
pub(super) fn find(kind: Kind, opcode: Opcode, first: Kind) -> Loop {
    let is_float = kind.dtype().is_float();
    match opcode {
        Opcode::Convert(_) => convert(first, kind),
        Opcode::RoundTo(DType::F16, _) => |arch, io| round_to(Half::F16, arch, io),
        Opcode::RoundTo(..) => |arch, io| round_to(Half::Bf16, arch, io),
        Opcode::Unary(unary, _) if is_float => float_unary(kind, unary),
        Opcode::Unary(Unary::Neg, _) => typed!(kind, bits, each!(|a: T| a.wrapping_neg())),
        Opcode::Unary(Unary::Not, _) => typed!(kind, bits, each!(|a: T| !a)),
        Opcode::Unary(..) if matches!(kind, Kind::U32 | Kind::U64) => copy,
        Opcode::Unary(..) => {
            typed!(kind, [Kind::I32 => i32, Kind::I64 => i64], each!(|a: T| a.wrapping_abs()))
        }
        Opcode::Binary(binary, ..) if is_float => float_binary(kind, binary),
        Opcode::Binary(binary, ..) => integer_binary(kind, binary),
        Opcode::Compare(compare, ..) => comparison(first, compare),
        Opcode::Select(..) => typed!(kind, bits, select::<T>),
        Opcode::Threefry { .. } => each!(|key, counter: u64| threefry(key, counter)),
        _ => unreachable!("the interpreter runs {opcode:?} itself"),
    }
}

/// A guess at the cycles for 16 elements.
pub(super) fn cost(kind: Kind, opcode: Opcode) -> usize {
    let each = match opcode {
        Opcode::Unary(
            Unary::Neg | Unary::Abs | Unary::Not | Unary::Floor | Unary::Ceil | Unary::Round,
            _,
        ) => 1,
        Opcode::Unary(Unary::Sin | Unary::Cos, _)
        | Opcode::Binary(Binary::Pow | Binary::Rem | Binary::Atan2, ..) => 40,
        Opcode::Unary(..) | Opcode::Threefry { .. } => 12,
        Opcode::Load(_) | Opcode::Binary(Binary::Div, ..) => 4,
        _ => 1,
    };
    each * kind.dtype().size() / 4
}

fn copy(_: Arch, io: Io<'_>) {
    io.to.copy_from_slice(&io.from[0][..io.to.len()]);
}

#[allow(clippy::unnecessary_cast)]
fn convert(from: Kind, to: Kind) -> Loop {
    let (source, target) = (from.dtype(), to.dtype());
    match to {
        _ if source.size() == target.size() && source.is_float() == target.is_float() => copy,
        Kind::F32 => typed!(from, any, each!(|a: T| a as f32)),
        Kind::F64 => typed!(from, any, each!(|a: T| a as f64)),
        Kind::I32 if source.is_float() => typed!(from, float, each!(|a: T| a as i32)),
        Kind::U32 if source.is_float() => typed!(from, float, each!(|a: T| a as u32)),
        Kind::I64 if source.is_float() => typed!(from, float, each!(|a: T| a as i64)),
        Kind::U64 if source.is_float() => typed!(from, float, each!(|a: T| a as u64)),
        Kind::I32 | Kind::U32 => each!(|a: u64| a as u32),
        Kind::I64 | Kind::U64 => typed!(from, [Kind::I32 => i32, Kind::U32 => u32], each!(|a: T| a as u64)),
    }
}

fn round_to(half: Half, arch: Arch, io: Io<'_>) {
    let bits = &mut [0; super::blocks::BLOCK][..io.len];
    half.narrow(arch, io.argument(0), bits);
    half.widen(arch, bits, cast_slice_mut(io.to));
}

fn float_unary(kind: Kind, unary: Unary) -> Loop {
    match (unary, kind) {
        (Unary::Neg, _) => typed!(kind, float, each!(|a: T| -a)),
        (Unary::Abs, _) => typed!(kind, float, each!(|a: T| a.abs())),
        (Unary::Floor, _) => typed!(kind, float, each!(|a: T| a.floor())),
        (Unary::Ceil, _) => typed!(kind, float, each!(|a: T| a.ceil())),
        (Unary::Round, _) => typed!(kind, float, each!(|a: T| a.round_ties_even())),

        (Unary::Exp, _) => typed!(kind, float, functions::apply::<T, functions::Exp>),
        (Unary::Expm1, _) => typed!(kind, float, functions::apply::<T, functions::Expm1>),
        (Unary::Log, _) => typed!(kind, float, functions::apply::<T, functions::Log>),
        (Unary::Log1p, _) => typed!(kind, float, functions::apply::<T, functions::Log1p>),
        (Unary::Tanh, _) => typed!(kind, float, functions::apply::<T, functions::Tanh>),
        (Unary::Erf, Kind::F32) => functions::apply::<f32, functions::Erf>,
        (Unary::Sin, Kind::F32) => |arch, io| functions::sine(arch, io, false),
        (Unary::Cos, Kind::F32) => |arch, io| functions::sine(arch, io, true),
        (Unary::Erf, _) => {
            |_, io| simd::map(Arch::Baseline, io.argument(0), cast_slice_mut(io.to), libm::erf)
        }
        (Unary::Sin, _) => |_, io| simd::map(Arch::Baseline, io.argument(0), cast_slice_mut(io.to), f64::sin),
        (Unary::Cos, _) => |_, io| simd::map(Arch::Baseline, io.argument(0), cast_slice_mut(io.to), f64::cos),
        (Unary::Log2, _) => typed!(kind, float, functions::apply::<T, functions::Log2>),
        (Unary::Log10, _) => typed!(kind, float, functions::apply::<T, functions::Log10>),
        (Unary::Sigmoid, _) => typed!(kind, float, functions::apply::<T, functions::Sigmoid>),
        (Unary::Gelu, _) => typed!(kind, float, functions::apply::<T, functions::Gelu>),
        (Unary::Not | Unary::Sqrt, _) => unreachable!("{unary:?} is for integers, or else a link of a chain"),
    }
}

fn float_binary(kind: Kind, binary: Binary) -> Loop {
    match binary {
        Binary::Rem => typed!(kind, float, |_, io| pairs(Arch::Baseline, io, |a: T, b: T| a % b)),
        Binary::Atan2 => typed!(kind, float, functions::angle::<T>),
        Binary::Pow if kind == Kind::F32 => functions::power,
        Binary::Pow => |_, io| pairs(Arch::Baseline, io, f64::powf),
        _ => unreachable!("{binary:?} is for integers, or else a link of a chain"),
    }
}

fn integer_binary(kind: Kind, binary: Binary) -> Loop {
    match binary {
        Binary::Add => typed!(kind, bits, each!(|a, b: T| a.wrapping_add(b))),
        Binary::Sub => typed!(kind, bits, each!(|a, b: T| a.wrapping_sub(b))),
        Binary::Mul => typed!(kind, bits, each!(|a, b: T| a.wrapping_mul(b))),
        Binary::Div => typed!(kind, integer, |_, io| pairs(Arch::Baseline, io, |a: T, b: T| if b == 0 {
            0
        } else {
            a.wrapping_div(b)
        })),
        Binary::Rem => {
            typed!(kind, integer, |_, io| pairs(Arch::Baseline, io, |a: T, b: T| a
                .checked_rem(b)
                .unwrap_or(0)))
        }
        Binary::Min => typed!(kind, integer, each!(|a, b: T| a.min(b))),
        Binary::Max => typed!(kind, integer, each!(|a, b: T| a.max(b))),
        Binary::And => typed!(kind, bits, each!(|a, b: T| a & b)),
        Binary::Or => typed!(kind, bits, each!(|a, b: T| a | b)),
        Binary::Xor => typed!(kind, bits, each!(|a, b: T| a ^ b)),
        Binary::Shl => typed!(kind, bits, each!(|a, b: T| a.wrapping_shl(b as _))),
        Binary::Shr => typed!(kind, integer, each!(|a, b: T| a.wrapping_shr(b as _))),
        Binary::Pow => typed!(kind, bits, |_, io| pairs(Arch::Baseline, io, |a: T, b: T| (0..T::BITS
            - b.leading_zeros())
            .rev()
            .fold(1, |power: T, bit| power.wrapping_mul(power).wrapping_mul(if b >> bit & 1 == 1 {
                a
            } else {
                1
            })))),
        Binary::Atan2 | Binary::MulNoNan => unreachable!("core applies {binary:?} to floats only"),
    }
}

fn comparison(kind: Kind, compare: Compare) -> Loop {
    match (compare, kind.dtype().is_float()) {
        (Compare::Equal, true) => typed!(kind, float, each!(|a, b: T| u32::from(a == b))),
        (Compare::Equal, false) => typed!(kind, bits, each!(|a, b: T| u32::from(a == b))),
        (Compare::NotEqual, true) => typed!(kind, float, each!(|a, b: T| u32::from(a != b))),
        (Compare::NotEqual, false) => typed!(kind, bits, each!(|a, b: T| u32::from(a != b))),
        (Compare::Less, _) => typed!(kind, any, each!(|a, b: T| u32::from(a < b))),
        (Compare::LessOrEqual, _) => typed!(kind, any, each!(|a, b: T| u32::from(a <= b))),
    }
}

fn select<T: Pod>(arch: Arch, io: Io<'_>) {
    let (holds, yes, no) = (io.argument::<u32>(0), io.argument::<T>(1), io.argument::<T>(2));
    let to = cast_slice_mut::<u8, T>(io.to);
    vectorize!(arch, move |_| {
        for (to, (&holds, (&yes, &no))) in to.iter_mut().zip(holds.iter().zip(yes.iter().zip(no))) {
            *to = std::hint::select_unpredictable(holds != 0, yes, no);
        }
    });
}

/// Threefry-2x32 with 20 rounds. See Salmon and others, "Parallel Random Numbers: As Easy as 1, 2, 3", 2011.
#[inline(always)]
fn threefry(key: u64, counter: u64) -> u64 {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let (low, high) = (key as u32, (key >> 32) as u32);
    let keys = [low, high, low ^ high ^ 0x1bd1_1bda];
    let (mut a, mut b) = ((counter as u32).wrapping_add(low), ((counter >> 32) as u32).wrapping_add(high));
    for group in 1..6 {
        for rotation in ROTATIONS[(group - 1) % 2] {
            a = a.wrapping_add(b);
            b = b.rotate_left(rotation) ^ a;
        }
        a = a.wrapping_add(keys[group % 3]);
        b = b.wrapping_add(keys[(group + 1) % 3]).wrapping_add(group as u32);
    }
    u64::from(b) << 32 | u64::from(a)
}
