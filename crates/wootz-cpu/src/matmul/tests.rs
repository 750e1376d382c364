use num_complex::Complex64;
use wootz_backend::MATMUL_TYPES;
use wootz_backend::task::{Coefficient, Matrix};

use super::plan::parts;
use super::*;
use crate::floats::samples::{assert_close, encode, outcome, rounded, setups, small};
use crate::testing::{Rng, arch_name};

fn product([batch, m, n, k]: [usize; 4], [ta, tb]: [bool; 2]) -> Matmul {
    let matrix = |rows: usize, columns: usize, transposed: bool| Matrix {
        transposed,
        leading: if transposed { rows } else { columns },
        batch_stride: rows * columns,
        conjugate: false,
    };
    let (alpha, beta) = (Coefficient::new(1.0, 0.0), Coefficient::new(0.0, 0.0));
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
        alpha,
        beta,
        tf32: false,
    }
}

fn place(matrix: Matrix, item: usize, row: usize, column: usize) -> usize {
    item * matrix.batch_stride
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
fn check(op: &Matmul, rng: &mut Rng) {
    let a = small(rng, parts(op.input) * (place(op.a, op.batch - 1, op.m - 1, op.k - 1) + 1));
    let b = small(rng, parts(op.input) * (place(op.b, op.batch - 1, op.k - 1, op.n - 1) + 1));
    let mut c = small(rng, parts(op.output) * op.batch * op.m * op.n);
    let mut want = Vec::new();
    for at in 0..op.batch * op.m * op.n {
        let (item, row, column) = (at / op.n / op.m, at / op.n % op.m, at % op.n);
        let term = |i: usize| {
            number(op.input, &a, place(op.a, item, row, i), op.a.conjugate)
                * number(op.input, &b, place(op.b, item, i, column), op.b.conjugate)
        };
        let [alpha, beta] = [op.alpha, op.beta].map(|by| Complex64::new(by.re(), by.im()));
        let value = alpha * (0..op.k).map(term).sum::<Complex64>() + beta * number(op.output, &c, at, false);
        want.extend(&[value.re, value.im][..parts(op.output)]);
    }
    if op.beta.is_zero() {
        c.fill(f64::NAN);
    }
    let (a, b, want) = (encode(op.input, &a), encode(op.input, &b), rounded(op.output, &want));
    for (arch, crew) in setups() {
        let run = |buffers: Buffers<'_>| run_on(arch, crew, op, buffers);
        let got =
            outcome(op.output, encode(op.output, &c), &[Some(&a), Some(&b)], scratch_on(arch, crew, op), run);
        assert_close(&got, &want, 0.0, 0.0, &(op, arch_name(arch), crew));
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
        op.alpha = Coefficient::new(rng.pick(&[1.0, -3.0]), imaginary(input, rng));
        op.beta = Coefficient::new(rng.pick(&[0.0, 0.0, 1.0, 0.5]), imaginary(output, rng));
        check(&Matmul { input, output, ..op }, rng);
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
        ([1, 13, 270, 520], [false, false], Method::Packed),
        ([1, 103, 70, 67], [true, true], Method::Packed),
        ([1, 14, 5, 3000], [false, true], Method::Packed),
        ([1, 70, 2100, 3], [false, false], Method::Packed),
    ];
    for (shape, transposed, method) in cases {
        for dtype in [DType::F32, DType::BF16] {
            let op = Matmul {
                input: dtype,
                output: dtype,
                beta: Coefficient::new(2.0, 0.0),
                ..product(shape, transposed)
            };
            assert_eq!(Plan::new::<f32>(simd::best(), Crew::available(), &op).method, method, "{op:?}");
            check(&op, &mut Rng(2));
        }
    }
}

#[test]
fn a_small_result_of_long_sums_is_shared_by_cutting_them() {
    for (input, output) in [(DType::F64, DType::F64), (DType::C32, DType::C64), (DType::I8, DType::F16)] {
        let op = Matmul { input, output, ..product([2, 5, 6, 2500], [false, false]) };
        assert!(Plan::new::<f32>(simd::best(), Crew { threads: 7, grain: 1 }, &op).depth.count() > 1);
        check(&op, &mut Rng(3));
    }
}

#[test]
fn scratch_does_not_grow_with_the_operands() {
    let op = Matmul {
        input: DType::F16,
        output: DType::F16,
        ..product([1, 1 << 16, 1 << 16, 1 << 16], [true, true])
    };
    assert!(scratch_on(simd::best(), Crew { threads: 1, grain: 1 }, &op) < 2 << 20);
}
