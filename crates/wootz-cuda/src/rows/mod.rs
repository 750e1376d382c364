//! Row programs: elementwise work, folds along the rows, and more work on what they give, in one generated kernel.
//!
//! The kernel makes a pass over a row for each stage of folds. Between passes the row waits, by its length, in the
//! registers of part of a warp or of a block, or in the shared memory of a block or a cluster; only a row that fits
//! nowhere is read again. Threads follow the largest operand's memory, so rows may lie side by side, as columns do.
//!
//! Rows that are too few to fill the card are cut into parts. The program then becomes a series of reductions, each
//! with a second launch that merges the parts. Column sums are merged likewise, from blocks that each take many
//! rows. Nothing is atomic, and the order of every sum depends only on the task and the card.

mod job;
mod layout;
mod policy;
mod rounding;
mod schedule;
mod source;
mod speculation;
#[cfg(test)]
mod tests;
mod vectors;

use wootz_backend::task::map::{Instruction, Map, Opcode, Strided, Strides, Value};
use wootz_backend::task::{Level, Rows};
use wootz_backend::{Combine, MAX_RANK};

use self::job::{Job, Output};
use self::layout::ThreadLayout;
use self::schedule::Storage;
use crate::headers::Divisor;
use crate::program;
use crate::program::access::Indices;
use crate::runtime::{Builder, Grid, Kernel};

fn job(rows: &Rows, b: &Builder<'_>) -> Job {
    Job::new(Rows { map: program::rounding_once(rows.map.clone()), ..*rows }, program::pointers(&rows.map, b))
}

pub(crate) fn declines(rows: &Rows, b: &Builder<'_>) -> Option<String> {
    let has_columns = (0..rows.map.results.len()).any(|output| rows.output_level(output) == Level::Column);
    (has_columns && (rows.along == MAX_RANK || ThreadLayout::new(&job(rows, b), b.card()).is_none()))
        .then(|| "it adds up columns only beside contiguous rows that fit in a block's registers".into())
}

pub(crate) fn plan(rows: &Rows, b: &mut Builder<'_>) {
    plan_job(&job(rows, b), b);
}

fn plan_job(job: &Job, b: &mut Builder<'_>) {
    let layout = ThreadLayout::new(job, b.card()).expect("it was not declined");
    if layout.is_persistent {
        with_column_sums(job, &layout, b);
    } else if layout.parts == layout.cluster {
        launch(job, &layout, 0, b);
    } else if layout.schedule.passes.len() <= 1 {
        in_parts(job, &layout, b);
    } else {
        let stages = job.rows.stages();
        let totals = fold_arrays(job, job.folds().filter(|&fold| stages[fold] == 1), 1, 1, b);
        plan_job(&job.writing(&totals).pruned(|_| false), b);
        plan_job(&job.after(&totals), b);
    }
}

/// The strides of a packed array of `shape`, times `step`.
fn packed(shape: &[usize], step: usize) -> impl Iterator<Item = usize> {
    (0..shape.len()).map(move |axis| step * shape[axis + 1..].iter().product::<usize>())
}

/// Scratch arrays for `folds`, with room for `parts` results of each row, and `step` between rows.
fn fold_arrays(
    job: &Job,
    folds: impl Iterator<Item = usize>,
    parts: usize,
    step: usize,
    b: &mut Builder<'_>,
) -> Vec<Output> {
    let kept = &job.rows.map.shape[..job.rows.kept()];
    let strides: Strides = packed(kept, step).chain(std::iter::repeat_n(0, job.rows.along)).collect();
    let array = |fold: usize| {
        let dtype = job.rows.map.code[fold].kind.dtype();
        let pointer = b.scratch(job.rows.count() * parts * dtype.size());
        Output { array: Strided { dtype, strides: strides.clone() }, pointer, value: fold as Value }
    };
    folds.map(array).collect()
}

/// Plans a program of one pass, whose rows are cut into parts that know nothing of each other.
fn in_parts(job: &Job, layout: &ThreadLayout, b: &mut Builder<'_>) {
    let (step, part_stride) = if layout.vectors.across { (1, job.rows.count()) } else { (layout.parts, 1) };
    let partials = fold_arrays(job, job.folds(), layout.parts, step, b);
    let first = job.writing(&[job.outputs(Level::Element), partials.clone()].concat());
    let first = first.pruned(|level| level == Level::Element);
    launch(&first, &layout.for_part_of(&first), part_stride, b);
    let rest = job.merging(&partials, layout.parts, part_stride);
    if !rest.rows.map.code.is_empty() {
        plan_job(&rest, b);
    }
}

