//! Which way of multiplying wins depends on the card, so these tests take every way in turn.

use wootz_backend::DType::{BF16, C32, C64, F16, F32, F64, I8, I16};
use wootz_backend::task::{Coefficient, Matmul, Matrix, Op};
use wootz_queue::Fault;

use super::{Candidate, Way, packed, ragged, strides};
use crate::runtime::offline::{H100, T4, compile, compile_recipe};
use crate::runtime::on_card::{self, bytes, value, values};
use crate::runtime::{Builder, Card};

/// Each shape with another choice of types, layouts and coefficients. Rows of the factors have gaps between them.
fn products() -> impl Iterator<Item = Matmul> {
    let shapes = [
        [3, 131, 301, 61],
        [1, 1, 1, 1],
        [2, 530, 47, 16],
        [1, 300, 1100, 17],
        [2, 257, 130, 128],
        [1, 70, 523, 208],
        [5, 33, 64, 33],
        [1, 1030, 7, 129],
        [2, 290, 200, 64],
        [2, 17, 36, 90],
        [1, 515, 95, 31],
        [3, 64, 33, 177],
    ];
    shapes.into_iter().enumerate().map(|(i, [batch, m, n, k])| {
        let factor = |transposed, rows: usize, columns: usize, shared| {
            let (lines, line) = if transposed { (columns, rows) } else { (rows, columns) };
            let (leading, conjugate) = (line + i % 3, false);
            Matrix {
                transposed,
                leading,
                batch_stride: if shared { 0 } else { lines * leading + 1 },
                conjugate,
            }
        };
        let input = if i % 5 < 3 { F16 } else { BF16 };
        let output = if i % 3 == 2 { F32 } else { input };
        let (a, b) = (factor(i & 2 > 0, m, k, false), factor(i & 1 == 0, k, n, i == 6));
        let [alpha, beta] =
            [[1.0, 0.0], [0.5, -2.0], [-2.0, 0.0]][i / 2 % 3].map(|re| Coefficient::new(re, 0.0));
        Matmul { input, output, batch, m, n, k, a, b, outer: None, alpha, beta, tf32: false }
    })
}

fn plan(candidate: Candidate, op: &Matmul, b: &mut Builder) -> Result<(), Fault> {
    candidate.plan(op, b, [b.output(0), b.input(0), b.input(1)])
}

/// A factor's storage, with NaN wherever it has no element, and its elements in order.
fn stored(of: &Matrix, [batch, rows, columns]: [usize; 3], seed: usize) -> [Vec<f64>; 2] {
    let (row, column) = strides(of);
    let place =
        |i: usize| i / columns / rows * of.batch_stride + i / columns % rows * row + i % columns * column;
    let places = Vec::from_iter((0..batch * rows * columns).map(place));
    let numbers = values(places[places.len() - 1] + 1, seed);
    let mut storage = vec![f64::NAN; numbers.len() + 16];
    places.iter().for_each(|&at| storage[at] = numbers[at]);
    [storage, places.iter().map(|&at| numbers[at]).collect()]
}

#[test]
fn every_form_of_the_ragged_kernel_compiles() {
    let ampere = Card { major: 8, minor: 6, shared_bytes: 99 << 10, ..H100 };
    for (op, card) in products().take(6).zip([&H100, &ampere].into_iter().cycle()) {
        let summary = compile_recipe(card, &Op::Matmul(op), 2, |b| plan(Candidate::Ragged, &op, b));
        assert_eq!((summary.kernels, summary.scratch_bytes), (vec!["matmul_ragged"], 0));
    }
}

