//! Built-in arguments, in terms of the IR's few inputs.

use super::builder::Builder;
use crate::ir::{Input, LANES, Op, Reg, Ty};

/// The components of a built-in of this kind, or `None` if it is not one that kernels have here.
pub(super) fn lower(b: &mut Builder, kind: &str, types: &[Ty]) -> Option<Vec<Reg>> {
    if types.len() > 3 || !types.iter().all(|ty| matches!(ty, Ty::Int(_))) {
        return None;
    }
    let kind = kind.strip_prefix("air.")?;
    let part = |(axis, &ty)| component(b, kind, axis).map(|value| b.cast(value, ty));
    types.iter().enumerate().map(part).collect()
}

fn component(b: &mut Builder, kind: &str, axis: usize) -> Option<Reg> {
    let thread = b.input(Input::Thread);
    Some(match kind {
        "thread_position_in_grid" => {
            let [group, size, position] = [Input::GroupPosition, Input::UnclippedGroupSize, Input::Position]
                .map(|input| b.input(input(axis)));
            let start = b.op(Op::MUL, &[group, size]);
            b.op(Op::ADD, &[start, position])
        }
        "threadgroups_per_grid" => {
            let (grid, size) = (b.input(Input::GridSize(axis)), b.input(Input::UnclippedGroupSize(axis)));
            divide_up(b, grid, size)
        }
        "threads_per_grid" => b.input(Input::GridSize(axis)),
        "threadgroup_position_in_grid" => b.input(Input::GroupPosition(axis)),
        "thread_position_in_threadgroup" => b.input(Input::Position(axis)),
        "threads_per_threadgroup" => b.input(Input::GroupSize(axis)),
        "dispatch_threads_per_threadgroup" => b.input(Input::UnclippedGroupSize(axis)),
        "thread_index_in_threadgroup" => thread,
        "threads_per_simdgroup" | "thread_execution_width" => b.constant(Ty::U32, LANES as u64),
        "thread_index_in_simdgroup" => lane(b),
        "thread_index_in_quadgroup" => b.op_with(Op::AND, thread, 3),
        "simdgroup_index_in_threadgroup" => b.input(Input::Simdgroup),
        "quadgroup_index_in_threadgroup" => b.op_with(Op::SHR, thread, 2),
        "simdgroups_per_threadgroup" => subgroups(b, Input::GroupSize, LANES),
        "quadgroups_per_threadgroup" => subgroups(b, Input::GroupSize, 4),
        "dispatch_simdgroups_per_threadgroup" => subgroups(b, Input::UnclippedGroupSize, LANES),
        "dispatch_quadgroups_per_threadgroup" => subgroups(b, Input::UnclippedGroupSize, 4),
        _ => return None,
    })
}

/// The thread's index in its simdgroup.
pub(super) fn lane(b: &mut Builder) -> Reg {
    let thread = b.input(Input::Thread);
    b.op_with(Op::AND, thread, LANES as u64 - 1)
}

fn subgroups(b: &mut Builder, size: fn(usize) -> Input, width: usize) -> Reg {
    let [x, y, z] = [0, 1, 2].map(|axis| b.input(size(axis)));
    let plane = b.op(Op::MUL, &[x, y]);
    let (threads, width) = (b.op(Op::MUL, &[plane, z]), b.constant(Ty::U32, width as u64));
    divide_up(b, threads, width)
}

/// For a positive `count`, so that nothing overflows.
fn divide_up(b: &mut Builder, count: Reg, size: Reg) -> Reg {
    let last = b.op_with(Op::SUB, count, 1);
    let before_last = b.op(Op::DIV, &[last, size]);
    b.op_with(Op::ADD, before_last, 1)
}
