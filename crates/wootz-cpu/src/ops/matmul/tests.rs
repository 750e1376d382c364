use num_complex::Complex64;
use wootz_backend::MATMUL_TYPES;
use wootz_backend::task::{Matrix, OuterBatch};

use super::plan::parts;
use super::*;
use crate::kernel::Input;
use crate::testing::floats::{assert_close, decode, encode, rounded, small};
use crate::testing::{MANY, ONE, Rng, launch, setups};

fn product([batch, m, n, k]: [usize; 4], [ta, tb]: [bool; 2]) -> Matmul {
    let matrix = |rows: usize, columns: usize, transposed: bool| Matrix {
        transposed,
        leading: if transposed { rows } else { columns },
        batch_stride: rows * columns,
        conjugate: false,
    };
    let (a, b) = (matrix(m, k, ta), matrix(k, n, tb));
    Matmul {
        input: DType::F32,
        output: DType::F32,
        batch,
        m,
        n,
        k,
        a,
        b,
        outer: None,
        accumulates: false,
        tf32: false,
    }
}

/// Where an element of A (0) or B (1) is.
fn place(op: &Matmul, factor: usize, item: usize, row: usize, column: usize) -> usize {
    let matrix = [op.a, op.b][factor];
    item / op.batch * op.outer.map_or(0, |outer| outer.strides[factor])
        + item % op.batch * matrix.batch_stride
        + if matrix.transposed { column * matrix.leading + row } else { row * matrix.leading + column }
}

fn number(dtype: DType, values: &[f64], at: usize, conjugate: bool) -> Complex64 {
    match dtype.is_complex() {
        true => {
            Complex64::new(values[2 * at], if conjugate { -values[2 * at + 1] } else { values[2 * at + 1] })
        }
        false => values[at].into(),
    }
}

/// Compares every set-up with the definition, exactly.
fn check(op: &Matmul, [alpha, beta]: [Complex64; 2], rng: &mut Rng) {
    let items = op.outer.map_or(1, |outer| outer.count) * op.batch;
    let a = small(rng, parts(op.input) * (place(op, 0, items - 1, op.m - 1, op.k - 1) + 1));
    let b = small(rng, parts(op.input) * (place(op, 1, items - 1, op.k - 1, op.n - 1) + 1));
    let mut c = small(rng, parts(op.output) * items * op.m * op.n);
    let mut want = Vec::new();
    for at in 0..items * op.m * op.n {
        let (item, row, column) = (at / op.n / op.m, at / op.n % op.m, at % op.n);
        let term = |i: usize| {
            number(op.input, &a, place(op, 0, item, row, i), op.a.conjugate)
                * number(op.input, &b, place(op, 1, item, i, column), op.b.conjugate)
        };

        let value = alpha * (0..op.k).map(term).sum::<Complex64>() + beta * number(op.output, &c, at, false);
        want.extend(&[value.re, value.im][..parts(op.output)]);
    }
    if beta == Complex64::ZERO {
        c.fill(f64::NAN);
    }
    let (a, b, want) = (encode(op.input, &a), encode(op.input, &b), rounded(op.output, &want));
    for (arch, threads) in setups() {
        let (inputs, scalars) =
            ([Input::Apart(&a), Input::Apart(&b)], [alpha.re, alpha.im, beta.re, beta.im].map(f64::to_bits));
        let got = decode(
            op.output,
            &launch(&*plan(arch, threads, op), [encode(op.output, &c)], &inputs, &scalars).unwrap()[0],
        );
        assert_close(&got, &want, 0.0, 0.0, &(op, arch, threads));
    }
}

