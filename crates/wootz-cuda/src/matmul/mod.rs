//! Matrix products.
//!
//! - With one row or one column of results, the time goes into reading the matrix, and [`matvec`] does it.
//! - Short sums of small or thin matrices get a thread for each result (`small.cu`): cuBLAS's tiles would be
//!   nearly empty, and a launch of our own is quicker.
//! - Short sums in half precision with unaligned rows have a tensor-core kernel of our own, [`ragged`].
//! - The rest goes to cuBLAS through [`library`], which converts or pads what the library cannot take as it is.
//!
//! The first two take every pair of types as it is, and index with 64 bits.

mod library;
mod matvec;
mod ragged;
pub(crate) mod staging;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};
use wootz_backend::DType;
use wootz_backend::task::{Coefficient, Matmul, Matrix};
use wootz_queue::{Fault, FaultKind};

use self::library::Way;
use crate::headers::WideDivisor;
use crate::libraries::cublas;
use crate::runtime::{Builder, Card, Grid, Kernel, Ptr, params};

/// The longest sum that a single thread adds up.
const SHORT_SUM: usize = 64;
/// Multiplications in a product that is over before cuBLAS would have launched it. A guess.
const TINY_PRODUCT: usize = 1 << 21;
/// Multiplications from which the ways to treat unaligned rows are timed against each other. A guess.
const TIMED_UNALIGNED: usize = 1 << 30;
/// Multiplications from which cuBLAS's suggestions are timed against each other.
const TIMED_PRODUCT: usize = 1 << 32;
/// How many of them are. On an H200 the first was up to 4% slower than the best, and the next four no better.
const TIMED_SUGGESTIONS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Strategy {
    Matvec,
    Small,
    Library,
}

fn multiplications(op: &Matmul) -> usize {
    (op.batch * op.m * op.n).saturating_mul(op.k)
}

fn strategy(op: &Matmul) -> Strategy {
    let Matmul { m, n, k, .. } = *op;
    let thin = k * m.min(n) <= 64 || m.max(n).max(k) <= 16;
    if m.min(n) == 1 && k > 1 {
        Strategy::Matvec
    } else if k == 1 || (k <= SHORT_SUM && (thin || multiplications(op) <= TINY_PRODUCT)) {
        Strategy::Small
    } else if m.max(n).max(k).max(op.a.leading).max(op.b.leading) > cublas::LARGEST_EXTENT - 16 {
        without_library(op)
    } else {
        Strategy::Library
    }
}

/// Memory keeps some other extent small when one is too large for the library.
fn without_library(op: &Matmul) -> Strategy {
    if op.k <= SHORT_SUM || op.m.min(op.n) > SHORT_SUM { Strategy::Small } else { Strategy::Matvec }
}

/// Why the product cannot be done here, if it cannot.
pub(crate) fn declines(op: &Matmul) -> Option<String> {
    (strategy(op) == Strategy::Library).then(cublas::missing)?
}

/// A way to do a product of [`Strategy::Library`].
#[derive(Clone, Copy, Debug)]
enum Candidate {
    Ragged,
    Library(Way),
}

/// The ways worth timing, likeliest first.
fn candidates(op: &Matmul, card: &Card, operands: [Ptr; 3]) -> Vec<Candidate> {
    let (likeliest, size) = (Way::likeliest(op, operands), multiplications(op));
    let ranks = 0..if size >= TIMED_PRODUCT { TIMED_SUGGESTIONS } else { 1 };
    let mut candidates = Vec::from_iter(ranks.map(|rank| Candidate::Library(Way { rank, ..likeliest })));
    if library::unaligned_elements(op, operands) != [0; 3] {
        candidates.push(Candidate::Library(Way { realign: !likeliest.realign, ..likeliest }));
        if ragged::can_do(op, card) {
            let place = if ragged::suits(op, card, operands) { 0 } else { candidates.len() };
            candidates.insert(place, Candidate::Ragged);
        }
    }
    candidates.truncate(if size >= TIMED_UNALIGNED { usize::MAX } else { 1 });
    candidates
}

impl Candidate {
    fn plan(self, op: &Matmul, b: &mut Builder, operands: [Ptr; 3]) -> Result<(), Fault> {
        match self {
            Self::Ragged => ragged::plan(op, b, operands),
            Self::Library(way) => library::plan(op, b, operands, way)?,
        }
        Ok(())
    }
}

