//! Which way of multiplying wins depends on the card, so these tests take every way in turn.

use std::process::Command;
use std::sync::Arc;

use half::f16;
use wootz_backend::DType::{self, BF16, C32, C64, F16, F32, F64, I8, I16};
use wootz_backend::task::map::Map;
use wootz_backend::task::{Fill, Matmul, Matrix, Op, Operand, OuterBatch, Product, Task, WithEpilogue};
use wootz_backend::{Args, Backend, Region};
use wootz_queue::{Driver, Fault, Memory};

use super::{
    Candidate, Coefficient, Results, Way, declines, factors, hopper, matrices, packed, product, ragged,
    strides,
};
use crate::Cuda;
use crate::program::reference::Expectation;
use crate::program::samples::{Draft, Layer};
use crate::runtime::offline::{H100, T4, compile, compile_recipe};
use crate::runtime::on_card::{self, Trial, bytes, value, values};
use crate::runtime::{Allocation, Builder, Card};

/// The launch's scalars for a real α and β.
fn scalars([alpha, beta]: [f64; 2]) -> [u64; 4] {
    [alpha, 0.0, beta, 0.0].map(f64::to_bits)
}

fn with_beta(op: Matmul, beta: f64) -> Matmul {
    Matmul { accumulates: beta != 0.0, ..op }
}

/// Packed factors, of which B may be stored transposed.
fn plain(dtype: DType, extents @ [_, m, n, k]: [usize; 4], transposed: bool) -> Matmul {
    let b = if transposed { Matrix { transposed, ..packed(n, k) } } else { packed(k, n) };
    product(dtype, extents, packed(m, k), b)
}

/// Each shape with another choice of types, layouts, α and β. Rows of the factors have gaps between them.
fn products() -> impl Iterator<Item = (Matmul, [f64; 2])> {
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
    shapes.into_iter().enumerate().map(|(i, extents @ [_, m, n, k])| {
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
        let scale = [[1.0, 0.0], [0.5, -2.0], [-2.0, 0.0]][i / 2 % 3];
        (with_beta(Matmul { output, ..product(input, extents, a, b) }, scale[1]), scale)
    })
}

fn plan(candidate: Candidate, op: &Matmul, b: &mut Builder) -> Result<(), Fault> {
    let beta = if op.accumulates { Coefficient::Scalars(2) } else { Coefficient::Zero };
    let results = Results::of_task(b, op.output, [op.batch, op.m, op.n], None);
    candidate.plan(op, b, Results { alpha: Coefficient::Scalars(0), beta, ..results }, factors(b, None))
}

/// The factors' storage, with NaN wherever they have no element, and the sums of their product.
fn factors_and_sums(op: &Matmul) -> ([Vec<u8>; 2], Vec<f64>) {
    let Matmul { m, n, k, .. } = *op;
    let [(stored_a, a), (stored_b, b)] =
        [(0, op.a, m, k), (1, op.b, k, n)].map(|(side, of, rows, columns)| {
            let ((row, column), outer) = (strides(&of), op.outer.map_or(0, |outer| outer.strides[side]));
            let start = |matrix: usize| matrix / op.batch * outer + matrix % op.batch * of.batch_stride;
            let place =
                |i: usize| start(i / columns / rows) + i / columns % rows * row + i % columns * column;
            let places = Vec::from_iter((0..matrices(op) * rows * columns).map(place));
            let numbers = values(places[places.len() - 1] + 1, side + 1);
            let mut storage = vec![f64::NAN; numbers.len() + 16];
            places.iter().for_each(|&at| storage[at] = numbers[at]);
            (bytes(op.input, &storage), Vec::from_iter(places.iter().map(|&at| numbers[at])))
        });
    let sum = |at: usize| (0..k).map(|i| a[at / n * k + i] * b[(at / n / m * k + i) * n + at % n]).sum();
    ([stored_a, stored_b], (0..matrices(op) * m * n).map(sum).collect())
}

fn numbers(dtype: DType, bytes: &[u8]) -> Vec<f64> {
    bytes.chunks(dtype.size()).map(|one| value(dtype, one)).collect()
}

/// The operands of a product, and what the first should hold afterwards.
fn exact_case(op: &Matmul, [alpha, beta]: [f64; 2]) -> ([Vec<u8>; 3], Vec<f64>) {
    let ([a, b], sums) = factors_and_sums(op);
    let mut c = values(sums.len(), 3);
    let mut want = c.clone();
    want.iter_mut().zip(&sums).for_each(|(result, sum)| *result = alpha * sum + beta * *result);
    if beta == 0.0 {
        c.fill(f64::NAN);
    }
    ([bytes(op.output, &c), a, b], numbers(op.output, &bytes(op.output, &want)))
}

