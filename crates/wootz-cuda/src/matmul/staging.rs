//! The steps before and after a product: conversion, padding, and adding up parts.

use wootz_backend::DType;
use wootz_backend::task::Matrix;

use super::{Results, kernel};
use crate::headers::WideDivisor;
use crate::runtime::{Builder, Grid, Kernel, Ptr, params};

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
    let kernel = Kernel::new(SOURCE, "pad_matrices")
        .define("IN", from.dtype)
        .define("OUT", to.dtype)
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

/// Makes `results` from the top left of each matrix of `from`, which is packed.
pub(crate) fn scale(b: &mut Builder, results: Results<'_>, from: Results<'_>) {
    let vec = (results.start.align() / results.dtype.size()).max(1);
    let kernel =
        kernel(SOURCE, "scale_matrices", from.dtype, &results).define("THREADS", THREADS).define("VEC", vec);
    let [count, leading, stride] =
        [results.count(), from.shape[2], from.shape[1] * from.shape[2]].map(|n| n as u64);
    let params = params![results.param(b), from.start, count, leading, stride];
    b.launch(kernel, Grid::new(results.count().div_ceil(THREADS * vec), THREADS), params);
}

/// Makes `results` by adding up, in a fixed order, `parts` matrices for each of their own. Those lie packed from
/// `start` on, in the type `dtype` of an accumulator.
pub(crate) fn sum_parts(b: &mut Builder, results: Results<'_>, start: Ptr, dtype: DType, parts: usize) {
    let count = results.count();
    let across = (THREADS / parts.div_ceil(4).next_power_of_two()).max(count.next_power_of_two().min(8));
    let kernel = kernel(SOURCE, "sum_parts", dtype, &results)
        .define("THREADS", THREADS)
        .define("DOWN", THREADS / across);
    let params = params![results.param(b), start, count as u64, parts as u64];
    b.launch(kernel, Grid::new(count.div_ceil(across), THREADS), params);
}
