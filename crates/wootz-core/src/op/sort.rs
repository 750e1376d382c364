//! Sorting, and the permutation that sorts.

use super::rules::{expect_one_of, expect_real, lines_along};
use crate::call::Call;
use crate::dtype::stored;
use crate::error::invalid;
use crate::layout::Dims;
use crate::operation::operation;
use crate::primitive::{Backward, Gradients, Primitive};
use crate::task::{self, Indices, Op};
use crate::{Array, DType, Operation, Result};

/// Sorts `src` along an axis, ascending unless [reversed](Sort::reverse).
///
/// Any real type works. The order is −∞ < −0.0 < 0.0 < ∞ < NaN. NaNs of either sign tie, and every element
/// keeps its bits.
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let a = Array::from_slice(&device, &[4], &[2.5f32, f32::INFINITY, -1.0, 0.0])?;
/// assert_eq!(op::sort(&a).run()?.to_vec::<f32>()?, [-1.0, 0.0, 2.5, f32::INFINITY]);
/// # Ok(()) }
/// ```
pub fn sort(src: &Array) -> Sort<'_> {
    Sort::new(Options::default(), &[src])
}

/// The indices that sort `src` along an axis, in the order of [`sort`].
///
/// It is stable in both directions: equal elements keep their order. An index counts through the whole of
/// `src` in row-major order, or [along the axis](Sortperm::along_axis). The result is `i32` or `i64`; an `i32`
/// that could overflow is refused.
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let a = Array::from_slice(&device, &[2, 2], &[9, 7, 1, 5])?;
/// assert_eq!(op::sortperm(&a).axis(1).run()?.to_vec::<i64>()?, [1, 0, 2, 3]);
/// assert_eq!(op::sortperm(&a).axis(1).along_axis(true).run()?.to_vec::<i64>()?, [1, 0, 0, 1]);
/// # Ok(()) }
/// ```
pub fn sortperm(src: &Array) -> Sortperm<'_> {
    Sortperm::new(Options { is_permutation: true, ..Options::default() }, &[src])
}

operation! {
    /// The operation that [`sort`] describes.
    Sort(Options)
}

operation! {
    /// The operation that [`sortperm`] describes.
    Sortperm(Options)
}

impl Sort<'_> {
    /// The axis to sort along. Only a vector may leave it out.
    pub fn axis(mut self, axis: isize) -> Self {
        self.options.axis = Some(axis);
        self
    }

    /// Whether the greatest comes first, after any NaNs.
    pub fn reverse(mut self, reverse: bool) -> Self {
        self.options.reverse = reverse;
        self
    }
}

impl Sortperm<'_> {
    /// The axis to sort along. Only a vector may leave it out.
    pub fn axis(mut self, axis: isize) -> Self {
        self.options.axis = Some(axis);
        self
    }

    /// Whether the greatest comes first, after any NaNs.
    pub fn reverse(mut self, reverse: bool) -> Self {
        self.options.reverse = reverse;
        self
    }

    /// Whether an index counts along the axis, as in NumPy's `argsort`, rather than through the whole array.
    pub fn along_axis(mut self, along_axis: bool) -> Self {
        self.options.along_axis = along_axis;
        self
    }

    /// The type of the indices. By default it is the destination's, or `i64`.
    pub fn out_type(mut self, dtype: DType) -> Self {
        self.options.out_type = Some(dtype);
        self
    }
}

#[derive(Clone, Debug, Default, Hash)]
struct Options {
    axis: Option<isize>,
    reverse: bool,
    is_permutation: bool,
    along_axis: bool,
    out_type: Option<DType>,
}

impl Options {
    fn indices(&self, default: DType) -> Result<Option<Indices>> {
        if !self.is_permutation {
            return Ok(None);
        }
        let dtype = self.out_type.unwrap_or(default);
        expect_one_of("dst", dtype, &[DType::I32, DType::I64])?;
        Ok(Some(Indices { dtype, flat: !self.along_axis }))
    }

    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        let dtype = self.indices(DType::I64)?.map_or(inputs[0].dtype(), |indices| indices.dtype);
        Ok((dtype, inputs[0].layout.shape.clone()))
    }
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        if self.is_permutation { "sortperm" } else { "sort" }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (src, indices) = (inputs[0], self.indices(call.dst.dtype())?);
        expect_real("src", src)?;
        let lines = lines_along(src, self.axis)?;
        if let Some(Indices { dtype: DType::I32, flat }) = indices {
            let count = if flat { src.len() } else { lines.len };
            if count > 1 << 31 {
                return Err(invalid!("`dst` holds i32, but the indices reach {}; use i64", count - 1));
            }
        }
        call.expect_dst(indices.map_or(src.dtype(), |indices| indices.dtype), src.shape())?;
        call.reads("src", src)?;
        if lines.len == 1 && indices.is_none() {
            call.copy(call.dst, src);
            return Ok(());
        }
        let op = task::Sort { dtype: stored(src.dtype()), lines, descending: self.reverse, indices };
        call.finish(Op::Sort(op), inputs, &[])
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        let (x, axis) = (&node.inputs[0], self.axis.unwrap_or(0));
        node.each(|_| {
            if x.rank() == 0 {
                return Ok(node.dy().clone());
            }
            let order = sortperm(x).axis(axis).reverse(self.reverse).along_axis(true).run()?;
            super::scatter_add(node.dy(), &order).axis(axis).shape(x.shape()).run()
        })
    }
}
