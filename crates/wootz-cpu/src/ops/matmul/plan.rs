//! Chooses how a product is computed and cut.

use std::ops::Range;

use wootz_backend::DType;
use wootz_backend::task::{Matmul, Matrix};

use super::factor::copy_len;
use crate::primitives::product::{ROWS, SHORT_ROW, panel_width};
use crate::simd::{Arch, MAX_LANES};
use crate::threads::{Cut, Schedule, Threads, coordinates, room};

// The sizes below were measured on Zen 5, with 48 KiB of L1 and 1 MiB of L2.

/// The longest stretch of the sums that is packed at a time.
const DEPTH: usize = 512;
/// The bytes of a packed block of B, for each lane of an `f32` vector: wider processors have larger caches.
const PACKED_BYTES: usize = 32 << 10;
/// The rows of A that are converted or gathered at a time.
pub(super) const BAND: usize = 16 * ROWS;
/// The rows of B that are streamed side by side: few enough for the hardware to prefetch each.
pub(super) const STREAMS: usize = 16;
/// With up to this many rows in A, B is not worth packing.
const FEW_ROWS: usize = 2 * ROWS;
/// With up to this many elements, B stays in L1 as it is.
const SMALL: usize = 4096;
/// With up to this many rows or columns in C, vectors run along the sums.
const NARROW: usize = 4;
/// The most elements in a block of sums that is kept in scratch memory.
const SUMS: usize = 128 << 10;
/// The blocks of columns for each thread. On cores that other work shares, that gains a tenth over one.
const BLOCKS: usize = 8;
/// The rows that repay packing B again.
const LEAST_ROWS: usize = 512;
/// The columns, in whole panels, that repay reading A again. Copying it again takes four times as many.
const LEAST_COLUMNS: usize = 64;
/// With up to this many rows in A, packing B may cost more than it saves: a tenth at 128, on Emerald Rapids.
const SOME_ROWS: usize = 256;
/// The stretches that are added up in one plain chain.
const CHAIN: usize = 256;
/// A usual second-level cache.
const CACHED_BYTES: usize = 1 << 20;
/// With up to this many elements from the start of each matrix to its end, a batch is spread over the lanes.
pub(super) const TINY: usize = 128;

/// How a block of C is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// One small product in each lane. A block of C is then some whole products, each as a row.
    Tiny,
    /// Dot products of the rows of A with a few columns of B.
    FewColumns,
    /// Dot products of a few rows of A with the columns of a transposed B.
    FewRows,
    /// Outer products with the rows of B where they lie.
    Streamed,
    /// Outer products with blocks of B that stay in L2. A is read where it lies, if it can be.
    Blocked,
}

pub(super) struct MatmulKernel {
    pub arch: Arch,
    pub threads: Threads,
    /// The product, transposed if `swapped`.
    pub op: Matmul,
    pub swapped: bool,
    pub method: Method,
    pub rows: Cut,
    pub columns: Cut,
    /// The pieces of the sums that different tasks compute.
    pub depth: Cut,
    /// The stretch of the sums that a task takes at a time.
    pub stretch: usize,
    /// The terms in one chain of stretches.
    pub chain: usize,
    /// Whether B is copied into panels.
    pub packs: bool,
    /// Whether a transposed A is copied into rows.
    pub turns_a: bool,
    /// Whether kernels write straight to C.
    pub is_direct: bool,
    /// The lengths of a thread's sums, its room for chains of them, its packed B, and its copies of A and B.
    pub buffers: [usize; 5],
    pub schedule: Schedule,
}

/// A block of C, and a piece of its sums.
pub(super) struct Portion {
    pub item: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub piece: usize,
    pub depth: Range<usize>,
}

/// The real numbers in an element.
pub(super) fn parts(dtype: DType) -> usize {
    1 + usize::from(dtype.is_complex())
}

/// The bytes in a real number of a sum.
pub(super) fn sum_size(op: &Matmul) -> usize {
    if op.input == DType::F64 { 8 } else { 4 }
}

/// The elements from the start of a matrix to its end.
pub(super) fn extent(matrix: Matrix, [rows, columns]: [usize; 2]) -> usize {
    if matrix.transposed {
        (columns - 1) * matrix.leading + rows
    } else {
        (rows - 1) * matrix.leading + columns
    }
}

/// The rows of `len` that are converted at a time for dot products.
pub(super) fn dot_band(len: usize) -> usize {
    if len <= SHORT_ROW { 4 * SHORT_ROW / len * MAX_LANES } else { 4 }
}

/// Whether a stretch of B is as well read where it lies. Rows a large power of two apart crowd into a few cache sets,
/// and narrower processors keep a panel in L1, where any distance would.
fn stays_cached(op: &Matmul, lanes: usize, stretch: usize) -> bool {
    let apart = op.b.leading * op.input.size();
    let is_spread = stretch << apart.trailing_zeros().min(12) <= CACHED_BYTES;
    let is_plain = is_native(op.input) && !op.b.transposed && op.b.leading.is_multiple_of(lanes);
    is_plain && is_spread && lanes * op.input.size() >= 64 && op.m <= SOME_ROWS
}

