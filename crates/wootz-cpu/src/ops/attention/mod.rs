//! Attention and its gradient, a tile of scores at a time, as in FlashAttention (Dao and others, 2022).
//!
//! The queries of all the heads that share a head of keys are the *rows* of one problem, each query's heads together.
//! A task packs a block of rows, and then each tile of keys that any of them sees. Each strip of the rows is
//! multiplied with just the keys between the first and the last that it sees, so time follows the visible pairs.

mod backward;
mod forward;
mod queries;
mod scores;
#[cfg(test)]
mod tests;
mod tile;

use std::ops::Range;

use wootz_backend::DType;
use wootz_backend::task::{Attention, Heads};

use self::backward::Backward;
use self::forward::Forward;
use crate::kernel::Kernel;
use crate::primitives::product::{Term, TermTable, panel_width};
use crate::simd::{Arch, Real};
use crate::threads::{Cut, Threads};

pub(crate) fn plan(arch: Arch, threads: Threads, op: &Attention) -> Box<dyn Kernel> {
    match (op.dtype, op.grad) {
        (DType::F64, None) => Box::new(Forward::<f64>::new(arch, threads, op)),
        (_, None) => Box::new(Forward::<f32>::new(arch, threads, op)),
        (DType::F64, Some(grad)) => Box::new(Backward::<f64>::new(arch, threads, op, grad)),
        (_, Some(grad)) => Box::new(Backward::<f32>::new(arch, threads, op, grad)),
    }
}

/// The most rows in a block and in a strip, and the most keys in a tile: a multiple of any panel's width.
#[derive(Clone, Copy)]
struct Policy {
    block: usize,
    strip: usize,
    tile: usize,
}

/// The sizes that a pass works in.
struct Geometry {
    arch: Arch,
    op: Attention,
    /// The heads of queries for each head of keys.
    group: usize,
    blocks: Cut,
    strip: usize,
    tile: usize,
    /// The elements from one packed row to the next, and from one row of scores to the next. Both are an odd number
    /// of cache lines, so that a column does not crowd a few of the cache's sets.
    pitch: usize,
    score_pitch: usize,
    /// The terms of the products that sum over a head's width, over keys and over rows.
    over_width: TermTable,
    over_keys: TermTable,
    over_rows: TermTable,
}

impl Geometry {
    fn new<T: Real>(arch: Arch, threads: Threads, op: &Attention, policy: Policy) -> Self {
        let (group, line) = (op.heads / op.kv_heads, 64 / size_of::<T>());
        let tile = policy.tile.min(op.keys.next_multiple_of(panel_width::<T>(arch)));
        let [pitch, score_pitch] = [op.width, tile].map(|len| (len.div_ceil(line) | 1) * line);
        let wanted = threads.nominal().useful(cycles(op)).div_ceil(op.batch * op.kv_heads);
        let rows = op.queries * group;
        let blocks = Cut::at_most(rows, (rows / wanted).clamp(2 * policy.strip, policy.block), policy.strip);
        let strip = policy.strip.min(rows);
        let terms =
            |len, left, right| TermTable::new((0..len).map(|i| Term { left: i * left, right: i * right }));
        let (over_width, over_keys) = (terms(op.width, 1, panel_width::<T>(arch)), terms(tile, 1, pitch));
        let over_rows = terms(strip, score_pitch, pitch);
        Self {
            arch,
            op: op.clone(),
            group,
            blocks,
            strip,
            tile,
            pitch,
            score_pitch,
            over_width,
            over_keys,
            over_rows,
        }
    }

    /// How many independent problems there are.
    fn problems(&self) -> usize {
        self.op.batch * self.op.kv_heads
    }

    /// Where a key of a problem starts.
    fn key(&self, lies: Heads, problem: usize, key: usize) -> usize {
        problem / self.op.kv_heads * lies.batch + problem % self.op.kv_heads * lies.head + key * lies.token
    }

    /// The sequence, head and query of each of some rows.
    fn rows(&self, problem: usize, rows: Range<usize>) -> impl Iterator<Item = [usize; 3]> + use<> {
        let (group, kv_heads) = (self.group, self.op.kv_heads);
        let (sequence, first_head) = (problem / kv_heads, problem % kv_heads * group);
        let all = (rows.start / group..)
            .flat_map(move |query| (0..group).map(move |head| [sequence, first_head + head, query]));
        all.skip(rows.start % group).take(rows.len())
    }

    /// How the log-sum-exps lie.
    fn lse(&self) -> Heads {
        Heads { batch: self.op.heads * self.op.queries, head: self.op.queries, token: 1 }
    }
}

fn offset(lies: Heads, [sequence, head, query]: [usize; 3]) -> usize {
    sequence * lies.batch + head * lies.head + query * lies.token
}

/// Roughly the cycles of the forward pass, if every pair is visible.
fn cycles(op: &Attention) -> usize {
    let rows = op.queries * op.heads + 8 * op.kv_heads;
    [op.batch, op.keys, op.width.div_ceil(8) + 1].into_iter().fold(rows, usize::saturating_mul)
}
