//! Matrix-vector products, which read the matrix once at the speed of memory.
//!
//! One kernel serves sums that run along the stored rows and one those that run across them. When there are
//! too few results to fill the card, the sums are cut into parts, which a second launch adds up in order.
//!
//! A small matrix, such as a layer's weights while a model decodes, is read in about the time that
//! a launch takes. So its parts are added up by a cluster of blocks instead, and it is fetched into the cache
//! while the kernel before is still running.
//!
//! The work is shared out as if the factors started on 16 bytes, so where they do start does not change a bit.

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::Matmul;

use super::{Batches, Results, accumulator, kernel, staging, strides};
use crate::headers::{WideDivisor, vector_width};
use crate::runtime::{Builder, Card, Grid, Param, Ptr, params};

const THREADS: usize = 256;
/// Rows that a thread sums along at once, if they are long and aligned. 16384 × 8192 f32 on an H200:
/// 127 µs; 132 with 2 or 4.
const ALONG_ROWS: usize = 1;
/// Vectors of each row that a thread should have. 32 did the same.
const ALONG_DEPTH: usize = 8;
/// The same in a small matrix, where they are all in flight at once.
const BRIEF_DEPTH: usize = 4;
/// Bytes in a row from which it finds its own vector boundaries. A guess.
const RAGGED_BYTES: usize = 128;
/// Bytes in such a row from which it shares no loads of the vector, if its elements are wide, and starts its vectors
/// on a cache line. On an H200, rows of 1021 f32 take 64 µs instead of 70, but rows of 301 would take 102 instead of 86.
const LONE_BYTES: usize = 3072;
const CACHE_LINE: usize = 128;
/// The most threads across a block whose sums run across the rows, and the fewest that it is narrowed to.
const ACROSS_THREADS: usize = 32;
const NARROW_THREADS: usize = 8;
/// Accesses of 16 bytes that a thread has in flight. A guess.
const IN_FLIGHT: usize = 8;
/// Threads for each multiprocessor below which the sums are cut into parts. On an H200, 2048 and
/// 4096 did the same or worse.
const BUSY_THREADS: usize = 1024;
/// Bytes of matrices that take only a few times as long to read as a launch takes.
pub(super) const BRIEF_BYTES: usize = 32 << 20;
/// The least that one thread asks the cache for. On an H200, eight times as much did the same.
const PREFETCH_BYTES: usize = 2048;
/// Steps of a thread's loop: fewer do not pay for a second launch, and more would lose accuracy.
const FEWEST_STEPS: usize = 16;
const MOST_STEPS: usize = 1024;

/// Products of an `outputs × len` matrix and a vector. Strides count elements.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    /// The matrix comes first.
    batches: Batches,
    outputs: u64,
    len: u64,
    part_len: u64,
    leading: u64,
    vector_stride: u64,
    /// The vector's own row or column of the results.
    line: u64,
    /// Elements of the matrix that each thread of a block's first warp asks the cache for, and all of them.
    prefetched: [u64; 2],
    /// Groups of threads that share the outputs of one part of one product.
    units: WideDivisor,
    parts: WideDivisor,
}

impl Shape {
    /// A number whose low zero bits are those that the starts of all matrices (side 0) or vectors share.
    fn batch_steps(&self, side: usize) -> usize {
        let [outer, inner] = self.batches.strides[side];
        (outer | inner) as usize
    }
}

