use wootz_backend::task::map::{Binary, Instruction, Map, Strided};
use wootz_backend::task::{Conv, ConvPass, Matmul, Matrix};

use super::*;
use crate::testing::floats::{assert_close, decode, encode, outcome, rounded, slide, small};
use crate::testing::{Bytes, ONE, Rng, launch, setups};

/// `max(sums + bias + residual, floor)`, and the sums plus a ramp as `f16`, in either order.
fn fused(product: Product, shape @ [_, m, n]: [usize; 3], bias: [usize; 3], swaps: bool) -> WithEpilogue {
    let strided = |dtype, strides: [usize; 3]| Strided { dtype, strides: strides.into_iter().collect() };
    let (packed, add) = ([m * n, n, 1], |a, b| Opcode::Binary(Binary::Add, a, b));
    let floats =
        [Opcode::Accumulator, Opcode::Load(0), add(0, 1), Opcode::Load(1), add(2, 3), Opcode::Scalar(0)];
    let mut code = Vec::from(floats.map(|opcode| Instruction { kind: Kind::F32, opcode }));
    code.extend(
        [
            (Kind::F32, Opcode::Binary(Binary::Max, 4, 5)),
            (Kind::I64, Opcode::Ramp(0)),
            (Kind::F32, Opcode::Convert(7)),
            (Kind::F32, add(0, 8)),
        ]
        .map(|(kind, opcode)| Instruction { kind, opcode }),
    );
    let (mut operands, mut results) =
        ([DType::F32, DType::F16].map(|dtype| strided(dtype, packed)).to_vec(), vec![6, 9]);
    if swaps {
        operands.reverse();
        results.reverse();
    }
    operands.extend([strided(DType::F32, bias), strided(DType::F32, packed)]);
    let (shape, ramps) = (shape.into_iter().collect(), vec![[1, 0, 0].into_iter().collect()]);
    WithEpilogue { product, epilogue: Map { shape, operands, ramps, scalars: 1, code, results } }
}

/// Compares every set-up with the product alone, followed by plain arithmetic.
fn check(
    product: Product,
    shape @ [items, m, n]: [usize; 3],
    factors: [Bytes; 2],
    sums: &[f64],
    scalars: &[u64],
) {
    let (rng, scalars) = (&mut Rng(1), [&[(-2f32).to_bits().into()], scalars].concat());
    for (swaps, bias_strides) in [(false, [0, 1, 0]), (true, [0, 0, 1])] {
        let (op, bias, residual) =
            (fused(product, shape, bias_strides, swaps), small(rng, m.max(n)), small(rng, items * m * n));
        let bias_at = |at: usize| bias[if swaps { at % n } else { at / n % m }];
        let first =
            Vec::from_iter((0..sums.len()).map(|at| (sums[at] + bias_at(at) + residual[at]).max(-2.0)));
        let second = Vec::from_iter((0..sums.len()).map(|at| sums[at] + (at / n / m) as f64));
        let (bias, residual) = (encode(DType::F32, &bias), encode(DType::F32, &residual));
        let inputs = [&bias, &residual, &factors[0], &factors[1]].map(|bytes| Input::Apart(bytes));
        let dtypes = [0, 1].map(|output| op.epilogue.operands[output].dtype);
        for (arch, threads) in setups() {
            let outputs = dtypes.map(|dtype| Bytes::junk(sums.len() * dtype.size()));
            let outputs = launch(&*plan(arch, threads, &op), outputs, &inputs, &scalars).unwrap();
            for (dtype, got) in dtypes.into_iter().zip(&outputs) {
                let want = rounded(dtype, if dtype == DType::F32 { &first } else { &second });
                assert_close(&decode(dtype, got), &want, 0.0, 0.0, &(product, arch, threads));
            }
        }
    }
}

#[test]
fn every_method_of_multiplying_takes_an_epilogue() {
    let cases = [
        ([40, 4, 4, 4], [false, false]),
        ([1, 333, 2, 3], [false, false]),
        ([2, 70, 3, 128], [false, false]),
        ([1, 1, 2333, 7], [false, true]),
        ([1, 1200, 1, 19], [true, false]),
        ([3, 40, 150, 35], [false, false]),
        ([1, 110, 270, 520], [false, true]),
        ([2, 5, 6, 2500], [false, false]),
    ];
    for (index, ([batch, m, n, k], [ta, tb])) in cases.into_iter().enumerate() {
        for (input, alpha) in
            [(DType::F32, 2.0), if index % 2 == 0 { (DType::BF16, 1.0) } else { (DType::F32, 0.0) }]
        {
            let matrix = |transposed: bool, [rows, columns]: [usize; 2], batch_stride: usize| Matrix {
                transposed,
                leading: if transposed { rows } else { columns },
                batch_stride,
                conjugate: false,
            };
            let (a, b) = (matrix(ta, [m, k], m * k), matrix(tb, [k, n], 0));
            let op = Matmul {
                input,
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
            };
            let factors = [batch * m * k, k * n].map(|len| encode(input, &small(&mut Rng(len as u64), len)));
            let (inputs, scalars) = (
                factors.each_ref().map(|bytes| Input::Apart(bytes)),
                [alpha, 0.0, 0.0, 0.0].map(f64::to_bits),
            );
            let sums = [Bytes::junk(4 * batch * m * n)];
            let [sums] = launch(&*matmul::plan(Arch::best(), ONE, &op), sums, &inputs, &scalars).unwrap();
            let op = Product::Matmul(Matmul { output: input, ..op });
            check(op, [batch, m, n], factors, &decode(DType::F32, &sums), &scalars);
        }
    }
}

#[test]
fn every_method_of_convolving_takes_an_epilogue() {
    let cases = [
        ([3, 2, 3, 7], [9, 10], 3, 2),
        ([1, 1, 5, 14], [40, 41], 1, 1),
        ([1, 1, 1, 2], [3, 9000], 3, 1),
        ([1, 1, 5, 14], [10, 41], 1, 1),
        ([2, 19, 1, 1], [60, 45], 3, 1),
        ([2, 19, 1, 1], [60, 45], 7, 1),
        ([2, 1, 32, 33], [7, 7], 3, 1),
        ([1, 1, 32, 32], [5, 300], 3, 1),
    ];
    for ([batch, groups, inputs, outputs], sides, kernel, stride) in cases {
        let [rows, columns] = sides.map(|side| slide(side, kernel, stride, 1, [kernel / 2; 2]));
        let (dtype, pass) = (DType::F32, ConvPass::Forward);
        let op =
            Conv { dtype, pass, batch, groups, inputs, outputs, rows, columns, flip: false, tf32: false };
        let shape = [batch, groups * outputs, rows.output * columns.output];
        let lens = [batch * sides[0] * sides[1], outputs * op.taps()].map(|each| groups * inputs * each);
        let factors = lens.map(|len| encode(dtype, &small(&mut Rng(len as u64), len)));
        let (sums, inputs) = (
            Bytes::junk(4 * shape.iter().product::<usize>()),
            factors.each_ref().map(|bytes| Input::Apart(bytes)),
        );
        let sums = outcome(&*conv::plan(Arch::best(), ONE, &op), dtype, sums, &inputs);
        check(Product::Conv(op), shape, factors, &sums, &[]);
    }
}
