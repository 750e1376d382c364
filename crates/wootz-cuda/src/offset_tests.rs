//! Where an operand starts in its buffer must not change a bit of a result.

use wootz_backend::Combine;
use wootz_backend::DType::{self, F16, F32};
use wootz_backend::task::{
    Axis, Conv, ConvPass, Lines, Matmul, Matrix, Op, Pool, PoolKind, Reduce, Scan, Softmax, Walk,
};

use crate::matmul::{packed, product};
use crate::runtime::on_card::{self, Trial, bytes};
use crate::stencil::samples::slide;

/// Runs `op` at several offsets, on operands of these many elements, whose sums all round.
fn check(op: &Op, dtype: DType, counts: &[usize]) {
    let Some(gpu) = on_card::gpu() else { return };
    let operand =
        |&count: &usize| bytes(dtype, &Vec::from_iter((0..count).map(|i| ((i + count) as f64).sin())));
    let (contents, scalars) =
        (Vec::from_iter(counts.iter().map(operand)), [1.0, 0.0, 0.0, 0.0].map(f64::to_bits));
    let run = |offset: usize| {
        let trial = Trial { scalars: &scalars, ..Trial::new(&contents, offset * dtype.size()) };
        trial.run(gpu, &gpu.card, |b| crate::backend::plan(op, b)).unwrap()
    };
    let aligned = run(0);
    for offset in [1, 2] {
        assert!(run(offset) == aligned, "{op:?}, {offset} elements in");
    }
}

#[test]
fn folds_and_softmax() {
    let shapes = [
        [1, 1_000_003, 1],
        [77, 4096, 1],
        [300, 1001, 1],
        [9000, 6, 1],
        [2, 3000, 64],
        [1, 100_001, 3],
        [3, 500, 37],
    ];
    for ([outer, len, inner], dtype) in shapes.into_iter().zip([F32, F32, F16].into_iter().cycle()) {
        let (lines, combine) = (Lines { outer, len, inner }, Combine::Sum);
        let kept =
            Walk((outer > 1).then_some(Axis { extent: outer, stride: len * inner }).into_iter().collect());
        let reduce = Reduce { dtype, combine, has_init: false, kept, folded: Walk::default(), len, inner };
        check(&Op::Reduce(reduce), dtype, &[outer * inner, lines.count()]);
        let scan = Scan { dtype, combine, has_init: false, lines, exclusive: false, reverse: false };
        check(&Op::Scan(scan), dtype, &[lines.count(); 2]);
        check(&Op::Softmax(Softmax { dtype, lines, log: true, grad: false }), dtype, &[lines.count(); 2]);
    }
}

#[test]
fn products() {
    let shapes = [
        [700, 1, 768],
        [33, 1, 5001],
        [900, 1, 6],
        [1, 768, 3072],
        [1, 62, 900_000],
        [1, 500, 20],
        [256, 128, 2048],
        [131, 77, 900],
    ];
    for ([m, n, k], dtype) in shapes.into_iter().flat_map(|shape| [(shape, F32), (shape, F16)]) {
        let a = Matrix { leading: k + 32 * (m % 2), ..packed(m, k) };
        let op: Matmul = product(dtype, [1, m, n, k], a, packed(k, n));
        check(&Op::Matmul(op), dtype, &[m * n, m * a.leading, k * n]);
    }
}

#[test]
fn windows() {
    for (dtype, window) in [(F32, slide(56, 2, 2, 1, [0, 0])), (F32, slide(57, 57, 57, 1, [0, 0]))] {
        let op = Pool { dtype, kind: PoolKind::Mean, grad: false, planes: 9, rows: window, columns: window };
        check(&Op::Pool(op), dtype, &[9 * window.output.pow(2), 9 * window.input.pow(2)]);
    }
    let (same, pass) = (slide(20, 3, 1, 1, [1, 1]), ConvPass::Forward);
    for dtype in [F32, F16] {
        let op = Conv {
            dtype,
            pass,
            batch: 4,
            groups: 1,
            inputs: 32,
            outputs: 32,
            rows: same,
            columns: same,
            flip: false,
            tf32: false,
        };
        check(&Op::Conv(op), dtype, &[4 * 32 * 400, 4 * 32 * 400, 32 * 32 * 9]);
    }
}
