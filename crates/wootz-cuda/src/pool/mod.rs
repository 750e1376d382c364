//! Max and mean pooling, and their gradients.
//!
//! Small windows run on the shared-memory tiles of [`crate::stencil`] (`tiled.cu`), in one launch that reads
//! each operand once; those that lie side by side in aligned rows need no tiles (`apart.cu`). Large ones, global
//! pooling above all, take `general.cu`, where several threads share a window. In every gradient a pixel gathers
//! from the windows that cover it, so there are no atomics.

use wootz_backend::task::{Pool, PoolKind, Slide};

use crate::headers::{Divisor, c_type, c_unsigned, vector_width};
use crate::runtime::{Builder, Grid, Kernel, Ptr, params};
use crate::stencil::{Direction, Planes, Stencil, Window};

/// Taps that each of the threads sharing a large window should have. A guess.
const TAPS_PER_THREAD: usize = 16;
/// Vectors that each of the threads sharing a whole plane should have. A guess, which reaches 90% of an
/// H200's copy bandwidth on 56 × 56 planes of f32.
const VECTORS_PER_THREAD: usize = 8;
const THREADS: usize = 256;

pub(crate) fn plan(op: &Pool, b: &mut Builder) {
    if global(op, b).or_else(|| apart(op, b)).or_else(|| tiled(op, b)).is_some() {
        return;
    }
    let (out, first) = (b.output(0), b.input(0));
    if !op.grad {
        return fold_windows(op, b, out, first);
    }
    let mut winners = first;
    if op.kind == PoolKind::Max {
        winners = b.scratch(op.planes * op.rows.output * op.columns.output * tap_size(op));
        let x = b.input(1);
        fold_windows(op, b, winners, x);
    }
    let vec = vector_width(op.dtype.size(), out.align(), op.columns.input).min(4);
    let kernel = general(op, "pool_grad_general")
        .define("THREADS", THREADS)
        .define("VEC", vec)
        .define("DILATED", u8::from(op.rows.dilation > 1 || op.columns.dilation > 1));
    let count = op.planes * op.rows.input * op.columns.input;
    let (pixels, window) = (Planes::new(op.rows.input, op.columns.input), Window::new(op.rows, op.columns));
    let grid = Grid::new(count.div_ceil(THREADS * vec), THREADS);
    b.launch(kernel, grid, params![out, first, winners, count as u64, pixels, window]);
}

fn kernel(op: &Pool, source: &'static str, entry: &'static str) -> Kernel {
    Kernel::new(source, entry).define("T", c_type(op.dtype)).define("KIND", format!("{:?}", op.kind))
}

/// Plans the operation straight from memory, or does nothing unless small windows exactly cover aligned rows.
/// On an H200, tiles took 8% to 80% longer over eight shapes of 2 × 2 windows, from 28 × 28 to 224 × 224.
fn apart(op: &Pool, b: &mut Builder) -> Option<()> {
    let (Pool { planes, rows, columns, .. }, vec) = (*op, 16 / op.dtype.size());
    let covers = |slide: Slide| {
        let is_plain = slide.stride == slide.kernel && slide.dilation == 1 && slide.before == 0;
        is_plain && slide.kernel <= 4 && slide.output * slide.kernel == slide.input
    };
    let (out, first, count) = (b.output(0), b.input(0), planes * rows.output * columns.input / vec);
    let x = b.input(usize::from(op.grad && op.kind == PoolKind::Max));
    let is_aligned = vec.is_multiple_of(columns.kernel)
        && columns.input.is_multiple_of(vec)
        && [out, first, x].iter().all(|start| start.align() == 16);
    if !covers(rows) || !covers(columns) || !is_aligned || count >= 1 << 31 {
        return None;
    }
    let kernel = kernel(op, include_str!("apart.cu"), "pool_apart")
        .define("GRAD", op.grad)
        .define("HEIGHT", rows.kernel)
        .define("WIDTH", columns.kernel)
        .define("THREADS", THREADS);
    let params = params![out, x, first, count as u32, Divisor::new(columns.input / vec)];
    b.launch(kernel, Grid::new(count.div_ceil(THREADS), THREADS), params);
    Some(())
}

/// Plans the operation on tiles, or does nothing if its window does not suit them.
fn tiled(op: &Pool, b: &mut Builder) -> Option<()> {
    let way = if op.grad { Direction::Backward } else { Direction::Forward };
    let size = op.dtype.size();
    let stencil = Stencil::new(way, [op.rows, op.columns], op.planes, size, b.card())?;
    let kernel = |entry| stencil.specialise(kernel(op, include_str!("tiled.cu"), entry));
    let limit = b.card().shared_bytes;
    let grid = |shared| {
        (shared + 1024 <= limit).then(|| Grid::new(stencil.blocks(), stencil.threads()).shared(shared))
    };
    let (out, first, tiling) = (b.output(0), b.input(0), stencil.tiling(b.card()));

    if op.grad && op.kind == PoolKind::Max {
        let windows = stencil.sources(Direction::Backward, stencil.results);
        let (mut dx_end, mut x_end) = (0, 0);
        let dx = stencil.place(stencil.results, size, &mut dx_end);
        let x = stencil.place(stencil.sources(Direction::Forward, windows), size, &mut x_end);
        let mut end = dx_end.max(x_end);
        let (dy, winners) = (stencil.place(windows, size, &mut end), stencil.place(windows, 1, &mut end));
        let (second, patches) = (b.input(1), stencil.patches(Direction::Forward, windows));
        let params = params![out, first, second, tiling, dx, dy, x, winners, patches];
        b.launch(kernel("maxpool_grad_tiled"), grid(end)?, params);
    } else {
        let (results, sources, shared) = stencil.images(size);
        let entry = if op.grad { "meanpool_grad_tiled" } else { "pool_tiled" };
        b.launch(kernel(entry), grid(shared)?, params![out, first, tiling, results, sources]);
    }
    Some(())
}

