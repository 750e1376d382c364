//! The kernels with cooperative matrices, against the plain ones.
//!
//! Most inputs are small whole numbers. Every sum of those is exact, so the two must agree to the bit.

use std::sync::Arc;

use wootz_backend::DType::{self, *};
use wootz_backend::task::*;

use super::arena::{Arena, Span, noise};
use super::{backend, fused, samples};
use crate::WgpuBackend;
use crate::recipe::MatrixUnits;

/// A back end with matrices, and one without.
struct Pair([WgpuBackend; 2]);

const ONE_AND_ZERO: [u64; 4] = [1f64.to_bits(), 0, 0, 0];

impl Pair {
    /// The first plans for the adapter's units after `change`.
    fn with(change: impl FnOnce(&mut MatrixUnits)) -> Option<Self> {
        let mut pair = [backend()?, backend()?];
        let [with, without] =
            pair.each_mut().map(|backend| &mut Arc::get_mut(&mut backend.gpu).unwrap().card);
        without.matrices = None;
        let Some(units) = &mut with.matrices else {
            assert!(std::env::var_os("WOOTZ_TEST_MATRICES").is_none(), "the adapter has no matrices");
            eprintln!("SKIPPED: the adapter has no cooperative matrices");
            return None;
        };
        change(units);
        Some(Self(pair))
    }

    fn new() -> Option<Self> {
        Self::with(|units| units.least_scaled_work = 0)
    }

    fn run(&self, arena: &Arena, op: &Op, spans: &[Span], scalars: &[u64]) -> [Arena; 2] {
        let task = samples::task(op.clone());
        assert!(crate::backend::recipe(&task, &self.0[0].gpu.card).unwrap().uses_matrices(), "{op:?}");
        self.0.each_ref().map(|backend| {
            let mut arena = arena.clone();
            arena.run(backend, op.clone(), spans, scalars).unwrap();
            arena
        })
    }

    /// Checks that the outputs are the same numbers, and that nothing else differs either.
    fn agree(&self, arena: &Arena, op: &Op, spans: &[Span], scalars: &[u64]) {
        let [mut found, mut expected] = self.run(arena, op, spans, scalars);
        assert_eq!(self.0[0].matrices_work.get(), Some(&true));
        for (&span, at) in
            spans[..op.outputs()].iter().flat_map(|span| (0..span.len).map(move |at| (span, at)))
        {
            let [x, y] = [&found, &expected].map(|arena| arena.get(span, at));
            assert!(x == y || x.is_nan() && y.is_nan(), "element {at} is {x}, not {y}: {op:?}");
            [&mut found, &mut expected].into_iter().for_each(|arena| arena.set(span, at, 0.0));
        }
        assert!(found.0 == expected.0, "something else was written: {op:?}");
    }
}

fn whole(at: usize) -> f64 {
    (2.0 * noise(at)).round()
}

/// A product, and its arrays, in which `spare` infinities follow each stored row. `value` has the factor, the line and a
/// number for each element.
fn product(
    types: [DType; 2],
    [batch, m, n, k]: [usize; 4],
    transposed: [bool; 2],
    spare: usize,
    value: impl Fn(usize, usize, usize) -> f64,
) -> (Arena, Matmul, [Span; 3]) {
    let (mut arena, mut op) = (Arena::default(), samples::matmul(types, batch, [m, n, k], false));
    let c = arena.push(types[1], spare, batch * m * n, whole);
    let [a, b] = [(0, m, &mut op.a), (1, n, &mut op.b)].map(|(factor, lines, matrix)| {
        let deep = transposed[factor] == (factor == 1);
        let (rows, len) = if deep { (lines, k) } else { (k, lines) };
        // With three products, they share `b`.
        let (leading, count) = (len + spare, if (factor, batch) == (1, 3) { 1 } else { batch });
        let batch_stride = if count > 1 { rows * leading } else { 0 };
        *matrix = Matrix { transposed: transposed[factor], leading, batch_stride, conjugate: false };
        arena.push(types[0], spare, count * rows * leading, |at| match (at / leading % rows, at % leading) {
            (_, index) if index >= len => f64::INFINITY,
            (row, index) => value(factor, if deep { row } else { index }, 2 * at + factor),
        })
    });
    (arena, op, [c, a, b])
}

