//! `accumulate`.

use wootz::Combine::{self, Max, Min, Product, Sum};
use wootz::DType::{self, BF16, F16, F32, I32, I64, U8};

use crate::harness::*;
use crate::reduce::values;

/// The bits of `form`, from the lowest, turn on `exclusive`, `reverse` and an `init`.
fn of(combine: Combine, dtype: DType, shape: &[usize], axis: usize, form: usize, values: Values) -> Case {
    let (exclusive, reverse, init) = (form & 1 != 0, form & 2 != 0, (form & 4 != 0).then_some(3.0));
    Case::new(Call::Accumulate { combine, axis, init, exclusive, reverse }, [operand(dtype, shape, values)])
}

fn case(combine: Combine, dtype: DType, shape: &[usize], axis: usize, form: usize) -> Case {
    of(combine, dtype, shape, axis, form, values(dtype, combine, shape[axis]))
}

#[test]
fn known_results() {
    let results = [
        (0, [1., 3., 6.]),
        (1, [0., 1., 3.]),
        (2, [6., 5., 3.]),
        (3, [5., 3., 0.]),
        (4, [4., 6., 9.]),
        (7, [8., 6., 3.]),
    ];
    check(results.map(|(form, result)| of(Sum, I32, &[3], 0, form, Values::Ramp(1.0, 1.0)).gives(result)));
}

#[test]
fn every_type_and_combine() {
    check(reals().into_iter().enumerate().flat_map(|(t, dtype)| {
        COMBINES.into_iter().enumerate().map(move |(c, combine)| {
            let (shape, axis) = turn(&shapes::SAMPLES, t + c);
            case(combine, dtype, shape, axis, t + 3 * c)
        })
    }));
}

#[test]
fn every_form() {
    let lines: [shapes::Lines; 3] = [(&[40_003], 0), (&[67, 45], 1), (&[2, 3001, 5], 1)];
    check(
        lines.into_iter().flat_map(|(shape, axis)| (0..8).map(move |form| case(Sum, I32, shape, axis, form))),
    );
}

#[test]
fn rows() {
    check(shapes::rows().map(|(shape, axis)| case(Sum, F32, &shape, axis, 0)));
}

#[test]
fn columns() {
    check(shapes::COLUMNS.map(|(shape, axis)| case(Sum, F32, shape, axis, 0)));
}

#[test]
fn in_place_with_init_in_narrow_and_wide_types() {
    let all = shapes::ROWS.into_iter().chain(shapes::COLUMNS).enumerate();
    check(
        all.map(|(i, (shape, axis))| case(Sum, turn(&[I64, U8, F16], i), shape, axis, 7 - i % 4).in_place(0)),
    );
    check([case(Sum, F32, &[31, 50], 1, 1).layout(1, Layout::transposed).in_place(0)]);
}

#[test]
fn layouts() {
    let samples = shapes::SAMPLES.into_iter().zip([(U8, 2), (F32, 0), (F16, 0), (F32, 3)]);
    check(
        samples.flat_map(|((shape, axis), (dtype, form))| {
            case(Sum, dtype, shape, axis, form).in_awkward_layouts()
        }),
    );
    check([case(Sum, I32, &[40, 50], 0, 0).layout(1, Layout::broadcast)]);
}

#[test]
fn exclusive_scans_start_from_the_identity() {
    check(
        reals()
            .into_iter()
            .flat_map(|dtype| [Max, Min, Product].map(|combine| case(combine, dtype, &[2, 5], 1, 1))),
    );
}

#[test]
fn a_nan_or_infinity_reaches_only_what_follows() {
    let changes = [(Max, 0, f64::NAN), (Min, 2, -f64::NAN), (Sum, 1, f64::INFINITY), (Sum, 3, f64::NAN)];
    check(shapes::SAMPLES.into_iter().flat_map(|(shape, axis)| {
        let middle = shape.iter().product::<usize>() / 2;
        changes.map(|(combine, form, value)| {
            of(combine, F32, shape, axis, form, Values::Whole.with([(middle, value)]))
        })
    }));
}

#[test]
fn long_sums_keep_their_precision() {
    check([
        of(Sum, F16, &[20_000], 0, 0, Values::all(1.0)),
        of(Sum, BF16, &[5000, 3], 0, 0, Values::all(1.0)),
        of(Sum, F32, &[1_000_000], 0, 0, Values::all(0.1)),
        of(Sum, F32, &[200_000, 2], 0, 0, Values::all(0.1)),
        of(Sum, F32, &[700_001], 0, 0, Values::BELL),
        // A large element must not swamp the sum before it, as it does if that is found by subtraction.
        of(Sum, F32, &[100], 0, 1, Values::BELL.with([(50, 1e20)])),
    ]);
}

#[test]
fn empty() {
    check(
        shapes::EMPTY
            .into_iter()
            .flat_map(|(shape, axis)| [case(Max, F32, shape, axis, 0), case(Sum, U8, shape, axis, 7)]),
    );
}
