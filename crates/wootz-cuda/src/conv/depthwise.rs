//! Convolution with one channel in each group, on the shared-memory tiles of [`crate::stencil`].

use wootz_backend::task::{Conv, ConvPass};

use super::{kernel, sum_filter_parts};
use crate::headers::Divisor;
use crate::matmul::Results;
use crate::runtime::{Builder, Card, Grid, Ptr, params};
use crate::stencil::{Direction, Stencil};

/// Each weight takes a register.
const MOST_WEIGHTS: usize = 81;
/// Blocks for each multiprocessor that the filter's gradient is spread over. A guess.
const GRADIENT_BLOCKS: usize = 16;

/// The stencil for `op`, if it is depthwise and has a small window.
pub(super) fn stencil(op: &Conv, card: &Card) -> Option<Stencil> {
    if op.batch * op.groups > u32::MAX as usize || op.inputs > 1 || op.outputs > 1 || op.taps() > MOST_WEIGHTS
    {
        return None;
    }
    let (size, slides) = (op.dtype.size(), [op.rows, op.columns]);
    let mut stencil = Stencil::new(direction(op), slides, op.batch * op.groups, size, card)?;
    if op.pass == ConvPass::FilterGrad {
        stencil = stencil.over(op.groups, stencil.most_threads());
    }
    (stencil.images(size).2 + 1024 <= card.shared_bytes).then_some(stencil)
}

fn direction(op: &Conv) -> Direction {
    if op.pass == ConvPass::DataGrad { Direction::Backward } else { Direction::Forward }
}

pub(super) fn plan(
    op: &Conv,
    stencil: &Stencil,
    b: &mut Builder,
    out: Results<'_>,
    [first, second]: [Ptr; 2],
) {
    let kernel = |entry| stencil.specialise(kernel(op, include_str!("depthwise.cu"), entry));
    let (results, sources, shared) = stencil.images(op.dtype.size());
    let tiling = stencil.tiling(b.card());
    if op.pass != ConvPass::FilterGrad {
        let kernel = out.specialise(kernel("depthwise"));
        let grid = Grid::new(stencil.blocks(), stencil.threads()).shared(shared);
        return b.launch(
            kernel,
            grid,
            params![out.param(b), first, second, tiling, results, sources, Divisor::new(op.groups)],
        );
    }

    let tiles = stencil.blocks();
    let images = op.batch.div_ceil((GRADIENT_BLOCKS * b.card().multiprocessors).div_ceil(tiles)).min(256);
    let slices = op.batch.div_ceil(images);
    let count = slices * stencil.tiles()[0] * stencil.tiles()[1];
    let lanes = (1 << (stencil.most_threads() / stencil.tile_planes).ilog2())
        .min(stencil.patches_per_plane().next_power_of_two());
    let grid = Grid::new(tiles * slices, (stencil.tile_planes * lanes).next_multiple_of(32)).shared(shared);
    sum_filter_parts(op, b, out, count, |b, parts| {
        let params = params![
            parts,
            first,
            second,
            tiling,
            results,
            sources,
            Divisor::new(tiles),
            op.batch as u64,
            images as u64
        ];
        b.launch(kernel("depthwise_filter_grad").define("LANES", lanes), grid, params);
    });
}