/// How a kernel shares out the work.
struct Sharing {
    entry: &'static str,
    settings: Vec<(&'static str, usize)>,
    /// Groups of threads for each part of each product. Those that a misaligned matrix adds are not counted.
    units: usize,
    extra_units: usize,
    /// Threads in a group.
    group: usize,
    /// Terms that a group takes in each step of its loop.
    step: usize,
    /// The blocks of a cluster, if that adds up all the parts.
    cluster: Option<usize>,
}

/// Multiplies the larger factor by each row or column of the smaller; nearly always there is only one.
pub(super) fn plan(op: &Matmul, b: &mut Builder, results: Results<'_>, factors: [Ptr; 2]) {
    let ((a_row, a_column), (b_row, b_column)) = (strides(&op.a), strides(&op.b));
    // Each side: its storage, its lines, and the strides between them and along them.
    let sides = [(op.a, op.m, a_row, a_column), (op.b, op.n, b_column, b_row)];
    let order = if op.m < op.n { [1, 0] } else { [0, 1] };
    let [(of_matrix, outputs, output_stride, sum_stride), (of_vector, count, between, vector_stride)] =
        order.map(|side| sides[side]);
    let [matrix, vectors] = order.map(|side| factors[side]);
    let (along, size) = (sum_stride == 1 && (op.k > 1 || outputs == 1), op.input.size());
    let shape = Shape {
        batches: Batches::new(op, order),
        outputs: outputs as u64,
        len: op.k as u64,
        leading: if along { output_stride } else { sum_stride } as u64,
        vector_stride: vector_stride as u64,
        ..Shape::zeroed()
    };
    let (products, card) = (shape.batches.count as usize, b.card());
    let is_brief = (products * outputs * op.k).saturating_mul(size) <= BRIEF_BYTES;
    let sharing = match along {
        true => share_along(size, &shape, if count > 1 { between } else { 0 }, [matrix, vectors], is_brief),
        false => share_across(size, &shape, matrix, is_brief.then_some(card)),
    };
    let Sharing { units, group, step, cluster, .. } = sharing;
    let wanted = (BUSY_THREADS * card.multiprocessors) / (products * units * group);
    let steps = match cluster {
        Some(blocks) => op.k.div_ceil(step * blocks),
        None => op.k.div_ceil(step).div_ceil(wanted.max(1)).clamp(FEWEST_STEPS, MOST_STEPS),
    };
    let part_len = (steps * step).next_multiple_of(16);
    let parts = cluster.unwrap_or(op.k.div_ceil(part_len));
    let partial = (cluster.is_none() && parts > 1)
        .then(|| Results::scratch(b, accumulator(op.input), [products * parts, op.m, op.n]));
    let made = partial.unwrap_or(results);

    let units = units + sharing.extra_units;
    let blocks = (products * parts * units * group).div_ceil(THREADS);
    let is_dense = shape.batch_steps(0) == 0 && shape.leading as usize == if along { op.k } else { outputs };
    let cached = if is_dense && outputs * op.k * size <= card.l2_bytes / 2 { outputs * op.k } else { 0 };
    let share = cached.div_ceil(32 * blocks).next_multiple_of(PREFETCH_BYTES / size);
    let kernel = kernel(include_str!("matvec.cu"), sharing.entry, op.input, &made)
        .define("THREADS", THREADS)
        .define("BLOCKS", if is_brief { 2 } else { 4 })
        .define("CLUSTER", cluster.unwrap_or(1))
        .define("OUTER", u8::from(op.outer.is_some()))
        .define("OUTPUTS_ARE_ROWS", u8::from(order[0] == 0))
        .define("CONJUGATE_MATRIX", u8::from(of_matrix.conjugate))
        .define("CONJUGATE_VECTOR", u8::from(of_vector.conjugate));
    let kernel = sharing.settings.iter().fold(kernel, |kernel, &(name, value)| kernel.define(name, value));
    for line in 0..count {
        let shape = Shape {
            part_len: part_len as u64,
            line: line as u64,
            prefetched: [share as u64, cached as u64],
            units: WideDivisor::new(units),
            parts: WideDivisor::new(parts),
            ..shape
        };
        let params = params![
            made.param(b),
            matrix,
            vectors.add(line * between * size),
            shape,
            Param::IsConstant(matrix)
        ];
        b.launch(kernel.clone(), Grid::new(blocks, THREADS).cluster(cluster.unwrap_or(1)), params);
    }
    if let Some(partial) = partial {
        staging::sum_parts(b, results, partial.start, partial.dtype, parts);
    }
}

/// For vectors that start `between` elements apart.
fn share_along(
    size: usize,
    shape: &Shape,
    between: usize,
    [matrix, vector]: [Ptr; 2],
    is_brief: bool,
) -> Sharing {
    let (outputs, len) = (shape.outputs as usize, shape.len as usize);
    let leading = if outputs > 1 { shape.leading as usize } else { 0 };
    let steps = leading | len | between | shape.batch_steps(0) | shape.batch_steps(1);
    let even = if shape.vector_stride == 1 { vector_width(size, 16, steps) } else { 0 };
    // Long rows find their own vector boundaries; short ones make do with what all of them share.
    let vec = if len * size >= RAGGED_BYTES { 16 / size } else { even.max(1) };
    let aligned = even == vec;
    let vectors = len.div_ceil(vec);
    let spread = ((vectors * outputs * shape.batches.count as usize) >> 17).clamp(1, ALONG_DEPTH);
    // Rows of under two sectors lie so close that the cache serves a lane several narrow loads.
    let fewest = if len * size < 64 && vec * size < 16 { vectors.div_ceil(4) } else { vectors.min(8) };
    let is_brief = is_brief && aligned && vectors >= 16 * BRIEF_DEPTH;
    let lanes = if is_brief { vectors.div_ceil(BRIEF_DEPTH) } else { vectors / spread };
    let lanes = lanes.max(fewest).next_power_of_two().min(THREADS);
    let period = (32 / lanes).max(if leading % vec == 0 { 1 } else { vec });
    let is_lone = !aligned && even > 0 && vec <= 4 && len * size >= LONE_BYTES;
    let is_long = aligned && vectors * vec * size >= 64 * lanes;
    let wanted_rows = if is_brief || is_lone || is_long { ALONG_ROWS } else { 4 };
    let rows = if outputs >= 16 * period * wanted_rows { wanted_rows } else { 1 };
    let period = if rows == 1 { 1 } else { period };
    let settings = vec![
        ("VEC", vec),
        ("EVEN", aligned.into()),
        ("MATRIX_ALIGNED", (matrix.align() >= vec * size).into()),
        ("VECTOR_ALIGNED", (vector.align() >= vec * size).into()),
        ("LANES", lanes),
        ("ROWS", rows),
        ("PERIOD", period),
        ("BOUNDARY", if is_lone && rows == 1 { CACHE_LINE / size } else { vec }),
        ("UNROLL", (IN_FLIGHT / rows).min(vectors.div_ceil(lanes)).clamp(1, 4)),
    ];
    let units = outputs.div_ceil(period * rows) * period;
    Sharing {
        entry: "matvec_along",
        settings,
        units,
        extra_units: 0,
        group: lanes,
        step: lanes * vec,
        cluster: None,
    }
}

/// A matrix of at most [`BRIEF_BYTES`] comes with the card.
fn share_across(size: usize, shape: &Shape, matrix: Ptr, brief: Option<&Card>) -> Sharing {
    let (outputs, len, products) = (shape.outputs as usize, shape.len as usize, shape.batches.count as usize);
    let (steps, widest) = (shape.leading as usize | shape.batch_steps(0), (16 / size).min(8));
    if len <= 32 {
        let vec = vector_width(size, matrix.align(), outputs | steps).min(widest);
        // Narrow accesses are made up for with more of them.
        let items = (widest / vec).min((outputs / vec).div_ceil(32));
        let across = (outputs / vec).div_ceil(items).next_power_of_two().min(32);
        let settings = vec![("VEC", vec), ("ITEMS", items), ("ACROSS", across), ("UNROLL", 4)];
        let units = outputs.div_ceil(across * items * vec);
        return Sharing {
            entry: "matvec_short",
            settings,
            units,
            extra_units: 0,
            group: across,
            step: 2,
            cluster: None,
        };
    }
    let vec = widest.min(outputs.next_power_of_two());
    let [uneven, ragged] =
        [16, matrix.align()].map(|align| usize::from(vector_width(size, align, steps) < vec));
    let widest =
        (outputs.div_ceil(vec) + uneven).next_power_of_two().clamp(2, ACROSS_THREADS.min(THREADS / vec));
    let units = |across: usize, ragged: usize| outputs.div_ceil((across - ragged) * vec);

    // Strips are narrowed, and then cut among a cluster, until each multiprocessor has a block.
    let clustered = brief.and_then(|card| {
        let wanted =
            |across| card.multiprocessors.div_ceil(products * units(across, uneven)).next_power_of_two();
        let across = (widest / wanted(widest)).max(NARROW_THREADS).min(widest);
        let steps = len.div_ceil(THREADS / across);
        let blocks = wanted(across).min(card.largest_cluster).min(steps.div_ceil(4).next_power_of_two());
        (blocks > 0 && steps.div_ceil(blocks) <= 2 * FEWEST_STEPS).then_some((across, blocks))
    });
    let across = clustered.map_or(widest, |(across, _)| across);
    let unroll = clustered.map_or(IN_FLIGHT, |(_, blocks)| {
        let steps = len.div_ceil(THREADS / across * blocks);
        steps.div_ceil(steps.div_ceil(2 * IN_FLIGHT))
    });
    Sharing {
        entry: "matvec_across",
        settings: vec![("VEC", vec), ("RAGGED", ragged), ("ACROSS", across), ("UNROLL", unroll)],
        units: units(across, uneven),
        extra_units: units(across, ragged) - units(across, uneven),
        group: THREADS,
        step: THREADS / across,
        cluster: clustered.map(|(_, blocks)| blocks),
    }
}
