//! `reduce`.

use wootz::Combine::{self, Max, Min, Product, Sum};
use wootz::DType::{self, BF16, F16, F32, F64, I32, I64, U8};
use wootz::{Array, Operation, op};

use crate::harness::*;

/// Values that stay in range when `len` of them are combined, and in which a lost element shows.
pub fn values(dtype: DType, combine: Combine, len: usize) -> Values {
    match combine {
        Product => Values::Factors(len),
        _ if dtype.is_integer() => Values::Bits,
        Sum => Values::Whole,
        // All on one side of zero, so that a wrong identity wins.
        Max => Values::Around(-4.0, 1.0),
        _ => Values::Around(4.0, 1.0),
    }
}

fn of(
    combine: Combine,
    dtype: DType,
    shape: &[usize],
    axes: &[usize],
    init: Option<f64>,
    values: Values,
) -> Case {
    Case::new(Call::Reduce { combine, axes: axes.to_vec(), init }, [operand(dtype, shape, values)])
}

fn case(combine: Combine, dtype: DType, shape: &[usize], axes: &[usize], init: Option<f64>) -> Case {
    of(
        combine,
        dtype,
        shape,
        axes,
        init,
        values(dtype, combine, axes.iter().map(|&axis| shape[axis]).product()),
    )
}

#[test]
fn every_type_and_combine() {
    check(reals().into_iter().enumerate().flat_map(|(t, dtype)| {
        COMBINES.into_iter().enumerate().map(move |(c, combine)| {
            let (shape, axis) = turn(&shapes::SAMPLES, t + c);
            case(combine, dtype, shape, &[axis], (t % 3 == 0).then_some(3.0))
        })
    }));
}

#[test]
fn rows() {
    check(shapes::rows().map(|(shape, axis)| case(Sum, F32, &shape, &[axis], None)));
}

#[test]
fn columns() {
    check(shapes::COLUMNS.map(|(shape, axis)| case(Sum, F32, shape, &[axis], None)));
}

#[test]
fn init_counts_once_in_narrow_and_wide_types() {
    let all = shapes::ROWS.into_iter().chain(shapes::COLUMNS).enumerate();
    check(all.map(|(i, (shape, axis))| case(Sum, turn(&[U8, I64, F16], i), shape, &[axis], Some(100.0))));
}

#[test]
fn init_takes_part_in_each_combine() {
    let inits =
        [(Sum, 10.0, 19.0), (Product, 10.0, 240.0), (Max, 10.0, 10.0), (Max, 1.0, 4.0), (Min, -1.0, -1.0)];
    check(inits.map(|(combine, init, result)| {
        of(combine, F32, &[3], &[0], Some(init), Values::Ramp(2.0, 1.0)).gives([result])
    }));
    check([case(Max, F32, &[5, 3], &[1], Some(f64::NAN)), case(Sum, I32, &[4, 1], &[1], Some(-7.0))]);
}

#[test]
fn every_set_of_axes() {
    let axes = |mask: usize| (0..4).filter(|axis| mask >> axis & 1 == 1).collect::<Vec<_>>();
    check((0..16).map(|mask| case(Sum, I32, &[3, 5, 4, 7], &axes(mask), Some(1.0))));
    check([
        case(Sum, I32, &[2, 3, 2, 3, 2, 3, 2, 3], &[0, 2, 4, 6], Some(1.0)),
        case(Sum, I32, &[2, 3, 2, 3, 2, 3, 2, 3], &[7, 1, 5, 3], Some(1.0)),
        case(Sum, I32, &[], &[], Some(1.0)),
    ]);
}

#[test]
fn per_channel() {
    check([
        case(Sum, F16, &[8, 16, 28, 28], &[0, 2, 3], None),
        case(Sum, F32, &[33, 3, 57, 55], &[0, 2, 3], Some(1.0)),
        case(Sum, F32, &[64, 300, 3, 3], &[0, 2, 3], None),
        case(Max, F32, &[40, 7, 300, 12], &[0, 2], None),
    ]);
}