/// Whether a transposed A is better copied into rows. As it lies, each term takes a cache line of it, which doubles what
/// a panel of one line reads. On Zen 3, turning it takes a fifth off a layer's weight gradient. Such a B is always packed.
fn is_worth_turning(op: &Matmul, width: usize) -> bool {
    op.a.transposed && op.a.leading > BAND && op.n >= LEAST_COLUMNS && width * sum_size(op) <= 64
}

fn is_native(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64)
}

impl MatmulKernel {
    pub(super) fn new(arch: Arch, threads: Threads, op: &Matmul) -> Self {
        let (op, swapped) = normalise(*op);
        let (Matmul { batch, m, n, k, .. }, method) = (op, choose(&op));
        let (lanes, width) = match op.input {
            DType::F64 => (arch.lanes::<f64>(), panel_width::<f64>(arch)),
            _ => (arch.lanes::<f32>(), panel_width::<f32>(arch)),
        };
        let outer = op.outer.map_or(1, |outer| outer.count);
        let shape = if method == Method::Tiny { [outer, batch, m * n] } else { [outer * batch, m, n] };
        let turns_a = method == Method::Blocked && is_worth_turning(&op, width);
        let (stretch, widest) = match method {
            Method::Tiny => (k, m * n),
            Method::FewColumns | Method::FewRows => (8192, n),
            Method::Streamed if k * n <= SMALL => (k, n),
            Method::Streamed => (STREAMS, if is_native(op.input) { 8192 / m } else { 512 }),
            Method::Blocked => {
                // Shallower blocks are wider, so A is turned less often.
                let stretch = Cut::at_most(k, if turns_a { DEPTH / 2 } else { DEPTH }, lanes).size;
                (stretch, (PACKED_BYTES * lanes / 4 / stretch).min(2048))
            }
        };
        let (stretch, chain) = (stretch.min(k), CHAIN * stretch);

        let across =
            if matches!(method, Method::Streamed | Method::Blocked) { n.next_multiple_of(lanes) } else { n };
        let each =
            (m * across).saturating_mul(k) / (2 * lanes) + (m * k + k * n + m * n) * sum_size(&op) / 16 + 50;
        let cycles = each.saturating_mul(outer * batch * parts(op.input).pow(2));
        let tasks = |cuts: [Cut; 3]| shape[0] * cuts.map(Cut::count).iter().product::<usize>();
        // Pieces of the sums are added up by one thread, which outer products soon outrun.
        let longest = if method == Method::Blocked { 64 } else { 16 };
        let cut = |threads: Threads, is_direct: bool, mut depth: Cut, cuts_depth: bool| {
            let mut columns = Cut::at_most(shape[2], widest.min(SUMS / NARROW), width);
            let mut rows =
                Cut::at_most(shape[1], if is_direct { shape[1] } else { SUMS / columns.size }, ROWS);
            while !threads.is_balanced(tasks([rows, columns, depth]), cycles) {
                // Cutting rows makes each part pack B again, which costs more than reading A again.
                let finer_rows = rows.finer(2 * ROWS).filter(|_| method != Method::Streamed);
                match (finer_rows, columns.finer(width).filter(|_| method != Method::Tiny)) {
                    _ if cuts_depth && depth.size >= longest * rows.size.max(columns.size).max(32) => {
                        depth = depth.finer(STREAMS).unwrap_or(depth);
                    }
                    (Some(finer), _) if rows.size > 2 * columns.size => rows = finer,
                    (_, Some(finer)) => columns = finer,
                    (Some(finer), None) => rows = finer,
                    (None, None) => break,
                }
            }
            [rows, columns, depth]
        };
        let native = is_native(op.input) && is_native(op.output);
        let [.., depth] = cut(threads.nominal(), native, Cut { len: k, size: k }, true);
        let is_direct = native && depth.count() == 1 && k <= chain;
        let [mut rows, mut columns, _] = cut(threads, is_direct, depth, false);
        // Dot products share nothing worth keeping, so many small tasks cost no more, and a late thread holds up less.
        let finely = |cut: Cut, unit| Cut {
            size: cut.size.min(threads.cut(cut.len, cycles / shape[0], unit).size),
            ..cut
        };
        match method {
            Method::FewColumns => rows = finely(rows, MAX_LANES),
            Method::FewRows => columns = finely(columns, MAX_LANES),
            // The first block of B is the only one that is not fetched ahead. Another block costs only a pass over A.
            Method::Blocked => {
                let least = LEAST_COLUMNS * if is_native(op.input) && !op.a.transposed { 1 } else { 4 };
                let parts = |other: Cut| (BLOCKS * threads.useful(cycles)).div_ceil(shape[0] * other.count());
                rows.size = rows.size.min(Cut::into_parts(m, parts(columns).min(m / LEAST_ROWS), ROWS).size);
                columns.size =
                    columns.size.min(Cut::into_parts(n, parts(rows).min(n / least), LEAST_COLUMNS).size);
            }
            _ => {}
        }
        let packs = method == Method::Blocked && !stays_cached(&op, lanes, stretch);

        let sums = if is_direct { 0 } else { parts(op.input) * rows.size * columns.size };
        let [packed, left, right] = match method {
            Method::Tiny => [3 * TINY * lanes, TINY * lanes, TINY * lanes],
            Method::FewColumns => [n * stretch, dot_band(stretch) * stretch, n * stretch],
            Method::FewRows => [m * stretch, dot_band(stretch) * stretch, m * stretch],
            Method::Streamed => [0, BAND.min(m) * stretch, stretch * columns.size],
            Method::Blocked => {
                let copy = (STREAMS * columns.size).max(if turns_a { BAND } else { width } * stretch);
                [stretch * columns.size.next_multiple_of(width), BAND.min(m) * stretch, copy]
            }
        };
        let buffers =
            [sums, if depth.size > chain { 2 * sums } else { 0 }, packed, copy_len(left), copy_len(right)];
        let schedule = threads.schedule(tasks([rows, columns, depth]), cycles, room(buffers));
        Self {
            arch,
            threads,
            op,
            swapped,
            method,
            rows,
            columns,
            depth,
            stretch,
            chain,
            packs,
            turns_a,
            is_direct,
            buffers,
            schedule,
        }
    }

