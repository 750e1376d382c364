//! The greatest few elements of each line.

use super::rules::{expect_number, lines_along};
use super::scatter_add;
use crate::call::{Call, Place};
use crate::error::invalid;
use crate::layout::{Dims, checked_axis};
use crate::operation::operation;
use crate::primitive::{Backward, Gradients, Primitive};
use crate::task::{self, Op};
use crate::{Array, DType, Operation, Result};

/// The `k` greatest elements of `src` along an axis, by default the last, with the greatest first.
///
/// They are the first `k` of a reversed [`sort`](super::sort), so NaN counts as greatest and equal elements keep
/// their order. They are found by selection, which is much quicker than the sort for `k` up to 1,024.
///
/// ```
/// # use wootz::{Array, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let logits = Array::from_slice(&device, &[5], &[1f32, 8.0, 3.0, 8.0, 5.0])?;
/// let (values, indices) = op::top_k(&logits, 3).run_with_indices()?;
/// assert_eq!(values.to_vec::<f32>()?, [8.0, 8.0, 5.0]);
/// assert_eq!(indices.to_vec::<i64>()?, [1, 3, 4]);
/// # Ok(()) }
/// ```
pub fn top_k(src: &Array, k: usize) -> TopK<'_> {
    TopK::new(Options { k, axis: -1, least: false }, &[src])
}

operation! {
    /// The operation that [`top_k`] describes. As an [`Operation`] it gives the elements alone.
    TopK(Options)
}

impl TopK<'_> {
    /// The axis to choose along.
    pub fn axis(mut self, axis: isize) -> Self {
        self.options.axis = axis;
        self
    }

    /// Whether to take the least elements instead, with the least first.
    pub fn least(mut self, least: bool) -> Self {
        self.options.least = least;
        self
    }

    /// As [`run`](Operation::run), with each element's position along the axis as an `i64`.
    ///
    /// # Errors
    /// As [`Operation::run`].
    #[track_caller]
    pub fn run_with_indices(&self) -> Result<(Array, Array)> {
        self.inputs[0].device().default_queue()?.run_all::<2>(self).map(Into::into)
    }
}

#[derive(Clone, Debug, Hash)]
struct Options {
    k: usize,
    axis: isize,
    least: bool,
}

impl Options {
    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        let (src, mut shape) = (inputs[0], inputs[0].layout.shape.clone());
        expect_number("src", src)?;
        let axis = checked_axis("axis", self.axis, src.rank())?;
        if self.k > std::mem::replace(&mut shape[axis], self.k) {
            return Err(invalid!(
                "`k` is {}, but axis {axis} has only {} elements",
                self.k,
                src.shape()[axis]
            ));
        }
        Ok((src.dtype(), shape))
    }
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        "top_k"
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (src, dst, (dtype, shape)) = (inputs[0], call.dst, self.result(inputs)?);
        call.expect_dst(dtype, &shape)?;
        call.reads("src", src)?;
        if dst.is_empty() {
            return Ok(());
        }
        let (indices, lines) = (call.further(0, (DType::I64, shape))?, lines_along(src, Some(self.axis))?);
        let (k, descending) = (self.k, !self.least);
        if k < lines.len && k <= task::TopK::MAX && i32::try_from(lines.len).is_ok() {
            let src = call.packed(src)?;
            return call.write_through(&[dst, &indices], Array::is_packed, |call, outputs| {
                let outputs = [Place::of(&outputs[0]), Place::of(&outputs[1])];
                call.step(Op::TopK(task::TopK { dtype, lines, k, descending }), &outputs, &[src], []);
                Ok(())
            });
        }
        let order = call.temporary(DType::I64, src.shape())?;
        call.lower_into(&super::sortperm(src).axis(self.axis).reverse(descending).along_axis(true), &order)?;
        call.copy(&indices, &order.slice(self.axis, ..k)?);
        call.lower_into(&super::gather(src, &indices).axis(self.axis), dst)
    }

    fn further_results(&self, inputs: &[&Array]) -> Vec<(DType, Dims)> {
        self.result(inputs).map(|(_, shape)| (DType::I64, shape)).into_iter().collect()
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        node.each(|_| {
            scatter_add(node.dy(), &node.outputs[1]).axis(self.axis).shape(node.inputs[0].shape()).run()
        })
    }
}
