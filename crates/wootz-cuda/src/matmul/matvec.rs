//! Matrix-vector products, which read the matrix once at the speed of memory.
//!
//! One kernel serves sums that run along the stored rows and one those that run across them. When there are
//! too few results to fill the card, the sums are cut into parts, which a second launch adds up in order.

use bytemuck::{Pod, Zeroable};
use wootz_backend::DType;
use wootz_backend::task::Matmul;

use super::staging::{self, Stack};
use super::{Scale, accumulator, kernel, strides};
use crate::headers::{WideDivisor, vector_width};
use crate::runtime::{Builder, Grid, Kernel, Ptr, params};

const SOURCE: &str = include_str!("matvec.cu");
const THREADS: usize = 256;
/// Rows that a thread sums along at once, if they are long and aligned. 16384 × 8192 f32 on an H200:
/// 127 µs; 132 with 2 or 4.
const ALONG_ROWS: usize = 1;
/// Vectors of each row that a thread should have. 32 did the same.
const ALONG_DEPTH: usize = 8;
/// Bytes in a row from which it finds its own vector boundaries. A guess.
const RAGGED_BYTES: usize = 128;
/// The most threads across a block whose sums run across the rows.
const ACROSS_THREADS: usize = 32;
/// Accesses of 16 bytes that a thread has in flight. A guess.
const IN_FLIGHT: usize = 8;
/// Threads for each multiprocessor below which the sums are cut into parts. On an H200, 2048 and
/// 4096 did the same or worse.
const BUSY_THREADS: usize = 1024;
/// Steps of a thread's loop: fewer do not pay for a second launch, and more would lose accuracy.
const FEWEST_STEPS: usize = 16;
const MOST_STEPS: usize = 1024;

/// `batch` products of an `outputs × len` matrix and a vector. Strides count elements.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    batch: u64,
    outputs: u64,
    len: u64,
    part_len: u64,
    leading: u64,
    matrix_batch: u64,
    vector_stride: u64,
    vector_batch: u64,
    /// Groups of threads that share the outputs of one part of one product.
    units: WideDivisor,
    parts: WideDivisor,
}

/// How a kernel shares out the work.
struct Sharing {
    kernel: Kernel,
    units: usize,
    /// Threads in a group.
    group: usize,
    /// Terms that a group takes in each step of its loop.
    step: usize,
}

/// Multiplies the larger factor by each row or column of the smaller; nearly always there is only one.
pub(super) fn plan(op: &Matmul, b: &mut Builder, [c, left, right]: [Ptr; 3]) {
    let ((a_row, a_column), (b_row, b_column)) = (strides(&op.a), strides(&op.b));
    // Each side: where it is, its storage, its lines, the stride between them, along them, and in C.
    let mut sides = [(left, op.a, op.m, a_row, a_column, op.n), (right, op.b, op.n, b_column, b_row, 1)];
    if op.m < op.n {
        sides.reverse();
    }
    let [(matrix, of_matrix, outputs, output_stride, sum_stride, c_stride), vectors] = sides;
    let (vectors, of_vector, count, between, vector_stride, c_between) = vectors;
    let along = sum_stride == 1 && (op.k > 1 || outputs == 1);
    let size = op.input.size();
    let batched = |stride: usize| if op.batch > 1 { stride } else { 0 };
    let shape = Shape {
        batch: op.batch as u64,
        outputs: outputs as u64,
        len: op.k as u64,
        leading: if along { output_stride } else { sum_stride } as u64,
        matrix_batch: batched(of_matrix.batch_stride) as u64,
        vector_stride: vector_stride as u64,
        vector_batch: batched(of_vector.batch_stride) as u64,
        ..Shape::zeroed()
    };

    for index in 0..count {
        let (vector, out) =
            (vectors.add(index * between * size), c.add(index * c_between * op.output.size()));
        let share = |output| match along {
            true => share_along(op.input, output, &shape, matrix, vector),
            false => share_across(op.input, output, &shape, matrix),
        };
        let Sharing { units, group, step, .. } = share(op.output);
        let wanted = (BUSY_THREADS * b.card().multiprocessors) / (op.batch * units * group);
        let steps = op.k.div_ceil(step).div_ceil(wanted.max(1)).clamp(FEWEST_STEPS, MOST_STEPS);
        let part_len = (steps * step).next_multiple_of(16);
        let parts = op.k.div_ceil(part_len);

        let launch = |b: &mut Builder, out: Ptr, output, placement: [usize; 3], scale: Scale| {
            let kernel = share(output)
                .kernel
                .define("THREADS", THREADS)
                .define("CONJUGATE_MATRIX", u8::from(of_matrix.conjugate))
                .define("CONJUGATE_VECTOR", u8::from(of_vector.conjugate));
            let grid = Grid::new((op.batch * parts * units * group).div_ceil(THREADS), THREADS);
            let (units, parts) = (WideDivisor::new(units), WideDivisor::new(parts));
            let shape = Shape { part_len: part_len as u64, units, parts, ..shape };
            b.launch(
                kernel,
                grid,
                params![out, matrix, vector, shape, placement.map(|stride| stride as u64), scale],
            );
        };
        if parts == 1 {
            launch(b, out, op.output, [0, op.m * op.n, c_stride], Scale::of(op));
        } else {
            let sums = Stack::scratch(b, accumulator(op.input), [parts, op.batch, outputs]);
            launch(b, sums.start, sums.dtype, [op.batch * outputs, outputs, 1], Scale::REPLACE);
            staging::sum_parts(b, out, op.output, [op.m * op.n, c_stride], sums, Scale::of(op));
        }
    }
}

