//! Reductions.
//!
//! - `reduce_rows` folds contiguous runs. A group of 1 to 256 threads shares a result, and takes several
//!   results when the runs are short. Runs that start or end inside a 16-byte vector still load whole
//!   vectors, and mask the surplus.
//! - `reduce_columns` serves when kept elements lie inside the reduced axes. A team of threads spreads across a
//!   strip of columns and down its rows, so a thin matrix is read as one contiguous stream.
//!
//! When there are too few results to fill the card, each is split into parts, which a second launch folds.
//! The order of folding depends only on the task, so every run gives the same bits.

use bytemuck::{Pod, Zeroable};
use wootz_core::DType;
use wootz_core::task::{self, Reduce};

use crate::headers::{Divisor, WideDivisor, c_combine, c_type, vector_width};
use crate::runtime::{Builder, Card, Grid, Kernel, Ptr, params};

const THREADS: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Walk {
    extent: [WideDivisor; 3],
    stride: [u64; 3],
}

impl From<&task::Walk> for Walk {
    fn from(walk: &task::Walk) -> Self {
        let mut axes = Self::zeroed();
        for (i, axis) in walk.0.iter().rev().enumerate() {
            axes.extent[i] = WideDivisor::new(axis.extent);
            axes.stride[i] = axis.stride as u64;
        }
        axes
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    kept: Walk,
    folded: Walk,
    kept_count: WideDivisor,
    run: WideDivisor,
    parts: WideDivisor,
    steps: u64,
    len: u64,
    inner: u64,
    init: u64,
    has_init: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Teams {
    strips: WideDivisor,
    across: Divisor,
    down: Divisor,
    teams: u32,
    padding: u32,
}

pub(crate) fn plan(op: &Reduce, b: &mut Builder<'_>) {
    Pass { op, result: op.dtype, dst: b.output(), src: b.input(0) }.plan(b);
}

/// One launch of a reduction, with those that finish it if it is split.
struct Pass<'a> {
    /// Its `dtype` is that of `src`, and its `init` is a `result`.
    op: &'a Reduce,
    result: DType,
    dst: Ptr,
    src: Ptr,
}

/// How many loads of `bytes` each thread keeps in flight.
fn loads_in_flight(bytes: usize) -> usize {
    if bytes == 16 { 4 } else { 8 }
}

/// How many threads keep the card busy to the end.
fn enough_threads(card: &Card) -> usize {
    card.multiprocessors * 4096
}

/// Into how many parts to split the work of `threads` that would each go round their loop `rounds` times.
fn parts_for(card: &Card, threads: usize, rounds: usize) -> usize {
    // A second launch takes as long as several rounds.
    if rounds <= 8 {
        return 1;
    }
    let rounds_each = rounds.div_ceil(enough_threads(card).div_ceil(threads)).max(4);
    rounds.div_ceil(rounds_each)
}

/// The type of `Acc<T>`.
fn accumulator(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        DType::I8 | DType::I16 => DType::I32,
        DType::U8 | DType::U16 => DType::U32,
        wide => wide,
    }
}

