//! `softmax`, `logsoftmax` and their gradients.

use wootz::DType::{self, BF16, F16, F32};

use crate::harness::*;

fn forward(dtype: DType, shape: &[usize], axis: usize, log: bool, values: Values) -> Case {
    Case::new(Call::Softmax { axis, log, grad: false }, [operand(dtype, shape, values)])
}

/// `form` counts through softmax, log-softmax, and then their gradients.
pub fn case(dtype: DType, shape: &[usize], axis: usize, form: usize) -> Case {
    let (log, grad) = (form & 1 != 0, form & 2 != 0);
    if !grad {
        // Far enough from zero that the exponentials overflow unless the maximum is subtracted.
        return forward(dtype, shape, axis, log, Values::Around(if log { -100.0 } else { 100.0 }, 2.0));
    }
    // About the size of a real output, but every y will do: the gradient is a formula in dy and y.
    let share = 1.0 / shape.get(axis).map_or(1.0, |&len| len.max(1) as f64);
    let y = if log { Values::Around(share.ln(), 0.5) } else { Values::Around(share, share / 4.0) };
    Case::new(
        Call::Softmax { axis, log, grad },
        [operand(dtype, shape, Values::Around(1.0, 1.0)), operand(dtype, shape, y)],
    )
}

#[test]
fn every_type_and_form() {
    check(FLOATS.into_iter().enumerate().flat_map(|(t, dtype)| {
        (0..8).map(move |i| {
            let (shape, axis) = turn(&shapes::SAMPLES, t + i + i / 4 * 2);
            case(dtype, shape, axis, i % 4)
        })
    }));
}

#[test]
fn rows() {
    check(shapes::rows().map(|(shape, axis)| case(F32, &shape, axis, 0)));
}

#[test]
fn gradients_of_rows() {
    let all = shapes::rows().enumerate().filter(|(i, _)| i % 2 == 1);
    check(all.map(|(i, (shape, axis))| case(F32, &shape, axis, 2 + i / 2 % 2)));
}

#[test]
fn half_precision_rows() {
    let all = shapes::rows().enumerate().filter(|(i, _)| i % 3 == 2);
    check(all.map(|(i, (shape, axis))| case(turn(&[F16, F16, BF16], i / 3), &shape, axis, i / 3 % 4)));
    check([0, 1, 2, 3].map(|form| case(F16, &[3, 128_256], 1, form)));
}

/// With enough rows to fill a GPU, each of its threads takes a larger share of one.
#[test]
fn many_rows() {
    check([case(F16, &[2200, 1024], 1, 0), case(F32, &[1100, 2051], 1, 1), case(F32, &[1400, 801], 1, 2)]);
}

#[test]
fn columns() {
    check(
        shapes::COLUMNS.into_iter().enumerate().flat_map(|(i, (shape, axis))| {
            [case(F32, shape, axis, i % 2), case(F32, shape, axis, 3 - i % 2)]
        }),
    );
}

#[test]
fn in_place() {
    check(shapes::SAMPLES.into_iter().enumerate().flat_map(|(i, (shape, axis))| {
        [
            case(F32, shape, axis, i % 2).in_place(0),
            case(F32, shape, axis, 2 + i % 2).in_place(0),
            case(F16, shape, axis, 3 - i % 2).in_place(1),
        ]
    }));
    check([case(F32, &[31, 50], 1, 0).layout(1, Layout::transposed).in_place(0)]);
}

#[test]
fn layouts() {
    let samples = shapes::SAMPLES.into_iter().zip([(F32, 0), (F16, 1), (F32, 3), (F16, 2)]);
    check(
        samples
            .flat_map(|((shape, axis), (dtype, form))| case(dtype, shape, axis, form).in_awkward_layouts()),
    );
    check([case(F32, &[40, 50], 1, 2).layout(1, Layout::broadcast)]);
}

#[test]
fn huge_and_far_apart_logits() {
    let logits = [
        Values::Cycle(vec![3e38, -3e37, 3e38]),
        Values::all(-3e38),
        Values::Around(1e6, 1.0),
        Values::Ramp(0.0, 0.5),
    ];
    check(logits.into_iter().flat_map(|values| {
        shapes::SAMPLES
            .into_iter()
            .zip([false, true, false, false])
            .map(move |((shape, axis), log)| forward(F32, shape, axis, log, values.clone()))
    }));
}

#[test]
fn a_nan_or_infinity_spoils_its_line_alone() {
    check(shapes::SAMPLES.into_iter().flat_map(|(shape, axis)| {
        let last = shape.iter().product::<usize>() - 1;
        [(1, f64::NAN), (last, f64::INFINITY)]
            .map(|change| forward(F32, shape, axis, false, Values::BELL.with([change])))
    }));
}

#[test]
fn p5_masked_rows() {
    let masked = f64::NEG_INFINITY;
    check([1, 127, 128, 5000, 70_001].into_iter().flat_map(|len| {
        [false, true].map(|log| forward(F32, &[len], 0, log, Values::all(masked)).gives([f64::NAN]))
    }));
    check([forward(F32, &[4], 0, false, Values::Cycle(vec![masked, 0.0])).gives([0.0, 0.5])]);
    // Whole tiles are masked before, and after, the one element that is not.
    check(shapes::SAMPLES.into_iter().flat_map(|(shape, axis)| {
        let middle = shape.iter().product::<usize>() / 2;
        [false, true].map(|log| forward(F32, shape, axis, log, Values::all(masked).with([(middle, -200.0)])))
    }));
}

#[test]
fn p7_the_sum_is_not_kept_in_f16() {
    let lines: [shapes::Lines; 2] = [(&[8192], 0), (&[8192, 3], 0)];
    check([F16, BF16].into_iter().flat_map(|dtype| {
        lines.map(|(shape, axis)| forward(dtype, shape, axis, false, Values::all(0.0)).gives([1.0 / 8192.0]))
    }));
}

#[test]
fn empty() {
    check(
        shapes::EMPTY
            .into_iter()
            .flat_map(|(shape, axis)| (0..4).map(move |form| case(F32, shape, axis, form))),
    );
}
