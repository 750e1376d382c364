//! Reductions.
//!
//! - `reduce_rows` folds contiguous runs. A group of 1 to 256 threads shares a result, and takes several
//!   results when the runs are short. Runs that start or end inside a 16-byte vector still load whole
//!   vectors, and mask the surplus.
//! - `reduce_columns` serves when kept elements lie inside the reduced axes. A team of threads spreads across a
//!   strip of columns and down its rows, so a thin matrix is read as one contiguous stream.
//! - `reduce_slabs` folds many small, irregular matrices in shared memory, where alignment costs nothing.
//!
//! When there are too few results to fill the card, each is split into parts, which a second launch folds.
//! The order of folding depends only on the shape, and not even on where the input starts.

mod stored;

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::{self, Reduce};

pub(crate) use self::stored::{Stored, c_fold};
use crate::headers::{Divisor, WideDivisor, vector_width};
use crate::runtime::{Builder, Grid, Kernel, Param, Ptr, params};

const THREADS: usize = 256;
/// The most that a block of `reduce_slabs` holds in shared memory.
const STAGED_BYTES: usize = 24 << 10;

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
}

impl Shape {
    fn new(op: &Reduce, run: usize, parts: usize) -> Self {
        Self {
            kept: (&op.kept).into(),
            folded: (&op.folded).into(),
            kept_count: WideDivisor::new(op.kept.count()),
            run: WideDivisor::new(run),
            parts: WideDivisor::new(parts),
            steps: (run * op.folded.count()) as u64,
            len: op.len as u64,
            inner: op.inner as u64,
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Teams {
    strips: WideDivisor,
    across: Divisor,
    down: Divisor,
    teams: u32,
    left_over: u32,
}

pub(crate) fn plan(op: &Reduce, b: &mut Builder<'_>) {
    let element = Stored::Element(op.dtype);
    Pass { op, source: element, result: element, has_init: op.has_init, dst: b.output(0), src: b.input(0) }
        .plan(b);
}

/// The argument for a kernel's `Init`: the launch's scalar, if it is `present`.
pub(crate) fn init(present: bool) -> Param {
    let bits = if present { Param::Scalar { index: 0, size: 8 } } else { 0u64.into() };
    Param::Struct(vec![bits, u64::from(present).into()])
}

/// One launch of a reduction, with those that finish it if it is split.
struct Pass<'a> {
    /// The shape of `src`, with the task's own type.
    op: &'a Reduce,
    source: Stored,
    result: Stored,
    has_init: bool,
    dst: Ptr,
    src: Ptr,
}

/// How many loads of `bytes` each thread keeps in flight.
fn loads_in_flight(bytes: usize) -> usize {
    if bytes == 16 { 4 } else { 8 }
}

/// The blocks of `reduce_columns` that a multiprocessor holds.
const RESIDENT: usize = 4;

/// Into how many parts, `wanted` at most, to split a loop of `rounds`.
fn parts_for(wanted: usize, rounds: usize) -> usize {
    // A second launch takes as long as several rounds.
    if rounds <= 8 { 1 } else { rounds.div_ceil(rounds.div_ceil(wanted).max(4)) }
}

impl Pass<'_> {
    fn plan(&self, b: &mut Builder<'_>) {
        let op = self.op;
        let slab = op.len * op.inner;
        let small = slab * self.source.size() <= 2048;
        // The other kernels keep every lane busy on these.
        let regular =
            (op.inner == 1 && op.len.is_power_of_two()) || (op.inner * self.source.size()).is_multiple_of(16);
        let large = op.kept.count() * op.folded.count() * slab >= 1 << 20;
        match (&op.folded.0[..], &op.kept.0[..]) {
            ([], kept) if small && !regular && kept.iter().all(|axis| axis.stride == slab) => {
                self.by_slabs(b)
            }
            (&[folded], &[kept]) if small && large && folded.extent >= 64 && kept.stride == slab => {
                self.outer_axis_first(folded, b)
            }
            _ if op.inner == 1 => self.by_rows(b),
            _ => self.by_columns(b),
        }
    }

    /// Folds a long outer axis on its own, as columns, and then the much smaller array that remains.
    fn outer_axis_first(&self, folded: task::Axis, b: &mut Builder<'_>) {
        let (none, wide) = (task::Walk::default, self.partial());
        let partials = b.scratch(folded.stride * wide.size());
        let first =
            Reduce { kept: none(), folded: none(), len: folded.extent, inner: folded.stride, ..*self.op };
        Pass { op: &first, result: wide, has_init: false, dst: partials, ..*self }.plan(b);
        let rest = Reduce { folded: none(), ..self.op.clone() };
        Pass { op: &rest, source: wide, src: partials, ..*self }.plan(b);
    }

    fn by_slabs(&self, b: &mut Builder<'_>) {
        let (op, size) = (self.op, self.source.size());
        let slab_bytes = op.len * op.inner * size;
        let most = STAGED_BYTES / slab_bytes;
        // Lines that lie a multiple of 2^k words apart are free of bank conflicts with 2^k lanes on each.
        let fewest = if op.inner == 1 { (1 << slab_bytes.trailing_zeros()) / size.max(4) } else { 1 };
        let group = THREADS.div_ceil(most * op.inner).max(fewest).next_power_of_two().min(32);
        let per_round = (THREADS / group / op.inner).max(1);
        let slabs =
            (most / per_round).clamp(1, op.kept.count().div_ceil(per_round * b.card().multiprocessors));
        let slabs = (slabs * per_round).min(most);
        let kernel =
            self.kernel("reduce_slabs", 1, 1, 1).define("GROUP", group).define("ROWS", op.inner == 1);
        let grid = Grid::new(op.kept.count().div_ceil(slabs), THREADS).shared(slabs * slab_bytes + 32);
        let shape = Shape::new(op, op.len, 1);
        b.launch(
            kernel,
            grid,
            params![self.dst, self.src, shape, init(self.has_init), Divisor::new(op.inner), slabs as u32],
        );
    }

    fn by_rows(&self, b: &mut Builder<'_>) {
        let (op, size) = (self.op, self.source.size());
        let exact = vector_width(size, 16, op.len);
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
        let wanted = (b.card().multiprocessors * 8192).div_ceil(results * group);
        let parts = parts_for(wanted, steps.div_ceil(group * depth));

        let kernel = self
            .kernel("reduce_rows", width, depth, parts)
            .define("GROUP", group)
            .define("ROWS", rows)
            .define("RAGGED", ragged);
        let grid = Grid::new((results * parts).div_ceil(THREADS / group * rows), THREADS);
        let out = self.destination(parts, b);
        b.launch(
            kernel,
            grid,
            params![out, self.src, Shape::new(op, run, parts), init(self.has_init && parts == 1)],
        );
        self.finish(out, parts, b);
    }

    fn by_columns(&self, b: &mut Builder<'_>) {
        let (size, full) = (self.source.size(), 16 / self.source.size());
        // Several thin rows are joined into one that is whole vectors, and become parts of the same results.
        let joined = full / vector_width(size, 16, self.op.inner);
        let thin = self.op.inner * size < 512 && self.op.folded.0.is_empty();
        let long =
            self.op.len >= 256 * joined && self.op.kept.count() * self.op.len * self.op.inner >= 1 << 18;
        let joined = if thin && long { joined } else { 1 };
        let op = &Reduce { len: self.op.len / joined, inner: self.op.inner * joined, ..self.op.clone() };

        let slab = if op.kept.count() > 1 { self.op.len * self.op.inner } else { 0 };
        let exact = vector_width(size, 16, op.inner | slab);
        let aligned = exact * size >= 8 || op.inner < 12.max(full);
        let width = if aligned { exact } else { full };
        let (vectors, steps) = (op.inner.div_ceil(width), op.len * op.folded.count());
        let (slabs, loads) = (op.kept.count(), if aligned { 8 } else { 4 });
        let resident = RESIDENT * b.card().multiprocessors;

        let across = vectors.div_ceil(vectors.div_ceil(32));
        let strips = vectors.div_ceil(across);
        // Enough rows at once for a warp to read contiguous memory, and for the card to be full.
        let wanted = (32 / across).max((4 * resident * THREADS).div_ceil(slabs * vectors));
        let down = wanted.min(THREADS / across).min(steps.div_ceil(loads));
        let depth = steps.div_ceil(down).min(loads);
        let teams = THREADS / (across * down);
        // Blocks that all run at once end together. Failing that, enough waves make the last one short.
        let (at_once, needed) = (resident * teams, slabs * strips);
        let one_wave = at_once / needed;
        let wanted =
            if 4 * one_wave * needed >= 3 * at_once { one_wave } else { (4 * at_once).div_ceil(needed) };
        let parts = parts_for(wanted, steps.div_ceil(down * depth));
        let all_parts = parts * joined;

        let out = self.destination(all_parts, b);
        let out_vector = (width * self.written_type(all_parts).size()).min(16);
        let kernel = self
            .kernel("reduce_columns", width, depth, all_parts)
            .define("ALIGNED", aligned)
            .define("ALIGNED_OUT", op.inner.is_multiple_of(width) && out.align() >= out_vector)
            .define("BLOCKS", RESIDENT)
            .define("JOINED", joined > 1);
        let grid = Grid::new((slabs * parts * strips).div_ceil(teams), teams * across * down);
        let teams = Teams {
            strips: WideDivisor::new(strips),
            across: Divisor::new(across),
            down: Divisor::new(down),
            teams: teams as u32,
            left_over: (self.op.len % joined * self.op.inner) as u32,
        };
        let shape = Shape::new(op, op.len, parts);
        b.launch(kernel, grid, params![out, self.src, shape, init(self.has_init && all_parts == 1), teams]);
        self.finish(out, all_parts, b);
    }

    fn partial(&self) -> Stored {
        Stored::partial(self.op.dtype, self.op.combine)
    }

    fn written_type(&self, parts: usize) -> Stored {
        if parts == 1 { self.result } else { self.partial() }
    }

    fn destination(&self, parts: usize, b: &mut Builder<'_>) -> Ptr {
        let count = self.op.kept.count() * parts * self.op.inner;
        if parts == 1 { self.dst } else { b.scratch(count * self.written_type(parts).size()) }
    }

    fn kernel(&self, entry: &'static str, width: usize, depth: usize, parts: usize) -> Kernel {
        Kernel::new(include_str!("reduce.cu"), entry)
            .define("IN", self.source.c_type())
            .define("OUT", self.written_type(parts).c_type())
            .define("OP", c_fold(self.op.dtype, self.op.combine))
            .define("ALIGNED_START", self.src.align() >= width * self.source.size())
            .define("THREADS", THREADS)
            .define("WIDTH", width)
            .define("DEPTH", depth)
            .define("KEPT", self.op.kept.0.len())
            .define("FOLDED", self.op.folded.0.len())
    }

    /// Folds the parts of each result, if there are several.
    fn finish(&self, partials: Ptr, parts: usize, b: &mut Builder<'_>) {
        if parts > 1 {
            let kept = task::Axis { extent: self.op.kept.count(), stride: parts * self.op.inner };
            let op = Reduce {
                kept: task::Walk([kept].into_iter().collect()),
                folded: task::Walk::default(),
                len: parts,
                ..*self.op
            };
            Pass { op: &op, source: self.partial(), src: partials, ..*self }.plan(b);
        }
    }
}
