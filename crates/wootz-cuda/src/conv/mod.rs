//! Convolution and its two gradients.
//!
//! Depthwise convolutions run on our tiles ([`depthwise`]), and tiny ones on a direct kernel ([`direct`]),
//! with no library loaded. For any other shape, whichever of these apply are timed once, and the fastest is
//! kept:
//! - [`shifted`]: our kernel for half precision on Hopper's tensor cores, which needs no change of layout.
//! - [`library`]: cuDNN's deterministic engines, on the operands as they are or transposed by our kernels.
//! - [`winograd`]: fewer multiplications for 3 × 3 filters in f32 and f64.
//! - A matrix product, when the filter is 1 × 1.
//! - [`unfolded`]: a product of unfolded windows through cuBLAS, a bounded piece at a time.
//! - [`direct`] again, for few channels.
//!
//! Whichever it is, an output depends only on its own taps; see [`definition`]. An epilogue runs inside our own
//! kernels, and as a map after cuDNN.
//!
//! So neither library is required, though each is faster for some shapes. `WOOTZ_CUDNN=0` leaves cuDNN out.

mod definition;
mod depthwise;
mod direct;
mod library;
mod shifted;
#[cfg(test)]
mod tests;
mod unfolded;
mod winograd;

use wootz_backend::task::map::Map;
use wootz_backend::task::{Conv, ConvPass, Matmul, Matrix};
use wootz_queue::{Fault, FaultKind};

use crate::copy;
use crate::headers::{accumulator, c_type};
use crate::libraries::cublas;
use crate::matmul::{self, Results, factors, first_factor, staging};
use crate::runtime::{Builder, Kernel, Ptr};

/// Multiplications that the direct kernel finishes in about the time that a library takes to launch.
/// This and the limits below are guesses that spare needless timings.
const TINY: usize = 1 << 22;
/// Multiplications up to which it may still win.
const SMALL: usize = 1 << 28;
/// Multiplications from which Winograd's larger tile is worth timing.
const LARGE: usize = 1 << 30;
/// Scratch memory for the matrices of the ways through cuBLAS.
const CHUNK_BYTES: usize = 256 << 20;
/// Channels in a group, on either side, up to which it may win at any size.
const FEW_CHANNELS: usize = 16;

/// The position of w among x, w and y.
const FILTER: usize = 1;

#[derive(Debug)]
enum Candidate<'a> {
    Shifted(shifted::Tiles),
    /// With the epilogue as a map of its own, which spares the kernel the registers.
    ShiftedUnfused(shifted::Tiles),
    Library(&'a library::Offer, usize),
    Pointwise(Matmul),
    Unfolded(unfolded::Chunks),
    Winograd(winograd::Chunks),
    Direct,
}

pub(crate) fn plan(op: &Conv, epilogue: Option<&Map>, b: &mut Builder) -> Result<(), Fault> {
    let (results, inputs) = operands(op, epilogue, b);
    if let Some(stencil) = depthwise::stencil(op, b.card()) {
        return in_own_type(op, results, b, |b, results| depthwise::plan(op, &stencil, b, results, inputs));
    }
    if multiplications(op) <= TINY && op.inputs.max(op.outputs) * op.taps() <= 1024 {
        return Candidate::Direct.plan(op, epilogue, b);
    }
    copy::realigned(b, 0..first_factor(epilogue) + 2, false, |b| {
        let offers = library::offers(op, b);
        let candidates = candidates(op, epilogue.is_some(), &offers, b);
        match b.autotune(&(op, epilogue), &candidates, |candidate, b| candidate.plan(op, epilogue, b)) {
            Err(fault) if fault.kind == FaultKind::Unsupported => Candidate::Direct.plan(op, epilogue, b),
            outcome => outcome,
        }
    })
}

/// The output, as images of channels by pixels or as one matrix of filters by terms, and the two inputs.
fn operands<'a>(op: &Conv, epilogue: Option<&'a Map>, b: &Builder) -> (Results<'a>, [Ptr; 2]) {
    let shape = match op.pass {
        ConvPass::Forward => [op.batch, op.groups * op.outputs, op.rows.output * op.columns.output],
        ConvPass::DataGrad => [op.batch, op.groups * op.inputs, op.rows.input * op.columns.input],
        ConvPass::FilterGrad => [1, op.groups * op.outputs, op.inputs * op.taps()],
    };
    (Results::of_task(b, op.dtype, shape, epilogue), factors(b, epilogue))
}