fn some_products(pair: &Pair, cases: &[([usize; 4], usize)]) {
    for (choice, &(shape, spare)) in cases.iter().enumerate() {
        let (types, transposed) = ([F16, [F32, F16][choice % 2]], [choice & 1 == 1, choice & 2 == 2]);
        // An infinity and a NaN stay in their row and their column.
        let value = |_, _, at| [whole(at), f64::INFINITY, f64::NAN][if at < 2 { at + 1 } else { 0 }];
        let (arena, op, spans) = product(types, shape, transposed, spare, value);
        let op = Op::Matmul(Matmul { accumulates: choice % 3 == 2, ..op });
        pair.agree(&arena, &op, &spans, &[2f64.to_bits(), 0, (-1f64).to_bits(), 0]);
    }
}

#[test]
fn products_of_any_shape_and_alignment() {
    let Some(pair) = Pair::new() else { return };
    let cases = [
        ([2, 40, 72, 56], 8),
        ([3, 33, 21, 47], 0),
        ([1, 130, 9, 5], 3),
        ([40, 64, 64, 8], 0),
        ([1, 16, 24, 17_000], 0),
        ([1, 5, 300, 601], 1),
    ];
    some_products(&pair, &cases);
}

#[test]
fn products_as_planned_for_apple_and_for_subgroups_that_vary() {
    let changes: [fn(&mut MatrixUnits); 2] = [|units| units.loads_quads = false, |units| units.lanes[1] = 64];
    for pair in changes.into_iter().filter_map(Pair::with) {
        some_products(&pair, &[([2, 40, 72, 56], 8)]);
    }
}

#[test]
fn bf16_is_exact_whatever_its_range() {
    let Some(pair) = Pair::new() else { return };
    // Each panel of `a` is far out of the range of f16. The second is as wide as fits, and the third one bit wider.
    let exponent = |factor, line: usize| match (factor, line / 128, line % 2) {
        (1, ..) => -20,
        (_, 0, _) => 100,
        (_, panel, odd) => -40 - (odd * (31 + panel)) as i32,
    };
    let value = |factor, line, at| match at {
        0 => f64::NEG_INFINITY,
        _ => {
            (if factor == 0 { 255.0 * whole(at).signum() } else { whole(at) })
                * 2f64.powi(exponent(factor, line))
        }
    };
    for (shape, transposed) in [([3, 260, 129, 9], [false; 2]), ([1, 258, 128, 300], [true; 2])] {
        let (arena, op, spans) = product([BF16, F32], shape, transposed, 1, value);
        pair.agree(&arena, &Op::Matmul(op), &spans, &ONE_AND_ZERO);
    }
}

#[test]
fn convolutions_and_their_gradients() {
    let Some(pair) = Pair::new() else { return };
    let layers = [
        (2, 11, 13, samples::slide(9, 3, 1, 1, 1), samples::slide(10, 2, 1, 2, 0)),
        (1, 3, 24, samples::slide(12, 3, 2, 1, 2), samples::slide(8, 2, 1, 1, 1)),
    ];
    for (groups, inputs, outputs, rows, columns) in layers {
        let (batch, flip) = (3, groups == 1);
        let x = batch * groups * inputs * rows.input * columns.input;
        let y = batch * groups * outputs * rows.output * columns.output;
        let w = groups * outputs * inputs * rows.kernel * columns.kernel;
        let passes = [
            (ConvPass::Forward, [y, x, w]),
            (ConvPass::FilterGrad, [w, x, y]),
            (ConvPass::DataGrad, [x, y, w]),
        ];
        // A data gradient with few channels has the direct kernel.
        for (pass, lens) in passes.into_iter().take(if inputs > 4 { 3 } else { 2 }) {
            let mut arena = Arena::default();
            let spans = lens.map(|len| arena.push(F16, groups - 1, len, |at| whole(len + at)));
            // Loads for the padding, and for the channels that fill up a chunk, are sent to these.
            arena.set(spans[1], 0, f64::NAN);
            arena.set(spans[1], lens[1] - 1, f64::INFINITY);
            let op =
                Conv { dtype: F16, pass, batch, groups, inputs, outputs, rows, columns, flip, tf32: false };
            pair.agree(&arena, &Op::Conv(op), &spans, &[]);
        }
    }
}

