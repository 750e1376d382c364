//! Pooling and its gradients.
//!
//! A thread takes a block of small windows, in a [patch](crate::patch); a larger window gets a team. The gradients
//! gather: each element of dx visits the windows that cover it, in a fixed order, so no atomics are needed. For the
//! maximum, a first dispatch notes which element won each window.

use wootz_backend::DType;
use wootz_backend::task::{Pool, PoolKind, Slide};

use crate::patch::{Patch, ROWS, Windows, gcd};
use crate::recipe::{
    Access, Builder, Kernel, MAX_STEPS, MAX_THREADS, Ptr, chunk_width, team_for, value_type, work_of,
};

/// Windows with more taps than this get a team.
const MAX_ALONE: usize = 36;
/// A thread sums more terms than this in blocks, which keeps rounding errors small.
const BLOCK: usize = 256;
/// About how many multiply-adds a tap is worth.
const WORK_PER_TAP: usize = 16;

pub(crate) fn plan(op: &Pool, b: &mut Builder) -> Result<(), String> {
    let (output, first) = (b.output(), b.input(0));
    if !op.grad {
        return pool(op, (output, op.dtype), first, b);
    }
    let (mut kernel, jobs) = if is_small(op) { small_gradient(op, output) } else { gradient(op, output)? };
    if op.kind == PoolKind::Max {
        let winners = b.scratch(DType::U32, op.planes * op.rows.output * op.columns.output);
        pool(op, (winners, DType::U32), b.input(1), b)?;
        kernel = kernel.input("winners", winners, DType::U32, 1);
    }
    b.dispatch(declare(kernel, op, jobs).input("dy", first, op.dtype, 1), jobs.div_ceil(MAX_THREADS));
    Ok(())
}

fn windows(op: &Pool) -> [Windows; 2] {
    [&op.rows, &op.columns].map(|slide| Windows {
        origin: -(slide.before as isize),
        stride: slide.stride,
        span: slide.span(),
    })
}

fn is_small(op: &Pool) -> bool {
    windows(op).into_iter().all(Windows::are_small)
}

/// Goes through each window of `x`, for its result or, in a gradient, its winner.
fn pool(op: &Pool, (y, dtype): (Ptr, DType), x: Ptr, b: &mut Builder) -> Result<(), String> {
    let (taps, [height, width]) = (op.taps(), [op.rows.output, op.columns.output]);
    if taps > MAX_STEPS * MAX_THREADS {
        return Err(format!("wgpu devices take at most {} taps in a window", MAX_STEPS * MAX_THREADS));
    }
    let (kernel, jobs, team) = if is_small(op) {
        let patch = Patch::new(windows(op), chunk_width(op.dtype, &[x], &[op.columns.input]));
        let kernel = patch.declare(Kernel::new("pool_small", include_str!("small.wgsl")));
        let kernel =
            declare_block(kernel, (y, dtype), patch.columns, width).input("x", x, op.dtype, patch.width);
        (kernel, op.planes * height.div_ceil(patch.rows) * width.div_ceil(patch.columns), 1)
    } else {
        let team = if taps <= MAX_ALONE { 1 } else { team_for(taps / 8) };
        let kernel =
            Kernel::new("pool", include_str!("windows.wgsl")).team(team).flag("BLOCKED", taps > BLOCK * team);
        (kernel.output("y", y, dtype, 1).input("x", x, op.dtype, 1), op.planes * height * width, team)
    };
    let kernel = declare(kernel, op, jobs)
        .with(include_str!("fold.wgsl"))
        .alias("Value", value_type(dtype))
        .flag("WINNERS", op.grad)
        .work(work_of(&[op.planes, height, width, taps, WORK_PER_TAP]));
    b.dispatch(kernel, jobs.div_ceil(MAX_THREADS / team));
    Ok(())
}

