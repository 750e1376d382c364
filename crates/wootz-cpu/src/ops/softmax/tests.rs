use wootz_backend::task::SegmentSoftmax;

use super::*;
use crate::kernel::Input;
use crate::testing::floats::{FLOATS, assert_close, encode, outcome, rounded, small, tolerance};
use crate::testing::{Bytes, ONE, Rng, launch, setups};

fn reference(op: &Softmax, x: &[f64], y: &[f64]) -> Vec<f64> {
    let (Lines { outer, len, inner }, mut out) = (op.lines, x.to_vec());
    for line in 0..outer * inner {
        let places = || (0..len).map(|i| (line / inner * len + i) * inner + line % inner);
        let peak = places().map(|i| x[i]).fold(f64::NEG_INFINITY, f64::max);
        let term =
            |i: usize| if op.grad { x[i] * if op.log { 1.0 } else { y[i] } } else { (x[i] - peak).exp() };
        let total: f64 = places().map(term).sum();
        for i in places() {
            out[i] = match (op.log, op.grad) {
                (false, false) => term(i) / total,
                (true, false) => x[i] - peak - total.ln(),
                (false, true) => y[i] * (x[i] - total),
                (true, true) => x[i] - y[i].exp() * total,
            };
        }
    }
    out
}

/// Compares every set-up with the definition, making each input the output in turn.
fn check(op: &Softmax, x: &[f64], y: &[f64]) {
    let want = reference(op, &rounded(op.dtype, x), &rounded(op.dtype, y));
    let stored = [encode(op.dtype, x), encode(op.dtype, y)];
    let floor = if op.log || op.grad {
        4.0
    } else if op.dtype == DType::F16 {
        1e-4
    } else {
        0.0
    };
    for (turn, (arch, threads)) in setups().into_iter().rev().enumerate() {
        let count = 1 + usize::from(op.grad);
        let output = (turn + op.lines.len) % (count + 1);
        let inputs: Vec<_> = (0..count)
            .map(|i| if i == output { Input::Output(0) } else { Input::Apart(&stored[i]) })
            .collect();
        let out = if output < count { stored[output].clone() } else { Bytes::junk(stored[0].len()) };
        let got = outcome(&*plan(arch, threads, op), op.dtype, out, &inputs);
        assert_close(&got, &want, tolerance(op.dtype), floor, &(op, arch, threads, output));
    }
}

fn check_random(dtype: DType, [outer, len, inner]: [usize; 3], rng: &mut Rng) {
    for (log, grad) in [(false, false), (true, false), (false, true), (true, true)] {
        let op = Softmax { dtype, lines: Lines { outer, len, inner }, log, grad };
        let x: Vec<f64> = small(rng, op.lines.count()).iter().map(|x| 0.75 * x + 50.0).collect();
        match grad {
            true => check(&op, &small(rng, x.len()), &reference(&Softmax { grad: false, ..op }, &x, &x)),
            false => check(&op, &x, &x),
        }
    }
}

#[test]
fn small_shapes_of_every_type() {
    let rng = &mut Rng(1);
    for dtype in FLOATS.into_iter().cycle().take(48) {
        let shape =
            [rng.pick(&[1, 2, 5, 35]), rng.pick(&[1, 2, 7, 16, 33, 130]), rng.pick(&[1, 1, 2, 16, 19])];
        check_random(dtype, shape, rng);
    }
}

#[test]
fn several_tiles_and_segments() {
    let shapes =
        [[1100, 2, 1], [3, 2100, 1], [2, 3, 1030], [1, 600, 3], [1, LARGE_TILE + 1, 1], [1, 2050, 128]];
    for (shape, dtype) in
        shapes.into_iter().zip([DType::F32, DType::BF16, DType::F16, DType::F64, DType::F32, DType::F32])
    {
        check_random(dtype, shape, &mut Rng(2));
    }
}