/// Plans the operation on whole planes, or does nothing if its window is any other or they are tiny.
fn global(op: &Pool, b: &mut Builder) -> Option<()> {
    let covers =
        |slide: Slide| slide.kernel == slide.input && slide.dilation == 1 && slide.before + slide.after == 0;
    let len = op.rows.input * op.columns.input;
    if !covers(op.rows) || !covers(op.columns) || !(64..1 << 31).contains(&len) {
        return None;
    }
    let group = (len * op.dtype.size()).div_ceil(16 * VECTORS_PER_THREAD).next_power_of_two().clamp(16, 1024);
    let threads = group.max(THREADS);
    let x = b.input(usize::from(op.grad && op.kind == PoolKind::Max));
    let kernel = kernel(op, include_str!("global.cu"), "pool_global")
        .define("GRAD", u8::from(op.grad))
        .define("ALIGNED", x.align() == 16)
        .define("GROUP", group)
        .define("THREADS", threads);
    let params = params![b.output(0), x, b.input(0), op.planes as u64, len as u32];
    b.launch(kernel, Grid::new((op.planes * group).div_ceil(threads), threads), params);
    Some(())
}

/// Bytes that can number a window's taps.
fn tap_size(op: &Pool) -> usize {
    if op.taps() < 1 << 32 { 4 } else { 8 }
}

fn general(op: &Pool, entry: &'static str) -> Kernel {
    kernel(op, include_str!("general.cu"), entry).define("Tap", c_unsigned(tap_size(op)))
}

/// Writes each window's result, or for a gradient its winning tap.
fn fold_windows(op: &Pool, b: &mut Builder, out: Ptr, x: Ptr) {
    let count = op.planes * op.rows.output * op.columns.output;
    let [height, width] = [op.rows, op.columns].map(|slide| slide.kernel.min(slide.input));
    let most = if count >= 64 * b.card().multiprocessors { 32 } else { 1024 };
    let group = (height * width).div_ceil(TAPS_PER_THREAD).next_power_of_two().max(8).min(most);
    let group = if height * width < 64 { 1 } else { group };
    let across = group.min(1 << width.ilog2());
    let threads = group.max(THREADS);
    let kernel = general(op, "pool_general")
        .define("THREADS", threads)
        .define("DOWN", group / across)
        .define("ACROSS", across)
        .define("WINNERS", u8::from(op.grad));
    let (windows, window) =
        (Planes::new(op.rows.output, op.columns.output), Window::new(op.rows, op.columns));
    b.launch(
        kernel,
        Grid::new((count * group).div_ceil(threads), threads),
        params![out, x, count as u64, windows, window],
    );
}

#[cfg(test)]
mod tests {
    use wootz_backend::DType::{BF16, F16, F32, F64};
    use wootz_backend::task::PoolKind::{Max, Mean, MeanInside};
    use wootz_backend::task::{Op, Pool};

    use crate::runtime::offline::{H100, T4, compile};
    use crate::stencil::samples::slide;

    #[test]
    fn every_kernel_compiles() {
        let (small, large) = (slide(113, 3, 2, 1, [1, 1]), slide(100, 20, 9, 2, [3, 0]));
        let cases: [(_, _, _, _, _, &[_]); _] = [
            (&H100, F32, Max, false, small, &["pool_tiled"]),
            (&T4, BF16, MeanInside, false, small, &["pool_tiled"]),
            (&T4, F16, Mean, false, slide(112, 2, 2, 1, [0, 0]), &["pool_apart"]),
            (&H100, F64, Max, false, slide(6, 2, 2, 1, [0, 0]), &["pool_apart"]),
            (&H100, BF16, Max, true, slide(16, 2, 2, 1, [0, 0]), &["pool_apart"]),
            (&H100, F16, Max, true, small, &["maxpool_grad_tiled"]),
            (&T4, F64, MeanInside, true, small, &["meanpool_grad_tiled"]),
            (&H100, F16, Mean, false, slide(56, 56, 56, 1, [0, 0]), &["pool_global"]),
            (&T4, F32, Max, true, slide(57, 57, 57, 1, [0, 0]), &["pool_global"]),
            (&H100, F32, Max, true, slide(5000, 3, 2, 1, [1, 1]), &["maxpool_grad_tiled"]),
            (&T4, F64, Max, true, large, &["pool_general", "pool_grad_general"]),
            (&H100, F32, MeanInside, true, large, &["pool_grad_general"]),
        ];
        for (card, dtype, kind, grad, slide, kernels) in cases {
            let op = Pool { dtype, kind, grad, planes: 300, rows: slide, columns: slide };
            assert_eq!(compile(card, &Op::Pool(op), 16).kernels, kernels, "{op:?}");
        }
    }
}