#[track_caller]
fn expect(op: &Matmul, case: &str, got: Result<Vec<Vec<u8>>, Fault>, want: &[f64]) {
    let got = numbers(op.output, &got.unwrap_or_else(|fault| panic!("{op:?} {case}: {fault}"))[0]);
    assert_eq!(got.iter().zip(want).enumerate().find(|(_, (got, want))| got != want), None, "{op:?} {case}");
}

#[test]
fn every_form_of_the_ragged_kernel_compiles() {
    let ampere = Card { major: 8, minor: 6, shared_bytes: 99 << 10, largest_cluster: 1, ..H100 };
    for ((op, _), card) in products().take(6).zip([&H100, &ampere].into_iter().cycle()) {
        let summary = compile_recipe(card, &Op::Matmul(op), 2, |b| plan(Candidate::Ragged, &op, b));
        assert_eq!((summary.kernels, summary.scratch_bytes), (vec!["matmul_ragged"], 0));
    }
}

#[test]
fn every_way_is_exact_at_every_alignment_and_writes_nothing_else() {
    let Some(gpu) = on_card::gpu() else { return };
    for (op, scale) in products() {
        let (contents, want) = exact_case(&op, scale);
        let mut ways = [false, true].map(|realign| Candidate::Library(Way { realign, rank: 0 })).to_vec();
        ways.extend(ragged::can_do(&op, &gpu.card).then_some(Candidate::Ragged));
        // A card that is said to be tiny gets the widest panels.
        for (offset, multiprocessors) in [(0, 0), (1, 0), (7, 132), (11, 2)] {
            let trial =
                Trial { scalars: &scalars(scale), ..Trial::new(&contents, offset * op.output.size()) };
            for &way in &ways {
                let got = trial.run(gpu, &Card { multiprocessors, ..gpu.card }, |b| plan(way, &op, b));
                expect(&op, &format!("by {way:?}, {offset} elements in"), got, &want);
            }
        }
    }
}

/// Heads that are slices of `count` sequences of tokens, times keys of the same layout or shared by all.
fn heads(dtype: DType, [count, heads, m, n, k]: [usize; 5], shared: bool) -> Matmul {
    let of = |transposed| Matrix { transposed, leading: heads * k, batch_stride: k, conjugate: false };
    let strides = [m * heads * k, if shared { 0 } else { n * heads * k }];
    Matmul {
        outer: Some(OuterBatch { count, strides }),
        ..product(dtype, [heads, m, n, k], of(false), of(true))
    }
}

#[test]
fn two_batch_axes_and_long_sums_are_exact() {
    let Some(gpu) = on_card::gpu() else { return };
    let cases = [
        heads(F32, [3, 2, 5, 7, 8], false),
        heads(F16, [3, 4, 1, 70, 64], false),
        heads(F32, [2, 3, 90, 1, 130], true),
        heads(BF16, [5, 3, 40, 33, 80], true),
        heads(F32, [2, 3, 40, 50, 70], false),
        heads(F64, [3, 2, 60, 8, 2100], false),
        plain(F16, [1, 16, 24, 768], true),
        Matmul { output: F32, ..plain(BF16, [1, 5, 21, 8200], true) },
        plain(F32, [1, 3, 5, 70_001], false),
        plain(F32, [2, 9, 4, 32_768], true),
        Matmul { output: F32, ..plain(F16, [4, 2, 3, 17_000], false) },
    ];
    for (index, op) in cases.into_iter().enumerate() {
        let scale = [[1.0, 0.0], [0.5, -2.0]][index % 2];
        let op = with_beta(op, scale[1]);
        let (contents, want) = exact_case(&op, scale);
        for offset in [0, op.output.size()] {
            let trial = Trial { scalars: &scalars(scale), ..Trial::new(&contents, offset) };
            expect(
                &op,
                &format!("{offset} bytes in"),
                trial.run(gpu, &gpu.card, |b| super::plan(&op, None, b)),
                &want,
            );
        }
    }
}

/// One shape for each kernel, and for the library with and without copies.
const SHAPES: [[usize; 4]; 9] = [
    [2, 3, 4, 5],
    [1, 1, 300, 768],
    [3, 1, 40, 9],
    [1, 1, 8, 70_000],
    [2, 96, 128, 256],
    [1, 131, 77, 90],
    [1, 8, 16, 20_000],
    [1, 13, 37, 3400],
    [1, 2, 300, 200],
];