#[test]
fn layouts() {
    let samples = shapes::SAMPLES.into_iter().zip([U8, F32, F16, F32]);
    check(
        samples
            .flat_map(|((shape, axis), dtype)| case(Sum, dtype, shape, &[axis], None).in_awkward_layouts()),
    );
    check([0, 1].map(|axis| case(Sum, I32, &[40, 50], &[axis], None).layout(1, Layout::broadcast)));
}

#[test]
fn one_extreme_or_nan_anywhere_decides() {
    let places = |len: usize| [0, len / 2, len - 2, len - 1];
    check(shapes::SAMPLES.into_iter().flat_map(|(shape, axis)| {
        let changes = [(Max, f64::NAN), (Min, -f64::NAN), (Max, 9.0), (Min, f64::NAN)];
        places(shape.iter().product()).into_iter().zip(changes).map(move |(at, (combine, value))| {
            of(combine, F32, shape, &[axis], None, Values::BELL.with([(at, value)]))
        })
    }));
    check(FLOATS.map(|dtype| of(Max, dtype, &[300, 5], &[1], None, Values::Special)));
    check([Sum, Product].map(|combine| of(combine, F32, &[300, 5], &[1], None, Values::Special)));
}

#[test]
fn long_sums_keep_their_precision() {
    check([
        of(Sum, F16, &[20_000], &[0], None, Values::all(1.0)).gives([20_000.0]),
        of(Sum, BF16, &[4096, 3], &[0], None, Values::all(1.0)).gives([4096.0]),
        of(Sum, F32, &[1_000_000], &[0], None, Values::all(0.1)),
        of(Sum, F32, &[500_000, 2], &[0], None, Values::all(0.1)),
        of(Sum, F32, &[30, 9001], &[1], None, Values::Around(1.0, 1.0)),
        of(Sum, F64, &[100_000], &[0], None, Values::BELL),
    ]);
}

#[test]
fn ones_past_the_precision_of_f32() {
    on_each(|device| {
        let ones = Array::full(device, F32, &[1 << 25], 1)?;
        assert_eq!(op::reduce(Sum, &ones).run()?.to_vec::<f32>()?, [33_554_432.0], "{device}");
        Ok(())
    });
}

#[test]
fn p4_infinities_are_not_clamped() {
    check(FLOATS.into_iter().flat_map(|dtype| {
        [(Min, f64::INFINITY), (Max, f64::NEG_INFINITY)]
            .map(|(combine, value)| of(combine, dtype, &[3], &[0], None, Values::all(value)).gives([value]))
    }));
}

#[test]
fn p8_wide_integers_stay_exact() {
    on_each(|device| {
        let fold = |combine, values: &[i64]| {
            let array = Array::from_slice(device, &[values.len()], values)?;
            op::reduce(combine, &array).run()?.to_vec::<i64>()
        };
        assert_eq!(fold(Max, &[3, (1 << 53) + 1, 1 << 53])?, [9_007_199_254_740_993], "{device}");
        assert_eq!(fold(Min, &[3, i64::MIN + 1, -(1 << 62)])?, [i64::MIN + 1], "{device}");
        assert_eq!(fold(Sum, &[1 << 24, 1])?, [16_777_217], "{device}");
        assert_eq!(fold(Sum, &[i64::MAX, 1])?, [i64::MIN], "{device}");
        Ok(())
    });
}

#[test]
fn empty() {
    check(shapes::EMPTY.into_iter().flat_map(|(shape, axis)| {
        [(Sum, None), (Product, None), (Sum, Some(5.0)), (Max, Some(-2.0))]
            .map(|(combine, init)| case(combine, F32, shape, &[axis], init))
    }));
    check([case(Max, I32, &[0, 3], &[1], None)]);
    check_refused([Max, Min].map(|combine| case(combine, F32, &[3, 0], &[1], None)));
}
