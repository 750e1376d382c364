//! Pooling and its gradients.
//!
//! A thread pools a few windows, one below the other, so that the rows they share are loaded once; a large window gets
//! a team. The gradients gather: each element of dx visits the windows that cover it, in a fixed order, so no atomics
//! are needed. For the maximum, a first dispatch notes which element won each window.

use wootz_backend::DType;
use wootz_backend::task::{Pool, PoolKind, Slide};

use crate::recipe::{Builder, Kernel, MAX_STEPS, MAX_THREADS, team_for, work_of};

/// Results that a thread computes, one below the other.
const ROWS: usize = 4;
/// Windows with more taps than this get a team.
const SMALL_WINDOW: usize = 36;
/// A thread sums more terms than this in blocks, which keeps rounding errors small.
const BLOCK: usize = 256;
/// About how many multiply-adds a tap is worth.
const WORK_PER_TAP: usize = 16;

pub(crate) fn plan(op: &Pool, b: &mut Builder) -> Result<(), String> {
    let (output, first) = (b.output(), b.input(0));
    if !op.grad {
        let (kernel, groups) = windows(op)?;
        b.dispatch(kernel.output("y", output, op.dtype, 1).input("x", first, op.dtype, 1), groups);
        return Ok(());
    }

    let [(by_tap_y, visits_y), (by_tap_x, visits_x)] = [&op.rows, &op.columns].map(visits);
    if visits_y * visits_x > MAX_STEPS {
        return Err(format!("wgpu devices take at most {MAX_STEPS} windows over one element"));
    }
    let rows = if visits_y * visits_x <= SMALL_WINDOW { ROWS } else { 1 };
    let jobs = op.planes * op.rows.input.div_ceil(rows) * op.columns.input;
    let mut kernel = declare(Kernel::new("pool_grad", include_str!("grad.wgsl")), op, rows, jobs)
        .flag("BLOCKED", visits_y * visits_x > BLOCK)
        .work(work_of(&[jobs, rows, visits_y, visits_x, WORK_PER_TAP]))
        .flag("BY_TAP_Y", by_tap_y)
        .flag("BY_TAP_X", by_tap_x)
        .number("VISITS_Y", visits_y)
        .number("VISITS_X", visits_x)
        .output("dx", output, op.dtype, 1)
        .input("dy", first, op.dtype, 1);
    if op.kind == PoolKind::Max {
        let winners = b.scratch(DType::U32, op.planes * op.rows.output * op.columns.output);
        let (search, groups) = windows(op)?;
        b.dispatch(search.output("y", winners, DType::U32, 1).input("x", b.input(1), op.dtype, 1), groups);
        kernel = kernel.input("winners", winners, DType::U32, 1);
    }
    b.dispatch(kernel, jobs.div_ceil(MAX_THREADS));
    Ok(())
}

/// The kernel that goes through each window, short of its views, and its workgroups.
fn windows(op: &Pool) -> Result<(Kernel, usize), String> {
    let taps = op.taps();
    if taps > MAX_STEPS * MAX_THREADS {
        return Err(format!("wgpu devices take at most {} taps in a window", MAX_STEPS * MAX_THREADS));
    }
    let (team, rows) =
        if taps <= SMALL_WINDOW { (1, ROWS.min(op.rows.output)) } else { (team_for(taps / 8), 1) };
    let jobs = op.planes * op.rows.output.div_ceil(rows) * op.columns.output;
    let kernel = declare(Kernel::new("pool", include_str!("windows.wgsl")), op, rows, jobs)
        .team(team)
        .flag("WINNERS", op.grad)
        .flag("BLOCKED", taps > BLOCK * team)
        .work(work_of(&[jobs, rows, taps, WORK_PER_TAP]));
    Ok((kernel, jobs.div_ceil(MAX_THREADS / team)))
}

/// How an element finds the windows over it along one axis: whether by trying each tap rather than each window that
/// is near enough, and how many tries that takes.
fn visits(slide: &Slide) -> (bool, usize) {
    let near = (slide.reach() / slide.stride + 1).min(slide.output);
    (slide.kernel < near, slide.kernel.min(near))
}

fn declare(kernel: Kernel, op: &Pool, rows: usize, jobs: usize) -> Kernel {
    let (y, x) = (&op.rows, &op.columns);
    kernel
        .with(include_str!("slide.wgsl"))
        .flag("MAX", op.kind == PoolKind::Max)
        .flag("INSIDE", op.kind == PoolKind::MeanInside)
        .number("ROWS", rows)
        .number("BLOCK", BLOCK)
        .number("TAPS_Y", y.kernel)
        .number("TAPS_X", x.kernel)
        .number("STRIDE_Y", y.stride)
        .number("STRIDE_X", x.stride)
        .number("DILATION_Y", y.dilation)
        .number("DILATION_X", x.dilation)
        .param("height", y.input)
        .param("width", x.input)
        .param("windows_y", y.output)
        .param("windows_x", x.output)
        .param("before_y", y.before)
        .param("before_x", x.before)
        .param("jobs", jobs)
}
