//! Sorting, and the permutation that sorts.

use super::rules::{expect_one_of, expect_real, lines_along};
use crate::call::{Call, Place};
use crate::error::invalid;
use crate::layout::Dims;
use crate::operation::Describe;
use crate::task::{self, Indices, Op};
use crate::{Array, DType, Device, Result};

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
    Sort { src, axis: None, reverse: false }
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
    Sortperm { sort: sort(src), along_axis: false, out_type: None }
}

/// The operation that [`sort`] describes.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is run or assigned"]
pub struct Sort<'a> {
    src: &'a Array,
    axis: Option<isize>,
    reverse: bool,
}

/// The operation that [`sortperm`] describes.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is run or assigned"]
pub struct Sortperm<'a> {
    sort: Sort<'a>,
    along_axis: bool,
    out_type: Option<DType>,
}

impl Sort<'_> {
    /// The axis to sort along. Only a vector may leave it out.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// Whether the greatest comes first, after any NaNs.
    pub fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }

    fn lower_as<'a>(&'a self, call: &mut Call<'a>, indices: Option<Indices>) -> Result<()> {
        let src = self.src;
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
        if lines.len == 1 && indices.is_none() && !src.is_empty() {
            call.copy_to_dst(Place::of(src), &src.layout);
            return Ok(());
        }
        call.finish(
            Op::Sort(task::Sort { dtype: src.dtype(), lines, descending: self.reverse, indices }),
            &[src],
        )
    }
}

impl Sortperm<'_> {
    /// The axis to sort along. Only a vector may leave it out.
    pub fn axis(self, axis: isize) -> Self {
        Self { sort: self.sort.axis(axis), ..self }
    }

    /// Whether the greatest comes first, after any NaNs.
    pub fn reverse(self, reverse: bool) -> Self {
        Self { sort: self.sort.reverse(reverse), ..self }
    }

    /// Whether an index counts along the axis, as in NumPy's `argsort`, rather than through the whole array.
    pub fn along_axis(self, along_axis: bool) -> Self {
        Self { along_axis, ..self }
    }

    /// The type of the indices. By default it is the destination's, or `i64`.
    pub fn out_type(self, dtype: DType) -> Self {
        Self { out_type: Some(dtype), ..self }
    }

    fn index_type(&self, default: DType) -> Result<DType> {
        let dtype = self.out_type.unwrap_or(default);
        expect_one_of("dst", dtype, &[DType::I32, DType::I64]).map(|()| dtype)
    }
}

impl Describe for Sort<'_> {
    fn name(&self) -> &'static str {
        "sort"
    }

    fn home(&self) -> Option<&Device> {
        Some(self.src.device())
    }

    fn result(&self) -> Result<(DType, Dims)> {
        self.src.result()
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        self.lower_as(call, None)
    }
}

impl Describe for Sortperm<'_> {
    fn name(&self) -> &'static str {
        "sortperm"
    }

    fn home(&self) -> Option<&Device> {
        self.sort.home()
    }

    fn result(&self) -> Result<(DType, Dims)> {
        Ok((self.index_type(DType::I64)?, self.sort.src.layout.shape.clone()))
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        let indices = Indices { dtype: self.index_type(call.dst.dtype())?, flat: !self.along_axis };
        self.sort.lower_as(call, Some(indices))
    }
}
