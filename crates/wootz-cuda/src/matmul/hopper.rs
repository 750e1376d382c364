//! Our tensor-core kernel for Hopper, which runs any epilogue while it multiplies the next tile.
//!
//! Plain products stay with cuBLAS. This is as quick in a burst, but 7% slower once an H200 is held back by its power.

use wootz_backend::DType;
use wootz_backend::task::Matmul;
use wootz_backend::task::map::{Kind, Map};

use super::{Results, matrices, pieces};
use crate::headers::Wgmma;
use crate::program::access::{Indices, Mode, has_aligned_vectors};
use crate::runtime::{Builder, Card, Grid, Kernel, Param, Ptr, TensorMap, params};
use crate::{map, program};

const ROWS: usize = 128;
/// The terms in a step, and the lines in a copy of B.
const PANEL: usize = 64;
/// Bytes of shared memory for the barriers.
const BARRIERS: usize = 512;

/// How the results are cut up.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiles {
    /// 128 or 256.
    pub columns: usize,
}

/// The operands must also start on 16 bytes. The sums are rounded to the factors' type on their way to the epilogue.
pub(super) fn can_do(op: &Matmul, card: &Card) -> bool {
    let lengths = [op.n, op.a.leading, op.b.leading];
    card.major == 9
        && cluster(op) <= card.largest_cluster
        && matches!(op.input, DType::F16 | DType::BF16)
        && matrices(op) == 1
        && !op.a.transposed
        && !pieces::has_long_sums(op)
        && lengths.iter().all(|length| length.is_multiple_of(8))
        && lengths.iter().chain([&op.m]).all(|&length| length < 1 << 30)
}

/// The blocks that share their copies of B.
fn cluster(op: &Matmul) -> usize {
    if op.m > ROWS { 2 } else { 1 }
}

impl Tiles {
    /// Those worth timing, likeliest first. On an H200 wide tiles are 5% quicker if they fill their waves as well, but
    /// narrow ones leave an epilogue more registers. NVRTC 13.0 crashes on `pow(sin(x), y)` in `f64` with the fewer.
    pub fn candidates(op: &Matmul, epilogue: &Map, card: &Card) -> Vec<Self> {
        let has_doubles = epilogue.code.iter().any(|instruction| instruction.kind == Kind::F64);
        let mut all =
            Vec::from_iter([256, 128].map(|columns| Self { columns }).into_iter().skip(has_doubles.into()));
        all.sort_by_key(|tiles| {
            let [down, across] = tiles.counts(op);
            (down * across).div_ceil(card.multiprocessors / cluster(op)) * tiles.columns
        });
        all
    }

    /// How many there are for whole clusters, down and across.
    fn counts(&self, op: &Matmul) -> [usize; 2] {
        [op.m.div_ceil(ROWS * cluster(op)), op.n.div_ceil(self.columns)]
    }

    pub fn plan(&self, op: &Matmul, b: &mut Builder, results: Results<'_>, factors: [Ptr; 2]) {
        let epilogue = results.epilogue.expect("it is a candidate only with one");
        let (columns, cluster) = (self.columns, cluster(op));
        let (stage_bytes, other_bytes) = ((ROWS + columns) * PANEL * 2, ROWS * columns * 2 + BARRIERS);
        let stages = (b.card().shared_bytes - other_bytes) / stage_bytes;
        let (pointers, indices) = (program::pointers(epilogue, b), Indices::new(epilogue));
        let modes = Vec::from_iter(epilogue.operands.iter().zip(&pointers).map(|(operand, pointer)| {
            Mode::new(operand.strides[2], has_aligned_vectors(operand, pointer.align(), 2, 8))
        }));
        let by_row = (epilogue.operands.iter().rev())
            .fold(0u64, |bits, operand| bits << 1 | u64::from(operand.strides[1] != 0));
        // The inputs of several passes may take up to 32 registers, or half that beside wide tiles.
        let varying = epilogue.inputs().iter().filter(|input| input.strides[1] != 0);
        let held = varying.map(|input| 2 * input.dtype.size()).sum::<usize>() * columns / 128;
        let passes = [4, 2].into_iter().find(|passes| passes * held <= 32).unwrap_or(1);
        let multiply = if op.b.transposed { Wgmma::Keep } else { Wgmma::KeepAcross };
        let kernel = indices
            .define(Kernel::new(map::lists(epilogue, &modes) + include_str!("hopper.cu"), "matmul_hopper"))
            .define("T", op.input.name())
            .define("COLUMNS", columns)
            .define("STAGES", stages)
            .define("CLUSTER", cluster)
            .define("PASSES", passes)
            .define("B_ALONG_SUM", op.b.transposed)
            .define("MULTIPLY", multiply.statement(op.input, 128))
            .define("BY_ROW", by_row);

        let tensor_map = |start, [len, count]: [usize; 2], leading: usize, lines| {
            let (extents, strides) = ([len, count, 1, 1], [2 * leading, 0, 0]);
            Param::TensorMap(Box::new(TensorMap { start, extents, strides, lines }))
        };
        let maps = vec![
            tensor_map(factors[0], [op.k, op.m], op.a.leading, ROWS),
            tensor_map(
                factors[1],
                if op.b.transposed { [op.k, op.n] } else { [op.n, op.k] },
                op.b.leading,
                PANEL,
            ),
        ];
        let [down, across] = self.counts(op);
        let params = params![
            Param::Struct(maps),
            [op.m, op.n, op.k.div_ceil(PANEL), down, across].map(|count| count as u32),
            results.alpha.narrowed(),
            program::addresses(pointers),
            indices.strides(),
            program::scalars(epilogue),
        ];
        let blocks = (down * across).min(b.card().multiprocessors / cluster) * cluster;
        let grid = Grid::new(blocks, 5 * 128).shared(stages * stage_bytes + other_bytes).cluster(cluster);
        b.launch(kernel, grid, params);
    }
}