#[test]
fn every_way_is_exact_at_every_alignment_and_writes_nothing_else() {
    let Some(gpu) = on_card::gpu() else { return };
    for op in products() {
        let Matmul { batch, m, n, k, .. } = op;
        let ([stored_a, a], [stored_b, b]) =
            (stored(&op.a, [batch, m, k], 1), stored(&op.b, [batch, k, n], 2));
        let mut c = values(batch * m * n + 40, 3);
        let mut want = c.clone();
        for (at, result) in want[..batch * m * n].iter_mut().enumerate() {
            let sum: f64 = (0..k).map(|i| a[at / n * k + i] * b[(at / n / m * k + i) * n + at % n]).sum();
            *result = op.alpha.re() * sum + op.beta.re() * *result;
        }
        if op.beta.is_zero() {
            c[..batch * m * n].fill(f64::NAN);
        }
        let numbers =
            |bytes: Vec<u8>| Vec::from_iter(bytes.chunks(op.output.size()).map(|one| value(op.output, one)));
        let want = numbers(bytes(op.output, &want));
        let contents = [bytes(op.output, &c), bytes(op.input, &stored_a), bytes(op.input, &stored_b)];
        let mut ways = [false, true].map(|realign| Candidate::Library(Way { realign, rank: 0 })).to_vec();
        ways.extend(ragged::can_do(&op, &gpu.card).then_some(Candidate::Ragged));
        // A card that is said to be tiny gets the widest panels.
        for (offset, multiprocessors) in [(0, 0), (1, 0), (7, 132), (11, 2)] {
            let card = Card { multiprocessors, ..gpu.card };
            for &way in &ways {
                let got = on_card::Trial::new(&contents, offset * op.output.size())
                    .run(gpu, &card, |b| plan(way, &op, b));
                let got = numbers(got.unwrap_or_else(|fault| panic!("{op:?} by {way:?}: {fault}")).remove(0));
                let wrong = got.iter().zip(&want).enumerate().find(|(_, (got, want))| got != want);
                assert_eq!(wrong, None, "{op:?} by {way:?}, {offset} elements in");
            }
        }
    }
}

/// Library calls are not among the kernels.
#[test]
fn every_kernel_compiles() {
    let (pad, scale) = ("pad_matrices", "scale_matrices");
    let cases: [(_, _, _, _, &[_]); _] = [
        (&H100, F32, F32, [4096, 1, 8192], &["matvec_along"]),
        (&T4, C32, C32, [3, 1, 1_000_001], &["matvec_along", "sum_parts"]),
        (&H100, I8, F16, [1, 4097, 4096], &["matvec_across", "sum_parts"]),
        (&T4, F64, F64, [1, 100_000, 9], &["matvec_short"]),
        (&H100, F16, C64, [3, 4, 5], &["matmul_small"]),
        (&H100, BF16, BF16, [1024, 1024, 1024], &[]),
        (&H100, BF16, BF16, [1023, 1023, 1023], &[pad, pad, scale]),
        (&H100, F16, F16, [509, 509, 61], &["matmul_ragged"]),
        (&H100, BF16, F32, [197, 64, 197], &["matmul_ragged"]),
        (&H100, F16, F16, [4096, 4096, 61], &[pad, pad]),
        (&H100, F16, F16, [61, 61, 1 << 20], &[]),
        (&H100, F16, F16, [512, 512, 64], &[]),
        (&T4, F16, F16, [509, 509, 61], &[]),
        (&T4, I16, F32, [200, 200, 200], &[pad, pad]),
        (&T4, C32, C32, [200, 200, 200], &[pad, pad, scale]),
        (&H100, F32, F32, [1 << 31, 9, 9], &["matmul_small"]),
    ];
    for (card, input, output, [m, n, k], kernels) in cases {
        let (a, b) = (Matrix { conjugate: input.is_complex(), ..packed(m, k) }, packed(k, n));
        let (alpha, beta) = (Coefficient::new(2.0, 0.0), Coefficient::new(1.0, 0.0));
        let op = Matmul { input, output, batch: 1, m, n, k, a, b, outer: None, alpha, beta, tf32: false };
        assert_eq!(compile(card, &Op::Matmul(op), 16).kernels, kernels, "{op:?}");
    }
}
