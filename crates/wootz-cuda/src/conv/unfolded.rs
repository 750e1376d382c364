//! Convolution as matrix products through cuBLAS.
//!
//! The windows of the whole batch are the columns of a matrix whose rows are terms: a channel and a tap.
//! Only a chunk of those columns exists at a time, which bounds the scratch memory. With W the filter,
//! X the unfolded chunk of x and Y that of y, the three passes are Y = W X, dX = Wᵀ dY and dW += dY Xᵀ.
//! Rows are padded with zeros to 16 bytes, which the library's fastest kernels need.

use std::ops::Range;

use wootz_backend::task::{Conv, ConvPass, Matrix, Slide};
use wootz_queue::Fault;

use super::{kernel, product, weights};
use crate::headers::{Divisor, WideDivisor, accumulator, accumulator_size};
use crate::matmul::staging::{self, Stack};
use crate::matmul::{Results, multiply, packed};
use crate::runtime::{Builder, Grid, Ptr, params};
use crate::stencil::{Planes, Window};

const SOURCE: &str = include_str!("unfolded.cu");
const THREADS: usize = 256;
/// Rows of a matrix that a thread moves. Terms, and columns, are padded to a multiple of this.
const ROWS: usize = 8;

/// How the windows are cut into chunks.
#[derive(Debug)]
pub(super) struct Chunks {
    /// Columns in the matrices.
    leading: usize,
    /// Each chunk's windows, counted through the batch, and for dx the pixels that it completes.
    ranges: Vec<(Range<usize>, Range<usize>)>,
}

fn padded_terms(op: &Conv) -> usize {
    (op.inputs * op.taps()).next_multiple_of(ROWS)
}

/// Chunks of at most `bytes`, unless even the smallest would be too large.
pub(super) fn chunks(op: &Conv, bytes: usize) -> Option<Chunks> {
    let size = if op.pass == ConvPass::DataGrad { accumulator_size(op.dtype) } else { op.dtype.size() };
    let column_bytes = op.groups * (padded_terms(op) + op.outputs.next_multiple_of(ROWS)) * size;
    let most = bytes / column_bytes / ROWS * ROWS;
    if most == 0 || weights(op) > i32::MAX as usize / ROWS {
        return None;
    }
    let total = op.batch * op.rows.output * op.columns.output;
    let ranges: Vec<_> = if op.pass == ConvPass::DataGrad {
        bands(op, most)?
    } else {
        let step = total.div_ceil(total.div_ceil(most));
        (0..total).step_by(step).map(|first| (first..total.min(first + step), 0..0)).collect()
    };
    let leading = ranges.iter().map(|(windows, _)| windows.len()).max()?.max(1).next_multiple_of(ROWS);
    Some(Chunks { leading, ranges })
}

/// Cuts dx into whole images, or else bands of rows, each with all the windows that cover it.
fn bands(op: &Conv, most: usize) -> Option<Vec<(Range<usize>, Range<usize>)>> {
    let (rows, columns) = (op.rows, op.columns);
    let (windows, pixels) = (rows.output * columns.output, rows.input * columns.input);
    if windows <= most {
        let step = op.batch.div_ceil(op.batch.div_ceil(most / windows));
        let images = (0..op.batch).step_by(step).map(|first| first..op.batch.min(first + step));
        return Some(
            images.map(|n| (n.start * windows..n.end * windows, n.start * pixels..n.end * pixels)).collect(),
        );
    }
    let height =
        (most / columns.output * rows.stride).checked_sub(rows.reach()).filter(|&height| height > 0)?;
    let band = |image: usize, top: usize| {
        let bottom = rows.input.min(top + height);
        let Range { start, end } = rows.touching(&(top..bottom));
        let [start, end] = [start.min(end), end].map(|row| image * windows + row * columns.output);
        let [top, bottom] = [top, bottom].map(|row| image * pixels + row * columns.input);
        (start..end, top..bottom)
    };
    Some(
        (0..op.batch)
            .flat_map(|image| (0..rows.input).step_by(height).map(move |top| band(image, top)))
            .collect(),
    )
}