pub(crate) fn plan(op: &Matmul, b: &mut Builder) -> Result<(), Fault> {
    let operands = [b.output(0), b.input(0), b.input(1)];
    if strategy(op) == Strategy::Library {
        let candidates = candidates(op, b.card(), operands);
        match b.autotune(op, &candidates, |candidate, b| {
            candidate.plan(op, b, [b.output(0), b.input(0), b.input(1)])
        }) {
            Err(fault) if fault.kind == FaultKind::Unsupported => {}
            outcome => return outcome,
        }
    }
    multiply(op, b, operands)
}

/// Adds the product of `[c, a, b]` to the plan, in the likeliest way.
pub(crate) fn multiply(op: &Matmul, b: &mut Builder, operands: [Ptr; 3]) -> Result<(), Fault> {
    let mut strategy = strategy(op);
    if strategy == Strategy::Library {
        match candidates(op, b.card(), operands)[0].plan(op, b, operands) {
            Err(fault) if fault.kind == FaultKind::Unsupported => strategy = without_library(op),
            outcome => return outcome,
        }
    }
    match strategy {
        Strategy::Matvec => matvec::plan(op, b, operands),
        _ => small(op, b, operands),
    }
    Ok(())
}

fn small(op: &Matmul, b: &mut Builder, [c, left, right]: [Ptr; 3]) {
    const THREADS: usize = 256;
    // Larger blocks of results share loads, as long as they leave enough threads.
    let spare = op.batch * op.m * op.n / (2048 * b.card().multiprocessors);
    let even = |extent: usize, most: usize| extent.div_ceil(extent.div_ceil(most));
    let rows = even(op.m, spare.clamp(1, 4));
    let columns = even(op.n, (spare / rows).min(op.n / 8).clamp(1, 2));
    let kernel = kernel(include_str!("small.cu"), "matmul_small", op.input, op.output)
        .define("THREADS", THREADS)
        .define("ROWS", rows)
        .define("COLUMNS", columns)
        .define("A_BY_ROWS", u8::from(!op.a.transposed))
        .define("CONJUGATE_A", u8::from(op.a.conjugate))
        .define("CONJUGATE_B", u8::from(op.b.conjugate));
    let [of_a, of_b] = [op.a, op.b].map(|factor| {
        let (row, column) = strides(&factor);
        [factor.batch_stride, row, column].map(|stride| stride as u64)
    });
    let (down, across) = (op.m.div_ceil(rows), op.n.div_ceil(columns));
    let grid = Grid::new((op.batch * down * across).div_ceil(THREADS), THREADS);
    let ([batch, m, n], [down, across]) =
        ([op.batch, op.m, op.n].map(|n| n as u64), [down, across].map(WideDivisor::new));
    b.launch(
        kernel,
        grid,
        params![c, left, right, batch, m, n, op.k as u32, down, across, of_a, of_b, Scale::of(op)],
    );
}

fn kernel(source: &'static str, entry: &'static str, input: DType, output: DType) -> Kernel {
    Kernel::new(source, entry).define("IN", input.name()).define("OUT", output.name())
}

/// Elements between a factor's rows, and between its columns.
fn strides(factor: &Matrix) -> (usize, usize) {
    if factor.transposed { (1, factor.leading) } else { (factor.leading, 1) }
}

/// Matrices of `rows × columns` that follow each other with no gaps.
pub(crate) fn packed(rows: usize, columns: usize) -> Matrix {
    Matrix { transposed: false, leading: columns, batch_stride: rows * columns, conjugate: false }
}

/// The type that elements of `dtype` are multiplied and added in.
pub(crate) fn accumulator(dtype: DType) -> DType {
    match dtype {
        DType::F64 => DType::F64,
        DType::C32 | DType::C64 => DType::C64,
        _ => DType::F32,
    }
}

/// α and β, as a kernel's `Scale`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Scale([f64; 4]);

impl Scale {
    /// Replaces the old value with the product.
    pub(crate) const REPLACE: Self = Self([1.0, 0.0, 0.0, 0.0]);

    fn new(alpha: Coefficient, beta: Coefficient) -> Self {
        Self([alpha.re(), alpha.im(), beta.re(), beta.im()])
    }

    fn of(op: &Matmul) -> Self {
        Self::new(op.alpha, op.beta)
    }
}
