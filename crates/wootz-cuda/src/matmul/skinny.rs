//! A few rows times a layer's weights in half precision, as when a model decodes several sequences at once.
//!
//! Such a product is over in microseconds, so what counts is how soon it ends after the kernel before. A block
//! makes eight columns, and its warps share the terms. A lane's 16 bytes go from memory straight to the tensor
//! cores: that shuffles the terms, but alike in both factors.

use wootz_backend::DType;
use wootz_backend::task::Matmul;

use super::matvec::BRIEF_BYTES;
use super::{Results, kernel, matrices};
use crate::runtime::{Builder, Card, Grid, Param, Ptr, params};

const MOST_ROWS: usize = 16;
const COLUMNS: usize = 8;
/// Terms that a warp takes at once.
const STEP: usize = 32;
/// Steps that a warp should have, all in flight together.
const DEPTH: usize = 6;
/// With more terms and few columns, too few multiprocessors would have work.
const LONGEST_SUM: usize = 1 << 14;

pub(super) fn suits(op: &Matmul, card: &Card) -> bool {
    let Matmul { m, n, k, a, b, .. } = *op;
    let has_whole_vectors = !a.transposed && b.transposed && (k | a.leading | b.leading).is_multiple_of(8);
    let is_brief = matrices(op) == 1 && m <= MOST_ROWS && k <= LONGEST_SUM && 2 * n * k <= BRIEF_BYTES;
    card.major >= 8 && matches!(op.input, DType::F16 | DType::BF16) && has_whole_vectors && is_brief
}

pub(super) fn plan(op: &Matmul, b: &mut Builder, results: Results<'_>, [left, right]: [Ptr; 2]) {
    let steps = op.k.div_ceil(STEP);
    // Each of a block's results needs a thread.
    let warps = steps.div_ceil(DEPTH).clamp(MOST_ROWS * COLUMNS / 32, 16);
    let each = steps.div_ceil(warps);
    let kernel = kernel(include_str!("skinny.cu"), "matmul_skinny", op.input, &results)
        .define("WARPS", warps)
        .define("UNROLL", each.div_ceil(each.div_ceil(DEPTH)))
        .define("TALL", op.m > MOST_ROWS / 2)
        .define("A_ALIGNED", left.align() == 16)
        .define("B_ALIGNED", right.align() == 16);
    let [of_a, of_b] = [op.a.leading as u64, op.b.leading as u64];
    let params = params![results.param(b), left, right, op.k as u32, of_a, of_b, Param::IsConstant(right)];
    b.launch(kernel, Grid::new(op.n.div_ceil(COLUMNS), 32 * warps), params);
}
