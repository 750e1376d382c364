//! Convolution and its two gradients.
//!
//! Depthwise convolutions run on our tiles ([`depthwise`]), and tiny ones on a direct kernel ([`direct`]),
//! with no library loaded. For any other shape, whichever of these apply are timed once, and the fastest is
//! kept for the life of the process:
//! - [`shifted`]: our kernel for half precision on Hopper's tensor cores, which needs no change of layout.
//! - [`library`]: cuDNN's deterministic engines, on the operands as they are or transposed by our kernels.
//! - [`winograd`]: fewer multiplications for 3 × 3 filters in f32 and f64.
//! - A matrix product, when the filter is 1 × 1.
//! - [`unfolded`]: a product of unfolded windows through cuBLAS, a bounded piece at a time.
//! - [`direct`] again, for few channels.
//!
//! So neither library is required, though each is faster for some shapes. `WOOTZ_CUDNN=0` leaves cuDNN out.

mod depthwise;
mod direct;
mod library;
mod shifted;
#[cfg(test)]
mod tests;
mod unfolded;
mod winograd;

use wootz_backend::task::{Coefficient, Conv, ConvPass, Matmul, Matrix, Slide};
use wootz_queue::{Fault, FaultKind};

use crate::headers::c_type;
use crate::libraries::cublas;
use crate::matmul::staging::{self, Stack};
use crate::matmul::{self, Scale, accumulator, packed};
use crate::runtime::{Builder, Kernel, Ptr};

/// Multiplications that the direct kernel finishes in about the time that a library takes to launch.
/// This and the limits below are guesses that spare needless timings.
const TINY: usize = 1 << 22;
/// Multiplications up to which it may still win.
const SMALL: usize = 1 << 28;
/// Multiplications from which Winograd's larger tile is worth its rounding.
const LARGE: usize = 1 << 30;
/// Scratch memory for the matrices of the ways through cuBLAS.
const CHUNK_BYTES: usize = 256 << 20;
/// Channels in a group, on either side, up to which it may win at any size.
const FEW_CHANNELS: usize = 16;

#[derive(Debug)]
enum Candidate<'a> {
    Shifted(shifted::Tiles),
    Library(&'a library::Offer, usize),
    Pointwise(Matmul),
    Unfolded(unfolded::Chunks),
    Winograd(winograd::Chunks),
    Direct,
}

pub(crate) fn plan(op: &Conv, b: &mut Builder) -> Result<(), Fault> {
    if let Some(stencil) = depthwise::stencil(op, b.card()) {
        depthwise::plan(op, &stencil, b);
        return Ok(());
    }
    if multiplications(op) <= TINY && op.inputs.max(op.outputs) * taps(op) <= 1024 {
        direct::plan(op, b);
        return Ok(());
    }

    let offers = library::offers(op, b);
    match b.autotune(op, &candidates(op, &offers, b), |candidate, b| candidate.plan(op, b)) {
        Err(fault) if fault.kind == FaultKind::Unsupported => Candidate::Direct.plan(op, b),
        outcome => outcome,
    }
}

/// The ways that may be fastest, likeliest first.
fn candidates<'a>(op: &Conv, offers: &'a [library::Offer], b: &Builder) -> Vec<Candidate<'a>> {
    let mut candidates = Vec::from_iter(shifted::tiles(op, b).into_iter().map(Candidate::Shifted));
    candidates.extend(
        offers.iter().flat_map(|offer| offer.ranks().map(move |rank| Candidate::Library(offer, rank))),
    );
    if b.gpu().is_none() || cublas::missing().is_none() {
        candidates.extend(pointwise(op).map(Candidate::Pointwise));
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
    fn plan(&self, op: &Conv, b: &mut Builder) -> Result<(), Fault> {
        match self {
            Self::Shifted(tiles) => shifted::plan(op, tiles, b),
            Self::Library(offer, rank) => offer.plan(op, *rank, b)?,
            Self::Pointwise(product) => matmul::multiply(product, b, [b.output(0), b.input(1), b.input(0)])?,
            Self::Unfolded(chunks) => unfolded::plan(op, chunks, b)?,
            Self::Winograd(chunks) => winograd::plan(op, chunks, b)?,
            Self::Direct => direct::plan(op, b),
        }
        Ok(())
    }
}

fn multiplications(op: &Conv) -> usize {
    (op.batch * op.rows.output * op.columns.output).saturating_mul(weights(op))
}

/// A 1 × 1 filter that visits every pixel multiplies each image as a matrix of channels by pixels.
fn pointwise(op: &Conv) -> Option<Matmul> {
    let plain = |slide: Slide| slide.kernel == 1 && slide.stride == 1 && slide.input == slide.output;
    if !plain(op.rows) || !plain(op.columns) || op.groups > 1 || op.pass == ConvPass::FilterGrad {
        return None;
    }
    let transposed = op.pass == ConvPass::DataGrad;
    let (m, k) = if transposed { (op.inputs, op.outputs) } else { (op.outputs, op.inputs) };
    let n = op.rows.input * op.columns.input;
    let filter = Matrix { transposed, batch_stride: 0, ..packed(op.outputs, op.inputs) };
    Some(product(op, [op.batch, m, n, k], filter, packed(k, n)))
}

/// `C = A B` in the convolution's type, for a batch, m, n and k.
fn product(op: &Conv, [batch, m, n, k]: [usize; 4], a: Matrix, b: Matrix) -> Matmul {
    let (alpha, beta) = (Coefficient::new(1.0, 0.0), Coefficient::new(0.0, 0.0));
    Matmul {
        input: op.dtype,
        output: op.dtype,
        batch,
        m,
        n,
        k,
        a,
        b,
        outer: None,
        alpha,
        beta,
        tf32: op.tf32,
    }
}

fn taps(op: &Conv) -> usize {
    op.rows.kernel * op.columns.kernel
}

/// Elements in the filter.
fn weights(op: &Conv) -> usize {
    op.groups * op.outputs * op.inputs * taps(op)
}

fn kernel(op: &Conv, source: &'static str, entry: &'static str) -> Kernel {
    Kernel::new(source, entry).define("T", c_type(op.dtype)).define("FLIP", u8::from(op.flip))
}

/// Lets `fill` write `count` partial sums of dw, in the accumulator's type, and then adds them up.
fn sum_filter_parts(op: &Conv, b: &mut Builder, count: usize, fill: impl FnOnce(&mut Builder, Ptr)) {
    let parts = Stack::scratch(b, accumulator(op.dtype), [count, 1, weights(op)]);
    fill(b, parts.start);
    staging::sum_parts(b, b.output(0), op.dtype, [0, 1], parts, Scale::REPLACE);
}
