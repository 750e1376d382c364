//! Matrix products.
//!
//! - With one row or one column of results, the time goes into reading the matrix, and [`matvec`] does it.
//! - Tiny products, and short sums of thin matrices, get a thread or a few for each result ([`small`]):
//!   cuBLAS's tiles would be nearly empty, and a launch of our own is quicker.
//! - A few rows times a small transposed matrix, in half precision, have [`skinny`].
//! - Short sums in half precision with unaligned rows have a tensor-core kernel of our own, [`ragged`].
//! - The rest goes to cuBLAS through [`library`], which converts or pads what the library cannot take as it is.
//!   Very long sums and two batch axes go there in [`pieces`].
//!
//! The first two take every pair of types as it is, and index with 64 bits. The first three run any epilogue
//! ([`results`]); cuBLAS has only a few ([`fusion`]). On Hopper a large product in half precision has [`hopper`],
//! which runs any, and is timed against those.

mod fusion;
mod hopper;
mod library;
mod matvec;
mod pieces;
mod ragged;
mod results;
mod skinny;
mod small;
pub(crate) mod staging;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};
use wootz_backend::DType;
use wootz_backend::task::map::Map;
use wootz_backend::task::{Matmul, Matrix};
use wootz_queue::{Fault, FaultKind};

use self::fusion::Fusion;
use self::library::Way;
pub(crate) use self::pieces::is_long_sum;
pub(crate) use self::results::{Results, factors, first_factor};
use crate::copy;
use crate::headers::{WideDivisor, accumulator};
use crate::libraries::cublas;
pub(crate) use crate::libraries::cublas::packed;
use crate::runtime::{Builder, Card, Coefficient, Kernel, Ptr};

/// The longest sum that a single thread adds up.
const SHORT_SUM: usize = 64;
/// Multiplications in a product that is over before cuBLAS would have launched it. A guess.
const TINY_PRODUCT: usize = 1 << 21;
/// Multiplications from which the ways to treat unaligned rows, or an epilogue, are timed against each other. A guess.
const TIMED_WAYS: usize = 1 << 30;
/// Multiplications from which cuBLAS's suggestions are timed against each other.
const TIMED_PRODUCT: usize = 1 << 32;
/// How many of them are. On an H200 the first was up to 4% slower than the best, and the next four no better.
const TIMED_SUGGESTIONS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Strategy {
    Matvec,
    Small,
    Skinny,
    Library,
}

/// How many products there are, along both batch axes.
fn matrices(op: &Matmul) -> usize {
    op.outer.map_or(1, |outer| outer.count) * op.batch
}

fn multiplications(op: &Matmul) -> usize {
    (matrices(op) * op.m * op.n).saturating_mul(op.k)
}

