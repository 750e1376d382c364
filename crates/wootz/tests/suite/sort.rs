//! `sort` and `sortperm`.

use wootz::DType::{self, BF16, F16, F32, F64, I32, I64, U8, U32};

use crate::harness::*;

fn sort(dtype: DType, shape: &[usize], axis: usize, reverse: bool, values: Values) -> Case {
    Case::new(Call::Sort { axis, reverse }, [operand(dtype, shape, values)])
}

/// The bits of `form`, from the lowest, turn on `reverse`, indices along the axis, and i32 indices.
fn sortperm(dtype: DType, shape: &[usize], axis: usize, form: usize, values: Values) -> Case {
    let (reverse, along_axis, out) = (form & 1 != 0, form & 2 != 0, if form & 4 != 0 { I32 } else { I64 });
    Case::new(Call::Sortperm { axis, reverse, along_axis, out }, [operand(dtype, shape, values)])
}

#[test]
fn every_type() {
    check(reals().into_iter().enumerate().flat_map(|(t, dtype)| {
        let awkward = if dtype.is_float() { Values::Special } else { Values::Few(200) };
        [
            sort(dtype, &[7, 150], 1, t % 2 == 0, awkward.clone()),
            sort(dtype, &[40_001], 0, t % 2 == 1, Values::Bits),
            sortperm(dtype, &[7, 150], 1, t + 1, Values::Bits),
            sortperm(dtype, &[40_001], 0, t, awkward),
        ]
    }));
}

#[test]
fn rows() {
    check(shapes::rows().map(|(shape, axis)| sort(F32, &shape, axis, false, Values::Special)));
}

#[test]
fn permutations_of_rows() {
    let all = shapes::rows().enumerate().filter(|(i, _)| i % 3 != 0);
    check(all.map(|(i, (shape, axis))| sortperm(F32, &shape, axis, 2 + i % 2, Values::Special)));
}

#[test]
fn wide_and_narrow_keys() {
    let lines: [&[usize]; 7] =
        [&[900, 5], &[50, 33], &[9, 1024], &[3, 2049], &[2, 8193], &[3, 20_000], &[1, 200_003]];
    check(lines.into_iter().enumerate().flat_map(|(i, shape)| {
        [
            sort(I64, shape, 1, false, Values::Bits),
            sortperm(turn(&[U8, I64, F16], i), shape, 1, 0, Values::Bits),
        ]
    }));
}

#[test]
fn columns() {
    check(shapes::COLUMNS.into_iter().enumerate().map(|(i, (shape, axis))| match i % 2 {
        0 => sort(F32, shape, axis, i % 4 == 0, Values::Special),
        _ => sortperm(I32, shape, axis, i / 2, Values::Few(1000)),
    }));
}

#[test]
fn every_form_of_permutation_is_stable() {
    let lines: [shapes::Lines; 2] = [(&[3, 50, 4], 1), (&[2, 20_011], 1)];
    check(
        lines.into_iter().flat_map(|(shape, axis)| {
            (0..8).map(move |form| sortperm(I32, shape, axis, form, Values::Few(5)))
        }),
    );
}

#[test]
fn inputs_with_a_pattern() {
    let patterns = [
        Values::all(7.0),
        Values::Ramp(-5000.0, 1.0),
        Values::Ramp(5000.0, -1.0),
        Values::Few(2),
        Values::Cycle(vec![0.0, -0.0]),
        Values::all(1.0).with([(777, -1.0), (778, f64::NAN)]),
    ];
    check(patterns.into_iter().flat_map(|values| {
        [sort(F32, &[70_001], 0, false, values.clone()), sortperm(F32, &[70_001], 0, 3, values)]
    }));
}

#[test]
fn keys_that_look_like_padding() {
    let extremes = [
        (U32, [u32::MAX.into(), 0.0]),
        (I32, [i32::MAX.into(), i32::MIN.into()]),
        (F32, [f64::NAN, f64::NEG_INFINITY]),
    ];
    check(extremes.into_iter().flat_map(|(dtype, keys)| {
        [(150, 2), (150, 3), (40_001, 2), (40_001, 3)]
            .map(|(len, form)| sortperm(dtype, &[len], 0, form, Values::Cycle(keys.into())))
    }));
}

#[test]
fn nans_keep_their_bits_and_their_order() {
    check([F32, F16, BF16, F64].into_iter().flat_map(|dtype| {
        let nans = Values::Cycle(vec![f64::NAN, 1.0, -f64::NAN, -f64::NAN, -0.0, f64::INFINITY, 0.0]);
        let lines: [shapes::Lines; 5] =
            [(&[7, 150], 1), (&[41, 5], 1), (&[5, 1000], 1), (&[20, 9], 0), (&[40_001], 0)];
        let reverses = [true, false, false, dtype == F32, false];
        lines
            .into_iter()
            .zip(reverses)
            .map(move |((shape, axis), reverse)| sort(dtype, shape, axis, reverse, nans.clone()))
    }));
}

#[test]
fn layouts() {
    check(sort(F32, &[5, 2052], 1, false, Values::Bits).in_awkward_layouts());
    check(sort(U8, &[40_001], 0, false, Values::Bits).in_awkward_layouts());
    check(sortperm(I32, &[3, 203, 7], 1, 4, Values::Few(50)).in_awkward_layouts());
    check([sortperm(F32, &[40_001], 0, 4, Values::Bits).offsets(&[1, 3])]);
    check([sortperm(I32, &[40, 50], 0, 0, Values::Bits).layout(1, Layout::broadcast)]);
}

#[test]
fn p2_a_transposed_view_is_sorted_as_seen() {
    let view = Values::Cycle(vec![5., 2., 1., 6., 3., 4.]);
    check([sort(F32, &[3, 2], 0, false, view).layout(1, Layout::transposed).gives([1., 2., 3., 4., 5., 6.])]);
}

#[test]
fn p3_a_negative_nan_comes_last() {
    check([20, 200, 100_000].into_iter().flat_map(|len| {
        let values = Values::Ramp(0.0, 1.0).with([(7, -f64::NAN)]);
        let order: Vec<_> =
            (0..len).filter(|&index| index != 7).chain([7]).map(|index| index as f64).collect();
        [sort(F32, &[len], 0, false, values.clone()), sortperm(F32, &[len], 0, 0, values).gives(order)]
    }));
}

#[test]
fn p10_rows_longer_than_a_block() {
    check([1025, 8193, 128_256].into_iter().flat_map(|len| {
        let (falling, rising) = (Values::Ramp(len as f64 - 1.0, -1.0), (0..len).map(|index| index as f64));
        [
            sortperm(F32, &[len], 0, 0, falling.clone()).gives(rising.clone().rev().collect::<Vec<_>>()),
            sortperm(F32, &[len], 0, 1, falling).gives(rising.collect::<Vec<_>>()),
        ]
    }));
}

#[test]
fn empty() {
    check(shapes::EMPTY.into_iter().flat_map(|(shape, axis)| {
        [sort(F32, shape, axis, false, Values::Bits), sortperm(U8, shape, axis, 0, Values::Bits)]
    }));
}
