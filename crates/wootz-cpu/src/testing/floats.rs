//! Operands and comparisons for the tests of the floating-point families.

use std::fmt::Debug;

use wootz_backend::DType;
use wootz_backend::task::Slide;

use super::{Bytes, Rng, float_bits, float_value, launch};
use crate::kernel::{Input, Kernel};

pub(crate) const FLOATS: [DType; 4] = [DType::F32, DType::F64, DType::F16, DType::BF16];

/// Whole numbers from −4 to 4. Every type holds them, and sums of their products are exact in any order.
pub(crate) fn small(rng: &mut Rng, count: usize) -> Vec<f64> {
    (0..count).map(|_| rng.below(9) as f64 - 4.0).collect()
}

/// The type of a complex number's parts; any other type is its own.
fn part_type(dtype: DType) -> DType {
    match dtype {
        DType::C32 => DType::F16,
        DType::C64 => DType::F32,
        other => other,
    }
}

pub(crate) fn encode(dtype: DType, values: &[f64]) -> Bytes {
    let dtype = part_type(dtype);
    let bits = |&value: &f64| if dtype.is_integer() { value as i64 as u64 } else { float_bits(dtype, value) };
    Bytes::pack(dtype.size(), &values.iter().map(bits).collect::<Vec<_>>())
}

pub(crate) fn decode(dtype: DType, bytes: &Bytes) -> Vec<f64> {
    let dtype = part_type(dtype);
    bytes.unpack(dtype.size()).into_iter().map(|bits| float_value(dtype, bits)).collect()
}

/// `values` as `dtype` holds them.
pub(crate) fn rounded(dtype: DType, values: &[f64]) -> Vec<f64> {
    decode(dtype, &encode(dtype, values))
}

/// What a kernel with no scalars leaves in `out`.
pub(crate) fn outcome(kernel: &dyn Kernel, dtype: DType, out: Bytes, inputs: &[Input<'_>]) -> Vec<f64> {
    decode(dtype, &launch(kernel, [out], inputs, &[]).unwrap()[0])
}

/// A few units in the last place.
pub(crate) fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => 1e-3,
        DType::BF16 => 8e-3,
        DType::F32 => 4e-6,
        _ => 1e-13,
    }
}

/// Fails at the first element that is off by more than `tolerance` times the larger of its size and `floor`.
#[track_caller]
pub(crate) fn assert_close(got: &[f64], want: &[f64], tolerance: f64, floor: f64, case: &dyn Debug) {
    assert_eq!(got.len(), want.len(), "{case:?}");
    for (at, (&got, &want)) in got.iter().zip(want).enumerate() {
        let close = want.is_finite() && (got - want).abs() <= tolerance * want.abs().max(floor);
        assert!(
            close || got == want || got.is_nan() && want.is_nan(),
            "element {at} is {got}, not {want}, in {case:?}"
        );
    }
}

pub(crate) fn slide(
    input: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
    [before, after]: [usize; 2],
) -> Slide {
    let output = (input + before + after - (kernel - 1) * dilation - 1) / stride + 1;
    Slide { input, output, kernel, stride, dilation, before, after }
}

/// A window of up to five taps, on an image that may be too small for it without the padding.
pub(crate) fn random_slide(rng: &mut Rng) -> Slide {
    let (kernel, dilation) = (1 + rng.below(5), rng.pick(&[1, 1, 2, 3]));
    let padding = [rng.pick(&[0, 0, 1, 2, 5]), rng.pick(&[0, 0, 1, 2, 5])];
    let least = ((kernel - 1) * dilation + 1).saturating_sub(padding[0] + padding[1]).max(1);
    slide(least + rng.pick(&[0, 1, 4, 17, 36]), kernel, rng.pick(&[1, 1, 2, 2, 3, 6]), dilation, padding)
}

/// The taps of window `index` that are inside the image, each with the element that it is on.
pub(crate) fn taps_inside(slide: Slide, index: usize) -> impl Iterator<Item = (usize, usize)> {
    let place = move |tap: usize| (index * slide.stride + tap * slide.dilation).checked_sub(slide.before);
    (0..slide.kernel).filter_map(move |tap| Some((tap, place(tap).filter(|&at| at < slide.input)?)))
}