/// Checks a product with `f32` results, whose factors each hold one number throughout.
fn expect_uniform(op: Matmul, [a, b]: [f64; 2], alpha: f64, tolerance: f64) {
    let Some(gpu) = on_card::gpu() else { return };
    let (op @ Matmul { batch, m, n, k, .. }, [a, b]) =
        (Matmul { output: F32, ..op }, [a, b].map(|x| bytes(op.input, &[x])));
    let contents = [vec![0xff; 4 * batch * m * n], a.repeat(batch * m * k), b.repeat(batch * k * n)];
    let trial = Trial { scalars: &scalars([alpha, 0.0]), ..Trial::new(&contents, 0) };
    let want = alpha * k as f64 * value(op.input, &a) * value(op.input, &b);
    for got in numbers(F32, &trial.run(gpu, &gpu.card, |b| super::plan(&op, None, b)).unwrap()[0]) {
        assert!((got / want - 1.0).abs() < tolerance, "{op:?}: {got}, not {want}");
    }
}

#[test]
fn alpha_is_not_rounded_to_the_factors_type() {
    for shape in SHAPES {
        expect_uniform(plain(F16, shape, true), [2048.0; 2], 1e-8, 1e-6);
        expect_uniform(plain(BF16, shape, false), [128.0; 2], 0.3, 1e-6);
    }
}

#[test]
fn single_precision_is_not_rounded_to_tf32() {
    for shape in [[1, 128, 128, 64], [1, 512, 512, 256], [8, 64, 256, 128]] {
        expect_uniform(plain(F32, shape, false), [1.0 + 0.25 / 1024.0, 1.0], 1.0, 1e-6);
    }
}