#[test]
fn many_short_lines() {
    let rng = &mut Rng(5);
    for (len, dtype) in
        (1..=9).chain([SHORT_GRADIENT, SHORT_GRADIENT + 1, SHORT]).zip(FLOATS.into_iter().cycle())
    {
        check_random(dtype, [SMALL_TILE / len + 37, len, 1], rng);
    }
}

#[test]
fn joined_rows_with_a_shorter_last_one() {
    let shapes = [[2, 1001, 3], [1, 100_003, 3], [3, 333, 10], [1, 9001, 33], [1, 2500, 130]];
    for (shape, dtype) in shapes.into_iter().zip(FLOATS.into_iter().cycle()) {
        check_random(dtype, shape, &mut Rng(4));
    }
}

#[test]
fn masked_and_poisoned_lines_do_not_depend_on_the_length() {
    for (len, inner, log) in
        [(4, 1, false), (127, 1, true), (1500, 1, false), (1500, 1, true), (700, 4, false)]
    {
        let op = Softmax { dtype: DType::F32, lines: Lines { outer: 1, len, inner }, log, grad: false };
        for last in [f64::NEG_INFINITY, -3e38, 0.0, f64::INFINITY, f64::NAN] {
            let mut x = vec![f64::NEG_INFINITY; len * inner];
            x[len * inner - 1] = last;
            check(&op, &x, &x);
        }
    }
}

#[test]
fn segments_ignore_and_zero_what_is_outside_them() {
    let rng = &mut Rng(3);
    for dtype in FLOATS.into_iter().cycle().take(16) {
        let (len, causal, grad) = (rng.pick(&[1, 5, 37]), rng.below(2) == 0, rng.below(2) == 0);
        let op = SegmentSoftmax { dtype, batch: 2, heads: 3, len, causal, grad };
        let bounds: Vec<u64> = (0..4 * len).map(|_| rng.below(len + 1) as u64).collect();
        let (mut x, mut y, mut want) =
            (vec![f64::NAN; 6 * len * len], vec![f64::NAN; 6 * len * len], vec![0.0; 6 * len * len]);
        for row in 0..6 * len {
            let at = row / (3 * len) * 2 * len + row % len;
            let end = (bounds[at + len] as usize).min(if causal { row % len + 1 } else { len });
            let part = row * len + end.min(bounds[at] as usize)..row * len + end;
            x[part.clone()].copy_from_slice(&small(rng, part.len()));
            y[part.clone()].copy_from_slice(&small(rng, part.len()));
            let plain =
                Softmax { dtype, lines: Lines { outer: 1, len: part.len(), inner: 1 }, log: false, grad };
            want[part.clone()].copy_from_slice(&reference(&plain, &x[part.clone()], &y[part]));
        }
        let (x, y, bounds) = (encode(dtype, &x), encode(dtype, &y), Bytes::pack(4, &bounds));
        for (turn, (arch, threads)) in setups().into_iter().enumerate() {
            let first = if turn % 3 > 0 { Input::Apart(&x) } else { Input::Output(0) };
            let inputs = if grad {
                vec![first, Input::Apart(&y), Input::Apart(&bounds)]
            } else {
                vec![first, Input::Apart(&bounds)]
            };
            let got = outcome(&*segments::plan(arch, threads, &op), dtype, x.clone(), &inputs);
            assert_close(&got, &want, tolerance(dtype), 1e-4, &(op, arch, threads));
        }
    }
}

#[test]
fn only_a_segment_that_has_columns_can_reach_outside() {
    let op = SegmentSoftmax { dtype: DType::F32, batch: 1, heads: 1, len: 1, causal: true, grad: false };
    for (start, end, valid) in [(-1, 1, false), (0, 2, false), (1, -1, true), (9, 9, true), (0, 1, true)] {
        let (kernel, bounds) =
            (segments::plan(Arch::best(), ONE, &op), Bytes::pack(4, &[start as u64, end as u64]));
        assert_eq!(
            launch(&*kernel, [Bytes::junk(4)], &[Input::Output(0), Input::Apart(&bounds)], &[]).is_ok(),
            valid
        );
    }
}