    /// Whether the larger factor is too large to have stayed in a core's own caches.
    pub(super) fn outgrows_caches(&self) -> bool {
        let Matmul { batch, m, n, k, input, .. } = self.op;
        (m.max(n) * k).saturating_mul(batch * input.size()) > CACHED_BYTES
    }

    /// The elements of C.
    pub(super) fn results(&self) -> usize {
        self.op.outer.map_or(1, |outer| outer.count) * self.op.batch * self.op.m * self.op.n
    }

    /// The elements that hold the pieces of cut sums.
    pub(super) fn partials(&self) -> usize {
        let (op, pieces) = (&self.op, self.depth.count());
        if pieces > 1 { pieces * parts(op.input) * self.results() } else { 0 }
    }

    #[inline]
    pub(super) fn portion(&self, index: usize) -> Portion {
        let items = self.op.outer.map_or(1, |outer| outer.count)
            * if self.method == Method::Tiny { 1 } else { self.op.batch };
        let counts = [items, self.depth.count(), self.rows.count(), self.columns.count()];
        let [item, piece, row, column] = coordinates(index, counts);
        Portion {
            item,
            rows: self.rows.part(row),
            columns: self.columns.part(column),
            piece,
            depth: self.depth.part(piece),
        }
    }
}

/// An equal product that suits the kernels better, and whether it has A and B the other way round.
fn normalise(mut op: Matmul) -> (Matmul, bool) {
    if op.batch > 1 && op.b.batch_stride == 0 && !op.a.transposed && op.a.batch_stride == op.m * op.a.leading
    {
        // One B serves rows that follow each other evenly, so it need only be packed once.
        (op.m, op.batch) = (op.batch * op.m, 1);
    }
    if let Some(outer) = op.outer.take_if(|_| op.batch == 1) {
        (op.batch, [op.a.batch_stride, op.b.batch_stride]) = (outer.count, outer.strides);
        return normalise(op);
    }
    let b_is_tiny = extent(op.b, [op.k, op.n]) <= TINY;
    if op.batch == 1
        && op.m >= 64
        && (2..=NARROW).contains(&op.n)
        && op.k < 16
        && !op.a.transposed
        && b_is_tiny
    {
        // Rows too short for vectors along them, with too few results for vectors across, each get a lane.
        (op.batch, op.m, op.a.batch_stride, op.b.batch_stride) = (op.m, 1, op.a.leading, 0);
    }
    // A column of results is also a row, and a row is made by streaming the stored rows of a transposed A.
    let swapped = op.n == 1 && op.m > 1 && op.a.transposed;
    if swapped {
        let flip = |matrix: Matrix| Matrix { transposed: !matrix.transposed, ..matrix };
        op = Matmul { m: 1, n: op.m, a: flip(op.b), b: flip(op.a), ..op };
        op.outer.iter_mut().for_each(|outer| outer.strides.reverse());
    }
    (op, swapped)
}

fn choose(op: &Matmul) -> Method {
    let extents = [extent(op.a, [op.m, op.k]), extent(op.b, [op.k, op.n]), op.m * op.n];
    if op.batch >= 8 && extents.iter().all(|&extent| extent <= TINY) {
        Method::Tiny
    } else if op.n <= NARROW && !op.a.transposed && (op.k >= 16 * op.n || op.n == 1) {
        Method::FewColumns
    } else if op.m <= NARROW && op.b.transposed && (op.k >= 16 * op.m || op.m == 1) {
        Method::FewRows
    } else if !op.b.transposed && (op.m <= FEW_ROWS || op.k * op.b.leading <= SMALL) {
        Method::Streamed
    } else {
        Method::Blocked
    }
}
