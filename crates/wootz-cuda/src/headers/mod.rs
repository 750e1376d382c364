//! The headers that kernels share, and the host's side of what they declare.

mod wgmma;

use bytemuck::{Pod, Zeroable};
use wootz_backend::{Combine, DType};

pub(crate) use self::wgmma::Wgmma;

/// The name and text of each header that a kernel may include.
pub(crate) const ALL: &[(&str, &str)] = &[
    ("element.cuh", include_str!("element.cuh")),
    ("warp.cuh", include_str!("warp.cuh")),
    ("block.cuh", include_str!("block.cuh")),
    ("stage.cuh", include_str!("stage.cuh")),
    ("hopper.cuh", include_str!("hopper.cuh")),
    ("mma.cuh", include_str!("mma.cuh")),
    ("attention/mask.cuh", include_str!("../attention/mask.cuh")),
    ("attention/non_finite.cuh", include_str!("../attention/non_finite.cuh")),
    ("attention/passes.cuh", include_str!("../attention/passes.cuh")),
    ("attention/problem.cuh", include_str!("../attention/problem.cuh")),
    ("attention/products.cuh", include_str!("../attention/products.cuh")),
    ("attention/schedule.cuh", include_str!("../attention/schedule.cuh")),
    ("attention/tile.cuh", include_str!("../attention/tile.cuh")),
    ("cluster.cuh", include_str!("cluster.cuh")),
    ("access.cuh", include_str!("../program/access.cuh")),
    ("program.cuh", include_str!("../program/program.cuh")),
    ("rows/threads.cuh", include_str!("../rows/threads.cuh")),
    ("rows/operands.cuh", include_str!("../rows/operands.cuh")),
    ("rows/arithmetic.cuh", include_str!("../rows/arithmetic.cuh")),
    ("rows/folds.cuh", include_str!("../rows/folds.cuh")),
    ("pool.cuh", include_str!("../pool/pool.cuh")),
    ("product.cuh", include_str!("../matmul/product.cuh")),
    ("results.cuh", include_str!("../matmul/results.cuh")),
    ("definition.cuh", include_str!("../conv/definition.cuh")),
    ("fold.cuh", include_str!("../reduce/fold.cuh")),
    ("softmax.cuh", include_str!("../softmax/softmax.cuh")),
    ("stencil.cuh", include_str!("../stencil/stencil.cuh")),
    ("window.cuh", include_str!("../stencil/window.cuh")),
    ("scan/tile.cuh", include_str!("../scan/tile.cuh")),
    ("sort/keys.cuh", include_str!("../sort/keys.cuh")),
    ("sort/radix.cuh", include_str!("../sort/radix.cuh")),
];

/// What `element.cuh` calls a real type. The names are Rust's; complex types have none there.
pub(crate) fn c_type(dtype: DType) -> &'static str {
    dtype.name()
}

/// The unsigned type of `size` bytes: 1, 2, 4 or 8.
pub(crate) fn c_unsigned(size: usize) -> &'static str {
    ["u8", "u16", "u32", "u64"][size.ilog2() as usize]
}

/// The functor in `element.cuh` that combines in this way.
pub(crate) fn c_combine(combine: Combine) -> String {
    format!("{combine:?}")
}

/// The type that elements of `dtype` are multiplied and added in, which `product.cuh` calls `Number`.
pub(crate) fn accumulator(dtype: DType) -> DType {
    match dtype {
        DType::F64 => DType::F64,
        DType::C32 | DType::C64 => DType::C64,
        _ => DType::F32,
    }
}

/// The size of `Acc<T>`, the type that `dtype` is computed in.
pub(crate) fn accumulator_size(dtype: DType) -> usize {
    dtype.size().max(4)
}

/// The most elements of `size` bytes that one access can move, when the operands are aligned to
/// `align` bytes (at most 16) and accesses start at multiples of `run` elements.
pub(crate) fn vector_width(size: usize, align: usize, run: usize) -> usize {
    (align / size).min(1 << run.trailing_zeros().min(4)).max(1)
}

/// The multiplier and shift of Granlund and Montgomery's division by `value`, for words of `bits`.
fn reciprocal(value: usize, bits: u32) -> (u128, u32) {
    let value = value as u128;
    let power = value.next_power_of_two();
    (((power - value) << bits) / value + 1, power.ilog2())
}

/// A kernel's `Divisor`: divides 32-bit numbers with a multiplication.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Divisor {
    value: u32,
    magic: u32,
    shift: u32,
}

impl Divisor {
    /// For a `value` from 1 to `u32::MAX`.
    pub(crate) fn new(value: usize) -> Self {
        debug_assert!(u32::try_from(value).is_ok());
        let (magic, shift) = reciprocal(value, 32);
        Self { value: value as u32, magic: magic as u32, shift }
    }
}

/// A kernel's `WideDivisor`: divides numbers below 2⁶³ with a multiplication.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct WideDivisor {
    value: u64,
    magic: u64,
    shift: u64,
}

impl WideDivisor {
    /// For a `value` from 1 to 2⁶³.
    pub(crate) fn new(value: usize) -> Self {
        let (magic, shift) = reciprocal(value, 64);
        Self { value: value as u64, magic: magic as u64, shift: shift.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small numbers, and the neighbours of each power of two, below `2^bits`.
    fn edges(bits: u32) -> impl Iterator<Item = u128> {
        let powers = (2..=bits).flat_map(|shift| (0..5).map(move |step| (1 << shift) + step - 3));
        (1..50).chain(powers).filter(move |&n| n < 1 << bits)
    }

    #[test]
    fn divisors_are_exact() {
        for (d, n) in edges(32).flat_map(|d| edges(32).map(move |n| (d, n))) {
            let Divisor { magic, shift, .. } = Divisor::new(d as usize);
            assert_eq!((((n * u128::from(magic)) >> 32) + n) >> shift, n / d, "{n} / {d}");
        }
        for (d, n) in edges(63).flat_map(|d| edges(63).map(move |n| (d, n))) {
            let WideDivisor { magic, shift, .. } = WideDivisor::new(d as usize);
            assert_eq!((((n * u128::from(magic)) >> 64) + n) >> shift, n / d, "{n} / {d}");
        }
    }

    #[test]
    fn vectors_fit_both_the_alignment_and_the_run() {
        assert_eq!(vector_width(4, 16, 1024), 4);
        assert_eq!(vector_width(4, 8, 1024), 2);
        assert_eq!(vector_width(2, 16, 6), 2);
        assert_eq!(vector_width(1, 16, 0), 16);
        assert_eq!(vector_width(8, 8, 7), 1);
    }
}
