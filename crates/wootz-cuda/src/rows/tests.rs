//! Each way of running a row program: compiled for cards that are not here, and run if there is one.

use std::sync::Arc;

use wootz_backend::Combine;
use wootz_backend::DType::{self, BF16, F16, F32, F64};
use wootz_backend::task::map::{Binary, Unary};
use wootz_backend::task::{Op, Operand, Rows};
use wootz_queue::Fault;

use super::schedule::Storage::{self, Memory, Registers, Shared};
use super::{ThreadLayout, declines, job, plan};
use crate::program::reference::Expectation;
use crate::program::samples::Draft;
use crate::runtime::offline::{H100, RTX_5090, T4, compile};
use crate::runtime::on_card::{Trial, bytes, gpu, value};
use crate::runtime::{Builder, Card, Gpu};

const ALIGNED: [Operand; 32] = [Operand { bytes: 0, align: 16, aliases: None }; 32];

fn rows(dtype: DType, count: usize, len: usize) -> Draft {
    Draft::new(dtype, &[count, len], 1)
}

fn columns(dtype: DType, count: usize, len: usize) -> Draft {
    rows(dtype, count, len).strided(&[1, count])
}

/// The channels of NCHW images.
fn channels(dtype: DType, [images, channels, pixels]: [usize; 3]) -> Draft {
    Draft::new(dtype, &[channels, images, pixels], 2).strided(&[pixels, channels * pixels, 1])
}

#[test]
fn each_strategy_compiles() {
    let cases: [(_, _, Storage, usize, usize); _] = [
        (&H100, rows(BF16, 65_536, 1024).layer_norm(), Registers, 1, 1),
        (&T4, rows(F16, 65_536, 1023).layer_norm_grad(), Registers, 1, 2),
        (&H100, rows(BF16, 8192, 50_257).cross_entropy(), Shared, 2, 1),
        (&T4, rows(F32, 8192, 128_256).cross_entropy(), Memory, 1, 1),
        (&RTX_5090, rows(BF16, 1, 50_257).argmax(), Registers, 8, 1),
        (&H100, columns(F64, 4096, 100).wide().cross_entropy(), Registers, 1, 1),
        (&T4, columns(BF16, 768, 1 << 16).statistics(false), Memory, 1, 2),
        (&H100, channels(BF16, [128, 64, 112 * 112]).argmax(), Memory, 1, 4),
    ];
    for (card, rows, storage, cluster, launches) in cases {
        let builder = Builder::new(card, None, &ALIGNED, rows.map.results.len());
        let layout = ThreadLayout::new(&job(&rows, &builder), card).unwrap();
        let found = (
            layout.schedule.storage,
            layout.cluster,
            compile(card, &Op::Rows(Arc::new(rows.clone())), 16).kernels.len(),
        );
        assert_eq!(found, (storage, cluster, launches), "{:?}", rows.map.shape);
    }
}

#[test]
fn column_sums_are_declined_unless_the_rows_fit_in_registers() {
    let is_declined =
        |draft: Draft| declines(&draft.layer_norm_grad(), &Builder::new(&H100, None, &ALIGNED, 3)).is_some();
    assert!(!is_declined(rows(BF16, 100, 8192)));
    assert!(is_declined(rows(BF16, 100, 50_257)));
    assert!(is_declined(columns(BF16, 100, 64)));
}

/// The card as it is; as a tiny one, which small arrays fill; and as a tiny, old one.
fn cards(gpu: &Gpu) -> [Card; 3] {
    [gpu.card.clone(), Card { multiprocessors: 1, ..gpu.card.clone() }, Card { multiprocessors: 3, ..T4 }]
}

fn run(
    gpu: &'static Gpu,
    card: &Card,
    rows: &Rows,
    contents: &[Vec<u8>],
    offset: usize,
) -> Result<Vec<Vec<u8>>, Fault> {
    Trial { outputs: rows.map.results.len(), ..Trial::new(contents, offset) }.run(gpu, card, |b| {
        plan(rows, b);
        Ok(())
    })
}

/// Each draft is on a thread of its own, as most of the time goes on compiling.
fn check(drafts: impl IntoIterator<Item = Draft>, program: fn(Draft) -> Rows) {
    let Some(gpu) = gpu() else { return };
    let check_one = |rows: Rows| {
        let expectation = Expectation::new(&rows);
        let [real, tiny, old] = cards(gpu);
        for (card, offset) in [(&real, 0), (&tiny, 0), (&old, 0), (&tiny, 8)] {
            let case = format!("{:?} of {:?} at {offset} on {card:?}", rows.map.shape, rows.map.inputs()[0]);
            let found = run(gpu, card, &rows, &expectation.contents, offset);
            expectation.check(&found.unwrap_or_else(|fault| panic!("{case}: {fault}")), &case);
        }
    };
    std::thread::scope(|scope| {
        for draft in drafts {
            scope.spawn(|| check_one(program(draft)));
        }
    });
}

/// Rows that fit in a block's registers.
fn short_rows() -> Vec<Draft> {
    vec![
        rows(F32, 1, 1),
        rows(F64, 999, 3),
        rows(F16, 301, 49),
        rows(BF16, 203, 129),
        rows(BF16, 1, 768),
        rows(BF16, 77, 1024),
        rows(F32, 45, 1023),
        rows(F16, 21, 4099),
        rows(BF16, 30, 200).strided(&[203, 1]),
        rows(F32, 30, 200).strided(&[500, 2]),
        channels(F32, [5, 33, 28]),
        rows(BF16, 50, 333).wide(),
        Draft::new(BF16, &[3, 7, 131], 1).strided(&[140, 431, 1]),
    ]
}

