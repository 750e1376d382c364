//! Maps of several results, row programs and epilogues, in each of the ways that they are planned.

use wootz_backend::DType::*;
use wootz_backend::task::map::{Binary, Compare, Kind, Opcode, Unary};
use wootz_backend::task::{Conv, ConvPass, Matmul, Op, OuterBatch, Product, Rows, WithEpilogue};
use wootz_backend::{Backend, Combine};

use super::arena::{Arena, Span, noise};
use super::interpreter::Sketch;
use super::{backend, samples};
use crate::WgpuBackend;

/// A shape, how many of its axes make a row, and the strides of the arrays with every element.
pub type RowLayout = (&'static [usize], usize, &'static [usize]);

/// Rows in registers, streamed, and in parts; those that are neighbours, whole and in parts; and rows of several axes.
pub const ROW_LAYOUTS: [RowLayout; 8] = [
    (&[70, 3], 1, &[3, 1]),
    (&[5, 776], 1, &[776, 1]),
    (&[2, 17001], 1, &[17001, 1]),
    (&[70001], 1, &[1]),
    (&[37, 21], 1, &[1, 37]),
    (&[20, 2500], 1, &[1, 20]),
    (&[3, 5, 36], 2, &[36, 108, 1]),
    (&[6, 2, 9, 4], 2, &[1, 216, 6, 54]),
];

/// The strides of an array with one element for each row.
fn per_row((shape, along, _): RowLayout) -> Vec<usize> {
    let kept = shape.len() - along;
    (0..shape.len())
        .map(|axis| if axis < kept { shape[axis + 1..kept].iter().product() } else { 0 })
        .collect()
}

/// A weighted softmax in place, which also adds its denominator to an array and finds its first maximum.
pub fn softmax(layout @ (shape, along, strides): RowLayout, skew: usize) -> Sketch {
    let row = per_row(layout);
    let mut s = Sketch::new(shape, skew, &[(F32, strides), (F32, &row), (I64, &row)]);
    let (x, running) = (s.load_output(0), s.load_output(1));
    let peak = s.fold(Combine::Max, x);
    let shifted = s.binary(Binary::Sub, x, peak);
    let power = s.push(Kind::F32, Opcode::Unary(Unary::Exp, shifted));
    let total = s.fold(Combine::Sum, power);
    let (weight, count) =
        (s.load(F16, strides), s.constant(shape[shape.len() - along..].iter().product::<usize>() as f32));
    let mean = s.binary(Binary::Div, total, count);
    let share = s.binary(Binary::Div, power, mean);
    let (index, beyond) = (s.ramp(strides), s.push(Kind::I64, Opcode::Constant(1 << 40)));
    let lower = s.push(Kind::U32, Opcode::Compare(Compare::Less, x, peak));
    let candidate = s.push(Kind::I64, Opcode::Select(lower, beyond, index));
    s.map.results = vec![
        s.binary(Binary::Mul, share, weight),
        s.binary(Binary::Add, running, total),
        s.fold(Combine::Min, candidate),
    ];
    s
}

/// A sum of squares, which are stored too and must be below 100.
pub fn squares(layout @ (shape, _, strides): RowLayout, skew: usize) -> Sketch {
    let mut s = Sketch::new(shape, skew, &[(F32, &per_row(layout)), (BF16, strides)]);
    let (x, limit) = (s.load(F32, strides), s.constant(100.0));
    let square = s.binary(Binary::Mul, x, x);
    let holds = s.push(Kind::U32, Opcode::Compare(Compare::Less, square, limit));
    let checked = s.push(Kind::F32, Opcode::Require { value: square, holds });
    s.map.results = vec![s.fold(Combine::Sum, checked), square];
    s
}

/// Runs a row program, and returns the arena and whether it met a data error.
fn run_rows(backend: &WgpuBackend, sketch: &Sketch, along: usize) -> (Arena, bool) {
    let (mut arena, op) = (sketch.arena.clone(), Rows { map: sketch.map.clone(), along });
    let spoilt = arena.run(backend, Op::Rows(op.into()), &sketch.spans, &[]).unwrap();
    (arena, spoilt)
}

#[test]
fn row_programs() {
    let Some(backend) = backend() else { return };
    for layout @ (shape, along, _) in ROW_LAYOUTS {
        for sketch in [softmax(layout, 0), squares(layout, 0)] {
            let (after, spoilt) = run_rows(&backend, &sketch, along);
            assert!(!spoilt);
            sketch.check(&after, shape[shape.len() - along..].iter().product(), |_| 0.0);
        }
        let mut sketch = squares(layout, 0);
        sketch.arena.set(sketch.spans[2], sketch.spans[2].len - 1, 11.0);
        assert!(run_rows(&backend, &sketch, along).1, "{shape:?}");
    }
}

#[test]
fn an_offset_changes_no_bit_of_a_row_program() {
    let Some(backend) = backend() else { return };
    for layout in [ROW_LAYOUTS[1], ROW_LAYOUTS[3]] {
        let [aligned, skewed] = [0, 1].map(|skew| {
            let sketch = squares(layout, skew);
            let (after, _) = run_rows(&backend, &sketch, 1);
            [0, 1].map(|output| after.values(sketch.spans[output]))
        });
        assert!(aligned == skewed, "{layout:?}");
    }
}

fn check_map(backend: &WgpuBackend, sketch: &Sketch) {
    let mut arena = sketch.arena.clone();
    assert_eq!(arena.run(backend, Op::Map(sketch.map.clone().into()), &sketch.spans, &[]), Ok(false));
    sketch.check(&arena, 1, |_| 0.0);
}