#[test]
fn an_epilogue_follows() {
    let Some(pair) = Pair::new() else { return };
    let [m, n, k] = [19, 21, 9];
    let mut sketch = fused::residual([6, m, n]);
    let op = Matmul { input: F16, ..samples::matmul([F32; 2], 6, [m, n, k], false) };
    let factors = [m * k, k * n].map(|len| sketch.arena.push(F16, 0, len, whole));
    let op = Op::WithEpilogue(WithEpilogue { product: Product::Matmul(op), epilogue: sketch.map }.into());
    pair.agree(&sketch.arena, &op, &[&sketch.spans[..], &factors].concat(), &ONE_AND_ZERO);
}

/// The gradients here are far below the normal numbers of f16 until they are scaled, and a hidden key holds NaN.
#[test]
fn attention_and_its_gradient() {
    let Some(pair) = Pair::new() else { return };
    // A software adapter takes twice as long to compile for a head of two blocks.
    let (tokens, width, mut arena) =
        (70, if pair.0[0].gpu.card.cuts_loops { 20 } else { 68 }, Arena::default());
    let mut array = |dtype, len, size: f64| {
        let seed = arena.0.len();
        arena.push(dtype, 0, len, |at| size * noise(seed + at))
    };
    let [q, k, v, y, dq, dk, dv, dy] =
        [500.0, 0.002, 0.002, 0.0, 0.0, 0.0, 0.0, 0.002].map(|size| array(F16, tokens * width, size));
    let (lse, mask) = (array(F32, tokens, 0.0), arena.push(U8, 0, tokens, |key| f64::from(key != 9)));
    [k, v].into_iter().for_each(|span| arena.set(span, 9 * width + 1, f64::NAN));
    let mut check = |grad, spans: &[Span], compared: &[Span]| {
        let bias = Some(Bias { dtype: U8, strides: [0, 0, 0, 1] });
        let op = Attention { causal: true, bias, ..samples::attention(F16, [tokens; 2], width, grad) };
        let [found, expected] = pair.run(&arena, &Op::Attention(op.into()), spans, &[0.125f64.to_bits()]);
        for &span in compared {
            let [found, expected] = [&found, &expected].map(|arena| arena.values(span));
            let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
            assert!(found.iter().zip(&expected).all(|(x, y)| (x - y).abs() <= 2e-3 * largest), "{grad}");
        }
        arena = expected;
    };
    check(false, &[y, lse, q, k, v, mask], &[y, lse]);
    check(true, &[dq, dk, dv, q, k, v, y, lse, dy, mask], &[dk, dv]);
}

#[test]
fn matrices_that_fail_the_probe_are_left_unused() {
    // Planned for subgroups that are too narrow, a workgroup computes half of its tile. A real GPU might hang.
    let Some(pair) = Pair::with(|units| units.lanes = [units.lanes[0] / 2; 2]) else { return };
    if !pair.0[0].gpu.card.cuts_loops {
        return eprintln!("SKIPPED: only a software adapter is given a faulty kernel");
    }
    let (arena, op, spans) = product([F16; 2], [1, 40, 72, 56], [false; 2], 0, |_, _, at| noise(at));
    let [found, expected] = pair.run(&arena, &Op::Matmul(op), &spans, &ONE_AND_ZERO);
    assert!(found.0 == expected.0 && pair.0[0].matrices_work.get() == Some(&false));
}
