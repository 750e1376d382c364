//! Elementwise expressions and row programs, interpreted a block of elements at a time.
//!
//! Each instruction is a vectorised loop over a block, from and to registers that stay in L1, so memory is passed
//! over once however long the program is. Contiguous operands of the type that is computed in are used where they
//! lie. What does not depend on the position is computed once, and a broadcast input is fetched again only when
//! its part of the block changes.
//!
//! A plan cuts the shape into [`blocks`], puts the instructions in [`order`], and gives their values places in a
//! [`program`]. At a launch, each thread runs that on its own [`machine`].

mod batch;
mod blocks;
mod chain;
mod facts;
mod functions;
mod kernels;
mod lookahead;
mod machine;
mod order;
mod patches;
mod program;
mod rows;
#[cfg(test)]
mod tests;
mod total;
mod transfer;

use wootz_backend::task::map::Map;
use wootz_backend::task::{Level, MapBatch, Operand, Rows};

use self::blocks::{Blocks, Scope};
pub(crate) use self::machine::Operands;
pub(crate) use self::patches::PatchMap;
use crate::kernel::Kernel;
use crate::simd::Arch;
use crate::threads::Threads;

/// The most operands of a map. Each is a stream of memory, and the hardware follows only so many.
pub(crate) const MAX_OPERANDS: usize = 32;
/// The longest rows with column sums, whose partial totals each band of rows has.
const MAX_COLUMNS: usize = 1 << 16;

pub(crate) fn plan(arch: Arch, threads: Threads, op: &Map, operands: &[Operand]) -> Box<dyn Kernel> {
    Box::new(rows::RowsKernel::new(arch, threads, op, Blocks::of_map(op), &aliases(operands)))
}

pub(crate) fn plan_rows(arch: Arch, threads: Threads, op: &Rows, operands: &[Operand]) -> Box<dyn Kernel> {
    let scopes = blocks::scopes(&op.map, op.kept(), |output| match op.output_level(output) {
        Level::Row => Scope::Row,
        Level::Element => Scope::Element,
        Level::Column => Scope::Column,
    });
    let revisits = facts::passes(&op.map, &scopes) > 1;
    let blocks = Blocks::of_rows(&op.map, op.kept(), scopes, revisits);
    Box::new(rows::RowsKernel::new(arch, threads, &op.map, blocks, &aliases(operands)))
}

pub(crate) fn plan_batch(
    arch: Arch,
    threads: Threads,
    op: &MapBatch,
    operands: &[Operand],
) -> Box<dyn Kernel> {
    Box::new(batch::BatchKernel::new(arch, threads, op, operands))
}

pub(crate) fn declines_rows(op: &Rows) -> Option<String> {
    let has_column_sums = (0..op.map.results.len()).any(|output| op.output_level(output) == Level::Column);
    (has_column_sums && op.row_len() > MAX_COLUMNS)
        .then(|| format!("it sums columns only in rows of up to {MAX_COLUMNS} elements"))
}

/// Each input that is an output, with that output.
fn aliases(operands: &[Operand]) -> Vec<(usize, usize)> {
    let alias = |(input, operand): (usize, &Operand)| Some((input, operand.aliases?.into()));
    operands.iter().enumerate().filter_map(alias).collect()
}
