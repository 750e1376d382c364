//! Gathering by indices, and its adjoint.

use super::rules::{expect_one_of, expect_real, lines_along};
use crate::call::{Call, Place};
use crate::error::{invalid, mismatch};
use crate::layout::{Dims, checked_axis, checked_shape};
use crate::operation::Describe;
use crate::task::{self, Indexing, Indices, Lines, Op};
use crate::{Array, DType, Device, Result};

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
    Gather { src, by: By { indices, axis: None } }
}

/// Adds each element of `src` to the element of the destination that `indices` names: the gradient of [`gather`].
///
/// The indices are as for a [`gather`] from the destination whose result is shaped like `src`. Repeated ones add
/// up, in an order that is the same on every run. Any real type works. The sums start from the destination's
/// contents, or from zero if a [`shape`](ScatterAdd::shape) is given.
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let weights = Array::from_slice(&device, &[3], &[1f32, 2.0, 4.0])?;
/// let bins = Array::from_slice(&device, &[3], &[2, 0, 2])?;
/// let totals = op::scatter_add(&weights, &bins).shape(&[3]).run()?;
/// assert_eq!(totals.to_vec::<f32>()?, [2.0, 0.0, 5.0]);
/// totals.assign(op::scatter_add(&weights, &bins))?;
/// assert_eq!(totals.to_vec::<f32>()?, [4.0, 0.0, 10.0]);
/// # Ok(()) }
/// ```
pub fn scatter_add<'a>(src: &'a Array, indices: &'a Array) -> ScatterAdd<'a> {
    ScatterAdd { src, by: By { indices, axis: None }, shape: None }
}

/// The operation that [`gather`] describes.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is run or assigned"]
pub struct Gather<'a> {
    src: &'a Array,
    by: By<'a>,
}

/// The operation that [`scatter_add`] describes.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is run or assigned"]
pub struct ScatterAdd<'a> {
    src: &'a Array,
    by: By<'a>,
    shape: Option<smallvec::SmallVec<[usize; 4]>>,
}

impl Gather<'_> {
    /// The axis that the indices count along.
    pub fn axis(self, axis: isize) -> Self {
        Self { by: By { axis: Some(axis), ..self.by }, ..self }
    }
}

impl ScatterAdd<'_> {
    /// The axis that the indices count along.
    pub fn axis(self, axis: isize) -> Self {
        Self { by: By { axis: Some(axis), ..self.by }, ..self }
    }

    /// The shape of the result, whose sums then start from zero. [`run`](crate::Operation::run) needs it.
    pub fn shape(self, shape: &[usize]) -> Self {
        Self { shape: Some(shape.into()), ..self }
    }
}

/// Indices, and the axis that they count along.
#[derive(Clone, Copy, Debug)]
struct By<'a> {
    indices: &'a Array,
    axis: Option<isize>,
}

impl<'a> By<'a> {
    /// The shape of what is picked from `whole`, the argument `name`.
    fn picked_shape(self, name: &str, whole: &Array) -> Result<Dims> {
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
    fn place(self, call: &mut Call<'a>, whole: &Array, picked: &[usize]) -> Result<(Indexing, Place<'a>)> {
        let Self { indices, axis } = self;
        if whole.is_empty() {
            return Err(invalid!(
                "there are indices, but nothing for them to name: the shape is {:?}",
                whole.shape()
            ));
        }
        call.data_error = OUT_OF_RANGE;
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
        let layout = indices.layout.broadcast(checked_shape(&shape, indices.dtype())?)?;
        Ok((indexing, if layout.is_packed { Place::of(indices) } else { call.pack(indices, &layout)? }))
    }
}

impl Describe for Gather<'_> {
    fn name(&self) -> &'static str {
        "gather"
    }

    fn home(&self) -> Option<&Device> {
        Some(self.src.device())
    }

    fn result(&self) -> Result<(DType, Dims)> {
        Ok((self.src.dtype(), self.by.picked_shape("src", self.src)?))
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        let (dtype, shape) = self.result()?;
        call.expect_dst(dtype, &shape)?;
        call.reads("src", self.src)?;
        call.reads("indices", self.by.indices)?;
        if call.dst.is_empty() {
            return Ok(());
        }
        let (indexing, indices) = self.by.place(call, self.src, &shape)?;
        let src = call.packed(self.src)?;
        call.finish_from(Op::Gather(task::Gather { size: dtype.size(), indexing }), &[src, indices], false)
    }
}

impl Describe for ScatterAdd<'_> {
    fn name(&self) -> &'static str {
        "scatter_add"
    }

    fn home(&self) -> Option<&Device> {
        Some(self.src.device())
    }

    fn result(&self) -> Result<(DType, Dims)> {
        let shape =
            self.shape.as_ref().ok_or_else(|| invalid!("it needs a `shape`, or a destination to add to"))?;
        Ok((self.src.dtype(), checked_shape(shape, self.src.dtype())?))
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        let (src, dst, accumulate) = (self.src, call.dst, self.shape.is_none());
        expect_real("src", src)?;
        call.expect_dst(src.dtype(), self.shape.as_deref().unwrap_or(dst.shape()))?;
        let picked = self.by.picked_shape("dst", dst)?;
        super::rules::expect_shape("src", src, &picked)?;
        call.reads("src", src)?;
        call.reads("indices", self.by.indices)?;
        if src.is_empty() {
            return if accumulate { Ok(()) } else { call.finish_with_constant(0) };
        }
        let (indexing, indices) = self.by.place(call, dst, &picked)?;
        if indexing.count > 1 << 31 {
            return Err(invalid!(
                "`indices` has {} entries along the axis, and the most is 2^31",
                indexing.count
            ));
        }
        let lines = indexing.index_lines();
        let order = call.temporary(lines.count() * size_of::<i32>())?;
        let positions = Some(Indices { dtype: DType::I32, flat: false });
        let sort = task::Sort { dtype: indexing.dtype, lines, descending: false, indices: positions };
        call.step(Op::Sort(sort), order, &[indices]);
        let (op, src) = (task::ScatterAdd { dtype: src.dtype(), indexing, accumulate }, call.packed(src)?);
        call.finish_from(Op::ScatterAdd(op), &[src, indices, order], accumulate)
    }
}