fn any_rows() -> Vec<Draft> {
    let long = [
        rows(BF16, 1, 50_257),
        rows(BF16, 5, 50_257),
        rows(F32, 2, 128_256),
        Draft::new(F64, &[300_001], 1),
        columns(F32, 1000, 7),
        columns(BF16, 72, 500),
        columns(F16, 33, 3001),
        columns(F32, 3, 40_000),
        channels(BF16, [40, 3, 784]),
        channels(F32, [30, 2, 900]).wide(),
    ];
    [&short_rows()[..], &long].concat()
}

#[test]
fn layer_norm() {
    check(any_rows(), Draft::layer_norm);
}

#[test]
fn layer_norm_grad() {
    check(short_rows(), Draft::layer_norm_grad);
}

#[test]
fn cross_entropy() {
    check(any_rows(), Draft::cross_entropy);
}

#[test]
fn argmax() {
    check(any_rows().into_iter().skip(9), Draft::argmax);
}

#[test]
fn reductions() {
    check(any_rows(), |draft| draft.statistics(true));
}

#[test]
fn requirements_hold_for_the_elements_and_rows_that_exist() {
    let Some(gpu) = gpu() else { return };
    for (count, len) in [(5, 131), (2, 100_001)] {
        let mut draft = rows(F32, count, len);
        let [zero, x] = [draft.number(0.0), draft.input()];
        draft.require_less(x, zero);
        let sum = draft.fold(Combine::Sum, x);
        let limit = draft.number(-0.75 * len as f64);
        draft.require_less(sum, limit);
        draft.store(F32, &[1, 0], sum);
        let rows = draft.finish();
        let passes =
            |inputs: &[f64]| run(gpu, &gpu.card, &rows, &[vec![0; 4 * count], bytes(F32, inputs)], 0).is_ok();
        let mut inputs = vec![-1.0; count * len];
        assert!(passes(&inputs));
        inputs[count * len - 1] = 1.0;
        assert!(!passes(&inputs));
        assert!(!passes(&vec![-0.5; count * len]));
    }
}

#[test]
fn a_product_does_not_exceed_its_own_maximum() {
    let Some(gpu) = gpu() else { return };
    let mut draft = rows(BF16, 3, 40_000);
    let [x, scale] = [draft.input(), draft.number(1.234_567e12)];
    let score = draft.binary(Binary::Mul, x, scale);
    let peak = draft.fold(Combine::Max, score);
    let shifted = draft.binary(Binary::Sub, score, peak);
    let term = draft.unary(Unary::Exp, shifted);
    draft.output(term);
    let [ones, input] = [1.0, 7.75].map(|number| bytes(BF16, &vec![number; 120_000]));
    let rows = draft.finish();
    for card in cards(gpu) {
        assert!(run(gpu, &card, &rows, &[input.clone(), input.clone()], 0).unwrap()[0] == ones);
    }
}

#[test]
fn a_zero_gradient_hides_an_infinite_derivative_and_no_other_does() {
    let Some(gpu) = gpu() else { return };
    let mut draft = rows(F32, 2, 259);
    let [gradient, first, second] = [(); 3].map(|()| draft.input());
    let inner = draft.binary(Binary::MulNoNan, gradient, first);
    let outer = draft.binary(Binary::MulNoNan, inner, second);
    let sum = draft.fold(Combine::Sum, outer);
    draft.output(outer);
    draft.store(F32, &[1, 0], sum);
    let rows = draft.finish();
    for (at, infinite) in [(0, 1), (100, 2), (258, 1)] {
        let mut inputs = [1.0, 2.0, 3.0].map(|number| vec![number; 2 * 259]);
        (inputs[0][at], inputs[infinite][at], inputs[infinite][259 + at]) =
            (0.0, f64::INFINITY, f64::INFINITY);
        let mut products = vec![6.0; 2 * 259];
        (products[at], products[259 + at]) = (0.0, f64::INFINITY);
        let expected = [&products[..], &[6.0 * 258.0, f64::INFINITY]].map(|array| bytes(F32, array));
        let blank = expected.each_ref().map(|array| vec![0xff; array.len()]);
        let contents = [&blank[..], &inputs.map(|array| bytes(F32, &array))].concat();
        assert!(run(gpu, &gpu.card, &rows, &contents, 0).unwrap() == expected, "at {at}");
    }
}

#[test]
fn dividing_by_a_rows_value_is_as_exact_as_any_division() {
    let Some(gpu) = gpu() else { return };
    let sizes = [0.0, 1e-45, 3e-39, 1e-30, 0.1, 1.0, 3.0, 49.0, 7e20, 3e38, f32::INFINITY, f32::NAN];
    let numbers = Vec::from_iter(sizes.into_iter().flat_map(|size| [size, -size]));
    let mut draft = rows(F32, numbers.len(), numbers.len());
    let [a, b] = [draft.load(F32, &[0, 1]), draft.load(F32, &[1, 0])];
    let quotient = draft.binary(Binary::Div, a, b);
    draft.output(quotient);
    let input: Vec<u8> = bytemuck::cast_slice(&numbers).into();
    let found = run(gpu, &gpu.card, &draft.finish(), &[input.repeat(numbers.len()), input.clone(), input], 0)
        .unwrap();
    let pairs = numbers.iter().flat_map(|b| numbers.iter().map(move |a| (a, b)));
    for ((a, b), found) in pairs.zip(found[0].chunks(4)) {
        let (found, expected) = (value(F32, found) as f32, a / b);
        // Where the remainder underflows, the last bit may differ.
        let slack = u32::from(expected != 0.0 && a.abs().min(expected.abs()) < 1e-31);
        let is_right =
            found.to_bits().abs_diff(expected.to_bits()) <= slack || found.is_nan() && expected.is_nan();
        assert!(is_right, "{a:e} / {b:e} gave {found:e}, not {expected:e}");
    }
}