/// Swaps two arrays, and writes their sum and their order in both ways, each pair interleaved.
pub fn interleaved(len: usize) -> Sketch {
    let (packed, apart) = (&[1][..], &[2][..]);
    let mut s = Sketch::new(
        &[len],
        0,
        &[(F32, packed), (F32, packed), (F16, apart), (F16, apart), (U8, apart), (U8, apart)],
    );
    for first in [2, 4] {
        s.spans[first + 1].offset = s.spans[first].offset + s.spans[first].dtype.size();
    }
    let (a, b) = (s.load_output(0), s.load_output(1));
    let [less, more] = [(a, b), (b, a)].map(|(a, b)| s.push(Kind::U32, Opcode::Compare(Compare::Less, a, b)));
    s.map.results = vec![b, a, s.binary(Binary::Add, a, b), s.binary(Binary::Sub, a, b), less, more];
    s
}

#[test]
fn results_of_a_map_may_be_its_inputs_and_may_interleave() {
    let Some(backend) = backend() else { return };
    for len in [3, 1200, 1203] {
        check_map(&backend, &interleaved(len));
    }
}

/// The running sums of as many arrays as fit, all checked.
pub fn widest(operands: usize) -> Sketch {
    let mut s = Sketch::new(&[5, 7], 0, &vec![(F32, &[8, 1][..]); operands / 2]);
    let mut sum = s.constant(1.0);
    let holds = s.push(Kind::U32, Opcode::Constant(1));
    for input in 0..operands.div_ceil(2) {
        let x = s.load(F32, &[12, 1]);
        let checked = s.push(Kind::F32, Opcode::Require { value: x, holds });
        sum = s.binary(Binary::Add, sum, checked);
        s.map.results[input.min(operands / 2 - 1)] = sum;
    }
    s
}

#[test]
fn a_map_takes_as_many_operands_as_it_says() {
    let Some(backend) = backend() else { return };
    check_map(&backend, &widest(backend.max_operands()));
}

/// Adds a bias for each line and a residual that is also the output, and keeps the product too.
pub fn residual(shape: [usize; 3]) -> Sketch {
    let packed = [shape[1] * shape[2], shape[2], 1];
    let mut s = Sketch::new(&shape, 0, &[(F32, &packed), (F16, &packed)]);
    let (product, bias, old) =
        (s.push(Kind::F32, Opcode::Accumulator), s.load(F32, &[0, 1, 0]), s.load_output(0));
    let biased = s.binary(Binary::Add, product, bias);
    s.map.results = vec![s.binary(Binary::Add, biased, old), product];
    s
}

/// Runs a product of two new arrays of these lengths, whose elements `expected` gives from those of the arrays.
fn check_epilogue(
    product: Product,
    shape: [usize; 3],
    lens: [usize; 2],
    expected: impl Fn([usize; 3], &[f64], &[f64]) -> f64,
) {
    let Some(backend) = backend() else { return };
    let mut sketch = residual(shape);
    let inputs: [Span; 2] = lens.map(|len| sketch.arena.push(F32, 1, len, |at| noise(at + len) / 4.0));
    let [a, b] = inputs.map(|span| sketch.arena.values(span));
    let op = Op::WithEpilogue(WithEpilogue { product, epilogue: sketch.map.clone() }.into());
    let (mut arena, scalars) = (sketch.arena.clone(), [0.5, 0.0, 0.0, 0.0].map(f64::to_bits));
    assert_eq!(arena.run(&backend, op, &[&sketch.spans[..], &inputs].concat(), &scalars), Ok(false));
    let position = |at: usize| [at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]];
    sketch.check(&arena, 1, |at| expected(position(at), &a, &b));
}

/// 2 × 3 products, where A has only the outer batch axis and B only the inner.
pub fn broadcast_matmul(m: usize, n: usize, k: usize) -> Matmul {
    let mut op = samples::matmul([F32; 2], 3, [m, n, k], false);
    (op.a.leading, op.b.leading, op.b.batch_stride) = (k, n, k * n);
    Matmul { outer: Some(OuterBatch { count: 2, strides: [m * k, 0] }), ..op }
}

#[test]
fn epilogues_of_tiled_thin_and_split_products() {
    for (m, n, k) in [(19, 21, 9), (2, 5, 7), (1, 3, 16500)] {
        let product = Product::Matmul(broadcast_matmul(m, n, k));
        check_epilogue(product, [6, m, n], [2 * m * k, 3 * k * n], |[batch, row, column], a, b| {
            0.5 * (0..k)
                .map(|at| a[(batch / 3 * m + row) * k + at] * b[(batch % 3 * k + at) * n + column])
                .sum::<f64>()
        });
    }
}

/// Two images of 9 × 9 in two groups of three channels, through filters of 1 × 2.
pub fn small_conv(outputs: usize) -> Conv {
    let (rows, columns) = (samples::slide(9, 1, 1, 1, 0), samples::slide(9, 2, 1, 1, 0));
    let (dtype, pass) = (F32, ConvPass::Forward);
    Conv { dtype, pass, batch: 2, groups: 2, inputs: 3, outputs, rows, columns, flip: false, tf32: false }
}

#[test]
fn epilogues_of_direct_and_tiled_convolutions() {
    for outputs in [2, 7] {
        let product = Product::Conv(small_conv(outputs));
        check_epilogue(
            product,
            [2, 2 * outputs, 72],
            [12 * 81, 12 * outputs],
            |[image, channel, pixel], x, w| {
                let corner = (2 * image + channel / outputs) * 3 * 81 + pixel / 8 * 9 + pixel % 8;
                (0..6).map(|tap| x[corner + tap / 2 * 81 + tap % 2] * w[6 * channel + tap]).sum()
            },
        );
    }
}