/// For a kernel whose results must have the type of its inputs.
fn in_own_type(
    op: &Conv,
    results: Results<'_>,
    b: &mut Builder,
    write: impl FnOnce(&mut Builder, Results<'_>),
) -> Result<(), Fault> {
    let write = |b: &mut Builder, results: Results<'_>| {
        write(b, results);
        Ok(())
    };
    if results.dtype == op.dtype { write(b, results) } else { results.unfused(b, write) }
}

/// The ways that may be fastest, likeliest first. All but the direct one need operands that start on 16 bytes.
fn candidates<'a>(
    op: &Conv,
    has_epilogue: bool,
    offers: &'a [library::Offer],
    b: &Builder,
) -> Vec<Candidate<'a>> {
    let mut candidates = Vec::from_iter(shifted::tiles(op, b.card()).into_iter().map(Candidate::Shifted));
    if has_epilogue {
        candidates.extend(shifted::tiles(op, b.card()).into_iter().map(Candidate::ShiftedUnfused));
    }
    candidates.extend(
        offers.iter().flat_map(|offer| offer.ranks().map(move |rank| Candidate::Library(offer, rank))),
    );
    if b.gpu().is_none() || cublas::missing().is_none() {
        candidates.extend(op.as_matmul().map(Candidate::Pointwise));
        candidates.extend(unfolded::chunks(op, CHUNK_BYTES).map(Candidate::Unfolded));
        let sides = [2, 4].into_iter().filter(|&side| side == 2 || multiplications(op) > LARGE);
        let tiled = |side| winograd::chunks(op, side, CHUNK_BYTES, b.card().multiprocessors);
        candidates.extend(sides.filter_map(tiled).map(Candidate::Winograd));
    }
    if multiplications(op) <= SMALL || op.inputs.min(op.outputs) <= FEW_CHANNELS {
        candidates.push(Candidate::Direct);
    }
    candidates
}

impl Candidate<'_> {
    fn plan(&self, op: &Conv, epilogue: Option<&Map>, b: &mut Builder) -> Result<(), Fault> {
        let (results, inputs @ [first, second]) = operands(op, epilogue, b);
        match self {
            Self::Shifted(tiles) => {
                in_own_type(op, results, b, |b, results| shifted::plan(op, tiles, b, results, inputs))?
            }
            Self::ShiftedUnfused(tiles) => results.unfused(b, |b, results| {
                shifted::plan(op, tiles, b, results, inputs);
                Ok(())
            })?,
            Self::Library(offer, rank) => {
                results.unfused(b, |b, results| offer.plan(op, *rank, b, results, inputs))?
            }
            Self::Pointwise(product) => matmul::multiply(product, b, results, [second, first])?,
            Self::Unfolded(chunks) => unfolded::plan(op, chunks, b, results, inputs)?,
            Self::Winograd(chunks) => winograd::plan(op, chunks, b, results, inputs)?,
            Self::Direct => direct::plan(op, b, results, inputs),
        }
        Ok(())
    }
}

/// Which of x, w and y the output and each input is.
fn roles(pass: ConvPass) -> [usize; 3] {
    match pass {
        ConvPass::Forward => [2, 0, FILTER],
        ConvPass::DataGrad => [0, 2, FILTER],
        ConvPass::FilterGrad => [FILTER, 0, 2],
    }
}

fn multiplications(op: &Conv) -> usize {
    (op.batch * op.rows.output * op.columns.output).saturating_mul(weights(op))
}

/// `C = A B` in the convolution's type, for a batch, m, n and k.
fn product(op: &Conv, extents: [usize; 4], a: Matrix, b: Matrix) -> Matmul {
    Matmul { tf32: op.tf32, ..matmul::product(op.dtype, extents, a, b) }
}

/// Elements in the filter.
fn weights(op: &Conv) -> usize {
    op.groups * op.outputs * op.inputs * op.taps()
}

fn kernel(op: &Conv, source: &'static str, entry: &'static str) -> Kernel {
    Kernel::new(source, entry).define("T", c_type(op.dtype)).define("FLIP", u8::from(op.flip))
}

/// Lets `fill` write `count` partial sums of dw, in the accumulator's type, and then adds them up.
fn sum_filter_parts(
    op: &Conv,
    b: &mut Builder,
    dw: Results<'_>,
    count: usize,
    fill: impl FnOnce(&mut Builder, Ptr),
) {
    let parts = Results::scratch(b, accumulator(op.dtype), [count, 1, weights(op)]);
    fill(b, parts.start);
    staging::sum_parts(b, dw, parts.start, parts.dtype, count);
}
