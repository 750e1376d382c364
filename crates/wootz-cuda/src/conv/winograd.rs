//! 3 × 3 convolution at stride 1 in f32 and f64, by Winograd's method through cuBLAS.
//!
//! For each pair of channels, a tile of 2 × 2 results takes 16 multiplications instead of 36, and one of
//! 4 × 4 takes 36 instead of 144. Tiles and filters are transformed into that many matrices, multiplied
//! pairwise, and transformed back.
//!
//! The small tile only adds and halves, so it is as accurate as the definition. The large one has about twice
//! the rounding error, and a NaN spoils whole tiles; it is offered for large convolutions alone. With either,
//! an infinite pixel may give NaN where the definition gives an infinity.

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::{Coefficient, Conv, ConvPass, Matmul, Matrix, Slide};
use wootz_queue::Fault;

use super::{kernel, product};
use crate::headers::{Divisor, vector_width};
use crate::libraries::cublas::Gemm;
use crate::matmul::staging::{self, Stack};
use crate::matmul::{Scale, packed};
use crate::runtime::{Builder, Grid, Kernel, Ptr, params};

const SOURCE: &str = include_str!("winograd.cu");
const THREADS: usize = 256;
/// With fewer channels on either side, the transforms cost more than they save. A guess.
const FEWEST_CHANNELS: usize = 24;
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
    if op.dtype.size() < 4 || !plain(op.rows) || !plain(op.columns) || !channels_suit {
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

    /// Runs a kernel between a stack of images and the matrices of the chunk from tile `first` on.
    fn launch(&self, b: &mut Builder, kernel: Kernel, [to, from]: [Ptr; 2], images: Images, first: usize) {
        let tiles = Tiles {
            range: [first as u32, self.total as u32],
            size: images.size.map(|len| len as u32),
            before: images.before,
            counts: self.counts.map(Divisor::new),
            matrix: [images.channels, self.columns].map(Divisor::new),
            slices: self.slices as u32,
        };
        let grid = Grid::new((self.slices * images.channels * self.columns).div_ceil(THREADS), THREADS);
        b.launch(kernel, grid, params![to, from, tiles]);
    }
}

#[derive(Clone, Copy)]
struct Images {
    channels: usize,
    size: [usize; 2],
    before: [i32; 2],
}

/// On failure it has added no step.
pub(super) fn plan(op: &Conv, chunks: &Chunks, b: &mut Builder) -> Result<(), Fault> {
    let (out, first, second) = (b.output(0), b.input(0), b.input(1));
    // The data's gradient is a convolution of dy with the filter reversed and transposed.
    let backward = op.pass == ConvPass::DataGrad;
    let kernel = |entry| {
        kernel(&Conv { flip: op.flip != backward, ..*op }, SOURCE, entry)
            .define("THREADS", THREADS)
            .define("SIDE", chunks.side)
    };
    let from_images = |results: bool| kernel("winograd_from_images").define("RESULTS", u8::from(results));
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
        [read, made].map(|images| Stack::scratch(b, op.dtype, [count, images.channels, columns]).start);
    let filters = Stack::scratch(b, op.dtype, [1, matrices, pairs]).start;
    let filter_grid = Grid::new(pairs.div_ceil(THREADS), THREADS);

    if op.pass != ConvPass::FilterGrad {
        let of_filters = Matrix { transposed: backward, ..packed(op.outputs, op.inputs) };
        let operands = [made_matrices, filters, read_matrices];
        let gemm = Gemm::new(
            b,
            &product(op, [matrices, made.channels, columns, read.channels], of_filters, of_read),
            operands,
            0,
        )?;
        let vec = vector_width(op.dtype.size(), out.align(), made.size[1]).min(chunks.side);
        b.launch(kernel("winograd_from_filter"), filter_grid, params![filters, second, pairs as u32]);
        for tile in chunks.firsts() {
            chunks.launch(b, from_images(false), [read_matrices, first], read, tile);
            gemm.run(b, operands);
            chunks.launch(
                b,
                kernel("winograd_to_images").define("VEC", vec),
                [out, made_matrices],
                made,
                tile,
            );
        }
        return Ok(());
    }

    let parts = (chunks.slices > 1).then(|| Stack::scratch(b, op.dtype, [chunks.slices, matrices, pairs]));
    let operands = [parts.map_or(filters, |parts| parts.start), made_matrices, read_matrices];
    let several = chunks.firsts().len() > 1;
    let call =
        product(op, [count, op.outputs, op.inputs, columns], of_made, Matrix { transposed: true, ..of_read });
    let gemm = Gemm::new(b, &Matmul { beta: Coefficient::new(several.into(), 0.0), ..call }, operands, 0)?;
    if several {
        b.zero(operands[0], count * pairs * op.dtype.size());
    }
    for tile in chunks.firsts() {
        chunks.launch(b, from_images(false), [read_matrices, first], read, tile);
        chunks.launch(b, from_images(true), [made_matrices, second], made, tile);
        gemm.run(b, operands);
    }
    if let Some(parts) = parts {
        staging::sum_parts(b, filters, op.dtype, [pairs, 1], parts, Scale::REPLACE);
    }
    b.launch(kernel("winograd_to_filter"), filter_grid, params![out, filters, pairs as u32]);
    Ok(())
}