pub(super) fn plan(
    op: &Conv,
    chunks: &Chunks,
    b: &mut Builder,
    out: Results<'_>,
    [first, second]: [Ptr; 2],
) -> Result<(), Fault> {
    let (groups, filters, terms, leading) = (op.groups, op.outputs, padded_terms(op), chunks.leading);
    let transposed = |matrix| Matrix { transposed: true, ..matrix };
    let filter_shape = [groups, filters, op.inputs * op.taps()];
    let (of_w, of_x) = (packed(filters, terms), packed(terms, leading));
    let of_dy = packed(filters.next_multiple_of(ROWS), leading);
    let (dy_shape, x_shape) = ([groups, filters.next_multiple_of(ROWS), leading], [groups, terms, leading]);
    let ranges = chunks
        .ranges
        .iter()
        .map(|(windows, pixels)| ([windows.start, windows.len(), leading].map(|n| n as u64), pixels));

    if op.pass == ConvPass::FilterGrad {
        let sum = Results::scratch(b, accumulator(op.dtype), [groups, filters, terms]);
        let [dy, x] = [dy_shape, x_shape].map(|shape| Stack::scratch(b, op.dtype, shape).start);
        let call = product(op, [groups, filters, terms, leading], of_dy, transposed(of_x));
        for (index, (chunk, _)) in ranges.enumerate() {
            unfold(op, b, x, first, chunk);
            unfold(&identity(op), b, dy, second, chunk);
            multiply(&call, b, sum.adding(index > 0), [dy, x])?;
        }
        staging::scale(b, Results { shape: filter_shape, ..out }, sum);
        return Ok(());
    }

    let mut w = second;
    if terms != filter_shape[2] {
        let padded = Stack::scratch(b, op.dtype, [groups, filters, terms]);
        let filter = Stack { start: second, dtype: op.dtype, shape: filter_shape };
        staging::pad(b, padded, filter, &packed(filters, filter_shape[2]));
        w = padded.start;
    }
    let (call, read_shape, dtype) = match op.pass {
        ConvPass::Forward => (product(op, [groups, filters, leading, terms], of_w, of_x), x_shape, op.dtype),
        _ => (
            product(op, [groups, terms, leading, filters], transposed(of_w), of_dy),
            dy_shape,
            accumulator(op.dtype),
        ),
    };
    let read = Stack::scratch(b, op.dtype, read_shape).start;
    let made = Results::scratch(b, dtype, [groups, call.m, leading]);
    for (chunk, pixels) in ranges {
        if op.pass == ConvPass::Forward {
            unfold(op, b, read, first, chunk);
            multiply(&call, b, made, [w, read])?;
            spread(op, b, out, made.start, chunk);
        } else {
            unfold(&identity(op), b, read, first, chunk);
            multiply(&call, b, made, [w, read])?;
            fold(op, b, out.start, made.start, chunk, pixels);
        }
    }
    Ok(())
}

/// The 1 × 1 convolution of y, whose unfolding merely gathers a chunk of it.
fn identity(op: &Conv) -> Conv {
    let [rows, columns] = [op.rows, op.columns].map(|Slide { output, .. }| Slide {
        input: output,
        output,
        kernel: 1,
        stride: 1,
        dilation: 1,
        before: 0,
        after: 0,
    });
    Conv { inputs: op.outputs, rows, columns, ..*op }
}

/// A chunk is its first window, its number of windows and the length of a matrix's rows.
fn unfold(op: &Conv, b: &mut Builder, matrix: Ptr, images: Ptr, chunk: [u64; 3]) {
    let vec = 8 / op.dtype.size();
    let kernel =
        kernel(op, SOURCE, "unfold").define("THREADS", THREADS).define("ROWS", ROWS).define("VEC", vec);
    let (column_sets, row_sets) = (chunk[2] as usize / vec, padded_terms(op) / ROWS);
    let params = params![
        matrix,
        images,
        chunk,
        Planes::new(op.rows.output, op.columns.output),
        Window::new(op.rows, op.columns),
        op.groups as u64,
        op.inputs as u32,
        padded_terms(op) as u32,
        Divisor::new(column_sets),
        Divisor::new(row_sets),
    ];
    b.launch(kernel, Grid::new((op.groups * row_sets * column_sets).div_ceil(THREADS), THREADS), params);
}

fn spread(op: &Conv, b: &mut Builder, y: Results<'_>, matrix: Ptr, chunk: [u64; 3]) {
    let kernel = y.specialise(kernel(op, SOURCE, "spread")).define("THREADS", THREADS).define("ROWS", ROWS);
    let (channels, columns) = (op.groups * op.outputs, chunk[1] as usize);
    let params = params![y.param(b), matrix, chunk, Divisor::new(columns)];
    b.launch(kernel, Grid::new((channels.div_ceil(ROWS) * columns).div_ceil(THREADS), THREADS), params);
}

fn fold(op: &Conv, b: &mut Builder, dx: Ptr, matrix: Ptr, chunk: [u64; 3], pixels: &Range<usize>) {
    let own = op.inputs.div_ceil(op.inputs.div_ceil(ROWS));
    let sets = op.inputs.div_ceil(own);
    let params = params![
        dx,
        matrix,
        chunk,
        Planes::new(op.rows.input, op.columns.input),
        Window::new(op.rows, op.columns),
        pixels.start as u64,
        WideDivisor::new(pixels.len()),
        op.groups as u32,
        op.inputs as u32,
        Divisor::new(sets),
        padded_terms(op) as u32,
    ];
    let grid = Grid::new((op.groups * sets * pixels.len()).div_ceil(THREADS), THREADS);
    b.launch(kernel(op, SOURCE, "fold").define("OWN", own).define("THREADS", THREADS), grid, params);
}