/// The libraries read the variable as they load, so the tests of products and convolutions run again in a child.
#[test]
fn the_environment_cannot_ask_for_tf32() {
    let Some(_) = on_card::gpu() else { return };
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.arg("is_not_rounded_to_tf32").env("NVIDIA_TF32_OVERRIDE", "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("2 passed"), "{report}");
}

#[test]
fn long_sums_of_equal_terms_stay_accurate() {
    let shapes = [
        [1, 2, 2, 6_000_000],
        [1, 2, 1, 6_000_000],
        [1, 1, 3, 6_000_000],
        [1, 128, 128, 100_000],
        [40, 4, 4, 100_000],
        [1, 1024, 1024, 16_384],
    ];
    for shape in shapes {
        expect_uniform(plain(F32, shape, false), [0.1, 1.0], 1.0, 1e-4);
        expect_uniform(plain(F16, shape, false), [0.1, 1.0], 1.0, 1e-4);
    }
}

fn epilogue(op: &Matmul, layer: Layer) -> Map {
    Draft::new(op.output, &[matrices(op), op.m, op.n], 1).epilogue(layer, &[0, 0, 1])
}

#[test]
fn every_epilogue_gives_what_its_program_says() {
    let Some(gpu) = on_card::gpu() else { return };
    for (index, shape) in SHAPES.into_iter().enumerate() {
        for (variant, layer) in Layer::ALL.into_iter().enumerate() {
            let op = plain([F32, F16, BF16][(index + variant) % 3], shape, variant % 2 == 0);
            let (map, ([a, b], sums)) = (epilogue(&op, layer), factors_and_sums(&op));
            let expectation =
                Expectation::of_epilogue(&map, &Vec::from_iter(sums.iter().map(|sum| sum / 16.0)));
            let contents = [&expectation.contents[..], &[a, b]].concat();
            for offset in [0, 8] {
                let scalars = &scalars([1.0 / 16.0, 0.0]);
                let trial = Trial { contents: &contents, outputs: map.results.len(), scalars, offset };
                let got = trial.run(gpu, &gpu.card, |b| super::plan(&op, Some(&map), b));
                expectation.check(&got.unwrap(), &format!("{layer:?} of {op:?}, {offset} bytes in"));
            }
        }
    }
}

/// Ragged edges, one tile and many for each block, and sums of one step and of more than the ring holds.
fn hopper_cases() -> impl Iterator<Item = (Matmul, Map, hopper::Tiles)> {
    let shapes = [[1, 300, 264, 200], [1, 100, 8, 8], [1, 2500, 136, 24], [1, 129, 392, 456]];
    Layer::ALL.into_iter().cycle().take(12).enumerate().map(move |(index, layer)| {
        let op = plain([BF16, F16][index / 4 % 2], shapes[index % 4], index % 5 < 3);
        (op, epilogue(&op, layer), hopper::Tiles { columns: [256, 256, 128][index % 3] })
    })
}

fn plan_hopper(op: &Matmul, map: &Map, tiles: hopper::Tiles, b: &mut Builder) -> Result<(), Fault> {
    let results = Results::of_task(b, op.output, [1, op.m, op.n], Some(map));
    let results = Results { alpha: Coefficient::Scalars(0), ..results };
    Candidate::Hopper(tiles).plan(op, b, results, factors(b, Some(map)))
}

#[test]
fn hoppers_kernel_compiles() {
    for (op, epilogue, tiles) in hopper_cases().skip(4).take(3) {
        let task = Op::WithEpilogue(Arc::new(WithEpilogue {
            product: Product::Matmul(op),
            epilogue: epilogue.clone(),
        }));
        let summary = compile_recipe(&H100, &task, 16, |b| plan_hopper(&op, &epilogue, tiles, b));
        assert_eq!((summary.kernels, summary.scratch_bytes), (vec!["matmul_hopper"], 0));
    }
}

#[test]
fn an_epilogue_with_doubles_keeps_its_registers() {
    let op = plain(BF16, [1, 4096, 4096, 512], true);
    let widths = |layer| {
        hopper::Tiles::candidates(&op, &epilogue(&op, layer), &H100).into_iter().map(|tiles| tiles.columns)
    };
    assert_eq!(
        [Layer::Gelu, Layer::Positions].map(|layer| Vec::from_iter(widths(layer))),
        [&[256, 128][..], &[128]]
    );
}

#[test]
fn hoppers_kernel_runs_every_epilogue() {
    let Some(gpu) = on_card::gpu().filter(|gpu| gpu.card.major == 9) else { return };
    let check = |(op, map, tiles)| {
        let ([a, b], sums) = factors_and_sums(&op);
        let scaled = Vec::from_iter(sums.iter().map(|sum| sum / 16.0));
        let expectation = Expectation::of_epilogue(&map, &numbers(op.output, &bytes(op.output, &scaled)));
        let (contents, scalars) =
            (&[&expectation.contents[..], &[a, b]].concat(), &scalars([1.0 / 16.0, 0.0]));
        let trial = Trial { contents, outputs: map.results.len(), scalars, offset: 0 };
        let got =
            trial.run(gpu, &Card { multiprocessors: 4, ..gpu.card }, |b| plan_hopper(&op, &map, tiles, b));
        expectation.check(&got.unwrap(), &format!("{tiles:?} of {op:?}"));
    };
    std::thread::scope(|scope| hopper_cases().for_each(|case| _ = scope.spawn(move || check(case))));
}

#[test]
fn the_library_takes_only_the_epilogues_that_it_has() {
    let lacks = |dtype, shape, layer| {
        let op = plain(dtype, shape, false);
        declines(&op, Some(&epilogue(&op, layer)), &H100).is_some_and(|why| why.contains("epilogue"))
    };
    assert_eq!(
        Layer::ALL.map(|layer| lacks(BF16, [1, 512, 512, 512], layer)),
        [false, false, false, false, false, true, true]
    );
    assert_eq!(
        Layer::ALL.map(|layer| lacks(F32, [1, 512, 512, 512], layer)),
        [false, false, false, true, true, true, true]
    );
    assert_eq!(Layer::ALL.map(|layer| lacks(F32, [1, 1, 2304, 768], layer)), [false; 7]);
}

#[test]
fn a_layer_of_a_decoder_is_one_launch() {
    let cases = [
        (&H100, F32, [1, 768, 3072], false, Layer::Residual, "matvec_across"),
        (&H100, BF16, [1, 3072, 768], true, Layer::GeluAndInput, "matvec_along"),
        (&T4, F16, [1, 2304, 768], false, Layer::Positions, "matvec_across"),
        (&H100, BF16, [16, 768, 3072], true, Layer::ResidualRelu, "matmul_skinny"),
    ];
    for (card, dtype, [m, n, k], transposed, layer, kernel) in cases {
        let product = plain(dtype, [1, m, n, k], transposed);
        let op = WithEpilogue { epilogue: epilogue(&product, layer), product: Product::Matmul(product) };
        assert_eq!(compile(card, &Op::WithEpilogue(Arc::new(op)), 16).kernels, [kernel]);
    }
}

/// Library calls are not among the kernels.
#[test]
fn every_kernel_compiles() {
    let (pad, scale) = ("pad_matrices", "scale_matrices");
    let cases: [(_, _, _, _, &[_]); _] = [
        (&H100, F32, F32, [4096, 1, 8192], &["matvec_along"]),
        (&T4, C32, C32, [3, 1, 1_000_001], &["matvec_along", "sum_parts"]),
        (&H100, I8, F16, [1, 4097, 8192], &["matvec_across", "sum_parts"]),
        (&H100, C64, C64, [1, 300, 2000], &["matvec_across"]),
        (&T4, F64, F64, [1, 100_000, 9], &["matvec_short"]),
        (&H100, F16, C64, [3, 4, 5], &["matmul_small"]),
        (&H100, BF16, BF16, [1024, 1024, 1024], &[]),
        (&H100, BF16, BF16, [1023, 1023, 1023], &[pad, pad, scale]),
        (&H100, F16, F16, [509, 509, 61], &["matmul_ragged"]),
        (&H100, BF16, F32, [197, 64, 197], &["matmul_ragged"]),
        (&H100, F16, F16, [4096, 4096, 61], &[pad, pad]),
        (&H100, F16, F16, [61, 61, 1 << 20], &["sum_parts"]),
        (&H100, F16, F16, [512, 512, 64], &[]),
        (&T4, F16, F16, [509, 509, 61], &[]),
        (&T4, I16, F32, [200, 200, 200], &[pad, pad]),
        (&T4, C32, C32, [200, 200, 200], &[pad, pad, scale]),
        (&H100, F32, F32, [1 << 31, 9, 9], &["matmul_small"]),
    ];
    for (card, input, output, [m, n, k], kernels) in cases {
        let a = Matrix { conjugate: input.is_complex(), ..packed(m, k) };
        let op = with_beta(Matmul { output, ..product(input, [1, m, n, k], a, packed(k, n)) }, 1.0);
        assert_eq!(compile(card, &Op::Matmul(op), 16).kernels, kernels, "{op:?}");
    }
    for (extents, kernels) in [
        ([3, 2, 5, 7, 8], &["matmul_small"][..]),
        ([3, 4, 1, 70, 64], &["matvec_along"]),
        ([64, 12, 64, 64, 128], &["copy_rows"; 2]),
        ([8, 12, 1024, 1024, 64], &[]),
    ] {
        assert_eq!(compile(&H100, &Op::Matmul(heads(F16, extents, false)), 16).kernels, kernels);
    }
}

/// Two graphs, in each of which a fill of the matrix is followed at once by the product: in the graph, or before it.
#[test]
fn a_matrix_is_read_early_only_if_nothing_is_writing_it() {
    let Some(gpu) = on_card::gpu() else { return };
    let (cuda, [n, k]) = (Cuda(gpu), [1024, 1024]);
    for (m, transposed) in [(1, true), (1, false), (4, true)] {
        let sizes = [4 * m * n, 2 * m * k, 2 * n * k];
        let memory = sizes.map(|bytes| Allocation::new(gpu, bytes).unwrap());
        memory[1].write(0, &bytes(F16, &vec![1.0; m * k])).unwrap();
        let regions = [0, 1, 2].map(|at| Region { memory: &memory[at], offset: 0, bytes: sizes[at] });
        let plan = |op, sizes: &[usize]| {
            let operands = sizes.iter().map(|&bytes| Operand { bytes, align: 16, aliases: None }).collect();
            cuda.plan(&Task { op, operands }).unwrap()
        };
        let product =
            plan(Op::Matmul(Matmul { output: F32, ..plain(F16, [1, m, n, k], transposed) }), &sizes);
        let fill = plan(Op::Fill(Fill { size: 2, count: n * k }), &sizes[2..]);
        let mut stream = cuda.stream().unwrap();
        for round in 1..=40 {
            let (entry, scale) = ([f16::from_f32(round as f32).to_bits().into()], scalars([1.0, 0.0]));
            let args = |operands, scalars| Args { operands, scratch: None, scalars, slot: 0 };
            let steps =
                [(fill.clone(), args(&regions[2..], &entry)), (product.clone(), args(&regions, &scale))];
            let (before, joined) = steps.split_at(round % 2);
            let graph = (cuda.join(joined).unwrap().unwrap(), args(&[], &[]));
            for (plan, args) in before.iter().chain([&graph]) {
                plan.clone().encode(&mut *stream, args).unwrap();
            }
            stream.commit(false).wait().unwrap();
            let mut sums = vec![0; sizes[0]];
            memory[0].read(0, &mut sums).unwrap();
            assert!(
                numbers(F32, &sums).iter().all(|&sum| sum == (round * k) as f64),
                "{m} rows, round {round}"
            );
        }
    }
}