fn share_along(input: DType, output: DType, shape: &Shape, matrix: Ptr, vector: Ptr) -> Sharing {
    let (size, outputs, len) = (input.size(), shape.outputs as usize, shape.len as usize);
    let leading = if outputs > 1 { shape.leading as usize } else { 0 };
    let steps = leading | len | (shape.matrix_batch | shape.vector_batch) as usize;
    let even = if shape.vector_stride == 1 {
        vector_width(size, matrix.align().min(vector.align()), steps)
    } else {
        0
    };
    // Long rows find their own vector boundaries; short ones make do with what all of them share.
    let vec = if len * size >= RAGGED_BYTES { 16 / size } else { even.max(1) };
    let aligned = even == vec;
    let vectors = len.div_ceil(vec);
    let spread = ((vectors * outputs * shape.batch as usize) >> 17).clamp(1, ALONG_DEPTH);
    // Rows of under two sectors lie so close that the cache serves a lane several narrow loads.
    let fewest = if len * size < 64 && vec * size < 16 { vectors.div_ceil(4) } else { vectors.min(8) };
    let lanes = (vectors / spread).max(fewest).next_power_of_two().min(THREADS);
    let period = (32 / lanes).max(if leading % vec == 0 { 1 } else { vec });
    let wanted_rows = if aligned && vectors * vec * size >= 64 * lanes { ALONG_ROWS } else { 4 };
    let rows = if outputs >= 16 * period * wanted_rows { wanted_rows } else { 1 };
    let period = if rows == 1 { 1 } else { period };
    let kernel = kernel(SOURCE, "matvec_along", input, output)
        .define("VEC", vec)
        .define("ALIGNED", u8::from(aligned))
        .define("LANES", lanes)
        .define("ROWS", rows)
        .define("PERIOD", period)
        .define("UNROLL", (IN_FLIGHT / rows).min(vectors.div_ceil(lanes)).clamp(1, 4));
    Sharing { kernel, units: outputs.div_ceil(period * rows) * period, group: lanes, step: lanes * vec }
}

fn share_across(input: DType, output: DType, shape: &Shape, matrix: Ptr) -> Sharing {
    let (size, outputs) = (input.size(), shape.outputs as usize);
    let (steps, widest) = ((shape.leading | shape.matrix_batch) as usize, (16 / size).min(8));
    if shape.len <= 32 {
        let vec = vector_width(size, matrix.align(), outputs | steps).min(widest);
        // Narrow accesses are made up for with more of them.
        let items = (widest / vec).min((outputs / vec).div_ceil(32));
        let across = (outputs / vec).div_ceil(items).next_power_of_two().min(32);
        let kernel = kernel(SOURCE, "matvec_short", input, output)
            .define("VEC", vec)
            .define("ITEMS", items)
            .define("ACROSS", across)
            .define("UNROLL", 4);
        return Sharing { kernel, units: outputs.div_ceil(across * items * vec), group: across, step: 2 };
    }
    let vec = widest.min(outputs.next_power_of_two());
    let ragged = usize::from(vector_width(size, matrix.align(), steps) < vec);
    let across = (outputs.div_ceil(vec) + ragged).next_power_of_two().min(ACROSS_THREADS).min(THREADS / vec);
    let kernel = kernel(SOURCE, "matvec_across", input, output)
        .define("VEC", vec)
        .define("RAGGED", ragged)
        .define("ACROSS", across)
        .define("UNROLL", IN_FLIGHT);
    Sharing {
        kernel,
        units: outputs.div_ceil((across - ragged) * vec),
        group: THREADS,
        step: THREADS / across,
    }
}
