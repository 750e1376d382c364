//! Products of f16 on matrix units, with sums in f32.
//!
//! The factors are staged in chunks, so a caller first [packs](super::Source) one that does not lie in aligned chunks.
//! Whether the units are used follows from the shape alone, and so alignment cannot change a bit of the result.

use super::{GemmShape, Operands, Scales, Strategy, Tiling, dispatch, is_thin, tiled};
use crate::matrices::Fragments;
use crate::recipe::{BUSY_GROUPS, Builder, Card, Kernel, MatrixUnits, work_of};

/// The most terms in one chain of sums. Longer sums are cut into parts, as there are no registers for blocks.
const MAX_SPAN: usize = 1 << 14;

/// In fragments. The speeds are an H200's, where two of the largest just fit in the 48 KiB that a core shares out.
const TILINGS: [Tiling; 7] = [
    Tiling { rows: 8, columns: 8, share: [4, 4], speed: 100 },
    Tiling { rows: 4, columns: 8, share: [2, 4], speed: 61 },
    Tiling { rows: 8, columns: 4, share: [2, 4], speed: 58 },
    Tiling { rows: 4, columns: 4, share: [2, 2], speed: 46 },
    Tiling { rows: 2, columns: 8, share: [2, 2], speed: 46 },
    Tiling { rows: 8, columns: 2, share: [2, 2], speed: 32 },
    Tiling { rows: 2, columns: 2, share: [1, 1], speed: 23 },
];

/// A product whose factors are read in chunks.
#[derive(Clone, Copy)]
pub(crate) struct ChunkedProduct {
    pub shape: GemmShape,
    /// The elements in a chunk: 4 or 8.
    pub width: usize,
    /// For `a` and `b`, whether chunks lie along `k`, so that steps count chunks. Otherwise lines do.
    pub along_depth: [bool; 2],
}

impl ChunkedProduct {
    /// The matrix units, if they suit its shape and there is room for copies of its factors with so many elements.
    pub fn units(&self, packed: [usize; 2], card: &Card) -> Option<MatrixUnits> {
        let GemmShape { batch, m, n, k, .. } = self.shape;
        let partial = if k > MAX_SPAN { work_of(&[batch, m, n, k.div_ceil(MAX_SPAN), 4]) } else { 0 };
        let bytes = [work_of(&[packed[0], 2]), work_of(&[packed[1], 2]), partial];
        // The rest of the working memory is much less than this.
        let fits = bytes.iter().all(|bytes| *bytes <= card.window_bytes())
            && bytes.iter().sum::<usize>() <= card.buffer_bytes / 2;
        card.matrices.filter(|_| fits && !is_thin(self.shape))
    }

    /// Plans it for factors of f16.
    pub fn plan(&self, units: MatrixUnits, operands: Operands, b: &mut Builder) {
        dispatch(self.shape, [(self.strategy(units, false), operands)], b);
    }

    /// Plans it for factors that were bf16. The tiles that f16 cannot hold are computed from the `original` ones.
    pub fn plan_scaled(
        &self,
        units: MatrixUnits,
        scales: Scales,
        [packed, original]: [Operands; 2],
        b: &mut Builder,
    ) {
        let strategies = [self.strategy(units, true), tiled(self.shape, true)]
            .map(|strategy| Strategy { kernel: scales.declare(strategy.kernel), ..strategy });
        dispatch(self.shape, strategies.into_iter().zip([packed, original]), b);
    }

    fn strategy(&self, units: MatrixUnits, scaled: bool) -> Strategy {
        let Self { shape, width, along_depth } = *self;
        let sized = |tiling: Tiling| Tiling {
            rows: tiling.rows * units.side,
            columns: tiling.columns * units.side,
            ..tiling
        };
        let tiling = Tiling::best(TILINGS.map(sized), shape);
        let Tiling { rows, columns, share: held, .. } = tiling;
        let subgroups = [rows / units.side / held[0], columns / units.side / held[1]];
        // Narrow chunks mostly come with short sums, which a deep slice would only fill up with zeros.
        let steps = width / 4;
        let (threads, depth) = (subgroups[0] * subgroups[1] * units.lanes[1], steps * units.side);
        let kernel = Fragments { subgroups, held, spilled: 1 }
            .declare(Kernel::new("product_matrices", include_str!("matrix_tiles.wgsl")), units)
            .threads(threads)
            .number("CHUNK", width)
            .number("CHUNK_QUADS", width / 4)
            .number("STEPS", steps)
            .number("A_STAGED", (rows * depth / width).div_ceil(threads))
            .number("B_STAGED", (columns * depth / width).div_ceil(threads))
            .flag("A_CHUNKS_ALONG_K", along_depth[0])
            .flag("B_CHUNKS_ALONG_K", along_depth[1]);
        let busy = BUSY_GROUPS / 4 * (64 * units.side.pow(2) / (rows * columns)).min(4);
        Strategy {
            max_span: MAX_SPAN,
            speed: units.speed(),
            ..tiling.strategy(kernel, shape, depth, busy, scaled)
        }
    }
}