impl Pass<'_> {
    fn plan(&self, b: &mut Builder<'_>) {
        if self.op.inner == 1 { self.by_rows(b) } else { self.by_columns(b) }
    }

    fn by_rows(&self, b: &mut Builder<'_>) {
        let (op, size) = (self.op, self.op.dtype.size());
        let exact = vector_width(size, self.src.align(), op.len);
        let ragged = exact * size < 8 && op.len * size >= 32;
        let width = if ragged { 16 / size } else { exact };
        let run = if ragged { (op.len + width - 1).div_ceil(width) } else { op.len / width };
        let (steps, loads) = (run * op.folded.count(), loads_in_flight(width * size));

        // Two lanes read a whole 32-byte sector. Short runs lie next to those of other rows, not to each
        // other, so a group stays within one.
        let fewest = if width * size == 16 { run.min(2) } else { 1 };
        let most = if op.len * size < 256 { run } else { THREADS };
        let group = steps.div_ceil(loads).clamp(fewest, most).next_power_of_two();
        let depth = steps.div_ceil(group).min(loads);
        let rows = loads / depth;
        let results = op.kept.count();
        let parts = parts_for(b.card(), results * group, steps.div_ceil(group * depth));

        let kernel = self
            .kernel("reduce_rows", width, depth, parts)
            .define("GROUP", group)
            .define("ROWS", rows)
            .define("RAGGED", ragged);
        let grid = Grid::new((results * parts).div_ceil(THREADS / group * rows), THREADS);
        let out = self.destination(parts, b);
        b.launch(kernel, grid, params![out, self.src, self.shape(run, parts)]);
        self.finish(out, parts, b);
    }

    fn by_columns(&self, b: &mut Builder<'_>) {
        let (op, size) = (self.op, self.op.dtype.size());
        let (exact, full) = (vector_width(size, self.src.align(), op.inner), 16 / size);
        let aligned = exact * size >= 8 || op.inner < 16;
        let width = if aligned { exact } else { full };
        let (vectors, steps) = (op.inner.div_ceil(width), op.len * op.folded.count());
        let (slabs, loads) = (op.kept.count(), loads_in_flight(width * size));

        let widest = 32;
        let across = vectors.div_ceil(vectors.div_ceil(widest));
        let strips = vectors.div_ceil(across);
        // Enough rows at once for a warp to read contiguous memory, and for the card to be full.
        let wanted = (widest / across).max(enough_threads(b.card()).div_ceil(slabs * vectors));
        let down = wanted.min(THREADS / across).min(steps.div_ceil(loads));
        let depth = steps.div_ceil(down).min(loads);
        let parts = parts_for(b.card(), slabs * vectors * down, steps.div_ceil(down * depth));
        let teams = THREADS / (across * down);

        let out = self.destination(parts, b);
        let out_vector = (width * self.written_type(parts).size()).min(16);
        let kernel = self
            .kernel("reduce_columns", width, depth, parts)
            .define("ALIGNED", aligned)
            .define("ALIGNED_OUT", aligned && out.align() >= out_vector);
        let grid = Grid::new((slabs * parts * strips).div_ceil(teams), teams * across * down);
        let teams = Teams {
            strips: WideDivisor::new(strips),
            across: Divisor::new(across),
            down: Divisor::new(down),
            teams: teams as u32,
            padding: 0,
        };
        b.launch(kernel, grid, params![out, self.src, self.shape(op.len, parts), teams]);
        self.finish(out, parts, b);
    }

    fn written_type(&self, parts: usize) -> DType {
        if parts == 1 { self.result } else { accumulator(self.op.dtype) }
    }

    fn destination(&self, parts: usize, b: &mut Builder<'_>) -> Ptr {
        let count = self.op.kept.count() * parts * self.op.inner;
        if parts == 1 { self.dst } else { b.scratch(count * self.written_type(parts).size()) }
    }

    fn kernel(&self, entry: &'static str, width: usize, depth: usize, parts: usize) -> Kernel {
        Kernel::new(include_str!("reduce.cu"), entry)
            .define("IN", c_type(self.op.dtype))
            .define("OUT", c_type(self.written_type(parts)))
            .define("OP", c_combine(self.op.combine))
            .define("THREADS", THREADS)
            .define("WIDTH", width)
            .define("DEPTH", depth)
            .define("KEPT", self.op.kept.0.len())
            .define("FOLDED", self.op.folded.0.len())
    }

    fn shape(&self, run: usize, parts: usize) -> Shape {
        let op = self.op;
        let init = op.init.filter(|_| parts == 1);
        Shape {
            kept: (&op.kept).into(),
            folded: (&op.folded).into(),
            kept_count: WideDivisor::new(op.kept.count()),
            run: WideDivisor::new(run),
            parts: WideDivisor::new(parts),
            steps: (run * op.folded.count()) as u64,
            len: op.len as u64,
            inner: op.inner as u64,
            init: init.unwrap_or(0),
            has_init: init.is_some().into(),
        }
    }

    /// Folds the parts of each result, if there are several.
    fn finish(&self, partials: Ptr, parts: usize, b: &mut Builder<'_>) {
        if parts > 1 {
            let kept = task::Axis { extent: self.op.kept.count(), stride: parts * self.op.inner };
            let op = Reduce {
                dtype: self.written_type(parts),
                kept: task::Walk([kept].into_iter().collect()),
                folded: task::Walk::default(),
                len: parts,
                ..*self.op
            };
            Pass { op: &op, src: partials, ..*self }.plan(b);
        }
    }
}
