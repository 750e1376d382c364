//! Half-precision products with short sums, whose rows may start at any element.
//!
//! Their time goes into writing the result, which cuBLAS does quickly only in aligned rows. Here a block holds a
//! panel of B's columns in shared memory, with all their terms. A warp takes a set of rows that lie equally far
//! from a sector's boundary, holds A's terms for them in registers, and shifts its view of the panel by that
//! distance. The tensor cores then leave whole aligned vectors in each lane, which go straight to memory.

use bytemuck::{Pod, Zeroable};
use wootz_backend::DType;
use wootz_backend::task::Matmul;

use super::{Results, kernel, library};
use crate::headers::Divisor;
use crate::runtime::{Builder, Card, Grid, Ptr, params};

// The figures beside these values were measured on an H200, in f16. 509 products of 509 × 509 × 61 take 146 µs
// here, and 297 through padded copies.

/// At 189 terms this kernel took 0.75 of the time of padded copies, and at 253 from 0.9 to 1.3.
const LONGEST_SUM: usize = 208;
/// Smaller results leave most of a warp's rows empty: 77 × 77 took 0.73 of cuBLAS's time, and 49 × 49 took 1.46.
const FEWEST_RESULTS: usize = 64 * 64;
/// The kernel counts rows and columns in signed words, and runs a little past the ends.
const LARGEST_EXTENT: usize = 1 << 30;
/// In a block. One block of 16 was up to 29% slower than two of 8.
const WARPS: usize = 8;
/// What rows are shifted to. With 16, sectors are written in halves, which was up to 69% slower.
const SECTOR_BYTES: usize = 32;
/// The most rows that a block takes, and the shared memory for its panel. Half of either was up to 15% slower.
const BLOCK_ROWS: usize = 512;
const PANEL_BYTES: usize = 96 << 10;
/// Blocks are made smaller until each multiprocessor has this many. 2 was up to 17% slower.
const BLOCKS_EACH: usize = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Geometry {
    m: u32,
    n: u32,
    k: u32,
    /// Columns in a panel, less the margin for shifting.
    width: u32,
    /// Sets of rows in a matrix.
    sets: u32,
    sets_per_block: u32,
    /// Between the rows of a set. That many sets interleave.
    spacing: Divisor,
    /// Blocks in a matrix.
    down: Divisor,
    across: Divisor,
}

/// Whether this kernel can do the product, and is likely to be faster than cuBLAS.
pub(super) fn suits(op: &Matmul, card: &Card, operands: [Ptr; 3]) -> bool {
    let [of_c, of_a, of_b] = library::unaligned_elements(op, operands);
    // Padding the factors alone costs little when they are much smaller than the result.
    let is_ragged = of_c > 0 || of_a + of_b > op.batch * op.m * op.n / 5;
    can_do(op, card) && op.m * op.n >= FEWEST_RESULTS && is_ragged
}

pub(super) fn can_do(op: &Matmul, card: &Card) -> bool {
    card.major >= 8
        && matches!(op.input, DType::F16 | DType::BF16)
        && (op.output == op.input || op.output == DType::F32)
        && op.k <= LONGEST_SUM
        && op.m.max(op.n) <= LARGEST_EXTENT
}

/// It takes no epilogue.
pub(super) fn plan(op: &Matmul, b: &mut Builder, results: Results<'_>, [left, right]: [Ptr; 2]) {
    let (depth, unit) = (op.k.next_multiple_of(16), SECTOR_BYTES / op.output.size());
    let spacing = unit >> (op.n | unit).trailing_zeros();
    let sixteens = if depth <= 128 && op.m > 16 * spacing.max(WARPS) { 2 } else { 1 };
    let set_rows = 16 * sixteens;
    let sets = op.m.div_ceil(set_rows * spacing) * spacing;

    // As `place` in the kernel has it.
    let column_bytes = 2 * depth + 16 + 2 * op.output.size();
    let steps = (op.n + unit - 1).div_ceil(32);
    let most_steps = (PANEL_BYTES.min(b.card().shared_bytes) / column_bytes - unit) / 32;
    let mut across = steps.div_ceil(most_steps);
    let mut down = (sets * set_rows).div_ceil(BLOCK_ROWS);
    while op.batch * down * across < BLOCKS_EACH * b.card().multiprocessors {
        let (own_sets, own_steps) = (sets.div_ceil(down), steps.div_ceil(across));
        if own_sets > WARPS && own_sets * set_rows > own_steps * 32 {
            down *= 2;
        } else if own_steps > 2 {
            across *= 2;
        } else {
            break;
        }
    }
    let (sets_per_block, width) = (sets.div_ceil(down).next_multiple_of(WARPS), 32 * steps.div_ceil(across));
    let (down, across) = (sets.div_ceil(sets_per_block), (32 * steps).div_ceil(width));

    let kernel = kernel(include_str!("ragged.cu"), "matmul_ragged", op.input, &results)
        .define("WARPS", WARPS)
        .define("SIXTEENS", sixteens)
        .define("DEPTH", depth)
        .define("UNIT", unit)
        .define("A_ALONG_SUM", u8::from(!op.a.transposed))
        .define("B_ALONG_SUM", u8::from(op.b.transposed));
    let [of_a, of_b] = [op.a, op.b].map(|factor| [factor.batch_stride as u64, factor.leading as u64]);
    let grid = Grid::new(op.batch * down * across, 32 * WARPS).shared((width + unit) * column_bytes);
    let [m, n, k, width, sets, sets_per_block] =
        [op.m, op.n, op.k, width, sets, sets_per_block].map(|n| n as u32);
    let [spacing, down, across] = [spacing, down, across].map(Divisor::new);
    let geometry = Geometry { m, n, k, width, sets, sets_per_block, spacing, down, across };
    b.launch(kernel, grid, params![results.param(b), left, right, of_a, of_b, geometry]);
}
