//! Row programs: elementwise work, folds along the row, and more work on their results.
//!
//! A row belongs to a team, or to a column of threads if it is the rows that are neighbours in memory. One that fits
//! their registers is read once, and a longer one once for each pass. Where that would leave the GPU idle, or a thread
//! with a long serial sum, rows are cut into parts. Each pass is then a dispatch, and another folds its partial results
//! in a fixed order. None of these choices depends on an address, so neither does any sum.

mod code;
mod schedule;

use std::cmp::Reverse;

use wootz_backend::DType;
use wootz_backend::task::map::{Opcode, Strided, Strides};
use wootz_backend::task::{Level, Rows};

use self::code::{Phase, Writer};
use self::schedule::Schedule;
use crate::fold::ACCUMULATORS;
use crate::lines::{split, threads_across};
use crate::program::Program;
use crate::recipe::{BUSY_GROUPS, Builder, Kernel, MAX_THREADS, team_for, work_of};

/// The elements that a thread takes in one round, when there is a choice.
const ROUND: usize = 16;
/// The most values that a thread holds in registers from one pass to the next.
const MAX_HELD: usize = 64;
/// The most rounds in a row of several passes that is not cut into parts.
const MAX_ROUNDS: usize = 256;
/// A broadcast or a ramp has any size, so these are not bounded by the size of a binding.
const MAX_EXTENT: usize = 1 << 31;
const MAX_ELEMENTS: usize = 1 << 40;

pub(crate) fn plan(op: &Rows, b: &mut Builder) -> Result<(), String> {
    if op.map.code.iter().any(|instruction| matches!(instruction.opcode, Opcode::ColumnSum(_))) {
        return Err("wgpu devices sum columns in a kernel of their own".into());
    }
    if work_of(&op.map.shape) > MAX_ELEMENTS || op.count().max(op.row_len()) >= MAX_EXTENT {
        return Err(
            "wgpu devices take fewer than 2^31 rows, or elements in a row, and at most 2^40 in all".into()
        );
    }
    let (op, columns) = &in_memory_order(op, b);
    let (schedule, rows, len) = (Schedule::new(op), op.count(), op.map.shape[op.map.shape.len() - 1]);
    let width = if *columns { 1 } else { chunk_width(op, len) };
    let program = Program::new(&op.map, width, b)?;

    let steps = op.row_len() / len * len.div_ceil(width);
    // A long program has enough to do with fewer elements, and compiles sooner.
    let round = if op.map.code.len() > 64 || width == 1 { ROUND / 2 } else { ROUND };
    let usual = round / width;
    let abreast = match columns {
        true => MAX_THREADS / threads_across(rows, steps, 2 * usual),
        false => team_for(steps.div_ceil(usual)),
    };
    let needed = steps.div_ceil(abreast);
    let resident =
        needed <= usual || (schedule.passes > 1 && needed * width * schedule.held().max(1) <= MAX_HELD);
    let items = if resident { needed } else { usual };
    let (groups, rounds) = (rows.div_ceil(MAX_THREADS / abreast), needed.div_ceil(items));
    // With several passes, parts cost two dispatches for each, and the row no longer stays in the cache.
    let stays_whole =
        schedule.passes > 1 && rounds <= if groups < BUSY_GROUPS / 16 { 16 } else { MAX_ROUNDS };
    let (parts, span) = if stays_whole { (1, steps) } else { split(steps, abreast * items, groups) };

    let is_input = |output| {
        (op.map.results.len()..op.map.operands.len()).any(|input| b.operand(input) == b.operand(output))
    };
    let common = program
        .declare(Kernel::new("rows", include_str!("rows.wgsl")))
        .with(ACCUMULATORS)
        .with(program.locator("locate_row", 0..op.kept()))
        .with(program.locator("locate_line", op.kept()..op.map.shape.len() - 1))
        .flag("LINES", op.along > 1)
        .flag("IN_PLACE", schedule.outputs(Level::Row).any(is_input))
        .number("ITEMS", items)
        .param("rows", rows)
        .param("steps", steps)
        .param("span", span)
        .param("parts", parts);
    let kernel = |phase, columns: bool, abreast: usize| {
        let kernel = common.clone().with(Writer::new(&program, &schedule, columns).write(phase));
        kernel.flag("COLUMNS", columns).number("ABREAST", abreast).team(if columns { 1 } else { abreast })
    };
    if parts == 1 {
        b.dispatch(kernel(Phase::Whole { resident }, *columns, abreast).work(program.work()), groups);
        return Ok(());
    }

    let cells = b.scratch(DType::U64, schedule.folds().count().max(1) * rows * (parts + 1));
    let team = team_for(parts.div_ceil(4));
    for pass in 0..schedule.passes {
        let first = kernel(Phase::Parts(pass), *columns, abreast).work(program.work());
        b.dispatch(first.output("cells", cells, DType::U64, 1), groups * parts);
        if schedule.folds_of(pass).next().is_some() || schedule.outputs(Level::Row).next().is_some() {
            let second = kernel(Phase::Merge(pass), false, team).output("cells", cells, DType::U64, 1);
            b.dispatch(second, rows.div_ceil(MAX_THREADS / team));
        }
    }
    Ok(())
}

fn varies_in_row(op: &Rows, operand: &Strided) -> bool {
    operand.strides[op.kept()..].iter().any(|stride| *stride > 0)
}

/// The same program with both runs of axes in the order of the largest operand, and whether that has neighbouring rows
/// nearer to each other than a row's elements.
fn in_memory_order(op: &Rows, b: &Builder) -> (Rows, bool) {
    let varying = op.map.operands.iter().enumerate().filter(|(_, operand)| varies_in_row(op, operand));
    let Some((_, largest)) = varying.max_by_key(|(index, _)| b.operand(*index).bytes) else {
        return (op.clone(), false);
    };
    // An axis that it is broadcast along goes outside.
    let distance = |axis: usize| largest.strides[axis].wrapping_sub(1);
    let mut order: Vec<_> = (0..op.map.shape.len()).collect();
    order.sort_by_key(|&axis| (axis >= op.kept(), op.map.shape[axis] > 1, Reverse(distance(axis))));
    let columns = op.count() > 1 && distance(order[op.kept() - 1]) < distance(order[order.len() - 1]);

    let mut op = op.clone();
    let reorder = |list: &mut Strides| *list = order.iter().map(|&axis| list[axis]).collect();
    reorder(&mut op.map.shape);
    op.map.operands.iter_mut().map(|operand| &mut operand.strides).chain(&mut op.map.ramps).for_each(reorder);
    (op, columns)
}

/// The widest chunk that is aligned in every line of `len` elements, if the first one is.
fn chunk_width(op: &Rows, len: usize) -> usize {
    let varying = op.map.operands.iter().filter(|operand| varies_in_row(op, operand));
    let widest = Program::widest_chunk(varying.map(|operand| operand.dtype));
    if op.count() * op.row_len() == len && len >= widest {
        widest
    } else {
        1 << (widest | len).trailing_zeros()
    }
}
