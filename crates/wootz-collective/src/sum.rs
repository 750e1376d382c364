//! Adding the ranks' parts, in the order of the ranks.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::{bf16, f16};
use wootz_backend::DType;

/// The running sums of this many elements stay in the nearest cache.
const TILE: usize = 1024;

/// Sets `out` to the sums of `parts`, of which there are at least two. `None` stands for `out` itself. Integers wrap,
/// and 16-bit floats are rounded only once.
pub fn sum(dtype: DType, parts: &[Option<&[u8]>], out: &mut [u8]) {
    match dtype {
        DType::I8 | DType::U8 => sum_as(parts, out, |x| x, u8::wrapping_add, |x| x),
        DType::I32 | DType::U32 => sum_as(parts, out, |x| x, u32::wrapping_add, |x| x),
        DType::I64 | DType::U64 => sum_as(parts, out, |x| x, u64::wrapping_add, |x| x),
        DType::F16 => sum_as(parts, out, f16::to_f32, |a, b| a + b, f16::from_f32),
        DType::BF16 => sum_as(parts, out, bf16::to_f32, |a, b| a + b, bf16::from_f32),
        DType::F32 => sum_as(parts, out, |x: f32| x, |a, b| a + b, |x| x),
        DType::F64 => sum_as(parts, out, |x: f64| x, |a, b| a + b, |x| x),
        _ => unreachable!("a transfer does not add {dtype}"),
    }
}

fn sum_as<T: Pod, W: Pod>(
    parts: &[Option<&[u8]>],
    out: &mut [u8],
    widen: impl Fn(T) -> W,
    add: impl Fn(W, W) -> W,
    narrow: impl Fn(W) -> T,
) {
    if out.is_empty() {
        return;
    }
    let mut sums = [W::zeroed(); TILE];
    for (tile, out) in cast_slice_mut::<u8, T>(out).chunks_mut(TILE).enumerate() {
        let part =
            |rank: usize| parts[rank].map_or(&*out, |part| &cast_slice(part)[tile * TILE..][..out.len()]);
        let pairs = part(0).iter().zip(part(1));
        sums.iter_mut().zip(pairs).for_each(|(sum, (&a, &b))| *sum = add(widen(a), widen(b)));
        for rank in 2..parts.len() {
            sums.iter_mut().zip(part(rank)).for_each(|(sum, &x)| *sum = add(*sum, widen(x)));
        }
        out.iter_mut().zip(&sums).for_each(|(out, &sum)| *out = narrow(sum));
    }
}
