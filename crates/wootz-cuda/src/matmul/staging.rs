//! The steps before and after a product: conversion, padding, and adding up parts.

use wootz_backend::DType;
use wootz_backend::task::Matrix;

use super::{Scale, accumulator, kernel};
use crate::headers::WideDivisor;
use crate::runtime::{Builder, Grid, Ptr, params};

const SOURCE: &str = include_str!("staging.cu");
const THREADS: usize = 256;

/// A stack of matrices in memory.
#[derive(Clone, Copy)]
pub(crate) struct Stack {
    pub(crate) start: Ptr,
    pub(crate) dtype: DType,
    /// How many matrices, and the stored rows and columns of each.
    pub(crate) shape: [usize; 3],
}

impl Stack {
    /// Packed, in scratch memory.
    pub(crate) fn scratch(b: &mut Builder, dtype: DType, shape: [usize; 3]) -> Self {
        Self { start: b.scratch(shape.iter().product::<usize>() * dtype.size()), dtype, shape }
    }

    fn count(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Converts `from`, stored as `storage` says, into the top left of `to`, and fills the rest with zeros.
/// `to` is packed, and its rows are a whole number of 16 bytes.
pub(crate) fn pad(b: &mut Builder, to: Stack, from: Stack, storage: &Matrix) {
    let vec = 16 / to.dtype.size();
    let kernel = kernel(SOURCE, "pad_matrices", from.dtype, to.dtype)
        .define("THREADS", THREADS)
        .define("VEC", vec)
        .define("CONJUGATE", u8::from(storage.conjugate));
    let [padded_rows, padded_columns] = [to.shape[1], to.shape[2]].map(WideDivisor::new);
    let [count, rows, columns, leading, stride] =
        [to.count(), from.shape[1], from.shape[2], storage.leading, storage.batch_stride].map(|n| n as u64);
    let params =
        params![to.start, from.start, count, padded_rows, padded_columns, rows, columns, leading, stride];
    b.launch(kernel, Grid::new(to.count().div_ceil(THREADS * vec), THREADS), params);
}

/// Scales the top left of each matrix of `from` into `to`. Both are packed.
pub(crate) fn scale(b: &mut Builder, to: Stack, from: Stack, scale: Scale) {
    let vec = (to.start.align() / to.dtype.size()).max(1);
    let kernel =
        kernel(SOURCE, "scale_matrices", from.dtype, to.dtype).define("THREADS", THREADS).define("VEC", vec);
    let [rows, columns] = [to.shape[1], to.shape[2]].map(WideDivisor::new);
    let [count, leading, stride] =
        [to.count(), from.shape[2], from.shape[1] * from.shape[2]].map(|n| n as u64);
    let params = params![to.start, from.start, count, rows, columns, leading, stride, scale];
    b.launch(kernel, Grid::new(to.count().div_ceil(THREADS * vec), THREADS), params);
}

/// Adds up the matrices of `parts` in a fixed order, and scales the sum into a matrix of `dtype` at `out`,
/// whose rows and columns are `strides` apart.
pub(crate) fn sum_parts(
    b: &mut Builder,
    out: Ptr,
    dtype: DType,
    strides: [usize; 2],
    parts: Stack,
    scale: Scale,
) {
    debug_assert_eq!(parts.dtype, accumulator(parts.dtype));
    let [count, rows, columns] = parts.shape;
    let outputs = rows * columns;
    let across = (THREADS / count.div_ceil(4).next_power_of_two()).max(outputs.next_power_of_two().min(8));
    let kernel = kernel(SOURCE, "sum_parts", parts.dtype, dtype)
        .define("THREADS", THREADS)
        .define("DOWN", THREADS / across);
    let [total, count, row_stride, stride] = [outputs, count, strides[0], strides[1]].map(|n| n as u64);
    let params =
        params![out, parts.start, total, count, WideDivisor::new(columns), row_stride, stride, scale];
    b.launch(kernel, Grid::new(outputs.div_ceil(across), THREADS), params);
}
