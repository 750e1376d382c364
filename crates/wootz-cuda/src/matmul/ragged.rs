//! Half-precision products with short sums, whose rows may start at any element.
//!
//! Their time goes into writing the result, which cuBLAS does quickly only in aligned rows. Here a block holds a
//! panel of B's columns in shared memory, with all their terms. A warp takes a set of rows that lie equally far
//! from a sector's boundary, holds A's terms for them in registers, and shifts its view of the panel by that
//! distance. The tensor cores then leave whole aligned vectors in each lane, which go straight to memory.

use bytemuck::{Pod, Zeroable};
use wootz_core::DType;
use wootz_core::task::{Matmul, Matrix};

use super::{Scale, kernel, packed};
use crate::headers::Divisor;
use crate::libraries::cublas;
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
pub(super) fn suits(op: &Matmul, card: &Card, [c, left, right]: [Ptr; 3]) -> bool {
    let Matmul { m, n, k, .. } = *op;
    let is_ragged = |start, matrix: &Matrix, [rows, columns]: [usize; 2], dtype: DType| {
        let line = if matrix.transposed { rows } else { columns };
        cublas::alignment(start, matrix, op.batch, dtype) < 16 || !(line * dtype.size()).is_multiple_of(16)
    };
    // Padding the factors alone costs little when they are much smaller than the result.
    let factors_count = || {
        5 * k * (m + n) >= m * n
            && (is_ragged(left, &op.a, [m, k], op.input) || is_ragged(right, &op.b, [k, n], op.input))
    };
    can_do(op, card)
        && m * n >= FEWEST_RESULTS
        && (is_ragged(c, &packed(m, n), [m, n], op.output) || factors_count())
}

fn can_do(op: &Matmul, card: &Card) -> bool {
    card.major >= 8
        && matches!(op.input, DType::F16 | DType::BF16)
        && (op.output == op.input || op.output == DType::F32)
        && op.k <= LONGEST_SUM
        && op.m.max(op.n) <= LARGEST_EXTENT
}

pub(super) fn plan(op: &Matmul, b: &mut Builder, [c, left, right]: [Ptr; 3]) {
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

    let kernel = kernel(include_str!("ragged.cu"), "matmul_ragged", op.input, op.output)
        .define("WARPS", WARPS)
        .define("SIXTEENS", sixteens)
        .define("DEPTH", depth)
        .define("UNIT", unit)
        .define("A_ALONG_SUM", u8::from(!op.a.transposed))
        .define("B_ALONG_SUM", u8::from(op.b.transposed))
        .define("SCALES", u8::from(op.alpha.re() != 1.0))
        .define("ADDS", u8::from(!op.beta.is_zero()));
    let [of_a, of_b] = [op.a, op.b].map(|factor| [factor.batch_stride as u64, factor.leading as u64]);
    let grid = Grid::new(op.batch * down * across, 32 * WARPS).shared((width + unit) * column_bytes);
    let [m, n, k, width, sets, sets_per_block] =
        [op.m, op.n, op.k, width, sets, sets_per_block].map(|n| n as u32);
    let [spacing, down, across] = [spacing, down, across].map(Divisor::new);
    let geometry = Geometry { m, n, k, width, sets, sets_per_block, spacing, down, across };
    b.launch(kernel, grid, params![c, left, right, of_a, of_b, geometry, Scale::of(op)]);
}

#[cfg(test)]
mod tests {
    use wootz_core::DType::{BF16, F16, F32};
    use wootz_core::task::{Coefficient, Matmul, Matrix, Op};

    use crate::matmul::strides;
    use crate::runtime::on_card::{self, bytes, value, values};
    use crate::runtime::{Builder, Card, offline};