#[test]
fn every_type_pair_and_layout() {
    let rng = &mut Rng(1);
    for &(input, output) in MATMUL_TYPES.iter().cycle().take(24 * MATMUL_TYPES.len()) {
        let [m, n, k] = [(); 3].map(|()| rng.pick(&[1, 1, 2, 3, 5, 8, 13, 17, 33, 70]));
        let mut op = product([rng.pick(&[1, 1, 3, 19]), m, n, k], [rng.below(2) == 0, rng.below(2) == 0]);
        for matrix in [&mut op.a, &mut op.b] {
            let (gap, rows) = (rng.pick(&[0, 0, 3, 100]), matrix.batch_stride / matrix.leading);
            matrix.leading += gap;
            matrix.batch_stride = rows * matrix.leading * rng.pick(&[0, 1, 1]);
            matrix.conjugate = input.is_complex() && rng.below(2) == 0;
        }
        let imaginary =
            |dtype: DType, rng: &mut Rng| if dtype.is_complex() { rng.pick(&[0.0, 2.0]) } else { 0.0 };
        if rng.below(3) == 0 {
            op.outer = Some(OuterBatch { count: 2, strides: [rng.pick(&[0, 7]), rng.pick(&[0, 50])] });
        }
        let alpha = Complex64::new(rng.pick(&[1.0, 1.0, -3.0, -3.0, 0.0]), imaginary(input, rng));
        let beta = Complex64::new(rng.pick(&[0.0, 0.0, 1.0, 0.5]), imaginary(output, rng));
        check(&Matmul { input, output, accumulates: beta != Complex64::ZERO, ..op }, [alpha, beta], rng);
    }
}

#[test]
fn each_method_across_its_block_sizes() {
    let cases = [
        ([40, 4, 4, 4], [false, false], Method::Tiny),
        ([1, 333, 2, 3], [false, false], Method::Tiny),
        ([1, 1333, 1, 3], [false, false], Method::FewColumns),
        ([2, 70, 3, 128], [false, false], Method::FewColumns),
        ([1, 1, 333, 7], [false, true], Method::FewRows),
        ([1, 2, 50, 41], [false, true], Method::FewRows),
        ([1, 70, 3, 15], [false, true], Method::Tiny),
        ([2, 5, 4, 4], [false, false], Method::Streamed),
        ([1, 12, 710, 35], [false, false], Method::Streamed),
        ([1, 8200, 1, 19], [true, false], Method::Streamed),
        ([1, 9, 4, 8200], [false, false], Method::FewColumns),
        ([1, 1, 1, 20_000], [false, true], Method::FewColumns),
        ([1, 3, 10, 8200], [true, true], Method::FewRows),
        ([1, 301, 1, 1001], [false, false], Method::FewColumns), // These two outgrow the caches.
        ([1, 3, 298, 1001], [false, true], Method::FewRows),
        ([1, 13, 270, 520], [false, false], Method::Blocked),
        ([2, 40, 272, 70], [false, false], Method::Blocked),
        ([1, 1100, 70, 67], [false, false], Method::Blocked),
        ([1, 103, 70, 67], [true, true], Method::Blocked),
        ([2, 200, 150, 300], [true, false], Method::Blocked),
        ([1, 14, 5, 3000], [false, true], Method::Blocked),
        ([1, 70, 2100, 3], [false, false], Method::Blocked),
    ];
    for (shape, transposed, method) in cases {
        for dtype in [DType::F32, DType::BF16] {
            let op = Matmul { input: dtype, output: dtype, ..product(shape, transposed) };
            assert_eq!(MatmulKernel::new(Arch::best(), Threads::available(), &op).method, method, "{op:?}");
            check(&op, [1.0.into(), 2.0.into()], &mut Rng(2));
        }
    }
}

#[test]
fn a_small_result_of_long_sums_is_shared_by_cutting_them() {
    for (input, output) in [(DType::F64, DType::F64), (DType::C32, DType::C64), (DType::I8, DType::F16)] {
        let op = Matmul { input, output, ..product([2, 5, 6, 2500], [false, false]) };
        assert!(MatmulKernel::new(Arch::best(), MANY, &op).depth.count() > 1);
        check(&op, [1.0.into(), 0.0.into()], &mut Rng(3));
    }
}

#[test]
fn scratch_does_not_grow_with_the_operands() {
    let op = Matmul {
        input: DType::F16,
        output: DType::F16,
        ..product([1, 1 << 16, 1 << 16, 1 << 16], [true, true])
    };
    assert!(plan(Arch::best(), ONE, &op).scratch_bytes() < 2 << 20);
}
