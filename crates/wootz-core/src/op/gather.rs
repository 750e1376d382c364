//! Gathering by indices.

use super::rules::{expect_one_of, lines_along};
use crate::call::{Call, Place};
use crate::error::{invalid, mismatch};
use crate::layout::{Dims, checked_axis};
use crate::operation::operation;
use crate::primitive::{Backward, Gradients, Primitive};
use crate::task::{self, Indexing, Lines, Op};
use crate::{Array, DType, Operation, Result};

const OUT_OF_RANGE: &str = "an index is out of range";

/// The elements of `src` that `indices` name. Any element type works, and the indices are `i32` or `i64`.
///
/// - With no axis, an index counts through the whole of `src` in row-major order, as [`sortperm`](super::sortperm)'s
///   do by default. The result has the shape of `indices`.
/// - With an [`axis`](Gather::axis), an index counts along it. `indices` is either a vector, which picks the same
///   from every line, as in looking up embeddings; or it has the rank of `src`, and on each other axis its
///   extent or 1. The result has the shape of `src`, with as many elements along the axis as `indices` has.
///
/// An index that is negative or too large is never followed. It makes reading the result an
/// [`InvalidData`](crate::ErrorKind::InvalidData) error.
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let table = Array::from_slice(&device, &[3, 2], &[0, 1, 10, 11, 20, 21])?;
/// let tokens = Array::from_slice(&device, &[2], &[2, 0])?;
/// assert_eq!(op::gather(&table, &tokens).axis(0).run()?.to_vec::<i32>()?, [20, 21, 0, 1]);
/// # Ok(()) }
/// ```
pub fn gather<'a>(src: &'a Array, indices: &'a Array) -> Gather<'a> {
    Gather::new(Options { axis: None }, &[src, indices])
}

operation! {
    /// The operation that [`gather`] describes.
    Gather(Options)
}

impl Gather<'_> {
    /// The axis that the indices count along.
    pub fn axis(mut self, axis: isize) -> Self {
        self.options.axis = Some(axis);
        self
    }
}

/// Indices, and the axis that they count along.
#[derive(Clone, Copy, Debug)]
pub(super) struct By<'a> {
    pub indices: &'a Array,
    pub axis: Option<isize>,
}

impl By<'_> {
    /// The shape of what is picked from `whole`, the argument `name`.
    pub fn picked_shape(self, name: &str, whole: &Array) -> Result<Dims> {
        expect_one_of("indices", self.indices.dtype(), &[DType::I32, DType::I64])?;
        let Some(axis) = self.axis else { return Ok(self.indices.layout.shape.clone()) };
        let (axis, mut shape) = (checked_axis("axis", axis, whole.rank())?, whole.layout.shape.clone());
        let given = self.indices.shape();
        let suits = |other: usize| other == axis || given[other] == 1 || given[other] == shape[other];
        shape[axis] = match *given {
            [count] => count,
            _ if given.len() == shape.len() && (0..given.len()).all(suits) => given[axis],
            _ => {
                let expected =
                    format!("a vector, or the shape of `{name}` ({shape:?}) or 1 on all but axis {axis}");
                return Err(mismatch!("`indices` has shape {given:?}, expected {expected}"));
            }
        };
        Ok(shape)
    }

    /// Normalises non-empty indices into `whole`, which pick `picked`.
    pub fn place(self, call: &mut Call<'_>, whole: &Array, picked: &[usize]) -> Result<(Indexing, Place)> {
        let Self { indices, axis } = self;
        if whole.is_empty() {
            return Err(invalid!(
                "there are indices, but nothing for them to name: the shape is {:?}",
                whole.shape()
            ));
        }
        call.lowered.data_error = OUT_OF_RANGE;
        let lines = match axis {
            Some(_) => lines_along(whole, axis)?,
            None => Lines { outer: 1, len: whole.len(), inner: 1 },
        };
        let mut indexing = Indexing {
            dtype: indices.dtype(),
            lines,
            count: indices.len(),
            per_outer: false,
            per_inner: false,
        };
        let Some(axis) = axis.filter(|_| indices.rank() > 1) else {
            return Ok((indexing, call.packed(indices)?));
        };

        // Back ends take indices that have all of the axes on a side, or none; anything between is repeated.
        let (axis, mut shape) = (checked_axis("axis", axis, whole.rank())?, indices.layout.shape.clone());
        let mut widen = |side: std::ops::Range<usize>| {
            let varies = shape[side.clone()].iter().any(|&extent| extent > 1);
            if varies {
                shape[side.clone()].copy_from_slice(&picked[side]);
            }
            varies
        };
        (indexing.per_outer, indexing.per_inner) = (widen(0..axis), widen(axis + 1..picked.len()));
        indexing.count = picked[axis];
        Ok((indexing, call.packed(&indices.broadcast(&shape)?)?))
    }

    /// What they pick from `whole`.
    pub fn gather(self, whole: &Array) -> Result<Array> {
        Gather::new(Options { axis: self.axis }, &[whole, self.indices]).run()
    }
}

#[derive(Clone, Debug, Hash)]
struct Options {
    axis: Option<isize>,
}

impl Options {
    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        Ok((inputs[0].dtype(), By { indices: inputs[1], axis: self.axis }.picked_shape("src", inputs[0])?))
    }
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        "gather"
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (src, by, (dtype, shape)) =
            (inputs[0], By { indices: inputs[1], axis: self.axis }, self.result(inputs)?);
        call.expect_dst(dtype, &shape)?;
        call.reads("src", src)?;
        call.reads("indices", by.indices)?;
        if call.dst.is_empty() {
            return Ok(());
        }
        let ((indexing, indices), src) = (by.place(call, src, &shape)?, call.packed(src)?);
        call.finish_from(Op::Gather(task::Gather { size: dtype.size(), indexing }), &[src, indices], [])
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        let sums = super::scatter_add(node.dy(), &node.inputs[1]).shape(node.inputs[0].shape());
        Ok(vec![Some(self.axis.into_iter().fold(sums, super::ScatterAdd::axis).run()?)])
    }
}