/// Plans a program whose blocks each add up the columns of their own rows, and then the sum over the blocks.
fn with_column_sums(job: &Job, layout: &ThreadLayout, b: &mut Builder<'_>) {
    let (map, kept, len) = (&job.rows.map, job.rows.kept(), job.rows.row_len());
    let shape = map.shape[kept..].iter().copied().chain([layout.blocks]).collect();
    let (mut first, mut code, mut outputs, mut inputs) = (job.clone(), Vec::new(), Vec::new(), Vec::new());
    for output in (0..map.results.len()).filter(|&output| job.level(output) == Level::Column) {
        let kind = map.code[usize::from(map.results[output])].kind;
        let partials = b.scratch(layout.blocks * len * kind.dtype().size());
        (first.pointers[output], first.rows.map.operands[output].dtype) = (partials, kind.dtype());

        let opcodes = [Opcode::Load(inputs.len()), Opcode::Fold(Combine::Sum, code.len() as Value)];
        code.extend(opcodes.map(|opcode| Instruction { kind, opcode }));
        let Strided { dtype, strides } = &map.operands[output];
        let strides = strides[kept..].iter().copied().chain([0]).collect();
        outputs.push((Strided { dtype: *dtype, strides }, job.pointers[output]));
        let strides = packed(&map.shape[kept..], 1).chain([len]).collect();
        inputs.push((Strided { dtype: kind.dtype(), strides }, partials));
    }
    launch(&first, layout, 0, b);

    let results = (1..code.len() as Value).step_by(2).collect();
    let (operands, pointers) = outputs.into_iter().chain(inputs).unzip();
    let map = Map { shape, operands, ramps: Vec::new(), scalars: 0, code, results };
    plan_job(&Job::new(Rows { map, along: 1 }, pointers), b);
}

/// If the parts of a row are not a cluster, they write the row's outputs `part_stride` apart.
fn launch(job: &Job, layout: &ThreadLayout, part_stride: usize, b: &mut Builder<'_>) {
    let (map, vectors, indices) = (&job.rows.map, layout.vectors, Indices::new(&job.rows.map));
    let edges = if vectors.ragged { (2 * (vectors.width - 1)).div_ceil(layout.group) } else { 0 };
    let leader = job.leader().filter(|_| vectors.ragged);
    let kernel = indices
        .define(Kernel::new(source::kernel(job, layout), "rows"))
        .define("ALONG", job.rows.along)
        .define("WIDTH", vectors.width)
        .define("ACROSS", vectors.across)
        .define("LEADER", leader.unwrap_or(0))
        .define("LEADER_SIZE", leader.map_or(1, |leader| map.operands[leader].dtype.size()))
        .define("EDGES", edges)
        .define("SIDE", layout.side)
        .define("GROUP", layout.group)
        .define("TEAMS", layout.teams)
        .define("ITEMS", layout.items)
        .define("CERTAIN", layout.certain_items(job))
        .define("LOOPS", layout.schedule.storage != Storage::Registers)
        .define("PARTS", layout.parts > 1)
        .define("CLUSTER", layout.cluster)
        .define("FOLDS", job.folds().count())
        .define("FOLD_BYTES", layout.fold_bytes())
        .define("PERSISTENT", u8::from(layout.is_persistent));
    let counts =
        [job.rows.count() / vectors.rows(), job.rows.row_len(), layout.share, layout.steps(), part_stride];
    let params = vec![
        if job.pointers.is_empty() { 0u64.into() } else { program::addresses(job.pointers.clone()) },
        counts.map(|count| count as u64).into(),
        Divisor::new(layout.parts).into(),
        indices.extents(&[(vectors.axis, vectors.width)]),
        indices.strides(),
        program::scalars(map),
        program::status(map, b),
    ];
    let grid =
        Grid::new(layout.blocks, layout.threads()).shared(layout.shared_bytes(job)).cluster(layout.cluster);
    b.launch(kernel, grid, params);
}