/// The kernel of a gradient, short of its inputs, and its threads.
fn gradient(op: &Pool, dx: Ptr) -> Result<(Kernel, usize), String> {
    let [(by_tap_y, visits_y), (by_tap_x, visits_x)] = [&op.rows, &op.columns].map(visits);
    if visits_y * visits_x > MAX_STEPS {
        return Err(format!("wgpu devices take at most {MAX_STEPS} windows over one element"));
    }
    let jobs = op.planes * op.rows.input * op.columns.input;
    let kernel = Kernel::new("pool_grad", include_str!("grad.wgsl"))
        .flag("BLOCKED", visits_y * visits_x > BLOCK)
        .work(work_of(&[jobs, visits_y, visits_x, WORK_PER_TAP]))
        .flag("BY_TAP_Y", by_tap_y)
        .flag("BY_TAP_X", by_tap_x)
        .number("VISITS_Y", visits_y)
        .number("VISITS_X", visits_x);
    Ok((kernel.output("y", dx, op.dtype, 1), jobs))
}

/// The same for small windows.
fn small_gradient(op: &Pool, dx: Ptr) -> (Kernel, usize) {
    let (y, x) = (&op.rows, &op.columns);
    let chunk = chunk_width(op.dtype, &[dx], &[x.input, 4]);
    let block = [ROWS.next_multiple_of(y.stride), chunk / gcd(chunk, x.stride) * x.stride];
    // A block has one window over it for each element of its patch of dy, of which the first starts `back` before it.
    let [(windows_y, back_y), (windows_x, back_x)] = [(y, block[0]), (x, block[1])].map(|(slide, len)| {
        let (before, stride) = (slide.before as isize, slide.stride as isize);
        let origin = -(slide.reach() as isize - before).div_euclid(stride);
        // Between windows that leave gaps, the first may start within the block.
        let origin = origin.min(before / stride);
        let back = (before - origin * stride) as usize;
        (Windows { origin, stride: 1, span: (back + len - 1) / slide.stride + 1 }, back)
    });
    let kernel = Patch { rows: 1, columns: 1, windows: [windows_y, windows_x], width: 1 }
        .declare(Kernel::new("pool_small_grad", include_str!("small_grad.wgsl")))
        .alias("Value", "f32")
        .number("BLOCK_ROWS", block[0])
        .param("first_y", windows_y.origin as usize)
        .param("first_x", windows_x.origin as usize)
        .number("BACK_Y", back_y)
        .number("BACK_X", back_x)
        .number("VISITS_Y", y.reach() / y.stride + 1)
        .number("VISITS_X", x.reach() / x.stride + 1);
    let jobs = op.planes * y.input.div_ceil(block[0]) * x.input.div_ceil(block[1]);
    (declare_block(kernel, (dx, op.dtype), block[1], x.input), jobs)
}

/// Declares `block.wgsl`, for blocks of so many `columns` in an output whose rows have `len` elements.
fn declare_block(kernel: Kernel, (y, dtype): (Ptr, DType), columns: usize, len: usize) -> Kernel {
    let is_whole = columns.is_power_of_two() && Access::best(columns, dtype, y, &[len]).is_chunked();
    kernel
        .with(include_str!("block.wgsl"))
        .number("BLOCK_COLUMNS", columns)
        .flag("WHOLE_ROWS", is_whole)
        .output("y", y, dtype, if is_whole { Access::OnlyChunks(columns) } else { Access::Elements(1) })
}

/// How an element finds the windows over it along one axis: whether by trying each tap rather than each window that
/// is near enough, and how many tries that takes.
fn visits(slide: &Slide) -> (bool, usize) {
    let near = (slide.reach() / slide.stride + 1).min(slide.output);
    (slide.kernel < near, slide.kernel.min(near))
}

fn declare(kernel: Kernel, op: &Pool, jobs: usize) -> Kernel {
    let (y, x) = (&op.rows, &op.columns);
    kernel
        .with(include_str!("slide.wgsl"))
        .flag("MAX", op.kind == PoolKind::Max)
        .flag("INSIDE", op.kind == PoolKind::MeanInside)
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
