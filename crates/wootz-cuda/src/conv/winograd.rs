//! 3 × 3 convolution at stride 1 in f32 and f64, by Winograd's method through cuBLAS.
//!
//! For each pair of channels, a tile of 2 × 2 results takes 16 multiplications instead of 36, and one of
//! 4 × 4 takes 36 instead of 144. Tiles and filters are transformed into that many matrices, multiplied
//! pairwise, and transformed back.
//!
//! A tile mixes its pixels, so a huge or infinite one would show in results that give it no weight. The
//! transform back therefore also adds up the magnitudes of what it combines, which bound the rounding error. A
//! result is kept if its own terms are not much smaller than that, and is otherwise made from the
//! [definition](super::definition). Usually the result's own magnitude settles it, and else its first few terms.

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::{Conv, ConvPass, Matrix, Slide};
use wootz_queue::Fault;

use super::{definition, kernel, product};
use crate::headers::{Divisor, vector_width};
use crate::matmul::{Results, multiply, packed, staging};
use crate::runtime::{Builder, Grid, Kernel, Param, Ptr, params};

const SOURCE: &str = include_str!("winograd.cu");
const THREADS: usize = 256;
/// With fewer channels on either side, the transforms cost more than they save. A guess.
const FEWEST_CHANNELS: usize = 24;
/// How many times greater than a result's own terms the magnitudes that went into it may be. The error is then
/// within about 1e-4 of those terms in f32; with ordinary data it is a few times 1e-7.
const LEEWAY: usize = 256;
/// The fewest tiles in a slice of the filter's gradient.
const SLICE_TILES: usize = 256;

/// The chunk of a stack's tiles that is in the matrices. Tiles are counted through the batch.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tiles {
    range: [u32; 2],
    /// The images' height and width.
    size: [u32; 2],
    /// Padding above and to the left.
    before: [i32; 2],
    /// Tiles down and across an image.
    counts: [Divisor; 2],
    /// The rows and columns of a matrix.
    matrix: [Divisor; 2],
    slices: u32,
}

/// How the tiles are cut into chunks, each of `slices` sets of matrices with a column for each tile.
#[derive(Debug)]
pub(super) struct Chunks {
    /// Results along each side of a tile.
    side: usize,
    counts: [usize; 2],
    total: usize,
    columns: usize,
    slices: usize,
}

/// Chunks of about `bytes` for tiles of `side` × `side` results, if the method suits `op`.
pub(super) fn chunks(op: &Conv, side: usize, bytes: usize, multiprocessors: usize) -> Option<Chunks> {
    let plain =
        |slide: Slide| (slide.kernel, slide.stride, slide.dilation) == (3, 1, 1) && slide.input < 1 << 29;
    let channels_suit =
        op.groups == 1 && op.inputs.min(op.outputs) >= FEWEST_CHANNELS && op.inputs * op.outputs < 1 << 24;
    if op.dtype.size() < 4 || op.tf32 || !plain(op.rows) || !plain(op.columns) || !channels_suit {
        return None;
    }
    let counts = [op.rows, op.columns]
        .map(|slide| if op.pass == ConvPass::DataGrad { slide.input } else { slide.output }.div_ceil(side));
    let total = op.batch * counts[0] * counts[1];
    let most = bytes / ((side + 2).pow(2) * (op.inputs + op.outputs) * op.dtype.size());
    if total >= 1 << 31 || most == 0 {
        return None;
    }
    let each = total.div_ceil(total.div_ceil(most));
    // The filter's gradient is a few small matrices of long sums, which must be split to fill the card.
    let blocks = (side + 2).pow(2) * op.inputs.div_ceil(64) * op.outputs.div_ceil(64);
    let slices = if op.pass == ConvPass::FilterGrad {
        (4 * multiprocessors / blocks).min(each / SLICE_TILES).max(1)
    } else {
        1
    };
    Some(Chunks { side, counts, total, columns: each.div_ceil(slices).next_multiple_of(8), slices })
}

