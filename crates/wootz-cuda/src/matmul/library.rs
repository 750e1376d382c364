//! Products through cuBLAS, with the copies that it needs for some.
//!
//! Operands go to the library where they lie, transposed or not. A copy in scratch memory is made of:
//! - factors of a type that it lacks: i8 becomes f16, i16 becomes f32 and c32 becomes c64, all exactly;
//! - a factor that is conjugated but not transposed, which BLAS has no letter for;
//! - a result whose type it cannot make from those factors;
//! - where it pays, any operand whose rows are not whole, aligned units of 16 bytes. The library's tensor-core
//!   kernels for those are several times slower.

use wootz_backend::DType;
use wootz_backend::task::{Matmul, Matrix};
use wootz_queue::Fault;

use super::staging::{self, Stack};
use super::{Coefficient, Fusion, Results, accumulator, multiplications, packed};
use crate::libraries::cublas::{self, Gemm};
use crate::runtime::{Builder, Ptr};

/// Multiplications from which aligned kernels save more than the launches of the copies cost. A guess; on an
/// H200, 4095 × 4097 × 4093 f16 takes 255 µs with them and 905 without.
const PADDED_PRODUCT: usize = 1 << 28;
/// Multiplications for each element that is copied, from which the copies pay. On an H200 they lost at 54, drew at
/// 84 and won at 118.
const PADDED_REUSE: usize = 80;

/// One way to call the library.
#[derive(Clone, Copy, Debug)]
pub(super) struct Way {
    /// Whether unaligned operands are copied.
    pub realign: bool,
    /// Which of its suggestions is taken.
    pub rank: usize,
}

impl Way {
    pub(super) fn likeliest(op: &Matmul, operands: [Ptr; 3]) -> Self {
        let copied: usize = unaligned_elements(op, operands).iter().sum();
        let realign =
            copied > 0 && multiplications(op) >= PADDED_PRODUCT.max(copied.saturating_mul(PADDED_REUSE));
        Self { realign, rank: 0 }
    }
}

/// The type that the library multiplies.
fn library_input(op: &Matmul) -> DType {
    match op.input {
        DType::I8 => DType::F16,
        DType::I16 => DType::F32,
        DType::C32 => DType::C64,
        native => native,
    }
}

/// The elements in each of `[c, a, b]`, if tensor cores would meet rows of it that are not whole, aligned units.
pub(super) fn unaligned_elements(op: &Matmul, [c, a, b]: [Ptr; 3]) -> [usize; 3] {
    let (Matmul { m, n, k, .. }, input) = (*op, library_input(op));
    let tensor_cores = input.size() == 2 || (input == DType::F32 && op.tf32);
    let operands =
        [(c, packed(m, n), [m, n], op.output), (a, op.a, [m, k], op.input), (b, op.b, [k, n], op.input)];
    operands.map(|(start, matrix, [rows, columns], dtype)| {
        let line = if matrix.transposed { rows } else { columns };
        let is_aligned = cublas::alignment(start, &matrix, op.batch, dtype) == 16
            && (line * input.size()).is_multiple_of(16);
        let count = if matrix.batch_stride == 0 { 1 } else { op.batch };
        if tensor_cores && !is_aligned { count * rows * columns } else { 0 }
    })
}

fn gemm(results: Results<'_>, factors: [Ptr; 2]) -> Gemm {
    Gemm::new(results.start, factors, [results.alpha, results.beta])
}

/// With the library's own epilogue, on the operands where they lie.
pub(super) fn plan_fused(
    op: &Matmul,
    b: &mut Builder,
    results: Results<'_>,
    factors: [Ptr; 2],
    fusion: Fusion,
    rank: usize,
) -> Result<(), Fault> {
    let [mut bias, residual, preactivation] = [fusion.bias, fusion.residual, fusion.preactivation]
        .map(|operand| operand.map(|index| b.operand(index)));
    let stored = fusion.bias.zip(results.epilogue).map(|(index, map)| map.operands[index].dtype);
    if let Some((start, dtype)) = bias.zip(stored).filter(|&(_, dtype)| dtype != op.output) {
        let rounded = Stack::scratch(b, op.output, [1, 1, op.n.next_multiple_of(16 / op.output.size())]);
        staging::pad(b, rounded, Stack { start, dtype, shape: [1, 1, op.n] }, &packed(1, op.n));
        bias = Some(rounded.start);
    }
    let (output, beta) = (b.operand(fusion.output), results.adding(residual.is_some()).beta);
    let (added, gelu) = (residual.unwrap_or(output), fusion.gelu);
    Gemm { output, added, beta, bias, gelu, preactivation, ..gemm(results, factors) }.plan(op, rank, b)
}

/// For results that have no epilogue.
pub(super) fn plan(
    op: &Matmul,
    b: &mut Builder,
    results: Results<'_>,
    mut factors: [Ptr; 2],
    way: Way,
) -> Result<(), Fault> {
    let (input, Way { realign, rank }) = (library_input(op), way);
    // An extent is padded if some operand's rows run along it. Rows of C run along n.
    let padded = |extent: usize, along_rows| {
        extent.next_multiple_of(if realign && along_rows { 16 / input.size() } else { 1 })
    };
    let (m, n, k) = (
        padded(op.m, op.a.transposed),
        padded(op.n, true),
        padded(op.k, !op.a.transposed || op.b.transposed),
    );
    let misaligned =
        |start, matrix: &Matrix, dtype| realign && cublas::alignment(start, matrix, op.batch, dtype) < 16;

    let mut call = Matmul { input, m, n, k, ..*op };
    for (factor, side, shapes) in
        [(&mut call.a, 0, [[op.m, op.k], [m, k]]), (&mut call.b, 1, [[op.k, op.n], [k, n]])]
    {
        let converted = input != op.input || (factor.conjugate && !factor.transposed);
        if converted || shapes[0] != shapes[1] || misaligned(factors[side], factor, op.input) {
            let count = if factor.batch_stride == 0 { 1 } else { op.batch };
            let [shape, [_, rows, columns]] =
                shapes.map(
                    |[rows, columns]| {
                        if factor.transposed { [count, columns, rows] } else { [count, rows, columns] }
                    },
                );
            let leading = columns.next_multiple_of(16 / input.size());
            let to = Stack::scratch(b, input, [count, rows, leading]);
            staging::pad(b, to, Stack { start: factors[side], dtype: op.input, shape }, factor);
            let batch_stride = if count == 1 { 0 } else { rows * leading };
            *factor = Matrix { leading, batch_stride, conjugate: false, ..*factor };
            factors[side] = to.start;
        }
    }

    // A result is rounded to its type once: by the library if that is the last arithmetic, else by us.
    let native_output = op.output == input || op.output == accumulator(input);
    if native_output && (m, n) == (op.m, op.n) && !misaligned(results.start, &packed(m, n), op.output) {
        return gemm(results, factors).plan(&call, rank, b);
    }
    call.output =
        if native_output && results.beta == Coefficient::Zero { op.output } else { accumulator(input) };
    let product = Results { alpha: results.alpha, ..Results::scratch(b, call.output, [op.batch, m, n]) };
    gemm(product, factors).plan(&call, rank, b)?;
    staging::scale(b, Results { alpha: Coefficient::One, ..results }, product);
    Ok(())
}
