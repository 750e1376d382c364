//! Products with short sums, in which a thread makes a few whole results, or a few threads make one.

use wootz_backend::task::Matmul;

use super::{Batches, Results, kernel, matrices, strides};
use crate::headers::WideDivisor;
use crate::runtime::{Builder, Card, Grid, Ptr, params};

const THREADS: usize = 256;

/// How many threads share each sum, so that a product with few results still keeps the card busy.
pub(super) fn lanes(op: &Matmul, card: &Card) -> usize {
    let idle = THREADS * card.multiprocessors / (matrices(op) * op.m * op.n);
    1 << idle.min(op.k / 8).clamp(1, 32).ilog2()
}

pub(super) fn plan(op: &Matmul, b: &mut Builder, results: Results<'_>, [left, right]: [Ptr; 2]) {
    // Larger blocks of results share loads, as long as they leave enough threads.
    let spare = results.count() / (2048 * b.card().multiprocessors);
    let even = |extent: usize, most: usize| extent.div_ceil(extent.div_ceil(most));
    let rows = even(op.m, spare.clamp(1, 4));
    let columns = even(op.n, (spare / rows).min(op.n / 8).clamp(1, 2));
    let lanes = lanes(op, b.card());
    let kernel = kernel(include_str!("small.cu"), "matmul_small", op.input, &results)
        .define("THREADS", THREADS)
        .define("LANES", lanes)
        .define("ROWS", rows)
        .define("COLUMNS", columns)
        .define("OUTER", u8::from(op.outer.is_some()))
        .define("A_BY_ROWS", u8::from(!op.a.transposed))
        .define("CONJUGATE_A", u8::from(op.a.conjugate))
        .define("CONJUGATE_B", u8::from(op.b.conjugate));
    let [of_a, of_b] =
        [op.a, op.b].map(|factor| <[usize; 2]>::from(strides(&factor)).map(|stride| stride as u64));
    let (down, across) = (op.m.div_ceil(rows), op.n.div_ceil(columns));
    let grid = Grid::new((matrices(op) * down * across * lanes).div_ceil(THREADS), THREADS);
    let [down, across] = [down, across].map(WideDivisor::new);
    let params = params![
        results.param(b),
        left,
        right,
        Batches::new(op, [0, 1]),
        op.k as u32,
        down,
        across,
        of_a,
        of_b
    ];
    b.launch(kernel, grid, params);
}