impl Chunks {
    fn firsts(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.total).step_by(self.columns * self.slices)
    }

    /// Runs a kernel between a stack of images and the matrices of the chunk from tile `first` on, which is its
    /// last argument.
    fn launch(&self, b: &mut Builder, kernel: Kernel, mut params: Vec<Param>, images: Images, first: usize) {
        let tiles = Tiles {
            range: [first as u32, self.total as u32],
            size: images.size.map(|len| len as u32),
            before: images.before,
            counts: self.counts.map(Divisor::new),
            matrix: [images.channels, self.columns].map(Divisor::new),
            slices: self.slices as u32,
        };
        let grid = Grid::new((self.slices * images.channels * self.columns).div_ceil(THREADS), THREADS);
        params.push(tiles.into());
        b.launch(kernel, grid, params);
    }
}

#[derive(Clone, Copy)]
struct Images {
    channels: usize,
    size: [usize; 2],
    before: [i32; 2],
}

pub(super) fn plan(
    op: &Conv,
    chunks: &Chunks,
    b: &mut Builder,
    out: Results<'_>,
    [first, second]: [Ptr; 2],
) -> Result<(), Fault> {
    let definition = || definition::param(op, [first, second]);
    // The data's gradient is a convolution of dy with the filter reversed and transposed.
    let backward = op.pass == ConvPass::DataGrad;
    let kernel = |entry| {
        kernel(&Conv { flip: op.flip != backward, ..*op }, SOURCE, entry)
            .define("THREADS", THREADS)
            .define("SIDE", chunks.side)
            .define("LEEWAY", LEEWAY)
    };
    let from_images = |dy: bool| kernel("winograd_from_images").define("GRADIENTS", u8::from(dy));
    let slides = [op.rows, op.columns];
    let x = Images { channels: op.inputs, size: slides.map(|slide| slide.input), before: [0; 2] };
    let y = Images { channels: op.outputs, size: slides.map(|slide| slide.output), before: [0; 2] };
    let (read, made) = if backward { (y, x) } else { (x, y) };
    let before = slides.map(|slide| if backward { 2 - slide.before as i32 } else { slide.before as i32 });
    let read = Images { before, ..read };

    let matrices = (chunks.side + 2).pow(2);
    let (count, columns, pairs) = (matrices * chunks.slices, chunks.columns, op.outputs * op.inputs);
    let [of_read, of_made] = [read, made].map(|images| packed(images.channels, columns));
    let [read_matrices, made_matrices] =
        [read, made].map(|images| Results::scratch(b, op.dtype, [count, images.channels, columns]));
    let filters = Results::scratch(b, op.dtype, [1, matrices, pairs]);
    let filter_grid = Grid::new(pairs.div_ceil(THREADS), THREADS);

    if op.pass != ConvPass::FilterGrad {
        let of_filters = Matrix { transposed: backward, ..packed(op.outputs, op.inputs) };
        let call = product(op, [matrices, made.channels, columns, read.channels], of_filters, of_read);
        let vec = vector_width(out.dtype.size(), 16, made.size[1]).min(chunks.side);
        let to_images = out
            .specialise(kernel("winograd_to_images"))
            .define("VEC", vec)
            .define("BACKWARD", backward)
            .define("BLOCKS", 12 / op.dtype.size());
        b.launch(kernel("winograd_from_filter"), filter_grid, params![filters.start, second, pairs as u32]);
        for tile in chunks.firsts() {
            chunks.launch(b, from_images(false), params![read_matrices.start, first], read, tile);
            multiply(&call, b, made_matrices, [filters.start, read_matrices.start])?;
            chunks.launch(
                b,
                to_images.clone(),
                params![out.param(b), made_matrices.start, definition()],
                made,
                tile,
            );
        }
        return Ok(());
    }

    let shape = [count, op.outputs, op.inputs];
    let sums =
        if chunks.slices > 1 { Results::scratch(b, op.dtype, shape) } else { Results { shape, ..filters } };
    let call =
        product(op, [count, op.outputs, op.inputs, columns], of_made, Matrix { transposed: true, ..of_read });
    for tile in chunks.firsts() {
        chunks.launch(b, from_images(false), params![read_matrices.start, first], read, tile);
        chunks.launch(b, from_images(true), params![made_matrices.start, second], made, tile);
        multiply(&call, b, sums.adding(tile > 0), [made_matrices.start, read_matrices.start])?;
    }
    if chunks.slices > 1 {
        staging::sum_parts(b, filters, sums.start, op.dtype, chunks.slices);
    }
    b.launch(
        kernel("winograd_to_filter"),
        filter_grid,
        params![out.start, filters.start, definition(), pairs as u32],
    );
    Ok(())
}