    /// Each shape with another choice of types, layouts and coefficients. Rows of the factors have gaps between them.
    fn products() -> impl Iterator<Item = Matmul> {
        let shapes = [
            [3, 131, 301, 61],
            [1, 1, 1, 1],
            [2, 530, 47, 16],
            [1, 300, 1100, 17],
            [2, 257, 130, 128],
            [1, 70, 523, 208],
            [5, 33, 64, 33],
            [1, 1030, 7, 129],
            [2, 290, 200, 64],
            [2, 17, 36, 90],
            [1, 515, 95, 31],
            [3, 64, 33, 177],
        ];
        shapes.into_iter().enumerate().map(|(i, [batch, m, n, k])| {
            let factor = |transposed, rows: usize, columns: usize, shared| {
                let (lines, line) = if transposed { (columns, rows) } else { (rows, columns) };
                let (leading, conjugate) = (line + i % 3, false);
                Matrix {
                    transposed,
                    leading,
                    batch_stride: if shared { 0 } else { lines * leading + 1 },
                    conjugate,
                }
            };
            let input = if i % 5 < 3 { F16 } else { BF16 };
            let output = if i % 3 == 2 { F32 } else { input };
            let (a, b) = (factor(i & 2 > 0, m, k, false), factor(i & 1 == 0, k, n, i == 6));
            let [alpha, beta] =
                [[1.0, 0.0], [0.5, -2.0], [-2.0, 0.0]][i / 2 % 3].map(|re| Coefficient::new(re, 0.0));
            Matmul { input, output, batch, m, n, k, a, b, alpha, beta, tf32: false }
        })
    }

    fn plan(op: &Matmul, b: &mut Builder) -> Result<(), wootz_queue::Fault> {
        assert!(super::can_do(op, b.card()));
        super::plan(op, b, [b.output(), b.input(0), b.input(1)]);
        Ok(())
    }

    /// A factor's storage, with NaN wherever it has no element, and its elements in order.
    fn stored(of: &Matrix, [batch, rows, columns]: [usize; 3], seed: usize) -> [Vec<f64>; 2] {
        let (row, column) = strides(of);
        let place =
            |i: usize| i / columns / rows * of.batch_stride + i / columns % rows * row + i % columns * column;
        let places = Vec::from_iter((0..batch * rows * columns).map(place));
        let numbers = values(places[places.len() - 1] + 1, seed);
        let mut storage = vec![f64::NAN; numbers.len() + 16];
        places.iter().for_each(|&at| storage[at] = numbers[at]);
        [storage, places.iter().map(|&at| numbers[at]).collect()]
    }

    #[test]
    fn every_form_compiles() {
        let ampere = Card { major: 8, minor: 6, shared_bytes: 99 << 10, ..offline::H100 };
        for (op, card) in products().take(6).zip([&offline::H100, &ampere].into_iter().cycle()) {
            let summary = offline::compile_recipe(card, &Op::Matmul(op), 2, |b| plan(&op, b));
            assert_eq!((summary.kernels, summary.scratch_bytes), (vec!["matmul_ragged"], 0));
        }
    }

    #[test]
    fn products_are_exact_at_every_alignment_and_write_nothing_else() {
        let Some(gpu) = on_card::gpu() else { return };
        for op in products().filter(|op| super::can_do(op, &gpu.card)) {
            let Matmul { batch, m, n, k, .. } = op;
            let ([stored_a, a], [stored_b, b]) =
                (stored(&op.a, [batch, m, k], 1), stored(&op.b, [batch, k, n], 2));
            let mut c = values(batch * m * n + 40, 3);
            let mut want = c.clone();
            for (at, result) in want[..batch * m * n].iter_mut().enumerate() {
                let sum: f64 = (0..k).map(|i| a[at / n * k + i] * b[(at / n / m * k + i) * n + at % n]).sum();
                *result = op.alpha.re() * sum + op.beta.re() * *result;
            }
            if op.beta.is_zero() {
                c[..batch * m * n].fill(f64::NAN);
            }
            let numbers = |bytes: Vec<u8>| {
                Vec::from_iter(bytes.chunks(op.output.size()).map(|one| value(op.output, one)))
            };
            let want = numbers(bytes(op.output, &want));
            let contents = [bytes(op.output, &c), bytes(op.input, &stored_a), bytes(op.input, &stored_b)];
            // A card that is said to be tiny gets the widest panels.
            for (offset, multiprocessors) in [(0, 0), (1, 0), (7, 132), (11, 2)] {
                let card = Card { multiprocessors, ..gpu.card };
                let got = on_card::run(gpu, &card, &contents, offset * op.output.size(), |b| plan(&op, b));
                let wrong = numbers(got.unwrap())
                    .into_iter()
                    .zip(&want)
                    .enumerate()
                    .find(|(_, (got, want))| got != *want);
                assert_eq!(wrong, None, "{op:?}, {offset} elements in");
            }
        }
    }
}