fn strategy(op: &Matmul, card: &Card) -> Strategy {
    let Matmul { m, n, k, .. } = *op;
    let thin = k * m.min(n) <= 64 || m.max(n).max(k) <= 16;
    let is_tiny = multiplications(op) <= TINY_PRODUCT && (k <= SHORT_SUM || !skinny::suits(op, card));
    if m.min(n) == 1 && k > 1 {
        Strategy::Matvec
    } else if k == 1 || (k <= SHORT_SUM && thin) || (is_tiny && k <= SHORT_SUM * small::lanes(op, card)) {
        Strategy::Small
    } else if skinny::suits(op, card) {
        Strategy::Skinny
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

/// Whether our own kernel is worth timing against the library, for a product of type `sums`.
fn suits_hopper(op: &Matmul, sums: DType, card: &Card) -> bool {
    multiplications(op) >= TIMED_WAYS && sums == op.input && hopper::can_do(op, card)
}

/// Why the product cannot be done here, if it cannot.
pub(crate) fn declines(op: &Matmul, epilogue: Option<&Map>, card: &Card) -> Option<String> {
    if strategy(op, card) != Strategy::Library {
        None
    } else if epilogue.is_some_and(|map| Fusion::find(op, map).is_none())
        && !suits_hopper(op, op.output, card)
    {
        Some("cuBLAS has no such epilogue".into())
    } else {
        cublas::missing()
    }
}

/// A way to do a product of [`Strategy::Library`].
#[derive(Clone, Copy, Debug)]
enum Candidate {
    Ragged,
    Hopper(hopper::Tiles),
    Library(Way),
    /// The library's suggestion of this rank, with its own epilogue.
    Fused(Fusion, usize),
}

/// The ways worth timing, likeliest first.
fn candidates(op: &Matmul, card: &Card, results: Results<'_>, [left, right]: [Ptr; 2]) -> Vec<Candidate> {
    let operands = [results.start, left, right];
    let likeliest = Way::likeliest(op, operands);
    let ranks = 0..if multiplications(op) >= TIMED_PRODUCT { TIMED_SUGGESTIONS } else { 1 };
    let fusion = results.epilogue.and_then(|map| Fusion::find(op, map)).filter(|_| !likeliest.realign);
    let mut candidates: Vec<_> = match fusion {
        Some(fusion) => {
            ranks.map(|rank| Candidate::Fused(fusion, rank)).chain([Candidate::Library(likeliest)]).collect()
        }
        None => ranks.map(|rank| Candidate::Library(Way { rank, ..likeliest })).collect(),
    };
    if library::unaligned_elements(op, operands) == [0; 3] {
        if let Some(epilogue) = results.epilogue.filter(|_| suits_hopper(op, results.sums, card)) {
            candidates.splice(
                ..0,
                hopper::Tiles::candidates(op, epilogue, card).into_iter().map(Candidate::Hopper),
            );
        }
    } else {
        candidates.push(Candidate::Library(Way { realign: !likeliest.realign, ..likeliest }));
        if ragged::can_do(op, card) {
            let place = if ragged::suits(op, card, operands) { 0 } else { candidates.len() };
            candidates.insert(place, Candidate::Ragged);
        }
    }
    candidates
}

impl Candidate {
    fn plan(
        self,
        op: &Matmul,
        b: &mut Builder,
        results: Results<'_>,
        factors: [Ptr; 2],
    ) -> Result<(), Fault> {
        if let Self::Fused(fusion, rank) = self {
            return library::plan_fused(op, b, results, factors, fusion, rank);
        }
        if let Self::Hopper(tiles) = self {
            tiles.plan(op, b, results, factors);
            return Ok(());
        }
        results.unfused(b, |b, results| {
            let op = &Matmul { output: results.dtype, ..*op };
            match self {
                Self::Library(way) => library::plan(op, b, results, factors, way)?,
                _ => ragged::plan(op, b, results, factors),
            }
            Ok(())
        })
    }
}

/// A task never has an α of 0, for which cuBLAS would still pass on a NaN in the factors.
pub(crate) fn plan(task: &Matmul, epilogue: Option<&Map>, b: &mut Builder) -> Result<(), Fault> {
    let first_scalar = epilogue.map_or(0, |map| map.scalars);
    let alpha = Coefficient::Scalars(first_scalar);
    let beta = if task.accumulates { Coefficient::Scalars(first_scalar + 2) } else { Coefficient::Zero };
    let shape = [matrices(task), task.m, task.n];
    // Beside our kernel the library's sums are rounded too, so that the faster of them gives the same accuracy.
    let sums = if suits_hopper(task, task.output, b.card()) { task.output } else { accumulator(task.input) };
    let results =
        |b: &Builder| Results { alpha, beta, sums, ..Results::of_task(b, task.output, shape, epilogue) };
    let mut op = Matmul { output: results(b).dtype, ..*task };
    if strategy(&op, b.card()) != Strategy::Library {
        return multiply(&op, b, results(b), factors(b, epilogue));
    }

    // The library's algorithm, and so its rounding, would depend on where the operands start.
    let (first, mut operands) = (first_factor(epilogue), b.operands().to_vec());
    for (side, start) in factors(b, epilogue).into_iter().enumerate().filter(|(_, start)| start.align() < 16)
    {
        operands[first + side] = pieces::realign(&mut op, side, start, b);
    }
    let is_timed = multiplications(&op) >= TIMED_WAYS && op.outer.is_none() && !pieces::has_long_sums(&op);
    let write = |b: &mut Builder| {
        if is_timed {
            let candidates = candidates(&op, b.card(), results(b), factors(b, epilogue));
            let plan = |way: &Candidate, b: &mut Builder| way.plan(&op, b, results(b), factors(b, epilogue));
            match b.autotune(&(task, epilogue), &candidates, plan) {
                Err(fault) if fault.kind == FaultKind::Unsupported => {}
                outcome => return outcome,
            }
        }
        multiply(&op, b, results(b), factors(b, epilogue))
    };
    b.with_operands(operands, b.outputs(), |b| copy::realigned(b, 0..first, beta != Coefficient::Zero, write))
}

/// Adds a product to the plan, in the likeliest way. Its α and β are those of `results`.
pub(crate) fn multiply(
    op: &Matmul,
    b: &mut Builder,
    results: Results<'_>,
    factors: [Ptr; 2],
) -> Result<(), Fault> {
    let (op, mut strategy) = (&Matmul { output: results.dtype, ..*op }, strategy(op, b.card()));
    if strategy == Strategy::Library {
        let outcome = match op.outer {
            Some(outer) => b.attempt(|b| pieces::over_outer(op, outer, b, results, factors)),
            None if pieces::has_long_sums(op) => b.attempt(|b| pieces::in_parts(op, b, results, factors)),
            None => b.first_of(&candidates(op, b.card(), results, factors), |way, b| {
                way.plan(op, b, results, factors)
            }),
        };
        match outcome {
            Err(fault) if fault.kind == FaultKind::Unsupported => strategy = without_library(op),
            outcome => return outcome,
        }
    }
    match strategy {
        Strategy::Matvec => matvec::plan(op, b, results, factors),
        Strategy::Skinny => skinny::plan(op, b, results, factors),
        _ => small::plan(op, b, results, factors),
    }
    Ok(())
}

fn kernel(source: &'static str, entry: &'static str, input: DType, results: &Results<'_>) -> Kernel {
    results.specialise(Kernel::new(source, entry).define("IN", input.name()))
}

/// Elements between a factor's rows, and between its columns.
fn strides(factor: &Matrix) -> (usize, usize) {
    if factor.transposed { (1, factor.leading) } else { (factor.leading, 1) }
}

/// A product of one type, for a batch, m, n and k, to be given to [`multiply`].
pub(crate) fn product(dtype: DType, [batch, m, n, k]: [usize; 4], a: Matrix, b: Matrix) -> Matmul {
    Matmul { input: dtype, output: dtype, batch, m, n, k, a, b, outer: None, accumulates: false, tf32: false }
}

/// A kernel's `Batches`: where each product's factors start.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Batches {
    count: u64,
    /// The length of the inner axis.
    inner: WideDivisor,
    /// For each factor, along the outer and the inner axis.
    strides: [[u64; 2]; 2],
}

impl Batches {
    /// With the factors in the order of `sides`, where A is 0.
    fn new(op: &Matmul, sides: [usize; 2]) -> Self {
        let strides = sides.map(|side| {
            let inner = if op.batch > 1 { [op.a, op.b][side].batch_stride } else { 0 };
            [op.outer.map_or(0, |outer| outer.strides[side]) as u64, inner as u64]
        });
        Self { count: matrices(op) as u64, inner: WideDivisor::new(op.batch), strides }
    }
}
